"""From moments to parameters, and from covariances to the factors that densities need."""

import math

import numpy as np

from fastkernels.kernels.gaussian.sums import Sums
from fastkernels.kernels.jit import inline, kernel, step
from fastkernels.kernels.simd import (
    NARROW,
    WIDE,
    any_lane,
    fma,
    lanes,
    load_first,
    scratch,
    total,
    zeros,
)

# The state of a covariance.
SOUND, CHANGED, FLOORED, TO_FLOOR, SINGULAR = range(5)
DEAD_WEIGHT = 1e-30  # positive in float32 too, so that a component with no data can come back
HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


@kernel
def m_step(
    sums: Sums,
    centres: np.ndarray,
    ridge: float,
    weights: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
    states: np.ndarray,
) -> None:
    """Set the most likely parameters in place. A component or group with no data keeps its own.

    Neighbouring components pool their scatter when there are fewer covariances than means.
    """
    counts, first, second = sums
    (n_groups, count), d = weights.shape, means.shape[1]
    for group in range(n_groups):
        mass = 0.0
        for k in range(count):
            mass += counts[group * count + k]
        for k in range(count if mass > 0 else 0):
            weights[group, k] = max(counts[group * count + k] / mass, DEAD_WEIGHT)

    sharing, p, q = len(means) // len(covariances), covariances.shape[1], covariances.shape[2]
    scatter = scratch(covariances, (p, d))
    for v in range(len(covariances)):
        mass = 0.0
        for i in range(p):
            for j in range(d):
                scatter[i, j] = second[v, i, j]
        for c in range(v * sharing, (v + 1) * sharing):
            if not counts[c] > 0:
                continue
            mass += counts[c]
            for i in range(d):
                shift = first[c, i] / counts[c]
                means[c, i] = centres[c, i] + shift
                # Move the scatter from the centre to the new mean.
                if p == 1:
                    scatter[0, i] -= shift * first[c, i]
                for j in range(i + 1 if p > 1 else 0):
                    scatter[i, j] -= shift * first[c, j]
        if mass == 0:
            continue
        states[v] = CHANGED
        if p > 1:
            for i in range(d):
                for j in range(i + 1):
                    covariances[v, i, j] = covariances[v, j, i] = scatter[i, j] / mass
                covariances[v, i, i] += ridge
        else:
            for j in range(d):  # a spherical variance is the mean of the diagonal
                variance = scatter[0, j] / mass + ridge
                if q == d:
                    covariances[v, 0, j] = variance
                else:
                    covariances[v, 0, 0] = (covariances[v, 0, 0] * j + variance) / (j + 1)


@inline
def dot(A: np.ndarray, a: int, B: np.ndarray, b: int, start: int, stop: int) -> float:
    """A[a, start:stop] · B[b, start:stop]"""
    products = zeros(NARROW, A)
    for j in range(start, stop, lanes(NARROW, A)):
        left = load_first(NARROW, A, (a, j), stop - j)
        products = fma(left, load_first(NARROW, B, (b, j), stop - j), products)
    return total(products)


@step
def inverse_cholesky(S: np.ndarray, d: int, L: np.ndarray, U: np.ndarray) -> bool:
    """For the leading d × d of each: L Lᵀ = S and U = L⁻ᵀ. False if S is not positive definite.

    The other triangles of L and U are left alone.
    """
    for j in range(d):
        pivot = S[j, j] - dot(L, j, L, j, 0, j)
        if not 0 < pivot < np.inf:
            return False
        U[j, j] = inverse = 1 / math.sqrt(pivot)
        for i in range(j, d):
            L[i, j] = (S[i, j] - dot(L, i, L, j, 0, j)) * inverse
        for i in range(j):
            U[i, j] = -dot(L, j, U, i, i, j) * inverse
    return True


@kernel
def factorize(
    covariances: np.ndarray,
    floor: np.ndarray,
    relative_floor: float,
    factors: np.ndarray,
    states: np.ndarray,
) -> int:
    """Set U, with U Uᵀ = Σ⁻¹, for each CHANGED covariance. Returns the worst state that results.

    Variances are clamped at `floor` here. A matrix is marked TO_FLOOR unless it surely lies above
    the diagonal matrix max(floor, relative_floor × its own diagonal).
    """
    p, q = covariances.shape[1:]
    L = scratch(covariances, (p, p))
    worst = SOUND
    for v in range(len(covariances)):
        if states[v] != CHANGED:
            continue
        S, U, state = covariances[v], factors[v], SOUND
        if p == 1:
            for j in range(q):
                if S[0, j] < floor[j]:
                    S[0, j], state = floor[j], max(state, FLOORED)
                if not 0 < S[0, j] < np.inf:
                    state = SINGULAR
                U[0, j] = 1 / math.sqrt(S[0, j])
        elif inverse_cholesky(S, p, L, U):
            trace = 0.0  # of F Σ⁻¹. If it is at most 1, so is every eigenvalue, and Σ ⪰ F.
            for j in range(p):
                trace += max(floor[j], relative_floor * S[j, j]) * dot(U, j, U, j, j, p)
            state = SOUND if trace <= 1 else TO_FLOOR
        else:
            state = TO_FLOOR
        states[v], worst = state, max(worst, state)
    return worst


@inline
def _is_upper(U: np.ndarray) -> bool:
    below = zeros(WIDE, U)
    for i in range(1, len(U)):
        for j in range(0, i, lanes(WIDE, U)):
            below += abs(load_first(WIDE, U, (i, j), i - j))
    return not any_lane(below != 0.0)


@kernel
def log_normalizers(weights: np.ndarray, factors: np.ndarray, d: int, out: np.ndarray) -> bool:
    """out = log weight + log det U - ½ d log 2π. False if a factor is not an upper triangle."""
    (n_groups, count), (p, q) = weights.shape, factors.shape[1:]
    sharing = n_groups * count // len(factors)
    for v in range(len(factors)):
        U, log_det, product = factors[v], 0.0, 1.0
        if not _is_upper(U):
            return False
        for j in range(q):
            product *= abs(U[min(j, p - 1), j])
            if not 1e-100 < product < 1e100 or j == q - 1:  # one log serves many factors
                log_det, product = log_det + math.log(product), 1.0
        for c in range(v * sharing, (v + 1) * sharing):
            group, k = c // count, c % count
            out[group, k] = math.log(weights[group, k]) + d * (log_det / q - HALF_LOG_TWO_PI)
    return True
