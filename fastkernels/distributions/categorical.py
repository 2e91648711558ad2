"""Symbols."""

import copy
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastkernels.compiled.columnwise.layout import CATEGORICAL
from fastkernels.compiled.em.categorical import iterate_categorical_hmm, tally
from fastkernels.compiled.em.chain import ChainInTraining
from fastkernels.compiled.trellis.sampling import draw_outcomes
from fastkernels.distributions.base import CompiledLoop, TrainingData
from fastkernels.distributions.dirichlet import ProbabilityRows, unseen_probability
from fastkernels.distributions.poisson import are_not_counts
from fastkernels.distributions.sample import Sample
from fastkernels.distributions.slots import Slots
from fastkernels.engine.blocks import Data, kernel_input
from fastkernels.engine.checks import check_number, check_prior, check_probabilities
from fastkernels.engine.memory import check_memory
from fastkernels.engine.rows import Block
from fastkernels.engine.sequences import UNKNOWN
from fastkernels.trellis.chain import log_of, lowest_finite
from fastkernels.trellis.emissions import Emissions, Evidence, Scaled

_MOST_SYMBOLS = 2**53
_MOST_INDICATORS = 24


def check_symbols(X: np.ndarray, n_symbols: int) -> np.ndarray:
    """The column of X as rows of a table. NaN becomes `n_symbols`, the row that adds nothing."""
    values = X[:, 0]
    if values.dtype.kind != "f":
        symbols = kernel_input(values, np.int64)
        # Read as unsigned, a negative symbol is too large as well.
        largest = symbols.view(np.uint64).max() if len(X) > 1 else symbols.item() % 2**64
        if largest < n_symbols:
            return symbols
    missing = values != values
    wrong = ~(missing | ((values >= 0) & (values < n_symbols) & (values == np.floor(values))))
    if wrong.any():
        known = f"to {n_symbols - 1}" if n_symbols < _MOST_SYMBOLS else "up"
        raise ValueError(
            f"X contains the symbol {values[wrong.argmax()]}, but symbols must be whole numbers "
            f"from 0 {known}, or NaN for a missing step."
        )
    return kernel_input(np.where(missing, np.int64(n_symbols), values), np.int64)


def count_symbols(rows: Data) -> int:
    """One more than the largest symbol."""
    return max(rows.total(_largest_symbol, 0)) + 1


def _largest_symbol(block: Block) -> list[int]:
    symbols = check_symbols(block.X, _MOST_SYMBOLS)
    return [int(symbols.max(where=symbols < _MOST_SYMBOLS, initial=0))]


class CategoricalEmissions(Emissions):
    row_work, has_symbols, _ignores_new_symbols = 20, True, False

    def __init__(self, probabilities: np.ndarray) -> None:
        self.probabilities, (self.n_states, self.n_symbols) = probabilities, probabilities.shape
        table = np.ones((self.n_symbols + 1, self.n_states))
        table[:-1] = probabilities.T
        self.log_table = kernel_input(log_of(table))
        self.plain_table = Scaled(table, lowest_finite(self.log_table))

    def log_likelihoods(self, X: np.ndarray) -> np.ndarray:
        return self.evidence(X).by_step()

    def ignoring_new_symbols(self) -> Self:
        """A copy for which a symbol beyond the last is a missing step."""
        twin = copy.copy(self)
        twin._ignores_new_symbols = True
        return twin

    def evidence(self, X: np.ndarray) -> Evidence:
        if self._ignores_new_symbols:
            symbols = kernel_input(np.minimum(check_symbols(X, _MOST_SYMBOLS), self.n_symbols))
            return Evidence(self.log_table, symbols, self.plain_table)
        return Evidence(self.log_table, check_symbols(X, self.n_symbols), self.plain_table)

    def statistics(self, X: np.ndarray, posteriors: np.ndarray, evidence: Evidence, at: int) -> Any:
        counts = np.empty(self.probabilities.shape)
        tally(evidence.symbols[at : at + len(X)], posteriors, counts)
        return counts

    def draw(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        symbols = np.empty(len(states), np.int64)
        draw_outcomes(self.probabilities.cumsum(axis=1), states, rng.random(len(states)), symbols)
        return symbols[:, None]

    def expectations(self) -> np.ndarray:
        return self.probabilities


class Categorical(ProbabilityRows):
    """Symbols in one column: 0, 1, ..., or labels of any type.

    Parameters
    ----------
    n_symbols : int, optional
        By default, one more than the largest in the training data.
    labels : array-like, optional
        Symbol i is labels[i]. By default, a model finds them in the training data.
    prior : float or array-like, optional
        A Dirichlet prior. A value of 1 + c adds a pseudocount of c.
    probabilities : array-like of shape (n_components, n_symbols), optional
    """

    row_work, looks_gaussian = 20, False
    labels: Any = None  # for models that were saved without them

    def __init__(
        self,
        n_symbols: int | None = None,
        *,
        labels: Any = None,
        prior: ArrayLike | None = None,
        probabilities: Any = None,
    ) -> None:
        self.n_symbols = n_symbols
        self.labels = labels
        self.prior = prior
        self.probabilities = probabilities

    @property
    def support(self) -> str:  # type: ignore[override]
        return f"whole numbers from 0 {f'to {n - 1}' if (n := self._count) else 'up'}"

    @property
    def _count(self) -> int | None:
        return self.n_symbols if self.probabilities is None else np.shape(self.probabilities)[-1]

    def outside_support(self, X: np.ndarray) -> np.ndarray:
        return are_not_counts(X) | ((self._count or _MOST_SYMBOLS) <= X)

    def cdf(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In the order of the symbols' numbers."""
        symbols = check_symbols(X, self.probabilities.shape[1])
        table = np.vstack([self.probabilities.T, np.full(len(self.probabilities), np.nan)])
        at_most = table.cumsum(axis=0)[symbols, :, None].clip(max=1)
        return (at_most - table[symbols, :, None]).clip(0), at_most

    def sized(self, n_components: int) -> Self:
        twin = self.replace(n_components=n_components)
        if self.n_symbols is not None:
            check_number(self._named("n_symbols"), self.n_symbols, 1, whole=True)
        if self.labels is not None:
            twin.n_symbols = len(self.labels)
            if len(set(self.labels)) < twin.n_symbols or self.n_symbols not in (
                None,
                twin.n_symbols,
            ):
                raise ValueError("labels must name each of the n_symbols symbols once.")
        if (given := self.probabilities) is not None:
            given = np.atleast_2d(given) if n_components == 1 else given
            shape = (n_components, twin.n_symbols)
            twin.probabilities = check_probabilities(self._named("probabilities"), given, shape)
            twin.n_symbols = twin.probabilities.shape[1]
        return twin

    def adapt_to(self, data: TrainingData, smooths: bool) -> None:
        if data.n_features != 1:
            raise ValueError(f"X has {data.n_features} features, but symbols go in one column.")
        n, self.n_symbols = self.n_components, self.n_symbols or count_symbols(data.rows)
        check_memory(128 * n * self.n_symbols, f"A model of {self.n_symbols} symbols")
        self.prior = check_prior(self._named("prior"), self.prior, (n, self.n_symbols), 0)
        self._floor = smooths * unseen_probability(data.n_rows / n, self.n_symbols)

    def started(self, sample: Sample, rng: np.random.Generator) -> tuple[Self, np.ndarray]:
        """The symbols' frequencies, within each state if it is known, or else shaken."""
        n, n_symbols = self.n_components, self.n_symbols or 0
        symbols = check_symbols(sample.X, n_symbols)
        known = np.full(len(symbols), UNKNOWN) if sample.known is None else sample.known
        overall = np.bincount(symbols, minlength=n_symbols)[:n_symbols] + 1.0
        counts, is_known = np.tile(overall / overall.sum(), (n, 1)), known != UNKNOWN
        if not is_known.all():
            counts *= 0.05 + rng.exponential(size=counts.shape)
        np.add.at(counts, (known[is_known], symbols[is_known]), 1)
        twin = self.replace(probabilities=counts / counts.sum(axis=1, keepdims=True))
        return twin, np.full(n, 1 / n)

    def coordinates(self, X: np.ndarray) -> np.ndarray:
        """An indicator for each symbol, or for each of a few groups of them."""
        symbols = check_symbols(X, self.n_symbols or 0)
        ranks = (-np.bincount(symbols)).argsort(kind="stable").argsort() % _MOST_INDICATORS
        return np.eye(ranks.max() + 1).take(ranks.take(symbols), axis=0)

    def fitted_to(self, sample: Sample, weights: np.ndarray, rng: np.random.Generator) -> Self:
        counts = np.empty((self.n_components, self.n_symbols or 0))
        tally(check_symbols(sample.X, counts.shape[1]), weights, counts)
        overall = counts.sum(axis=0) + 1
        counts += (1 + 0.02 * counts.sum(axis=1, keepdims=True)) * overall / overall.sum()
        return self.replace(probabilities=counts / counts.sum(axis=1, keepdims=True))

    def emissions(self) -> Emissions:
        return CategoricalEmissions(self.probabilities)

    def hmm_loop(self, X: np.ndarray, chain: ChainInTraining) -> CompiledLoop:
        symbols = check_symbols(X, self.probabilities.shape[1])
        return partial(iterate_categorical_hmm, symbols, chain, self._table)

    def slots(self) -> Slots | None:
        if self.prior is not None:
            return None
        values, is_frozen = self.probabilities, self.frozen.get("probabilities", False)
        bounds = np.array([np.minimum(values, self._floor), np.ones(values.shape)])
        bounds[0, is_frozen] = bounds[1, is_frozen] = values[is_frozen]
        return Slots(CATEGORICAL, self.trained(), bounds[:, :, None], np.zeros(1))
