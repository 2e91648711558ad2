"""Time every solver that handles a case."""

import importlib.util
from collections.abc import Collection, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from types import ModuleType
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from .discovery import modules_in
from .isolation import Isolated
from .limits import shares
from .settings import OURS, Row, Settings
from .timing import OK, ROUNDS, Call, Contender, OneThread, Timing, compare, describe
from .workloads import Case, agreement

TOO_NOISY = "too noisy to time by difference"
RETRY_BUDGET = 0.5
SKLEARN, ALONE = "scikit-learn", "scikit-learn on one thread"
SMALL_WORK = 10_000_000


class Effort(NamedTuple):
    """Arguments of `compare`. A full run takes `every_round`."""

    budget: float
    rounds: int
    every_round: bool


def solvers_for(case: Case, heavy: bool = False) -> list[ModuleType]:
    """The adapters that handle a case, ours first."""
    solvers = [
        solver
        for solver in modules_in("solvers").values()
        if hasattr(solver, "NAME")
        and hasattr(solver, case.family)
        and getattr(solver, "handles", lambda _: True)(case)
        # JAX has no thread limit, so heavy peers sit out the cells that set one.
        and (not getattr(solver, "HEAVY", False) or (heavy and not case.threads))
    ]
    return sorted(solvers, key=lambda solver: (solver.NAME != OURS, hasattr(solver, "HEAVY")))


def _contender(solver: ModuleType, case: Case) -> Call | Contender:
    prepare = getattr(solver, case.family)
    if not getattr(solver, "HEAVY", False):
        return prepare(case)
    limit = getattr(solver, "TIME_LIMITS", {}).get(case.family, 60)
    return Isolated(solver.NAME, prepare, case, limit=limit)


def is_installed(solver: ModuleType) -> bool:
    """Whether an adapter's library can be imported."""
    return importlib.util.find_spec(solver.PACKAGE) is not None


def _time(case: Case, solvers: list[ModuleType], effort: Effort) -> dict[str, Timing]:
    timings, contenders = {}, {}
    for solver in solvers:
        timings[solver.NAME] = Timing(status="not installed")
        if is_installed(solver):
            try:
                contenders[solver.NAME] = _contender(solver, case)
            except Exception as error:
                timings[solver.NAME] = Timing(status=describe(error))
    # scikit-learn's threads can cost more than they save, so it is tried both ways: on small
    # inputs, and in a full run on all.
    is_small = case.rows * case.dims * case.size <= SMALL_WORK
    both_ways = not case.threads and (is_small or effort.every_round)
    if both_ways and callable(call := contenders.get(SKLEARN)):
        contenders[ALONE] = OneThread(call)
    with threadpool_limits(case.threads) if case.threads else nullcontext():
        timings |= compare(contenders, agree=agreement(case), **effort._asdict())
    if (alone := timings.pop(ALONE, None)) and alone.seconds < timings[SKLEARN].seconds:
        timings[SKLEARN] = alone
    return timings


def _time_iteration(case: Case, solvers: list[ModuleType], effort: Effort) -> dict[str, Timing]:
    """Subtract a one-iteration fit from a longer one, which cancels each library's set-up."""
    refine = replace(case, method="refine")
    timings = _time(replace(refine, iterations=1 + case.iterations), solvers, effort)
    brief = effort._replace(budget=effort.budget / 2)
    working = [solver for solver in solvers if timings[solver.NAME].status == OK]
    for name, short in _time(replace(refine, iterations=1), working, brief).items():
        samples = [(long - short.seconds) / case.iterations for long in timings[name].samples]
        timings[name] = Timing(samples, short.status)
        if timings[name].seconds <= 0:
            timings[name].status = TOO_NOISY
    if effort.budget < RETRY_BUDGET and any(
        timing.status == TOO_NOISY for timing in timings.values()
    ):
        return _time_iteration(case, solvers, effort._replace(budget=RETRY_BUDGET, rounds=ROUNDS))
    return timings


def race(
    cases: Iterable[Case],
    settings: Settings,
    *,
    budget: float,
    rounds: int,
    only: Collection[str] = (),
    skip: Collection[str] = (),
) -> Iterator[Row]:
    """Yield a row for each solver on each wanted case; `only` and `skip` name solvers."""
    for case in cases:
        if not settings.wants(case.label):
            continue
        solvers = [
            solver
            for solver in solvers_for(case, heavy=settings.full)
            if solver.NAME not in skip and (not only or solver.NAME in only)
        ]
        timer = _time_iteration if case.method == "iteration" else _time
        for name, timing in timer(case, solvers, Effort(budget, rounds, settings.full)).items():
            yield {**case.row(), "solver": name, **timing.row(), **shares(case, timing.seconds)}
