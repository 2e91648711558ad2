"""Greedy k-means++: each new centre is the best of a few rows drawn by squared distance."""

import numpy as np

from fastkernels.kernels.gaussian.densities import axis_aligned_log_densities
from fastkernels.kernels.jit import kernel
from fastkernels.kernels.simd import WIDE, fma, lanes, load_first, maximum, scratch, total, zeros


@kernel
def seed_centres(
    columns: np.ndarray,
    weights: np.ndarray,
    start: int,
    stop: int,
    uniforms: np.ndarray,
    closeness: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """Choose a centre for each row of `uniforms`, among samples `start` to `stop`.

    `columns` is features × samples, with a wide vector to spare at the end. `closeness` holds
    -½ × each sample's squared distance to its nearest centre, and -inf before the first.
    """
    d, n, n_trials, width = len(columns), stop - start, uniforms.shape[1], lanes(WIDE, columns)
    candidates, trial_closeness = (
        scratch(columns, (n_trials, d)),
        scratch(columns, (n_trials, n + width)),
    )
    unit, no_norms = scratch(columns, (n_trials, 1, 1)), scratch(columns, n_trials)
    picks, cumulative = np.empty(n_trials, np.uintp), scratch(uniforms, n)
    for turn in range(len(uniforms)):
        is_first, mass = closeness[start] == -np.inf, 0.0
        for s in range(n):
            mass += weights[np.uintp(start + s)] * (
                1 if is_first else -closeness[np.uintp(start + s)]
            )
            cumulative[s] = mass
        count = 1 if is_first else n_trials
        for trial in range(count):
            low, high = 0, n - 1
            while low < high:
                middle = (low + high) // 2
                if cumulative[middle] > uniforms[turn, trial] * mass:
                    high = middle
                else:
                    low = middle + 1
            picks[trial], unit[trial, 0, 0] = low, 1.0
            for j in range(d):
                candidates[trial, j] = columns[j, start + low]

        for s in range(0, n, width):
            axis_aligned_log_densities(
                columns, start + s, candidates, unit, no_norms[:count], 0, trial_closeness, s
            )
        best, best_score = 0, -np.inf
        for trial in range(count):
            score = zeros(WIDE, columns)
            for s in range(0, n, width):
                nearest = maximum(
                    load_first(WIDE, closeness, start + s, n - s),
                    load_first(WIDE, trial_closeness, (trial, s), n - s),
                )
                score = fma(load_first(WIDE, weights, start + s, n - s), nearest, score)
            if total(score) > best_score:
                best, best_score = trial, total(score)
        chosen[turn] = start + picks[best]
        for s in range(n):
            at = np.uintp(start + s)
            closeness[at] = max(closeness[at], trial_closeness[best, s])
