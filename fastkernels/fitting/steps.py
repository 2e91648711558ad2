"""The steps of sequences as rows, to measure and to draw a sample from."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastkernels.distributions.sample import Sample
from fastkernels.engine.blocks import Data, LocalData, kernel_input, split_rows
from fastkernels.engine.rows import NO_WEIGHTS, Block, row_major
from fastkernels.engine.sequences import UNKNOWN, DataSize, Sequences
from fastkernels.gaussians.sample import on_sample
from fastkernels.trellis.expectation import step_weights


class Steps:
    """`Data` whose blocks are rows, out of `Data` whose blocks are sequences.

    With `n_stages`, the statistics must be drawn rows, and each gets as targets its known state
    and the next step. If that number is not 0, sequences pass through so many states in turn.
    """

    def __init__(self, data: Data, n_stages: int | None = None) -> None:
        self.data, self.n_stages = data, n_stages

    def total(
        self,
        statistics: Callable[[Any], Any],
        row_work: float,
        finish: Callable[[Any], Any] | None = None,
    ) -> Any:
        return self.data.total(partial(_part_total, self.n_stages, statistics, row_work), 0, finish)


def _part_total(n_stages: int | None, statistics: Any, row_work: float, part: Sequences) -> Any:
    steps = _LocalSteps(part, n_stages)
    return steps.total(
        statistics if n_stages is None else partial(steps.drawn, statistics), row_work
    )


class _LocalSteps(LocalData):
    def __init__(self, sequences: Sequences, n_stages: int | None) -> None:
        self.sequences, self.n_stages, self.n_jobs = sequences, n_stages, sequences.n_jobs

    def spans(self, row_work: float) -> list[slice]:
        X = self.sequences.X
        return split_rows(len(X), row_work, 8 * X.shape[1] + 64)

    def block(self, span: slice) -> Block:
        X, bounds = self.sequences.X[span], np.array([0, span.stop - span.start])
        if self.n_stages is None:
            weights = NO_WEIGHTS
            if self.sequences.weights is not None:
                weights = kernel_input(step_weights(self.sequences, span.start, span.stop))
            return Block(row_major(X, np.float64) if X.dtype.kind == "f" else X, weights, bounds)
        return Block(row_major(X, np.float64), NO_WEIGHTS, bounds, np.arange(span.start, span.stop))

    def drawn(self, draw: Callable[[Block], list[Block]], block: Any) -> list[Block]:
        (picked,), bounds, states = draw(block), self.sequences.bounds, self.sequences.states
        rows = np.asarray(picked.targets)
        sequence = bounds.searchsorted(rows, "right") - 1
        steps, lengths = rows - bounds[sequence], bounds[sequence + 1] - bounds[sequence]
        known = np.full(len(rows), UNKNOWN)
        if self.n_stages:  # at an even pace
            known = np.minimum(steps * self.n_stages // lengths, steps)
        if states is not None:
            known = np.where(states[rows] == UNKNOWN, known, states[rows])
        following = block.X.take(rows + 1 - block.targets[0], axis=0, mode="clip")
        following[(steps + 1 == lengths) | (rows == block.targets[-1])] = np.nan
        return [picked._replace(targets=np.column_stack([known, following]))]


def on_steps(
    data: Data, size: DataSize, n_centres: int, n_stages: int, use: Callable[[Sample], Any]
) -> Any:
    """`use(sample)`, run where the data lives. `n_stages` is 0 unless the model is left-right."""
    sizes, finish = np.array([size.n_steps]), partial(_as_sample, use, size.n_steps)
    return on_sample(Steps(data, n_stages), sizes, size.n_features, n_centres, finish)


def _as_sample(use: Callable[[Sample], Any], n_steps: int, block: Block) -> Any:
    X, weights, _, targets = block
    assert targets is not None
    if (is_missing := np.isnan(X).all(axis=1)).any():
        if is_missing.all():
            raise ValueError("Every step of X is missing (NaN).")
        X, weights, targets = (kernel_input(array[~is_missing]) for array in (X, weights, targets))
    known = targets[:, 0].astype(np.int64) if targets[:, 0].max() > UNKNOWN else None
    is_partial = len(block.X) < n_steps
    return use(Sample(X, weights, np.array([0, len(X)]), is_partial, known, targets[:, 1:]))
