"""A chain with a transition matrix for each step. Only one block's matrices exist at a time."""

from functools import cached_property
from typing import Any

import numpy as np

from fastkernels.compiled.trellis.choices import draw_backwards
from fastkernels.compiled.trellis.dispatch import KernelCall
from fastkernels.compiled.trellis.pieces import VITERBI
from fastkernels.compiled.trellis.varying import varying_log_pass, varying_pass
from fastkernels.engine.blocks import kernel_input, split_rows
from fastkernels.engine.memory import check_memory
from fastkernels.engine.sequences import Sequences
from fastkernels.trellis.chain import Chain, Pace, log_of

_MOST_UNROLLED_STATES = 4
_NO_FLOWS, _NO_PATH, _NO_ROWS = np.empty((0, 0, 0)), np.empty(0, np.int64), np.empty((0, 0))


class VaryingChain(Chain):
    """The move into step t has the matrix whose logs are row t of the sequences' covariates.

    A subclass may work the matrices out from other covariates.
    """

    is_plain, shared_mass = False, 0.0

    def __init__(self, log_start: np.ndarray, implementation: str) -> None:
        self.start, self.log_start, n = np.exp(log_start), log_start, len(log_start)
        self.n_states, self.implementation = n, implementation
        self.kernels, self.step_bytes = Pace(step_work=30 * n * n + 100), 16 * n * n

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (type(self),), vars(self)

    def matrices(self, covariates: np.ndarray, as_logs: bool) -> np.ndarray:
        """States × states × steps."""
        logs = np.array(covariates.transpose(1, 2, 0), np.float64, order="C")
        return logs if as_logs else np.exp(logs, out=logs)

    def tally(self, block: "StepMatrices", flows: np.ndarray, counts: np.ndarray) -> Any:
        """Add up the expected moves, and return whatever else an M-step needs."""
        counts += flows.sum(axis=2)
        return 0.0

    def kernels_for(self, sequences: Sequences, begin: int, end: int) -> "StepMatrices":
        return StepMatrices(self, sequences.covariates[begin : end + 1], end - begin)

    def log_moves(self, sequences: Sequences, begin: int, end: int) -> np.ndarray:
        return self.kernels_for(sequences, begin, end).logs

    def draw(
        self,
        n_sequences: int,
        n_steps: int,
        rng: np.random.Generator,
        first: int | None = None,
        covariates: Any = None,
    ) -> np.ndarray:
        """All the sequences share the `covariates`."""
        check_memory(16 * n_sequences * n_steps, "The sample")
        paths = np.zeros((n_steps + 1, n_sequences), np.int64)
        for rows in split_rows(n_steps, 0, self.step_bytes + 8 * n_sequences):
            # With time and the arcs reversed, drawing backwards walks forwards.
            logs = self.matrices(covariates[rows], as_logs=True).transpose(1, 0, 2)
            logs = np.ascontiguousarray(np.concatenate([logs, logs[:, :, :1]], axis=2)[:, :, ::-1])
            begins = np.arange(rows.start, rows.stop)[::-1] == 0
            entries = np.zeros((len(begins), self.n_states))
            entries[begins] = self.log_start if first is None else log_of(np.eye(len(logs))[first])
            own = paths[n_steps - rows.stop : n_steps - rows.start + 1]
            draw_backwards(entries, logs, begins, rng.random((len(begins), n_sequences)), own)
        return np.ascontiguousarray(paths[-2::-1].T)

    def ahead(self, beliefs: np.ndarray, steps: int, covariates: Any = None) -> np.ndarray:
        """`covariates` has `steps` rows for all the beliefs, or for each in turn."""
        check_memory(8 * steps * beliefs.size, "The forecast")
        shape, beliefs = beliefs.shape[:-1], beliefs.reshape(-1, 1, self.n_states)
        if len(covariates) not in (steps, steps * len(beliefs)):
            raise ValueError(
                f"covariates has {len(covariates)} rows, but needs {steps} for all the sequences, "
                f"or as many for each of the {len(beliefs)}."
            )
        forecasts = np.empty((len(beliefs), steps, self.n_states))
        for step in range(steps):
            moves = self.matrices(covariates[step::steps], as_logs=False).transpose(2, 0, 1)
            beliefs = forecasts[:, step : step + 1] = beliefs @ moves
        return forecasts.reshape(*shape, steps, self.n_states)


class StepMatrices:
    """Those of a block and of the step after it, with the methods of `ChainKernels`."""

    statistics: Any = 0.0

    def __init__(self, chain: VaryingChain, covariates: np.ndarray, n_steps: int) -> None:
        # Where the rows end, the chain stands still, so that the exit is the last belief.
        self.chain, self._stands = chain, len(covariates) == n_steps
        self.covariates = (
            np.concatenate([covariates, covariates[-1:]]) if self._stands else covariates
        )

    @cached_property
    def probabilities(self) -> np.ndarray:
        return self._matrices(as_logs=False)

    @cached_property
    def logs(self) -> np.ndarray:
        return self._matrices(as_logs=True)

    def _matrices(self, as_logs: bool) -> np.ndarray:
        matrices = self.chain.matrices(self.covariates, as_logs)
        if self._stands:
            identity = np.eye(len(matrices))
            matrices[:, :, -1] = log_of(identity) if as_logs else identity
        return matrices

    @cached_property
    def _flows(self) -> np.ndarray:
        return np.zeros((self.chain.n_states, self.chain.n_states, len(self.covariates)))

    def rescaled(
        self, table: np.ndarray, _: float, symbols: np.ndarray, call: KernelCall, floors: Any
    ) -> bool:
        n, flows = self.chain.n_states, self._flows if len(call.counts) else _NO_FLOWS
        name = (0,) * (n if n <= _MOST_UNROLLED_STATES else 0)
        is_done = varying_pass(
            name, self.probabilities, flows, kernel_input(table), symbols, *call[:-1]
        )
        if is_done and len(flows):
            self.statistics = self.chain.tally(self, flows, call.counts)
        return is_done

    def predictions(self, *_: Any) -> bool:
        return False

    def in_logs(self, table: np.ndarray, symbols: np.ndarray, call: KernelCall) -> None:
        flows, path = self._flows if len(call.counts) else _NO_FLOWS, _NO_PATH
        if call.mode == VITERBI:
            path, call = call.out, call._replace(finals=call.finals[:, None] + 0.0, out=_NO_ROWS)
        varying_log_pass(self.logs, flows, path, table, symbols, *call[:-1])
        if len(flows):
            self.statistics = self.chain.tally(self, flows, call.counts)
