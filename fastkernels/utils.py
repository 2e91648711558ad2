"""The public functions of `hmmlearn.utils`."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from fastkernels.gaussians.structures import structure_named

__all__ = ["fill_covars", "log_normalize", "normalize"]


def normalize(a: np.ndarray, axis: int | None = None) -> None:
    """Divide `a` in place, so that it sums to 1 along `axis`. Where all are zero, they stay so."""
    sums = a.sum(axis, keepdims=True)
    a /= np.where(sums == 0, 1, sums)


def log_normalize(a: np.ndarray, axis: int | None = None) -> None:
    """Shift `a` in place, so that exp(a) sums to 1 along `axis`."""
    if axis is not None and a.shape[axis] == 1:
        a[...] = 0  # a lone outcome is certain, even from -inf
    else:
        a -= logsumexp(a, axis, keepdims=True)


def fill_covars(
    covars: ArrayLike, covariance_type: str = "full", n_components: int = 1, n_features: int = 1
) -> np.ndarray:
    """Covariances of any type as a full matrix for each component.

    Only a tied one needs `n_components`, and only spherical ones need `n_features`.

    Examples
    --------
    >>> fill_covars([2.0], "spherical", n_features=2).tolist()
    [[[2.0, 0.0], [0.0, 2.0]]]
    """
    structure, covars = structure_named(covariance_type), np.asarray(covars)
    if structure.is_spherical:
        return covars.reshape(-1, 1, 1) * np.eye(n_features)
    if not structure.has_correlations:
        return covars[:, None] * np.eye(covars.shape[1], dtype=covars.dtype)
    return np.tile(covars, (n_components, 1, 1)) if covars.ndim == 2 else covars
