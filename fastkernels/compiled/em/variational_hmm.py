"""Whole fits of a small HMM by variational Bayes.

The objective is hmmlearn's, the bound before the M-step: the score of the forward pass under
exp E log p, less the posteriors' divergences.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkernels.compiled.em.categorical import tally
from fastkernels.compiled.em.chain import sum_of
from fastkernels.compiled.em.conjugate import (
    Pseudocounts,
    Wisharts,
    add_counts,
    add_rows,
    add_uncertainties,
    expect_probabilities,
    keep_above_prior,
    wishart_divergence,
)
from fastkernels.compiled.em.gaussians import InTraining, begin_pass, end_pass, new_sums
from fastkernels.compiled.em.progress import Progress, conclude_pass, is_extrapolated, wants_pass
from fastkernels.compiled.gaussian.evaluate import LIKELIHOODS, evaluate
from fastkernels.compiled.gaussian.factors import HALF_LOG_TWO_PI
from fastkernels.compiled.gaussian.weighted_sums import weighted_sums
from fastkernels.compiled.jit import kernel, step
from fastkernels.compiled.simd import scratch
from fastkernels.compiled.simd.views import as_input, flat
from fastkernels.compiled.trellis.serial import Workspace, forward_backward, serial_workspace


class VariationalChain(NamedTuple):
    start: Pseudocounts
    moves: Pseudocounts
    prior_normalizer: float  # of all the model's priors
    bounds: np.ndarray  # of the sequences
    longest: int
    posteriors: np.ndarray  # from the latest E-step
    expected: tuple[np.ndarray, np.ndarray]  # room for exp E log p, of the start and the moves
    counts: tuple[np.ndarray, np.ndarray]  # and for their counts


@step
def _update_chain(
    chain: VariationalChain,
    table: np.ndarray,
    symbols: np.ndarray,
    work: Workspace,
    progress: Progress,
) -> float:
    """Both steps. Returns the chain's part of the bound, or NaN if rescaling cannot find it."""
    start, moves, normalizer, bounds, _, posteriors, expected, counts = chain
    if is_extrapolated(progress):
        keep_above_prior(start)
        keep_above_prior(moves)
    divergence = expect_probabilities(start, expected[0]) + expect_probabilities(moves, expected[1])
    found = posteriors, flat(counts[0]), counts[1]
    score = forward_backward(flat(expected[0]), expected[1], table, symbols, bounds, *found, work)
    if score == score:
        add_counts(start, counts[0])
        add_counts(moves, counts[1])
    return score - divergence - normalizer


@kernel
def weigh_states(wisharts: Wisharts, d: int, weights: np.ndarray) -> float:
    """Set the Gaussians' weights for a variational E-step. Returns what each step's log lacks.

    That is the log of the largest weight, and the factor of 2π that hmmlearn's bound leaves out.
    """
    peak = -np.inf
    for k in range(weights.size):
        weights[0, k] = 0.0
    add_uncertainties(wisharts, d, weights)
    for k in range(weights.size):
        peak = max(peak, weights[0, k])
    for k in range(weights.size):
        weights[0, k] = math.exp(weights[0, k] - peak)
    return peak + d * HALF_LOG_TWO_PI


@kernel
def iterate_variational_gaussians(
    X: np.ndarray,
    chain: VariationalChain,
    wisharts: Wisharts,
    gaussians: InTraining,
    progress: Progress,
) -> bool:
    """Iterate until `progress` pauses, or a matrix must be floored. False if logs are needed."""
    (n_steps, n_states), (means, covariances, factors) = chain.posteriors.shape, gaussians[:3]
    (betas, dofs, _, _), components, gaps = wisharts, gaussians.components, gaussians.gap_factors
    work, sums = serial_workspace(n_states, chain.longest), new_sums(gaussians)
    table, peaks = scratch(X, (n_steps, n_states)), scratch(X, n_steps + 1)
    weights, no_symbols = scratch(X, (1, n_states)), chain.bounds[:0]
    while wants_pass(progress):
        bound = np.nan
        if is_extrapolated(progress):
            keep_above_prior(betas)
            keep_above_prior(dofs)
        lacking = n_steps * weigh_states(wisharts, X.shape[1], weights)
        if begin_pass(gaussians, weights, sums, progress):
            results = table, no_symbols, peaks
            if evaluate(X, components[:], 1, LIKELIHOODS, *results, gaps, None) < n_steps:
                return False
            bound = _update_chain(chain, table, no_symbols, work, progress) + sum_of(peaks, n_steps)
            bound += lacking - wishart_divergence(wisharts, means, factors, gaussians.priors)
        elif not is_extrapolated(progress):
            break
        if bound == bound:
            weighted_sums(X, as_input(chain.posteriors), components.means, sums, gaps)
            add_rows(wisharts, sums)
            end_pass(gaussians, sums)
        elif not is_extrapolated(progress):
            return False
        progress.objectives[0] = bound
        of_chain = flat(chain.start.posterior), flat(chain.moves.posterior)
        counted = flat(betas.posterior), flat(dofs.posterior)
        conclude_pass(progress, (*of_chain, *counted, flat(means), flat(covariances)))
    return True


@kernel
def iterate_variational_symbols(
    symbols: np.ndarray, chain: VariationalChain, emitted: Pseudocounts, progress: Progress
) -> bool:
    """Iterate until `progress` pauses. False if logs are needed."""
    like, (n_states, n_symbols) = emitted.prior, emitted.prior.shape
    expected, counts = scratch(like, like.shape), scratch(like, like.shape)
    table, work = (
        scratch(like, (n_symbols + 1, n_states)),
        serial_workspace(n_states, chain.longest),
    )
    while wants_pass(progress):
        if is_extrapolated(progress):
            keep_above_prior(emitted)
        divergence = expect_probabilities(emitted, expected)
        for symbol in range(n_symbols + 1):
            for i in range(n_states):
                table[symbol, i] = expected[i, symbol] if symbol < n_symbols else 1.0
        bound = _update_chain(chain, table, symbols, work, progress) - divergence
        if bound == bound:
            tally(symbols, chain.posteriors, counts)
            add_counts(emitted, counts)
        elif not is_extrapolated(progress):
            return False
        progress.objectives[0] = bound
        of_chain = flat(chain.start.posterior), flat(chain.moves.posterior)
        conclude_pass(progress, (*of_chain, flat(emitted.posterior)))
    return True
