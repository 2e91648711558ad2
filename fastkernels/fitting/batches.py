"""From a user's chunks, of any size, to batches that are large enough to learn from.

Until a batch is full, a model holds its rows and takes the whole step again with each chunk. So
it is always up to date, and small chunks end about where large ones would.
"""

import zlib
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from fastkernels.engine.checks import check_number

Chunk = dict[str, np.ndarray]  # arrays that join end to end; "X" holds the rows

_ROWS_FOR_A_VALUE, _FEWEST_ROWS, _MOST_ROWS = 20, 500, 2000
FEW_ROWS = 50  # fewer say too little about the need for another component
_GROWTH = 1.2  # of an unfinished batch in one chunk, that is worth a new fit
_TOTALS = ("n_samples_seen_", "_n_sequences")


class PartialFit(ABC):
    """One call of a model's `partial_fit`. The model's `_waiting` holds plain values, to be saved.

    It has the "recent" rows of an unfinished batch, and the attributes from "before" them. During
    a stream's first batch it also has the "early" rows, from which those attributes were fitted.
    """

    def __init__(self, model: Any, memory: float | None) -> None:
        if memory is not None:
            check_number("memory", memory, 1)
        self.model, self.memory = model, np.inf if memory is None else memory

    @abstractmethod
    def fit(self, data: Any) -> None:
        """Forget the past."""

    @abstractmethod
    def step(self, data: Any, may_replay: bool) -> Chunk | None:
        """Add a batch to the past. If it is a surprise, this may give rows drawn from that past."""

    @abstractmethod
    def log_likelihood(self, data: Any) -> float:
        """Under the model as it stands."""

    @abstractmethod
    def parameters(self) -> list[np.ndarray]:
        """The model's arrays."""

    @abstractmethod
    def as_chunk(self, data: Any) -> Chunk | None:
        """None if the rows are not in memory, or too many to copy."""

    @abstractmethod
    def as_data(self, chunk: Chunk) -> Any:
        """The inverse of `as_chunk`."""

    @cached_property
    def n_values(self) -> int:
        return sum(np.size(array) for array in self.parameters())

    @property
    def batch_size(self) -> int:
        return min(max(_ROWS_FOR_A_VALUE * self.n_values, _FEWEST_ROWS), _MOST_ROWS)

    def learn(self, data: Any, is_first: bool) -> None:
        """Take in a checked chunk."""
        state, chunk = vars(self.model), self.as_chunk(data)
        waiting = state.pop("_waiting", None)
        if is_first:
            self.fit(data)
            return self._wait(chunk, None, self._learned()) if chunk else None
        if waiting and waiting["mark"] != self._mark():
            waiting = None  # the model has been edited, and its rows are part of the past
        if chunk is None:
            self.step(data, may_replay=False)
            return None

        waiting = waiting or {"early": None, "recent": None, "before": self._learned()}
        early, before, n_earlier = waiting["early"], waiting["before"], _size(waiting["recent"])
        if n_earlier:
            data = self.as_data(chunk := _joined(waiting["recent"], chunk))
        n_rows, replayed = _size(chunk), None
        # A fit to few rows is too rough to build on, so it starts again each time they double.
        is_outgrown = early and n_rows >= min(_size(early), self.batch_size - _size(early))
        if not is_outgrown:
            state.update(before)
            has_grown = n_rows >= self.batch_size or n_rows >= max(_GROWTH * n_earlier, FEW_ROWS)
            replayed = self.step(data, may_replay=has_grown)
        if early and (is_outgrown or replayed):
            self.fit(self.as_data(early := _joined(early, chunk)))
            return self._wait(early, None, self._learned())
        if replayed and self._is_better_afresh(replayed, chunk):
            return None
        return self._wait(early, chunk, before)

    def _is_better_afresh(self, replayed: Chunk, batch: Chunk) -> bool:
        """A step cannot free a component for a new regime, but a fit to the past and the batch can.

        It is kept if it gains more than it would from the noise in the drawn rows.
        """
        data, stepped = self.as_data(_joined(replayed, batch)), vars(self.model).copy()
        needed = self.log_likelihood(data) + self.n_values * replayed["weights"].item(0)
        self.fit(data)
        if self.log_likelihood(data) < needed:
            self.model.__dict__ = stepped
            return False
        vars(self.model).update({name: stepped[name] for name in _TOTALS if name in stepped})
        return True

    def _wait(self, early: Chunk | None, recent: Chunk | None, before: dict[str, Any]) -> None:
        if _size(early) + _size(recent) < self.batch_size:
            rows = {"early": _joined(early), "recent": _joined(recent)}
            self.model._waiting = rows | {"before": before, "mark": self._mark()}

    def _learned(self) -> dict[str, Any]:
        state = vars(self.model)
        others = (*_TOTALS, "_occupancy", "n_features")
        return {name: state[name] for name in state if name[-1] == "_" or name in others}

    def _mark(self) -> int:
        return zlib.crc32(np.concatenate(self.parameters(), axis=None, dtype="<f8").data)


def _size(chunk: Chunk | None) -> int:
    return len(chunk["X"]) if chunk else 0


def _joined(*parts: Chunk | None) -> Chunk:
    """Always a copy, since a user may fill the same array with the next chunk."""
    given = [part for part in parts if part]
    return {name: np.concatenate([part[name] for part in given]) for name in parts[0] or ()}
