"""Poisson and negative binomial counts. Their terms are 1, x and ln x!."""

import math

import numpy as np

from fastkernels.compiled.columnwise.layout import VALUE, Bounds, bounded
from fastkernels.compiled.columnwise.special import (
    SHIFT,
    digamma_remainders,
    log1p,
    rising_product,
    step_on_inverse,
    stirling_remainder,
)
from fastkernels.compiled.jit import inline, step
from fastkernels.compiled.simd import (
    NARROW,
    accumulate,
    any_lane,
    as_integers,
    gather,
    lanes,
    load,
    total,
    where,
    zeros,
)
from fastkernels.compiled.vmath import log

MEAN, DISPERSION = range(2)
LARGEST_COUNT = 2.0**52
_LOW_BITS = 2**32 - 1  # of a float from 2⁵² up, which count in ones
_NEAR_POISSON = 1e-4  # of extra variance; any nearer, and the derivatives lose their digits


@inline
def size_of(values: np.ndarray) -> float:
    """The negative binomial's r."""
    return 1 / max(values[DISPERSION], 1e-18)


@step
def add_log_rising(
    terms: np.ndarray, count: int, r: float, known: np.ndarray, logs: np.ndarray
) -> None:
    """Add ln Γ(x + r) - ln Γ(r), in a form that keeps its digits at any r, or else known[x]."""
    shifted, scale = r + SHIFT, 1 / rising_product(r)
    inverse, slope, remainder = 1 / shifted, math.log(shifted) - 1, stirling_remainder(shifted)
    for t in range(0, count, lanes(NARROW, terms)):
        x = load(NARROW, terms, (VALUE, t))
        if not any_lane(x >= len(known)):
            accumulate(gather(as_integers(x + LARGEST_COUNT) & _LOW_BITS, known, 0), logs, t)
            continue
        stirling = (x + (shifted - 0.5)) * log1p(x * inverse) + x * slope
        rest = stirling_remainder(x + shifted) - remainder - log(rising_product(x + r) * scale)
        accumulate(where(x > 0.0, stirling + rest, 0.0), logs, t)


@step
def negative_binomial_coefficients(values: np.ndarray) -> tuple[float, float, float, float]:
    mean, r = values[MEAN], size_of(values)
    return -r * math.log1p(mean / r), math.log(mean / (r + mean)), -1.0, 0.0


@inline
def _size_for_derivatives(values: np.ndarray) -> float:
    return min(size_of(values), (1 + values[MEAN]) / _NEAR_POISSON)


@step
def add_digamma_sums(
    terms: np.ndarray, count: int, values: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> None:
    """To the last two sums, add the derivatives of `add_log_rising` by r."""
    r = _size_for_derivatives(values)
    inverse, at_zero = 1 / (r + SHIFT), digamma_remainders(r)
    slopes = curvatures = zeros(NARROW, terms)
    for t in range(0, count, lanes(NARROW, terms)):
        x, weight = load(NARROW, terms, (VALUE, t)), load(NARROW, weights, t)
        (first, second), weight = digamma_remainders(x + r), where(x > 0.0, weight, 0.0)
        slopes += weight * (first - at_zero[0] + log1p(x * inverse))
        curvatures += weight * (second - at_zero[1] - x * inverse / (x + r + SHIFT))
    sums[2] += total(slopes)
    sums[3] += total(curvatures)


@step
def update_negative_binomial(values: np.ndarray, bounds: Bounds, sums: np.ndarray) -> None:
    """The best mean does not depend on r, which then takes a Newton step."""
    n, r = sums[0], _size_for_derivatives(values)
    values[MEAN] = mean = bounded(sums[1] / n, bounds, MEAN)
    excess = (mean - sums[1] / n) / (r + mean)
    slope = sums[2] / n - math.log1p(mean / r) + excess
    curvature = sums[3] / n + (mean / r - excess) / (r + mean)
    dispersion = step_on_inverse(r, slope, curvature, 1 / (1 + mean))
    values[DISPERSION] = bounded(dispersion, bounds, DISPERSION)
