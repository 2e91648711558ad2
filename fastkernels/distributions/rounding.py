"""How finely each column was recorded, which is as narrow as a component may become.

A value stands for an interval as wide as the smallest gap between values. One that is often tied,
such as a return of zero, stands for half of the shortest interval that holds as many other rows.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastkernels.distributions.base import TrainingData
from fastkernels.engine.rows import Block
from fastkernels.gaussians.sample import SMALLEST_SAMPLE, spaced_rows

_FEWEST_FROM_A_BLOCK = 32
_ROUNDING_ERROR = 1e-9  # of a column's range; values that differ by less are tied


class Detail(NamedTuple):
    """Measures of each column's distinct values."""

    floors: np.ndarray  # the variance within the interval that a value stands for
    varies: np.ndarray
    middles: np.ndarray
    ranges: np.ndarray  # from the lowest decile to the highest


def measure_detail(data: TrainingData, check: Callable, atom: float) -> Detail:
    """From a few values of each block, which are checked. The `atom` has a mass of its own."""
    share = min(SMALLEST_SAMPLE / data.n_rows, 1)
    return data.rows.total(partial(_some_values, share, check, atom), 0, _measure)


def _some_values(share: float, check: Callable, atom: float, block: Block) -> list[list]:
    X = block.X[block.weights > 0] if len(block.weights) else block.X
    count = max(round(share * len(block.X)), _FEWEST_FROM_A_BLOCK)
    check(some := spaced_rows(X, count))
    columns = [x[(x == x) & (x != atom)] for x in some.T]
    for j, whole in enumerate(X.T):
        if 2 * len(columns[j]) < len(some):  # mostly missing, so look further
            columns[j] = spaced_rows(whole[(whole == whole) & (whole != atom)], count)
            check(columns[j])
    return [columns]


def _measure(blocks: list[list[np.ndarray]]) -> Detail:
    columns = (np.concatenate(pieces, dtype=np.float64) for pieces in zip(*blocks, strict=True))
    widths, *others = map(np.array, zip(*map(_measure_column, columns), strict=True))
    return Detail(widths**2 / 12, *others)


def _measure_column(x: np.ndarray) -> tuple[float, bool, float, float]:
    values, counts = np.unique(x, return_counts=True)
    if len(values) < 2:
        size = abs(middle := values.sum()) or 1.0
        return 1e-3 * size, False, middle, size
    gaps, tenth = values[1:] - values[:-1], len(values) // 10
    span = values[-1 - tenth] - values[tenth]
    width = gaps[gaps > _ROUNDING_ERROR * span].min()
    if (most := counts.max()) > 2:
        others = values.repeat(counts * (np.arange(len(values)) != counts.argmax()))
        reach = min(most, len(others) // 2)
        width = max(width, (others[reach:] - others[: len(others) - reach]).min() / 2)
    return width, True, values[len(values) // 2], span
