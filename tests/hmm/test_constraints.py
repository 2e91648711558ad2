"""Weights for sequences, forced alignment, frozen probabilities, and draws of paths."""

import numpy as np
import pandas as pd
import pytest
from hmm import enumeration, oracles
from hmm.enumeration import gappy_frame, hand_built
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from fastkernels import CategoricalHMM, GaussianHMM, HMMClassifier
from fastkernels.datasets import load_spoken_digits
from fastkernels.hmm import Durations, Logistic
from fastkernels.trellis import plans

FLIP, STICKY = [[0, 1], [1, 0]], [[0.9, 0.1], [0.2, 0.8]]


def even(n):
    return np.full(n, 1 / n), (np.eye(n) + 1 / n) / 2


def assert_weights_are_copies(model, lengths, rng, known=False):
    weights = np.resize([3, 1, 0, 2], len(lengths))
    frames = [gappy_frame(rng, max(length, 3), 2)[:length] + 1 for length in lengths]
    states = [rng.integers(model.n_components, size=length) for length in lengths]
    model.set_params(n_iter=3, tol=-np.inf)
    copies = np.arange(len(lengths)).repeat(weights)
    copied = clone(model).fit(
        [frames[k] for k in copies], states=[states[k] for k in copies] if known else None
    )
    weighted = clone(model).fit(frames, states=states if known else None, sample_weight=weights)
    assert_allclose(weighted.history_, copied.history_, rtol=1e-9)
    assert_allclose(weighted.startprob_, copied.startprob_, atol=1e-7)
    assert_allclose(weighted.score_sequences(frames), copied.score_sequences(frames), rtol=1e-7)


@pytest.mark.parametrize("lengths", [[9, 1, 5, 30], [40] * 60], ids=["few", "many"])
@pytest.mark.parametrize(
    "model",
    [
        hand_built(*even(2)),
        hand_built(*even(2), implementation="log"),
        hand_built(*even(2), training="viterbi"),
        hand_built(*even(2), end_states=[1]),
        hand_built([0.5, 0.5], STICKY, Logistic("a", slopes=np.zeros((2, 2, 1)))),
        hand_built(
            [0.5, 0.5], STICKY, Logistic("a", slopes=np.zeros((2, 2, 1))), implementation="log"
        ),
        hand_built([0.5, 0.5], FLIP, Durations("poisson", rates=[2, 3])),
    ],
    ids=["plain", "log", "viterbi", "ends", "logistic", "logistic-log", "durations"],
)
def test_a_weight_of_three_is_three_copies(model, lengths, rng):
    assert_weights_are_copies(model, lengths, rng)


def test_weights_with_known_states_and_with_many_states(rng):
    assert_weights_are_copies(hand_built(*even(2)), [9, 1, 5, 30], rng, known=True)
    assert_weights_are_copies(hand_built(*even(7), spacing=0.5), [40] * 30, rng)


@pytest.mark.parametrize("matrix", [STICKY, [[0.999, 0.001], [0, 1]]], ids=["overlap", "in turn"])
def test_weights_cross_the_cuts_of_long_sequences(matrix, rng, monkeypatch):
    monkeypatch.setattr(plans, "LARGEST_BLOCK_BYTES", 100_000)
    monkeypatch.setattr(plans.Costs, "is_short", lambda *_: False)
    model = hand_built([0.5, 0.5], matrix, end_states=[1])
    assert_weights_are_copies(model, [3000, 2500], rng)


def test_the_default_fit_weighs_sequences_in_any_unit():
    X = hand_built([0.5, 0.5], STICKY, spacing=3).sample_sequences(4, 100, random_state=0)[0]
    X = [x + shift for x, shift in zip(X, [0, 0, 0, 1], strict=True)]
    copied = GaussianHMM(2, random_state=0).fit(X + X[3:] * 4)
    weighted = GaussianHMM(2, random_state=0).fit(X, sample_weight=[1, 1, 1, 5])
    shares = GaussianHMM(2, random_state=0).fit(X, sample_weight=np.array([1, 1, 1, 5]) / 8)
    for model in (weighted, shares):
        assert_allclose(model.means_, copied.means_, atol=0.01)
        assert_allclose(model.transmat_, copied.transmat_, atol=0.01)


def test_a_classifier_weighs_sequences(rng):
    X, y = list(rng.normal(size=(6, 20, 1))), [0, 0, 0, 1, 1, 1]
    template = GaussianHMM(1)
    weighted = HMMClassifier(template).fit(X, y, sample_weight=[3, 1, 1, 1, 0, 1])
    copied = HMMClassifier(template).fit([X[k] for k in (0, 0, 0, 1, 2, 3, 5)], [0] * 5 + [1] * 2)
    assert_allclose(weighted.predict_proba(X), copied.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("states", [None, [-1, 1, -1, -1, -1, -1]])
@pytest.mark.parametrize("ends", [None, [2], [0, 1]])
@pytest.mark.parametrize("spread", [1, 400])
@pytest.mark.parametrize("matrix", [even(3)[1], [[0.5, 0.5, 0], [0, 0.7, 0.3], [0, 0, 1]]])
def test_alignments_and_drawn_paths_match_enumeration(matrix, spread, ends, states, rng):
    model = hand_built([0.9, 0.1, 0], matrix, end_states=ends)
    logs = oracles.log(model.startprob_), oracles.log(model.transmat_), np.zeros((6, 3))

    def log_prior(path):
        return oracles.path_score(*logs, path)

    enumeration.check_smoothing(model, gappy_frame(rng, 6, spread), log_prior, states)


def test_drawn_paths_follow_the_rows_of_mixed_groups(rng):
    model = CategoricalHMM(2)
    model.startprob_, model.transmat_, model.emissionprob_ = [0.5, 0.5], STICKY, np.eye(2)
    symbols = rng.integers(2, size=200_000)
    drawn = model.sample_paths(symbols, 3, groups=rng.integers(3, size=len(symbols)))
    assert_array_equal(drawn, [symbols] * 3)


def test_a_filter_does_not_take_its_last_step_for_the_end(rng):
    frame, free = gappy_frame(rng, 8), hand_built([0.5, 0.5], STICKY)
    bound = hand_built([0.5, 0.5], STICKY, end_states=[0])
    assert_allclose(bound.filter(frame), free.filter(frame))
    assert_allclose(bound.forecast(frame, 2), free.forecast(frame, 2))


def test_spoken_digits_reach_the_last_state():
    data = load_spoken_digits()
    chosen = [x for x, y in zip(data.X_train, data.y_train, strict=True) if y == data.y_train[0]]
    model = GaussianHMM(8, topology="left-right", end_states=[-1], random_state=0).fit(chosen[:30])
    assert [model.predict(x)[-1] for x in chosen[30:50]] == [7] * 20
    assert model.score(chosen[0][:7]) == -np.inf
    with pytest.raises(ValueError, match=r"sequence 1: no path of 7 step.*end_states \[7\]"):
        model.predict([chosen[0], chosen[0][:7]])


def test_a_classifier_passes_end_states_on():
    ramp = np.linspace(0, 1, 20)[:, None]
    template = GaussianHMM(3, topology="left-right", end_states=[2])
    classifier = HMMClassifier(template).fit([ramp, ramp[::-1]], ["up", "down"])
    with pytest.raises(ValueError, match="sequence 2: no path of 2 step"):
        clone(classifier).fit([ramp, ramp[::-1], ramp[:2]], ["up", "down", "up"])
    scores = classifier.log_likelihoods([ramp[:6]])[0]
    assert_allclose(scores, [model.score(ramp[:6]) for model in classifier.models_])
    assert scores[1] < classifier.models_[1].set_params(end_states=None).score(ramp[:6]) - 1


@pytest.mark.parametrize("settings", [{}, {"implementation": "log"}, {"transmat_prior": 3}])
def test_frozen_probabilities_stay_and_the_rest_are_trained(settings, rng):
    start, matrix = np.full(3, 1 / 3), np.full((3, 3), 1 / 3)
    X = hand_built(*even(3), spacing=5).sample_sequences(40, 30, random_state=0)[0]
    frozen = {"startprob_": [1], "transmat_": [0]}
    model = GaussianHMM(3, frozen=frozen, random_state=0, **settings)
    model.startprob_, model.transmat_ = start, matrix
    posteriors = model.fit(X).predict_proba(pd.concat(X), [30] * 40)
    assert model.startprob_[1] == start[1]
    assert_array_equal(model.transmat_[0], matrix[0])
    assert model.transmat_.diagonal()[1:].min() > 0.55
    firsts = posteriors[::30, [0, 2]].sum(axis=0)
    assert_allclose(model.startprob_[[0, 2]], firsts / firsts.sum() * 2 / 3, atol=1e-3)
