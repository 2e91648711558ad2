"""How near does one streamed pass come to a fit that sees all the frames at once?"""

import time
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

from fastkernels import GaussianMixture
from fastkernels.datasets import load_spoken_digits

from ..report import Section, Table, Target, duration
from ..report.units import number
from ..settings import Row, Settings

ORDER = 32
FULL_ONLY = True
N_CHUNKS = 20
FEWEST_FRAMES = 3  # of the training data; a component that explains fewer is dead
BATCH, STREAM, WARM_START = "fit", "partial_fit", "fit with warm_start"


def run(settings: Settings) -> Iterator[Row]:
    digits, count = load_spoken_digits(), settings.pick(quick=8, default=256, full=256)
    n_utterances = settings.pick(quick=100, default=None, full=None)
    utterances, labels = digits.X_train[:n_utterances], digits.y_train[:n_utterances]
    frames = np.concatenate(utterances)
    orders = {
        "as stored": frames,
        "shuffled": np.random.default_rng(settings.seed).permutation(frames),
        "sorted by digit": np.concatenate([utterances[i] for i in labels.argsort(kind="stable")]),
        "sorted by loudness": frames[frames[:, 0].argsort()],
    }
    trials = [(BATCH, "as stored"), (WARM_START, "as stored"), *((STREAM, o) for o in orders)]
    train(STREAM, frames[:4000], 8, settings.seed)  # which compiles
    for method, order in trials:
        began = time.perf_counter()
        model = train(method, orders[order], count, settings.seed)
        seconds = time.perf_counter() - began
        row = {"method": method, "order": order, "components": count, "seconds": seconds}
        yield row | judge(model, frames, digits.X_test)


def train(method: str, frames: np.ndarray, count: int, seed: int) -> GaussianMixture:
    model = GaussianMixture(
        count, covariance_type="diag", random_state=seed, warm_start=method == WARM_START
    )
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for chunk in np.array_split(frames, 1 if method == BATCH else N_CHUNKS):
            (model.partial_fit if method == STREAM else model.fit)(chunk)
    return model


def judge(model: GaussianMixture, frames: np.ndarray, held_out: list[np.ndarray]) -> Row:
    dead = np.count_nonzero(model.predict_proba(frames).sum(axis=0) < FEWEST_FRAMES)
    return {"held_out": model.score(held_out), "dead": int(dead)}


def section(rows: pd.DataFrame) -> Section:
    (best,), count = rows["held_out"][rows["method"] == BATCH], rows["components"].iloc[0]
    rows = rows.assign(shortfall=best - rows["held_out"])
    streams, warm = rows[rows["method"] == STREAM], rows[rows["method"] == WARM_START].iloc[0]
    shortfall, dead = streams["shortfall"].max(), streams["dead"].max()
    names = {
        "method": "Method",
        "order": "Order of the frames",
        "held_out": "Held-out log-likelihood",
        "shortfall": "Short of the batch fit",
        "dead": "Dead components",
        "seconds": "Time",
    }
    formats = dict.fromkeys((names["held_out"], names["shortfall"]), "{:.3f}".format)
    caption = (
        f"{count} diagonal Gaussians on the spoken digits' training frames, with default settings. "
        f"Log-likelihoods are for each test frame. A dead component explains under {FEWEST_FRAMES} "
        "training frames. Each time is of one run."
    )
    table = rows[list(names)].rename(columns=names)
    return Section(
        "Streaming",
        findings=[
            f"One pass over {N_CHUNKS} chunks ends at most {number(shortfall)} short of the batch "
            f"fit for each held-out frame, with {dead} of {count} components dead. Refitting each "
            f"chunk with warm_start ends {number(warm['shortfall'])} short, with {warm['dead']}."
        ],
        targets=[
            Target("One streamed pass: shortfall for each frame", shortfall, 0.4, number, True),
            Target("One streamed pass: dead components", dead, 0, "{:.0f}".format, True),
        ],
        blocks=[Table("streaming", caption, table, formats | {"Time": duration})],
    )
