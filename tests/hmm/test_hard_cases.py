"""Inputs on which other HMM libraries go wrong, under default settings.

Those that the report puts to every library stand in `fastkernels_bench.hard_cases`.
"""

import copy
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from fastkernels_bench.hard_cases import hmms as cases
from fastkernels_bench.hard_cases.judging import RIGHT, judge
from fastkernels_bench.hard_cases.mixtures import DEGENERATE
from hmm import models
from hmm.models import assert_same_parameters, build, each_estimator, parameters
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import fastkernels
from fastkernels import GMMHMM, CategoricalHMM, GaussianHMM, HMMClassifier, PoissonHMM
from fastkernels.mixture import DegenerateFitWarning

pytestmark = pytest.mark.filterwarnings("error", "ignore::sklearn.exceptions.ConvergenceWarning")
every_kind = pytest.mark.parametrize("kind", models.COVARIANCE_TYPES)
both_models = pytest.mark.parametrize("cls", [GaussianHMM, GMMHMM])

NOISE = np.random.default_rng(0).normal(size=(200, 2))
x = NOISE[:, :1] + np.repeat([0, 6], 100)[:, None]


def fitted(cls, X, kind="diag", **options):
    options |= {"n_mix": 2} if cls is GMMHMM else {}
    return cls(2, covariance_type=kind, random_state=0, **options).fit(X)


def unit_gaussians(means, start=None, trans=None, **options):
    model = GaussianHMM(len(means), **options)
    model.means_, model.covars_ = np.array(means, float)[:, None], np.ones((len(means), 1))
    if start is not None:
        model.startprob_, model.transmat_ = start, trans
    return model


@pytest.mark.parametrize("case", cases.CASES, ids=lambda case: case.__name__)
def test_the_reports_cases(case):
    assert judge(case, fastkernels) == (RIGHT, "")


@both_models
@every_kind
@pytest.mark.parametrize(("scale", "shift"), [(1e-4, 0), (1, 1e9)])
def test_units_and_offsets_change_nothing(cls, kind, scale, shift):
    plain, moved = fitted(cls, x, kind), fitted(cls, x * scale + shift, kind)
    assert_allclose((moved.means_ - shift) / scale, plain.means_, atol=1e-4)
    assert_allclose(moved.covars_ / scale**2, plain.covars_, rtol=1e-4)


@both_models
@pytest.mark.parametrize("kind", ["diag", "full", "tied"])
def test_the_start_is_not_ruled_by_the_largest_unit(cls, kind):
    X, units = np.hstack([x, NOISE[:, 1:]]), np.array([1e-3, 1e5])
    plain, scaled = fitted(cls, X, kind), fitted(cls, X * units, kind)
    assert_allclose(scaled.means_ / units, plain.means_, atol=1e-6)
    path = scaled.predict(X * units)
    assert_array_equal(path != path[0], np.repeat([0, 1], 100))


def test_float32_with_an_offset():
    plain, moved = fitted(GaussianHMM, x), fitted(GaussianHMM, np.float32(x + 3e4))
    assert_allclose(moved.means_ - 3e4, plain.means_, atol=1e-3)
    assert_allclose(moved.covars_, plain.covars_, rtol=1e-3)


@every_kind
def test_the_floor_ignores_the_distance_between_clusters(kind):
    X = NOISE[:, :1] + np.repeat([0, 1e6], 100)[:, None]
    assert_allclose(fitted(GaussianHMM, X, kind).covars_, 1, atol=0.2)


@both_models
@pytest.mark.parametrize("X", DEGENERATE.values(), ids=DEGENERATE)
def test_degenerate_columns_give_a_finite_fit_and_a_warning(cls, X):
    with pytest.warns(DegenerateFitWarning):
        model = fitted(cls, X, "full")
    assert np.isfinite(model.score(X))


@every_kind
def test_the_floor_holds_in_every_step_of_a_mixture(kind):
    with pytest.warns(DegenerateFitWarning):
        model = cases.collapsed_component(fastkernels, covariance_type=kind, n_iter=30)
    assert all(np.isfinite(value).all() for value in parameters(model).values())
    assert np.diff(model.history_).min() > -1e-8


def test_a_dead_state_is_named():
    model, (warning,) = cases.dead_state(fastkernels)
    assert warning.category is DegenerateFitWarning and "[2] were never" in str(warning.message)
    assert_allclose(model.means_.ravel(), [*cases.x.reshape(2, -1).mean(axis=1), 1e4], atol=1e-3)
    assert model.unseen_states_.tolist() == [2]


def test_a_state_seen_only_at_the_end_is_reported():
    with pytest.warns(DegenerateFitWarning, match="collapsed"):
        cases.final_state(fastkernels)


def test_a_million_float32_steps():
    model = build("GaussianHMM", "diag", d=1, n_iter=2)
    X = model.sample(10**6, random_state=0)[0]
    assert_allclose(model.score(np.float32(X)), model.score(X), rtol=1e-9)
    assert_same_parameters(copy.deepcopy(model).fit(np.float32(X)), model.fit(X), 1e-6)


@pytest.mark.parametrize("implementation", ["scaling", "log"])
@pytest.mark.parametrize("case", [cases.forced_state, cases.outlier, cases.revived_state])
def test_underflow_in_each_implementation_and_online(case, implementation):
    library = SimpleNamespace(GaussianHMM=partial(GaussianHMM, implementation=implementation))
    model, X = case(library)
    online = model.online_filter()
    for (value,) in X:
        online.update(value)
    assert_allclose(online.log_likelihood, model.score(X), atol=1e-7, rtol=0)


def test_a_state_that_falls_far_behind_can_still_win():
    model, X = cases.revived_state(fastkernels)
    assert_array_equal(model.predict_proba(X), [[0, 1]] * 3)
    assert_array_equal(model.predict(X), [1, 1, 1])


def test_a_symbol_that_no_state_emits():
    model = build("CategoricalHMM")
    model.emissionprob_ = [[0.5, 0.5, 0]] * 3
    X, lengths = [0, 1, 0, 1, 1, 2, 0], [3, 4]
    assert model.score(X, lengths) == -np.inf
    assert np.isfinite(model.score_sequences(X, lengths)).tolist() == [True, False]
    for method in (model.decode, model.predict_proba, model.filter, model.fit):
        with pytest.raises(ValueError, match="sequence 1: at step 2,"):
            method(X, lengths)


def test_a_sequence_far_from_every_class():
    classifier = HMMClassifier(GaussianHMM()).fit([x[:100], x[100:]], [0, 1])
    log_proba = classifier.predict_log_proba([np.full((5, 1), 1e4)])
    assert np.isfinite(log_proba).all()
    assert_allclose(np.exp(log_proba).sum(), 1)


def test_reaching_the_limit_is_not_converging():
    model, (warning,) = cases.iteration_limit(fastkernels)
    assert warning.category is ConvergenceWarning and "n_iter=2" in str(warning.message)
    assert model.monitor_.iter == 2
    assert fitted(GaussianHMM, x, n_iter=100).monitor_.converged


def test_start_values_are_used_by_every_fit():
    model = GaussianHMM(2, n_iter=2)
    model.startprob_, model.transmat_, model.means_ = [1, 0], [[0.5, 0.5], [0, 1]], [[1], [4]]
    first = copy.deepcopy(model.fit(x))
    assert (model.transmat_[1, 0], model.startprob_[1]) == (0, 0)
    assert_same_parameters(model.fit(x), first, 0)


def test_explicit_init_params_overwrite_or_continue():
    model = unit_gaussians([1, 4], [1, 0], [[0.5, 0.5], [0, 1]], init_params="st", n_iter=1)
    assert model.fit(x).transmat_.min() > 0
    score = model.score(x)
    assert model.set_params(init_params="").fit(x).history_[0] == pytest.approx(score)


@pytest.mark.parametrize("name", ["GaussianHMM", "GMMHMM"])
@pytest.mark.parametrize("d", [1, 3])
@every_kind
def test_assigning_covars_to_itself(name, kind, d):
    model = build(name, kind, d=d)
    X = model.sample(300, random_state=0)[0]
    score, covars = model.fit(X).score(X), model.covars_.copy()
    model.covars_ = model.covars_
    assert model.score(X) == score
    assert_array_equal(model.covars_, covars)


def test_the_map_score_is_the_sum_of_log_posteriors():
    model = build("CategoricalHMM")
    X, lengths = model.sample(300_000, random_state=0)[0], [7, 200_000, 99_993]
    score, path = model.decode(X, lengths, "map")
    posteriors = model.predict_proba(X, lengths)
    assert_array_equal(path, posteriors.argmax(axis=1))
    assert_allclose(score, np.log(posteriors.max(axis=1)).sum())


@pytest.mark.parametrize("lengths", [[210, -10], [100, 0, 100], [199, 0.5, 0.5]])
def test_bad_lengths_are_named(lengths):
    with pytest.raises(ValueError, match=rf"lengths\[1\] is {lengths[1]},"):
        GaussianHMM(2).fit(x, lengths)


@pytest.mark.parametrize("symbol", [-1, 1.5, 5, 2**62, np.inf])
def test_bad_symbols_are_named(symbol):
    model = build("CategoricalHMM")
    for call in (model.score, model.predict, model.fit):
        with pytest.raises(ValueError, match=f"has {symbol} in row 2,"):
            call([0, 1, symbol])
    with pytest.raises(ValueError, match=f"symbol {symbol},"):
        model.online_filter().update([0, 1, symbol])


@pytest.mark.parametrize("count", [-1.0, 1.5, np.inf])
def test_bad_counts_are_named(count):
    for call in (build("PoissonHMM", d=1).score, PoissonHMM(2).fit):
        with pytest.raises(ValueError, match=f"has {count} in row 2,"):
            call([0, 1, count])


@each_estimator
def test_the_order_of_sequences_does_not_matter(name, kind):
    X = build(name, kind).sample(900, random_state=0)[0]
    sequences = np.split(X, [5, 300, 340])
    assert_same_parameters(build(name, kind).fit(sequences), build(name, kind).fit(sequences[::-1]))


def test_every_attribute_comes_from_the_best_run():
    X = build("CategoricalHMM").sample(500, random_state=0)[0]
    options = {"random_state": 3, "tol": -np.inf}
    one, best, longer = (
        CategoricalHMM(3, n_init=n_init, n_iter=n_iter, **options).fit(X)
        for n_init, n_iter in [(1, 10), (8, 10), (8, 11)]
    )
    assert best.history_[-1] > one.history_[-1]
    assert_array_equal(longer.history_[:-1], best.history_)
    assert_allclose(best.score(X), longer.history_[-1])


@each_estimator
def test_threads_change_nothing(name, kind):
    truth = build(name, kind)
    X = truth.sample(80_000, random_state=0)[0]
    settings = truth.get_params() | {"random_state": 0, "n_init": 2, "n_iter": 2}
    one, three = (type(truth)(**settings | {"n_jobs": n}).fit(X) for n in (1, 3))
    assert_same_parameters(one, three, 0)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.vstack([x, [[np.inf]]]), "infinity"),
        (np.empty((0, 1)), "0 sample"),
        (x[:1], "too few"),
        (np.full((9, 1), np.nan), "missing"),
        ([x, np.empty((0, 1))], "Sequence 1"),
        ([x, NOISE], "Sequence 1"),
        ([x[:3, 0], x[:4, 0]], "differ in length"),
    ],
)
def test_a_failed_fit_leaves_the_model_whole(X, message):
    model = fitted(GaussianHMM, x)
    before = copy.deepcopy(model)
    with pytest.raises(ValueError, match=message):
        model.fit(X)
    assert_same_parameters(model, before, 0)
    assert model.score(x) == before.score(x)


@each_estimator
def test_the_wrong_number_of_columns(name, kind):
    model = build(name, kind)
    for call in (model.score, model.fit, model.online_filter().update):
        with pytest.raises(ValueError, match="X has 3 features"):
            call(np.ones((9, 3), int))
