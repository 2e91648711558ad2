"""Counts that vary more than Poisson ones."""

from typing import Any, ClassVar

import numpy as np
from scipy.special import betaincc

from fastkernels.compiled.columnwise.counts import LARGEST_COUNT
from fastkernels.compiled.columnwise.layout import NEGATIVE_BINOMIAL
from fastkernels.distributions.columnwise import ColumnwiseFamily, weighted_moments
from fastkernels.distributions.poisson import Poisson, are_not_counts
from fastkernels.gaussians.soundness import Flaws

_UNSEEN_MEAN = 1e-10  # keeps every count possible in a component that has seen only zeros
_AS_POISSON = 1e-12  # a dispersion


class NegativeBinomial(ColumnwiseFamily):
    """Independent negative binomial counts, one in each column.

    Parameters
    ----------
    means, dispersions : array-like of shape (n_components, n_features), optional
        The variance is mean + dispersion × mean², so a dispersion of 0 gives Poisson counts.
        SciPy's `n` is 1 / dispersion, and its `p` is 1 / (1 + dispersion × mean).
    """

    parameters = ("means", "dispersions")
    ranges: ClassVar = {"means": "positive", "dispersions": "positive"}
    support = Poisson.support
    code, may_be_zero, n_collapsed = NEGATIVE_BINOMIAL, ("dispersions",), 0

    def __init__(self, *, means: Any = None, dispersions: Any = None) -> None:
        self.means = means
        self.dispersions = dispersions

    def outside_support(self, X: np.ndarray) -> np.ndarray:
        return are_not_counts(X) | (X > LARGEST_COUNT)

    def cdf(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        counts, dispersions = X[:, None].astype(np.float64), self.dispersions.clip(_AS_POISSON)
        odds = dispersions * self.means
        below, at_most = (
            betaincc(x, 1 / dispersions, odds / (1 + odds)) for x in (counts, counts + 1)
        )
        return np.where(counts == 0, 0, below), at_most

    def draws(self, rng: np.random.Generator, *parameters: np.ndarray) -> np.ndarray:
        means, dispersions = parameters[0], parameters[1].clip(_AS_POISSON)
        return rng.poisson(rng.standard_gamma(1 / dispersions) * dispersions * means)

    def expected_values(self) -> np.ndarray:
        return self.means

    @property
    def row_work(self) -> float:
        return super().row_work + 80 * (1 + self.n_components) * self.n_features

    def limits(self, smooths: bool) -> list[tuple[Any, Any]]:
        return [(_UNSEEN_MEAN, np.inf), (0, 1e6)]

    def coordinates(self, X: np.ndarray) -> np.ndarray:
        """Cube roots, as for the gamma distribution that large counts approach."""
        return np.cbrt(X + 0.5)

    def guess(self, X: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        means, variances = weighted_moments(X, weights)
        means = means.clip(_UNSEEN_MEAN)
        return [means, ((variances - means) / means**2).clip(0.01 / (1 + means), 10)]

    def units(self) -> list[Any]:
        deviations = np.sqrt(self.means + self.dispersions * self.means**2 + 0.1)
        return [2 * deviations, 3 * (self.dispersions + 1 / (1 + self.means))]

    def flaws(self, counts: np.ndarray) -> Flaws:
        """Probabilities are bounded, so there is nothing to gain by collapsing."""
        return Flaws(*np.zeros((2, len(counts)), bool))

    def traits(self) -> np.ndarray:
        pooled = self.dispersions.mean(axis=0) + _AS_POISSON
        of_means = 2 * np.arcsinh(np.sqrt(pooled * self.means)) / np.sqrt(pooled)  # of unit noise
        excess = np.log1p(self.dispersions * self.means) - np.log1p(pooled * self.means)
        return np.hstack([of_means, excess * 0.5**0.5])
