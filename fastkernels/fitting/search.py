"""The search for the best optimum: starts of different kinds race, and moves improve the leader.

Every decision rests on counts and likelihoods, never on a clock, so the result depends only on the
data and the seed.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import chain, cycle, islice
from typing import Any, NamedTuple

import numpy as np

from fastkernels.distributions.base import Distribution
from fastkernels.engine.checks import random_generator
from fastkernels.engine.em import progress_bar, train
from fastkernels.fitting.moves import Moves
from fastkernels.fitting.stopping import allowance, negligible_gain

_ROUGHLY = 10  # times the final tolerance
_FEW_COMPONENTS = 5
_AS_GOOD = 0.7  # of the allowance
_BETTER = 0.05  # a smaller gain is not worth changing the leader for
# The search ends when it has so much evidence that the leader is the best: with this much from a
# start that finds it again, from a move that falls back to it, and from a worse optimum.
_ENOUGH, _ENOUGH_FOR_EACH_COMPONENT = 1.5, 0.4
_FROM_A_START, _FROM_A_MOVE, _FROM_A_WORSE = 1.0, 0.15, 0.04
_WELL_SPECIFIED = 2.5  # times as much, if every component looks Gaussian
# Each late improvement, and each other optimum near the leader's, asks for this much more of it.
_RUGGED, _MOST_RUGGED = 0.25, 3.0
_CLEAR_CUT = 0.95  # the mean top posterior; with more overlap, a wrong fit can look as normal
_BARELY_RESOLVED = 3  # times the noise
_BUDGET = 1.2e10  # multiply-adds, or if that is more:
_BUDGET_PASSES = 40  # over all the data
_PYTHON_WORK = 4e6  # a candidate's set-up, or an iteration that is not compiled
_WORTH_TWO_THREADS = 3e5  # for one pass
_FIRST_TRIES = ("split", "start", "split", "start")
_LATER_TRIES = ("swap", "split", "shake", "start", "swap", "patch")


class Problem(ABC):
    """A model to fit to a sample. Its runs have a `distribution`."""

    family: Distribution
    sample: Any  # a `Sample`
    weights: np.ndarray  # of the rows, with a mean of 1
    scale: float  # from a run's objective to the sample's log-likelihood
    share: float  # of all the rows, that the sample holds
    dtype: Any = np.float64
    can_move = True
    can_grow = False  # whether a larger sample is to be had

    @abstractmethod
    def starts(self, rng: np.random.Generator) -> Iterator[Any]:
        """Runs from starts of different kinds, and then from random ones without end."""

    def earlier(self) -> list[Any]:
        """Runs from what a smaller sample gave."""
        return []

    @abstractmethod
    def run_from(self, memberships: np.ndarray, rng: np.random.Generator) -> Any:
        """A run that starts with an M-step under these rows × components."""

    @abstractmethod
    def memberships(self, run: Any) -> np.ndarray:
        """The posteriors of the sample's rows."""

    @abstractmethod
    def views(self) -> list[np.ndarray]:
        """The rows as points, for judging moves. Only the first view can show a fit to be final."""


class Candidate(NamedTuple):
    run: Any
    log_likelihood: float
    memberships: np.ndarray
    is_flawed: np.ndarray  # for each component
    rank: tuple[int, float]  # the fewer spurious components first, then the discounted likelihood

    @property
    def is_sound(self) -> bool:
        return not self.is_flawed.any()


def judged(run: Any, log_likelihood: float, counts: np.ndarray) -> tuple[np.ndarray, tuple]:
    """Which components are flawed, and a rank that is higher for a better fit."""
    is_spurious, is_collapsed, discount = run.distribution.flaws(counts)
    return is_spurious | is_collapsed, (-int(is_spurious.sum()), log_likelihood - discount)


class SearchSettings(NamedTuple):
    rng: np.random.Generator
    max_iter: int
    n_jobs: int | None
    verbose: int

    @classmethod
    def of(cls, model: Any, max_iter: int) -> "SearchSettings":
        rng = random_generator(model.random_state)
        return cls(rng, max_iter, model.n_jobs, model.verbose)


def best_on_all(finalists: list[Any], settings: SearchSettings) -> Any:
    """The winner among runs on all the data, which may still have to be finished."""
    best, best_rank, rival = finalists[0], None, -np.inf
    for run in finalists if len(finalists) > 1 else ():
        run.begin(settings.max_iter, _ROUGHLY * run.negligible_gain(), -np.inf, True, rival)
        train([run], settings.n_jobs, settings.verbose)
        is_flawed, rank = judged(run, run.log_likelihood(), run.counts())
        if best_rank is None or rank > best_rank:
            best, best_rank, rival = run, rank, -np.inf if is_flawed.any() else run.objectives[0]
    return best


class Search:
    """`noise` is what one component's parameters can gain by chance, in log-likelihood."""

    def __init__(self, problem: Problem, settings: SearchSettings) -> None:
        self.problem, self.settings, self.starts = problem, settings, problem.starts(settings.rng)
        self.first = next(self.starts)
        n_parameters = self.first.n_parameters()
        self.noise = 3 + n_parameters / problem.family.n_components
        self.margin = _AS_GOOD * allowance(n_parameters)
        self.tol = _ROUGHLY * negligible_gain(n_parameters, problem.scale, problem.dtype)
        self.leader: Any = None
        self.others: list[tuple[float, Any]] = []  # runs that ended at other optima nearby
        self.work = self.evidence = self.ruggedness = 0.0
        self.pace, self.n_tried, self.n_leaders = 1.0, 0, 0
        self.wants_more_rows = self.first_is_sound = False

    def finalists(self) -> list[Any]:
        """The best run, and those that more data could prove better. They have nearly converged."""
        first, problem = self.first, self.problem
        budget = max(_BUDGET, _BUDGET_PASSES * first.work / problem.share)
        enough = _ENOUGH + _ENOUGH_FOR_EACH_COMPONENT * min(problem.family.n_components, 8)
        at_once = 2 if first.is_compiled and first.work > _WORTH_TWO_THREADS else 1
        self._race([(first, _FROM_A_START)])
        self.first_is_sound = self.leader.is_sound
        self._race([(run, _FROM_A_START) for run in problem.earlier()])
        proposals = self._proposals()
        with progress_bar("Searching", self.settings.verbose) as bar:
            while self.evidence < enough * (1 + self.ruggedness) and self.work < budget:
                if not (entries := list(islice(proposals, at_once))):
                    break
                n_leaders = self.n_leaders
                self._race(entries)
                if self.n_leaders > n_leaders:
                    proposals = self._proposals()
                bar.update(len(entries))
        rivals = sorted(self.others, key=lambda other: -other[0]) if problem.share < 1 else []
        lowest = self.leader.log_likelihood - self.noise
        return [self.leader.run, *[run for score, run in rivals[:2] if score > lowest]]

    def _proposals(self) -> Iterator[tuple[Any, float]]:
        """Runs that may beat the leader, each with the evidence that it gives if it only ties."""
        problem, leader, rng = self.problem, self.leader, self.settings.rng
        if not problem.can_move:
            yield from ((run, _FROM_A_START) for run in self.starts)
        family, (points, *other_views) = problem.family, problem.views()
        given = problem.weights, leader.memberships, leader.is_flawed, family.has_correlations
        views, self.pace = [Moves(points, *given)], 1.0
        if problem.can_grow and self._needs_more_rows(views[0]):
            return
        if family.looks_gaussian and leader.is_sound:
            scores = leader.run.distribution.normal_scores(problem.sample.X)
            if scores is not None and leader.memberships.max(axis=1).mean() > _CLEAR_CUT:
                views[0].excuse(scores)
            if views[0].are_hopeless(self.noise):
                return
            if views[0].gains[: family.n_components].max() < self.noise:
                self.pace = _WELL_SPECIFIED
        views += [Moves(points, *given) for points in other_views]
        splits = [moves.ranked(self.noise) for moves in views]
        for turn, kind in enumerate(chain(_FIRST_TRIES, cycle(_LATER_TRIES))):
            if self.wants_more_rows and self.n_tried > len(_FIRST_TRIES):
                return
            moves, ranked = views[view := turn // 2 % len(views)], splits[view]
            if kind == "start":
                yield next(self.starts), _FROM_A_START
                continue
            memberships = next(ranked, None) if kind == "split" else None
            if memberships is None:
                move = {"shake": moves.shaken, "patch": moves.patched}.get(kind, moves.swapped)
                memberships = move(rng)
            yield problem.run_from(memberships, rng), _FROM_A_MOVE

    def _needs_more_rows(self, moves: Moves) -> bool:
        """Where merges cost little more than chance, the sample cannot place the components.

        If that holds for only a few, the first tries may mend it.
        """
        losses = moves.cheapest_merges() / self.noise
        is_hopeless = bool(np.median(losses) < _BARELY_RESOLVED)
        self.wants_more_rows = is_hopeless or (self.leader.is_sound and losses.min() < 1)
        return is_hopeless

    def _race(self, entries: list[tuple[Any, float]]) -> None:
        scale, rival = self.problem.scale, -np.inf
        if self.leader is not None and self.leader.is_sound:
            rival = (self.leader.rank[1] - self.noise) / scale
        # With many components the first start is seldom right, and not worth polishing.
        is_draft = self.leader is None and self.problem.family.n_components > _FEW_COMPONENTS
        limits = self.settings.max_iter, self.tol / scale * (_ROUGHLY if is_draft else 1)
        train(
            [run.begin(*limits, looks_ahead=True, rival=rival) for run, _ in entries],
            self.settings.n_jobs,
        )
        for run, evidence in entries:
            self.work += run.done * (run.work + _PYTHON_WORK * (not run.is_compiled)) + _PYTHON_WORK
            self.n_tried += 1
            self._consider(run, float(run.objectives[0]) * scale, evidence)

    def _consider(self, run: Any, score: float, evidence: float) -> None:
        leader = self.leader
        if leader is None:
            self.leader = self._judged(run, score)
        elif abs(score - leader.log_likelihood) < self.margin:
            self.evidence += self.pace * evidence
            if score > leader.log_likelihood + _BETTER:
                self.leader = max(leader, self._judged(run, score), key=lambda one: one.rank)
        elif (not leader.is_sound or score > leader.rank[1]) and (
            candidate := self._judged(run, score)
        ).rank > leader.rank:
            self.leader, self.evidence, self.n_leaders = candidate, 0.0, self.n_leaders + 1
            self.ruggedness += _RUGGED * (self.n_tried > len(_FIRST_TRIES) + 1)
            if leader.is_sound:
                self._note(leader.run, leader.log_likelihood)
        else:
            self.evidence += self.pace * _FROM_A_WORSE
            self._note(run, score)
        self.ruggedness = min(self.ruggedness, _MOST_RUGGED)

    def _judged(self, run: Any, score: float) -> Candidate:
        memberships = self.problem.memberships(run)
        return Candidate(run, score, memberships, *judged(run, score, memberships.sum(axis=0)))

    def _note(self, run: Any, score: float) -> None:
        """Keep a run that ended at a new optimum, a little below the leader's."""
        best = self.leader.log_likelihood
        is_new = all(abs(score - known) > self.margin for known, _ in [(best, 0), *self.others])
        if is_new and best - self.noise < score < best and not run.distribution.n_collapsed:
            self.others.append((score, run if self.problem.share < 1 else None))
            self.ruggedness += _RUGGED
