"""Which channels really switch, and what to make of the rest."""

from typing import NamedTuple

import numpy as np

from fastkernels.spectrum._floor import noise_floor
from fastkernels.spectrum._sweeps import Sweeps
from fastkernels.spectrum._training import PSEUDOCOUNT, Steady, TwoStates

EXTRA_PARAMETERS = 4
MIN_EVIDENCE = 9.0  # nats; BIC alone is too lenient on short captures
# Distances between the states, in margins. Below the first they are drift, unless they stand
# CLEAR_SEPARATION noise s.d. apart. Above the second they are too far apart to be drift.
SURELY_DRIFT, SURELY_NOT_DRIFT = 2 / 3, 1.5
CLEAR_SEPARATION = 6.0
# A rarer quiet state may be a receiver's dropout, so it sets no floor.
MIN_QUIET_SWEEPS, MIN_QUIET_SHARE = 4, 0.005
UNSEEN_SEPARATION = 4.0  # s.d. from a steady channel's level to the state that it never showed
UNSEEN_STAY = 0.9


class Verdict(NamedTuple):
    model: TwoStates
    switches: np.ndarray
    floor: np.ndarray


def judge(
    sweeps: Sweeps,
    steady: Steady,
    fitted: TwoStates,
    log_likelihood: np.ndarray,
    margin: float,
    given_floor: np.ndarray | None,
) -> Verdict:
    """Keep the two fitted states where one is noise and the other a signal; replace the rest."""
    quiet, loud = fitted.means
    split = _has_two_levels(steady, fitted, log_likelihood, margin)

    # Automatic gain also moves the floor in time, so there a quiet spell proves nothing by itself.
    gain_varies = bool(sweeps.gain_steps)
    least_share = np.maximum(MIN_QUIET_SWEEPS / np.maximum(steady.n_levels, 1), MIN_QUIET_SHARE)
    shows_floor = split & (1 - fitted.duty_cycle > (0.5 if gain_varies else least_share))
    floor = given_floor
    if floor is None:
        levels = np.where(shows_floor, quiet, np.where(split, loud, steady.mean))
        floor = noise_floor(levels, sweeps.hertz, sweeps.gain_steps)
    loud_is_signal = loud - floor > (margin if gain_varies else np.minimum(margin, floor - quiet))
    switches = split & loud_is_signal & (quiet - floor <= margin)

    assumed = _with_unseen_state(steady, steady.mean - floor > margin, floor, margin)
    parts = (np.where(switches, *pair) for pair in zip(fitted, assumed, strict=True))
    return Verdict(TwoStates(*parts), switches, floor)


def _has_two_levels(
    steady: Steady, fitted: TwoStates, log_likelihood: np.ndarray, margin: float
) -> np.ndarray:
    """Whether two states beat noise and drift by BIC, and lie far enough apart to matter."""
    distance = fitted.means[1] - fitted.means[0]
    drift_score = np.where(distance < SURELY_NOT_DRIFT * margin, steady.drift_score, -np.inf)
    gain = log_likelihood - np.maximum(steady.noise_score, drift_score)
    penalty = np.maximum(
        EXTRA_PARAMETERS / 2 * np.log(np.maximum(steady.n_levels, 1)), MIN_EVIDENCE
    )
    least = np.minimum(SURELY_DRIFT * margin, CLEAR_SEPARATION * np.sqrt(fitted.variances[0]))
    return (gain > penalty) & (distance > least)


def _with_unseen_state(
    steady: Steady, busy: np.ndarray, floor: np.ndarray, margin: float
) -> TwoStates:
    """A steady channel keeps a distant, unlikely second state, so that it can still change."""
    spread = np.sqrt(steady.variance)
    distance = np.maximum(UNSEEN_SEPARATION * spread, 2 * margin)
    means = np.where(
        busy,
        [np.minimum(floor, steady.mean - distance), steady.mean],
        [steady.mean, steady.mean + distance],
    )
    # A strong carrier that fades is still there: it counts as gone only near the floor.
    reach = np.maximum(margin, 3 * spread)
    narrowing = reach / np.maximum(means[1] - means[0] - reach, reach)
    variances = np.array([np.where(busy, narrowing, 1) ** 2, np.ones(len(busy))]) * steady.variance
    leave, back = PSEUDOCOUNT / (steady.n_levels + 1), np.full(len(busy), 1 - UNSEEN_STAY)
    onset, release = np.where(busy, [back, leave], [leave, back])
    transitions = np.array([[1 - onset, onset], [release, 1 - release]])
    transitions[..., np.isnan(steady.mean)] = 0.5
    return TwoStates(means, variances, transitions)
