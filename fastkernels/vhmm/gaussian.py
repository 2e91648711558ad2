"""Variational hidden Markov models with one Gaussian in each state."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastkernels.distributions.base import TrainingData
from fastkernels.distributions.normal import Normal
from fastkernels.engine.checks import check_choice, check_shape
from fastkernels.fitting.variational.interface import COVARIANCE_TYPES, check_above
from fastkernels.fitting.variational.posteriors import (
    GaussianPosterior,
    GaussianPrior,
    overall_gaussian,
)
from fastkernels.gaussians.parameters import Floor
from fastkernels.gaussians.structures import structure_named
from fastkernels.hmm.gaussian import GaussianHMM
from fastkernels.vhmm.base import Values, VariationalBaseHMM

_PRIOR_SHARE = 1e-3  # of each column's variance: hmmlearn's prior, where the variance is 1
_FLOOR_SHARE = 1e-5


class VariationalGaussianHMM(VariationalBaseHMM, GaussianHMM):
    """A `GaussianHMM` with Gaussian-Wishart posteriors, which uses only the states that it needs.

    Parameters
    ----------
    covariance_type : {"full", "tied", "diag", "spherical"}
    means_prior : array-like of shape (n_components, n_features), optional
        By default, the data's mean.
    beta_prior : float or array-like of shape (n_components,), optional
        The steps that `means_prior` is worth, by default 1.
    dof_prior : float or array-like of shape (n_components,), optional
        The Wisharts' degrees of freedom, by default n_features.
    scale_prior : array-like, optional
        Their inverse scales, in the shape of the covariance type. By default, a diagonal of a
        thousandth of each column's variance.
    params, init_params : str
        "m" stands for the means and betas, and "c" for the degrees of freedom and scales. See
        `VariationalBaseHMM` for the other parameters.

    Attributes
    ----------
    means_prior_, beta_prior_, dof_prior_, scale_prior_ : ndarray
    means_posterior_, beta_posterior_, dof_posterior_, scale_posterior_ : ndarray
    means_, covars_ : ndarray
        `means_posterior_`, and `scale_posterior_` over `dof_posterior_` as full matrices.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(np.repeat([0, 6, 0, 6], 50))[:, None]
    >>> VariationalGaussianHMM(5, random_state=0).fit(X).unused_states_.tolist()
    [2, 3, 4]
    """

    _stems: ClassVar = VariationalBaseHMM._stems | {"m": ("means", "beta"), "c": ("dof", "scale")}
    _whole_start: ClassVar = (
        *VariationalBaseHMM._whole_start, "means_", "beta_posterior_", "covars_", "dof_posterior_"
    )  # fmt: skip

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "full",
        startprob_prior: ArrayLike | None = None,
        transmat_prior: ArrayLike | None = None,
        means_prior: ArrayLike | None = None,
        beta_prior: ArrayLike | None = None,
        dof_prior: ArrayLike | None = None,
        scale_prior: ArrayLike | None = None,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = 1000,
        tol: float | str = "auto",
        verbose: bool = False,
        params: str = "stmc",
        init_params: str | None = None,
        implementation: str = "scaling",
        *,
        n_init: int | str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            n_components, covariance_type, None, startprob_prior, transmat_prior,
            algorithm=algorithm, random_state=random_state, n_iter=n_iter, tol=tol, verbose=verbose,
            params=params, init_params=init_params, implementation=implementation, n_init=n_init,
            n_jobs=n_jobs,
        )  # fmt: skip
        self.means_prior = means_prior  # type: ignore[assignment]
        self.beta_prior = beta_prior
        self.dof_prior = dof_prior
        self.scale_prior = scale_prior

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "means_posterior_":
            self.__dict__["means_"] = value

    @property
    def _by_state(self) -> tuple[str, ...]:
        shared = ("dof", "scale", "covars") if self.covariance_type == "tied" else ()
        return tuple(name for name in super()._by_state if not name.startswith(shared))

    @property
    def _dof_shape(self) -> tuple[int, ...]:
        return () if self.covariance_type == "tied" else (self.n_components,)

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("covariance_type", self.covariance_type, COVARIANCE_TYPES)

    def _family(self, values: Values, n_features: int | None) -> Normal:
        return super()._family(values, None)  # and so without GaussianHMM's priors

    def _state_estimates(self, values: Values) -> Values:
        n, estimates = self.n_components, {}
        if (name := "means_posterior_") in values:
            estimates["means_"] = check_shape(name, values[name], (n, None))
        if (name := "scale_posterior_") in values:
            if "dof_posterior_" not in values:
                raise ValueError("scale_posterior_ is set, so dof_posterior_ must be too.")
            dofs = check_above("dof_posterior_", values["dof_posterior_"], self._dof_shape)
            d = np.atleast_1d(values[name]).shape[-1]
            shape = structure_named(self.covariance_type).public_shape(n, d)
            estimates["covars_"] = (check_shape(name, values[name], shape).T / dofs).T
        return estimates

    def _states(self, family: Any, values: Values, data: TrainingData, trained: Any) -> Any:
        n, d, structure = self.n_components, data.n_features, family.structure
        shape, stacked = structure.public_shape(n, d), structure.stacked_shape(1, n, d)
        needs_data = bool(family.unset()) or any(
            getattr(self, name) is None and f"{name}_" not in values
            for name in ("means_prior", "scale_prior")
        )
        family.min_variance, overall, middle, scales = 0.0, None, None, None
        family.adapt_to(data, smooths=needs_data)
        if needs_data:
            overall = overall_gaussian(family, data.rows)[0]
            variances = structure.variances(overall.covariances)[0] * np.ones(d)
            middle, scales = overall.means, _PRIOR_SHARE * structure.of_variances(variances)
            scales = np.broadcast_to(scales, stacked).reshape(shape)
            if overall.n_collapsed:  # the largest state would be the thinnest, and swallow the rest
                family.floor = Floor(_FLOOR_SHARE * variances, family.floor.relative)
        prior = GaussianPrior(
            self._prior("means", values, middle, (n, d), -np.inf),
            self._prior("beta", values, 1.0, (n,)),
            self._prior("dof", values, d, self._dof_shape, d - 1).reshape(-1),
            self._prior("scale", values, scales, shape, -np.inf).reshape(stacked),
        )
        if (betas := values.get(name := "beta_posterior_")) is not None:
            betas = check_above(name, betas, (n,))
        if (dofs := values.get(name := "dof_posterior_")) is not None:
            dofs = check_above(name, dofs, self._dof_shape, d - 1)
        return GaussianPosterior(family, prior, overall, betas, dofs)

    def _state_values(self, states: GaussianPosterior) -> Values:
        prior, (betas, dofs) = states.prior, states.tables
        values, dof = self._attributes(states.family), dofs.posterior.reshape(self._dof_shape)[()]
        return values | {
            "means_prior_": prior.means.copy(),
            "beta_prior_": betas.prior[0],
            "dof_prior_": dofs.prior.reshape(self._dof_shape)[()],
            "scale_prior_": prior.scales.reshape(values["covars_"].shape).copy(),
            "means_posterior_": values["means_"],
            "beta_posterior_": betas.posterior[0],
            "dof_posterior_": dof,
            "scale_posterior_": (values["covars_"].T * dof).T,
        }
