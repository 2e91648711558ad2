"""From default settings, how soon does each library reach a given log-likelihood?"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module

import pandas as pd
from matplotlib.figure import Figure

from .. import workloads
from ..report import Chart, Section, Table, duration, new_figure, solver_color
from ..settings import OURS, Row, Settings
from ..speedups import failures
from ..timing import Later, compare
from ..workloads import Case

ORDER = 74

CASES = [
    Case("GaussianMixture", "fit", 20_000, 8, 8, "full"),
    Case("GaussianHMM", "fit", 20_000, 4, 4, "diag", sequences=20),
]
MODULES = {
    "gmm": {OURS: "fastkernels", "scikit-learn": "sklearn.mixture"},
    "hmm": {OURS: "fastkernels", "hmmlearn": "hmmlearn.hmm"},
}
# In nats a row, below the lower of the two libraries' likelihoods with their defaults.
MARGIN = 0.005


def _fit(module: str, case: Case, limit: int) -> Later:
    """Fit with every default, but stop after `limit` iterations unless that is 0."""
    mixture = case.family == "gmm"
    options = {"max_iter" if mixture else "n_iter": limit} if limit else {}
    data = (workloads.points(case),) if mixture else workloads.sequences(case)
    cls = getattr(import_module(module), case.estimator)
    model = cls(case.size, random_state=case.seed, **options).fit(*data)
    return Later(lambda: model.score(*data) / (1 if mixture else case.rows))


def run(settings: Settings) -> Iterator[Row]:
    for case in CASES:
        rows = settings.pick(quick=1_000, default=case.rows, full=4 * case.rows)
        case = replace(case, rows=rows, seed=settings.seed)
        if not settings.wants(case.label):
            continue
        for limit in settings.pick(quick=[1, 0], default=[1, 2, 4, 0], full=[1, 2, 3, 4, 6, 8, 0]):
            calls = {
                name: partial(_fit, home, case, limit)
                for name, home in MODULES[case.family].items()
            }
            for solver, timing in compare(calls, agree=None, budget=0.03, rounds=1).items():
                reached = {"limit": limit, "log_likelihood": timing.answer}
                yield {"cell": case.label, "solver": solver, **reached, **timing.row()}


def _arrivals(rows: pd.DataFrame) -> pd.DataFrame:
    """When each library's fits first reach the level that both reach by default."""
    defaults = rows[rows.limit == 0].set_index(["cell", "solver"])
    level = rows.cell.map(defaults.log_likelihood.groupby("cell").min() - MARGIN)
    first = rows[rows.log_likelihood >= level].groupby(["cell", "solver"]).seconds.min()
    frame = defaults.assign(first=first)[["first", "seconds", "log_likelihood"]].reset_index()
    frame.columns = ["Work", "Library", "To the level", "Default fit", "Its log-likelihood"]
    return frame


def _draw(rows: pd.DataFrame) -> Figure:
    cells = rows.groupby("cell", sort=False)
    figure, panels = new_figure(1, len(cells), height=3.2, squeeze=False)
    for axes, (cell, group) in zip(panels[0], cells, strict=True):
        for solver, line in group.sort_values("log_likelihood").groupby("solver"):
            style = {"color": solver_color(solver), "label": solver}
            axes.semilogx(1e3 * line.seconds, line.log_likelihood, "o-", **style)
        axes.set(title=cell.split()[0], xlabel="time of the fit (ms)")
        axes.legend()
    panels[0, 0].set_ylabel("log-likelihood (nats a row)")
    return figure


def section(rows: pd.DataFrame) -> Section:
    failed, rows = failures("convergence-failures", rows), rows.dropna(subset="seconds")
    arrivals = _arrivals(rows)
    clauses = [
        f"for {work.split()[0]}, "
        + " and ".join(f"{duration(s)} in {name}" for _, name, s, *_ in group.to_numpy())
        for work, group in arrivals.groupby("Work", sort=False)
    ]
    formats = {"To the level": duration, "Default fit": duration}
    return Section(
        "Time to a good fit",
        findings=[
            f"Reaching the same log-likelihood from default settings takes, {'; '.join(clauses)}."
        ],
        blocks=[
            "Each library chooses its own start, and the fit is cut short at several iteration "
            f"limits. The level is {MARGIN} nats a row under the lower of the two default fits.",
            Chart("convergence", "Up and to the left is better.", lambda: _draw(rows)),
            Table(
                "convergence",
                "Time to the level, and where the default fit ends (nats a row).",
                arrivals,
                {**formats, "Its log-likelihood": "{:.4f}".format},
            ),
            *failed,
        ],
    )
