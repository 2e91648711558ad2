"""Scoring rows under fitted Gaussians: densities, posteriors or labels."""

from typing import Any

import numpy as np

from fastkernels.compiled.gaussian.densities import Components, whitening_space
from fastkernels.compiled.gaussian.gaps import (
    begin_gaps,
    gap_space,
    marginal_log_densities,
    read_with_gaps,
)
from fastkernels.compiled.gaussian.pruning import pruned_log_densities, pruning_space
from fastkernels.compiled.gaussian.scoring import goes_by_rows, score_rows, score_tile, scoring_rows
from fastkernels.compiled.gaussian.softmax import (
    best_of,
    lowest_log,
    negligible_log,
    peak_of,
    rescale,
    sum_exp,
)
from fastkernels.compiled.gaussian.tiles import new_tile, read_tile, tile_rows, write_tile
from fastkernels.compiled.jit import inline, kernel
from fastkernels.compiled.simd import (
    WIDE,
    lane_numbers,
    lanes,
    largest,
    load,
    minimum,
    store,
    store_first,
    where,
    zeros,
)
from fastkernels.compiled.simd.views import store_up_to, view
from fastkernels.compiled.vmath import exp_above, log

LOG_DENSITIES, POSTERIORS, LOG_POSTERIORS, LABELS, LIKELIHOODS = range(5)


@inline
def _sum_runs(logs: np.ndarray, n: int, run: int, n_runs: int) -> None:
    """Row i becomes the log-sum-exp of the i-th run of rows."""
    for i in range(n_runs):
        for s in range(0, n, lanes(WIDE, logs)):
            peak, mass = sum_exp(logs[i * run :], run, s, negligible_log(logs), False)
            store(peak + log(mass), logs, (i, s))


@inline
def _normalize(logs: np.ndarray, n: int, count: int, keep_logs: bool) -> None:
    for s in range(0, n, lanes(WIDE, logs)):
        peak, mass = sum_exp(logs, count, s, lowest_log(logs), not keep_logs)
        if not keep_logs:
            rescale(logs, count, s, 1.0 / mass)
            continue
        log_mass = log(mass)
        for k in range(count):  # a huge peak would swallow log_mass if they were added first
            store(load(WIDE, logs, (k, s)) - peak - log_mass, logs, (k, s))


@inline
def _over_peaks(logs: np.ndarray, n: int, count: int, peaks: np.ndarray, start: int) -> None:
    """exp(logs - their peak). The last of `peaks` follows the lowest finite exponent."""
    lowest = zeros(WIDE, logs)
    for s in range(0, n, lanes(WIDE, logs)):
        peak, is_row = peak_of(logs, count, s), lane_numbers(WIDE, logs) < n - s
        store_up_to(peak, peaks, start + s, n - s)
        for k in range(count):
            exponent = load(WIDE, logs, (k, s)) - peak
            lowest = minimum(where(is_row & (exponent > -np.inf), exponent, 0.0), lowest)
            store(exp_above(exponent, lowest_log(logs)), logs, (k, s))
    peaks[-1] = min(peaks[-1], -largest(-lowest))


@inline
def write_labels(values: np.ndarray, count: int, n: int, labels: np.ndarray, start: int) -> None:
    for s in range(0, n, lanes(WIDE, values)):
        store_first(best_of(values, count, s)[1], labels, start + s, n - s)


@inline
def write_results(
    logs: np.ndarray,
    n: int,
    run: int,
    n_runs: int,
    what: int,
    out: np.ndarray,
    labels: np.ndarray,
    peaks: np.ndarray,
    start: int,
) -> None:
    """Turn a tile of the components' log-densities into `what` is wanted."""
    if run > 1:
        _sum_runs(logs, n, run, n_runs)
    if what == LIKELIHOODS:
        _over_peaks(logs, n, n_runs, peaks, start)
    elif what != LOG_DENSITIES and what != LABELS:
        _normalize(logs, n, n_runs, what == LOG_POSTERIORS)
    if what == LABELS:
        write_labels(logs, n_runs, n, labels, start)
    else:
        write_tile(logs, n, out, start)


@kernel
def evaluate(
    X: np.ndarray,
    fields: tuple,
    run: int,
    what: int,
    out: np.ndarray,
    labels: np.ndarray,
    peaks: np.ndarray,
    gap_factors: Any,
    leading: Any,
) -> int:
    """Score rows under mixtures of `run` neighbouring components. Returns the number scored.

    That is fewer than all if a value is infinite, or NaN with no `gap_factors` (see `gaps`).
    A run of 1 scores each component. LABELS fills `labels`; the rest fill rows × mixtures `out`.
    LIKELIHOODS are divided by the largest in their row, whose log goes to `peaks`.
    `leading` (see `pruning`) suits the labels or the density of one mixture, and is else None.
    `fields` are those of `Components`: Numba takes a microsecond longer over a named tuple.
    """
    components = Components(*fields)
    (count, d), (n_groups, group_size) = components.means.shape, components.log_norms.shape
    n_runs, n_rows = count // run, scoring_rows(X, components) if leading is None else tile_rows(X)
    by_rows = gap_factors is None and leading is None and goes_by_rows(X, components)
    tile, logs = new_tile(X, 0 if by_rows else d, n_rows), new_tile(X, count, n_rows)
    whitening, gaps = whitening_space(X, components, by_rows), gap_space(X, gap_factors)
    if gap_factors is not None:
        begin_gaps(gaps, components.means, gap_factors)
    start, pruning = 0, pruning_space(X, leading)
    while start < len(X):
        n = min(n_rows, len(X) - start)
        upcoming = view(X, (start + n) * d, 0)
        if gap_factors is not None:
            n = read_with_gaps(X, start, n, tile, 0, count, gaps, gap_factors)
            if not n:
                break
            for group in range(n_groups):
                own = logs[group * group_size :]
                marginal_log_densities(
                    tile, n, components, group, whitening, own, upcoming, gaps, gap_factors
                )
        elif by_rows:
            if not score_rows(view(X, start * d, (n, d)), components, whitening, logs):
                break
        elif not read_tile(X, start, n, tile):
            break
        elif leading is None:
            score_tile(tile, n, components, whitening, logs, upcoming)
        else:
            rows = view(X, start * d, (n, d))
            pruned_log_densities(rows, tile, components, leading, 0, whitening, pruning, logs)
        write_results(logs, n, run, n_runs, what, out, labels, peaks, start)
        start += n
    return start
