"""Independent Poisson counts."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import pdtr

from fastkernels.compiled.columnwise.layout import POISSON
from fastkernels.compiled.em.chain import ChainInTraining
from fastkernels.compiled.em.poisson import (
    Rates,
    iterate_poisson_hmm,
    poisson_logs,
    poisson_sums,
    update_rates,
)
from fastkernels.compiled.trellis.sampling import LARGEST_INVERTED_RATE, draw_counts
from fastkernels.distributions.base import CompiledLoop, Distribution, TrainingData
from fastkernels.distributions.dirichlet import UNSEEN_COUNT
from fastkernels.distributions.sample import Sample
from fastkernels.distributions.slots import Slots, slot_bounds
from fastkernels.engine.checks import check_prior, check_shape
from fastkernels.engine.em import Parameter
from fastkernels.engine.rows import row_major
from fastkernels.trellis.chain import log_of
from fastkernels.trellis.emissions import Emissions, Evidence


def are_not_counts(X: np.ndarray) -> np.ndarray:
    return (X < 0) | (np.inf == X) | (np.floor(X) < X) if X.dtype.kind == "f" else X < 0


def check_counts(X: np.ndarray) -> np.ndarray:
    if (is_wrong := are_not_counts(X)).any():
        raise ValueError(
            f"X contains {X[is_wrong][0]}, but counts must be whole numbers from 0 up, or NaN."
        )
    return X


class PoissonEmissions(Emissions):
    def __init__(self, rates: np.ndarray) -> None:
        self.rates, (self.n_states, self.n_features) = rates.T.copy(), rates.shape
        self.log_rates = log_of(self.rates)
        self._has_large_rates = rates.max() > LARGEST_INVERTED_RATE
        self.row_work = (40 + 3 * self.n_states) * self.n_features + 30 * self.n_states

    def as_rows(self, X: np.ndarray) -> np.ndarray:
        return row_major(X, np.float64)

    def log_likelihoods(self, X: np.ndarray) -> np.ndarray:
        table = np.empty((len(X), self.n_states))
        if not poisson_logs(X, self.rates, self.log_rates, table):
            check_counts(X)
        return table

    def statistics(self, X: np.ndarray, posteriors: np.ndarray, evidence: Evidence, at: int) -> Any:
        poisson_sums(X, posteriors, sums := np.empty((2, *self.rates.shape)))
        return sums

    def draw(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        rates = self.expectations().take(states, axis=0)
        counts = np.empty(rates.shape, np.int64)
        draw_counts(rates.ravel(), rng.random(rates.size), counts.ravel())
        if self._has_large_rates:
            large = rates > LARGEST_INVERTED_RATE
            counts[large] = rng.poisson(rates[large])
        return counts

    def expectations(self) -> np.ndarray:
        return self.rates.T


class Poisson(Distribution):
    """Independent Poisson counts, one in each column.

    Parameters
    ----------
    prior, prior_weight : float or array-like, optional
        A rate is (prior + n × the component's mean count) / (prior_weight + n), for n rows in all.
    rates : array-like of shape (n_components, n_features), optional
    """

    parameters = ("rates",)
    ranges: ClassVar = {"rates": "positive"}
    support = "whole numbers from 0 up"
    counts_suffice = True

    def __init__(
        self, *, prior: ArrayLike | None = None, prior_weight: ArrayLike = 0.0, rates: Any = None
    ) -> None:
        self.prior = prior
        self.prior_weight = prior_weight
        self.rates = rates

    def outside_support(self, X: np.ndarray) -> np.ndarray:
        return are_not_counts(X)

    def cdf(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        counts = X[:, None].astype(np.float64)
        return np.where(counts == 0, 0, pdtr(counts - 1, self.rates)), pdtr(counts, self.rates)

    def sized(self, n_components: int) -> Self:
        twin = self.replace(n_components=n_components)
        if self.rates is not None:
            given = np.atleast_2d(self.rates) if n_components == 1 else self.rates
            twin.rates = check_shape(self._named("rates"), given, (n_components, None)).copy()
            twin.n_features = twin.rates.shape[1]
            if twin.rates.min() < 0:
                raise ValueError(f"{self._named('rates')} must not be negative.")
        return twin

    def adapt_to(self, data: TrainingData, smooths: bool) -> None:
        self._check_width(None if self.rates is None else self.n_features, data)
        shape, self._priors = (self.n_components, self.n_features), []
        for name in ("prior", "prior_weight"):
            prior = check_prior(self._named(name), getattr(self, name), shape, 0)
            self._priors.append(np.full(shape, 0.0 if prior is None else prior))
        self._floor = (smooths and self.prior is None) * UNSEEN_COUNT * shape[0] / data.n_rows
        self._is_trained = ~self.frozen.get("rates", np.zeros(self.n_components, bool))

    def coordinates(self, X: np.ndarray) -> np.ndarray:
        """Square roots, whose noise is the same at every rate."""
        return np.sqrt(check_counts(X))

    def fitted_to(self, sample: Sample, weights: np.ndarray, rng: np.random.Generator) -> Self:
        sums = np.empty((2, self.n_features, self.n_components))
        poisson_sums(row_major(sample.X, np.float64), weights, sums)
        return self.replace(rates=((sums[1] + 0.1) / (sums[0] + 0.1)).T.copy())

    def loosened(self) -> Self:
        return self.replace(rates=np.maximum(self.rates, 0 if self.frozen else 1e-6))

    def traits(self) -> np.ndarray:
        return np.sqrt(self.rates)

    def emissions(self) -> Emissions:
        return PoissonEmissions(self.rates)

    @property
    def _trainable(self) -> Rates:
        prior, weight = self._priors
        return Rates(self.rates, prior, weight, float(self._floor), self._is_trained)

    def update(self, emissions: Any, statistics: np.ndarray) -> None:
        update_rates(self._trainable, statistics)

    def hmm_loop(self, X: np.ndarray, chain: ChainInTraining) -> CompiledLoop:
        return partial(iterate_poisson_hmm, row_major(X, np.float64), chain, self._trainable)

    def slots(self) -> Slots | None:
        if any(map(np.any, self._priors)):
            return None
        bounds = slot_bounds([self.rates], [(self._floor, np.inf)], [self.frozen.get("rates")])
        return Slots(POISSON, self.trained(), bounds, np.zeros(self.n_features))

    def trained(self) -> list[Parameter]:
        return [Parameter(self.rates, np.sqrt(self.rates + 1), is_positive=True)]

    def project(self, strictly: bool) -> bool:
        if strictly:
            np.maximum(self.rates, self._floor * self._is_trained[:, None], out=self.rates)
        return True
