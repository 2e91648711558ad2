"""Hidden Markov models with any distribution in their states."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastkernels.distributions.base import Distribution, check_distribution, learned_copy
from fastkernels.engine.estimator import check_fitted
from fastkernels.hmm.base import CHAIN_PARAMETERS, BaseHMM
from fastkernels.trellis.emissions import Prepared


class HMM(BaseHMM):
    """A hidden Markov model whose states' observations come from a `Distribution`.

    Parameters
    ----------
    emissions : Distribution
        With any parameters that are to start from.
    params, init_params : str
        "e" stands for `emissions_`. See `BaseHMM` for these and the other parameters.

    Attributes
    ----------
    emissions_ : Distribution
        A copy of `emissions` with the learned parameters.

    Examples
    --------
    >>> from fastkernels.distributions import Poisson
    >>> HMM(2, Poisson()).fit([1, 3, 10, 12], states=[0, 0, 1, 1]).emissions_.rates.tolist()
    [[2.0], [11.0]]
    """

    _parameters: ClassVar = CHAIN_PARAMETERS | {"e": "emissions_"}
    emissions_: Distribution

    def __init__(
        self,
        n_components: int,
        emissions: Distribution,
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

    @property
    def _lags(self) -> int:  # type: ignore[override]
        return check_distribution(self._start_values().get("emissions_", self.emissions)).lags

    def _shaping(self) -> tuple:
        return self.n_components, type(self.emissions).__name__, repr(vars(self.emissions))

    def _edits_suit(self, n_features: int) -> bool:
        edited = self._start_values().get("emissions_", self.emissions)
        sized = check_distribution(edited).sized(self.n_components)
        return vars(sized).get("n_features", n_features) == n_features

    def _distribution(self, values: dict[str, Any], n_features: int | None = None) -> Distribution:
        family = check_distribution(values.get("emissions_", self.emissions))
        frozen = (
            {}
            if "e" in self._trained
            else dict.fromkeys(family.parameters, np.ones(self.n_components, bool))
        )
        return family.replace(frozen=frozen).sized(self.n_components)

    def _attributes(self, distribution: Distribution) -> dict[str, Any]:
        values = self._start_values(with_edits=self._edits_suit(distribution.n_features))
        emissions = learned_copy(values.get("emissions_", self.emissions), distribution)
        return {"emissions_": emissions, "n_collapsed_": distribution.n_collapsed}

    def _prepared(self) -> Prepared:
        """Nothing is remembered, since any attribute of the distribution may matter."""
        for name in CHAIN_PARAMETERS.values():
            check_fitted(self, name)
        if check_distribution(self.__dict__.get("emissions_", self.emissions)).unset():
            check_fitted(self, "emissions_")
        return self._prepare()
