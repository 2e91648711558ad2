"""Long tables: an id on each row says which sequence it belongs to."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fastkernels.engine.gate import is_pandas, unmasked
from fastkernels.engine.targets import check_weights


class Grouping(NamedTuple):
    """Sequences in the order in which their ids first appear."""

    bounds: np.ndarray
    order: np.ndarray | None = None  # each step's row in the table, if the ids are interleaved
    ids: np.ndarray | None = None

    def steps(self, rows: np.ndarray) -> np.ndarray:
        """How far into its sequence each of these rows of the table comes."""
        places = rows if self.order is None else self.order.argsort()[rows]
        return places - self.bounds[self.bounds.searchsorted(places, "right") - 1]


def is_name(groups: Any) -> bool:
    return isinstance(groups, str | Integral)


def has_column(X: Any, name: Any) -> bool:
    """Whether a frame has such a column, or level of its index."""
    levels = X.index.names if is_pandas(X, "DataFrame") or is_pandas(X, "Series") else ()
    return name in levels or name in getattr(X, "columns", ())


def group_rows(X: Any, groups: Any) -> tuple[Any, Grouping]:
    """X without its column of ids, and its sequences. `groups` is a name, or an id for each row."""
    from pandas import factorize

    if is_name(groups):
        if not has_column(X, groups):
            raise ValueError(f"groups is {groups!r}, but X has no such column.")
        if groups not in getattr(X, "columns", ()):
            groups = X.index.get_level_values(groups)
        else:
            X, groups = X.drop(columns=groups) if hasattr(X, "index") else X.drop(groups), X[groups]
    ids = groups if hasattr(groups, "factorize") else as_labels(groups)
    if ids.shape != (len(X),):
        raise ValueError(f"groups must have an id for each of the {len(X)} rows of one table X.")
    numbers, ids = factorize(ids)
    if numbers.min(initial=0) < 0:
        raise ValueError(f"groups has no id in row {numbers.argmin()}.")
    bounds, order = np.append(0, np.bincount(numbers).cumsum()), None
    if (numbers[1:] < numbers[:-1]).any():
        order = numbers.astype(np.min_scalar_type(len(ids))).argsort(kind="stable")
    return X, Grouping(bounds, order, np.asarray(ids))


def as_labels(values: Any) -> np.ndarray:
    """An array in which numbers and gaps have not been turned into text."""
    array = np.asarray(values := unmasked(values))
    is_mangled = array.dtype.kind in "US" and isinstance(values, list | tuple)
    return np.asarray(values, object) if is_mangled else array


def sequence_weights(sample_weight: Any, grouping: Grouping) -> np.ndarray | None:
    """A weight for each sequence. Where they have ids, a dict or a Series is read by id."""
    n_sequences, ids = len(grouping.bounds) - 1, grouping.ids
    if ids is not None and (
        isinstance(sample_weight, Mapping) or is_pandas(sample_weight, "Series")
    ):
        if absent := [name for name in ids.tolist() if name not in sample_weight]:
            raise ValueError(f"sample_weight has no entry for the id {absent[0]!r}.")
        if len(sample_weight) != grouping.bounds[-1] or len(sample_weight) == n_sequences:
            sample_weight = [sample_weight[name] for name in ids.tolist()]
    if np.ndim(sample_weight) and len(sample_weight) != n_sequences:
        raise ValueError(
            f"sample_weight must have one weight for each of the {n_sequences} sequences, but has "
            f"{len(sample_weight)}."
        )
    return check_weights(sample_weight, n_sequences)
