"""The search for the highest bound, which also decides how many components are used.

EM empties a needless component only slowly, if ever. So each start is improved by merges and
splits, and further starts are made until two end alike.
"""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import islice
from typing import Any, Protocol

import numpy as np

from fastkernels.engine.em import Run, progress_bar, train
from fastkernels.fitting.moves import Moves
from fastkernels.fitting.partitions import Partitions
from fastkernels.fitting.search import SearchSettings
from fastkernels.fitting.variational.posteriors import THINNEST_VARIANCE

UNUSED_BELOW_ROWS = 0.1
_ROUGHLY = 10  # times the final tolerance
_DRAFT_ITERATIONS = 30  # from a start: merges finish its work sooner
_BETTER, _AS_GOOD = 0.1, 1.0  # differences between bounds
_MERGES, _SPLITS, _EXCHANGES = 3, 2, 2  # that must all fail before a run counts as final
_BUDGET, _BUDGET_PASSES = 1e10, 600  # multiply-adds, or if that is more, passes over the sample
_PASSES_OF_A_PROPOSAL = 3  # what it costs to make one


class VariationalRun(Run):
    """It trains `posterior` in place, and its objective is the bound on all its rows."""

    posterior: Any
    n_parameters: int

    @abstractmethod
    def memberships(self) -> np.ndarray:
        """The posteriors of local data, as rows × components."""

    @abstractmethod
    def negligible_gain(self) -> float:
        """See `stopping.begin`."""

    @property
    def bound(self) -> float:
        return float(self.objectives[0])

    @property
    def earned(self) -> float:
        """The bound, without what a component gains by clinging to one rounded value."""
        return self.bound - self.posterior.components.unearned()


class VariationalProblem(Protocol):
    """A model to fit to a sample."""

    family: Any
    weights: np.ndarray  # of the rows, with a mean of 1
    most_starts: int
    prefers_order: bool  # whether the prior favours the largest components first

    def starts(self, settings: SearchSettings) -> Iterator[Any]:
        """Posteriors to start from, without end."""

    def fitted(self, memberships: np.ndarray) -> Any:
        """The posterior after an M-step under these rows × components."""

    def run_of(self, posterior: Any) -> VariationalRun:
        """On the sample."""

    def views(self) -> list[np.ndarray]:
        """The rows as points, for judging moves."""


def unrounded_partitions(points: np.ndarray, family: Any) -> Partitions:
    """Each value is blurred over its step of rounding, so that levels do not pass for clusters."""
    if (columns := family.columns) is not None:
        blur = np.random.default_rng(0).normal(0, THINNEST_VARIANCE**0.5, points.shape)
        points = points + columns.resolution * blur
    return Partitions(points, family.n_components, columns)


class _Moves(Moves):
    """Among the components in use. Unlike `Moves`, these may change how many there are."""

    def merges(self, cheap: float) -> Iterator[np.ndarray]:
        """First all the cheap merges that can be made at once, and then the cheapest alone."""
        order, count = self.losses.argsort(), self.memberships.shape[1]
        pairs, used, disjoint = self.groups[count:][order].tolist(), set[int](), []
        for pair in pairs[: np.count_nonzero(self.losses < cheap)]:
            if used.isdisjoint(pair):
                used.update(pair)
                disjoint.append(pair)
        for chosen in [disjoint] * (len(disjoint) > 1) + [[pair] for pair in pairs[:_MERGES]]:
            kept, freed = np.transpose(chosen)
            memberships = self.memberships.copy()
            memberships[:, kept] += memberships[:, freed]
            yield np.delete(memberships, freed, axis=1)

    def splits(self) -> Iterator[np.ndarray]:
        gains = self.gains[: self.memberships.shape[1]]
        for best in (-gains).argsort(axis=None)[:_SPLITS].tolist():
            target, cut = divmod(best, gains.shape[1])
            part = self.memberships[:, target] * self._cut(target, cut)
            memberships = np.column_stack([self.memberships, part])
            memberships[:, target] -= part
            yield memberships


class VariationalSearch:
    def __init__(self, problem: VariationalProblem, settings: SearchSettings) -> None:
        self.problem, self.settings, self.n_passes = problem, settings, 0
        self._draft_limit = min(_DRAFT_ITERATIONS, settings.max_iter)

    def best(self) -> VariationalRun:
        """The best run, which has nearly converged."""
        problem, runs = self.problem, list[VariationalRun]()
        with progress_bar("Searching", self.settings.verbose) as self._bar:
            for start in islice(problem.starts(self.settings), problem.most_starts):
                run = self._improved(self._trained(problem.run_of(start), self._draft_limit))
                runs = sorted([*runs, run], key=lambda one: -one.earned)
                n_alike = sum(other.earned > runs[0].earned - _AS_GOOD for other in runs)
                if self._is_spent(run) or (n_alike > 1 and 2 * len(runs) >= problem.most_starts):
                    break
        return runs[0]

    def _is_spent(self, run: VariationalRun) -> bool:
        return self.n_passes > max(_BUDGET / run.work, _BUDGET_PASSES)

    def _trained(self, run: VariationalRun, limit: int, rival: float = -np.inf) -> VariationalRun:
        train([_begin(run, limit, rival)], self.settings.n_jobs)
        self.n_passes += run.done + _PASSES_OF_A_PROPOSAL
        self._bar.update(1)
        return run

    def _improved(self, run: VariationalRun) -> VariationalRun:
        """Take the first proposal that raises the bound, until none does."""
        problem, most = self.problem, self.settings.max_iter
        while not self._is_spent(run):
            is_draft = not run.converged[0] and run.max_iter < most
            for used in self._proposals(run):
                memberships = np.zeros((len(used), problem.family.n_components))
                memberships[:, : used.shape[1]] = used
                other = problem.run_of(problem.fitted(memberships))
                self._trained(other, self._draft_limit if is_draft else most, run.earned)
                if other.earned > run.earned + _BETTER:
                    run = other
                    break
            else:
                if not is_draft:
                    break
                self._trained(run, most)
        return run

    def _proposals(self, run: VariationalRun) -> Iterator[np.ndarray]:
        """New memberships, of the components that would be in use."""
        problem, memberships = self.problem, run.memberships()
        family, masses = problem.family, problem.weights @ memberships
        memberships = np.ascontiguousarray(memberships[:, masses > UNUSED_BELOW_ROWS])
        count, (points, *other_views) = memberships.shape[1], problem.views()
        if problem.prefers_order and (np.diff(masses) > UNUSED_BELOW_ROWS).any():
            yield memberships
        given = problem.weights, memberships, np.zeros(count, bool), family.has_correlations
        views, size = [_Moves(points, *given)], run.n_parameters / family.n_components
        yield from views[0].merges(size / 2 * np.log(len(points)))  # BIC's price of a component
        views += [_Moves(points, *given) for points in other_views]
        for moves in views:
            if count < family.n_components:
                yield from moves.splits()
            if count > 1:
                yield from islice(moves.ranked(3 + size), _EXCHANGES)


def best_on_all(finalists: list[Any], settings: SearchSettings) -> VariationalRun:
    """The winner among runs on all the data, which may still have to be finished."""
    best, rival = finalists[0], -np.inf
    for run in finalists if len(finalists) > 1 else ():
        train([_begin(run, settings.max_iter, rival)], settings.n_jobs, settings.verbose)
        if run.earned > rival:
            best, rival = run, run.earned
    return best


def _begin(run: VariationalRun, limit: int, rival: float) -> VariationalRun:
    return run.begin(limit, _ROUGHLY * run.negligible_gain(), looks_ahead=True, rival=rival)
