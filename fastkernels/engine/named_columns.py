"""A user's table, read a column at a time, so that errors can name the column and the row."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from fastkernels.engine.gate import is_pandas, refuse_unread
from fastkernels.engine.labels import as_labels


class BadValueError(ValueError):
    """It names a column and a row."""


class OneRow:
    """A dict or a Series as a table. A DataFrame would take longer to build than to filter."""

    def __init__(self, values: Any) -> None:
        self.values = dict(values.items())
        self.columns = list(self.values)

    def __len__(self) -> int:
        return 1

    def __getitem__(self, name: Any) -> np.ndarray:
        value = self.values[name]
        return np.array([value]) if isinstance(value, Real) else np.fromiter([value], object)


def is_by_name(X: Any) -> bool:
    """Whether X has named columns and is no frame: a dict of them, or a structured array."""
    return isinstance(X, Mapping) or (isinstance(X, np.ndarray) and X.dtype.names is not None)


def as_table(X: Any) -> Any:
    """A frame, or a 2-D array whose columns are named by number. Text is a column of letters."""
    refuse_unread(X)
    if hasattr(X, "columns"):
        return X
    if hasattr(X, "to_frame"):
        return X.to_frame()
    if is_by_name(X):
        from pandas import DataFrame

        return DataFrame(X)
    table = np.array([X]).view("U1") if isinstance(X, str) else as_labels(X)
    if table.ndim not in (1, 2):
        raise ValueError(f"X must be a table or a column, not {type(X).__name__} {table.shape}.")
    return table[:, None] if table.ndim == 1 else table


def column_names(table: Any) -> list[Any]:
    return list(range(table.shape[1]) if isinstance(table, np.ndarray) else table.columns)


def check_has_columns(table: Any, wanted: Sequence[Any]) -> None:
    names = column_names(table)
    known = set(names)
    for name in wanted:
        if name not in known:
            remedy = " Pass a DataFrame." * (isinstance(table, np.ndarray) and type(name) is str)
            raise ValueError(f"X has no column {name!r}; its columns are {names[:20]}.{remedy}")
        if len(known) < len(names) and names.count(name) > 1:
            raise ValueError(f"X has {names.count(name)} columns named {name!r}.")


class NamedColumns:
    """Some rows of a table, which begin at its row `first`."""

    def __init__(self, table: Any, first: int = 0) -> None:
        self.table, self.first = table, first

    def column(self, name: Any) -> Any:
        """As an array or a pandas Series."""
        if isinstance(self.table, np.ndarray):
            return self.table[:, name]
        return column if is_pandas(column := self.table[name], "Series") else np.asarray(column)

    def numbers(self, names: Sequence[Any]) -> np.ndarray:
        """Rows × names, with NaN for gaps. A numeric array is copied only if it must be."""
        table = self.table
        if isinstance(table, np.ndarray) and table.dtype.kind in "fiub":
            return table if list(names) == column_names(table) else table.take(names, axis=1)
        return np.array([self._numbers(name) for name in names]).T

    def _numbers(self, name: Any) -> np.ndarray:
        from pandas import Series, to_numeric

        column = self.column(name)
        if (values := np.asarray(column)).dtype.kind in "fiub":
            return values
        column, reason = Series(column), "but it must hold real numbers, and not dates or text"
        reason += ". Code a factor with pandas.get_dummies, or observe it with Categorical"
        is_given = column.notna().to_numpy()
        self.refuse(is_given & (values.dtype.kind in "mMc"), [name], reason)
        numbers = to_numeric(column.astype(object), "coerce").to_numpy(float, na_value=np.nan)
        self.refuse(is_given & np.isnan(numbers), [name], reason)
        return numbers

    def refuse(self, is_wrong: np.ndarray | None, names: Sequence[Any], reason: str) -> None:
        """Raise for the first value in a mask of rows × names, if it has one."""
        if is_wrong is None or not is_wrong.any():
            return
        row, place = divmod(int(is_wrong.argmax()), len(names))
        column, where = self.column(names[place]), f"row {self.first + row}"
        if is_pandas(column, "Series"):
            label = column.index[row : row + 1].tolist()[0]
            where += f" (index {label})" * (label != row)
        value = np.asarray(column)[row : row + 1].tolist()[0]
        raise BadValueError(f"Column {names[place]!r} of X has {value!r} in {where}, {reason}.")
