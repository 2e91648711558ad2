"""What a covariance structure is: the shapes of its arrays, and its count of parameters."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np


@dataclass(frozen=True)
class Structure:
    """How a group of Gaussians constrains its covariances.

    Kernels hold every structure as a stack of matrices, with axes of length 1 where it is simpler.
    """

    name: str
    is_tied: bool = False  # the group shares one covariance
    has_correlations: bool = False
    is_spherical: bool = False
    rank: int = 0  # of the loadings, if it has any

    gaussians: ClassVar[Any] = None  # a subclass of `Gaussians`, if the M-step is more than a mean
    is_coupled: ClassVar[bool] = False  # whether each component's covariance depends on the others

    def stacked_shape(self, n_groups: int, count: int, d: int) -> tuple[int, int, int]:
        n_matrices = n_groups if self.is_tied else n_groups * count
        return n_matrices, d if self.has_correlations else 1, 1 if self.is_spherical else d

    def public_shape(self, count: int, d: int) -> tuple[int, ...]:
        """The shape of one mixture's covariances in scikit-learn."""
        one = (d, d) if self.has_correlations else () if self.is_spherical else (d,)
        return one if self.is_tied else (count, *one)

    def n_parameters(self, count: int, d: int) -> int:
        one = d * (d + 1) // 2 if self.has_correlations else 1 if self.is_spherical else d
        return one if self.is_tied else count * one

    def rows_needed(self, d: int) -> int:
        """The fewest on which a component's own covariance does not collapse."""
        return 0 if self.is_tied else d + 1 if self.has_correlations else 2

    def check_width(self, d: int) -> None:
        """Refuse to be fitted to so many features."""

    def of_variances(self, variances: np.ndarray) -> np.ndarray:
        """The stacked covariance of independent features."""
        if self.has_correlations:
            return np.diag(variances)
        return self.pooled(variances)[None]

    def pooled(self, variances: np.ndarray) -> np.ndarray:
        """A value for each feature, as one for each column of a stacked covariance."""
        return variances.sum(keepdims=True) / len(variances) if self.is_spherical else variances

    def variances(self, stack: np.ndarray) -> np.ndarray:
        """Each stacked covariance's diagonal, or its one variance if it is spherical."""
        return stack.diagonal(axis1=1, axis2=2) if self.has_correlations else stack[:, 0]

    def matrices(self, stack: np.ndarray, n_components: int, d: int) -> np.ndarray:
        """Stacked covariances or factors as one d × d matrix for each component."""
        matrices = stack if self.has_correlations else stack * np.eye(d, dtype=stack.dtype)
        return matrices.repeat(n_components // len(stack), axis=0)
