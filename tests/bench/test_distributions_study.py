"""The study of distributions times right answers only."""

import numpy as np
import pandas as pd
from fastkernels_bench.settings import Settings
from fastkernels_bench.studies import distributions as study
from scipy import stats

from fastkernels import HMM
from fastkernels.distributions import Gamma, Normal


def test_every_fit_passes_the_check_and_reaches_the_table():
    rows = pd.DataFrame(study.run(Settings("quick")))
    assert set(rows.status) == {"ok"}
    assert all(np.isfinite(target.measured) for target in study.section(rows).targets)


def test_the_check_rejects_the_wrong_family(rng):
    scales, transmat = np.array([1, 9]), np.array([[0.95, 0.05], [0.05, 0.95]])
    X = rng.gamma(2, scales[np.arange(600) // 20 % 2])[:, None]
    truth = X, transmat, stats.gamma.logpdf(X, 2, scale=scales)
    assert study.is_right(HMM(2, Gamma(), random_state=0).fit(X), *truth)
    assert not study.is_right(HMM(2, Normal(), random_state=0).fit(X), *truth)
