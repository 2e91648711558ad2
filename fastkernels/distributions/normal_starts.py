"""The Gaussians that a `Normal` starts from, on a sample of the rows."""

from typing import Any

import numpy as np

from fastkernels.distributions.sample import Sample
from fastkernels.engine.rows import Block, Rows
from fastkernels.gaussians.kmeans import without_gaps
from fastkernels.gaussians.parameters import Gaussians
from fastkernels.gaussians.starts import choose_centres, gaussians_around


def from_clusters(normal: Any, sample: Sample, rng: np.random.Generator) -> Gaussians:
    """By the start method, or from the known states."""
    count, method = normal.layout[1], normal.start_method
    if sample.known is not None:
        labels = sample.labels(count, rng, sample.X, normal.columns)
        return from_labels(normal, sample, labels, count, 1, rng)
    centres = choose_centres(sample.block, count, normal.columns, method, rng, normal.n_jobs)
    start = _around(
        normal,
        # Random responsibilities give every component the covariance of the whole group.
        centres[::count].repeat(count, axis=0) if method == "random" else centres,
        sample.block,
        imagined_rows=1 if count > 1 or method != "kmeans" else 1e-6,
        is_partial=sample.is_partial,
        hard=method != "random",
    )
    if method != "kmeans":
        start.means[:] = centres
    return start


def _around(normal: Any, centres: np.ndarray, block: Block, **options: Any) -> Gaussians:
    rows = Rows.of(block, normal.n_jobs), block.bounds[1:] - block.bounds[:-1], normal.dtype
    return gaussians_around(
        centres, *rows, normal.structure, normal.columns.spread, normal.floor, **options
    )


def from_means(normal: Any, sample: Sample) -> Gaussians:
    """The given means, with the data's covariance plus the floor, as hmmlearn starts."""
    X, weights, _, _ = without_gaps(sample.block, 1, normal.columns.median)
    offsets = X - weights @ X / weights.sum()
    weighted = offsets * weights[:, None] / max(weights.sum() - 1, 1)
    variances = np.einsum("nd,nd->d", weighted, offsets)
    ridge = np.maximum(normal.floor.variances, 10 * normal.floor.relative * variances)
    if normal.structure.has_correlations:
        covariance = weighted.T @ offsets + np.diag(ridge)
    else:
        covariance = normal.structure.of_variances(variances + ridge)
    stack = np.broadcast_to(covariance, normal.structure.stacked_shape(*normal.layout, X.shape[1]))
    even = np.full(normal.layout, 1 / normal.layout[1])
    return Gaussians.create(normal.structure, normal.means, stack, even, normal.floor)


def from_labels(
    normal: Any,
    sample: Sample,
    labels: np.ndarray,
    n_labels: int,
    count: int,
    rng: np.random.Generator,
) -> Gaussians:
    """`count` Gaussians on the rows of each label."""
    rows = np.arange(len(labels))
    for label in np.flatnonzero(np.bincount(labels, minlength=n_labels) == 0).tolist():
        borrowed = rng.choice(len(sample.X), 4 * count)
        rows, labels = np.append(rows, borrowed), np.append(labels, [label] * len(borrowed))
    by_label = Rows(sample.X[rows], sample.weights[rows], labels, n_groups=n_labels)
    block: Block = by_label.block(slice(0, len(rows)))
    centres = choose_centres(block, count, normal.columns, "kmeans", rng, 1)
    start = _around(normal, centres, block)
    if start.weights.shape == normal.layout:
        return start
    stack = start.covariances.mean(axis=0) if normal.structure.is_tied else start.covariances
    shares = np.bincount(labels) / len(labels)
    return Gaussians.create(normal.structure, start.means, stack, shares, normal.floor)
