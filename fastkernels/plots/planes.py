"""Two columns as a plane, with a model's kernels or its decision regions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted

from fastkernels.engine.gate import unmasked
from fastkernels.plots.style import (
    COLOURS,
    MARKERS,
    MAX_POINTS,
    add_legend,
    colour_of,
    shortened,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
    colours = ["black"] * len(means) if owners is None else [colour_of(k) for k in owners]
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
        axis.set_label_text(shortened(name), parse_math=False)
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
            *points[labels == name].T, color=colour_of(k), marker=MARKERS[k % len(MARKERS)], **style
        )
        for k, name in enumerate(names)
    ]
    if legend:
        add_legend(ax, handles, names)
