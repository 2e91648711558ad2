"""The von Mises distribution. Its terms are 1, cos x and sin x."""

import math

import numpy as np

from fastkernels.compiled.columnwise.layout import PRESENT, VALUE, Bounds, bounded
from fastkernels.compiled.jit import step
from fastkernels.compiled.simd import NARROW, lanes, load, polynomial, store, where

MEAN, CONCENTRATION = range(2)
LARGEST_ANGLE = 6.3  # a whole turn, however it was rounded
_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(11))
_COSINE = tuple((-1) ** n / math.factorial(2 * n) for n in range(11))
_ASYMPTOTIC_FROM = 20.0


@step
def von_mises_terms(terms: np.ndarray, count: int) -> None:
    for t in range(0, count, lanes(NARROW, terms)):
        half = load(NARROW, terms, (VALUE, t)) * 0.5  # the series suit a quarter of a turn
        half = where(half > math.pi / 2, half - math.pi, half)
        half = where(half < -math.pi / 2, half + math.pi, half)
        sine, cosine = half * polynomial(half * half, _SINE), polynomial(half * half, _COSINE)
        store(load(NARROW, terms, (PRESENT, t)) - sine * sine * 2.0, terms, (1, t))
        store(sine * cosine * 2.0, terms, (2, t))


@step
def _bessels(kappa: float) -> tuple[float, float]:
    """ln I₀(κ), and I₁(κ) / I₀(κ), which is the expected cosine about the mean."""
    zeroth = first = term = other = 1.0
    k, is_small = 0, kappa < _ASYMPTOTIC_FROM
    while term > 1e-17 * zeroth:
        k += 1
        if is_small:
            term *= kappa * kappa / (4 * k * k)
            other = term / (k + 1)
        else:
            odd, scale = (2 * k - 1) * (2 * k - 1), 1 / (8 * k * kappa)
            term, other = term * odd * scale, other * (odd - 4) * scale
        zeroth, first = zeroth + term, first + other
    if is_small:
        return math.log(zeroth), kappa / 2 * first / zeroth
    return kappa + math.log(zeroth / math.sqrt(2 * math.pi * kappa)), first / zeroth


@step
def von_mises_coefficients(values: np.ndarray) -> tuple[float, float, float, float]:
    mean, kappa = values[MEAN], values[CONCENTRATION]
    constant = -math.log(2 * math.pi) - _bessels(kappa)[0]
    return constant, kappa * math.cos(mean), kappa * math.sin(mean), 0.0


@step
def update_von_mises(values: np.ndarray, bounds: Bounds, sums: np.ndarray) -> None:
    """The mean turns the short way and is not wrapped, so that its path can be extrapolated."""
    x, y, cosine, sine = sums[1], sums[2], math.cos(values[MEAN]), math.sin(values[MEAN])
    turn = math.atan2(y * cosine - x * sine, x * cosine + y * sine)
    values[MEAN] = mean = bounded(values[MEAN] + turn, bounds, MEAN)
    length = min(max((x * math.cos(mean) + y * math.sin(mean)) / sums[0], 0.0), 1 - 1e-15)
    # Newton's method, from the start of Banerjee and others (2005).
    kappa = length * (2 - length * length) / (1 - length * length)
    for _ in range(4 if 0 < kappa < 1e6 else 0):
        ratio = _bessels(kappa)[1]
        kappa -= (ratio - length) / (1 - ratio / kappa - ratio * ratio)
    values[CONCENTRATION] = bounded(kappa, bounds, CONCENTRATION)
