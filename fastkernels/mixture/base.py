"""What the mixture and the classifier share: their fitted attributes, and the way to kernels."""

from functools import lru_cache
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

_SMALL_MODEL_BYTES = 8 << 10


def _stack(covariance_type: str, means: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    count, d = means.shape[-2:]
    return covariances.reshape(stacked_shape(covariance_type, means.size // (count * d), count, d))


def _densities(
    covariance_type: str, dtype: Any, weights: np.ndarray, means: np.ndarray, factors: np.ndarray
) -> Densities:
    count, d = means.shape[-2:]
    weights = weights.reshape(means.size // (count * d), count)
    return Densities(weights, means.reshape(-1, d), _stack(covariance_type, means, factors), dtype)


@lru_cache(maxsize=64)
def _remembered_densities(covariance_type: str, dtype: Any, *values: Any) -> Densities:
    """Preparing a small model takes longer than scoring a few rows. Keyed by value, never stale."""
    arrays = (np.frombuffer(data, kind).reshape(shape) for data, kind, shape in values)
    return _densities(covariance_type, dtype, *arrays)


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
        return _stack(self.covariance_type, np.asarray(self.means_), np.asarray(covariances))

    def _prepare(self, X: Any, weights: Any = None) -> tuple[Any, Densities]:
        """Checked rows, and densities that follow the attributes, which users may edit."""
        check_fitted(self, "precisions_cholesky_")
        X = check_rows(self, X, reset=False)
        weights = np.asarray(self.weights_ if weights is None else weights)
        means, factors = np.asarray(self.means_), np.asarray(self.precisions_cholesky_)
        if X.shape[1] != means.shape[-1]:
            raise ValueError(f"X has {X.shape[1]} features, but the means have {means.shape[-1]}.")
        dtype = np.float32 if X.dtype.char == means.dtype.char == "f" else np.float64
        if means.nbytes + factors.nbytes > _SMALL_MODEL_BYTES:
            return X, _densities(self.covariance_type, dtype, weights, means, factors)
        values = [
            (array.tobytes(), array.dtype, array.shape) for array in (weights, means, factors)
        ]
        return X, _remembered_densities(self.covariance_type, dtype, *values)

    def components(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Each component's mean, its covariance as a full matrix, and its class number if any."""
        check_fitted(self, "covariances_")
        *leading, count, d = np.shape(self.means_)
        means = np.reshape(self.means_, (-1, d))
        owners = np.arange(leading[0]).repeat(count) if leading else None
        return means, as_matrices(self._stacked(self.covariances_), len(means), d), owners
