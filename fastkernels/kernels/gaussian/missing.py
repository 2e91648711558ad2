"""Rows with missing values (NaN), which are marginalised exactly. These kernels are float64.

Split a row into its observed part o and missing part m, and let Λ = Σ⁻¹. Given o, the missing
deviation is Gaussian with covariance Λₘₘ⁻¹ and mean -Λₘₘ⁻¹ Λₘₒ eₒ. The marginal density is the
density of the row filled with that mean, over the conditional density at its peak. So a row costs
d² + m³, not d³. Diagonal precisions come as components × 1 × d.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkernels.kernels.gaussian.m_step import HALF_LOG_TWO_PI, dot, inverse_cholesky
from fastkernels.kernels.gaussian.sums import Sums
from fastkernels.kernels.jit import kernel, step
from fastkernels.kernels.simd import scratch

_DEVIATION, _PULL, _WHITENED = range(3)


class Space(NamedTuple):
    gaps: np.ndarray  # the missing features of the row in hand
    vectors: np.ndarray
    block: np.ndarray  # Λₘₘ
    L: np.ndarray
    U: np.ndarray  # U Uᵀ = Λₘₘ⁻¹


@kernel
def _space(X: np.ndarray) -> Space:
    d = X.shape[1]
    squares = scratch(X, (3, d, d))
    return Space(np.empty(d, np.uintp), scratch(X, (3, d)), squares[0], squares[1], squares[2])


@step
def _find_gaps(x: np.ndarray, gaps: np.ndarray) -> int:
    m = 0
    for j in range(len(x)):
        if math.isnan(x[j]):
            gaps[m] = j
            m += 1
    return m


@step
def _condition(
    x: np.ndarray, m: int, mean: np.ndarray, precision: np.ndarray, space: Space
) -> None:
    """Leave the filled-in deviation in `space`, and for full precisions the factors of Λₘₘ."""
    gaps, vectors, block, L, U = space
    for j in range(len(x)):
        vectors[_DEVIATION, j] = 0.0 if math.isnan(x[j]) else x[j] - mean[j]
    if len(precision) == 1:
        return
    for a in range(m):
        vectors[_PULL, a] = dot(precision, np.intp(gaps[a]), vectors, _DEVIATION, 0, len(x))
        for b in range(a + 1):
            block[a, b] = precision[gaps[a], gaps[b]]
    if not inverse_cholesky(block, m, L, U):
        vectors[_PULL, 0] = np.nan
    for b in range(m):
        whitened = 0.0
        for a in range(b + 1):
            whitened += U[a, b] * vectors[_PULL, a]
        vectors[_WHITENED, b] = whitened
    for a in range(m):
        vectors[_DEVIATION, gaps[a]] = -dot(U, a, vectors, _WHITENED, a, m)


@kernel
def marginal_log_densities(
    X: np.ndarray,
    means: np.ndarray,
    precisions: np.ndarray,
    lower_factors: np.ndarray,
    log_norms: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[n, c] = the log-density of row n's observed features. `lower_factors` holds Uᵀ."""
    d, space = X.shape[1], _space(X)
    log_peaks = np.log(lower_factors[:, 0, :].copy()) if precisions.shape[1] == 1 else out
    for n in range(len(X)):
        m = _find_gaps(X[n], space.gaps)
        for c in range(len(means)):
            _condition(X[n], m, means[c], precisions[c], space)
            squares, log_peak = 0.0, -m * HALF_LOG_TWO_PI
            if precisions.shape[1] == 1:
                for j in range(d):
                    squares += space.vectors[_DEVIATION, j] ** 2 * precisions[c, 0, j]
                for a in range(m):
                    log_peak += log_peaks[c, space.gaps[a]]
            else:
                for i in range(d):
                    squares += dot(lower_factors[c], i, space.vectors, _DEVIATION, 0, i + 1) ** 2
                for a in range(m):
                    log_peak += math.log(space.L[a, a])
            out[n, c] = log_norms[c] - 0.5 * squares - log_peak


@kernel
def expected_sums(
    X: np.ndarray, weights: np.ndarray, means: np.ndarray, precisions: np.ndarray, sums: Sums
) -> None:
    """Add the moments about the means that are expected, given each row's observed features."""
    d, space = X.shape[1], _space(X)
    gaps, e = space.gaps, space.vectors[_DEVIATION]
    for n in range(len(X)):
        m = _find_gaps(X[n], gaps)
        for c in range(len(means)):
            r, second = weights[n, c], sums.second[c]
            if not r > 0:
                continue
            _condition(X[n], m, means[c], precisions[c], space)
            sums.counts[c] += r
            for j in range(d):
                sums.first[c, j] += r * e[j]
            if precisions.shape[1] == 1:
                for j in range(d):
                    second[0, j] += r * e[j] * e[j]
                for a in range(m):
                    second[0, gaps[a]] += r / precisions[c, 0, gaps[a]]
                continue
            for i in range(d):
                weighted = r * e[i]
                for j in range(i + 1):
                    second[i, j] += weighted * e[j]
            for a in range(m):
                for b in range(a + 1):
                    second[gaps[a], gaps[b]] += r * dot(space.U, a, space.U, b, a, m)


@kernel
def conditional_means(
    X: np.ndarray, weights: np.ndarray, means: np.ndarray, precisions: np.ndarray, out: np.ndarray
) -> None:
    """Where X is missing, out = Σ weight × the component's conditional mean."""
    space = _space(X)
    for n in range(len(X)):
        m = _find_gaps(X[n], space.gaps)
        for a in range(m):
            out[n, space.gaps[a]] = 0.0
        for c in range(len(means)):
            if m and weights[n, c] > 0:
                _condition(X[n], m, means[c], precisions[c], space)
                for j in space.gaps[:m]:
                    out[n, j] += weights[n, c] * (means[c, j] + space.vectors[_DEVIATION, j])
