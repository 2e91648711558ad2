"""Log-densities of a tile: log N(x | μ, Σ) = log_norm - ½ ‖Uᵀ(x - μ)‖², where U Uᵀ = Σ⁻¹."""

from typing import NamedTuple

import numpy as np

from fastkernels.kernels.jit import inline, step
from fastkernels.kernels.simd import (
    PANEL,
    WIDE,
    Vector,
    column_across,
    fma,
    lanes,
    load,
    store,
    sum_of_rows,
    zeros,
)

PANEL_ROWS = PANEL.rows


class Components(NamedTuple):
    """Gaussians as kernels see them, in the data's dtype. They come in groups of equal size.

    A group with a tied covariance has an origin and a whitener. Its data is whitened once, and
    its components are spherical, with their means in that whitened space.
    """

    means: np.ndarray  # components × d
    factors: np.ndarray  # U: components × (1 × 1 spherical, 1 × d diagonal, d × d upper triangle)
    log_norms: np.ndarray  # groups × components of a group; includes the log weight
    origins: np.ndarray  # groups × d, or empty
    whiteners: np.ndarray  # groups × d × d, or empty


class Slabs(NamedTuple):
    """Working space for one wide vector of samples."""

    centred: np.ndarray  # d × lanes
    whitened: np.ndarray  # d × lanes


@inline
def _mahalanobis(
    tile: np.ndarray, s: int, means: np.ndarray, U: np.ndarray, c: int, slabs: Slabs, keep: bool
) -> Vector:
    """‖z‖² for z = U[c]ᵀ(x - means[c]). With `keep`, z is left in `slabs.whitened`."""
    d = means.shape[1]
    centred, whitened = slabs
    for j in range(d):
        store(load(WIDE, tile, (j, s)) - means[c, j], centred, (j, 0))

    squares = zeros(WIDE, tile)
    ragged = d % PANEL_ROWS  # the shortest columns of the triangle are the ones left over
    for i in range(ragged):
        z = zeros(WIDE, tile)
        for j in range(i + 1):
            z = fma(U[c, j, i], load(WIDE, centred, (j, 0)), z)
        squares = fma(z, z, squares)
        if keep:
            store(z, whitened, (i, 0))
    for i in range(ragged, d, PANEL_ROWS):
        panel = zeros(PANEL, tile)
        for j in range(i + PANEL_ROWS):
            panel = fma(column_across(PANEL, U, (c, j, i)), load(WIDE, centred, (j, 0)), panel)
        squares += sum_of_rows(panel * panel)
        if keep:
            store(panel, whitened, (i, 0))
    return squares


@step
def axis_aligned_log_densities(
    tile: np.ndarray,
    s: int,
    means: np.ndarray,
    factors: np.ndarray,
    log_norms: np.ndarray,
    first: int,
    out: np.ndarray,
    column: int,
) -> None:
    """Spherical or diagonal components from `first` on, for the vector of samples at `s`."""
    count, d = len(log_norms), means.shape[1]
    for k in range(0, count, 2):  # two components share each load of x
        other = min(k + 1, count - 1)
        a, b = first + k, first + other
        squares_a = squares_b = zeros(WIDE, tile)
        if factors.shape[2] == 1:
            for j in range(d):
                x = load(WIDE, tile, (j, s))
                z_a, z_b = x - means[a, j], x - means[b, j]
                squares_a, squares_b = fma(z_a, z_a, squares_a), fma(z_b, z_b, squares_b)
            squares_a *= factors[a, 0, 0] * factors[a, 0, 0]
            squares_b *= factors[b, 0, 0] * factors[b, 0, 0]
        else:
            for j in range(d):
                x = load(WIDE, tile, (j, s))
                z_a = (x - means[a, j]) * factors[a, 0, j]
                z_b = (x - means[b, j]) * factors[b, 0, j]
                squares_a, squares_b = fma(z_a, z_a, squares_a), fma(z_b, z_b, squares_b)
        store(fma(squares_a, -0.5, log_norms[k]), out, (k, column))
        store(fma(squares_b, -0.5, log_norms[other]), out, (other, column))


@step
def log_densities(
    tile: np.ndarray, n: int, components: Components, group: int, slabs: Slabs, out: np.ndarray
) -> None:
    """out[k, s] = the weighted log-density of sample s under component k of one group."""
    means, factors, log_norms, origins, whiteners = components
    count, width = log_norms.shape[1], lanes(WIDE, tile)
    first = group * count
    is_tied = len(whiteners) > 0
    if factors.shape[1] > 1:
        for k in range(count):
            for s in range(0, n, width):
                squares = _mahalanobis(tile, s, means, factors, first + k, slabs, is_tied)
                store(fma(squares, -0.5, log_norms[group, k]), out, (k, s))
        return
    for s in range(0, n, width):
        source, place = tile, s
        if is_tied:
            _mahalanobis(tile, s, origins, whiteners, group, slabs, is_tied)
            source, place = slabs.whitened, 0
        axis_aligned_log_densities(source, place, means, factors, log_norms[group], first, out, s)
