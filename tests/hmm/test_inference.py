"""Filtering, forecasts, sampling, and the forms that data and parameters may take."""

import numpy as np
import pandas as pd
import pytest
from hmm import oracles
from hmm.models import build, each_estimator, every_family
from numpy.testing import assert_allclose, assert_array_equal

from fastkernels import GaussianHMM


def left_right(model):
    model.startprob_, model.transmat_ = [1, 0, 0], [[0.99, 0.01, 0], [0, 0.99, 0.01], [0, 0, 1]]
    return model


@pytest.mark.parametrize("shape", [lambda model: model, left_right], ids=["ergodic", "left-right"])
@pytest.mark.parametrize("implementation", ["scaling", "log"])
def test_filtering_matches_the_recursion(shape, implementation):
    model = shape(build("CategoricalHMM", implementation=implementation))
    X = model.sample(4000, random_state=0)[0]
    logs = map(oracles.log, (model.startprob_, model.transmat_, model.emissionprob_.T[X[:, 0]]))
    assert_allclose(model.filter(X), oracles.filtered(*logs), atol=1e-10)


@each_estimator
@pytest.mark.parametrize("shape", [lambda model: model, left_right], ids=["ergodic", "left-right"])
def test_online_updates_of_any_size_give_the_same_filter(name, kind, shape):
    model = shape(build(name, kind))
    X = model.sample(5000, random_state=0)[0].astype(float)
    X[[1, 700]] = np.nan
    online = model.online_filter()
    pieces = [X[0], X[1], X[2:3], X[3:40], X[40], X[41:4998], X[4998], X[4999]]
    assert_allclose(np.vstack([online.update(x) for x in pieces]), model.filter(X), atol=1e-10)
    assert_allclose(online.log_likelihood, model.score(X), rtol=1e-12)
    assert_allclose(online.forecast(3), model.forecast(X, 3), atol=1e-10)
    assert online.n_steps == 5000
    online.reset()
    assert_allclose(online.update(X[:9]), model.filter(X[:9]))


def test_a_refused_update_changes_nothing():
    model = build("CategoricalHMM")
    model.emissionprob_ = [[0.5, 0.5, 0], [0.2, 0.8, 0], [0.9, 0.1, 0]]
    online = model.online_filter()
    online.update([0, 1])
    for x, step in ((2, 2), ([0, 2], 3)):
        with pytest.raises(ValueError, match=f"at step {step},"):
            online.update(x)
    assert_allclose(online.update(1), model.filter([0, 1, 1])[-1])


@each_estimator
def test_each_sequence_has_its_own_score_and_forecast(name, kind):
    model = build(name, kind)
    sequences = np.split(model.sample(70_000, random_state=0)[0], [1, 30, 60_000])
    assert_allclose(model.score_sequences(sequences), [model.score(x) for x in sequences])
    for x, forecast in zip(sequences, model.forecast(sequences, 3), strict=True):
        powers = [np.linalg.matrix_power(model.transmat_, h) for h in (1, 2, 3)]
        assert_allclose(forecast, model.filter(x)[-1] @ np.array(powers))


@every_family
def test_samples_follow_the_model_and_its_forecasts(name, kind):
    model = build(name, kind, n_iter=1)
    X, states = model.sample_sequences(12_000, 3, random_state=0)
    nothing_yet = np.full((1, X.shape[2]), np.nan)
    seen = np.eye(5)[X[:, 1:, 0]] if name == "CategoricalHMM" else X[:, 1:]
    expected = model.forecast_observations(nothing_yet, 2)
    assert (abs(seen.mean(axis=0) - expected) < 4 * seen.std(axis=0) / np.sqrt(len(X))).all()
    score = model.score(X)
    assert abs(model.fit(X, states=states).score(X) - score) < 40  # half a nat for each parameter


def test_sampling_is_seeded_and_can_begin_in_a_given_state():
    model = build("GaussianHMM", "diag", random_state=3)
    assert_array_equal(model.sample(9)[0], model.sample(9)[0])
    assert model.sample_sequences(50, 2, currstate=2)[1][:, 0].tolist() == [2] * 50
    with pytest.raises(ValueError, match="currstate"):
        model.sample(5, currstate=3)


def test_every_form_of_data_gives_the_same_answer():
    model = build("PoissonHMM")
    cube = model.sample_sequences(4, 10, random_state=0)[0]
    X, lengths, expected = cube.reshape(40, 2), [10] * 4, model.predict_proba(list(cube))
    for arguments in [
        (cube,),
        (cube.tolist(),),
        (np.asfortranarray(cube),),
        (X.tolist(), lengths),
        (np.asfortranarray(X, np.float32), np.array(lengths, float)),
        (X.astype(np.uint8), np.array(lengths, np.uint8)),
        (pd.DataFrame(X), pd.Series(lengths)),
        ([pd.DataFrame(x) for x in cube],),
        (np.ma.masked_array(X), lengths),
    ]:
        assert_array_equal(model.predict_proba(*arguments), expected)


def test_columns_in_another_order_are_matched():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["a", "b"])
    model = GaussianHMM(tol=-np.inf).fit([table, table])
    assert model.score([table, table[["b", "a"]]]) == model.score([table, table])


def test_parameters_edited_in_place_take_effect():
    model, X = build("CategoricalHMM"), [0, 1]
    before = model.score(X)
    model.emissionprob_[:] = 0.2
    assert before != model.score(X) == pytest.approx(np.log(0.04))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("startprob_", [0.5, 0.5], "startprob_ should have the shape"),
        ("transmat_", np.eye(3) * [1, 0.9, 1], "Row 1 of transmat_ must sum to 1"),
        ("transmat_", [[2, -1, 0]] * 3, "negative"),
        ("means_", np.full((3, 2), np.nan), "means_ must be finite"),
        ("means_", np.zeros((3, 5)), "differ in their features"),
        ("covars_", -np.ones((3, 2)), "covars_ must be finite and positive"),
        ("covars_", np.ones((3, 2, 2)), "not 'diag' covariances"),
    ],
)
def test_bad_parameters_are_named(name, value, message):
    model = build("GaussianHMM", "diag")
    with pytest.raises(ValueError, match=message):
        setattr(model, name, value)
        model.sample(1)
