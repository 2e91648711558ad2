"""Gaussians whose precisions are Σ⁻¹ = P - B Bᵀ, with P diagonal and B of d × rank.

With e = x - μ and y = Bᵀe, the squared distance is eᵀP e - ‖y‖². So a row costs d × rank.
As in `pruning`, the distance on a row's leading features may already rule a component out.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkernels.compiled.gaussian.e_step import to_responsibilities
from fastkernels.compiled.gaussian.evaluate import write_results
from fastkernels.compiled.gaussian.softmax import best_of, negligible_log
from fastkernels.compiled.gaussian.tiles import TWIN, new_tile, read_tile
from fastkernels.compiled.jit import allocator, inline, kernel, step
from fastkernels.compiled.simd import (
    CACHE_LINE,
    PANEL,
    WIDE,
    Shape,
    Vector,
    any_lane,
    column_down,
    fma,
    lanes,
    load,
    load_first,
    row_sums,
    scratch,
    store,
    store_first,
    sum_of_rows,
    total,
    unset_scratch,
    where,
    zeros,
)
from fastkernels.compiled.simd.views import load_up_to, store_up_to, view

_PANEL_ROWS = PANEL.rows
_NARROW_PANEL = Shape(rows=_PANEL_ROWS, registers=TWIN.registers)
_PADDING = 16  # features: whole `TWIN` vectors on any CPU
_TILE_ROWS = 96  # few, because the rows are wide
_MOST_FINISHED = 0.5  # of a tile's pairs of a row and a component; beyond it, pruning does not pay
_NEGLIGIBLE_WEIGHT = 1e-18
_UNSIGNED, _INDICES = np.empty(0, np.uintp), np.empty(0, np.intp)  # only their dtypes matter


class LowRankComponents(NamedTuple):
    """In float64, since the two parts of a distance nearly cancel."""

    means: np.ndarray  # components × d
    diagonals: np.ndarray  # P, likewise
    projections: np.ndarray  # Bᵀ: components × rank × d, both padded
    log_norms: np.ndarray  # components; includes the log weight


class LowRankSums(NamedTuple):
    """What stands in for the scatter matrices, under weights r."""

    counts: np.ndarray  # Σ r
    first: np.ndarray  # Σ r e
    second: np.ndarray  # Σ r e², as components × 1 × d
    projected: np.ndarray  # Σ r y eᵀ: components × `padded_rank` × d


def padded_rank(rank: int) -> int:
    return -(-rank // _PANEL_ROWS) * _PANEL_ROWS


def low_rank_components(
    means: np.ndarray, diagonals: np.ndarray, B: np.ndarray, log_norms: np.ndarray
) -> LowRankComponents:
    n, d, rank = B.shape
    shape = n, padded_rank(rank), -(-d // _PADDING) * _PADDING
    room = np.zeros(math.prod(shape) + CACHE_LINE)  # loads that straddle lines take twice as long
    projections = room[-room.ctypes.data % CACHE_LINE // 8 :][: math.prod(shape)].reshape(shape)
    projections[:, :rank, :d] = B.mT
    return LowRankComponents(means.copy(), diagonals.copy(), projections, log_norms.flatten())


class _Workspace(NamedTuple):
    tile: np.ndarray
    logs: np.ndarray  # components × samples
    latents: np.ndarray  # y: components × rank × samples
    row: np.ndarray  # one row's e, above its y
    best: np.ndarray  # for each sample, the component with the highest bound
    narrow: np.ndarray  # the rows' first columns


@allocator
def _workspace(X: np.ndarray, components: LowRankComponents, count: int) -> _Workspace:
    logs, (_, rank, padded) = new_tile(X, count, _TILE_ROWS), components.projections.shape
    latents, row = scratch(X, (count, rank, logs.shape[1])), scratch(X, (2, max(rank, padded)))
    tile, best = new_tile(X, X.shape[1], _TILE_ROWS), scratch(_INDICES, _TILE_ROWS)
    return _Workspace(tile, logs, latents, row, best, unset_scratch(X, (_TILE_ROWS, X.shape[1])))


@step
def _read(rows: np.ndarray, width: int, space: _Workspace) -> bool:
    """Put the first columns in the tile. Returns whether all the columns are finite."""
    (n, d), poison = rows.shape, zeros(WIDE, rows)
    narrow = view(space.narrow, 0, (n, width))
    if width < d:
        for s in range(n):
            for j in range(0, d, lanes(WIDE, rows)):
                values = load_up_to(WIDE, rows, (s, j), d - j)
                poison = fma(values, 0.0, poison)
                if j < width:
                    store_up_to(values, narrow, (s, j), width - j)
    source = rows if width == d else narrow
    return (not width or read_tile(source, 0, n, space.tile)) and not any_lane(poison != 0.0)


@step
def _score_tile(n: int, components: LowRankComponents, first: int, space: _Workspace) -> None:
    """Under the components from `first` on, with samples along the lanes."""
    (means, P, Bt, log_norms), (tile, logs, latents) = components, space[:3]
    d = np.uintp(means.shape[1])
    for s in range(0, n, lanes(WIDE, tile)):
        for k in range(len(latents)):
            c, squares = np.uintp(first + k), zeros(WIDE, tile)
            for j in range(d):
                e = load(WIDE, tile, (j, s)) - means[c, j]
                squares = fma(e * P[c, j], e, squares)
            for a in range(0, Bt.shape[1], _PANEL_ROWS):
                y = zeros(PANEL, tile)
                for j in range(d):
                    e = load(WIDE, tile, (j, s)) - means[c, j]
                    y = fma(column_down(PANEL, Bt, (c, a, j)), e, y)
                store(y, latents, (k, a, s))
                squares -= sum_of_rows(y * y)
            squares = where(squares > -np.inf, squares, np.inf)  # both parts may overflow
            store(fma(squares, -0.5, log_norms[c]), logs, (k, s))


@step
def _score_row(
    rows: np.ndarray, s: int, components: LowRankComponents, first: int, k: int, space: _Workspace
) -> None:
    """Under component first + k, with features along the lanes."""
    (means, P, Bt, log_norms), (logs, latents, row) = components, space[1:4]
    c, d, terms = first + k, rows.shape[1], zeros(TWIN, rows)
    for j in range(0, d, lanes(TWIN, rows)):
        e = load_up_to(TWIN, rows, (s, j), d - j) - load_up_to(TWIN, means, (c, j), d - j)
        terms = fma(e * load_up_to(TWIN, P, (c, j), d - j), e, terms)
        store(e, row, (0, j))
    for a in range(0, Bt.shape[1], _PANEL_ROWS):
        y = zeros(_NARROW_PANEL, rows)
        for j in range(0, d, lanes(TWIN, rows)):
            y = fma(load(_NARROW_PANEL, Bt, (c, a, j)), load(TWIN, row, (0, j)), y)
        store(row_sums(y), row, (1, a))
    squares = total(terms)
    for a in range(np.uintp(Bt.shape[1])):
        latents[k, a, s] = row[1, a]
        squares -= row[1, a] * row[1, a]
    logs[k, s] = log_norms[c] - squares / 2 if squares > -np.inf else -np.inf


@step
def _score(
    rows: np.ndarray,
    components: LowRankComponents,
    leading: LowRankComponents,
    prunes: bool,
    first: int,
    space: _Workspace,
) -> bool:
    """Rows that are in the tile. A negligible score may be a bound. Returns whether to prune on."""
    (n, count), logs, best, n_rivals = (len(rows), len(space.latents)), space.logs, space.best, 0
    _score_tile(n, leading if prunes else components, first, space)
    if not prunes:
        return False
    for s in range(0, n, lanes(WIDE, logs)):
        store_first(best_of(logs, count, s)[1], best, s, n - s)
    # Each component takes all its rows in turn, while its B is in cache.
    for k in range(count):
        for s in range(n):
            if best[s] == k:
                _score_row(rows, s, components, first, k, space)
    for k in range(count):
        for s in range(n):
            if best[s] != k and logs[k, s] >= logs[best[s], s] + negligible_log(logs):
                _score_row(rows, s, components, first, k, space)
                n_rivals += 1
    return n + n_rivals <= _MOST_FINISHED * n * count


@kernel
def evaluate_low_rank(
    X: np.ndarray,
    components: LowRankComponents,
    leading: LowRankComponents,
    run: int,
    what: int,
    out: np.ndarray,
    labels: np.ndarray,
    peaks: np.ndarray,
) -> bool:
    """See `evaluate`. False if a value is not finite. `leading` prunes if it is the narrower."""
    count, d = components.means.shape
    space, prunes = _workspace(X, components, count), leading.means.shape[1] < d
    for start in range(0, len(X), _TILE_ROWS):
        n = min(_TILE_ROWS, len(X) - start)
        rows = view(X, start * d, (n, d))
        if not _read(rows, leading.means.shape[1] if prunes else d, space):
            return False
        prunes = _score(rows, components, leading, prunes, 0, space)
        write_results(space.logs, n, run, count // run, what, out, labels, peaks, start)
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
    leading: LowRankComponents,
    first: int,
    count: int,
    sums: LowRankSums,
) -> float:
    """Add the moments under one mixture of `count` components, and return its log-likelihood.

    That is NaN if a value is not finite. Responsibilities that are `given` as rows × components
    replace the mixture's own. They may be empty, as `row_weights` may.
    """
    d, space, chosen = X.shape[1], _workspace(X, components, count), scratch(_UNSIGNED, _TILE_ROWS)
    r, prunes, log_likelihood = space.logs, leading.means.shape[1] < d, 0.0
    for start in range(0, len(X), _TILE_ROWS):
        n = min(_TILE_ROWS, len(X) - start)
        rows = view(X, start * d, (n, d))
        if not _read(rows, 0 if len(given) else leading.means.shape[1] if prunes else d, space):
            return np.nan
        if not len(given):
            prunes = _score(rows, components, leading, prunes, first, space)
            log_likelihood += to_responsibilities(r, count, n, row_weights, start, False)
        for k in range(count):
            m = 0
            for s in range(n):
                if len(given):
                    r[k, s] = 0.0
                    if given[start + s, k] > _NEGLIGIBLE_WEIGHT:
                        _score_row(rows, s, components, first, k, space)  # for its y
                        r[k, s] = given[start + s, k]
                chosen[m] = s
                m += r[k, s] > 0
            if m:
                latents = space.latents[k]
                _add_moments(rows, chosen[:m], r[k], latents, components.means, sums, first + k)
    return log_likelihood
