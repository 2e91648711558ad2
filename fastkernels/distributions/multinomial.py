"""Counts of trials among categories."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastkernels.compiled.em.chain import ChainInTraining
from fastkernels.compiled.em.multinomial import (
    iterate_multinomial_hmm,
    multinomial_logs,
    multinomial_sums,
)
from fastkernels.distributions.base import CompiledLoop, TrainingData
from fastkernels.distributions.dirichlet import ProbabilityRows, unseen_probability
from fastkernels.distributions.poisson import are_not_counts, check_counts
from fastkernels.distributions.sample import Sample
from fastkernels.engine.blas import small_algebra
from fastkernels.engine.checks import check_number, check_prior, check_probabilities, check_shape
from fastkernels.engine.rows import Block, row_major
from fastkernels.trellis.chain import log_of
from fastkernels.trellis.emissions import Emissions, Evidence

_FEW_TRIALS = 5  # with fewer, a row is more like a symbol than a measurement


class MultinomialEmissions(Emissions):
    def __init__(self, probabilities: np.ndarray, n_trials: Any, row_work: float) -> None:
        self.probabilities, self.n_trials = probabilities, n_trials
        self.n_states, self.n_features = probabilities.shape
        self.log_probabilities = log_of(probabilities.T.copy())
        self.row_work = row_work

    def as_rows(self, X: np.ndarray) -> np.ndarray:
        return row_major(X, np.float64)

    def log_likelihoods(self, X: np.ndarray) -> np.ndarray:
        table = np.empty((len(X), self.n_states))
        if not multinomial_logs(X, self.log_probabilities, table):
            check_counts(X)
        return table

    def statistics(self, X: np.ndarray, posteriors: np.ndarray, evidence: Evidence, at: int) -> Any:
        multinomial_sums(X, posteriors, counts := np.empty(self.probabilities.shape))
        return counts

    def draw(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        shares = self.probabilities / self.probabilities.sum(axis=1, keepdims=True)
        return rng.multinomial(self._one_total(), shares.take(states, axis=0))

    def expectations(self) -> np.ndarray:
        return self._one_total() * self.probabilities

    def _one_total(self) -> int:
        if self.n_trials is None or len(totals := np.unique(self.n_trials)) != 1:
            raise ValueError("To sample or forecast counts, set n_trials to a single number.")
        return int(totals[0])


class Multinomial(ProbabilityRows):
    """How many of a row's trials fell in each category, with a column for each category.

    A row with a gap has no known total, and so is missing as a whole.

    Parameters
    ----------
    n_trials : int or array-like of shape (n_rows,), optional
        What the training rows must add up to, and what drawn rows do. By default rows may have
        any totals, and a fit sets it if they all have the same.
    prior : float or array-like, optional
        A Dirichlet prior. A value of 1 + c adds a pseudocount of c.
    probabilities : array-like of shape (n_components, n_features), optional
    """

    support = "whole numbers from 0 up"
    _most_trials = np.inf

    def __init__(
        self, n_trials: Any = None, *, prior: ArrayLike | None = None, probabilities: Any = None
    ) -> None:
        self.n_trials = n_trials
        self.prior = prior
        self.probabilities = probabilities

    def outside_support(self, X: np.ndarray) -> np.ndarray:
        return are_not_counts(X)

    def cdf(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Given its row's total, each count is binomial."""
        from scipy.stats import binom

        counts = binom(X.sum(axis=1)[:, None, None], self.probabilities)
        return counts.cdf(X[:, None] - 1), counts.cdf(X[:, None])

    def sized(self, n_components: int) -> Self:
        twin = self.replace(n_components=n_components)
        if np.iterable(self.n_trials):
            twin.n_trials = check_shape("n_trials", self.n_trials, (None,))
        elif self.n_trials is not None:
            check_number("n_trials", self.n_trials, whole=True)
        if (given := self.probabilities) is not None:
            given, name = np.atleast_2d(given), self._named("probabilities")
            twin.probabilities = check_probabilities(name, given, (n_components, None))
            twin.n_features = twin.probabilities.shape[1]
        return twin

    def adapt_to(self, data: TrainingData, smooths: bool) -> None:
        self._check_width(None if self.probabilities is None else self.n_features, data)
        n, d = self.n_components, self.n_features
        if d == 1:
            raise ValueError(
                "Multinomial counts need a column for each category, and X has 1 feature. For a "
                "column of symbols, use CategoricalHMM or Categorical."
            )
        self.prior = check_prior(self._named("prior"), self.prior, (n, d), 0)
        self._most_trials = most = self._settle_trials(data)
        self.looks_gaussian = most >= _FEW_TRIALS
        self._floor = smooths * unseen_probability(max(most, 1) * data.n_rows / n, d)

    def _settle_trials(self, data: TrainingData) -> float:
        """Check `n_trials` against the rows' totals, or learn it. Returns the largest total."""
        by_row = isinstance(self.n_trials, np.ndarray)
        totals = data.rows.total(partial(_totals, by_row), 4 * data.n_features)
        if by_row and len(self.n_trials) != len(totals):
            raise ValueError(f"n_trials has {len(self.n_trials)} values for {len(totals)} rows.")
        known = {total for total in totals if 0 <= total < np.inf}  # a pass names any other fault
        if self.n_trials is None:
            self.n_trials = np.int64(*known) if len(known) == 1 else None
        elif np.count_nonzero(is_wrong := abs(np.subtract(totals, self.n_trials)) > 0):
            raise ValueError(
                "Each row's counts must add up to n_trials, but a row of X adds up to "
                f"{totals[is_wrong.argmax()]:g}. Leave n_trials as None to allow any totals."
            )
        return max(known, default=0)

    def started(self, sample: Sample, rng: np.random.Generator) -> tuple[Self, np.ndarray]:
        """A trial or two cannot show which categories go together, but the next step's can."""
        if not self.looks_gaussian and sample.following is not None and sample.known is None:
            sample = sample._replace(X=sample.X + np.nan_to_num(sample.following))
        return super().started(sample, rng)

    def coordinates(self, X: np.ndarray) -> np.ndarray:
        """The first axes of a correspondence analysis, along which the components differ.

        In a short row over many categories, each count by itself is mostly noise.
        """
        from sklearn.utils.extmath import randomized_svd

        counts = np.where(np.isnan(check_counts(X)).any(axis=1, keepdims=True), 0.0, X)
        totals, overall = counts.sum(axis=1, keepdims=True), counts.sum(axis=0) + 1
        overall /= overall.sum()
        residuals = (counts - totals * overall) / np.sqrt(np.maximum(totals, 1) * overall)
        n_axes = max(min(self.n_components, self.n_features) - 1, 1)
        with small_algebra(max(n_axes, 50)):  # tall products, on one thread
            axes = randomized_svd(residuals, n_axes, n_iter=4, random_state=0)[2]
            return residuals @ axes.T / np.sqrt(np.maximum(totals, 1))

    def fitted_to(self, sample: Sample, weights: np.ndarray, rng: np.random.Generator) -> Self:
        counts = np.empty((self.n_components, self.n_features))
        multinomial_sums(row_major(sample.X, np.float64), weights, counts)
        overall = counts.sum(axis=0) + 1
        counts += (1 + 0.02 * counts.sum(axis=1, keepdims=True)) * overall / overall.sum()
        return self.replace(probabilities=counts / counts.sum(axis=1, keepdims=True))

    @property
    def row_work(self) -> float:
        n, d = self.n_components, self.n_features
        return 10 * d + (20 + 2 * n) * min(d, self._most_trials) + 30 * n

    def emissions(self) -> Emissions:
        return MultinomialEmissions(self.probabilities, self.n_trials, self.row_work)

    def hmm_loop(self, X: np.ndarray, chain: ChainInTraining) -> CompiledLoop:
        return partial(iterate_multinomial_hmm, row_major(X, np.float64), chain, self._table)

    def learned(self) -> dict[str, Any]:
        return super().learned() | {"n_trials": self.n_trials}


def _totals(by_row: bool, block: Block) -> list[float]:
    """Each row's total, or only the smallest and the largest."""
    totals = np.einsum("nd->n", block.X, dtype=np.float64)
    return totals.tolist() if by_row else [np.fmin.reduce(totals), np.fmax.reduce(totals)]
