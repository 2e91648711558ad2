"""Probabilities under a Dirichlet prior, or over a floor that keeps the unseen possible."""

from typing import Any, ClassVar, Self

import numpy as np

from fastkernels.compiled.em.probabilities import Probabilities, renormalize, update_probabilities
from fastkernels.distributions.base import Distribution
from fastkernels.engine.em import Parameter

# What training never saw is as likely as if it had been seen so often. That is about what each
# such probability costs the log-likelihood.
UNSEEN_COUNT = 0.01


def unseen_probability(n_observations: float, n_outcomes: int) -> float:
    return min(UNSEEN_COUNT / n_observations, 0.1 / n_outcomes)


def trainable(
    values: np.ndarray, prior: Any, floor: float, is_trained: bool, *, keeps_zeros: bool = False
) -> Probabilities:
    """`values` for training in place. A prior replaces the floor, and no value is raised to it."""
    values = values if values.ndim == 2 else values[None]
    pseudocounts = np.zeros(values.shape)
    if prior is not None:
        pseudocounts += np.subtract(prior, 1)
        if keeps_zeros:
            pseudocounts[values == 0] = -np.inf
    floors = np.minimum(values, floor if prior is None else 0.0)
    return Probabilities(values, pseudocounts, floors, is_trained)


class ProbabilityRows(Distribution):
    """A family in which each component is a row of `probabilities`."""

    parameters = ("probabilities",)
    ranges: ClassVar = {"probabilities": "simplex"}
    counts_suffice = True

    probabilities: Any
    prior: Any
    _floor: float  # `adapt_to` sets it

    def n_parameters(self) -> int:
        return self.probabilities.size - len(self.probabilities)

    @property
    def _table(self) -> Probabilities:
        if getattr(self, "_table_of", None) is not self.probabilities:
            self._table_of = self.probabilities
            self._trainable = trainable(self.probabilities, self.prior, self._floor, True)
            if self.frozen:
                self._trainable.pseudocounts[self.frozen["probabilities"]] = -np.inf
        return self._trainable

    def update(self, emissions: Any, statistics: np.ndarray) -> None:
        update_probabilities(self._table, statistics)

    def trained(self) -> list[Parameter]:
        return [Parameter(self._table.values, is_positive=True)]

    def project(self, strictly: bool) -> bool:
        if strictly:
            renormalize(self._table)
        return True

    def loosened(self) -> Self:
        if self.frozen or self.probabilities.all():
            return self.copy()
        evenly = 1 / self.probabilities.shape[1]
        return self.replace(probabilities=0.999 * self.probabilities + 0.001 * evenly)

    def traits(self) -> np.ndarray:
        return np.sqrt(self.probabilities)
