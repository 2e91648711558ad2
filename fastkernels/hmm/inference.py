"""What can be asked of a model whose parameters are known."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastkernels.distributions.regression_forecasts import forecast_regressions
from fastkernels.engine.checks import check_choice, check_number, random_generator
from fastkernels.engine.distributed import is_distributed, lazily
from fastkernels.engine.gate import Header
from fastkernels.engine.groups import matched_by_id
from fastkernels.engine.memory import check_memory
from fastkernels.engine.sequence_gate import is_collection
from fastkernels.engine.sequences import Sequences
from fastkernels.hmm.inputs import HMMInput
from fastkernels.hmm.online import OnlineFilter, future_rows
from fastkernels.trellis import queries
from fastkernels.trellis.draws import posterior_paths
from fastkernels.trellis.emissions import Prepared

Query = Callable[[Prepared, Sequences], Any]
Lengths = ArrayLike | None
DECODERS: dict[str, Query] = {"viterbi": queries.viterbi_paths, "map": queries.map_paths}


class HMMInference(HMMInput):
    """Scoring, decoding, filtering, forecasting and sampling.

    X may be a table with `lengths` or `groups`, a list of tables, or a 3-D array. Results for each
    step follow the rows of X, and results for each sequence the order in which they first appear.
    `states` fixes the states of some steps, as in `fit`. A Dask bag of sequences, or a list of
    delayed ones, gives a lazy bag with a result for each sequence.
    """

    algorithm: str
    random_state: Any
    transmat_: np.ndarray

    def _prepared(self) -> Prepared:
        raise NotImplementedError

    def score(
        self, X: Any, lengths: Lengths = None, *, groups: Any = None, states: Any = None
    ) -> float:
        """The log-likelihood of all the sequences, or -inf if the model cannot produce them."""
        scores = self._per_sequence(queries.scores, X, lengths, states, groups)
        return _total(scores) if type(scores) is np.ndarray else float(scores.sum().compute())

    def score_sequences(
        self, X: Any, lengths: Lengths = None, *, groups: Any = None, states: Any = None
    ) -> np.ndarray:
        """The log-likelihood of each sequence."""
        return self._per_sequence(queries.scores, X, lengths, states, groups)

    def score_samples(
        self, X: Any, lengths: Lengths = None, *, groups: Any = None, states: Any = None
    ) -> tuple[float, np.ndarray]:
        """The log-likelihood, and the posteriors that `predict_proba` gives."""
        return self._per_step(queries.posteriors, X, lengths, states, groups)

    def predict_proba(
        self, X: Any, lengths: Lengths = None, *, groups: Any = None, states: Any = None
    ) -> np.ndarray:
        """Each state's probability at each step, given the whole sequence: steps × states."""
        return self._per_step(queries.posteriors, X, lengths, states, groups)[1]

    def decode(
        self,
        X: Any,
        lengths: Lengths = None,
        algorithm: str | None = None,
        *,
        groups: Any = None,
        states: Any = None,
    ) -> tuple[float, np.ndarray]:
        """A score, and a state for each step.

        "viterbi" gives the most probable path, and the log-probability of it and X together.
        "map" gives each step's most probable state, and the sum of their log posteriors.
        """
        algorithm = algorithm or self.algorithm
        check_choice("algorithm", algorithm, DECODERS)
        return self._per_step(DECODERS[algorithm], X, lengths, states, groups)

    def predict(
        self, X: Any, lengths: Lengths = None, *, groups: Any = None, states: Any = None
    ) -> np.ndarray:
        """The states that `decode` gives."""
        return self.decode(X, lengths, groups=groups, states=states)[1]

    def filter(
        self, X: Any, lengths: Lengths = None, *, groups: Any = None, states: Any = None
    ) -> np.ndarray:
        """Each state's probability at each step, given only the steps so far: steps × states."""
        return self._per_step(queries.filtered, X, lengths, states, groups)[1]

    def sample_paths(
        self,
        X: Any,
        n_paths: int = 1,
        lengths: Lengths = None,
        *,
        groups: Any = None,
        states: Any = None,
        random_state: Any = None,
    ) -> np.ndarray:
        """Whole state paths, drawn from their posterior given X: paths × steps."""
        check_number("n_paths", n_paths, 1, whole=True)
        rng = random_generator(self.random_state if random_state is None else random_state)

        def seeded() -> Query:
            return partial(posterior_paths, n_paths, int(rng.integers(2**63)))

        if not is_distributed(X):
            return self._per_step(seeded(), X, lengths, states, groups)[1].T
        from dask.bag import concat

        model, parts = self._prepared(), self._parts(self._design(), X, lengths, states, groups)
        pairs = concat([lazily(partial(_paired, seeded(), model), [part]) for part in parts])
        return pairs.pluck(1).map(np.transpose)

    def online_filter(self) -> OnlineFilter:
        """A filter to feed observations as they arrive. It keeps the present parameters."""
        return OnlineFilter(self._prepared(), Header.of(self), self.n_jobs, self._design())

    def forecast(
        self,
        X: Any,
        steps: int = 1,
        lengths: Lengths = None,
        *,
        groups: Any = None,
        covariates: Any = None,
    ) -> np.ndarray:
        """State probabilities for each of the next `steps` steps after X: steps × states.

        Several sequences give sequences × steps × states. Transitions that follow `covariates`
        need a table of them: `steps` rows for all the sequences, or for each, by id or in turn.
        """
        return self._forecast(X, steps, lengths, groups, covariates, observed=False)

    def forecast_observations(
        self,
        X: Any,
        steps: int = 1,
        lengths: Lengths = None,
        *,
        groups: Any = None,
        covariates: Any = None,
    ) -> np.ndarray:
        """Like `forecast`, for the expected observation, or for each symbol's probability."""
        return self._forecast(X, steps, lengths, groups, covariates, observed=True)

    def sample(
        self,
        n_samples: int = 1,
        random_state: Any = None,
        currstate: int | None = None,
        *,
        covariates: Any = None,
    ) -> tuple[Any, np.ndarray]:
        """One random sequence, as steps × features, and its states. `currstate` is the first.

        A model with covariates needs a table of them, with a row for each step.
        """
        check_number("n_samples", n_samples, 1, whole=True)
        X, states = self.sample_sequences(
            1, n_samples, random_state, currstate, covariates=covariates
        )
        return X[0], states[0]

    def sample_sequences(
        self,
        n_sequences: int,
        n_steps: int,
        random_state: Any = None,
        currstate: int | None = None,
        *,
        covariates: Any = None,
    ) -> tuple[Any, np.ndarray]:
        """Random sequences, as sequences × steps × features, and their states.

        A model with named columns gives a list of DataFrames.
        """
        (chain, emissions), design = self._prepared(), self._design()
        check_number("n_sequences", n_sequences, 1, whole=True)
        check_number("n_steps", n_steps, 1, whole=True)
        if currstate is not None:
            check_number("currstate", currstate, 0, chain.n_states - 1, whole=True)
        check_memory(24 * n_sequences * n_steps * (1 + emissions.n_features), "The sample")
        rng = random_generator(self.random_state if random_state is None else random_state)
        given: Any = design and design.covariate_rows(covariates, n_steps)
        moved_by = given[:, -n:] if design and (n := len(design.transition_covariates)) else None
        states = chain.draw(n_sequences, n_steps, rng, currstate, moved_by)
        if design is None:
            return emissions.draw(states.ravel(), rng).reshape(n_sequences, n_steps, -1), states
        return design.draw(self, states, given, rng), states

    def get_stationary_distribution(self) -> np.ndarray:
        """The long-run share of time in each state. See `MarkovChain.stationary`."""
        from fastkernels.markov import MarkovChain

        if not hasattr(self, "transmat_"):
            self._prepared()
        return MarkovChain(self.transmat_).stationary

    def _forecast(
        self, X: Any, steps: int, lengths: Any, groups: Any, covariates: Any, observed: bool
    ) -> np.ndarray:
        check_number("steps", steps, 1, whole=True)
        if covariates is not None and not is_distributed(X):
            covariates = matched_by_id(covariates, steps, X, self._groups_in(X, lengths, groups))
        future = future_rows(design := self._design(), covariates, steps)
        query = partial(queries.forecasts, steps, observed, future)
        if observed and design and (design.family.lags or design.family.covariates):
            given = design.emission_rows(covariates, steps)
            query = partial(forecast_regressions, design.family, given, steps, future)
        forecasts = self._per_sequence(query, X, lengths, None, groups)
        is_one = lengths is None and groups is None and not is_distributed(X)
        is_one = (
            is_one
            and len(forecasts) == 1
            and not is_collection(X, self._prepared().emissions.n_features)
        )
        return forecasts[0] if is_one else forecasts

    def _per_sequence(
        self, query: Query, X: Any, lengths: Any, states: Any = None, groups: Any = None
    ) -> Any:
        if is_distributed(X):
            task = partial(_listed, query, self._prepared())
            return lazily(task, self._parts(self._design(), X, lengths, states, groups))
        return self._answer(query, X, lengths, states, groups)[1]

    def _per_step(
        self, query: Query, X: Any, lengths: Any, states: Any = None, groups: Any = None
    ) -> tuple[Any, Any]:
        if is_distributed(X):
            task = partial(_paired, query, self._prepared())
            pairs = lazily(task, self._parts(self._design(), X, lengths, states, groups))
            return pairs.pluck(0).sum(), pairs.pluck(1)
        sequences, (scores, answers) = self._answer(query, X, lengths, states, groups)
        return _total(scores), sequences.as_given(answers)

    def _answer(
        self, query: Query, X: Any, lengths: Any, states: Any, groups: Any
    ) -> tuple[Sequences, Any]:
        model = self._prepared()
        sequences = self._sequences(model, X, lengths, states, groups, scans=False)
        try:
            return sequences, query(model, sequences)
        except ValueError:
            self._name_bad_value(self._distribution(self.__dict__), X, lengths, groups)
            raise


def _total(scores: np.ndarray) -> float:
    return scores.item() if len(scores) == 1 else float(scores.sum())  # a sum takes a microsecond


def _listed(query: Query, model: Prepared, sequences: Sequences) -> list[Any]:
    return list(query(model, sequences))


def _paired(query: Query, model: Prepared, sequences: Sequences) -> list[Any]:
    scores, answers = query(model, sequences)
    return list(zip(scores, sequences.split(answers), strict=True))
