"""Fit each capture, and write its section of the report."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from fastkernels.spectrum import OccupancyModel
from fastkernels.spectrum._training import MIN_SWEEPS

from ..report import Chart, Section, Table, percent
from ..report.parts import Block
from .holdout import METHODS, forecast_scores, training_sweeps
from .pictures import waterfall
from .ranking import channel_table, megahertz, tally
from .sources import Capture, noting_warnings


class Survey(NamedTuple):
    channels: pd.DataFrame
    section: Section


def survey_all(
    captures: Sequence[Capture], template: OccupancyModel, horizon: int, notes: list[str]
) -> list[Survey]:
    """Survey the captures that are long enough, and add a note for each of the others."""
    surveys, refusals = [], []
    for capture in captures:
        if (measured := capture.power.count().max()) < MIN_SWEEPS:
            refusals.append(
                f"{capture.name} is too short to fit: it has {measured} measured "
                f"sweep{'s' * int(measured != 1)}, and at least {MIN_SWEEPS} are needed."
            )
            continue
        with noting_warnings(notes, f"{capture.name}: "):
            surveys.append(_survey(capture, template, horizon))
    if not surveys:
        raise ValueError(" ".join([*refusals, *notes]))
    notes += refusals
    return surveys


def _survey(capture: Capture, template: OccupancyModel, horizon: int) -> Survey:
    power = capture.power
    model = clone(template).fit(power)
    states, channels = model.predict(power), channel_table(capture, model, horizon)
    findings = [
        tally(channels),
        f"{len(power):,} sweeps from {power.index[0]:%Y-%m-%d %H:%M:%S} to "
        f"{power.index[-1]:%Y-%m-%d %H:%M:%S}, covering {megahertz(power.columns[0])} to "
        f"{megahertz(power.columns[-1])} MHz.",
    ]
    if capture.truth is not None:
        right = percent(np.mean(states == capture.truth))
        findings.append(
            f"No radio was used. Against the simulated truth, {right} of slots are right."
        )
    if steps := power.attrs.get("gain_steps"):
        findings.append(
            f"The noise floor jumps at {len(steps)} of the seams between hops, as it does under "
            "automatic gain. A capture with a fixed gain shows weak signals better."
        )
    caption = "Measured levels, and the states decoded from them. Grey is missing."
    picture = Chart(
        f"waterfall-{capture.name}", caption, lambda: waterfall(capture.name, power, states)
    )
    forecasts = _forecast_blocks(capture, model, states, horizon)
    return Survey(channels, Section(capture.name, findings, [picture, *forecasts]))


def _forecast_blocks(
    capture: Capture, model: OccupancyModel, states: np.ndarray, horizon: int
) -> list[Block]:
    switching = model.status_ == "switching"
    scored = switching if switching.any() else model.status_ != "unknown"
    truth = states if capture.truth is None else capture.truth
    scores = forecast_scores(model, capture.power, truth, scored, sorted({1, 2, 5, horizon}))
    if scores.empty:
        return ["The capture is too short to hold sweeps out and test forecasts on them."]

    split = training_sweeps(capture.power)
    which = f"the switching channels ({switching.sum():,})" if switching.any() else "all channels"
    labels = (
        "the simulated truth"
        if capture.truth is not None
        else "the states decoded from the whole capture. Those are model-labelled, as a capture "
        "carries no ground truth"
    )
    protocol = (
        f"Forecasts come from a model fitted on the first {split:,} sweeps. They are scored on "
        f"the last {len(capture.power) - split:,}, in {which}, against {labels}. 'Same as now' "
        "repeats the present decision, and 'Duty cycle' always gives the share seen in training."
    )
    blocks: list[Block] = [protocol]
    for score, caption, show in (
        ("accuracy", "Held-out slots forecast correctly; higher is better.", percent),
        ("brier", "Mean squared error of the chance (Brier); lower is better.", "{:.4f}".format),
    ):
        frame = scores.pivot(index="horizon", columns="method", values=score)[list(METHODS)]
        frame = frame.rename_axis("Sweeps ahead").reset_index()
        blocks.append(
            Table(f"{score}-{capture.name}", caption, frame, dict.fromkeys(METHODS, show))
        )
    return blocks
