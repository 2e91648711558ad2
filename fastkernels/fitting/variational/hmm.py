"""Variational Bayes for a hidden Markov model: its runs, starts and search."""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import cycle, islice
from typing import Any, NamedTuple, Self

import numpy as np

from fastkernels.compiled.em.chain import MOST_STATES
from fastkernels.compiled.em.conjugate import (
    Pseudocounts,
    dirichlet_normalizer,
    expect_probabilities,
)
from fastkernels.compiled.em.progress import Progress
from fastkernels.compiled.em.variational_hmm import VariationalChain
from fastkernels.distributions.sample import Sample
from fastkernels.engine.blocks import kernel_input
from fastkernels.engine.em import Parameter, train
from fastkernels.engine.sequences import DataSize, Sequences
from fastkernels.fitting.hmm_search import on_excerpt
from fastkernels.fitting.partitions import Partitions, memberships_of
from fastkernels.fitting.search import SearchSettings
from fastkernels.fitting.stopping import negligible_gain
from fastkernels.fitting.variational.posteriors import (
    GaussianPosterior,
    SymbolPosterior,
    count,
    keep_above_priors,
    scaled,
)
from fastkernels.fitting.variational.search import (
    VariationalRun,
    VariationalSearch,
    unrounded_partitions,
)
from fastkernels.trellis.chain import Chain
from fastkernels.trellis.emissions import Prepared
from fastkernels.trellis.expectation import expect_softly, step_weights
from fastkernels.trellis.queries import posteriors

_MOST_COMPILED_WORK = 3e7  # a compiled loop holds tables of all the steps, and runs on one thread
_WIDTHS = (16, 128, 4)  # of moving averages, likeliest first
_SORTING_ITERATIONS = 20
_RARE_MOVES = 0.02  # of the moves in a start, spread over all pairs of states in use


class HMMPosterior(NamedTuple):
    start: Pseudocounts
    moves: Pseudocounts
    components: GaussianPosterior | SymbolPosterior

    def scaled(self, factor: float) -> Self:
        start, moves, states = self
        return type(self)(scaled(start, factor), scaled(moves, factor), states.scaled(factor))

    def fitted(self, sample: Sample, memberships: np.ndarray, n_sequences: int) -> Self:
        """After an M-step under steps × states memberships, with a guess at their moves."""
        n, labels = memberships.shape[1], memberships.argmax(axis=1)
        weighted = memberships * sample.weights[:, None]
        flows, shares = weighted[:-1].T @ memberships[1:], weighted.sum(axis=0) / weighted.sum()
        if np.ptp(labels):  # neighbours agree more often than their memberships alone suggest
            pairs = np.bincount(labels[:-1] * n + labels[1:], sample.weights[1:], n * n)
            flows = (flows + pairs.reshape(n, n)) / 2
        flows += _RARE_MOVES * (flows.sum() - flows.trace()) * np.outer(shares, shares)
        start, moves = scaled(self.start, 1), scaled(self.moves, 1)
        count(start, n_sequences * shares)
        count(moves, flows)
        return type(self)(start, moves, self.components.fitted(sample.X, weighted))

    def prior_normalizer(self) -> float:
        of_chain = dirichlet_normalizer(self.start.prior) + dirichlet_normalizer(self.moves.prior)
        return of_chain + self.components.prior_normalizer()


class VariationalTask(NamedTuple):
    """What all the runs on some sequences have in common."""

    data: Any
    size: DataSize
    implementation: str
    prior_normalizer: float
    is_small: bool  # whether a compiled loop can take whole runs

    @classmethod
    def of(cls, posterior: HMMPosterior, data: Any, size: DataSize, implementation: str) -> Self:
        family = posterior.components.family
        is_small = (
            isinstance(data, Sequences)
            and data.states is data.weights is data.ends is None
            and family.n_components <= MOST_STATES
            and _work(family, size) <= _MOST_COMPILED_WORK
        )
        return cls(data, size, implementation, posterior.prior_normalizer(), is_small)


def _work(family: Any, size: DataSize) -> float:
    return size.n_steps * (2 * family.row_work + 6 * family.n_components**2 + 150)


class VariationalHMMRun(VariationalRun):
    plain_tol = 1e-6  # hmmlearn's

    def __init__(self, posterior: HMMPosterior, task: VariationalTask) -> None:
        self.posterior, self.task, (start, moves, states) = posterior, task, posterior
        family, self._tables = states.family, (start, moves, *states.tables)
        self.n_parameters = states.n_parameters() + moves.prior.size - 1
        self.work, self.is_compiled = _work(family, task.size), task.is_small
        self._chain: Any = None
        self._counts = start.posterior, moves.posterior  # until there has been an E-step

    def _expected(self) -> tuple[Prepared, float, float]:
        """The model of an E-step, what each step's log lacks, and the posteriors' divergence."""
        (start, moves, states), task = self.posterior, self.task
        emissions, lacking, divergence = states.expected()
        first, matrix = np.empty(start.prior.shape), np.empty(moves.prior.shape)
        divergence += expect_probabilities(start, first) + expect_probabilities(moves, matrix)
        model = Prepared(Chain((first[0], matrix), task.implementation), emissions)
        return model, lacking, divergence + task.prior_normalizer

    def iterate(self, active: np.ndarray) -> np.ndarray:
        (start, moves, states), (model, lacking, divergence) = self.posterior, self._expected()
        counts = self.task.data.total(partial(expect_softly, model), 0)
        count(start, counts.starts)
        count(moves, counts.transitions)
        self._counts = counts.starts, counts.transitions
        states.update(model.emissions, counts.emissions)
        return counts.objective + lacking * counts.occupancy.sum() - divergence

    def iterate_compiled(self, progress: Progress) -> bool:
        if self._chain is None:
            data = self.task.data
            (start, moves, states), longest = self.posterior, int(np.diff(data.bounds).max())
            room = [(np.zeros(start.prior.shape), np.zeros(moves.prior.shape)) for _ in range(2)]
            table = np.empty((len(data.X), len(moves.prior)))
            self._chain = VariationalChain(
                start, moves, self.task.prior_normalizer, data.bounds, longest, table, *room
            )
            self._loop = states.hmm_loop(data.X[:], self._chain)
        self._counts = self._chain.counts
        return self._loop(progress)

    def occupancy(self) -> np.ndarray:
        """The steps that the latest E-step spent in each state."""
        return self._counts[0].ravel() + self._counts[1].sum(axis=0)

    def memberships(self) -> np.ndarray:
        if self.is_compiled:
            return self._chain.posteriors
        return posteriors(self._expected()[0], self.task.data)[1]

    def negligible_gain(self) -> float:
        return negligible_gain(self.n_parameters, self.task.size.n_steps, np.float64)

    def parameters(self) -> list[Parameter]:
        unit = self.task.size.n_steps / len(self.posterior.moves.prior)
        counted = [Parameter(table.posterior, unit, True) for table in self._tables]
        return counted + self.posterior.components.trained()

    def project(self, strictly: bool) -> bool:
        keep_above_priors(self._tables)
        return self.posterior.components.project(strictly)


class _HMMProblem:
    """See `VariationalProblem`."""

    prefers_order = False

    def __init__(self, blank: HMMPosterior, whole: VariationalTask, sequences: Sequences) -> None:
        self.blank, self.family, size = blank, blank.components.family, DataSize.of(sequences)
        if size.n_steps < (n := self.family.n_components):
            raise ValueError(f"X has {size.n_steps} step(s), too few for n_components={n}.")
        # Large data has kernels of its own, and a first call should not wait for both kinds.
        self.task = whole._replace(data=sequences, size=size, implementation="scaling")
        weights = step_weights(sequences, 0, size.n_steps)
        self.share, self.weights = size.n_steps / whole.size.n_steps, weights / weights.mean()
        self.most_starts = 4 if self.family.looks_gaussian else 6
        X, bounds = kernel_input(sequences.X[:], np.float64), np.array([0, size.n_steps])
        self.sample = Sample(X, kernel_input(weights), bounds, self.share < 1, sequences.states)

    @cached_property
    def _partitions(self) -> Partitions:
        return unrounded_partitions(self.family.coordinates(self.sample.X), self.family)

    def _labellings(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """By turns from the steps alone, and from their neighbourhoods."""
        family, sample, n = self.family, self.sample, self.family.n_components
        if family.looks_gaussian:
            yield sample.labels(n, rng, sample.X, family.columns)
        while sample.known is not None:
            yield sample.labels(n, rng, family.coordinates(sample.X))
        partitions, points = self._partitions, self._partitions.points
        static, widest = partitions.of_any_order(rng), len(points) // (2 * n)
        for turn, width in enumerate(min(width, widest) for width in cycle(_WIDTHS)):
            if width > 1:
                yield partitions.clustered(partitions.over_time(width, family.has_spread), rng)
            if family.looks_gaussian or turn % 2:
                yield next(static)
            else:  # by each symbol and the one before it
                yield partitions.clustered(np.hstack([points, np.roll(points, 1, axis=0)]), rng)

    def starts(self, settings: SearchSettings) -> Iterator[HMMPosterior]:
        for labels in self._labellings(settings.rng):
            start = self.fitted(memberships_of(labels, self.family.n_components))
            if isinstance(start.components, SymbolPosterior):
                self._sort_symbols(start, min(_SORTING_ITERATIONS, settings.max_iter // 2))
            yield start

    def _sort_symbols(self, start: HMMPosterior, n_iter: int) -> None:
        """A sparse prior ties each rare symbol to the state that first has it, so begin without.

        exp ψ(α + ½) is about α, so half a count more makes the E-step an ordinary one.
        """
        (table,) = start.components.tables
        states = SymbolPosterior(self.family, table._replace(prior=table.prior + 0.5))
        table.posterior[:] += 0.5
        run = self.run_of(start._replace(components=states))
        train([run.begin(n_iter, run.negligible_gain(), looks_ahead=True)])
        np.maximum(table.posterior - 0.5, table.prior, out=table.posterior)

    def fitted(self, memberships: np.ndarray) -> HMMPosterior:
        return self.blank.fitted(self.sample, memberships, self.task.size.n_sequences)

    def run_of(self, posterior: HMMPosterior) -> VariationalHMMRun:
        return VariationalHMMRun(posterior, self.task)

    @cached_property
    def _views(self) -> list[np.ndarray]:
        points, width = self._partitions.points, min(_WIDTHS[0], len(self.weights) // 4)
        return [points, self._partitions.over_time(width, False)] if width > 1 else [points]

    def views(self) -> list[np.ndarray]:
        return self._views


def guess_posteriors(
    blank: HMMPosterior, task: VariationalTask, n_starts: int, settings: SearchSettings
) -> list[HMMPosterior]:
    """Ordinary starts; or if none is asked for, one whose states are all alike."""
    guess = partial(_guesses, blank, task._replace(data=None), n_starts, settings)
    return on_excerpt(task.data, task.size, blank.components.family, guess)


def _guesses(
    blank: HMMPosterior,
    whole: VariationalTask,
    n_starts: int,
    settings: SearchSettings,
    sequences: Sequences,
) -> list[HMMPosterior]:
    problem, n = _HMMProblem(blank, whole, sequences), len(blank.moves.prior)
    starts = list(islice(problem.starts(settings), n_starts))
    starts = starts or [problem.fitted(np.full((len(problem.weights), n), 1 / n))]
    return [start.scaled(1 / problem.share) for start in starts]


def search_posteriors(
    blank: HMMPosterior, task: VariationalTask, settings: SearchSettings
) -> list[HMMPosterior]:
    """Starts for all the data, the likeliest winner first."""
    find = partial(_finalists, blank, task._replace(data=None), settings)
    return on_excerpt(task.data, task.size, blank.components.family, find)


def _finalists(
    blank: HMMPosterior, whole: VariationalTask, settings: SearchSettings, sequences: Sequences
) -> list[HMMPosterior]:
    problem = _HMMProblem(blank, whole, sequences)
    best = VariationalSearch(problem, settings).best().posterior.scaled(1 / problem.share)
    # All the steps may have a use for states that an excerpt has not.
    return [best, *(_guesses(blank, whole, 1, settings, sequences) if problem.share < 1 else ())]
