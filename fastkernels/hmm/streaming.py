"""Training a hidden Markov model one chunk at a time."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastkernels.distributions.categorical import Categorical, count_symbols
from fastkernels.distributions.dirichlet import unseen_probability
from fastkernels.engine.blocks import Data
from fastkernels.engine.checks import check_probabilities, random_generator
from fastkernels.engine.cluster import ClusterData
from fastkernels.engine.distributed import is_distributed
from fastkernels.engine.estimator import all_or_nothing
from fastkernels.engine.memory import check_memory
from fastkernels.engine.rows import LARGEST_COPY_BYTES
from fastkernels.engine.sequences import UNKNOWN, DataSize, Sequences
from fastkernels.fitting.batches import Chunk, PartialFit
from fastkernels.fitting.hmm_starts import GivenChain
from fastkernels.fitting.hmm_steps import HMMPast, hmm_step
from fastkernels.fitting.replay import is_surprising, replayed_sequences
from fastkernels.fitting.steps import Steps
from fastkernels.hmm.training import fit_models, hmm_task
from fastkernels.trellis import queries


class HMMStreaming:
    @all_or_nothing
    def partial_fit(
        self: Any,
        X: Any,
        lengths: ArrayLike | None = None,
        states: Any = None,
        *,
        groups: Any = None,
        sample_weight: Any = None,
        memory: float | None = None,
    ) -> Any:
        """Learn from one more chunk of sequences, by stepwise EM. See `fit` for how to give them.

        Each chunk begins new sequences. A model that was never fitted is fitted to the first.

        Parameters
        ----------
        memory : float, optional
            The past counts for no more than so many steps, so that the model follows a drift.
        """
        self._check_settings()
        given = X, lengths, states, groups, sample_weight
        if is_first := "history_" not in vars(self):
            data = self._training_data(*given)
        elif is_distributed(X):
            data = ClusterData(self._parts(self._design(), *given))
        else:
            data = self._sequences(self._prepared(), *given)
        try:
            _HMMPartialFit(self, memory, data).learn(data, is_first)
        except ValueError:
            self._name_bad_value(self._untrained(), X, lengths, groups)
            raise
        return self


class _HMMPartialFit(PartialFit):
    def __init__(self, model: Any, memory: float | None, sequences: Any) -> None:
        super().__init__(model, memory)
        self.sequences = sequences

    def fit(self, data: Data) -> None:
        fit_models([self.model], [data], self.model.n_jobs, self.model.verbose)

    def step(self, data: Data, may_replay: bool) -> Chunk | None:
        model, state, n = self.model, vars(self.model), self.model.n_components
        size = DataSize.of(data)
        occupancy = state.get("_occupancy", np.full(n, self.batch_size / n))
        n_sequences = state.get("_n_sequences", size.n_sequences)
        family = model._distribution(state, size.n_features)
        if "emissionprob_" in state and model._given_values().get("n_features") is None:
            family = _with_new_symbols(family, data, occupancy.mean())
        task = hmm_task(model, data, size, family, smooths=size.n_labelled < size.n_steps)
        moves, remembered = state.get("transitions_"), min(self.memory / occupancy.sum(), 1)
        past = HMMPast(
            family,
            check_probabilities("startprob_", model.startprob_, (n,)),
            check_probabilities("transmat_", model.transmat_, (n, n)),
            moves and moves.sized(n),
            remembered * occupancy,
            remembered * n_sequences,
        )
        given = GivenChain(*map(model._start_values().get, ("startprob_", "transmat_")))
        now, history, own = hmm_step(past, task, given.under(model.topology, n, size))
        unseen = state.get("unseen_states_", np.empty(0, np.int64))
        state.pop("_cache", None)
        model._learn(
            model._attributes(now.distribution)
            | ({"transitions_": now.moves} if moves else {})
            | {
                "startprob_": now.start,
                "transmat_": now.matrix,
                "history_": np.array(history),
                "converged_": False,
                "unseen_states_": unseen[now.occupancy[unseen] < 1],
                "_occupancy": now.occupancy,
                "_n_sequences": now.n_sequences,
            }
        )
        if not may_replay or size.n_labelled or n == 1 or model.end_states is not None:
            return None
        gain, row_mass = own.expect()[1].objective - history[0], task.unit_weight
        if not is_surprising(gain, self.n_values, past.occupancy.sum(), row_mass):
            return None
        return replayed_sequences(past, row_mass, random_generator(model.random_state))

    def log_likelihood(self, data: Sequences) -> float:
        scores = queries.scores(self.model._prepared(), data.replace(weights=None))
        return float(scores.sum() if data.weights is None else scores @ data.weights)

    def parameters(self) -> list[np.ndarray]:
        model = self.model
        parts = model._distribution(vars(model)), vars(model).get("transitions_")
        arrays = [array for part in parts if part for array in part.values().values()]
        return [model.startprob_, model.transmat_, *arrays]

    def as_chunk(self, data: Data) -> Chunk | None:
        if (
            not isinstance(data, Sequences)
            or 8 * len(data.X) * data.X.shape[1] > LARGEST_COPY_BYTES
        ):
            return None
        return {
            "X": data.X[:],
            "lengths": np.diff(data.bounds),
            "states": np.full(len(data.X), UNKNOWN) if data.states is None else data.states,
            "weights": np.ones(len(data)) if data.weights is None else data.weights,
        } | ({} if data.covariates is None else {"covariates": data.covariates[:]})

    def as_data(self, chunk: Chunk) -> Sequences:
        states, weights = chunk["states"], chunk["weights"]
        return self.sequences.replace(
            X=chunk["X"],
            bounds=np.append(0, chunk["lengths"].cumsum()),
            states=None if (states == UNKNOWN).all() else states,
            weights=None if (weights == 1).all() else weights,
            covariates=chunk.get("covariates"),
            order=None,
            ids=None,
        )


def _with_new_symbols(family: Any, data: Data, n_steps: float) -> Any:
    """The first chunks may not have shown the highest ones."""
    if not isinstance(family, Categorical) or family.frozen:
        return family
    (n, known), count = family.probabilities.shape, count_symbols(Steps(data))
    if count <= known:
        return family
    check_memory(128 * n * count, f"A model of {count} symbols")
    unseen = np.full((n, count - known), unseen_probability(n_steps, count))
    table = np.hstack([family.probabilities * (1 - unseen[0].sum()), unseen])
    return family.replace(probabilities=table, n_symbols=count).sized(n)
