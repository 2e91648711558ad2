"""Rows drawn from a stream's model, which stand for its past when a batch calls for a new fit."""

from typing import Any

import numpy as np
from scipy.special import rel_entr

from fastkernels.distributions.base import Distribution
from fastkernels.distributions.normal import Normal
from fastkernels.engine.sequences import UNKNOWN
from fastkernels.fitting.batches import Chunk
from fastkernels.fitting.hmm_steps import HMMPast
from fastkernels.fitting.mixture import mixture_run
from fastkernels.fitting.mixture_steps import MixturePast, MixtureStep

_BEYOND_CHANCE, _WORTH_A_CHANGE = 3, 0.02  # in log-likelihood: for a parameter, for a past row
_MOST_ROWS = 20_000
_LONGEST_STRETCH = 100


def is_surprising(gain: float, n_parameters: int, past: float, row_mass: float) -> bool:
    """Whether a batch gains so much from its own M-step that the model may need another shape."""
    return gain > _BEYOND_CHANCE * n_parameters * row_mass + _WORTH_A_CHANGE * past


def replayed_rows(past: MixturePast, step: MixtureStep, rng: np.random.Generator) -> Chunk | None:
    """A sample of the past, if the batch was a surprise that the step could make no room for."""
    task, (own, masses) = step.run.task, step.own
    if isinstance(own, Normal) or len(masses) == 1:
        return None
    run = mixture_run(own, masses / masses.sum(), task)
    gain = (run.iterate(np.ones(1, bool)).item() - step.history[0]) * task.masses.item()
    gain -= rel_entr(masses, masses.sum() * past.weights).sum()  # other weights need no room
    if not is_surprising(gain, run.n_parameters(), past.mass, task.row_mass):
        return None
    count = int(np.clip(past.mass / task.row_mass, 1, _MOST_ROWS))
    X = _drawn(past.distribution, _in_proportion(past.weights, count), rng)
    return None if X is None else {"X": X, "weights": np.full(count, past.mass / count)}


def replayed_sequences(past: HMMPast, row_mass: float, rng: np.random.Generator) -> Chunk | None:
    """A sample that stands for the past. Long sequences are replaced by stretches of them."""
    mass, start = past.occupancy.sum(), past.start
    if past.moves or not (length := round(mass / max(past.n_sequences, 1e-300))) > 1:
        return None
    if length > _LONGEST_STRETCH:
        if not start.all():  # a stretch may begin anywhere
            return None
        length, start = _LONGEST_STRETCH, past.occupancy
    count = int(min(mass / row_mass, _MOST_ROWS) // length) + 1
    states, thresholds = [_in_proportion(start, count)], past.matrix.cumsum(axis=1)[:, :-1]
    for draws in rng.random((length - 1, count, 1)):
        states.append((thresholds[states[-1]] < draws).sum(axis=1))
    if (X := _drawn(past.distribution, np.ravel(states, "F"), rng)) is None:
        return None
    weights = np.full(count, row_mass if len(X) <= _MOST_ROWS else mass / len(X))
    lengths, unknown = np.full(count, length), np.full(len(X), UNKNOWN)
    return {"X": X, "lengths": lengths, "states": unknown, "weights": weights}


def _drawn(family: Distribution, components: np.ndarray, rng: np.random.Generator) -> Any:
    """A row from each of these components, or None if the family cannot draw by itself."""
    if family.lags or family.covariates:
        return None
    try:
        return family.emissions().draw(components, rng)
    except (NotImplementedError, ValueError):
        return None


def _in_proportion(shares: np.ndarray, count: int) -> np.ndarray:
    """So many components. Random ones might leave a rare one out."""
    return shares.cumsum()[:-1].searchsorted((np.arange(count) + 0.5) / count * shares.sum())
