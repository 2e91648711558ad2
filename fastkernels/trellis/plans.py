"""How a pass is shared out: blocks of rows for threads, and pieces of those for kernels.

A plan depends on the data and the model, and never on the number of threads.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fastkernels.compiled.trellis.pieces import (
    PREDICT,
    block_edges,
    cut_pieces,
    longest_sequence,
)
from fastkernels.engine.blocks import (
    LARGEST_BLOCK_BYTES,
    LARGEST_BLOCK_WORK,
    add_statistics,
    block_count,
    is_small,
)
from fastkernels.trellis.recursions import Pass

_EXP_WORK = 40
LONE_STEP_WORK = 150  # what could be done while one step waits for the one before
_LONE_LATTICE_BYTES = 96 << 20


class Costs(NamedTuple):
    """Of each step of a pass."""

    work: float
    n_bytes: float

    @classmethod
    def of(cls, job: Pass) -> "Costs":
        chain, emissions = job.chain, job.emissions
        work = chain.kernels.step_work
        if chain.implementation == "log":
            work *= _EXP_WORK / 2
        elif job.mode == PREDICT:
            work += 4 * _EXP_WORK * chain.n_states
        # Likelihoods and their logs, which symbols do without, and posteriors for a visit.
        n_tables = (0 if emissions.has_symbols else 2) + (job.visit is not None)
        return cls(
            emissions.row_work + work * (1 + job.goes_back),
            8 * (emissions.n_features + n_tables * chain.n_states) + chain.step_bytes,
        )

    def is_short(self, n_steps: int) -> bool:
        return is_small(n_steps * (self.work + LONE_STEP_WORK), n_steps * self.n_bytes)

    def n_blocks(self, n_steps: int, more_work: float = 0) -> int:
        return block_count(n_steps * (self.work + more_work), n_steps * self.n_bytes)

    @property
    def longest_block(self) -> int:
        """Memory and Ctrl-C both limit it."""
        return max(int(min(LARGEST_BLOCK_BYTES / self.n_bytes, LARGEST_BLOCK_WORK / self.work)), 64)


def is_worth_cutting(job: Pass, costs: Costs) -> bool:
    """Whether whole sequences would leave most of the lanes or of two cores idle."""
    kernels, n_steps = job.chain.kernels, len(job.sequences.X)
    longest = longest_sequence(job.sequences.bounds)
    places = kernels.side_by_side * min(costs.n_blocks(n_steps), 2)
    limit = min(kernels.longest_piece, costs.longest_block)
    return longest > limit or (longest * places > 2.5 * n_steps and longest > 256)


def longest_uncut(job: Pass, costs: Costs) -> int:
    """The most steps of a lone piece. Going back over several means going forward twice.

    That costs no more than working out the evidence, which other threads can then do meanwhile.
    """
    if not job.chain.can_cut:
        return len(job.sequences.X)
    if not (job.goes_back and job.emissions.has_symbols and job.chain.is_plain):
        return costs.longest_block
    lattice = _LONE_LATTICE_BYTES / (24 * max(job.chain.n_states, 8))
    return max(int(min(lattice, LARGEST_BLOCK_WORK / costs.work)), 64)


def blocks_of(
    job: Pass, n_blocks: int, longest: int, *, cuts: bool, side_by_side: bool = True
) -> list[tuple[int, int]]:
    """The first and last row of each block. See `block_edges`."""
    multiple = job.chain.kernels.side_by_side if side_by_side else 1
    edges, count = block_edges(job.sequences.bounds, n_blocks, multiple, longest, cuts)
    return list(pairwise(edges[:count].tolist()))


class Pieces(NamedTuple):
    """The pieces of one block. See `cut_pieces`."""

    edges: np.ndarray
    behind: np.ndarray
    ahead: np.ndarray
    owners: np.ndarray  # each piece's sequence, counted from the block's first
    first_sequence: int

    @classmethod
    def cut(cls, job: Pass, first: int, last: int, size: int) -> "Pieces":
        """Pieces of up to `size` steps, as many as fill whole groups."""
        bounds, multiple = job.sequences.bounds, job.chain.kernels.side_by_side
        low, high = bounds.searchsorted((first + 1, last)).tolist()
        if high - low < multiple:
            count = -(-(last - first) // (size * multiple)) * multiple
            size = -(-(last - first) // count)
        edges, behind, ahead, owners = cut_pieces(bounds[low - 1 : high + 1], first, last, size)
        return cls(edges, behind, ahead, owners[:-1], low - 1)

    def subtotal(self, scores: np.ndarray, statistics: Any, exits: np.ndarray) -> "Subtotal":
        return Subtotal(self.first_sequence, np.bincount(self.owners, scores), statistics, exits)


class Subtotal(NamedTuple):
    """What some rows add to a pass's result."""

    first_sequence: int
    scores: np.ndarray  # for each sequence from that one on
    statistics: Any
    exits: np.ndarray  # if they were asked for, the last row is that of the last piece


class Totals:
    """The parts of a pass, added up in order."""

    def __init__(self, n_sequences: int) -> None:
        self.scores, self.exits = np.zeros(n_sequences), np.empty((0, 0))
        self.statistics: Any = None

    def add(self, part: Subtotal) -> None:
        self.scores[part.first_sequence : part.first_sequence + len(part.scores)] += part.scores
        self.exits = part.exits
        if part.statistics is not None:
            self.statistics = add_statistics(self.statistics, part.statistics)

    def subtotal(self, first_sequence: int = 0) -> Subtotal:
        return Subtotal(first_sequence, self.scores, self.statistics, self.exits)
