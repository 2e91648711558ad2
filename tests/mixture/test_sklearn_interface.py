"""The Gaussian estimators as members of scikit-learn's family."""

import pickle

import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from fastkernels import GaussianMixture, GMMClassifier, Mixture, RBFClassifier, RBFRegressor
from fastkernels.distributions import Normal

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
RANDOM_START = {"check_sample_weight_equivalence_on_dense_data": "the start is random"}


@pytest.mark.parametrize(
    ("estimator", "expected_failures"),
    [
        (GaussianMixture(), {}),
        (GaussianMixture(2, covariance_type="diag"), RANDOM_START),
        (Mixture(1, Normal()), {}),
        (GMMClassifier(), {}),
        (GMMClassifier(covariance_type="spherical"), {}),
        (RBFClassifier(), RANDOM_START),
        (RBFClassifier(covariance_type="full"), RANDOM_START),
        (RBFRegressor(), RANDOM_START),
    ],
    ids=str,
)
def test_check_estimator(estimator, expected_failures):
    results = check_estimator(estimator, expected_failed_checks=expected_failures, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.parametrize("kind", [GaussianMixture, GMMClassifier, RBFClassifier, RBFRegressor])
def test_pipeline_parallel_grid_search_and_pickle(kind):
    X, y = load_iris(return_X_y=True)
    grid = {f"{kind.__name__.lower()}__covariance_type": ["diag", "full"]}
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(make_pipeline(StandardScaler(), kind(random_state=0)), grid, cv=folds)
    serial, parallel = clone(search).fit(X, y), search.set_params(n_jobs=2).fit(X, y)
    assert parallel.best_score_ == pytest.approx(serial.best_score_)
    assert_array_equal(pickle.loads(pickle.dumps(serial)).predict(X), serial.predict(X))
