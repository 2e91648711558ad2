"""Hidden Markov models with any distribution in their states."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastkernels.distributions.base import Distribution
from fastkernels.distributions.by_column import as_family, by_column, learned_emissions
from fastkernels.distributions.design import Design
from fastkernels.engine.estimator import check_fitted
from fastkernels.engine.memo import memo_of
from fastkernels.fitting.durations import Durations
from fastkernels.fitting.transitions import TransitionModel, check_transitions
from fastkernels.hmm.base import CHAIN_PARAMETERS, BaseHMM
from fastkernels.reading.parameters import frozen_parameters
from fastkernels.trellis.chain import Chain
from fastkernels.trellis.emissions import Prepared
from fastkernels.trellis.varying import VaryingChain


class HMM(BaseHMM):
    """A hidden Markov model whose states' observations come from a `Distribution`.

    Parameters
    ----------
    emissions : Distribution, or dict from a column's name (or a tuple of names) to one
        With any parameters that are to start from. A dict ignores the columns that it leaves out.
    transitions : Logistic or Durations, optional
        By default, the chain has one transition matrix.
    params, init_params : str
        "e" stands for `emissions_`. See `BaseHMM` for these and the other parameters.

    Attributes
    ----------
    emissions_ : Distribution or dict
        A copy of `emissions` with the learned parameters.
    transitions_ : Logistic or Durations
        Likewise, if there are `transitions`. "t" stands for this and `transmat_`.

    Examples
    --------
    >>> from fastkernels.distributions import Poisson
    >>> HMM(2, Poisson()).fit([1, 3, 10, 12], states=[0, 0, 1, 1]).emissions_.rates.tolist()
    [[2.0], [11.0]]
    """

    _parameters: ClassVar = CHAIN_PARAMETERS | {"e": "emissions_"}
    _numbers_are_labels: ClassVar = True
    emissions_: Any

    def __init__(
        self,
        n_components: int,
        emissions: Distribution | dict[Any, Distribution],
        transitions: TransitionModel | None = None,
        *,
        startprob_prior: ArrayLike | None = None,
        transmat_prior: ArrayLike | None = None,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = 1000,
        tol: float | str = "auto",
        verbose: bool = False,
        params: str = "ste",
        init_params: str | None = None,
        implementation: str = "scaling",
        topology: str = "ergodic",
        training: str = "baum-welch",
        n_init: int | str = "auto",
        frozen: dict[str, Any] | None = None,
        end_states: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            n_components, startprob_prior, transmat_prior, algorithm, random_state, n_iter, tol,
            verbose, params, init_params, implementation,
            topology=topology, training=training, n_init=n_init, frozen=frozen,
            end_states=end_states, n_jobs=n_jobs,
        )  # fmt: skip
        self.emissions = emissions
        self.transitions = transitions

    def transition_matrices(self, covariates: Any) -> np.ndarray:
        """Under `Logistic`, the matrix that each row of a table gives: rows × states × states."""
        chain, design = self._prepared().chain, self._design()
        if not (design and isinstance(chain, VaryingChain)):
            raise ValueError("These transitions follow no covariates. Their matrix is transmat_.")
        rows = design.transition_rows(covariates, 1)
        return chain.matrices(rows, as_logs=False).transpose(2, 0, 1)

    def get_stationary_distribution(self) -> np.ndarray:
        """The long-run share of time in each state; under `Logistic`, at its `centre`."""
        shares = super().get_stationary_distribution()
        if isinstance(durations := self._transitions(), Durations):
            shares = shares * durations.means
        return shares / shares.sum()

    def _transitions(self) -> TransitionModel | None:
        """Checked, as they stand."""
        if (
            given := check_transitions(self.__dict__.get("transitions_", self.transitions))
        ) is None:
            return None
        if (sized := given.sized(self.n_components)).unset():
            check_fitted(self, "transitions_")
        return sized

    def _chain(self, start: np.ndarray, matrix: np.ndarray) -> Chain:
        if (transitions := self._transitions()) is None:
            return super()._chain(start, matrix)
        return transitions.chain(start, matrix, self.implementation)

    def _shaping(self) -> tuple:
        parts = by_column(as_family(self.emissions)).items()
        return self.n_components, *(repr((key, type(p).__name__, vars(p))) for key, p in parts)

    def _edits_suit(self, n_features: int) -> bool:
        sized = self._untrained().sized(self.n_components)
        return vars(sized).get("n_features", n_features) == n_features

    def _family(self, values: dict[str, Any], n_features: int | None) -> Distribution:
        return as_family(values.get("emissions_", self.emissions), self._labels)

    def _untrained(self) -> Distribution:
        return self._family(self._start_values(), None)

    def _distribution(self, values: dict[str, Any], n_features: int | None = None) -> Distribution:
        family = self._family(values, None)
        if n_features:
            family = family.replace(frozen=frozen_parameters(family, self._frozen()))
        return family.sized(self.n_components)

    def _freezable(self) -> dict[str, bool]:
        unset, names = (family := self._untrained()).unset(), super()._freezable()
        if (transitions := check_transitions(self.transitions)) is not None:
            names["transitions_"] = not transitions.unset()
        return names | {"emissions_": not unset} | {p: p not in unset for p in family.parameters}

    def _frozen(self) -> dict[str, np.ndarray]:
        frozen = super()._frozen()
        return frozen if "t" in self._trained else frozen | {"transitions_": frozen["transmat_"]}

    def _attributes(self, distribution: Distribution) -> dict[str, Any]:
        values = self._start_values(with_edits=self._edits_suit(distribution.n_features))
        emissions = learned_emissions(self._family(values, None), distribution)
        return {"emissions_": emissions, "n_collapsed_": distribution.n_collapsed}

    def _design_for(self, family: Distribution) -> Design:
        return Design(family, getattr(check_transitions(self.transitions), "covariate_names", ()))

    def _design(self, model: Prepared | None = None) -> Design | None:
        latest = memo_of(self).latest
        return latest[1] if latest and latest[0] is model else self._ready()[1]

    def _training_design(self) -> Design | None:
        return self._design_for(self._untrained()).unless_plain()

    def _prepared(self) -> Prepared:
        return self._ready()[0]

    def _ready(self) -> tuple[Prepared, Design | None]:
        """Made again only when a value has changed, even in place."""
        get = self.__dict__.get
        sources = (
            self.n_components, self.implementation, self.n_jobs, get("_labels"), get("startprob_"),
            get("transmat_"), get("emissions_", self.emissions),
            get("transitions_", self.transitions),
        )  # fmt: skip
        return memo_of(self).by_content(self._make_ready, sources)

    def _make_ready(self) -> tuple[Prepared, Design | None]:
        for name in CHAIN_PARAMETERS.values():
            check_fitted(self, name)
        if (family := self._family(self.__dict__, None)).unset():
            check_fitted(self, "emissions_")
        names = getattr(self._transitions(), "covariate_names", ())
        return self._prepare(), Design(family.sized(self.n_components), names).unless_plain()
