"""Models remember their form for kernels, and must still follow every edit to an attribute."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastkernels import GaussianHMM, GaussianMixture, RBFRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
MODELS = [
    (GaussianMixture(2, covariance_type="tied"), "score_samples", "means_"),
    (GaussianMixture(40, covariance_type="diag"), "score_samples", "precisions_cholesky_"),
    (GaussianMixture(3), "score_samples", "precisions_cholesky_"),
    (GaussianHMM(2), "score", "means_"),
    (RBFRegressor(5), "predict", "coef_"),
    (RBFRegressor(5), "predict", "scaled_centers_"),
]


@pytest.mark.parametrize(("model", "method", "name"), MODELS, ids=str)
@pytest.mark.parametrize("convert", [np.array, np.asfortranarray, np.float32], ids=str)
def test_answers_follow_edits(rng, model, method, name, convert):
    X = rng.normal(size=(2000, 60))
    model.set_params(random_state=0).fit(X, None if method != "predict" else X[:, 0])

    def answer(model):
        return getattr(model, method)(X[:50])

    before = answer(model)
    twin = copy.copy(model)
    setattr(model, name, convert(getattr(model, name).copy()))
    assert_allclose(answer(model), before, rtol=1e-4, atol=1e-4)
    getattr(model, name)[...] *= 1.5
    assert not np.allclose(answer(model), before)
    assert_allclose(answer(model), answer(pickle.loads(pickle.dumps(model))), rtol=1e-12)
    assert_allclose(answer(twin), before, rtol=1e-12)
