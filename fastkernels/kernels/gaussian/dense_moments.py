"""Moments over every sample of a tile, with samples along the lanes."""

import numpy as np

from fastkernels.kernels.gaussian.sums import Sums
from fastkernels.kernels.jit import inline
from fastkernels.kernels.simd import (
    NARROW,
    REGISTER_BYTES,
    Shape,
    accumulate,
    column_across,
    fma,
    lanes,
    load,
    row_sums,
    store,
    zeros,
)
from fastkernels.kernels.simd.products import fma_pairs, split_row

TWIN = Shape(registers=2)
TWO_FEATURES = Shape(rows=2, registers=2)
FOUR_FEATURES = Shape(rows=4)
# A block of the scatter matrix whose running sums fill half of the registers.
BLOCK_HEIGHT = 4 if REGISTER_BYTES == 64 else 2
BLOCK_SIDE = Shape(rows=BLOCK_HEIGHT)
BLOCK = Shape(rows=BLOCK_HEIGHT * 4)


@inline
def add_feature_pair(
    tile: np.ndarray, n: int, d: int, j: int, r: np.ndarray, centre: np.ndarray, sums: Sums, c: int
) -> None:
    """The moments of features j and j + 1: their variances, or their columns of the scatter."""
    centres = column_across(TWO_FEATURES, centre, j)
    first = second = zeros(TWO_FEATURES, tile)
    for s in range(0, n, lanes(TWIN, tile)):
        e = load(TWO_FEATURES, tile, (j, s)) - centres
        weighted = load(TWIN, r, s) * e
        first += weighted
        second = fma(weighted, e, second)
    accumulate(row_sums(first), sums.first, (c, j))
    if sums.second.shape[1] == 1:
        accumulate(row_sums(second), sums.second, (c, 0, j))
        return
    accumulate(row_sums(second), sums.second, (c, j, j))  # its second lane falls above the diagonal
    for i in range(j + 1, d):
        second = zeros(TWO_FEATURES, tile)
        for s in range(0, n, lanes(TWIN, tile)):
            weighted = load(TWIN, r, s) * (load(TWIN, tile, (i, s)) - centre[i])
            second = fma(weighted, load(TWO_FEATURES, tile, (j, s)) - centres, second)
        accumulate(row_sums(second), sums.second, (c, i, j))


@inline
def add_dense_scatter(
    tile: np.ndarray,
    n: int,
    d: int,
    root_r: np.ndarray,
    centre: np.ndarray,
    E: np.ndarray,
    sums: Sums,
    c: int,
) -> None:
    """With E = √r e as features × samples, the scatter matrix is E Eᵀ."""
    width = lanes(NARROW, tile)
    for j in range(0, d, 4):
        centres, first = column_across(FOUR_FEATURES, centre, j), zeros(FOUR_FEATURES, tile)
        for s in range(0, n, width):
            root = load(NARROW, root_r, s)
            scaled = (load(FOUR_FEATURES, tile, (j, s)) - centres) * root
            store(scaled, E, (j, s))
            first = fma(scaled, root, first)
        accumulate(row_sums(first), sums.first, (c, j))

    for i in range(0, d, BLOCK_HEIGHT):
        for j in range(0, i + 1, 4):
            block = zeros(BLOCK, E)
            for s in range(0, n, width):
                block = fma_pairs(
                    load(BLOCK_SIDE, E, (i, s)), load(FOUR_FEATURES, E, (j, s)), block
                )
            accumulate(split_row(row_sums(block), BLOCK_SIDE), sums.second, (c, i, j))
