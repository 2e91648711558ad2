"""Variational hidden Markov models whose observations are symbols."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastkernels.distributions.base import TrainingData
from fastkernels.distributions.categorical import Categorical
from fastkernels.fitting.variational.interface import check_above
from fastkernels.fitting.variational.posteriors import SymbolPosterior
from fastkernels.hmm.categorical import CategoricalHMM
from fastkernels.vhmm.base import Values, VariationalBaseHMM, dirichlet_values, expected_logs


class VariationalCategoricalHMM(VariationalBaseHMM, CategoricalHMM):
    """A `CategoricalHMM` with Dirichlet posteriors, which uses only the states that it needs.

    Parameters
    ----------
    emissionprob_prior : float or array-like, optional
        The Dirichlets' concentrations, by default 1 / n_features.
    n_features : int, optional
        The number of symbols. By default, one more than the largest in the training data.
    params, init_params : str
        "e" stands for the emissions. See `VariationalBaseHMM` for the other parameters.

    Attributes
    ----------
    emissionprob_prior_, emissionprob_posterior_ : ndarray of shape (n_components, n_features)
    emissionprob_ : ndarray of shape (n_components, n_features)
        The posterior mean.

    Examples
    --------
    >>> X = [[0], [1], [2]] * 40
    >>> VariationalCategoricalHMM(5, random_state=0).fit(X).unused_states_.tolist()
    [3, 4]
    """

    _stems: ClassVar = VariationalBaseHMM._stems | {"e": ("emissionprob",)}
    _dirichlets: ClassVar = (*VariationalBaseHMM._dirichlets, "emissionprob")
    _whole_start: ClassVar = (*VariationalBaseHMM._whole_start, "emissionprob_posterior_")
    emissionprob_posterior_: np.ndarray

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: ArrayLike | None = None,
        transmat_prior: ArrayLike | None = None,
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
        *,
        n_init: int | str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            n_components, startprob_prior, transmat_prior, emissionprob_prior=emissionprob_prior,
            n_features=n_features, algorithm=algorithm, random_state=random_state, n_iter=n_iter,
            tol=tol, verbose=verbose, params=params, init_params=init_params,
            implementation=implementation, n_init=n_init, n_jobs=n_jobs,
        )  # fmt: skip

    @property
    def emissionprob_log_subnorm_(self) -> np.ndarray:
        """E log `emissionprob_`, which an E-step takes in its place."""
        return expected_logs(self.emissionprob_posterior_)

    def _family(self, values: Values, n_features: int | None) -> Categorical:
        family = super()._family(values, n_features)
        if family.n_symbols is None and (shape := np.shape(values.get("emissionprob_prior_", 0))):
            family.n_symbols = shape[-1]
        return family

    def _state_estimates(self, values: Values) -> Values:
        if (name := "emissionprob_posterior_") not in values:
            return {}
        posterior = check_above(name, values[name], (self.n_components, None))
        return {"emissionprob_": posterior / posterior.sum(axis=1, keepdims=True)}

    def _states(self, family: Any, values: Values, data: TrainingData, trained: Any) -> Any:
        family.adapt_to(data, smooths=False)
        shape = self.n_components, family.n_symbols
        return SymbolPosterior(family, self._dirichlet("e", values, shape, trained))

    def _state_values(self, states: SymbolPosterior) -> Values:
        prior, posterior, _ = states.table
        return dirichlet_values("emissionprob", prior, posterior) | {"n_features": prior.shape[1]}
