"""How fast are the variational models and the multinomial HMM, beside their peers?"""

import logging
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastkernels import vhmm
from fastkernels.hmm.multinomial import MultinomialHMM
from fastkernels.mixture.bayesian import BayesianGaussianMixture

from ..report import Headline, Section, Table, Target, duration, geometric_mean, times
from ..settings import OURS, Row, Settings
from ..speedups import slower
from ..timing import OK, OneThread, close, compare

ORDER = 12
FULL_ONLY = True

MEAN_GOAL, LOWEST_GOAL = 15, 4
MIXTURE, GAUSSIAN = "BayesianGaussianMixture", "VariationalGaussianHMM"
SYMBOLS, COUNTS = "VariationalCategoricalHMM", "MultinomialHMM"
METHODS = ("fit", "score", "predict")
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
        width = f"{self.width} {'symbols' if self.model == SYMBOLS else 'columns'}"
        return " ".join(f"{self.rows:,} {unit}{split}, {width}, {self.size} {self.covariance} {parts}".split())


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
    states = np.cumsum((rng.random(job.rows) < 0.1) * rng.integers(job.size, size=job.rows)) % job.size
    if job.covariance:
        means = rng.normal(0, 4 / job.width**0.5, (job.size, job.width))
        return means[states] + rng.normal(size=(job.rows, job.width))
    shares = rng.dirichlet(np.full(job.width, 0.5), job.size)
    if job.model == COUNTS:
        return rng.multinomial(TRIALS, shares[states])
    draws = np.array([rng.choice(job.width, job.rows, p=row) for row in shares])
    return draws[states, np.arange(job.rows), None]


def _libraries(job: Job) -> dict[str, tuple[type, dict[str, Any]]]:
    """Each library's class, and the settings for a fixed number of iterations from a start."""
    if job.model == MIXTURE:
        from sklearn import mixture

        settings = {
            "covariance_type": job.covariance, "max_iter": job.iterations, "tol": 0,
            "reg_covar": 1e-6, "n_init": 1, "warm_start": True,
        }  # fmt: skip
        peer = mixture.BayesianGaussianMixture
        return {OURS: (BayesianGaussianMixture, settings), "scikit-learn": (peer, settings)}
    import hmmlearn.hmm
    import hmmlearn.vhmm

    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    settings = {"n_iter": job.iterations, "tol": -np.inf, "init_params": "", "implementation": "scaling"}
    own = {GAUSSIAN: {"covariance_type": job.covariance}, SYMBOLS: {"n_features": job.width}}
    settings |= own.get(job.model, {"n_trials": TRIALS})
    if job.model == COUNTS:
        return {OURS: (MultinomialHMM, settings), "hmmlearn": (hmmlearn.hmm.MultinomialHMM, settings)}
    # hmmlearn would run k-means even though the whole start is given, which would flatter us.
    peer = type(job.model, (getattr(hmmlearn.vhmm, job.model),), {"_init": lambda *_: None})
    return {OURS: (getattr(vhmm, job.model), settings), "hmmlearn": (peer, settings)}


def _quietly(call: Callable[..., Any], *arguments: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return call(*arguments)


def calls_of(job: Job, seed: int) -> dict[str, dict[str, Callable[[], Any]]]:
    """For each method, each library's call. All begin from one rough fit."""
    X, libraries = simulate(job, np.random.default_rng(seed)), _libraries(job)
    data = (X,) if job.model == MIXTURE else (X, [job.rows // job.sequences] * job.sequences)
    kind, settings = libraries[OURS]
    once = {"max_iter" if job.model == MIXTURE else "n_iter": 1, "random_state": seed}
    rough = _quietly(kind(job.size, **settings | once).fit, *data)
    start = {n: v for n, v in vars(rough).items() if n[-1] == "_" or n == "n_features"}
    if job.model == GAUSSIAN:
        del start["means_"]  # hmmlearn's is read-only
    answer = "means_" if job.covariance else "emissionprob_"

    def started(kind: type, settings: dict[str, Any]) -> Any:
        model = kind(n_components=job.size, **settings)
        for name, value in start.items():
            setattr(model, name, value)
        return model

    def fitted(kind: type, settings: dict[str, Any]) -> np.ndarray:
        return getattr(_quietly(started(kind, settings).fit, *data), answer)

    calls = {"fit": {name: partial(fitted, *library) for name, library in libraries.items()}}
    for method in METHODS[1:]:
        bound = {name: getattr(started(*library), method) for name, library in libraries.items()}
        calls[method] = {name: partial(call, *data) for name, call in bound.items()}
    return calls  # type: ignore[return-value]


def run(settings: Settings) -> Iterator[Row]:
    budget = settings.pick(quick=0.001, default=0.03, full=0.1)
    for job in JOBS[:: settings.pick(quick=4, default=1, full=1)]:
        if not settings.wants(job.model):
            continue
        for method, calls in calls_of(job, settings.seed).items():
            solvers: dict[str, Any] = dict(calls)
            if job.model == MIXTURE:
                solvers["scikit-learn, one thread"] = OneThread(calls["scikit-learn"])
            for solver, timing in compare(solvers, agree=agree, budget=budget, rounds=2).items():
                cell = {"model": job.model, "method": method, "job": job.words}
                yield {**cell, "iterations": job.iterations, "solver": solver, **timing.row()}


def section(rows: pd.DataFrame) -> Section:
    keys = ["model", "method", "job"]
    peers = rows[rows.solver != OURS].groupby(keys).seconds.min().rename("peer")
    cells = rows[rows.solver == OURS].join(peers, on=keys)
    # A failure of ours, or an answer that differs, counts as 0.
    cells = cells.assign(speedup=(cells.peer / cells.seconds).fillna(0))
    ratios = cells.speedup.set_axis(cells.model + "." + cells.method + ", " + cells.job)
    by_model = {name: part for name, part in ratios.groupby(cells.model.to_numpy(), sort=False)}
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
            f"and at {times(part.min())} in its lowest case."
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
            *(f"No time for {r.solver}, {r.model}.{r.method}: {r.status}." for r in faults.itertuples()),
        ],
    )
