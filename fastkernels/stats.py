"""The public function of `hmmlearn.stats`."""

import numpy as np
from numpy.typing import ArrayLike

from fastkernels.kernels import log_gaussian

__all__ = ["log_multivariate_normal_density"]


def log_multivariate_normal_density(
    X: ArrayLike, means: ArrayLike, covars: ArrayLike, covariance_type: str = "diag"
) -> np.ndarray:
    """log N(x | mean, covariance) as rows × components. See `kernels.log_gaussian`.

    Examples
    --------
    >>> log_multivariate_normal_density([[0.0]], [[0.0]], [[1.0]]).round(3).tolist()
    [[-0.919]]
    """
    if covariance_type == "spherical" and np.ndim(covars) == 2:  # as hmmlearn's fits leave them
        covars, covariance_type = np.broadcast_to(covars, np.shape(means)), "diag"
    return log_gaussian(X, means, covars, covariance_type)
