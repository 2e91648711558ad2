"""Output weights by least squares, from sums over blocks. Φ is never held whole."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.lapack import dormqr, dsytrd

from fastkernels.engine.blas import small_algebra
from fastkernels.engine.blocks import Data, add_statistics, kernel_input
from fastkernels.engine.rows import Block
from fastkernels.gaussians.basis import Basis
from fastkernels.gaussians.densities import scatter_about
from fastkernels.kernels.ridge import try_ridges

_CHUNK_VALUES = 1 << 17
# Ridge strengths to try, over the trace of ΦᵀΦ. The smallest clears its rounding.
_RELATIVE_RIDGES = np.logspace(-13, 1, 43)
_SMALLEST_RIDGE = 1e-15
_LAPACK_BLOCK = 32


class Solution(NamedTuple):
    coef: np.ndarray  # outputs × units
    intercept: np.ndarray
    alpha: float


class Design(NamedTuple):
    """Makes [Φ Y] for rows. Y is the targets, or one-hot rows if the targets are class numbers."""

    basis: Basis
    n_outputs: int

    @property
    def width(self) -> int:
        return self.basis.n_units + self.n_outputs

    @property
    def row_work(self) -> float:
        return self.basis.row_work + self.width * (self.width / 2 + 24)

    def table(self, X: np.ndarray, targets: np.ndarray) -> np.ndarray:
        table = np.empty((len(X), self.width))
        self.basis.fill(kernel_input(X, np.float64), table)
        if targets.ndim == 1:
            table.ravel()[np.arange(self.basis.n_units, table.size, self.width) + targets] = 1
        else:
            table[:, self.basis.n_units :] = targets
        return table

    def chunks(self, block: Block, min_rows: int) -> Iterator[Block]:
        assert block.targets is not None
        size = max(min_rows, _CHUNK_VALUES // self.width)
        for start in range(0, len(block.X), size):
            span = slice(start, start + size)
            table = kernel_input(self.table(block.X[span], block.targets[span]))
            yield Block(table, block.weights[span], np.array([0, len(table)]))


def solve_ridge(
    data: Data, design: Design, origin: np.ndarray, n_rows: int, alpha: float | None
) -> Solution:
    """Minimise Σ w ‖y - Wφ - b‖² + alpha ‖W‖². With no alpha, cross-validation picks it.

    `origin` is any typical row of [Φ Y]; sums about it keep their digits.
    """
    sums = data.total(partial(_scatter, design=design, origin=origin[None]), design.row_work)
    m, width = design.basis.n_units, design.width
    mass, first = sums.counts[0], sums.first[0, :width]
    means = origin + first / mass
    scatter = sums.second[0, :width, :width] - first[:, None] * (first / mass)  # its lower triangle
    if not np.isfinite(scatter.trace()):
        raise ValueError("X or y is too large to square: rescale it.")

    with small_algebra(m):
        gram = _Tridiagonal(scatter[:m, :m])
        targets = gram.rotated(scatter[m:, :m], "N")
        if alpha is None:
            alpha = _cross_validated_ridge(gram, targets, scatter[m:, m:].trace(), n_rows)
        ridge = np.array([max(alpha, _SMALLEST_RIDGE * gram.size)])
        coef = gram.rotated(gram.try_ridges(targets, ridge)[2], "T")
    return Solution(coef, means[m:] - coef @ means[:m], alpha)


class _Tridiagonal:
    """A symmetric matrix as Q T Qᵀ, which takes a fifth of the time of its eigenvectors."""

    def __init__(self, lower: np.ndarray) -> None:
        packed, self.diagonal, beside, self._scales, _ = dsytrd(
            lower, 1, _LAPACK_BLOCK * len(lower)
        )
        self._reflectors = np.asfortranarray(packed[1:, :-1])
        self._beside = np.zeros(len(lower) + 1)
        self._beside[1:-1] = beside
        self.size = float(self.diagonal.sum()) or 1.0  # no less than the largest eigenvalue

    def rotated(self, rows: np.ndarray, transpose: str) -> np.ndarray:
        """rows Q, or rows Qᵀ. Q leaves the first axis alone."""
        rows = rows.copy()
        if len(self._scales):
            room = _LAPACK_BLOCK * len(rows)
            rows[:, 1:] = dormqr("R", transpose, self._reflectors, self._scales, rows[:, 1:], room)[
                0
            ]
        return rows

    def try_ridges(self, targets: np.ndarray, ridges: np.ndarray) -> tuple[np.ndarray, ...]:
        """See the kernel of this name."""
        found = np.empty(len(ridges)), np.empty(len(ridges)), np.empty(targets.shape)
        try_ridges(self.diagonal, self._beside, targets, ridges, *found)
        return found


def _scatter(block: Block, design: Design, origin: np.ndarray) -> object:
    sums = None
    for chunk in design.chunks(block, 1024):
        sums = add_statistics(sums, scatter_about(chunk, origin))
    return sums


def _cross_validated_ridge(
    gram: _Tridiagonal, targets: np.ndarray, total_squares: float, n_rows: int
) -> float:
    """The ridge with the least GCV = residual squares / (rows - effective parameters)²."""
    ridges = _RELATIVE_RIDGES * gram.size
    explained, freedom, _ = gram.try_ridges(targets, ridges)
    residual = np.maximum(total_squares - explained, 1e-13 * total_squares)
    spare = n_rows - 1 - freedom
    # With under one degree of freedom to spare, the score is the ratio of two rounding errors.
    scores = np.where(spare >= 1, residual / np.maximum(spare, 1) ** 2, np.inf)
    return float(ridges[scores.argmin() if spare[-1] >= 1 else -1])


class _Triangle:
    """R of a QR decomposition. Adding two gives the R of their rows together."""

    def __init__(self, rows: np.ndarray) -> None:
        self.R = np.linalg.qr(rows, mode="r")

    def __add__(self, other: Self) -> "_Triangle":
        return _Triangle(np.concatenate([self.R, other.R]))


def solve_plain(data: Data, design: Design, n_rows: int) -> Solution:
    """The least-squares solution of smallest norm, by SVD. R has the singular values of [1 Φ]."""
    m = 1 + design.basis.n_units
    with small_algebra(max(m, 50)):  # tall blocks, which our own threads share out
        R = data.total(partial(_triangle, design=design), 8 * design.row_work).R
        cutoff = np.finfo(float).eps * max(n_rows, m)
        solution = np.linalg.lstsq(R[:m, :m], R[:m, m:], rcond=cutoff)[0]
    return Solution(solution[1:].T.copy(), solution[0], 0.0)


def _triangle(block: Block, design: Design) -> object:
    triangle = None
    for table, weights, *_ in design.chunks(block, 8 * design.width):
        rows = np.column_stack([np.ones(len(table)), table])
        triangle = add_statistics(
            triangle, _Triangle(rows * np.sqrt(weights)[:, None] if len(weights) else rows)
        )
    return triangle
