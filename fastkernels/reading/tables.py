"""Answers as DataFrames."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import ndtri

from fastkernels.engine.checks import check_number
from fastkernels.engine.distributed import is_distributed
from fastkernels.engine.gate import is_pandas
from fastkernels.reading.errors import Likelihood, standard_errors
from fastkernels.reading.parameters import Listing

_NOTES = np.array(["", "not identified", "on a boundary", "frozen"])  # by `Status`


def check_local(X: Any, method: str) -> None:
    if is_distributed(X):
        raise ValueError(f"{method} takes data in memory or in a memory map, and not in Dask.")


def summary_table(
    likelihood: Likelihood, listings: Mapping[str, Listing], level: float, unit: str
) -> Any:
    """A row for each estimate. `unit` is "state" or "component"."""
    from pandas import DataFrame, concat

    from fastkernels.reading.summary import Summary

    check_number("level", level)
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, as 0.95 does; got {level!r}.")
    found = standard_errors(likelihood, {key: listing.chart for key, listing in listings.items()})
    tables = []
    for key, listing in listings.items():
        chart, (errors, statuses) = listing.chart, found[key]
        with np.errstate(all="ignore"):
            reach = np.multiply.outer(ndtri([(1 - level) / 2, (1 + level) / 2]), errors)
            lower, upper = chart.interval(reach)
        numbers = {"estimate": chart.value, "std_error": errors, "lower": lower, "upper": upper}
        table = DataFrame(listing.labels(), columns=["parameter", unit, "column", "term"])
        columns = {name: values.flat[chart.entries] for name, values in numbers.items()}
        note = _NOTES[statuses.flat[chart.entries]]
        tables.append(table.astype({unit: "Int64"}).assign(**columns, note=note))
    return Summary(concat([table for table in tables if len(table)], ignore_index=True))


def annotations(X: Any, labels: np.ndarray, probabilities: np.ndarray, unit: str) -> Any:
    from pandas import DataFrame

    columns = {f"p_{number}": column for number, column in enumerate(probabilities.T)}
    return DataFrame({unit: labels} | columns, index=_index_of(X, len(labels)))


def like_input(X: Any, values: np.ndarray, columns: list[Any]) -> Any:
    """An array for arrays, and a DataFrame for tables with named columns or rows."""
    from pandas import DataFrame

    if (index := _index_of(X, len(values))) is None and not hasattr(X, "columns"):
        return values
    return DataFrame(values, index, columns)


def _index_of(X: Any, n_rows: int) -> Any:
    """X's own, if any. That of a list of frames has each one's number as a first level."""
    from pandas import concat

    def has_index(table: Any) -> bool:
        return is_pandas(table, "DataFrame") or is_pandas(table, "Series")

    if has_index(X) and len(X) == n_rows:
        return X.index
    is_list = isinstance(X, list | tuple) or is_pandas(X, "Series")
    if is_list and all(map(has_index, X)) and sum(map(len, X)) == n_rows:
        indexes = [table.index.to_series() for table in X]
        return concat(indexes, keys=X.index if has_index(X) else range(len(X))).index
    return None
