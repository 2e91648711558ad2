"""The public kernels, with a transition matrix for each step."""

from itertools import product

import numpy as np
import pytest
from hmm import oracles
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from fastkernels.kernels import backward, forward, forward_backward, sample_states, viterbi
from fastkernels.trellis import passes, plans


def problem(rng, n, n_steps, zeros=0.0, spread=1.0):
    start, _, table = oracles.random_problem(rng, n, n_steps, zeros, spread)
    return start, oracles.log(oracles.distributions(rng, (n_steps, n, n), zeros)), table


def lattices(start, moves, table):
    alpha, beta, best = np.empty_like(table), np.zeros_like(table), start + table[0]
    alpha[0] = best
    for t in range(1, len(table)):
        alpha[t] = np.logaddexp.reduce(alpha[t - 1, :, None] + moves[t]) + table[t]
        beta[-t - 1] = np.logaddexp.reduce(moves[-t] + table[-t] + beta[-t], axis=1)
        best = (best[:, None] + moves[t]).max(axis=0) + table[t]
    return alpha, beta, best.max()


def path_score(start, moves, table, path):
    steps = np.arange(len(table))
    return start[path[0]] + moves[steps[1:], path[:-1], path[1:]].sum() + table[steps, path].sum()


@pytest.mark.parametrize("implementation", ["scaling", "log"])
@pytest.mark.parametrize(("zeros", "spread"), [(0, 1), (0.4, 1), (0, 500), (0.4, 500)])
@pytest.mark.parametrize(("n", "n_steps"), [(1, 3), (2, 1), (2, 7), (5, 4)])
def test_answers_match_enumeration(n, n_steps, zeros, spread, implementation):
    given = problem(np.random.default_rng(n), n, n_steps, zeros, spread)
    paths = np.array(list(product(range(n), repeat=n_steps)))
    scores = np.array([path_score(*given, path) for path in paths])
    shares, counts = np.exp(scores - logsumexp(scores)), np.zeros((n, n))
    np.add.at(counts, (paths[:, :-1], paths[:, 1:]), shares[:, None])
    logs = [[logsumexp(scores[paths[:, t] == i]) for i in range(n)] for t in range(n_steps)]

    score, log_posteriors, log_counts = forward_backward(*given, implementation=implementation)
    assert_allclose(score, logsumexp(scores), rtol=1e-12)
    assert_allclose(log_posteriors, logs - logsumexp(scores), atol=1e-9)
    assert_allclose(np.exp(log_counts), counts, atol=1e-12)
    (ahead, alpha), (back, beta) = forward(*given), backward(*given)
    assert_allclose([ahead, back], score, rtol=1e-12)
    assert_allclose(alpha + beta, logs, atol=1e-9)
    best, path = viterbi(*given)
    assert_allclose(best, scores.max(), rtol=1e-12)
    assert_array_equal(path, paths[scores.argmax()])


@pytest.mark.parametrize("kind", ["mixing", "sticky", "left-right"])
def test_long_sequences_are_cut_without_harm(kind, monkeypatch):
    monkeypatch.setattr(plans, "LARGEST_BLOCK_BYTES", 100_000)
    monkeypatch.setattr(plans.Costs, "is_short", lambda *_: False)
    monkeypatch.setattr(plans.Costs, "n_blocks", lambda *_: 2)
    if kind == "mixing":
        monkeypatch.setattr(passes, "in_turn", None)
    lengths = [2500, 1, 700]
    start, moves, table = problem(np.random.default_rng(0), 2, sum(lengths), spread=0.05)
    moves += {"mixing": 0, "sticky": [[0, -9], [-9, 0]], "left-right": [[0, -9], [-np.inf, 0]]}[
        kind
    ]
    moves -= logsumexp(moves, axis=2, keepdims=True)
    moves[[0, 2500]] = np.nan  # which no sequence uses
    cuts = np.cumsum(lengths)[:-1]
    parts = list(zip(np.split(moves, cuts), np.split(table, cuts), strict=True))
    alphas, betas, bests = zip(*(lattices(start, *part) for part in parts), strict=True)
    joint = np.vstack(alphas) + np.vstack(betas)

    assert_allclose(forward(start, moves, table, lengths)[1], np.vstack(alphas), atol=1e-8)
    assert_allclose(backward(start, moves, table, lengths)[1], np.vstack(betas), atol=1e-8)
    _, log_posteriors, log_counts = forward_backward(start, moves, table, lengths)
    assert_allclose(log_posteriors, joint - logsumexp(joint, axis=1, keepdims=True), atol=1e-8)
    arrived = np.exp(np.delete(log_posteriors, [0, *cuts], axis=0)).sum(axis=0)
    assert_allclose(np.exp(log_counts).sum(axis=0), arrived, rtol=1e-9)
    best, path = viterbi(start, moves, table, lengths)
    along = [path_score(start, *p, own) for p, own in zip(parts, np.split(path, cuts), strict=True)]
    assert_allclose([best, sum(along)], sum(bests), rtol=1e-12)


def test_equal_matrices_give_the_answers_of_one_and_break_ties_alike():
    start, trans, table = np.log([0.5, 0.5]), np.log([[0.5, 0.5]] * 2), np.zeros((5, 2))
    for count in (5, 4):  # a lone sequence's first may be left out
        moves = np.broadcast_to(trans, (count, 2, 2))
        assert_array_equal(viterbi(start, moves, table)[1], viterbi(start, trans, table)[1])
        assert_allclose(forward(start, moves, table)[1], forward(start, trans, table)[1])


def test_sampled_paths_follow_each_steps_matrix():
    start, moves, table = problem(np.random.default_rng(1), 2, 4, zeros=0.2)
    drawn = sample_states(start, moves, 4, 40_000, random_state=0)
    paths = np.array(list(product(range(2), repeat=4)))
    truth = np.exp([path_score(start, moves, 0 * table, path) for path in paths])
    assert_allclose(np.bincount(drawn @ [8, 4, 2, 1], minlength=16) / 40_000, truth, atol=0.01)


def test_bad_matrices_are_named():
    start, moves, table = problem(np.random.default_rng(2), 2, 6)
    with pytest.raises(ValueError, match="5 matrices, but there are 6 steps"):
        forward(start, moves[1:], table, [3, 3])
    with pytest.raises(ValueError, match="logs of probabilities"):
        forward(start, np.exp(moves), table)
    moves[3] = -np.inf
    assert forward(start, moves, table)[0] == -np.inf
    with pytest.raises(ValueError, match="at step 3"):
        viterbi(start, moves, table)
