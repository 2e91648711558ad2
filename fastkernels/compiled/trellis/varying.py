"""The recursions under a matrix for each step, one piece at a time.

matrices[i, j, t] belongs to the move from i into j at step t, and so does its expected count in
`flows`, unless that is empty. The other arguments are those of `pieces`.
"""

import numpy as np

from fastkernels.compiled.jit import inline, kernel, step
from fastkernels.compiled.simd import scratch
from fastkernels.compiled.simd.views import row_of
from fastkernels.compiled.trellis.choices import LOWEST, last_largest, log_total
from fastkernels.compiled.trellis.pieces import (
    FILTER,
    PREDICT,
    SMOOTH,
    VITERBI,
    longest_to_do,
    row_at,
    steps_to_do,
)

# While predictions stay above this, whatever underflowed is far below rounding.
_TRUSTED = 1e-100


@kernel
def varying_pass(
    name: tuple,
    matrices: np.ndarray,
    flows: np.ndarray,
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
) -> bool:
    """On probabilities. `name` has a member for each state, to unroll the loops, or is empty."""
    n, wrap = np.uint64(len(name) if len(name) else len(matrices)), -1 if mode == SMOOTH else 1
    kept = longest_to_do(firsts, lasts, scores) + 1 if mode == SMOOTH else 2
    predicted, row = scratch(table, (kept, len(matrices))), scratch(table, len(matrices))
    for p in range(len(scores)):
        first, n_steps = firsts[p], steps_to_do(firsts, lasts, scores, p)
        if not n_steps:
            continue
        is_cut, lowest, score, product = len(finals) > 0 and finals[p, 0] >= 0, 1.0, 0.0, 1.0
        for j in range(n):
            entry = entries[min(p, len(entries) - 1), j]
            predicted[0, j] = np.exp(entry)
            lowest = min(lowest, predicted[0, j]) if entry > -np.inf else lowest
        for t in range(n_steps):
            now, later, mass = np.uint64(t & wrap), np.uint64((t + 1) & wrap), 0.0
            for i in range(n):
                row[i] = predicted[now, i] * table[np.uint64(row_at(symbols, first + t)), i]
                mass += row[i]
            scale, product, lowest = 1 / mass, product * mass, min(lowest, mass)
            if not _TRUSTED < product < 1 / _TRUSTED:  # one log serves many steps
                score, product = score + np.log(product), 1.0
            if len(out):
                for i in range(n):
                    out[np.uint64(first + t), i] = row[i] * scale
            if t + 1 < n_steps or is_cut or len(exits):
                for j in range(n):
                    arriving = 0.0
                    for i in range(n):
                        arriving += row[i] * matrices[i, j, np.uint64(first + t + 1)]
                    predicted[later, j], lowest = arriving * scale, min(lowest, arriving * scale)
            if not lowest > _TRUSTED:
                break
        if not lowest > _TRUSTED:
            continue
        scores[p] = score + np.log(product)
        for j in range(len(matrices) if len(exits) else 0):
            exits[p, j] = np.log(predicted[n_steps & wrap, j])

        for t in range(n_steps - 1 if mode == SMOOTH else -1, -1, -1):
            now, later = np.uint64(first + t), np.uint64(first + t + 1)
            if t + 1 == n_steps and not is_cut:
                for i in range(len(matrices) if len(finals) else 0):
                    out[now, i] *= -finals[p, 0]
                continue
            for j in range(n):
                posterior = out[later, j] if t + 1 < n_steps else finals[p, j]
                row[j] = posterior * (1 / predicted[np.uint64(t + 1), j])
            for i in range(n):
                belief, leaving = out[now, i], 0.0
                for j in range(n):
                    flow = belief * matrices[i, j, later] * row[j]
                    leaving += flow
                    if len(flows):
                        flows[i, j, later] = flow
                out[now, i] = leaving
    return not longest_to_do(firsts, lasts, scores)


@inline
def _arrivals(
    log_matrices: np.ndarray, at: int, j: int, logs: np.ndarray, terms: np.ndarray
) -> None:
    """The log weight of each way into state j at step `at`, from the logs of the step before."""
    for i in range(np.uint64(len(terms))):
        terms[i] = logs[i] + log_matrices[i, np.uint64(j), np.uint64(at)]


@step
def _log_forward(
    log_matrices: np.ndarray,
    table: np.ndarray,
    row: int,
    at: int,
    is_best: bool,
    predicted: np.ndarray,
    belief: np.ndarray,
    later: np.ndarray,
    terms: np.ndarray,
) -> float:
    """From a step's log prediction to its log belief and the next prediction. Returns its score."""
    peak = LOWEST  # it comes off first, so that a huge log cannot round the prediction away
    for i in range(len(belief)):
        peak = max(peak, table[row, i] if predicted[i] > -np.inf else LOWEST)
    for i in range(len(belief)):
        belief[i] = predicted[i] + min(table[row, i] - peak, 0.0)
    rest = log_total(belief, is_best)
    for i in range(len(belief)):
        belief[i] -= max(rest, LOWEST)
    for j in range(len(belief)):
        _arrivals(log_matrices, at + 1, j, belief, terms)
        later[j] = log_total(terms, is_best)
    return peak + rest


@kernel
def varying_log_pass(
    log_matrices: np.ndarray,
    flows: np.ndarray,
    path: np.ndarray,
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
) -> None:
    """In logs, which is right for any model. VITERBI writes `path`, and its finals are a column."""
    n, wrap = len(log_matrices), -1 if mode in (SMOOTH, VITERBI) else 1
    kept = longest_to_do(firsts, lasts, scores) + 1 if wrap < 0 else 2
    predicted, beliefs = scratch(table, (kept, n)), scratch(table, (kept, n))
    terms = scratch(table, n)
    for p in range(len(scores)):
        first, n_steps, score = firsts[p], steps_to_do(firsts, lasts, scores, p), 0.0
        if not n_steps:
            continue
        for j in range(n):
            predicted[0, j] = entries[min(p, len(entries) - 1), j]
        for t in range(n_steps):
            now, belief = row_of(predicted, t & wrap), row_of(beliefs, t & wrap)
            rise = _log_forward(
                log_matrices, table, row_at(symbols, first + t), first + t, mode == VITERBI,
                now, belief, row_of(predicted, (t + 1) & wrap), terms,
            )  # fmt: skip
            score += rise
            for i in range(n if mode in (FILTER, PREDICT) else 0):
                out[first + t, i] = np.exp(belief[i]) if mode == FILTER else now[i]
            if mode == PREDICT:
                out[first + t, n] = rise
        scores[p] = score
        for j in range(n if len(exits) else 0):
            exits[p, j] = predicted[n_steps & wrap, j]

        final = finals[p, 0] if len(finals) else -1.0
        for t in range(n_steps - 1 if wrap < 0 else -1, -1, -1):
            now, belief, is_inner = first + t, row_of(beliefs, t), t + 1 < n_steps
            if mode == VITERBI and (is_inner or final >= 0):
                _arrivals(
                    log_matrices, now + 1, path[now + 1] if is_inner else int(final), belief, terms
                )
                path[now] = last_largest(terms)
            elif mode == VITERBI:  # ties go to the lowest last state
                for i in range(n):
                    terms[i] = belief[n - 1 - i]
                path[now] = n - 1 - last_largest(terms)
            else:
                for i in range(n):
                    out[now, i] = 0.0 if is_inner or final >= 0 else -final * np.exp(belief[i])
                for j in range(n if is_inner or final >= 0 else 0):
                    posterior = out[now + 1, j] if is_inner else finals[p, j]
                    _arrivals(log_matrices, now + 1, j, belief, terms)
                    for i in range(n):
                        flow = posterior * np.exp(terms[i] - max(predicted[t + 1, j], LOWEST))
                        out[now, i] += flow
                        if len(flows):
                            flows[i, j, now + 1] = flow
