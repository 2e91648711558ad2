"""What the trellis needs to know about a family of emissions."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from fastkernels.engine.blocks import kernel_input
from fastkernels.trellis.chain import Chain

NO_SYMBOLS = kernel_input(np.empty(0, np.int64))


class Scaled(NamedTuple):
    """Likelihoods as plain numbers, for the rescaled recursions."""

    table: np.ndarray  # a row for each step or symbol, and one of ones after them
    lowest_log: float  # of any entry that is not truly zero
    log_peaks: np.ndarray | None = None  # what each step's row was divided by


class Evidence(NamedTuple):
    """The log-likelihoods of a block of steps under each state."""

    log_table: np.ndarray  # a row for each step; or for each symbol, and one of zeros after them
    symbols: np.ndarray = NO_SYMBOLS
    scaled: Scaled | None = None
    detail: Any = None  # whatever else the family wants back in `statistics`

    def by_step(self) -> np.ndarray:
        """One row for each step."""
        return self.log_table.take(self.symbols, axis=0) if len(self.symbols) else self.log_table


class Emissions(ABC):
    """The distributions of an observation in each state, ready for a pass.

    An instance never changes, may be used by several threads at once, and is pickled for Dask.

    Attributes
    ----------
    n_states : int
    n_features : int
        The columns of a row, which holds an observation and `lags` earlier ones.
    row_work : float
        Roughly the multiply-adds that one step costs, which sets the size of blocks.
    """

    n_states: int
    n_features: int = 1
    lags = 0
    row_work: float = 200
    has_symbols = False  # whether `evidence` is a table of symbols, and so costs no memory

    @abstractmethod
    def log_likelihoods(self, X: np.ndarray) -> np.ndarray:
        """log p(X[t] | state) as steps × states. A missing value should add nothing."""

    def as_rows(self, X: np.ndarray) -> np.ndarray:
        """A block of the user's data in the form that the other methods get it."""
        return X

    def evidence(self, X: np.ndarray) -> Evidence:
        """`log_likelihoods` in the form that kernels take."""
        table = kernel_input(self.log_likelihoods(X), np.float64)
        if not table.max() < np.inf:
            raise ValueError("The log-likelihoods contain NaN or +inf. Use 0 for a missing step.")
        return Evidence(table)

    def quick_evidence(self, X: np.ndarray, for_statistics: bool) -> Evidence:
        """`evidence`, where a family may give `scaled` and leave the log table empty."""
        return self.evidence(X)

    def statistics(self, X: np.ndarray, posteriors: np.ndarray, evidence: Evidence, at: int) -> Any:
        """Sufficient statistics that add across blocks: arrays, or tuples or dicts of them.

        `evidence` may cover more steps than X, which begins at its step `at`.
        """
        raise NotImplementedError

    def draw(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One random observation for each of these states, as rows."""
        raise NotImplementedError

    def expectations(self) -> np.ndarray:
        """Each state's expected observation, as rows."""
        raise NotImplementedError

    def expected_under(self, probabilities: np.ndarray) -> np.ndarray:
        """The expected observation, for probabilities of the states along the last axis."""
        return probabilities @ self.expectations()


class Prepared(NamedTuple):
    """A model, ready for the recursions."""

    chain: Chain
    emissions: Emissions
