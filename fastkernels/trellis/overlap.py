"""Long sequences under a chain that forgets: the ends of each piece are guessed from margins.

A margin before a cut starts level, and gives the next piece's entry. One after it gives the answer
that the earlier piece ends on. If each piece then gives back its neighbours' guesses, the pieces
together are the answer, because no recursion here enlarges a relative error.
"""

import math
from functools import partial

import numpy as np

from fastkernels.compiled.trellis.pieces import VITERBI, disagreement
from fastkernels.engine.threads import for_each
from fastkernels.trellis.plans import Costs, Pieces, Subtotal, Totals, blocks_of
from fastkernels.trellis.recursions import NO_ROWS, BlockEvidence, Inexact, Pass
from fastkernels.trellis.stretches import stretches

_TOLERANCE = 1e-11
_PATH_TOLERANCE = 1e-8  # sums of logs along a path are rounded more coarsely
_NEGLIGIBLE = 1e-30
_SHORTEST_TRIAL, _LONGEST_TRIAL, _MOST_TRIALS = 16, 256, 16
_MARGINS_PER_PIECE = 12
_TILT = 10.0  # between the logs of a trial's two entries


def by_overlap(job: Pass, costs: Costs) -> Subtotal:
    n_steps, kernels = len(job.sequences.X), job.chain.kernels
    n_blocks = costs.n_blocks(n_steps)
    largest = min(kernels.longest_piece, n_steps // (kernels.side_by_side * n_blocks) + 1)
    margin = _mixing_margin(job, largest) or _tried_margin(job, largest)
    size = min(max(kernels.cached_piece, _MARGINS_PER_PIECE * margin), largest)
    totals, blocks = Totals(len(job.sequences)), blocks_of(job, n_blocks, size, cuts=True)
    for_each(partial(_take, job, margin, size), blocks, job.sequences.n_jobs, totals.add)
    return totals.subtotal()


def _mixing_margin(job: Pass, largest_piece: int) -> int:
    """The steps in which the chain forgets with no help from the data, or zero if they are many."""
    if job.mode == VITERBI or not job.chain.shared_mass:
        return 0
    steps = math.log(_TOLERANCE) / math.log1p(-min(job.chain.shared_mass, 0.5))
    return math.ceil(steps) if steps < min(_LONGEST_TRIAL, largest_piece / 3) else 0


def _tried_margin(job: Pass, largest_piece: int) -> int:
    """Run from two entries in several places until they agree, and allow for slower stretches."""
    X, n = job.sequences.X, job.chain.n_states
    # Best paths merge after a time that varies much more than the time it takes to forget.
    allowance = 4 if job.mode == VITERBI else 2
    longest = min(_LONGEST_TRIAL, largest_piece // (3 * allowance))
    if longest < _SHORTEST_TRIAL:
        raise Inexact
    n_trials = min(max(len(X) // (64 * longest), 2), _MOST_TRIALS)
    stride = len(X) // n_trials
    places = [slice(k * stride, k * stride + longest) for k in range(n_trials)]
    trials = stretches(job.sequences, places)
    block = BlockEvidence(job._replace(sequences=trials), 0, len(trials.X))
    firsts, entries = np.arange(2 * n_trials) % n_trials * longest, np.empty((2 * n_trials, n))
    entries[:n_trials] = entries[n_trials:, ::-1] = np.arange(n) * (-_TILT / n)
    done, length = 0, _SHORTEST_TRIAL
    while done < longest:
        exits = np.empty_like(entries)
        block.run(job.forward_mode, firsts + done, firsts + length, entries, exits)
        excess = _disagreement(job, exits[:n_trials], exits[n_trials:], firsts + 1)
        if excess <= 1:
            return allowance * length
        # The difference shrinks about exponentially, which says how much longer to go on.
        forgotten = 1 - math.log(excess) / math.log(_TILT / _TOLERANCE)
        if job.mode != VITERBI and 4 * length >= longest and forgotten * longest < length / 2:
            break
        growth = 2 if job.mode == VITERBI else 1.1 / max(forgotten, 0.275)
        entries, done, length = exits, length, min(math.ceil(growth * length), longest)
    raise Inexact


def _disagreement(job: Pass, a: np.ndarray, b: np.ndarray, chosen: np.ndarray) -> float:
    return disagreement(a, b, chosen, _PATH_TOLERANCE if job.mode == VITERBI else _TOLERANCE, 1e-15)


def _take(job: Pass, margin: int, size: int, rows: tuple[int, int]) -> Subtotal:
    pieces = Pieces.cut(job, *rows, size)
    before, after = np.minimum(pieces.behind, margin), np.minimum(pieces.ahead, margin)
    block = BlockEvidence(job, rows[0] - before.item(0), rows[1] + after.item(-1) * job.goes_back)
    edges = pieces.edges - block.begin
    # An edge between sequences has no margins, and so keeps the start.
    entries = np.where((pieces.behind > margin)[:, None], 0.0, job.log_entry)
    block.run(job.forward_mode, edges - before, edges, entries.copy(), entries)
    guesses = NO_ROWS
    if job.goes_back:
        margins = block.run(job.mode, edges, edges + after, entries, NO_ROWS)
        guesses = margins.out.take(edges, 0, mode="clip")
        guesses[after == 0] = -1
    done = block.answer(edges, entries, guesses[1:] if job.goes_back else None, wants_exits=True)
    if _disagreement(job, done.exits, entries[1:], after[1:]) > 1:
        raise Inexact
    if job.goes_back:
        found = done.out.take(done.firsts, 0).reshape(len(done.firsts), -1).astype(float)
        guessed = guesses.reshape(len(edges), -1).astype(float)
        if disagreement(found, guessed, after, _NEGLIGIBLE, _TOLERANCE) > 1:
            raise Inexact
    return pieces.subtotal(done.scores, block.visit(done), done.exits)
