"""A start vector and transition matrix, made ready for each kernel when it first asks."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastkernels.engine.checks import check_memory
from fastkernels.kernels.simd.tiles import name_tile
from fastkernels.kernels.trellis.arcs import Arcs, list_arcs
from fastkernels.kernels.trellis.logspace import TRUSTED_SUM, LogArcs
from fastkernels.kernels.trellis.sampling import draw_paths

IMPLEMENTATIONS = ("scaling", "log")
_FORGOTTEN_LOG = -28.0


def log_of(probabilities: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def lowest_finite(logs: np.ndarray) -> float:
    lowest = logs.min()
    return lowest if lowest > -np.inf else logs.min(where=logs > -np.inf, initial=0.0)


def check_distributions(name: str, values: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """A float64 copy of probabilities that sum to 1 along their last axis."""
    array = np.array(values, np.float64, order="C")
    if array.shape != shape:
        raise ValueError(f"{name} should have the shape {shape}, but has {array.shape}.")
    if not array.min() >= 0:
        raise ValueError(f"{name} must hold probabilities, but has a negative value or NaN.")
    errors = abs(array.sum(axis=-1, keepdims=True) - 1)
    if not errors.max() <= 1.001e-5:
        row = errors.argmax()
        which = f"Row {row} of {name}" if array.ndim > 1 else name
        raise ValueError(f"{which} must sum to 1, but sums to {np.atleast_2d(array)[row].sum()}.")
    return array


def normalized(counts: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    """Counts as distributions along their last axis. A row with none is taken from `fallback`."""
    totals = counts.sum(axis=-1, keepdims=True)
    if totals.min() > 1e-290:
        return counts / totals
    return np.where(totals > 1e-290, counts / np.maximum(totals, 1e-290), fallback)


class Chain:
    """The hidden part of a model, from the logs of its start and transition probabilities."""

    def __init__(
        self, log_start: np.ndarray, log_trans: np.ndarray, implementation: str = "scaling"
    ) -> None:
        check_memory(8 * log_trans.nbytes, f"A model with {len(log_start)} states")
        self.log_start, self.log_trans, self.implementation = log_start, log_trans, implementation
        self.start, self.trans = np.exp(log_start), np.exp(log_trans)
        self.n_states, self.tile = len(log_start), name_tile(len(log_start))
        self.width = -(-self.n_states // len(self.tile)) * len(self.tile)
        self.lowest_log = lowest_finite(log_trans)
        self.n_arcs = np.count_nonzero(self.trans)
        # A chain that only moves one way never forgets its start, and leaves states so far
        # behind that probabilities cannot hold them.
        self.one_way = self.n_arcs < self.trans.size and not (
            np.tril(self.trans, -1).any() and np.triu(self.trans, 1).any()
        )
        self.rescalable = implementation == "scaling" and not self.one_way
        self.trusted_sum = TRUSTED_SUM if implementation == "scaling" else np.inf

    def __reduce__(self) -> tuple[Any, ...]:
        """Tiles suit one CPU, so another machine makes its own."""
        return Chain, (self.log_start, self.log_trans, self.implementation)

    @cached_property
    def memory(self) -> int:
        """A guess at the steps in which a filter forgets its start. Evidence only speeds that up."""
        # The mean of the eigenvalues other than 1 stands in for the largest of them.
        persistence = abs(self.trans.trace() - 1) / max(self.n_states - 1, 1)
        steps = _FORGOTTEN_LOG / math.log(min(max(persistence, 0.6), 0.89))
        return 32 * math.ceil(steps / 32)

    @cached_property
    def lowest_start(self) -> float:
        return lowest_finite(self.log_start)

    @cached_property
    def arcs(self) -> Arcs:
        return list_arcs(self.trans, len(self.tile), 0.0)

    @cached_property
    def reversed_arcs(self) -> Arcs:
        return list_arcs(self.trans.T.copy(), len(self.tile), 0.0)

    @cached_property
    def log_arcs(self) -> LogArcs:
        starts, sources, logs = list_arcs(self.log_trans, 1, -np.inf)
        logs = logs[: starts[-1], 0].copy()
        return starts, sources, logs, np.exp(logs)

    @cached_property
    def viterbi_arcs(self) -> tuple[Arcs, np.ndarray]:
        arriving = np.full((self.n_states, self.width), -np.inf)
        arriving[:, : self.n_states] = self.log_trans.T
        return list_arcs(self.log_trans, len(self.tile), -np.inf), arriving

    def draw(
        self, n_sequences: int, n_steps: int, rng: np.random.Generator, first: int | None = None
    ) -> np.ndarray:
        """Random paths, as sequences × steps, which all begin in `first` if that is given."""
        check_memory(16 * n_sequences * n_steps, "The sample")
        start = self.start if first is None else np.arange(self.n_states) == first
        cumulative = np.vstack([self.trans, start]).cumsum(axis=1)
        paths = np.empty((n_sequences, n_steps), np.int64)
        draw_paths(cumulative, np.full(n_sequences, self.n_states), rng.random(paths.shape), paths)
        return paths

    def ahead(self, beliefs: np.ndarray, steps: int) -> np.ndarray:
        """The distributions 1, 2, ... steps after each belief, along a new last axis but one."""
        check_memory(8 * steps * beliefs.size, "The forecast")
        forecasts = np.empty((*beliefs.shape[:-1], steps, self.n_states))
        for step in range(steps):
            beliefs = forecasts[..., step, :] = beliefs @ self.trans
        return forecasts
