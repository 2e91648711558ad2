"""Gaussians whose covariances have equal volumes, shapes or orientations, as mclust's do."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastkernels.compiled.em.constraints import Constraint, constrain
from fastkernels.compiled.em.gaussians import LEAST_MASS, Priors, m_step
from fastkernels.compiled.gaussian.factors import CHANGED
from fastkernels.compiled.gaussian.sums import Sums
from fastkernels.engine.blas import small_algebra
from fastkernels.gaussians.parameters import NO_PRIORS, Floor, Gaussians
from fastkernels.gaussians.shapes import Structure

_SWEEP_WORK = 12  # times d³ for each covariance, in vectorised multiply-adds
_USUAL_SWEEPS = {"I": 0, "V": 4, "E": 6}


@dataclass
class ConstrainedGaussians(Gaussians):
    """Under a `Decomposition`."""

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

    def update(
        self, sums: Sums, centres: np.ndarray, floor: Floor, priors: Priors = NO_PRIORS
    ) -> None:
        """Flooring takes matrices out of the structure, so then they change only for the better."""
        before = self.copy() if self.n_collapsed and self.structure.has_correlations else None
        m_step(sums, centres, priors, floor.ridges, self.means, self.covariances, self.states)
        self._weigh(sums.counts + (priors.scatter_weights[:, 0, 0] if len(priors.scatter) else 0))
        estimates = self.covariances.copy()
        self.factorize(floor)
        if before is not None:
            before.means, before.masses = self.means, self.masses
            is_worse = self._log_likelihoods(estimates) < before._log_likelihoods(estimates)
            for group in np.flatnonzero(is_worse).tolist():
                self.take_group(before, group)

    def _log_likelihoods(self, estimates: np.ndarray) -> np.ndarray:
        """For each group, of rows with these covariances, up to a constant."""
        U = self.factors
        with small_algebra(U.shape[1]):
            traces = (U * (estimates @ U)).sum(axis=(1, 2))
        each = np.log(U.diagonal(0, 1, 2)).sum(axis=1) - traces / 2
        return (self.masses * each).reshape(self.weights.shape).sum(axis=1)

    def factorize(self, floor: Floor, strictly: bool = False) -> bool:
        self._constrain(floor, only_axes=False)
        return self.floor_and_factorize(floor, strictly)

    def project(self, floor: Floor, strictly: bool, frozen: np.ndarray) -> bool:
        """A jump onto the floor is refused: the M-step is inexact there, and would undo it."""
        self.states[~frozen if len(frozen) else slice(None)] = CHANGED
        self._constrain(floor, only_axes=not strictly)
        return self.floor_and_factorize(floor, strictly) and not (strictly and self.n_collapsed)

    def _constrain(self, floor: Floor, only_axes: bool) -> None:
        lowest = self.structure.pooled(floor.variances)
        constrain(self.constraint, lowest, floor.relative, self.covariances, self.states, only_axes)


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
