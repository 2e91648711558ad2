"""Describe the winner of a sweep."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from fastkernels.io import Samples
from fastkernels.selection import Sweep, scoring
from fastkernels.selection.settings import Setting
from fastkernels.selection.tasks import FOLDS, REGRESSION, TASKS

from ..report import Block, Chart, Section, Table, duration, new_figure, percent
from . import blocks

MOST_PICTURED_CLASSES = 30
MOST_PICTURED_STEPS = 1000


def verdict(result: Sweep) -> list[str]:
    """The best setting, and the fastest that is as good."""
    best, fastest = result.table.iloc[0], result.fastest
    _, measure, show = blocks.score_column(result)
    if measure == "BIC":
        quality = f"It has the lowest BIC, {show(best['bic'])}"
        near = f"within {scoring.BIC_TIE:g} of its BIC"
    else:
        tested = f", and {_score(result, best, 'test')} on the test set" * pd.notna(best["test"])
        quality = (
            f"Its {measure} is {_score(result, best)} in {FOLDS}-fold cross-validation{tested}"
        )
        near = "within one standard error of it"
    rows, others = len(result.samples.X), result.table["near_best"].sum() - 1
    sentences = [
        f"Recommended: the {result.setting}. {quality}. On {rows:,} rows it {_times(best)}."
    ]
    if not others:
        return [*sentences, f"No other setting comes {near}."]
    if fastest.name == best.name:
        return [*sentences, f"It is the fastest to train of the {others + 1} settings {near}."]
    return [
        *sentences,
        f"The fastest to train of the {others + 1} settings {near} is the {Setting.of(fastest)}, "
        f"with {measure} {_score(result, fastest)}. It {_times(fastest)}.",
    ]


def section(result: Sweep, cautions: list[str]) -> Section:
    """The further findings, with the figures and tables. `cautions` are the last fit's warnings."""
    _, measure, _ = blocks.score_column(result)
    bars = (
        "BIC is that of the best seed, and its bars are the seeds' median deviation."
        if measure == "BIC"
        else f"Bars of {measure} are one standard error."
    )
    caption = (
        f"How {measure} and time change with kernel count, with a line for each covariance "
        f"type. {bars} Times are medians for all {len(result.samples.X):,} rows, with bars of "
        "the median deviation."
    )
    parts = [
        Chart("tradeoffs", caption, lambda: result.plot(Figure())),
        _ranking(result),
        *_pictures(result),
        *_failures(result.fits),
    ]
    findings = [*_findings(result), *(f"Fitting the best gave a warning: {w}" for w in cautions)]
    return Section("Quality and time", findings, parts)


def _score(result: Sweep, row: pd.Series, name: str | None = None) -> str:
    column, measure, show = blocks.score_column(result)
    name = name or column
    if measure == "accuracy":
        return str(blocks.with_error(row, name))
    return show(row[name]) + (f" ± {show(row[f'{name}_error'])}" if f"{name}_error" in row else "")


def _times(row: pd.Series) -> str:
    fitting, predicting = duration(row["fit_seconds"]), duration(row["predict_seconds"])
    return f"trains in {fitting} and predicts in {predicting}"


def _findings(result: Sweep) -> Iterator[str]:
    table, task = result.table, TASKS[result.task]
    if task.has_classes:
        labels = pd.Series(result.samples.y)
        if task.in_sequences:
            labels = labels.groupby(result.samples.groups).first()
        share = percent(labels.value_counts(normalize=True).max())
        yield f"Always answering with the largest class would score {share}."
    elif task is REGRESSION:
        yield "R² is 1 for exact predictions, and 0 for always answering with the mean."
    if task.measure != "BIC" and table["test"].count():
        luckiest = table.loc[table["test"].idxmax()]
        yield (
            f"The best on the test set, which is hindsight, is the {Setting.of(luckiest)}: "
            f"{_score(result, luckiest, 'test')}."
        )
    if table["collapsed"].all():
        yield "In every setting a component collapsed onto repeated values, so scores mean little."
    elif len(collapsed := table[table["collapsed"]]):
        yield (
            f"In {len(collapsed)} of the {len(table)} settings a component collapsed onto repeated "
            f"values. They are ranked last; the first has {task.measure} "
            f"{_score(result, collapsed.iloc[0])}."
        )


def _ranking(result: Sweep) -> Table:
    table, (column, measure, show) = result.table, blocks.score_column(result)
    if measure == "BIC":
        scores = {"BIC": table["bic"], "Above the best": table["bic"] - table["bic"].iloc[0]}
        scores["Log-likelihood of a test row"] = table["test"]
    else:
        scores = {f"Cross-validated {measure}": table[column], "Standard error": table["cv_error"]}
        scores[f"Test {measure}"] = table["test"]
    durations = {"Training": table["fit_seconds"], "Recognition": table["predict_seconds"]}
    frame = pd.DataFrame({"Setting": blocks.named(table), **scores, **durations})
    formats = {name: show for name in scores if not name.startswith("Log")}
    formats |= dict.fromkeys(durations, duration)
    caption = "The best settings. settings.csv, beside this page, has every column of them all."
    return Table("ranking", caption, frame.dropna(axis="columns", how="all"), formats, 10)


def _pictures(result: Sweep) -> list[Chart]:
    task, train = TASKS[result.task], result.samples
    if task is REGRESSION:
        caption = "The recommended model's predictions for the rows that it was trained on."
        return [Chart("predictions", caption, lambda: _predictions(result.best_, train))]
    if task.in_sequences:
        caption = "The start of the first sequence, coloured by the most probable states."
        return [Chart("states", caption, lambda: _states(result.best_, train))] * (train.y is None)
    if len(train.features) == 1:
        return [Chart("histogram", "The training rows.", lambda: _histogram(train))]
    if train.y is not None and len(set(train.y)) > MOST_PICTURED_CLASSES:
        return []
    note = ""
    if len(train.features) > 2:
        count = len(train.features)
        train, share = _projected(train)
        note = (
            f"This is a projection of the {count} features that keeps {percent(share)} of their "
            "standardised variance. The settings were fitted again on it for the picture alone."
        )
    winners = [Setting.of(part.iloc[0]) for part in blocks.by_kind(result.table).values()]
    winners = [replace(best, rank=min(best.rank, 1)) for best in winners]  # all that a plane allows
    with warnings.catch_warnings(action="ignore"):
        models = {str(best): best.build(result.seed).fit(train.X, train.y) for best in winners}
    return blocks.model_charts("best", models, train, note)


def _predictions(model: Any, train: Samples) -> Figure:
    figure, axes = new_figure()
    axes.scatter(np.asarray(train.y), model.predict(train.frame), s=10, alpha=0.5, linewidths=0)
    axes.axline((np.mean(np.asarray(train.y)),) * 2, slope=1, color="0.3", linewidth=0.8)
    axes.set(xlabel=str(train.label)[:60], ylabel="prediction")
    return figure


def _states(model: Any, train: Samples) -> Figure:
    steps = train[train.sequences()[0][:MOST_PICTURED_STEPS]].frame
    states, shown = model.predict(steps), steps.columns[:3]
    figure, grid = new_figure(len(shown), height=1 + 1.3 * len(shown), squeeze=False, sharex=True)
    for axes, name in zip(grid[:, 0], shown, strict=True):
        axes.plot(steps[name], color="0.8", linewidth=0.6, zorder=1)
        for state, values in steps[name].groupby(states):
            axes.scatter(values.index, values, s=9, label=f"state {state}")
        axes.set_ylabel(name[:20])
    axes.set_xlabel("step")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=6)
    return figure


def _projected(samples: Samples) -> tuple[Samples, float]:
    """The first two principal components of the standardised rows, and their share of variance."""
    analysis = PCA(2, random_state=0)
    X = analysis.fit_transform(np.nan_to_num(scale(samples.X)))
    names = ("projection: principal component 1", "projection: principal component 2")
    return replace(samples, X=X, features=names), analysis.explained_variance_ratio_.sum()


def _histogram(train: Samples) -> Figure:
    figure, axes = new_figure()
    values = train.X[:, 0]
    edges = np.histogram_bin_edges(values, bins=40)
    labels = np.full(len(values), "all rows") if train.y is None else train.y
    names = np.unique(labels)
    steps = [axes.stairs(np.histogram(values[labels == name], edges)[0], edges) for name in names]
    axes.legend(steps[:12], [str(name)[:40] for name in names[:12]])
    axes.set(xlabel=train.features[0][:80], ylabel="rows")
    return figure


def _failures(rows: pd.DataFrame) -> list[Block]:
    failed = rows[rows["status"] != scoring.OK]
    frame = pd.DataFrame({"Setting": blocks.named(failed), "Reason": failed["status"]})
    return [Table("failures", "Settings that could not be fitted.", frame)] if len(failed) else []
