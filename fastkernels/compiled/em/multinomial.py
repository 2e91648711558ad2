"""Counts among categories: their log-likelihoods and statistics, and whole fits of an HMM.

Wide rows, such as counts of words, are mostly zeros, so each row's other columns are listed first.
"""

import math

import numpy as np

from fastkernels.compiled.em.chain import ChainInTraining, sum_of, update_chain
from fastkernels.compiled.em.probabilities import Probabilities, renormalize, update_probabilities
from fastkernels.compiled.em.progress import Progress, conclude_pass, is_extrapolated, wants_pass
from fastkernels.compiled.jit import inline, kernel
from fastkernels.compiled.simd import (
    NARROW,
    accumulate,
    fma,
    full,
    lanes,
    load_first,
    scratch,
    store_first,
)
from fastkernels.compiled.simd.views import flat
from fastkernels.compiled.trellis.serial import serial_workspace
from fastkernels.compiled.trellis.tables import exponentiate

_LOG_FACTORIALS = np.array([math.lgamma(n + 1) for n in range(1024)])
_INDICES = np.empty(0, np.uint64)  # for its dtype


@inline
def _log_factorial(n: float) -> float:
    return _LOG_FACTORIALS[int(n)] if n < len(_LOG_FACTORIALS) else math.lgamma(n + 1)


@inline
def _list_nonzero(X: np.ndarray, t: int, columns: np.ndarray) -> np.uint64:
    """Fill `columns` without a branch, and return how many there are: none if one is NaN."""
    count, is_missing = np.uint64(0), False
    for f in range(np.uint64(X.shape[1])):
        columns[count] = f
        count += np.uint64(X[t, f] != 0)
        is_missing |= X[t, f] != X[t, f]
    return np.uint64(0) if is_missing else count


@kernel
def multinomial_logs(X: np.ndarray, log_probabilities: np.ndarray, out: np.ndarray) -> bool:
    """out[t, i] = log p(X[t] | state i), from a features × states table.

    Returns False at a value that is not a count.
    """
    n_states, columns = out.shape[1], scratch(_INDICES, X.shape[1])
    for t in range(len(X)):
        count, trials, log_factorials = _list_nonzero(X, t, columns), 0.0, 0.0
        for j in range(count):
            x = X[t, columns[j]]
            if not (0 < x < np.inf and x == np.floor(x)):
                return False
            trials, log_factorials = trials + x, log_factorials + _log_factorial(x)
        for i in range(0, n_states, lanes(NARROW, out)):
            logs = full(NARROW, out, _log_factorial(trials) - log_factorials)
            for j in range(count):
                terms = load_first(NARROW, log_probabilities, (columns[j], i), n_states - i)
                logs = fma(X[t, columns[j]], terms, logs)
            store_first(logs, out, (t, i), n_states - i)
    return True


@kernel
def multinomial_sums(X: np.ndarray, posteriors: np.ndarray, counts: np.ndarray) -> None:
    """Set the states × features counts."""
    (n_states, n_features), width = counts.shape, lanes(NARROW, counts)
    sums = scratch(counts, (n_features, (n_states + width - 1) // width * width))
    columns = scratch(_INDICES, n_features)
    for t in range(len(X)):
        count = _list_nonzero(X, t, columns)
        for i in range(0, n_states, width):
            weights = load_first(NARROW, posteriors, (t, i), n_states - i)
            for j in range(count):
                accumulate(weights * X[t, columns[j]], sums, (columns[j], i))
    for i in range(n_states):
        for f in range(n_features):
            counts[i, f] = sums[f, i]


@kernel
def iterate_multinomial_hmm(
    X: np.ndarray, chain: ChainInTraining, emitted: Probabilities, progress: Progress
) -> bool:
    """Iterate until `progress` pauses. False if logs are needed, or X is not counts."""
    values, (n_steps, n_states), d = emitted.values, chain.posteriors.shape, X.shape[1]
    logs, table = scratch(values, (n_steps, n_states)), scratch(values, (n_steps + 1, n_states))
    peaks, counts = scratch(values, n_steps), scratch(values, (n_states, d))
    log_probabilities = scratch(values, (d, n_states))
    work, no_symbols = serial_workspace(n_states, chain.longest), chain.bounds[:0]
    while wants_pass(progress):
        if is_extrapolated(progress):
            renormalize(emitted)
        for i in range(n_states):
            for f in range(d):
                log_probabilities[f, i] = np.log(values[i, f])
        if not multinomial_logs(X, log_probabilities, logs):
            return False
        exponentiate(logs, table, peaks)
        score = update_chain(chain, table, no_symbols, work, progress) + sum_of(peaks, n_steps)
        if score == score:
            multinomial_sums(X, chain.posteriors, counts)
            update_probabilities(emitted, counts)
        elif not is_extrapolated(progress):
            return False
        progress.objectives[0] = score
        conclude_pass(progress, (flat(chain.start.values), flat(chain.moves.values), flat(values)))
    return True
