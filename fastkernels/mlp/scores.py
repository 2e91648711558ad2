"""`score` in microseconds on ordinary targets. scikit-learn's metrics handle all the others."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin

from fastkernels.engine.checks import check_weights


def accuracy(y: Any, predicted: np.ndarray, sample_weight: Any) -> float:
    truth = np.asarray(y)
    kinds = {truth.dtype.kind, predicted.dtype.kind}
    if truth.shape == predicted.shape == (len(predicted),) and (
        kinds <= {*"iub"} or kinds == {"U"}
    ):
        return float(
            np.average(truth == predicted, weights=check_weights(sample_weight, len(truth)))
        )
    from sklearn.metrics import accuracy_score

    return float(accuracy_score(y, predicted, sample_weight=sample_weight))


def r_squared(y: Any, predicted: np.ndarray, sample_weight: Any) -> float:
    truth = np.asarray(y)
    if truth.shape == predicted.shape and truth.dtype.kind in "fiu" and sample_weight is None:
        with np.errstate(all="ignore"):
            truth = truth.astype(float, copy=False)
            unexplained = np.square(truth - predicted).sum(axis=0)
            score = 1 - np.mean(unexplained / np.square(truth - truth.mean(axis=0)).sum(axis=0))
        if np.isfinite(score):
            return float(score)
    from sklearn.metrics import r2_score

    return float(r2_score(y, predicted, sample_weight=sample_weight))


class Classifier(ClassifierMixin):
    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of rows that `predict` gets right."""
        return accuracy(y, self.predict(X), sample_weight)


class Regressor(RegressorMixin):
    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R² of the predictions, as a mean over the outputs."""
        return r_squared(y, self.predict(X), sample_weight)
