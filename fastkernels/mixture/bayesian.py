"""A Gaussian mixture fitted by variational Bayes, with scikit-learn's interface."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from fastkernels.compiled.em.conjugate import Wisharts
from fastkernels.compiled.em.variational_mixture import add_log_weights
from fastkernels.distributions.base import TrainingData
from fastkernels.distributions.normal import Normal
from fastkernels.engine.checks import check_choice, random_generator
from fastkernels.engine.em import train, warn_unconverged
from fastkernels.engine.estimator import all_or_nothing, check_fitted
from fastkernels.fitting.mixture import MixtureTask
from fastkernels.fitting.search import SearchSettings
from fastkernels.fitting.stopping import begin, is_auto, is_searched
from fastkernels.fitting.variational.interface import COVARIANCE_TYPES, check_above, not_offered
from fastkernels.fitting.variational.mixture import (
    MixturePosterior,
    VariationalMixtureRun,
    guess_posteriors,
    search_posteriors,
)
from fastkernels.fitting.variational.posteriors import (
    GaussianPosterior,
    GaussianPrior,
    overall_gaussian,
    pseudocounts,
)
from fastkernels.fitting.variational.search import best_on_all
from fastkernels.gaussians.densities import Densities
from fastkernels.gaussians.parameters import Floor, Gaussians, check_covariances
from fastkernels.mixture.gaussian_mixture import GaussianMixture
from fastkernels.mixture.training import mixture_task
from fastkernels.mixture.utterances import for_each_frame

_WEIGHT_PRIORS = ("dirichlet_process", "dirichlet_distribution")
_COUNTED = ("weight_concentration_", "mean_precision_", "degrees_of_freedom_")


class BayesianGaussianMixture(GaussianMixture):
    """A drop-in for `sklearn.mixture.BayesianGaussianMixture`. It uses the components it needs.

    X may be an array, a DataFrame, a memory map or a Dask array. NaN marks a missing value.

    Parameters
    ----------
    n_components : int
        The most components. Those that the data has no use for keep a weight near zero.
    covariance_type : {"full", "tied", "diag", "spherical"}
    tol : "auto" or float
        "auto" accelerates EM, and stops when the gain still to come is negligible. With a number,
        plain EM stops when the lower bound, which is a total over the rows, changes by less.
    reg_covar : "auto" or float
        A number is added to the variances of each component's rows. "auto" adds nothing, unless
        columns are constant or collinear.
    n_init : "auto" or int
        "auto" merges and splits components while that raises the bound. A number of starts keeps
        the highest.
    weight_concentration_prior_type : {"dirichlet_process", "dirichlet_distribution"}
    weight_concentration_prior : float, optional
        By default 1 / n_components. A smaller one favours fewer components.
    mean_precision_prior : float, optional
        The rows that `mean_prior` is worth, by default 1.
    mean_prior : array-like of shape (n_features,), optional
        By default, the data's mean.
    degrees_of_freedom_prior : float, optional
        Of the Wisharts, by default n_features.
    covariance_prior : float or array-like, optional
        Their inverse scale, shaped as one covariance is. By default, the data's covariance.
    max_iter, init_params, random_state, warm_start, verbose, verbose_interval, n_jobs
        See `GaussianMixture`.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_ : ndarray
    weight_concentration_ : ndarray, or under a Dirichlet process a pair of them
    mean_precision_, degrees_of_freedom_ : ndarray
    weight_concentration_prior_, mean_precision_prior_, mean_prior_ : float or ndarray
    degrees_of_freedom_prior_, covariance_prior_ : float or ndarray
    converged_, n_iter_, lower_bound_, lower_bounds_
        How EM ended, and its bound on the evidence, less a constant, at the end and throughout.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(np.repeat([0, 8], [300, 100]))[:, None]
    >>> BayesianGaussianMixture(n_components=4, random_state=0).fit(X).weights_.round(2).tolist()
    [0.75, 0.25, 0.0, 0.0]
    """

    _interprets: ClassVar = {"covariance_type": "covariances_"}
    _is_variational = True
    partial_fit = not_offered("partial_fit", "Give fit a memory map or a Dask array.")
    adapt = not_offered("adapt", "Use GaussianMixture.")

    weight_concentration_prior_: float
    mean_precision_prior_: float
    mean_prior_: np.ndarray
    degrees_of_freedom_prior_: float
    covariance_prior_: Any
    converged_: bool

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float | str = "auto",
        reg_covar: float | str = "auto",
        max_iter: int = 1000,
        n_init: int | str = "auto",
        init_params: str = "kmeans",
        weight_concentration_prior_type: str = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: ArrayLike | None = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: ArrayLike | None = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weight_concentration_prior_type = weight_concentration_prior_type
        self.weight_concentration_prior = weight_concentration_prior
        self.mean_precision_prior = mean_precision_prior
        self.mean_prior = mean_prior
        self.degrees_of_freedom_prior = degrees_of_freedom_prior
        self.covariance_prior = covariance_prior
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit by variational EM. A row of weight 3 counts as three copies. `y` is ignored."""
        check_choice("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        check_choice(
            "weight_concentration_prior_type", self.weight_concentration_prior_type, _WEIGHT_PRIORS
        )
        task = mixture_task(self, self._rows(X, reset=True), for_each_frame(sample_weight, X))
        self._check_size(task)
        is_warm = self.warm_start and hasattr(self, "converged_")
        first, previous = self._posterior(task, is_warm), self.lower_bound_ if is_warm else -np.inf
        runs = [VariationalMixtureRun(first, task)] if is_warm else self._runs(first, task)
        begun = [begin(run, self.max_iter, self.tol, previous) for run in runs]
        train(begun, self.n_jobs, self.verbose)
        self._learn(max(runs, key=lambda run: run.bound))
        if self.max_iter and not self.converged_:
            warn_unconverged("max_iter", self.max_iter)
        return self

    def _runs(self, blank: MixturePosterior, task: MixtureTask) -> list[Any]:
        if is_searched(self, self.max_iter):
            settings = SearchSettings.of(self, self.max_iter)
            starts = search_posteriors(blank, task, settings)
            return [best_on_all([VariationalMixtureRun(p, task) for p in starts], settings)]
        n_starts: Any = 1 if is_auto(self.n_init) else self.n_init
        starts = guess_posteriors(blank, task, n_starts, random_generator(self.random_state))
        return [VariationalMixtureRun(start, task) for start in starts]

    def _posterior(self, task: MixtureTask, is_warm: bool) -> MixturePosterior:
        """The last fit's posterior, or a blank one, under this data's priors."""
        n, d = self.n_components, self.n_features_in_
        normal = self._normal(1, *(self._learned(d)[1:] if is_warm else ())).sized(n)
        rows = TrainingData(task.data, task.sizes.item(), d, task.dtype, self.n_jobs)
        normal.adapt_to(rows, smooths=True)
        overall, mass = overall_gaussian(normal, task.data)
        ridges = normal.ridge or 0.0
        if normal.ridge is None and overall.n_collapsed:  # a singular prior holds nothing up
            variances = normal.structure.variances(overall.covariances)[0]
            ridges = np.maximum(normal.floor.variances, 10 * normal.floor.relative * variances)
        normal.floor, prior = Floor(np.zeros(d)), self._settle_priors(normal, overall, mass)
        concentration = self.weight_concentration_prior_
        if self.weight_concentration_prior_type == "dirichlet_process":
            of_weights = np.full((n, 2), (1, concentration))
        else:
            of_weights = np.full((1, n), concentration)
        weights, betas, dofs = self._checked(self._counted(), n, d) if is_warm else (None,) * 3
        if weights is not None and weights.shape != of_weights.shape:
            raise ValueError("A warm start cannot change weight_concentration_prior_type.")
        components = GaussianPosterior(normal, prior, overall, betas, dofs, ridges)
        return MixturePosterior(pseudocounts(of_weights, weights), components)

    def _settle_priors(self, normal: Normal, overall: Gaussians, mass: float) -> GaussianPrior:
        """Set the attributes that hold the priors, from the settings or the data."""
        n, d, structure = self.n_components, normal.n_features, normal.structure
        one = structure.public_shape(1, d)[0 if structure.is_tied else 1 :]
        covariance = overall.covariances.reshape(one) * mass / max(mass - 1, mass / 2)
        defaults = {
            "weight_concentration_prior": (1 / n, (), 0),
            "mean_precision_prior": (1.0, (), 0),
            "mean_prior": (overall.means[0], (d,), -np.inf),
            "degrees_of_freedom_prior": (d, (), d - 1),
            "covariance_prior": (covariance, one, -np.inf),
        }
        for name, (default, shape, low) in defaults.items():
            given = getattr(self, name)
            value = default if given is None else check_above(name, given, shape, low).copy()[()]
            self.__dict__[f"{name}_"] = value
        stacked = structure.stacked_shape(1, n, d)
        scale = np.reshape(self.covariance_prior_, (1, *stacked[1:]))
        if self.covariance_prior is not None:
            check_covariances(scale, "covariance_prior")
        return GaussianPrior(
            np.full((n, d), self.mean_prior_),
            np.full(n, self.mean_precision_prior_),
            np.full(stacked[0], self.degrees_of_freedom_prior_, float),
            scale.repeat(stacked[0], axis=0),
            n // stacked[0],
        )

    def _learn(self, run: VariationalMixtureRun) -> None:
        (mixing, components), history = run.posterior, run.history().tolist()
        rows, has_sticks = mixing.posterior, run.posterior.has_sticks
        betas, dofs = (table.posterior[0] for table in components.tables)
        weights = rows / rows.sum(axis=1, keepdims=True)
        if has_sticks:
            weights = weights[None, :, 0] * np.append(1, weights[:-1, 1].cumprod())
        self._keep_gaussians(run.family.gaussians, weights / weights.sum(), run.task.dtype)
        self.__dict__.update(
            weight_concentration_=tuple(rows.T.copy()) if has_sticks else rows[0],
            mean_precision_=betas,
            degrees_of_freedom_=dofs[0] if self.covariance_type == "tied" else dofs,
            converged_=bool(run.converged[0]),
            lower_bound_=history[-1] if history else -np.inf,
            lower_bounds_=history,
            n_iter_=len(history),
        )

    def order_states(self, by: Any = None) -> Self:
        """As `GaussianMixture`'s, for a Dirichlet distribution."""
        if np.ndim(self._counted()[0]) == 2:
            raise ValueError(
                "The order of a Dirichlet process's components is part of the model. To choose "
                "it, fit with weight_concentration_prior_type='dirichlet_distribution'."
            )
        return super().order_states(by)

    @property
    def _by_state(self) -> tuple[str, ...]:
        return *super()._by_state, *_COUNTED[: 2 if self.covariance_type == "tied" else 3]

    def _counted(self) -> list[Any]:
        for name in _COUNTED:
            check_fitted(self, name)
        return [getattr(self, name) for name in _COUNTED]

    def _checked(self, counted: Sequence[Any], n: int, d: int) -> tuple[Any, Any, Any]:
        """The attributes in `_COUNTED` as kernels take them, for n components in d dimensions."""
        (concentrations, betas, dofs), has_sticks = counted, np.ndim(counted[0]) == 2
        rows = check_above(_COUNTED[0], concentrations, (2, n) if has_sticks else (n,))
        return (
            rows.T.copy() if has_sticks else rows[None].copy(),
            check_above(_COUNTED[1], betas, (n,)),
            check_above(_COUNTED[2], dofs, () if self.covariance_type == "tied" else (n,), d - 1),
        )

    def _prepare(self, X: Any, *_: Any) -> tuple[Any, Densities]:
        return super()._prepare(X, *self._counted())

    def _densities(
        self, kind: tuple, scored: str, dtype: Any, _: Any, means: Any, matrices: Any, *counted: Any
    ) -> Densities:
        """As in scikit-learn, rows are scored by their expected log-density."""
        densities = super()._densities(kind, scored, dtype, np.ones(len(means)), means, matrices)
        concentrations, betas, dofs = self._checked(counted, *means.shape)
        wisharts = Wisharts(pseudocounts(betas), pseudocounts(dofs), 1, np.empty(0))
        add_log_weights(concentrations, wisharts, means.shape[1], densities.log_norms)
        return densities
