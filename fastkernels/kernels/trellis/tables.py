"""Work on the table of log-likelihoods, before and after the recursions."""

import numpy as np

from fastkernels.kernels.jit import kernel
from fastkernels.kernels.simd import (
    NARROW,
    WIDE,
    full,
    lane_numbers,
    lanes,
    largest,
    load_first,
    maximum,
    minimum,
    store_first,
    total,
    where,
)
from fastkernels.kernels.trellis.windows import BEGIN, FIRST, LAST
from fastkernels.kernels.vmath import exp

_ROWS_AT_ONCE = 256


@kernel
def exponentiate(log_table: np.ndarray, table: np.ndarray, peaks: np.ndarray) -> float:
    """table = exp(log_table - peaks), then a row of ones. Returns the lowest finite exponent."""
    n_rows, n_states = log_table.shape
    lowest = full(WIDE, table, 0.0)
    for start in range(0, n_rows, _ROWS_AT_ONCE):
        stop = min(start + _ROWS_AT_ONCE, n_rows)
        for t in range(np.uint64(start), np.uint64(stop)):
            top = full(NARROW, table, -1e300)
            for i in range(0, n_states, lanes(NARROW, table)):
                values = load_first(NARROW, log_table, (t, i), n_states - i)
                top = maximum(where(lane_numbers(NARROW, table) < n_states - i, values, top), top)
            peaks[t] = largest(top)
            for i in range(0, n_states, lanes(NARROW, table)):
                values = load_first(NARROW, log_table, (t, i), n_states - i)
                store_first(values - largest(top), table, (t, i), n_states - i)
        count = (stop - start) * n_states
        for place in range(0, count, lanes(WIDE, table)):  # all the rows, end to end
            exponents = load_first(WIDE, table, (start, place), count - place)
            lowest = minimum(where(exponents > -np.inf, exponents, 0.0), lowest)
            store_first(exp(exponents), table, (start, place), count - place)
    for i in range(n_states):
        table[n_rows, i] = 1.0
    return -largest(-lowest)


@kernel
def add_peaks(windows: np.ndarray, peaks: np.ndarray, scores: np.ndarray) -> None:
    """Give each window's score back what `exponentiate` took from its steps."""
    for w in range(len(windows)):
        first, last = windows[w, FIRST] - windows[0, BEGIN], windows[w, LAST] - windows[0, BEGIN]
        taken = full(NARROW, peaks, 0.0)
        for t in range(first, last, lanes(NARROW, peaks)):
            taken += load_first(NARROW, peaks, t, last - t)
        scores[w] += total(taken)


@kernel
def tally(labels: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    """sums[labels[t]] += weights[t]."""
    n_columns = np.uint64(weights.shape[1])
    for t in range(np.uint64(len(labels))):
        label = np.uint64(labels[t])
        for i in range(n_columns):
            sums[label, i] += weights[t, i]


@kernel
def most_probable(
    posteriors: np.ndarray, ends: np.ndarray, states: np.ndarray, sums: np.ndarray
) -> None:
    """Write each row's most probable state, and add up their logs from each end to the next."""
    for part in range(len(ends)):
        score, product = 0.0, 1.0
        for t in range(np.uint64(ends[part - 1] if part else 0), np.uint64(ends[part])):
            state, top = 0, 0.0
            for i in range(posteriors.shape[1]):
                state, top = (i if posteriors[t, i] > top else state), max(top, posteriors[t, i])
            states[t], product = state, product * top
            if product < 1e-200:  # one log serves many steps
                score, product = score + np.log(product), 1.0
        sums[part] = score + np.log(product)
