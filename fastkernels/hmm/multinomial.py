"""Hidden Markov models whose observations are counts among categories."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastkernels.distributions.multinomial import Multinomial
from fastkernels.hmm.base import CHAIN_PARAMETERS, BaseHMM


class MultinomialHMM(BaseHMM):
    """A hidden Markov model whose steps count how many trials fell in each category.

    X has a column for each category. For one symbol at each step, use `CategoricalHMM`.

    Parameters
    ----------
    n_trials : int or array-like of shape (n_steps,), optional
        What the training steps must add up to, and what sampled steps do. By default steps may
        have any totals, and a fit sets it if they all have the same.
    emissionprob_prior : float or array-like, optional
        A Dirichlet prior. A value of 1 + c adds a pseudocount of c.
    params, init_params : str
        "e" stands for `emissionprob_`. See `BaseHMM` for these and the other parameters.

    Attributes
    ----------
    emissionprob_ : ndarray of shape (n_components, n_features)

    Examples
    --------
    >>> model = MultinomialHMM(2).fit([[4, 0], [2, 2], [1, 3], [1, 3]], states=[0, 0, 1, 1])
    >>> model.emissionprob_.tolist()
    [[0.75, 0.25], [0.25, 0.75]]
    """

    _parameters: ClassVar = CHAIN_PARAMETERS | {"e": "emissionprob_"}
    _distribution_names: ClassVar = {
        "probabilities": "emissionprob_",
        "prior": "emissionprob_prior",
    }
    emissionprob_: np.ndarray

    def __init__(
        self,
        n_components: int = 1,
        n_trials: ArrayLike | None = None,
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
        *,
        emissionprob_prior: ArrayLike | None = None,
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
        self.n_trials = n_trials
        self.emissionprob_prior = emissionprob_prior

    def __setattr__(self, name: str, value: Any) -> None:
        """Only an `n_trials` that the user gave binds a later fit, or a clone."""
        super().__setattr__(name, value)
        if name == "n_trials":
            self.__dict__["_given"] = self._given_values() | {name: value}
            self.__dict__.pop("_cache", None)

    def _family(self, values: dict[str, Any], n_features: int | None) -> Multinomial:
        n_trials = self._given_values()["n_trials"] if n_features else self.n_trials
        probabilities = values.get("emissionprob_")
        return Multinomial(n_trials, prior=self.emissionprob_prior, probabilities=probabilities)

    def _attributes(self, distribution: Any) -> dict[str, Any]:
        given = self._given_values()["n_trials"]
        n_trials = distribution.n_trials if given is None else given
        return super()._attributes(distribution) | {"n_trials": n_trials}
