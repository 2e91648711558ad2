"""k-means on a sample: EM with hard assignments and a fixed, spherical covariance."""

from functools import partial

import numpy as np

from fastkernels.engine.blocks import LARGEST_BLOCK_WORK, kernel_input
from fastkernels.engine.em import run_em
from fastkernels.engine.rows import Block, Rows
from fastkernels.gaussians.densities import Densities
from fastkernels.kernels.gaussian.seeding import seed_centres
from fastkernels.kernels.simd import WIDE

_MAX_ITER = 100
_TINY = 1e-300
_TOLERANCE = 3e-4  # the relative fall in inertia that is worth another iteration


def kmeans_centres(
    sample: Block,
    count: int,
    spread: np.ndarray,
    rng: np.random.Generator,
    n_jobs: int | None = None,
    max_iter: int = _MAX_ITER,
) -> np.ndarray:
    """`count` centres for each group of a weighted sample, measuring each column in `spread`.

    With max_iter=0 they are the k-means++ seeds.
    """
    sample = without_gaps(sample, count)
    if count == 1 and max_iter:
        masses = np.add.reduceat(sample.weights, sample.bounds[:-1])[:, None]
        return np.add.reduceat(sample.X * sample.weights[:, None], sample.bounds[:-1]) / masses
    origin = sample.X[0]
    scaled = sample._replace(X=kernel_input((sample.X - origin) / spread, sample.X.dtype))
    seeds = seed_rows(scaled, count, rng)
    if not max_iter:
        return sample.X[seeds].astype(np.float64)
    return lloyd(scaled, scaled.X[seeds], max_iter, n_jobs)[0] * spread + origin


def without_gaps(sample: Block, count: int) -> Block:
    """The complete rows if every group has plenty, or else all rows with column means for NaN."""
    gaps = np.isnan(sample.X)
    if not gaps.any():
        return sample
    complete = np.flatnonzero(~gaps.any(axis=1))
    bounds = complete.searchsorted(sample.bounds)
    if np.diff(bounds).min() >= 20 * count:
        return Block(
            kernel_input(sample.X[complete]), kernel_input(sample.weights[complete]), bounds
        )
    if gaps.all(axis=0).any():
        raise ValueError(f"Column {gaps.all(axis=0).argmax()} of X is all NaN. Drop that column.")
    return sample._replace(X=kernel_input(np.where(gaps, np.nanmean(sample.X, axis=0), sample.X)))


def seed_rows(sample: Block, count: int, rng: np.random.Generator) -> np.ndarray:
    """The row numbers of `count` k-means++ seeds for each group."""
    (n, d), dtype = sample.X.shape, sample.X.dtype
    columns = np.zeros((d, n + WIDE.lane_count(dtype.itemsize)), dtype)
    columns[:, :n] = sample.X.T
    weights, closeness = (
        (sample.weights / sample.weights.max()).astype(dtype),
        np.full(n, -np.inf, dtype),
    )
    n_groups, n_trials = len(sample.bounds) - 1, 2 + int(np.log(count))
    uniforms, chosen = (
        rng.random((n_groups, count, n_trials)),
        np.empty((n_groups, count), np.int64),
    )
    at_a_time = max(1, int(LARGEST_BLOCK_WORK / (n * d * n_trials)))
    for group, rows in enumerate(sample.group_rows()):
        for first in range(0, count, at_a_time):
            turns = group, slice(first, first + at_a_time)
            seed_centres(
                columns, weights, rows.start, rows.stop, uniforms[turns], closeness, chosen[turns]
            )
    return chosen.ravel()


def lloyd(
    sample: Block, centres: np.ndarray, max_iter: int, n_jobs: int | None
) -> tuple[np.ndarray, float]:
    """Move each centre to the mean of its nearest rows. Also returns the last step's inertia."""
    n_groups, d = len(sample.bounds) - 1, centres.shape[1]
    rows, centres = Rows.of(sample, n_jobs), np.array(centres, sample.X.dtype)
    nearest = Densities.of_distances(centres, n_groups, centres.dtype)  # a view: it follows them

    def iterate(active: np.ndarray) -> np.ndarray:
        expect = partial(nearest.expect, active=active, hard=True)
        scores, (counts, first, _) = rows.total(expect, nearest.row_work / n_groups)
        centres[:] += first[:, :d] / np.maximum(counts, _TINY)[:, None]
        return np.log(_TINY - 2 * scores)

    trace = run_em(iterate, n_groups, max_iter, _TOLERANCE)
    return centres.astype(np.float64, copy=False), float(np.exp(trace.final).sum())
