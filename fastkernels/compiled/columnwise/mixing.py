"""The E-step of a mixture."""

import numpy as np

from fastkernels.compiled.columnwise.layout import Columnwise
from fastkernels.compiled.columnwise.passes import columnwise_logs, columnwise_sums
from fastkernels.compiled.jit import kernel
from fastkernels.compiled.simd import (
    NARROW,
    lane_numbers,
    lanes,
    load_first,
    scratch,
    total,
    where,
    zeros,
)
from fastkernels.compiled.vmath import log


@kernel
def columnwise_mixture_pass(
    X: np.ndarray,
    row_weights: np.ndarray,
    model: Columnwise,
    weights: np.ndarray,
    counts: np.ndarray,
    sums: np.ndarray,
) -> float:
    """Set the components' counts and sums. Returns the log-likelihood, or NaN or -inf for none.

    `row_weights` may be empty.
    """
    n, n_components = np.uint64(len(X)), np.uint64(len(weights))
    shares, peaks, totals = scratch(X, (n, n_components)), scratch(X, n), scratch(X, n)
    if not columnwise_logs(X, model, shares, peaks) <= 0:
        return np.nan
    for t in range(n):
        density = 0.0
        for i in range(n_components):
            density += weights[i] * shares[t, i]
        totals[t], copies = density, row_weights[t] if len(row_weights) else 1.0
        scale = copies / density if copies else 0.0
        for i in range(n_components):
            shares[t, i] *= weights[i] * scale
    for i in range(n_components):
        count = 0.0
        for t in range(n):
            count += shares[t, i]
        counts[i] = count
    columnwise_sums(X, model, shares, sums)

    scores = zeros(NARROW, peaks)
    for t in range(0, len(X), lanes(NARROW, peaks)):
        left = len(X) - t
        logs = log(load_first(NARROW, totals, t, left)) + load_first(NARROW, peaks, t, left)
        if len(row_weights):
            factors = load_first(NARROW, row_weights, t, left)
        else:
            factors = where(lane_numbers(NARROW, peaks) < left, zeros(NARROW, peaks) + 1.0, 0.0)
        scores += where(factors > 0.0, factors * logs, 0.0)
    return total(scores)
