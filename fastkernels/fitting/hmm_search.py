"""A hidden Markov model as a problem for the search."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import count
from typing import Any

import numpy as np

from fastkernels.distributions.base import Distribution
from fastkernels.distributions.sample import Sample
from fastkernels.engine.blocks import Data, kernel_input
from fastkernels.engine.sequences import DataSize, Sequences
from fastkernels.fitting.hmm import HMMRun, HMMTask
from fastkernels.fitting.hmm_starts import GivenChain, Start, guess_starts
from fastkernels.fitting.partitions import Partitions, memberships_of
from fastkernels.fitting.search import Problem, Search, SearchSettings, best_on_all
from fastkernels.fitting.transitions import TransitionModel
from fastkernels.trellis.expectation import step_weights
from fastkernels.trellis.stretches import joined, stretches

_EXCERPT_STEPS = 8000
_EXCERPT_SYMBOLS = 24_000  # a symbol says less than a number does, and costs less
_PIECE_STEPS = 500
_WIDTHS = (16, 128, 4, 1024, 48)  # of the moving averages, likeliest first
_STEPS_PER_WIDTH = 6
_RARE_MOVES = 0.02  # of a state's moves, spread over all targets at the start


def on_excerpt(
    data: Data, size: DataSize, family: Distribution, use: Callable[[Sequences], Any]
) -> Any:
    """`use` of evenly spaced pieces of the sequences, or of all if few, where the data lives."""
    wanted = _EXCERPT_STEPS if family.looks_gaussian else _EXCERPT_SYMBOLS
    wanted = max(wanted, 250 * family.n_components * getattr(family, "n_mix", 1))
    share = 1.0 if size.n_steps <= 1.5 * wanted else wanted / size.n_steps
    return data.total(partial(_pieces, share), 0, partial(_joined, use))


def _pieces(share: float, part: Sequences) -> list[Sequences]:
    if share == 1:
        return [part]
    length = min(_PIECE_STEPS, len(part.X))
    n_pieces = max(round(share * len(part.X) / length), 1)
    firsts = ((np.arange(n_pieces) + 0.5) / n_pieces * (len(part.X) - length)).astype(int).tolist()
    return [stretches(part, [slice(first, first + length) for first in firsts])]


def _joined(use: Callable[[Sequences], Any], parts: list[Sequences]) -> Any:
    return use(joined(parts))


class HMMProblem(Problem):
    def __init__(
        self,
        family: Distribution,
        sequences: Sequences,
        whole: HMMTask,
        given: GivenChain,
        first: Start,
    ) -> None:
        size = DataSize.of(sequences)
        self.weights = step_weights(sequences, 0, size.n_steps)
        if sequences.weights is not None:  # the search judges likelihoods as those of so many steps
            sequences = sequences.replace(weights=sequences.weights / self.weights.mean())
            self.weights /= self.weights.mean()
        self.family, self.sequences, self.given, self._first = family, sequences, given, first
        # Large data has kernels of its own, and a first call should not wait for both kinds.
        self.task = whole._replace(
            may_compile=whole.fits_one_call(first[0]),
            data=sequences,
            size=size,
            chain=whole.chain._replace(mean_weights=(1.0, 1.0)),
            implementation="scaling",
            has_company=True,
        )
        self.scale, self.share = 1.0, size.n_steps / whole.size.n_steps
        is_blank = family.is_blank() and not size.n_labelled
        self.can_move = is_blank and given.matrix is None and whole.training == "baum-welch"
        self._is_blank = is_blank

    @cached_property
    def sample(self) -> Sample:
        X = kernel_input(self.sequences.X[:], np.float64)
        return Sample(X, kernel_input(self.weights), np.array([0, len(X)]), self.share < 1)

    @cached_property
    def _partitions(self) -> Partitions:
        points = self.family.coordinates(self.sample.X)
        return Partitions(points, self.family.n_components, self.family.columns)

    def starts(self, rng: np.random.Generator) -> Iterator[HMMRun]:
        yield HMMRun(self._first[0].copy(), *self._first[1:], self.task)
        n, partitions = self.family.n_components, self._partitions if self._is_blank else None
        kinds = self._labels(partitions, rng) if partitions else None
        for turn in count(1):
            if kinds is None or (turn % 3 == 0 and (turn > 5 or not self.family.looks_gaussian)):
                (start,) = guess_starts(
                    self.family, self.given, self.sequences, self.task.size, [turn], rng
                )
                yield HMMRun(*start, self.task)
            else:
                yield self.run_from(memberships_of(next(kinds), n), rng)

    def _labels(self, partitions: Partitions, rng: np.random.Generator) -> Iterator[np.ndarray]:
        n, bounds = partitions.n_labels, self.sequences.bounds
        while self.given.is_left_right:
            lengths = np.diff(bounds)
            places = (np.arange(bounds[-1]) - bounds[:-1].repeat(lengths)) / lengths.repeat(lengths)
            yield rng.dirichlet(np.full(n, 1.5)).cumsum()[:-1].searchsorted(places)
        longest = min(bounds[-1] // (_STEPS_PER_WIDTH * n), np.diff(bounds).max())
        widths = [width for width in _WIDTHS if width <= longest]
        static = partitions.of_any_order(rng)
        for turn in count():
            if widths and (turn % 2 == 0 or not self.family.looks_gaussian):
                width = widths[turn // (1 + self.family.looks_gaussian) % len(widths)]
                yield partitions.clustered(self._over_time(width), rng)
            else:
                yield next(static)

    def _over_time(self, width: int) -> np.ndarray:
        return self._partitions.over_time(width, with_spread=self.family.has_spread)

    def run_from(self, memberships: np.ndarray, rng: np.random.Generator) -> HMMRun:
        n, labels = self.family.n_components, memberships.argmax(axis=1)
        moves = np.bincount(labels[:-1] * n + labels[1:], minlength=n * n).reshape(n, n) + 0.1
        moves += _RARE_MOVES * (moves.sum(axis=1) - moves.diagonal())[:, None]
        chain = self.given.over(np.full(n, 1 / n), moves / moves.sum(axis=1, keepdims=True))
        return HMMRun(self.family.fitted_to(self.sample, memberships, rng), *chain, self.task)

    def memberships(self, run: Any) -> np.ndarray:
        return run.memberships()

    @cached_property
    def _views(self) -> list[np.ndarray]:
        points, width = self._partitions.points, min(_WIDTHS[0], len(self.weights) // 4)
        return [points, self._partitions.over_time(width, False)] if width > 1 else [points]

    def views(self) -> list[np.ndarray]:
        return self._views


def search_hmm(
    family: Distribution,
    given: GivenChain,
    task: HMMTask,
    settings: SearchSettings,
    first: Start | None = None,
) -> HMMRun:
    """A run on all the data, from the best fit that a search finds."""
    is_given = first is not None
    first = first or guess_starts(family, given, task.data, task.size, [0], settings.rng)[0]
    find = partial(_finalists, family, task._replace(data=None), given, first, is_given, settings)  # type: ignore[arg-type]
    starts: list[tuple[Start, Any]] = on_excerpt(task.data, task.size, family, find)
    return best_on_all([HMMRun(*start, task, model) for start, model in starts], settings)


def _finalists(
    family: Distribution,
    whole: HMMTask,
    given: GivenChain,
    first: Start,
    keeps_first: bool,
    settings: SearchSettings,
    sequences: Sequences,
) -> list[tuple[Start, TransitionModel | None]]:
    search = Search(problem := HMMProblem(family, sequences, whole, given, first), settings)
    runs, n = search.finalists(), family.n_components
    starts = []
    for run in runs:
        start, matrix = run.transitions.start.values[0], run.transitions.moves.values
        if problem.share < 1:  # the pieces began anywhere, and may have missed some moves
            start, plain = given.over(np.full(n, 1 / n), np.full((n, n), 1 / n))
            matrix = matrix + 1e-6 * (plain - matrix)
        starts.append(((run.distribution.loosened(), start, matrix), run.transitions.model))
    # The first start saw remote steps, which the pieces may have missed.
    return starts + [(first, None)] * (
        problem.share < 1 and (keeps_first or not search.first_is_sound)
    )
