"""The gamma distribution, with a mass at zero. Its terms are: x > 0, x, ln x and x = 0."""

import math

import numpy as np

from fastkernels.compiled.columnwise.layout import (
    NEGLIGIBLE_WEIGHT,
    PRESENT,
    VALUE,
    Bounds,
    bounded,
)
from fastkernels.compiled.columnwise.special import digammas
from fastkernels.compiled.jit import step
from fastkernels.compiled.simd import NARROW, lanes, load, store, where
from fastkernels.compiled.vmath import log

MEAN, SHAPE, ZERO_MASS = range(3)
SHAPE_OF_ONE_STEP = 12.0  # of the smallest value on a grid, spread over its rounding


@step
def gamma_terms(terms: np.ndarray, count: int) -> None:
    for t in range(0, count, lanes(NARROW, terms)):
        present, x = load(NARROW, terms, (PRESENT, t)), load(NARROW, terms, (VALUE, t))
        store(where(x > 0.0, present, 0.0), terms, (0, t))
        store(log(where(x > 0.0, x, 1.0)), terms, (2, t))
        store(where(x > 0.0, 0.0, present), terms, (3, t))


@step
def gamma_coefficients(values: np.ndarray) -> tuple[float, float, float, float]:
    shape, rate, zero_mass = values[SHAPE], values[SHAPE] / values[MEAN], values[ZERO_MASS]
    constant = shape * math.log(rate) - math.lgamma(shape) + math.log1p(-zero_mass)
    return constant, -rate, shape - 1, math.log(zero_mass)


@step
def update_gamma(values: np.ndarray, bounds: Bounds, sums: np.ndarray, floor: float) -> None:
    """`floor` is the least variance."""
    n, n_zeros = sums[0], sums[3]
    if n + n_zeros > NEGLIGIBLE_WEIGHT:
        values[ZERO_MASS] = bounded(n_zeros / (n + n_zeros), bounds, ZERO_MASS)
    if n > NEGLIGIBLE_WEIGHT:
        values[MEAN] = mean = bounded(sums[1] / n, bounds, MEAN)
        # Solve ln k - ψ(k) = gap, from Minka's (2002) start and by his steps.
        gap = max(math.log(mean) - sums[2] / n + sums[1] / n / mean - 1, 1e-12)
        shape = (3 - gap + math.sqrt((gap - 3) * (gap - 3) + 24 * gap)) / (12 * gap)
        for _ in range(3 if shape < 1e4 else 0):
            first, second = digammas(shape)
            excess = math.log(shape) - first - gap
            shape = 1 / (1 / shape + excess / (shape - shape * shape * second))
        largest = max(mean * mean / floor, SHAPE_OF_ONE_STEP)
        values[SHAPE] = bounded(min(shape, largest), bounds, SHAPE)
