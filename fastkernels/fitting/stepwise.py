"""Stepwise EM: an M-step on new rows alone, averaged with the model that the earlier rows gave.

A model stands for its past, with a count of the rows behind each component. For Gaussians, rates
and probabilities that equals adding up sufficient statistics. Other parameters are averaged.
"""

from typing import Any

import numpy as np

from fastkernels.distributions.base import Distribution
from fastkernels.distributions.by_column import by_column
from fastkernels.distributions.joint import Joint
from fastkernels.distributions.normal import Normal
from fastkernels.fitting.moments import Moments

# Earlier rows were shared out by a worse model, so they count for less. Rows then weigh in
# proportion to their place in the stream, which adds a third to the variance of an estimate.
TRUST_IN_THE_PAST = 0.5
MOST_ITERATIONS = 3
_SMALL_BATCH = 0.05  # of all rows; it moves the model too little to be worth a second E-step
_AVERAGES = ("means", "rates", "covariances")  # of the rows, and so linear
_LOG_THIN = np.log(1e-3)
_FEWEST_ROWS = 3  # beyond a component's parameters for each column


def n_iterations(past: float, new: float) -> int:
    """For a batch of this mass."""
    return MOST_ITERATIONS if new > _SMALL_BATCH * (past + new) else 1


def fit_floors_to_model(family: Distribution) -> None:
    """A few rows may misjudge the columns' units, or collapse where the model will not."""
    for part in _parts(family):
        if isinstance(part, Normal):
            smallest = part.gaussians.variances().min(axis=0)
            variances = part.floor.variances.clip(1e-9 * smallest, smallest)
            part.floor = part.floor._replace(variances=variances)


def widen_collapsed(family: Distribution, past: np.ndarray, row_mass: float) -> None:
    """A Gaussian that has collapsed onto a row or two would never meet another."""
    for part in _parts(family):
        if not isinstance(part, Normal) or part.structure.is_tied or "covariances" in part.frozen:
            continue
        masses = (past[:, None] * part.gaussians.weights).ravel() if part.n_mix > 1 else past
        is_few = masses < (part.structure.rows_needed(part.n_features) + 1) * row_mass
        if is_few.any():
            moments = Moments.of(part.gaussians, masses)
            usual = Moments(masses[:1], moments.means[:1], moments.pooled()[None])
            is_thin = is_few & (moments.log_determinants() < usual.log_determinants() + _LOG_THIN)
            if is_thin.any():
                stack = np.where(is_thin[:, None, None], usual.covariances, moments.covariances)
                widened = moments._replace(covariances=stack)
                part.gaussians = widened.as_gaussians(part.gaussians, part.floor)


def blended(
    old: Distribution, new: Distribution, past: np.ndarray, masses: np.ndarray, row_mass: float
) -> Distribution:
    """Of `old`, with the `past` mass in each component, and an M-step on further `masses`."""
    parts = [
        _blended_gaussians(ours, theirs, past, masses)
        if isinstance(ours, Normal)
        else _blended_part(ours, theirs, past, masses, row_mass)
        for ours, theirs in zip(_parts(old), _parts(new), strict=True)
    ]
    if isinstance(new, Joint):
        return new.replace(parts=dict(zip(new.parts, parts, strict=True)))
    return parts[0]


def _parts(family: Distribution) -> list[Any]:
    return list(by_column(family).values())


def _blended_gaussians(old: Normal, new: Normal, past: np.ndarray, masses: np.ndarray) -> Normal:
    before, after = old.gaussians, new.gaussians
    if old.n_mix > 1:
        weights = averaged(before.weights, after.weights, new_shares(past, masses))
        past, masses = past[:, None] * before.weights, masses[:, None] * after.weights
    earlier = Moments.of(before, past)
    merged = earlier.merged(Moments.of(after, masses))
    if (is_frozen := old.frozen.get("covariances")) is not None:
        is_frozen = is_frozen.repeat(old.n_mix)
        merged.covariances[is_frozen] = earlier.covariances[is_frozen]
    gaussians = before.copy()
    if is_frozen is None or not is_frozen.all():
        gaussians = merged.as_gaussians(before, old.floor)
    gaussians.means[:] = merged.means
    if old.n_mix > 1:
        gaussians.weights[:] = weights
    return new.replace(gaussians=gaussians)


def _blended_part(
    old: Distribution, new: Distribution, past: np.ndarray, masses: np.ndarray, row_mass: float
) -> Distribution:
    if old.has_spread or not old.counts_suffice:  # then a few rows may give any shape
        needed = _FEWEST_ROWS + old.n_parameters() / len(past) / old.n_features
        masses = np.where(masses >= needed * row_mass, masses, 0)
    return new.replace(**averaged_values(old, new, past, masses))


def new_shares(past: Any, masses: Any) -> Any:
    return masses / np.maximum(past + masses, 1e-300)


def averaged(old: np.ndarray, new: np.ndarray, shares: Any) -> np.ndarray:
    """`shares` of `new` go along the first axis. What has not changed stays exact."""
    return np.ascontiguousarray(old + (shares * (new - old).T).T)


def averaged_values(old: Any, new: Any, past: np.ndarray, masses: np.ndarray) -> dict[str, Any]:
    """Of two distributions or transition models, each in the way that suits its range."""
    values, overall = {}, new_shares(past.sum(), masses.sum())
    for (name, before), after in zip(old.values().items(), new.values().values(), strict=True):
        kind = old.ranges.get(name, "real")
        is_tied = kind == "covariance" and before.ndim == 2
        shares = overall if is_tied else new_shares(past, masses)
        if kind == "angle":
            turns = averaged(0 * before, np.angle(np.exp(1j * (after - before))), shares)
            values[name] = np.where(turns == 0, before, np.angle(np.exp(1j * (before + turns))))
        elif kind == "positive" and name not in _AVERAGES and before.min() > 0:
            # Nearly a geometric mean, but bounded, since a batch may put a shape at its limit.
            change = averaged(0 * before, (after - before) / (after + before), shares)
            values[name] = before * ((1 + change) / np.maximum(1 - change, 1e-300))
        else:
            values[name] = averaged(before, after, shares)
    return values
