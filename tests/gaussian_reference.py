"""Slow, obvious versions of the Gaussian kernels, and random problems to try them on."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

COVARIANCE_TYPES = ["full", "tied", "diag", "spherical"]


def random_mixture(rng, count, d, covariance_type, separation=1.0):
    """Weights, means, covariances in scikit-learn's shape, and the same as full matrices."""
    weights = rng.dirichlet(np.full(count, 20.0))
    means = rng.normal(size=(count, d)) * separation
    roots = rng.normal(size=(count, d, d)) / np.sqrt(d)
    full = roots @ roots.mT + np.eye(d) / 2
    variances = rng.uniform(0.5, 2, (count, d))
    covariances, matrices = {
        "full": (full, full),
        "tied": (full[0], np.array([full[0]] * count)),
        "diag": (variances, variances[:, None] * np.eye(d)),
        "spherical": (variances[:, 0], variances[:, :1, None] * np.eye(d)),
    }[covariance_type]
    return weights, means, covariances, matrices


def draw_rows(rng, n, weights, means, matrices):
    labels = rng.choice(len(weights), n, p=weights)
    noise = rng.normal(size=(n, means.shape[1], 1))
    return means[labels] + (np.linalg.cholesky(matrices)[labels] @ noise)[..., 0]


def start_at(weights, means, covariances, covariance_type):
    """Keyword arguments that fix a mixture's start."""
    is_matrix = covariance_type in ("full", "tied")
    return {
        "n_components": len(weights),
        "covariance_type": covariance_type,
        "weights_init": weights,
        "means_init": means,
        "precisions_init": np.linalg.inv(covariances) if is_matrix else 1 / covariances,
    }


def log_densities(X, means, matrices):
    columns = [multivariate_normal(m, S).logpdf(X) for m, S in zip(means, matrices, strict=True)]
    return np.reshape(columns, (len(means), len(X))).T


def marginal_log_densities(X, means, matrices):
    logs = np.zeros((len(X), len(means)))
    for n, x in enumerate(X):
        if (seen := ~np.isnan(x)).any():
            logs[n] = log_densities(x[None, seen], means[:, seen], matrices[:, seen][:, :, seen])
    return logs


def e_step(X, weights, means, matrices, row_weights):
    logs = log_densities(X, means, matrices) + np.log(weights)
    scores = logsumexp(logs, axis=1)
    r = np.exp(logs - scores[:, None]) * row_weights[:, None]
    e = X[:, None] - means
    first, second = np.einsum("nk,nki->ki", r, e), np.einsum("nk,nki,nkj->kij", r, e, e)
    return scores @ row_weights, r.sum(axis=0), first, second
