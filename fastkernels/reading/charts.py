"""Charts: free coordinates around an estimate, which keep it within its range.

A chart's coordinates are 0 at the estimate. Each belongs to one component, or is SHARED.
"""

from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

SHARED = -1
_EXTREME = 1e-3  # so near to an end of its range that the likelihood may be flat all around


class Status(IntEnum):
    """Why there is no standard error. Where several reasons hold, the last is given."""

    FREE = 0
    NOT_IDENTIFIED = 1
    ON_A_BOUNDARY = 2
    FROZEN = 3


class Chart:
    """Real numbers, each moved by its own coordinate.

    Attributes
    ----------
    entries : ndarray
        The flat places in `value` that a summary lists.
    moving : ndarray
        The flat place that each coordinate stands for.
    owners : ndarray
        Each coordinate's component.
    """

    has_units = True  # so that a small step has to be found, and is not known beforehand
    ends: tuple[int, ...] = ()  # the directions in which the likelihood may rise to a boundary
    follows: str | None = None  # the parameter whose changes `shift` this one

    def __init__(self, value: np.ndarray, frozen: ArrayLike, is_shared: bool = False) -> None:
        """`frozen` masks the leading axes. Unless `is_shared`, the first is the components."""
        self.value = np.array(value, np.float64)
        self.is_frozen = np.broadcast_to(np.transpose(frozen), self.value.shape[::-1]).T
        self.entries = np.arange(self.value.size)
        self.moving = np.flatnonzero(self._can_move() & ~self.is_frozen)
        rows = self.moving // self.value[0].size
        self.owners = np.full(len(rows), SHARED) if is_shared else rows

    def at(self, coordinates: np.ndarray) -> np.ndarray:
        offsets = np.zeros(self.value.shape)
        offsets.flat[self.moving] = coordinates
        return self._moved(offsets)

    def shift(self, change: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _can_move(self) -> np.ndarray:
        return np.isfinite(self.value)

    def _moved(self, offsets: np.ndarray) -> np.ndarray:
        return self.value + offsets

    def ends_of(self, coordinate: int) -> tuple[int, ...]:
        return self.ends

    def is_extreme(self, coordinate: int) -> bool:
        return not _EXTREME < self.value.flat[self.moving[coordinate]] < 1 / _EXTREME

    def statuses(self, of_coordinates: np.ndarray) -> np.ndarray:
        """Each value's `Status`."""
        statuses = np.where(self.is_frozen, Status.FROZEN, Status.ON_A_BOUNDARY)
        statuses.flat[self.moving] = of_coordinates
        return statuses

    def interval(self, reach: np.ndarray) -> np.ndarray:
        """Both limits for each value. `reach` is -z and +z standard errors, on a first axis."""
        return self.value + reach


class Intercepts(Chart):
    """Lines that turn about the middle of their regressors, however far from 0 that lies."""

    def __init__(
        self, value: np.ndarray, frozen: ArrayLike, of_slopes: str, middle: np.ndarray
    ) -> None:
        super().__init__(value, frozen)
        self.follows, self._middle = of_slopes, middle

    def shift(self, change: np.ndarray) -> np.ndarray:
        return np.where(self.is_frozen, 0, -change @ self._middle)


class Positive(Chart):
    """Logarithms. A number of degrees of freedom, for one, can run to either end."""

    has_units = False
    ends: tuple[int, ...] = (-1, 1)

    def _can_move(self) -> np.ndarray:
        return (self.value > 0) & (self.value < np.inf)

    def _moved(self, offsets: np.ndarray) -> np.ndarray:
        return self.value * np.exp(offsets)

    def interval(self, reach: np.ndarray) -> np.ndarray:
        return self.value * np.exp(reach / self.value)


class Fraction(Positive):
    """Log-odds."""

    def _can_move(self) -> np.ndarray:
        return (self.value > 0) & (self.value < 1)

    def _moved(self, offsets: np.ndarray) -> np.ndarray:
        return expit(logit(self.value) + offsets)

    def is_extreme(self, coordinate: int) -> bool:
        return not _EXTREME < self.value.flat[self.moving[coordinate]] < 1 - _EXTREME

    def interval(self, reach: np.ndarray) -> np.ndarray:
        return expit(logit(self.value) + reach / (self.value * (1 - self.value)))


class Simplex(Fraction):
    """Along the last axis, logarithms of ratios to the largest probability that is not frozen."""

    ends = (-1,)

    def _can_move(self) -> np.ndarray:
        self._trained = np.where(self.is_frozen, 0, self.value)
        largest = self._trained.argmax(axis=-1, keepdims=True)
        self._is_largest = np.arange(self.value.shape[-1]) == largest
        return (self.value > 0) & ~self._is_largest

    def _moved(self, offsets: np.ndarray) -> np.ndarray:
        moved = self._trained * np.exp(offsets)
        before, after = (values.sum(axis=-1, keepdims=True) for values in (self._trained, moved))
        return np.where(self._trained > 0, moved * before / np.where(after, after, 1), self.value)

    def statuses(self, of_coordinates: np.ndarray) -> np.ndarray:
        statuses = super().statuses(of_coordinates)
        is_left_over = self._is_largest & ~self.is_frozen
        return np.where(is_left_over, statuses.min(axis=-1, keepdims=True), statuses)


class Covariances(Positive):
    """A stack of matrices L T Tᵀ Lᵀ, where L is a Cholesky factor and T a triangle near I."""

    def __init__(self, value: np.ndarray, frozen: ArrayLike, is_shared: bool = False) -> None:
        self._identity = np.eye(np.shape(value)[-1])
        super().__init__(value, frozen, is_shared)
        self._factors = np.linalg.cholesky(self.value)
        self.entries = np.flatnonzero(np.triu(np.ones(self.value.shape)))

    def _can_move(self) -> np.ndarray:
        return np.tril(np.ones(self.value.shape, bool))

    def _moved(self, offsets: np.ndarray) -> np.ndarray:
        triangles = np.where(self._identity, np.exp(offsets / 2), offsets)
        change = self._factors @ (triangles @ triangles.mT - self._identity) @ self._factors.mT
        return self.value + (change + change.mT) / 2

    def ends_of(self, coordinate: int) -> tuple[int, ...]:
        is_variance = self._identity.flat[self.moving[coordinate] % self._identity.size]
        return (-1,) if is_variance else ()

    def statuses(self, of_coordinates: np.ndarray) -> np.ndarray:
        worst = np.tril(super().statuses(of_coordinates)).max(axis=(-2, -1), keepdims=True)
        return np.broadcast_to(worst, self.value.shape)

    def interval(self, reach: np.ndarray) -> np.ndarray:
        return np.where(self._identity, super().interval(reach), self.value + reach)


CHARTS = {
    "real": Chart,
    "angle": Chart,
    "positive": Positive,
    "fraction": Fraction,
    "simplex": Simplex,
    "covariance": Covariances,
}
