"""Moments under responsibilities that were found elsewhere, such as by a trellis."""

from typing import Any

import numpy as np

from fastkernels.compiled.gaussian.gaps import (
    add_expected_moments,
    begin_gaps,
    end_expected_moments,
    gap_space,
    read_with_gaps,
)
from fastkernels.compiled.gaussian.moments import add_moments, moment_space, set_centres
from fastkernels.compiled.gaussian.sums import Sums
from fastkernels.compiled.gaussian.tiles import new_tile, read_tile, tile_rows
from fastkernels.compiled.jit import kernel
from fastkernels.compiled.simd import WIDE, lanes, load_first, store, where
from fastkernels.compiled.simd.views import view

SMALLEST_WEIGHT = 1e-30  # products of smaller ones go subnormal in float32, which is slow


@kernel
def weighted_sums(
    X: np.ndarray, weights: np.ndarray, centres: np.ndarray, sums: Sums, gap_factors: Any
) -> int:
    """Add the moments of X under rows × components weights. Returns the number of rows added.

    That is fewer than all if a value is infinite, or NaN with no `gap_factors` (see `gaps`).
    """
    count, d = centres.shape
    tile, r = new_tile(X, d, tile_rows(X)), new_tile(X, count, tile_rows(X))
    space, gaps, start = moment_space(X, sums), gap_space(X, gap_factors), 0
    set_centres(space, centres)
    if gap_factors is not None:
        begin_gaps(gaps, centres, gap_factors)
    while start < len(X):
        n = min(tile_rows(X), len(X) - start)
        if gap_factors is None:
            n *= read_tile(X, start, n, tile)
        else:
            n = read_with_gaps(X, start, n, tile, 0, count, gaps, gap_factors)
        if not n:
            return start
        read_tile(weights, start, n, r)
        for k in range(count):
            for s in range(0, n, lanes(WIDE, r)):
                weight = load_first(WIDE, r, (k, s), n - s)
                store(where(weight > SMALLEST_WEIGHT, weight, 0.0), r, (k, s))
        rows = view(X, start * d, (n, d))
        if gap_factors is None:
            add_moments(rows, tile, r, 0, count, space, sums, None)
        else:
            add_expected_moments(rows, tile, r, 0, count, space, sums, gaps, gap_factors)
        start += n
    if gap_factors is not None:
        end_expected_moments(0, count, sums, gaps, gap_factors)
    return start
