"""Summing over, choosing among and drawing from a few alternatives, given their log weights."""

import numpy as np

from fastkernels.compiled.jit import inline, kernel, step
from fastkernels.compiled.simd import scratch
from fastkernels.compiled.simd.views import row_of
from fastkernels.compiled.trellis.sampling import draw_outcome

# Subtracting this in place of -inf keeps what is impossible at -inf, not NaN.
LOWEST = float(np.finfo(np.float64).min)
NEGLIGIBLE_LOG = -45.0


@inline
def last_largest(logs: np.ndarray) -> int:
    best, top = 0, -np.inf
    for i in range(len(logs)):
        best, top = (i if logs[np.uint64(i)] >= top else best), max(top, logs[np.uint64(i)])
    return best


@step
def log_total(logs: np.ndarray, is_best: bool) -> float:
    """log Σ exp, or the largest term if only the best counts."""
    best = last_largest(logs)
    top, others = logs[best], 0.0
    for i in range(0 if is_best else len(logs)):
        if i != best and logs[i] > top + NEGLIGIBLE_LOG:
            others += np.exp(logs[i] - top)
    return top + np.log(1 + others) if others else top


@step
def accumulate_odds(logs: np.ndarray) -> None:
    """Turn log weights into running sums of weights, to draw from."""
    top, running = logs[last_largest(logs)], 0.0
    for i in range(len(logs)):
        running += np.exp(logs[i] - top)
        logs[i] = running


@kernel
def draw_backwards(
    logs: np.ndarray,
    log_matrices: np.ndarray,
    is_last: np.ndarray,
    uniforms: np.ndarray,
    paths: np.ndarray,
) -> None:
    """Draw each step's state i in proportion to exp(logs[t, i] + log_matrices[i, next, t + 1]).

    `paths` is steps × draws, with one more row for the step after. One matrix may serve all steps.
    """
    n = len(log_matrices)
    odds, made_at = scratch(logs, (n + 1, n)), scratch(paths, n + 1)
    for t in range(len(logs) - 1, -1, -1):
        at = min(t + 1, log_matrices.shape[2] - 1)
        for draw in range(paths.shape[1]):
            j = n if is_last[t] else paths[t + 1, draw]
            if made_at[j] != t + 1:  # draws that go on to the same state share their odds
                for i in range(n):
                    odds[j, i] = logs[t, i] + (log_matrices[i, j, at] if j < n else 0.0)
                accumulate_odds(row_of(odds, j))
                made_at[j] = t + 1
            paths[t, draw] = draw_outcome(odds, j, uniforms[t, draw])
