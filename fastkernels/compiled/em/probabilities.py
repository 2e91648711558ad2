"""The M-step of start, transition and symbol probabilities, and of mixing weights."""

from typing import NamedTuple

import numpy as np

from fastkernels.compiled.jit import inline, kernel

_SUM_TOLERANCE = 1.001e-5  # hmmlearn's


class Probabilities(NamedTuple):
    """Rows that each sum to 1, and how they are trained. The arrays have one shape."""

    values: np.ndarray
    pseudocounts: np.ndarray  # a Dirichlet prior less 1; -inf holds a zero, or a whole row
    floor: np.ndarray
    is_trained: bool


@kernel
def first_bad_row(rows: np.ndarray) -> int:
    """The first row that is not a distribution, or -1."""
    for i in range(len(rows)):
        total, is_negative = 0.0, False
        for j in range(rows.shape[1]):
            total += rows[i, j]
            is_negative |= rows[i, j] < 0
        if is_negative or not abs(total - 1) <= _SUM_TOLERANCE:
            return i
    return -1


@inline
def normalize_row(values: np.ndarray, floor: np.ndarray, i: int, total: float) -> None:
    """Turn a row of weights into the likeliest probabilities that keep to the floor."""
    scale = 1 / total
    for _ in range(values.shape[1]):  # raising some to the floor may push others under it
        free, budget = 0.0, 1.0
        for j in range(values.shape[1]):
            if values[i, j] * scale < floor[i, j]:
                budget -= floor[i, j]
            else:
                free += values[i, j]
        if not budget / free < scale:
            break
        scale = budget / free
    for j in range(values.shape[1]):
        values[i, j] = max(values[i, j] * scale, floor[i, j])


@kernel
def update_probabilities(table: Probabilities, counts: np.ndarray) -> None:
    """Set the modes of the Dirichlet posteriors. A row with no weight stays as it was."""
    values, pseudocounts, floor, is_trained = table
    for i in range(len(values) if is_trained else 0):
        total = 0.0
        for j in range(values.shape[1]):
            total += max(counts[i, j] + pseudocounts[i, j], 0.0)
        if total > 1e-290:
            for j in range(values.shape[1]):
                values[i, j] = max(counts[i, j] + pseudocounts[i, j], 0.0)
            normalize_row(values, floor, i, total)


@kernel
def renormalize(table: Probabilities) -> None:
    """Make positive values into probabilities again, after an extrapolation."""
    values, pseudocounts, floor, is_trained = table
    for i in range(len(values) if is_trained else 0):
        total, is_frozen = 0.0, True
        for j in range(values.shape[1]):
            total += values[i, j]
            is_frozen &= pseudocounts[i, j] == -np.inf
        if not is_frozen:
            normalize_row(values, floor, i, total)
