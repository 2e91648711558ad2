"""Pseudo-residuals: where each value falls in its forecast distribution, as a normal quantile."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from fastkernels.distributions.base import Distribution
from fastkernels.engine.blocks import split_rows
from fastkernels.engine.checks import random_generator
from fastkernels.engine.memory import check_memory
from fastkernels.engine.rows import row_major

_SMALLEST_TAIL = 2.0**-53  # that 1 - tail can hold


def pseudo_residuals(
    family: Distribution, X: Any, weights: np.ndarray, random_state: Any
) -> np.ndarray:
    """Rows × columns, given the components' probabilities before each row is seen."""
    check_memory(8 * len(X) * family.n_features, "The result")
    levels = random_generator(random_state).random((len(X), family.n_features))
    for rows in split_rows(len(X), 0, 32 * family.n_components * family.n_features):
        below, at_most = (
            np.einsum("rk,rkd->rd", weights[rows], chances)
            for chances in family.cdf(row_major(X[rows], np.float64))
        )
        # A value with a mass of its own covers a range of levels, and gets a random one of them.
        levels[rows] = below + levels[rows] * (at_most - below)
    return ndtri(levels.clip(_SMALLEST_TAIL, 1 - _SMALLEST_TAIL, out=levels), out=levels)
