"""The study of covariance structures runs, and its checks of answers can fail."""

import numpy as np
import pandas as pd
import pytest
from fastkernels_bench.settings import Settings
from fastkernels_bench.studies import covariances
from fastkernels_bench.studies.covariances import Answer, agree, fits_as_well


@pytest.mark.parametrize("has_r", [True, False])
def test_the_study_runs_with_or_without_r(has_r, monkeypatch):
    if not has_r:
        monkeypatch.setattr(covariances.Mclust, "is_installed", lambda _: False)
    elif not covariances.Mclust().is_installed():
        pytest.skip("mclust is not installed")
    rows = pd.DataFrame(covariances.run(Settings("quick")))
    assert set(rows.status) == ({"ok"} if has_r else {"ok", "not installed"})
    section = covariances.section(rows)
    assert (section.targets[0].verdict != "not measured") == has_r
    assert ("not installed" not in section.findings[-1]) == has_r


def test_wrong_models_are_rejected():
    right = Answer(-3.0, np.array([np.diag([1.0, 4]), np.diag([2.0, 2])]))
    assert agree("EVI", right, right) and agree("EVE", right, right)
    assert not agree("EVI", right._replace(covariances=1.01 * right.covariances), right)
    assert not agree("EVE", right._replace(log_likelihood=-3.1), right)
    assert not agree("VVE", right._replace(covariances=right.covariances + 0.1 * np.tri(2)), right)
    assert not agree("EVE", right._replace(covariances=right.covariances + np.eye(2)), right)

    full = Answer(-100.0, np.empty((4, 200, 200)))
    assert fits_as_well(5000, full, full._replace(log_likelihood=-108))
    assert not fits_as_well(5000, full, full._replace(log_likelihood=-120))
