"""Sweep a user's table, and describe the winner."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from tqdm import tqdm

from ..report import Chart, Section, Table, duration, new_figure, percent
from ..report.parts import Block
from ..settings import Row
from ..tables import Samples
from ..timing import OK
from . import blocks, scoring
from .settings import GMM, Setting, mixture_settings
from .user_table import has_gaps, projected


@dataclass
class Recommendation:
    """The best setting and its seed, with the raw rows and the section that back it."""

    setting: Setting
    seed: int
    rows: pd.DataFrame
    section: Section


def recommend_classifier(train: Samples, test: Samples | None, seeds: range) -> Recommendation:
    """Rank the classifiers by cross-validation; the test set has no say."""
    folds = scoring.make_folds(train)
    settings = scoring.settings_for(folds)
    if has_gaps(train).any():
        settings = [setting for setting in settings if setting.family == GMM]
    rows = _score(
        settings, seeds, partial(scoring.score_classifier, train=train, folds=folds, test=test)
    )
    ranking = scoring.rank_classifiers(rows)
    best = ranking.iloc[0]
    tested = f", and {blocks.with_error(best, 'test')} on the test set" if test else ""
    findings = [
        f"Recommended: a {Setting.of(best)}. Its accuracy is {blocks.with_error(best, 'cv')} in "
        f"{scoring.FOLDS}-fold cross-validation{tested}.",
        blocks.near_ties(ranking),
        f"Always answering with the largest class would score "
        f"{percent(pd.Series(train.y).value_counts(normalize=True).max())}.",
    ]
    if test:
        luckiest = ranking.loc[ranking["test"].idxmax()]
        findings.append(
            f"The best on the test set, which is hindsight, is a {Setting.of(luckiest)}: "
            f"{blocks.with_error(luckiest, 'test')}."
        )
    winners = [Setting.of(part.iloc[0]) for part in blocks.by_kind(ranking).values()]
    parts = [
        blocks.ranking_table("ranking", ranking),
        blocks.accuracy_chart("accuracy", ranking),
        *_pictures(winners, seeds[0], train),
        *_failures(rows),
    ]
    return Recommendation(Setting.of(best), seeds[0], rows, Section("Classifiers", findings, parts))


def recommend_mixture(train: Samples, test: Samples | None, seeds: range) -> Recommendation:
    """Rank the mixtures by BIC."""
    settings = mixture_settings(*train.X.shape)
    rows = _score(settings, seeds, partial(scoring.score_mixture, train=train, test=test))
    ranking = scoring.rank_mixtures(rows)
    best = ranking.iloc[0]
    setting, seed = Setting.of(best), int(best["seed"])
    findings = [f"Recommended: a {setting}, which has the lowest BIC, {best['bic']:,.1f}."]
    if not best["collapsed"] and (collapsed := rows["collapsed"].sum()):
        findings.append(
            f"{collapsed} of the {len(rows)} fits are not ranked: a component collapsed onto "
            "repeated values, which makes BIC meaningless."
        )
    if setting.kernels == rows["kernels"].max():
        findings.append("That is the most components that were tried, so more may be better still.")
    frame = pd.DataFrame(
        {
            "Setting": [str(Setting.of(row)) for _, row in ranking.iterrows()],
            "BIC": ranking["bic"],
            "Above the best": ranking["bic"] - best["bic"],
            "Log-likelihood of a test row": ranking["test"],
            "Training": ranking["fit_seconds"],
        }
    ).dropna(axis="columns", how="all")

    def draw() -> Figure:
        figure, axes = new_figure()
        blocks.draw_curves(axes, ranking, "bic")
        axes.set(xlabel="components", ylabel="BIC (lower is better)")
        axes.legend()
        return figure

    parts = [
        Table("ranking", "The mixtures with the lowest BIC.", frame, {"Training": duration}, 10),
        Chart("bic", "BIC by number of components and covariance type, for the best seed.", draw),
        *_pictures([setting], seed, train),
        *_failures(rows),
    ]
    return Recommendation(setting, seed, rows, Section("Mixtures", findings, parts))


def _score(settings: list[Setting], seeds: range, score: Callable[[Any], Row]) -> pd.DataFrame:
    if not settings:
        raise ValueError("There are too few rows to fit even one Gaussian to each class.")
    progress = tqdm(settings, "sweep", unit="setting", leave=False, disable=None)
    return pd.DataFrame(scoring.score_all(progress, seeds, score))


def _pictures(settings: list[Setting], seed: int, train: Samples) -> list[Chart]:
    if len(train.features) == 1:
        return [Chart("histogram", "The training rows.", lambda: _histogram(train))]
    note = ""
    if len(train.features) > 2:
        count = len(train.features)
        train, share = projected(train)
        note = (
            f"This is a projection of the {count} features that keeps {percent(share)} of their "
            "standardised variance. The settings were fitted again on it for the picture alone."
        )
    models = {str(setting): setting.build(seed).fit(train.X, train.y) for setting in settings}
    return blocks.model_charts("best", models, train, note)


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
    failed = rows.loc[rows["status"] != OK, [*scoring.SETTING, "status"]].drop_duplicates()
    return [Table("failures", "Settings that could not be fitted.", failed)] if len(failed) else []
