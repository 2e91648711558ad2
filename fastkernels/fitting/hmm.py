"""EM for a hidden Markov model: a distribution and a transition model."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastkernels.compiled.em.chain import MOST_STATES, ChainInTraining
from fastkernels.compiled.em.progress import Progress
from fastkernels.distributions.base import Distribution
from fastkernels.engine.blocks import Data
from fastkernels.engine.em import Parameter, Run
from fastkernels.engine.sequences import DataSize, Sequences
from fastkernels.fitting.stopping import negligible_gain
from fastkernels.fitting.transitions import ChainSettings, TransitionModel, Transitions
from fastkernels.trellis.emissions import Emissions, Prepared
from fastkernels.trellis.expectation import (
    Counts,
    expect_best_paths,
    expect_known_paths,
    expect_softly,
)
from fastkernels.trellis.queries import posteriors

E_STEPS = {"baum-welch": expect_softly, "viterbi": expect_best_paths}
# A compiled loop holds tables of all the steps, and runs on one thread.
_MOST_COMPILED_VALUES = 1 << 19
_MOST_COMPILED_WORK = 3e7


class HMMTask(NamedTuple):
    """What all the runs on some sequences have in common."""

    data: Data
    size: DataSize
    chain: ChainSettings
    training: str
    implementation: str
    has_company: bool  # whether other runs can keep the other threads busy
    may_compile: bool = True

    @property
    def is_supervised(self) -> bool:
        return self.size.n_labelled == self.size.n_steps

    @property
    def unit_weight(self) -> float:
        """What stands for one step. Small weights are only relative."""
        return min(self.chain.mean_weights[1], 1.0)

    def work(self, distribution: Distribution) -> float:
        """Of one iteration."""
        return self.size.n_steps * (
            2 * distribution.row_work + 6 * distribution.n_components**2 + 150
        )

    def fits_one_call(self, distribution: Distribution) -> bool:
        """Whether a compiled loop could take whole runs on data of this size."""
        n, size = distribution.n_components, self.size
        width = n * getattr(distribution, "n_mix", 1) + size.n_features
        return (
            self.may_compile
            and (self.training, self.implementation) == ("baum-welch", "scaling")
            and not size.n_labelled
            and self.chain.model is None
            and n <= MOST_STATES
            and size.n_steps * width <= _MOST_COMPILED_VALUES
            and (self.has_company or self.work(distribution) <= _MOST_COMPILED_WORK)
        )


class HMMRun(Run):
    """It trains `distribution` in place, and copies of the chain's parameters."""

    plain_tol = 1e-2  # hmmlearn's

    def __init__(
        self,
        distribution: Distribution,
        start: np.ndarray,
        matrix: np.ndarray,
        task: HMMTask,
        model: TransitionModel | None = None,
    ) -> None:
        self.distribution, self.task, model = distribution, task, model or task.chain.model
        create = Transitions.create if model is None else model.in_training
        self.transitions: Any = create(start, matrix, task.chain, task.size)
        self._data: Any = task.data
        self._expect = expect_known_paths if task.is_supervised else E_STEPS[task.training]
        self.work = task.work(distribution)
        self._counts: tuple[np.ndarray, np.ndarray] | None = None
        is_small = isinstance(task.data, Sequences) and task.fits_one_call(distribution)
        self._loop = self._compiled_loop() if is_small else None
        self.is_compiled = self._loop is not None

    def _compiled_loop(self) -> Any:
        bounds, n = self._data.bounds, self.distribution.n_components
        longest = int(bounds[1] if len(bounds) == 2 else (bounds[1:] - bounds[:-1]).max())
        self._counts = np.zeros((1, n)), np.zeros((n, n))
        room = np.empty((self.task.size.n_steps, n))
        start, moves = self.transitions
        self._chain = ChainInTraining(start, moves, bounds, longest, room, *self._counts)
        return self.distribution.hmm_loop(self._data.X[:], self._chain)

    def iterate_compiled(self, progress: Progress) -> bool:
        self._counts = self._chain[-2:]
        return self._loop(progress)  # type: ignore[misc]

    def expect(self) -> tuple[Emissions, Counts]:
        """The E-step, and the emissions that it used."""
        emissions = self.distribution.emissions()
        model = Prepared(self.transitions.chain(self.task.implementation), emissions)
        return emissions, self._data.total(partial(self._expect, model), 0)

    def iterate(self, active: np.ndarray) -> Any:
        emissions, counts = self.expect()
        self.distribution.update(emissions, counts.emissions)
        self.transitions.update(counts)
        self._counts = counts.starts, counts.transitions
        return counts.objective

    def parameters(self) -> list[Parameter]:
        if self._expect is not expect_softly:  # a best path changes by jumps
            return []
        trained = self.transitions.trained() + self.distribution.trained()
        return sorted(trained, key=lambda parameter: not parameter.is_positive)

    def project(self, strictly: bool) -> bool:
        if strictly:
            self.transitions.project()
        return self.distribution.project(strictly)

    def n_parameters(self) -> int:
        count = self.distribution.n_parameters() + self.distribution.n_components**2 - 1
        model = self.transitions.model
        return count + (0 if model is None else model.n_parameters(self.transitions.moves.values))

    def negligible_gain(self) -> float:
        n_steps = self.task.chain.counted(self.task.size).n_steps
        return negligible_gain(self.n_parameters(), n_steps, np.float64) * self.task.unit_weight

    def log_likelihood(self) -> float:
        return float(self.objectives[0])

    def gives_up(self) -> bool:
        return self.distribution.n_collapsed > 0

    def memberships(self) -> np.ndarray:
        """The posteriors of local data, at or just after the latest E-step."""
        if self.is_compiled:
            return self._chain.posteriors
        chain = self.transitions.chain(self.task.implementation)
        return posteriors(Prepared(chain, self.distribution.emissions()), self._data)[1]

    def counts(self) -> np.ndarray:
        """The steps that the latest E-step spent in each state."""
        assert self._counts is not None
        return (self._counts[0].ravel() + self._counts[1].sum(axis=0)) / self.task.unit_weight
