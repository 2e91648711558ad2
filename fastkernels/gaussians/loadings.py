"""Gaussians with Σ = W Wᵀ + Ψ: probabilistic PCA if the noise Ψ is spherical, else factor analysis.

On wide rows, the M-step is parameter-expanded EM (Liu, Rubin and Wu 1998), which needs only the
diagonal of each scatter and its product with a d × rank matrix. Otherwise it takes eigenvectors.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastkernels.compiled.em.gaussians import Priors, m_step
from fastkernels.compiled.gaussian.factors import CHANGED, FLOORED, SOUND, factorize
from fastkernels.compiled.gaussian.low_rank import LowRankSums
from fastkernels.compiled.gaussian.sums import Sums
from fastkernels.engine.blas import small_algebra
from fastkernels.engine.em import Parameter
from fastkernels.gaussians.densities import Densities
from fastkernels.gaussians.low_rank import LowRankDensities, densities_for, is_wide, low_rank_work
from fastkernels.gaussians.parameters import (
    NO_PRIORS,
    NOT_POSITIVE,
    Floor,
    Gaussians,
    relative_floor,
)
from fastkernels.gaussians.shapes import Structure

LOW_RANK_PARTS = ("loadings_", "noise_variance_")  # as estimators name them

_FIRST_STEPS, _LATER_STEPS = 30, 3  # at most, on one scatter matrix
_SETTLED = 1e-3  # a relative change in the noise
_FAINTEST = 1e-10  # of the noise: a loading of zero could never grow
_MOST_CANCELLATION = 1e8  # of the two parts of a distance
_NEAR_THE_FLOOR = 4


@dataclass
class LowRankGaussians(Gaussians):
    """The loadings and the noise are trained. The d × d matrices are made only when asked for."""

    loadings: Any = None  # W: components × d × rank
    noise: Any = None  # Ψ: components × d
    is_decomposed: Any = None  # a mask. The others have matrices that were given, of any rank

    has_compiled_loop = False

    def __post_init__(self) -> None:
        if self.loadings is None:
            self.loadings = np.zeros((*self.means.shape, self.structure.rank))
            self.noise = self.covariances.diagonal(0, 1, 2).copy()
            self.is_decomposed = np.zeros(len(self.means), bool)

    @cached_property  # type: ignore[misc]
    def covariances(self) -> np.ndarray:  # type: ignore[override]
        return _matrices(self.loadings, self.noise)

    @cached_property  # type: ignore[misc]
    def factors(self) -> np.ndarray:  # type: ignore[override]
        stack, floor = self.covariances, Floor(0 * self.noise[0], relative_floor(np.float64))
        stacks = stack, np.zeros(stack.shape), np.full(len(stack), CHANGED)
        (dense := Gaussians(self.structure, self.weights, self.means, *stacks)).factorize(floor)
        return dense.factors

    @cached_property
    def projections(self) -> np.ndarray:
        return _projections(self.loadings, self.noise)

    @property
    def _has_one_noise(self) -> bool:
        return self.structure.name == "ppca"

    @property
    def _is_wide(self) -> bool:
        """A lone Gaussian is fitted exactly by one pass that gathers its whole scatter."""
        return self.weights.shape[1] > 1 and is_wide(*self.loadings.shape[1:])

    def row_work(self, dtype: Any) -> float:
        return low_rank_work(*self.loadings.shape) if self._is_wide else super().row_work(dtype)

    def variances(self) -> np.ndarray:
        if not self.is_decomposed.all():
            return super().variances()
        return self.noise + _row_squares(self.loadings)

    def attributes(self) -> dict[str, np.ndarray]:
        """The loadings are turned to be orthogonal, the longest first, and to point upwards."""
        if not self.is_decomposed.all():
            return {}
        with small_algebra(self.noise.shape[1]):
            axes, lengths, _ = np.linalg.svd(self.loadings, full_matrices=False)
        largest = np.take_along_axis(axes, abs(axes).argmax(axis=1, keepdims=True), axis=1)
        noise = self.noise[:, 0] if self._has_one_noise else self.noise
        loadings = axes * np.copysign(lengths[:, None], largest)
        return dict(zip(LOW_RANK_PARTS, (loadings, noise.copy()), strict=True))

    def densities(self, weights: np.ndarray, dtype: DTypeLike, needs_scatter: bool) -> Densities:
        if not self.is_decomposed.all():
            return densities_for(self.structure, weights, self.means, self.factors, dtype)
        is_cheaper = self._is_wide and not needs_scatter
        if not is_cheaper or (self.variances() / self.noise).max() > _MOST_CANCELLATION:
            return super().densities(weights, dtype, needs_scatter)
        return LowRankDensities(weights, self.means, 1 / self.noise, self.projections, dtype)

    def update(
        self, sums: Any, centres: np.ndarray, floor: Floor, priors: Priors = NO_PRIORS
    ) -> None:
        if not isinstance(sums, LowRankSums):
            super().update(sums, centres, floor, priors)
            return
        variances, ridges, states = np.zeros(sums.second.shape), floor.ridges, self.states
        m_step(Sums(*sums[:3]), centres, priors, ridges, self.means, variances, states)
        which = np.flatnonzero(states == CHANGED)
        B, counts = self.projections[which], sums.counts[which, None]
        # S B, with S moved from the centre to the new mean.
        shifts = (self.means - centres)[which]
        halves = sums.first[which] / counts - shifts / 2
        products = sums.projected[which, : B.shape[2]].mT / counts[..., None]
        products -= np.stack([shifts, halves], 2) @ (np.stack([halves, shifts], 1) @ B)
        if ridges.any():
            products += ridges[:, None] * B
        self._expanded_step(which, B, products, variances[which, 0], floor)
        self._settle(floor)

    def factorize(self, floor: Floor, strictly: bool = False) -> bool:
        if not len(which := np.flatnonzero(self.states == CHANGED)):
            return True
        if not np.isfinite(S := self.covariances[which]).all():
            return self.floor_and_factorize(floor, strictly)
        variances = S.diagonal(0, 1, 2)
        if (is_new := ~self.is_decomposed[which]).any():
            noise = np.maximum(variances, self._lowest(variances, floor))[is_new]
            directions = np.random.default_rng(0).normal(size=self.loadings.shape[1:])
            self.noise[which[is_new]] = noise
            self.loadings[which[is_new]] = np.sqrt(noise[..., None]) * directions
        with small_algebra(S.shape[1]):
            for _ in range(_FIRST_STEPS if is_new.any() else _LATER_STEPS):
                before = self.noise[which]
                if self._is_wide:
                    B = _projections(self.loadings[which], before)
                    self._expanded_step(which, B, S @ B, variances, floor)
                else:
                    self._eigen_step(which, S, floor)
                is_exact = self._has_one_noise and not self._is_wide
                if is_exact or abs(self.noise[which] / before - 1).max() < _SETTLED:
                    break
        self.is_decomposed[which] = True
        self._settle(floor)
        return True

    def _expanded_step(
        self, which: Any, B: np.ndarray, products: np.ndarray, variances: np.ndarray, floor: Floor
    ) -> None:
        """From S B and the diagonal of S."""
        # B has an upper root, so a lower one leaves loadings that have converged where they are.
        root = _inverse_root((B.mT @ products)[:, ::-1, ::-1])[:, ::-1, ::-1]
        W = products @ root.copy()
        noise = variances - _row_squares(W)
        if self._has_one_noise:
            noise = noise.mean(axis=1, keepdims=True)
        self.loadings[which] = W
        self.noise[which] = np.maximum(noise, self._lowest(variances, floor))

    def _eigen_step(self, which: Any, S: np.ndarray, floor: Floor) -> None:
        """The best loadings for the noise (Tipping and Bishop 1999), and a better noise."""
        rank, variances = self.structure.rank, S.diagonal(0, 1, 2)
        lowest, is_spherical = self._lowest(variances, floor), self._has_one_noise
        units = 1.0 if is_spherical else np.sqrt(self.noise[which, :, None])
        values, vectors = np.linalg.eigh((S / units).mT / units)
        level = np.maximum(values[:, :-rank].mean(axis=1)[:, None], lowest) if is_spherical else 1.0
        lengths = np.sqrt(np.maximum(values[:, -rank:] - level, _FAINTEST * level))
        W = units * vectors[..., -rank:] * lengths[:, None]
        noise = level if is_spherical else np.maximum(variances - _row_squares(W), lowest)
        # An eigenvector's sign is arbitrary, and a flip would mislead the extrapolation.
        W *= np.copysign(1, (W * self.loadings[which]).sum(axis=1, keepdims=True))
        self.loadings[which], self.noise[which] = W, noise

    def _lowest(self, variances: np.ndarray, floor: Floor) -> np.ndarray:
        """The floor under the noise."""
        lowest = np.maximum(floor.variances, floor.relative * variances)
        if self._has_one_noise:
            rounding = relative_floor(np.float64) * variances.sum(axis=1)
            lowest = np.maximum(lowest.min(axis=1), rounding)[:, None]
        if not lowest.min(initial=1) > 0:
            raise ValueError(NOT_POSITIVE)
        return lowest

    def _settle(self, floor: Floor) -> None:
        """Drop the outdated matrices, and note which rest on the floor."""
        if not (own := self.is_decomposed).all():
            self.covariances[own] = _matrices(self.loadings[own], self.noise[own])
            self.states[own] = CHANGED
            self.floor_and_factorize(floor)
            return
        for name in ("covariances", "factors", "projections"):
            vars(self).pop(name, None)
        self.states[:], near = SOUND, _NEAR_THE_FLOOR * self._lowest(self.variances(), floor)
        if (self.noise < near).any():
            # A factor may explain one feature wholly (a Heywood case), and that is no collapse.
            precisions = 1 / self.noise - _row_squares(self.projections)
            self.states[(precisions * near > 1).any(axis=1)] = FLOORED

    def trained(self) -> list[Parameter]:
        deviations = np.sqrt(self.variances())
        return [
            Parameter(self.means, 2 * deviations),
            Parameter(self.loadings, 2 * deviations[..., None]),
            Parameter(self.noise, 3 * self.noise),
        ]

    def project(self, floor: Floor, strictly: bool, frozen: np.ndarray) -> bool:
        lowest = self._lowest(self.variances(), floor)
        if strictly and (self.noise < lowest / 2)[self.is_decomposed].any():
            return False
        np.maximum(self.noise, lowest, out=self.noise)
        self._settle(floor)
        return True


class LowRank(Structure):
    """Loadings of some rank, and noise that is spherical ("ppca") or diagonal ("factor")."""

    gaussians = LowRankGaussians

    def n_parameters(self, count: int, d: int) -> int:
        loadings = d * self.rank - self.rank * (self.rank - 1) // 2  # a rotation changes nothing
        return count * min(loadings + (1 if self.name == "ppca" else d), d * (d + 1) // 2)

    def rows_needed(self, d: int) -> int:
        return self.rank + 2

    def check_width(self, d: int) -> None:
        if self.rank >= d:
            raise ValueError(
                f"covariance_type={self.name!r} needs a rank from 1 to n_features - 1; got "
                f"rank={self.rank} and n_features = {d}."
            )


def _matrices(loadings: np.ndarray, noise: np.ndarray) -> np.ndarray:
    with small_algebra(d := noise.shape[1]):
        matrices = loadings @ loadings.mT
    matrices[:, np.arange(d), np.arange(d)] += noise
    return matrices


def _row_squares(stack: np.ndarray) -> np.ndarray:
    return np.einsum("kdr,kdr->kd", stack, stack)


def _inverse_root(matrices: np.ndarray) -> np.ndarray:
    """U with U Uᵀ = (I + matrix)⁻¹: an upper triangle, unless rounding defeats Cholesky."""
    (n, rank, _), roots = matrices.shape, np.zeros(matrices.shape)
    stack = np.add(matrices, np.eye(rank), order="C")
    if factorize(stack, np.zeros(rank), 0.0, roots, np.full(n, CHANGED)) == SOUND:
        return roots
    values, vectors = np.linalg.eigh(matrices)
    return (vectors / np.sqrt(1 + values.clip(0))[:, None]) @ vectors.mT


def _projections(loadings: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """B, with Σ⁻¹ = Ψ⁻¹ - B Bᵀ."""
    scaled = loadings / noise[..., None]
    return scaled @ _inverse_root(loadings.mT @ scaled)
