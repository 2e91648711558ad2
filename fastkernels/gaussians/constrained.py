"""Gaussians whose covariances have equal volumes, shapes or orientations, as mclust's do."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastkernels.compiled.em.constraints import Constraint, constrain
from fastkernels.compiled.em.gaussians import LEAST_MASS
from fastkernels.engine.blas import small_algebra
from fastkernels.gaussians.parameters import Floor, Gaussians
from fastkernels.gaussians.shapes import Structure

_SWEEP_WORK = 12  # times d³ for each covariance, in vectorised multiply-adds
_USUAL_SWEEPS = {"I": 0, "V": 4, "E": 6}


@dataclass
class ConstrainedGaussians(Gaussians):
    """The structure's name is a code: Equal or Varying volume, shape and orientation."""

    # See `Constraint`.
    axes: Any = None
    is_warm: Any = None
    masses: Any = None

    def __post_init__(self) -> None:
        if self.axes is not None:
            return
        (n_groups, count), p = self.weights.shape, self.covariances.shape[1]
        self.masses, self.is_warm = self.weights.ravel() + LEAST_MASS, np.zeros(n_groups, bool)
        self.axes = np.eye(p)[None].repeat(n_groups * count, axis=0)
        if self.structure.name[2] == "E":
            # If the covariances share their axes already, so does any blend of them.
            stack = self.covariances.reshape(n_groups, count, p, p)
            blends = np.einsum("k,gkij->gij", np.sqrt(np.arange(count) + 2), stack)
            with small_algebra(p):
                self.axes = np.ascontiguousarray(np.linalg.eigh(blends)[1].mT)

    @property
    def constraint(self) -> Constraint:
        volume, shape = self.structure.name[0], self.structure.name[1]
        masses = self.masses.reshape(self.weights.shape)
        return Constraint(volume == "E", shape != "V", self.axes, self.is_warm, masses)

    @property
    def update_work(self) -> float:
        n_sweeps = _USUAL_SWEEPS[self.structure.name[2]]
        return n_sweeps * _SWEEP_WORK * self.covariances.size * self.means.shape[1]

    def _weigh(self, masses: np.ndarray) -> None:
        self.masses[:] = masses + LEAST_MASS

    def _constrain(self, floor: Floor) -> None:
        lowest = self.structure.pooled(floor.variances)
        constrain(self.constraint, lowest, self.covariances, self.states)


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
