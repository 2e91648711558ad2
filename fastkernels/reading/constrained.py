"""Charts of covariances that have fewer free parameters than entries."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import qr

from fastkernels.gaussians.constrained import Decomposition
from fastkernels.gaussians.loadings import LowRank
from fastkernels.reading.charts import SHARED, Chart, Status

_FACTORING_ROUNDS = 500


def constrained_chart(family: Any, frozen: ArrayLike) -> Chart | None:
    """For a `Normal`'s covariances, unless each of their entries is free."""
    structure = family.structure
    if isinstance(structure, Decomposition):
        return _Decomposed(family, frozen)
    return _LowRank(family, frozen) if isinstance(structure, LowRank) else None


class _Constrained(Chart):
    """The covariances are a function of some arrays of offsets, each groups × copies × size.

    A group has its constraints to itself, and an array has one copy for the group or for each of
    its Gaussians.
    """

    def __init__(self, family: Any, frozen: ArrayLike, sizes: list[tuple[int, int]]) -> None:
        """`sizes` has the copies and the size of each array."""
        super().__init__(family.values()["covariances"], frozen)
        n_groups, count = family.gaussians.weights.shape
        self._shapes = [(n_groups, *size) for size in sizes]
        self._kinds = np.arange(len(sizes)).repeat([np.prod(shape) for shape in self._shapes])
        components = np.arange(n_groups * count).reshape(n_groups, count, 1) // family.n_mix
        in_common = components[:, :1] if family.n_components == n_groups else SHARED
        owners = np.concatenate(
            [
                np.broadcast_to(components if shape[1] == count else in_common, shape).ravel()
                for shape in self._shapes
            ]
        )
        self.moving = np.flatnonzero(~np.broadcast_to(frozen, family.n_components)[owners])
        self.owners, self._is_variance = owners[self.moving], np.ones(self.value.shape, bool)
        if family.structure.has_correlations:
            self._is_variance &= np.eye(family.n_features, dtype=bool)
            self.entries = np.flatnonzero(np.triu(np.ones(self.value.shape)))
        self._origin = self._covariances_at(np.zeros(len(self.moving)))

    def at(self, coordinates: np.ndarray) -> np.ndarray:
        return self.value + (self._covariances_at(coordinates) - self._origin)

    def _covariances_at(self, coordinates: np.ndarray) -> np.ndarray:
        offsets = np.zeros(len(self._kinds))
        offsets[self.moving] = coordinates
        arrays = [offsets[self._kinds == k].reshape(shape) for k, shape in enumerate(self._shapes)]
        return self._covariances(*arrays).reshape(self.value.shape)

    def _covariances(self, *offsets: Any) -> np.ndarray:
        raise NotImplementedError

    def is_extreme(self, coordinate: int) -> bool:
        return True

    def statuses(self, of_coordinates: np.ndarray) -> np.ndarray:
        worst = [
            of_coordinates[np.isin(self.owners, (component, SHARED))].max(initial=Status.FREE)
            for component in range(len(self.value))
        ]
        return np.maximum(self.is_frozen.T * Status.FROZEN, worst).T

    def interval(self, reach: np.ndarray) -> np.ndarray:
        of_variances = self.value * np.exp(reach / self.value)
        return np.where(self._is_variance, of_variances, self.value + reach)


class _Decomposed(_Constrained):
    """Offsets of the log-volume, of the log-variances along the axes, and of the axes' angles."""

    def __init__(self, family: Any, frozen: ArrayLike) -> None:
        gaussians, self._structure, d = family.gaussians, family.structure, family.n_features
        (n_groups, count), code = gaussians.weights.shape, self._structure.name
        stack = gaussians.covariances.reshape(n_groups, count, *gaussians.covariances.shape[1:])
        if self._structure.has_correlations:
            # Uneven weights keep the sum's eigenvalues apart, and so its axes are the common ones.
            summed = (stack * np.linspace(1, 2, count)[:, None, None]).sum(axis=1, keepdims=True)
            self._axes = np.linalg.eigh(stack if code[2] == "V" else summed)[1]
            self._variances = (self._axes.mT @ stack @ self._axes).diagonal(0, 2, 3)
        else:
            self._variances = stack[:, :, 0]
        copies, sizes = {"I": 0, "E": 1, "V": count}, (1, d - 1, d * (d - 1) // 2)
        pairs = zip(map(copies.__getitem__, code), sizes, strict=True)
        super().__init__(family, frozen, list(pairs))

    def _covariances(self, *offsets: Any) -> np.ndarray:
        volume, shape, angles = offsets
        logs = volume
        if shape.size:
            logs = logs + np.concatenate([shape, -shape.sum(axis=2, keepdims=True)], axis=2)
        variances, d = self._variances * np.exp(logs), self._variances.shape[2]
        if not self._structure.has_correlations:
            return variances
        turn = np.zeros((*angles.shape[:2], d, d))
        turn[..., np.tri(d, k=-1, dtype=bool)] = angles / 2
        turn = turn - turn.mT
        axes = self._axes @ np.linalg.solve(np.eye(d) - turn, np.eye(d) + turn)  # Cayley's rotation
        matrices = axes * variances[..., None, :] @ axes.mT
        return (matrices + matrices.mT) / 2

    def ends_of(self, coordinate: int) -> tuple[int, ...]:
        return [(-1,), (-1, 1), ()][self._kinds[self.moving[coordinate]]]


class _LowRank(_Constrained):
    """Offsets of the log of the noise, and of the loadings, which are kept from rotating."""

    def __init__(self, family: Any, frozen: ArrayLike) -> None:
        gaussians, structure, d = family.gaussians, family.structure, family.n_features
        layout, rank, is_ppca = gaussians.weights.shape, structure.rank, structure.name == "ppca"
        structure.check_width(d)
        loadings, noise = _split(gaussians.covariances, rank, is_ppca)
        self._is_free = np.empty(loadings.shape, bool)
        for own, of_noise, is_free in zip(loadings, noise, self._is_free, strict=True):
            rotation, _, pivots = qr(own.T / np.sqrt(of_noise), pivoting=True)
            own[:], is_free[pivots] = own @ rotation, np.tri(d, rank, dtype=bool)
        self._loadings, self._noise = loadings, noise.reshape(*layout, d)
        sizes = 1 if is_ppca else d, int(self._is_free[0].sum())
        super().__init__(family, frozen, [(layout[1], size) for size in sizes])

    def _covariances(self, *offsets: Any) -> np.ndarray:
        loadings, d = self._loadings.copy(), self._noise.shape[2]
        loadings[self._is_free] += offsets[1].ravel()
        noise = (self._noise * np.exp(offsets[0])).reshape(-1, 1, d)
        return loadings @ loadings.mT + noise * np.eye(d)

    def ends_of(self, coordinate: int) -> tuple[int, ...]:
        return [(-1,), ()][self._kinds[self.moving[coordinate]]]


def _split(matrices: np.ndarray, rank: int, is_ppca: bool) -> tuple[np.ndarray, np.ndarray]:
    """The loadings and the noise that add up to them. A model is sure to hold only the sums."""
    variances = matrices.diagonal(0, 1, 2)
    noise = np.ones(variances.shape) if is_ppca else variances / 2
    for _ in range(1 if is_ppca else _FACTORING_ROUNDS):
        units = np.sqrt(noise)[..., None]
        sizes, axes = np.linalg.eigh(matrices / units / units.mT)
        level = sizes[:, :-rank].mean(axis=1, keepdims=True)
        loadings = units * axes[..., -rank:] * np.sqrt((sizes[:, -rank:] - level).clip(0))[:, None]
        noise = np.maximum(variances - (loadings**2).sum(axis=2), 1e-12 * variances)
    return loadings, noise
