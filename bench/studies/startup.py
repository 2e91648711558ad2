"""What does a first call cost, with an empty compile cache and with a warm one?"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from ..report import Section, Table, Target, duration, times
from ..settings import OURS, Row, Settings
from ..timing import SolverFailure, compare

ORDER = 79

COLD, WARM = "empty cache", "warm cache"
TIME_LIMIT = 180

SAMPLES = """
import numpy as np
import fastkernels as fk
rng = np.random.default_rng(0)
X, y, counts = rng.normal(size=(300, 4)), np.arange(300) % 3, rng.poisson(2, (300, 1))
sequences, gappy = np.split(X, 6), np.where(rng.random(X.shape) < 0.05, np.nan, X)
"""
TRACKS = """
import pandas as pd
from fastkernels.distributions import Categorical, Gamma, Normal, VonMises
from fastkernels.hmm import Logistic
columns = {"step": np.exp(X[:, 0]), "angle": gappy[:, 1], "light": X[:, 2], "place": y}
tracks = pd.DataFrame(columns).assign(animal=np.arange(300) // 100)
"""
SUPERVISED = "GMMClassifier RBFClassifier RBFRegressor MLPClassifier MLPRegressor Perceptron"
FIRST_CALLS = {
    "GaussianMixture": "fk.GaussianMixture(3).fit(X).predict(X)",
    "GaussianMixture VVE": "fk.GaussianMixture(3, covariance_type='VVE').fit(X).predict(X)",
    "BayesianGaussianMixture": "fk.BayesianGaussianMixture(n_components=3).fit(X).predict(X)",
    **{name: f"fk.{name}().fit(X, y).predict(X)" for name in SUPERVISED.split()},
    "CategoricalHMM": "fk.CategoricalHMM(3).fit(counts).predict(counts)",
    "MultinomialHMM": "c = rng.poisson(2, X.shape); fk.MultinomialHMM(3).fit(c).predict(c)",
    "PoissonHMM": "fk.PoissonHMM(3).fit(counts).predict(counts)",
    "GaussianHMM": "fk.GaussianHMM(3).fit(X).predict(X)",
    "GaussianHMM with gaps": "fk.GaussianHMM(3).fit(gappy).predict(gappy)",
    "GMMHMM": "fk.GMMHMM(3, n_mix=2).fit(X).predict(X)",
    "VariationalGaussianHMM with gaps": (
        "fk.vhmm.VariationalGaussianHMM(3).fit(gappy).predict(gappy)"
    ),
    "HMMClassifier": "fk.HMMClassifier(fk.GaussianHMM(3)).fit(sequences, y[:6]).predict(sequences)",
    "HMM with lags": "fk.HMM(2, fk.distributions.Normal(lags=1)).fit(X).predict(X)",
    "HMM with dwell times": (
        "fk.HMM(2, fk.distributions.Normal(), fk.hmm.Durations()).fit(X).predict(X)"
    ),
    "HMM of numbers and labels": TRACKS
    + "fk.HMM(2, {'light': Normal(), 'place': Categorical()}).fit(tracks).predict(tracks)",
    "HMM of tracks with its summary": TRACKS
    + "model = fk.HMM(2, {'step': Gamma(), 'angle': VonMises()}, Logistic(['light']))\n"
    + "model.fit(tracks, groups='animal').summary()",
}
VOWEL_SCRIPT = """
import numpy as np
from {module} import GaussianMixture
X = np.load({path!r})
GaussianMixture(10, random_state=0).fit(X).predict(X)
"""


def _run_script(script: str, **environment: str) -> None:
    command = [sys.executable, "-c", script]
    ended = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=TIME_LIMIT
    )
    if ended.returncode:
        reason = ended.stderr.strip().rpartition("\n")[2] or f"exit code {ended.returncode}"
        raise SolverFailure(f"failed: {reason}")


def _first_call(model: str) -> Row:
    with tempfile.TemporaryDirectory() as cache:
        call = partial(_run_script, SAMPLES + FIRST_CALLS[model], NUMBA_CACHE_DIR=cache)
        return compare({OURS: call}, agree=None, budget=0, nothing_to_compile=[OURS])[OURS].row()


def _warm_scripts(rounds: int) -> Iterator[Row]:
    from fastkernels.datasets import load_vowels

    with tempfile.TemporaryDirectory() as folder:
        np.save(path := os.path.join(folder, "vowels.npy"), load_vowels().X_train)
        calls = {
            solver: partial(_run_script, VOWEL_SCRIPT.format(module=module, path=path))
            for solver, module in ((OURS, "fastkernels"), ("scikit-learn", "sklearn.mixture"))
        }
        # A budget of about a script for each round keeps every turn to one run.
        for solver, timing in compare(
            calls, agree=None, budget=1.5 * rounds, rounds=rounds
        ).items():
            yield {"work": "vowel script", "cache": WARM, "solver": solver, **timing.row()}


def run(settings: Settings) -> Iterator[Row]:
    if settings.wants("warm"):
        yield from _warm_scripts(settings.pick(quick=1, default=2, full=3))
    some = [] if settings.scale == "quick" else ["GaussianMixture"]
    for model in FIRST_CALLS if settings.full or settings.cells else some:
        if settings.wants(f"cold {model}"):
            yield {"work": model, "cache": COLD, "solver": OURS, **_first_call(model)}


def section(rows: pd.DataFrame) -> Section:
    cold = rows[rows.cache == COLD].dropna(subset="seconds").sort_values("seconds")
    warm = rows[rows.cache == WARM].set_index("solver").seconds.reindex([OURS, "scikit-learn"])
    ratio = warm[OURS] / warm["scikit-learn"]
    findings, losses = [], []
    if not cold.empty:
        findings.append(
            f"With an empty compile cache, a first fit and prediction take up to "
            f"{duration(cold.seconds.iloc[-1])} ({cold.work.iloc[-1]}; {len(cold)} of "
            f"{len(FIRST_CALLS)} models tried)."
        )
        losses.append(
            f"The first call of a model compiles, for up to {duration(cold.seconds.iloc[-1])}; "
            "after that, kernels load from a cache."
        )
    if ratio > 1:
        losses.append(
            f"A script that makes one small fit takes {times(ratio)} as long as on scikit-learn, "
            "imports included."
        )
    if warm.notna().all():
        findings.append(
            f"With a warm cache, a script that imports, fits the vowels and predicts takes "
            f"{duration(warm[OURS])}, which is {times(ratio)} as long as on scikit-learn."
        )
    names = {
        "work": "Script",
        "cache": "Cache",
        "solver": "Library",
        "seconds": "Time",
        "status": "Status",
    }
    return Section(
        "Start-up",
        findings,
        losses=losses,
        targets=[
            Target(
                "Slowest first fit and prediction with an empty compile cache",
                cold.seconds.max(),
                15,
                duration,
                at_most=True,
            ),
            Target(
                "A short script with a warm cache, against scikit-learn", ratio, 1.5, at_most=True
            ),
        ],
        blocks=[
            Table(
                "startup",
                "Each time is of a whole Python process, imports included.",
                rows[list(names)].rename(columns=names),
                {"Time": duration},
            )
        ],
    )
