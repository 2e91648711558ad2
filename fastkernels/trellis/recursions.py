"""One block of steps, through the fastest kernels that are exact for it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastkernels.compiled.trellis.dispatch import NO_FLOORS, KernelCall
from fastkernels.compiled.trellis.pieces import PREDICT, SCORE, SMOOTH, VITERBI
from fastkernels.compiled.trellis.tables import add_peaks, exponentiate
from fastkernels.engine.blocks import kernel_input
from fastkernels.engine.sequences import UNKNOWN, Sequences
from fastkernels.trellis.chain import Chain
from fastkernels.trellis.emissions import Emissions, Evidence, Scaled

NO_ROWS, NO_STATES = np.empty((0, 0)), np.empty(0, np.int64)
_LIGHTEST = 1e-100  # under this weight, kernels would take posteriors for noise


class Visit(NamedTuple):
    """What a pass found for the rows first:last."""

    first: int
    last: int
    answers: np.ndarray  # probabilities or a path
    transitions: np.ndarray  # expected counts under the sequences' weights, if asked for
    X: np.ndarray
    evidence: Evidence
    at: int  # the step of `evidence` that is row `first`
    moves: Any  # what else the M-step of the chain needs


class Pass(NamedTuple):
    """What is asked of some sequences. See `run_pass`."""

    chain: Chain
    emissions: Emissions
    sequences: Sequences
    mode: int
    answers: np.ndarray | None  # room for every step's, if they are to be kept
    visit: Callable[[Visit], Any] | None
    count_transitions: bool
    log_entry: np.ndarray
    wants_exit: bool

    @property
    def goes_back(self) -> bool:
        return self.mode in (SMOOTH, VITERBI)

    @property
    def rescales(self) -> bool:
        return self.chain.implementation == "scaling" and self.mode not in (PREDICT, VITERBI)

    @property
    def forward_mode(self) -> int:
        """The cheapest that gives this pass's predictions."""
        return VITERBI if self.mode == VITERBI else SCORE


class Inexact(Exception):
    """A short cut cannot vouch for its answers, so the sequences must go another way."""


def room_for(n_steps: int, n_states: int, mode: int) -> np.ndarray:
    if mode == VITERBI:
        return np.empty(n_steps, np.int64)
    return NO_ROWS if mode == SCORE else np.empty((n_steps, n_states + (mode == PREDICT)))


class BlockEvidence:
    """The evidence of the rows from `begin` on. Its methods count steps from there."""

    def __init__(self, job: Pass, begin: int, end: int) -> None:
        self.job, self.begin, emissions, sequences = job, begin, job.emissions, job.sequences
        self.kernels = job.chain.kernels_for(sequences, begin, end)
        self.X = X = emissions.as_rows(sequences.X[begin:end])
        self.rescales = job.rescales
        if self.rescales and sequences.states is None and sequences.ends is None:
            self.evidence = self._allowed = emissions.quick_evidence(X, job.count_transitions)
        else:
            self.evidence = emissions.evidence(X)
            self._allowed = allowed_evidence(self.evidence, sequences, begin, end)

    def run(
        self,
        mode: int,
        firsts: np.ndarray,
        lasts: np.ndarray,
        entries: np.ndarray,
        exits: np.ndarray,
        floors: np.ndarray = NO_FLOORS,
    ) -> KernelCall:
        """Go over some pieces to learn about their ends. Answers are no part of the result."""
        out = room_for(len(self.X), self.job.chain.n_states, mode)
        return self._recurse(firsts, lasts, entries, None, mode, exits, out, NO_ROWS, floors)

    def answer(
        self,
        edges: np.ndarray,
        entries: np.ndarray,
        finals: np.ndarray | None = None,
        wants_exits: bool = False,
        floors: np.ndarray = NO_FLOORS,
    ) -> KernelCall:
        """Do what the pass asks for the pieces between some edges."""
        job, n, last = self.job, self.job.chain.n_states, edges.item(-1)
        if job.answers is None:
            out = room_for(last, n, job.mode)
        else:
            out = job.answers[self.begin : self.begin + last]
        exits = np.empty((len(edges) - 1, n)) if wants_exits else NO_ROWS
        counts = np.zeros((n, n)) if job.count_transitions else NO_ROWS
        weights = None
        if job.count_transitions and job.sequences.weights is not None:
            # What the backward pass starts from scales all that it finds.
            owners = job.sequences.bounds.searchsorted(self.begin + edges[:-1], "right") - 1
            weights = np.maximum(job.sequences.weights[owners], _LIGHTEST)[:, None]
            finals = weights * (np.full(n, -1.0) if finals is None else finals)
        done = self._recurse(
            edges[:-1], edges[1:], entries, finals, job.mode, exits, out, counts, floors
        )
        if weights is not None:
            out[edges.item(0) :] *= (1 / weights).repeat(np.diff(edges), axis=0)
        return done

    def visit(self, done: KernelCall) -> Any:
        """What the pass's `visit` makes of an `answer`."""
        if not self.job.visit:
            return None
        at, stop = done.firsts.item(0), done.lasts.item(-1)
        first, last = self.begin + at, self.begin + stop
        found = done.out[at:stop], done.counts, self.X[at:stop], self.evidence, at
        return self.job.visit(Visit(first, last, *found, self.kernels.statistics))

    def transfers(self, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each piece's transfer matrix, and a constant that was taken out of its logs."""
        is_best, levels = self.job.mode == VITERBI, np.zeros(len(edges) - 1)
        table, lowest, peaks = Scaled(self._allowed.log_table, 0.0) if is_best else self._scaled()
        found = self.kernels.transfers(is_best, table, lowest, self._allowed.symbols, edges)
        if peaks is not None:
            add_peaks(edges[:-1], edges[1:], peaks, levels)
        return found, levels

    def _recurse(
        self,
        firsts: np.ndarray,
        lasts: np.ndarray,
        entries: np.ndarray,
        finals: np.ndarray | None,
        mode: int,
        exits: np.ndarray,
        out: np.ndarray,
        counts: np.ndarray,
        floors: np.ndarray,
    ) -> KernelCall:
        kernels, evidence, scores = self.kernels, self._allowed, np.empty(len(lasts))
        scores.fill(np.nan)
        if finals is None:
            finals = NO_STATES if mode == VITERBI else NO_ROWS
        call = KernelCall(firsts, lasts, entries, finals, mode, scores, exits, out, counts)
        if self.rescales:
            table, lowest, peaks = self._scaled()
            is_done = kernels.rescaled(table, lowest, evidence.symbols, call, floors)
            if peaks is not None:
                add_peaks(firsts, lasts, peaks, scores)
            if is_done:
                return call
            if len(floors):
                raise Inexact
        if not len(evidence.log_table):
            evidence = self._allowed = self.job.emissions.evidence(self.X)
        if self.job.mode == PREDICT and not len(evidence.symbols):
            only_logs = self.job.chain.implementation == "log"
            if kernels.predictions(evidence.log_table, only_logs, call):
                return call
        kernels.in_logs(evidence.log_table, evidence.symbols, call)
        return call

    def _scaled(self) -> Scaled:
        evidence = self._allowed
        if scaled := evidence.scaled:
            return scaled
        self._allowed = Evidence(
            evidence.log_table, evidence.symbols, scaled := scaled_of(evidence)
        )
        return scaled


def scaled_of(evidence: Evidence) -> Scaled:
    n_rows, n_states = evidence.log_table.shape
    table, peaks = np.empty((n_rows + 1, n_states)), np.empty(n_rows)
    return Scaled(table, exponentiate(evidence.log_table, table, peaks), peaks)


def allowed_evidence(evidence: Evidence, sequences: Sequences, begin: int, end: int) -> Evidence:
    """Rule out the other states where one is known, and those in which no sequence may end."""
    if sequences.states is None and sequences.ends is None:
        return evidence
    table = evidence.by_step()
    if sequences.states is None:
        table = table.copy()
    else:
        states = sequences.states[begin:end, None]
        allowed = (states == UNKNOWN) | (states == np.arange(table.shape[1]))
        table = np.where(allowed, table, -np.inf)
    if sequences.ends is not None:
        lasts = sequences.bounds[sequences.beginning_in(begin + 1, end + 1)] - 1 - begin
        table[lasts[:, None], ~sequences.ends] = -np.inf
    return Evidence(kernel_input(table))
