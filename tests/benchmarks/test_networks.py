"""pytest-benchmark cases for networks on the digits."""

import numpy as np
import pytest
from fastkernels_bench.settings import OURS
from fastkernels_bench.solvers._networks import fit_quietly
from fastkernels_bench.studies.network_speed import GOALS, OTHERS

pytestmark = [
    pytest.mark.benchmark(group="networks", max_time=0.2, min_rounds=3),
    pytest.mark.parametrize(
        "training", [*GOALS, *OTHERS], ids=lambda t: f"{t.network}-batch{t.batch}-{t.dtype}"
    ),
]


def test_training(benchmark, training):
    call = training.call(OURS)
    assert np.isfinite(call()).all()  # This also compiles it.
    benchmark(call)


@pytest.mark.parametrize("n_rows", [1, 1000])
def test_prediction(benchmark, training, n_rows):
    X, y = training.data()
    model = fit_quietly(training.model(OURS), X, y)
    np.testing.assert_allclose(model.predict_proba(X[:n_rows]).sum(axis=1), 1, rtol=1e-5)
    benchmark(model.predict_proba, X[:n_rows])
