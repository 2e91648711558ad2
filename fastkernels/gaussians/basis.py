"""Basis functions made ready for one precision, with an optional linear layer."""

from functools import partial
from typing import Any

import numpy as np

from fastkernels.engine.blocks import kernel_input
from fastkernels.engine.checks import check_finite
from fastkernels.engine.rows import map_rows
from fastkernels.gaussians.densities import Densities
from fastkernels.kernels.gaussian.basis import GAUSSIAN, R4_LOG_R, THIN_PLATE, network

ACTIVATIONS = {"gaussian": GAUSSIAN, "thin_plate": THIN_PLATE, "r4logr": R4_LOG_R}


class Basis:
    """φ(r) for each unit, where r = ‖Uᵀ((x - offset) / scale - centre)‖."""

    def __init__(
        self,
        offset: np.ndarray,
        scale: np.ndarray,
        centres: np.ndarray,
        factors: np.ndarray,
        activation: str,
        dtype: Any = np.float64,
    ) -> None:
        self.n_units, self.dtype = len(centres), dtype
        densities = Densities(np.ones((1, self.n_units)), centres, factors, dtype)
        densities.log_norms[:] = 0  # which leaves -r²/2
        self.row_work = densities.row_work
        scaling = kernel_input(offset, dtype), kernel_input(scale, dtype)
        self._hidden_layer = *scaling, densities.components, ACTIVATIONS[activation]

    def fill(self, X: np.ndarray, out: np.ndarray, coef: Any = None, intercept: Any = None) -> None:
        """Fill `out` with a block's basis functions, or with the layer's outputs if there is one.

        An integer `out` gets the number of the largest output.
        """
        coef = kernel_input(np.empty((0, 0)) if coef is None else coef, self.dtype)
        intercept = kernel_input(np.empty(0) if intercept is None else intercept, self.dtype)
        if out.dtype == np.int64:
            targets = np.empty((0, 0), self.dtype), out
        else:
            targets = out.reshape(len(X), -1), np.empty(0, np.int64)
        if not network(X, *self._hidden_layer, coef, intercept, *targets):
            check_finite(X)

    def values(self, X: Any, n_jobs: int | None) -> Any:
        """Rows × units."""
        shape = (self.n_units,)
        return map_rows(self.fill, X, shape, self.dtype, self.row_work, n_jobs, self.dtype)

    def outputs(
        self, X: Any, coef: np.ndarray, intercept: Any, n_jobs: int | None, *, labels: bool = False
    ) -> Any:
        """φ coefᵀ + intercept, or with `labels` the number of the largest."""
        shape, dtype = ((), np.int64) if labels else (coef.shape[:-1], self.dtype)
        coef = coef.reshape(-1, self.n_units)
        fill = partial(self.fill, coef=coef, intercept=np.reshape(intercept, len(coef)))
        return map_rows(fill, X, shape, dtype, self.row_work + coef.size, n_jobs, self.dtype)
