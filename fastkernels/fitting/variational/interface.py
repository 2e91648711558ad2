"""What the variational estimators accept and refuse."""

from typing import Any, NoReturn

import numpy as np

from fastkernels.engine.checks import check_shape

COVARIANCE_TYPES = ("full", "tied", "diag", "spherical")  # those with a conjugate prior


def check_above(name: str, values: Any, shape: tuple, low: float = 0) -> np.ndarray:
    """A prior or posterior whose entries must all exceed `low`."""
    array = check_shape(name, values, shape)
    if not array.min() > low:
        raise ValueError(f"{name} should be greater than {low}, but got {array.min():.3f}.")
    return array


def not_offered(method: str, remedy: str) -> Any:
    """Hides an inherited method, from `hasattr` too."""

    def refuse(model: Any) -> NoReturn:
        raise AttributeError(f"{type(model).__name__} has no {method}. {remedy}")

    return property(refuse)
