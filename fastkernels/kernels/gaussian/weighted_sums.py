"""Moments under responsibilities that were found elsewhere, such as by a trellis."""

import numpy as np

from fastkernels.kernels.gaussian.moments import add_moments, moment_space
from fastkernels.kernels.gaussian.sums import Sums
from fastkernels.kernels.gaussian.tiles import read_tile, tile_rows, tile_shape
from fastkernels.kernels.jit import kernel
from fastkernels.kernels.simd import WIDE, lanes, load_first, scratch, store, where

SMALLEST_WEIGHT = 1e-30  # products of smaller ones go subnormal in float32, which is slow


@kernel
def weighted_sums(X: np.ndarray, weights: np.ndarray, centres: np.ndarray, sums: Sums) -> bool:
    """Add the moments of X under rows × components weights. Returns False if X is not finite."""
    count = len(centres)
    tile, r = scratch(X, tile_shape(X, X.shape[1])), scratch(X, tile_shape(X, count))
    space = moment_space(X, centres, sums)
    for start in range(0, len(X), tile_rows(X)):
        n = min(tile_rows(X), len(X) - start)
        if not read_tile(X, start, n, tile):
            return False
        read_tile(weights, start, n, r)
        for k in range(count):
            for s in range(0, n, lanes(WIDE, r)):
                weight = load_first(WIDE, r, (k, s), n - s)
                store(where(weight > SMALLEST_WEIGHT, weight, 0.0), r, (k, s))
        add_moments(X[start : start + n], tile, r, 0, count, space, sums)
    return True
