"""A model's states over time."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fastkernels.engine.gate import is_pandas
from fastkernels.engine.named_columns import NamedColumns
from fastkernels.engine.sequences import Sequences
from fastkernels.plots.style import (
    MAX_LEGEND_ENTRIES,
    MAX_POINTS,
    add_legend,
    colour_of,
    shortened,
)
from fastkernels.reading.parameters import Part, parts_in

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_SERIES = 6


def plot_states(
    model: Any,
    X: Any,
    lengths: ArrayLike | None = None,
    *,
    groups: Any = None,
    columns: Sequence[Any] | None = None,
    filtered: bool = False,
    axes: Sequence[Axes] | None = None,
) -> np.ndarray:
    """Plot series coloured by state, above the states' probabilities.

    Parameters
    ----------
    model : HMM of any class, or a mixture
    X, lengths, groups
        As for `predict`. Several sequences are drawn end to end.
    columns : list of names, optional
        Of the model, or any numeric ones of a frame X. By default, the model's first six.
    filtered : bool, default=False
        As in `annotate`: no step uses a later one.
    axes : matplotlib Axes, one more than there are columns, optional
        By default, a new figure.

    Returns
    -------
    ndarray of matplotlib Axes
    """
    if not hasattr(model, "annotate"):
        raise TypeError(f"Expected an HMM or a mixture, got {type(model).__name__}.")
    if hasattr(model, "filter"):
        table = model.annotate(X, lengths, groups=groups, filtered=filtered)
        sequences = model._sequences(model._prepared(), X, lengths, None, groups)
        family = model._distribution(vars(model))
    else:
        table, family = model.annotate(X), model._as_distribution()[1]
        sequences = Sequences(model._rows(X, reset=False), np.array([0, len(table)]))
    table = table if sequences.order is None else table.iloc[sequences.order]
    series = _series(parts_in(family, model), sequences, X, columns)
    panels = _panels(axes, len(series))
    states, probabilities = table.iloc[:, 0].to_numpy(), table.iloc[:, 1:].to_numpy()
    colours = np.array([colour_of(k) for k in range(probabilities.shape[1])])
    times = _time_axis(panels, table.index, sequences)

    for ax, (name, values, labels) in zip(panels, series, strict=False):
        drawn = _extremes(values) if labels is None else _bins(len(values))
        if labels is None:
            ax.plot(times[drawn], values[drawn], color="0.8", linewidth=0.6, zorder=0.9)
        elif len(labels) <= MAX_LEGEND_ENTRIES:
            ax.set_yticks(range(len(labels)), map(shortened, labels), parse_math=False)
            ax.set_ylim(-0.5, len(labels) - 0.5)
        size = 9 if len(drawn) < 1000 else 4
        ax.scatter(times[drawn], values[drawn], size, colours[states[drawn]], linewidths=0)
        ax.set_ylabel(shortened(f"feature {name}" if type(name) is int else name), parse_math=False)

    firsts = _bins(len(table))
    shares = np.add.reduceat(probabilities, firsts) / np.diff(firsts, append=len(table))[:, None]
    bands = panels[-1].stackplot(times[firsts], shares.T, colors=colours, step="mid", linewidth=0)
    panels[-1].set(ylim=(0, 1), ylabel="probability")
    names = [f"{table.columns[0]} {name.removeprefix('p_')}" for name in table.columns[1:]]
    add_legend(panels[0], bands, names)
    return panels


def _series(parts: list[Part], sequences: Sequences, X: Any, wanted: Any) -> list[tuple]:
    """The name, the values and any labels of each column to show."""
    labels = {name: getattr(part.family, "labels", None) for part in parts for name in part.columns}
    names, rows = list(labels), sequences.X[:]
    wanted = names[:MAX_SERIES] if wanted is None else wanted if np.ndim(wanted) else [wanted]
    known = list(dict.fromkeys([*names, *getattr(X, "columns", ())]))
    if not len(wanted) or not set(wanted) <= set(known):
        raise ValueError(f"columns must be among {known[:20]}; got {wanted!r}.")

    def values_of(name: Any) -> np.ndarray:
        if name in labels:
            return rows[:, names.index(name)]
        values = NamedColumns(X).numbers([name])[:, 0]
        return values if sequences.order is None else values[sequences.order]

    return [(name, values_of(name).astype(float), labels.get(name)) for name in wanted]


def _panels(axes: Sequence[Axes] | None, n_series: int) -> np.ndarray:
    if axes is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(10, 1.8 + 1.8 * n_series), layout="constrained")
        return figure.subplots(n_series + 1, sharex=True, height_ratios=[3] * n_series + [2])
    if np.size(axes) != n_series + 1:  # type: ignore[arg-type]
        raise ValueError(f"axes must hold {n_series + 1}: one for each column, and one more.")
    return np.ravel(axes)  # type: ignore[arg-type]


def _time_axis(panels: np.ndarray, index: Any, sequences: Sequences) -> np.ndarray:
    """Each step's place: the index of one sequence, if it rises. Several get dividers and ids."""
    index, bounds = (
        index.to_timestamp() if is_pandas(index, "PeriodIndex") else index,
        sequences.bounds,
    )
    is_time = len(sequences) == 1 and index.dtype.kind in "iufM" and index.is_monotonic_increasing
    panels[-1].set_xlabel(shortened(index.name or "") if is_time else "step", parse_math=False)
    for ax in panels:
        ax.margins(x=0)
    if 1 < len(sequences) <= MAX_LEGEND_ENTRIES:
        for ax, bound in product(panels, bounds[1:-1]):
            ax.axvline(bound - 0.5, color="black", linewidth=0.8)
        if sequences.ids is not None:
            top = panels[0].secondary_xaxis("top")
            top.set_xticks(
                (bounds[:-1] + bounds[1:]) / 2, map(shortened, sequences.ids), parse_math=False
            )
            top.tick_params(length=0, labelrotation=90 * (len(sequences) > 8))
    return index.to_numpy() if is_time else np.arange(len(index))


def _bins(n_steps: int) -> np.ndarray:
    """The first step of each of at most MAX_POINTS."""
    return np.arange(0, n_steps, -(-n_steps // MAX_POINTS))


def _extremes(values: np.ndarray) -> np.ndarray:
    """The steps of the lowest and the highest value in each bin, so that no spike is lost."""
    firsts, width = _bins(len(values)), -(-len(values) // MAX_POINTS)
    binned = np.pad(values, (0, -len(values) % width), constant_values=np.nan).reshape(-1, width)
    ends = [np.nan_to_num(sign * binned, nan=-np.inf).argmax(axis=1) for sign in (-1, 1)]
    return np.unique(firsts + ends)
