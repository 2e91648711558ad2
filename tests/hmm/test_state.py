"""Settings, start values and learned values stay apart, and default fits generalise."""

import copy
import pickle

import dask
import dask.bag
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hmm.models import assert_same_parameters, build, each_estimator, parameters
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from fastkernels import (
    GMMHMM,
    HMM,
    CategoricalHMM,
    GaussianHMM,
    GaussianMixture,
    HMMClassifier,
    PoissonHMM,
)
from fastkernels.distributions import Normal, Poisson

pytestmark = pytest.mark.filterwarnings("error", "ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def levels(rng):
    return rng.normal(size=(200, 2)) + np.tile(np.repeat([0, 10], 50), 2)[:, None]


@pytest.mark.parametrize("setting", [{"params": "STMC"}, {"params": "ste"}, {"init_params": "m c"}])
def test_unknown_letters_are_refused(setting, levels):
    with pytest.raises(ValueError, match="must be letters from 'stmc'"):
        GaussianHMM(2, **setting).fit(levels)


@pytest.mark.parametrize("cls", [GaussianHMM, GMMHMM, GaussianMixture])
@pytest.mark.parametrize(("old", "new"), [("diag", "tied"), ("tied", "diag"), ("full", "diag")])
def test_a_new_covariance_type_never_reinterprets_the_fit(cls, old, new, levels):
    model = cls(2, covariance_type=old, random_state=0).fit(levels)
    score = model.score(levels)
    for changed in (model.set_params(covariance_type=new), pickle.loads(pickle.dumps(model))):
        with pytest.raises(ValueError, match=f"fitted with covariance_type='{old}'"):
            changed.score(levels)
    assert model.set_params(covariance_type=old).score(levels) == score
    fresh = cls(2, covariance_type=new, random_state=0).fit(levels)
    assert model.set_params(covariance_type=new).fit(levels).score(levels) == fresh.score(levels)


def test_covariances_may_be_assigned_for_a_new_type(levels):
    model = GaussianHMM(2, random_state=0).fit(levels)
    score, matrices = model.score(levels), model.covars_
    model.covariance_type = "full"
    model.covars_ = matrices
    assert model.score(levels) == pytest.approx(score)


def test_a_new_topology_does_not_change_the_count_of_parameters(levels):
    model = GaussianHMM(2, random_state=0).fit(levels)
    assert model.bic(levels) == copy.copy(model).set_params(topology="left-right").bic(levels)


@each_estimator
def test_a_clone_carries_no_edit_of_what_was_learned(name, kind):
    truth = build(name, kind)
    X = truth.sample(400, random_state=0)[0]
    blank = type(truth)(**truth.get_params() | {"random_state": 0})
    model = clone(blank).fit(X)
    for attribute, value in parameters(model).items():
        setattr(model, attribute, value[::-1])
    assert parameters(clone(model)) == {}
    assert_same_parameters(clone(model).fit(X), clone(blank).fit(X), 0)
    score = model.score(X)
    assert model.fit(X).history_[0] == pytest.approx(score)  # its own fits start from the edits
    smaller = model.set_params(n_components=2).fit(X)
    assert_same_parameters(smaller, clone(blank).set_params(n_components=2).fit(X), 0)


def test_an_edit_leaves_the_start_values_that_were_set_before_the_fit(levels):
    model = GaussianHMM(2)
    model.means_ = [[1, 1], [9, 9]]
    model.fit(levels).means_ = model.means_[::-1]
    assert clone(model).means_ == [[1, 1], [9, 9]]


def test_an_edit_does_not_bind_a_fit_to_other_columns(levels):
    model = GaussianHMM(2, random_state=0).fit(levels)
    model.means_ = model.means_[::-1]
    assert model.fit(levels[:, :1]).means_.shape == (2, 1)


def test_an_edit_in_a_released_pickle_does_not_reach_a_clone(levels):
    state = vars(GaussianHMM(2, random_state=0).fit(levels)).copy()
    del state["_edits"]
    state["_given"] = {"means_": state["means_"]}
    model = object.__new__(GaussianHMM)
    model.__setstate__(state)
    assert not hasattr(clone(model), "means_")


@pytest.mark.parametrize("gap", [10, 4])
def test_a_sequence_may_begin_in_a_state_that_training_never_began_in(rng, gap):
    model = GaussianHMM(2, random_state=0).fit(rng.normal(size=200) + np.repeat([0, gap], 100))
    assert_array_equal(model.predict([gap] * 5), [model.means_.argmax()] * 5)
    assert np.diff(model.history_).min() > -1e-9


def test_what_training_never_saw_stays_possible():
    cycle = np.tile([0, 0, 1, 1, 2, 2], 50)
    model = CategoricalHMM(3, n_features=4, n_iter=200, random_state=0).fit(cycle)
    assert min(value.min() for value in parameters(model).values()) > 1e-6
    counts = PoissonHMM(2, n_iter=200, random_state=0).fit([[0, 5], [0, 7], [0, 30]] * 20)
    assert np.isfinite(counts.score([[1, 5]]))


def test_zeros_stay_where_they_are_structural_or_asked_for():
    cycle = np.tile([0, 0, 1, 1], 50)
    model = CategoricalHMM(3, n_iter=50, random_state=0)
    model.transmat_ = (np.eye(3) + np.roll(np.eye(3), 1, axis=1)) / 2
    assert_array_equal(model.fit(cycle).transmat_ > 0, clone(model).transmat_ > 0)
    exact = CategoricalHMM(2, n_features=3, emissionprob_prior=1.0, random_state=0).fit(cycle)
    assert not exact.emissionprob_[:, 2].any()


@pytest.mark.parametrize("odd", [[2], [4], [9], [1, 1, 1]], ids=str)
def test_a_classifier_judges_by_the_rest_of_the_evidence(odd):
    X, y = [[0, 1] * 20] * 5 + [[2, 2, 3, 3, 4] * 8] * 5, ["low"] * 5 + ["high"] * 5
    classifier = HMMClassifier(CategoricalHMM(2, n_iter=50, random_state=0)).fit(X, y)
    sequences = [odd + [0, 1] * 10, [0, 1] * 5 + odd + [0, 1] * 5, [2, 2, 3, 3, 4] * 4 + odd]
    assert classifier.predict(sequences).tolist() == ["low", "low", "high"]


def test_a_classifier_of_gaussians_meets_a_new_start_and_a_new_move(rng):
    def walk(*steps):
        return np.repeat(steps, 20)[:, None] + 0.3 * rng.normal(size=(20 * len(steps), 1))

    X, y = [walk(0, 40) for _ in range(4)] + [walk(39, 1) for _ in range(4)], [0] * 4 + [1] * 4
    classifier = HMMClassifier(GaussianHMM(2, n_iter=50, random_state=0)).fit(X, y)
    assert classifier.predict([walk(40, 0), walk(1, 39)]).tolist() == [0, 1]


@pytest.mark.parametrize("cls", [GaussianHMM, GMMHMM, GaussianMixture])
@pytest.mark.parametrize(("n_steps", "period"), [(2048, 2), (300_000, 5000)])
def test_the_floor_follows_a_column_that_is_seldom_observed(rng, cls, n_steps, period):
    X = rng.normal(size=(n_steps, 2)) * [1, 1e-5]
    X[np.arange(n_steps) % period != 1, 1] = np.nan
    model = cls(1, covariance_type="diag", random_state=0).fit(X)
    variance = np.ravel(model.covariances_ if cls is GaussianMixture else model.covars_)[-1]
    assert variance == pytest.approx(np.nanvar(X[:, 1]), rel=0.5)


def test_the_online_filter_checks_names(levels):
    frame = pd.DataFrame(levels * [1, 5], columns=["a", "b"])
    model = GaussianHMM(2, random_state=0).fit(frame)
    online = model.online_filter()
    with pytest.raises(ValueError, match="feature names"):
        online.update(frame.iloc[0].rename({"a": "c"}))
    swapped = frame[["b", "a"]]
    beliefs = [online.update(swapped.iloc[0]), online.update(frame.iloc[1].astype(object))]
    assert_allclose(np.vstack([*beliefs, online.update(swapped[2:])]), model.filter(frame))


def test_dask_sequences_must_share_their_names(levels):
    frame = pd.DataFrame(levels, columns=["a", "b"])
    with dask.config.set(scheduler="synchronous"):
        model = GaussianHMM(2).fit(dask.bag.from_sequence([frame, frame], npartitions=2))
        assert model.feature_names_in_.tolist() == ["a", "b"]
        with pytest.raises(ValueError, match="feature names"):
            model.fit(dask.bag.from_sequence([frame, frame[["b", "a"]]], npartitions=2))


@pytest.mark.parametrize("series", [pd.Series, pl.Series])
@pytest.mark.parametrize("lengths", [[100] * 4, [30, 7, 60]])
def test_a_list_of_series_is_sequences(rng, series, lengths):
    columns = [rng.normal(size=n) for n in lengths]
    expected = GaussianHMM(2, random_state=0).fit(np.concatenate(columns), lengths)
    model = GaussianHMM(2, random_state=0).fit(list(map(series, columns)))
    assert_same_parameters(model, expected, 0)
    assert model.score(series(columns[0])) == expected.score(columns[0])
    assert len(model.score_sequences(list(map(series, columns)))) == len(lengths)


def test_a_list_that_reads_two_ways_is_refused(rng):
    X = rng.normal(size=(4, 100))
    for ambiguous in (list(X), X.tolist(), list(map(pd.Series, X.T))):
        with pytest.raises(ValueError, match=r"sequences of \d+ steps, or \d+ steps of"):
            GaussianHMM(2).fit(ambiguous)
    assert GaussianHMM(2).fit(list(X.T)).n_features == 4


def test_a_missing_state_is_unknown(levels):
    known = np.where(np.arange(200) % 9, -1, levels[:, 0] < 5)
    expected = GaussianHMM(2, random_state=0).fit(levels, states=known).means_
    for states in np.ma.masked_less(known, 0), pd.Series(known, dtype="Int64").mask(known < 0):
        fitted = GaussianHMM(2, random_state=0).fit(levels, states=states)
        assert_array_equal(fitted.means_, expected)


def test_a_series_of_arrays_is_sequences(levels):
    model, pieces = GaussianHMM(2, random_state=0).fit(levels), np.split(levels, [30, 120])
    assert model.score(pd.Series(pieces)) == model.score(pieces)


@pytest.mark.parametrize("seed", range(4))
def test_the_search_puts_each_state_where_its_prior_or_start_says(seed, rng):
    X = rng.normal(size=(300, 1)) + np.tile(np.repeat([0, 5, 10], 50), 2)[:, None]
    model = GaussianHMM(3, means_prior=[[10], [0], [5]], means_weight=20, random_state=seed)
    assert_allclose(model.fit(X).means_.ravel(), [10, 0, 5], atol=0.4)
    model = GaussianHMM(3, random_state=seed)
    model.startprob_ = [0, 0, 1]
    assert model.fit(X).means_[2, 0] == pytest.approx(0, abs=0.4)


def test_edited_covariances_do_not_bind_a_fit_to_other_columns(levels):
    model = GaussianHMM(2, random_state=0).fit(levels)
    model.covars_ = model.covars_[::-1]
    assert model.fit(levels[:, :1]).means_.shape == (2, 1)


def test_edited_emissions_give_way_to_another_family_or_width(rng):
    X = rng.poisson(np.repeat([[3, 3], [30, 30]], 50, axis=0))
    model = HMM(2, Poisson(), random_state=0).fit(X[:, :1])
    model.emissions_ = Poisson(rates=[[25], [2]])
    assert model.fit(X[:, :1]).emissions_.rates.argmax() == 0
    assert model.fit(X).emissions_.rates.shape == (2, 2)
    assert isinstance(model.set_params(emissions=Normal()).fit(X[:, :1]).emissions_, Normal)


@pytest.mark.parametrize(
    ("cls", "name"), [(GaussianHMM, "covars_"), (GaussianMixture, "covariances_")]
)
def test_bic_is_the_textbooks_once_a_collapsed_covariance_is_widened(cls, name, levels):
    X = np.vstack([levels, np.full((30, 2), 30.0)])
    with pytest.warns(UserWarning, match="1 covariance"):
        model = cls(3, covariance_type="full", n_init=1, random_state=0).fit(X)

    def penalty():
        return model.aic(X) + 2 * model.score(X) * (len(X) if cls is GaussianMixture else 1)

    charged = penalty()
    setattr(model, name, getattr(model, name)[::-1])
    assert penalty() == pytest.approx(charged)
    setattr(model, name, getattr(model, name) + np.eye(2))
    assert charged > 100 > penalty() == pytest.approx(34 if cls is GaussianMixture else 46)


@pytest.mark.parametrize("seed", range(5))
def test_a_given_chain_numbers_the_states_only_if_it_tells_them_apart(seed, rng):
    X = rng.normal(size=(300, 1)) + np.tile(np.repeat([5, 10, 0], 50), 2)[:, None]
    sticky = GaussianHMM(3, transmat_prior=1 + 5 * np.eye(3), random_state=seed)
    sticky.startprob_ = np.full(3, 1 / 3)
    assert_allclose(sticky.fit(X).means_.ravel(), [0, 5, 10], atol=0.4)
    cycle = GaussianHMM(3, params="mc", random_state=seed)
    cycle.startprob_, cycle.transmat_ = [1, 0, 0], (9 * np.eye(3) + np.roll(np.eye(3), 1, 1)) / 10
    assert_allclose(cycle.fit(X).means_.ravel(), [5, 10, 0], atol=0.4)
