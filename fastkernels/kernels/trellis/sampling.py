"""Drawing from tables of probabilities, with uniform random numbers that the caller supplies."""

import numpy as np

from fastkernels.kernels.jit import inline, kernel


@inline
def _draw(cumulative: np.ndarray, row: int, uniform: float) -> np.int64:
    """Bisect without branches. An outcome of probability zero is never chosen."""
    target, low, count = uniform * cumulative[row, -1], np.uint64(0), np.uint64(cumulative.shape[1])
    while count > 1:
        half = count >> np.uint64(1)
        low += half * np.uint64(cumulative[row, low + half - np.uint64(1)] <= target)
        count -= half
    return np.int64(low)


@kernel
def draw_outcomes(
    cumulative: np.ndarray, rows: np.ndarray, uniforms: np.ndarray, outcomes: np.ndarray
) -> None:
    """One outcome from each of the given rows of cumulative probabilities."""
    for n in range(len(rows)):
        outcomes[n] = _draw(cumulative, rows[n], uniforms[n])


@kernel
def draw_paths(cumulative: np.ndarray, first: int, uniforms: np.ndarray, paths: np.ndarray) -> None:
    """Walk a cumulative transition matrix, from `first` or else from a draw from its extra row."""
    for sequence in range(len(paths)):
        state = (
            first if first >= 0 else _draw(cumulative, len(cumulative) - 1, uniforms[sequence, 0])
        )
        paths[sequence, 0] = state
        for t in range(1, paths.shape[1]):
            state = _draw(cumulative, state, uniforms[sequence, t])
            paths[sequence, t] = state
