"""How sequences are cut into windows, and windows into blocks for threads.

A plan depends on the data and the model, and never on the number of threads.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastkernels.engine.blocks import block_count
from fastkernels.hmm.chain import Chain
from fastkernels.kernels.simd.tiles import REGISTER_LANES, tile_rows
from fastkernels.kernels.trellis.windows import END, FIRST, LAST, cut_windows, order_by_length

_MARGIN_GROWTH = (1, 4, 16)  # after these, long sequences are walked from end to end
_MARGINS_PER_WINDOW = 12
_CACHED_VALUES = 1 << 13  # steps × states of windows whose lattices stay in the cache
_LATTICE_VALUES = 1 << 19  # steps × states of one window, at most
_SMALLEST_CUT_WORK = 4e5


class Block(NamedTuple):
    """Neighbouring windows that one call to a kernel takes."""

    span: slice  # of the plan's windows
    windows: np.ndarray
    order: np.ndarray
    longest: int
    any_cut: bool

    @classmethod
    def of(cls, windows: np.ndarray, first: int, last: int) -> "Block":
        own = windows[first:last]
        return cls(slice(first, last), own, *order_by_length(own))


class Plan(NamedTuple):
    windows: np.ndarray
    blocks: list[Block]  # independent of each other
    relays: list[list[Block]]  # each is one long sequence, whose pieces must be taken in turn


def make_plan(
    bounds: np.ndarray,
    chain: Chain,
    step_work: float,
    step_bytes: float,
    look_ahead: bool,
    attempt: int,
) -> Plan:
    """The plan for an attempt: margins grow with each one, and the last needs none."""
    n_steps, side_by_side = int(bounds[-1]), tile_rows(len(chain.tile))
    if not chain.rescalable:
        side_by_side = max(side_by_side, REGISTER_LANES)
    if n_steps * (step_work + 400) < _SMALLEST_CUT_WORK:
        windows = cut_windows(bounds, n_steps, 0, 0)
        return Plan(windows, [Block.of(windows, 0, len(windows))], [])

    n_blocks = block_count(n_steps * step_work, n_steps * step_bytes)
    largest = max(_LATTICE_VALUES // chain.n_states, 256)
    if attempt < len(_MARGIN_GROWTH) and not chain.one_way:
        margin = _MARGIN_GROWTH[attempt] * chain.memory
        size = min(max(margin * _MARGINS_PER_WINDOW, _CACHED_VALUES // chain.width), largest)
        size = _even_size(n_steps, size, side_by_side * min(n_blocks, 2))
        size = max(size, min(2 * margin, largest))
        windows = cut_windows(bounds, size, margin, margin if look_ahead else 1)
        edges = _block_edges(windows, n_blocks, side_by_side)
        return Plan(windows, [Block.of(windows, *pair) for pair in pairwise(edges)], [])

    windows = cut_windows(bounds, largest if len(bounds) > 2 else largest // 16, 0, 1)
    return _plan_with_relays(windows, _block_edges(windows, n_blocks, side_by_side))


def _even_size(n_steps: int, largest: int, multiple: int) -> int:
    """The size of window that cuts the steps into a multiple of so many."""
    count = -(-n_steps // (largest * multiple)) * multiple
    return -(-n_steps // count)


def _block_edges(windows: np.ndarray, n_blocks: int, multiple: int) -> list[int]:
    """Where blocks of about equally many steps begin and end, in whole groups of windows."""
    if n_blocks == 1:
        return [0, len(windows)]
    targets = np.arange(n_blocks) * (windows[-1, LAST] / n_blocks)
    groups = windows[::multiple, FIRST].searchsorted(targets.astype(np.int64))
    return sorted({*np.minimum(groups * multiple, len(windows)).tolist(), len(windows)})


def _plan_with_relays(windows: np.ndarray, edges: list[int]) -> Plan:
    continues = windows[:, LAST] < windows[:, END]
    changes = np.flatnonzero(np.diff(continues, prepend=False))
    relays, in_relay = [], np.zeros(len(windows), bool)
    for first, last in zip(changes[::2].tolist(), (changes[1::2] + 1).tolist(), strict=True):
        relays.append(
            [Block.of(windows, w, w + 1)._replace(any_cut=True) for w in range(first, last)]
        )
        in_relay[first:last] = True
        edges += [first, last]
    pairs = pairwise(sorted(set(edges)))
    return Plan(windows, [Block.of(windows, *p) for p in pairs if not in_relay[p[0]]], relays)
