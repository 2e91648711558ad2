"""EM for a batch of mixtures, one for each group of rows."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastkernels.engine.blocks import Data
from fastkernels.engine.checks import random_generator
from fastkernels.engine.em import run_em, warn_unconverged
from fastkernels.gaussians.densities import Densities
from fastkernels.gaussians.parameters import Floor, Gaussians, relative_floor
from fastkernels.gaussians.sample import on_sample
from fastkernels.gaussians.settings import Settings
from fastkernels.gaussians.starts import Given, start_from, survey

_NOTHING_GIVEN = Given()
_DEAD_BELOW_ROWS = 1e-6


class DegenerateFitWarning(UserWarning):
    """A component collapsed onto too few distinct points, or explains no data."""


class Fit(NamedTuple):
    """Fitted mixtures, with an entry for each group in the other fields."""

    gaussians: Gaussians
    objectives: np.ndarray  # the mean log-likelihood at the last E-step
    histories: list[np.ndarray]
    converged: np.ndarray

    def improved_by(self, other: "Fit") -> "Fit":
        """Take each group, whole, from the fit that suits it better."""
        better = other.objectives > self.objectives
        for name, ours in vars(self.gaussians).items():
            taken = better.repeat(len(ours) // len(better))
            ours[taken] = getattr(other.gaussians, name)[taken]
        return Fit(
            self.gaussians,
            np.where(better, other.objectives, self.objectives),
            [(other if won else self).histories[g] for g, won in enumerate(better)],
            np.where(better, other.converged, self.converged),
        )

    def warn(self, max_iter: int, group_sizes: np.ndarray) -> None:
        if max_iter and not self.converged.all():
            warn_unconverged("max_iter", max_iter)
        collapsed = np.count_nonzero(self.gaussians.floored)
        dead = np.count_nonzero(self.gaussians.weights * group_sizes[:, None] < _DEAD_BELOW_ROWS)
        if collapsed:
            message = (
                f"{collapsed} covariance(s) collapsed and rest on the variance floor. Look for "
                "constant or collinear columns, repeated rows, or too few rows for the components."
            )
            warnings.warn(message, DegenerateFitWarning, stacklevel=4)
        if dead:
            message = f"{dead} component(s) explain no data. They keep a weight near zero."
            warnings.warn(message, DegenerateFitWarning, stacklevel=4)


def fit_mixtures(
    data: Data,
    totals: tuple[np.ndarray, np.ndarray],
    d: int,
    dtype: Any,
    settings: Settings,
    random_state: Any,
    given: Given = _NOTHING_GIVEN,
) -> Fit:
    """The best of `n_init` runs for each group. `totals` comes from `group_totals`."""
    best = None
    for start, floor in _starts(data, totals, d, dtype, settings, random_state, given):
        fit = refine(start, floor, data, totals[1], dtype, settings, given.objective)
        best = fit if best is None else best.improved_by(fit)
    assert best is not None
    return best


def _starts(
    data: Data,
    totals: tuple[np.ndarray, np.ndarray],
    d: int,
    dtype: Any,
    settings: Settings,
    random_state: Any,
    given: Given,
) -> Iterator[tuple[Gaussians, Floor]]:
    sizes, masses = totals
    automatic = settings.reg_covar == "auto"
    if automatic or not given.complete:
        n_starts = settings.n_init if given.means is None else 0
        look = partial(
            survey, settings=settings, n_starts=n_starts, rng=random_generator(random_state)
        )
        columns, all_centres = on_sample(
            data, sizes, d, settings.n_components * bool(n_starts), look
        )
    if automatic:
        floor = columns.floor(dtype)
    else:
        floor = Floor(np.zeros(d), relative_floor(dtype), float(settings.reg_covar))
    if given.complete:
        weights, means, covariances, _ = given
        yield Gaussians.create(settings.covariance_type, means, covariances, weights), floor
        return
    for centres in all_centres or [given.means]:
        yield (
            start_from(
                centres, data, dtype, masses / sizes, columns.spread, floor, settings, given
            ),
            floor,
        )


def refine(
    gaussians: Gaussians,
    floor: Floor,
    data: Data,
    masses: np.ndarray,
    dtype: Any,
    settings: Settings,
    previous: float = -np.inf,
) -> Fit:
    """Run EM on `gaussians`, in place."""

    def iterate(active: np.ndarray) -> np.ndarray:
        densities = Densities(gaussians.weights, gaussians.means, gaussians.factors, dtype)
        expect = partial(densities.expect, active=active)
        log_likelihoods, sums = data.total(expect, 2 * densities.row_work / len(masses))
        gaussians.update(sums, densities.centres, floor)
        return log_likelihoods / masses

    trace = run_em(
        iterate, len(masses), settings.max_iter, settings.tol, settings.verbose, previous
    )
    objectives = trace.final
    if settings.max_iter and not np.isfinite(objectives).all():
        raise ValueError(
            f"The likelihood overflowed {np.dtype(dtype)}: rescale X, or start nearer to it."
        )
    histories = [trace.history[:n, group] for group, n in enumerate(trace.n_iter.tolist())]
    return Fit(gaussians, objectives, histories, trace.converged)
