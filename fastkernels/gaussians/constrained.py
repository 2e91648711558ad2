"""Gaussians whose covariances have equal volumes, shapes or orientations, as mclust's do."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastkernels.compiled.em.constraints import Constraint, constrain
from fastkernels.compiled.em.gaussians import LEAST_MASS
from fastkernels.engine.blas import small_algebra
from fastkernels.gaussians.parameters import Floor, Gaussians

_SWEEP_WORK = 40  # times d³ for each covariance, in vectorised multiply-adds
_USUAL_SWEEPS = {"I": 0, "V": 4, "E": 20}


@dataclass
class ConstrainedGaussians(Gaussians):
    """The structure's name is a code: Equal or Varying volume, shape and orientation."""

    axes: Any = None  # see `Constraint`
    masses: Any = None  # the rows behind each covariance

    def __post_init__(self) -> None:
        if self.axes is not None:
            return
        (n_groups, count), p = self.weights.shape, self.covariances.shape[1]
        self.masses = self.weights.ravel() + LEAST_MASS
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
        return Constraint(volume == "E", shape != "V", self.axes, masses)

    @property
    def update_work(self) -> float:
        n_sweeps = _USUAL_SWEEPS[self.structure.name[2]]
        return n_sweeps * _SWEEP_WORK * self.covariances.size * self.means.shape[1]

    def _weigh(self, masses: np.ndarray) -> None:
        self.masses[:] = masses + LEAST_MASS

    def _constrain(self, floor: Floor) -> None:
        lowest = self.structure.pooled(floor.variances)
        constrain(self.constraint, lowest, self.covariances, self.states)
