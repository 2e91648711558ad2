"""Gaussians to start EM from: centres from a sample, and the spread of the rows nearest to each."""

from functools import partial
from typing import Any

import numpy as np

from fastkernels.compiled.gaussian.evaluate import LABELS
from fastkernels.engine.blocks import Data, kernel_input
from fastkernels.engine.rows import Block
from fastkernels.gaussians.columns import Columns
from fastkernels.gaussians.densities import Densities, moments_about
from fastkernels.gaussians.kmeans import kmeans_centres, without_gaps
from fastkernels.gaussians.parameters import Floor, Gaussians
from fastkernels.gaussians.structures import Structure

START_METHODS = ("kmeans", "k-means++", "random", "random_from_data")
# NumPy is quick enough for so few, and a first fit with gaps then waits for one kernel fewer.
_FEW_VALUES = 1 << 15


def choose_centres(
    sample: Block,
    count: int,
    columns: Columns,
    method: str,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> np.ndarray:
    """`count` centres for each group of the sample, by one of START_METHODS."""
    sample = without_gaps(sample, count, columns.median)
    if method == "kmeans":
        return kmeans_centres(sample, count, columns.trial_units(), rng, n_jobs)
    if method == "k-means++":
        return kmeans_centres(sample, count, [columns.spread], rng, max_iter=0)
    centres = []
    for rows in sample.group_rows():
        X, weights = sample.X[rows].astype(np.float64), sample.weights[rows]
        if method == "random_from_data":
            centres.append(X[rng.choice(len(X), count, replace=False, p=weights / weights.sum())])
        else:
            shares = rng.random((count, len(X)))
            shares *= weights / shares.sum(axis=0)
            centres.append(shares @ X / shares.sum(axis=1, keepdims=True))
    return np.concatenate(centres)


def nearest(X: np.ndarray, centres: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Each row's nearest centre, with columns measured in `spread`."""
    if X.size < _FEW_VALUES and (is_gap := np.isnan(X)).any():
        origin = centres.mean(axis=0)
        points, centres = np.where(is_gap, 0, (X - origin) / spread), (centres - origin) / spread
        return (points @ centres.T - ~is_gap @ centres.T**2 / 2).argmax(axis=1)
    labels = np.zeros(len(X), np.int64)
    if len(centres) > 1:
        units = np.tile(1 / spread, (len(centres), 1, 1))
        distances = Densities(np.ones((1, len(centres))), centres, units, X.dtype)
        distances.fill(X, labels, what=LABELS)
    return labels


def _alike(
    structure: Structure, centres: np.ndarray, n_groups: int, covariance: np.ndarray
) -> Gaussians:
    """Gaussians with one stacked covariance, which is yet to be factorised."""
    (n, d), means = centres.shape, np.array(centres, np.float64, order="C")
    stack = covariance[None].repeat(structure.stacked_shape(n_groups, n // n_groups, d)[0], axis=0)
    return Gaussians.unfactorized(structure, np.ones((n_groups, n // n_groups)), means, stack)


def gaussians_around(
    centres: np.ndarray,
    data: Data,
    sizes: np.ndarray,
    dtype: Any,
    structure: Structure,
    spread: np.ndarray,
    floor: Floor,
    *,
    imagined_rows: float = 1.0,
    is_partial: bool = False,
    hard: bool = True,
) -> Gaussians:
    """The weight, mean and covariance of each centre's nearest rows; or, unless `hard`, of all.

    `sizes` counts each group's rows.
    A centre may be nearest to one row or none, so each also gets imagined rows of this spread.
    """
    n_groups, (n, d) = len(sizes), centres.shape
    count, variances = n // n_groups, structure.of_variances(spread**2)
    start = _alike(structure, centres, n_groups, variances)
    start.floor_and_factorize(floor)
    stack = start.covariances
    distances = Densities(start.weights, start.means, start.factors, dtype)
    distances.skip_correlations()
    expect = partial(distances.expect, active=np.ones(n_groups, bool), hard=hard)
    sums = data.total(expect, distances.row_work / n_groups)[1]

    counts, scatter = sums.counts.reshape(n_groups, count), sums.second[:, : len(variances), :d]
    row_masses = counts.sum(axis=1) / sizes
    if is_partial and structure.has_correlations:  # EM will see more rows than gave these
        n_rows = (counts / row_masses[:, None]).reshape(len(stack), -1).sum(axis=1)[:, None, None]
        scatter *= np.maximum(n_rows / (n_rows + d), np.eye(d))
    counts += imagined_rows * row_masses[:, None]
    scatter += imagined_rows * row_masses.repeat(len(stack) // n_groups)[:, None, None] * variances
    start.update(sums, distances.centres, floor)
    start.weights[:] = counts / counts.sum(axis=1, keepdims=True)
    return start


def gaussians_under(
    weights: np.ndarray, X: np.ndarray, structure: Structure, columns: Columns, floor: Floor
) -> Gaussians:
    """One group from an M-step under rows × components weights, and part of an imagined row."""
    d, imagined = X.shape[1], 0.2
    X = X if X.min() == X.min() else kernel_input(np.where(X == X, X, columns.median), X.dtype)
    counts = weights.sum(axis=0) + 1e-9
    centres = (weights.T @ X + 1e-9 * columns.median) / counts[:, None]
    sums = moments_about(X, weights, centres, structure.has_correlations)
    variances = structure.of_variances(columns.spread**2)
    sums.counts[:] += imagined
    sums.second[:, : len(variances), :d] += imagined * variances
    gaussians = _alike(structure, centres, 1, variances)
    gaussians.update(sums, kernel_input(centres, X.dtype), floor)
    return gaussians
