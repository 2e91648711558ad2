"""The recursions in log space, a piece at a time. They are right for any model and any data.

A probability is mantissa × exp(log). The log follows the best path, by sums and maxima, and is all
that Viterbi needs. The mantissa adds in the other paths. So no step waits for an exp or a log.
"""

import numpy as np

from fastkernels.compiled.jit import inline, kernel, step
from fastkernels.compiled.simd import (
    NARROW,
    Vector,
    accumulate,
    any_lane,
    fma,
    full,
    lanes,
    largest,
    load,
    load_first,
    maximum,
    scratch,
    store,
    store_first,
    total,
    where,
    zeros,
)
from fastkernels.compiled.simd.tiles import REGISTER_LANES
from fastkernels.compiled.trellis.arcs import Arcs
from fastkernels.compiled.trellis.pieces import (
    FILTER,
    PREDICT,
    SMOOTH,
    longest_to_do,
    row_at,
    steps_to_do,
)
from fastkernels.compiled.vmath import exp_above, log

# Subtracting this in place of -inf keeps what is impossible at -inf, not NaN.
LOWEST = float(np.finfo(np.float64).min)
UNDERFLOW_LOG = -700.0
# A lattice is steps × these × states: the log before and after the step's observation.
_PREDICTED, _OBSERVED, _MANTISSA = range(3)
_LARGEST_MANTISSA = 1e20
# Logs are brought back to zero when their peak passes a limit. Viterbi's is far off, so that it
# rounds as the textbook recursion does, and finds the same ties.
_LIMIT, _PATH_LIMIT = 64.0, 2.0**20
_ORIGINS = np.zeros(1, np.int32)  # tells `scratch` the dtype


@inline
def _best_arrival(arcs: Arcs, j: int, lattice: np.ndarray, t: int) -> tuple[Vector, Vector]:
    """The best way from step t into the panel of states from j on, and where it comes from."""
    starts, sources, log_weights = arcs
    panel = np.uint64(j) // np.uint64(REGISTER_LANES)
    top, origin = full(NARROW, lattice, -np.inf), zeros(NARROW, lattice)
    for arc in range(np.uint64(starts[panel]), np.uint64(starts[panel + np.uint64(1)])):
        i = sources[arc]
        arrival = lattice[np.uint64(t), _OBSERVED, np.uint64(i)] + load(top, log_weights, (arc, 0))
        top, origin = maximum(top, arrival), where(top > arrival, origin, i)
    return top, origin


@step
def _predict(arcs: Arcs, lattice: np.ndarray, t: int, later: int) -> None:
    starts, sources, log_weights = arcs
    for panel in range(len(starts) - 1):
        j = panel * REGISTER_LANES
        top, mantissa = _best_arrival(arcs, j, lattice, t)[0], zeros(NARROW, lattice)
        for arc in range(np.uint64(starts[panel]), np.uint64(starts[panel + 1])):
            i = np.uint64(sources[arc])
            arrival = lattice[t, _OBSERVED, i] + load(top, log_weights, (arc, 0))
            share = exp_above(arrival - maximum(LOWEST, top), UNDERFLOW_LOG)
            mantissa = fma(share, lattice[t, _MANTISSA, i], mantissa)
        mantissa = maximum(1.0, mantissa)  # it is less only where the state cannot be reached
        if any_lane(mantissa > _LARGEST_MANTISSA):
            top, mantissa = top + log(mantissa), full(top, lattice, 1.0)
        store(top, lattice, (later, _PREDICTED, j))
        store(mantissa, lattice, (later, _MANTISSA, j))


@inline
def _observe(table: np.ndarray, row: int, level: float, lattice: np.ndarray, t: int) -> Vector:
    """Weigh a prediction by a row of the table less `level`, and return the peak of each lane."""
    peak, n_states = full(NARROW, table, -np.inf), table.shape[1]
    for j in range(0, n_states, REGISTER_LANES):
        logs = load_first(NARROW, table, (row, j), n_states - j) - level
        observed = load(NARROW, lattice, (t, _PREDICTED, j)) + logs
        store(observed, lattice, (t, _OBSERVED, j))
        peak = maximum(observed, peak)
    return peak


@inline
def _level_out(
    table: np.ndarray, row: int, peak: Vector, limit: float, lattice: np.ndarray, t: int
) -> float:
    """Take a peak that has passed the limit out of the step, and return it.

    It comes off the observation's logs, where a huge one cannot round the prediction away.
    """
    if any_lane(peak > -limit) and not any_lane(peak > limit):
        return 0.0
    _observe(table, row, max(largest(peak), LOWEST), lattice, t)
    return largest(peak)


@step
def _normalize(lattice: np.ndarray, t: int, belief: np.ndarray) -> float:
    """Write a step's state probabilities, and return the log of what they were divided by."""
    top, sums = full(NARROW, lattice, LOWEST), zeros(NARROW, lattice)
    for j in range(0, len(belief), REGISTER_LANES):
        top = maximum(load(NARROW, lattice, (t, _OBSERVED, j)), top)
    for j in range(0, len(belief), REGISTER_LANES):
        logs = load(NARROW, lattice, (t, _OBSERVED, j)) - largest(top)
        terms = exp_above(logs, UNDERFLOW_LOG) * load(NARROW, lattice, (t, _MANTISSA, j))
        store(terms, belief, j)
        sums += terms
    for j in range(0, len(belief), REGISTER_LANES):
        store(load(NARROW, belief, j) / max(total(sums), 1.0), belief, j)
    return largest(top) + np.log(total(sums))


@inline
def _enter(entries: np.ndarray, p: int, lattice: np.ndarray) -> None:
    for j in range(lattice.shape[2]):
        is_state = j < entries.shape[1]
        lattice[0, _PREDICTED, j] = entries[min(p, len(entries) - 1), j] if is_state else -np.inf
        lattice[0, _MANTISSA, j] = 1.0


@step
def _write_prediction(
    lattice: np.ndarray, t: int, level: float, out: np.ndarray, row: int, n_states: int
) -> None:
    for j in range(0, n_states, REGISTER_LANES):
        logs = load(NARROW, lattice, (t, _PREDICTED, j)) - max(level, LOWEST)
        logs += log(load(NARROW, lattice, (t, _MANTISSA, j)))
        store_first(logs, out, (row, j), n_states - j)


@inline
def _write_row(values: np.ndarray, out: np.ndarray, row: int) -> None:
    for j in range(0, out.shape[1], REGISTER_LANES):
        store_first(load(NARROW, values, j), out, (row, j), out.shape[1] - j)


@step
def _step_back(
    reversed_arcs: Arcs, lattice: np.ndarray, t: int, posterior: np.ndarray, flows: np.ndarray
) -> None:
    """From the posterior of step t + 1 to that of step t, in place.

    The flow along an arc is its target's posterior, times the arc's share in that prediction.
    """
    starts, targets, log_weights = reversed_arcs
    for j in range(0, len(posterior), REGISTER_LANES):  # step t + 1 has no more use for this row
        ratio = load(NARROW, posterior, j) / load(NARROW, lattice, (t + 1, _MANTISSA, j))
        store(ratio, lattice, (t + 1, _MANTISSA, j))
    for panel in range(len(starts) - 1):
        i, outflow = panel * REGISTER_LANES, zeros(NARROW, lattice)
        for arc in range(np.uint64(starts[panel]), np.uint64(starts[panel + 1])):
            to = np.uint64(targets[arc])
            arrival = load(NARROW, lattice, (t, _OBSERVED, i)) + load(NARROW, log_weights, (arc, 0))
            share = exp_above(arrival - max(lattice[t + 1, _PREDICTED, to], LOWEST), UNDERFLOW_LOG)
            flow = share * load(NARROW, lattice, (t, _MANTISSA, i)) * lattice[t + 1, _MANTISSA, to]
            accumulate(flow, flows, (arc, 0))
            outflow += flow
        store(where(outflow > 1e-300, outflow, 0.0), posterior, i)


@kernel
def log_pass(
    arcs: Arcs,
    reversed_arcs: Arcs,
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
) -> None:
    """Forward, and for SMOOTH backward. An impossible step has probabilities of zero."""
    n_states, width = table.shape[1], (len(arcs[0]) - 1) * REGISTER_LANES
    starts, targets, log_weights = reversed_arcs
    wrap = -1 if mode == SMOOTH else 1  # other modes keep two steps
    lattice = scratch(
        table, (longest_to_do(firsts, lasts, scores) + 1 if wrap < 0 else 2, 3, width)
    )
    belief = scratch(table, width)
    flows = scratch(table, (len(log_weights) if mode == SMOOTH else 0, REGISTER_LANES))
    for p in range(len(scores)):
        first, n_steps, level, rest = firsts[p], steps_to_do(firsts, lasts, scores, p), 0.0, 0.0
        if not n_steps:
            continue
        _enter(entries, p, lattice)
        for t in range(n_steps):
            now, row = t & wrap, row_at(symbols, first + t)
            peak = _observe(table, row, 0.0, lattice, now)
            rise = _level_out(table, row, peak, _LIMIT, lattice, now)
            level += rise
            if mode == FILTER or t == n_steps - 1:
                rest = _normalize(lattice, now, belief)
            if mode == FILTER:
                _write_row(belief, out, first + t)
            if mode == PREDICT:
                _write_prediction(lattice, now, 0.0, out, first + t, n_states)
                out[first + t, n_states] = rise + rest
            _predict(arcs, lattice, now, (t + 1) & wrap)
        scores[p] = level + rest
        if len(exits):
            _write_prediction(lattice, n_steps & wrap, rest, exits, p, n_states)

        is_cut = len(finals) > 0 and finals[p, 0] >= 0
        for j in range(n_states if len(finals) else 0):
            belief[j] = finals[p, j] if is_cut else belief[j] * -finals[p, 0]
        for t in range(n_steps - 1 if mode == SMOOTH else -1, -1, -1):
            if is_cut or t < n_steps - 1:
                _step_back(reversed_arcs, lattice, t, belief, flows)
            _write_row(belief, out, first + t)

    for i in range(len(counts)):
        for arc in range(starts[i // REGISTER_LANES], starts[i // REGISTER_LANES + 1]):
            counts[i, targets[arc]] += flows[arc, i % REGISTER_LANES]


@kernel
def filter_step(
    arcs: Arcs,
    table: np.ndarray,
    row: int,
    entry: np.ndarray,
    belief: np.ndarray,
    exit_: np.ndarray,
) -> float:
    """`log_pass` on one step, without the cost of its many arguments."""
    lattice = scratch(table, (2, 3, (len(arcs[0]) - 1) * REGISTER_LANES))
    padded_belief = scratch(table, lattice.shape[2])
    _enter(entry, 0, lattice)
    level = _level_out(table, row, _observe(table, row, 0.0, lattice, 0), _LIMIT, lattice, 0)
    rest = _normalize(lattice, 0, padded_belief)
    _write_row(padded_belief, belief, 0)
    _predict(arcs, lattice, 0, 1)
    _write_prediction(lattice, 1, rest, exit_, 0, table.shape[1])
    return level + rest


@kernel
def log_viterbi(
    arcs: Arcs,
    table: np.ndarray,
    symbols: np.ndarray,
    firsts: np.ndarray,
    lasts: np.ndarray,
    entries: np.ndarray,
    finals: np.ndarray,
    scores: np.ndarray,
    exits: np.ndarray,
    path: np.ndarray,
) -> None:
    """Ties go to the lowest last state, and then to the highest before it, as in hmmlearn."""
    n_states, width = table.shape[1], (len(arcs[0]) - 1) * REGISTER_LANES
    lattice = scratch(table, (2, 3, width))
    origins = scratch(_ORIGINS, (longest_to_do(firsts, lasts, scores) + 1, width))
    for p in range(len(scores)):
        first, n_steps, level = firsts[p], steps_to_do(firsts, lasts, scores, p), 0.0
        if not n_steps:
            continue
        _enter(entries, p, lattice)
        for t in range(n_steps + 1):  # the last turn only predicts
            now, row = t & 1, row_at(symbols, first + min(t, n_steps - 1))
            peak = full(NARROW, table, -np.inf)
            for j in range(0, width, lanes(NARROW, table)):
                if t:
                    top, origin = _best_arrival(arcs, j, lattice, 1 - now)
                    store(top, lattice, (now, _PREDICTED, j))
                    store(origin, origins, (t, j))
                else:
                    top = load(NARROW, lattice, (0, _PREDICTED, j))
                observed = top + load_first(NARROW, table, (row, j), n_states - j)
                store(observed, lattice, (now, _OBSERVED, j))
                peak = maximum(observed, peak)
            if t < n_steps:
                level += _level_out(table, row, peak, _PATH_LIMIT, lattice, now)

        state, end = 0, (n_steps - 1) & 1
        for j in range(n_states):
            state = j if lattice[end, _OBSERVED, j] > lattice[end, _OBSERVED, state] else state
        rest = lattice[end, _OBSERVED, state]
        scores[p] = level + rest
        for j in range(n_states if len(exits) else 0):
            exits[p, j] = lattice[1 - end, _PREDICTED, j] - max(rest, LOWEST)
        if len(finals) and finals[p] >= 0:
            state = origins[n_steps, finals[p]]
        for t in range(n_steps - 1, -1, -1):
            path[np.uint64(first + t)] = state
            state = origins[np.uint64(t), np.uint64(state)]
