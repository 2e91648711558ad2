"""Switching regressions: log-likelihoods, statistics, least squares, and whole fits of an HMM.

A row is d responses y and then q regressors x. Sums are of z zᵀ, for z = (x - centre, 1, residual),
so neither an offset in x nor a close fit costs digits.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkernels.compiled.em.chain import ChainInTraining, sum_of, update_chain
from fastkernels.compiled.em.progress import Progress, conclude_pass, is_extrapolated, wants_pass
from fastkernels.compiled.jit import kernel, step
from fastkernels.compiled.simd import WIDE, fma, lanes, load, scratch, total, zeros
from fastkernels.compiled.simd.views import flat
from fastkernels.compiled.trellis.serial import serial_workspace
from fastkernels.compiled.trellis.tables import exponentiate

_TILE = 128
_COLLINEAR = 1e-11  # of a regressor's sum of squares, left unexplained by the earlier ones


class Lines(NamedTuple):
    """y = intercepts[state] + slopes[state] @ x + noise."""

    intercepts: np.ndarray  # states × d
    slopes: np.ndarray  # states × d × q
    centre: np.ndarray  # q


@step
def _load_tile(X: np.ndarray, first: int, centre: np.ndarray, y: np.ndarray, z: np.ndarray) -> None:
    """Rows become columns. One with a gap, or beyond the end, is all zeros."""
    d, q = len(y), len(centre)
    for t in range(_TILE):
        is_whole = first + t < len(X)
        for j in range(d + q if is_whole else 0):
            is_whole &= X[first + t, j] == X[first + t, j]
        for f in range(d):
            y[f, t] = X[first + t, f] if is_whole else 0.0
        for j in range(q):
            z[j, t] = X[first + t, d + j] - centre[j] if is_whole else 0.0
        z[q, t] = is_whole


@step
def _fill_residuals(lines: Lines, i: int, y: np.ndarray, z: np.ndarray) -> None:
    q = len(lines.centre)
    for f in range(len(y)):
        level = lines.intercepts[i, f]
        for j in range(q):
            level += lines.slopes[i, f, j] * lines.centre[j]
        for t in range(_TILE):
            z[q + 1 + f, t] = y[f, t] - level * z[q, t]
        for j in range(q):
            slope = lines.slopes[i, f, j]
            for t in range(_TILE):
                z[q + 1 + f, t] -= slope * z[j, t]


@kernel
def regression_logs(X: np.ndarray, lines: Lines, factors: np.ndarray, out: np.ndarray) -> None:
    """out[t, i] = log p(y | x, state i), or 0 at a gap. Factors are upper, with U Uᵀ = Σ⁻¹."""
    n_states, d, q = lines.slopes.shape
    y, z = scratch(X, (d, _TILE)), scratch(X, (q + 1 + d, _TILE))
    white, logs = scratch(X, _TILE), scratch(X, _TILE)
    for first in range(0, len(X), _TILE):
        _load_tile(X, first, lines.centre, y, z)
        for i in range(n_states):
            _fill_residuals(lines, i, y, z)
            for t in range(_TILE):
                logs[t] = 0.0
            for g in range(d):
                for t in range(_TILE):
                    white[t] = 0.0
                for f in range(g + 1):
                    factor = factors[i, f, g]
                    for t in range(_TILE):
                        white[t] += factor * z[q + 1 + f, t]
                peak = math.log(factors[i, g, g] / math.sqrt(2 * math.pi))
                for t in range(_TILE):
                    logs[t] += peak * z[q, t] - white[t] * white[t] / 2
            for t in range(min(_TILE, len(X) - first)):
                out[first + t, i] = logs[t]


@kernel
def regression_sums(X: np.ndarray, weights: np.ndarray, lines: Lines, out: np.ndarray) -> None:
    """out[i] = the lower triangle of Σ weights[t, i] z zᵀ over the rows with no gap."""
    n_states, d, q = lines.slopes.shape
    y, z = scratch(X, (d, _TILE)), scratch(X, (q + 1 + d, _TILE))
    shares, sums = scratch(X, _TILE), flat(out)
    for at in range(len(sums)):
        sums[at] = 0.0
    for first in range(0, len(X), _TILE):
        _load_tile(X, first, lines.centre, y, z)
        for i in range(n_states):
            _fill_residuals(lines, i, y, z)
            for t in range(min(_TILE, len(X) - first)):
                shares[t] = weights[first + t, i]
            for a in range(len(z)):
                for b in range(a + 1):
                    products = zeros(WIDE, z)
                    for t in range(0, _TILE, lanes(WIDE, z)):
                        weighted = load(WIDE, shares, t) * load(WIDE, z, (a, t))
                        products = fma(weighted, load(WIDE, z, (b, t)), products)
                    out[i, a, b] += total(products)


@kernel
def least_squares(sums: np.ndarray, is_free: np.ndarray, lines: Lines, counts: np.ndarray) -> None:
    """Move each state's free slopes and intercept (states × q + 1) to their weighted optimum.

    Elimination leaves the new residuals' scatter in the last d rows and columns of `sums`.
    """
    n_states, d, q = lines.slopes.shape
    sizes, shifts = scratch(sums, q + 1), scratch(sums, q + 1)
    for i in range(n_states):
        S, counts[i] = sums[i], sums[i, q, q]
        for p in range(q + 1):
            sizes[p] = S[p, p]
        for p in range(q + 1):
            is_used = is_free[i, p] and S[p, p] > _COLLINEAR * sizes[p] + 1e-290
            S[p, p] = S[p, p] if is_used else np.inf
            for a in range(p + 1, q + 1 + d):
                for b in range(p + 1, a + 1):
                    S[a, b] -= S[a, p] / S[p, p] * S[b, p]
        for f in range(d):
            for p in range(q, -1, -1):
                pull = S[q + 1 + f, p]
                for a in range(p + 1, q + 1):
                    pull -= S[a, p] * shifts[a]
                shifts[p] = pull / S[p, p]
            lines.intercepts[i, f] += shifts[q]
            for j in range(q):
                lines.slopes[i, f, j] += shifts[j]
                lines.intercepts[i, f] -= shifts[j] * lines.centre[j]


@kernel
def iterate_regression_hmm(
    X: np.ndarray,
    chain: ChainInTraining,
    lines: Lines,
    is_free: np.ndarray,
    variances: np.ndarray,
    floor: float,
    progress: Progress,
) -> bool:
    """For one response, with a variance for each state or one for all. False if logs are needed."""
    (n_steps, n_states), last = chain.posteriors.shape, len(lines.centre) + 1
    logs, table = scratch(X, (n_steps, n_states)), scratch(X, (n_steps + 1, n_states))
    peaks, counts, factors = scratch(X, n_steps), scratch(X, n_states), scratch(X, (n_states, 1, 1))
    sums, sharing = scratch(X, (n_states, last + 1, last + 1)), n_states // len(variances)
    work, no_symbols = serial_workspace(n_states, chain.longest), chain.bounds[:0]
    while wants_pass(progress):
        for i in range(n_states):
            factors[i, 0, 0] = 1 / math.sqrt(max(variances[i // sharing], floor))
        regression_logs(X, lines, factors, logs)
        exponentiate(logs, table, peaks)
        score = update_chain(chain, table, no_symbols, work, progress) + sum_of(peaks, n_steps)
        if score == score:
            regression_sums(X, chain.posteriors, lines, sums)
            least_squares(sums, is_free, lines, counts)
            for v in range(len(variances)):
                scatter = count = 0.0
                for i in range(v * sharing, (v + 1) * sharing):
                    scatter, count = scatter + sums[i, last, last], count + counts[i]
                variances[v] = scatter / count if count > 1e-290 else variances[v]
        elif not is_extrapolated(progress):
            return False
        progress.objectives[0] = score
        of_chain = flat(chain.start.values), flat(chain.moves.values)
        conclude_pass(progress, (*of_chain, flat(lines.intercepts), flat(lines.slopes), variances))
    return True


@kernel
def add_earlier_steps(states: np.ndarray, slopes: np.ndarray, series: np.ndarray) -> None:
    """Turn innovations into an autoregression. `series` begins with the steps before the first."""
    d = series.shape[2]
    lags = series.shape[1] - states.shape[1]
    for s in range(len(states)):
        for t in range(lags, series.shape[1]):
            for f in range(d):
                for j in range(lags * d):
                    earlier = series[s, t - 1 - j // d, j % d]
                    series[s, t, f] += slopes[states[s, t - lags], f, j] * earlier
