"""Dirichlet and Gaussian-Wishart posteriors: their updates, expectations and divergences.

The notation is Bishop's (2006, section 10.2). A precision Λ is Wishart with ν degrees of freedom
and inverse scale S, and a mean is Gaussian about m with precision βΛ. `Gaussians` hold m and
S / ν = E[Λ]⁻¹, which `m_step` updates when the prior is given to it as imagined rows.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkernels.compiled.columnwise.special import (
    SHIFT,
    digamma_remainders,
    rising_product,
    stirling_remainder,
)
from fastkernels.compiled.em.gaussians import Priors
from fastkernels.compiled.gaussian.factors import HALF_LOG_TWO_PI
from fastkernels.compiled.gaussian.sums import Sums
from fastkernels.compiled.jit import inline, kernel, step
from fastkernels.compiled.simd import (
    NARROW,
    Vector,
    fma,
    lane_numbers,
    lanes,
    load_first,
    scratch,
    store_first,
    total,
    where,
    zeros,
)
from fastkernels.compiled.simd.views import flat
from fastkernels.compiled.vmath import exp, log

_FLOATS = np.zeros(1)  # it tells vectors their dtype
_HAIR = 2e-15  # of a row, so that `m_step` takes a component with no data back to its prior


class Pseudocounts(NamedTuple):
    """Matrices of numbers that grow by what is counted: rows of Dirichlets, or a row of β or ν."""

    prior: np.ndarray
    posterior: np.ndarray
    is_trained: bool


class Wisharts(NamedTuple):
    """What Gaussian-Wishart posteriors have besides their `Gaussians`."""

    betas: Pseudocounts  # for each mean
    dofs: Pseudocounts  # for each covariance
    copies: int  # that a tied covariance counts as, each with its share of the rows
    ridges: np.ndarray  # for each feature, added to the variance of each component's rows


@inline
def _gamma_functions(x: Vector) -> tuple[Vector, Vector]:
    """ln Γ(x) and ψ(x)"""
    z = x + float(SHIFT)
    log_z = log(z)
    log_gamma = (z - 0.5) * log_z - z + HALF_LOG_TWO_PI + stirling_remainder(z)
    return log_gamma - log(rising_product(x)), log_z + digamma_remainders(x)[0]


@step
def _multivariate_gamma(a: float, d: int) -> tuple[float, float]:
    """Σ ln Γ(a - i / 2) and Σ ψ(a - i / 2), for i < d."""
    log_gammas = digammas = 0.0
    for first in range(0, d, lanes(NARROW, _FLOATS)):
        i = lane_numbers(NARROW, _FLOATS) + float(first)
        log_gamma, digamma = _gamma_functions(where(i < d, a - i * 0.5, 1.0))
        log_gammas += total(where(i < d, log_gamma, 0.0))
        digammas += total(where(i < d, digamma, 0.0))
    return log_gammas, digammas


@step
def add_counts(table: Pseudocounts, counts: np.ndarray) -> None:
    for i in range(len(counts) if table.is_trained else 0):
        for j in range(counts.shape[1]):
            table.posterior[i, j] = table.prior[i, j] + counts[i, j]


@step
def keep_above_prior(table: Pseudocounts) -> None:
    """An extrapolation may have taken more from a count than it had."""
    for i in range(len(table.prior) if table.is_trained else 0):
        for j in range(table.prior.shape[1]):
            table.posterior[i, j] = max(table.posterior[i, j], table.prior[i, j])


@step
def expect_logs(rows: np.ndarray, logs: np.ndarray) -> float:
    """E log p = ψ(α) - ψ(Σ α), for each row α. Returns Σ log B(α)."""
    n, normalizer = rows.shape[1], 0.0
    for i in range(len(rows)):
        mass, log_gammas = zeros(NARROW, rows), zeros(NARROW, rows)
        for j in range(0, n, lanes(NARROW, rows)):
            alphas = load_first(NARROW, rows, (i, j), n - j)
            is_real = lane_numbers(NARROW, rows) < n - j
            log_gamma, digamma = _gamma_functions(where(is_real, alphas, 1.0))
            mass, log_gammas = mass + alphas, log_gammas + where(is_real, log_gamma, 0.0)
            store_first(digamma, logs, (i, j), n - j)
        of_mass = _multivariate_gamma(total(mass), 1)
        normalizer += total(log_gammas) - of_mass[0]
        for j in range(n):
            logs[i, j] -= of_mass[1]
    return normalizer


@kernel
def dirichlet_normalizer(rows: np.ndarray) -> float:
    return expect_logs(rows, scratch(rows, rows.shape))


@kernel
def expect_probabilities(table: Pseudocounts, out: np.ndarray) -> float:
    """out = exp E log p. Returns KL(posterior ‖ prior), less the prior's normaliser."""
    normalizer, terms = expect_logs(table.posterior, out), zeros(NARROW, out)
    prior, posterior, values = flat(table.prior), flat(table.posterior), flat(out)
    for i in range(0, out.size, lanes(NARROW, out)):
        n = out.size - i
        counts = load_first(NARROW, posterior, i, n) - load_first(NARROW, prior, i, n)
        logs = load_first(NARROW, values, i, n)
        terms = fma(counts, logs, terms)
        store_first(exp(logs), values, i, n)
    return total(terms) - normalizer


@step
def _log_determinant(U: np.ndarray, d: int) -> float:
    """Of U Uᵀ, for a stacked factor."""
    (p, q), logs = U.shape, 0.0
    for j in range(q):
        logs += math.log(U[min(j, p - 1), j])
    return 2 * d / q * logs


@step
def _log_determinant_gap(dof: float, d: int) -> float:
    """E log |Λ| - log |E Λ|"""
    return _multivariate_gamma(dof / 2, d)[1] - d * math.log(dof / 2)


@step
def trace_of(U: np.ndarray, S: np.ndarray, d: int) -> float:
    """tr(U Uᵀ S), for a stacked factor. It reads the lower triangle of S."""
    if len(U) == 1:
        trace = 0.0
        for j in range(d):
            root = U[0, min(j, U.shape[1] - 1)]
            trace += root * root * S[0, min(j, S.shape[1] - 1)]
        return trace
    sums = zeros(NARROW, U)
    for i in range(d):
        for k in range(i, d, lanes(NARROW, U)):
            row = load_first(NARROW, U, (i, k), d - k)
            for j in range(i + 1):
                weight = S[i, j] if j == i else 2 * S[i, j]
                sums = fma(row * weight, load_first(NARROW, U, (j, k), d - k), sums)
    return total(sums)


@inline
def _squared_distance(U: np.ndarray, a: np.ndarray, b: np.ndarray) -> float:
    """‖(a - b) U‖²"""
    (p, q), squares = U.shape, 0.0
    for j in range(len(a)):
        whitened = 0.0
        for i in range(0 if p > 1 else j, j + 1):
            whitened += (a[i] - b[i]) * U[min(i, p - 1), min(j, q - 1)]
        squares += whitened * whitened
    return squares


@step
def add_uncertainties(wisharts: Wisharts, d: int, logs: np.ndarray) -> None:
    """Add E log N(x | μ, Λ⁻¹) - log N(x | m, E[Λ]⁻¹), which is the same for every x."""
    betas, dofs = wisharts.betas.posterior, wisharts.dofs.posterior
    sharing = betas.size // dofs.size
    for v in range(dofs.size):
        gap = _log_determinant_gap(dofs[0, v], d)
        for c in range(v * sharing, (v + 1) * sharing):
            logs[0, c] += (gap - d / betas[0, c]) / 2


@kernel
def add_rows(wisharts: Wisharts, sums: Sums) -> None:
    """Update β and ν, and make the sums ready for `m_step`."""
    (betas, dofs, copies, ridges), (counts, _, second) = wisharts, sums
    sharing, p = len(counts) // dofs.prior.size, second.shape[1]
    for v in range(dofs.prior.size):
        mass = 0.0
        for c in range(v * sharing, (v + 1) * sharing):
            counts[c] += _HAIR
            mass += counts[c]
            if betas.is_trained:
                betas.posterior[0, c] = betas.prior[0, c] + counts[c]
            for j in range(len(ridges)):
                second[c * len(second) // len(counts), min(j, p - 1), j] += counts[c] * ridges[j]
        if dofs.is_trained:
            dofs.posterior[0, v] = dofs.prior[0, v] + mass / copies


@kernel
def wishart_normalizer(
    betas: np.ndarray, dofs: np.ndarray, factors: np.ndarray, copies: int, d: int
) -> float:
    """The log of the Gaussian-Wisharts' normalisers, without the powers of π."""
    normalizer = 0.0
    for v in range(len(factors)):
        dof = dofs[0, v]
        normalizer += dof / 2 * (_log_determinant(factors[v], d) - d * math.log(dof / 2))
        normalizer += _multivariate_gamma(dof / 2, d)[0]
    normalizer *= copies
    for c in range(betas.size):
        normalizer -= d / 2 * math.log(betas[0, c])
    return normalizer


@kernel
def wishart_divergence(
    wisharts: Wisharts, means: np.ndarray, factors: np.ndarray, priors: Priors
) -> float:
    """KL(posterior ‖ prior), less the prior's normaliser, where no covariance has copies."""
    betas, dofs, d = wisharts.betas, wisharts.dofs, means.shape[1]
    divergence = -wishart_normalizer(betas.posterior, dofs.posterior, factors, wisharts.copies, d)
    for v in range(len(factors)):
        U, dof = factors[v], dofs.posterior[0, v]
        expected_log = _log_determinant(U, d) + _log_determinant_gap(dof, d)
        divergence += (dof - dofs.prior[0, v]) * expected_log / 2
        divergence += (trace_of(U, priors.scatter[v], d) - dof * d) / 2
    for c in range(len(means)):
        U = factors[c * len(factors) // len(means)]
        squares = _squared_distance(U, means[c], priors.means[c]) + d / betas.posterior[0, c]
        divergence += (betas.prior[0, c] * squares - d) / 2
    return divergence
