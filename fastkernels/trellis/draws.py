"""Whole paths from the posterior: filter forwards, and draw backwards."""

from itertools import pairwise

import numpy as np

from fastkernels.compiled.trellis.choices import draw_backwards
from fastkernels.compiled.trellis.pieces import PREDICT, SCORE
from fastkernels.engine.blocks import LARGEST_BLOCK_BYTES, split_rows
from fastkernels.engine.memory import check_memory
from fastkernels.engine.sequences import Sequences
from fastkernels.trellis.emissions import Prepared
from fastkernels.trellis.passes import check_columns, run_possible
from fastkernels.trellis.recursions import allowed_evidence
from fastkernels.trellis.semi_markov import SemiMarkovChain


def posterior_paths(
    n_paths: int, seed: int, model: Prepared, sequences: Sequences
) -> tuple[np.ndarray, np.ndarray]:
    """Each sequence's score, and the paths as steps × draws."""
    (chain, emissions), n_steps = model, len(sequences.X)
    check_memory(8 * n_steps * (4 * n_paths + chain.n_states), "These paths")
    rng = np.random.default_rng(seed)
    if isinstance(chain, SemiMarkovChain):
        return _of_stays(n_paths, rng, model, sequences)
    done, n = run_possible(model, sequences, PREDICT, keep=True), chain.n_states
    paths, is_last = np.zeros((n_steps + 1, n_paths), np.int64), np.zeros(n_steps, bool)
    is_last[sequences.bounds[1:] - 1] = True
    row_bytes = 8 * (emissions.n_features + 3 * n + n_paths) + chain.step_bytes
    for rows in reversed(split_rows(n_steps, 0, row_bytes)):
        logs = _log_table(model, sequences, rows.start, rows.stop)
        logs = logs - logs.max(axis=1, keepdims=True) + done.answers[rows, :n]
        moves, uniforms = (
            chain.log_moves(sequences, rows.start, rows.stop),
            rng.random((len(logs), n_paths)),
        )
        draw_backwards(logs, moves, is_last[rows], uniforms, paths[rows.start : rows.stop + 1])
    return done.scores, paths[:-1]


def _log_table(model: Prepared, sequences: Sequences, begin: int, end: int) -> np.ndarray:
    evidence = model.emissions.evidence(model.emissions.as_rows(sequences.X[begin:end]))
    return allowed_evidence(evidence, sequences, begin, end).by_step()


def _of_stays(
    n_paths: int, rng: np.random.Generator, model: Prepared, sequences: Sequences
) -> tuple[np.ndarray, np.ndarray]:
    (chain, emissions), bounds = model, sequences.bounds
    assert isinstance(chain, SemiMarkovChain)
    check_columns(sequences.X.shape[1], emissions)
    scores, paths = np.empty(len(sequences)), np.empty((n_paths, bounds[-1]), np.int64)
    size = LARGEST_BLOCK_BYTES // (8 * (emissions.n_features + chain.n_states + 3 * n_paths)) + 1
    edges = np.unique([*bounds.searchsorted(np.arange(0, bounds[-1], size)), len(sequences)])
    for low, high in pairwise(edges):
        begin, end = bounds[[low, high]].tolist()
        table, own = _log_table(model, sequences, begin, end), bounds[low : high + 1] - begin
        scores[low:high], paths[:, begin:end] = chain.draw_given(table, own, n_paths, rng)
    if not scores.min() > -np.inf:
        run_possible(model, sequences, SCORE)  # which raises, and names the step
    return scores, paths.T
