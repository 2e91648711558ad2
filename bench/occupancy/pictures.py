"""The waterfall of a capture beside its decoded occupancy."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from ..report import COLORS, new_figure

MAX_ROWS, MAX_COLUMNS = 1000, 900
MISSING_COLOR = "#b0b0b0"


def waterfall(name: str, power: pd.DataFrame, states: np.ndarray) -> Figure:
    """Large captures show evenly spaced sweeps, and the loudest of each few channels."""
    every = -(-len(power) // MAX_ROWS)
    levels, hertz = power.to_numpy()[::every], power.columns.to_numpy(float)
    busy = np.where(np.isfinite(levels), states[::every], np.nan)
    starts = np.arange(0, len(hertz), -(-len(hertz) // MAX_COLUMNS))
    half_step = np.median(np.diff(hertz)) / 2 if len(hertz) > 1 else 500
    across = np.append(hertz[starts] - half_step, hertz[-1] + half_step) / 1e6
    down = np.append(np.arange(0, len(power), every), len(power))

    figure, (upper, lower) = new_figure(2, height=7, sharex=True, sharey=True)
    shades = colormaps["viridis"].with_extremes(bad=MISSING_COLOR)
    mesh = upper.pcolormesh(across, down, np.fmax.reduceat(levels, starts, axis=1), cmap=shades)
    figure.colorbar(mesh, ax=upper, label="dB")
    two = ListedColormap(["white", COLORS[5]]).with_extremes(bad=MISSING_COLOR)
    busy = np.fmax.reduceat(busy, starts, axis=1)
    mesh = lower.pcolormesh(across, down, busy, cmap=two, vmin=0, vmax=1)
    figure.colorbar(mesh, ax=lower, ticks=[0.25, 0.75]).set_ticklabels(["free", "busy"])
    upper.set(title=f"Waterfall: {name[-70:]}", ylabel="sweep", ylim=(len(power), 0))
    lower.set(title="Decoded occupancy", xlabel="MHz", ylabel="sweep")
    lower.ticklabel_format(axis="x", useOffset=False, style="plain")
    if len(hertz) == 1:
        lower.set_xticks(hertz / 1e6)
    for axes in (upper, lower):
        axes.grid(False)
    return figure
