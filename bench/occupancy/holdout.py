"""How well a model of the start of a capture forecasts its end."""

import numpy as np
import pandas as pd
from sklearn.base import clone

from fastkernels.engine.blocks import split_rows
from fastkernels.spectrum import OccupancyModel
from fastkernels.spectrum._sweeps import Sweeps
from fastkernels.spectrum._training import MIN_SWEEPS

TRAINING_SHARE = 0.75
MOST_SLOTS = 10_000_000  # a huge capture needs less than its share held out
WARM_UP_SWEEPS = 50
METHODS = ("HMM", "Same as now", "Duty cycle")


def training_sweeps(power: pd.DataFrame) -> int:
    return max(int(TRAINING_SHARE * len(power)), len(power) - MOST_SLOTS // power.shape[1] - 100)


def forecast_scores(
    template: OccupancyModel,
    power: pd.DataFrame,
    states: np.ndarray,
    scored: np.ndarray,
    horizons: list[int],
) -> pd.DataFrame:
    """Accuracy and Brier score for each method and horizon; no rows if the capture is too short.

    Forecasts are judged against `states`, in the channels where `scored` is set.
    """
    split = training_sweeps(power)
    if power.iloc[:split].count().max() < MIN_SWEEPS:
        return pd.DataFrame()
    model = clone(template).fit(power.iloc[:split])
    scored = scored & (model.status_ != "unknown")
    first = max(0, split - WARM_UP_SWEEPS)
    tail, states = power.iloc[first:], states[first:]
    beliefs, levels, steps = model.filter(tail), tail.to_numpy(), Sweeps(tail).steps

    rows = []
    for horizon in horizons:
        sources = np.flatnonzero(np.isin(steps + horizon, steps[split - first :]))
        sources = sources[sources >= split - first - 1]
        targets = np.searchsorted(steps, steps[sources] + horizon)
        totals, count = np.zeros((len(METHODS), 2)), 0
        for block in split_rows(len(sources), 0, 8 * len(scored)):
            now = beliefs[sources[block]]
            counted = scored & np.isfinite(levels[targets[block]])
            truth = states[targets[block]][counted]
            forecasts = model.advance(now, horizon), now >= 0.5, model.duty_cycle_
            for total, forecast in zip(totals, forecasts, strict=True):
                chance = np.broadcast_to(forecast, counted.shape)[counted]
                total += np.sum((chance >= 0.5) == truth), np.sum((chance - truth) ** 2)
            count += len(truth)
        for method, (right, squares) in zip(METHODS, totals, strict=True):
            if count:
                scores = {"accuracy": right / count, "brier": squares / count}
                rows.append({"horizon": horizon, "method": method, **scores})
    return pd.DataFrame(rows)
