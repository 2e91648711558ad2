"""Numbers as a reader wants them."""

import math

import numpy as np
from numpy.typing import ArrayLike


def number(value: float) -> str:
    """Three significant digits, or every digit before the point."""
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"


def duration(seconds: float) -> str:
    """0.0123 → "12.3 ms"."""
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if not seconds < 0.9995 * size:
            return f"{number(seconds / size)} {unit}"
    return f"{number(seconds * 1e9)} ns"


def times(ratio: float) -> str:
    """12.34 → "12.3×"."""
    return f"{number(ratio)}×"


def percent(share: float) -> str:
    """0.7532 → "75.3%"."""
    return f"{share:.1%}"


def megabytes(size: float) -> str:
    """12_300_000 bytes → "12.3 MB"."""
    return f"{number(size / 1e6)} MB"


def geometric_mean(ratios: ArrayLike) -> float:
    """The geometric mean of the ratios that were measured, or NaN if none was."""
    values = np.asarray(ratios, dtype=float)
    values = values[~np.isnan(values)]
    return float(np.exp(np.log(values).mean())) if values.size else math.nan
