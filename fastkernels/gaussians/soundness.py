"""Telling Gaussians that describe a cluster from those that only cling to a few rows."""

from typing import NamedTuple

import numpy as np

from fastkernels.compiled.gaussian.factors import FLOORED
from fastkernels.engine.blas import small_algebra
from fastkernels.gaussians.columns import Columns
from fastkernels.gaussians.parameters import Gaussians

_FINER_THAN_ROUNDING = 0.01  # of a column's squared resolution: 99% of the rows share one value
_THIN = 1e-3  # of the pooled variance, in some direction
_NARROW = 0.1  # of the data's own squared spread
_FEW_ROWS, _MANY_ROWS = 3, 6  # times those that a covariance needs


class Flaws(NamedTuple):
    is_spurious: np.ndarray  # for each component: too few rows, a thin handful, or one point
    is_collapsed: np.ndarray
    discount: float = 0.0  # the log-likelihood that is owed to flaws, or to chance in few rows


def find_flaws(gaussians: Gaussians, counts: np.ndarray, columns: Columns) -> Flaws:
    """For Gaussians that explain so many rows."""
    structure, (n, d) = gaussians.structure, gaussians.means.shape
    finest = _FINER_THAN_ROUNDING * structure.pooled(columns.resolution**2)
    is_too_fine = (structure.variances(gaussians.covariances) < finest).any(axis=1)
    is_collapsed = ((gaussians.states == FLOORED) | is_too_fine).repeat(n // len(is_too_fine))
    needed = structure.rows_needed(d)
    is_spurious, discount = counts < needed + 0.5, 0.0
    n_parameters = d + structure.n_parameters(n, d) / (1 if structure.is_tied else n)

    if np.count_nonzero(is_collapsed):
        # A real cluster may be constant in some column. It must then win on the others alone.
        variances = _principal_variances(gaussians, columns.spread)[is_collapsed]
        credit = -np.log(variances, where=variances < _NARROW, out=np.zeros(variances.shape)) / 2
        discount += counts[is_collapsed] @ (credit.sum(axis=1) + 0.1) + 3 * n_parameters
        is_spurious[is_collapsed] |= (variances < 1e-3).all(axis=1)
    if needed and counts.min() < _MANY_ROWS * (needed + 1):
        if (is_few := counts < _FEW_ROWS * (needed + 1)).any():
            is_spurious[is_few] |= _widest_ratio(gaussians, counts, is_few) * _THIN > 1
        # The part of Hurvich and Tsai's (1989) correction that AIC lacks.
        shares = (needed + 1) / np.maximum(counts - needed - 1, 1e-9) - 1 / (_MANY_ROWS - 1)
        discount += (n_parameters * shares).clip(0, n_parameters + 6).sum()
    return Flaws(is_spurious, is_collapsed, float(discount))


def _principal_variances(gaussians: Gaussians, units: np.ndarray) -> np.ndarray:
    stack, sharing = gaussians.covariances, len(gaussians.means) // len(gaussians.covariances)
    if not gaussians.structure.has_correlations:
        return stack[:, 0] / units**2
    with small_algebra(len(units)):
        variances = np.linalg.eigvalsh(stack / units / units[:, None])
    return np.maximum(variances, 1e-16).repeat(sharing, axis=0)


def _widest_ratio(gaussians: Gaussians, counts: np.ndarray, which: np.ndarray) -> np.ndarray:
    """Of the pooled variance to their own, over all directions."""
    pooled = np.einsum("v,vij", counts / counts.sum(), gaussians.covariances)
    factors = gaussians.factors[which]
    if not gaussians.structure.has_correlations:
        return (factors**2 * pooled).max(axis=(1, 2))
    with small_algebra(len(pooled)):
        return np.linalg.eigvalsh(factors.mT @ pooled @ factors)[:, -1]
