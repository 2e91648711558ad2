"""A hidden Markov model's step on a batch of new sequences."""

from typing import Any, NamedTuple

import numpy as np

from fastkernels.distributions.base import Distribution
from fastkernels.fitting.hmm import HMMRun, HMMTask
from fastkernels.fitting.hmm_starts import GivenChain
from fastkernels.fitting.stepwise import (
    TRUST_IN_THE_PAST,
    averaged,
    averaged_values,
    blended,
    fit_floors_to_model,
    n_iterations,
    new_shares,
    widen_collapsed,
)

_POSSIBLE = 1e-12
_FEWEST_STEPS = 30  # in a state, to say anything about its slopes or its dwell times


class HMMPast(NamedTuple):
    """The model of the sequences so far, and their weight."""

    distribution: Distribution
    start: np.ndarray
    matrix: np.ndarray
    moves: Any  # a `TransitionModel`, or None
    occupancy: np.ndarray  # of each state
    n_sequences: float


def hmm_step(
    past: HMMPast, task: HMMTask, given: GivenChain
) -> tuple[HMMPast, list[float], HMMRun]:
    """Only the zeros in `given` are for good.

    Also gives the batch's log-likelihood at each E-step, and a run that holds its own M-step.
    """
    (of_sequences, of_steps), size = task.chain.mean_weights, task.size
    n_sequences, n_steps = of_sequences * size.n_sequences, of_steps * size.n_steps
    fit_floors_to_model(past.distribution)
    widen_collapsed(past.distribution, past.occupancy, row_mass := task.unit_weight)
    # What has never been seen is as unlikely as the whole stream shows, and not just this batch.
    totals = past.n_sequences + n_sequences, past.occupancy.sum() + n_steps
    chain = task.chain._replace(
        mean_weights=(totals[0] / size.n_sequences, totals[1] / size.n_steps)
    )
    task = task._replace(chain=chain, may_compile=False)

    is_certain = task.is_supervised or len(past.start) == 1
    trust, history = 1 if is_certain else TRUST_IN_THE_PAST, []
    trusted, now = trust * past.occupancy, _allowing(past, given) if size.n_labelled else past
    for _ in range(n_iterations(past.occupancy.sum(), n_steps)):
        run = HMMRun(now.distribution.copy(), now.start, now.matrix, task, now.moves)
        history.append(float(run.iterate(np.ones(1, bool))))
        steps, found = run.counts() * task.unit_weight, run.transitions
        if moves := past.moves:
            enough = np.where(steps >= _FEWEST_STEPS * row_mass, steps, 0)
            moves = moves.replace(**averaged_values(moves, found.model, trusted, enough))
        of_starts = new_shares(trust * past.n_sequences, n_sequences)
        now = HMMPast(
            blended(past.distribution, run.distribution, trusted, steps, row_mass),
            averaged(past.start, found.start.values[0], of_starts),
            averaged(past.matrix, found.moves.values, new_shares(trusted, steps)),
            moves,
            past.occupancy + steps,
            totals[0],
        )
    return now, history, run


def _allowing(past: HMMPast, given: GivenChain) -> HMMPast:
    """Known states may do what the earlier ones, being only counted, made impossible."""
    start, matrix = (
        np.maximum(values, _POSSIBLE * (True if allowed is None else np.greater(allowed, 0)))
        for values, allowed in ((past.start, given.start), (past.matrix, given.matrix))
    )
    matrix = past.matrix if past.moves else matrix
    return past._replace(distribution=past.distribution.loosened(), start=start, matrix=matrix)
