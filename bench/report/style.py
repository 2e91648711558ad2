"""One look for every figure."""

import zlib
from contextlib import AbstractContextManager
from typing import Any

import matplotlib.style
from cycler import cycler
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, LogLocator, NullFormatter

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#555555", "#F0E442")

_SOLVER_COLORS = {
    "fastkernels": COLORS[0],
    "scikit-learn": COLORS[1],
    "hmmlearn": COLORS[2],
    "dynamax": COLORS[3],
    "gmmx": COLORS[5],
    "hmmlearn (default)": COLORS[6],
    "NumPy": COLORS[6],
    "pomegranate": COLORS[4],
    "PyTorch": COLORS[5],
}

_STYLE = {
    "axes.prop_cycle": cycler(color=COLORS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10.5,
    "font.size": 10,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.markersize": 4.5,
    "savefig.dpi": 130,
    # A label such as "$x_1$" stays text, so the ticks of log axes must do without mathtext.
    "text.parse_math": False,
}


def report_style() -> AbstractContextManager:
    """The style in which charts are drawn and saved, whatever the user's own settings."""
    return matplotlib.style.context(["default", _STYLE])


def solver_color(name: str) -> str:
    """The colour that a library has in every figure."""
    return _SOLVER_COLORS.get(name, COLORS[1 + zlib.crc32(name.encode()) % 6])


def new_figure(
    rows: int = 1, columns: int = 1, *, height: float = 3.6, width: float = 8.0, **options: Any
) -> tuple[Figure, Any]:
    """A figure as wide as the page, and its axes; `options` go to `Figure.subplots`."""
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def plain_log_ticks(figure: Figure) -> None:
    """Label logarithmic axes with plain numbers."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_minor_formatter(), LogFormatter):
            axis.set_minor_formatter(NullFormatter())
        if isinstance(axis.get_major_formatter(), LogFormatter):
            axis.set_major_formatter(lambda value, _: f"{value:,.10g}")
            low, high = sorted(axis.get_view_interval())
            if 0 < high < 30 * low and isinstance(axis.get_major_locator(), LogLocator):
                axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
