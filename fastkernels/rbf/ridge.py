"""Ridge regression from a scatter matrix, with the ridge chosen by generalised cross-validation."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dormqr, dsytrd

from fastkernels.compiled.ridge import try_ridges

# Ridge strengths to try, over the trace of ΦᵀΦ. The smallest clears its rounding.
_RELATIVE_RIDGES = np.logspace(-13, 1, 43)
_SMALLEST_RIDGE = 1e-15
_LARGEST_LEVERAGE = 1 - 1e-6  # beyond it, a leave-one-out error is lost in rounding
_STANDARD_ERRORS = 1.5  # a gain on one row alone is 1 standard error, and on two rows √2
CLEAR_GAIN = 0.95  # in GCV; a smaller one is as likely to be chance
LAPACK_BLOCK = 32


class Tridiagonal:
    """A symmetric matrix as Q T Qᵀ, which is found several times sooner than its eigenvectors."""

    def __init__(self, lower: np.ndarray) -> None:
        work_size = LAPACK_BLOCK * len(lower)
        packed, self._diagonal, beside, self._scales, _ = dsytrd(lower, 1, work_size)
        self._reflectors = np.asfortranarray(packed[1:, :-1])
        self._beside = np.zeros(len(lower) + 1)
        self._beside[1:-1] = beside
        self.trace = max(float(self._diagonal.sum()), 0) or 1.0

    def rotated(self, rows: np.ndarray) -> np.ndarray:
        """rows Q"""
        return self._times(rows, "N")

    def rotated_back(self, rows: np.ndarray) -> np.ndarray:
        """rows Qᵀ"""
        return self._times(rows, "T")

    def _times(self, rows: np.ndarray, transpose: str) -> np.ndarray:
        rows, work_size = rows.copy(), LAPACK_BLOCK * len(rows)
        if len(self._scales):  # Q leaves the first axis alone
            q = self._reflectors, self._scales
            rows[:, 1:] = dormqr("R", transpose, *q, rows[:, 1:], work_size)[0]
        return rows

    def try_ridges(self, targets: np.ndarray, ridges: np.ndarray) -> tuple[np.ndarray, ...]:
        """What the kernel of this name finds, for rotated targets and ascending ridges."""
        found = np.empty(len(ridges)), np.empty(len(ridges)), np.empty(targets.shape)
        try_ridges(self._diagonal, self._beside, targets, ridges, *found)
        return found


class Ridge(NamedTuple):
    weights: np.ndarray  # outputs × inputs
    alpha: float
    gcv: float  # the score that chose alpha; NaN if it was given
    n_parameters: float  # effective ones


class RemoteRows(NamedTuple):
    """Rows far from the others, less the means. GCV takes their leverage to be the average one."""

    inputs: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    mass: float  # the weight of all rows


def ridge_regression(
    gram: np.ndarray,
    cross: np.ndarray,
    total_squares: float,
    n_spare: float,
    alpha: float | None = None,
    parameter_cost: float = 1.0,
    remote: RemoteRows | None = None,
    plain: bool = False,
) -> Ridge:
    """Solve from the lower triangle of ΦᵀΦ, from YᵀΦ and from ‖Y‖², all centred.

    With no alpha, it is the one with the least GCV = residual squares / (`n_spare` degrees of
    freedom - `parameter_cost` × effective parameters)². With `plain`, it is the weakest unless
    that is clearly worse. `remote` rows may ask for a stronger one.
    """
    reduced = Tridiagonal(gram)
    rotated, gcv = reduced.rotated(cross), np.nan
    if alpha is None:
        ridges = _RELATIVE_RIDGES * reduced.trace
        explained, n_parameters, _ = reduced.try_ridges(rotated, ridges)
        residual = np.maximum(total_squares - explained, 1e-13 * total_squares)
        left = n_spare - parameter_cost * n_parameters
        # With under one degree of freedom left, the score is the ratio of two rounding errors.
        scores = np.where(left >= 1, residual / np.maximum(left, 1) ** 2, np.inf)
        best = int(scores.argmin()) if scores.min() < np.inf else len(ridges) - 1
        if plain and CLEAR_GAIN * scores[0] < scores[best]:
            best = 0
        if remote is not None and best < len(ridges) - 1:
            best += _safest_ridge(gram, cross, ridges[best:], remote)
        alpha, gcv = float(ridges[best]), scores[best]
    ridge = np.array([max(alpha, _SMALLEST_RIDGE * reduced.trace)])
    _, n_parameters, weights = reduced.try_ridges(rotated, ridge)
    return Ridge(reduced.rotated_back(weights), alpha, gcv, n_parameters[0])


def _safest_ridge(gram: np.ndarray, cross: np.ndarray, ridges: np.ndarray, rows: RemoteRows) -> int:
    """Which ridge most surely beats the last, strongest one in these rows' leave-one-out errors.

    A weak one may owe its GCV to a row or two, and swing wildly in the gaps that they leave.
    """
    values, vectors = np.linalg.eigh(gram)
    inputs, inverses = rows.inputs @ vectors, 1 / (np.maximum(values, 0)[:, None] + ridges)
    leverages = rows.weights[:, None] * (1 / rows.mass + inputs**2 @ inverses)
    squares = sum(
        (targets[:, None] - inputs @ (along[:, None] * inverses)) ** 2
        for targets, along in zip(rows.targets.T, cross @ vectors, strict=True)
    )
    errors = rows.weights[:, None] * squares / (1 - np.minimum(leverages, _LARGEST_LEVERAGE)) ** 2
    changes = (errors - errors[:, -1:]) / (errors[:, -1].sum() or 1.0)
    bounds = changes.mean(axis=0) + _STANDARD_ERRORS * changes.std(axis=0) / len(changes) ** 0.5
    bounds[:-1][leverages[:, :-1].max(axis=0) > _LARGEST_LEVERAGE] = np.inf
    return int(bounds.argmin())
