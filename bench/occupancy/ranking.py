"""Which channels to recommend."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fastkernels.spectrum import OccupancyModel

from ..report import Table, percent
from ..report.units import number
from .sources import Capture

STATUSES = ("always free", "switching", "always busy", "unknown")


def megahertz(hertz: float) -> str:
    return f"{hertz / 1e6:.6f}".rstrip("0").rstrip(".")


def channel_table(capture: Capture, model: OccupancyModel, horizon: int) -> pd.DataFrame:
    """The rows of channels.csv for one capture, in order of frequency."""
    table = model.summary(capture.power, horizon).rename_axis("frequency_hz").reset_index()
    table.insert(0, "capture", capture.name)
    for state in ("free", "busy"):
        table[f"mean_{state}_seconds"] = table[f"mean_{state}_sweeps"] * model.sweep_period_
    hertz, is_free = table["frequency_hz"].to_numpy(), (table["status"] == "always free").to_numpy()
    # Nothing is known beyond the capture's edges, so they count as neighbours in use.
    below = np.maximum.accumulate(np.where(is_free, hertz[0], hertz))
    above = np.minimum.accumulate(np.where(is_free, hertz[-1], hertz)[::-1])[::-1]
    table["clearance_hz"] = np.minimum(hertz - below, above - hertz).round(2)
    table["stretch"] = np.cumsum(~(is_free & np.append(False, is_free[:-1])))
    return table


def ranked(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Best first: likeliest to stay free, then least used, then farthest from any signal."""
    channels = pd.concat(tables, ignore_index=True)
    keys = -channels["clearance_hz"], channels["duty_cycle"], -channels["stays_free"].round(2)
    channels = channels.iloc[np.lexsort(keys)].reset_index(drop=True)
    channels.insert(0, "rank", channels.index + 1)
    return channels


def _usable(channels: pd.DataFrame) -> pd.DataFrame:
    return channels[channels["status"].isin(STATUSES[:2])]


def tally(channels: pd.DataFrame) -> str:
    counts = channels["status"].value_counts()
    parts = (f"{counts[status]:,} {status}" for status in STATUSES if status in counts)
    return f"{len(channels):,} channel{'s' * (len(channels) != 1)}: {', '.join(parts)}."


def verdict(channels: pd.DataFrame, horizon: int) -> list[str]:
    """The first sentences of the report."""
    if (usable := _usable(channels)).empty:
        return ["No channel was ever free.", tally(channels)]
    best = usable.iloc[0]
    return [
        f"The best channel is {megahertz(best['frequency_hz'])} MHz: busy in "
        f"{percent(best['duty_cycle'])} of sweeps, with a {percent(best['stays_free'])} chance of "
        f"staying free for {horizon} sweeps after its capture ends.",
        tally(channels),
    ]


def best_table(channels: pd.DataFrame, horizon: int, top: int) -> Table:
    """The best channels, with one to stand for each unbroken stretch of free ones."""
    best = _usable(channels).drop_duplicates(["capture", "stretch"]).head(top)
    columns = {
        "frequency_hz": ("MHz", lambda value: megahertz(1e6 * value)),
        "status": ("Status", str),
        "duty_cycle": ("Duty cycle", percent),
        "mean_free_seconds": ("Mean free, s", lambda s: "–" if math.isinf(s) else number(s)),
        "free_now": ("Free now", percent),
        "stays_free": (f"Free for {horizon} more", percent),
        "clearance_hz": ("Clear by, kHz", number),
    }
    if channels["capture"].nunique() > 1:
        columns["capture"] = ("Capture", str)
    frame = best[list(columns)].set_axis([title for title, _ in columns.values()], axis=1)
    frame["MHz"] /= 1e6
    frame["Clear by, kHz"] /= 1e3
    formats = dict(columns.values())
    caption = "The best channels; one stands for each stretch of adjacent free channels."
    return Table("best-channels", caption, frame, formats, max_rows=top)
