"""Hidden Markov models whose observations are counts."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastkernels.distributions.poisson import Poisson
from fastkernels.hmm.base import CHAIN_PARAMETERS, BaseHMM


class PoissonHMM(BaseHMM):
    """A hidden Markov model whose observations are independent Poisson counts.

    Parameters
    ----------
    lambdas_prior, lambdas_weight : float or array-like
        As in hmmlearn, a rate is (prior + n × the state's mean count) / (weight + n), where n is
        the number of steps in all.
    params, init_params : str
        "l" stands for `lambdas_`. See `BaseHMM` for these and the other parameters.

    Attributes
    ----------
    lambdas_ : ndarray of shape (n_components, n_features)

    Examples
    --------
    >>> PoissonHMM(2).fit([[1], [3], [10], [12]], states=[0, 0, 1, 1]).lambdas_.tolist()
    [[2.0], [11.0]]
    """

    _parameters: ClassVar = CHAIN_PARAMETERS | {"l": "lambdas_"}
    _distribution_names: ClassVar = {
        "rates": "lambdas_",
        "prior": "lambdas_prior",
        "prior_weight": "lambdas_weight",
    }
    lambdas_: np.ndarray

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: ArrayLike | None = None,
        transmat_prior: ArrayLike | None = None,
        lambdas_prior: ArrayLike | None = None,
        lambdas_weight: ArrayLike = 0.0,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = 1000,
        tol: float | str = "auto",
        verbose: bool = False,
        params: str = "stl",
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
        super().__init__(
            n_components, startprob_prior, transmat_prior, algorithm, random_state, n_iter, tol,
            verbose, params, init_params, implementation,
            topology=topology, training=training, n_init=n_init, frozen=frozen,
            end_states=end_states, n_jobs=n_jobs,
        )  # fmt: skip
        self.lambdas_prior = lambdas_prior
        self.lambdas_weight = lambdas_weight

    def _family(self, values: dict[str, Any], n_features: int | None) -> Poisson:
        rates = values.get("lambdas_")
        return Poisson(prior=self.lambdas_prior, prior_weight=self.lambdas_weight, rates=rates)
