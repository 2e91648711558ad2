"""Weighted moments of a tile about each component's centre, summed in float64.

With e = x - centre and weight r, they are Σ r, Σ r e, and Σ r e eᵀ or its diagonal. Sums about the
centre lose no digits to an offset in the data.
"""

from typing import NamedTuple

import numpy as np

from fastkernels.kernels.gaussian.tiles import TILE_ROWS, round_up
from fastkernels.kernels.jit import inline, kernel, step
from fastkernels.kernels.simd import (
    NARROW,
    REGISTER_BYTES,
    WIDE,
    Shape,
    accumulate,
    column_across,
    fma,
    full,
    lane_bits,
    lanes,
    load,
    load_first,
    lowest_bit,
    row_sums,
    scratch,
    sqrt,
    store,
    total,
    where,
    zeros,
)

PADDING = 16  # sums have a multiple of this many features, so that whole vectors fit

TWIN = Shape(registers=2)
TWO_FEATURES = Shape(rows=2, registers=2)
BLOCK_ROWS = 8 if REGISTER_BYTES == 64 else 4
BLOCK = Shape(rows=BLOCK_ROWS, registers=2)
HALF_BLOCK = Shape(rows=BLOCK_ROWS, registers=1)
BATCH_BYTES = 32 << 10  # deviations are multiplied in batches that fit the first-level cache


class Sums(NamedTuple):
    """Running moments, with features padded to a multiple of `PADDING`."""

    counts: np.ndarray  # components
    first: np.ndarray  # components × features
    second: np.ndarray  # components × (1 for the diagonal, or features: lower triangle) × features


class MomentSpace(NamedTuple):
    """Working space for `add_moments`."""

    centre: np.ndarray
    chosen: np.ndarray  # the samples whose weight is not zero
    deviations: np.ndarray


@kernel
def moment_space(X: np.ndarray, sums: Sums) -> MomentSpace:
    padded = sums.first.shape[1]
    batch = max(48, BATCH_BYTES // (padded * X.itemsize)) if sums.second.shape[1] > 1 else 0
    deviations = scratch(X, (min(batch, len(X), TILE_ROWS), padded | PADDING))
    return MomentSpace(scratch(X, padded), np.empty(TILE_ROWS, np.uintp), deviations)


@inline
def _along_samples(
    tile: np.ndarray, n: int, d: int, r: np.ndarray, centre: np.ndarray, sums: Sums, c: int
) -> None:
    """Every sample, with samples along the lanes: best for few features, or for diagonals."""
    diagonal = sums.second.shape[1] == 1
    for j in range(0, d, 2):
        centres = column_across(TWO_FEATURES, centre, j)
        first = second = zeros(TWO_FEATURES, tile)
        for s in range(0, n, lanes(TWIN, tile)):
            e = load(TWO_FEATURES, tile, (j, s)) - centres
            weighted = load(TWIN, r, s) * e
            first += weighted
            second = fma(weighted, e, second)
        accumulate(row_sums(first), sums.first, (c, j))
        if diagonal:
            accumulate(row_sums(second), sums.second, (c, 0, j))
            continue
        for i in range(j, d):
            second = zeros(TWO_FEATURES, tile)
            for s in range(0, n, lanes(TWIN, tile)):
                weighted = load(TWIN, r, s) * (load(TWIN, tile, (i, s)) - centre[i])
                second = fma(weighted, load(TWO_FEATURES, tile, (j, s)) - centres, second)
            accumulate(row_sums(second), sums.second, (c, i, j))


@inline
def _diagonal_along_features(
    rows: np.ndarray, chosen: np.ndarray, r: np.ndarray, centre: np.ndarray, sums: Sums, c: int
) -> None:
    d = rows.shape[1]
    for j in range(0, d, lanes(NARROW, rows)):
        centres = load(NARROW, centre, j)
        first = second = zeros(NARROW, rows)
        for m in range(len(chosen)):
            e = load_first(NARROW, rows, (chosen[m], j), d - j) - centres
            weighted = e * r[chosen[m]]
            first += weighted
            second = fma(weighted, e, second)
        accumulate(first, sums.first, (c, j))
        accumulate(second, sums.second, (c, 0, j))


@inline
def _block_product(
    block: Shape, row: Shape, E: np.ndarray, m: int, out: np.ndarray, i: int, j: int
) -> None:
    product = zeros(block, E)
    for s in range(m):
        product = fma(column_across(block, E, (s, i)), load(row, E, (s, j)), product)
    accumulate(product, out, (i, j))


@step
def add_scatter(E: np.ndarray, m: int, d: int, out: np.ndarray) -> None:
    """Add EᵀE, over the first m rows and d columns of a padded E, to the lower triangle of out."""
    width = lanes(NARROW, E)
    for i in range(0, d, BLOCK_ROWS):
        end = round_up(min(i + BLOCK_ROWS, d), width)
        for j in range(0, end - width, 2 * width):
            _block_product(BLOCK, TWIN, E, m, out, i, j)
        if end % (2 * width):
            _block_product(HALF_BLOCK, NARROW, E, m, out, i, end - width)


@inline
def _full_along_features(
    rows: np.ndarray, chosen: np.ndarray, root_r: np.ndarray, space: MomentSpace, sums: Sums, c: int
) -> None:
    """With E = √r e, the scatter matrix is EᵀE."""
    d, E = rows.shape[1], space.deviations
    for j in range(0, d, lanes(NARROW, rows)):
        centres = load(NARROW, space.centre, j)
        first = zeros(NARROW, rows)
        for m in range(len(chosen)):
            root = root_r[chosen[m]]
            scaled = (load_first(NARROW, rows, (chosen[m], j), d - j) - centres) * root
            store(scaled, E, (m, j))
            first = fma(scaled, root, first)
        accumulate(first, sums.first, (c, j))
    add_scatter(E, len(chosen), d, sums.second[c])


@inline
def _choose(r: np.ndarray, n: int, chosen: np.ndarray) -> None:
    m = 0
    for s in range(0, n, lanes(WIDE, r)):
        bits = lane_bits(load(WIDE, r, s) > 0.0)
        while bits:
            chosen[m] = s + lowest_bit(bits)
            bits &= bits - 1
            m += 1


@step
def add_moments(
    rows: np.ndarray,
    tile: np.ndarray,
    weights: np.ndarray,
    centres: np.ndarray,
    first: int,
    count: int,
    space: MomentSpace,
    sums: Sums,
) -> None:
    """Add the moments of `rows`, which `tile` holds transposed, for `count` components.

    weights[k] belongs to component first + k, is zero past the last row, and is used up.
    Samples of zero weight are skipped where that pays.
    """
    n, d = rows.shape
    diagonal, width = sums.second.shape[1] == 1, lanes(NARROW, rows)
    # Cycles, roughly, that a sample costs with samples or with features along the lanes.
    vectors = round_up(d, width) // width
    cost_along_samples = (d if diagonal else d * (d + 4) / 2) / width
    cost_along_features = 2 + vectors * (3 if diagonal else 2 + d / 4)

    for k in range(count):
        c, r = first + k, weights[k]
        mass = used = zeros(WIDE, r)
        for s in range(0, n, lanes(WIDE, r)):
            weight = load(WIDE, r, s)
            mass += weight
            used += where(weight > 0.0, full(WIDE, r, 1.0), 0.0)
        m = int(total(used))
        if m == 0:
            continue
        sums.counts[c] += total(mass)
        for j in range(0, d, width):
            store(load_first(NARROW, centres, (c, j), d - j), space.centre, j)

        if n * cost_along_samples <= m * cost_along_features:
            _along_samples(tile, n, d, r, space.centre, sums, c)
            continue
        _choose(r, n, space.chosen)
        if diagonal:
            _diagonal_along_features(rows, space.chosen[:m], r, space.centre, sums, c)
            continue
        for s in range(0, n, width):
            store(sqrt(load(NARROW, r, s)), r, s)
        batch = -(m // (-m // len(space.deviations)))  # equal batches, as few as fit
        for start in range(0, m, batch):
            _full_along_features(
                rows, space.chosen[start : min(start + batch, m)], r, space, sums, c
            )
