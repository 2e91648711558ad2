"""Log-densities for prediction, where calls range from one row to millions."""

import numpy as np

from fastkernels.kernels.gaussian.densities import Components, log_densities
from fastkernels.kernels.gaussian.tiles import tile_rows
from fastkernels.kernels.jit import inline, step
from fastkernels.kernels.simd import (
    NARROW,
    WIDE,
    fma,
    lanes,
    load_first,
    store,
    total,
    zeros,
)
from fastkernels.kernels.simd.views import view

_CACHED_BYTES = 24 << 10  # of the first-level cache


@inline
def scoring_rows(X: np.ndarray, components: Components) -> int:
    """Rows in a tile. Matrices repay a long one, and the rest do best in the first-level cache."""
    if components.factors.shape[1] > 1:
        return tile_rows(X)
    width = lanes(WIDE, X)
    vector_bytes = (X.shape[1] + len(components.means)) * width * X.itemsize
    return min(max(_CACHED_BYTES // vector_bytes, 1) * width, tile_rows(X))


@inline
def _whiten(x: np.ndarray, means: np.ndarray, U: np.ndarray, c: int, z: np.ndarray) -> float:
    """‖z‖² for z = U[c]ᵀ(x - means[c]), with features along the lanes."""
    d, squares = len(x), zeros(WIDE, x)
    for i in range(0, d, lanes(WIDE, x)):
        part = zeros(WIDE, x)
        for j in range(min(i + lanes(WIDE, x), d)):
            part = fma(x[j] - means[c, j], load_first(WIDE, U, (c, j, i), d - i), part)
        store(part, z, i)
        squares = fma(part, part, squares)
    return total(squares)


@inline
def _scale(x: np.ndarray, means: np.ndarray, U: np.ndarray, c: int) -> float:
    """The same for a diagonal or spherical U."""
    d, squares = len(x), zeros(NARROW, x)
    for j in range(0, d, lanes(NARROW, x)):
        z = load_first(NARROW, x, j, d - j) - load_first(NARROW, means, (c, j), d - j)
        z = z * U[c, 0, 0] if U.shape[2] == 1 else z * load_first(NARROW, U, (c, 0, j), d - j)
        squares = fma(z, z, squares)
    return total(squares)


@inline
def _row_by_row(
    tile: np.ndarray, n: int, components: Components, group: int, slab: np.ndarray, out: np.ndarray
) -> None:
    means, factors, log_norms, origins, whiteners = components
    d, count = means.shape[1], log_norms.shape[1]
    x, z = view(slab, 0, d), view(slab, slab.size // 2, d)
    for s in range(n):
        for j in range(d):
            x[j] = tile[j, s]
        source = x
        if len(whiteners):
            _whiten(x, origins, whiteners, group, z)
            source = z
        for k in range(count):
            if factors.shape[1] > 1:
                squares = _whiten(x, means, factors, group * count + k, z)
            else:
                squares = _scale(source, means, factors, group * count + k)
            out[k, s] = log_norms[group, k] - 0.5 * squares


@step
def score_tile(
    X: np.ndarray,
    start: int,
    n: int,
    tile: np.ndarray,
    components: Components,
    slab: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[c, s] = the weighted log-density of sample s under component c, for every group.

    The tile holds n rows of X from `start` on. A few rows would leave most lanes empty, so a call
    that has no more takes them one at a time.
    """
    d, (n_groups, count), width = X.shape[1], components.log_norms.shape, lanes(NARROW, X)
    is_few = len(X) * (d + 8 * width) < 2 * d * width
    for group in range(n_groups):
        own = view(out, group * count * out.shape[1], (count, out.shape[1]))
        if is_few:
            _row_by_row(tile, n, components, group, slab, own)
        else:
            log_densities(tile, n, components, group, slab, own, view(X, (start + n) * d, 0))
