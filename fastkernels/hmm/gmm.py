"""Hidden Markov models with a mixture of Gaussians in each state."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastkernels.distributions.normal import Normal
from fastkernels.distributions.normal_mixture import NormalMixture
from fastkernels.engine.checks import check_number
from fastkernels.hmm.base import CHAIN_PARAMETERS, BaseHMM
from fastkernels.hmm.gaussian_priors import gaussian_attributes, with_mixture_priors


class GMMHMM(BaseHMM):
    """A hidden Markov model whose observations come from a Gaussian mixture in each state.

    Parameters
    ----------
    n_mix : int
        Components in each state's mixture.
    covariance_type : str
        As in `GaussianHMM`. What a type shares, such as a "tied" one, it shares within each state.
    rank : int, optional
        The latent dimensions of "ppca" and "factor", by default 1.
    min_covar : float, optional
        The floor under every variance. By default it follows each column's own resolution.
    weights_prior : float or array-like
        A Dirichlet prior on each mixture's weights.
    means_prior, means_weight : float or array-like
        The mean and weight of a normal prior on the means.
    covars_prior, covars_weight : float or array-like, optional
        As in hmmlearn: α and β of an inverse-gamma prior ("diag", "spherical"), or the scale and
        degrees of freedom of an inverse-Wishart prior. By default there is no prior.
    params, init_params : str
        "m", "c" and "w" stand for `means_`, `covars_` and `weights_`. See `BaseHMM` for the rest.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components, n_mix)
    means_ : ndarray of shape (n_components, n_mix, n_features)
    covars_ : ndarray
        For each state, the shape of `GaussianMixture.covariances_`.
    variance_floor_, n_collapsed_, loadings_, noise_variance_
        As in `GaussianHMM`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> GMMHMM(2, n_mix=4, tol=10.0, random_state=0).fit(X).means_.shape
    (2, 4, 3)
    """

    _parameters: ClassVar = CHAIN_PARAMETERS | {"m": "means_", "c": "covars_", "w": "weights_"}
    _distribution_names: ClassVar = {
        "weights": "weights_",
        "means": "means_",
        "covariances": "covars_",
    }
    _interprets: ClassVar = {"covariance_type": "covars_"}
    weights_: np.ndarray
    means_: np.ndarray
    covars_: np.ndarray

    def __init__(
        self,
        n_components: int = 1,
        n_mix: int = 1,
        min_covar: float | None = None,
        startprob_prior: ArrayLike | None = None,
        transmat_prior: ArrayLike | None = None,
        weights_prior: ArrayLike = 1.0,
        means_prior: ArrayLike = 0.0,
        means_weight: ArrayLike = 0.0,
        covars_prior: ArrayLike | None = None,
        covars_weight: ArrayLike | None = None,
        algorithm: str = "viterbi",
        covariance_type: str = "diag",
        random_state: Any = None,
        n_iter: int = 1000,
        tol: float | str = "auto",
        verbose: bool = False,
        params: str = "stmcw",
        init_params: str | None = None,
        implementation: str = "scaling",
        *,
        rank: int | None = None,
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
        self.n_mix = n_mix
        self.rank = rank
        self.min_covar = min_covar
        self.weights_prior = weights_prior
        self.means_prior = means_prior
        self.means_weight = means_weight
        self.covars_prior = covars_prior
        self.covars_weight = covars_weight
        self.covariance_type = covariance_type

    def _family(self, values: dict[str, Any], n_features: int | None) -> Normal:
        check_number("n_mix", self.n_mix, 1, whole=True)
        given = {
            parameter: values.get(name) for parameter, name in self._distribution_names.items()
        }
        normal = NormalMixture(
            self.covariance_type, self.n_mix, self.weights_prior, rank=self.rank, **given
        )
        return with_mixture_priors(normal, self, n_features) if n_features else normal

    def _attributes(self, distribution: Any) -> dict[str, Any]:
        return super()._attributes(distribution) | gaussian_attributes(
            self, distribution, (self.n_mix,)
        )
