"""The sentences, tables and figures that describe a ranking."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fastkernels.io import Samples
from fastkernels.plots import plot_components, plot_decision_regions
from fastkernels.selection import Sweep
from fastkernels.selection.settings import GMM, Setting
from fastkernels.selection.tasks import TASKS

from ..report import Chart, Table, duration, new_figure, percent

FORMATS: dict[str, Callable[[float], str]] = {
    "accuracy": percent,
    "R²": "{:.3f}".format,
    "BIC": "{:,.1f}".format,
}


def score_column(result: Sweep) -> tuple[str, str, Callable[[float], str]]:
    """The column by which a sweep is ranked, what it measures, and how it is written."""
    measure = TASKS[result.task].measure
    return "bic" if measure == "BIC" else "cv", measure, FORMATS[measure]


def named(rows: pd.DataFrame) -> list[str]:
    """Each row's setting in words."""
    return [str(Setting.of(row)) for row in rows.to_dict("records")]


def with_error(row: pd.Series, measure: str) -> str | None:
    """An accuracy and its standard error, such as "75.3 ± 1.6%"."""
    if pd.isna(row[measure]):
        return None
    return f"{100 * row[measure]:.1f} ± {percent(row[f'{measure}_error'])}"


def by_kind(ranking: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The GMMs and the networks, each in the order of the ranking."""
    is_gmm = ranking["family"] == GMM
    kinds = {"GMM": ranking[is_gmm], "network": ranking[~is_gmm]}
    return {kind: part for kind, part in kinds.items() if len(part)}


def near_ties(ranking: pd.DataFrame) -> str:
    """How much the first place means."""
    best = ranking.iloc[0]
    close = (ranking["cv"] >= best["cv"] - best["cv_error"]).sum() - 1
    return (
        f"Of the other {len(ranking) - 1} settings, {close} come within one standard error of the "
        "best in cross-validation."
    )


def ranking_table(name: str, ranking: pd.DataFrame, max_rows: int = 10) -> Table:
    """Every setting, best in cross-validation first."""
    frame = pd.DataFrame(
        {
            "Setting": named(ranking),
            "Cross-validation": ranking["cv"],
            "Its standard error": ranking["cv_error"],
            "Test": ranking["test"],
            "Training": ranking["fit_seconds"],
            "Recognition": ranking["predict_seconds"],
        }
    ).dropna(axis="columns", how="all")
    formats: dict[str, Callable[[float], str]] = dict.fromkeys(frame.columns[1:], percent)
    formats |= {"Training": duration, "Recognition": duration}
    caption = "The best settings in cross-validation. Both times are for all the training rows."
    return Table(name, caption, frame, formats, max_rows)


def panels(
    plot: Callable[..., Axes], models: Mapping[str, Any], samples: Samples, **options: Any
) -> Figure:
    """One of the library's plots for each fitted model, side by side, with one legend."""
    height = 4.8 - 0.6 * len(models)
    figure, grid = new_figure(1, len(models), height=height, squeeze=False, sharey=True)
    for axes, (title, model) in zip(grid[0], models.items(), strict=True):
        plot(model, samples.frame, samples.y, ax=axes, legend=axes is grid[0, -1], **options)
        axes.set_title(title.replace(" with ", "\n"))
        axes.label_outer()
    return figure


def model_charts(name: str, models: Mapping[str, Any], samples: Samples, note: str) -> list[Chart]:
    """The kernels and the decision regions of models that were fitted on two features."""
    return [
        Chart(
            f"{name}-kernels",
            f"The training rows, with centres and ellipses at two standard deviations. {note}",
            lambda: panels(plot_components, models, samples),
        ),
        Chart(
            f"{name}-regions",
            f"Decision regions, with the training rows. {note}",
            lambda: panels(plot_decision_regions, models, samples),
        ),
    ]
