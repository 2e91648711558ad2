"""Scoring rows under fitted Gaussians: densities, posteriors or labels."""

import numpy as np

from fastkernels.kernels.gaussian.densities import Components, new_slab
from fastkernels.kernels.gaussian.scoring import score_tile, scoring_rows
from fastkernels.kernels.gaussian.softmax import (
    best_of,
    lowest_log,
    negligible_log,
    rescale,
    sum_exp,
)
from fastkernels.kernels.gaussian.tiles import new_tile, read_tile, write_tile
from fastkernels.kernels.jit import inline, kernel
from fastkernels.kernels.simd import WIDE, lanes, load, store, store_first
from fastkernels.kernels.vmath import log

LOG_DENSITIES, POSTERIORS, LOG_POSTERIORS, LABELS = range(4)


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
def write_labels(values: np.ndarray, count: int, n: int, labels: np.ndarray, start: int) -> None:
    for s in range(0, n, lanes(WIDE, values)):
        store_first(best_of(values, count, s)[1], labels, start + s, n - s)


@kernel
def evaluate(
    X: np.ndarray, fields: tuple, run: int, what: int, out: np.ndarray, labels: np.ndarray
) -> bool:
    """Score rows under mixtures of `run` neighbouring components. Returns False if X is not finite.

    A run of 1 scores each component. LABELS fills `labels`; the rest fill rows × mixtures `out`.
    `fields` are those of `Components`: Numba takes a microsecond longer over a named tuple.
    """
    components = Components(*fields)
    n_runs, n_rows = len(components.means) // run, scoring_rows(X, components)
    tile, logs = new_tile(X, X.shape[1], n_rows), new_tile(X, len(components.means), n_rows)
    slab = new_slab(X)
    for start in range(0, len(X), n_rows):
        n = min(n_rows, len(X) - start)
        if not read_tile(X, start, n, tile):
            return False
        score_tile(X, start, n, tile, components, slab, logs)
        if run > 1:
            _sum_runs(logs, n, run, n_runs)
        if what == LABELS:
            write_labels(logs, n_runs, n, labels, start)
            continue
        if what != LOG_DENSITIES:
            _normalize(logs, n, n_runs, what == LOG_POSTERIORS)
        write_tile(logs, n, out, start)
    return True
