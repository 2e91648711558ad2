"""The fused E-step: densities, responsibilities and moments, while each tile is in cache."""

import numpy as np

from fastkernels.kernels.gaussian.densities import Components, Slabs, log_densities
from fastkernels.kernels.gaussian.moments import add_moments, moment_space
from fastkernels.kernels.gaussian.softmax import best_of, negligible_log, rescale, sum_exp
from fastkernels.kernels.gaussian.sums import Sums
from fastkernels.kernels.gaussian.tiles import read_tile, tile_rows, tile_shape
from fastkernels.kernels.jit import inline, kernel
from fastkernels.kernels.simd import (
    WIDE,
    full,
    lane_numbers,
    lanes,
    load_first,
    scratch,
    store,
    total,
    where,
)
from fastkernels.kernels.vmath import log


@inline
def _responsibilities(
    logs: np.ndarray, count: int, n: int, row_weights: np.ndarray, start: int, hard: bool
) -> float:
    """Turn log-densities into weighted responsibilities. Returns the weighted log-likelihood."""
    log_likelihood = 0.0
    for s in range(0, n, lanes(WIDE, logs)):
        weight = where(lane_numbers(WIDE, logs) < n - s, full(WIDE, logs, 1.0), 0.0)
        if len(row_weights):
            weight = load_first(weight, row_weights, start + s, n - s)
        if hard:
            log_density, best = best_of(logs, count, s)
            for k in range(count):
                store(where(best == k, weight, 0.0), logs, (k, s))
        else:
            peak, mass = sum_exp(logs, count, s, negligible_log(logs), True)
            rescale(logs, count, s, where(mass > 0.0, weight / mass, 0.0))
            log_density = peak + log(mass)
        log_likelihood += total(where(weight > 0.0, weight * log_density, 0.0))
    return log_likelihood


@kernel
def e_step(
    X: np.ndarray,
    row_weights: np.ndarray,
    bounds: np.ndarray,
    active: np.ndarray,
    components: Components,
    centres: np.ndarray,
    hard: bool,
    log_likelihoods: np.ndarray,
    sums: Sums,
) -> bool:
    """Add each active group's log-likelihood and moments. Returns False if X is not finite.

    Group g is a mixture that owns rows bounds[g] to bounds[g + 1]. `row_weights` may be empty.
    With `hard`, each row goes wholly to its likeliest component, as in k-means.
    """
    d, count = X.shape[1], components.log_norms.shape[1]
    tile, logs = scratch(X, tile_shape(X, d)), scratch(X, tile_shape(X, count))
    slabs = Slabs(scratch(X, (d, lanes(WIDE, X))), scratch(X, (d, lanes(WIDE, X))))
    space = moment_space(X, centres, sums)
    for group in range(len(active)):
        if not active[group]:
            continue
        for start in range(bounds[group], bounds[group + 1], tile_rows(X)):
            n = min(tile_rows(X), bounds[group + 1] - start)
            if not read_tile(X, start, n, tile):
                return False
            log_densities(tile, n, components, group, slabs, logs)
            log_likelihoods[group] += _responsibilities(logs, count, n, row_weights, start, hard)
            rows = X[start : start + n]
            add_moments(rows, tile, logs, group * count, count, space, sums)
    return True
