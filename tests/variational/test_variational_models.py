"""What users ask of the variational models, beyond what their peers do."""

import pickle

import dask
import dask.array
import dask.bag
import numpy as np
import pandas as pd
import pytest
from fastkernels_bench.settings import OURS
from fastkernels_bench.studies import drop_ins
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

import fastkernels
from fastkernels import BayesianGaussianMixture, HMMClassifier
from fastkernels.compiled.em.conjugate import dirichlet_normalizer, expect_probabilities
from fastkernels.fitting.variational import hmm as hmm_fitting
from fastkernels.fitting.variational import mixture as mixture_fitting
from fastkernels.fitting.variational.posteriors import pseudocounts
from fastkernels.vhmm import VariationalCategoricalHMM, VariationalGaussianHMM

CENTRES = np.array([[0, 0], [7, 0], [0, 9]])
MODELS = [BayesianGaussianMixture, VariationalGaussianHMM, VariationalCategoricalHMM]
each_model = pytest.mark.parametrize("kind", MODELS)
each_gaussian_model = pytest.mark.parametrize("kind", MODELS[:2])
unconverged = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def simulate(kind, n=900, seed=0):
    """Rows from three sticky states, and those states."""
    rng = np.random.default_rng(seed)
    states = rng.choice(3, n, p=[0.5, 0.3, 0.2]).repeat(rng.geometric(1 / 15, n))[:n]
    if kind is VariationalCategoricalHMM:
        return ((2 * states + rng.choice(3, n, p=[0.5, 0.45, 0.05])) % 6)[:, None], states
    return rng.normal(CENTRES[states]), states


def bounds_of(model):
    return np.array(
        getattr(model, "history_", None) if hasattr(model, "transmat_") else model.lower_bounds_
    )


def n_used(model):
    if isinstance(model, BayesianGaussianMixture):
        return np.count_nonzero(model.weights_ > 0.01)
    return model.n_components - len(model.unused_states_)


@pytest.fixture
def by_blocks(monkeypatch):
    monkeypatch.setattr(mixture_fitting, "SMALLEST_SPLIT_WORK", 0)
    monkeypatch.setattr(hmm_fitting, "_MOST_COMPILED_WORK", 0)


def test_dirichlet_terms_match_scipy(rng):
    posterior = np.exp(rng.uniform(-6, 14, (5, 11)))
    prior, expected = np.full(posterior.shape, 0.3), np.empty(posterior.shape)
    divergence = expect_probabilities(pseudocounts(prior, posterior), expected)
    logs = special.digamma(posterior) - special.digamma(posterior.sum(axis=1, keepdims=True))
    assert_allclose(expected, np.exp(logs), 1e-11)
    entropy = sum(stats.dirichlet(row).entropy() for row in posterior)
    assert_allclose(divergence, -entropy - ((prior - 1) * logs).sum(), 1e-8)
    assert_allclose(
        dirichlet_normalizer(prior), 5 * (11 * special.gammaln(0.3) - special.gammaln(3.3))
    )


@each_model
@pytest.mark.parametrize("seed", range(3))
def test_the_default_fit_uses_what_it_needs(kind, seed):
    X, states = simulate(kind, seed=seed)
    model = kind(8, random_state=seed).fit(X)
    assert model.converged_ and n_used(model) == 3
    assert adjusted_rand_score(states, model.predict(X)) > 0.9
    assert_array_equal(kind(8, random_state=9).fit(X).predict(X), model.predict(X))
    assert bounds_of(model)[-1] > bounds_of(kind(8, n_init=3, random_state=0).fit(X))[-1] - 0.1


@each_model
def test_the_bound_never_falls_and_routes_agree(kind, request):
    X, _ = simulate(kind)
    compiled = kind(6, n_init=1, random_state=0).fit(X)
    request.getfixturevalue("by_blocks")
    assert len(bounds_of(compiled)) > 5 and np.diff(bounds_of(compiled)).min() > -1e-8
    assert_allclose(bounds_of(clone(compiled).fit(X))[:6], bounds_of(compiled)[:6], 1e-9)


@each_model
def test_large_data_is_searched_on_a_sample(kind):
    X, _ = simulate(kind, 39_000)
    assert n_used(kind(4, random_state=0).fit(X)) == 3


def test_states_that_differ_only_in_what_follows():
    model = VariationalCategoricalHMM(6, random_state=0).fit([[0], [0], [1], [1]] * 100)
    assert n_used(model) == 4 and model.score([[0], [0], [1], [1]] * 5) > -1


@each_gaussian_model
@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag"])
def test_units_do_not_matter(kind, covariance_type):
    (X, _), units = simulate(kind), np.array([1e-6, 1e5])
    model = kind(5, covariance_type=covariance_type, random_state=0)
    plain, scaled = clone(model).fit(X), model.fit((X + 100) * units)
    assert_allclose(scaled.means_ / units - 100, plain.means_, atol=1e-2)


@each_gaussian_model
@pytest.mark.filterwarnings("ignore::fastkernels.mixture.DegenerateFitWarning")
def test_constant_and_collinear_columns_change_nothing(kind):
    X, states = simulate(kind)
    X = np.column_stack([X, np.ones((len(X), 3)), X @ [1, 2]])
    assert adjusted_rand_score(states, kind(5, random_state=0).fit(X).predict(X)) > 0.98


@each_gaussian_model
def test_no_component_clings_to_a_rounded_value(kind):
    X, _ = simulate(kind)
    assert n_used(kind(8, random_state=0).fit((X / 1.5).round())) == 3


@each_gaussian_model
@pytest.mark.parametrize("chance", [0.5, 0.2])
def test_an_unrelated_binary_column_splits_no_cluster(kind, chance, rng):
    X, states = simulate(kind)
    X = np.column_stack([X, rng.random(len(X)) < chance])
    model = kind(8, random_state=0).fit(X)
    assert n_used(model) == 3 and adjusted_rand_score(states, model.predict(X)) > 0.97


@each_gaussian_model
def test_missing_values_are_integrated_out(kind, rng, by_blocks):
    X, _ = simulate(kind)
    gappy = np.where(rng.random(X.shape) < 0.15, np.nan, X)
    assert np.diff(bounds_of(kind(5, n_init=1, random_state=0).fit(gappy))).min() > -1e-8
    model, complete = kind(5, random_state=0).fit(gappy), kind(5, random_state=0).fit(X)
    assert n_used(model) == 3
    assert_allclose(model.means_[:3], complete.means_[:3], atol=0.15)


@each_model
def test_a_weight_counts_copies(kind):
    X, _ = simulate(kind)
    first, second = X[:300], X[300:]
    if kind is BayesianGaussianMixture:
        weighted = kind(3, tol=1e-9).fit(X, sample_weight=np.repeat([3, 1], [300, 600]))
        copied = kind(3, tol=1e-9).fit(np.vstack([first] * 3 + [second]))
    else:
        weighted = kind(3, tol=1e-9, random_state=0).fit([first, second], sample_weight=[3, 1])
        copied = kind(3, tol=1e-9, random_state=0).fit([first] * 3 + [second])
    assert_allclose(bounds_of(weighted)[-1], bounds_of(copied)[-1], 1e-8)


@each_model
def test_memory_maps_and_dask(kind, tmp_path):
    X, _ = simulate(kind)
    np.save(tmp_path / "X.npy", X)
    mapped, model = np.load(tmp_path / "X.npy", mmap_mode="r"), kind(4, tol=1e-9, random_state=0)
    if kind is BayesianGaussianMixture:
        inputs = [X, mapped, dask.array.from_array(X, chunks=(400, 2))]
    else:
        inputs = [np.split(X, 3), np.split(mapped, 3), dask.bag.from_sequence(np.split(X, 3), 2)]
    with dask.config.set(scheduler="synchronous"):
        bounds = [bounds_of(model.fit(data))[-1] for data in inputs]
    assert_allclose(bounds, bounds[0], 1e-8)


@each_model
def test_saving_pickling_and_going_on(kind, tmp_path):
    X, _ = simulate(kind)
    model = kind(4, random_state=0).fit(X)
    fastkernels.save(model, tmp_path / "model.npz")
    goes_on = {"warm_start": True} if kind is BayesianGaussianMixture else {"init_params": ""}
    for twin in (fastkernels.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(twin.predict_proba(X), model.predict_proba(X))
        assert_allclose(bounds_of(twin.set_params(**goes_on).fit(X))[0], bounds_of(model)[-1], 1e-5)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_check_estimator(by_blocks):
    results = check_estimator(BayesianGaussianMixture(), on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@unconverged
def test_assigned_values_start_a_fit_and_frozen_ones_stay():
    X, states = simulate(VariationalGaussianHMM)
    offsets = [np.vstack([X[states == k], X.mean(axis=0)]) - CENTRES[k] for k in (2, 1, 0)]
    model = VariationalGaussianHMM(3, params="stc")
    model.means_posterior_, model.transmat_ = CENTRES[::-1], 0.1 + 0.7 * np.eye(3)
    for fitted in (clone(model).fit(X), model.fit(X), model.fit(X)):
        assert_array_equal(fitted.means_, CENTRES[::-1])
        assert_allclose(fitted.covars_, [e.T @ e / (len(e) + 1) for e in offsets], atol=1e-3)


def test_an_even_chain_still_gets_the_search():
    X, _ = simulate(VariationalGaussianHMM)
    model = VariationalGaussianHMM(8, random_state=0)
    model.transmat_posterior_ = np.full((8, 8), 100.0)
    assert model.fit(X).unused_states_.tolist() == [3, 4, 5, 6, 7]


@each_model
def test_renumbering_moves_the_posteriors_too(kind):
    X, order = simulate(kind)[0], [3, 1, 0, 2]
    model, goes_on = kind(4, random_state=0), {"init_params": ""}
    if kind is BayesianGaussianMixture:
        with pytest.raises(ValueError, match="order of a Dirichlet process"):
            model.fit(X).order_states(order)
        model.weight_concentration_prior_type = "dirichlet_distribution"
        goes_on = {"warm_start": True}
    before, bound = model.fit(X).predict_proba(X), bounds_of(model)[-1]
    assert_allclose(model.order_states(order).predict_proba(X), before[:, order], atol=1e-9)
    assert list(getattr(model, "unused_states_", [0])) == [0]
    assert_allclose(bounds_of(model.set_params(**goes_on).fit(X))[0], bound, 1e-5)


def test_known_states_groups_and_labels():
    X, states = simulate(VariationalCategoricalHMM)
    frame = pd.DataFrame({"id": np.arange(900) // 300, "letter": np.array(list("abcdef"))[X[:, 0]]})
    model = VariationalCategoricalHMM(3).fit(frame, groups="id", states=states)
    counts = pd.crosstab(states, frame.letter).to_numpy()
    assert_allclose(model.emissionprob_posterior_, counts + 1 / 6)
    assert_allclose(model.startprob_posterior_.sum(), 1 + 3)
    assert (model.predict(frame) == states).mean() > 0.95


def test_as_the_models_of_a_classifier():
    X, _ = simulate(VariationalGaussianHMM)
    sequences, y = np.split(X, 10) + np.split(-X, 10), np.repeat([0, 1], 10)
    classifier = HMMClassifier(VariationalGaussianHMM(4, random_state=0)).fit(sequences, y)
    assert classifier.score(sequences, y) == 1 and n_used(classifier.models_[1]) == 3


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (BayesianGaussianMixture(covariance_type="VVE"), "covariance_type must be one of"),
        (
            BayesianGaussianMixture(weight_concentration_prior=0),
            "weight_concentration_prior should",
        ),
        (BayesianGaussianMixture(degrees_of_freedom_prior=1), "should be greater than 1"),
        (BayesianGaussianMixture(covariance_prior=[[1, 2], [2, 1]]), "covariance_prior must be"),
        (BayesianGaussianMixture(mean_prior=[0, 0, 0]), "mean_prior should have the shape"),
        (VariationalGaussianHMM(2, "ppca"), "covariance_type must be one of"),
        (VariationalGaussianHMM(2, transmat_prior=0), "transmat_prior should be greater than 0"),
        (VariationalGaussianHMM(2, "diag", scale_prior=-1), "scale_prior must be"),
        (VariationalGaussianHMM(2, dof_prior=[3, 3, 3]), "dof_prior must .* fit the shape"),
    ],
)
def test_bad_settings_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(simulate(BayesianGaussianMixture)[0])


@each_model
def test_what_is_not_offered_says_so(kind):
    with pytest.raises(AttributeError, match=r"has no partial_fit\. Give fit a memory map"):
        kind().partial_fit([[0], [1]])
    with pytest.raises(TypeError, match="has a posterior, and so no summary"):
        kind().fit([[0], [1]]).summary()


@unconverged
@pytest.mark.parametrize("job", drop_ins.JOBS[:12:4], ids=lambda job: job.model)
def test_the_study_rejects_a_fit_that_stops_short(job):
    ours, peer = (call() for call in drop_ins.calls_of(job, 0)["fit"].values())
    short = drop_ins.calls_of(job._replace(iterations=2), 0)["fit"][OURS]()
    assert drop_ins.agree(ours, peer) and not drop_ins.agree(short, peer)
