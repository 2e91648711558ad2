"""How a model of independent columns lies in arrays.

Each column has a family, and some neighbouring slots in a row for each component. Its parameters,
their bounds and its sums all use those slots.

Kernels take a tile of rows at a time, along the lanes. A column becomes `terms`: rows of numbers
that are all zero where it is missing. The log-density of an exponential family is their sum under
some coefficients, and their weighted sums are its statistics.
"""

from typing import NamedTuple

import numpy as np

from fastkernels.compiled.jit import inline

NORMAL, STUDENT_T, GAMMA, VON_MISES, POISSON, NEGATIVE_BINOMIAL, CATEGORICAL = range(7)
SLOTS = 5  # of any column but a categorical one, which has one for each symbol
N_TERMS = 4
PRESENT, VALUE = range(2)  # the first terms, until a family replaces them
NEGLIGIBLE_WEIGHT = 1e-200  # with less, a component keeps its parameters


class Columnwise(NamedTuple):
    families: np.ndarray  # one for each column
    firsts: np.ndarray  # column j has the slots firsts[j]:firsts[j + 1]
    values: np.ndarray  # components × slots


class Bounds(NamedTuple):
    """On the values, or on those of one column and component. Equal ones freeze a parameter."""

    lowest: np.ndarray
    highest: np.ndarray


@inline
def slots_of(model: Columnwise, component: int, column: int) -> tuple[int, int]:
    """Where they begin in a flattened components × slots table, and how many they are."""
    first = model.firsts[column]
    return component * model.values.shape[1] + first, model.firsts[column + 1] - first


@inline
def bounded(value: float, bounds: Bounds, slot: int) -> float:
    return min(max(value, bounds.lowest[slot]), bounds.highest[slot])
