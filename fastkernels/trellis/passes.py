"""One pass of the trellis over sequences: by the quickest route that is exact."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from fastkernels.compiled.trellis.pieces import FILTER, VITERBI
from fastkernels.engine.memory import check_memory
from fastkernels.engine.sequences import Sequences
from fastkernels.trellis.emissions import Emissions, Prepared
from fastkernels.trellis.in_turn import all_at_once, in_turn
from fastkernels.trellis.overlap import by_overlap
from fastkernels.trellis.plans import Costs, Subtotal, is_worth_cutting
from fastkernels.trellis.recursions import NO_ROWS, Inexact, Pass, Visit, room_for
from fastkernels.trellis.scan import by_scan, is_worth_scanning, scan_work
from fastkernels.trellis.stretches import stretches

_TRIAL_WORK = 1e7  # a cheaper scan is done by the time it is known whether the chain forgets


class Outcome(NamedTuple):
    """What a pass found."""

    scores: np.ndarray  # each sequence's log-likelihood, or the log-probability of its path
    answers: np.ndarray  # for each step, if they were kept
    total: Any  # of the visits
    exits: np.ndarray  # after a `log_entry`, the last row is the log prediction for the next step


def run_pass(
    model: Prepared,
    sequences: Sequences,
    mode: int,
    *,
    keep: bool = False,
    visit: Callable[[Visit], Any] | None = None,
    count_transitions: bool = False,
    log_entry: np.ndarray | None = None,
) -> Outcome:
    """Run one recursion over all the sequences.

    Parameters
    ----------
    mode : SCORE, FILTER, SMOOTH, PREDICT or VITERBI
    keep : bool
        Whether to keep the answer for every step.
    visit : callable, optional
        Called with each block's `Visit`, from any thread. Its results are added up. Should a route
        be given up, rows are visited again, and the earlier results are dropped.
    count_transitions : bool
        Whether SMOOTH is to count transitions for `visit`.
    log_entry : array, optional
        Replaces the start, for a sequence that continues an earlier one.
    """
    (chain, emissions), (n_steps, n_columns) = model, sequences.X.shape
    check_columns(n_columns, emissions)
    answers = None
    if keep:
        check_memory(8 * n_steps * (1 if mode == VITERBI else chain.n_states), "The result")
        answers = room_for(n_steps, chain.n_states, mode)
    continues = log_entry is not None
    entry = chain.log_start if log_entry is None else log_entry
    job = Pass(
        chain, emissions, sequences, mode, answers, visit, count_transitions, entry, continues
    )
    _, scores, total, exits = _route(job, n_steps)
    return Outcome(scores, NO_ROWS if answers is None else answers, total, exits)


def _route(job: Pass, n_steps: int) -> Subtotal:
    costs = Costs.of(job)
    scans = is_worth_scanning(job, n_steps)
    if not scans and costs.is_short(n_steps):
        return all_at_once(job, 0, job.sequences.bounds)
    if not (job.chain.can_cut and is_worth_cutting(job, costs)):
        return in_turn(job, costs, is_lone=False)
    may_forget = not job.chain.kernels.is_one_way
    if may_forget and (not scans or n_steps * scan_work(job) > _TRIAL_WORK):
        with suppress(Inexact):
            return by_overlap(job, costs)
    if scans:
        with suppress(Inexact):
            return by_scan(job, costs)
    return in_turn(job, costs, is_lone=True)


def run_possible(
    model: Prepared, sequences: Sequences, mode: int, *, earlier_steps: int = 0, **options: Any
) -> Outcome:
    """`run_pass`, or an error that names the first step that the model cannot produce."""
    done = run_pass(model, sequences, mode, **options)
    number = done.scores.argmin()
    if done.scores[number] > -np.inf:
        return done
    first, last = sequences.bounds[number : number + 2].tolist()
    culprit = stretches(sequences, [slice(first, last)]).replace(ends=sequences.ends)

    def dead_steps(found: Visit) -> list[int]:
        return (found.first + np.flatnonzero(~(found.answers.sum(axis=1) > 0))[:1]).tolist()

    search = run_pass(model, culprit, FILTER, visit=dead_steps, log_entry=options.get("log_entry"))
    step = min(search.total, default=0)
    name = number if sequences.ids is None else sequences.ids[number]
    unended = culprit.replace(ends=None)
    if culprit.ends is not None and run_pass(model, unended, mode).scores[0] > -np.inf:
        raise ValueError(
            f"The model cannot produce sequence {name}: no path of {last - first} step(s) ends "
            f"in one of the end_states {culprit.ends.nonzero()[0].tolist()}."
        )
    raise impossible_step(name, earlier_steps + step, culprit.states is not None)


def check_columns(n_columns: int, emissions: Emissions) -> None:
    if n_columns != emissions.n_features:
        raise ValueError(f"X has {n_columns} features, but the model has {emissions.n_features}.")


def impossible_step(sequence: object, step: int, has_states: bool = False) -> ValueError:
    agreeing = " and that agrees with the given states" * has_states
    return ValueError(
        f"The model cannot produce sequence {sequence}: at step {step}, no state that can be "
        f"reached{agreeing} emits that observation. Look for zeros in the model's probabilities; a "
        "prior above 1 keeps them out of a fit."
    )
