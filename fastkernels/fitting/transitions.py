"""The transition model: how a chain starts and moves, and how that is trained."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator

from fastkernels.compiled.em.probabilities import Probabilities, renormalize, update_probabilities
from fastkernels.distributions.dirichlet import trainable, unseen_probability
from fastkernels.engine.blocks import Data
from fastkernels.engine.copies import Replaceable
from fastkernels.engine.em import Parameter
from fastkernels.engine.sequences import DataSize
from fastkernels.trellis.chain import Chain
from fastkernels.trellis.expectation import Counts

TOPOLOGIES = ("ergodic", "left-right")
# A sequence shows one start, so the others deserve more than an unseen move does.
_UNSEEN_STARTS = 0.2


class ChainSettings(NamedTuple):
    """How a fit treats the start and the transitions."""

    start_prior: Any
    transition_prior: Any
    trains_start: bool
    trains_transitions: bool
    smooths: bool  # whether what training never sees stays possible
    frozen_starts: np.ndarray | None = None  # masks over the states
    frozen_rows: np.ndarray | None = None
    model: "TransitionModel | None" = None  # if one matrix is not all
    mean_weights: tuple[float, float] = (1.0, 1.0)  # of the sequences, and of the steps
    frozen_in_model: np.ndarray | None = None  # the states that keep the model's own values

    def counted(self, size: DataSize) -> Any:
        """As if each sequence had as many copies as its weight. Small weights are only relative."""
        of_sequences, of_steps = (max(weight, 1) for weight in self.mean_weights)
        return DataSize(size.n_sequences * of_sequences, size.n_steps * of_steps, *size[2:])  # type: ignore[arg-type]

    def trained_states(self, n_states: int, frozen: np.ndarray | None) -> np.ndarray:
        is_trained = np.full(n_states, self.trains_transitions)
        return is_trained if frozen is None else is_trained & ~frozen


class TransitionModel(Replaceable, BaseEstimator):
    """What a chain's moves depend on besides `transmat_`. A model trains a copy, `transitions_`.

    Attributes
    ----------
    ranges : dict
        From the name of each parameter, which is None until it has a value, to the values that it
        may take. See `Distribution.ranges`.
    covariate_names : tuple
        The columns that it reads.
    is_frozen_with_rows : bool
        Whether a frozen row of `transmat_` keeps that state's values too.
    """

    ranges: ClassVar[Mapping[str, str]]
    covariate_names: tuple = ()
    is_frozen_with_rows: ClassVar = False

    def values(self) -> dict[str, Any]:
        """The parameters by name."""
        return {name: getattr(self, name) for name in self.ranges}

    def unset(self) -> list[str]:
        return [name for name, values in self.values().items() if values is None]

    def reordered(self, order: np.ndarray) -> Self:
        return self.replace(**{name: values[order] for name, values in self.values().items()})

    def fixed(self, matrix: np.ndarray) -> dict[str, np.ndarray]:
        """For each of the `values`, a mask of the entries that are no free parameters."""
        raise NotImplementedError

    def held(self, frozen: Mapping[str, np.ndarray]) -> Any:
        """The states that keep their values, from a mask for each frozen attribute of a model."""
        with_rows = self.is_frozen_with_rows & frozen.get("transmat_", False)
        return with_rows | frozen.get("transitions_", False)

    def n_parameters(
        self, matrix: np.ndarray, frozen: Any = False, frozen_rows: Any = False
    ) -> int:
        """What it adds to the free parameters of a plain chain. The masks are over the states."""
        masks = self.fixed(matrix).values()
        return sum(int(np.count_nonzero(~(is_fixed.T | frozen))) for is_fixed in masks)

    def sized(self, n_states: int) -> Self:
        """A copy for a model of this size, with checked copies of the parameters that are set."""
        raise NotImplementedError

    def check_matrix(self, matrix: np.ndarray) -> None:
        """Refuse a `transmat_` that it cannot go with."""

    def adapted(self, data: Data, size: DataSize) -> Self:
        """With what follows from the training data."""
        return self

    def chain(self, start: np.ndarray, matrix: np.ndarray, implementation: str) -> Chain:
        """The form that the trellis takes."""
        raise NotImplementedError

    def in_training(
        self, start: np.ndarray, matrix: np.ndarray, settings: ChainSettings, size: DataSize
    ) -> Any:
        """Like `Transitions.create`. The result's `model` is a copy with nothing unset."""
        raise NotImplementedError


def check_transitions(transitions: Any) -> TransitionModel | None:
    if not isinstance(transitions, TransitionModel | None):
        raise ValueError(f"transitions must be None, Logistic or Durations; got {transitions!r}.")
    return transitions


class Transitions(NamedTuple):
    """A start vector and one transition matrix. Their zeros stay zero."""

    start: Probabilities
    moves: Probabilities

    @property
    def model(self) -> None:
        """It needs no `TransitionModel`."""

    @classmethod
    def create(
        cls, start: np.ndarray, matrix: np.ndarray, settings: ChainSettings, size: DataSize
    ) -> Self:
        """From copies of these probabilities."""
        n, (start_prior, prior, trains_start, trains_moves, smooths) = len(start), settings[:5]
        size = settings.counted(size)
        of_start = smooths * _UNSEEN_STARTS / (n * size.n_sequences)
        of_moves = smooths * unseen_probability(size.n_steps / n, n)
        starts = trainable(start.copy(), start_prior, of_start, trains_start, keeps_zeros=True)
        moves = trainable(matrix.copy(), prior, of_moves, trains_moves, keeps_zeros=True)
        _freeze(starts, settings.frozen_starts)
        _freeze(moves, settings.frozen_rows, of_rows=True)
        return cls(starts, moves)

    def chain(self, implementation: str) -> Chain:
        """The present probabilities in the form that the trellis takes."""
        return Chain((self.start.values[0], self.moves.values), implementation)

    def update(self, counts: Counts) -> None:
        """The M-step, in place."""
        update_probabilities(self.start, counts.starts[None])
        update_probabilities(self.moves, np.ascontiguousarray(counts.transitions))

    def trained(self) -> list[Parameter]:
        # One start says little beside the moves of a whole sequence.
        return [Parameter(self.start.values, 30.0, True), Parameter(self.moves.values, 0.5, True)]

    def project(self) -> None:
        """See `Run.project`."""
        renormalize(self.start)
        renormalize(self.moves)


def _freeze(table: Probabilities, mask: np.ndarray | None, of_rows: bool = False) -> None:
    """With no counts and a floor at their values, these stay, and the others share the rest."""
    if mask is not None:
        chosen = mask if of_rows else mask[None]
        table.pseudocounts[chosen], table.floor[chosen] = -np.inf, table.values[chosen]


def left_right_chain(n_states: int, mean_length: float) -> tuple[np.ndarray, np.ndarray]:
    """Begin in the first state, and move on at the pace that reaches the last one in time."""
    move = min(n_states / mean_length, 0.5)
    matrix = (1 - move) * np.eye(n_states) + move * np.eye(n_states, k=1)
    matrix[-1, -1] = 1
    return np.eye(1, n_states)[0], matrix


def is_left_right(matrix: np.ndarray) -> bool:
    return bool(np.diagonal(matrix, 1).all() and not np.tril(matrix, -1).any())


def leaning_matrix(n_states: int, stays: bool, rng: np.random.Generator) -> np.ndarray:
    """Random transitions that lean towards staying, or towards moving."""
    weights = rng.dirichlet(np.full(n_states, 2), n_states)
    weights = weights + 1.5 * np.eye(n_states) if stays else weights * (1 - 0.8 * np.eye(n_states))
    return weights / weights.sum(axis=1, keepdims=True)
