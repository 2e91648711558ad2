"""Distributions of independent columns, side by side in the arrays that kernels train."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from fastkernels.compiled.columnwise.layout import Bounds, Columnwise
from fastkernels.compiled.em.chain import ChainInTraining
from fastkernels.compiled.em.columnwise import Training, iterate_columnwise_hmm, update_columnwise
from fastkernels.compiled.em.progress import Progress
from fastkernels.distributions.base import CompiledLoop, Distribution
from fastkernels.distributions.slots import Slots
from fastkernels.engine.em import Parameter
from fastkernels.engine.rows import row_major


def positive_first(parameters: list[Parameter]) -> list[Parameter]:
    return sorted(parameters, key=lambda parameter: not parameter.is_positive)


class Packed:
    """It reads the parts' parameters before each kernel, and writes them back in place after it."""

    def __init__(self, distribution: Distribution, parts: Sequence[Slots]) -> None:
        self.distribution, n = distribution, distribution.n_components
        bounds = np.concatenate([part.bounds.reshape(2, n, -1) for part in parts], axis=2)
        numbers = np.arange(bounds[0].size).reshape(n, -1)
        families, firsts, placed = [], [0], []
        for code, parameters, own, _ in parts:
            first, (d, width) = firsts[-1], own.shape[2:]
            families += [code] * d
            firsts += range(first + width, first + width * d + 1, width)
            for slot, parameter in enumerate(parameters):  # one of them may fill a column's slots
                stride = width * d * n // parameter.values.size
                placed.append((parameter, numbers[:, first + slot : firsts[-1] : stride]))
        placed.sort(key=lambda pair: not pair[0].is_positive)  # as `positive_first` does
        model = Columnwise(np.array(families), np.array(firsts), np.zeros(numbers.shape))
        floors = np.concatenate([part.floors for part in parts])
        places = np.concatenate([slots for _, slots in placed], axis=None)
        self.training = Training(model, Bounds(*bounds), floors, np.empty(len(places)), places)
        self._arrays = [parameter.values.reshape(-1) for parameter, _ in placed]

    @classmethod
    def of(cls, distribution: Distribution) -> Self | None:
        """None unless all its columns are independent, and of the kernels' families."""
        parts = [own for part in distribution.factors() if (own := part.slots())]
        return cls(distribution, parts) if len(parts) == len(distribution.factors()) else None

    def read(self) -> Columnwise:
        """The model, with the present parameters."""
        model, _, _, vector, places = self.training
        model.values.put(places, np.concatenate(self._arrays, out=vector))
        return model

    def _write(self) -> None:
        at = 0
        for array in self._arrays:
            array[:], at = self.training.vector[at : at + len(array)], at + len(array)
        self.distribution.project(strictly=False)  # which renews what it derives from them

    def update(self, sums: np.ndarray) -> None:
        """The M-step, from the sums under the model that was last read."""
        update_columnwise(self.training, sums)
        self._write()

    def iterate(self, loop: Callable[..., bool], data: tuple[Any, ...], progress: Progress) -> bool:
        self.read()
        goes_on = loop(*data, self.training, progress)
        self._write()
        return goes_on

    def hmm_loop(self, X: np.ndarray, chain: ChainInTraining) -> CompiledLoop:
        return partial(self.iterate, iterate_columnwise_hmm, (row_major(X, np.float64), chain))
