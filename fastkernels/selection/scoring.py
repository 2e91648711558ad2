"""Score and time one model, and rank the results."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from math import inf
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from numba.core.event import install_timer
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

from fastkernels.io import Samples
from fastkernels.selection.settings import CLASSIFIERS, Grid, Setting
from fastkernels.selection.tasks import FOLDS
from fastkernels.selection.tradeoffs import TIMES

OK = "ok"
# Kass and Raftery (1995): a smaller difference is "not worth more than a bare mention".
BIC_TIE = 2.0

Row = dict[str, Any]
Split = tuple[Samples, Samples]


class TooSlow(Exception):
    """Scoring a model was given up, because it would take this many seconds."""


def stopwatch(call: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """The seconds that a call takes, less those spent compiling or loading kernels; its result."""
    compiling: list[float] = []
    with install_timer("numba:compiler_lock", compiling.append):
        start = perf_counter()
        result = call(*arguments)
        seconds = perf_counter() - start
    return seconds - sum(compiling), result


def make_folds(train: Samples, stratified: bool = True) -> list[Split]:
    """Folds that keep each group together or, without groups, the classes in proportion."""
    kind = GroupKFold if train.groups is not None else StratifiedKFold if stratified else KFold
    parts = kind(FOLDS, shuffle=True, random_state=0).split(train.X, train.y, train.groups)
    return [(train[fitted], train[held_out]) for fitted, held_out in parts]


def steps_of(samples: Samples) -> np.ndarray:
    """The number of rows in each sample, which is 1 unless it is a sequence."""
    return np.array(list(map(len, samples.X))) if samples.X.ndim == 1 else np.ones(len(samples.X))


def class_grid(families: tuple[str, ...], folds: list[Split]) -> Grid:
    """The classifiers that every fold has the rows for."""
    sizes = pd.DataFrame([pd.Series(steps_of(kept)).groupby(kept.y).sum() for kept, _ in folds])
    least = sizes.min()
    return Grid(families, int(least.sum()), len(folds[0][0].features), len(least), int(least.min()))


def settings_for(folds: list[Split]) -> list[Setting]:
    """The default grid of GMM classifiers and networks."""
    return class_grid(CLASSIFIERS, folds).settings()


def accuracy(model: Any, samples: Samples) -> float:
    """The share of the labels that a fitted model predicts."""
    return float(np.mean(model.predict(samples.X) == samples.y))


def score_classifier(
    model: Any, train: Samples, folds: list[Split], test: Samples | None, **effort: Any
) -> Row:
    """Cross-validate, then train on every row and try the test set."""
    row = _cross_validated(model, train, folds, accuracy, **effort)
    # Five folds can agree by luck, more closely than this many samples can tell.
    binomial = np.sqrt(row["cv"] * (1 - row["cv"]) / len(train.X))
    return row | {
        "cv_error": max(row["cv_error"], binomial),
        "test": accuracy(model, test) if test else np.nan,
        "test_rows": len(test.X) if test else np.nan,
    }


def score_regressor(
    model: Any, train: Samples, folds: list[Split], test: Samples | None, **effort: Any
) -> Row:
    """The same for R². A fold's own variance may be nearly zero, so that of all rows is used."""
    variance = np.var(np.asarray(train.y))

    def explained(model: Any, held_out: Samples) -> float:
        return 1 - np.mean((model.predict(held_out.X) - held_out.y) ** 2) / variance

    row = _cross_validated(model, train, folds, explained, **effort)
    return row | {"test": r2_score(test.y, model.predict(test.X)) if test else np.nan}


def score_density(
    model: Any, train: Samples, test: Samples | None, repeats: int = 1, limit: float = inf
) -> Row:
    """BIC on the training rows, and the mean log-likelihood of the test rows."""
    row = timings(model, train, repeats) | {"bic": model.bic(train.X), "test": np.nan}
    if test:  # A mixture's score is a mean already, and an HMM's is a sum.
        row["test"] = model.score(test.X) / (steps_of(test).sum() if test.X.ndim == 1 else 1)
    return row


def _cross_validated(
    model: Any,
    train: Samples,
    folds: list[Split],
    measure: Callable[[Any, Samples], float],
    repeats: int = 1,
    limit: float = inf,
) -> Row:
    scores: list[float] = []
    for kept, held_out in folds:
        seconds = stopwatch(model.fit, kept.X, kept.y)[0] * (len(folds) + repeats)
        if seconds > limit and not scores:
            raise TooSlow(seconds)
        scores.append(measure(model, held_out))
    error = np.std(scores, ddof=1) / np.sqrt(len(scores))
    return {"cv": np.mean(scores), "cv_error": error, **timings(model, train, repeats)}


def timings(model: Any, train: Samples, repeats: int) -> Row:
    """Train on all the rows and recognise them, several times over."""
    data = (train.X,) if train.y is None else (train.X, train.y)
    fitting = [stopwatch(model.fit, *data)[0] for _ in range(repeats)]
    stopwatch(model.predict, train.X[:1])  # The first prediction prepares the model.
    predicting = [stopwatch(model.predict, train.X)[0] for _ in range(repeats)]
    parts = getattr(model, "models_", [model])
    collapsed = any(np.any(getattr(part, "n_collapsed_", 0)) for part in parts)
    row = _typical("fit_seconds", fitting) | _typical("predict_seconds", predicting)
    return row | {"timings": repeats, "collapsed": collapsed}


def _typical(name: str, values: list[float]) -> Row:
    """The median, and the median distance from it."""
    middle = np.median(values)
    spread = np.median(abs(np.array(values) - middle)) if len(values) > 1 else np.nan
    return {name: middle, f"{name}_spread": spread}


def attempt(setting: Setting, seed: int, score: Callable[[], Row]) -> Row:
    """A row of results. A model that refuses the data gets the reason as its status."""
    row = {**asdict(setting), "seed": seed}
    try:
        # A sweep tries settings that are too large on purpose; their scores show it.
        with warnings.catch_warnings(action="ignore"):
            row |= score()
    except (ValueError, MemoryError) as error:
        return row | {"status": f"failed: {type(error).__name__}: {error}"}
    is_finite = np.isfinite(row["cv" if "cv" in row else "bic"])
    return row | {"status": OK if is_finite else "failed: its score is not finite"}


def score_all(
    settings: Iterable[Setting], seeds: range, score: Callable[[Any], Row]
) -> Iterator[Row]:
    """A row for each setting and seed."""
    for setting in settings:
        for seed in seeds:
            yield attempt(setting, seed, lambda: score(setting.build(seed)))  # noqa: B023


def summary(runs: list[Row]) -> Row:
    """One setting's runs as a row: the mean in cross-validation, or the best sound fit's BIC."""
    row = asdict(Setting.of(runs[0]))
    if "bic" in runs[0]:
        best = min(runs, key=lambda run: (run["collapsed"], round(run["bic"], 6)))
        alike = [run["bic"] for run in runs if run["collapsed"] == best["collapsed"]]
        row |= _typical("bic", alike) | {n: best[n] for n in ("bic", "test", "collapsed", "seed")}
    else:
        row |= {name: np.mean([run[name] for run in runs]) for name in ("cv", "cv_error", "test")}
        if "test_rows" in runs[0]:
            row["test_error"] = np.sqrt(row["test"] * (1 - row["test"]) / runs[0]["test_rows"])
        row |= {"collapsed": runs[0].get("collapsed") is True, "seed": runs[0].get("seed", 0)}
    for name in TIMES:
        row |= _typical(name, [run[name] for run in runs])
        if len(runs) == 1:
            row[f"{name}_spread"] = runs[0].get(f"{name}_spread", np.nan)
    return row | {"seeds": len(runs), "timings": sum(run.get("timings", 1) for run in runs)}


def place(row: Row) -> tuple[Any, ...]:
    """What summaries are sorted by: sound fits first, then the score, and then the simplest.

    A component that collapses onto a few repeated values earns a likelihood that says more about
    the variance floor than about the data.
    """
    score = round(row["bic"], 6) if "bic" in row else -round(row["cv"], 12)
    return row["collapsed"], score, Setting.of(row).complexity


def rank(fits: pd.DataFrame) -> pd.DataFrame:
    """A row for each setting that worked with every seed, best first."""
    runs: dict[Setting, list[Row]] = {}
    for row in fits.to_dict("records"):
        runs.setdefault(Setting.of(row), []).append(row)
    worked = [rows for rows in runs.values() if all(row["status"] == OK for row in rows)]
    if not worked:
        reason = fits.loc[fits["status"] != OK, "status"].iloc[0]
        raise ValueError(f"No model could be fitted; the first one {reason}")
    return pd.DataFrame(sorted(map(summary, worked), key=place))


def near_best(table: pd.DataFrame) -> pd.Series:
    """Which rows of a ranking are within one standard error of the first, or tie with its BIC."""
    best = table.iloc[0]
    if "bic" in table:
        is_near = table["bic"] <= best["bic"] + BIC_TIE
    else:
        is_near = table["cv"] >= best["cv"] - best["cv_error"]
    return is_near & (table["collapsed"] == best["collapsed"])
