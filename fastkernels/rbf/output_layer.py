"""Output weights by least squares, from sums over blocks. Φ is never held whole."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from fastkernels.engine.blas import small_algebra
from fastkernels.engine.blocks import Data, add_statistics, kernel_input
from fastkernels.engine.rows import Block
from fastkernels.gaussians.basis import Basis
from fastkernels.gaussians.densities import scatter_about
from fastkernels.rbf.ridge import LAPACK_BLOCK, RemoteRows, ridge_regression

_CHUNK_VALUES = 1 << 17
# Plain GCV now and then smooths far too little. Counting each parameter 1.4 times prevents that.
CAUTIOUS_GCV = 1.4


class Solution(NamedTuple):
    coef: np.ndarray  # outputs × basis functions
    intercept: np.ndarray
    alpha: float
    n_parameters: float  # effective ones, of the units
    gcv: float = np.nan


class Design(NamedTuple):
    """Makes [Φ Y] for rows. Y is the targets, or one-hot rows if the targets are class numbers."""

    basis: Basis
    n_outputs: int

    @property
    def width(self) -> int:
        return self.basis.n_functions + self.n_outputs

    @property
    def row_work(self) -> float:
        return self.basis.row_work + self.width * (self.width / 2 + 24)

    def table(self, X: np.ndarray, targets: np.ndarray) -> np.ndarray:
        table = np.empty((len(X), self.width))
        self.basis.fill(kernel_input(X, np.float64), table)
        if targets.ndim == 1:
            table.ravel()[np.arange(self.basis.n_functions, table.size, self.width) + targets] = 1
        elif np.isfinite(targets).all():  # those from Dask are first seen here
            table[:, self.basis.n_functions :] = targets
        else:
            raise ValueError("Input y contains NaN or infinity.")
        return table

    def chunks(self, block: Block, min_rows: int) -> Iterator[Block]:
        assert block.targets is not None
        size = max(min_rows, _CHUNK_VALUES // self.width)
        for start in range(0, len(block.X), size):
            span = slice(start, start + size)
            table = kernel_input(self.table(block.X[span], block.targets[span]))
            yield Block(table, block.weights[span], np.array([0, len(table)]))


def solve_ridge(
    data: Data,
    design: Design,
    origin: np.ndarray,
    n_rows: int,
    alpha: float | None,
    remote: Block | None,
) -> Solution:
    """Minimise Σ w ‖y - Wφ - b‖² + alpha ‖W‖². With no alpha, cross-validation picks it.

    `origin` is any typical row of [Φ Y]; sums about it keep their digits. `remote` has the rows of
    [Φ Y] that lie far from the others.
    """
    sums = data.total(partial(_scatter, design=design, origin=origin[None]), design.row_work)
    cost = CAUTIOUS_GCV if design.basis.linear else 1.0
    order = design.basis.n_functions
    is_threaded = order > LAPACK_BLOCK or remote is not None  # reducing one block never is
    with small_algebra(order * is_threaded):
        return ridge_solution(sums, design, origin, n_rows, alpha, cost, remote)


def ridge_solution(
    sums: Any,
    design: Design,
    origin: np.ndarray,
    n_rows: int,
    alpha: float | None,
    parameter_cost: float,
    remote: Block | None = None,
) -> Solution:
    """`solve_ridge`, from the moments of [Φ Y] about `origin`.

    Linear functions are fitted first, and the units to what they leave. Fitted together, the two
    would cancel within the data, and no longer beyond it.
    """
    m, k, width = design.basis.n_units, design.basis.n_functions, design.width
    mass, first = sums.counts[0], sums.first[0, :width]
    means = origin + first / mass
    scatter = sums.second[0, :width, :width] - first[:, None] * (first / mass)  # its lower triangle
    if not np.isfinite(scatter.trace()):
        raise ValueError("X or y is too large to square: rescale it.")

    cross, squares, n_spare = scatter[k:, :m], scatter[k:, k:].trace(), n_rows - 1.0
    coef = np.zeros((design.n_outputs, k))
    if design.basis.linear:
        gram, line_cross = scatter[m:k, m:k], scatter[k:, m:k]
        line = ridge_regression(
            gram, line_cross, squares, n_spare, None, parameter_cost, plain=True
        )
        coef[:, m:], cross = line.weights, cross - line.weights @ scatter[m:k, :m]
        explained = np.vdot(line.weights, line_cross + line.alpha * line.weights)
        squares = max(squares - explained, 1e-13 * squares)
        n_spare -= parameter_cost * line.n_parameters
    far = None
    if remote is not None:
        rows = remote.X - means
        far = RemoteRows(rows[:, :m], rows[:, k:] - rows[:, :k] @ coef.T, remote.weights, mass)
    units = ridge_regression(scatter[:m, :m], cross, squares, n_spare, alpha, parameter_cost, far)
    coef[:, :m] = units.weights
    return Solution(coef, means[k:] - coef @ means[:k], units.alpha, units.n_parameters, units.gcv)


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
    m = 1 + design.basis.n_functions
    with small_algebra(max(m, 50)):  # tall blocks, which our own threads share out
        R = data.total(partial(_triangle, design=design), 8 * design.row_work).R
        cutoff = np.finfo(float).eps * max(n_rows, m)
        solution, _, rank, _ = np.linalg.lstsq(R[:m, :m], R[:m, m:], rcond=cutoff)
    return Solution(solution[1:].T.copy(), solution[0], 0.0, rank - 1.0)


def _triangle(block: Block, design: Design) -> object:
    triangle = None
    for table, weights, *_ in design.chunks(block, 8 * design.width):
        rows = np.column_stack([np.ones(len(table)), table])
        triangle = add_statistics(
            triangle, _Triangle(rows * np.sqrt(weights)[:, None] if len(weights) else rows)
        )
    return triangle
