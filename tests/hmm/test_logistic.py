"""Transitions that follow covariates."""

import pickle
import tracemalloc

import dask
import dask.bag
import numpy as np
import pandas as pd
import pytest
from hmm import enumeration, oracles
from hmm.enumeration import gappy_frame, hand_built
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.base import clone

import fastkernels
from fastkernels.distributions import Normal
from fastkernels.hmm import HMM, Logistic

SLOPES = np.array([[[0, 0], [1.0, -0.5]], [[-1.5, 0], [0, 0]]])


def simulated(n_steps, seed=0, slopes=SLOPES, spacing=3.0):
    truth = hand_built(
        [0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], Logistic(["a", "b"], slopes=slopes), spacing
    )
    covariates = gappy_frame(np.random.default_rng(seed), n_steps)
    return truth, *truth.sample(n_steps, random_state=seed, covariates=covariates)


def blank(n=2, names=("a", "b"), **settings):
    return HMM(n, {"y": Normal()}, Logistic(list(names)), random_state=0, **settings)


@pytest.mark.parametrize("implementation", ["scaling", "log"])
@pytest.mark.parametrize(("n", "zeros", "spread"), [(2, 0, 1), (3, 0.3, 1), (3, 0, 400)])
def test_every_answer_matches_enumeration(n, zeros, spread, implementation, rng):
    start, matrix = (oracles.distributions(rng, shape, zeros) for shape in (n, (n, n)))
    slopes, frame = rng.normal(size=(n, n, 2)), gappy_frame(rng, 5, spread)
    frame.loc[0, "a"] = np.nan  # no move leads into the first step
    transitions = Logistic(["a", "b"], slopes=slopes, centre=[0.5, -1])
    model = hand_built(start, matrix, transitions, implementation=implementation)
    logits = np.einsum("ijc,tc->tij", slopes, frame[["a", "b"]].fillna(0) - [0.5, -1])
    moves = log_softmax(oracles.log(matrix) + logits, axis=2)

    def log_prior(path):
        return oracles.log(start[path[0]]) + moves[range(1, len(path)), path[:-1], path[1:]].sum()

    enumeration.check_smoothing(model, frame, log_prior)
    enumeration.check_filtering(model, frame, log_prior)
    enumeration.check_sampling(model, frame, log_prior)
    assert_allclose(model.transition_matrices(frame[1:]), np.exp(moves[1:]))
    if not zeros:
        model.end_states = [0]
        enumeration.check_smoothing(model, frame, log_prior, states=[-1, 1, -1, -1, -1])


def test_parameters_are_recovered():
    truth, frame, _ = simulated(30_000)
    model = blank().fit(frame)
    assert_allclose(model.transitions_.slopes, SLOPES, atol=0.1)
    assert_allclose(model.transmat_, truth.transmat_, atol=0.02)
    assert 0 < model.score(frame) - truth.score(frame) < 20
    assert_allclose(model.aic(frame), 2 * (3 + 4 + 4) - 2 * model.score(frame))


def test_known_states_give_the_multinomial_regression(rng):
    frame, states = gappy_frame(rng, 400), rng.integers(3, size=400)
    model = blank(3).fit(frame, states=states)
    design = np.column_stack([np.ones(400), frame[["a", "b"]]])[1:]
    for i in range(3):
        rows, targets = design[states[:-1] == i], states[1:][states[:-1] == i]

        def logs(flat, rows=rows):
            return log_softmax(rows @ flat.reshape(3, 3), axis=1)

        best = minimize(lambda flat, to=targets: -logs(flat)[range(len(to)), to].sum(), np.zeros(9))
        found = model.transition_matrices(frame[1:][states[:-1] == i])[:, i]
        assert_allclose(found, np.exp(logs(best.x)), atol=1e-4)


def test_the_units_of_covariates_do_not_matter():
    frame = simulated(600)[1]
    plain = blank().fit(frame)
    odd = frame.assign(a=1e9 + 1e4 * frame["a"], b=1e-9 * frame["b"], c=7.0, d=-frame["a"])
    assert_allclose(blank().fit(odd).score(odd), plain.score(frame), atol=1e-3)
    assert_allclose(blank(names="abcd").fit(odd).score(odd), plain.score(frame), atol=0.01)
    frame.loc[300, "a"] *= 1e6
    assert blank().fit(frame).score(frame) > plain.score(frame) - 0.01


@pytest.mark.parametrize("prior", [None, 1])
def test_a_covariate_that_separates_the_moves(prior):
    _, frame, states = simulated(500, slopes=1e4 * SLOPES, spacing=8)
    model = blank(transmat_prior=prior).fit(frame)
    assert np.isfinite(model.transitions_.slopes).all() and model.converged_
    assert_array_equal(model.predict(frame), states)
    taken = model.transition_matrices(frame)[range(1, 500), states[:-1], states[1:]]
    assert np.log(taken).sum() > -3


def test_no_iteration_loses_likelihood_from_a_wild_start():
    frame = simulated(500)[1]
    wild = Logistic(["a", "b"], slopes=-20 * SLOPES)
    model = hand_built([0.5, 0.5], [[0.01, 0.99], [1e-9, 1 - 1e-9]], wild, 3, tol=1e-6).fit(frame)
    assert np.diff(model.history_).min() > -1e-9
    assert model.score(frame) > blank().fit(frame).score(frame) - 0.01


def test_zeros_and_frozen_rows_stay():
    frame = simulated(500)[1]
    model = blank(3, frozen={"transmat_": [1]})
    model.transmat_ = np.array([[0.8, 0.2, 0], [0.1, 0.7, 0.2], [0.5, 0.5, 0]])
    given = model.transmat_.copy()
    matrices = model.fit(frame).transition_matrices(frame)
    assert not matrices[:, given == 0].any() and matrices[:, 0, 1].std() > 0
    assert_allclose(matrices[:, 1], np.tile(given[1], (500, 1)))


def test_copies_files_memory_maps_and_dask_agree(tmp_path):
    frame = simulated(900)[1]
    parts = [frame[:300], frame[300:700], frame[700:]]
    model = blank().fit(parts)
    score = model.score(parts)
    fastkernels.save(model, tmp_path / "model.npz")
    for twin in (fastkernels.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert twin.score(parts) == score
    assert clone(model).set_params(n_jobs=1).fit(parts).score(parts) == score
    assert model.transitions.slopes is None
    np.save(tmp_path / "X.npy", frame[["y", "a", "b"]].to_numpy())
    X, lengths = np.load(tmp_path / "X.npy", mmap_mode="r"), [300, 400, 200]
    mapped = HMM(2, Normal(), Logistic([1, 2]), random_state=0).fit(X, lengths)
    assert_allclose(mapped.score(X, lengths), score, atol=0.01)
    with dask.config.set(scheduler="synchronous"):
        bag = dask.bag.from_sequence(parts, npartitions=2)
        assert_allclose(blank().fit(bag).score(bag), score, atol=0.01)
        assert [p.shape for p in model.sample_paths(bag, 3).compute()] == [
            (3, len(p)) for p in parts
        ]


def test_a_fit_never_holds_a_matrix_for_every_step(rng):
    n, frame = 12, pd.DataFrame(rng.uniform(0, 11, size=(100_000, 2)), columns=["y", "a"])
    model = hand_built(np.full(n, 1 / n), np.full((n, n), 1 / n), Logistic("a"), n_jobs=1)
    model.set_params(n_iter=1, tol=-np.inf).fit(frame[:100])
    tracemalloc.start()
    model.fit(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(frame) * n * n * 8 / 3


def test_what_is_wrong_is_named():
    truth, frame, _ = simulated(50)
    with pytest.raises(ValueError, match="needs covariates"):
        truth.forecast(frame, 3)
    with pytest.raises(ValueError, match=r"slopes should have the shape \(2, 2, 1\)"):
        HMM(2, {"y": Normal()}, Logistic("a", slopes=SLOPES)).fit(frame)
    with pytest.raises(ValueError, match="transitions must be"):
        HMM(2, {"y": Normal()}, ["a"]).fit(frame)
    with pytest.raises(ValueError, match="distinct column names"):
        blank(names=[]).fit(frame)
