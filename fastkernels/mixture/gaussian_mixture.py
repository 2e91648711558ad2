"""A Gaussian mixture with scikit-learn's interface."""

import copy
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastkernels.compiled.gaussian.evaluate import LOG_DENSITIES
from fastkernels.distributions.normal import Normal
from fastkernels.engine.checks import (
    check_choice,
    check_frozen,
    check_number,
    check_probabilities,
    check_shape,
    random_generator,
)
from fastkernels.fitting.mixture import DEAD_WEIGHT, MixtureTask
from fastkernels.fitting.outliers import OUTLIER, Outliers
from fastkernels.gaussians.drawing import draw
from fastkernels.gaussians.parameters import check_covariances, gram
from fastkernels.gaussians.structures import structure_named
from fastkernels.mixture.base import GaussianModel
from fastkernels.mixture.conditional import conditional_moments, conditioned, given_row
from fastkernels.mixture.streaming import MixtureStreaming
from fastkernels.mixture.training import Fit, fit_mixtures


class GaussianMixture(MixtureStreaming, GaussianModel):
    """A Gaussian mixture fitted by EM: a drop-in for `sklearn.mixture.GaussianMixture`.

    X may be an array, a DataFrame, a memory map or a Dask array; or a list of utterances, whose
    frames are laid end to end. NaN marks a missing value.

    Parameters
    ----------
    n_components : int
    covariance_type : str
        "full", "tied", "diag", "spherical", one of mclust's fourteen codes, "ppca" or "factor".
    rank : int, optional
        The latent dimensions of "ppca" and "factor", by default 1. Other types ignore it.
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
    frozen : dict, optional
        From "weights_", "means_" or "covariances_" to the components that keep their start, or to
        True for all.
    outliers : bool
        Add a uniform component, whose label is -1 and whose probabilities come last.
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
    n_samples_seen_ : float
        The total weight of the rows behind the fit.
    outlier_share_ : float
        The uniform component's weight. `weights_` divide the rest, and sum to 1.
    outlier_box_ : ndarray of shape (2, n_features)
        The columns' lowest and highest values. The uniform density is 1 over this box's volume.

    Examples
    --------
    >>> X = [[0.0], [0.5], [1.0], [10.0], [10.5], [11.0]]
    >>> sorted(GaussianMixture(2, random_state=0).fit(X).means_.ravel().round(1).tolist())
    [0.5, 10.5]
    """

    _n_leading_axes = 0
    _names: ClassVar = {"weights": "weights_", "means": "means_", "covariances": "covariances_"}

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        rank: int | None = None,
        tol: float | str = "auto",
        reg_covar: float | str = "auto",
        max_iter: int = 1000,
        n_init: int | str = "auto",
        init_params: str = "kmeans",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        frozen: dict[str, Any] | None = None,
        outliers: bool = False,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.rank = rank
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.frozen = frozen
        self.outliers = outliers
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.n_jobs = n_jobs

    def _fit_task(self, task: MixtureTask, warns: bool) -> None:
        self._check_size(task)
        check_choice("outliers", self.outliers, (False, True))
        d, is_warm = self.n_features_in_, self.warm_start and hasattr(self, "converged_")
        start = self._learned(d) if is_warm else self._given(d)
        normal, task = self._constrained(*start, task)
        if self.outliers:
            earlier = self._outliers() if is_warm else None
            task = task._replace(outliers=Outliers.around(task.data, earlier))
        fit = fit_mixtures(self, normal, task, start[0], self.lower_bound_ if is_warm else -np.inf)
        self._keep(fit, task.dtype)
        self._report(fit, task, warns)

    def _constrained(
        self, weights: Any, means: Any, covariances: Any, task: MixtureTask
    ) -> tuple[Normal, MixtureTask]:
        """The distribution with this start, and the task, each with its part of `frozen`."""
        normal = self._normal(1, means, covariances)
        normal.public_names = self._names
        if frozen := check_frozen(self.frozen, self._names.values(), self.n_components):
            starts = {"weights_init": weights, "means_init": means, "precisions_init": covariances}
            for name, (setting, values) in zip(self._names.values(), starts.items(), strict=True):
                if name in frozen and values is None:
                    raise ValueError(f"{name} is frozen, so give its values as {setting}.")
            task = task._replace(frozen_weights=frozen.pop("weights_", None))
            normal.frozen = {name.rstrip("_"): mask for name, mask in frozen.items()}
        return normal.sized(self.n_components), task

    def _as_it_stands(self, task: MixtureTask) -> tuple[Normal, np.ndarray, MixtureTask]:
        start = self._learned(vars(self).get("n_features_in_"))
        normal, task = self._constrained(*start, task)
        return normal, start[0][0] / start[0].sum(), task._replace(outliers=self._outliers())

    def _keep(self, fit: Fit, dtype: Any) -> None:
        self._keep_gaussians(fit.distribution.gaussians, fit.weights, dtype)
        for name in ("outlier_box_", "outlier_share_"):
            self.__dict__.pop(name, None)
        if fit.outliers:
            self.outlier_box_, self.outlier_share_ = fit.outliers

    def _outliers(self) -> Outliers | None:
        if "outlier_share_" not in self.__dict__:
            return None
        return Outliers.checked(self.outlier_box_, self.outlier_share_, np.shape(self.means_)[-1])

    def _learned(self, d: int | None) -> tuple[Any, Any, Any]:
        """The present weights, means and covariances, to go on from."""
        means, covariances = self._checked_covariances()
        check_shape("For a warm start or more rows, means_", means, (self.n_components, d))
        weights = self._checked_weights(self.weights_, means)
        return weights, means, covariances.reshape(np.shape(self.covariances_))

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
        if outliers := self._outliers():
            return outliers.apply(densities, rows, self.n_jobs, what)
        if what == LOG_DENSITIES:
            return densities.apply(rows, self.n_jobs, densities.count, what, True)
        return densities.apply(rows, self.n_jobs, 1, what)

    def impute(self, X: ArrayLike, return_std: bool = False) -> Any:
        """A copy of X with each NaN replaced by its mean given the rest of its row.

        With `return_std`, also each value's standard deviation given that: 0 if it is observed.
        """
        (rows, densities), outliers = self._prepare(X), self._outliers()
        if not (return_std or outliers):
            return densities.impute(rows, self.n_jobs)
        moments = conditional_moments(densities, outliers, rows, self.n_jobs)
        return moments if return_std else moments[0]

    def condition(self, values: Any) -> "GaussianMixture":
        """The mixture of the other columns, given the values of some.

        Parameters
        ----------
        values : dict, Series or array-like of shape (n_features,)
            From columns' names or positions to their values; or a row with NaN for the others.
        """
        means, stack = self._checked_covariances()
        row = given_row(values, means.shape[1], names := vars(self).get("feature_names_in_"))
        (unnamed := copy.copy(self)).__dict__.pop("feature_names_in_", None)
        shares = unnamed.predict_proba(row[None])[0]
        weights, is_other = np.maximum(shares[: len(means)], DEAD_WEIGHT), np.isnan(row)
        gaussians = conditioned(structure_named(self.covariance_type), means, stack, row)
        other = GaussianMixture(
            len(means), covariance_type=gaussians.structure.name, outliers=len(shares) > len(means),
            random_state=self.random_state, n_jobs=self.n_jobs,
        )  # fmt: skip
        other._keep_gaussians(gaussians, weights[None] / weights.sum(), np.float64)
        other.n_features_in_ = gaussians.means.shape[1]
        if names is not None:
            other.feature_names_in_ = names[is_other]
        if outliers := self._outliers():
            other.outlier_box_, other.outlier_share_ = outliers.box[:, is_other], shares.item(-1)
        other._note_settings()
        return other

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Random rows and the component of each, in order of component, with any outliers last."""
        means, covariances = self._checked_covariances()
        check_number("n_samples", n_samples, 1, whole=True)
        if not structure_named(self.covariance_type).variances(covariances).min() > 0:
            raise ValueError("covariances_ must be positive.")
        (weights,) = self._checked_weights(self.weights_, means)
        rng, outliers = random_generator(self.random_state), self._outliers()
        n_outliers = rng.binomial(n_samples, outliers.share) if outliers else 0
        counts = rng.multinomial(n_samples - n_outliers, weights / weights.sum())
        X = draw(means, covariances, counts, rng, self.n_jobs)
        labels = np.arange(len(means)).repeat(counts)
        if outliers:
            X = np.vstack([X, outliers.draw(n_outliers, rng)])
            labels = np.append(labels, np.full(n_outliers, OUTLIER))
        return X, labels

    def _parameter_arrays(self) -> list[np.ndarray]:
        return [self.weights_, self.means_, self.covariances_]

    def _covariances(self) -> np.ndarray:
        return self.covariances_

    def _n_parameters(self) -> int:
        count, d = np.shape(self.means_)
        of_covariances = structure_named(self.covariance_type, self.rank).n_parameters(count, d)
        of_outliers = 2 * hasattr(self, "outlier_share_")  # a weight and a volume, as in mclust
        return of_covariances + count * d + count - 1 + of_outliers
