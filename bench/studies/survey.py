"""Does the speed hold on shapes that nobody tuned for?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..race import race
from ..report import Chart, Section, Target, geometric_mean, new_figure
from ..settings import OURS, Row, Settings
from ..speedups import (
    by_peer,
    draw_speedups,
    failures,
    headline,
    losses,
    ranking,
    speedups,
    summary,
    worst_cell,
)
from ..workloads import Case
from ..workloads.survey import CORNERS, METHODS, survey

ORDER = 24

PEER_SECONDS = 0.3
DRAWS = {"GaussianMixture": 3, "GMMClassifier": 2, "RBFClassifier": 2, "RBFRegressor": 2}


def _cases(settings: Settings) -> list[Case]:
    if settings.full or settings.cells:
        return survey(settings.seed, PEER_SECONDS, DRAWS) + CORNERS
    # A shorter run takes a sample, and leaves out float32, which doubles the compiling.
    seconds, count = (0.005, 6) if settings.scale == "quick" else (PEER_SECONDS, 24)
    cases = [case for case in survey(settings.seed, seconds, DRAWS) if case.dtype == "float64"]
    chosen = np.random.default_rng(settings.seed).choice(len(cases), count, replace=False)
    return [cases[index] for index in sorted(chosen)]


def run(settings: Settings) -> Iterator[Row]:
    budget = settings.pick(quick=0.002, default=0.02, full=0.03)
    rounds = settings.pick(quick=1, default=1, full=3)
    for case in _cases(settings):
        # hmmlearn's log mode is needed only where its faster mode may underflow.
        extreme = case.separated or case.skewed or case.topology or case.contrast > 1
        extreme = extreme or case.family == "hmm_classifier"
        skip = [] if extreme else ["hmmlearn (default)"]
        yield from race([case], settings, budget=budget, rounds=rounds, skip=skip)


def _draw(cells: pd.DataFrame) -> Figure:
    figure, axes = new_figure(height=1.2 + 0.28 * cells.estimator.nunique())
    draw_speedups(axes, cells, cells.estimator)
    return figure


def section(rows: pd.DataFrame) -> Section:
    cells = speedups(rows)
    timed = cells.dropna(subset="speedup")
    mixtures, chains, networks = (
        cells[cells.estimator.str.contains(pattern)]
        for pattern in ("GaussianMixture|GMMClassifier", "HMM", "RBF")
    )
    two_libraries = rows[(rows.solver == OURS) | rows.solver.str.startswith("hmmlearn")]
    over_hmmlearn = speedups(two_libraries[two_libraries.estimator.str.contains("HMM")])
    mean = geometric_mean(cells.speedup)
    pairs = len(cells.groupby(["estimator", "method"]))
    caption = "A dot is one random shape, in the colour of the peer that was fastest on it."

    def extent(column: str) -> str:
        return f"{cells[column].min():,} to {cells[column].max():,}"

    return Section(
        "Random shapes",
        findings=summary(cells, "random cases"),
        targets=[
            Target("Random shapes, mean over the fastest peer", mean, 20, headline=True),
            worst_cell("Random shapes, lowest case over the fastest peer", cells, 2),
            worst_cell("Random HMM shapes, lowest case over hmmlearn", over_hmmlearn, 5),
            worst_cell("Random GMM shapes, lowest case over the fastest peer", mixtures, 3),
            worst_cell("Random HMM shapes, lowest case over the fastest peer", chains, 3),
            Target("Random RBF/EBF shapes, mean speed-up", geometric_mean(networks.speedup), 8),
        ],
        headlines=[headline("Random methods and shapes", cells)],
        losses=losses(rows, "random cases"),
        blocks=[
            f"This run has {extent('rows')} rows, {extent('dims')} columns and {extent('size')} "
            f"components or states, in {' and '.join(sorted(cells.dtype.unique()))}, and covers "
            f"{pairs} of the {sum(map(len, METHODS.values()))} methods. Rows are capped so that a "
            "peer takes about a second at most. Covariance type, overlap, memory layout, threads, "
            "skew, gaps, ragged lengths, the chain's topology, its chance of leaving a state (0.5 "
            "to 1e-5) and the contrast between emissions are drawn too, and --seed draws others. "
            "Where a peer has no such estimator, its parts are put together with NumPy.",
            *([] if timed.empty else [Chart("survey", caption, lambda: _draw(timed))]),
            ranking("survey-cells", cells, max_rows=15),
            by_peer("survey-peers", rows),
            *failures("survey-failures", rows),
        ],
    )
