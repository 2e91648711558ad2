"""The hidden layer: where the units go, and how wide they are."""

from typing import NamedTuple

import numpy as np

from fastkernels.compiled.kmeans.lloyd import nearest_gaps
from fastkernels.distributions.normal import Normal
from fastkernels.engine.blocks import kernel_input
from fastkernels.engine.em import train
from fastkernels.engine.rows import Block, Rows, group_totals
from fastkernels.fitting.mixture import GaussianMixtureRun, MixtureTask
from fastkernels.gaussians.kmeans import kmeans, rescaled
from fastkernels.gaussians.parameters import Floor, relative_floor
from fastkernels.gaussians.starts import gaussians_around
from fastkernels.gaussians.structures import structure_named

# The output layer makes up for rough centres, so placement stops well short of convergence.
_KMEANS_STEPS = 5
_EM_STEPS, _EM_TOLERANCE = 5, 1e-3
_GAP_SHARE = 0.1
_MOST_PROBES = 256
_EM_RIDGE = 0.05  # of the common variance, so that no unit collapses while it is placed


class Placement(NamedTuple):
    """What an estimator asks for."""

    counts: np.ndarray  # units for each group of rows
    covariance_type: str
    by_em: bool
    n_jobs: int | None
    rank: int | None = None


class Units(NamedTuple):
    """Units in the space of (x - offset) / scale."""

    offset: np.ndarray
    centres: np.ndarray
    covariances: np.ndarray  # stacked as in `Gaussians`


def share_out(n_units: int, sizes: np.ndarray) -> np.ndarray:
    """Units for each group: as equal as can be, and never more than a group has rows."""
    counts, left = np.zeros_like(sizes), n_units
    for done, group in enumerate(sizes.argsort(kind="stable").tolist()):
        counts[group] = min(sizes[group], left // (len(sizes) - done))
        left -= counts[group]
    return counts


def unit_groups(counts: np.ndarray) -> np.ndarray:
    """The group of each unit. Groups with equal counts are placed together, the smallest first."""
    order = counts.argsort(kind="stable")
    return order.repeat(counts[order])


def place_units(
    sample: Block, scale: np.ndarray, placement: Placement, rng: np.random.Generator
) -> Units:
    """Place each group's units on its own rows of a weighted sample."""
    offset = sample.X[0]
    sample = rescaled(sample, offset, scale)

    batches = [
        (_groups_of(sample, placement.counts == count), count)
        for count in sorted(set(placement.counts.tolist()) - {0})
    ]
    found = [kmeans(part, count, rng, _KMEANS_STEPS, placement.n_jobs) for part, count in batches]
    starts = [np.concatenate([group.centres for group in batch]) for batch in found]
    centres = np.concatenate(starts)
    error = sum(group.inertia for batch in found for group in batch) / len(sample.X)
    common = _common_variance(centres, error)
    if placement.by_em or placement.covariance_type != "spherical":
        shaped = [
            _shape(part, start, common, placement)
            for (part, _), start in zip(batches, starts, strict=True)
        ]
        centres, covariances = map(np.concatenate, zip(*shaped, strict=True))
    if placement.covariance_type == "spherical":
        covariances = np.full((len(centres), 1, 1), common)
    return Units(offset.astype(np.float64), centres, covariances)


def _groups_of(sample: Block, wanted: np.ndarray) -> Block:
    if wanted.all():
        return sample
    rows, sizes = wanted[sample.groups()], np.diff(sample.bounds)[wanted]
    bounds = np.concatenate([[0], sizes.cumsum()])
    return Block(kernel_input(sample.X[rows]), kernel_input(sample.weights[rows]), bounds)


def _common_variance(centres: np.ndarray, mean_squared_error: float) -> float:
    """The variance of a cluster along one axis.

    With as many centres as rows no row has an error, so the gaps between centres count too.
    """
    n_units, d = centres.shape
    stride = -(-n_units // _MOST_PROBES)
    nearest_gaps(centres, stride, gaps := np.empty(-(-n_units // stride)))
    gaps.sort()
    gap = gaps[len(gaps) // 2] if gaps[-1] < np.inf else 0.0
    return (mean_squared_error + _GAP_SHARE * gap) / d or 1.0


def _shape(
    sample: Block, centres: np.ndarray, common: float, placement: Placement
) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's centre and covariance, from a mixture that starts at the k-means centres."""
    d, dtype = centres.shape[1], sample.X.dtype.type
    structure = structure_named(placement.covariance_type, placement.rank)
    floor = Floor(np.zeros(d), relative_floor(dtype), _EM_RIDGE * common)
    spread, rows = np.full(d, np.sqrt(common)), Rows.of(sample, placement.n_jobs)
    task = MixtureTask(rows, *group_totals(rows), dtype)
    mixture = gaussians_around(
        centres, rows, task.sizes, dtype, structure, spread, floor, imagined_rows=0
    )
    run = GaussianMixtureRun(Normal.of(mixture, floor, dtype), mixture.weights, task)
    train([run.begin(_EM_STEPS if placement.by_em else 0, _EM_TOLERANCE)])

    # A unit with few rows for its dimensions leans towards the common sphere.
    n_matrices = len(mixture.covariances)
    n_rows = (run.weights * task.sizes[:, None]).reshape(n_matrices, -1).sum(axis=1)[:, None, None]
    own, sphere = n_rows / (n_rows + d), structure.of_variances(spread**2)
    mixture.set_covariances(own * mixture.covariances + (1 - own) * sphere, floor)
    return mixture.means, mixture.covariances.repeat(len(centres) // n_matrices, axis=0)
