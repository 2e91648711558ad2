"""Drawing from tables of probabilities, with uniform random numbers that the caller supplies."""

import numpy as np

from fastkernels.compiled.jit import inline, kernel
from fastkernels.compiled.simd import WIDE, any_lane, lanes, load_first, store_first, where, zeros
from fastkernels.compiled.vmath import exp

LARGEST_INVERTED_RATE = 100.0  # the search takes a turn for each count


@inline
def draw_outcome(cumulative: np.ndarray, row: int, uniform: float) -> np.int64:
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
        outcomes[n] = draw_outcome(cumulative, rows[n], uniforms[n])


@kernel
def draw_counts(rates: np.ndarray, uniforms: np.ndarray, counts: np.ndarray) -> None:
    """Poisson counts, by adding up probabilities until they pass each uniform number.

    Larger rates than LARGEST_INVERTED_RATE give 0.
    """
    for n in range(0, len(rates), lanes(WIDE, rates)):
        rate = load_first(WIDE, rates, n, len(rates) - n)
        rate = where(rate <= LARGEST_INVERTED_RATE, rate, 0.0)
        probability, count, k = exp(-rate), zeros(WIDE, rates), 0
        rest = load_first(WIDE, uniforms, n, len(rates) - n) - probability
        while any_lane(rest > 0.0):
            k += 1
            count, probability = where(rest > 0.0, count + 1.0, count), probability * rate * (1 / k)
            # Rounding may leave the sum just short of 1. The far tail then ends the search.
            rest = where((probability < 1e-18) & (rate < k), 0.0, rest - probability)
        store_first(count, counts, n, len(rates) - n)


@kernel
def draw_paths(cumulative: np.ndarray, first: int, uniforms: np.ndarray, paths: np.ndarray) -> None:
    """Walk a cumulative transition matrix, from `first` or else from a draw from its extra row."""
    for sequence in range(len(paths)):
        state = (
            first
            if first >= 0
            else draw_outcome(cumulative, len(cumulative) - 1, uniforms[sequence, 0])
        )
        paths[sequence, 0] = state
        for t in range(1, paths.shape[1]):
            state = draw_outcome(cumulative, state, uniforms[sequence, t])
            paths[sequence, t] = state
