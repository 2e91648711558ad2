"""A Gaussian mixture with scikit-learn's interface."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastkernels.compiled.gaussian.evaluate import LOG_DENSITIES
from fastkernels.engine.checks import (
    check_number,
    check_probabilities,
    check_shape,
    random_generator,
)
from fastkernels.engine.estimator import all_or_nothing
from fastkernels.engine.gate import check_rows
from fastkernels.gaussians.drawing import draw
from fastkernels.gaussians.parameters import check_covariances, gram
from fastkernels.gaussians.structures import structure_named
from fastkernels.mixture.base import GaussianModel
from fastkernels.mixture.density import MixtureDensity
from fastkernels.mixture.training import fit_mixtures, mixture_task


class GaussianMixture(MixtureDensity, GaussianModel):
    """A Gaussian mixture fitted by EM: a drop-in for `sklearn.mixture.GaussianMixture`.

    X may be an array, a DataFrame, a memory map or a Dask array. NaN marks a missing value.

    Parameters
    ----------
    n_components : int
    covariance_type : {"full", "tied", "diag", "spherical"}
    tol : "auto" or float
        "auto" accelerates EM, and stops when the gain still to come is negligible. With a number,
        plain EM stops when the mean log-likelihood changes by less.
    reg_covar : "auto" or float
        A number is added to every variance. "auto" adds nothing, and holds a collapsing
        component at a floor that follows each column's resolution.
    max_iter : int
    n_init : "auto" or int
        "auto" searches for the best sound fit. A number of starts keeps the likeliest.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}
    weights_init, means_init, precisions_init : array-like, optional
        Parts of the start, shaped as the fitted attributes are.
    random_state : int, RandomState or Generator, optional
    warm_start : bool
        Continue from the previous fit.
    verbose : int
        Show a progress bar.
    verbose_interval : int
        Accepted for scikit-learn's sake; the bar paces itself.
    n_jobs : int, optional
        Threads. By default, the cores allowed to the process. It never changes the result.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_ : ndarray
    converged_, n_iter_, lower_bound_, lower_bounds_
        How EM ended, and its mean log-likelihood at the last iteration and at each.
    n_collapsed_ : int
        How many covariances rest on the floor.

    Examples
    --------
    >>> X = [[0.0], [0.5], [1.0], [10.0], [10.5], [11.0]]
    >>> sorted(GaussianMixture(2, random_state=0).fit(X).means_.ravel().round(1).tolist())
    [0.5, 10.5]
    """

    _n_leading_axes = 0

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
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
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
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit by EM. A row of weight 3 counts as three copies. `y` is ignored."""
        task = mixture_task(self, check_rows(self, X, reset=True), sample_weight)
        self._check_size(task)
        weights, means, covariances, previous = self._start(self.n_features_in_)
        normal = self._normal(1, means, covariances).sized(self.n_components)
        fit = fit_mixtures(self, normal, task, weights, previous)
        self._keep(fit, task.dtype)
        self._report(fit, task)
        self._note_training(X, sample_weight=sample_weight)
        return self

    def _start(self, d: int) -> tuple[Any, Any, Any, float]:
        """The weights, means and covariances that are given, and the objective that they had."""
        if not (self.warm_start and hasattr(self, "converged_")):
            return *self._given(d), -np.inf
        means, covariances = self._checked_covariances()
        check_shape("For a warm start, means_", means, (self.n_components, d))
        weights = self._checked_weights(self.weights_, means)
        return weights, means, covariances.reshape(np.shape(self.covariances_)), self.lower_bound_

    def _given(self, d: int) -> tuple[Any, Any, Any]:
        count, structure = self.n_components, structure_named(self.covariance_type)
        shape, weights, means, covariances = structure.public_shape(count, d), None, None, None
        if self.weights_init is not None:
            weights = check_probabilities("weights_init", self.weights_init, (count,))
        if self.means_init is not None:
            means = check_shape("means_init", self.means_init, (count, d))
        if self.precisions_init is not None:
            precisions = check_shape("precisions_init", self.precisions_init, shape)
            stack = precisions.reshape(structure.stacked_shape(1, count, d))
            covariances = gram(check_covariances(stack, "precisions_init")).reshape(shape)
        return weights, means, covariances

    def _evaluate(self, X: ArrayLike, what: int) -> np.ndarray:
        rows, densities = self._prepare(X)
        if what == LOG_DENSITIES:
            return densities.apply(rows, self.n_jobs, densities.count, what, True)
        return densities.apply(rows, self.n_jobs, 1, what)

    def impute(self, X: ArrayLike) -> np.ndarray:
        """A copy of X with each NaN replaced by its mean given the rest of its row."""
        rows, densities = self._prepare(X)
        return densities.impute(rows, self.n_jobs)

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Random rows and the component of each, in order of component."""
        means, covariances = self._checked_covariances()
        check_number("n_samples", n_samples, 1, whole=True)
        (weights,), rng = (
            self._checked_weights(self.weights_, means),
            random_generator(self.random_state),
        )
        counts = rng.multinomial(n_samples, weights / weights.sum())
        if not structure_named(self.covariance_type).variances(covariances).min() > 0:
            raise ValueError("covariances_ must be positive.")
        return draw(means, covariances, counts, rng, self.n_jobs), np.arange(len(means)).repeat(
            counts
        )

    def _covariances(self) -> np.ndarray:
        return self.covariances_

    def _n_parameters(self) -> int:
        count, d = np.shape(self.means_)
        return structure_named(self.covariance_type).n_parameters(count, d) + count * d + count - 1
