"""The gate for sequences: each way in which users give them is checked, and becomes `Sequences`."""

from functools import partial
from typing import Any

import numpy as np

from fastkernels.engine.gate import check_rows, is_pandas, unmasked
from fastkernels.engine.groups import Grouping, group_rows, sequence_weights
from fastkernels.engine.memory import check_memory
from fastkernels.engine.named_columns import BadValueError, as_table, is_by_name
from fastkernels.engine.sequences import UNKNOWN, Sequences, end_to_end
from fastkernels.engine.side_columns import set_aside, set_aside_in_each


def is_collection(X: Any, n_features: int | None = None) -> bool:
    """Whether X is several sequences, and not the rows of one. The width may be known."""
    if isinstance(X, np.ndarray) or is_pandas(X, "Series"):
        is_list = X.dtype == object and X.ndim == 1
        return X.ndim == 3 or (is_list and is_collection(X.tolist(), n_features))
    if not isinstance(X, list | tuple) or not len(X):
        return False
    if len(shape := getattr(X[0], "shape", None) or np.shape(X[0])) != 1:
        return len(shape) == 2
    if shape[0] == 1 or (n_features or 1) > 1:
        return False
    is_wide = len(X) < shape[0]
    if hasattr(X[0], "to_frame"):  # Series are rows only if many share one short index
        indexes = (getattr(x, "index", None) for x in X)
        if is_wide or not (is_pandas(X[0], "Series") and all(map(X[0].index.equals, indexes))):
            return True
    elif not is_wide or len(X) == 1 or any(np.shape(x) != shape for x in X):
        return False
    raise ValueError(
        f"X could be {len(X)} sequences of {shape[0]} steps, or {len(X)} steps of {shape[0]} "
        "features. For sequences, give each the shape (n_steps, 1), as np.array(X)[..., None] "
        "does. For steps, pass np.array(X) or a DataFrame."
    )


def check_sequences(
    estimator: Any,
    X: Any,
    lengths: Any = None,
    states: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    *,
    design: Any = None,
    reset: bool = False,
    n_features: int | None = None,
) -> Sequences:
    """A table with `lengths` or `groups`, a list of sequences, or a 3-D array.

    The columns are recorded (`reset`) or checked. A `Design`, if there is one, reads them.
    """
    if groups is not None and lengths is not None:
        raise ValueError("Pass lengths or groups, not both.")
    has_side_columns = not (groups is states is sample_weight is None)
    used = design.named if design and has_side_columns else ()
    if is_collection(X, n_features):
        if lengths is not None or groups is not None:
            raise ValueError(
                "Pass lengths or groups only with one 2-D array, not with a list of sequences."
            )
        X, states, sample_weight = set_aside_in_each(X, states, sample_weight, used)
        rows, bounds = check_collection(estimator, X, reset, design)
        grouping = Grouping(bounds)
    else:
        if has_side_columns:
            X = as_table(X) if is_by_name(X) else X
            X, ids, states, sample_weight = set_aside(X, groups, states, sample_weight, used)
        if groups is not None:
            grouping = group_rows(ids, len(X))
            rows = _read(estimator, X, reset, design, grouping.steps)
        else:
            rows = _read(estimator, X, reset, design, design and partial(_steps, lengths, X))
            grouping = Grouping(check_lengths(lengths, len(rows)))
    if states is not None:
        states = _check_states(states, grouping.bounds, estimator.n_components)
    if (order := grouping.order) is not None:
        check_memory(16 * rows.size, "Gathering each id's rows")
        rows, states = rows[:].take(order, axis=0), None if states is None else states[order]
    sequences = Sequences(rows, grouping.bounds, states, estimator.n_jobs)
    sequences.order, sequences.ids = order, grouping.ids
    if sample_weight is None:
        return sequences
    return sequences.weighted(sequence_weights(sample_weight, grouping))


def _steps(lengths: Any, X: Any, rows: np.ndarray) -> np.ndarray:
    return rows if lengths is None else Grouping(check_lengths(lengths, len(X))).steps(rows)


def _read(estimator: Any, X: Any, reset: bool, design: Any, step_of: Any = np.asarray) -> Any:
    if design is not None:
        return design.rows(estimator, X, reset=reset, step_of=step_of)
    if type(X) is not np.ndarray and not reset:
        X = fitted_columns(estimator, X)
    return check_rows(estimator, as_columns(X), reset=reset)


def fitted_columns(estimator: Any, X: Any) -> Any:
    """The columns of the fit, if X is a frame that has them among others or in another order."""
    if hasattr(X, "columns") and hasattr(estimator, "feature_names_in_"):
        names, given = estimator.feature_names_in_.tolist(), list(X.columns)
        return X[names] if given != names and set(names) <= set(given) else X
    if is_pandas(X, "Series") and [X.name] == list(getattr(estimator, "feature_names_in_", ())):
        return X.to_frame()
    return X


def as_columns(X: Any) -> Any:
    """A flat array, list or Series as one column. Anything else as it is."""
    if is_pandas(X, "Series"):
        return X.to_numpy()[:, None] if X.dtype.kind in "fiub" else X.to_frame(0)
    X = unmasked(X)
    if isinstance(X, list | tuple) and not (len(X) and is_pandas(X[0], "Series")):
        try:
            X = np.asarray(X)
        except ValueError as error:
            raise ValueError(
                "The rows of X differ in length. If they are sequences, give each the shape "
                "(n_steps, n_features), for example with x.reshape(-1, 1)."
            ) from error
    return np.asarray(X)[:, None] if len(getattr(X, "shape", ())) == 1 else X


def check_lengths(lengths: Any, n_rows: int) -> np.ndarray:
    """The row at which each sequence begins, and then the number of rows."""
    if lengths is None:
        return np.array([0, n_rows])
    given = np.asarray(unmasked(lengths))
    if given.ndim != 1 or given.dtype.kind not in "iuf" or not len(given):
        raise ValueError(
            "lengths must be a list of whole numbers, one for each sequence. Pass ids, or the name "
            "of their column, as groups=."
        )
    if len(given) == 1 and given[0] == n_rows:
        return np.array([0, n_rows])
    if given.dtype.kind == "f" or given.min() < 1 or given.max() > n_rows:
        wrong = ~((given >= 1) & (given == np.floor(given)))
        if wrong.any() or (wrong := given > n_rows).any():
            entry = wrong.argmax()
            raise ValueError(
                f"lengths[{entry}] is {given[entry]}, but a length must be a whole number "
                f"from 1 to the {n_rows} rows of X."
            )
    bounds = np.zeros(len(given) + 1, np.int64)
    given.cumsum(dtype=np.int64, out=bounds[1:])
    if bounds[-1] != n_rows:
        remedy = " Pass an id for each row as groups=." * (len(given) == n_rows)
        raise ValueError(f"lengths add up to {bounds[-1]}, but X has {n_rows} rows.{remedy}")
    return bounds


def check_collection(
    estimator: Any, X: Any, reset: bool, design: Any = None
) -> tuple[Any, np.ndarray]:
    """The rows of several sequences, and their bounds."""
    if not isinstance(X, list | tuple) and np.ndim(X) in (0, 2):
        raise ValueError("X must be a list of sequences, each of steps × features, not one table.")
    if isinstance(X, np.ndarray) and X.ndim == 3 and X.size and X.flags.c_contiguous and not design:
        rows = check_rows(estimator, X.reshape(-1, X.shape[2]), reset=reset)
        return rows, np.arange(len(X) + 1) * X.shape[1]
    if not len(X):
        raise ValueError("X holds no sequences.")
    arrays: list[np.ndarray] = []
    for number, sequence in enumerate(X):
        is_plain = not design and type(sequence) is np.ndarray and sequence.dtype.kind in "fiub"
        if number and is_plain and sequence.shape[1:] == arrays[0].shape[1:] and len(sequence):
            arrays.append(sequence)
            continue
        try:
            arrays.append(_read(estimator, sequence, reset and not number, design))
            if arrays[-1].shape[1] != arrays[0].shape[1]:
                raise ValueError(f"it has {arrays[-1].shape[1]} columns, not {arrays[0].shape[1]}.")
        except ValueError as error:
            kind = BadValueError if isinstance(error, BadValueError) else ValueError
            raise kind(f"Sequence {number} cannot be used: {error}") from error
    return end_to_end(arrays)


def _check_states(states: Any, bounds: np.ndarray, n_states: int) -> np.ndarray:
    if isinstance(states, list | tuple) and len(states) == len(bounds) - 1 and np.ndim(states[0]):
        wrong = np.diff(bounds) != [len(labels) for labels in states]
        if wrong.any():
            raise ValueError(f"states[{wrong.argmax()}] is not as long as its sequence.")
        states = np.concatenate(unmasked(states))
    labels = np.asarray(unmasked(states)).reshape(-1)
    if len(labels) != bounds[-1] or labels.dtype.kind not in "iufb":
        remedy = " Map each name to a number, from 0 up." * (labels.dtype.kind in "OUS")
        raise ValueError(
            f"states must hold one state number for each of the {bounds[-1]} steps.{remedy}"
        )
    if labels.dtype.kind == "f":
        labels = np.where(np.isnan(labels), UNKNOWN, labels)
    if labels.dtype.kind == "f" or labels.min() < UNKNOWN or labels.max() >= n_states:
        wrong = ~np.isin(labels, np.arange(UNKNOWN, n_states))
        if wrong.any():
            raise ValueError(
                f"states[{wrong.argmax()}] is {labels[wrong.argmax()]}, but states are numbered "
                f"from 0 to {n_states - 1}, with {UNKNOWN} for unknown."
            )
    return labels.astype(np.int64, copy=False)
