"""The digits study's figures."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from sklearn.metrics import ConfusionMatrixDisplay

from fastkernels.datasets import Dataset

from ..report import COLORS, new_figure
from ..settings import OURS

XOR = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])


def loss_curves(rows: pd.DataFrame) -> Figure:
    figure, axes = new_figure()
    styles = {solver: "-" if solver == OURS else ":" for solver in rows["solver"]}
    handles = []
    for (batch, curves), color in zip(rows.groupby("batch"), COLORS, strict=False):
        handles.append(Line2D([], [], color=color, label=f"batch {batch:,.0f}"))
        for solver, curve in curves.groupby("solver"):
            axes.plot(1000 * curve["seconds"], curve["loss"], styles[solver], color=color)
    handles += [Line2D([], [], color="black", ls=ls, label=name) for name, ls in styles.items()]
    axes.set(xscale="log", yscale="log", xlabel="wall time (ms)", ylabel="mean loss in the epoch")
    figure.legend(handles=handles, loc="outside right upper")
    return figure


def confusions(models: dict[str, Any], digits: Dataset) -> Figure:
    figure, panels = new_figure(1, len(models), height=4.5)
    for axes, (name, model) in zip(panels, models.items(), strict=True):
        ConfusionMatrixDisplay.from_predictions(
            digits.y_test,
            model.predict(digits.X_test),
            ax=axes,
            cmap="Blues",
            colorbar=False,
            values_format="d",
            text_kw={"fontsize": 8},
        )
        axes.set(title=name, xlabel="read as", ylabel="true digit")
        axes.grid(False)
    return figure


def weights(softmax: Any, hidden: Any) -> Figure:
    images = np.hstack([softmax.coefs_[0], hidden.coefs_[0]]).T.reshape(-1, 14, 14)
    figure, panels = new_figure(len(images) // 10, 10, height=3.5)
    for axes, image in zip(panels.flat, images, strict=True):
        axes.imshow(image / abs(image).max(), cmap="RdBu_r", vmin=-1, vmax=1)
        axes.set_axis_off()
    for digit, axes in enumerate(panels[0]):
        axes.set_title(str(digit))
    return figure


def xor(models: dict[str, Any]) -> Figure:
    figure, panels = new_figure(1, len(models), height=2.8)
    side = np.linspace(-0.4, 1.4, 120)
    plane = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)
    shades = {"cmap": "RdBu_r", "vmin": 0, "vmax": 1}
    for axes, (name, model) in zip(panels, models.items(), strict=True):
        probability = model.predict_proba(plane)[:, 1].reshape(len(side), -1)
        mesh = axes.pcolormesh(side, side, probability, **shades)
        axes.scatter(*XOR[0].T, c=XOR[1], s=90, edgecolors="white", linewidths=1.5, **shades)
        axes.set(title=name, xticks=[0, 1], yticks=[0, 1], aspect="equal")
        axes.grid(False)
    figure.colorbar(mesh, ax=panels, shrink=0.8)
    return figure
