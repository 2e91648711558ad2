"""MultinomialHMM against hmmlearn and SciPy."""

import pickle

import dask
import numpy as np
import pytest
from hmm.models import assert_same_parameters
from hmmlearn import hmm as hmmlearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binom, multinomial
from sklearn.base import clone

from fastkernels import HMM, Mixture, hmm, load, save
from fastkernels.distributions import Multinomial
from fastkernels.hmm import MultinomialHMM

LENGTHS = [150, 1, 249]


def build(library=hmm, n=3, d=5, n_trials=12, seed=0, **options):
    rng = np.random.default_rng(seed)
    model = library.MultinomialHMM(n, n_trials, **{"tol": -np.inf, "n_iter": 4} | options)
    model.startprob_ = rng.dirichlet(np.ones(n))
    model.transmat_ = 0.2 * rng.dirichlet(np.ones(n), n) + 0.8 * np.eye(n)
    model.emissionprob_ = rng.dirichlet(np.full(d, 2), n)
    return model


@pytest.mark.parametrize("implementation", ["scaling", "log"])
@pytest.mark.parametrize(("n", "d", "n_trials"), [(3, 5, 12), (2, 2, 1), (11, 60, 9), (2, 3, 3000)])
def test_it_agrees_with_hmmlearn(n, d, n_trials, implementation):
    X = build(hmm, n, d, n_trials).sample(sum(LENGTHS), random_state=1)[0]
    ours = build(hmm, n, d, n_trials, init_params="", implementation=implementation)
    theirs = build(hmmlearn, n, d, n_trials, init_params="")
    for method in ("score", "predict_proba", "predict", "aic", "bic"):
        expected = getattr(theirs, method)(X, LENGTHS)
        assert_allclose(getattr(ours, method)(X, LENGTHS), expected, 1e-9, 1e-12)
    assert_same_parameters(ours.fit(X, LENGTHS), theirs.fit(X, LENGTHS))
    assert_allclose(ours.monitor_.history, theirs.monitor_.history, rtol=1e-10)


def test_densities_and_distribution_functions_match_scipy():
    probabilities = np.array([[0.5, 0.5, 0], [0.1, 0.2, 0.7]])
    X = np.array([[1, 2, 0], [0, 0, 0], [2000, 3, 40], [0, 1, 1]], float)
    family = Multinomial(probabilities=probabilities).sized(2)
    expected = multinomial.logpmf(X[:, None], X.sum(axis=1)[:, None].astype(int), probabilities)
    assert_allclose(family.emissions().log_likelihoods(X), expected, 1e-11, 1e-13)
    below, at_most = family.cdf(X)
    assert_allclose((at_most - below)[0], binom.pmf(X[0], 3, probabilities), atol=1e-15)


@pytest.mark.parametrize(("d", "n_trials"), [(4, 1), (5, 12), (200, 30)])
def test_the_default_fit_is_at_least_as_likely_as_the_truth(d, n_trials):
    truth = build(d=d, n_trials=n_trials)
    X = truth.sample(1500, random_state=0)[0]
    assert MultinomialHMM(3, random_state=0).fit(X).score(X) > truth.score(X)
    assert HMM(3, Multinomial(), random_state=0).fit(X).score(X) > truth.score(X)


def test_a_mixture_recovers_its_components():
    rng, probabilities = np.random.default_rng(0), np.array([[0.1, 0.2, 0.7], [0.6, 0.3, 0.1]])
    X = rng.multinomial(rng.integers(0, 40, 1000), probabilities[rng.integers(2, size=1000)])
    found = Mixture(2, Multinomial(), random_state=0).fit(X).emissions_.probabilities
    assert_allclose(found[found[:, 0].argsort()], probabilities, atol=0.02)


def test_a_row_with_a_gap_is_missing():
    X = build().sample(200, random_state=0)[0].astype(float)
    partly, wholly = X.copy(), X.copy()
    partly[::7, 1], wholly[::7] = np.nan, np.nan
    assert build().score(partly) == build().score(wholly) > build().score(X)
    assert_same_parameters(build().fit(partly), build().fit(wholly))


def test_a_learned_n_trials_serves_sampling_and_binds_no_later_fit():
    X = build().sample(100, random_state=0)[0]
    model = MultinomialHMM(2, random_state=0).fit(X)
    assert model.n_trials == 12
    assert clone(model).n_trials is None
    assert_array_equal(model.sample(5)[0].sum(axis=1), 12)
    assert_allclose(model.forecast_observations(X).sum(), 12)
    X[::2] *= 2
    with pytest.raises(ValueError, match="n_trials to a single number"):
        model.fit(X).sample(5)
    model.n_trials = 3
    assert_array_equal(model.sample(5)[0].sum(axis=1), 3)
    with pytest.raises(ValueError, match="adds up to 12"):
        model.fit(X)
    model.set_params(n_trials=X.sum(axis=1)).fit(X)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[0], [2], [1]], {}, "use CategoricalHMM"),
        ([[1, 2], [-1, 4], [3, 0]], {}, "-1"),
        ([[1, 2], [0.5, 2.5], [3, 0]], {}, "0.5"),
        ([[1, 2], [np.inf, 2], [3, 0]], {}, "inf"),
        ([[1, 2], [1, 2], [3, 0]], {"n_trials": [3, 3]}, "2 values for 3 rows"),
        ([[1, 2], [1, 2], [3, 0]], {"n_trials": 2.5}, "n_trials must be an integer"),
    ],
)
def test_bad_input_is_named(X, options, message):
    with pytest.raises(ValueError, match=message):
        MultinomialHMM(2, **options).fit(X)


def test_it_saves_and_pickles(tmp_path):
    X = build().sample(100, random_state=0)[0]
    model = MultinomialHMM(2, random_state=0).fit(X)
    save(model, tmp_path / "model.npz")
    for twin in (load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert twin.score(X) == model.score(X)
        assert_array_equal(twin.sample(9)[0], model.sample(9)[0])
        assert twin.fit(2 * X).n_trials == 24


def test_memory_maps_and_dask_give_the_same_fit(tmp_path):
    X = build().sample(sum(LENGTHS), random_state=0)[0]
    expected = build(n_trials=None).fit(X, LENGTHS)
    np.save(tmp_path / "counts.npy", X.astype(np.uint8))
    mapped = build(n_trials=None).fit(np.load(tmp_path / "counts.npy", mmap_mode="r"), LENGTHS)
    lazy = build(n_trials=None).fit(list(map(dask.delayed, np.split(X, np.cumsum(LENGTHS)[:-1]))))
    for model in (mapped, lazy):
        assert_same_parameters(model, expected)
        assert model.n_trials == 12


@pytest.mark.parametrize("seed", range(3))
def test_short_rows_over_many_categories_give_up_their_states(seed):
    truth = build(n=6, d=80, n_trials=10, seed=seed)
    X = truth.sample(14_000, random_state=seed)[0]
    assert MultinomialHMM(6, random_state=seed).fit(X).score(X) > truth.score(X)


@pytest.mark.filterwarnings("ignore::fastkernels.engine.em.DegenerateFitWarning")
@pytest.mark.parametrize("n", [1, 3])
@pytest.mark.parametrize(
    "rows", [[[2, 1, 0]] * 9, [[0, 0, 0]] * 9, [[1, 0, 0], [0, 0, 0], [0, 4, 0]]]
)
def test_degenerate_counts_give_a_model(n, rows):
    model = MultinomialHMM(n, random_state=0).fit(rows)
    assert np.isfinite(model.score([[1, 1, 1]]))
