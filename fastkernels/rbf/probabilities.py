"""From a classifier's outputs to probabilities: the softmax of a o + b asinh(o / 0.1).

The first term suits classes that barely overlap. The second is near log o, and suits outputs that
are probabilities already. Both rise with o, so the likeliest class has the largest output.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import log_softmax

from fastkernels.compiled.network.activations import EXP, IDENTITY
from fastkernels.compiled.network.layers import normalise
from fastkernels.engine.rows import map_rows

_KNEE = 0.1  # a smaller output is mostly noise
_LEAST_SLOPE = 1e-3  # keeps the order of outputs that say nothing
UNCALIBRATED = (0.0, 1.0)  # the outputs, raised smoothly above 0, over their sum


def calibrate(
    outputs: np.ndarray, labels: np.ndarray, weights: np.ndarray, leverage: float
) -> np.ndarray:
    """The likeliest a and b, for the outputs that training rows would have if they were left out.

    As in GCV, every row has the mean leverage: each row's own would make a few outputs wild. One
    imagined row of no class keeps a and b finite (after Platt 1999).
    """
    from scipy.optimize import minimize

    if leverage > 1 - 1e-9:  # the network passes through every row, whatever their classes
        return np.array(UNCALIBRATED)
    (n, n_classes), shares = outputs.shape, weights / weights.sum()
    is_own = labels[:, None] == np.arange(n_classes)
    outputs = (outputs - leverage * is_own) / (1 - leverage)
    terms = np.stack([outputs, np.arcsinh(outputs / _KNEE)])
    targets = (n * is_own + 1 / n_classes) / (n + 1)

    def loss_and_gradient(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(np.einsum("j,jnk->nk", slopes, terms), axis=1)
        gradient = np.einsum("jnk,nk,n->j", terms, np.exp(logs) - targets, shares)
        return -np.einsum("nk,nk,n->", targets, logs, shares), gradient

    bounds = [(0, None), (_LEAST_SLOPE, None)]
    return minimize(loss_and_gradient, UNCALIBRATED, jac=True, bounds=bounds, tol=1e-12).x


def probabilities(outputs: Any, slopes: np.ndarray, log: bool, n_jobs: int | None) -> Any:
    """Or their logs. `outputs` may be a Dask array."""
    fill, n_classes = partial(_fill, slopes, IDENTITY if log else EXP), outputs.shape[1]
    return map_rows(fill, outputs, (n_classes,), np.float64, 200 * n_classes, n_jobs, np.float64)


def _fill(slopes: np.ndarray, then: int, outputs: np.ndarray, out: np.ndarray) -> None:
    normalise(slopes[0] * outputs + slopes[1] * np.arcsinh(outputs / _KNEE), then, out)
