"""One pass of the trellis over sequences: block by block, on threads, and always exact."""

import math
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from fastkernels.engine.blocks import add_statistics, kernel_input
from fastkernels.engine.checks import check_memory
from fastkernels.engine.threads import for_each
from fastkernels.hmm.chain import Chain, lowest_finite
from fastkernels.hmm.emissions import Emissions, Evidence
from fastkernels.hmm.plans import Block, Plan, make_plan
from fastkernels.hmm.sequences import UNKNOWN, Sequences
from fastkernels.kernels.trellis.passes import rescaled_pass
from fastkernels.kernels.trellis.reference import log_pass
from fastkernels.kernels.trellis.rescaled import SAFE_FACTOR
from fastkernels.kernels.trellis.tables import add_peaks, exponentiate
from fastkernels.kernels.trellis.viterbi import viterbi_pass
from fastkernels.kernels.trellis.windows import (
    ANSWER,
    BEGIN,
    CLOSING,
    END,
    FILTER,
    LAST,
    OPENING,
    PREDICT,
    PREDICTION,
    SCORE,
    SEQUENCE,
    SMOOTH,
    VITERBI,
    seams_agree,
)

_SEAM_TOLERANCE = 1e-11
_PATH_SEAM_TOLERANCE = 1e-8  # sums of logs along a path are rounded more coarsely
_SAFE_LOG = math.log(SAFE_FACTOR)
_NO_FINAL, _NO_ROWS, _NO_SEAMS = np.empty(0), np.empty((0, 0)), np.empty((0, 2, 2, 0))


class Visit(NamedTuple):
    """What a pass found for the rows first:last."""

    first: int
    last: int
    answers: np.ndarray  # probabilities or a path
    transitions: np.ndarray  # expected counts, if they were asked for
    X: np.ndarray
    evidence: Evidence
    at: int  # the step of `evidence` that is row `first`


class _SeamsDiffer(Exception):
    """The margins were too narrow for windows to forget how they were started."""


class Pass:
    """Run one recursion over all the sequences.

    Parameters
    ----------
    mode : SCORE, FILTER, SMOOTH, PREDICT or VITERBI
    keep : bool
        Whether to keep the answer for every step, in `answers`.
    visit : callable, optional
        Called with each block's `Visit`, from any thread. Its results are added up in `total`.
    count_transitions : bool
        Whether SMOOTH is to count transitions for `visit`.
    log_entry : array, optional
        Replaces the start, for a sequence that continues an earlier one. The prediction for the
        step after it, up to a constant, is then left in `log_exit`.
    """

    def __init__(
        self,
        chain: Chain,
        emissions: Emissions,
        sequences: Sequences,
        mode: int,
        *,
        keep: bool = False,
        visit: Callable[[Visit], Any] | None = None,
        count_transitions: bool = False,
        log_entry: np.ndarray | None = None,
    ) -> None:
        check_columns(sequences.X.shape[1], emissions)
        self.chain, self.emissions, self.sequences, self.mode = chain, emissions, sequences, mode
        self.visit, self.count_transitions, self.log_entry = visit, count_transitions, log_entry
        self.answers = self._room_for(len(sequences.X), mode) if keep else None
        for attempt in count(sequences.failed_cuts):
            try:
                self._follow(self._plan(attempt))
                return
            except _SeamsDiffer:
                sequences.failed_cuts = attempt + 1

    @property
    def score(self) -> float:
        """The log-likelihood of all the sequences, or the log-probability of their paths."""
        return float(self.window_scores.sum())

    @property
    def scores(self) -> np.ndarray:
        """`score` for each sequence."""
        if len(self.windows) == len(self.sequences):
            return self.window_scores
        return np.bincount(self.windows[:, SEQUENCE], self.window_scores)

    def _room_for(self, n_steps: int, mode: int) -> np.ndarray:
        check_memory(8 * n_steps * (1 if mode == VITERBI else self.chain.n_states), "The result")
        if mode == VITERBI:
            return np.empty(n_steps, np.int64)
        return _NO_ROWS if mode == SCORE else np.empty((n_steps, self.chain.n_states))

    def _plan(self, attempt: int) -> Plan:
        chain, look_ahead = self.chain, self.mode in (SMOOTH, VITERBI)
        products = min(chain.n_arcs * len(chain.tile), chain.n_states * chain.width)
        work = (products + 30 + (0 if chain.rescalable else 80 * chain.n_states)) * (1 + look_ahead)
        work += self.emissions.row_work
        is_stored = self.visit or self.emissions.symbol_table is None
        step_bytes = 8 * self.emissions.n_features + (32 * chain.n_states if is_stored else 0)
        key = (work, step_bytes, look_ahead, attempt, chain.one_way, chain.memory)
        if key not in self.sequences.plans:
            plan = make_plan(self.sequences.bounds, chain, work, step_bytes, look_ahead, attempt)
            self.sequences.plans = {key: plan}
        return self.sequences.plans[key]

    def _follow(self, plan: Plan) -> None:
        self.windows, self.window_scores = plan.windows, np.empty(len(plan.windows))
        self.total: Any = None
        self._last_seam: np.ndarray | None = None
        for_each(self._take, plan.blocks, self.sequences.n_jobs, self._merge)
        for pieces in plan.relays:
            self._relay(pieces)

    def _take(self, block: Block) -> tuple[Block, np.ndarray, Any]:
        seams, found = self._run(block, self.mode, self.log_entry)
        if block.any_cut:
            self._check_seams(seams, block.windows[:, LAST] < block.windows[:, END])
        return block, seams, self.visit(found) if self.visit else None

    def _merge(self, result: tuple[Block, np.ndarray, Any]) -> None:
        block, seams, statistics = result
        if self._last_seam is not None:
            self._check_seams(np.concatenate([self._last_seam, seams[:1]]), np.ones(2, bool))
        self._last_seam = seams[-1:] if block.windows[-1, LAST] < block.windows[-1, END] else None
        self.total = add_statistics(self.total, statistics)
        if len(seams):
            self.log_exit = seams[-1, CLOSING, PREDICTION]

    def _check_seams(self, seams: np.ndarray, cut: np.ndarray) -> None:
        tolerance = _PATH_SEAM_TOLERANCE if self.mode == VITERBI else _SEAM_TOLERANCE
        if not seams_agree(seams, cut, tolerance):
            raise _SeamsDiffer

    def _relay(self, pieces: list[Block]) -> None:
        """Hand the prediction forward from piece to piece, and then the answer back."""
        entries, goes_back = [self.log_entry], self.mode in (SMOOTH, VITERBI)
        for piece in pieces[: -1 if goes_back else None]:
            seams, found = self._run(
                piece, SCORE if self.mode == SMOOTH else self.mode, entries[-1]
            )
            self.log_exit = seams[0, CLOSING, PREDICTION]
            entries.append(self.log_exit)
            if self.visit and not goes_back:
                self.total = add_statistics(self.total, self.visit(found))
        final = _NO_FINAL
        for piece in reversed(pieces if goes_back else []):
            seams, found = self._run(piece, self.mode, entries.pop(), final)
            final = seams[0, OPENING, ANSWER]
            if self.visit:
                self.total = add_statistics(self.total, self.visit(found))

    def _run(
        self, block: Block, mode: int, log_entry: np.ndarray | None, final: np.ndarray = _NO_FINAL
    ) -> tuple[np.ndarray, Visit]:
        chain, (span, windows, order, longest, any_cut) = self.chain, block
        (begin, first), (last, end) = (
            windows[0, BEGIN:LAST].tolist(),
            windows[-1, LAST:SEQUENCE].tolist(),
        )
        X = self.sequences.X[begin:end]
        evidence = allowed = self.emissions.evidence(X)
        if self.sequences.states is not None:
            allowed = _only_in(self.sequences.states[begin:end, None], evidence)
        has_seams = any_cut or log_entry is not None
        seams = np.zeros((len(windows), 2, 2, chain.n_states)) if has_seams else _NO_SEAMS
        out = (
            self._room_for(last - first, mode) if self.answers is None else self.answers[first:last]
        )
        counts = (
            np.zeros((chain.n_states, chain.width))
            if self.count_transitions and mode == SMOOTH
            else _NO_ROWS
        )
        entry = chain.log_start if log_entry is None else log_entry
        steps, scores = (allowed.symbols, windows, order, longest), self.window_scores[span]

        if mode == VITERBI:
            viterbi_pass(
                chain.tile,
                *chain.viterbi_arcs,
                allowed.log_table,
                *steps,
                entry,
                final,
                log_entry is not None,
                scores,
                seams,
                out,
            )
        elif not (
            chain.rescalable
            and mode != PREDICT
            and self._try_rescaled(
                allowed, steps, log_entry, final, mode, scores, seams, out, counts
            )
        ):
            counts[:] = 0
            log_pass(
                chain.log_arcs,
                chain.trusted_sum,
                allowed.log_table,
                *steps,
                entry,
                final,
                mode,
                scores,
                seams,
                out,
                counts,
            )
        at = first - begin
        return seams, Visit(
            first, last, out, counts[:, : chain.n_states], X[at : last - begin], evidence, at
        )

    def _try_rescaled(
        self,
        evidence: Evidence,
        steps: tuple[Any, ...],
        log_entry: np.ndarray | None,
        final: np.ndarray,
        mode: int,
        scores: np.ndarray,
        *results: np.ndarray,
    ) -> bool:
        chain, peaks = self.chain, None
        if len(evidence.symbols) and self.emissions.symbol_table is not None:
            table, lowest = self.emissions.symbol_table
        else:
            n_rows = len(evidence.log_table)
            table, peaks = np.empty((n_rows + 1, chain.n_states)), np.empty(n_rows)
            lowest = exponentiate(evidence.log_table, table, peaks)
        entry, lowest_entry = chain.start, chain.lowest_start
        if log_entry is not None:
            entry, lowest_entry = np.exp(log_entry), lowest_finite(log_entry)
        zeros_are_exact = bool(min(lowest + chain.lowest_log, lowest_entry) > _SAFE_LOG)
        arcs = (chain.arcs, chain.reversed_arcs if mode == SMOOTH else chain.arcs)
        if not rescaled_pass(
            chain.tile, *arcs, zeros_are_exact, table, *steps, entry, final, mode, scores, *results
        ):
            return False
        if peaks is not None:
            add_peaks(steps[1], peaks, scores)
        return True


def check_columns(n_columns: int, emissions: Emissions) -> None:
    if n_columns != emissions.n_features:
        raise ValueError(f"X has {n_columns} features, but the model has {emissions.n_features}.")


def _only_in(states: np.ndarray, evidence: Evidence) -> Evidence:
    """Rule out the other states at each step whose state is known."""
    table = evidence.by_step()
    allowed = (states == UNKNOWN) | (states == np.arange(table.shape[1]))
    return Evidence(kernel_input(np.where(allowed, table, -np.inf)))


def require_possible(done: Pass, earlier_steps: int = 0) -> Pass:
    """Raise an error that names the first step that the model cannot produce, if there is one."""
    if done.score > -np.inf:
        return done
    sequences, number = done.sequences, int(np.argmin(done.scores > -np.inf))
    rows = slice(*sequences.bounds[number : number + 2])
    states = None if sequences.states is None else sequences.states[rows]
    culprit = Sequences(sequences.X[rows], np.array([0, rows.stop - rows.start]), states)

    def dead_steps(found: Visit) -> list[int]:
        return (found.first + np.flatnonzero(~(found.answers.sum(axis=1) > 0))[:1]).tolist()

    search = Pass(
        done.chain, done.emissions, culprit, FILTER, visit=dead_steps, log_entry=done.log_entry
    )
    raise impossible_step(number, earlier_steps + min(search.total, default=0))


def impossible_step(sequence: int, step: int) -> ValueError:
    return ValueError(
        f"The model cannot produce sequence {sequence}: at step {step}, no state that can be "
        "reached emits that observation. Look for zeros in the model's probabilities; a prior "
        "above 1 keeps them out of a fit."
    )
