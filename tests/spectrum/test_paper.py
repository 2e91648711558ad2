"""Pawar and Ingole's example, and the expected values of their experiments."""

import numpy as np
import pytest
from fastkernels_bench.studies import _paper as paper
from fastkernels_bench.studies import _paper_questions as questions
from fastkernels_bench.studies import _paper_runs as runs
from numpy.testing import assert_allclose

import fastkernels


def test_the_printed_viterbi_path():
    example = runs.worked_example()
    assert example["text"].replace(" ", "") == "1111111111112222222222222"
    assert example["mean"] == 22 / 25
    assert example["log_probability"] == pytest.approx(-42.656947, abs=1e-6)
    assert example["log_likelihood"] == pytest.approx(-39.939034, abs=1e-6)


def test_an_unseen_state_keeps_the_shape():
    assert runs.unseen_state()["text"] == "a 2×2 matrix, and reports state 2 as unseen"


@pytest.mark.parametrize(
    ("model", "expected", "interval"),
    [("HMM1", 0.882, (0.79, 0.96)), ("HMM2", 0.869, (0.78, 0.94))],
)
def test_viterbi_accuracy(model, expected, interval):
    row = next(runs.repeated_protocol(model, 2000, np.random.default_rng(0)))
    assert row["mean"] == pytest.approx(expected, abs=0.004)
    assert (row["low"], row["high"]) == pytest.approx(interval, abs=0.015)


@pytest.mark.parametrize(
    ("model", "majority", "product"), [("HMM1", 0.906, 0.957), ("HMM2", 0.908, 0.951)]
)
def test_three_sensors(model, majority, product):
    points = questions.fusion(paper.TRANSITIONS[model], 20_000, np.random.default_rng(0))
    right = {(method, n): value for method, n, value in points}
    assert right["Majority", 3] == pytest.approx(majority, abs=0.004)
    assert right["Product", 3] == pytest.approx(product, abs=0.002)
    assert right["One sensor, repeated", 3] == right["Majority", 1]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("pool", [1, 3])
def test_batched_baum_welch_matches_the_estimator(pool):
    rng, A = np.random.default_rng(0), paper.TRANSITIONS["HMM1"]
    symbols = paper.draw_symbols(paper.draw_states(A, 40, 6, rng), rng)
    transitions, emissions = paper.baum_welch(A, symbols, pool, max_iter=1)
    model = fastkernels.CategoricalHMM(2, n_iter=1, params="e", init_params="", n_features=5)
    model.startprob_, model.transmat_, model.emissionprob_ = A[0], A, paper.EMISSIONS
    model.fit(symbols[:, -pool:].T.reshape(-1, 1), [40] * pool)
    assert_allclose(emissions[..., -1], model.emissionprob_, atol=1e-10)
    assert_allclose(transitions.sum(axis=1), 1)


def test_both_estimators_recover_a_long_chain():
    A = paper.TRANSITIONS["HMM1"]
    errors = questions.growing_sequences(A, {20_000: 2}, np.random.default_rng(0))
    assert max(error for _, _, error in errors) < 0.01
