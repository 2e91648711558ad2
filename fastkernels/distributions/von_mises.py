"""Angles."""

from typing import Any, ClassVar

import numpy as np
from scipy.special import i0e, i1e

from fastkernels.compiled.columnwise.layout import VON_MISES
from fastkernels.compiled.columnwise.von_mises import LARGEST_ANGLE
from fastkernels.distributions.columnwise import ColumnwiseEmissions, ColumnwiseFamily
from fastkernels.trellis.emissions import Emissions

_LEAST_VARIANCE = 1e-10


def _wrapped(angles: np.ndarray) -> np.ndarray:
    return angles - 2 * np.pi * np.round(angles / (2 * np.pi))


class _AngleEmissions(ColumnwiseEmissions):
    def expected_under(self, probabilities: np.ndarray) -> np.ndarray:
        return np.angle(probabilities @ self.expectations())


class VonMises(ColumnwiseFamily):
    """Independent von Mises distributions of angles in radians, one in each column.

    Parameters
    ----------
    means : array-like of shape (n_components, n_features), optional
        Fitted ones lie from -π to π, as drawn angles do.
    concentrations : array-like of shape (n_components, n_features), optional
        κ. At 0, all angles are equally likely.
    """

    parameters = ("means", "concentrations")
    ranges: ClassVar = {"means": "angle", "concentrations": "positive"}
    support = "angles in radians, from -2π to 2π"
    code, counts_suffice, may_be_zero = VON_MISES, True, ("concentrations",)

    def __init__(self, *, means: Any = None, concentrations: Any = None) -> None:
        self.means = means
        self.concentrations = concentrations

    def outside_support(self, X: np.ndarray) -> np.ndarray:
        return abs(X) > LARGEST_ANGLE

    def cdf(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Counted from -π."""
        from scipy.stats import vonmises

        about_mean = vonmises(np.maximum(self.concentrations, 1e-300)).cdf
        below = about_mean(_wrapped(X[:, None]) - self.means) - about_mean(-np.pi - self.means)
        return (below.clip(0, 1),) * 2

    def draws(self, rng: np.random.Generator, *parameters: np.ndarray) -> np.ndarray:
        return rng.vonmises(*parameters)

    def _lengths(self) -> np.ndarray:
        return i1e(self.concentrations) / i0e(self.concentrations)

    def expected_values(self) -> np.ndarray:
        """Of exp(i × angle), since angles themselves cannot be averaged."""
        return self._lengths() * np.exp(1j * self.means)

    def emissions(self) -> Emissions:
        return _AngleEmissions(self.copy())

    def limits(self, smooths: bool) -> list[tuple[Any, Any]]:
        return [(-np.inf, np.inf), (0, 1 / self._floors())]

    def _floors(self) -> np.ndarray:
        return self.detail.floors.clip(_LEAST_VARIANCE, 1 / 12)

    def coordinates(self, X: np.ndarray) -> np.ndarray:
        return np.hstack([np.cos(X), np.sin(X)])

    def normal_scores(self, X: np.ndarray) -> np.ndarray:
        """The signed roots of the deviances."""
        halves = _wrapped(X - self.means[:, None]) / 2
        return 2 * np.sqrt(self.concentrations[:, None]) * np.sin(halves)

    def units(self) -> list[Any]:
        return [
            2 / np.sqrt(self.concentrations * self._lengths() + 0.01),
            3 + 3 * self.concentrations,
        ]

    def variances(self) -> tuple[np.ndarray, np.ndarray]:
        return 1 / np.maximum(self.concentrations, 0.5), self._floors()

    def traits(self) -> np.ndarray:
        vectors, variances = self.expected_values(), 1 - self._lengths() ** 2
        pooled = variances.mean(axis=0)
        of_spreads = np.log(variances / pooled + 1e-3) * 0.5**0.5
        vectors = vectors / np.sqrt(pooled)
        return np.hstack([vectors.real, vectors.imag, of_spreads])

    def values(self) -> dict[str, np.ndarray]:
        return super().values() | {"means": _wrapped(self.means)}
