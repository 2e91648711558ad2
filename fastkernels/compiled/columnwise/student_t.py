"""Student's t, and the normal distribution that is its limit.

Their sums are taken about each component's own location, which keeps digits on distant clusters.
"""

import math

import numpy as np

from fastkernels.compiled.columnwise.layout import PRESENT, VALUE, Bounds, bounded
from fastkernels.compiled.columnwise.special import digammas, step_on_inverse
from fastkernels.compiled.jit import step
from fastkernels.compiled.simd import NARROW, accumulate, lanes, load, total, zeros
from fastkernels.compiled.vmath import log

LOCATION, SCALE, DOF = range(3)
MEAN, VARIANCE = range(2)


@step
def normal_coefficients(values: np.ndarray) -> tuple[float, float, float, float]:
    variance = values[VARIANCE]
    return -math.log(2 * math.pi * variance) / 2, values[MEAN], 1 / math.sqrt(2 * variance), 0.0


@step
def student_coefficients(values: np.ndarray) -> tuple[float, float, float, float]:
    power, width = (values[DOF] + 1) / 2, values[SCALE] * math.sqrt(values[DOF])
    constant = math.lgamma(power) - math.lgamma(power - 0.5) - math.log(width * math.sqrt(math.pi))
    return constant, values[LOCATION], 1 / width, power


@step
def add_bell_logs(
    terms: np.ndarray, count: int, coefficients: np.ndarray, logs: np.ndarray
) -> None:
    """Add c - power × ln(1 + z²), or c - z² if there is no power."""
    constant, location, scale, power = (
        coefficients[0],
        coefficients[1],
        coefficients[2],
        coefficients[3],
    )
    for t in range(0, count, lanes(NARROW, terms)):
        present = load(NARROW, terms, (PRESENT, t))
        z = (load(NARROW, terms, (VALUE, t)) - location) * scale * present
        fall = log(z * z + 1.0) * power if power else z * z
        accumulate(present * constant - fall, logs, t)


@step
def add_normal_sums(
    terms: np.ndarray, count: int, values: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> None:
    n = first = second = zeros(NARROW, terms)
    for t in range(0, count, lanes(NARROW, terms)):
        weight = load(NARROW, weights, t) * load(NARROW, terms, (PRESENT, t))
        offset = load(NARROW, terms, (VALUE, t)) - values[MEAN]
        n, first, second = n + weight, first + weight * offset, second + weight * offset * offset
    for slot, vector in enumerate((n, first, second)):
        sums[slot] += total(vector)


@step
def update_normal(values: np.ndarray, bounds: Bounds, sums: np.ndarray) -> None:
    first, second = sums[1] / sums[0], sums[2] / sums[0]
    mean = bounded(values[MEAN] + first, bounds, MEAN)
    shift, values[MEAN] = mean - values[MEAN], mean
    values[VARIANCE] = bounded(second - shift * (2 * first - shift), bounds, VARIANCE)


@step
def add_student_sums(
    terms: np.ndarray, count: int, values: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> None:
    """Of 1, z / (1 + z²), q = z² / (1 + z²), q² and ln(1 + z²), with z in units of scale × √ν."""
    location, scale = values[LOCATION], 1 / (values[SCALE] * math.sqrt(values[DOF]))
    n = pulls = qs = squares = logs = zeros(NARROW, terms)
    for t in range(0, count, lanes(NARROW, terms)):
        weight = load(NARROW, weights, t) * load(NARROW, terms, (PRESENT, t))
        z = (load(NARROW, terms, (VALUE, t)) - location) * scale
        pull = z / (z * z + 1.0)
        q = pull * z
        n, pulls, qs = n + weight, pulls + weight * pull, qs + weight * q
        squares, logs = squares + weight * q * q, logs + weight * log(z * z + 1.0)
    for slot, vector in enumerate((n, pulls, qs, squares, logs)):
        sums[slot] += total(vector)


@step
def update_student(values: np.ndarray, bounds: Bounds, sums: np.ndarray) -> None:
    """The quicker EM of Kent, Tyler and Vardi (1994), and a Newton step on ν's own likelihood."""
    n, dof, width = sums[0], values[DOF], values[SCALE] * math.sqrt(values[DOF])
    pull, q, square, mean_log = sums[1] / n, sums[2] / n, sums[3] / n, sums[4] / n
    weight = max(1 - q, 1e-15)
    location = bounded(values[LOCATION] + width * pull / weight, bounds, LOCATION)
    shift, values[LOCATION] = (location - values[LOCATION]) / width, location
    variance = max((q - 2 * shift * pull) / weight + shift * shift, 0.0)
    values[SCALE] = bounded(width * math.sqrt(variance), bounds, SCALE)

    upper, lower = digammas((dof + 1) / 2), digammas(dof / 2)
    slope = (upper[0] - lower[0] - mean_log + q + (q - 1) / dof) / 2
    curvature = (upper[1] - lower[1]) / 4 + (1 - 2 * q + (dof + 1) * square) / (2 * dof * dof)
    values[DOF] = bounded(1 / max(step_on_inverse(dof, slope, curvature, 0.1), 1e-15), bounds, DOF)
