"""Real numbers with heavy tails."""

from typing import Any, ClassVar

import numpy as np
from scipy.special import stdtr

from fastkernels.compiled.columnwise.layout import STUDENT_T
from fastkernels.distributions.columnwise import ColumnwiseFamily, weighted_moments

_FEWEST_DOFS, _FIRST_DOFS, _MOST_DOFS = 0.5, 6.0, 1e4
_FURTHEST = 3.0  # times the range of most values; a start takes no row to be further


class StudentT(ColumnwiseFamily):
    """Independent Student's t distributions, one in each column.

    Parameters
    ----------
    locations, scales : array-like of shape (n_components, n_features), optional
    dofs : array-like of shape (n_components, n_features), optional
        Degrees of freedom. Fitted ones lie from 0.5 to 10,000, which is as good as normal.
    """

    parameters = ("locations", "scales", "dofs")
    ranges: ClassVar = {"locations": "real", "scales": "positive", "dofs": "positive"}
    code = STUDENT_T

    def __init__(self, *, locations: Any = None, scales: Any = None, dofs: Any = None) -> None:
        self.locations = locations
        self.scales = scales
        self.dofs = dofs

    def cdf(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (stdtr(self.dofs, (X[:, None] - self.locations) / self.scales),) * 2

    def draws(self, rng: np.random.Generator, *parameters: np.ndarray) -> np.ndarray:
        locations, scales, dofs = parameters
        return locations + scales * rng.standard_t(dofs)

    def expected_values(self) -> np.ndarray:
        """The locations, even where the tails are too heavy for a mean."""
        return self.locations

    def limits(self, smooths: bool) -> list[tuple[Any, Any]]:
        return [
            (-np.inf, np.inf),
            (np.sqrt(self.detail.floors), np.inf),
            (_FEWEST_DOFS, _MOST_DOFS),
        ]

    def coordinates(self, X: np.ndarray) -> np.ndarray:
        return ((X - self.detail.middles) / self.detail.ranges).clip(-_FURTHEST, _FURTHEST)

    def normal_scores(self, X: np.ndarray) -> np.ndarray:
        """Wallace's (1959) approximation."""
        z, dofs = (X - self.locations[:, None]) / self.scales[:, None], self.dofs[:, None]
        return np.copysign(np.sqrt(dofs * np.log1p(z * z / dofs)), z)

    def guess(self, X: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        means, variances = weighted_moments(self.coordinates(X), weights)
        floors, _, middles, ranges = self.detail
        variances *= ranges**2 * (1 - 2 / _FIRST_DOFS)
        scales = np.sqrt(variances + 2 * floors)
        return [middles + ranges * means, scales, np.full(means.shape, _FIRST_DOFS)]

    def units(self) -> list[Any]:
        # Many degrees of freedom may change greatly and to no effect, so the scales speak for them.
        return [2 * self.scales, 1.5 * self.scales, 100 * _MOST_DOFS]

    def variances(self) -> tuple[np.ndarray, np.ndarray]:
        return self.scales**2, self.detail.floors

    def traits(self) -> np.ndarray:
        pooled = np.sqrt(np.mean(self.scales**2, axis=0))
        return np.hstack([self.locations / pooled, np.log(self.scales / pooled + 0.03) * 2**0.5])
