"""The kernels as one would write them in NumPy: BLAS where it fits, and all sequences at once.

The trellis functions take log-likelihoods as (sequences, steps, states).
"""

import numpy as np
from scipy.special import logsumexp


def squared_distances(X: np.ndarray, centers: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """Mahalanobis distances. `roots` holds each precision's Cholesky factor, or its diagonal."""
    if roots.ndim == 3:
        whitened = (X @ root - center @ root for center, root in zip(centers, roots, strict=True))
        return np.column_stack([np.einsum("nd,nd->n", Z, Z) for Z in whitened])
    precisions = roots**2
    distances = np.hstack([X**2, X]) @ np.hstack([precisions, -2 * centers * precisions]).T
    distances += (centers**2 * precisions).sum(axis=1)
    return distances


def gaussian_basis(X: np.ndarray, centers: np.ndarray, roots: np.ndarray) -> np.ndarray:
    exponents = squared_distances(X, centers, roots)
    exponents *= -0.5
    return np.exp(exponents, out=exponents)


def log_gaussian(X: np.ndarray, means: np.ndarray, roots: np.ndarray) -> np.ndarray:
    scales = roots.diagonal(0, 1, 2) if roots.ndim == 3 else roots
    constants = np.log(scales / np.sqrt(2 * np.pi)).sum(axis=1)
    return constants - 0.5 * squared_distances(X, means, roots)


def e_step(X: np.ndarray, weights: np.ndarray, means: np.ndarray, roots: np.ndarray) -> tuple:
    """The log-likelihood, and the counts and moments about the means."""
    shares = log_gaussian(X, means, roots) + np.log(weights)
    peaks = shares.max(axis=1, keepdims=True)
    np.exp(shares - peaks, out=shares)
    totals = shares.sum(axis=1, keepdims=True)
    shares /= totals
    counts = shares.sum(axis=0)
    first = shares.T @ X - counts[:, None] * means
    if roots.ndim == 3:
        deviations = (X - mean for mean in means)
        second = np.array([(r * E.T) @ E for r, E in zip(shares.T, deviations, strict=True)])
    else:
        second = shares.T @ X**2 - 2 * means * first - counts[:, None] * means**2
    return (peaks + np.log(totals)).sum(), counts, first, second


def viterbi(log_start: np.ndarray, log_trans: np.ndarray, logs: np.ndarray) -> tuple:
    count, steps, _ = logs.shape
    best, sources = log_start + logs[:, 0], np.zeros(logs.shape, int)
    for t in range(1, steps):
        moves = best[:, None, :] + log_trans.T
        sources[:, t] = moves.argmax(axis=2)
        best = np.take_along_axis(moves, sources[:, t, :, None], 2)[..., 0] + logs[:, t]
    paths = np.empty((count, steps), int)
    paths[:, -1] = best.argmax(axis=1)
    for t in range(steps - 1, 0, -1):
        paths[:, t - 1] = sources[np.arange(count), t, paths[:, t]]
    return best.max(axis=1).sum(), paths.ravel()


def forward_backward_rescaled(
    log_start: np.ndarray, log_trans: np.ndarray, logs: np.ndarray
) -> tuple:
    trans, likelihoods = np.exp(log_trans), np.exp(logs.swapaxes(0, 1), order="C")
    alpha, beta = np.empty_like(likelihoods), np.ones_like(likelihoods)
    scales, counts = np.empty((*alpha.shape[:2], 1)), np.zeros_like(trans)
    for t, likelihood in enumerate(likelihoods):
        alpha[t] = (alpha[t - 1] @ trans if t else np.exp(log_start)) * likelihood
        scales[t] = alpha[t].sum(axis=1, keepdims=True)
        alpha[t] /= scales[t]
    for t in range(len(alpha) - 1, 0, -1):
        ahead = beta[t] * likelihoods[t] / scales[t]
        beta[t - 1] = ahead @ trans.T
        counts += alpha[t - 1].T @ ahead
    posteriors = (alpha * beta).swapaxes(0, 1).reshape(-1, len(trans))
    return np.log(scales).sum(), np.log(posteriors), np.log(counts * trans)


def forward_backward_in_logs(
    log_start: np.ndarray, log_trans: np.ndarray, logs: np.ndarray
) -> tuple:
    alpha, beta, counts = np.empty_like(logs), np.zeros_like(logs), np.zeros_like(log_trans)
    alpha[:, 0] = log_start + logs[:, 0]
    for t in range(1, logs.shape[1]):
        alpha[:, t] = _log_sum(alpha[:, t - 1, :, None] + log_trans, axis=1) + logs[:, t]
    scores = logsumexp(alpha[:, -1], axis=1)[:, None, None]
    for t in range(logs.shape[1] - 1, 0, -1):
        ahead = log_trans + (logs[:, t] + beta[:, t])[:, None, :]
        beta[:, t - 1] = _log_sum(ahead, axis=2)
        counts += np.exp(alpha[:, t - 1, :, None] + ahead - scores).sum(axis=0)
    return scores.sum(), (alpha + beta - scores).reshape(-1, len(counts)), np.log(counts)


def _log_sum(logs: np.ndarray, axis: int) -> np.ndarray:
    """SciPy's logsumexp without its checks, which would cost more than the work of a step."""
    peaks = logs.max(axis=axis, keepdims=True)
    return np.log(np.exp(logs - peaks).sum(axis=axis)) + peaks.squeeze(axis)
