"""k-means on a sample that is held transposed: greedy k-means++ seeds, and Lloyd's steps."""

import numpy as np

from fastkernels.kernels.gaussian.densities import axis_aligned_log_densities
from fastkernels.kernels.gaussian.softmax import best_of
from fastkernels.kernels.gaussian.tiles import round_up
from fastkernels.kernels.jit import inline, kernel
from fastkernels.kernels.simd import (
    NARROW,
    WIDE,
    accumulate,
    fma,
    lane_bits,
    lanes,
    load,
    load_first,
    lowest_bit,
    maximum,
    scratch,
    store,
    total,
    zeros,
)

EMPTY_MASS = 1e-9  # what rounding may leave of weights that average 1


@kernel
def seed_centres(
    columns: np.ndarray,
    weights: np.ndarray,
    start: int,
    stop: int,
    uniforms: np.ndarray,
    closeness: np.ndarray,
    centres: np.ndarray,
) -> None:
    """Choose a centre for each row of `uniforms`, among samples `start` to `stop`.

    Each is the best of a few samples drawn by squared distance.
    `columns` is features × samples, with a wide vector to spare at the end. `closeness` holds
    -½ × each sample's squared distance to its nearest centre, and -inf before the first.
    """
    d, n, n_trials, width = len(columns), stop - start, uniforms.shape[1], lanes(WIDE, columns)
    candidates, trial_closeness = (
        scratch(columns, (n_trials, d)),
        scratch(columns, (n_trials, n + width)),
    )
    unit, no_norms = scratch(columns, (n_trials, 1, 1)), scratch(columns, n_trials)
    cumulative = scratch(uniforms, n)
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
            unit[trial, 0, 0] = 1.0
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
                score = fma(load_first(nearest, weights, start + s, n - s), nearest, score)
            if total(score) > best_score:
                best, best_score = trial, total(score)
        for j in range(d):
            centres[turn, j] = candidates[best, j]
        for s in range(n):
            at = np.uintp(start + s)
            closeness[at] = max(closeness[at], trial_closeness[best, s])


@inline
def _add_row(
    X: np.ndarray, row: int, weight: float, k: int, sums: np.ndarray, masses: np.ndarray
) -> None:
    masses[k] += weight
    for j in range(0, X.shape[1] if k else 0, lanes(NARROW, X)):
        accumulate(load_first(NARROW, X, (row, j), X.shape[1] - j) * weight, sums, (k, j))


@kernel
def lloyd_steps(
    columns: np.ndarray,
    X: np.ndarray,
    weights: np.ndarray,
    start: int,
    stop: int,
    max_steps: int,
    tol: float,
    inertia: float,
    centres: np.ndarray,
) -> tuple[float, bool]:
    """Move each centre to the mean of its nearest samples, until the inertia falls by under `tol`.

    `columns` is X transposed, as above. Returns the last inertia, and whether it had settled.
    """
    (count, d), width = centres.shape, lanes(WIDE, X)
    unit, no_norms = scratch(X, (count, 1, 1)), scratch(X, count)
    for k in range(count):
        unit[k, 0, 0] = 1.0
    closeness, nearest = scratch(X, (count, width)), scratch(X, width)
    # The sums are kept up to date, so a step visits only the samples that change cluster.
    sums, masses = scratch(weights, (count + 1, round_up(d, width))), scratch(weights, count + 1)
    owners = scratch(X, stop - start + width)  # cluster number + 1, or 0 for none yet
    for _ in range(max_steps):
        previous, inertia = inertia, 0.0
        for s in range(start, stop, width):
            axis_aligned_log_densities(columns, s, centres, unit, no_norms, 0, closeness, 0)
            peak, best = best_of(closeness, count, 0)
            weight = load_first(peak, weights, s, stop - s)
            inertia -= 2 * total(weight * peak)
            store(best + 1.0, nearest, 0)
            moved = lane_bits((best + 1.0 != load(WIDE, owners, s - start)) & (weight > 0.0))
            while moved:
                row = s + lowest_bit(moved)
                moved &= moved - 1
                _add_row(X, row, -weights[row], int(owners[row - start]), sums, masses)
                owners[row - start] = nearest[row - s]
                _add_row(X, row, weights[row], int(owners[row - start]), sums, masses)
        for k in range(count):
            for j in range(d if masses[k + 1] > EMPTY_MASS else 0):
                centres[k, j] = sums[k + 1, j] / masses[k + 1]
        if previous - inertia <= tol * inertia:
            return inertia, True
    return inertia, False
