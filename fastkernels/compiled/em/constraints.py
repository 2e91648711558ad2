"""Covariances Σ = λ D A Dᵀ whose volumes λ, shapes A or axes D are equal across a group.

These are the models of Celeux and Govaert (1995). Given each component's own estimate S and mass n,
they minimise Σ n (log det Σ + trace Σ⁻¹ S). One alternation serves them all: the best variances
along the present axes, and then Jacobi rotations that improve the axes.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkernels.compiled.gaussian.factors import CHANGED
from fastkernels.compiled.jit import inline, kernel, step
from fastkernels.compiled.simd import NARROW, fma, lanes, load_first, scratch, store_first, zeros

_SETTLED = 1e-8  # a relative change in every variance
_NEGLIGIBLE_ANGLE = 1e-10
_TIE_BREAK = 1 + 1e-10  # axes with equal variances would otherwise never turn
_MOST_ROUNDS, _FEWEST_ROUNDS, _MOST_WORK = 1000, 10, 2e9


class Constraint(NamedTuple):
    """What the covariances of a group have in common."""

    equal_volumes: bool
    equal_shapes: bool
    axes: np.ndarray  # Dᵀ, for each group or each component. The next fit starts from them
    masses: np.ndarray  # groups × components; positive


@step
def _cross_product(A: np.ndarray, B: np.ndarray, out: np.ndarray) -> None:
    """out = AᵀB"""
    d = len(A)
    for i in range(np.uintp(d)):
        for j in range(0, d, lanes(NARROW, A)):
            row = zeros(NARROW, A)
            for m in range(np.uintp(d)):
                row = fma(A[m, i], load_first(NARROW, B, (m, j), d - j), row)
            store_first(row, out, (i, j), d - j)


@inline
def _turn_rows(A: np.ndarray, i: int, j: int, cosine: float, sine: float) -> None:
    d = A.shape[1]
    for m in range(0, d, lanes(NARROW, A)):
        x, y = load_first(NARROW, A, (i, m), d - m), load_first(NARROW, A, (j, m), d - m)
        store_first(cosine * x + sine * y, A, (i, m), d - m)
        store_first(cosine * y - sine * x, A, (j, m), d - m)


@inline
def _turn_symmetric(T: np.ndarray, i: int, j: int, cosine: float, sine: float) -> None:
    """Both its rows and its columns."""
    _turn_rows(T, i, j, cosine, sine)
    between = cosine * T[i, j] - sine * T[i, i]
    T[i, i] = cosine * T[i, i] + sine * T[i, j]
    T[j, j] = cosine * T[j, j] - sine * T[j, i]
    T[i, j] = T[j, i] = between
    for m in range(np.uintp(len(T))):
        T[m, i], T[m, j] = T[i, m], T[j, m]


@step
def _sweep(turned: np.ndarray, costs: np.ndarray, axes: np.ndarray) -> None:
    """Turn each pair of axes so as to minimise Σ costs[k, i] × turned[k, i, i]."""
    d, one = np.uintp(len(axes)), np.uintp(1)
    for i in range(d):
        for j in range(i + one, d):
            a = b = size = 0.0  # the sum varies as a cos 2θ + b sin 2θ
            for k in range(np.uintp(len(turned))):
                T, cost = turned[k], costs[k, i] - _TIE_BREAK * costs[k, j]
                a, b = a + cost * (T[i, i] - T[j, j]) / 2, b + cost * T[i, j]
                size += abs(cost * min(T[i, i], T[j, j]))
            if a <= 0 and abs(b) <= _NEGLIGIBLE_ANGLE * size:
                continue
            amplitude = math.hypot(a, b)
            if not amplitude < np.inf:
                return
            larger = math.sqrt((1 + abs(a) / amplitude) / 2)
            smaller = -b / (2 * amplitude * larger)
            cosine, sine = (larger, smaller) if a <= 0 else (smaller, larger)
            _turn_rows(axes, i, j, cosine, sine)
            for k in range(np.uintp(len(turned))):
                _turn_symmetric(turned[k], i, j, cosine, sine)


@step
def _fit_variances(
    constraint: Constraint,
    masses: np.ndarray,
    seen: np.ndarray,
    volumes: np.ndarray,
    fitted: np.ndarray,
) -> float:
    """Improve `fitted` (λ A) for the variances `seen` on the axes. Returns the largest change."""
    (count, d), total, volume, change = seen.shape, 0.0, 0.0, 0.0
    for k in range(count):
        total += masses[k]
        if constraint.equal_volumes and not constraint.equal_shapes:
            logs = 0.0
            for j in range(d):
                logs += math.log(seen[k, j])
            volumes[k] = math.exp(logs / d)
            volume += masses[k] * volumes[k]
        elif not constraint.equal_volumes and constraint.equal_shapes and fitted[k, 0] > 0:
            ratios = 0.0
            for j in range(d):
                ratios += seen[k, j] / fitted[k, j]
            volumes[k] *= ratios / d
        else:
            volumes[k] = 1.0
    for j in range(d):
        shape = 0.0
        for k in range(count):
            shape += masses[k] / total * seen[k, j] / volumes[k]
        for k in range(count):
            variance = seen[k, j]
            if constraint.equal_shapes:
                variance = volumes[k] * shape
            elif constraint.equal_volumes:
                variance *= volume / total / volumes[k]
            change, fitted[k, j] = max(change, abs(fitted[k, j] / variance - 1)), variance
    return change


@step
def _read_variances(T: np.ndarray, axes: np.ndarray, floor: np.ndarray, seen: np.ndarray) -> None:
    """They stay positive, but a collapsed one is left under the floor for `factorize` to find."""
    for i in range(np.uintp(len(seen))):
        lowest, variance = floor[i], T[0, i]
        if len(T) > 1:
            lowest, variance = 0.0, T[i, i]
            for j in range(np.uintp(len(seen))):
                lowest += axes[i, j] * axes[i, j] * floor[j]
        seen[i] = max(variance, lowest / 2)


@kernel
def constrain(
    constraint: Constraint, floor: np.ndarray, covariances: np.ndarray, states: np.ndarray
) -> None:
    """Replace the covariances of each group that has changed by the likeliest allowed ones."""
    _, _, axes, masses = constraint
    (n_groups, count), (p, d) = masses.shape, covariances.shape[1:]
    sharing = len(covariances) // len(axes)
    work, tables = scratch(covariances, (2, p, d)), scratch(covariances, (3, count, d))
    seen, fitted, costs, volumes = tables[0], tables[1], tables[2], scratch(covariances, count)
    n_rounds = min(_MOST_ROUNDS, _FEWEST_ROUNDS + int(_MOST_WORK / (count * p * p * d)))
    for group in range(n_groups):
        first, is_changed = group * count, False
        for k in range(count):
            is_changed |= states[first + k] == CHANGED
        if not is_changed:
            continue
        turned = covariances[first : first + count]  # Dᵀ S D
        for k in range(count):
            own = axes[(first + k) // sharing]
            for i in range(d):
                fitted[k, i] = 0.0
                for j in range(p if p > 1 else 0):
                    work[0, j, i] = own[i, j]
            if p > 1:
                _cross_product(turned[k], work[0], work[1])
                _cross_product(work[0], work[1], turned[k])

        for remaining in range(n_rounds, -1, -1):
            for k in range(count):
                _read_variances(turned[k], axes[(first + k) // sharing], floor, seen[k])
            change = _fit_variances(constraint, masses[group], seen, volumes, fitted)
            if not (change > _SETTLED and remaining):
                break
            for k in range(count):
                for i in range(d):  # a component's own axes are its eigenvectors, longest first
                    costs[k, i] = masses[group, k] / fitted[k, i] if sharing > 1 else i
            for k in range(0, count if p > 1 else 0, sharing):
                _sweep(turned[k : k + sharing], costs[k:], axes[(first + k) // sharing])

        for k in range(count):
            own, states[first + k] = axes[(first + k) // sharing], CHANGED
            for i in range(d):
                turned[k, 0, i] = fitted[k, i]
                for j in range(p if p > 1 else 0):
                    work[0, i, j] = math.sqrt(fitted[k, i]) * own[i, j]
            if p > 1:
                _cross_product(work[0], work[0], turned[k])
