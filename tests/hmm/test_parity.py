"""The same answers as hmmlearn from the same start, and NumPy's where hmmlearn is wrong."""

import numpy as np
import pytest
from hmm import models
from hmm.models import assert_same_parameters, build, every_family
from hmmlearn import hmm as hmmlearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

LENGTHS = [150, 1, 249, 200]


def data(name, kind, **options):
    return build(name, kind, **options).sample(sum(LENGTHS), random_state=1)[0]


def pair(name, kind, **options):
    options = {"init_params": ""} | options
    return build(name, kind, **options), build(name, kind, hmmlearn, **options)


@every_family
@pytest.mark.parametrize("implementation", ["scaling", "log"])
def test_inference(name, kind, implementation):
    X, (ours, theirs) = data(name, kind), pair(name, kind, implementation=implementation)
    for method in ("score", "predict_proba", *(["aic", "bic"] if name != "GMMHMM" else [])):
        expected = getattr(theirs, method)(X, LENGTHS)
        assert_allclose(getattr(ours, method)(X, LENGTHS), expected, rtol=1e-9)
    assert_allclose(ours.decode(X, LENGTHS)[0], theirs.decode(X, LENGTHS)[0], rtol=1e-12)
    for algorithm in ("viterbi", "map"):
        expected = theirs.decode(X, LENGTHS, algorithm)[1]
        assert_array_equal(ours.decode(X, LENGTHS, algorithm)[1], expected)
    assert_allclose(ours.get_stationary_distribution(), theirs.get_stationary_distribution())


def test_left_right_models_break_ties_alike():
    ours, theirs = pair("CategoricalHMM", None)
    for model in (ours, theirs):
        model.startprob_ = np.array([1.0, 0, 0])
        model.transmat_ = np.array([[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]])
        model.emissionprob_ = np.array([[0.5, 0.5], [0.5, 0.5], [0.9, 0.1]])
    X, lengths = np.random.default_rng(0).integers(2, size=(600, 1)), [12] * 50
    assert_array_equal(ours.predict(X, lengths), theirs.predict(X, lengths))
    assert_same_fit(ours, theirs, X)


def assert_same_fit(ours, theirs, X):
    ours.fit(X, LENGTHS), theirs.fit(X, LENGTHS)
    if getattr(theirs, "covariance_type", "") == "spherical" and not hasattr(theirs, "n_mix"):
        theirs._covars_ = theirs._covars_[:, 0]  # its own getter misreads what its fit leaves
    assert_same_parameters(ours, theirs)
    assert_allclose(ours.monitor_.history, theirs.monitor_.history, rtol=1e-10)
    assert ours.monitor_.iter == theirs.monitor_.iter


@pytest.mark.parametrize(
    ("name", "priors"),
    [
        ("CategoricalHMM", {}),
        ("CategoricalHMM", {"params": "te"}),
        ("CategoricalHMM", {"emissionprob_prior": 1.5, "transmat_prior": 1 + np.eye(3)}),
        ("PoissonHMM", {}),
        ("PoissonHMM", {"lambdas_prior": 20.0, "lambdas_weight": 3.0, "startprob_prior": 2.0}),
    ],
)
def test_baum_welch_on_symbols_and_counts(name, priors):
    assert_same_fit(*pair(name, None, **priors), data(name, None))


@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize("kind", models.COVARIANCE_TYPES)
@pytest.mark.parametrize(
    "priors",
    [
        {"covars_prior": 0.0},
        {"covars_prior": 0.01, "params": "stm"},
        {"covars_prior": 0.01, "init_params": "c", "min_covar": 1e-3},
        {"covars_prior": 0.5, "covars_weight": 6, "means_prior": 1.0, "means_weight": 2.0},
    ],
)
def test_baum_welch_on_gaussians(kind, priors, d):
    ours, theirs = pair("GaussianHMM", kind, d=d, **priors)
    if kind == "spherical" and priors.get("init_params"):
        pytest.skip("hmmlearn's spherical start averages the covariances in with the variances")
    if kind == "spherical":
        theirs._covars_ = np.tile(theirs._covars_[:, None], d)
    assert_same_fit(ours, theirs, data("GaussianHMM", kind, d=d))


@pytest.mark.parametrize("kind", models.COVARIANCE_TYPES)
@pytest.mark.parametrize(
    "priors",
    [
        {"params": "stmw"},
        {"params": "stmw", "weights_prior": 2.0, "means_prior": 0.5, "means_weight": 1.5},
        {"params": "stcw"},  # with the means still, hmmlearn's covariances are right
        {"params": "stcw", "covars_prior": 0.5, "covars_weight": 2.0, "means_weight": 1.0},
    ],
)
def test_baum_welch_on_mixtures(kind, priors):
    assert_same_fit(*pair("GMMHMM", kind, **priors), data("GMMHMM", kind))


def mixture_step(model, X, kind):
    """One M-step for means and covariances, the latter about the new means."""
    shape, d = model.weights_.shape, X.shape[1]
    shares = np.empty((len(X), *shape))
    for i, m in np.ndindex(shape):
        covariance = model.covars_[i] if kind == "tied" else model.covars_[i, m]
        shares[:, i, m] = model.weights_[i, m] * multivariate_normal.pdf(
            X, model.means_[i, m], covariance
        )
    r = shares * (model.predict_proba(X, LENGTHS) / shares.sum(axis=2))[..., None]
    means = np.einsum("tim,td->imd", r, X) / r.sum(axis=0)[..., None]
    offsets = X[:, None, None] - means
    scatter = np.einsum("tim,timd,time->imde", r, offsets, offsets)
    full = scatter / r.sum(axis=0)[..., None, None]
    return means, {
        "full": full,
        "diag": full.diagonal(0, 2, 3),
        "spherical": full.trace(0, 2, 3) / d,
        "tied": scatter.sum(axis=1) / r.sum(axis=(0, 2))[:, None, None],
    }[kind]


@pytest.mark.parametrize("kind", models.COVARIANCE_TYPES)
def test_mixture_covariances_are_about_the_new_means(kind):
    X, model = data("GMMHMM", kind, d=3), build("GMMHMM", kind, d=3, n_iter=1, init_params="")
    model.means_ = model.means_ + 1
    for _ in range(3):
        means, covars = mixture_step(model, X, kind)
        model.fit(X, LENGTHS)
        assert_allclose(model.means_, means, rtol=1e-9)
        assert_allclose(model.covars_, covars, rtol=1e-9)
