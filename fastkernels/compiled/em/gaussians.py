"""The M-step of Gaussians, for mixtures, HMM states and RBF units alike."""

from typing import NamedTuple

import numpy as np

from fastkernels.compiled.em.constraints import Constraint, constrain
from fastkernels.compiled.em.progress import Progress, is_extrapolated
from fastkernels.compiled.gaussian.densities import Components
from fastkernels.compiled.gaussian.factors import (
    CHANGED,
    FLOORED,
    TO_FLOOR,
    factorize,
    log_normalizers,
)
from fastkernels.compiled.gaussian.sums import Sums
from fastkernels.compiled.jit import allocator, inline, kernel, step
from fastkernels.compiled.simd import scratch
from fastkernels.compiled.simd.views import flat

LEAST_MASS = 1e-100  # so that a group with no rows still has an average


class Priors(NamedTuple):
    """What an M-step takes besides the data. A pair of arrays has no rows if there is no prior."""

    means: np.ndarray = np.empty((0, 0))  # components × d
    mean_weights: np.ndarray = np.empty((0, 0))
    scatter: np.ndarray = np.empty((0, 0, 0))  # stacked as the covariances are
    scatter_weights: np.ndarray = np.empty((0, 0, 0))
    fewest_rows: float = 0.0  # a Gaussian that explains no more keeps its parameters
    frozen_means: np.ndarray = np.empty(0, bool)  # a mask, or empty if all are trained
    frozen_covariances: np.ndarray = np.empty(0, bool)


@inline
def _update_mean(
    sums: Sums, centres: np.ndarray, priors: Priors, c: int, means: np.ndarray, work: np.ndarray
) -> None:
    """Leaves the mean's shift from the centre in work[0], and Σ r e - ½ n shift in work[1]."""
    count, is_trained = sums.counts[c], not (len(priors.frozen_means) and priors.frozen_means[c])
    for i in range(means.shape[1]):
        pull, mass = sums.first[c, i], count
        if len(priors.means):
            pull += priors.mean_weights[c, i] * (priors.means[c, i] - centres[c, i])
            mass += priors.mean_weights[c, i]
        shift = pull / mass if is_trained else 0.0
        work[0, i], work[1, i] = shift, sums.first[c, i] - count * shift / 2
        if is_trained:
            means[c, i] = centres[c, i] + shift


@inline
def _move_scatter(
    priors: Priors, c: int, means: np.ndarray, work: np.ndarray, scatter: np.ndarray
) -> None:
    """From the centre to the new mean, with the prior mean's imagined rows."""
    last = len(scatter) - 1
    for i in range(means.shape[1]):
        first, row = 0 if last else i, min(i, last)
        for j in range(first, i + 1):
            scatter[row, j] -= work[0, i] * work[1, j] + work[1, i] * work[0, j]
        for j in range(first, i + 1 if len(priors.means) else 0):
            offsets = (means[c, i] - priors.means[c, i]) * (means[c, j] - priors.means[c, j])
            scatter[row, j] += priors.mean_weights[c, i] * offsets


@inline
def _set_covariance(
    scatter: np.ndarray, mass: float, priors: Priors, ridges: np.ndarray, v: int, out: np.ndarray
) -> None:
    (p, q), d = out.shape[1:], scatter.shape[1]
    for j in range(1, d if q < d else 0):  # a spherical variance is the mean of the diagonal
        scatter[0, 0] += (scatter[0, j] - scatter[0, 0]) / (j + 1)
    for i in range(p):
        for j in range(i + 1 if p > 1 else q):
            total, weight = scatter[i, j], mass
            if len(priors.scatter):
                total += priors.scatter[v, i, j]
                weight += priors.scatter_weights[v, i, j]
            if weight > priors.fewest_rows:
                out[v, i, j] = total / weight + (ridges[j] if p == 1 or i == j else 0.0)
            if p > 1:
                out[v, j, i] = out[v, i, j]


@kernel
def m_step(
    sums: Sums,
    centres: np.ndarray,
    priors: Priors,
    ridges: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
    states: np.ndarray,
) -> None:
    """Set the most probable means and covariances in place, from moments about `centres`.

    Neighbouring components pool their scatter when there are fewer covariances than means.
    """
    n, p, d = len(covariances), covariances.shape[1], means.shape[1]
    sharing, n_scatters = len(means) // n, len(sums.second) // n
    scatter, work = scratch(covariances, (p, d)), scratch(covariances, (2, d))
    for v in range(n):
        for i in range(p):
            for j in range(d):
                scatter[i, j] = sums.second[v * n_scatters, i, j]
            for s in range(v * n_scatters + 1, (v + 1) * n_scatters):
                for j in range(d):
                    scatter[i, j] += sums.second[s, i, j]
        mass = 0.0
        for c in range(v * sharing, (v + 1) * sharing):
            if sums.counts[c] > priors.fewest_rows:
                mass += sums.counts[c]
                _update_mean(sums, centres, priors, c, means, work)
                _move_scatter(priors, c, means, work, scatter)
        if mass > 0 and not (len(priors.frozen_covariances) and priors.frozen_covariances[v]):
            _set_covariance(scatter, mass, priors, ridges, v, covariances)
            states[v] = CHANGED


class InTraining(NamedTuple):
    """Gaussians as a compiled loop trains them. See `gaussians.parameters.Gaussians`."""

    means: np.ndarray
    covariances: np.ndarray
    factors: np.ndarray
    states: np.ndarray
    priors: Priors
    floor: tuple[np.ndarray, float, np.ndarray]  # absolute, relative, and the ridges
    sum_shape: tuple[int, int, int]
    rounded: tuple  # writable weights, and means and untied factors in the data's dtype
    rounded_weights: np.ndarray  # this and `components` are views of those
    components: Components
    gap_factors: np.ndarray | None  # likewise, if the data has gaps
    constraint: Constraint | None = None


@allocator
def new_sums(gaussians: InTraining) -> Sums:
    like, (n, _, padded) = gaussians.means, gaussians.sum_shape
    return Sums(scratch(like, n), scratch(like, (n, padded)), scratch(like, gaussians.sum_shape))


@inline
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@inline
def _constrain(
    constraint: Constraint | None, gaussians: InTraining, counts: np.ndarray, only_axes: bool
) -> bool:
    """Under new `counts`, unless they are empty. False, with nothing compiled, if there is none."""
    if constraint is None:
        return False
    masses, imagined = flat(constraint.masses), gaussians.priors.scatter_weights
    for c in range(len(counts)):
        masses[c] = counts[c] + (imagined[c, 0, 0] if len(imagined) else 0.0) + LEAST_MASS
    lowest, relative, _ = gaussians.floor
    constrain(constraint, lowest, relative, gaussians.covariances, gaussians.states, only_axes)
    return True


@step
def begin_pass(gaussians: InTraining, weights: np.ndarray, sums: Sums, progress: Progress) -> bool:
    """Bring `components` up to date, and clear the sums. False if a matrix must be floored."""
    means, covariances, factors, states, priors, floor = gaussians[:6]
    refused = TO_FLOOR
    if progress.state[0].moved:
        for v in range(len(states)):
            if not (len(priors.frozen_covariances) and priors.frozen_covariances[v]):
                states[v] = CHANGED
        is_jump = is_extrapolated(progress)  # and otherwise a step back
        if _constrain(gaussians.constraint, gaussians, sums.counts[:0], not is_jump) and is_jump:
            refused = FLOORED  # see `ConstrainedGaussians.project`
    if factorize(covariances, floor[0], floor[1], factors, states) >= refused:
        return False
    rounded, components = gaussians.rounded, gaussians.components
    _copy(flat(weights), flat(rounded[0]))
    _copy(flat(means), flat(rounded[1]))
    for c in range(len(means)):
        _copy(flat(factors[c * len(factors) // len(means)]), flat(rounded[2][c]))
    log_normalizers(
        gaussians.rounded_weights, components.factors, means.shape[1], components.log_norms
    )
    for moments in (sums.counts, flat(sums.first), flat(sums.second)):
        for i in range(len(moments)):
            moments[i] = 0.0
    return True


@step
def end_pass(gaussians: InTraining, sums: Sums) -> None:
    means, covariances, _, states, priors, floor = gaussians[:6]
    m_step(sums, gaussians.components.means, priors, floor[2], means, covariances, states)
    _constrain(gaussians.constraint, gaussians, sums.counts, False)
