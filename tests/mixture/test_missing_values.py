import gaussian_reference as reference
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

from fastkernels import GaussianMixture, GMMClassifier

pytestmark = [
    pytest.mark.parametrize("kind", reference.COVARIANCE_TYPES),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


def with_gaps(rng, kind, n, d=4, count=3):
    weights, means, _, matrices = reference.random_mixture(rng, count, d, kind, 3.0)
    X = reference.draw_rows(rng, n, weights, means, matrices)
    X[rng.random(X.shape) < 0.2] = np.nan
    X[0] = np.nan
    return X, weights, means, matrices


@pytest.mark.parametrize("d", [1, 4, 11])
def test_scores_are_scipys_marginal_densities(rng, kind, d):
    X = with_gaps(rng, kind, 400, d)[0]
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    logs = reference.marginal_log_densities(X[:60], *model.components()[:2]) + np.log(
        model.weights_
    )
    assert_allclose(model.score_samples(X[:60]), logsumexp(logs, axis=1), atol=1e-9)
    assert_allclose(model.predict_proba(X[:60]), softmax(logs, axis=1), atol=1e-9)
    assert_array_equal(model.predict(X[:60]), logs.argmax(axis=1))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_likelihood_rises_and_the_truth_is_recovered(rng, kind, dtype):
    X, weights, means, matrices = with_gaps(rng, kind, 20_000)
    model = GaussianMixture(3, covariance_type=kind, tol=0, max_iter=25, random_state=0)
    model.fit(X.astype(dtype))
    order = np.linalg.norm(means[:, None] - model.means_, axis=2).argmin(axis=1)
    assert np.diff(model.lower_bounds_).min() > (-1e-12 if dtype == "f8" else -1e-6)
    assert_allclose(model.weights_[order], weights, atol=0.02)
    assert_allclose(model.means_[order], means, atol=0.08)
    assert_allclose(model.components()[1][order], matrices, atol=0.15)


def test_impute_gives_conditional_means(rng, kind):
    X = with_gaps(rng, kind, 300)[0]
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    expected = X.copy()
    for row, posterior in zip(expected, model.predict_proba(X), strict=True):
        gap = np.isnan(row)
        row[gap] = posterior @ [
            mean[gap] + S[gap][:, ~gap] @ np.linalg.solve(S[~gap][:, ~gap], (row - mean)[~gap])
            for mean, S in zip(*model.components()[:2], strict=True)
        ]
    assert_allclose(model.impute(X), expected, atol=1e-9)
    assert np.isnan(X[0]).all()


def test_classifier(rng, kind):
    y = rng.integers(2, size=600)
    X = rng.normal(size=(600, 4)) + 5 * y[:, None]
    X[rng.random(X.shape) < 0.2] = np.nan
    model = GMMClassifier(2, covariance_type=kind, random_state=0).fit(X, y, rng.uniform(1, 2, 600))
    assert model.score(X, y) > 0.98
    assert_allclose(model.predict_log_proba(np.full((1, 4), np.nan))[0], np.log(model.priors_))
