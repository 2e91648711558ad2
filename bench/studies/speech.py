"""Speech recognition with one HMM for each class, beside hmmlearn."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fastkernels.datasets import load_japanese_vowels, load_spoken_digits

from ..hard_cases.judging import complaints
from ..report import (
    COLORS,
    Block,
    Chart,
    Section,
    Table,
    Target,
    duration,
    new_figure,
    percent,
    times,
)
from ..selection.blocks import with_error
from ..settings import OURS, Row, Settings
from ..timing import OK
from ._speech_runs import FOLDS, ITERATIONS, PEER, Size, first_sequences, race, validate

ORDER = 30

VOWELS, DIGITS = "Japanese Vowels", "spoken digits"
GOALS = {VOWELS: 0.975, DIGITS: 0.96}
OPERATIONS = ("training", "recognition")
SIZE = list(Size._fields)
GRID = [Size(*size) for size in product((3, 5, 8), (1, 2, 4), ("diag", "full"))]
REFERENCE = Size(5, 4, "diag")
RACED = [Size(5, 1, "diag"), Size(5, 1, "full"), REFERENCE]
RACED_IN_FULL = [Size(3, 2, "diag"), Size(8, 1, "diag"), *RACED]
SUBSET = {"train": 600, "test": 200}  # On much less, hmmlearn's mixtures collapse to NaN.


def run(settings: Settings) -> Iterator[Row]:
    sets = {VOWELS: load_japanese_vowels(), DIGITS: load_spoken_digits()}
    raced = sets if settings.full else {DIGITS: first_sequences(sets[DIGITS], **SUBSET)}
    grid, sizes = GRID, RACED_IN_FULL if settings.full else RACED
    if settings.scale == "quick":
        raced = {DIGITS: first_sequences(sets[DIGITS], 100, 20)}
        sets, grid, sizes = sets | raced, GRID[:1], RACED[:1]
    with complaints():  # Oversized models collapse, and their scores show it.
        for (name, data), size in product(sets.items(), grid):
            # One fold of the digits already holds more sequences than all five of the vowels.
            folds = FOLDS if name == VOWELS else 1
            row = validate(data, size, folds, settings.seed)
            yield {"part": "sweep", "data": name, **size._asdict(), **row}
        for (name, data), size in product(raced.items(), sizes if find_spec(PEER) else []):
            for row in race(data, size, settings.seed):
                yield {"part": "race", "data": name, **size._asdict(), **row}


def section(rows: pd.DataFrame) -> Section:
    rows = rows.assign(size=[str(Size(*size)) for size in rows[SIZE].itertuples(index=False)])
    sweep, races = _ranked(rows[rows["part"] == "sweep"]), rows[rows["part"] == "race"]
    chosen = {name: sweep[sweep["data"] == name].iloc[0] for name in GOALS}
    findings = [
        f"HMMs chosen on the training data name the speaker in {percent(chosen[VOWELS]['test'])} "
        f"of the Japanese Vowels, and the digit in {percent(chosen[DIGITS]['test'])} of the spoken "
        "digits."
    ]
    findings += [
        f"For the {name} the choice is {row['size']}: {with_error(row, 'test')} on the test set, "
        f"trained in {duration(row['fit_seconds'])} and recognising {row['test_rows']:.0f} "
        f"sequences in {duration(row['predict_seconds'])}. The {len(part)} sizes range from "
        f"{percent(part['test'].min())} to {percent(part['test'].max())}."
        for name, row in chosen.items()
        for part in [sweep[sweep["data"] == name]]
    ]
    targets = [
        Target(f"Accuracy on the {name}", chosen[name]["test"], goal, percent)
        for name, goal in GOALS.items()
    ]
    method = (
        f"Each class has a left-right HMM, trained for {ITERATIONS} iterations from one seed. "
        "A size is states × Gaussians in each state. It is chosen on held-out training sequences: "
        f"{FOLDS} folds of the Japanese Vowels, and one fifth of the digits. Errors are binomial. "
        "The digits have the same speakers in training and test."
    )
    caption = "Test accuracy and training time by size. A ring marks the size that was chosen."
    blocks: list[Block] = [
        method,
        Chart("speech", caption, partial(_draw, sweep)),
        _sweep_table(sweep),
    ]
    if races.empty:
        findings.append("hmmlearn is not installed, so it was not timed.")
    else:
        race_findings, race_blocks, race_targets = _against_hmmlearn(races)
        findings, blocks = findings + race_findings, blocks + race_blocks
        targets += race_targets
    return Section("Speech recognition", findings, blocks, targets)


def _ranked(rows: pd.DataFrame) -> pd.DataFrame:
    """Add binomial errors, and put the best in validation first."""
    errors = {
        f"{name}_error": np.sqrt(rows[name] * (1 - rows[name]) / rows[f"{name}_rows"])
        for name in ("cv", "test")
    }
    return rows.assign(**errors).sort_values("cv", ascending=False, kind="stable")


def _sweep_table(sweep: pd.DataFrame) -> Table:
    headings = {"data": "Data", "size": "Size", "cv": "Validation", "test": "Test"}
    headings |= {"fit_seconds": "Training", "predict_seconds": "Recognition"}
    places = sweep.groupby("data").cumcount()
    frame = sweep.assign(place=places).sort_values(["place", "data"])
    formats = {
        "Validation": percent,
        "Test": percent,
        "Training": duration,
        "Recognition": duration,
    }
    frame = frame[list(headings)].rename(columns=headings)
    return Table("speech", "The best sizes in validation.", frame, formats, max_rows=8)


def _against_hmmlearn(races: pd.DataFrame) -> tuple[list[str], list[Block], list[Target]]:
    cells = races.pivot(index=["data", "size", "operation"], columns="solver")
    seconds = cells["seconds"]
    ratios = seconds[PEER] / seconds[OURS]
    frame = pd.DataFrame(
        {
            "Ours": seconds[OURS],
            PEER: seconds[PEER],
            "Speed-up": ratios,
            "Accuracy, ours / theirs": [
                " / ".join("–" if pd.isna(row[s]) else percent(row[s]) for s in (OURS, PEER))
                for _, row in cells["test"].iterrows()
            ],
        }
    )
    frame.insert(
        0, "Work", [f"{data}, {size}: {operation}" for data, size, operation in frame.index]
    )
    digits = races[races["data"] == DIGITS].iloc[0]
    amount = f"{digits['train_rows']:.0f} training and {digits['test_rows']:.0f} test digits"
    speed_ups = [ratios.get((DIGITS, str(REFERENCE), name), np.nan) for name in OPERATIONS]
    findings = (
        [
            f"With {REFERENCE} on {amount}, we train at {times(speed_ups[0])} hmmlearn's speed and "
            f"recognise at {times(speed_ups[1])}."
        ]
        if np.isfinite(speed_ups).all()
        else []
    )
    findings += [
        f"{row.solver} has no time for {row.data}, {row.size}, {row.operation}: {row.status}."
        for row in races[races["status"] != OK].itertuples()
    ]
    method = (
        f"hmmlearn is timed on {amount} (by default the first ones, with --full all). It runs in "
        "scaling mode with BLAS on one thread. Both libraries train fully "
        f"connected HMMs from their own default start, for the same {ITERATIONS} iterations, so "
        "their accuracy is shown beside the time. For recognition they are given the same models, "
        "and the log-likelihoods must agree to 1e-8."
    )
    formats = {"Ours": duration, PEER: duration, "Speed-up": times}
    table = Table("speech-against-hmmlearn", "Times beside hmmlearn's.", frame, formats)
    targets = [
        Target(f"Spoken-digit {name}, {REFERENCE}, against hmmlearn", ratio, 50, headline=True)
        for name, ratio in zip(OPERATIONS, speed_ups, strict=True)
    ]
    return findings, [method, table], targets


def _draw(sweep: pd.DataFrame) -> Figure:
    figure, grid = new_figure(2, 2, height=5.6, sharex=True)
    measures = {"test": (100, "test accuracy (%)"), "fit_seconds": (1e3, "training time (ms)")}
    colours = dict(zip(sorted(set(sweep["components"])), COLORS, strict=False))
    for row, (measure, (scale, heading)) in zip(grid, measures.items(), strict=True):
        for axes, name in zip(row, GOALS, strict=True):
            part = sweep[sweep["data"] == name]
            lines = part.sort_values("states").groupby(["covariance", "components"])
            for (covariance, count), line in lines:
                points = line["states"], scale * line[measure]
                style = "o-" if covariance == "diag" else "^--"
                axes.plot(*points, style, color=colours[count], label=f"{count:g} {covariance}")
            best = part.iloc[0]
            axes.plot(best["states"], scale * best[measure], "ko", fillstyle="none", ms=13)
            axes.set(title=name, xlabel="states", ylabel=heading, xticks=part["states"].unique())
    handles = grid[0, 0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=6, title="Gaussians in each state")
    return figure
