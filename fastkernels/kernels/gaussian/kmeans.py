"""k-means on one group of rows: greedy k-means++ seeds, and Lloyd's steps.

Distances come from `columns`, which is X transposed and may have a lower precision. Centres are
means of X itself.
"""

import math

import numpy as np

from fastkernels.kernels.gaussian.densities import axis_aligned_log_densities
from fastkernels.kernels.gaussian.softmax import best_of
from fastkernels.kernels.gaussian.tiles import EDGE, read_tile, round_up
from fastkernels.kernels.jit import allocator, inline, kernel
from fastkernels.kernels.simd import (
    NARROW,
    WIDE,
    accumulate,
    fma,
    lane_bits,
    lanes,
    largest,
    load,
    load_first,
    lowest_bit,
    maximum,
    scratch,
    store,
    total,
    zeros,
)
from fastkernels.kernels.simd.views import view

EMPTY_MASS = 1e-9  # what rounding may leave of weights that average 1
# The last rows of `columns` hold each sample's weight (0 in the padding), -½ × its squared distance
# to the nearest seed, and its cluster's number plus one.
WEIGHT, CLOSENESS, OWNER = -3, -2, -1


@kernel
def as_columns(X: np.ndarray, weights: np.ndarray, like: np.ndarray) -> tuple[np.ndarray, float]:
    """X transposed in the dtype of `like`, above three more rows; and its largest magnitude."""
    (n, d), width, reach = X.shape, lanes(WIDE, like), zeros(WIDE, like)
    columns = scratch(like, (round_up(d, EDGE) + 3, round_up(n, width) | width))
    read_tile(X, np.intp(0), n, columns)
    for j in range(d):
        for s in range(0, n, width):
            reach = maximum(abs(load(WIDE, columns, (j, s))), reach)
    for s in range(n):
        columns[WEIGHT, s], columns[CLOSENESS, s] = weights[s], -np.inf
    return columns, largest(reach)


@allocator
def _unit_spheres(columns: np.ndarray, count: int, d: int) -> tuple[np.ndarray, ...]:
    """Room for means, and the factors and norms that turn log-densities into -½ ‖x - mean‖²."""
    factors = scratch(columns, (count, 1, 1))
    for k in range(count):
        factors[k, 0, 0] = 1.0
    return scratch(columns, (count, d)), factors, scratch(columns, count)


@inline
def _draw(columns: np.ndarray, n: int, cumulative: np.ndarray, uniform: float) -> int:
    """A sample drawn by weight × squared distance, from their running sums by vectors."""
    width, target = lanes(WIDE, columns), uniform * cumulative[-1]
    low, high = 0, len(cumulative) - 2
    while low < high:
        middle = (low + high) // 2
        if cumulative[middle + 1] > target:
            high = middle
        else:
            low = middle + 1
    s, mass = low * width, cumulative[low]
    while s < min(low * width + width, n) - 1:
        mass += columns[WEIGHT, s] * (
            -columns[CLOSENESS, s] if columns[CLOSENESS, 0] > -np.inf else 1.0
        )
        if mass > target:
            break
        s += 1
    return s


@kernel
def seed_centres(
    columns: np.ndarray, X: np.ndarray, uniforms: np.ndarray, centres: np.ndarray
) -> None:
    """Choose a centre for each row of `uniforms`: the best of a few samples drawn by distance."""
    (n, d), n_trials, width = X.shape, uniforms.shape[1], lanes(WIDE, columns)
    weights, closeness, nowhere = columns[WEIGHT], columns[CLOSENESS], view(columns, 0, 0)
    candidates, unit, no_norms = _unit_spheres(columns, n_trials, d)
    trials = scratch(columns, (n_trials, columns.shape[1]))
    cumulative = scratch(uniforms, round_up(n, width) // width + 1)
    for turn in range(len(uniforms)):
        is_first = closeness[0] == -np.inf
        for v in range(len(cumulative) - 1):
            odds = load(WIDE, weights, v * width)
            odds = odds if is_first else odds * -load(WIDE, closeness, v * width)
            cumulative[v + 1] = cumulative[v] + total(odds)
        count = 1 if is_first else n_trials
        for trial in range(count):
            drawn = _draw(columns, n, cumulative, uniforms[turn, trial])
            for j in range(d):
                candidates[trial, j] = X[drawn, j]

        for s in range(0, n, width):
            axis_aligned_log_densities(
                columns, s, candidates, unit, no_norms[:count], np.intp(0), trials, s, nowhere
            )
        best, best_score = 0, -np.inf
        for trial in range(count):
            score = zeros(WIDE, columns)
            for s in range(0, n, width):
                nearest = maximum(load(WIDE, closeness, s), load(WIDE, trials, (trial, s)))
                store(nearest, trials, (trial, s))
                score = fma(load(WIDE, weights, s), nearest, score)
            if total(score) > best_score or not trial:
                best, best_score = trial, total(score)
        drawn = _draw(columns, n, cumulative, uniforms[turn, best])
        for j in range(d):
            centres[turn, j] = X[drawn, j]
        for s in range(0, n, width):
            store(load(WIDE, trials, (best, s)), closeness, s)


@inline
def _add_row(
    X: np.ndarray, row: int, weight: float, k: int, sums: np.ndarray, masses: np.ndarray
) -> None:
    masses[k] += weight
    for j in range(0, X.shape[1], lanes(NARROW, X)):
        accumulate(load_first(NARROW, X, (row, j), X.shape[1] - j) * weight, sums, (k, j))


@kernel
def lloyd_steps(
    columns: np.ndarray,
    X: np.ndarray,
    weights: np.ndarray,
    max_steps: int,
    tol: float,
    inertia: float,
    centres: np.ndarray,
) -> tuple[float, bool]:
    """Move each centre to the mean of its nearest samples, until the inertia falls by under `tol`.

    Returns the last inertia, and whether it had settled.
    """
    (count, d), width, zero = centres.shape, lanes(WIDE, columns), np.intp(0)
    rounded, unit, no_norms = _unit_spheres(columns, count, d)
    closeness, nearest = scratch(columns, (count, width)), scratch(columns, width)
    # The sums are kept up to date, so a step visits only the samples that change cluster.
    sums, masses = scratch(weights, (count, round_up(d, width))), scratch(weights, count)
    owners, nowhere = columns[OWNER], view(columns, 0, 0)
    for s in range(len(X)):
        owners[s] = 0.0
    for _ in range(max_steps):
        previous, inertia = inertia, 0.0
        for k in range(count):
            for j in range(d):
                rounded[k, j] = centres[k, j]
        for s in range(0, len(X), width):
            axis_aligned_log_densities(
                columns, s, rounded, unit, no_norms, zero, closeness, zero, nowhere
            )
            peak, best = best_of(closeness, count, zero)
            weight = load(WIDE, columns[WEIGHT], s)
            inertia -= 2 * total(weight * peak)
            store(best + 1.0, nearest, 0)
            moved = lane_bits((best + 1.0 != load(WIDE, owners, s)) & (weight > 0.0))
            while moved:
                row = s + lowest_bit(moved)
                moved &= moved - 1
                if owners[row]:
                    _add_row(X, row, -weights[row], int(owners[row]) - 1, sums, masses)
                owners[row] = nearest[row - s]
                _add_row(X, row, weights[row], int(owners[row]) - 1, sums, masses)
        for k in range(count):
            for j in range(d if masses[k] > EMPTY_MASS else 0):
                centres[k, j] = sums[k, j] / masses[k]
        if previous - inertia <= tol * inertia:
            return inertia, True
    return inertia, False


@kernel
def nearest_gaps(centres: np.ndarray, stride: int, gaps: np.ndarray) -> None:
    """The squared distance from every `stride`-th centre to the nearest that differs from it."""
    d = centres.shape[1]
    for probe in range(len(gaps)):
        nearest = np.inf
        for k in range(len(centres)):
            squares = zeros(NARROW, centres)
            for j in range(0, d, lanes(NARROW, centres)):
                own = load_first(NARROW, centres, (probe * stride, j), d - j)
                step = load_first(NARROW, centres, (k, j), d - j) - own
                squares = fma(step, step, squares)
            nearest = total(squares) if 0 < total(squares) < nearest else nearest
        gaps[probe] = nearest


@kernel
def merit(
    columns: np.ndarray, X: np.ndarray, weights: np.ndarray, centres: np.ndarray, prior: np.ndarray
) -> float:
    """The mean log-likelihood, less a constant, if Lloyd's last clusters are diagonal Gaussians.

    One imagined row, with the variances `prior`, keeps a tiny cluster from looking perfect.
    """
    count, d = centres.shape
    squares, masses = scratch(weights, (count, d)), scratch(weights, count)
    for s in range(len(X)):
        k = np.uintp(max(columns[OWNER, s], 1) - 1)
        masses[k] += weights[s]
        for j in range(d):
            squares[k, j] += weights[s] * (X[s, j] - centres[k, j]) ** 2
    score = mass = 0.0
    for k in range(count):
        log_density = math.log(masses[k] + 1)
        for j in range(d):
            log_density -= 0.5 * math.log((squares[k, j] / prior[j] + 1) / (masses[k] + 1))
        score, mass = score + masses[k] * log_density, mass + masses[k]
    return score / mass
