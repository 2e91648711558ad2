"""A few steps, where planning a pass would take longer than the pass."""

import numpy as np

from fastkernels.compiled.trellis.dispatch import NO_FLOORS, KernelCall
from fastkernels.compiled.trellis.pieces import VITERBI
from fastkernels.compiled.trellis.tables import add_peaks
from fastkernels.engine.sequences import Sequences
from fastkernels.trellis.emissions import Prepared
from fastkernels.trellis.recursions import NO_ROWS, NO_STATES, room_for, scaled_of

_MOST_STEPS = 1000  # too few for a scan, or for threads
_MOST_WORK = 2e6


def short_pass(model: Prepared, sequences: Sequences, mode: int) -> KernelCall | None:
    """SCORE, FILTER, SMOOTH or VITERBI in one call. None leaves the sequences to `run_pass`."""
    (chain, emissions), (n_steps, width), bounds = model, sequences.X.shape, sequences.bounds
    is_plain = chain.is_plain and sequences.states is sequences.ends is None
    if n_steps > _MOST_STEPS or not is_plain or width != emissions.n_features:
        return None
    kernels = chain.kernels
    if n_steps * (emissions.row_work + kernels.step_work) > _MOST_WORK:
        return None
    X, scores = emissions.as_rows(sequences.X[:]), np.empty(len(bounds) - 1)
    scores.fill(np.nan)
    out, finals = room_for(n_steps, chain.n_states, mode), NO_STATES if mode == VITERBI else NO_ROWS
    call = KernelCall(
        bounds[:-1], bounds[1:], chain.log_start[None], finals, mode, scores, NO_ROWS, out, NO_ROWS
    )
    if mode != VITERBI and chain.implementation == "scaling":
        evidence = emissions.quick_evidence(X, False)
        table, lowest, peaks = evidence.scaled or scaled_of(evidence)
        is_done = kernels.rescaled(table, lowest, evidence.symbols, call, NO_FLOORS)
        if peaks is not None:
            add_peaks(call.firsts, call.lasts, peaks, scores)
        if is_done:
            return call
    evidence = emissions.evidence(X)
    kernels.in_logs(evidence.log_table, evidence.symbols, call)
    return call
