"""A transition matrix in the layout of each kernel, and the choice among the kernels."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastkernels.compiled.simd.tiles import REGISTER_LANES, tile_rows
from fastkernels.compiled.trellis.arcs import Arcs, describe_arcs, list_arcs
from fastkernels.compiled.trellis.lanes import N_LANES, lanes_pass, lanes_viterbi
from fastkernels.compiled.trellis.log_groups import TRUSTED_SUM, LaneArcs, predict_in_lanes
from fastkernels.compiled.trellis.logspace import log_pass, log_viterbi
from fastkernels.compiled.trellis.pieces import SMOOTH, VITERBI
from fastkernels.compiled.trellis.scan import find_transfers
from fastkernels.compiled.trellis.serial import FLOOR
from fastkernels.compiled.trellis.serial_pass import serial_pass
from fastkernels.compiled.trellis.serial_viterbi import MOST_HELD_STATES, serial_viterbi
from fastkernels.compiled.trellis.tiled import tiled_pass
from fastkernels.compiled.trellis.tiled_viterbi import tiled_viterbi

NO_FLOORS = np.empty((0, 0))
_MOST_STATES_IN_LANES = 6
_MANY_STATES = 48  # beyond this, a tile of fewer and longer rows wastes less
_LATTICE_BYTES = 8 << 20  # of the pieces that run side by side
_CACHED_BYTES = 512 << 10
_FEWEST_FAST_WORK = 2000  # steps × states. Less would never repay compiling one more kernel


class KernelCall(NamedTuple):
    """The arguments that all kernels share, after the table. See `pieces`."""

    firsts: np.ndarray
    lasts: np.ndarray
    entries: np.ndarray
    finals: np.ndarray
    mode: int
    scores: np.ndarray
    exits: np.ndarray
    out: np.ndarray
    counts: np.ndarray

    @property
    def n_steps(self) -> int:
        return self.lasts.item(-1) - self.firsts.item(0)


class ChainKernels:
    """A matrix that lays itself out for each kernel when that first runs.

    Attributes
    ----------
    side_by_side : int
        How many pieces the fastest kernel takes at once.
    cached_piece, longest_piece : int
        The steps of a piece whose group stays in the cache, and of the longest that has a group.
    """

    statistics = 0.0  # the counts of moves are all that one matrix needs

    def __init__(self, trans: np.ndarray, log_trans: np.ndarray) -> None:
        self.trans, self.log_trans, n = trans, log_trans, len(trans)
        self.n_arcs, self.lowest_log, self.is_one_way = describe_arcs(log_trans)
        self._in_lanes = self.can_scan = 1 < n <= _MOST_STATES_IN_LANES
        registers = 1 if n <= REGISTER_LANES else 2 if n <= _MANY_STATES else 4
        self._name = (0,) * (n if self._in_lanes else registers * REGISTER_LANES)
        self.side_by_side = N_LANES if self._in_lanes else tile_rows(len(self._name))
        self._width = n + -n % len(self._name)
        step_bytes = 8 * self.side_by_side * self._width * (1 + self._in_lanes)
        self.cached_piece = max(_CACHED_BYTES // step_bytes, 64)
        self.longest_piece = max(_LATTICE_BYTES // step_bytes, 64)
        # An arc into any state of a panel costs as much as arcs into them all.
        self.step_work = min(2 * REGISTER_LANES * self.n_arcs, n * (n + 4)) + 30

    def rescaled(
        self,
        table: np.ndarray,
        lowest_log: float,
        symbols: np.ndarray,
        call: KernelCall,
        floors: Any,
    ) -> bool:
        """Do what can be done on probabilities, and say whether that is all.

        `floors`, unless it is empty, is handed on as in `serial_pass`.
        """
        if not len(floors) and (limit := self._longest_in_group(call)):
            given = (self.trans, lowest_log + self.lowest_log, table, symbols, *call)
            if self._in_lanes:
                is_done = lanes_pass(self._name, limit, *given)
            else:
                back = self._reversed_arcs if call.mode == SMOOTH else self._arcs
                is_done = tiled_pass(self._name, limit, self._arcs, back, *given)
            if is_done:
                return True
        return serial_pass(self.trans, floors, table, symbols, *call)

    def predictions(self, table: np.ndarray, only_logs: bool, call: KernelCall) -> bool:
        """Do the pieces of a PREDICT pass that can run side by side, and say if that is all."""
        if not (limit := self._longest_in_group(call)):
            return False
        given = (self._lane_arcs, table, *call[:3], call.scores, call.exits, call.out)
        return predict_in_lanes(limit, np.inf if only_logs else TRUSTED_SUM, *given)

    def in_logs(self, table: np.ndarray, symbols: np.ndarray, call: KernelCall) -> None:
        """Do all that is left."""
        if call.mode != VITERBI:
            back = self._reversed_log_arcs if call.mode == SMOOTH else self.log_arcs
            log_pass(self.log_arcs, back, table, symbols, *call)
            return
        given = (table, symbols, *call[:4], call.scores, call.exits, call.out)
        if limit := self._longest_in_group(call):
            if self._in_lanes:
                is_done = lanes_viterbi(self._name, limit, self.log_trans, *given)
            else:
                is_done = tiled_viterbi(self._name, limit, *self._for_tiled_viterbi, *given)
            if is_done:
                return
        n = len(self.trans)
        is_held = 1 < n <= MOST_HELD_STATES and call.n_steps * n >= _FEWEST_FAST_WORK
        if not (is_held and serial_viterbi((0,) * n, self.log_trans, *given)):
            log_viterbi(self.log_arcs, *given)

    def transfers(
        self, is_best: bool, table: np.ndarray, lowest_log: float, symbols: np.ndarray, edges: Any
    ) -> np.ndarray:
        """Each piece's transfer matrix, with floors only if it needs them. See `scan`."""
        n, trans = len(self.trans), self.log_trans if is_best else self.trans
        found, to_do = np.empty((len(edges) - 1, n + 1, n)), np.full(len(edges) - 1, np.nan)
        given = (trans, lowest_log + self.lowest_log, table, symbols, edges[:-1], edges[1:])
        if not find_transfers(self._name, is_best, 0.0, *given, to_do, found):
            find_transfers(self._name, is_best, FLOOR, *given, to_do, found)
        return found

    def _longest_in_group(self, call: KernelCall) -> int:
        """Longer pieces would leave most of a group idle. Zero if no group is worth its while."""
        n_steps, n = call.n_steps, len(self.trans)
        fewest = (self.side_by_side + 3) // 3
        if n_steps * n < _FEWEST_FAST_WORK or len(call.firsts) < fewest or n == 1:
            return 0
        return min(self.longest_piece, -(-n_steps // fewest))

    @cached_property
    def log_arcs(self) -> Arcs:
        return list_arcs(self.log_trans, REGISTER_LANES, -np.inf)

    @cached_property
    def _reversed_log_arcs(self) -> Arcs:
        return list_arcs(self.log_trans.T.copy(), REGISTER_LANES, -np.inf)

    @cached_property
    def _lane_arcs(self) -> LaneArcs:
        starts, sources, log_weights = list_arcs(self.log_trans, 1, -np.inf)
        return starts, sources, log_weights.ravel(), np.exp(log_weights.ravel())

    @cached_property
    def _arcs(self) -> Arcs:
        return list_arcs(self.trans, len(self._name), 0.0)

    @cached_property
    def _reversed_arcs(self) -> Arcs:
        return list_arcs(self.trans.T.copy(), len(self._name), 0.0)

    @cached_property
    def _for_tiled_viterbi(self) -> tuple[Arcs, np.ndarray]:
        arriving = np.full((len(self.trans), self._width), -np.inf)
        arriving[:, : len(self.trans)] = self.log_trans.T
        return list_arcs(self.log_trans, len(self._name), -np.inf), arriving
