"""Tiles: a few hundred rows, transposed so that samples lie along the lanes and stay in cache."""

import numpy as np

from fastkernels.kernels.jit import inline, step
from fastkernels.kernels.simd import (
    WIDE,
    Shape,
    any_lane,
    fma,
    lanes,
    load,
    load_first,
    store,
    store_first,
    transpose,
    zeros,
)

TILE_ROWS = 256
EDGE = 8
SQUARE = Shape(rows=EDGE, lanes=EDGE)


@inline
def round_up(count: int, multiple: int) -> int:
    return (count + multiple - 1) // multiple * multiple


@inline
def tile_shape(X: np.ndarray, height: int) -> tuple[int, int]:
    """Room for `height` values for each row in a tile of X."""
    width = lanes(WIDE, X)
    # An odd number of vectors keeps the tile's rows from competing for the same cache sets.
    return round_up(height, EDGE), round_up(min(len(X), TILE_ROWS), width) | width


@step
def read_tile(X: np.ndarray, start: int, n: int, tile: np.ndarray) -> bool:
    """tile[j, s] = X[start + s, j] for s < n. Returns whether all of it is finite."""
    d = X.shape[1]
    whole = n - n % EDGE
    for s in range(0, whole, EDGE):
        for j in range(0, d, EDGE):
            store(transpose(load_first(SQUARE, X, (start + s, j), d - j)), tile, (j, s))
    for s in range(whole, n):
        for j in range(d):
            tile[j, s] = X[start + s, j]

    poison = zeros(WIDE, tile)
    for j in range(d):
        for s in range(0, n, lanes(WIDE, tile)):
            poison = fma(load(WIDE, tile, (j, s)), 0.0, poison)  # 0 × inf and 0 × NaN are NaN
    return not any_lane(poison != 0.0)


@step
def write_tile(tile: np.ndarray, n: int, out: np.ndarray, start: int) -> None:
    """out[start + s, k] = tile[k, s] for s < n."""
    height = out.shape[1]
    whole = n - n % EDGE if height > 2 else 0
    for s in range(0, whole, EDGE):
        for k in range(0, height, EDGE):
            store_first(transpose(load(SQUARE, tile, (k, s))), out, (start + s, k), height - k)
    for k in range(height):
        for s in range(whole, n):
            out[np.uintp(start + s), k] = tile[k, np.uintp(s)]
