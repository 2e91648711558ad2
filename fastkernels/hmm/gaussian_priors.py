"""hmmlearn's priors on Gaussians, as the imagined rows that the M-step takes."""

from typing import Any

import numpy as np

from fastkernels.compiled.em.gaussians import Priors
from fastkernels.distributions.normal import Normal
from fastkernels.engine.checks import check_number, check_prior
from fastkernels.gaussians.structures import structure_named

_NO_PRIORS = Priors(fewest_rows=1e-10)  # a state that explains fewer steps keeps its parameters


def with_state_priors(normal: Normal, model: Any, d: int) -> Normal:
    """For `GaussianHMM`, whose `covars_prior` is added to each state's scatter."""
    structure, n = structure_named(model.covariance_type), model.n_components
    shape = structure.public_shape(n, d) if structure.has_correlations else (n, d)
    scatter = check_prior("covars_prior", model.covars_prior, shape)
    stacked = structure.stacked_shape(1, n, d)
    if np.ndim(scatter):
        scatter = np.broadcast_to(scatter, shape)
        scatter = (scatter.mean(axis=1) if structure.is_spherical else scatter).reshape(stacked)
    weight = check_prior("covars_weight", model.covars_weight, ()) or 0
    weight = max(float(weight) - (d if structure.has_correlations else 1), 0)
    of_means = _prior(model, "means_prior", (n, d)), _prior(model, "means_weight", (n, d), 0)
    return _with_priors(normal, model, (n, d), of_means, stacked, (scatter, weight))


def with_mixture_priors(normal: Normal, model: Any, d: int) -> Normal:
    """For `GMMHMM`, whose priors are inverse-gamma or inverse-Wishart."""
    structure, n, n_mix = structure_named(model.covariance_type), model.n_components, model.n_mix
    shape, stacked = (n, *structure.public_shape(n_mix, d)), structure.stacked_shape(n, n_mix, d)
    scatter = weight = None
    if structure.has_correlations:
        scatter = _prior(model, "covars_prior", shape, new_shape=stacked)
        if model.covars_weight is not None:
            weight = _prior(model, "covars_weight", shape[:-2], new_shape=(-1, 1, 1))
            weight = weight + (n_mix if structure.is_tied else 1) + d + 1
    else:
        pooled = d if structure.is_spherical else 1  # a spherical scatter is a mean over features
        if model.covars_weight is not None:
            scatter = 2 * _prior(model, "covars_weight", shape, new_shape=stacked) / pooled
        if model.covars_prior is not None:
            weight = 1 + 2 * (_prior(model, "covars_prior", shape, new_shape=stacked) + 1) / pooled
    means = _prior(model, "means_prior", (n, n_mix, d), new_shape=(-1, d))
    of_means = means, _prior(model, "means_weight", (n, n_mix), 0, (-1, 1))
    return _with_priors(normal, model, (n * n_mix, d), of_means, stacked, (scatter, weight))


def _prior(
    model: Any, name: str, shape: tuple, low: float = -np.inf, new_shape: tuple | None = None
) -> Any:
    prior = check_prior(name, getattr(model, name), shape, low)
    if isinstance(prior, np.ndarray):
        return np.broadcast_to(prior, shape).reshape(new_shape or shape)
    return prior


def _with_priors(
    normal: Normal,
    model: Any,
    means_shape: tuple,
    of_means: tuple,
    stacked: tuple,
    of_scatter: tuple,
) -> Normal:
    priors = _NO_PRIORS
    if np.count_nonzero(of_means[1]):
        means, weights = (np.full(means_shape, 0 if p is None else p, float) for p in of_means)
        priors = priors._replace(means=means, mean_weights=weights)
    if any(map(np.count_nonzero, of_scatter)):
        scatter, weights = (np.full(stacked, 0 if p is None else p, float) for p in of_scatter)
        priors = priors._replace(scatter=scatter, scatter_weights=weights)
    if model.min_covar is not None:
        check_number("min_covar", model.min_covar)
    normal.priors, normal.min_variance = priors, model.min_covar
    return normal


def gaussian_attributes(model: Any, normal: Any, per_state: tuple[int, ...]) -> dict[str, Any]:
    """What a fit shows besides its parameters. Those of an earlier covariance type are dropped."""
    for name in ("loadings_", "noise_variance_"):
        vars(model).pop(name, None)
    shown = normal.gaussians.attributes().items()
    return {name: values.reshape(-1, *per_state, *values.shape[1:]) for name, values in shown} | {
        "variance_floor_": normal.floor.variances,
        "n_collapsed_": normal.n_collapsed,
    }
