"""A chain that stays in each state for a time of any distribution, and then moves on."""

from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from fastkernels.compiled.trellis.choices import NEGLIGIBLE_LOG
from fastkernels.compiled.trellis.dispatch import KernelCall
from fastkernels.compiled.trellis.pieces import FILTER, SCORE, VITERBI
from fastkernels.compiled.trellis.stays import (
    ENDS,
    ENTERED,
    LASTS,
    LEAVING,
    OPEN,
    SPARE_STEPS,
    Stays,
    stays_forward,
    stays_pass,
)
from fastkernels.engine.blocks import kernel_input
from fastkernels.engine.memory import check_memory
from fastkernels.engine.sequences import Sequences
from fastkernels.trellis.chain import Chain, Pace
from fastkernels.trellis.emissions import NO_SYMBOLS

_FEWEST_AGES, _GROWTH = 64, 4
_NO_UNIFORMS, _NO_PATHS, _NO_ROWS = np.empty(0), np.empty((0, 0), np.int64), np.empty((0, 0))


class OpenStays(NamedTuple):
    """All that the steps so far say about the next. The logs share one constant."""

    entered: np.ndarray  # the weight of each state's stay that begins with the next step
    earlier: np.ndarray  # states × steps: the weights of those that began before, oldest first
    total: float = 0.0


class SemiMarkovChain(Chain):
    """A sequence begins with a stay, and its last stay may go on unseen.

    Parameters
    ----------
    probabilities : the start vector, and where a stay leads
        A state that leads only to itself is never left.
    log_ages : callable
        From a number of ages to log P(a stay lasts 1, 2, ... steps), exactly and at least, as
        2 × states × ages.
    regular_age : int
        From this age on, which is 0 at a stay's first step, the chance of ending does not fall.
    mean_stay : float
        It guides only how work is shared out.
    """

    is_plain = can_cut = False

    def __init__(
        self,
        probabilities: tuple[np.ndarray, np.ndarray],
        log_ages: Callable[[int], np.ndarray],
        regular_age: int,
        mean_stay: float,
    ) -> None:
        self._moves = Chain(probabilities, "log")
        (self.start, self.trans), self.log_start = probabilities, self._moves.log_start
        self._log_ages, self._regular_age, self._mean_stay = log_ages, regular_age, mean_stay
        self.n_states, self.implementation = len(self.start), "log"
        self.kernels = Pace(step_work=self.n_states * (40 + min(mean_stay, 1e4) / 2))
        self.step_bytes, self._tables = 40 * self.n_states, dict[int, Stays]()

    def __reduce__(self) -> tuple[Any, ...]:
        given = self._log_ages, self._regular_age, self._mean_stay
        return SemiMarkovChain, ((self.start, self.trans), *given)

    def stays(self, n_steps: int, attempt: int) -> Stays:
        """The chain for kernels. Each attempt has more ages, up to all those of so many steps."""
        usual = min(4 * self._mean_stay + self._regular_age, n_steps) * _GROWTH**attempt
        n_ages = max(1 << int(min(usual, n_steps)).bit_length(), _FEWEST_AGES)
        if n_ages not in self._tables:
            ages = np.zeros((2, self.n_states, n_ages + SPARE_STEPS))
            ages[:, :, :n_ages] = self._log_ages(n_ages)[:, :, ::-1]
            # One step and then a move to itself is as good as staying, and needs no window.
            is_final = self.trans.diagonal() > 0
            ages[:, is_final], ages[:, is_final, n_ages - 1] = -np.inf, 0
            self._tables[n_ages] = Stays(self._moves.log_trans, ages, n_ages, self._regular_age)
        return self._tables[n_ages]

    def kernels_for(self, sequences: Sequences, begin: int, end: int) -> "WholeSequences":
        check_memory(
            (end - begin) * (self.step_bytes + 24 * self.n_states),
            f"With Durations a sequence is held whole, so one of {end - begin} steps",
        )
        return WholeSequences(self)

    def onward(self, known: OpenStays, table: np.ndarray) -> tuple[np.ndarray, OpenStays, float]:
        """Filter some more log-likelihoods. Returns the beliefs, the open stays and the score."""
        (n, held), table = known.earlier.shape, kernel_input(table)
        beliefs, end = np.empty(table.shape), held + len(table)
        lattice, oldest = np.zeros((4, n, end + SPARE_STEPS)), np.zeros((n, end + 1), np.int64)
        for attempt in count():
            lattice[OPEN, :, :held], lattice[ENTERED, :, held] = known.earlier, known.entered
            oldest[:, held], given = 0, (table, NO_SYMBOLS, 0, held, end, FILTER)
            score = stays_forward(self.stays(end, attempt), *given, lattice, oldest, beliefs)
            if score == score:
                break
        steps = np.arange(oldest[:, end].min(), end)
        earlier = np.where(steps >= oldest[:, end:], lattice[OPEN][:, steps], -np.inf)
        total = np.logaddexp.reduce(lattice[LEAVING, :, end - 1])
        return beliefs, OpenStays(lattice[ENTERED, :, end], earlier, total), score - known.total

    @property
    def beginning(self) -> OpenStays:
        return OpenStays(self.log_start, np.empty((self.n_states, 0)))

    def forecast(self, known: OpenStays, steps: int) -> np.ndarray:
        """The state probabilities of the next steps."""
        check_memory(steps * (self.step_bytes + 16 * self.n_states), "The forecast")
        return self.onward(known, np.zeros((steps, self.n_states)))[0]

    def draw(
        self,
        n_sequences: int,
        n_steps: int,
        rng: np.random.Generator,
        first: int | None = None,
        covariates: Any = None,
    ) -> np.ndarray:
        check_memory(48 * n_sequences * n_steps, "The sample")
        visited = self._moves.draw(n_sequences, n_steps, rng, first)  # enough, if all are short
        lengths, uniforms = np.empty_like(visited), rng.random(visited.shape)
        ages = self._log_ages(_FEWEST_AGES)
        while ages[LASTS, :, -1].max() > NEGLIGIBLE_LOG and ages.shape[2] < n_steps:
            ages = self._log_ages(min(_GROWTH * ages.shape[2], n_steps))
        for state, log_ends in enumerate(ages[ENDS]):
            is_own = visited == state
            lengths[is_own] = 1 + np.exp(log_ends).cumsum().searchsorted(uniforms[is_own], "right")
        lengths = np.diff(np.minimum(lengths.cumsum(axis=1), n_steps), prepend=0)
        return visited.ravel().repeat(lengths.ravel()).reshape(visited.shape)

    def draw_given(
        self, table: np.ndarray, bounds: np.ndarray, n_paths: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The scores of sequences with these log-likelihoods, and draws from their posterior."""
        scores, paths = np.empty(len(bounds) - 1), np.empty((n_paths, len(table)), np.int64)
        given = kernel_input(table), NO_SYMBOLS, bounds, np.ones(len(scores)), SCORE, scores
        WholeSequences(self).run(given, _NO_ROWS, _NO_ROWS, rng.random(2 * paths.size), paths)
        return scores, paths


class WholeSequences:
    """The methods of `ChainKernels`, for a block that cuts no sequence.

    Its statistics are a list with the expected stays that ended, and that were still going when
    their sequence did, as 2 × states × ages.
    """

    statistics: Any = 0.0

    def __init__(self, chain: SemiMarkovChain) -> None:
        self.chain = chain

    def predictions(self, *_: Any) -> bool:
        return False

    def in_logs(self, table: np.ndarray, symbols: np.ndarray, call: KernelCall) -> None:
        out, paths = (_NO_ROWS, call.out[None]) if call.mode == VITERBI else (call.out, _NO_PATHS)
        weights = -call.finals[:, 0] if len(call.finals) else np.ones(len(call.scores))
        given = table, symbols, np.append(0, call.lasts), weights, call.mode, call.scores
        self.run(given, out, call.counts, _NO_UNIFORMS, paths)

    def run(self, given: tuple, out: np.ndarray, counts: np.ndarray, *draws: np.ndarray) -> None:
        """`stays_pass`, with as many ages as it proves to need."""
        chain, longest = self.chain, int(np.diff(given[2]).max())
        for attempt in count():
            stays = chain.stays(longest, attempt)
            moves, ages = np.zeros(chain.trans.shape), np.zeros(stays.ages.shape)
            if stays_pass(stays, chain.log_start, *given, out, moves, ages, *draws):
                break
        if len(counts):
            counts += moves
            self.statistics = [ages[:, :, stays.n_ages - 1 :: -1]]
