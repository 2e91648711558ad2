"""The gamma function's relatives, by Stirling's series at z + 8. Most take vectors or numbers."""

import math
from typing import Any

from fastkernels.compiled.jit import inline, step
from fastkernels.compiled.simd import Vector
from fastkernels.compiled.vmath import log

SHIFT = 8


@inline
def log1p(x: Vector) -> Vector:
    rounded = x + 1.0
    return log(rounded) + (x - (rounded - 1.0)) / rounded


@inline
def rising_product(z: Any) -> Any:
    """Γ(z + 8) / Γ(z)"""
    pairs = z * (z + 7.0)
    return pairs * (pairs + 6.0) * ((pairs + 10.0) * (pairs + 12.0))


@inline
def stirling_remainder(z: Any) -> Any:
    """ln Γ(z) - (z - ½) ln z + z - ½ ln 2π, for z ≥ 8."""
    y = 1.0 / z
    s = y * y
    return y * (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * (1 / 1680 - s * (1 / 1188)))))


@inline
def digamma_remainders(z: Any) -> tuple[Any, Any]:
    """ψ(z) - ln(z + 8) and its derivative. Their differences keep digits that ψ's own lose."""
    product, slope, curvature = z * (z + 1.0), z + z + 1.0, z * 0.0 + 2.0
    for j in range(2, SHIFT):  # Σ 1 / (z + j) is the slope of ln Π (z + j)
        factor = z + j
        curvature = curvature * factor + slope + slope
        product, slope = product * factor, slope * factor + product
    y, inverse = 1.0 / (z + SHIFT), 1.0 / product
    s, harmonic = y * y, slope * inverse
    first = y * 0.5 + s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s * (1 / 132)))))
    second = s * (0.5 + y * (1 / 6 - s * (1 / 30 - s * (1 / 42 - s * (1 / 30 - s * (5 / 66))))))
    return -first - harmonic, second + harmonic * harmonic - curvature * inverse


@step
def digammas(z: float) -> tuple[float, float]:
    """ψ(z) and ψ′(z)"""
    first, second = digamma_remainders(z)
    return first + math.log(z + SHIFT), second + 1 / (z + SHIFT)


@step
def step_on_inverse(r: float, slope: float, curvature: float, offset: float) -> float:
    """A better 1 / r, from a log-likelihood's derivatives by r.

    It is Newton's method with -a ln u - b / u for a parabola, where u = 1 / r + offset (after
    Minka 2002). That is the likelihood of a variance, which these parameters resemble.
    """
    u, by_u = 1 / r + offset, -r * r * slope
    a = -2 * by_u - u * r * r * r * (r * curvature + 2 * slope)
    ratio = 1 + by_u / a if a > 0 else 2.0 if by_u > 0 else 0.5
    return u * min(max(ratio, 0.5), 2.0) - offset
