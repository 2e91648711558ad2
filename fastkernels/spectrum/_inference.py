"""The chance that each channel is busy, for one sensor or several."""

from collections.abc import Callable

import numpy as np

from fastkernels.hmm.batch import batch_filter, batch_forward_backward
from fastkernels.kernels.two_levels import level_log_densities
from fastkernels.spectrum._training import TwoStates

Inference = Callable[..., tuple]
CAUSAL: Inference = batch_filter
SMOOTHED: Inference = batch_forward_backward


def evidence(levels: np.ndarray, model: TwoStates) -> np.ndarray:
    """Steps × states × channels of log-likelihoods, in which louder never argues for free.

    The wider of two Gaussians wins both tails, so levels are clipped where the ratio turns back.
    """
    (free, busy), (free_variance, busy_variance) = model.means, model.variances
    with np.errstate(divide="ignore", invalid="ignore"):
        turn = free - (busy - free) * free_variance / (busy_variance - free_variance)
    low = np.where(busy_variance > free_variance, turn, -np.inf)
    high = np.where(busy_variance < free_variance, turn, np.inf)
    np.clip(levels, low, high, out=levels, where=np.isfinite(levels))
    return level_log_densities(levels, model.means, model.variances)


def chance_busy(inference: Inference, model: TwoStates, table: np.ndarray) -> np.ndarray:
    """Steps × channels, for chains that start in their stationary distributions."""
    start = np.log([1 - model.duty_cycle, model.duty_cycle])
    return inference(start, np.log(model.transitions), table, n_jobs=1)[1][:, 1]
