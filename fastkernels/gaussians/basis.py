"""Basis functions made ready for one precision, with an optional linear layer."""

from functools import partial
from typing import Any

import numpy as np

from fastkernels.engine.blocks import kernel_input
from fastkernels.engine.checks import check_finite
from fastkernels.engine.rows import map_rows
from fastkernels.gaussians.densities import scoring_work, untied
from fastkernels.kernels.gaussian.basis import GAUSSIAN, R4_LOG_R, THIN_PLATE, network

ACTIVATIONS = {"gaussian": GAUSSIAN, "thin_plate": THIN_PLATE, "r4logr": R4_LOG_R}
_NO_LAYER = {
    dtype: (kernel_input(np.empty((0, 0), dtype)), kernel_input(np.empty(0, dtype)))
    for dtype in (np.float32, np.float64)
}


class Basis:
    """φ(r) for each unit, where r = ‖Uᵀ((x - offset) / scale - centre)‖, with its own U."""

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
        self.row_work = scoring_work(centres, factors, dtype)
        units = untied(
            kernel_input(centres, dtype),
            kernel_input(factors, dtype),
            np.zeros((1, self.n_units), dtype),
        )
        scaling = kernel_input(offset, dtype), kernel_input(scale, dtype)
        self._hidden_layer = *scaling, units, ACTIVATIONS[activation]

    def fill(self, X: np.ndarray, out: np.ndarray, coef: Any = None, intercept: Any = None) -> None:
        """Fill `out` with a block's basis functions, or with the layer's outputs if there is one.

        An integer `out` gets the number of the largest output.
        """
        if coef is None:
            coef, intercept = _NO_LAYER[self.dtype]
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
        coef = kernel_input(coef, self.dtype).reshape(-1, self.n_units)
        fill = partial(
            self.fill, coef=coef, intercept=kernel_input(intercept, self.dtype).reshape(len(coef))
        )
        return map_rows(fill, X, shape, dtype, self.row_work + coef.size, n_jobs, self.dtype)
