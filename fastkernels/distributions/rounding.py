"""How finely each column was recorded, which is as narrow as a component may become."""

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

    floors: np.ndarray  # the variance of rounding to the smallest gap between them
    varies: np.ndarray
    middles: np.ndarray
    ranges: np.ndarray  # from the lowest decile to the highest


def measure_detail(data: TrainingData, check: Callable[[np.ndarray], None]) -> Detail:
    """From a few values of each block, which are checked."""
    share = min(SMALLEST_SAMPLE / data.n_rows, 1)
    return data.rows.total(partial(_some_values, share, check), 0, _measure)


def _some_values(share: float, check: Callable, block: Block) -> list[list[np.ndarray]]:
    X = block.X[block.weights > 0] if len(block.weights) else block.X
    count = max(round(share * len(block.X)), _FEWEST_FROM_A_BLOCK)
    columns = list(spaced_rows(X, count).T)
    for j, column in enumerate(columns):
        if 2 * np.count_nonzero(np.isnan(column)) > count:  # mostly missing, so look further
            columns[j] = spaced_rows(X[:, j][X[:, j] == X[:, j]], count)
        check(columns[j])
    return [columns]


def _measure(blocks: list[list[np.ndarray]]) -> Detail:
    measures = []
    for pieces in zip(*blocks, strict=True):
        values = np.concatenate(pieces, dtype=np.float64)
        values = np.unique(values[values == values])
        if len(values) < 2:
            middle = values.sum()
            measures.append((1e-3 * (abs(middle) or 1), False, middle, abs(middle) or 1))
            continue
        gaps, tenth = values[1:] - values[:-1], len(values) // 10
        span = values[-1 - tenth] - values[tenth]
        gap = gaps[gaps > _ROUNDING_ERROR * span].min()
        measures.append((gap, True, values[len(values) // 2], span))
    gaps, *others = map(np.array, zip(*measures, strict=True))
    return Detail(gaps**2 / 12, *others)
