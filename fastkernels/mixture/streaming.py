"""Moving a mixture towards new rows: a chunk at a time, or once, to adapt a background model."""

import copy
from collections.abc import Collection
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastkernels.distributions.base import Distribution, TrainingData
from fastkernels.distributions.normal import Normal
from fastkernels.engine.checks import check_choice, check_number, random_generator
from fastkernels.engine.estimator import all_or_nothing, check_fitted
from fastkernels.engine.rows import LARGEST_COPY_BYTES, Rows
from fastkernels.fitting.batches import FEW_ROWS, Chunk, PartialFit
from fastkernels.fitting.mixture import MixtureTask, mixture_run
from fastkernels.fitting.mixture_steps import MixturePast, mixture_step
from fastkernels.fitting.outliers import Outliers
from fastkernels.fitting.replay import replayed_rows
from fastkernels.fitting.stepwise import averaged, blended, fit_floors_to_model, new_shares
from fastkernels.gaussians.loadings import LOW_RANK_PARTS
from fastkernels.mixture.density import MixtureDensity
from fastkernels.mixture.training import Fit, check_objectives, mixture_task


class MixtureStreaming(MixtureDensity):
    def _as_it_stands(self, task: MixtureTask) -> tuple[Distribution, np.ndarray, MixtureTask]:
        """The present distribution and weights, and the task. Each has its part of `frozen`."""
        raise NotImplementedError

    def _keep(self, fit: Fit, dtype: Any) -> None:
        """Set the parameters' attributes."""
        raise NotImplementedError

    def _parameter_arrays(self) -> list[np.ndarray]:
        raise NotImplementedError

    @all_or_nothing
    def partial_fit(
        self,
        X: ArrayLike,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        memory: float | None = None,
    ) -> Self:
        """Learn from one more chunk of rows, by stepwise EM. `y` is ignored.

        A model that is not fitted needs a first chunk of `n_components` rows or more.

        Parameters
        ----------
        memory : float, optional
            The past counts for no more than so many rows, so that the model follows a drift.
        """
        is_first = "weights_" not in vars(self)
        X, weights = self._with_row_weights(X, sample_weight)
        rows = self._rows(X, reset=is_first)
        _MixturePartialFit(self, memory).learn(mixture_task(self, rows, weights), is_first)
        return self

    def adapt(
        self,
        X: ArrayLike,
        relevance: float = 16,
        *,
        parameters: Collection[str] | str | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """A copy that is moved towards X by MAP adaptation (Reynolds, Quatieri and Dunn 2000).

        Parameters
        ----------
        relevance : float
            A component that explains n rows of X goes n / (n + relevance) of the way to them.
        parameters : list of str, optional
            Which to adapt, such as "weights_", "means_" and "covariances_". By default the
            means of Gaussians, and of other families all but the weights.
        """
        check_fitted(self, "weights_")
        check_number("relevance", relevance)
        X, row_weights = self._with_row_weights(X, sample_weight)
        task = mixture_task(self, self._rows(X, reset=False), row_weights)
        family, weights, task = self._as_it_stands(task)
        chosen, everywhere = _adapted_names(family, parameters), np.ones(len(weights), bool)
        kept = {name: everywhere for name in family.parameters if name not in chosen}
        family = family.replace(frozen={**family.frozen, **kept}).sized(len(weights))
        _make_ready(family, task, task.sizes.item(), self.n_jobs)

        run = mixture_run(family.copy(), weights, task)
        check_objectives(objectives := run.iterate(np.ones(1, bool)), task)
        past, masses = np.full(len(weights), float(relevance)).clip(max=1e100), run.masses
        adapted = blended(family, run.distribution, past, masses, task.row_mass)
        if "weights" in chosen:
            run.update_weights(averaged(weights, masses / masses.sum(), new_shares(past, masses)))
        new_weights = run.weights if "weights" in chosen else weights[None]
        fit = Fit(adapted, new_weights, objectives, [objectives], np.zeros(1, bool), task.outliers)
        (twin := copy.copy(self))._move_to(fit, task, (past + masses).sum().item())
        if "covariances" not in chosen:  # their parts cannot be told from the matrices alone
            twin.__dict__.update(
                {name: vars(self)[name] for name in vars(self).keys() & LOW_RANK_PARTS}
            )
        return copy.deepcopy(twin)

    def _move_to(self, fit: Fit, task: MixtureTask, n_samples_seen: float) -> None:
        self.__dict__.pop("_cache", None)  # with the training data that it remembers
        self._keep(fit, np.result_type(task.dtype, np.asarray(self.weights_)))
        self._record(fit, n_samples_seen)


def _adapted_names(family: Distribution, parameters: Any) -> set[str]:
    if parameters is None:
        return {"means"} if isinstance(family, Normal) else set(family.parameters)
    public = {"weights_": "weights"} | {family.public_names.get(n, n): n for n in family.parameters}
    names = [parameters] if isinstance(parameters, str) else list(parameters)
    for name in names:
        check_choice("A name in parameters", name, public)
    return {public[name] for name in names}


def _make_ready(family: Distribution, task: MixtureTask, n_rows: int, n_jobs: int | None) -> None:
    family.adapt_to(TrainingData(task.data, n_rows, family.n_features, task.dtype, n_jobs), True)
    fit_floors_to_model(family)


class _MixturePartialFit(PartialFit):
    def fit(self, task: MixtureTask) -> None:
        self.model._fit_task(task, warns=False)

    def step(self, task: MixtureTask, may_replay: bool) -> Chunk | None:
        model = self.model
        family, weights, task = model._as_it_stands(task)
        if task.outliers:
            task = task._replace(outliers=Outliers.around(task.data, task.outliers))
        seen = vars(model).get("n_samples_seen_", self.batch_size)
        check_number("n_samples_seen_", seen)
        _make_ready(family, task, int(seen) + task.sizes.item(), model.n_jobs)
        rng = random_generator(model.random_state) if task.sizes.item() >= FEW_ROWS else None
        past = MixturePast(family, weights, min(seen, self.memory))
        run, history, *_ = step = mixture_step(past, task, rng)
        check_objectives(objectives := np.array(history), task)
        report = objectives[-1:], [objectives], np.zeros(1, bool)
        fit = Fit(run.distribution, run.weights, *report, run.outliers)
        model._move_to(fit, task, seen + task.masses.item())
        return replayed_rows(past, step, rng) if rng and may_replay else None

    def log_likelihood(self, task: MixtureTask) -> float:
        family, weights, task = self.model._as_it_stands(task)
        _make_ready(family, task, task.sizes.item(), self.model.n_jobs)
        return (mixture_run(family, weights, task).iterate(np.ones(1, bool)) * task.masses).item()

    def parameters(self) -> list[np.ndarray]:
        return self.model._parameter_arrays()

    def as_chunk(self, task: MixtureTask) -> Chunk | None:
        rows = task.data
        if not isinstance(rows, Rows) or 8 * rows.X.size > LARGEST_COPY_BYTES:
            return None
        weights = np.ones(len(rows.X)) if rows.weights is None else rows.weights
        return {"X": rows.X[:], "weights": weights}

    def as_data(self, chunk: Chunk) -> MixtureTask:
        weights = chunk["weights"]
        return mixture_task(self.model, chunk["X"], None if (weights == 1).all() else weights)
