"""What every hidden Markov model shares. A subclass says which distribution its states have."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from fastkernels.distributions.base import Distribution
from fastkernels.distributions.by_column import as_family
from fastkernels.engine.blocks import Data
from fastkernels.engine.checks import (
    check_choice,
    check_frozen,
    check_n_jobs,
    check_number,
    check_probabilities,
)
from fastkernels.engine.distributed import is_distributed
from fastkernels.engine.estimator import all_or_nothing, check_fitted
from fastkernels.engine.memo import memo_of
from fastkernels.engine.memory import check_memory
from fastkernels.engine.sequences import DataSize, Sequences
from fastkernels.fitting.credit import still_unearned
from fastkernels.fitting.hmm import E_STEPS
from fastkernels.fitting.stopping import check_effort, is_auto
from fastkernels.fitting.transitions import TOPOLOGIES
from fastkernels.hmm.inference import DECODERS, HMMInference
from fastkernels.hmm.monitor import Monitored
from fastkernels.hmm.reading import HMMReading
from fastkernels.hmm.streaming import HMMStreaming
from fastkernels.hmm.training import Training, fit_models, warn_about
from fastkernels.reading.parameters import frozen_parameters, n_frozen, parts_in
from fastkernels.trellis import queries
from fastkernels.trellis.chain import IMPLEMENTATIONS, Chain
from fastkernels.trellis.emissions import Prepared

CHAIN_PARAMETERS = {"s": "startprob_", "t": "transmat_"}
_SETTINGS_THAT_PREPARE = (
    "n_components", "n_features", "n_mix", "covariance_type", "rank", "implementation", "n_jobs",
)  # fmt: skip
# What subclasses override in hmmlearn, or did in release 0.1. Nothing here would call them.
_FOREIGN_HOOKS = (
    "_accumulate_sufficient_statistics", "_accumulate_sufficient_statistics_log",
    "_accumulate_sufficient_statistics_scaling", "_check", "_check_and_set_n_features",
    "_compute_likelihood", "_compute_log_likelihood", "_compute_lower_bound",
    "_compute_posteriors_log", "_compute_posteriors_scaling", "_decode_map", "_decode_viterbi",
    "_do_estep", "_do_forward_pass", "_do_mstep", "_do_viterbi_pass", "_estep_begin", "_fit_log",
    "_fit_scaling", "_generate_sample_from_state", "_get_n_fit_scalars_per_param", "_init",
    "_initialize_sufficient_statistics", "_needs_init", "_score", "_score_log", "_score_scaling",
    "make_emissions", "maximize_emissions", "start_emissions",
)  # fmt: skip


class BaseHMM(HMMInference, HMMReading, HMMStreaming, Monitored):
    """A hidden Markov model, less its emissions.

    Parameters
    ----------
    n_components : int
        The number of states.
    startprob_prior, transmat_prior : float or array-like, optional
        Dirichlet priors. A value of 1 + c adds a pseudocount of c. By default there is none, and
        a fit that chooses its own start keeps what it never saw slightly possible.
    algorithm : {"viterbi", "map"}
        The decoder that `predict` uses.
    random_state : int, RandomState, Generator or None
    n_iter : int
        The most iterations of EM.
    tol : "auto" or float
        "auto" accelerates EM, and stops when the gain still to come is negligible. With a number,
        plain EM stops when the log-likelihood changes by less; -inf runs `n_iter` iterations.
    verbose : bool
        Show a progress bar.
    params : str, optional
        The parameters to train: "s" (start), "t" (transitions) and the emissions' letters.
    init_params : str, optional
        By default a fit starts from the values that you assigned, and guesses the rest. Given
        letters, it guesses those, and starts the rest from their present values.
    implementation : {"scaling", "log"}
        "scaling" takes rescaled steps wherever they give the same answer as "log".
    topology : {"ergodic", "left-right"}
        A left-right model begins in state 0, and stays or moves on by one.
    training : {"baum-welch", "viterbi"}
    n_init : "auto" or int
        "auto" searches for the best sound fit. A number of starts keeps the likeliest.
    frozen : dict, optional
        From an attribute's name to the states in which a fit keeps the values that you assigned,
        or to True for all: {"means_": [0], "transmat_": True}.
    end_states : list of int, optional
        The states in which a sequence may end. By default, all.
    n_jobs : int, optional
        Threads; by default, the cores allowed to the process. It never changes a result.

    Attributes
    ----------
    startprob_ : ndarray of shape (n_components,)
    transmat_ : ndarray of shape (n_components, n_components)
    history_ : ndarray
        The log-likelihood before each update.
    converged_ : bool
    unseen_states_ : ndarray
        The states in which the training data spent no time.
    """

    _distribution_names: ClassVar[dict[str, str]] = {}  # each parameter's attribute here
    _parameters: ClassVar = CHAIN_PARAMETERS
    _unearned = 0.0

    startprob_: np.ndarray
    transmat_: np.ndarray
    history_: np.ndarray
    converged_: bool
    unseen_states_: np.ndarray

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if hooks := [name for name in _FOREIGN_HOOKS if hasattr(cls, name)]:
            raise TypeError(
                f"{cls.__name__} defines `{hooks[0]}`, which fastkernels never calls. For other "
                "emissions, subclass fastkernels.distributions.Distribution and pass it to HMM."
            )

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: ArrayLike | None = None,
        transmat_prior: ArrayLike | None = None,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = 1000,
        tol: float | str = "auto",
        verbose: bool = False,
        params: str | None = None,
        init_params: str | None = None,
        implementation: str = "scaling",
        *,
        topology: str = "ergodic",
        training: str = "baum-welch",
        n_init: int | str = "auto",
        frozen: dict[str, Any] | None = None,
        end_states: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.startprob_prior = startprob_prior
        self.transmat_prior = transmat_prior
        self.algorithm = algorithm
        self.random_state = random_state
        self.n_iter = n_iter
        self.tol = tol
        self.verbose = verbose
        self.params = params
        self.init_params = init_params
        self.implementation = implementation
        self.topology = topology
        self.training = training
        self.n_init = n_init
        self.frozen = frozen
        self.end_states = end_states
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(
        self,
        X: Any,
        lengths: ArrayLike | None = None,
        states: Any = None,
        *,
        groups: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Train the model.

        Parameters
        ----------
        X : table of shape (n_steps, n_features), list of such tables, or Dask collection of them
            NaN marks a missing value. A memory map is read block by block.
        lengths : array of int, optional
            The lengths of the sequences in a 2-D X.
        states : column name, array of shape (n_steps,) or list of arrays, optional
            Each step's state, or -1 or NaN where it is unknown. If all are known, the fit counts.
        groups : column name, list of names, or array of shape (n_steps,), optional
            In place of `lengths`, each row's id. Other methods remember a name.
        sample_weight : array of shape (n_sequences,), dict or Series by id, or column, optional
            A sequence of weight 3 counts as three copies. A column is constant within each.
        """
        self._check_settings()
        data = self._training_data(X, lengths, states, groups, sample_weight)
        try:
            fit_models([self], [data], self.n_jobs, self.verbose)
        except ValueError:
            self._name_bad_value(self._distribution(self._start_values()), X, lengths, groups)
            self._name_empty_column(data)
            raise
        warn_about([self], [""])
        self._note_training(data)
        return self

    def _training(self, data: Data, is_class: bool) -> Any:
        """The runs of a fit, and a `finish` that turns the best into attributes."""
        return Training(self, data, is_class)

    @property
    def n_features(self) -> Any:
        """As set or learned, or else the width of the parameters that were assigned."""
        state: Any = self.__dict__
        assigned = (state.get(name) for name in ("means_", "lambdas_", "emissionprob_"))
        widths = (np.shape(values)[-1] for values in assigned if np.ndim(values))
        stated = state.get("n_features")
        return next(widths, None) if stated is None else stated

    @n_features.setter
    def n_features(self, value: Any) -> None:
        self.__dict__["n_features"] = value

    def aic(self, X: Any, lengths: ArrayLike | None = None, *, groups: Any = None) -> float:
        """Akaike's information criterion. Lower is better, and a collapsed fit never wins."""
        return self._deviance(X, lengths, groups)[0] + 2 * self._n_free_parameters()

    def bic(self, X: Any, lengths: ArrayLike | None = None, *, groups: Any = None) -> float:
        """The Bayesian information criterion. Lower is better, and a collapsed fit never wins."""
        deviance, n_steps = self._deviance(X, lengths, groups)
        return deviance + self._n_free_parameters() * float(np.log(n_steps))

    def _deviance(self, X: Any, lengths: Any, groups: Any) -> tuple[float, int]:
        totals = self._per_sequence(_scores_and_lengths, X, lengths, None, groups)
        score, n_steps = totals.sum().compute() if is_distributed(X) else totals.sum(axis=0)
        return -2 * float(score - still_unearned(self) * n_steps), n_steps

    def _covariances(self) -> Any:
        return getattr(self._distribution(self.__dict__), "covariances", ())

    def __sklearn_is_fitted__(self) -> bool:
        return all(name in self.__dict__ for name in self._parameters.values())

    def _family(self, values: dict[str, Any], n_features: int | None) -> Distribution:
        """The states' distribution, with those of its parameters that are among `values`.

        `n_features` is given when it is to be trained.
        """
        raise TypeError("BaseHMM has no emissions. Use HMM, with a Distribution.")

    def _untrained(self) -> Distribution:
        return as_family(self._family({}, None), self._labels)

    def _distribution(self, values: dict[str, Any], n_features: int | None = None) -> Distribution:
        family, names = self._family(values, n_features), self._distribution_names
        family = as_family(family, self._labels) if self._labels else family
        frozen = self._frozen() if n_features else {}
        family.frozen = {p: frozen[names[p]] for p in family.parameters if names[p] in frozen}
        family.public_names = names
        return family.sized(self.n_components)

    def _frozen(self) -> dict[str, np.ndarray]:
        """For each attribute that is not trained in every state, a mask of those that keep it."""
        n, trained = self.n_components, self._trained
        untrained = (name for letter, name in self._parameters.items() if letter not in trained)
        has_values = self._freezable() if self.frozen else {}
        frozen = check_frozen(self.frozen, has_values, n)
        if unset := [name for name in frozen if not has_values[name]]:
            raise ValueError(f"{unset[0]} is frozen, so give its values before the fit.")
        return frozen | {name: np.ones(n, bool) for name in untrained}

    def _freezable(self) -> dict[str, bool]:
        """The names that `frozen` may hold, and whether each has values to keep."""
        return {name: name in self._start_values() for name in self._parameters.values()}

    def _start(self, size: DataSize) -> tuple[dict[str, Any], Distribution]:
        """The attributes that a fit starts from, and the distribution with them."""
        values = self._start_values(with_edits=self._edits_suit(size.n_features))
        stated = self._given_values().get("n_features")
        counts_columns = "n_features" not in self._distribution_names.values()  # and not symbols
        if counts_columns and stated not in (None, size.n_features):
            raise ValueError(f"X has {size.n_features} features, but n_features is {stated}.")
        return values, self._distribution(values, size.n_features)

    def _edits_suit(self, n_features: int) -> bool:
        edits = self.__dict__.get("_edits", {})
        by_column = {"means_", "lambdas_"}
        if self.__dict__.get("covariance_type") not in ("spherical", "EII", "VII"):
            by_column.add("covars_")
        return all(np.shape(edits[n][0])[-1:] == (n_features,) for n in by_column & edits.keys())

    def _attributes(self, distribution: Distribution) -> dict[str, Any]:
        """What a fit has learned about the emissions."""
        learned = {self._distribution_names[p]: v for p, v in distribution.values().items()}
        return learned | {"n_features": distribution.n_features}

    def _prepare(self) -> Prepared:
        check_choice("implementation", self.implementation, IMPLEMENTATIONS)
        check_n_jobs(self.n_jobs)
        n = self.n_components
        start = check_probabilities("startprob_", self.startprob_, (n,))
        trans = check_probabilities("transmat_", self.transmat_, (n, n))
        emissions = self._distribution(self.__dict__).emissions()
        return Prepared(self._chain(start, trans), emissions)

    def _chain(self, start: np.ndarray, matrix: np.ndarray) -> Chain:
        return Chain((start, matrix), self.implementation)

    def _prepared(self) -> Prepared:
        """`_prepare`, done again only when a value has changed, even in place."""
        state = self.__dict__
        try:
            arrays = [np.asarray(state[name]) for name in self._parameters.values()]
        except (KeyError, ValueError):
            return self._prepare_anew()
        settings = tuple(map(state.get, _SETTINGS_THAT_PREPARE))
        return memo_of(self).by_value(lambda *_: self._prepare_anew(), settings, arrays)

    def _prepare_anew(self) -> Prepared:
        for name in self._parameters.values():
            check_fitted(self, name)
            if self.__dict__[name] is None:
                raise ValueError(f"{name} must be an array of numbers, not None.")
        return self._prepare()

    @property
    def _trained(self) -> str:
        return "".join(self._parameters) if self.params is None else self.params

    def _n_free_parameters(self) -> int:
        """As in hmmlearn, those that `params` leaves out count. Those in `frozen` do not."""
        n, family = self.n_components, self._distribution(self.__dict__)
        frozen = check_frozen(self.frozen, self._freezable(), n) if self.frozen else {}
        starts, rows = (frozen.get(name, np.zeros(n, bool)) for name in CHAIN_PARAMETERS.values())
        if self.__dict__.get("_topology", self.topology) == "left-right":
            count = np.count_nonzero(~rows[:-1])
        else:
            count = max(n - 1 - starts.sum(), 0) + (n - 1) * np.count_nonzero(~rows)
        if (moves := self._transitions()) is not None:
            count += moves.n_parameters(np.asarray(self.transmat_), moves.held(frozen), rows)
        if frozen:
            count -= n_frozen(parts_in(family, self), frozen_parameters(family, frozen))
        return int(count) + family.n_parameters()

    def _check_settings(self) -> None:
        n = self.n_components
        check_number("n_components", n, 1, whole=True)
        check_number("n_iter", self.n_iter, whole=True)
        check_effort(self, -np.inf)
        check_choice("algorithm", self.algorithm, DECODERS)
        check_choice("topology", self.topology, TOPOLOGIES)
        check_choice("training", self.training, E_STEPS)
        check_n_jobs(self.n_jobs)
        check_memory(
            96 * n * n * (4 if is_auto(self.n_init) else int(self.n_init)), f"Fitting {n} states"
        )
        check_choice("implementation", self.implementation, IMPLEMENTATIONS)
        for name in ("params", "init_params"):
            letters = getattr(self, name) or ""
            if not (isinstance(letters, str) and set(letters) <= self._parameters.keys()):
                raise ValueError(
                    f"{name} must be letters from {''.join(self._parameters)!r}; got {letters!r}."
                )


def _scores_and_lengths(model: Prepared, sequences: Sequences) -> np.ndarray:
    return np.column_stack([queries.scores(model, sequences), np.diff(sequences.bounds)])
