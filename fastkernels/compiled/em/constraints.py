"""Covariances Σ = λ D A Dᵀ whose volumes λ, shapes A or axes D are equal across a group.

These are the models of Celeux and Govaert (1995). Given each component's own estimate S and mass n,
they minimise Σ n (log det Σ + trace Σ⁻¹ S). One alternation serves them all: the best variances
along the present axes, and then Jacobi rotations that improve the axes.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkernels.compiled.gaussian.factors import CHANGED
from fastkernels.compiled.gaussian.tiles import round_up
from fastkernels.compiled.jit import inline, kernel, step
from fastkernels.compiled.simd import (
    NARROW,
    fma,
    lanes,
    load,
    load_first,
    scratch,
    store,
    store_first,
    total,
    zeros,
)

_SETTLED = 1e-8  # a relative change in every variance
# Common axes with varying shapes converge slowly, and the next M-step will move them anyway. So
# from a warm start, they stop at this share of the change that their first sweep made.
_NEARLY_SETTLED = 0.05
_ROUNDING = 1e-4  # a smaller change that no longer shrinks is only noise
_RIDGE = 1e-10  # of a matrix's diagonal, so that no variance along an axis is mere rounding
_REFITS = 5  # of volumes and a common shape, which each depend on the other
_TIE_BREAK = 1 + 1e-10  # axes with equal variances would otherwise never turn
_MOST_SWEEPS, _FEWEST_SWEEPS, _MOST_WORK = 1000, 10, 2e9


class Constraint(NamedTuple):
    """What the covariances of a group have in common, and where the last M-step left off."""

    equal_volumes: bool
    equal_shapes: bool
    axes: np.ndarray  # Dᵀ, for each group or each component
    is_warm: np.ndarray  # for each group: whether its axes come from an M-step
    masses: np.ndarray  # groups × components; positive


@step
def _product(A: np.ndarray, B: np.ndarray, out: np.ndarray) -> None:
    """out = A B, for d × d matrices whose rows may be padded."""
    d = len(A)
    for i in range(np.uintp(d)):
        for j in range(0, d, lanes(NARROW, A)):
            row = zeros(NARROW, A)
            for m in range(np.uintp(d)):
                row = fma(A[i, m], load_first(NARROW, B, (m, j), d - j), row)
            store_first(row, out, (i, j), d - j)


@inline
def _turn(stack: np.ndarray, k: int, i: int, j: int, cosine: float, sine: float) -> None:
    """Rows i and j of one matrix."""
    for m in range(0, stack.shape[2], lanes(NARROW, stack)):
        x, y = load(NARROW, stack, (k, i, m)), load(NARROW, stack, (k, j, m))
        store(fma(cosine, x, sine * y), stack, (k, i, m))
        store(fma(cosine, y, -sine * x), stack, (k, j, m))


@step
def _sweep(axes: np.ndarray, images: np.ndarray, costs: np.ndarray) -> None:
    """Turn each pair of axes u so as to minimise Σ cost × uᵀS u. `images` are the rows uᵀS."""
    (n_sets, d, padded), sharing = axes.shape, len(images) // len(axes)
    for i in range(d):
        for j in range(i + 1, d):
            for own in range(n_sets):
                first, difference = own * sharing, zeros(NARROW, axes)
                cross = difference
                for k in range(first, first + sharing):
                    cost = costs[k, i] - _TIE_BREAK * costs[k, j]
                    for m in range(0, padded, lanes(NARROW, axes)):
                        u, v = load(NARROW, axes, (own, i, m)), load(NARROW, axes, (own, j, m))
                        uS, vS = load(NARROW, images, (k, i, m)), load(NARROW, images, (k, j, m))
                        difference = fma(cost, uS * u - vS * v, difference)
                        cross = fma(cost, uS * v, cross)
                a, b = total(difference) / 2, total(cross)  # the sum is a cos 2θ + b sin 2θ + c
                size = abs(a) + abs(b)
                if not 0 < size < np.inf:
                    continue
                x, y = abs(a) / size, -b / size
                x += math.sqrt(x * x + y * y)
                scale = 1 / math.sqrt(x * x + y * y)
                cosine, sine = (x * scale, y * scale) if a <= 0 else (y * scale, x * scale)
                _turn(axes, own, i, j, cosine, sine)
                for k in range(first, first + sharing):
                    _turn(images, k, i, j, cosine, sine)


@step
def _lift(S: np.ndarray, floor: np.ndarray, ridge: float) -> None:
    """Make S positive. What has collapsed stays under the floor, for `factorize` to find."""
    for i in range(len(floor)):
        row, scale = (i, 1 + ridge) if len(S) > 1 else (0, 1.0)
        S[row, i] = max(S[row, i] * scale, floor[i] / 2)


@step
def _read_variances(axes: np.ndarray, images: np.ndarray, seen: np.ndarray) -> None:
    """uᵀS u along each axis. Rounding, or a jump that overshoots, may have made it negative."""
    count, d = seen.shape
    for k in range(count):
        own = k * len(axes) // count
        for i in range(d):
            variance = images[k, 0, i]
            if images.shape[1] > 1:
                terms = zeros(NARROW, axes)
                for m in range(0, d, lanes(NARROW, axes)):
                    u = load(NARROW, axes, (own, i, m))
                    terms = fma(u, load(NARROW, images, (k, i, m)), terms)
                variance = total(terms)
            seen[k, i] = abs(variance)


@step
def _fit_variances(
    constraint: Constraint,
    masses: np.ndarray,
    seen: np.ndarray,
    volumes: np.ndarray,
    fitted: np.ndarray,
) -> float:
    """Improve `fitted` (λ A) for the variances `seen` on the axes. Returns the largest change."""
    (count, d), mass, volume, change = seen.shape, 0.0, 0.0, 0.0
    for k in range(count):
        mass += masses[k]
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
            shape += masses[k] / mass * seen[k, j] / volumes[k]
        for k in range(count):
            variance = seen[k, j]
            if constraint.equal_shapes:
                variance = volumes[k] * shape
            elif constraint.equal_volumes:
                variance *= volume / mass / volumes[k]
            change, fitted[k, j] = max(change, abs(fitted[k, j] / variance - 1)), variance
    return change


@step
def _copy(source: np.ndarray, target: np.ndarray, width: int) -> None:
    """The first columns of each matrix."""
    for k in range(len(source)):
        for i in range(source.shape[1]):
            for j in range(0, width, lanes(NARROW, source)):
                row = load_first(NARROW, source, (k, i, j), width - j)
                store_first(row, target, (k, i, j), width - j)


@step
def _compose(variances: np.ndarray, axes: np.ndarray, work: np.ndarray, out: np.ndarray) -> None:
    """out = D diag(variances) Dᵀ, as the square of a root so that it is exactly symmetric."""
    for i in range(len(variances)):
        out[0, i], deviation = variances[i], math.sqrt(variances[i])
        for j in range(len(out) if len(out) > 1 else 0):
            work[0, j, i] = work[1, i, j] = deviation * axes[i, j]
    if len(out) > 1:
        _product(work[0], work[1], out)


@kernel
def constrain(
    constraint: Constraint,
    floor: np.ndarray,
    relative_floor: float,
    covariances: np.ndarray,
    states: np.ndarray,
    only_axes: bool,
) -> None:
    """Replace the covariances of each group that has changed by the likeliest allowed ones.

    With `only_axes` they are left as they are, and the axes are found in them again.
    """
    (n_groups, count), (p, d) = constraint.masses.shape, covariances.shape[1:]
    n_sets, padded = len(constraint.axes) // n_groups, round_up(d, lanes(NARROW, covariances))
    room, tables = scratch(floor, (n_sets + count + 2, p, padded)), scratch(floor, (3, count, d))
    axes, images, work = room[:n_sets], room[n_sets:-2], room[-2:]
    seen, fitted, costs, volumes = tables[0], tables[1], tables[2], scratch(floor, count)
    most_sweeps = min(_MOST_SWEEPS, _FEWEST_SWEEPS + int(_MOST_WORK / (count * p * p * d)))
    refits = constraint.equal_shapes and not constraint.equal_volumes and p > 1
    for group in range(n_groups):
        first, masses, is_changed = group * count, constraint.masses[group], False
        for k in range(count):
            is_changed |= states[first + k] == CHANGED
        if not is_changed:
            continue
        stack, kept_axes = covariances[first : first + count], constraint.axes[group * n_sets :]
        _copy(kept_axes[:n_sets], axes, p)
        _copy(stack, images, d)
        for k in range(count):
            fitted[k, 0] = 0.0
            _lift(images[k], floor, max(_RIDGE, relative_floor))
            if p > 1:
                _copy(images[k : k + 1], work, d)
                _product(axes[k * n_sets // count], work[0], images[k])

        is_slow, enough, change = n_sets < count and not constraint.equal_shapes, _SETTLED, 1.0
        for n_sweeps in range(most_sweeps + 1):
            _read_variances(axes, images, seen)
            before, change = change, _fit_variances(constraint, masses, seen, volumes, fitted)
            for _ in range(_REFITS if refits else 0):  # which cost far less than a sweep
                change = max(change, _fit_variances(constraint, masses, seen, volumes, fitted))
            if n_sweeps == 1 and is_slow and constraint.is_warm[group]:
                enough = max(enough, _NEARLY_SETTLED * change)
            if not change > enough or before <= change < _ROUNDING or n_sweeps == most_sweeps:
                break
            if p > 1:
                for k in range(count):
                    for i in range(d):  # a component's own axes are eigenvectors, longest first
                        costs[k, i] = masses[k] / fitted[k, i] if n_sets < count else i
                _sweep(axes, images, costs)

        _copy(axes, kept_axes, p)
        constraint.is_warm[group] = True
        for k in range(0 if only_axes else count):
            _compose(fitted[k], axes[k * n_sets // count], work, stack[k])
            states[first + k] = CHANGED
