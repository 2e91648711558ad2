"""Every method of our classifiers and networks, put together from the peers' parts."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.linalg import lstsq
from scipy.special import log_softmax, softmax
from sklearn.cluster import KMeans
from sklearn.metrics import accuracy_score, r2_score
from sklearn.mixture import GaussianMixture

from ..timing import Call
from ..workloads import Case
from ._classifiers import PerClassHMMs, PerClassMixtures
from ._drop_in import new_hmm
from ._plain_numpy import gaussian_basis
from ._supervised import our_fitted_model, supervised_call


class _BayesRule:
    """Posteriors, with equal priors, from each class's log-likelihood."""

    log_likelihoods: Any
    predict: Any

    def predict_proba(self, X: Any) -> np.ndarray:
        return softmax(self.log_likelihoods(X), axis=1)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return log_softmax(self.log_likelihoods(X), axis=1)

    def score(self, X: Any, y: np.ndarray) -> float:
        return accuracy_score(y, self.predict(X))


class MixtureClassifier(PerClassMixtures, _BayesRule):
    def class_log_likelihoods(self, X: Any) -> np.ndarray:
        return np.column_stack([model.score_samples(X) for model in self.models])

    log_likelihoods = class_log_likelihoods


class SequenceClassifier(PerClassHMMs, _BayesRule):
    pass


def sequence_classifier_call(library: Any, case: Case, **options: Any) -> Call:
    """The case's method on one of the library's Gaussian HMMs for each class."""
    template = new_hmm(library, replace(case, estimator="GaussianHMM"), **options)
    return supervised_call(
        case,
        lambda: SequenceClassifier(template),
        lambda: SequenceClassifier(template).adopt(our_fitted_model(case)),
    )


class BasisNetwork:
    """An RBF or EBF network from k-means or a mixture, matrix products, and least squares."""

    def __init__(self, case: Case) -> None:
        self.case, self.classifies = case, case.estimator.endswith("Classifier")

    def fit(self, X: Any, y: np.ndarray) -> Self:
        case, X = self.case, np.asarray(X)
        if case.covariance == "spherical":
            kmeans = KMeans(case.size, n_init=1, random_state=case.seed).fit(X)
            self.centers = kmeans.cluster_centers_
            roots = np.full(self.centers.shape, np.sqrt(X.size / kmeans.inertia_))
        else:
            options = {"covariance_type": case.covariance, "reg_covar": 1e-2, "max_iter": 5}
            mixture = GaussianMixture(case.size, random_state=case.seed, **options).fit(X)
            self.centers, roots = mixture.means_, mixture.precisions_cholesky_
        self.roots = roots / np.sqrt(4 * case.dims)
        design = np.column_stack([self.basis(X), np.ones(len(X))])
        weights = lstsq(design, y[:, None] == np.unique(y) if self.classifies else y)[0]
        self.coef, self.intercept = weights[:-1].T, weights[-1]
        return self

    def adopt(self, ours: Any) -> Self:
        self.centers, covariances, _ = ours.components()
        roots = np.linalg.cholesky(np.linalg.inv(ours.smoothing_ * covariances))
        self.roots = roots if self.case.covariance == "full" else roots.diagonal(0, 1, 2).copy()
        self.coef, self.intercept = ours.coef_, ours.intercept_
        return self

    def basis(self, X: Any) -> np.ndarray:
        return gaussian_basis(np.asarray(X), self.centers, self.roots)

    def decision_function(self, X: Any) -> np.ndarray:
        return self.basis(X) @ self.coef.T + self.intercept

    def predict(self, X: Any) -> np.ndarray:
        outputs = self.decision_function(X)
        return outputs.argmax(axis=1) if self.classifies else outputs.ravel()

    def score(self, X: Any, y: np.ndarray) -> float:
        return (accuracy_score if self.classifies else r2_score)(y, self.predict(X))
