"""How fast are the variational models and the multinomial HMM, beside their peers?"""

import logging
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastkernels import BayesianGaussianMixture, MultinomialHMM, vhmm

from ..report import Headline, Section, Table, Target, duration, geometric_mean, times
from ..settings import OURS, Row, Settings
from ..speedups import slower
from ..timing import OK, OneThread, close, compare

ORDER = 12
FULL_ONLY = True

MEAN_GOAL, LOWEST_GOAL = 15, 4
MIXTURE, GAUSSIAN = "BayesianGaussianMixture", "VariationalGaussianHMM"
SYMBOLS, COUNTS = "VariationalCategoricalHMM", "MultinomialHMM"
agree = close(1e-6)


class Job(NamedTuple):
    model: str
    rows: int
    width: int  # columns, or symbols
    size: int  # components or states
    iterations: int
    covariance: str = ""
    sequences: int = 1

    @property
    def words(self) -> str:
        unit, parts = ("rows", "components") if self.model == MIXTURE else ("steps", "states")
        split = f" in {self.sequences} sequences" * (self.sequences > 1)
        width = f"{self.width} {'symbol' if self.model == SYMBOLS else 'column'}"
        size = " ".join(filter(None, [str(self.size), self.covariance, parts]))
        return f"{self.rows:,} {unit}{split}, {width}{'s' * (self.width > 1)}, {size}"


# For each model, two small jobs and two large ones.
JOBS = (
    Job(MIXTURE, 150, 4, 3, 30, "full"),
    Job(MIXTURE, 1000, 2, 10, 30, "spherical"),
    Job(MIXTURE, 20_000, 16, 8, 8, "full"),
    Job(MIXTURE, 50_000, 13, 16, 8, "diag"),
    Job(GAUSSIAN, 200, 1, 2, 30, "diag"),
    Job(GAUSSIAN, 1000, 3, 5, 30, "tied", 10),
    Job(GAUSSIAN, 10_000, 13, 8, 5, "full", 100),
    Job(GAUSSIAN, 100_000, 2, 4, 5, "diag"),
    Job(SYMBOLS, 300, 6, 2, 30),
    Job(SYMBOLS, 2000, 20, 6, 30, sequences=40),
    Job(SYMBOLS, 30_000, 2000, 12, 8, sequences=1000),
    Job(SYMBOLS, 300_000, 4, 4, 8),
    Job(COUNTS, 200, 4, 2, 30),
    Job(COUNTS, 1000, 10, 4, 20, sequences=10),
    Job(COUNTS, 2000, 400, 5, 4, sequences=20),
    Job(COUNTS, 50_000, 6, 4, 4),
)
TRIALS = 20  # in each row of counts


def simulate(job: Job, rng: np.random.Generator) -> np.ndarray:
    """Rows from a sticky chain. Symbols and counts are skewed."""
    states = (
        np.cumsum((rng.random(job.rows) < 0.1) * rng.integers(job.size, size=job.rows)) % job.size
    )
    if job.covariance:
        means = rng.normal(0, 4 / job.width**0.5, (job.size, job.width))
        return means[states] + rng.normal(size=(job.rows, job.width))
    shares = rng.dirichlet(np.full(job.width, 0.5), job.size)
    if job.model == COUNTS:
        return rng.multinomial(TRIALS, shares[states])
    draws = np.array([rng.choice(job.width, job.rows, p=row) for row in shares])
    return draws[states, np.arange(job.rows), None]


def _settings(job: Job) -> dict[str, Any]:
    """For a fixed number of iterations from a given start, in either library."""
    if job.model == MIXTURE:
        return {
            "covariance_type": job.covariance, "max_iter": job.iterations, "tol": 0,
            "reg_covar": 1e-6, "n_init": 1, "warm_start": True,
        }  # fmt: skip
    own: dict[str, dict[str, Any]] = {
        GAUSSIAN: {"covariance_type": job.covariance},
        SYMBOLS: {"n_features": job.width},
        COUNTS: {"n_trials": TRIALS},
    }
    limits = {"n_iter": job.iterations, "tol": -np.inf}
    return own[job.model] | limits | {"init_params": "", "implementation": "scaling"}


def _classes(model: str) -> dict[str, Any]:
    import hmmlearn.hmm
    import hmmlearn.vhmm
    import sklearn.mixture

    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    if model == MIXTURE:
        return {OURS: BayesianGaussianMixture, "scikit-learn": getattr(sklearn.mixture, model)}
    if model == COUNTS:
        return {OURS: MultinomialHMM, "hmmlearn": getattr(hmmlearn.hmm, model)}
    # hmmlearn would run k-means even though the whole start is given, which would flatter us.
    peer = type(model, (getattr(hmmlearn.vhmm, model),), {"_init": lambda *_: None})
    return {OURS: getattr(vhmm, model), "hmmlearn": peer}


def _fitted(started: Any, data: tuple, attribute: str) -> np.ndarray:
    """Of a shallow copy. Neither library's fit writes into the arrays that it starts from."""
    model = object.__new__(type(started))
    model.__dict__.update(vars(started))
    return getattr(model.fit(*data), attribute)


def calls_of(job: Job, seed: int) -> dict[str, dict[str, Any]]:
    """For each method, each library's call. All begin from one rough fit."""
    X, classes = simulate(job, np.random.default_rng(seed)), _classes(job.model)
    data = (X, [job.rows // job.sequences] * job.sequences) if job.sequences > 1 else (X,)
    settings, limit = _settings(job), "max_iter" if job.model == MIXTURE else "n_iter"
    rough = classes[OURS](job.size, **settings | {limit: 1}, random_state=seed).fit(*data)
    start = {n: v for n, v in vars(rough).items() if n[-1] == "_" or n == "n_features"}
    if job.model == GAUSSIAN:
        del start["means_"]  # hmmlearn's is read-only
    calls: dict[str, dict[str, Any]] = {"fit": {}, "score": {}, "predict": {}}
    for library, kind in classes.items():
        model = kind(n_components=job.size, **settings)
        for name, value in start.items():
            setattr(model, name, value)
        answer = "means_" if job.covariance else "emissionprob_"
        calls["fit"][library] = partial(_fitted, model, data, answer)
        calls["score"][library] = partial(model.score, *data)
        calls["predict"][library] = partial(model.predict, *data)
    return calls


def _race(job: Job, seed: int, budget: float) -> Iterator[Row]:
    for method, calls in calls_of(job, seed).items():
        if job.model == MIXTURE:
            calls["scikit-learn, one thread"] = OneThread(calls["scikit-learn"])
        cell = {"model": job.model, "method": method, "job": job.words}
        for solver, timing in compare(calls, agree=agree, budget=budget, rounds=2).items():
            yield {**cell, "iterations": job.iterations, "solver": solver, **timing.row()}


def run(settings: Settings) -> Iterator[Row]:
    budget = settings.pick(quick=0.001, default=0.03, full=0.1)
    for job in JOBS[:: settings.pick(quick=4, default=1, full=1)]:
        if settings.wants(job.model):
            with warnings.catch_warnings(action="ignore"):  # no fit is given time to converge
                rows = list(_race(job, settings.seed, budget))
            yield from rows


def section(rows: pd.DataFrame) -> Section:
    keys = ["model", "method", "job"]
    peers = rows[rows.solver != OURS].groupby(keys).seconds.min().rename("peer")
    cells = rows[rows.solver == OURS].join(peers, on=keys)
    # A failure of ours, or an answer that differs, counts as 0.
    cells = cells.assign(speedup=(cells.peer / cells.seconds).fillna(0))
    ratios = cells.speedup.set_axis(cells.model + "." + cells.method + ", " + cells.job)
    by_model = {name: ratios[(cells.model == name).to_numpy()] for name in cells.model.unique()}
    targets = []
    for name, part in by_model.items():
        targets.append(Target(f"{name}, mean over its peer", geometric_mean(part), MEAN_GOAL))
        targets.append(Target(f"{name}, lowest case over its peer", part.min(), LOWEST_GOAL))
    names = {"model": "Model", "method": "Call", "job": "Data", "seconds": OURS}
    names |= {"peer": "Its peer", "speedup": "Speed-up"}
    table = cells[list(names)].rename(columns=names)
    formats = {OURS: duration, "Its peer": duration, "Speed-up": times}
    faults = rows[rows.status != OK]
    return Section(
        "Variational models and counts",
        findings=[
            f"{name} runs at {times(geometric_mean(part))} the speed of its peer (geometric mean), "
            f"and at {times(part.min())} in its lowest case. Its fits alone average "
            f"{times(geometric_mean(part.filter(like='.fit,')))}."
            for name, part in by_model.items()
        ],
        targets=targets,
        headlines=[Headline("Variational models and counts", "scikit-learn and hmmlearn", ratios)],
        losses=slower(ratios, "variational and multinomial cases"),
        blocks=[
            "The data are simulated. Each fit makes a fixed number of iterations from the same "
            "start, and every answer must agree to 1e-6. scikit-learn counts at the faster of one "
            "thread and all. hmmlearn is in its scaling mode, and is spared the k-means that its "
            "variational Gaussian model runs even when the whole start is given.",
            Table("drop-ins", "Every case.", table, formats),
            *(
                f"No time for {r.solver}, {r.model}.{r.method}: {r.status}."
                for r in faults.itertuples()
            ),
        ],
    )
