"""Output weights by least squares, from sums over blocks. Φ is never held whole."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from fastkernels.engine.blas import small_algebra
from fastkernels.engine.blocks import Data, add_statistics, kernel_input
from fastkernels.engine.rows import Block
from fastkernels.gaussians.basis import Basis
from fastkernels.gaussians.densities import scatter_about
from fastkernels.rbf.ridge import ridge_weights

_CHUNK_VALUES = 1 << 17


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
        coef, alpha = ridge_weights(scatter, m, n_rows, alpha)
    return Solution(coef, means[m:] - coef @ means[:m], alpha)


def _scatter(block: Block, design: Design, origin: np.ndarray) -> object:
    sums = None
    for chunk in design.chunks(block, 1024):
        sums = add_statistics(sums, scatter_about(chunk, origin))
    return sums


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
