"""A classifier with one Gaussian mixture for each class."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax

from fastkernels.compiled.gaussian.evaluate import LABELS, LOG_POSTERIORS, POSTERIORS
from fastkernels.engine.estimator import all_or_nothing, check_fitted
from fastkernels.engine.rows import labels_of
from fastkernels.engine.scores import Classifier
from fastkernels.engine.targets import check_classes, check_weights, class_priors, encode_labels
from fastkernels.mixture.base import GaussianModel
from fastkernels.mixture.partly_labelled import encode_partial_labels, with_unlabelled_rows
from fastkernels.mixture.shrinkage import shrink
from fastkernels.mixture.training import fit_mixtures, mixture_task
from fastkernels.mixture.utterances import (
    are_utterances,
    check_frames,
    for_each_frame,
    summed_by_utterance,
)
from fastkernels.trellis.chain import log_of


class GMMClassifier(Classifier, GaussianModel):
    """One Gaussian mixture for each class, all trained together. A row goes to the likeliest.

    X may be an array, a DataFrame, a memory map or a Dask array. NaN marks a missing value.
    Given a list of utterances, it takes and gives one label for each.

    Parameters
    ----------
    n_components : int
        Components in each class.
    covariance_type, rank
        As in `GaussianMixture`. What components share, they share within each class.
    priors : None, "uniform" or array-like
        Class probabilities, in the order of `classes_`. By default, the classes' frequencies.
    unlabeled : optional
        The value in y, such as -1, that marks a row of unknown class. Missing labels then do too.
        EM shares those rows among the classes.
    reg_covar : "auto" or float
        "auto" shrinks the covariances by amounts that are cross-validated on the training rows. A
        number is added to every variance, and nothing else is done.
    tol, max_iter, n_init, init_params, random_state, verbose, n_jobs
        As in `GaussianMixture`. Each class converges, and keeps its best start, by itself.

    Attributes
    ----------
    classes_, priors_ : ndarray
    weights_, means_, covariances_, precisions_, precisions_cholesky_ : ndarray
        As in `GaussianMixture`, with a leading axis of classes.
    converged_, n_iter_, lower_bound_ : ndarray
        One entry for each class.

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [9.0], [11.0]], ["low", "low", "high", "high"]
    >>> GMMClassifier().fit(X, y).predict([[0.7], [8.0]]).tolist()
    ['low', 'high']
    """

    _n_leading_axes = 1

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        rank: int | None = None,
        priors: ArrayLike | str | None = None,
        unlabeled: Any = None,
        tol: float = 1e-3,
        reg_covar: float | str = "auto",
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: str = "kmeans",
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.rank = rank
        self.priors = priors
        self.unlabeled = unlabeled
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit each class's mixture to its own rows, and to its share of any unlabelled ones."""
        rows, whole = check_frames(self, X, reset=True), None
        y, weights = for_each_frame(y, X), for_each_frame(sample_weight, X)
        if self.unlabeled is None:
            self.classes_, groups = encode_labels(y, len(rows))
        else:
            self.classes_, groups = encode_partial_labels(y, len(rows), self.unlabeled)
            if not (is_labelled := groups < len(self.classes_)).all():
                whole = mixture_task(self, rows, weights, groups, len(self.classes_) + 1)
                weights = 1.0 if weights is None else check_weights(weights, len(rows))
                weights, groups = is_labelled * weights, is_labelled * groups  # for the start
        task = mixture_task(self, rows, weights, groups, len(self.classes_))
        sizes = task.sizes
        if sizes.min() < self.n_components:
            raise ValueError(
                f"The class {self.classes_.tolist()[sizes.argmin()]!r} has {sizes.min()} sample(s) "
                f"with weight, too few for n_components={self.n_components}."
            )
        self.priors_ = class_priors(self.priors, task.masses)
        normal = self._normal(len(sizes)).sized(len(sizes) * self.n_components)
        normal.will_be_shrunk = normal.ridge is None
        fit = fit_mixtures(self, normal, task)
        if normal.will_be_shrunk:
            shrink(fit, task, self.priors_, self.n_jobs)
        if whole:
            fit, self.priors_ = with_unlabelled_rows(self, fit, task.masses, whole)
        self._keep(fit, task.dtype)
        self.converged_, self.lower_bound_ = fit.converged, fit.objectives
        self.n_iter_ = np.array([len(history) for history in fit.histories])
        self.n_collapsed_ = fit.distribution.n_collapsed
        fit.warn(self.max_iter, task)
        return self

    def _posterior(self, X: ArrayLike, what: int) -> np.ndarray:
        if "priors_" not in self.__dict__:
            check_fitted(self, "priors_")
        rows, densities = self._prepare(X, self.priors_)
        check_classes(self.classes_, densities.n_groups)
        if rows is X or not are_utterances(X):
            return densities.apply(rows, self.n_jobs, densities.count, what)
        joint = self.class_log_likelihoods(X) + log_of(np.asarray(self.priors_, np.float64))
        if what == LABELS:
            return joint.argmax(axis=1)
        logs = log_softmax(joint, axis=1)
        return logs if what == LOG_POSTERIORS else np.exp(logs)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Each row's most probable class."""
        return labels_of(self._posterior(X, LABELS), self.classes_)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Posterior probabilities, as rows × classes."""
        return self._posterior(X, POSTERIORS)

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """Log posterior probabilities, which stay finite however far a row is from the classes."""
        return self._posterior(X, LOG_POSTERIORS)

    def class_log_likelihoods(self, X: ArrayLike) -> np.ndarray:
        """log p(x | class) as rows × classes, without the priors."""
        rows, densities = self._prepare(X)
        scores = densities.apply(rows, self.n_jobs, densities.count)
        return summed_by_utterance(scores, X) if are_utterances(X) else scores
