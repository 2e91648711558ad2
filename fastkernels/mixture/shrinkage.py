"""Shrinking a classifier's covariances by amounts that cross-validation chooses.

As in regularised discriminant analysis (Friedman 1989), each leans towards the covariance that
all components share, and then towards a diagonal one. Neither target depends on the columns' units.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from fastkernels.compiled.em.gaussians import m_step
from fastkernels.compiled.gaussian.evaluate import POSTERIORS
from fastkernels.compiled.gaussian.sums import Sums
from fastkernels.engine.rows import Block, Rows
from fastkernels.fitting.mixture import MixtureTask
from fastkernels.gaussians.densities import Densities
from fastkernels.gaussians.parameters import NO_PRIORS, Floor, Gaussians
from fastkernels.gaussians.sample import on_sample
from fastkernels.mixture.training import Fit

_FOLDS = 4
_ENOUGH_HELD_OUT = 700  # rows; no further fold is tried
_MOST_HELD_OUT = 1500
_POOLINGS = (0.15, 0.5, 0.95)
_DIAGONALS = (0.03, 0.25)
_TRACE = 1e-4  # of the diagonal target, which keeps a pooled covariance positive
_AMPLE_ROWS = 15  # for each feature of a component; then shrinking must prove its worth
_LEAST_GAIN = 0.002
# In so few dimensions, with so many rows in each class, cross-validation has little to decide.
_FEW_FEATURES, _ENOUGH_ROWS = 2, 30


class Shrinkage(NamedTuple):
    pooled_rows: float = 0.0  # imagined rows with the pooled covariance, for each component
    diagonal: float = 0.0  # the share that then goes to the diagonal target
    by_range: bool = False  # whether that follows the columns' ranges, as suits pixels


class _Targets(NamedTuple):
    """Unshrunk Gaussians, and what they may lean towards."""

    gaussians: Gaussians
    masses: np.ndarray  # behind each covariance
    pooled: np.ndarray
    diagonals: tuple[np.ndarray, np.ndarray]  # by variance, and by range

    @classmethod
    def of(cls, gaussians: Gaussians, masses: np.ndarray, ranges: np.ndarray) -> "_Targets":
        stack, structure = gaussians.covariances, gaussians.structure
        masses = masses.reshape(len(stack), -1).sum(axis=1)
        pooled = np.einsum("v,vij", masses / masses.sum(), stack)
        squares = structure.pooled(ranges**2)
        variances = np.maximum(structure.variances(pooled[None])[0], 1e-6 * squares)
        targets = variances, squares * (variances / squares).mean()
        by_variance, by_range = map(structure.of_variances, targets)
        return cls(gaussians, masses[:, None, None], pooled, (by_variance, by_range))

    def shrunk(self, shrinkage: Shrinkage, floor: Floor, strictly: bool) -> Gaussians | None:
        pooled_rows, diagonal, by_range = shrinkage
        own = self.masses / (self.masses + pooled_rows + 1e-300)
        result = self.gaussians.copy()
        stack = result.covariances
        stack *= (1 - diagonal) * own
        stack += (1 - diagonal) * (1 - own) * self.pooled
        stack += diagonal * self.diagonals[by_range]
        if diagonal:  # which keeps it from collapsing
            floor = Floor(0 * floor.variances, floor.relative)
        return result if result.set_covariances(stack, floor, self.masses, strictly) else None


class _Fold(NamedTuple):
    targets: _Targets  # from the other folds' rows
    weights: np.ndarray  # of the components, with the class priors
    held_out: Block
    classes: np.ndarray
    n_jobs: int | None

    def losses(self, shrinkage: Shrinkage, floor: Floor) -> np.ndarray:
        """The squared probability of the wrong classes, for each held-out row."""
        if (gaussians := self.targets.shrunk(shrinkage, floor, strictly=True)) is None:
            return np.full(len(self.classes), np.inf)
        X, densities = (
            self.held_out.X,
            Densities(self.weights, gaussians.means, gaussians.factors, self.held_out.X.dtype),
        )
        posteriors = densities.apply(X, self.n_jobs, densities.count, POSTERIORS)
        return (1.0 - posteriors[np.arange(len(X)), self.classes]) ** 2


def shrink(fit: Fit, task: MixtureTask, priors: np.ndarray, n_jobs: int | None) -> None:
    """Replace the fit's Gaussians by shrunk ones."""
    normal, masses = fit.distribution, fit.weights * task.masses[:, None]
    gaussians, d = replace(normal.gaussians, weights=fit.weights), normal.n_features
    is_ample = bool(masses.min() > _AMPLE_ROWS * d)
    floor = normal.columns.floor(task.dtype)
    if d <= _FEW_FEATURES and task.sizes.min() >= _ENOUGH_ROWS and not normal.n_collapsed:
        imagined = (d + 1) * min(float(task.masses.sum() / task.sizes.sum()), 1)
        shrinkage, ranges = Shrinkage(0 if is_ample else imagined), normal.columns.spread
    else:
        choose = partial(_choose, gaussians, floor, priors, is_ample, n_jobs)
        shrinkage, ranges = on_sample(task.data, task.sizes, d, fit.weights.shape[1], choose)
    normal.gaussians = _Targets.of(gaussians, masses, ranges).shrunk(shrinkage, floor, False)


def _choose(
    gaussians: Gaussians,
    floor: Floor,
    priors: np.ndarray,
    is_ample: bool,
    n_jobs: int | None,
    sample: Block,
) -> tuple[Shrinkage, np.ndarray]:
    """The shrinkage that classifies held-out rows best, and the columns' ranges."""
    lowest = np.fmin.reduce(sample.X).astype(np.float64)
    ranges = np.fmax.reduce(sample.X) - lowest
    ranges[~(ranges > 0)] = 1
    numbers = _ranks(sample, lowest, ranges) % (2 if is_ample else _FOLDS)
    folds = list(_folds(gaussians, priors, sample, numbers, ranges, n_jobs))
    if len(priors) < 2 or not folds:
        return Shrinkage(), ranges
    weights = np.concatenate([fold.held_out.weights for fold in folds])
    tried: dict[Shrinkage, np.ndarray] = {}

    def best_of(candidates: list[Shrinkage]) -> Shrinkage:
        for shrinkage in candidates:
            if shrinkage not in tried:
                tried[shrinkage] = np.concatenate([fold.losses(shrinkage, floor) for fold in folds])
        return min(tried, key=lambda shrinkage: tried[shrinkage] @ weights)

    typical = float(folds[0].targets.masses.mean())
    poolings = [typical * share / (1 - share) for share in _POOLINGS]
    best = best_of([Shrinkage(), *(Shrinkage(rows, _TRACE) for rows in poolings[is_ample:])])
    if is_ample and np.isfinite(gains := tried[Shrinkage()] - tried[best]).all():
        standard_error = np.sqrt(gains**2 @ weights * weights.mean())
        if gains @ weights < max(2 * standard_error, _LEAST_GAIN * weights.sum()):
            return Shrinkage(), ranges
    if not gaussians.structure.is_spherical and len(ranges) > 1:
        kinds = (False, True) if gaussians.structure.has_correlations else (True,)
        best = best_of(
            [Shrinkage(best.pooled_rows, share, kind) for share in _DIAGONALS for kind in kinds]
        )
        if best.diagonal > _TRACE:
            best = best_of([best._replace(pooled_rows=rows) for rows in (0.0, *poolings)])
    return best, ranges


def _ranks(sample: Block, lowest: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Number each class's rows along a line through them, to deal them out. Equal rows tie."""
    direction = (1 + np.arange(len(ranges)) * (5**0.5 - 1) / 2 % 1) / (2 * len(ranges) * ranges)
    places = sample.groups() + np.einsum("nd,d->n", np.fmax(sample.X - lowest, 0), direction)
    order, numbers = places.argsort(), np.empty(len(places), np.int64)
    numbers[order] = np.diff(places[order], prepend=0).astype(bool).cumsum()
    return numbers


def _folds(
    gaussians: Gaussians,
    priors: np.ndarray,
    sample: Block,
    numbers: np.ndarray,
    ranges: np.ndarray,
    n_jobs: int | None,
) -> Iterator[_Fold]:
    densities = Densities(gaussians.weights, gaussians.means, gaussians.factors, sample.X.dtype)
    expect = partial(densities.expect, active=np.ones(len(priors), bool))
    parts = [sample.take(np.flatnonzero(numbers == number)) for number in range(_FOLDS)]
    parts = [part for part in parts if len(part.X)]
    sums = [
        Rows.of(part, n_jobs).total(expect, 2 * densities.row_work / len(priors))[1]
        for part in parts
    ]
    n_held_out = 0
    for number, part in enumerate(parts if len(parts) > 1 else ()):
        others = Sums(
            *(
                reduce(np.add, arrays)
                for arrays in zip(*sums[:number], *sums[number + 1 :], strict=True)
            )
        )
        trained = gaussians.copy()
        m_step(
            others,
            densities.centres,
            NO_PRIORS,
            0 * ranges,
            trained.means,
            trained.covariances,
            trained.states,
        )
        counts = others.counts.reshape(gaussians.weights.shape) + 1e-300
        weights = counts * (priors / counts.sum(axis=1))[:, None]
        if len(part.X) > _MOST_HELD_OUT:
            part = part.take(np.arange(_MOST_HELD_OUT) * len(part.X) // _MOST_HELD_OUT)
        yield _Fold(_Targets.of(trained, counts, ranges), weights, part, part.groups(), n_jobs)
        if (n_held_out := n_held_out + len(part.X)) >= _ENOUGH_HELD_OUT:
            return
