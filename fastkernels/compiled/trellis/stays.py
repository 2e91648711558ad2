"""The recursions of a semi-Markov chain, in logs, on whole sequences.

Each state has a window of open stays, one for each step at which the present stay may have begun.
No length is ruled out beforehand. The oldest stay is dropped once it is negligible beside a younger
one of the same state. It can never catch up: both meet the same observations from then on, and the
older is no likelier to last.
"""

from typing import NamedTuple

import numpy as np

from fastkernels.compiled.jit import inline, kernel, step
from fastkernels.compiled.simd import (
    NARROW,
    Vector,
    accumulate,
    full,
    lane_numbers,
    lanes,
    largest,
    load,
    load_first,
    maximum,
    scratch,
    store,
    total,
    where,
    zeros,
)
from fastkernels.compiled.simd.views import row_of, view
from fastkernels.compiled.trellis.choices import (
    LOWEST,
    NEGLIGIBLE_LOG,
    accumulate_odds,
    last_largest,
    log_total,
)
from fastkernels.compiled.trellis.pieces import FILTER, PREDICT, SMOOTH, VITERBI, row_at
from fastkernels.compiled.trellis.sampling import draw_outcome
from fastkernels.compiled.vmath import exp_above

# A lattice is these × states × steps: the log weight of a stay as it begins, and by now; the
# step's log-likelihood, less a constant; and the log weight of all the stays that end with it.
ENTERED, OPEN, EMITTED, LEAVING = range(4)
SPARE_STEPS = 16  # a vector may reach so far past a window, in a lattice or a table of ages
ENDS, LASTS = range(2)
_NEGLIGIBLE = 1e-20


class Stays(NamedTuple):
    log_trans: np.ndarray  # where a stay leads
    # (ENDS, LASTS) × states × ages: log P(a stay ends at, or reaches, that age), oldest first
    ages: np.ndarray
    n_ages: int
    regular_age: int  # from this one on, an older stay is no likelier to last


@inline
def _weighed(stays: Stays, kind: int, lattice: np.ndarray, i: int, s: int, t: int) -> Vector:
    """The stays that began from step s on, times the chance of their ages at step t."""
    chances = load(NARROW, stays.ages, (kind, i, stays.n_ages - 1 - t + s))
    return load(NARROW, lattice, (OPEN, i, s)) + chances


@inline
def _peak(
    stays: Stays, kind: int, lattice: np.ndarray, i: int, first: int, last: int, t: int
) -> float:
    top = full(NARROW, lattice, -np.inf)
    for s in range(first, last, lanes(NARROW, lattice)):
        is_open = lane_numbers(NARROW, lattice) < last - s
        top = maximum(top, where(is_open, _weighed(stays, kind, lattice, i, s, t), -np.inf))
    return largest(top)


@inline
def _log_sum(
    stays: Stays, kind: int, lattice: np.ndarray, i: int, first: int, t: int, top: float
) -> float:
    sums = zeros(NARROW, lattice)
    for s in range(first, t + 1, lanes(NARROW, lattice)):
        logs = _weighed(stays, kind, lattice, i, s, t) - max(top, LOWEST)
        sums += where(lane_numbers(NARROW, lattice) < t + 1 - s, exp_above(logs, -700.0), 0.0)
    return top + np.log(total(sums))


@step
def _lasting(
    stays: Stays, lattice: np.ndarray, oldest: np.ndarray, t: int, is_best: bool, logs: np.ndarray
) -> float:
    """Write the log weight of being in each state at step t, and return the log of their sum."""
    for i in range(len(logs)):
        top = _peak(stays, LASTS, lattice, i, oldest[i, t], t + 1, t)
        logs[i] = top if is_best else _log_sum(stays, LASTS, lattice, i, oldest[i, t], t, top)
    return log_total(logs, is_best)


@step
def _observe(
    stays: Stays, lattice: np.ndarray, oldest: np.ndarray, i: int, t: int, is_best: bool
) -> None:
    """Let a state's open stays emit step t, drop the negligible ones, and sum those that end."""
    first, regular = oldest[i, t], t + 1 - stays.regular_age
    for s in range(first, t + 1, lanes(NARROW, lattice)):
        store(load(NARROW, lattice, (OPEN, i, s)) + lattice[EMITTED, i, t], lattice, (OPEN, i, s))
    top = _peak(stays, ENDS, lattice, i, first, regular, t)
    while first < regular:
        ending = lattice[OPEN, i, first] + stays.ages[ENDS, i, stays.n_ages - 1 - t + first]
        if ending - top > NEGLIGIBLE_LOG:
            break
        first += 1
    oldest[i, t] = oldest[i, t + 1] = first
    top = max(top, _peak(stays, ENDS, lattice, i, max(first, regular), t + 1, t))
    lattice[LEAVING, i, t] = top if is_best else _log_sum(stays, ENDS, lattice, i, first, t, top)


@inline
def _arrivals(stays: Stays, lattice: np.ndarray, t: int, j: int, terms: np.ndarray) -> None:
    """The log weight of each state's stays that end with step t and lead into state j."""
    for i in range(len(terms)):
        terms[i] = lattice[LEAVING, i, t] + stays.log_trans[i, j]


@kernel
def stays_forward(
    stays: Stays,
    table: np.ndarray,
    symbols: np.ndarray,
    first: int,
    begin: int,
    end: int,
    mode: int,
    lattice: np.ndarray,
    oldest: np.ndarray,
    out: np.ndarray,
) -> float:
    """Fill the lattice's steps begin:end from the rows that start at `first`.

    It must hold the earlier open stays, and ENTERED and `oldest` at `begin`. LEAVING at the last
    step gets the stays that have lasted so far. Returns the score, or NaN if the ages ran out.
    """
    n, is_best, score, level = len(oldest), mode == VITERBI, 0.0, 0.0
    terms = scratch(lattice, n)
    for t in range(begin, end):
        at, peak = first + t - begin, LOWEST
        for i in range(n):
            if t - oldest[i, t] >= stays.n_ages:
                return np.nan
            lattice[OPEN, i, t] = lattice[ENTERED, i, t]
            peak = max(peak, table[row_at(symbols, at), i])
        if mode == PREDICT:
            _lasting(stays, lattice, oldest, t, False, view(out, at * (n + 1), n))
        score += peak + level
        for i in range(n):
            lattice[EMITTED, i, t] = (table[row_at(symbols, at), i] - peak) - level
            _observe(stays, lattice, oldest, i, t, is_best)
        level = -np.inf  # it keeps the logs near zero
        for j in range(n):
            _arrivals(stays, lattice, t, j, terms)
            lattice[ENTERED, j, t + 1] = log_total(terms, is_best)
            level = max(level, lattice[LEAVING, j, t])
        level = level if level > -np.inf else 0.0
        if mode == FILTER or t + 1 == end:
            rest = _lasting(stays, lattice, oldest, t, is_best, terms)
            for i in range(n if mode == FILTER else 0):
                out[at, i] = np.exp(terms[i] - max(rest, LOWEST))
            if t + 1 == end:
                score += rest
                for i in range(n):
                    lattice[LEAVING, i, t] = terms[i]
    return score


@step
def _beginnings(
    stays: Stays, kind: int, lattice: np.ndarray, i: int, first: int, t: int, logs: np.ndarray
) -> None:
    """logs[s - first] = log P(the stay began at s | it ends with, or reaches, step t)."""
    emitted, age = -lattice[LEAVING, i, t], np.uint64(stays.n_ages - 1 - t + first)
    for back in range(t + 1 - first):
        k = np.uint64(t - first - back)
        s = np.uint64(first) + k
        emitted += lattice[EMITTED, i, s]
        logs[k] = lattice[ENTERED, i, s] + emitted + stays.ages[kind, i, age + k]


@step
def _smooth(
    stays: Stays,
    lattice: np.ndarray,
    oldest: np.ndarray,
    n_steps: int,
    weight: float,
    logs: np.ndarray,
    out: np.ndarray,
    counts: np.ndarray,
    age_counts: np.ndarray,
) -> None:
    """Going back, share each stay's end among its beginnings, whose posteriors replace OPEN."""
    n, width, last = len(oldest), lanes(NARROW, lattice), n_steps - 1
    for i in range(n):
        logs[i] = lattice[LEAVING, i, last]
        for t in range(n_steps):
            lattice[OPEN, i, t] = 0.0
    everything = max(log_total(view(logs, 0, n), False), LOWEST)
    for t in range(last, -1, -1):
        for i in range(n):
            first, kind, leaving = (
                oldest[i, t],
                LASTS if t == last else ENDS,
                lattice[LEAVING, i, t],
            )
            ended = weight * np.exp(leaving - everything) if t == last else 0.0
            for j in range(n if t < last else 0):
                if lattice[OPEN, j, t + 1] > 0 and stays.log_trans[i, j] > -np.inf:
                    share = np.exp(leaving + stays.log_trans[i, j] - lattice[ENTERED, j, t + 1])
                    ended += lattice[OPEN, j, t + 1] * share
                    counts[i, j] += lattice[OPEN, j, t + 1] * share
            if ended > _NEGLIGIBLE * weight:
                _beginnings(stays, kind, lattice, i, first, t, logs)
                for s in range(first, t + 1, width):
                    shares = exp_above(load(NARROW, logs, s - first), -100.0) * ended
                    shares = where(lane_numbers(NARROW, lattice) < t + 1 - s, shares, 0.0)
                    accumulate(shares, lattice, (OPEN, i, s))
                    accumulate(shares, age_counts, (kind, i, stays.n_ages - 1 - t + s))
            begun = zeros(NARROW, lattice)
            for s in range(first, t + 1, width):
                begun += load_first(NARROW, lattice, (OPEN, i, s), t + 1 - s)
            out[t, i] = total(begun)
            counts[i, i] += max(out[t, i] - lattice[OPEN, i, t], 0.0)


@inline
def _choose(logs: np.ndarray, count: int, uniform: float) -> int:
    """Draw one of the first entries, or take the likeliest if the uniform number is negative."""
    if uniform < 0:
        return last_largest(view(logs, 0, count))
    accumulate_odds(view(logs, 0, count))
    return draw_outcome(view(logs, 0, (1, count)), 0, uniform)


@step
def _trace(
    stays: Stays,
    lattice: np.ndarray,
    oldest: np.ndarray,
    uniforms: np.ndarray,
    logs: np.ndarray,
    path: np.ndarray,
) -> None:
    """A path, stay by stay from the end: at random with two uniforms a step, or else the best."""
    n, t, kind = len(oldest), len(path) - 1, LASTS
    for i in range(n):
        logs[i] = lattice[LEAVING, i, t]
    while t >= 0:
        i = _choose(logs, n, uniforms[2 * t] if len(uniforms) else -1.0)
        first = oldest[i, t]
        _beginnings(stays, kind, lattice, i, first, t, logs)
        began = first + _choose(logs, t + 1 - first, uniforms[2 * t + 1] if len(uniforms) else -1.0)
        for s in range(began, t + 1):
            path[s] = i
        t, kind = began - 1, ENDS
        _arrivals(stays, lattice, max(t, 0), i, view(logs, 0, n))


@kernel
def stays_pass(
    stays: Stays,
    log_start: np.ndarray,
    table: np.ndarray,
    symbols: np.ndarray,
    bounds: np.ndarray,
    weights: np.ndarray,
    mode: int,
    scores: np.ndarray,
    out: np.ndarray,
    counts: np.ndarray,
    age_counts: np.ndarray,
    uniforms: np.ndarray,
    paths: np.ndarray,
) -> bool:
    """Do what `mode` asks for each sequence, and write the rows of `paths`, if there are any.

    SMOOTH adds to the counts of moves, with those within a stay on the diagonal, and of ages.
    Returns False if the ages ran out.
    """
    n, longest = len(log_start), 0
    for p in range(len(scores)):
        longest = max(longest, bounds[p + 1] - bounds[p])
    lattice = scratch(table, (4, n, longest + SPARE_STEPS))
    oldest, logs = scratch(paths, (n, longest + 1)), scratch(table, longest + n + SPARE_STEPS)
    for p in range(len(scores)):
        first, n_steps = bounds[p], bounds[p + 1] - bounds[p]
        for i in range(n):
            lattice[ENTERED, i, 0], oldest[i, 0] = log_start[i], 0
        scores[p] = stays_forward(
            stays, table, symbols, first, 0, n_steps, mode, lattice, oldest, out
        )
        if scores[p] != scores[p]:
            return False
        if mode == SMOOTH:
            posteriors = view(out, first * n, (n_steps, n))
            _smooth(
                stays, lattice, oldest, n_steps, weights[p], logs, posteriors, counts, age_counts
            )
        for draw in range(len(paths)):
            path = view(row_of(paths, draw), first, n_steps)
            own = view(uniforms, 2 * (draw * bounds[-1] + first), 2 * n_steps * (mode != VITERBI))
            if scores[p] > -np.inf:
                _trace(stays, lattice, oldest, own, logs, path)
    return True
