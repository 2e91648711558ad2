"""Amounts that are positive, or exactly zero."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import gammainc

from fastkernels.compiled.columnwise.gamma import SHAPE_OF_ONE_STEP
from fastkernels.compiled.columnwise.layout import GAMMA
from fastkernels.distributions.columnwise import ColumnwiseFamily

UNSEEN_MASS = 1e-10  # keeps zeros possible, and costs no likelihood to speak of


class Gamma(ColumnwiseFamily):
    """Independent gamma distributions, one in each column. Exact zeros have a mass of their own.

    Parameters
    ----------
    means, shapes : array-like of shape (n_components, n_features), optional
        Of the positive values. SciPy's `scale` is means / shapes.
    zero_masses : array-like of shape (n_components, n_features), optional
        The probability of a zero. It is next to none if only the others are given.
    """

    parameters = ("means", "shapes", "zero_masses")
    ranges: ClassVar = {"means": "positive", "shapes": "positive", "zero_masses": "fraction"}
    support = "numbers from 0 up"
    code, counts_suffice, atom = GAMMA, True, 0.0

    def __init__(self, *, means: Any = None, shapes: Any = None, zero_masses: Any = None) -> None:
        self.means = means
        self.shapes = shapes
        self.zero_masses = zero_masses

    def outside_support(self, X: np.ndarray) -> np.ndarray:
        return X < 0

    def cdf(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        positive = gammainc(self.shapes, X[:, None] * (self.shapes / self.means))
        at_most = self.zero_masses + (1 - self.zero_masses) * positive
        return np.where(X[:, None] == 0, 0, at_most), at_most

    def draws(self, rng: np.random.Generator, *parameters: np.ndarray) -> np.ndarray:
        means, shapes, zero_masses = parameters
        return (
            rng.standard_gamma(shapes) * means / shapes * (rng.random(means.shape) >= zero_masses)
        )

    def expected_values(self) -> np.ndarray:
        return (1 - self.zero_masses) * self.means

    def n_parameters(self) -> int:
        """A column in which no zero was seen has no masses to count."""
        has_zeros = self.zero_masses.max(axis=0) > 2 * UNSEEN_MASS
        return 2 * self.means.size + len(self.means) * int(has_zeros.sum())

    def unset(self) -> list[str]:
        unset = super().unset()
        return [] if unset == ["zero_masses"] else unset

    def sized(self, n_components: int) -> Self:
        if self.zero_masses is None and not self.unset():
            return self.replace(zero_masses=UNSEEN_MASS).sized(n_components)
        return super().sized(n_components)

    def limits(self, smooths: bool) -> list[tuple[Any, Any]]:
        unseen = smooths * UNSEEN_MASS
        return [(1e-300, np.inf), (1e-4, 1e10), (unseen, 1 - unseen)]

    def coordinates(self, X: np.ndarray) -> np.ndarray:
        """Cube roots, which are nearly normal (Wilson and Hilferty 1931) and have room for 0."""
        return np.cbrt(X)

    def units(self) -> list[Any]:
        return [2 * self.means / np.sqrt(self.shapes), 3 * self.shapes, 0.5]

    def variances(self) -> tuple[np.ndarray, np.ndarray]:
        """Relative to the squared means. A component that is all zeros has no shape to collapse."""
        floors = (self.detail.floors / self.means / self.means).clip(1e-10, 1 / SHAPE_OF_ONE_STEP)
        n_positive = (1 - self.zero_masses) * self._n_rows / self.n_components
        return 1 / self.shapes, floors * (n_positive > 0.5)

    def traits(self) -> np.ndarray:
        pooled = 1 / np.mean(1 / self.shapes, axis=0)
        of_means = np.log(self.expected_values() + 1e-3 * self.means.min(axis=0)) * np.sqrt(pooled)
        of_spreads = np.log(pooled / self.shapes + 1e-3) * 0.5**0.5
        return np.hstack([of_means, of_spreads, 2 * np.sqrt(1 - self.zero_masses)])
