"""Long sequences under any chain of few states: the ends of each piece are worked out exactly.

Threads find the pieces' transfer matrices, and these are linked in order. That is all that a score
needs. For more, threads then go over the pieces again, from their known ends.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastkernels.compiled.trellis.dispatch import NO_FLOORS
from fastkernels.compiled.trellis.logspace import LOWEST
from fastkernels.compiled.trellis.pieces import SCORE, VITERBI
from fastkernels.compiled.trellis.scan import link_forward, link_path, link_posteriors
from fastkernels.engine.threads import for_each
from fastkernels.trellis.plans import Costs, Pieces, Subtotal, Totals, blocks_of
from fastkernels.trellis.recursions import NO_ROWS, BlockEvidence, Inexact, Pass, room_for

_KEPT_BYTES = 64 << 20  # of evidence, which is otherwise worked out twice
_FEWEST_STEPS = 3000  # for each pair of states


class _Linked(NamedTuple):
    """One block between the two rounds. See `link_forward` for its arrays."""

    pieces: Pieces
    block: BlockEvidence | None
    transfers: np.ndarray
    levels: np.ndarray
    entries: np.ndarray
    floors: np.ndarray
    beliefs: np.ndarray
    answers: np.ndarray


def is_worth_scanning(job: Pass, n_steps: int) -> bool:
    """Whether the kernels can, and the lanes and cores make up for a pass from every state."""
    chain = job.chain
    if n_steps < _FEWEST_STEPS * chain.n_states**2 or not chain.kernels.can_scan:
        return False
    return job.mode == VITERBI or job.rescales


def scan_work(job: Pass) -> int:
    """What the transfer matrices add to each step."""
    return job.chain.n_states**3 + 24


def by_scan(job: Pass, costs: Costs) -> Subtotal:
    chain, n_steps, n_jobs = job.chain, len(job.sequences.X), job.sequences.n_jobs
    size = chain.kernels.cached_piece
    blocks = blocks_of(job, costs.n_blocks(n_steps, scan_work(job)), size, cuts=True)
    keeps = job.mode != SCORE and n_steps * costs.n_bytes < _KEPT_BYTES
    totals, linked = Totals(len(job.sequences)), list[_Linked]()

    def link(own: _Linked) -> None:
        if linked:
            own.entries[0], own.floors[0] = linked[-1].entries[-1], linked[-1].floors[-1]
        scores = np.empty(len(own.levels))
        if not link_forward(
            job.mode == VITERBI, job.log_entry, chain.log_trans, own.transfers,
            own.pieces.behind, own.entries, own.floors, own.beliefs, scores,
        ):  # fmt: skip
            raise Inexact
        totals.add(own.pieces.subtotal(scores + own.levels, None, own.entries))
        if job.mode == SCORE:
            linked.clear()
        linked.append(own)

    for_each(partial(_find_transfers, job, size, keeps), blocks, n_jobs, link)
    if job.wants_exit and linked[-1].floors[-1, :-1].max() > -np.inf:
        raise Inexact
    if job.mode == SCORE:
        return totals.subtotal()
    later = None
    for own in reversed(linked if job.goes_back else []):
        own.answers[-1] = -1 if later is None else later.answers[0]
        (link_path if job.mode == VITERBI else link_posteriors)(
            chain.log_trans, own.transfers, own.pieces.behind, own.entries, own.beliefs, own.answers
        )
        later = own
    for_each(partial(_answer, job, totals.exits), linked, n_jobs, totals.add)
    return totals.subtotal()


def _find_transfers(job: Pass, size: int, keeps: bool, rows: tuple[int, int]) -> _Linked:
    pieces, block = Pieces.cut(job, *rows, size), BlockEvidence(job, *rows)
    n_edges, n = len(pieces.edges), job.chain.n_states
    entries, floors, beliefs = (np.empty((n_edges, width)) for width in (n, n + 1, n))
    room = entries, floors, beliefs, room_for(n_edges, n, job.mode)
    transfers = block.transfers(pieces.edges - block.begin)
    return _Linked(pieces, block if keeps else None, *transfers, *room)


def _answer(job: Pass, exits: np.ndarray, own: _Linked) -> Subtotal:
    edges = own.pieces.edges
    block = own.block or BlockEvidence(job, edges.item(0), edges.item(-1))
    finals, shares = own.answers[1:] if job.goes_back else None, NO_FLOORS
    if not job.goes_back and (floors := own.floors[:-1, :-1]).max() > -np.inf:
        shares = np.exp(floors - np.maximum(own.entries[:-1], LOWEST))
    done = block.answer(edges - block.begin, own.entries, finals, floors=shares)
    return Subtotal(0, NO_ROWS.ravel(), block.visit(done), exits)
