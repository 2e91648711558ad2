"""Work on single rows, dense or sparse."""

from typing import NamedTuple

import numpy as np

from fastkernels.kernels.jit import inline, step
from fastkernels.kernels.simd import NARROW, fma, lanes
from fastkernels.kernels.simd.views import load_up_to, prefetch, row_of, store_up_to

LOOK_AHEAD = 8  # shuffled rows are fetched this many turns before they are needed


class Sparse(NamedTuple):
    """Compressed sparse rows, as SciPy holds them."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray


@inline
def prefetch_row(A: np.ndarray, i: int) -> None:
    """Start to fetch a row, or enough of a long one for the CPU to carry on by itself."""
    for j in range(0, min(A.shape[1], 1024 // A.itemsize), 64 // A.itemsize):
        prefetch(A, i * A.shape[1] + j)


@inline
def clear(target: np.ndarray) -> None:
    for j in range(len(target)):
        target[j] = 0


@inline
def copy(source: np.ndarray, target: np.ndarray) -> None:
    n = len(target)
    for j in range(0, n, lanes(NARROW, target)):
        store_up_to(load_up_to(NARROW, source, j, n - j), target, j, n - j)


@inline
def add_multiple(factor: float, source: np.ndarray, target: np.ndarray) -> None:
    n = len(target)
    for j in range(0, n, lanes(NARROW, target)):
        so_far = load_up_to(NARROW, target, j, n - j)
        store_up_to(fma(factor, load_up_to(NARROW, source, j, n - j), so_far), target, j, n - j)


@step
def sparse_forward(
    X: Sparse, rows: np.ndarray, W: np.ndarray, bias: np.ndarray, Z: np.ndarray
) -> None:
    """Z = bias + X[rows] W."""
    for i in range(len(rows)):
        copy(row_of(bias, 0), row_of(Z, i))
        for entry in range(X.indptr[rows[i]], X.indptr[rows[i] + 1]):
            add_multiple(X.data[entry], row_of(W, X.indices[entry]), row_of(Z, i))


@step
def sparse_backward(X: Sparse, rows: np.ndarray, delta: np.ndarray, G: np.ndarray) -> None:
    """G += X[rows]ᵀ delta."""
    for i in range(len(rows)):
        for entry in range(X.indptr[rows[i]], X.indptr[rows[i] + 1]):
            add_multiple(X.data[entry], row_of(delta, i), row_of(G, X.indices[entry]))
