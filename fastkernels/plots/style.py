"""The colours, limits and legends that the plots share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Paul Tol's colour-blind-safe "muted" scheme, and a grey. The two cycles have coprime lengths, so
# 70 classes pass before a colour and a marker meet again.
COLOURS = (
    *("#332288", "#CC6677", "#117733", "#88CCEE", "#882255"),
    *("#DDCC77", "#44AA99", "#AA4499", "#999933", "#555555"),
)
MARKERS = "os^DvP*"
MAX_POINTS = 5000
MAX_LEGEND_ENTRIES = 30
MAX_NAME_LENGTH = 40


def add_legend(ax: Axes, handles: list[Any], names: list[Any]) -> None:
    if len(names) <= MAX_LEGEND_ENTRIES:
        box = ax.legend(
            handles,
            ["class"] * len(names),
            loc="upper left",
            bbox_to_anchor=(1, 1),
            ncols=-(-len(names) // 15),
            markerscale=2,
            frameon=False,
        )
        # Named afterwards: a legend may hide a label that starts with "_", and typesets "$".
        for text, name in zip(box.get_texts(), names, strict=True):
            text.set(text=shortened(name), parse_math=False)


def colour_of(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def shortened(name: object) -> str:
    text = str(name)
    return text if len(text) <= MAX_NAME_LENGTH else text[: MAX_NAME_LENGTH - 1] + "…"
