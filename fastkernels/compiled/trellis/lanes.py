"""The recursions for a few states, with a piece in each lane and a state in each register.

A lattice has a row of lanes for each step and state. Its likelihoods are transposed into place
a chunk of steps at a time, and α is rescaled once for each chunk. A lane whose piece has ended
keeps its last values. SMOOTH is checked as in `serial`, and other modes as in `tiled`.
"""

import numpy as np

from fastkernels.compiled.jit import inline, kernel, step
from fastkernels.compiled.simd import (
    CACHE_LINE,
    Shape,
    Vector,
    accumulate,
    any_lane,
    as_floats,
    as_integers,
    column_down,
    fma,
    full,
    lanes,
    load,
    load_first,
    max_of_rows,
    maximum,
    scratch,
    store,
    store_first,
    sum_of_rows,
    total,
    transpose,
    where,
    zeros,
)
from fastkernels.compiled.simd.products import fma_pairs
from fastkernels.compiled.simd.squares import best_of_rows, times_rows
from fastkernels.compiled.simd.tiles import TileName, named_shapes
from fastkernels.compiled.simd.views import prefetch, view
from fastkernels.compiled.trellis.pieces import (
    FILTER,
    FIRST,
    LARGEST_PATH_LOG,
    LENGTH,
    PIECE,
    SCORE,
    SMOOTH,
    longest_to_do,
    open_group,
    order_by_length,
)
from fastkernels.compiled.trellis.serial import (
    BETA_FLOOR,
    FLOOR,
    LN2,
    NEGLIGIBLE_SHARE,
    NOISE,
    TOP,
    TOP_BITS,
)
from fastkernels.compiled.trellis.serial_pass import SMALLEST_DIVISOR
from fastkernels.compiled.trellis.tiled import LOWEST_PREDICTION, SAFE_LOG, lower_of
from fastkernels.compiled.vmath import exp, log

N_LANES, CHUNK = 8, 32
LANES, _SQUARE = Shape(lanes=N_LANES), Shape(N_LANES, lanes=N_LANES)


@inline
def flattened(pairs: Shape, matrix: np.ndarray) -> Vector:
    return column_down(pairs, view(matrix, 0, (matrix.size, 1)), (0, 0))


@inline
def read_chunk(
    row: Shape,
    table: np.ndarray,
    symbols: np.ndarray,
    group: np.ndarray,
    start: int,
    stop: int,
    staging: np.ndarray,
    lattice: np.ndarray,
    at: int,
) -> None:
    """Put the steps start:stop of each piece into a lattice, from its step `at` on."""
    n = lanes(row, table)
    for lane in range(N_LANES):
        first, count = group[FIRST, lane] + start, min(group[LENGTH, lane], stop) - start
        if len(symbols):
            for t in range(count):
                place = (0, symbols[np.uint64(first + t)] * n)
                store(load(row, table, place), staging, (lane, t * n))
        else:
            for k in range(0, count * n, N_LANES):
                store(load_first(LANES, table, (first, k), count * n - k), staging, (lane, k))
    for k in range(0, (stop - start) * n, N_LANES):
        store(transpose(load(_SQUARE, staging, (0, k))), lattice, (at * n + k, 0))


@inline
def _write_chunk(
    n: int,
    lattice: np.ndarray,
    at: int,
    group: np.ndarray,
    start: int,
    stop: int,
    staging: np.ndarray,
    out: np.ndarray,
) -> None:
    """The reverse of `read_chunk`, into a flat array with n values for each step."""
    for k in range(0, (stop - start) * n, N_LANES):
        store(transpose(load(_SQUARE, lattice, (at * n + k, 0))), staging, (0, k))
    for lane in range(N_LANES):
        first, count = group[FIRST, lane] + start, min(group[LENGTH, lane], stop) - start
        for k in range(0, count * n, N_LANES):
            store_first(load(LANES, staging, (lane, k)), out, first * n + k, count * n - k)


@inline
def _fetch_chunk(n: int, group: np.ndarray, start: int, stop: int, out: np.ndarray) -> None:
    """Ask early for the rows that `_write_chunk` will write. The CPU does not foresee them."""
    for lane in range(N_LANES):
        first = group[FIRST, lane] * n
        for k in range(start * n, stop * n, CACHE_LINE // 8):
            prefetch(out, first + k)


@step
def _to_lanes(values: np.ndarray, group: np.ndarray, rows: np.ndarray) -> None:
    """Each piece's row of `values`, or their only row, as a lane."""
    for lane in range(N_LANES):
        p = np.uint64(min(group[PIECE, lane], len(values) - 1))
        for i in range(np.uint64(values.shape[1])):
            rows[i, lane] = values[p, i]


@step
def from_lanes(rows: np.ndarray, group: np.ndarray, values: np.ndarray) -> None:
    for lane in range(N_LANES):
        for i in range(np.uint64(values.shape[1] if group[LENGTH, lane] else 0)):
            values[np.uint64(group[PIECE, lane]), i] = rows[i, lane]


@inline
def forward_chunk(
    trans: Vector,
    alpha: Vector,
    prediction: Vector,
    likelihoods: np.ndarray,
    first_row: int,
    steps_left: Vector,
    n_steps: int,
    floor: float,
    zeros_are_exact: Vector,
    alphas: np.ndarray,
    n: int,
) -> tuple[Vector, Vector, Vector]:
    """Take some steps, and give the lanes in which a prediction was too low to be trusted."""
    lowest = full(alpha, alphas, TOP)
    for t in range(n_steps):
        likelihood = load(alpha, likelihoods, (first_row + t * n, 0))
        alpha = where(steps_left > t, fma(prediction, likelihood, floor), alpha)
        prediction = times_rows(alpha, trans)
        lowest = lower_of(lowest, prediction, zeros_are_exact)
        if len(alphas):
            store(alpha, alphas, (first_row + t * n, 0))
    return alpha, prediction, max_of_rows(-lowest) > -LOWEST_PREDICTION


@inline
def scale_lanes(alpha: Vector) -> tuple[Vector, Vector]:
    """The powers of two that bring each lane's peak to TOP, and their exponents."""
    exponent = TOP_BITS + 1023 - (as_integers(maximum(max_of_rows(alpha), FLOOR)) >> 52)
    # Added to the bits of 1.5 × 2⁵², a small integer becomes a float.
    as_float = as_floats(exponent + 0x4338000000000000) - 1.5 * 2.0**52
    return as_floats((exponent + 1023) << 52), as_float


@kernel
def lanes_pass(
    name: TileName,
    limit: int,
    trans: np.ndarray,
    lowest_log: float,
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
    """See `tiled_pass`. `name` has a member for each state."""
    (states, pairs, row), n = named_shapes(name, LANES), len(name)
    order, count, longest = order_by_length(firsts, lasts, scores, limit)
    kept = longest + CHUNK if mode == SMOOTH else CHUNK
    likelihoods = scratch(table, (kept * n, N_LANES))
    alphas = scratch(table, (0 if mode == SCORE else kept * n, N_LANES))
    scales, staging = scratch(table, (kept // CHUNK, N_LANES)), scratch(table, (N_LANES, CHUNK * n))
    group, rows = scratch(order, (3, N_LANES)), scratch(table, (n, N_LANES))
    transposed, all_flows = scratch(table, (n, n)), scratch(table, (n * n, N_LANES))
    for i in range(n):
        for j in range(n):
            transposed[i, j] = trans[j, i]
    ahead, back = flattened(pairs, trans), flattened(pairs, transposed)
    flat_out, floor = view(out, 0, out.size), FLOOR if mode == SMOOTH else 0.0
    entry, zeros_are_exact = zeros(states, table), zeros(LANES, group)

    for position in range(0, count, N_LANES):
        n_steps = open_group(firsts, lasts, order, position, count, group)
        lengths = load(LANES, group, (LENGTH, 0))
        if len(entries) > 1 or not position:
            _to_lanes(entries, group, rows)
            logs = load(states, rows, (0, 0))
            deepest = max_of_rows(where(logs > -np.inf, -logs, 0.0))
            is_safe = maximum(deepest, -lowest_log) < -SAFE_LOG
            entry, zeros_are_exact = exp(logs) * TOP, where(is_safe, 1, zeros(LANES, group))
        alpha, prediction, shift = zeros(states, table), entry, zeros(LANES, table)
        has_failed = lengths == 0
        for start in range(0, n_steps, CHUNK):
            stop, at = min(start + CHUNK, n_steps), start if mode == SMOOTH else 0
            if start:
                scale, exponent = scale_lanes(alpha)
                alpha, prediction, shift = alpha * scale, prediction * scale, shift + exponent
                store(scale, scales, (at // CHUNK, 0))
            read_chunk(row, table, symbols, group, start, stop, staging, likelihoods, at)
            alpha, prediction, is_low = forward_chunk(
                ahead, alpha, prediction, likelihoods, at * n, lengths - start, stop - start,
                floor, zeros_are_exact, alphas, n,
            )  # fmt: skip
            if mode != SMOOTH:
                has_failed |= is_low
                if not any_lane(where(has_failed, 0, lengths) > 0):
                    break
            if mode == FILTER:
                for t in range(stop - start):
                    joint = load(states, alphas, (t * n, 0))
                    store(joint * (1.0 / sum_of_rows(joint)), alphas, (t * n, 0))
                _write_chunk(n, alphas, 0, group, start, stop, staging, flat_out)
        mass = sum_of_rows(alpha)
        has_failed |= mass == 0.0
        if len(exits):
            store(log(prediction / mass), rows, (0, 0))
            from_lanes(rows, group, exits)

        if mode == SMOOTH:
            # ratio = posterior / prediction, a step later. A sequence's last β is its weight / Σ α.
            ratio, last_beta = zeros(states, table), 1.0 / mass
            if len(finals):
                _to_lanes(finals, group, rows)
                ratio = maximum(load(states, rows, (0, 0)), 0.0)
                ratio /= maximum(prediction, SMALLEST_DIVISOR)
                last_beta *= maximum(-load(LANES, rows, (0, 0)), 0.0)
            flows, peak = zeros(pairs, table), zeros(LANES, table)
            for start in range((n_steps - 1) // CHUNK * CHUNK, -1, -CHUNK):
                stop = min(start + CHUNK, n_steps)
                _fetch_chunk(n, group, start, stop, flat_out)
                for t in range(stop - 1, start - 1, -1):
                    alpha = where(lengths > t, load(states, alphas, (t * n, 0)), 0.0)
                    beta = times_rows(ratio, back) + where(lengths > t + 1, BETA_FLOOR, last_beta)
                    if len(counts):
                        flows = fma_pairs(alpha, ratio, flows)
                    posterior, peak = (alpha - FLOOR) * beta, maximum(peak, max_of_rows(beta))
                    store(where(posterior > NOISE, posterior, 0.0), alphas, (t * n, 0))
                    ratio = where(lengths > t, load(states, likelihoods, (t * n, 0)) * beta, ratio)
                _write_chunk(n, alphas, start, group, start, stop, staging, flat_out)
                scale = load(LANES, scales, (start // CHUNK, 0))
                ratio, last_beta = ratio * scale, last_beta * scale
            has_failed |= where(peak * FLOOR < NEGLIGIBLE_SHARE, 0, lengths) > 0
            accumulate(where(has_failed, 0.0, flows), all_flows, (0, 0))
        store(where(has_failed, np.nan, log(mass * (1 / TOP)) - shift * LN2), rows, (0, 0))
        from_lanes(rows, group, view(scores, 0, (len(scores), 1)))

    for i in range(len(counts)):
        for j in range(n):
            moves = total(load(LANES, all_flows, (i * n + j, 0))) * trans[i, j]
            counts[i, j] += moves if moves > NOISE else 0.0
    return not longest_to_do(firsts, lasts, scores)


@inline
def _best_chunk(
    log_trans: Vector,
    best: Vector,
    prediction: Vector,
    lattice: np.ndarray,
    first_row: int,
    steps_left: Vector,
    n_steps: int,
    n: int,
) -> tuple[Vector, Vector]:
    """`forward_chunk` for the best path. The next step's origins replace a step's logs."""
    for t in range(n_steps):
        logs = load(best, lattice, (first_row + t * n, 0))
        best = where(steps_left > t, prediction + logs, best)
        prediction, origins = best_of_rows(best, log_trans)
        store(origins, lattice, (first_row + t * n, 0))
    return best, prediction


@inline
def _origin(lattice: np.ndarray, t: int, state: Vector, n: int) -> Vector:
    origin = load(LANES, lattice, (t * n, 0))
    for j in range(1, n):
        origin = where(state == j, load(LANES, lattice, (t * n + j, 0)), origin)
    return origin


@kernel
def lanes_viterbi(
    name: TileName,
    limit: int,
    log_trans: np.ndarray,
    table: np.ndarray,
    symbols: np.ndarray,
    firsts: np.ndarray,
    lasts: np.ndarray,
    entries: np.ndarray,
    finals: np.ndarray,
    scores: np.ndarray,
    exits: np.ndarray,
    path: np.ndarray,
) -> bool:
    """`log_viterbi` on the pieces of up to `limit` steps."""
    (states, pairs, row), n = named_shapes(name, LANES), len(name)
    order, count, longest = order_by_length(firsts, lasts, scores, limit)
    lattice, staging = (
        scratch(table, ((longest + CHUNK) * n, N_LANES)),
        scratch(table, (N_LANES, CHUNK * n)),
    )
    group, rows = scratch(order, (3, N_LANES)), scratch(table, (CHUNK, N_LANES))
    ahead, entry = flattened(pairs, log_trans), zeros(states, table)
    for position in range(0, count, N_LANES):
        n_steps = open_group(firsts, lasts, order, position, count, group)
        lengths = load(LANES, group, (LENGTH, 0))
        if len(entries) > 1 or not position:
            _to_lanes(entries, group, rows)
            entry = load(states, rows, (0, 0))
        best, prediction = zeros(states, table), entry
        for start in range(0, n_steps, CHUNK):
            stop = min(start + CHUNK, n_steps)
            read_chunk(row, table, symbols, group, start, stop, staging, lattice, start)
            _fetch_chunk(1, group, start, stop, path)
            best, prediction = _best_chunk(
                ahead, best, prediction, lattice, start * n, lengths - start, stop - start, n
            )

        top, last_state = max_of_rows(best), zeros(LANES, table)
        store(best, rows, (0, 0))
        for j in range(n - 1, -1, -1):
            last_state = where(load(LANES, rows, (j, 0)) == top, j, last_state)
        if len(finals):
            _to_lanes(view(finals, 0, (len(finals), 1)), group, rows)
            final = load(LANES, rows, (0, 0))
            last_state = where(final < 0.0, last_state, _origin(lattice, n_steps - 1, final, n))
        if len(exits):
            store(prediction - top, rows, (0, 0))
            from_lanes(rows, group, exits)
        store(where(abs(top) < LARGEST_PATH_LOG, top, np.nan), rows, (0, 0))
        from_lanes(rows, group, view(scores, 0, (len(scores), 1)))

        state = last_state
        for start in range((n_steps - 1) // CHUNK * CHUNK, -1, -CHUNK):
            stop = min(start + CHUNK, n_steps)
            for t in range(stop - 1, start - 1, -1):
                state = where(lengths > t + 1, _origin(lattice, t, state, n), last_state)
                store(state, rows, (t - start, 0))
            _write_chunk(1, rows, 0, group, start, stop, staging, path)
    return not longest_to_do(firsts, lasts, scores)
