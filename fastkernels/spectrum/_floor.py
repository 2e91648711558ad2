"""The noise floor near each channel, judged from the levels of its neighbours."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

# A window is (Hz, channels), whichever is wider.
NEAR = (800e3, 9)  # wider than a broadcast FM station and its skirts
FAR = (50e6, 101)  # wider than several television or mobile carriers side by side
MAX_RIPPLE_DB = 6.0  # how far a receiver's own filters may lift the floor within a hop

GAIN_STEP_DB = 3.0
MIN_HOP_BINS = 16
MIN_STRETCH_CHANNELS = 4


def gain_steps(levels: np.ndarray, frequencies: np.ndarray) -> tuple[float, ...]:
    """The frequencies at which a receiver's automatic gain changes between two hops.

    There the level jumps exactly at the seam, and the quietest bins of the hop jump with it.
    `levels` is sweeps × hops × bins.
    """
    if levels.shape[1] < 2 or levels.shape[2] < MIN_HOP_BINS:
        return ()
    sample = levels[:: -(-len(levels) // 32)]
    seen = ~np.isnan(sample)
    with np.errstate(invalid="ignore"):
        typical = np.where(seen, sample, 0).sum(axis=0) / seen.sum(axis=0)
    at_seam = np.sort(typical[1:, :3])[:, 1] - np.sort(typical[:-1, -3:])[:, 1]
    overall = np.diff(np.sort(typical)[:, typical.shape[1] // 10])
    stepped = (np.minimum(abs(at_seam), abs(overall)) > GAIN_STEP_DB) & (at_seam * overall > 0)
    return tuple(((frequencies[1:, 0] + frequencies[:-1, -1]) / 2)[stepped].tolist())


def noise_floor(levels: np.ndarray, hertz: np.ndarray | None, steps: Sequence[float]) -> np.ndarray:
    """The floor under each channel's quiet level. It is not carried across a step in gain."""
    floor = np.full(len(levels), np.nan)
    known = np.flatnonzero(~np.isnan(levels))
    if hertz is None or len(known) < 2:
        floor[known] = _even_gain_floor(levels[known], np.inf)
        return floor
    known = known[np.argsort(hertz[known])]
    hertz, levels = hertz[known], levels[known]
    spacing = max(float(np.median(np.diff(hertz))), 1e-3)
    cuts = [0]
    for cut in np.searchsorted(hertz, steps):
        if min(cut - cuts[-1], len(known) - cut) >= MIN_STRETCH_CHANNELS:
            cuts.append(cut)
    parts = [_even_gain_floor(levels[a:b], spacing) for a, b in pairwise([*cuts, len(known)])]
    joined = np.concatenate(parts)
    for cut in cuts[1:]:  # a channel that straddles a step holds noise from its louder side
        joined[cut - 1 : cut + 1] = joined[cut - 1 : cut + 1].max()
    floor[known] = joined
    return floor


def _even_gain_floor(levels: np.ndarray, spacing: float) -> np.ndarray:
    """Follow the levels under narrow signals, but never far above the quietest of the band."""
    from scipy.ndimage import grey_opening, median_filter, percentile_filter

    if not len(levels):
        return levels
    near, far = (min(max(int(hz / spacing), channels), len(levels)) for hz, channels in (NEAR, FAR))
    tilt = _tilt(levels, near)
    levels = levels - tilt
    lowest, low = (
        percentile_filter(levels, rank, far, mode="reflect")
        if far < len(levels)
        else np.percentile(levels, rank, method="lower")
        for rank in (5, 20)
    )
    # A floor that is flat where it can be seen is taken to be flat under wide signals too.
    ceiling = np.minimum(low + 5 * (low - lowest), low + MAX_RIPPLE_DB)
    opened = grey_opening(levels, near, mode="reflect")
    # The median keeps a lone dip, such as the low tail of split noise, from being its own floor.
    return tilt + np.minimum(median_filter(opened, min(5, len(levels)), mode="mirror"), ceiling)


def _tilt(levels: np.ndarray, lag: int) -> np.ndarray:
    """The band's overall slope, as an antenna gives. The edges of signals do not move a median."""
    if len(levels) < 5 * lag:
        return np.zeros(len(levels))
    return np.median(levels[lag:] - levels[:-lag]) / lag * np.arange(len(levels))
