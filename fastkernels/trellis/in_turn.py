"""Sequences as they are: a block of short ones at once, and a long one from end to end."""

from contextlib import suppress
from functools import partial
from itertools import pairwise

import numpy as np

from fastkernels.compiled.trellis.dispatch import NO_FLOORS
from fastkernels.engine.threads import for_each
from fastkernels.trellis.plans import (
    LONE_STEP_WORK,
    Costs,
    Subtotal,
    Totals,
    blocks_of,
    longest_uncut,
)
from fastkernels.trellis.recursions import BlockEvidence, Inexact, Pass


def in_turn(job: Pass, costs: Costs, is_lone: bool) -> Subtotal:
    """`is_lone` says that sequences are too few or too long to run side by side."""
    totals, longest = Totals(len(job.sequences)), longest_uncut(job, costs)
    n_blocks = costs.n_blocks(len(job.sequences.X), LONE_STEP_WORK * is_lone)
    blocks = blocks_of(job, n_blocks, longest, cuts=False, side_by_side=not is_lone)
    for_each(partial(_take, job, longest), blocks, job.sequences.n_jobs, totals.add)
    return totals.subtotal()


def all_at_once(job: Pass, first_sequence: int, bounds: np.ndarray) -> Subtotal:
    """The sequences between some bounds, as one block."""
    first = bounds.item(0)
    block = BlockEvidence(job, first, bounds.item(-1))
    done = block.answer(
        bounds - first if first else bounds, job.log_entry[None], None, job.wants_exit
    )
    return Subtotal(first_sequence, done.scores, block.visit(done), done.exits)


def _take(job: Pass, longest: int, rows: tuple[int, int]) -> Subtotal:
    bounds, (first, last) = job.sequences.bounds, rows
    low, high = bounds.searchsorted(rows).tolist()
    if high > low + 1 or last - first <= longest:
        return all_at_once(job, low, bounds[low : high + 1])
    count = -(-(last - first) // longest)
    spans = list(pairwise(first + (last - first) * k // count for k in range(count + 1)))
    if job.rescales and not job.wants_exit:
        # States that are left far behind have no exact exits, but the floors' share will do.
        with suppress(Inexact):
            return _walk(job, spans, np.zeros((1, job.chain.n_states))).subtotal(low)
    return _walk(job, spans, NO_FLOORS).subtotal(low)


def _walk(job: Pass, spans: list[tuple[int, int]], floors: np.ndarray) -> Totals:
    """Hand the prediction forward from piece to piece, and then the answer back.

    Other threads read the evidence of the next pieces meanwhile.
    """
    totals, entries = Totals(1), [job.log_entry[None]]
    final = None

    def go_forward(block: BlockEvidence) -> None:
        edges, exits = np.array([0, len(block.X)]), np.empty((1, job.chain.n_states))
        if job.goes_back:
            done = block.run(job.forward_mode, edges[:1], edges[1:], entries[-1], exits, floors)
            totals.scores += done.scores
            entries.append(exits)
        else:
            done = block.answer(edges, entries.pop(), None, True, floors)
            totals.add(Subtotal(0, done.scores, block.visit(done), done.exits))
            entries.append(done.exits)

    def go_back(block: BlockEvidence) -> None:
        nonlocal final
        done = block.answer(np.array([0, len(block.X)]), entries.pop(), final, False, floors)
        # The other pieces have been scored, by the runs whose exits were handed on.
        totals.add(Subtotal(0, done.scores[: final is None], block.visit(done), done.exits))
        final = done.out[:1].copy()

    def read(rows: tuple[int, int]) -> BlockEvidence:
        return BlockEvidence(job, *rows)

    for_each(read, spans[:-1] if job.goes_back else spans, job.sequences.n_jobs, go_forward)
    for_each(read, spans[::-1] if job.goes_back else [], job.sequences.n_jobs, go_back)
    return totals
