"""Where EM starts, and the floor that it will keep to."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastkernels.engine.blocks import Data
from fastkernels.engine.rows import Block
from fastkernels.gaussians.columns import Columns, describe_columns
from fastkernels.gaussians.densities import Densities
from fastkernels.gaussians.kmeans import kmeans_centres, without_gaps
from fastkernels.gaussians.parameters import Floor, Gaussians
from fastkernels.gaussians.settings import Settings


class Given(NamedTuple):
    """The parts of a start that a user set, or that an earlier fit left."""

    weights: np.ndarray | None = None
    means: np.ndarray | None = None
    covariances: np.ndarray | None = None
    objective: float = -np.inf

    @property
    def complete(self) -> bool:
        return all(part is not None for part in self)


def survey(
    sample: Block, settings: Settings, n_starts: int, rng: np.random.Generator
) -> tuple[Columns, list[np.ndarray]]:
    """The columns' units, and centres for each start."""
    columns = describe_columns(sample.X, common=settings.covariance_type == "spherical")
    return columns, [_centres(sample, columns, settings, rng) for _ in range(n_starts)]


def _centres(
    sample: Block, columns: Columns, settings: Settings, rng: np.random.Generator
) -> np.ndarray:
    count, method = settings.n_components, settings.init_params
    if method == "kmeans":
        return kmeans_centres(sample, count, columns.trial_units(), rng, settings.n_jobs)
    if method == "k-means++":
        return kmeans_centres(sample, count, [columns.spread], rng, max_iter=0)
    sample, centres = without_gaps(sample, count), []
    for rows in sample.group_rows():
        X, weights = sample.X[rows].astype(np.float64), sample.weights[rows]
        if method == "random_from_data":
            centres.append(X[rng.choice(len(X), count, replace=False, p=weights / weights.sum())])
        else:
            shares = rng.random((count, len(X)))
            shares *= weights / shares.sum(axis=0)
            centres.append(shares @ X / shares.sum(axis=1, keepdims=True))
    return np.concatenate(centres)


def start_from(
    centres: np.ndarray,
    data: Data,
    dtype: Any,
    row_masses: np.ndarray,
    spread: np.ndarray,
    floor: Floor,
    settings: Settings,
    given: Given,
) -> Gaussians:
    """Weights and covariances from one pass that hands each row to its nearest centre."""
    count, n_groups = settings.n_components, len(row_masses)
    method = "given" if given.means is not None else settings.init_params
    # Random responsibilities give every component the covariance of the whole group.
    anchors = centres[::count].repeat(count, axis=0) if method == "random" else centres
    start = Gaussians.around(settings.covariance_type, anchors, spread**2, n_groups)
    nearest = Densities(start.weights, start.means, start.factors, dtype)
    nearest.skip_correlations()
    expect = partial(nearest.expect, active=np.ones(n_groups, bool), hard=method != "random")
    sums = data.total(expect, nearest.row_work / n_groups)[1]
    if method != "kmeans":
        # Such a centre may be nearest to one row or none. One imagined row keeps it alive.
        sums.counts[:] += row_masses.repeat(count)
        n_matrices, n_rows, _ = start.covariances.shape
        masses = row_masses.repeat(n_matrices // n_groups)[:, None, None]
        sums.second[:, :n_rows, : len(spread)] += masses * start.covariances
    start.update(sums, nearest.centres, floor)
    if method != "kmeans":
        start.means[:] = centres
    if given.weights is not None:
        start.weights[:] = given.weights
    if given.covariances is not None:
        return Gaussians.create(
            settings.covariance_type, start.means, given.covariances, start.weights
        )
    return start
