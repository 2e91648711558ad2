"""What the mixture and the classifier share: their fitted attributes, and the way to kernels."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from fastkernels.engine.checks import check_fitted, check_rows
from fastkernels.gaussians.densities import Densities
from fastkernels.gaussians.parameters import (
    Gaussians,
    as_matrices,
    gram,
    public_shape,
    stacked_shape,
)


class MixtureModel(BaseEstimator):
    """Holds parameters in scikit-learn's shapes, after an optional leading axis of classes."""

    covariance_type: str
    n_jobs: int | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _keep(self, gaussians: Gaussians, leading: tuple[int, ...], dtype: Any) -> None:
        count, d = gaussians.weights.shape[1], gaussians.means.shape[1]
        shape = (*leading, *public_shape(self.covariance_type, count, d))
        self.__dict__.pop("precisions_", None)
        self.weights_ = gaussians.weights.reshape(*leading, count).astype(dtype, copy=False)
        self.means_ = gaussians.means.reshape(*leading, count, d).astype(dtype, copy=False)
        self.covariances_ = gaussians.covariances.reshape(shape).astype(dtype, copy=False)
        self.precisions_cholesky_ = gaussians.factors.reshape(shape).astype(dtype, copy=False)

    @property
    def precisions_(self) -> np.ndarray:
        """The inverses of `covariances_`."""
        if "precisions_" in vars(self):
            return vars(self)["precisions_"]
        factors = self.precisions_cholesky_
        return gram(self._stacked(factors)).reshape(np.shape(factors))

    @precisions_.setter
    def precisions_(self, precisions: np.ndarray) -> None:
        self.__dict__["precisions_"] = precisions

    def _stacked(self, covariances: np.ndarray) -> np.ndarray:
        means = np.asarray(self.means_)
        count, d = means.shape[-2:]
        shape = stacked_shape(self.covariance_type, means.size // (count * d), count, d)
        return np.asarray(covariances).reshape(shape)

    def _prepare(self, X: Any, weights: Any = None) -> tuple[Any, Densities]:
        """Checked rows, and densities made afresh, since users may edit the attributes."""
        check_fitted(self, "precisions_cholesky_")
        X, means = check_rows(self, X, reset=False), np.asarray(self.means_)
        count, d = means.shape[-2:]
        if X.shape[1] != d:
            raise ValueError(f"X has {X.shape[1]} features, but the means have {d}.")
        means = means.reshape(-1, d)
        weights = np.asarray(self.weights_ if weights is None else weights)
        weights = weights.reshape(len(means) // count, count)
        dtype = np.float32 if X.dtype == means.dtype == np.float32 else np.float64
        return X, Densities(weights, means, self._stacked(self.precisions_cholesky_), dtype)

    def components(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Each component's mean, its covariance as a full matrix, and its class number if any."""
        check_fitted(self, "covariances_")
        *leading, count, d = np.shape(self.means_)
        means = np.reshape(self.means_, (-1, d))
        owners = np.arange(leading[0]).repeat(count) if leading else None
        return means, as_matrices(self._stacked(self.covariances_), len(means), d), owners
