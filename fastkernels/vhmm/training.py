"""From a variational HMM's settings to runs of EM, and from the best run to its attributes."""

from typing import Any

import numpy as np

from fastkernels.distributions.base import TrainingData
from fastkernels.engine.blocks import Data
from fastkernels.engine.checks import check_probabilities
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
        is_given = not given.keys().isdisjoint({*model._whole_start, *model._parameters.values()})
        self.is_free = not (is_given or size.n_labelled) and set(model._trained) == {*model._stems}
        runs = [VariationalHMMRun(first, task)] if is_whole else self._runs(first, task)
        self.runs = [begin(run, model.n_iter, model.tol) for run in runs]

    def _runs(self, blank: HMMPosterior, task: VariationalTask) -> list[Any]:
        model, settings = self.model, SearchSettings.of(self.model, self.model.n_iter)
        if self.is_free and is_searched(model, model.n_iter):
            starts = search_posteriors(blank, task, settings)
            return [best_on_all([VariationalHMMRun(start, task) for start in starts], settings)]
        n_starts = 1 if is_auto(model.n_init) else model.n_init
        if "means_" in self.given or "emissionprob_" in self.given:
            n_starts = 0  # clusters would not be numbered as the given states are
        starts = guess_posteriors(blank, task, n_starts, settings)
        return [VariationalHMMRun(self._completed(start), task) for start in starts]

    def _completed(self, guess: HMMPosterior) -> HMMPosterior:
        """The given values, and the guessed ones in place of the rest."""
        model, given = self.model, self.given
        if self.is_free:
            return guess
        values = model._values_of(guess) | given
        for stem in model._dirichlets:  # probabilities weigh as much as the guess did
            if f"{stem}_" in given and (name := f"{stem}_posterior_") not in given:
                shares = check_probabilities(f"{stem}_", given[f"{stem}_"], values[name].shape)
                counts = values[name].sum(axis=-1, keepdims=True)
                values[name] = values[f"{stem}_prior_"] + counts * shares
        return model._posterior(values, self.rows, is_blank=False)

    def finish(self) -> None:
        """Give the model what the best run has learned."""
        model, best = self.model, max(self.runs, key=lambda run: run.bound)
        values, (start, moves, _) = model._values_of(best.posterior), best.posterior
        steps = (start.posterior - start.prior)[0] + (moves.posterior - moves.prior).sum(axis=0)
        is_used = steps > UNUSED_BELOW_ROWS
        if self.is_free and not self._has_priors_by_state(values):
            order = self._order(values, is_used)
            for name in model._by_state:
                ordered = values[name][order]
                values[name] = ordered.take(order, 1) if name.startswith("transmat") else ordered
            is_used = is_used[order]
        model._learn(
            values
            | {
                "history_": best.history(),
                "converged_": bool(best.converged[0]),
                "unused_states_": np.flatnonzero(~is_used),
                "unseen_states_": np.empty(0, int),  # which a fit would warn of
            }
        )
        model._note_settings()

    def _has_priors_by_state(self, values: dict[str, Any]) -> bool:
        model = self.model
        names = (name for name in model._by_state if name.endswith("_prior_"))
        chosen = (n for n in names if n in self.given or np.ndim(getattr(model, n[:-1])))
        return any(tells_states_apart(name, values[name], model.n_components) for name in chosen)

    def _order(self, values: dict[str, Any], is_used: np.ndarray) -> np.ndarray:
        """The states in use, numbered as any HMM's are, and then the rest."""
        model, used, family = self.model, np.flatnonzero(is_used), self.model._family({}, None)
        names = {p: model._distribution_names[p] for p in family.parameters}
        kept = {p: values[n][used] if n in model._by_state else values[n] for p, n in names.items()}
        order = stable_order(family.replace(**kept).sized(len(used)))
        return np.append(used[order], np.flatnonzero(~is_used))
