"""The one gate for users' rows: their width, names, masks and dtype, on every route.

Ordinary input passes in about a microsecond, and scikit-learn judges the rest. Values are not
scanned: kernels notice NaN and infinity as they go.
"""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from fastkernels.engine.cluster import is_dask

_COLUMN_RECORD = ("n_features_in_", "feature_names_in_")


class Header(BaseEstimator):
    """An estimator's record of its columns, for code that checks rows without the estimator."""

    @classmethod
    def of(cls, estimator: Any) -> "Header":
        header = cls()
        copy_header(estimator, header)
        return header


def copy_header(source: Any, target: Any) -> None:
    for name in _COLUMN_RECORD:
        vars(target).pop(name, None)
        if name in vars(source):
            vars(target)[name] = vars(source)[name]


def check_rows(estimator: Any, X: Any, *, reset: bool) -> Any:
    """X as a 2-D numeric array, with its column count and names recorded (`reset`) or checked.

    Arrays and memory maps keep their dtype and layout, and are not copied. A Dask array stays
    lazy, and each chunk is checked when it is computed.
    """
    if type(X) is np.ndarray and not reset and _is_as_fitted(vars(estimator), X):
        return X
    values, names = X, None
    if isinstance(X, list | tuple) and len(X) and is_pandas(X[0], "Series"):
        X = sys.modules["pandas"].DataFrame(X)  # which lines the rows up by name
    if is_pandas(X, "DataFrame"):
        values, names = X.to_numpy(), X.columns.tolist()
        names = names if str in set(map(type, names)) else None
    elif not isinstance(X, np.ndarray) and is_dask(X):
        return _dask_rows(estimator, X, reset)
    else:
        values = X = unmasked(X)
    if _is_plain_table(values) and _columns_agree(estimator, values.shape[1], names, reset):
        return values
    _refuse_other_types(X)
    X = _without_na(X)
    dtypes = [np.float64, np.float32]
    return validate_data(estimator, X, reset=reset, dtype=dtypes, ensure_all_finite=False)


def is_pandas(value: Any, kind: str) -> bool:
    """Whether this is a pandas `kind`, without importing pandas to find out."""
    return "pandas" in sys.modules and isinstance(value, getattr(sys.modules["pandas"], kind))


def unmasked(values: Any) -> Any:
    """NaN in place of each masked value, in a masked array or a list of them."""
    if type(values) is np.ndarray:
        return values
    if isinstance(values, list | tuple):
        if any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, values))):
            return [unmasked(row) for row in values]
    elif isinstance(values, np.ma.MaskedArray):
        is_whole = not np.ma.is_masked(values)
        return values.data if is_whole else np.where(values.mask, np.nan, _nan_able(values.data))
    return values


def _nan_able(values: np.ndarray) -> np.ndarray:
    return values if values.dtype.kind in "fiubc" else values.astype(object)


def _without_na(X: Any) -> Any:
    """NaN in place of pandas' NA among Python objects, which scikit-learn cannot cast."""
    if is_pandas(X, "DataFrame") and np.dtype(object) in set(X.dtypes):
        return X.astype(object).where(X.notna(), np.nan)
    if "pandas" in sys.modules and isinstance(X, np.ndarray) and X.dtype == object:
        return np.where(sys.modules["pandas"].isna(X), np.nan, X)
    return X


def _is_as_fitted(state: dict[str, Any], X: np.ndarray) -> bool:
    """The commonest case, in half the time that the general checks take."""
    fits = X.shape[1:] == (state.get("n_features_in_"),) and "feature_names_in_" not in state
    return fits and X.size > 0 and X.dtype.kind in "fi"


def _is_plain_table(X: Any) -> bool:
    is_array = type(X) is np.ndarray or type(X) is np.memmap
    return is_array and X.ndim == 2 and X.size > 0 and X.dtype.kind in "fiub"


def _columns_agree(estimator: Any, n_columns: int, names: list[Any] | None, reset: bool) -> bool:
    known_names = getattr(estimator, "feature_names_in_", None)
    if not reset:
        same_names = names == (None if known_names is None else list(known_names))
        return same_names and n_columns == getattr(estimator, "n_features_in_", n_columns)
    if names is not None and all(type(name) is str for name in names):
        estimator.feature_names_in_ = np.array(names, dtype=object)
    elif names is not None or known_names is not None:
        return False
    estimator.n_features_in_ = n_columns
    return True


def refuse_unread(X: Any) -> None:
    if hasattr(type(X), "collect"):
        raise ValueError(f"X is a {type(X).__name__}, which holds no rows yet. Pass X.collect().")
    if isinstance(X, Iterator) or hasattr(type(X), "get_group"):
        raise ValueError(
            f"X is a {type(X).__name__}, and not an array or a list. Put its rows, or its "
            "sequences, in a list."
        )


def _refuse_other_types(X: Any) -> None:
    """Name a column of dates or text. Other libraries would cast it, or fail obscurely."""
    refuse_unread(X)
    if hasattr(X, "columns") and hasattr(X, "dtypes"):
        firsts = {f"The column {name!r} of X": X[name].head(100) for name in X.columns}
    else:
        firsts = {"X": X[:100]} if isinstance(X, np.ndarray) and X.ndim else {}
    for where, first in firsts.items():
        values = np.asarray(first)
        is_typed = where != "X" or values.dtype != object  # scikit-learn names other objects
        if values.dtype.kind in "mM" or (is_typed and not _are_numbers(values)):
            raise ValueError(
                f"{where} holds dates or text, such as {values.ravel()[:1].astype(str).tolist()}, "
                "and not numbers. Drop it, make it the index, or encode it as numbers."
            )


def _are_numbers(values: np.ndarray) -> bool:
    if values.dtype.kind not in "OUS":
        return True
    from pandas import notna

    try:
        values[notna(values)].astype(np.float64)
    except (TypeError, ValueError):
        return False
    return True


def _dask_rows(estimator: Any, X: Any, reset: bool) -> Any:
    example = X._meta_nonempty if hasattr(X, "columns") else None
    if example is not None:
        check_rows(estimator, example, reset=reset)
        X = X.astype(np.float32 if set(X.dtypes) == {np.dtype(np.float32)} else np.float64)
    X = dask_array(X, "X")
    if X.ndim != 2 or X.dtype.kind not in "fiub" or 0 in X.shape:
        raise ValueError(f"Dask input must be a 2-D numeric Dask array with rows; got {X!r}.")
    if example is None:
        check_rows(estimator, np.empty((1, X.shape[1]), bool), reset=reset)
    return checked_chunks(X, "X").rechunk({1: -1})


def dask_array(values: Any, name: str) -> Any:
    """A Dask array, Series or DataFrame as an array whose chunks have known sizes."""
    if hasattr(values, "to_dask_array"):
        return values.to_dask_array(lengths=True)
    if not hasattr(values, "chunks"):
        raise ValueError(f"{name} must be a Dask array, Series or DataFrame; got {values!r}.")
    return values.copy().compute_chunk_sizes() if np.isnan(values.shape).any() else values


def checked_chunks(array: Any, name: str) -> Any:
    """The same lazy array, with NaN for masked values. A chunk that is not as declared raises."""
    is_numeric = array.dtype.kind in "fiub"
    dtype = np.dtype(np.float64) if is_numeric and array.dtype != np.float32 else array.dtype
    meta = np.empty((0,) * array.ndim, dtype)
    return array.map_blocks(_checked_chunk, name, dtype, meta=meta)


def _checked_chunk(chunk: Any, name: str, dtype: np.dtype, block_info: Any = None) -> np.ndarray:
    chunk, declared = np.asarray(unmasked(chunk)), tuple(block_info[None]["chunk-shape"])
    if chunk.shape != declared:
        raise ValueError(
            f"A chunk of {name} has the shape {chunk.shape}, but its Dask array declares "
            f"{declared}. If `map_blocks` changes the shape, pass it `chunks=`."
        )
    if dtype.kind != "f":
        return chunk
    if chunk.dtype.kind not in "fiub":
        raise ValueError(f"A chunk of {name} holds {chunk.dtype}, and not the declared numbers.")
    return chunk.astype(dtype, copy=False)
