"""Pictures of fitted models: their kernels, their decision regions, and their states over time."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted

from fastkernels.engine.gate import is_pandas, unmasked
from fastkernels.engine.sequences import Sequences
from fastkernels.reading.parameters import Part, parts_in

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["plot_components", "plot_decision_regions", "plot_states"]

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
MAX_SERIES = 6


def plot_components(
    model: Any,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    features: tuple[int, int] = (0, 1),
    n_std: float = 2.0,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot data with a model's centres and covariance ellipses.

    Parameters
    ----------
    model : GaussianMixture, GMMClassifier, RBFClassifier or RBFRegressor
        A fitted model. Kernels that belong to a class take its colour.
    X : array-like or DataFrame of shape (n_samples, n_features)
        At most 5000 rows, picked at random, are drawn.
    y : array-like of shape (n_samples,), optional
        Class labels, which colour the points.
    features : (int, int), default=(0, 1)
        The two columns to show. The ellipses are those of the marginal Gaussians.
    n_std : float, default=2.0
        The ellipses' Mahalanobis radius; 0 draws the centres alone.
    legend : bool, default=True
    ax : matplotlib Axes, optional
        By default, a new figure.

    Returns
    -------
    matplotlib Axes
    """
    from matplotlib.patches import Polygon

    if not hasattr(model, "components"):
        raise TypeError(f"Expected a mixture or an RBF network, got {type(model).__name__}.")
    rows = _checked_rows(model, X)
    shown = list(features)
    if len(set(shown)) != 2 or not set(shown) <= set(range(rows.shape[1])):
        raise ValueError(
            f"features must be two of the model's {rows.shape[1]} columns, got {features}."
        )
    ax = _labelled_axes(ax, X, features)
    _scatter(ax, rows[:, shown], y, getattr(model, "classes_", ()), legend)

    means, covariances, owners = model.components()
    means, covariances = means[:, shown], covariances[:, shown][:, :, shown]
    colours = ["black"] * len(means) if owners is None else [_colour(k) for k in owners]
    for mean, covariance, colour in zip(means, covariances, colours, strict=True):
        outline = mean + n_std * _unit_ellipse(covariance)
        # add_artist leaves the limits alone, so a very wide kernel cannot shrink the data to a dot.
        ax.add_artist(Polygon(outline, fill=False, edgecolor=colour, linewidth=1.1, zorder=3))
    ax.scatter(means[:, 0], means[:, 1], 55, colours, marker="X", edgecolors="white", zorder=4)
    return ax


def plot_decision_regions(
    model: Any,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    margin: float = 0.05,
    resolution: int = 400,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Colour the plane by a model's prediction, and draw the data on top.

    Parameters
    ----------
    model : classifier or mixture
        Fitted on two features; a pipeline or another library's classifier will do. A mixture's
        regions are those of its components.
    X : array-like or DataFrame of shape (n_samples, 2)
        At most 5000 rows, picked at random, are drawn.
    y : array-like of shape (n_samples,), optional
        Class labels, which colour the points.
    margin : float, default=0.05
        How far the picture extends on each side, as a multiple of the data's range.
    resolution : int, default=400
        Grid points along each axis.
    legend : bool, default=True
    ax : matplotlib Axes, optional
        By default, a new figure.

    Returns
    -------
    matplotlib Axes
    """
    from matplotlib.colors import to_rgba_array

    rows = _checked_rows(model, X)
    if rows.shape[1] != 2:
        raise ValueError(
            f"Decision regions need a model of two features, not {rows.shape[1]}. "
            "Fit one on two columns, or on a projection."
        )
    low, high = np.nanmin(rows, axis=0), np.nanmax(rows, axis=0)
    padding = margin * np.where(high > low, high - low, 1.0)
    low, high = low - padding, high + padding
    regions = _predict_grid(model, low, high, resolution)

    ax = _labelled_axes(ax, X, (0, 1))
    pixels = to_rgba_array(COLOURS, alpha=0.3)[regions % len(COLOURS)]
    pixels[:, 1:][np.diff(regions, axis=1) != 0] = pixels[1:][np.diff(regions, axis=0) != 0] = (
        to_rgba_array("0.25")
    )
    ax.imshow(pixels, origin="lower", aspect="auto", extent=(low[0], high[0], low[1], high[1]))
    ax.grid(False)
    _scatter(ax, rows, y, getattr(model, "classes_", ()), legend)
    return ax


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
        The model's columns to show. By default, the first six.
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
    series = _series(parts_in(family, model), sequences.X[:], columns)
    panels = _panels(axes, len(series))
    states, probabilities = table.iloc[:, 0].to_numpy(), table.iloc[:, 1:].to_numpy()
    colours = np.array([_colour(k) for k in range(probabilities.shape[1])])
    times = _time_axis(panels, table.index, sequences)

    for ax, (name, values, labels) in zip(panels, series, strict=False):
        drawn = _extremes(values) if labels is None else _bins(len(values))
        if labels is None:
            ax.plot(times[drawn], values[drawn], color="0.8", linewidth=0.6, zorder=0.9)
        elif len(labels) <= MAX_LEGEND_ENTRIES:
            ax.set_yticks(range(len(labels)), map(_short, labels), parse_math=False)
            ax.set_ylim(-0.5, len(labels) - 0.5)
        size = 9 if len(drawn) < 1000 else 4
        ax.scatter(times[drawn], values[drawn], size, colours[states[drawn]], linewidths=0)
        ax.set_ylabel(_short(f"feature {name}" if type(name) is int else name), parse_math=False)

    firsts = _bins(len(table))
    shares = np.add.reduceat(probabilities, firsts) / np.diff(firsts, append=len(table))[:, None]
    bands = panels[-1].stackplot(times[firsts], shares.T, colors=colours, step="mid", linewidth=0)
    panels[-1].set(ylim=(0, 1), ylabel="probability")
    names = [f"{table.columns[0]} {name.removeprefix('p_')}" for name in table.columns[1:]]
    _legend(panels[0], bands, names)
    return panels


def _series(parts: list[Part], rows: np.ndarray, wanted: Any) -> list[tuple[Any, np.ndarray, Any]]:
    """The name, the values and any labels of each column to show."""
    labels = {name: getattr(part.family, "labels", None) for part in parts for name in part.columns}
    names = list(labels)
    wanted = names[:MAX_SERIES] if wanted is None else wanted if np.ndim(wanted) else [wanted]
    if not len(wanted) or not set(wanted) <= set(names):
        raise ValueError(f"columns must be among the model's, {names[:20]}; got {wanted!r}.")
    return [(name, rows[:, names.index(name)].astype(float), labels[name]) for name in wanted]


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
    panels[-1].set_xlabel(_short(index.name or "") if is_time else "step", parse_math=False)
    for ax in panels:
        ax.margins(x=0)
    if 1 < len(sequences) <= MAX_LEGEND_ENTRIES:
        for ax, bound in product(panels, bounds[1:-1]):
            ax.axvline(bound - 0.5, color="black", linewidth=0.8)
        if sequences.ids is not None:
            top = panels[0].secondary_xaxis("top")
            top.set_xticks(
                (bounds[:-1] + bounds[1:]) / 2, map(_short, sequences.ids), parse_math=False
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


def _checked_rows(model: Any, X: ArrayLike) -> np.ndarray:
    check_is_fitted(model)
    rows = check_array(unmasked(X), dtype=np.float64, ensure_all_finite="allow-nan")
    if rows.shape[1] != model.n_features_in_:
        raise ValueError(f"X has {rows.shape[1]} columns; the model has {model.n_features_in_}.")
    names = list(getattr(model, "feature_names_in_", ()))
    if names and list(getattr(X, "columns", names)) != names:
        raise ValueError(f"The columns of X must be those of the model, in order: {names}.")
    return rows


def _predict_grid(model: Any, low: np.ndarray, high: np.ndarray, resolution: int) -> np.ndarray:
    """Return the index of the class or component predicted at the centre of each pixel."""
    steps = low + (high - low) * (np.arange(resolution)[:, None] + 0.5) / resolution
    grid = np.stack(np.meshgrid(*steps.T), axis=-1).reshape(-1, 2)
    if hasattr(model, "feature_names_in_"):
        import pandas as pd

        grid = pd.DataFrame(grid, columns=model.feature_names_in_)
    predicted = model.predict(grid)
    if hasattr(model, "classes_"):
        predicted = np.searchsorted(model.classes_, predicted)
    elif predicted.dtype.kind not in "iu":
        raise TypeError(f"Expected a classifier or a mixture, got {type(model).__name__}.")
    return predicted.reshape(resolution, resolution)


def _unit_ellipse(covariance: np.ndarray) -> np.ndarray:
    """Return points at Mahalanobis distance 1 from the origin."""
    variances, directions = np.linalg.eigh(covariance)
    angles = np.linspace(0, 2 * np.pi, 100)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return circle * np.sqrt(np.maximum(variances, 0)) @ directions.T


def _labelled_axes(ax: Axes | None, X: ArrayLike, features: tuple[int, int]) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained").add_subplot()
    for axis, column in zip((ax.xaxis, ax.yaxis), features, strict=True):
        name = X.columns[column] if hasattr(X, "columns") else f"feature {column}"
        axis.set_label_text(_short(name), parse_math=False)
    return ax


def _scatter(ax: Axes, points: np.ndarray, y: ArrayLike | None, classes: Any, legend: bool) -> None:
    check_consistent_length(points, y)
    drawn = np.random.default_rng(0).permutation(len(points))[:MAX_POINTS]
    points = points[drawn]
    style: dict[str, Any] = {"s": 12, "alpha": 0.7, "linewidths": 0, "zorder": 2}
    if y is None:
        ax.scatter(*points.T, color="0.5", **style)
        return
    labels = np.ravel(y)
    unlabelled = np.ma.getmaskarray(labels)[drawn]
    if unlabelled.any():
        ax.scatter(*points[unlabelled].T, color="0.5", **style)
        points, drawn = points[~unlabelled], drawn[~unlabelled]
    # The model's classes come first, so that points, kernels and regions agree in colour.
    names = list(dict.fromkeys([*classes, *np.unique(np.ma.compressed(labels))]))
    labels = np.asarray(labels)[drawn]
    handles = [
        ax.scatter(
            *points[labels == name].T, color=_colour(k), marker=MARKERS[k % len(MARKERS)], **style
        )
        for k, name in enumerate(names)
    ]
    if legend:
        _legend(ax, handles, names)


def _legend(ax: Axes, handles: list[Any], names: list[Any]) -> None:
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
            text.set(text=_short(name), parse_math=False)


def _colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def _short(name: object) -> str:
    text = str(name)
    return text if len(text) <= MAX_NAME_LENGTH else text[: MAX_NAME_LENGTH - 1] + "…"
