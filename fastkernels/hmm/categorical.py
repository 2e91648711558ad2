"""Hidden Markov models whose observations are symbols."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastkernels.distributions.categorical import Categorical
from fastkernels.hmm.base import CHAIN_PARAMETERS, BaseHMM


class CategoricalHMM(BaseHMM):
    """A hidden Markov model whose observations are the symbols 0, 1, ... in one column.

    Parameters
    ----------
    emissionprob_prior : float or array-like, optional
        A Dirichlet prior. A value of 1 + c adds a pseudocount of c.
    n_features : int, optional
        The number of symbols. By default, one more than the largest in the training data.
    params, init_params : str
        "e" stands for `emissionprob_`. See `BaseHMM` for these and the other parameters.

    Attributes
    ----------
    emissionprob_ : ndarray of shape (n_components, n_features)
    labels_ : ndarray or None
        If the training data held labels such as strings, symbol i stands for ``labels_[i]``.

    Examples
    --------
    >>> model = CategoricalHMM(2).fit([[0], [0], [1], [2]], states=[0, 0, 1, 1])
    >>> model.emissionprob_.tolist()
    [[1.0, 0.0, 0.0], [0.0, 0.5, 0.5]]
    """

    _parameters: ClassVar = CHAIN_PARAMETERS | {"e": "emissionprob_"}
    _distribution_names: ClassVar = {
        "probabilities": "emissionprob_",
        "prior": "emissionprob_prior",
        "n_symbols": "n_features",
    }
    emissionprob_: np.ndarray

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: ArrayLike | None = None,
        transmat_prior: ArrayLike | None = None,
        *,
        emissionprob_prior: ArrayLike | None = None,
        n_features: int | None = None,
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
        self.emissionprob_prior = emissionprob_prior
        self.n_features = n_features

    @property
    def labels_(self) -> np.ndarray | None:
        return self.__dict__.get("_labels", {}).get(None)

    def _family(self, values: dict[str, Any], n_features: int | None) -> Categorical:
        stated, probabilities = self._given_values().get("n_features"), values.get("emissionprob_")
        return Categorical(stated, prior=self.emissionprob_prior, probabilities=probabilities)

    def _attributes(self, distribution: Any) -> dict[str, Any]:
        return super()._attributes(distribution) | {"n_features": distribution.n_symbols}
