"""Checks of settings and of parameter arrays. Each costs about a microsecond."""

from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastkernels.compiled.em.probabilities import first_bad_row
from fastkernels.engine.gate import unmasked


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


def check_shape(name: str, values: Any, shape: tuple[int | None, ...]) -> np.ndarray:
    """Parameters, which a user may have set, as a finite float64 array. None is any length."""
    try:
        if (array := np.asarray(unmasked(values))).dtype.kind in "cmM":
            raise TypeError(f"it holds {array.dtype}.")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from error
    if array.shape != shape and not (
        array.ndim == len(shape)
        and all(
            n == wanted or (n and wanted is None)
            for n, wanted in zip(array.shape, shape, strict=True)
        )
    ):
        wanted = str(shape).replace("None", "any")
        raise ValueError(f"{name} should have the shape {wanted}, but has {array.shape}.")
    if np.count_nonzero(np.isfinite(array)) < array.size:
        raise ValueError(f"{name} must be finite, but holds NaN or infinity.")
    return array


def check_probabilities(name: str, values: Any, shape: tuple[int | None, ...]) -> np.ndarray:
    """A float64 copy of probabilities that sum to 1 along their last axis."""
    array = check_shape(name, values, shape).copy()
    rows = array.reshape(-1, array.shape[-1])
    if (row := first_bad_row(rows)) >= 0:
        which = f"Row {row} of {name}" if array.ndim > 1 else name
        if rows[row].min() < 0:
            raise ValueError(f"{which} must hold probabilities, but has a negative value.")
        raise ValueError(f"{which} must sum to 1, but sums to {rows[row].sum()}.")
    return array


def check_prior(name: str, value: Any, shape: tuple[int, ...], low: float = -np.inf) -> Any:
    """A prior as None, a finite number, or an array of them that broadcasts to `shape`."""
    if value is None or (type(value) in (int, float) and low <= value and abs(value) < np.inf):
        return value
    array = check_shape(name, value, (None,) * np.ndim(value))
    fits = array.ndim <= len(shape) and all(
        n in (1, wanted) for n, wanted in zip(array.shape[::-1], shape[::-1], strict=False)
    )
    if not (fits and array.min() >= low):
        bound = "" if low == -np.inf else f", at least {low},"
        raise ValueError(f"{name} must be finite{bound} and fit the shape {shape}; got {value!r}.")
    return array


def check_frozen(frozen: Any, names: Collection[str], n_components: int) -> dict[str, np.ndarray]:
    """For each of the `names` that is frozen in any component, a mask of those components."""
    if not isinstance(frozen, Mapping | None):
        raise ValueError(f"frozen must be a dict from a name to components; got {frozen!r}.")
    masks = {}
    for name, chosen in (frozen or {}).items():
        check_choice("A name in frozen", name, names)
        if (mask := check_components(f"frozen[{name!r}]", chosen, n_components)).any():
            masks[name] = mask
    return masks


def check_components(name: str, chosen: Any, n_components: int) -> np.ndarray:
    """A mask, from the numbers of some components or states, from a mask, or from True for all."""
    mask = np.zeros(n_components, bool)
    try:
        mask[chosen if isinstance(chosen, bool | Integral) else list(chosen)] = True
    except (IndexError, TypeError) as error:
        raise ValueError(
            f"{name} must be True, or numbers from 0 to {n_components - 1}; got {chosen!r}."
        ) from error
    return mask


def check_n_jobs(n_jobs: Any) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer; got {n_jobs!r}.")


def float_type(X: Any) -> type[np.floating]:
    """The precision that kernels use for this data: float32 stays, and all else is float64."""
    return np.float32 if X.dtype == np.float32 else np.float64


def random_generator(random_state: Any) -> np.random.Generator:
    """A generator from what scikit-learn accepts as `random_state`, or from a `Generator`."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        # None draws from NumPy's global state, so that np.random.seed works as in scikit-learn.
        random_state = (random_state or np.random).randint(2**31 - 1)
    return np.random.default_rng(random_state)


def check_finite(X: np.ndarray, *, allow_nan: bool = False) -> None:
    """Name the fault in data that a kernel found to be not finite."""
    if np.isfinite(X).all():
        return
    if np.isinf(X).any():
        raise ValueError("Input X contains infinity. Remove or replace those values.")
    if not allow_nan:
        raise ValueError("Input X contains NaN, and this model does not accept missing values.")
