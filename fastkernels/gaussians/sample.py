"""A bounded sample that stands in for the data when choosing floors and starts."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastkernels.engine.blocks import Data, kernel_input
from fastkernels.engine.checks import check_finite
from fastkernels.engine.rows import Block, Rows
from fastkernels.gaussians.densities import Densities
from fastkernels.gaussians.parameters import Floor, relative_floor

SMALLEST_SAMPLE = 2048
ROWS_PER_CENTRE = 48
_COLUMN_SAMPLE = 384
_GOLDEN_FRACTIONS = np.arange(_COLUMN_SAMPLE) * (5**0.5 - 1) / 2 % 1
_QUANTILE_BINS = 16
_NORMAL_BIN_WIDTH = 3.15 / _QUANTILE_BINS  # the median width of those bins, for N(0, 1)
_NORMAL_WIDTH = 3.7  # about e to the entropy of N(0, 1), as `clumpy_units` estimates it
_CONSTANT_COLUMN_FLOOR = 1e-6
_SQUARABLE = {4: 1e15, 8: 1e140}  # by bytes in a float


class Columns(NamedTuple):
    """Each column's own units. Both follow its scale, and ignore offsets and empty stretches."""

    spread: np.ndarray  # a standard deviation with the space between clusters closed up
    resolution: np.ndarray  # the lower decile of gaps between distinct values; 0 if constant

    def in_common_units(self) -> "Columns":
        """The same with one spread for all, for a model that takes all columns to be alike."""
        varying = self.spread[self.resolution > 0]
        common = np.sqrt(varying @ varying / len(varying)) if len(varying) else 1.0
        return self._replace(spread=np.full(len(self.spread), common))

    def floor(self, dtype: Any) -> Floor:
        """The default floor. It is below the data's own detail, so only a collapse reaches it."""
        # A millionth of the variance, unless that is coarser than the rounding of the data itself
        # (gap²/12), or needlessly fine for a column of a few levels.
        squared_gap = self.resolution**2
        variances = np.minimum(
            np.maximum(1e-6 * self.spread**2, 1e-3 * squared_gap), squared_gap / 12
        )
        return Floor(
            np.where(variances > 0, variances, _CONSTANT_COLUMN_FLOOR), relative_floor(dtype)
        )


def column_spread(X: np.ndarray, *, common: bool) -> np.ndarray:
    columns = describe_columns(X)
    return (columns.in_common_units() if common else columns).spread


def describe_columns(X: np.ndarray) -> Columns:
    """Measure the columns of a sample, ignoring NaN."""
    check_finite(X, allow_nan=True)
    ordered = _sorted_columns(X)
    last = np.maximum((ordered == ordered).sum(axis=1) - 1, 0)
    places = last[:, None] * np.arange(_QUANTILE_BINS + 1) // _QUANTILE_BINS
    quantiles = ordered[np.arange(len(ordered))[:, None], places]
    resolution = _typical_gap(ordered, 0.1)
    if not resolution.all():  # the rows skipped above may hold a rare value
        extent = np.nan_to_num(np.fmax.reduce(X) - np.fmin.reduce(X))
        resolution = np.where(resolution > 0, resolution, extent)
    # Few distinct values leave most bins empty; such a column spreads over its own range.
    extent = np.fmax(quantiles[:, -1] - quantiles[:, 0], resolution)
    spread = np.minimum(_typical_gap(quantiles, 0.5) / _NORMAL_BIN_WIDTH, extent / 2)
    spread = np.where(spread > 0, spread, np.where(extent > 0, extent, 1.0))
    limit = _SQUARABLE[X.itemsize]
    if not 1 / limit < spread.min() <= spread.max() < limit:
        column = abs(np.log(spread)).argmax()
        raise ValueError(
            f"Column {column} of X varies by about {spread[column]:.0e}, which is too large or "
            f"too small to square in {X.dtype}. Rescale it."
        )
    return Columns(spread, resolution)


def clumpy_units(X: np.ndarray) -> np.ndarray:
    """A unit for each complete column that is smaller the more its values gather in clumps.

    The measure is the column's entropy against that of a Gaussian with the same variance.
    """
    ordered = _sorted_columns(X)
    n, step = ordered.shape[1], 1 + ordered.shape[1] // 64
    deviation = ordered.std(axis=1)
    deviation[deviation == 0] = 1
    widths = (ordered[:, step:] - ordered[:, :-step]) * (
        n / step / _NORMAL_WIDTH / deviation[:, None]
    )
    ratios = np.exp(np.log(np.where(widths > 0, widths, 1)).sum(axis=1) / (n - step))
    return deviation * np.minimum(np.maximum(ratios, 0.1), 1) ** 3


def _sorted_columns(X: np.ndarray) -> np.ndarray:
    """Columns × some rows, each in ascending order with NaN last."""
    ordered = _spaced_rows(X, _COLUMN_SAMPLE).T.astype(np.float64, order="C")
    ordered.sort()
    return ordered


def _spaced_rows(X: np.ndarray, count: int) -> np.ndarray:
    """Rows from all over X. A fixed stride could fall in step with a cycle in the data."""
    return (
        X if len(X) <= count else X.take((_GOLDEN_FRACTIONS[:count] * len(X)).astype(int), axis=0)
    )


def _typical_gap(ordered: np.ndarray, quantile: float) -> np.ndarray:
    """A quantile of the positive gaps in each sorted row, or 0 if it has none."""
    if ordered.shape[1] < 2:
        return np.zeros(len(ordered))
    gaps = np.fmax(ordered[:, 1:] - ordered[:, :-1], 0)
    gaps.sort()
    return gaps[np.arange(len(gaps)), -1 - ((gaps > 0).sum(axis=1) * (1 - quantile)).astype(int)]


def on_sample(
    data: Data, group_sizes: np.ndarray, d: int, n_centres: int, use: Callable[[Block], Any]
) -> Any:
    """`use(sample)`, run where the data lives. Each group gets enough rows for `n_centres`.

    Small groups are taken whole. The sample has weights, and none of them is zero.
    """
    rates = max(SMALLEST_SAMPLE, ROWS_PER_CENTRE * n_centres) / np.maximum(group_sizes, 1)
    rates[rates > 0.5] = 1  # remote rows would bring the sample up to about the whole
    work = 40 * d + 200 if rates.min() < 1 else 0
    return data.total(partial(_draw, rates=rates), work, partial(_use_joined, use))


def _draw(block: Block, rates: np.ndarray) -> list[Block]:
    X, weights, bounds, targets = block
    if rates.min() >= 1 and not len(weights):
        return [Block(X, kernel_input(np.ones(len(X))), bounds, targets)]
    chances = rates.repeat(bounds[1:] - bounds[:-1])
    if rates.min() < 1:
        # Far rows are likelier to be drawn and weigh less, so a small remote cluster is not missed.
        chances *= 1 + _share(_remoteness(X))
    # The same data gives the same draw, and so the same floor, in any units. Each block needs a
    # seed of its own, or at a low rate they would all miss alike.
    seed = chances[:32].astype(np.float32).argsort(kind="stable")
    if len(weights):
        chances *= np.maximum(_share(weights), 1) * (weights > 0)
    kept = np.flatnonzero(np.random.default_rng(seed).random(len(X)) < chances)
    weights = (weights[kept] if len(weights) else 1) / np.minimum(chances[kept], 1)
    targets = None if targets is None else targets[kept]
    return [Block(kernel_input(X[kept]), kernel_input(weights), kept.searchsorted(bounds), targets)]


def _share(values: np.ndarray) -> np.ndarray:
    """Values over their mean."""
    mean = values.mean(dtype=np.float64)
    return values / mean if 0 < mean < np.inf else np.ones(len(values))


def _remoteness(X: np.ndarray) -> np.ndarray:
    """Each row's squared distance from the middle of the block, in standard deviations."""
    pilot = np.nan_to_num(_spaced_rows(X, 64).astype(np.float64), posinf=0, neginf=0)
    with np.errstate(over="ignore", invalid="ignore"):
        spread = pilot.std(axis=0)
    factors = 1 / np.where((spread > 0) & (spread < np.inf), spread, 1e-6)
    middle = Densities(np.ones((1, 1)), pilot.mean(axis=0)[None], factors[None, None], X.dtype)
    logs = np.empty(len(X), X.dtype)
    middle.fill(X, logs)
    return logs.max() - logs


def _use_joined(use: Callable[[Block], Any], parts: list[Block]) -> Any:
    if len(parts) == 1:
        return use(parts[0])
    X, weights, groups = (
        np.concatenate(column)
        for column in zip(*((p.X, p.weights, p.groups()) for p in parts), strict=True)
    )
    targets = None if parts[0].targets is None else np.concatenate([p.targets for p in parts])
    rows = Rows(X, weights, groups, targets, n_groups=len(parts[0].bounds) - 1)
    return use(rows.block(slice(0, len(X))))
