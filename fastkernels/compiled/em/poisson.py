"""Poisson counts: their log-likelihoods, statistics and M-step, and whole fits of an HMM."""

import math
from typing import NamedTuple

import numpy as np

from fastkernels.compiled.em.chain import ChainInTraining, sum_of, update_chain
from fastkernels.compiled.em.progress import Progress, conclude_pass, is_extrapolated, wants_pass
from fastkernels.compiled.jit import kernel
from fastkernels.compiled.simd import (
    NARROW,
    full,
    lanes,
    load_first,
    scratch,
    store_first,
    where,
    zeros,
)
from fastkernels.compiled.simd.views import flat
from fastkernels.compiled.trellis.serial import serial_workspace
from fastkernels.compiled.trellis.tables import exponentiate

_LOG_FACTORIALS = np.array([math.lgamma(n + 1) for n in range(1024)])


class Rates(NamedTuple):
    """Rates and how they are trained. Each table is states × features."""

    values: np.ndarray
    prior: np.ndarray
    prior_weight: np.ndarray
    floor: float
    is_trained: np.ndarray  # for each state


@kernel
def poisson_logs(X: np.ndarray, rates: np.ndarray, log_rates: np.ndarray, out: np.ndarray) -> bool:
    """out[t, i] = log p(X[t] | state i), for features × states rates. NaN adds nothing.

    Returns False at a value that is not a count.
    """
    n_states = out.shape[1]
    for t in range(len(X)):
        log_factorials = 0.0
        for f in range(X.shape[1]):
            x = X[t, f]
            if x == x:
                if not (0 <= x < np.inf and x == np.floor(x)):
                    return False
                small = x < len(_LOG_FACTORIALS)
                log_factorials += _LOG_FACTORIALS[int(x)] if small else math.lgamma(x + 1)
        for i in range(0, n_states, lanes(NARROW, out)):
            logs = full(NARROW, out, -log_factorials)
            for f in range(X.shape[1]):
                count = full(NARROW, out, X[t, f])
                power = count * load_first(NARROW, log_rates, (f, i), n_states - i)
                rate = load_first(NARROW, rates, (f, i), n_states - i)
                # A rate of zero gives a count of zero for certain.
                logs += where(count > 0.0, power, 0.0) - where(count >= 0.0, rate, 0.0)
            store_first(logs, out, (t, i), n_states - i)
    return True


@kernel
def poisson_sums(X: np.ndarray, posteriors: np.ndarray, out: np.ndarray) -> None:
    """The weight (out[0]) and weighted total (out[1]) of the counts, as features × states."""
    n_states = posteriors.shape[1]
    for i in range(0, n_states, lanes(NARROW, out)):
        for f in range(X.shape[1]):
            weight = total = zeros(NARROW, out)
            for t in range(np.uint64(len(X))):
                if X[t, f] == X[t, f]:
                    weights = load_first(NARROW, posteriors, (t, i), n_states - i)
                    weight, total = weight + weights, total + weights * X[t, f]
            store_first(weight, out, (0, f, i), n_states - i)
            store_first(total, out, (1, f, i), n_states - i)


@kernel
def update_rates(rates: Rates, sums: np.ndarray) -> None:
    """As in hmmlearn, the prior is weighed against all the steps, and not a state's own."""
    for f in range(sums.shape[1]):
        n = 0.0
        for i in range(sums.shape[2]):
            n += sums[0, f, i]
        for i in range(sums.shape[2]):
            if sums[0, f, i] > 1e-290 and rates.is_trained[i]:
                total = rates.prior[i, f] + n * sums[1, f, i] / sums[0, f, i]
                rates.values[i, f] = max(total / (rates.prior_weight[i, f] + n), rates.floor)


@kernel
def iterate_poisson_hmm(
    X: np.ndarray, chain: ChainInTraining, rates: Rates, progress: Progress
) -> bool:
    """Iterate until `progress` pauses. False if logs are needed, or X is not counts."""
    values, (n_steps, n_states), d = rates.values, chain.posteriors.shape, X.shape[1]
    logs, table = scratch(X, (n_steps, n_states)), scratch(X, (n_steps + 1, n_states))
    peaks, sums, by_feature = (
        scratch(X, n_steps),
        scratch(X, (2, d, n_states)),
        scratch(X, (2, d, n_states)),
    )
    work, no_symbols = serial_workspace(n_states, chain.longest), chain.bounds[:0]
    while wants_pass(progress):
        for i in range(n_states):
            for f in range(d):
                if is_extrapolated(progress) and rates.is_trained[i]:
                    values[i, f] = max(values[i, f], rates.floor)
                by_feature[0, f, i], by_feature[1, f, i] = values[i, f], np.log(values[i, f])
        if not poisson_logs(X, by_feature[0], by_feature[1], logs):
            return False
        exponentiate(logs, table, peaks)
        score = update_chain(chain, table, no_symbols, work, progress) + sum_of(peaks, n_steps)
        if score == score:
            poisson_sums(X, chain.posteriors, sums)
            update_rates(rates, sums)
        elif not is_extrapolated(progress):
            return False
        progress.objectives[0] = score
        conclude_pass(progress, (flat(chain.start.values), flat(chain.moves.values), flat(values)))
    return True
