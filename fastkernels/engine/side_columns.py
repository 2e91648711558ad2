"""Columns of a table that are no observations: ids, known states and weights."""

from collections.abc import Collection
from numbers import Integral
from typing import Any

import numpy as np

from fastkernels.engine.gate import is_pandas
from fastkernels.engine.named_columns import NamedColumns


def has_column(X: Any, name: Any) -> bool:
    """Whether a frame has such a column, or level of its index."""
    levels = X.index.names if is_pandas(X, "DataFrame") or is_pandas(X, "Series") else ()
    return name in levels or name in getattr(X, "columns", ())


def id_names(X: Any, groups: Any) -> tuple:
    """The columns that `groups` names, or the one of X that it is. Empty for other ids."""
    if isinstance(groups, str | Integral):
        return (groups,)
    if isinstance(groups, list | tuple):
        are_names = all(isinstance(name, str) and has_column(X, name) for name in groups)
        return tuple(groups) if are_names and len(set(groups)) == len(groups) else ()
    name = getattr(groups, "name", None)
    is_own = name in getattr(X, "columns", ()) and type(X[name]) is type(groups)
    return (name,) if is_own and X[name].equals(groups) else ()


def side_column(X: Any, name: Any, argument: str) -> Any:
    """As an array or a pandas Series or Index."""
    if not has_column(X, name):
        raise ValueError(f"{argument} is {name!r}, but X has no such column.")
    is_level = name not in getattr(X, "columns", ())
    return X.index.get_level_values(name) if is_level else NamedColumns(X).column(name)


def set_aside(
    X: Any, groups: Any, states: Any, sample_weight: Any, used: Collection[Any]
) -> tuple[Any, list[Any], Any, Any]:
    """The table, its columns of ids, its states and its weights.

    It loses the columns that the arguments name, unless they are `used` by the model too.
    """
    names = list(id_names(X, groups))
    ids = [side_column(X, name, "groups") for name in names] or [groups] * (groups is not None)
    if isinstance(states, str):
        names.append(states)
        states = side_column(X, states, "states")
    if isinstance(sample_weight, str):
        names.append(sample_weight)
        sample_weight = np.asarray(side_column(X, sample_weight, "sample_weight"))
    if unused := [name for name in names if name not in used and name in getattr(X, "columns", ())]:
        X = X.drop(columns=unused) if is_pandas(X, "DataFrame") else X.drop(unused)
    return X, ids, states, sample_weight


def set_aside_in_each(
    tables: Any, states: Any, sample_weight: Any, used: Collection[Any]
) -> tuple[Any, Any, Any]:
    """Likewise for a list of tables, which needs no ids."""
    if not (isinstance(states, str) or isinstance(sample_weight, str)):
        return tables, states, sample_weight
    found = [set_aside(table, None, states, sample_weight, used) for table in tables]
    tables, _, own_states, own_weights = map(list, zip(*found, strict=True))
    return (
        tables,
        own_states if isinstance(states, str) else states,
        np.concatenate(own_weights) if isinstance(sample_weight, str) else sample_weight,
    )
