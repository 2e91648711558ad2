"""Covariance structures: the one place that knows each type's shapes and counts its parameters."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from fastkernels.engine.checks import check_choice, check_number
from fastkernels.gaussians.constrained import ConstrainedGaussians
from fastkernels.gaussians.loadings import LowRankGaussians
from fastkernels.gaussians.parameters import Gaussians


@dataclass(frozen=True)
class Structure:
    """How a group of Gaussians constrains its covariances.

    Kernels hold every structure as a stack of matrices, with axes of length 1 where it is simpler.
    """

    name: str
    is_tied: bool = False  # the group shares one covariance
    has_correlations: bool = False
    is_spherical: bool = False
    rank: int = 0  # of the loadings, if it has any and their rank is known

    gaussians: ClassVar[type[Gaussians]] = Gaussians  # whose M-step turns scatter into covariances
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


class Decomposition(Structure):
    """One of mclust's codes, whose letters are for the volume, the shape and the orientation.

    Each is Equal across the components, Varies, or is that of the Identity.
    """

    gaussians = ConstrainedGaussians
    is_coupled = True

    def n_parameters(self, count: int, d: int) -> int:
        copies, sizes = {"I": 0, "E": 1, "V": count}, (1, d - 1, d * (d - 1) // 2)
        return sum(copies[letter] * size for letter, size in zip(self.name, sizes, strict=True))

    def rows_needed(self, d: int) -> int:
        return d + 1 if self.name.endswith("VV") else 2 if "V" in self.name else 0


class LowRank(Structure):
    """Loadings of some rank, and noise that is spherical ("ppca") or diagonal ("factor")."""

    gaussians = LowRankGaussians

    def n_parameters(self, count: int, d: int) -> int:
        loadings = d * self.rank - self.rank * (self.rank - 1) // 2  # a rotation changes nothing
        return count * min(loadings + (1 if self.name == "ppca" else d), d * (d + 1) // 2)

    def rows_needed(self, d: int) -> int:
        return self.rank + 2

    def check_width(self, d: int) -> None:
        if not 0 < self.rank < d:
            raise ValueError(
                f"covariance_type={self.name!r} needs a rank from 1 to n_features - 1; got "
                f"rank={self.rank or None} and n_features = {d}."
            )


STRUCTURES = {
    structure.name: structure
    for structure in (
        Structure("full", has_correlations=True),
        Structure("tied", is_tied=True, has_correlations=True),
        Structure("diag"),
        Structure("spherical", is_spherical=True),
        Decomposition("EII", is_spherical=True),
        Structure("VII", is_spherical=True),
        *map(Decomposition, ("EEI", "VEI", "EVI")),
        Structure("VVI"),
        Structure("EEE", is_tied=True, has_correlations=True),
        *(
            Decomposition(code, has_correlations=True)
            for code in ("VEE", "EVE", "VVE", "EEV", "VEV", "EVV")
        ),
        Structure("VVV", has_correlations=True),
        LowRank("ppca", has_correlations=True),
        LowRank("factor", has_correlations=True),
    )
}
MCLUST_CODES = tuple(name for name in STRUCTURES if name.isupper())


def structure_named(covariance_type: str, rank: int | None = None) -> Structure:
    """Only a fit and a count of parameters need the rank, and only of "ppca" and "factor"."""
    check_choice("covariance_type", covariance_type, STRUCTURES)
    structure = STRUCTURES[covariance_type]
    if rank is None or not isinstance(structure, LowRank):
        return structure
    check_number("rank", rank, 1, whole=True)
    return replace(structure, rank=int(rank))
