"""What does a second thread, or a fourth, give on large inputs?"""

from collections.abc import Iterator
from dataclasses import replace

import joblib
import pandas as pd

from ..report import Section, Table, Target, duration, times
from ..settings import Row, Settings
from ..solvers import ours
from ..timing import compare
from ..workloads import Case, agreement

ORDER = 73

CASES = [
    Case("GaussianMixture", "refine", 400_000, 16, 32, "diag", iterations=5),
    Case("GaussianMixture", "refine", 50_000, 39, 32, "full", iterations=5),
    Case("GaussianMixture", "score_samples", 400_000, 16, 32, "full"),
    Case("RBFClassifier", "predict", 400_000, 16, 96, "spherical"),
    Case("GaussianHMM", "refine", 400_000, 13, 8, "diag", sequences=1_000, iterations=5),
    Case("CategoricalHMM", "decode", 200_000, 1, 64, sequences=100),
]


def run(settings: Settings) -> Iterator[Row]:
    counts = [count for count in (1, 2, 4, 8, 16) if count <= joblib.cpu_count()]
    for case in CASES:
        case = replace(case, seed=settings.seed)
        if not settings.wants(case.label):
            continue
        if settings.scale == "quick":
            case = replace(case, rows=case.rows // 50)
        prepare = getattr(ours, case.family)
        calls = {str(count): prepare(replace(case, threads=count)) for count in counts}
        budget = settings.pick(quick=0.002, default=0.15, full=0.7)
        for count, timing in compare(calls, agree=agreement(case), budget=budget).items():
            yield {"cell": case.label, "threads": int(count), **timing.row()}


def section(rows: pd.DataFrame) -> Section:
    seconds = rows.pivot(index="cell", columns="threads", values="seconds").loc[rows.cell.unique()]
    if 2 not in seconds:
        return Section("Threads", ["This machine has one core, so there was nothing to measure."])
    gains = seconds.rdiv(seconds[1], axis=0).drop(columns=1)
    table = gains.rename(columns="Gain from {}".format)
    formats = {"One thread": duration, **dict.fromkeys(table.columns, times)}
    table.insert(0, "One thread", seconds[1])
    return Section(
        "Threads",
        findings=[
            f"Two threads give {times(gains[2].min())} to {times(gains[2].max())} on large inputs."
        ],
        targets=[Target("Lowest gain from two threads on large inputs", gains[2].min(), 1.7)],
        blocks=[
            Table(
                "threads",
                "fastkernels by n_jobs. refine is five EM iterations from a given start.",
                table.rename_axis("Work").reset_index(),
                formats,
            )
        ],
    )
