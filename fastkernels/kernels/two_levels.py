"""Emissions of many scalar two-state Gaussian models, with a model in each column.

Levels are steps × models, and one that is not finite is missing. The inner loops run across models
and carry nothing from one to the next, so LLVM vectorises them as they stand.
"""

import numpy as np

from fastkernels.kernels.jit import kernel


@kernel
def level_log_densities(levels: np.ndarray, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Steps × states × models of log N(level; mean, variance), with 0 where a level is missing."""
    n_steps, n_models = levels.shape
    table = np.empty((n_steps, 2, n_models))
    peaks, slopes = np.empty((2, n_models)), np.empty((2, n_models))
    for state in range(2):
        for m in range(n_models):
            peaks[state, m] = -0.5 * np.log(2 * np.pi * variances[state, m])
            slopes[state, m] = -0.5 / variances[state, m]
    for t in range(n_steps):
        for state in range(2):
            for m in range(n_models):
                distance = levels[t, m] - means[state, m]
                density = peaks[state, m] + slopes[state, m] * distance * distance
                table[t, state, m] = density if abs(distance) < np.inf else 0.0
    return table


@kernel
def level_moments(levels: np.ndarray, means: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
    """Weighted moments of order 0, 1 and 2 about `means`: orders × states × models."""
    n_steps, n_models = levels.shape
    moments = np.zeros((3, 2, n_models))
    for t in range(n_steps):
        for state in range(2):
            for m in range(n_models):
                distance = levels[t, m] - means[state, m]
                seen = abs(distance) < np.inf
                weight = posteriors[t, state, m]
                weight, distance = weight if seen else 0.0, distance if seen else 0.0
                moments[0, state, m] += weight
                moments[1, state, m] += weight * distance
                moments[2, state, m] += weight * distance * distance
    return moments
