"""Telling components that describe a cluster from those that cling to tied values, or a handful.

These are the rules of `gaussians.soundness`, for families that are not Gaussian.
"""

from typing import Any

import numpy as np

from fastkernels.gaussians.soundness import Flaws

_THIN, _NARROW = 1e-3, 0.3  # of the pooled variance
_FEWEST_ROWS, _FEW_ROWS, _MANY_ROWS = 2.5, 9, 18
_TIED = 0.01  # of the squared gap to the next value: 99% of the weight is on one
_GAIN_ON_A_GRID = 0.5  # more than a row can gain from a density as narrow as its rounding
_CHANCE_GAIN = 6.0


def flaws_of_variances(variances: np.ndarray, is_floored: np.ndarray, counts: np.ndarray) -> Flaws:
    """For components that explain so many rows. The arrays are components × columns."""
    is_collapsed: Any = is_floored.any(axis=1)
    if counts.min() >= _MANY_ROWS and not is_collapsed.any():
        return Flaws(is_collapsed, is_collapsed)
    ratios = variances * counts.sum() / (counts @ variances)
    is_spurious = ((ratios < _THIN) & (is_floored | (counts < _FEW_ROWS)[:, None])).any(axis=1)
    # The part of Hurvich and Tsai's (1989) correction that AIC lacks.
    shares = 3 / np.maximum(counts - 3, 1e-9) - 3 / (_MANY_ROWS - 3)
    discount = (2 * variances.shape[1] * shares).clip(0, 2 * variances.shape[1] + _CHANCE_GAIN)
    # A component on a floor must win without what its narrowness there gains.
    gains = _GAIN_ON_A_GRID + np.log(_NARROW / ratios).clip(0) / 2
    discount += counts * (gains * is_floored).sum(axis=1) + _CHANCE_GAIN * is_collapsed
    return Flaws(is_spurious | (counts < _FEWEST_ROWS), is_collapsed, float(discount.sum()))


def find_spikes(X: np.ndarray, logs: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The components whose density, with these logs of the rows, is a spike in some column."""
    joint = logs + np.log(counts + 1e-300)
    weights = np.exp(joint - joint.max(axis=1, keepdims=True, initial=-1e300))
    weights /= weights.sum(axis=1, keepdims=True) + 1e-300
    is_spike = np.zeros(len(counts), bool)
    for column in X.T:
        is_seen = column == column
        x, own = column[is_seen], weights[is_seen]
        if len(distinct := np.unique(x)) < 2:
            continue
        masses = own.sum(axis=0) + 1e-300
        variances = np.einsum("nk,nk->k", own, (x[:, None] - x @ own / masses) ** 2) / masses
        is_narrow = variances < _TIED * np.diff(distinct).min() ** 2
        is_narrow |= (counts < _FEW_ROWS) & (variances < _THIN * masses @ variances / masses.sum())
        # A probability may be all on one whole number. It cannot pass 1, as a density can.
        is_discrete = (distinct == distinct.round()).all() & (logs.max(axis=0) < 1e-9)
        is_spike |= is_narrow & ~is_discrete & (masses > 0.5)
    return is_spike
