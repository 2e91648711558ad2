"""The rescaled recursions over a list of windows: scores, filtering and forward-backward."""

import math

import numpy as np

from fastkernels.kernels.jit import inline, kernel
from fastkernels.kernels.simd import (
    Shape,
    Vector,
    lanes,
    load,
    load_first,
    scratch,
    store,
    store_first,
    total,
    where,
    zeros,
)
from fastkernels.kernels.simd.tiles import TileName, named_tile, one_row, padded, rows
from fastkernels.kernels.trellis.arcs import Arcs
from fastkernels.kernels.trellis.rescaled import (
    CHUNK,
    FLOOR,
    TOP,
    forward_rescaled,
    power_of_two,
    row_peak,
)
from fastkernels.kernels.trellis.smoothing import Chunk, backward_chunk, count_transitions
from fastkernels.kernels.trellis.windows import (
    ANSWER,
    CLOSING,
    END,
    FILTER,
    FIRST,
    LAST,
    OPENING,
    OUTPUT,
    PREDICTION,
    SMOOTH,
    WINDOW,
    open_group,
)

_LN2 = math.log(2)


@kernel
def rescaled_pass(
    tile_name: TileName,
    arcs: Arcs,
    reversed_arcs: Arcs,
    zeros_are_exact: bool,
    table: np.ndarray,
    symbols: np.ndarray,
    windows: np.ndarray,
    order: np.ndarray,
    longest: int,
    entry: np.ndarray,
    final: np.ndarray,
    mode: int,
    scores: np.ndarray,
    seams: np.ndarray,
    out: np.ndarray,
    counts: np.ndarray,
) -> bool:
    """`log_pass` on probabilities. It returns False as soon as it cannot vouch for its answers.

    The table's last row is all ones, and the rows of `counts` are padded to whole tiles.
    """
    tile = named_tile(tile_name)
    n_states, n_rows, n_lanes = table.shape[1], rows(tile), lanes(tile, table)
    width = padded(tile, n_states)
    # Rows that lie a large power of two apart would fight for the same places in the cache.
    stride = width if width < 64 else width + 8
    predicted = scratch(table, (longest + 1, n_rows, width))
    shifts = scratch(windows, (longest // CHUNK + 2, n_rows))
    group, offsets = scratch(windows, (n_rows, 5)), scratch(windows, (n_rows, longest + 1))
    size = (CHUNK + 1 if mode == SMOOTH else 2, n_rows, stride)
    alphas, ratios, posteriors = scratch(table, size), scratch(table, size), scratch(table, size)
    chunk, sums = (alphas, ratios, posteriors), scratch(table, (n_rows, n_lanes))
    last_steps, last_betas = scratch(table, n_rows), scratch(table, (n_rows, width))

    for position in range(0, len(order), n_rows):
        n_steps = open_group(windows, order, position, table, symbols, group, offsets)
        n_live = min(n_rows, len(order) - position)
        for r in range(n_rows):
            for j in range(0, width, n_lanes):
                start = load_first(one_row(tile), entry, j, n_states - j) * TOP
                guess = zeros(one_row(tile), table) + TOP
                store(guess if group[r, FIRST] else start, predicted, (0, r, j))
        if not forward_rescaled(
            tile, arcs, table, offsets, n_steps, zeros_are_exact, predicted, shifts, alphas
        ):
            return False

        earliest_end = n_steps
        for r in range(n_rows):
            end = group[r, END] - 1
            last_steps[r] = end
            if r < n_live:
                mass = _mass(tile, table, offsets, predicted, end, r)
                if not mass > 0:
                    return False
                scores[group[r, WINDOW]] = _score(tile, predicted, shifts, group, r, mass, seams)
                earliest_end = min(earliest_end, end)
                for j in range(0, width if mode == SMOOTH else 0, n_lanes):
                    beta = zeros(one_row(tile), table) + 1 / mass
                    if len(final):
                        alpha = _alpha(tile, table, offsets, predicted, end, r, j)
                        posterior = load_first(one_row(tile), final, j, n_states - j)
                        beta = where(alpha > 0.0, posterior / alpha, 0.0)
                    store(beta, last_betas, (r, j))
            for t in range(group[r, FIRST], group[r, LAST] if mode == FILTER else 0):
                scale = 1 / _mass(tile, table, offsets, predicted, t, r)
                for j in range(0, width, n_lanes):
                    belief = _alpha(tile, table, offsets, predicted, t, r, j) * scale
                    store_first(belief, out, (group[r, OUTPUT] + t, j), n_states - j)

        for number in range((n_steps - 1) // CHUNK if mode == SMOOTH else -1, -1, -1):
            first, stop = number * CHUNK, min(number * CHUNK + CHUNK, n_steps)
            for r in range(n_rows):
                scale = power_of_two(shifts[number + 1, r] - shifts[number, r])
                for j in range(0, width, n_lanes):
                    ratio = zeros(one_row(tile), table)
                    if stop < n_steps:
                        ratio = load(one_row(tile), ratios, (0, r, j)) * scale
                    store(ratio, ratios, (stop - first, r, j))
            endings = (earliest_end, last_steps, last_betas)
            backward_chunk(
                tile, reversed_arcs, table, offsets, predicted, first, stop, endings, chunk
            )
            for r in range(n_live):
                _keep_posteriors(tile, chunk, first, stop, group, r, seams, out)
            if len(counts):
                count_transitions(tile, arcs, chunk, stop - first, sums, counts)
    return True


@inline
def _alpha(
    tile: Shape,
    table: np.ndarray,
    offsets: np.ndarray,
    predicted: np.ndarray,
    t: int,
    r: int,
    j: int,
) -> Vector:
    likelihood = load_first(one_row(tile), table, (0, offsets[r, t] + j), table.shape[1] - j)
    return load(one_row(tile), predicted, (t, r, j)) * likelihood


@inline
def _mass(
    tile: Shape, table: np.ndarray, offsets: np.ndarray, predicted: np.ndarray, t: int, r: int
) -> float:
    mass = zeros(one_row(tile), table)
    for j in range(0, predicted.shape[2], lanes(tile, table)):
        mass += _alpha(tile, table, offsets, predicted, t, r, j)
    return total(mass)


@inline
def _score(
    tile: Shape,
    predicted: np.ndarray,
    shifts: np.ndarray,
    group: np.ndarray,
    r: int,
    mass: float,
    seams: np.ndarray,
) -> float:
    """Record row r's predictions at its seams, and return its score."""
    first, last, w = group[r, FIRST], group[r, LAST], group[r, WINDOW]
    if len(seams):
        opening, closing = row_peak(tile, predicted, first, r), row_peak(tile, predicted, last, r)
        for i in range(seams.shape[3]):
            seams[w, OPENING, PREDICTION, i] = np.log(predicted[first, r, i] / opening)
            seams[w, CLOSING, PREDICTION, i] = np.log(predicted[last, r, i] / closing)
        if last < group[r, END]:
            mass, last = closing, last + 1
        if first:
            mass /= opening * FLOOR
    shift = shifts[(last - 1) // CHUNK, r] - shifts[first // CHUNK, r]
    return np.log(mass * FLOOR) - shift * _LN2


@inline
def _keep_posteriors(
    tile: Shape,
    chunk: Chunk,
    start: int,
    stop: int,
    group: np.ndarray,
    r: int,
    seams: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write out row r's part of a chunk, and clear α in the margins so that they count nothing."""
    alphas, _, posteriors = chunk
    first, last, n_states = group[r, FIRST], group[r, LAST], out.shape[1]
    origin = group[r, OUTPUT]
    for t in range(max(start, first), min(stop, last)):
        for j in range(0, padded(tile, n_states), lanes(tile, out)):
            posterior = load(one_row(tile), posteriors, (t - start, r, j))
            store_first(posterior, out, (origin + t, j), n_states - j)
    if len(seams) and (start <= first or stop > last):
        for t in range(start, stop):
            for i in range(n_states):
                if t == first or t == last:
                    side = OPENING if t == first else CLOSING
                    seams[group[r, WINDOW], side, ANSWER, i] = posteriors[t - start, r, i]
                if not first <= t < last:
                    alphas[t - start, r, i] = 0.0
