"""k-means on a weighted sample, for each of its groups."""

import math

import numpy as np

from fastkernels.engine.blocks import LARGEST_BLOCK_WORK, SMALLEST_SPLIT_WORK, kernel_input
from fastkernels.engine.rows import Block
from fastkernels.engine.threads import for_each
from fastkernels.gaussians.densities import Densities
from fastkernels.gaussians.sample import clumpy_units
from fastkernels.kernels.gaussian.kmeans import lloyd_steps, seed_centres
from fastkernels.kernels.simd import WIDE

_MAX_ITER = 20
_CLEAR_GAIN = 0.01
_TOLERANCE = 1e-3  # for d × the relative fall in inertia, which is twice the gain in log-likelihood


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
        groups = [(sample.X[rows], sample.weights[rows]) for rows in sample.group_rows()]
        return np.array([np.einsum("n,nd", w, X, dtype=np.float64) / w.sum() for X, w in groups])

    def cluster(unit: np.ndarray) -> np.ndarray:
        origin = sample.X[0]
        return (
            kmeans(rescaled(sample, origin, unit), count, rng, max_iter, n_jobs)[0] * unit + origin
        )

    centres = cluster(spread)
    if not max_iter or spread.min() == spread.max():
        return centres
    # Clusters along one column drown among many columns of noise. So k-means is tried again with
    # clumpy columns stretched, and the likelier result is kept.
    stretching = clumpy_units(sample.X)
    other = cluster(stretching)
    gains = _merit(sample, other, stretching, spread) - _merit(sample, centres, spread, spread)
    return np.where((gains > _CLEAR_GAIN).repeat(count)[:, None], other, centres)


def _merit(sample: Block, centres: np.ndarray, unit: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Each group's mean log-likelihood, less a constant, if its clusters are diagonal Gaussians."""
    n_groups, (n_centres, d) = len(sample.bounds) - 1, centres.shape
    factors = np.ones((n_centres, 1, 1)) / unit
    nearest = Densities(
        np.ones((n_groups, n_centres // n_groups)), centres, factors, sample.X.dtype
    )
    counts, _, second = nearest.expect(sample, np.full(n_groups, True), hard=True)[1]
    # One imagined row keeps a tiny cluster from looking perfect.
    row = sample.weights.sum() / len(sample.X)
    variances = (second[:, 0, :d] / spread**2 + row) / (counts + row)[:, None]
    scores = counts * (np.log(counts + row) - 0.5 * np.log(variances).sum(axis=1))
    return scores.reshape(n_groups, -1).sum(axis=1) / counts.reshape(n_groups, -1).sum(axis=1)


def rescaled(sample: Block, origin: np.ndarray, spread: np.ndarray) -> Block:
    """The sample as (x - origin) / spread, in the dtype of `origin`."""
    X = sample.X - origin
    X *= (1 / spread).astype(X.dtype)
    return sample._replace(X=kernel_input(X))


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


def kmeans(
    sample: Block, count: int, rng: np.random.Generator, max_iter: int, n_jobs: int | None
) -> tuple[np.ndarray, float]:
    """`count` centres for each group of complete, scaled rows, and the mean squared error."""
    X, (n, d) = sample.X, sample.X.shape
    columns = np.zeros((d, n + WIDE.lane_count(X.itemsize)), X.dtype)
    columns[:, :n] = X.T
    weights = sample.weights * (n / sample.weights.sum())
    closeness, groups = np.full(n, -np.inf, X.dtype), sample.group_rows()
    uniforms = rng.random((len(groups), count, 2 + int(math.log(count))))
    centres, inertias = np.empty((len(groups), count, d), X.dtype), [math.inf] * len(groups)

    def cluster(group: int) -> None:
        start, stop = groups[group].start, groups[group].stop
        # Kernels get a bounded amount of work at a time, so that Ctrl-C is heard.
        passes = int(LARGEST_BLOCK_WORK / ((stop - start) * d))
        for first in range(0, count, seeds := 1 + passes // uniforms.shape[2]):
            turns = group, slice(first, first + seeds)
            seed_centres(columns, weights, start, stop, uniforms[turns], closeness, centres[turns])
        for done in range(0, max_iter, steps := 1 + passes // count):
            limits = min(steps, max_iter - done), _TOLERANCE / d, inertias[group]
            inertias[group], settled = lloyd_steps(
                columns, X, weights, start, stop, *limits, centres[group]
            )
            if settled:
                break

    worth_threads = 10 * n * count * (d + 8) > SMALLEST_SPLIT_WORK
    for_each(cluster, range(len(groups)), n_jobs if worth_threads else 1)
    return centres.reshape(-1, d).astype(np.float64, copy=False), sum(inertias) / n
