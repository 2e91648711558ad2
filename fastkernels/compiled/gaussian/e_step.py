"""The fused E-step: densities, responsibilities and moments, while each tile is in cache."""

from typing import Any, NamedTuple

import numpy as np

from fastkernels.compiled.gaussian.densities import Components, log_densities, whitening_space
from fastkernels.compiled.gaussian.gaps import (
    add_expected_moments,
    begin_gaps,
    end_expected_moments,
    gap_space,
    marginal_log_densities,
    read_with_gaps,
)
from fastkernels.compiled.gaussian.moments import (
    MomentSpace,
    add_moments,
    moment_space,
    set_centres,
)
from fastkernels.compiled.gaussian.pruning import pruned_log_densities, pruning_space
from fastkernels.compiled.gaussian.softmax import best_of, negligible_log, rescale, sum_exp
from fastkernels.compiled.gaussian.sums import Sums
from fastkernels.compiled.gaussian.tiles import new_tile, read_tile, tile_rows
from fastkernels.compiled.jit import allocator, inline, kernel, step
from fastkernels.compiled.simd import (
    WIDE,
    any_lane,
    full,
    lane_numbers,
    lanes,
    load_first,
    store,
    total,
    where,
)
from fastkernels.compiled.simd.views import view
from fastkernels.compiled.vmath import log

_LARGE_PRODUCT = 1e20  # one more factor cannot overflow float32


class Workspace(NamedTuple):
    """Working space for `add_expectations`."""

    tile: np.ndarray
    logs: np.ndarray
    whitening: np.ndarray
    moments: MomentSpace
    gaps: Any
    pruning: Any


@allocator
def workspace(
    X: np.ndarray, components: Components, sums: Sums, gap_factors: Any, leading: Any
) -> Workspace:
    count = components.log_norms.shape[1]
    tile, logs = new_tile(X, X.shape[1], tile_rows(X)), new_tile(X, count, tile_rows(X))
    whitening = whitening_space(X, components, False)
    return Workspace(
        tile,
        logs,
        whitening,
        moment_space(X, sums),
        gap_space(X, gap_factors),
        pruning_space(X, leading),
    )


@inline
def to_responsibilities(
    logs: np.ndarray, count: int, n: int, row_weights: np.ndarray, start: int, hard: bool
) -> float:
    """Turn log-densities into weighted responsibilities. Returns the weighted log-likelihood."""
    one = full(WIDE, logs, 1.0)
    log_likelihood, product = 0.0, one
    for s in range(0, n, lanes(WIDE, logs)):
        weight = where(lane_numbers(WIDE, logs) < n - s, one, 0.0)
        if len(row_weights):
            weight = load_first(weight, row_weights, start + s, n - s)
        if hard:
            peak, best = best_of(logs, count, s)
            for k in range(count):
                store(where(best == k, weight, 0.0), logs, (k, s))
        else:
            peak, mass = sum_exp(logs, count, s, negligible_log(logs), True)
            rescale(logs, count, s, where(mass > 0.0, weight / mass, 0.0))
            product *= where(weight > 0.0, mass, 1.0)
        terms = where(weight > 0.0, weight * peak, 0.0)
        # Rows that weigh the same share one log of the product of their masses.
        if len(row_weights) or s + lanes(WIDE, logs) >= n or any_lane(product > _LARGE_PRODUCT):
            terms += log(product) * (weight if len(row_weights) else one)
            product = one
        log_likelihood += total(terms)
    return log_likelihood


@step
def add_expectations(
    block: tuple[np.ndarray, np.ndarray, np.ndarray],
    active: np.ndarray,
    components: Components,
    centres: np.ndarray,
    hard: bool,
    space: Workspace,
    log_likelihoods: np.ndarray,
    sums: Sums,
    gap_factors: Any,
    leading: Any,
) -> int:
    """`e_step`, in working space that the caller made."""
    (X, row_weights, bounds), (tile, logs, whitening, moments, gaps, pruning) = block, space
    d, count = X.shape[1], components.log_norms.shape[1]
    set_centres(moments, centres)
    if gap_factors is not None:
        begin_gaps(gaps, centres, gap_factors)
    for group in range(len(active)):
        if not active[group]:
            continue
        start, first = bounds[group], group * count
        while start < bounds[group + 1]:
            n = min(tile_rows(X), bounds[group + 1] - start)
            upcoming = view(X, (start + n) * d, 0)
            if gap_factors is None:
                if not read_tile(X, start, n, tile):
                    return start
                if leading is None:
                    log_densities(tile, n, components, group, whitening, logs, upcoming, None)
                else:
                    rows = view(X, start * d, (n, d))
                    pruned_log_densities(
                        rows, tile, components, leading, group, whitening, pruning, logs
                    )
            else:
                n = read_with_gaps(X, start, n, tile, first, count, gaps, gap_factors)
                if not n:
                    return start
                marginal_log_densities(
                    tile, n, components, group, whitening, logs, upcoming, gaps, gap_factors
                )
            log_likelihoods[group] += to_responsibilities(logs, count, n, row_weights, start, hard)
            rows = view(X, start * d, (n, d))
            if gap_factors is None:
                add_moments(rows, tile, logs, first, count, moments, sums, None)
            else:
                add_expected_moments(
                    rows, tile, logs, first, count, moments, sums, gaps, gap_factors
                )
            start += n
        if gap_factors is not None:
            end_expected_moments(first, count, sums, gaps, gap_factors)
    return len(X)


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
    gap_factors: Any,
    leading: Any,
) -> int:
    """Add each active group's log-likelihood and moments. Returns the number of rows passed.

    That is fewer than all if a value is infinite, or NaN with no `gap_factors` (see `gaps`).
    Group g is a mixture that owns rows bounds[g] to bounds[g + 1]. `row_weights` may be empty.
    With `hard`, each row goes wholly to its likeliest component, as in k-means.
    `leading` is None, or the components on their first features (see `pruning`).
    """
    block, space = (X, row_weights, bounds), workspace(X, components, sums, gap_factors, leading)
    return add_expectations(
        block, active, components, centres, hard, space, log_likelihoods, sums, gap_factors, leading
    )
