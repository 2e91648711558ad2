"""Radial and elliptical basis functions, and the linear layer on top of them."""

import numpy as np

from fastkernels.kernels.gaussian.densities import Components, Slabs, log_densities
from fastkernels.kernels.gaussian.evaluate import write_labels
from fastkernels.kernels.gaussian.softmax import lowest_log
from fastkernels.kernels.gaussian.tiles import read_tile, tile_rows, tile_shape, write_tile
from fastkernels.kernels.jit import inline, kernel
from fastkernels.kernels.simd import (
    WIDE,
    Vector,
    fma,
    full,
    lane_numbers,
    lanes,
    load,
    scratch,
    store,
    where,
)
from fastkernels.kernels.vmath import exp_above, log

GAUSSIAN, THIN_PLATE, R4_LOG_R = range(3)


@inline
def _activate(exponent: Vector, activation: int, cutoff: float) -> Vector:
    """φ(r), from -r²/2."""
    if activation == GAUSSIAN:
        return exp_above(exponent, cutoff)
    r2 = -2.0 * exponent
    r2_log_r = where(r2 > 0.0, 0.5 * r2 * log(r2), 0.0)
    return r2_log_r if activation == THIN_PLATE else r2 * r2_log_r


@kernel
def network(
    X: np.ndarray,
    offset: np.ndarray,
    scale: np.ndarray,
    units: Components,
    activation: int,
    coef: np.ndarray,
    intercept: np.ndarray,
    out: np.ndarray,
    labels: np.ndarray,
) -> bool:
    """Run rows, as (x - offset) / scale, through the network. Returns False if X is not finite.

    `out` gets the outputs, or with no rows in `coef` the basis functions in its first columns.
    If `labels` is not empty, it gets the number of the largest output instead.
    """
    d, n_units, n_outputs, width = X.shape[1], len(units.means), len(coef), lanes(WIDE, X)
    tile = scratch(X, tile_shape(X, d))
    phi = scratch(X, tile_shape(X, max(n_units, out.shape[1])))
    outputs = scratch(X, tile_shape(X, n_outputs))
    slabs = Slabs(scratch(X, (d, width)), scratch(X, (d, width)))
    for start in range(0, len(X), tile_rows(X)):
        n = min(tile_rows(X), len(X) - start)
        if not read_tile(X, start, n, tile):
            return False
        for j in range(d):
            for s in range(0, n, width):
                scaled = (load(WIDE, tile, (j, s)) - offset[j]) * (1 / scale[j])
                store(where(lane_numbers(WIDE, X) < n - s, scaled, 0.0), tile, (j, s))
        log_densities(tile, n, units, 0, slabs, phi)
        for s in range(0, n, width):
            for j in range(n_units):
                store(_activate(load(WIDE, phi, (j, s)), activation, lowest_log(X)), phi, (j, s))
            for k in range(n_outputs):
                y = full(WIDE, X, intercept[k])
                for j in range(n_units):
                    y = fma(coef[k, j], load(WIDE, phi, (j, s)), y)
                store(y, outputs, (k, s))
        if len(labels):
            write_labels(outputs, n_outputs, n, labels, start)
        else:
            write_tile(outputs if n_outputs else phi, n, out, start)
    return True
