"""Choosing new numbers for a model's states or components."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastkernels.distributions.regression import Regression
from fastkernels.reading.parameters import Part, column_names, is_shared


def chosen_order(by: Any, parts: list[Part], own: Mapping[str, np.ndarray]) -> np.ndarray:
    """The old numbers in their new order. `own` has keys that belong to no distribution."""
    n = parts[0].family.n_components
    if not np.ndim(by):
        return np.argsort(_keys(by, parts, own), kind="stable")
    keys = np.ravel(by)
    if keys.dtype.kind in "iu" and np.array_equal(np.sort(keys), np.arange(n)):
        return keys.astype(np.int64)
    if keys.dtype.kind != "f" or len(keys) != n or np.isnan(keys).any():
        raise ValueError(
            f"by must hold each number from 0 to {n - 1} once, or {n} floats; got {by!r}."
        )
    return keys.argsort(kind="stable")


def check_unmoved(order: np.ndarray, masks: Mapping[str, Any]) -> None:
    """Settings that name states by number must mean the same afterwards."""
    for setting, mask in masks.items():
        if mask is not None and (mask[order] != mask).any():
            named = setting if setting == "end_states" else f"frozen[{setting!r}]"
            raise ValueError(f"This order would change the numbers that {named} refers to.")


def _keys(by: Any, parts: list[Part], own: Mapping[str, np.ndarray]) -> np.ndarray:
    columns = column_names(parts)
    if by is None or (type(by) is int and by not in columns and 0 <= by < len(columns)):
        by = columns[by or 0]
    for _, names, family, _ in parts:
        if by in names:
            return _means(family, names.index(by))
    keys = dict(own)
    for prefix, _, family, _ in reversed(parts):  # so that a plain name means the first that has it
        for name, values in family.values().items():
            if not is_shared(family, name):
                spellings = [name, prefix + name, family.public_names.get(name, name)]
                spellings += ["variances"] * (name == "covariances")
                keys |= dict.fromkeys(spellings, values.reshape(len(values), -1)[:, 0])
    stems = {name.rstrip("s_"): values for name, values in keys.items()}
    if (stem := str(by).rstrip("s_")) in stems:
        return stems[stem]
    raise ValueError(
        f"by is {by!r}, which is neither a column {columns[:20]} nor a parameter {sorted(keys)}."
    )


def _means(family: Any, column: int) -> np.ndarray:
    """Or the first parameter, for a family that has none. A regression's is where it rests."""
    n, d = family.n_components, family.n_features
    if isinstance(family, Regression):
        of_lags = family.coefficients[..., : d * family.lags].reshape(n, d, family.lags, d)
        return np.vecdot(np.linalg.pinv(np.eye(d) - of_lags.sum(axis=2))[:, column], family.means)
    try:
        means = family.emissions().expected_under(np.eye(n))
    except (NotImplementedError, ValueError):
        means = next(iter(family.values().values())).reshape(n, -1)
        return means[:, min(column, means.shape[1] - 1)]
    are_chances = means.shape[1] > d  # of each symbol
    return means @ np.arange(means.shape[1]) if are_chances else means[:, column]
