"""Long tables: an id on each row says which sequence it belongs to."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastkernels.engine.gate import is_pandas
from fastkernels.engine.labels import as_labels
from fastkernels.engine.named_columns import as_table
from fastkernels.engine.side_columns import has_column, id_names, side_column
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

    @property
    def rows(self) -> np.ndarray:
        """Each step's row in the table."""
        return np.arange(self.bounds[-1]) if self.order is None else self.order


def group_rows(columns: list[Any], n_rows: int) -> Grouping:
    """The sequences that some columns of ids make. Several columns give tuples as ids."""
    numbered = [_numbered(column, n_rows) for column in columns]
    numbers, ids = numbered[0]
    if len(numbered) > 1:
        of_rows, distinct = zip(*numbered, strict=True)
        shape = list(map(len, distinct))
        numbers, found = _numbered(np.ravel_multi_index(of_rows, shape), n_rows)
        parts = map(np.take, distinct, np.unravel_index(found, shape))
        ids = np.fromiter(zip(*map(np.ndarray.tolist, parts), strict=True), object, len(found))
    bounds, order = np.append(0, np.bincount(numbers).cumsum()), None
    if (numbers[1:] < numbers[:-1]).any():
        order = numbers.astype(np.min_scalar_type(len(ids))).argsort(kind="stable")
    return Grouping(bounds, order, ids)


def _numbered(column: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place among the distinct ids, and those ids."""
    from pandas import Index, factorize

    column = column if hasattr(column, "factorize") else as_labels(column)
    if column.shape != (n_rows,):
        raise ValueError(
            f"groups must name columns of X, or have an id for each of the {n_rows} rows of one "
            "table X."
        )
    numbers, ids = factorize(column)
    if numbers.min(initial=0) < 0:
        raise ValueError(f"groups has no id in row {numbers.argmin()}.")
    is_time = ids.dtype.kind in "mM"  # NumPy would list nanoseconds as bare numbers
    return numbers, np.asarray(Index(ids).astype(object) if is_time else ids)


def matched_by_id(future: Any, n_steps: int, X: Any, groups: Any) -> Any:
    """A table's rows for each of X's sequences in turn, if it has their ids and is not for all."""
    names = id_names(X, groups)
    if names and isinstance(future, Mapping) and names[0] in future:
        future = as_table(future)
    if not names or not all(has_column(future, name) for name in names):
        return future
    own, wanted = _rows_by_id(future, names), _rows_by_id(X, names)
    if len(own) == 1 and len(future) == n_steps:
        return future
    for name in wanted:
        if (count := len(own.get(name, ()))) != n_steps:
            raise ValueError(f"covariates has {count} row(s) for the id {name!r}, not {n_steps}.")
    rows = np.concatenate([own[name] for name in wanted])
    return future.iloc[rows] if is_pandas(future, "DataFrame") else future[rows]


def _rows_by_id(X: Any, names: tuple) -> dict[Any, np.ndarray]:
    found: Any = group_rows([side_column(X, name, "groups") for name in names], len(X))
    return dict(zip(found.ids.tolist(), np.split(found.rows, found.bounds[1:-1]), strict=True))


def sequence_weights(sample_weight: Any, grouping: Grouping) -> np.ndarray | None:
    """A weight for each sequence, from as many weights, from each row's, or by id."""
    n_sequences, n_rows = len(grouping.bounds) - 1, grouping.bounds[-1]
    is_series = is_pandas(sample_weight, "Series")
    is_by_id = isinstance(sample_weight, Mapping) or (
        is_series and not n_sequences < len(sample_weight) == n_rows
    )
    if is_by_id and grouping.ids is not None:
        ids, by_id = grouping.ids.tolist(), dict(sample_weight.items())
        if absent := [name for name in ids if name not in by_id]:
            raise ValueError(f"sample_weight has no entry for the id {absent[0]!r}.")
        sample_weight = [by_id[name] for name in ids]
    if not np.ndim(sample_weight) or len(sample_weight) == n_sequences:
        return check_weights(sample_weight, n_sequences)
    wanted = f"sample_weight must have one weight for each of the {n_sequences} sequences"
    if len(sample_weight) != n_rows:
        raise ValueError(f"{wanted}, but has {len(sample_weight)}.")
    of_steps = check_weights(sample_weight, n_rows)[rows := grouping.rows]
    weights = of_steps[grouping.bounds[:-1]]
    if (differs := of_steps != weights.repeat(np.diff(grouping.bounds))).any():
        raise ValueError(f"{wanted}, but changes within one, in row {rows[differs.argmax()]}.")
    return weights
