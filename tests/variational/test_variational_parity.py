"""From the same start, the variational models agree with scikit-learn's and hmmlearn's."""

import copy

import numpy as np
import pytest
from hmmlearn import vhmm as peer_vhmm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import mixture as peer_mixture

from fastkernels import BayesianGaussianMixture, vhmm
from fastkernels.fitting.variational import hmm as hmm_fitting
from fastkernels.fitting.variational import mixture as mixture_fitting

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
each_type = pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
LENGTHS = [150, 1, 90, 59]


@pytest.fixture(params=["compiled", "by blocks"])
def route(request, monkeypatch):
    if request.param == "by blocks":
        monkeypatch.setattr(mixture_fitting, "SMALLEST_SPLIT_WORK", 0)
        monkeypatch.setattr(hmm_fitting, "_MOST_COMPILED_WORK", 0)


def regimes(d, seed=0):
    rng = np.random.default_rng(seed)
    states = rng.integers(3, size=30).repeat(10)
    return rng.normal(size=(300, d)) @ rng.normal(size=(d, d)) + rng.normal(0, 3, (3, d))[states]


def attributes(model):
    return {name: v for name, v in vars(model).items() if name[-1] == "_" and name[0] != "_"}


def assert_same(ours, peer, names):
    for name in names:
        value, wanted = getattr(ours, name), getattr(peer, name)
        if name.startswith("lower_bound"):  # scikit-learn's tied one has a needless axis
            wanted = np.reshape(wanted, np.shape(value))
        assert np.shape(value) == np.shape(wanted), name
        assert_allclose(value, wanted, 1e-8, 1e-8, err_msg=name)


def continued(peer, X, **settings):
    """Our mixture and scikit-learn's, after both have gone on from where that one is."""
    ours = BayesianGaussianMixture(**peer.set_params(warm_start=True, **settings).get_params())
    for name, value in attributes(peer).items():
        setattr(ours, name, copy.deepcopy(value))
    return ours.fit(X), peer.fit(X)


@each_type
@pytest.mark.parametrize("weights", ["dirichlet_process", "dirichlet_distribution"])
@pytest.mark.parametrize(("d", "count"), [(1, 2), (5, 6)])
def test_mixture(route, kind, weights, d, count):
    X = regimes(d)
    settings = {"covariance_type": kind, "weight_concentration_prior_type": weights}
    peer = peer_mixture.BayesianGaussianMixture(
        n_components=count, max_iter=1, reg_covar=0.01, random_state=0, **settings
    )
    ours, peer = continued(peer.fit(X), X, max_iter=40, tol=0.01)
    assert_same(ours, peer, attributes(peer))
    far = 30 * regimes(d, seed=1)
    for method in ("score_samples", "predict_proba"):
        assert_allclose(getattr(ours, method)(far), getattr(peer, method)(far), 1e-7, 1e-7)
    assert_array_equal(ours.predict(X), peer.predict(X))


@each_type
def test_mixture_with_given_priors(kind):
    X, scale = regimes(2), {"diag": [0.5, 2.0], "spherical": 0.7}.get(kind, [[2, 0.3], [0.3, 1]])
    peer = peer_mixture.BayesianGaussianMixture(
        n_components=8, covariance_type=kind, max_iter=1, weight_concentration_prior=1e-3,
        weight_concentration_prior_type="dirichlet_distribution", mean_precision_prior=0.05,
        mean_prior=[1, -2], degrees_of_freedom_prior=1.5, covariance_prior=scale, random_state=0,
    )  # fmt: skip
    ours, peer = continued(peer.fit(X), X, max_iter=60, tol=0)
    assert_same(ours, peer, attributes(peer))


def continued_hmm(name, X, *arguments, params=None, **settings):
    peer = getattr(peer_vhmm, name)(*arguments, n_iter=1, random_state=0, **settings)
    ours = getattr(vhmm, name)(
        *arguments, n_iter=12, tol=-np.inf, params=params or peer.params, **settings
    )
    for attribute, value in attributes(peer.fit(X, LENGTHS)).items():
        if attribute.endswith(("_prior_", "_posterior_")):
            setattr(ours, attribute, copy.deepcopy(value))
    peer.init_params, peer.params = "", ours.params
    peer.n_iter, peer.monitor_.n_iter, peer.monitor_.tol = 12, 12, -np.inf
    ours.fit(X, LENGTHS), peer.fit(X, LENGTHS)
    assert_same(ours, peer, [n for n in attributes(peer) if "subnorm" not in n and n != "monitor_"])
    assert_allclose(ours.monitor_.history, peer.monitor_.history, 1e-8)
    assert ours.score(X, LENGTHS) == pytest.approx(peer.score(X, LENGTHS), 1e-8)
    assert_allclose(ours.predict_proba(X, LENGTHS), peer.predict_proba(X, LENGTHS), atol=1e-8)
    return ours, peer


@each_type
@pytest.mark.parametrize(("d", "params"), [(1, "stmc"), (3, "stmc"), (3, "tm"), (3, "s")])
def test_gaussian_hmm(route, kind, d, params):
    ours, peer = continued_hmm("VariationalGaussianHMM", regimes(d), 4, kind, params=params)
    assert_same(ours, peer, ["means_", "n_features"])
    assert_allclose(ours.covars_, peer.covars_, 1e-8, 1e-8)


@pytest.mark.parametrize("params", ["ste", "e", "st"])
def test_categorical_hmm(route, params):
    X = (regimes(1) // 2 % 5).astype(int)
    ours, peer = continued_hmm("VariationalCategoricalHMM", X, 4, params=params, transmat_prior=0.7)
    peer._estep_begin()
    assert_same(ours, peer, [name for name in attributes(peer) if "subnorm" in name])
