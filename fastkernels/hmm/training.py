"""From an estimator's settings to runs of EM, and from the best run to its attributes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastkernels.distributions.base import Distribution, TrainingData
from fastkernels.engine.blocks import Data
from fastkernels.engine.checks import check_components, check_prior, check_probabilities
from fastkernels.engine.em import train, warn, warn_collapsed, warn_unconverged
from fastkernels.engine.sequences import DataSize, Sequences
from fastkernels.fitting.credit import note_unearned, unearned_score
from fastkernels.fitting.durations import Durations, where_stays_lead
from fastkernels.fitting.hmm import HMMRun, HMMTask
from fastkernels.fitting.hmm_order import in_best_order, tells_states_apart
from fastkernels.fitting.hmm_search import search_hmm
from fastkernels.fitting.hmm_starts import GivenChain, Start, guess_starts
from fastkernels.fitting.numbering import stable_order
from fastkernels.fitting.search import SearchSettings
from fastkernels.fitting.steps import Steps
from fastkernels.fitting.stopping import begin, is_auto, is_searched
from fastkernels.fitting.transitions import ChainSettings, TransitionModel, check_transitions
from fastkernels.hmm.monitor import follow_monitor

_UNSEEN_BELOW_STEPS = 1e-6
# For each value of the data. A closer fit classifies no better, and nor does a search, except
# among symbols, where an ordinary start may learn nothing.
_TOLERANCE_OF_CLASSES, _TOLERANCE_OF_SYMBOLS = 0.02, 1e-3


def hmm_task(
    model: Any,
    data: Data,
    size: DataSize,
    family: Distribution,
    smooths: bool,
    has_company: bool = False,
) -> HMMTask:
    """What a model's runs on this data have in common. It also adapts `family` to the data."""
    n, frozen, moves = model.n_components, model._frozen(), _transition_model(model)
    family.adapt_to(
        TrainingData(Steps(data), size.n_steps, size.n_features, n_jobs=model.n_jobs), smooths
    )
    n_sequences, n_steps, n_special = data.total(_weigh, 0)
    chain = ChainSettings(
        check_prior("startprob_prior", model.startprob_prior, (n,), 0),
        check_prior("transmat_prior", model.transmat_prior, (n, n), 0),
        "s" in model._trained,
        "t" in model._trained,
        smooths,
        frozen.get("startprob_") if "s" in model._trained else None,
        frozen.get("transmat_") if "t" in model._trained else None,
        moves and moves.adapted(data, size),
        (n_sequences / size.n_sequences, n_steps / size.n_steps),
        frozen.get("transitions_"),
    )
    settings = model.training, model.implementation
    return HMMTask(data, size, chain, *settings, has_company, may_compile=not n_special)


def _weigh(part: Sequences) -> tuple[float, float, int]:
    """The weights of the sequences and of their steps, and whether compiled loops must keep off."""
    if part.weights is None:
        return len(part), len(part.X), int(part.ends is not None)
    return part.weights.sum(), (part.weights * np.diff(part.bounds)).sum(), 1


def _transition_model(model: Any) -> TransitionModel | None:
    """With the values that a fit is to start from."""
    if (moves := check_transitions(getattr(model, "transitions", None))) is None:
        return None
    if model.init_params is not None and "t" not in model.init_params:
        moves = check_transitions(vars(model).get("transitions_")) or moves
    return moves.sized(model.n_components)


class Training:
    """One `BaseHMM` on its way. As one of several classes' models, it makes less effort."""

    def __init__(self, model: Any, data: Data, is_class: bool) -> None:
        n, size = model.n_components, DataSize.of(data)
        values, family = model._start(size)
        start, matrix = (
            check_probabilities(name, values[name], shape) if name in values else None
            for name, shape in (("startprob_", (n,)), ("transmat_", (n, n)))
        )
        self.model, self.given, self.is_class = model, GivenChain(start, matrix), is_class
        self.n_starts = 1 if is_auto(model.n_init) else model.n_init
        unset, moves = family.unset(), _transition_model(model)
        if moves and matrix is not None:
            moves.check_matrix(matrix)
        has_chain = start is not None and matrix is not None and not (moves and moves.unset())
        # hmmlearn's first covariances are no guess, so with only those missing the start is whole.
        smooths = (
            not (has_chain and unset in ([], ["covariances"])) and size.n_labelled < size.n_steps
        )
        task = hmm_task(model, data, size, family, smooths, is_class or self.n_starts > 1)
        self.task, self.is_renumbered = task, False
        self.is_counting = family.counts_suffice and task.is_supervised and not moves
        if has_chain and not unset:
            self.runs = [HMMRun(family, self.given.start, self.given.matrix, task)]
        else:
            self._choose_runs(family, self.given.under(model.topology, n, size))
        self._begin(self.runs)

    def _begin(self, runs: list[HMMRun]) -> list[HMMRun]:
        model, size, family = self.model, self.task.size, runs[0].distribution
        n_iter = min(model.n_iter, 1) if self.is_counting else model.n_iter
        least = _TOLERANCE_OF_CLASSES if family.looks_gaussian else _TOLERANCE_OF_SYMBOLS
        least *= self.is_class * size.n_steps * self.task.chain.mean_weights[1] * size.n_features
        return [begin(run, n_iter, model.tol, least=least) for run in runs]

    def _choose_runs(self, family: Any, given: GivenChain) -> None:
        model, task, unset = self.model, self.task, family.unset()
        is_random = (
            bool(unset) and getattr(family, "means", None) is None and not task.is_supervised
        )
        searches = (
            is_random
            and is_searched(model, model.n_iter)
            and not (self.is_class and (family.looks_gaussian or given.is_left_right))
        )
        is_blank = family.is_blank() and not task.size.n_labelled
        by_state = _settings_by_state(model, given, task.chain)
        self.is_renumbered = is_blank and not by_state
        settings, firsts = SearchSettings.of(model, model.n_iter), None
        if isinstance(durations := task.chain.model, Durations) and durations.unset():
            firsts = self._plain_fits(family, given, settings, searches)
            given = given if given.matrix is None else given._replace(matrix=firsts[0][2])
            durations = durations.shaped_by(firsts[0][2], task.size)
            self.task = task = task._replace(chain=task.chain._replace(model=durations))
        if searches:
            run = search_hmm(family, given, task, settings, firsts[0] if firsts else None)
            if is_blank and by_state and not given.is_left_right:
                run = in_best_order(run, given, by_state, settings)
            self.runs = [run]
        else:
            starts = firsts or self._guesses(family, given, settings)
            self.runs = [HMMRun(*start, task) for start in starts]

    def _guesses(self, family: Any, given: GivenChain, settings: SearchSettings) -> list[Start]:
        return guess_starts(family, given, *self.task[:2], range(self.n_starts), settings.rng)

    def _plain_fits(
        self, family: Any, given: GivenChain, settings: SearchSettings, searches: bool
    ) -> list[Start]:
        """Starts for dwell times. Geometric ones forgive a poor guess, as narrow ones do not."""
        chain = self.task.chain._replace(model=None, trains_transitions=True, frozen_rows=None)
        task, eye = self.task._replace(chain=chain, may_compile=False), np.eye(family.n_components)
        plain = given if given.matrix is None else given._replace(matrix=(given.matrix + eye) / 2)
        if searches:
            runs = [search_hmm(family, plain, task, settings)]
        else:
            runs = [HMMRun(*start, task) for start in self._guesses(family, plain, settings)]
        train(self._begin(runs), settings.n_jobs)
        starts = []
        for run in runs:
            start, matrix = run.transitions.start.values[0], run.transitions.moves.values
            if given.matrix is not None:  # only the lengths of the stays are news
                stays = np.minimum(matrix.diagonal(), 1 - 1e-9)[:, None]
                matrix = stays * eye + (1 - stays) * where_stays_lead(given.matrix)
            starts.append((run.distribution, start, matrix))
        return starts

    def finish(self) -> None:
        """Give the model what the best run has learned."""
        model, runs, best, task = self.model, self.runs, self.runs[0], self.task
        if len(runs) > 1:
            best = max(runs, key=HMMRun.log_likelihood)
        distribution, history, moves = best.distribution, best.history(), best.transitions.model
        start, matrix = best.transitions.start.values[0], best.transitions.moves.values
        counts, unearned = best.counts() if best.done else np.ones(len(start)), 0.0
        if best.done:
            score = history[-1] / (task.size.n_steps * task.chain.mean_weights[1])
            unearned = unearned_score(distribution, counts, score, Steps(task.data))
        if self.is_renumbered:
            distribution = distribution.reordered(order := stable_order(distribution))
            start, matrix, counts = start[order], matrix[order[:, None], order], counts[order]
            moves = moves and moves.reordered(order)
        if (frozen := task.chain.frozen_starts) is not None:  # which rounding may have moved
            start[frozen] = self.given.start[frozen]
        if (frozen := task.chain.frozen_rows) is not None:
            matrix[frozen] = self.given.matrix[frozen]
        model._learn(
            model._attributes(distribution)
            | ({"transitions_": moves} if moves else {})
            | {
                "startprob_": start,
                "transmat_": matrix,
                "history_": history,
                "converged_": bool(best.done and self.is_counting) or not best.progress.active[0],
                "unseen_states_": (counts < _UNSEEN_BELOW_STEPS).nonzero()[0],
                "_topology": model.topology,
                "_occupancy": counts * task.unit_weight,
                "_n_sequences": task.size.n_sequences * task.chain.mean_weights[0],
                "_waiting": None,
            }
        )
        if not moves:
            vars(model).pop("transitions_", None)
        model._note_settings()
        note_unearned(model, unearned)


def _settings_by_state(
    model: Any, given: GivenChain, chain: ChainSettings
) -> dict[str, np.ndarray]:
    """The start values and priors that tell the states apart."""
    priors = {name: v for name, v in vars(model).items() if name.endswith(("_prior", "_weight"))}
    emissions = getattr(model, "emissions", {})
    for k, part in enumerate(emissions.values() if isinstance(emissions, Mapping) else [emissions]):
        priors |= {f"{name} {k}": getattr(part, name, None) for name in ("prior", "prior_weight")}
    settings = priors | {"startprob_": given.start, "transmat_": given.matrix}
    settings |= {"frozen starts": chain.frozen_starts, "frozen rows": chain.frozen_rows}
    if chain.model:
        settings |= chain.model.values() | {"frozen transitions": chain.frozen_in_model}
    if model.end_states is not None:
        settings["ends"] = check_components("end_states", model.end_states, model.n_components)
    arrays = {name: np.asarray(v) for name, v in settings.items() if v is not None and np.ndim(v)}
    # Renumbering also sorts each state's Gaussians, which their priors may tell apart.
    return {
        name: values
        for name, values in arrays.items()
        if tells_states_apart(name, values, model.n_components)
        or (getattr(model, "n_mix", 1) > 1 and not name.startswith(("startprob", "transmat")))
    }


def fit_models(models: list[Any], datasets: list[Data], n_jobs: int | None, verbose: int) -> None:
    """Fit each model to its data. Their last runs go side by side."""
    pairs = zip(models, datasets, strict=True)
    trainings = [model._training(data, is_class=len(models) > 1) for model, data in pairs]
    for model, training in zip(models, trainings, strict=True):
        follow_monitor(model, training.runs)
    train([run for training in trainings for run in training.runs], n_jobs, verbose)
    for training in trainings:
        training.finish()


def warn_about(models: list[Any], names: list[str]) -> None:
    """Say what a user should know about these fits. Each name, if any, ends in a space."""
    first = models[0]
    if first.n_iter and first.tol != -np.inf and not all(model.converged_ for model in models):
        warn_unconverged("n_iter", first.n_iter)
    for model, name in zip(models, names, strict=True):
        if len(model.unseen_states_):
            warn(
                f"{name}State(s) {model.unseen_states_.tolist()} were never seen in the data. They "
                "keep their starting parameters, and are listed in unseen_states_."
            )
        warn_collapsed(getattr(model, "n_collapsed_", 0), name)
