"""The arguments of `sweep` as Samples."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_consistent_length, column_or_1d

from fastkernels.engine.gate import Header, check_rows, unmasked
from fastkernels.engine.sequence_gate import as_columns, check_collection, is_collection
from fastkernels.io import Samples


def samples_of(columns: Header, name: str, X: Any, y: Any = None, groups: Any = None) -> Samples:
    """Check the training rows and record their columns, or check the test rows against them."""
    reset = name == "X"
    if isinstance(X, Samples):
        if not (y is None and groups is None):
            raise ValueError("Samples bring their own labels and groups; leave out y and groups.")
        check_rows(columns, X.frame, reset=reset)
        return replace(X, notes=list(X.notes))
    label, group = (
        part if isinstance(part, str) else str(getattr(part, "name", None) or default)
        for part, default in ((y, "y"), (groups, "groups"))
    )
    if named := [part for part in (y, groups) if isinstance(part, str)]:
        if absent := [column for column in named if column not in getattr(X, "columns", ())]:
            raise ValueError(f"{name} has no column {absent[0]!r}.")
        y, groups = (X[part] if isinstance(part, str) else part for part in (y, groups))
        X = X.drop(columns=named)
    y, groups = (None if part is None else column_or_1d(unmasked(part)) for part in (y, groups))

    if holds_sequences(X):
        if groups is not None:
            raise ValueError(f"{name} is a collection of sequences already; leave out groups.")
        check_consistent_length(X, y)
        rows, bounds = check_collection(columns, X, reset)
        groups = np.repeat(np.arange(len(X)), np.diff(bounds))
        y = None if y is None else y[groups]
    else:
        rows = check_rows(columns, as_columns(X), reset=reset)
    rows = np.asarray(rows, np.float32 if rows.dtype == np.float32 else np.float64)
    check_consistent_length(rows, y, groups)
    numbered = (f"column {i}" for i in range(1, rows.shape[1] + 1))
    features = tuple(getattr(columns, "feature_names_in_", numbered))
    samples = Samples(rows, features, y, label, groups, source=name, group=group)
    if groups is not None:
        samples = samples.without(pd.isna(groups), "with no group")
    if samples.y is None:
        return samples
    samples = samples.without(pd.isna(samples.y), "with no label")
    inferred = pd.Series(samples.y).infer_objects()  # Numbers may have come as objects.
    return (
        replace(samples, y=inferred.to_numpy())
        if samples.y is not None and samples.y.dtype == object
        else samples
    )


def held_out_samples(columns: Header, test: Any, y: Any, groups: Any) -> Samples:
    """The argument `test`. Columns that `y` and `groups` name in X are looked for in it too."""
    given = test if isinstance(test, tuple) else (test,)
    if not 1 <= len(given) <= 3:
        raise ValueError("test must be X, (X, y) or (X, y, groups).")
    names = (None, *(part if isinstance(part, str) else None for part in (y, groups)))
    return samples_of(
        columns, "test", *given, *([] if isinstance(test, Samples) else names[len(given) :])
    )


def holds_sequences(X: Any) -> bool:
    """Whether X is a list of 2-D arrays, or a 3-D array."""
    return is_collection(X, n_features=2)  # Any width over 1 makes flat lists rows.
