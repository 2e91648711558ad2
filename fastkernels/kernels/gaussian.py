"""The Gaussian kernels as checked, threaded functions, for people with models of their own.

Covariances have scikit-learn's shapes. `covariance_type` may be left out unless it is "tied":
1, 2 and 3 axes mean spherical, diagonal and full. Any other type only says what shape they have.
Rows may be anything that the estimators take. float32 rows are computed in float32, unless it
cannot hold the Gaussians.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastkernels.engine.checks import check_number, check_shape, float_type
from fastkernels.engine.gate import Header, check_rows
from fastkernels.engine.rows import as_data
from fastkernels.engine.targets import check_weights
from fastkernels.gaussians.basis import Basis
from fastkernels.gaussians.densities import Densities, working_type
from fastkernels.gaussians.parameters import Gaussians
from fastkernels.gaussians.structures import structure_named
from fastkernels.gaussians.sums import symmetric

_TYPE_BY_AXES = {1: "spherical", 2: "diag", 3: "full"}


class Statistics(NamedTuple):
    """What one E-step finds. With responsibilities r and deviations e = x - mean:"""

    log_likelihood: float  #: summed over the rows
    counts: np.ndarray  #: Σ r, for each component
    first: np.ndarray  #: Σ r e, components × features
    second: np.ndarray  #: Σ r e eᵀ: its diagonals for spherical and diag, and pooled for tied


def _checked(
    X: Any,
    means: ArrayLike,
    covariances: ArrayLike,
    kind: str | None,
    weights: Any = None,
    rank: int | None = None,
) -> tuple[Any, Gaussians]:
    X = check_rows(Header(), X, reset=True)
    count, d = len(check_shape("means", means, (None, None))), X.shape[1]
    structure = structure_named(kind or _TYPE_BY_AXES.get(np.ndim(covariances), ""), rank)
    weights = np.ones(count) if weights is None else check_shape("weights", weights, (count,))
    if weights.min() < 0:
        raise ValueError("weights must not be negative.")
    means = check_shape("means", means, (count, d))
    covariances = check_shape("covariances", covariances, structure.public_shape(count, d))
    return X, Gaussians.create(structure, means, covariances, weights)


def log_gaussian(
    X: ArrayLike,
    means: ArrayLike,
    covariances: ArrayLike,
    covariance_type: str | None = None,
    *,
    rank: int | None = None,
    n_jobs: int | None = None,
) -> np.ndarray:
    """log N(x | mean, covariance) as rows × components. NaN features are marginalised.

    Wide rows cost less if the covariances are "ppca" or "factor" ones of a stated `rank`.

    Examples
    --------
    >>> log_gaussian([[0.0], [1.0]], means=[[0.0]], covariances=[1.0]).round(3).tolist()
    [[-0.919], [-1.419]]
    """
    X, given = _checked(X, means, covariances, covariance_type, rank=rank)
    return given.densities(given.weights, float_type(X), needs_scatter=False).apply(X, n_jobs)


def gaussian_basis(
    X: ArrayLike,
    centers: ArrayLike,
    covariances: ArrayLike,
    covariance_type: str | None = None,
    *,
    smoothing: float = 1.0,
    n_jobs: int | None = None,
) -> np.ndarray:
    """exp(-(x - μ)ᵀ Σ⁻¹ (x - μ) / (2 × smoothing)) as rows × centres."""
    check_number("smoothing", smoothing, np.finfo(float).tiny)
    rows, given = _checked(X, centers, covariances, covariance_type)
    d, factors = rows.shape[1], given.factors / np.sqrt(smoothing)
    factors = factors.repeat(len(given.means) // len(factors), axis=0)
    dtype = working_type(given.means, factors, float_type(rows))
    basis = Basis(np.zeros(d), np.ones(d), given.means, factors, "gaussian", dtype=dtype)
    return basis.values(rows, n_jobs)


def e_step(
    X: ArrayLike,
    weights: ArrayLike,
    means: ArrayLike,
    covariances: ArrayLike,
    covariance_type: str | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> Statistics:
    """One fused E-step of a Gaussian mixture, in memory that does not grow with the rows.

    The new means are ``means + first / counts[:, None]``.
    """
    rows, given = _checked(X, means, covariances, covariance_type, weights)
    densities = Densities(given.weights, given.means, given.factors, float_type(rows))
    data = as_data(rows, check_weights(sample_weight, len(rows)), n_jobs=n_jobs)
    expect = partial(densities.expect, active=np.ones(1, dtype=bool))
    scores, sums = data.total(expect, 2 * densities.row_work)
    counts, first, second = symmetric(sums)
    first += counts[:, None] * (densities.centres - given.means)  # float32 rounds the means
    if given.structure.is_tied:
        second = second[0]
    elif not given.structure.has_correlations:
        second = second[:, 0]
    return Statistics(float(scores[0]), counts, first, second)
