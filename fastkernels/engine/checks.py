"""Input checks that cost microseconds on ordinary input, and defer to scikit-learn on the rest."""

import sys
from collections.abc import Callable, Collection
from functools import wraps
from numbers import Integral, Real
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from fastkernels.engine.cluster import is_dask

Method = TypeVar("Method", bound=Callable[..., Any])

_ALWAYS_FITS_BYTES = 256 << 20


def all_or_nothing(fit: Method) -> Method:
    """Put an estimator's attributes back if `fit` fails or is interrupted.

    The method must replace fitted arrays, not write into them.
    """

    @wraps(fit)
    def guarded(estimator: Any, *args: Any, **kwargs: Any) -> Any:
        before = vars(estimator).copy()
        try:
            return fit(estimator, *args, **kwargs)
        except BaseException:
            estimator.__dict__ = before
            raise

    return cast(Method, guarded)


def check_fitted(estimator: Any, attribute: str) -> None:
    if not hasattr(estimator, attribute):
        name = type(estimator).__name__
        raise NotFittedError(f"This {name} is not fitted yet. Call 'fit' before using it.")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not isinstance(value, str | bool | None) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_number(
    name: str, value: Any, low: float = 0, high: float = np.inf, *, whole: bool = False
) -> None:
    """Require a number from `low` to `high`, both included."""
    is_number = isinstance(value, (int, Integral) if whole else (float, Real))
    if not (is_number and low <= value <= high):
        bounds = f"of at least {low}" if high == np.inf else f"from {low} to {high}"
        kind = "an integer" if whole else "a number"
        raise ValueError(f"{name} must be {kind} {bounds}; got {value!r}.")


def check_n_jobs(n_jobs: Any) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer; got {n_jobs!r}.")


def check_memory(n_bytes: float, purpose: str) -> None:
    """Refuse at once a job that would otherwise swap or be killed."""
    if n_bytes < _ALWAYS_FITS_BYTES:
        return
    import psutil

    if n_bytes > (available := psutil.virtual_memory().available):
        raise MemoryError(
            f"{purpose} needs {n_bytes / 1e9:,.1f} GB of memory, "
            f"and {available / 1e9:,.1f} GB is available."
        )


def float_type(X: Any) -> type[np.floating]:
    """The precision that kernels use for this data: float32 stays, and all else is float64."""
    return np.float32 if X.dtype == np.float32 else np.float64


def random_generator(random_state: Any) -> np.random.Generator:
    """A generator from what scikit-learn accepts as `random_state`, or from a `Generator`."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        # None draws from NumPy's global state, so that np.random.seed works as in scikit-learn.
        random_state = (random_state or np.random).randint(2**31 - 1)
    return np.random.default_rng(random_state)


def check_rows(estimator: Any, X: Any, *, reset: bool) -> Any:
    """X as a 2-D numeric array, with its column count and names recorded (`reset`) or checked.

    Arrays, memory maps and Dask arrays keep their dtype and layout, and are not copied. Values are
    not scanned: kernels notice NaN and infinity as they go.
    """
    if type(X) is np.ndarray and not reset and _is_as_fitted(vars(estimator), X):
        return X
    values, names = X, None
    if "pandas" in sys.modules and isinstance(X, sys.modules["pandas"].DataFrame):
        values, names = X.to_numpy(), X.columns.tolist()
        names = names if str in set(map(type, names)) else None
    elif not isinstance(X, np.ndarray) and is_dask(X):
        values = _dask_rows(X)
    if _is_plain_table(values) and _columns_agree(estimator, values.shape[1], names, reset):
        return values
    if is_dask(values):
        validate_data(estimator, values, reset=reset, skip_check_array=True)
        return values
    dtypes = [np.float64, np.float32]
    return validate_data(estimator, X, reset=reset, dtype=dtypes, ensure_all_finite=False)


def _is_as_fitted(state: dict[str, Any], X: np.ndarray) -> bool:
    """The commonest case, in half the time that the general checks take."""
    fits = X.shape[1:] == (state.get("n_features_in_"),) and "feature_names_in_" not in state
    return fits and X.size > 0 and X.dtype.kind in "fi"


def _dask_rows(X: Any) -> Any:
    if not hasattr(X, "chunks") or X.ndim != 2 or X.dtype.kind not in "fiub" or 0 in X.shape:
        raise ValueError(f"Dask input must be a 2-D numeric Dask array with rows; got {X!r}.")
    return (X.compute_chunk_sizes() if np.isnan(X.shape).any() else X).rechunk({1: -1})


def _is_plain_table(X: Any) -> bool:
    is_array = type(X) is np.ndarray or type(X) is np.memmap
    return is_array and X.ndim == 2 and X.size > 0 and X.dtype.kind in "fiub"


def _columns_agree(estimator: Any, n_columns: int, names: list[Any] | None, reset: bool) -> bool:
    known_names = getattr(estimator, "feature_names_in_", None)
    if not reset:
        same_names = names == (None if known_names is None else known_names.tolist())
        return same_names and n_columns == getattr(estimator, "n_features_in_", n_columns)
    if names is not None and all(type(name) is str for name in names):
        estimator.feature_names_in_ = np.array(names, dtype=object)
    elif names is not None or known_names is not None:
        return False
    estimator.n_features_in_ = n_columns
    return True


def check_finite(X: np.ndarray, *, allow_nan: bool = False) -> None:
    """Name the fault in data that a kernel found to be not finite."""
    if np.isfinite(X).all():
        return
    if np.isinf(X).any():
        raise ValueError("Input X contains infinity. Remove or replace those values.")
    if not allow_nan:
        raise ValueError("Input X contains NaN, and this model does not accept missing values.")
