"""From an estimator's settings to runs of EM, and on to the best mixture for each group."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastkernels.distributions.base import Distribution, TrainingData
from fastkernels.distributions.normal import Normal
from fastkernels.distributions.sample import Sample
from fastkernels.engine.checks import check_n_jobs, check_number, float_type, random_generator
from fastkernels.engine.em import train, warn, warn_collapsed, warn_unconverged
from fastkernels.engine.rows import Block, as_data, group_totals
from fastkernels.engine.targets import check_weights
from fastkernels.fitting.mixture import MixtureRun, MixtureTask, mixture_run
from fastkernels.fitting.mixture_search import search_mixture
from fastkernels.fitting.numbering import stable_order
from fastkernels.fitting.outliers import Outliers, without_isolated_rows
from fastkernels.fitting.search import SearchSettings
from fastkernels.fitting.stopping import begin, check_effort, is_auto, is_searched
from fastkernels.gaussians.sample import on_sample

_DEAD_BELOW_ROWS = 1e-6


class Fit(NamedTuple):
    """Fitted mixtures, with an entry for each group in the fields after the first."""

    distribution: Any
    weights: np.ndarray
    objectives: np.ndarray  # the mean log-likelihood at the last E-step
    histories: list[np.ndarray]
    converged: np.ndarray
    outliers: Outliers | None = None

    def warn(self, max_iter: int, task: MixtureTask) -> None:
        if max_iter and np.count_nonzero(self.converged) < len(self.converged):
            warn_unconverged("max_iter", max_iter)
        warn_collapsed(self.distribution.n_collapsed)
        if dead := np.count_nonzero(self.weights * task.sizes[:, None] < _DEAD_BELOW_ROWS):
            warn(f"{dead} component(s) explain no data. They keep a weight near zero.")


def mixture_task(
    model: Any, rows: Any, sample_weight: Any, groups: Any = None, n_groups: int = 1
) -> MixtureTask:
    """Check the settings that all mixtures have, and the weights of rows that passed the gate."""
    check_number("n_components", model.n_components, 1, whole=True)
    check_effort(model, 0)
    check_number("max_iter", model.max_iter, whole=True)
    check_n_jobs(model.n_jobs)
    weights = check_weights(sample_weight, len(rows))
    data = as_data(rows, weights, groups, n_groups=n_groups, n_jobs=model.n_jobs)
    return MixtureTask(data, *group_totals(data), float_type(rows))


def fit_mixtures(
    model: Any,
    family: Distribution,
    task: MixtureTask,
    weights: np.ndarray | None = None,
    previous: float = -np.inf,
    n_features: int | None = None,
) -> Fit:
    """Search, or take the best of `n_init` runs. `previous` continues a warm start.

    `n_features` counts the observed columns, if covariates follow them.
    """
    n_rows, is_one = int(task.sizes.sum()), len(task.sizes) == 1
    n_features = n_features or model.n_features_in_
    rows = TrainingData(task.data, n_rows, n_features, task.dtype, model.n_jobs)
    family.adapt_to(rows, smooths=bool(family.unset()) or weights is None)
    is_random = bool(family.unset()) and getattr(family, "means", None) is None
    if is_one and is_random and is_searched(model, model.max_iter):
        runs = [search_mixture(family, weights, task, SearchSettings.of(model, model.max_iter))]
    else:
        starts = (
            _starts(model, family, task)
            if family.unset() or weights is None
            else [(family, weights)]
        )
        runs = [
            mixture_run(d, shares if weights is None else weights, task) for d, shares in starts
        ]
    train(
        [begin(run, model.max_iter, model.tol, previous) for run in runs],
        model.n_jobs,
        model.verbose,
    )
    fit = _best_groups(runs)
    if is_one and weights is None and family.is_blank():
        order = stable_order(fit.distribution)
        fit = fit._replace(
            distribution=fit.distribution.reordered(order), weights=fit.weights[:, order]
        )
    if not model.max_iter:
        return fit._replace(objectives=np.full(len(task.sizes), -np.inf))
    check_objectives(fit.objectives, task)
    return fit


def check_objectives(objectives: np.ndarray, task: MixtureTask) -> None:
    if not all(map(math.isfinite, objectives.tolist())):
        raise ValueError(
            f"The likelihood overflowed {np.dtype(task.dtype)}: rescale X, or start nearer to it."
        )


def _starts(model: Any, family: Distribution, task: MixtureTask) -> list[tuple[Distribution, Any]]:
    if isinstance(family, Normal) and family.means is not None:
        return [family.started_at_means(task.data, task.sizes)]
    n_starts, rng = (
        1 if is_auto(model.n_init) else model.n_init,
        random_generator(model.random_state),
    )
    guess = partial(_guess, family, n_starts, int(task.sizes.sum()), bool(task.outliers), rng)
    return on_sample(task.data, task.sizes, family.n_features, model.n_components, guess)


def _guess(
    family: Distribution,
    n_starts: int,
    n_rows: int,
    has_outliers: bool,
    rng: np.random.Generator,
    block: Block,
) -> list[tuple[Distribution, np.ndarray]]:
    sample = Sample(*block[:3], is_partial=len(block.X) < n_rows)
    if has_outliers:
        sample = without_isolated_rows(sample, family)
    return [family.started(sample, rng) for _ in range(n_starts)]


def _best_groups(runs: list[MixtureRun]) -> Fit:
    """Take each group, whole, from the run that suits it best."""
    best, winners = runs[0], runs * runs[0].n_models
    objectives, converged = best.objectives, best.converged
    if len(runs) > 1:
        scores = np.nan_to_num([run.objectives for run in runs], nan=-np.inf, neginf=-np.inf)
        winners = [runs[r] for r in scores.argmax(axis=0).tolist()]
        best, objectives = winners[0], scores.max(axis=0)
        converged = np.array([run.converged[group] for group, run in enumerate(winners)])
    for group, run in enumerate(winners):
        if run is not best:  # only Gaussians come in groups
            best.weights[group] = run.weights[group]
            best.distribution.gaussians.take_group(run.distribution.gaussians, group)  # type: ignore[attr-defined]
    histories = [run.history(group) for group, run in enumerate(winners)]
    return Fit(best.distribution, best.weights, objectives, histories, converged, best.outliers)
