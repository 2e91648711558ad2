"""Sequences laid end to end, as kernels and fits take them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastkernels.engine.blocks import Data
from fastkernels.engine.copies import Replaceable
from fastkernels.engine.gate import Header
from fastkernels.engine.rows import LARGEST_COPY_BYTES

UNKNOWN = -1


class Joined:
    """Large arrays that read as one, so that memory maps are never copied whole."""

    def __init__(self, arrays: list[np.ndarray], bounds: np.ndarray) -> None:
        self.arrays, self.bounds = arrays, bounds
        self.shape = (int(bounds[-1]), arrays[0].shape[1])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, stride = rows.indices(len(self))
        first, last = self.bounds.searchsorted([start, stop - 1], "right") - 1
        parts = []
        for array, bound in zip(self.arrays[first : last + 1], self.bounds[first:], strict=False):
            skipped = start - bound if start >= bound else (start - bound) % stride
            parts.append(array[skipped : stop - bound : stride])
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


class Lagged:
    """Observations that each go on with those before them, or NaN before their sequence began.

    The last `n_covariates` columns of X follow them, as they are.
    """

    def __init__(self, X: Any, bounds: np.ndarray, lags: int, n_covariates: int = 0) -> None:
        self.X, self.bounds, self.lags, self.n_features = X, bounds, lags, X.shape[1] - n_covariates
        self.shape = (len(X), (1 + lags) * self.n_features + n_covariates)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> np.ndarray:
        (start, stop, _), d = rows.indices(len(self)), self.n_features
        first, steps = max(start - self.lags, 0), np.arange(start, stop)
        wanted, X = steps[:, None] - np.arange(1 + self.lags), self.X[first:stop]
        lagged = np.asarray(X[:, :d], np.float64).take(wanted - first, 0, mode="clip")
        lagged[wanted < self.bounds[self.bounds.searchsorted(steps, "right") - 1, None]] = np.nan
        return np.hstack([lagged.reshape(len(steps), -1), X[start - first :, d:]])


class Sequences(Replaceable):
    """Sequences that this process can address. As `Data`, they are a single block.

    Sequence s is the rows bounds[s]:bounds[s + 1] of X, and `states` may label each row. X is an
    array, or gives one for a slice of rows.
    """

    n_features: int | None = None  # of an observation, if lags or covariates follow it in X
    weights: np.ndarray | None = None  # one for each sequence
    covariates: Any = None  # of the transitions, for each row; NaN only where a sequence begins
    ends: np.ndarray | None = None  # a mask of the states in which a sequence may end
    order: np.ndarray | None = None  # each row's place in the user's table, if ids were mixed
    ids: np.ndarray | None = None  # each sequence's, if they came as groups

    def __init__(
        self,
        X: Any,
        bounds: np.ndarray,
        states: np.ndarray | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.X, self.bounds, self.states, self.n_jobs = X, bounds, states, n_jobs
        self.header: Header | None = None  # of a part that was checked away from its estimator

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def total(
        self,
        statistics: Callable[["Sequences"], Any],
        row_work: float = 0,
        finish: Callable[[Any], Any] | None = None,
    ) -> Any:
        """See `Data.total`."""
        result = statistics(self) if len(self) else None
        return finish(result) if finish else result

    def beginning_in(self, first: int, last: int) -> slice:
        """The entries of `bounds` that lie in first:last."""
        return slice(*self.bounds.searchsorted((first, last)).tolist())

    def select(self, chosen: np.ndarray) -> "Sequences":
        """The sequences for which `chosen` is true."""
        if not chosen.any():
            return Sequences(np.empty((0, 0)), np.zeros(1, np.int64))
        starts, stops = self.bounds[:-1][chosen], self.bounds[1:][chosen]
        spans = list(map(slice, starts.tolist(), stops.tolist()))
        X, bounds = end_to_end([self.X[span] for span in spans], len(self.X))
        twin = self.replace(X=X, bounds=bounds, order=None)
        for name in ("states", "covariates"):
            if (values := getattr(self, name)) is not None:
                setattr(twin, name, np.concatenate([values[span] for span in spans]))
        for name in ("weights", "ids"):
            if (values := getattr(self, name)) is not None:
                setattr(twin, name, values[chosen])
        return twin

    def weighted(self, weights: np.ndarray | None) -> "Sequences":
        """With these weights, and without the sequences that have none."""
        if weights is None:
            return self
        twin = self.replace(weights=weights)
        return twin if weights.all() else twin.select(weights > 0)

    def lagged(self, lags: int, n_covariates: int = 0) -> "Sequences":
        """The same sequences, for a distribution that sees so many earlier steps."""
        n_features = self.X.shape[1] - n_covariates
        X = Lagged(self.X, self.bounds, lags, n_covariates) if lags else self.X
        is_small = 8 * len(X) * X.shape[1] <= LARGEST_COPY_BYTES
        return self.replace(X=X[:] if is_small else X, n_features=n_features)

    def as_given(self, values: np.ndarray) -> np.ndarray:
        """Values for each step, in the order of the user's rows."""
        if self.order is None:
            return values
        placed = np.empty_like(values)
        placed[self.order] = values
        return placed

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """Values for each row, as one array for each sequence."""
        return np.split(values, self.bounds[1:-1])


class DataSize(NamedTuple):
    """How much there is of some sequences."""

    n_sequences: int
    n_steps: int
    n_labelled: int  # steps whose state is known
    n_features: int

    @classmethod
    def of(cls, data: Data) -> "DataSize":
        if (totals := data.total(_count, 0)) is None:
            raise ValueError("X holds no sequences.")
        n_sequences, n_steps, n_labelled, widths = totals
        if len(set(widths)) > 1:
            raise ValueError(f"The sequences differ in their columns: {sorted(set(widths))}.")
        return cls(n_sequences, n_steps, n_labelled, widths[0])


def _count(part: Sequences) -> tuple[int, int, int, list[int]]:
    labelled = 0 if part.states is None else int(np.count_nonzero(part.states != UNKNOWN))
    return len(part), len(part.X), labelled, [part.n_features or part.X.shape[1]]


def end_to_end(arrays: list[np.ndarray], rows_in_all: int = 0) -> tuple[Any, np.ndarray]:
    """The rows of some arrays as one, and their bounds."""
    bounds = np.cumsum([0, *map(len, arrays)])
    if 8 * max(bounds[-1], rows_in_all) * arrays[0].shape[1] > LARGEST_COPY_BYTES:
        return Joined(arrays, bounds), bounds
    return np.concatenate(arrays), bounds
