"""EM for a classifier whose unlabelled rows are shared among all the classes."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from fastkernels.compiled.gaussian.evaluate import POSTERIORS
from fastkernels.distributions.base import TrainingData
from fastkernels.distributions.normal import Normal
from fastkernels.engine.blocks import add_statistics
from fastkernels.engine.em import train
from fastkernels.engine.gate import unmasked
from fastkernels.engine.rows import Block
from fastkernels.engine.targets import check_targets_given, encode_labels
from fastkernels.fitting.mixture import GaussianMixtureRun, MixtureTask
from fastkernels.fitting.moments import Moments
from fastkernels.fitting.stopping import begin, is_auto
from fastkernels.gaussians.densities import Densities
from fastkernels.mixture.training import Fit, check_objectives

_POSTERIORS_AT_A_TIME = 1 << 17


def encode_partial_labels(y: Any, n_rows: int, unlabeled: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's position among them. Unlabelled rows come after all."""
    check_targets_given(y)
    if np.ndim(unlabeled):
        raise ValueError(f"unlabeled must be None or one value, such as -1; got {unlabeled!r}.")
    if len(y := column_or_1d(np.asarray(unmasked(y)), warn=True)) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {len(y)} labels.")
    if y.dtype.kind == "O":
        from pandas import isna

        is_unknown = isna(y)
        is_unknown[~is_unknown] = y[~is_unknown] == unlabeled
    else:  # among text, NumPy has made text of the marker too
        is_unknown = y == str(unlabeled) if y.dtype.kind == "U" else (y == unlabeled) | (y != y)
    if is_unknown.all():
        raise ValueError(f"Every label is {unlabeled!r}. Label a row of each class at least.")
    known = y[~is_unknown]
    if known.dtype.kind == "O" and str not in set(map(type, known)):
        known = np.array(known.tolist())
    classes, positions = encode_labels(known, len(known))
    groups = np.full(n_rows, len(classes))
    groups[~is_unknown] = positions
    return classes, groups


def with_unlabelled_rows(
    model: Any, labelled: Fit, masses: np.ndarray, task: MixtureTask
) -> tuple[Fit, np.ndarray]:
    """Go on from a fit to labelled rows of these `masses`. Also gives the classes' probabilities.

    The task's last group holds the unlabelled rows.
    """
    normal, n_rows, d = labelled.distribution, int(task.sizes.sum()), model.n_features_in_
    whole = task._replace(sizes=np.array([n_rows]), masses=task.masses.sum(keepdims=True))
    is_shrunk, normal.will_be_shrunk = normal.will_be_shrunk, False
    normal.adapt_to(TrainingData(task.data, n_rows, d, task.dtype, model.n_jobs), smooths=True)
    # A few labels may give a flat covariance, which no other row could join.
    gaussians, row_mass = normal.gaussians, whole.row_mass
    behind = (
        (labelled.weights * masses[:, None]).reshape(len(gaussians.covariances), -1).sum(axis=1)
    )
    own = (behind / (behind + row_mass))[:, None, None]
    spread = normal.structure.of_variances(normal.columns.spread**2)
    gaussians.set_covariances(own * gaussians.covariances + (1 - own) * spread, normal.floor)
    if is_shrunk:  # the shrunk covariances stay on, as d + 1 imagined rows
        imagined = np.full(gaussians.covariances.shape, (d + 1.0) * row_mass)
        scatter = imagined * gaussians.covariances
        normal.priors = normal.priors._replace(scatter=scatter, scatter_weights=imagined)
        normal.needs_scatter = True

    run = _Run(normal, labelled.weights, model.priors_, model.priors is None, whole)
    # Few labels make EM creep, so a tolerance bounds the gain to come, and not the last one.
    is_plain = not is_auto(model.tol) and model.tol < run.negligible_gain()
    train([begin(run, model.max_iter, model.tol if is_plain else "auto")], 1, model.verbose)
    if model.max_iter:
        check_objectives(run.objectives, task)
    joint, n = run.weights.reshape(labelled.weights.shape), len(masses)
    report = run.objectives.repeat(n), [run.history()] * n, run.converged.repeat(n)
    return Fit(normal, joint / joint.sum(axis=1, keepdims=True), *report), joint.sum(axis=1)


class _Run(GaussianMixtureRun):
    """All the classes' components as one mixture."""

    def __init__(
        self,
        normal: Normal,
        weights: np.ndarray,
        priors: np.ndarray,
        learns_priors: bool,
        task: MixtureTask,
    ) -> None:
        super().__init__(normal, weights * priors[:, None].clip(1e-30), task)
        self.is_compiled, self._shape = False, weights.shape
        self._fixed_priors = None if learns_priors else priors[:, None]
        self._imagined = None
        if len(imagined := normal.priors.scatter_weights):
            masses = np.full(weights.size, imagined.item(0) * len(imagined) / weights.size)
            self._imagined = Moments.of(normal.gaussians.copy(), masses)

    def iterate(self, active: np.ndarray) -> np.ndarray:
        normal = self.distribution
        densities = normal.densities(self.weights.reshape(self._shape), self.task.dtype)
        score, sums = self.task.data.total(partial(_expect, densities), 4 * densities.row_work)
        if self._imagined:
            present = Moments.of(normal.gaussians, self._imagined.masses)
            score -= self._imagined._replace(means=present.means).loss_under(present)
        normal.update(densities, sums)
        masses = sums.counts.reshape(self._shape)
        if self._fixed_priors is not None:
            masses = self._fixed_priors * masses / masses.sum(axis=1, keepdims=True)
        self.update_weights(masses)
        return score / self.task.masses


def _expect(densities: Densities, block: Block) -> tuple:
    (X, weights, bounds, _), count, total = block, len(densities.centres), None
    if n_labelled := bounds.item(-2):
        labelled = Block(X[:n_labelled], weights[:n_labelled], bounds[:-1])
        scores, sums = densities.expect(labelled, np.ones(densities.n_groups, bool))
        total = scores.sum(), sums
    size = max(_POSTERIORS_AT_A_TIME // count, 256)
    for start in range(n_labelled, len(X), size):
        rows, own = X[start : start + size], weights[start : start + size]
        densities.fill(rows, scores := np.empty(len(rows), densities.dtype), count)
        shares = np.empty((len(rows), count), densities.dtype)
        densities.fill(rows, shares, what=POSTERIORS)
        if len(own):
            scores, shares = scores * own, shares * own[:, None]
        part = scores.sum(dtype=np.float64), densities.moments(rows, shares)
        total = add_statistics(total, part)
    return total  # type: ignore[return-value]
