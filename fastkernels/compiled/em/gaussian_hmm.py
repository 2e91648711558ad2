"""Whole fits of a small HMM whose states are Gaussians, or mixtures of them."""

import numpy as np

from fastkernels.compiled.em.chain import ChainInTraining, sum_of, update_chain
from fastkernels.compiled.em.gaussians import InTraining, begin_pass, end_pass, new_sums
from fastkernels.compiled.em.probabilities import Probabilities, renormalize, update_probabilities
from fastkernels.compiled.em.progress import Progress, conclude_pass, is_extrapolated, wants_pass
from fastkernels.compiled.gaussian.evaluate import LIKELIHOODS, evaluate
from fastkernels.compiled.gaussian.weighted_sums import weighted_sums
from fastkernels.compiled.jit import inline, kernel
from fastkernels.compiled.simd import scratch
from fastkernels.compiled.simd.views import as_input, flat, view
from fastkernels.compiled.trellis.serial import serial_workspace


@inline
def _mix(terms: np.ndarray, totals: np.ndarray) -> None:
    """totals[n] = Σₘ terms[n, m]"""
    for n in range(np.uint64(len(totals))):
        total = 0.0
        for m in range(np.uint64(terms.shape[1])):
            total += terms[n, m]
        totals[n] = total


@inline
def _share_out(posteriors: np.ndarray, totals: np.ndarray, terms: np.ndarray) -> None:
    """Each term becomes its share of its state's posterior."""
    for n in range(np.uint64(len(posteriors))):
        scale = posteriors[n] / totals[n] if totals[n] > 0 else 0.0
        for m in range(np.uint64(terms.shape[1])):
            terms[n, m] *= scale


@kernel
def iterate_gaussian_hmm(
    X: np.ndarray,
    chain: ChainInTraining,
    gaussians: InTraining,
    weights: np.ndarray,
    mixing: Probabilities,
    progress: Progress,
) -> bool:
    """Iterate until `progress` pauses, or a matrix must be floored. False if logs are needed."""
    (n_steps, n_states), means = chain.posteriors.shape, gaussians.means
    n_mix, components, gaps = len(means) // n_states, gaussians.components, gaussians.gap_factors
    work, sums = serial_workspace(n_states, chain.longest), new_sums(gaussians)
    terms, peaks = scratch(X, (n_steps, len(means))), scratch(X, n_steps + 1)
    table = scratch(X, (n_steps, n_states)) if n_mix > 1 else terms
    responsibilities, no_symbols = terms if n_mix > 1 else chain.posteriors, chain.bounds[:0]
    while wants_pass(progress):
        score = np.nan
        if is_extrapolated(progress):
            renormalize(mixing)
        if begin_pass(gaussians, weights, sums, progress):
            if (
                evaluate(X, components[:], 1, LIKELIHOODS, terms, no_symbols, peaks, gaps, None)
                < n_steps
            ):
                return False
            if n_mix > 1:
                _mix(view(terms, 0, (table.size, n_mix)), flat(table))
            score = update_chain(chain, table, no_symbols, work, progress) + sum_of(peaks, n_steps)
        elif not is_extrapolated(progress):
            break
        if score == score:
            if n_mix > 1:
                _share_out(flat(chain.posteriors), flat(table), view(terms, 0, (table.size, n_mix)))
            weighted_sums(X, as_input(responsibilities), components.means, sums, gaps)
            update_probabilities(mixing, view(sums.counts, 0, weights.shape))
            end_pass(gaussians, sums)
        elif not is_extrapolated(progress):
            return False
        progress.objectives[0] = score
        of_chain = flat(chain.start.values), flat(chain.moves.values), flat(mixing.values)
        conclude_pass(progress, (*of_chain, flat(means), flat(gaussians.covariances)))
    return True
