"""A mixture's step on a batch of new rows, in which Gaussians may merge to make room for them."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastkernels.distributions.normal import Normal
from fastkernels.distributions.sample import Sample
from fastkernels.engine.rows import Block
from fastkernels.fitting.mixture import MixtureRun, MixtureTask, mixture_run
from fastkernels.fitting.moments import Moments, disjoint_pairs
from fastkernels.fitting.stepwise import (
    MOST_ITERATIONS,
    TRUST_IN_THE_PAST,
    blended,
    n_iterations,
    widen_collapsed,
)
from fastkernels.gaussians.sample import on_sample

_ROWS_FOR_A_DIAGONAL = 12  # in each cluster of the batch; a matrix needs twice its width
_FEW_ROWS, _SMALL_SHARE = 2, 0.25  # times what a covariance needs, and of the mean weight
_OUTLYING = 5  # roughly what a row gains if it leaves the outliers for a Gaussian of its own
_BY_CHANCE = 2  # for each parameter, on rows that were picked to suit it


class MixturePast(NamedTuple):
    """The model of the rows so far."""

    distribution: Any
    weights: np.ndarray
    mass: float


class MixtureStep(NamedTuple):
    run: MixtureRun  # with the new parameters
    history: list[float]  # the batch's mean log-likelihood at each E-step
    scored: tuple[Any, np.ndarray]  # the distribution and the weights of the last of them
    own: tuple[Any, np.ndarray]  # the batch's own M-step after it, and its masses


def mixture_step(
    past: MixturePast, task: MixtureTask, rng: np.random.Generator | None
) -> MixtureStep:
    """With `rng`, Gaussians may be moved to rows that none of them explains."""
    family = past.distribution
    widen_collapsed(family, past.mass * past.weights, task.row_mass)
    count = n_iterations(past.mass, task.masses.item())
    is_free = not family.frozen and task.frozen_weights is None and family.n_components > 1
    if not (rng and isinstance(family, Normal) and is_free):
        return _iterate(past, past[:2], task, count)
    pairs = _moments(family, past.mass * past.weights).near_pairs()
    past = _without_starved(past, pairs, task.row_mass)
    step = _iterate(past, past[:2], task, count)
    earlier = _moments(past.distribution, past.mass * past.weights)
    # Would keeping the batch apart from the past gain what some merge loses?
    gain = earlier.merging_losses(_moments(*step.own), with_overlap=False).sum()
    if task.outliers:  # which take in a new cluster, and so hide it
        gain += (
            max((1 - task.outliers.share) * task.masses.item() - step.own[1].sum(), 0) * _OUTLYING
        )
    if gain > pairs[2].min():
        return _rearranged(past, step, task, rng) or step
    return step


def _without_starved(
    past: MixturePast, pairs: tuple[np.ndarray, ...], row_mass: float
) -> MixturePast:
    """Gaussians on a few rows, which explain no more than chance would, go to split the largest."""
    normal, masses, (first, second, losses) = past.distribution, past.mass * past.weights, pairs
    few = _FEW_ROWS * (normal.structure.rows_needed(normal.n_features) + 2) * row_mass
    is_starved = masses < min(few, _SMALL_SHARE * masses.mean())
    is_idle = losses < _BY_CHANCE * normal.n_parameters() / len(masses) * row_mass
    if not (is_idle := is_idle & (is_starved[first] | is_starved[second])).any():
        return past
    pair = disjoint_pairs(first[is_idle], second[is_idle], losses[is_idle], len(losses))
    kept, freed = np.where(masses[pair[0]] > masses[pair[1]], pair, pair[::-1])
    return _as_past(_moments(normal, masses).recycled(kept, freed), past)


def _iterate(
    past: MixturePast, start: tuple[Any, np.ndarray], task: MixtureTask, count: int
) -> MixtureStep:
    history, row_mass = [], task.row_mass
    outlying = past.mass * task.outliers.share if task.outliers else 0.0
    masses = (past.mass - outlying) * past.weights
    # The weights trust all rows alike, or the last of some sorted chunks would decide them.
    trusted = masses * (TRUST_IN_THE_PAST if len(masses) > 1 else 1)
    for _ in range(count):
        scored, run = start, mixture_run(start[0].copy(), start[1], task)
        history.append(run.iterate(np.ones(1, bool)).item())
        own = run.distribution, run.masses
        run.distribution = blended(
            past.distribution, run.distribution, trusted, run.masses, row_mass
        )
        run.update_weights(masses + run.masses)
        if run.outliers:
            mass = task.masses.item()
            run.outlier_share[:] = (outlying + mass * run.outlier_share) / (past.mass + mass)
        start, task = (run.distribution, run.weights[0]), task._replace(outliers=run.outliers)
    return MixtureStep(run, history, scored, own)


def _moments(normal: Normal, masses: np.ndarray) -> Moments:
    return Moments.of(normal.gaussians, masses)


def _rearranged(
    past: MixturePast, plain: MixtureStep, task: MixtureTask, rng: np.random.Generator
) -> MixtureStep | None:
    """Cluster the batch afresh, and merge its clusters and the past's until few enough are left."""
    normal, n, d = past.distribution, len(past.weights), past.distribution.n_features
    needed = max(_ROWS_FOR_A_DIAGONAL, 2 * d * normal.structure.has_correlations)
    if np.isnan(normal.columns.median).any():
        return None
    count = int(np.clip(task.sizes.item() // needed, 1, n))
    clusters = on_sample(task.data, task.sizes, d, count, partial(_clusters, normal, count, rng))
    earlier = _moments(normal, past.mass * past.weights)
    merged, owners = earlier.joined(clusters).reduced(n)
    if (n_freed := n - len(np.unique(owners[:n]))) == 0:
        return None
    order = _keeping_numbers(owners[:n], earlier.masses)
    start, owners = merged.take(order), order.argsort()[owners[:n]]
    kept, loss = earlier.gathered(owners, start)
    step = _iterate(_as_past(kept, past), _as_past(start, past)[:2], task, MOST_ITERATIONS)
    by_chance = n_freed * normal.n_parameters() / n / 2 * task.row_mass
    gain = _objective(kept, step) - loss - _objective(earlier, plain)
    return step if gain > by_chance else None


def _objective(earlier: Moments, step: MixtureStep) -> float:
    """The log-likelihood of the batch, less what the earlier rows have lost."""
    batch = step.history[-1] * step.run.task.masses.item()
    return batch - earlier.loss_under(_moments(*step.scored))


def _as_past(moments: Moments, like: MixturePast) -> MixturePast:
    normal, weights = like.distribution, moments.masses / moments.masses.sum()
    gaussians = moments.as_gaussians(normal.gaussians, normal.floor)
    return MixturePast(normal.replace(gaussians=gaussians), weights, like.mass)


def _clusters(normal: Normal, count: int, rng: np.random.Generator, block: Block) -> Moments:
    blank = normal.replace(means=None, covariances=None, start_method="kmeans").sized(count)
    start, shares = blank.started(Sample(*block[:3], is_partial=False), rng)
    return _moments(start, shares * block.weights.sum())


def _keeping_numbers(owners: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """An order of the merged Gaussians in which each has the number of its heaviest member."""
    order, by_mass = np.full(len(owners), -1), (-masses).argsort(kind="stable")
    heirs, firsts = np.unique(owners[by_mass], return_index=True)
    order[by_mass[firsts]] = heirs
    order[order < 0] = np.setdiff1d(np.arange(len(owners)), heirs)
    return order
