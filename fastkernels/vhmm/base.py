"""What the variational HMMs share: their priors and posteriors as attributes."""

from typing import Any, ClassVar

import numpy as np
from scipy.special import digamma

from fastkernels.compiled.em.conjugate import Pseudocounts
from fastkernels.distributions.base import TrainingData
from fastkernels.engine.blocks import Data
from fastkernels.engine.checks import check_prior
from fastkernels.engine.estimator import check_fitted
from fastkernels.fitting.variational.hmm import HMMPosterior
from fastkernels.fitting.variational.interface import check_above, not_offered
from fastkernels.fitting.variational.posteriors import pseudocounts
from fastkernels.fitting.variational.search import UNUSED_BELOW_ROWS
from fastkernels.hmm.base import BaseHMM
from fastkernels.vhmm.training import VariationalTraining

Values = dict[str, Any]


class VariationalBaseHMM(BaseHMM):
    """A hidden Markov model with a posterior over its parameters, less its emissions.

    It scores, decodes and samples with the posterior means.

    Parameters
    ----------
    n_components : int
        The most states. Those that the data has no use for keep their priors.
    startprob_prior, transmat_prior : float or array-like, optional
        The Dirichlets' concentrations, by default 1 / n_components.
    tol : "auto" or float
        As in `BaseHMM`, for the lower bound on the evidence.
    n_init : "auto" or int
        "auto" merges and splits states while that raises the bound. A number of starts keeps the
        highest.
    params, init_params : str
        A letter stands for a prior and its posterior. See `BaseHMM` for these and the rest.

    Attributes
    ----------
    startprob_prior_, startprob_posterior_ : ndarray of shape (n_components,)
    transmat_prior_, transmat_posterior_ : ndarray of shape (n_components, n_components)
    startprob_, transmat_ : ndarray
        The posterior means.
    history_ : ndarray
        The lower bound before each update.
    unused_states_ : ndarray
        The states in which the training data spent less than a tenth of a step.
    """

    _is_variational = True
    partial_fit = not_offered("partial_fit", "Give fit a memory map or a Dask collection.")
    # For each letter, the names that are followed by "_prior_" and "_posterior_".
    _stems: ClassVar[dict[str, tuple[str, ...]]] = {"s": ("startprob",), "t": ("transmat",)}
    _dirichlets: ClassVar[tuple[str, ...]] = ("startprob", "transmat")
    _whole_start: ClassVar[tuple[str, ...]] = ("startprob_posterior_", "transmat_posterior_")

    startprob_posterior_: np.ndarray
    transmat_posterior_: np.ndarray
    _occupancy: np.ndarray

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name.endswith(("_prior_", "_posterior_")):
            self._remember(name, value)

    @property
    def unused_states_(self) -> np.ndarray:
        check_fitted(self, "_occupancy")
        return np.flatnonzero(self._occupancy <= UNUSED_BELOW_ROWS)

    @property
    def startprob_subnorm_(self) -> np.ndarray:
        """exp E log `startprob_`, which an E-step takes in its place."""
        return np.exp(expected_logs(self.startprob_posterior_))

    @property
    def transmat_subnorm_(self) -> np.ndarray:
        """exp E log `transmat_`."""
        return np.exp(expected_logs(self.transmat_posterior_))

    def _training(self, data: Data, is_class: bool) -> VariationalTraining:
        return VariationalTraining(self, data, is_class)

    def _names(self, letters: Any) -> list[str]:
        stems = [stem for letter in letters for stem in self._stems[letter]]
        return [f"{stem}_{kind}_" for stem in stems for kind in ("prior", "posterior")]

    @property
    def _by_state(self) -> tuple[str, ...]:
        """The fitted arrays whose first axis is the states."""
        return *self._names(self._stems), *self._parameters.values(), "_occupancy"

    def _start_values(self, with_edits: bool = True) -> Values:
        values, state = super()._start_values(with_edits), self.__dict__
        if self.init_params is not None:
            kept = self._names(self._stems.keys() - set(self.init_params))
            values = values | {name: state[name] for name in kept if name in state}
        return values | self._state_estimates(values)

    def _state_estimates(self, values: Values) -> Values:
        """The emissions' attributes that follow from the posteriors among these."""
        raise NotImplementedError

    def _prior(self, stem: str, values: Values, default: Any, shape: tuple, low: float = 0) -> Any:
        """The attribute if it was assigned, or else the setting, or else the default."""
        if (name := f"{stem}_prior_") in values:
            return check_above(name, values[name], shape, low)
        if (setting := check_prior(name := f"{stem}_prior", getattr(self, name), shape)) is None:
            return np.full(shape, default, float)
        return check_above(name, np.full(shape, setting), shape, low)

    def _dirichlet(self, letter: str, values: Values, shape: tuple, trained: Any) -> Pseudocounts:
        (stem,) = self._stems[letter]
        if (posterior := values.get(name := f"{stem}_posterior_")) is not None:
            posterior = check_above(name, posterior, shape)
        prior = self._prior(stem, values, 1 / shape[-1], shape)
        return pseudocounts(prior, posterior, letter in trained)

    def _posterior(self, values: Values, data: TrainingData, is_blank: bool) -> HMMPosterior:
        """From attributes. One that `is_blank` may lack some, and nothing in it is frozen."""
        n, trained = self.n_components, self._stems if is_blank else self._trained
        family = self._distribution(values, None if is_blank else data.n_features)
        return HMMPosterior(
            self._dirichlet("s", values, (n,), trained),
            self._dirichlet("t", values, (n, n), trained),
            self._states(family, values, data, trained),
        )

    def _states(self, family: Any, values: Values, data: TrainingData, trained: Any) -> Any:
        """The emissions' part of `_posterior`."""
        raise NotImplementedError

    def _values_of(self, posterior: HMMPosterior) -> Values:
        """The inverse of `_posterior`."""
        start, moves, states = posterior
        values = self._state_values(states)
        values |= dirichlet_values("startprob", start.prior[0], start.posterior[0])
        return values | dirichlet_values("transmat", moves.prior, moves.posterior)

    def _state_values(self, states: Any) -> Values:
        """The emissions' part of `_values_of`."""
        raise NotImplementedError


def dirichlet_values(stem: str, prior: np.ndarray, posterior: np.ndarray) -> Values:
    mean = posterior / posterior.sum(axis=-1, keepdims=True)
    return {f"{stem}_prior_": prior, f"{stem}_posterior_": posterior, f"{stem}_": mean}


def expected_logs(concentrations: Any) -> np.ndarray:
    return digamma(concentrations) - digamma(np.sum(concentrations, axis=-1, keepdims=True))
