"""The serial rescaled recursions over a list of pieces, and the step across a piece's end."""

import numpy as np

from fastkernels.compiled.jit import inline, kernel, step
from fastkernels.compiled.simd import NARROW, lanes, load_first, scratch, store_first, total, where
from fastkernels.compiled.simd.views import row_of, view
from fastkernels.compiled.trellis.pieces import FILTER, SMOOTH, longest_to_do, steps_to_do
from fastkernels.compiled.trellis.serial import (
    NEGLIGIBLE_SHARE,
    NOISE,
    TOP,
    Workspace,
    backward,
    forward,
    log_unscaled,
    serial_workspace,
    set_transitions,
)

_STEPS_KEPT = 256  # by a pass that never goes back
SMALLEST_DIVISOR = 2.0**-900


@step
def _predict(trans: np.ndarray, alpha: np.ndarray, prediction: np.ndarray) -> None:
    for j in range(np.uint64(len(trans))):
        prediction[j] = 0.0
    for i in range(np.uint64(len(trans))):
        leaving = alpha[i]
        for j in range(np.uint64(len(trans))):
            prediction[j] += leaving * trans[i, j]


@step
def close_piece(
    trans: np.ndarray,
    p: int,
    finals: np.ndarray,
    exits: np.ndarray,
    alpha: np.ndarray,
    prediction: np.ndarray,
    beta: np.ndarray,
    flows: np.ndarray,
) -> float:
    """From a piece's last α, write its exit, next prediction and last β, and return Σ α.

    If it has a final posterior, the moves across its end are added to `flows`.
    """
    n_states, mass = np.uint64(len(trans)), 0.0
    for i in range(n_states):
        mass += alpha[i]
    final = finals[p, 0] if len(finals) else -1.0
    is_cut = final >= 0
    if is_cut or len(exits):
        _predict(trans, alpha, prediction)
    for j in range(n_states):
        beta[j] = 0.0 if is_cut else -final / mass
        if len(exits):
            exits[p, j] = np.log(prediction[j] / mass)
    for j in range(n_states if is_cut else np.uint64(0)):
        ratio = finals[p, j] / max(prediction[j], SMALLEST_DIVISOR)
        for i in range(n_states):
            beta[i] += trans[i, j] * ratio
            flows[i, j] += alpha[i] * ratio
    return mass


@step
def add_counts(trans: np.ndarray, flows: np.ndarray, is_trusted: bool, counts: np.ndarray) -> None:
    """Turn Σ α ⊗ ratio into expected transitions, and clear it."""
    for i in range(np.uint64(len(counts))):
        for j in range(np.uint64(len(counts))):
            count, flows[i, j] = flows[i, j] * trans[i, j], 0.0
            counts[i, j] += count if is_trusted and count > NOISE else 0.0


@inline
def _check_belief(work: Workspace, t: int, out: np.ndarray, row: int) -> bool:
    """Whether the floors have no share in a step. Its belief goes to `out`, if that has room."""
    alphas, mass, floors = work.alphas, 0.0, 0.0
    width = alphas.shape[2]
    for j in range(0, width, lanes(NARROW, out)):
        mass += total(load_first(NARROW, alphas, (t, 0, j), width - j))
        floors += total(load_first(NARROW, alphas, (t, 1, j), width - j))
    for j in range(0, out.shape[1], lanes(NARROW, out)):
        own = load_first(NARROW, alphas, (t, 0, j), width - j)
        belief = (own - load_first(NARROW, alphas, (t, 1, j), width - j)) * (1 / mass)
        store_first(where(belief > NOISE, belief, 0.0), out, (row, j), out.shape[1] - j)
    return floors < NEGLIGIBLE_SHARE * mass


@kernel
def serial_pass(
    trans: np.ndarray,
    floors: np.ndarray,
    table: np.ndarray,
    symbols: np.ndarray,
    firsts: np.ndarray,
    lasts: np.ndarray,
    entries: np.ndarray,
    finals: np.ndarray,
    mode: int,
    scores: np.ndarray,
    exits: np.ndarray,
    out: np.ndarray,
    counts: np.ndarray,
) -> bool:
    """Without a backward pass, an exit is trusted only if every state of it is free of the floors.

    But a caller may hand them on instead. `floors`, unless it is empty, has their share in each
    state of each entry, and gets their share in the exit.
    """
    n_states, goes_back, is_done = len(trans), mode == SMOOTH, True
    longest = longest_to_do(firsts, lasts, scores)
    kept = longest if goes_back else min(longest, _STEPS_KEPT)
    work, prediction = serial_workspace(n_states, kept, 2 - goes_back), scratch(table, n_states)
    width = len(work.flows)
    rows = view(work.alphas, 0, (kept * len(work.edge), width))
    edge, floors_edge = row_of(work.edge, 0), row_of(work.edge, len(work.edge) - 1)
    set_transitions(trans, work)
    for p in range(len(scores)):
        first, n_steps = firsts[p], steps_to_do(firsts, lasts, scores, p)
        if not n_steps:
            continue
        for i in range(n_states):
            edge[i] = np.exp(entries[min(p, len(entries) - 1), i]) * TOP
            if not goes_back:
                floors_edge[i] = edge[i] * floors[p, i] if len(floors) else 0.0
        shift, end, is_trusted = 0, 0, True
        for start in range(first, first + n_steps, kept):
            if start > first:
                _predict(trans, row_of(rows, 2 * end), edge)
                _predict(trans, row_of(rows, 2 * end + 1), floors_edge)
            end = min(kept, first + n_steps - start) - 1
            shift += forward(table, symbols, start, end + 1, work)
            for t in range(0 if mode == FILTER else end + goes_back, end + 1):
                is_trusted &= _check_belief(work, t, out, start + t)
            if not is_trusted:
                break

        alpha = row_of(rows, len(work.edge) * end)
        mass = close_piece(trans, p, finals, exits, alpha, prediction, edge, work.flows)
        if goes_back:
            is_trusted = backward(table, symbols, first, n_steps, work, out)
            add_counts(trans, work.flows, is_trusted, counts)
        elif len(exits):
            _predict(trans, row_of(rows, 2 * end + 1), floors_edge)
            for j in range(n_states):
                share = floors_edge[j] / prediction[j] if prediction[j] > 0 else 0.0
                if len(floors):
                    floors[p, j] = share
                else:  # and a prediction of zero may be one that underflowed
                    is_trusted &= share < NEGLIGIBLE_SHARE and prediction[j] > 0
        scores[p] = log_unscaled(mass, shift) if is_trusted else np.nan
        is_done &= is_trusted
    return is_done
