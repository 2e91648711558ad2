"""Variational Bayes for a Gaussian mixture: the parts of an iteration, and whole small fits.

The weights have one Dirichlet, or under a Dirichlet process a Beta for each component: what it
breaks off the stick, and what it leaves. The objective is scikit-learn's, the bound after the
M-step: the entropy of the responsibilities plus the posteriors' normalisers.
"""

import numpy as np

from fastkernels.compiled.em.conjugate import (
    Pseudocounts,
    Wisharts,
    add_counts,
    add_rows,
    add_uncertainties,
    dirichlet_normalizer,
    expect_logs,
    keep_above_prior,
    trace_of,
    wishart_normalizer,
)
from fastkernels.compiled.em.gaussians import InTraining, begin_pass, end_pass, new_sums
from fastkernels.compiled.em.progress import Progress, conclude_pass, is_extrapolated, wants_pass
from fastkernels.compiled.gaussian.e_step import add_expectations, workspace
from fastkernels.compiled.gaussian.factors import TO_FLOOR, factorize
from fastkernels.compiled.gaussian.sums import Sums
from fastkernels.compiled.jit import kernel
from fastkernels.compiled.simd import scratch
from fastkernels.compiled.simd.views import flat, view


@kernel
def add_log_weights(
    concentrations: np.ndarray, wisharts: Wisharts, d: int, log_norms: np.ndarray
) -> None:
    """Turn the `log_norms` of unweighted Gaussians into those of a variational E-step."""
    logs, left = scratch(concentrations, concentrations.shape), 0.0
    weights, has_sticks = scratch(logs, log_norms.shape), logs.size > log_norms.size
    expect_logs(concentrations, logs)
    add_uncertainties(wisharts, d, weights)
    for k in range(log_norms.size):
        log_norms[0, k] += weights[0, k] + (left + logs[k, 0] if has_sticks else logs[0, k])
        left += logs[k, 1] if has_sticks else 0.0


@kernel
def update_concentrations(mixing: Pseudocounts, counts: np.ndarray) -> None:
    if mixing.prior.size == len(counts):
        add_counts(mixing, view(counts, 0, mixing.prior.shape))
        return
    later = 0.0
    for k in range(len(counts) - 1, -1, -1):
        mixing.posterior[k, 0] = mixing.prior[k, 0] + counts[k]
        mixing.posterior[k, 1] = mixing.prior[k, 1] + later
        later += counts[k]


@kernel
def expected_score(sums: Sums, log_norms: np.ndarray, factors: np.ndarray, d: int) -> float:
    """Σ r log ρ, from the moments about the means. The E-step's score less this is the entropy."""
    score = 0.0
    for k in range(len(sums.counts)):
        score += sums.counts[k] * log_norms[0, k]
    for s in range(len(sums.second)):
        score -= trace_of(factors[s * len(factors) // len(sums.second)], sums.second[s], d) / 2
    return score


@kernel
def iterate_variational_mixture(
    block: tuple,
    mixing: Pseudocounts,
    wisharts: Wisharts,
    gaussians: InTraining,
    progress: Progress,
) -> bool:
    """Iterate until `progress` pauses. False if X is infinite, or a covariance singular."""
    means, covariances, factors, states = gaussians[:4]
    (betas, dofs, copies, _), components, d = wisharts, gaussians.components, means.shape[1]
    sums, ones, scores = new_sums(gaussians), scratch(means, (1, len(means))), progress.objectives
    space = workspace(block[0], components, sums, gaussians.gap_factors, None)
    for k in range(len(means)):
        ones[0, k] = 1.0
    while wants_pass(progress):
        bound, scores[0] = -np.inf, 0.0
        if is_extrapolated(progress):
            for table in (mixing, betas, dofs):
                keep_above_prior(table)
        if begin_pass(gaussians, ones, sums, progress):
            add_log_weights(mixing.posterior, wisharts, d, components.log_norms)
            active, centres, gaps = progress.active, components.means, gaussians.gap_factors
            n = add_expectations(
                block, active, components, centres, False, space, scores, sums, gaps, None
            )
            if n < len(block[0]):
                return False
            entropy = scores[0] - expected_score(sums, components.log_norms, factors, d)
            update_concentrations(mixing, sums.counts)
            add_rows(wisharts, sums)
            end_pass(gaussians, sums)
            if factorize(covariances, gaussians.floor[0], 0.0, factors, states) < TO_FLOOR:
                bound = entropy + dirichlet_normalizer(mixing.posterior)
                bound += wishart_normalizer(betas.posterior, dofs.posterior, factors, copies, d)
        if bound == -np.inf and not is_extrapolated(progress):
            return False
        scores[0] = bound
        counted = flat(mixing.posterior), flat(betas.posterior), flat(dofs.posterior)
        conclude_pass(progress, (*counted, flat(means), flat(covariances)))
    return True
