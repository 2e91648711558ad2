"""Gaussians whose precisions are Σ⁻¹ = P - B Bᵀ, with P diagonal and B of d × rank.

With e = x - μ and y = Bᵀe, the squared distance is eᵀP e - ‖y‖². So a row costs d × rank.
"""

from typing import NamedTuple

import numpy as np

from fastkernels.compiled.gaussian.e_step import to_responsibilities
from fastkernels.compiled.gaussian.evaluate import write_results
from fastkernels.compiled.gaussian.tiles import new_tile, read_tile
from fastkernels.compiled.jit import allocator, inline, kernel, step
from fastkernels.compiled.simd import (
    PANEL,
    WIDE,
    Shape,
    Vector,
    column_across,
    column_down,
    fma,
    lanes,
    load,
    load_first,
    scratch,
    store,
    store_first,
    sum_of_rows,
    where,
    zeros,
)
from fastkernels.compiled.simd.views import view

_PANEL_ROWS = PANEL.rows
_TILE_ROWS = 64  # few, because the rows are wide
_NEGLIGIBLE_WEIGHT = 1e-18
_UNSIGNED = np.empty(0, np.uintp)  # only its dtype matters


class LowRankComponents(NamedTuple):
    """In float64, since the two parts of a distance nearly cancel."""

    means: np.ndarray  # components × d
    diagonals: np.ndarray  # P, likewise
    projections: np.ndarray  # B: components × d × `padded_rank`
    log_norms: np.ndarray  # groups × components of a group; includes the log weight


class LowRankSums(NamedTuple):
    """What stands in for the scatter matrices, under weights r."""

    counts: np.ndarray  # Σ r
    first: np.ndarray  # Σ r e
    second: np.ndarray  # Σ r e², as components × 1 × d
    projected: np.ndarray  # Σ r y eᵀ: components × `padded_rank` × d


def padded_rank(rank: int) -> int:
    return -(-rank // _PANEL_ROWS) * _PANEL_ROWS


@allocator
def _workspace(X: np.ndarray, components: LowRankComponents, count: int) -> tuple:
    """Tiles of the rows, of their log-densities, and of each component's y."""
    logs, (_, d, rank) = new_tile(X, count, _TILE_ROWS), components.projections.shape
    return new_tile(X, d, _TILE_ROWS), logs, scratch(X, (count, rank, logs.shape[1]))


@step
def _log_densities(
    tile: np.ndarray,
    n: int,
    components: LowRankComponents,
    first: int,
    logs: np.ndarray,
    latents: np.ndarray,
) -> None:
    """For components from `first` on, as many as `latents` has room for."""
    means, P, B, log_norms = components
    d, norms = np.uintp(means.shape[1]), view(log_norms, first, len(latents))
    for s in range(0, n, lanes(WIDE, tile)):
        for k in range(len(latents)):
            c, squares = np.uintp(first + k), zeros(WIDE, tile)
            for j in range(d):
                e = load(WIDE, tile, (j, s)) - means[c, j]
                squares = fma(e * P[c, j], e, squares)
            for a in range(0, B.shape[2], _PANEL_ROWS):
                y = zeros(PANEL, tile)
                for j in range(d):
                    e = load(WIDE, tile, (j, s)) - means[c, j]
                    y = fma(column_across(PANEL, B, (c, j, a)), e, y)
                store(y, latents, (k, a, s))
                squares -= sum_of_rows(y * y)
            squares = where(squares == squares, squares, np.inf)  # both parts may overflow
            store(fma(squares, -0.5, norms[k]), logs, (k, s))


@kernel
def evaluate_low_rank(
    X: np.ndarray,
    components: LowRankComponents,
    run: int,
    what: int,
    out: np.ndarray,
    labels: np.ndarray,
    peaks: np.ndarray,
) -> bool:
    """See `evaluate`. False if a value is not finite."""
    count = len(components.means)
    tile, logs, latents = _workspace(X, components, count)
    for start in range(0, len(X), _TILE_ROWS):
        n = min(_TILE_ROWS, len(X) - start)
        if not read_tile(X, start, n, tile):
            return False
        _log_densities(tile, n, components, 0, logs, latents)
        write_results(logs, n, run, count // run, what, out, labels, peaks, start)
    return True


@inline
def _add(values: Vector, array: np.ndarray, at: tuple, n_lanes: int, shape: Shape) -> None:
    store_first(load_first(shape, array, at, n_lanes) + values, array, at, n_lanes)


@step
def _add_moments(
    rows: np.ndarray,
    chosen: np.ndarray,
    r: np.ndarray,
    latents: np.ndarray,
    means: np.ndarray,
    sums: LowRankSums,
    c: int,
) -> None:
    """Over the `chosen` rows, with features along the lanes. `latents` become r y."""
    d, rank = rows.shape[1], len(latents)
    for m in chosen:
        sums.counts[c] += r[m]
        for a in range(np.uintp(rank)):
            latents[a, m] *= r[m]
    for j in range(0, d, lanes(WIDE, rows)):
        centres = load_first(WIDE, means, (c, j), d - j)
        first = second = zeros(WIDE, rows)
        for m in chosen:
            e = load_first(WIDE, rows, (m, j), d - j) - centres
            first, second = first + e * r[m], fma(e * r[m], e, second)
        _add(first, sums.first, (c, j), d - j, WIDE)
        _add(second, sums.second, (c, 0, j), d - j, WIDE)
        for a in range(0, rank, _PANEL_ROWS):
            projected = zeros(PANEL, rows)
            for m in chosen:
                e = load_first(WIDE, rows, (m, j), d - j) - centres
                projected = fma(column_down(PANEL, latents, (a, m)), e, projected)
            _add(projected, sums.projected, (c, a, j), d - j, PANEL)


@kernel
def low_rank_e_step(
    X: np.ndarray,
    row_weights: np.ndarray,
    given: np.ndarray,
    components: LowRankComponents,
    first: int,
    count: int,
    sums: LowRankSums,
) -> float:
    """Add the moments under one mixture of `count` components, and return its log-likelihood.

    That is NaN if a value is not finite. Responsibilities that are `given` as rows × components
    replace the mixture's own. They may be empty, as `row_weights` may.
    """
    tile, r, latents = _workspace(X, components, count)
    chosen, log_likelihood = scratch(_UNSIGNED, _TILE_ROWS), 0.0
    for start in range(0, len(X), _TILE_ROWS):
        n = min(_TILE_ROWS, len(X) - start)
        if not read_tile(X, start, n, tile):
            return np.nan
        _log_densities(tile, n, components, first, r, latents)
        if not len(given):
            log_likelihood += to_responsibilities(r, count, n, row_weights, start, False)
        rows = view(X, start * X.shape[1], (n, X.shape[1]))
        for k in range(count):
            m = 0
            for s in range(n):
                if len(given):
                    weight = given[start + s, k]
                    r[k, s] = weight if weight > _NEGLIGIBLE_WEIGHT else 0.0
                chosen[m] = s
                m += r[k, s] > 0
            if m:
                _add_moments(rows, chosen[:m], r[k], latents[k], components.means, sums, first + k)
    return log_likelihood
