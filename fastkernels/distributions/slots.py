"""A family's parameters as the kernels for independent columns train them."""

from typing import Any, NamedTuple

import numpy as np

from fastkernels.compiled.columnwise.layout import SLOTS
from fastkernels.engine.em import Parameter


class Slots(NamedTuple):
    code: int  # the family's number in `compiled.columnwise.layout`
    parameters: list[Parameter]  # each components × columns, in the order of their slots
    bounds: np.ndarray  # lowest and highest × components × columns × slots
    floors: np.ndarray  # each column's least variance


def slot_bounds(
    arrays: list[np.ndarray], limits: list[tuple[Any, Any]], frozen: list[np.ndarray | None]
) -> np.ndarray:
    """`Slots.bounds`, from each parameter's values, limits and mask of frozen components."""
    bounds = np.zeros((2, len(arrays[0]), arrays[0][0].size, SLOTS))
    for slot, (values, (lowest, highest), mask) in enumerate(
        zip(arrays, limits, frozen, strict=True)
    ):
        bounds[0, ..., slot], bounds[1, ..., slot] = lowest, highest
        if mask is not None:
            bounds[..., slot][:, mask] = values.reshape(len(values), -1)[mask]
    return bounds
