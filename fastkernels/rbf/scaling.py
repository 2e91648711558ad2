"""The scale of each column, chosen by small pilot networks on a sample of the training rows."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastkernels.engine.blas import small_algebra
from fastkernels.engine.blocks import kernel_input
from fastkernels.engine.rows import Block
from fastkernels.gaussians.basis import Basis
from fastkernels.gaussians.columns import describe_columns
from fastkernels.gaussians.densities import scatter_about
from fastkernels.rbf.output_layer import CAUTIOUS_GCV, Design, ridge_solution
from fastkernels.rbf.ridge import CLEAR_GAIN
from fastkernels.rbf.units import Placement, place_units

_PILOT_UNITS = 64, 128  # at most: on narrow tables, and on wide ones
_PILOT_ROWS = 384, 1024
_ROWS_PER_UNIT = 16
_SLOPE_ROWS = 256
_FEW_COLUMNS = 2  # which the units cover, whether or not the targets depend on them
_FEW_UNITS = 8
_SKEWED = 3.0  # between a column's standard deviation and its robust spread
_MOST_STEPS = 3
_LEAST_RELEVANCE = 0.02
_EVEN_RELEVANCE = 0.4
_REMOTE_DEVIATIONS = 4.0
_MOST_REMOTE_ROWS = 512


class Scaling(NamedTuple):
    """A unit for each column, and the smoothing that suits them."""

    scale: np.ndarray
    smoothing: float

    @classmethod
    def of(cls, scale: np.ndarray) -> "Scaling":
        return cls(scale, 20.0 + 4 * len(scale))


class _Pilot(NamedTuple):
    gcv: float
    scaling: Scaling
    slopes: np.ndarray  # the outputs' root mean square slope along each scaled column


def can_bend(n_units: int, d: int) -> bool:
    """Whether there are more units than a plane needs. Fewer tell nothing about the columns."""
    return n_units > max(d, _FEW_UNITS)


def choose_scaling(
    sample: Block, n_units: int, n_outputs: int, linear: bool, rng: np.random.Generator
) -> Scaling:
    """Give a column a larger scale the less the targets change along it.

    The start is the standard deviation, or the robust spread if that suits skewed columns better.
    """
    spread, d = describe_columns(sample.X, allow_nan=False).spread, sample.X.shape[1]
    if d == 1:
        return Scaling.of(spread)
    if len(sample.X) > _PILOT_ROWS[1]:
        sample = _pooled_rows(sample, _PILOT_ROWS[1], rng)
    deviation = _deviations(sample)[1]
    deviation = np.where(deviation > 0, deviation, spread)
    is_skewed = (deviation > _SKEWED * spread).any()
    if d <= _FEW_COLUMNS and not is_skewed:
        return Scaling.of(spread)
    if not can_bend(n_units, d):
        return Scaling.of(deviation)

    n_units = min(n_units, np.clip(2 * d, *_PILOT_UNITS))
    rows = _pooled_rows(sample, np.clip(_ROWS_PER_UNIT * n_units, *_PILOT_ROWS), rng)

    fit = partial(_pilot, rows, n_units=n_units, n_outputs=n_outputs, linear=linear, rng=rng)
    with small_algebra(max(n_units, d)):
        best = fit(Scaling.of(deviation))
        if is_skewed:
            robust = fit(Scaling.of(np.minimum(spread, deviation)))
            best = robust if robust.gcv < CLEAR_GAIN * best.gcv else best
        for _ in range(_MOST_STEPS):
            if not best.slopes.min() < _EVEN_RELEVANCE * best.slopes.max():
                break
            # The square root damps the step, as slopes are measured under the scales before it.
            relevance = np.maximum(best.slopes / best.slopes.max(), _LEAST_RELEVANCE)
            shrunk = fit(Scaling.of(best.scaling.scale / np.sqrt(relevance)))
            if not shrunk.gcv < CLEAR_GAIN * best.gcv:
                break
            best = shrunk

        # Shrinking made the clusters smaller. Units as wide as before reach further into the tails.
        scale, smoothing = best.scaling
        shrinkage = float((np.minimum(deviation / scale, 1) ** 2).mean())
        wide = Scaling(scale, smoothing / shrinkage)
        return wide if shrinkage < 1 and CLEAR_GAIN * fit(wide).gcv < best.gcv else best.scaling


def remote_rows(sample: Block, all_if_few: bool) -> np.ndarray:
    """The numbers of the rows that lie furthest out along some column; none if tails are light."""
    if all_if_few and len(sample.X) <= _MOST_REMOTE_ROWS:
        return np.arange(len(sample.X))
    distances, deviation = _deviations(sample)
    reach = (abs(distances) / np.where(deviation > 0, deviation, 1)).max(axis=1)
    if reach.max() <= _REMOTE_DEVIATIONS:
        return np.empty(0, int)
    return reach.argsort(kind="stable")[-_MOST_REMOTE_ROWS:]


def _deviations(sample: Block) -> tuple[np.ndarray, np.ndarray]:
    """The rows less their mean, and each column's standard deviation: exactly 0 if constant."""
    columns = np.subtract(sample.X.T, sample.X[0][:, None], dtype=np.float64, order="C")
    shares = sample.weights / sample.weights.sum()
    columns -= np.einsum("dn,n->d", columns, shares)[:, None]
    variances = np.einsum("dn,dn->d", columns * shares, columns)
    if not variances.max() < np.inf:
        raise ValueError("X is too large to square: rescale it.")
    return columns.T, np.sqrt(variances)


def _pooled_rows(sample: Block, count: int, rng: np.random.Generator) -> Block:
    """Up to `count` rows in random order, as one group."""
    assert sample.targets is not None
    rows = rng.permutation(len(sample.X))[:count]
    X, weights = kernel_input(sample.X[rows]), kernel_input(sample.weights[rows])
    return Block(X, weights, np.array([0, len(rows)]), sample.targets[rows])


def _pilot(
    rows: Block,
    scaling: Scaling,
    n_units: int,
    n_outputs: int,
    linear: bool,
    rng: np.random.Generator,
) -> _Pilot:
    """Fit a network of spherical Gaussian units under this scaling."""
    assert rows.targets is not None
    scale, smoothing = scaling
    placement = Placement(np.array([n_units]), "spherical", False, 1)
    offset, centres, covariances = place_units(rows, scale, placement, rng)
    variances = smoothing * covariances
    design = Design(Basis(offset, scale, centres, variances**-0.5, "gaussian", linear), n_outputs)
    table = kernel_input(design.table(rows.X, rows.targets))
    sums = scatter_about(rows._replace(X=table), table[:1])
    fit = ridge_solution(sums, design, table[0], len(table), None, CAUTIOUS_GCV)

    # ∂y/∂z = Σ w φ (centre - z) / variance, plus the linear weight.
    n = min(len(table), max(_SLOPE_ROWS // n_outputs, 32))
    terms = table[:n, :n_units] * (fit.coef[:, None, :n_units] / variances[0])
    slopes = terms @ centres - terms.sum(axis=2, keepdims=True) * ((rows.X[:n] - offset) / scale)
    if linear:
        slopes += fit.coef[:, None, n_units:]
    return _Pilot(
        fit.gcv, scaling, np.sqrt(np.einsum("knd,knd,n->d", slopes, slopes, rows.weights[:n]))
    )
