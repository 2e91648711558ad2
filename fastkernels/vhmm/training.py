"""From a variational HMM's settings to runs of EM, and from the best run to its attributes."""

from typing import Any

import numpy as np

from fastkernels.distributions.base import TrainingData
from fastkernels.engine.blocks import Data
from fastkernels.engine.checks import check_probabilities, check_shape
from fastkernels.engine.sequences import DataSize
from fastkernels.fitting.hmm_order import tells_states_apart
from fastkernels.fitting.numbering import stable_order
from fastkernels.fitting.search import SearchSettings
from fastkernels.fitting.steps import Steps
from fastkernels.fitting.stopping import begin, is_auto, is_searched
from fastkernels.fitting.variational.hmm import (
    HMMPosterior,
    VariationalHMMRun,
    VariationalTask,
    guess_posteriors,
    search_posteriors,
)
from fastkernels.fitting.variational.search import UNUSED_BELOW_ROWS, best_on_all


class VariationalTraining:
    """`hmm.training.Training` for a `VariationalBaseHMM`."""

    def __init__(self, model: Any, data: Data, is_class: bool) -> None:
        self.model, size = model, DataSize.of(data)
        self.given = given = model._start(size)[0]
        self.rows = TrainingData(Steps(data), size.n_steps, size.n_features, n_jobs=model.n_jobs)
        is_whole = given.keys() >= set(model._whole_start)
        first = model._posterior(given, self.rows, is_blank=not is_whole)
        task = VariationalTask.of(first, data, size, model.implementation)
        starts = given.keys() & {*model._whole_start, *model._parameters.values()}
        is_trained = set(model._trained) == model._stems.keys()
        self.is_blank = is_trained and not (starts or size.n_labelled)
        # A chain that treats all states alike leaves them free to be found and numbered.
        self.is_free = is_trained and not size.n_labelled and all(map(self._is_even, starts))
        runs = [VariationalHMMRun(first, task)] if is_whole else self._runs(first, task)
        self.runs = [begin(run, model.n_iter, model.tol) for run in runs]

    def _is_even(self, name: str) -> bool:
        n, is_of_chain = self.model.n_components, name.startswith(("startprob", "transmat"))
        shape = (n, n) if name.startswith("transmat") else (n,)
        return is_of_chain and not tells_states_apart(
            name, check_shape(name, self.given[name], shape), n
        )

    def _runs(self, blank: HMMPosterior, task: VariationalTask) -> list[Any]:
        model, settings = self.model, SearchSettings.of(self.model, self.model.n_iter)
        searches = self.is_free and is_searched(model, model.n_iter)
        starts = search_posteriors(blank, task, settings) if searches else []
        if not (searches and self.is_blank):
            n_starts = 1 if is_auto(model.n_init) else model.n_init
            if "means_" in self.given or "emissionprob_" in self.given:
                n_starts = 0  # clusters would not be numbered as the given states are
            starts += map(self._completed, guess_posteriors(blank, task, n_starts, settings))
        runs = [VariationalHMMRun(start, task) for start in starts]
        return [best_on_all(runs, settings)] if searches else runs

    def _completed(self, guess: HMMPosterior) -> HMMPosterior:
        """The given values, and the guessed ones in place of the rest."""
        model, given = self.model, self.given
        if self.is_blank:
            return guess
        values = model._values_of(guess) | given
        for stem in model._dirichlets:  # probabilities weigh as much as the guess did
            if f"{stem}_" in given and (name := f"{stem}_posterior_") not in given:
                shares = check_probabilities(f"{stem}_", given[f"{stem}_"], values[name].shape)
                counts = values[name].sum(axis=-1, keepdims=True)
                values[name] = values[f"{stem}_prior_"] + counts * shares
        posterior = model._posterior(values, self.rows, is_blank=False)
        posterior.components.family.columns = guess.components.family.columns
        return posterior

    def finish(self) -> None:
        """Give the model what the best run has learned."""
        model, best = self.model, max(self.runs, key=lambda run: run.bound)
        values = model._values_of(best.posterior) | {"_occupancy": best.occupancy()}
        if self.is_free and best.done and not self._has_priors_by_state(values):
            order = self._order(values)
            for name in model._by_state:
                ordered = values[name][order]
                values[name] = ordered.take(order, 1) if name.startswith("transmat") else ordered
        # Unused states are the point of these models, so none is listed as unseen and warned of.
        report = {"history_": best.history(), "unseen_states_": np.empty(0, int)}
        model._learn(values | report | {"converged_": bool(best.converged[0])})
        model._note_settings()

    def _has_priors_by_state(self, values: dict[str, Any]) -> bool:
        model = self.model
        names = (name for name in model._by_state if name.endswith("_prior_"))
        chosen = (n for n in names if n in self.given or np.ndim(getattr(model, n[:-1])))
        return any(tells_states_apart(name, values[name], model.n_components) for name in chosen)

    def _order(self, values: dict[str, Any]) -> np.ndarray:
        """The states in use, numbered as any HMM's are, and then the rest."""
        is_used = values["_occupancy"] > UNUSED_BELOW_ROWS
        model, used, family = self.model, np.flatnonzero(is_used), self.model._family({}, None)
        names = {p: model._distribution_names[p] for p in family.parameters}
        kept = {p: values[n][used] if n in model._by_state else values[n] for p, n in names.items()}
        order = stable_order(family.replace(**kept).sized(len(used)))
        return np.append(used[order], np.flatnonzero(~is_used))
