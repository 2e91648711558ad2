"""What comes with the rows: weights, labels and class priors."""

from numbers import Real
from typing import Any, cast

import numpy as np
from sklearn.utils.validation import check_array, column_or_1d

from fastkernels.engine.blocks import LONG_COLUMN, column_spans
from fastkernels.engine.checks import check_choice
from fastkernels.engine.cluster import is_dask


def check_weights(sample_weight: Any, n_rows: int) -> Any:
    """None, or one finite, non-negative weight for each row. A Dask array stays lazy."""
    if sample_weight is None:
        return None
    if is_dask(sample_weight) and sample_weight.shape == (n_rows,):
        check_weights([float(sample_weight.min()), float(sample_weight.max())], 2)
        return sample_weight
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if weights.min() < 0:
        raise ValueError("sample_weight must not be negative.")
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def class_priors(priors: Any, masses: np.ndarray) -> np.ndarray:
    """A classifier's `priors` as probabilities: None for the frequencies, "uniform", or numbers."""
    if isinstance(priors, str | None):
        check_choice("priors (unless numbers)", priors, (None, "uniform"))
        return masses / masses.sum() if priors is None else np.full(len(masses), 1 / len(masses))
    given = np.array(priors, dtype=np.float64)
    if given.shape != masses.shape or not (given.min() >= 0 and abs(given.sum() - 1) < 1e-6):
        raise ValueError(
            f"priors must be {len(masses)} numbers that are not negative and sum to 1; got {given}."
        )
    return given


def check_targets_given(y: Any) -> None:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")


def encode_labels(y: Any, n_rows: int) -> tuple[np.ndarray, Any]:
    """The sorted classes, and each row's position among them. A Dask array stays lazy."""
    check_targets_given(y)
    if is_dask(y) and y.shape == (n_rows,):
        distinct = cast(Any, np.unique(y)).compute()
        classes = encode_labels(distinct, len(distinct))[0]
        return classes, y.map_blocks(classes.searchsorted, dtype=np.int64)
    if not (type(y) in (np.ndarray, np.memmap) and y.ndim == 1 and y.dtype.kind in "iubU"):
        from sklearn.utils.multiclass import check_classification_targets

        y = column_or_1d(y, warn=True)
        if y.dtype.kind != "O" or set(map(type, y)) != {str}:
            check_array(y, ensure_2d=False, dtype=None, input_name="y")
            check_classification_targets(y)
    if len(y) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {n_rows} and {len(y)}.")
    if y.dtype.kind == "O":
        classes = np.array(sorted(set(y)), dtype=object)
    elif n_rows <= LONG_COLUMN:
        classes = np.unique(y)
    else:
        classes = np.unique(np.concatenate([np.unique(y[span]) for span in column_spans(n_rows)]))
    if n_rows <= LONG_COLUMN:
        return classes, classes.searchsorted(y)
    positions = np.empty(n_rows, np.min_scalar_type(-len(classes)))  # X may be larger than memory
    for span in column_spans(n_rows):
        positions[span] = classes.searchsorted(y[span])
    return classes, positions
