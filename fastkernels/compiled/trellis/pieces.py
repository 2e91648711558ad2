"""Pieces: whole sequences, or parts of long ones with what is known at their ends.

Every recursion's kernel ends with the same arguments:

    table, symbols   likelihoods or their logs, in a row for each symbol, or if there are no
                     symbols, for each step
    firsts, lasts    piece p is the steps firsts[p]:lasts[p]
    entries          the log prediction for each piece's first step, or one row for them all
    finals           the answer (posterior or state) at the step after each piece, and -1 where
                     the sequence ends. It is empty if they all end. Scaling a row scales the
                     piece's posteriors and counts
    mode             what to write to `out`
    scores           log p(piece | entry). A kernel takes the pieces whose score is NaN, leaves it
                     NaN where it cannot vouch for its answer, and returns whether none is left
    exits            unless empty, gets the log prediction for the step after each piece, less its
                     score. That is the entry of the next
    out              an answer for each step
    counts           unless empty, SMOOTH adds the expected transitions, and those out of a piece

Viterbi's kernels take no mode and no counts.
"""

import numpy as np

from fastkernels.compiled.jit import allocator, inline, kernel, step
from fastkernels.compiled.simd import scratch
from fastkernels.compiled.trellis.arcs import INTEGERS

# PREDICT gives log predictions up to a constant, and in one more column, the constant's next rise.
SCORE, FILTER, SMOOTH, PREDICT, VITERBI = range(5)
# A group is the pieces that run side by side, one in each column. An idle one has no length.
PIECE, FIRST, LENGTH = range(3)
# A sum of logs beyond this has lost digits that later steps need, as it does after a fill value.
LARGEST_PATH_LOG = 2.0**24
_LENGTH_CLASSES = 256


@inline
def row_at(symbols: np.ndarray, t: int) -> int:
    """The row of the table for a step."""
    return symbols[np.uint64(t)] if len(symbols) else t


@inline
def steps_to_do(firsts: np.ndarray, lasts: np.ndarray, scores: np.ndarray, p: int) -> int:
    at = np.uint64(p)
    return 0 if scores[at] == scores[at] else lasts[at] - firsts[at]


@step
def longest_to_do(firsts: np.ndarray, lasts: np.ndarray, scores: np.ndarray) -> int:
    longest = 0
    for p in range(len(scores)):
        longest = max(longest, steps_to_do(firsts, lasts, scores, p))
    return longest


@allocator
def order_by_length(
    firsts: np.ndarray, lasts: np.ndarray, scores: np.ndarray, limit: int
) -> tuple[np.ndarray, int, int]:
    """The pieces to do of up to `limit` steps, like lengths together; their number; the longest."""
    chosen, count, shortest, longest = scratch(INTEGERS, len(scores)), 0, limit, 0
    for p in range(len(scores)):
        length = steps_to_do(firsts, lasts, scores, p)
        if 0 < length <= limit:
            chosen[np.uint64(count)], count = p, count + 1
            shortest, longest = min(shortest, length), max(longest, length)
    if longest - shortest <= longest // 16:
        return chosen, count, longest
    order, places = scratch(INTEGERS, count), scratch(INTEGERS, _LENGTH_CLASSES + 1)
    shift = 0
    while (longest - shortest) >> shift >= _LENGTH_CLASSES:
        shift += 1
    for k in range(count):
        places[1 + ((longest - lasts[chosen[k]] + firsts[chosen[k]]) >> shift)] += 1
    for length_class in range(_LENGTH_CLASSES):
        places[length_class + 1] += places[length_class]
    for k in range(count):
        length_class = (longest - lasts[chosen[k]] + firsts[chosen[k]]) >> shift
        order[places[length_class]] = chosen[k]
        places[length_class] += 1
    return order, count, longest


@inline
def open_group(
    firsts: np.ndarray,
    lasts: np.ndarray,
    order: np.ndarray,
    position: int,
    count: int,
    group: np.ndarray,
) -> int:
    """Describe the pieces from order[position] on, and return the longest length."""
    longest = 0
    for r in range(group.shape[1]):
        p = np.uint64(order[np.uint64(min(position + r, count - 1))])
        length = lasts[p] - firsts[p] if position + r < count else 0
        group[PIECE, r], group[FIRST, r], group[LENGTH, r] = p, firsts[p], length
        longest = max(longest, length)
    return longest


@kernel
def longest_sequence(bounds: np.ndarray) -> int:
    longest = 0
    for s in range(np.uint64(len(bounds) - 1)):
        longest = max(longest, bounds[s + np.uint64(1)] - bounds[s])
    return longest


@kernel
def block_edges(
    bounds: np.ndarray, n_blocks: int, multiple: int, longest: int, cuts: bool
) -> tuple[np.ndarray, int]:
    """The rows at which blocks of about equally many steps meet, and how many of those there are.

    Blocks hold a multiple of so many sequences where that costs little. A sequence of over
    `longest` steps is cut, or else is a block by itself.
    """
    edges = scratch(INTEGERS, n_blocks + 2 * (bounds[-1] // longest) + 2)
    size, count, held = -(-bounds[-1] // n_blocks), 1, 0
    target = size
    for s in range(len(bounds) - 1):
        first, last = bounds[s], bounds[s + 1]
        is_long, held = last - first > longest, held + 1
        if is_long and not cuts and first > edges[count - 1]:
            edges[count], count = first, count + 1
        while is_long and cuts and target < last:
            if target > first:
                edges[count], count = target, count + 1
            target += size
        is_full = last >= target and (held % multiple == 0 or last - edges[count - 1] >= longest)
        if is_full or (is_long and not cuts) or last == bounds[-1]:
            edges[count], count, held = last, count + 1, 0
            target = (last // size + 1) * size
    return edges, count


@kernel
def cut_pieces(bounds: np.ndarray, first: int, last: int, size: int) -> np.ndarray:
    """Cut the rows first:last of some sequences into even pieces of at most `size` steps.

    The result's rows are the pieces' edges; the steps of the sequence behind and ahead of each
    edge, or zero where the edge is between sequences; and each piece's sequence.
    """
    n_pieces = 0
    for s in range(len(bounds) - 1):
        length = min(bounds[s + 1], last) - max(bounds[s], first)
        n_pieces += 1 if length <= size else -(-length // size)
    pieces, p = scratch(INTEGERS, (4, n_pieces + 1)), 0
    for s in range(len(bounds) - 1):
        edge, stop = max(bounds[s], first), min(bounds[s + 1], last)
        while True:
            pieces[0, p], pieces[3, p] = edge, s
            if bounds[s] < edge < bounds[s + 1]:
                pieces[1, p], pieces[2, p] = edge - bounds[s], bounds[s + 1] - edge
            left = stop - edge
            if not left:
                break
            edge, p = edge + (left if left <= size else left // -(-left // size)), p + 1
    return pieces


@kernel
def disagreement(
    a: np.ndarray, b: np.ndarray, chosen: np.ndarray, absolute: float, relative: float
) -> float:
    """The largest difference over its tolerance, in the rows for which `chosen` is not zero."""
    worst = 0.0
    for row in range(len(a)):
        for i in range(a.shape[1] if chosen[row] else 0):
            x, y = a[row, i], b[row, i]
            excess = 0.0 if x == y else abs(x - y) / (absolute + relative * min(abs(x), abs(y)))
            worst = max(worst, excess if excess == excess else np.inf)
    return worst
