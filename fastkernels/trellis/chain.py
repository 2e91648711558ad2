"""The hidden part of a model: a start vector and a transition matrix."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastkernels.compiled.trellis.dispatch import ChainKernels
from fastkernels.compiled.trellis.sampling import draw_paths
from fastkernels.engine.memory import check_memory
from fastkernels.engine.sequences import Sequences

IMPLEMENTATIONS = ("scaling", "log")


def log_of(probabilities: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def lowest_finite(logs: np.ndarray) -> float:
    lowest = logs.min()
    return float(lowest if lowest > -np.inf else logs.min(where=logs > -np.inf, initial=0.0))


class Pace(NamedTuple):
    """What plans ask of `ChainKernels`, for a chain whose kernels take one piece at a time."""

    step_work: float
    side_by_side: int = 1
    cached_piece: int = 4096
    longest_piece: int = 16384
    is_one_way: bool = False
    can_scan: bool = False


class Chain:
    """Start and transition probabilities, and their logs."""

    is_plain = True  # whether one matrix says all about its moves
    can_cut = True  # whether a vector of predictions is all that one piece hands to the next
    step_bytes = 0  # that it needs itself for each step of a block
    kernels: Any

    def __init__(
        self,
        probabilities: tuple[np.ndarray, np.ndarray],
        implementation: str,
        logs: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None:
        self.start, self.trans = probabilities
        self.n_states, self.implementation = len(self.start), implementation
        check_memory(8 * self.trans.nbytes, "A transition matrix of this size")
        self.log_start, self.log_trans = logs or (log_of(self.start), log_of(self.trans))
        self.kernels = ChainKernels(self.trans, self.log_trans)
        self.n_arcs = self.kernels.n_arcs

    @classmethod
    def from_logs(
        cls, log_start: np.ndarray, log_trans: np.ndarray, implementation: str
    ) -> "Chain":
        return cls((np.exp(log_start), np.exp(log_trans)), implementation, (log_start, log_trans))

    def __reduce__(self) -> tuple[Any, ...]:
        """Layouts suit one CPU, so another machine makes its own."""
        logs = self.log_start, self.log_trans
        return Chain, ((self.start, self.trans), self.implementation, logs)

    @property
    def beginning(self) -> Any:
        """What an online filter carries before the first step."""
        return self.log_start

    def kernels_for(self, sequences: Sequences, begin: int, end: int) -> Any:
        """What runs the recursions on these rows."""
        return self.kernels

    def log_moves(self, sequences: Sequences, begin: int, end: int) -> np.ndarray:
        """The log matrices of these rows and the next, or one for all, along the last axis."""
        return self.log_trans.reshape(self.n_states, -1, 1)

    @cached_property
    def shared_mass(self) -> float:
        """The chance that a step does not depend on the state before it (Doeblin's coefficient)."""
        return float(self.trans.min(axis=0).sum())

    @cached_property
    def _cumulative(self) -> np.ndarray:
        """Transitions, and then the start as one more row."""
        return np.vstack([self.trans, self.start]).cumsum(axis=1)

    def draw(
        self,
        n_sequences: int,
        n_steps: int,
        rng: np.random.Generator,
        first: int | None = None,
        covariates: Any = None,
    ) -> np.ndarray:
        """Random paths, as sequences × steps, which all begin in `first` if that is given."""
        check_memory(16 * n_sequences * n_steps, "The sample")
        paths, uniforms = (
            np.empty((n_sequences, n_steps), np.int64),
            rng.random((n_sequences, n_steps)),
        )
        draw_paths(self._cumulative, -1 if first is None else int(first), uniforms, paths)
        return paths

    def ahead(self, beliefs: np.ndarray, steps: int, covariates: Any = None) -> np.ndarray:
        """The distributions 1, 2, ... steps after each belief, along a new last axis but one."""
        check_memory(8 * steps * beliefs.size, "The forecast")
        forecasts = np.empty((*beliefs.shape[:-1], steps, self.n_states))
        for step in range(steps):
            beliefs = forecasts[..., step, :] = beliefs @ self.trans
        return forecasts
