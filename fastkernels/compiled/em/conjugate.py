"""Dirichlet and Gaussian-Wishart posteriors: their updates, expectations and divergences.

The notation is Bishop's (2006, section 10.2). A precision Λ is Wishart with ν degrees of freedom
and inverse scale S, and a mean is Gaussian about m with precision βΛ. `Gaussians` hold m and
S / ν = E[Λ]⁻¹, which `m_step` updates when the prior is given to it as imagined rows.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkernels.compiled.em.gaussians import Priors
from fastkernels.compiled.gaussian.sums import Sums
from fastkernels.compiled.jit import inline, kernel, step
from fastkernels.compiled.simd import NARROW, fma, lanes, load_first, total, zeros

# B₂ₙ / 2n from n = 7 down. From 10 on, the series of ψ is then exact to rounding.
_BERNOULLI = (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)
_SERIES_FROM = 10.0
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


@step
def _digamma(x: float) -> float:
    shift, series = 0.0, 0.0
    while x < _SERIES_FROM:
        shift, x = shift + 1 / x, x + 1
    for coefficient in _BERNOULLI:
        series = (series + coefficient) * (1 / (x * x))
    return math.log(x) - 0.5 / x - series - shift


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


@kernel
def dirichlet_normalizer(rows: np.ndarray) -> float:
    """Σ log B(α), over the rows α."""
    normalizer = 0.0
    for i in range(len(rows)):
        mass = 0.0
        for j in range(rows.shape[1]):
            normalizer, mass = normalizer + math.lgamma(rows[i, j]), mass + rows[i, j]
        normalizer -= math.lgamma(mass)
    return normalizer


@step
def expect_logs(rows: np.ndarray, logs: np.ndarray) -> None:
    """E log p = ψ(α) - ψ(Σ α), for each row α."""
    for i in range(len(rows)):
        mass = 0.0
        for j in range(rows.shape[1]):
            mass += rows[i, j]
        of_mass = _digamma(mass)
        for j in range(rows.shape[1]):
            logs[i, j] = _digamma(rows[i, j]) - of_mass


@kernel
def expect_probabilities(table: Pseudocounts, out: np.ndarray) -> float:
    """out = exp E log p. Returns KL(posterior ‖ prior), less the prior's normaliser."""
    expect_logs(table.posterior, out)
    divergence = -dirichlet_normalizer(table.posterior)
    for i in range(len(out)):
        for j in range(out.shape[1]):
            divergence += (table.posterior[i, j] - table.prior[i, j]) * out[i, j]
            out[i, j] = math.exp(out[i, j])
    return divergence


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
    gap = -d * math.log(dof / 2)
    for i in range(d):
        gap += _digamma((dof - i) / 2)
    return gap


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
        for i in range(d):
            normalizer += math.lgamma((dof - i) / 2)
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
