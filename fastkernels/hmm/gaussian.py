"""Hidden Markov models with one Gaussian in each state."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastkernels.distributions.normal import Normal
from fastkernels.engine.checks import check_shape
from fastkernels.gaussians.parameters import check_covariances
from fastkernels.gaussians.structures import structure_named
from fastkernels.hmm.base import CHAIN_PARAMETERS, BaseHMM
from fastkernels.hmm.gaussian_priors import gaussian_attributes, with_state_priors


class GaussianHMM(BaseHMM):
    """A hidden Markov model with Gaussian observations.

    Parameters
    ----------
    covariance_type : str
        "diag", "spherical", "full", "tied", a code of mclust's such as "VVE", "ppca" or "factor".
    rank : int, optional
        The latent dimensions of "ppca" and "factor", by default 1.
    min_covar : float, optional
        The floor under every variance. By default it follows each column's own resolution.
    means_prior, means_weight : float or array-like
        The mean and weight of a normal prior on the means.
    covars_prior, covars_weight : float or array-like
        As in hmmlearn, `covars_prior` is added to each state's scatter. By default nothing is.
    params, init_params : str
        "m" stands for `means_` and "c" for `covars_`. See `BaseHMM` for the other parameters.

    Attributes
    ----------
    means_ : ndarray of shape (n_components, n_features)
    covars_ : ndarray of shape (n_components, n_features, n_features)
        It can be set in this shape, or in the shorter one of its `covariance_type`.
    variance_floor_ : ndarray of shape (n_features,)
    n_collapsed_ : int
        How many covariances rest on that floor.
    loadings_, noise_variance_ : ndarray
        For "ppca" and "factor", as in `GaussianMixture`.

    Examples
    --------
    >>> X = [[0.0], [0.2], [0.1], [5.1], [4.9], [5.0]]
    >>> GaussianHMM(2, topology="left-right").fit(X).predict(X).tolist()
    [0, 0, 0, 1, 1, 1]
    """

    _parameters: ClassVar = CHAIN_PARAMETERS | {"m": "means_", "c": "covars_"}
    _distribution_names: ClassVar = {"means": "means_", "covariances": "covars_"}
    _interprets: ClassVar = {"covariance_type": "covars_"}
    means_: np.ndarray

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "diag",
        min_covar: float | None = None,
        startprob_prior: ArrayLike | None = None,
        transmat_prior: ArrayLike | None = None,
        means_prior: ArrayLike = 0,
        means_weight: ArrayLike = 0,
        covars_prior: ArrayLike | None = None,
        covars_weight: float = 1,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = 1000,
        tol: float | str = "auto",
        verbose: bool = False,
        params: str = "stmc",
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
        self.covariance_type = covariance_type
        self.rank = rank
        self.min_covar = min_covar
        self.means_prior = means_prior
        self.means_weight = means_weight
        self.covars_prior = covars_prior
        self.covars_weight = covars_weight

    @property
    def covars_(self) -> np.ndarray:
        if "covars_" not in self.__dict__:
            raise AttributeError("covars_ is not set. Fit the model, or assign it.")
        kind = self.__dict__.get("_fitted_with", {}).get("covariance_type", self.covariance_type)
        stack = self._stacked(self.__dict__["covars_"], kind)
        d = np.shape(self.means_)[-1] if hasattr(self, "means_") else stack.shape[2]
        structure = structure_named(kind)
        if structure.has_correlations and not structure.is_tied:
            return stack  # a view, which can be edited in place
        return structure.matrices(stack, self.n_components, d)

    @covars_.setter
    def covars_(self, covars: ArrayLike) -> None:
        covars = check_shape("covars_", covars, (None,) * np.ndim(covars)).copy()
        check_covariances(self._stacked(covars, self.covariance_type), "covars_")
        self.__dict__["covars_"] = covars

    @covars_.deleter
    def covars_(self) -> None:
        del self.__dict__["covars_"]

    def _stacked(self, covars: ArrayLike, kind: str) -> np.ndarray:
        """Covariances in any shape that hmmlearn takes or gives, as the core holds them."""
        structure, n, given = structure_named(kind), self.n_components, np.asarray(covars, float)
        d = given.shape[-1] if given.ndim > 1 else 1
        n_matrices, _, n_columns = shape = structure.stacked_shape(1, n, d)
        if given.shape == structure.public_shape(n, d) or (
            structure.is_spherical and given.size == n
        ):
            return given.reshape(shape)
        if given.shape == (n, d) and structure.is_spherical:
            given = given[:, None] * np.eye(d)
        if given.shape == (n, d, d):
            stack = given if structure.has_correlations else given.diagonal(0, 1, 2)[:, None]
            stack = stack[:n_matrices, :, :n_columns]
            if np.array_equal(structure.matrices(stack, n, d), given):
                return stack
        raise ValueError(
            f"covars_ of the shape {given.shape} are not {kind!r} covariances for {n} states, "
            f"which have the shape {structure.public_shape(n, d)}."
        )

    def _family(self, values: dict[str, Any], n_features: int | None) -> Normal:
        kind, covars = self.covariance_type, values.get("covars_")
        if covars is not None:
            stack = self._stacked(covars, kind)
            covars = stack.reshape(
                structure_named(kind).public_shape(self.n_components, stack.shape[2])
            )
        normal = Normal(kind, means=values.get("means_"), covariances=covars, rank=self.rank)
        return with_state_priors(normal, self, n_features) if n_features else normal

    def _attributes(self, distribution: Any) -> dict[str, Any]:
        return super()._attributes(distribution) | gaussian_attributes(self, distribution, ())
