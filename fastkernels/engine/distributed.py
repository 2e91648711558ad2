"""Sequences that live on Dask workers: a bag of them, or a list with a `Delayed` for each."""

import copy
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any

import numpy as np

from fastkernels.engine.blocks import Data, add_statistics
from fastkernels.engine.cluster import is_dask
from fastkernels.engine.gate import Header, copy_header, is_pandas
from fastkernels.engine.named_columns import as_table
from fastkernels.engine.sequence_gate import as_columns
from fastkernels.engine.sequences import Sequences
from fastkernels.engine.targets import check_weights


def is_distributed(X: Any) -> bool:
    if isinstance(X, np.ndarray):
        return False
    return is_dask(X[0] if isinstance(X, list | tuple) and len(X) else X)


def check_distributed(X: Any, lengths: Any, states: Any, groups: Any, sample_weight: Any) -> None:
    """Refuse the arguments that only a local table can take."""
    if hasattr(X, "columns"):
        raise ValueError(
            "Dask input for an HMM must be a bag of sequences, and not a Dask DataFrame. If each "
            "id's rows lie in one partition, pass dask.bag.from_delayed([dask.delayed(list)("
            "part.groupby(ID)) for part in X.to_delayed()]).pluck(1)."
        )
    if lengths is not None or groups is not None:
        raise ValueError("A Dask collection of sequences needs no lengths or groups.")
    if isinstance(states, str) or isinstance(sample_weight, str):
        raise ValueError("With Dask, pass states and weights as collections, not a column's name.")


def parts_of(
    model: Any, X: Any, states: Any, sample_weight: Any, read: Callable[..., Sequences]
) -> list[Any]:
    """A `Delayed` for each partition of X, which `read`s it as `check_sequences` would."""
    from dask import delayed

    partitions, beside = _partitions(X), []
    for name, values in (("states", states), ("sample_weight", sample_weight)):
        values = values.tolist() if isinstance(values, np.ndarray) else values
        beside.append([None] * len(partitions) if values is None else _partitions(values))
        if len(beside[-1]) != len(partitions):
            raise ValueError(f"{name} must be a Dask collection that is partitioned as X is.")
    header = Header.of(model)
    header.__dict__.update(n_components=model.n_components, n_jobs=model.n_jobs)
    shared = delayed(partial(_checked, header, read), traverse=False)
    return [delayed(_call)(shared, *part) for part in zip(partitions, *beside, strict=True)]


def gathered(find: Callable[[Iterable[Any]], Any], X: Any) -> Any:
    """The sum of what `find` gives for each partition's unchecked sequences."""
    from dask import compute, delayed

    shared = delayed(find, traverse=False)
    found = compute(*(delayed(_call)(shared, partition) for partition in _partitions(X)))
    return reduce(add_statistics, filter(None, found), None)


def _call(task: Callable[..., Any], *arguments: Any) -> Any:
    return task(*arguments)


def record_columns(model: Any, data: Data) -> None:
    """Keep the columns that the parts of a fit were found to have, which must be the same."""
    first, *others = data.total(_header_of, 0) or [Header()]
    names = [list(getattr(header, "feature_names_in_", ())) for header in (first, *others)]
    if odd := [found for found in names if found != names[0]]:
        raise ValueError(f"The sequences differ in their feature names: {names[0]} and {odd[0]}.")
    copy_header(first, model)


def _header_of(part: Sequences) -> list[Header | None]:
    return [part.header]


def lazily(task: Callable[[Sequences], list[Any]], parts: list[Any]) -> Any:
    """A bag of what `task` gives for each sequence."""
    from dask import bag, delayed

    return bag.from_delayed(
        [delayed(_apply)(part, delayed(task, traverse=False)) for part in parts]
    )


def _partitions(X: Any) -> list[Any]:
    from dask import bag, delayed

    if isinstance(X, bag.Bag):
        return X.to_delayed()
    if isinstance(X, list | tuple):
        return [delayed([sequence]) for sequence in X]
    raise ValueError(
        "Dask input for an HMM must be a bag of sequences or a list of delayed sequences, "
        f"not {type(X).__name__}. For an array with one sequence in each chunk, pass "
        "list(X.to_delayed().ravel())."
    )


def _checked(
    header: Header, read: Callable[..., Sequences], partition: Any, states: Any, weights: Any
) -> Sequences:
    sequences, header = [_as_sequence(sequence) for sequence in partition], copy.copy(header)
    if not sequences:
        return Sequences(np.empty((0, 0)), np.zeros(1, np.int64))
    part = read(header, sequences, None, states if states is None else list(states))
    if weights is not None:  # which may all be zero in one partition
        part = part.weighted(check_weights([*weights, 1], len(part) + 1)[:-1])
    part.header = header
    return part


def _as_sequence(steps: Any) -> Any:
    """As a table, so that it cannot be taken for a row."""
    return as_columns(steps) if is_pandas(steps, "Series") else as_table(steps)


def _apply(part: Sequences, task: Callable[[Sequences], list[Any]]) -> list[Any]:
    return task(part) if len(part) else []
