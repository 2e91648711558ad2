"""What does an HMM cost with other distributions than Gaussians, and through the general class?"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone

from fastkernels import HMM, GaussianHMM, distributions
from fastkernels.kernels import forward, viterbi

from ..report import Section, Table, Target, duration, times
from ..settings import Row, Settings
from ..timing import OK, compare

ORDER = 74

BASELINE, NORMAL, MIXED = "GaussianHMM", "Normal", "mixed columns"
STAY, N_TRIALS, N_ITERATIONS = 0.95, 20, 20
OTHERS = "Other distributions against GaussianHMM, for each column"
PLAIN_FIT = f"fit of {N_ITERATIONS} iterations"


class Family(NamedTuple):
    blank: Callable[[], distributions.Distribution]
    truth: Callable[[np.ndarray], Any]  # SciPy's distribution, at levels 0, 1, ... of the states


def _symbols(levels: np.ndarray) -> Any:
    """Their states lie about two deviations apart, as the other families' do."""
    n_states = levels.max() + 1
    return stats.binom(n_states**2, (levels + 0.5) / n_states)


FAMILIES = {
    NORMAL: Family(partial(distributions.Normal, "diag"), lambda k: stats.norm(2.0 * k)),
    "StudentT": Family(distributions.StudentT, lambda k: stats.t(4, 2.5 * k)),
    "Gamma": Family(distributions.Gamma, lambda k: stats.gamma(4, scale=3.0**k)),
    "VonMises": Family(distributions.VonMises, lambda k: stats.vonmises(4, 1.2 * k - 3)),
    "Poisson": Family(distributions.Poisson, lambda k: stats.poisson((k + 1.5) ** 2)),
    "NegativeBinomial": Family(
        distributions.NegativeBinomial, lambda k: stats.nbinom(5, 1 / (1 + 3.0**k))
    ),
    "Categorical": Family(distributions.Categorical, _symbols),
}
MIX = ("Gamma", "VonMises", NORMAL, "Categorical")


def _log_densities(truth: Any, x: np.ndarray) -> np.ndarray:
    return getattr(truth, "logpmf" if hasattr(truth.dist, "logpmf") else "logpdf")(x[:, None])


def _independent(
    names: tuple[str, ...], states: np.ndarray, n_states: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A column from each family, and the steps × states log-likelihoods under the truth."""
    X, logs = [], np.zeros((len(states), n_states))
    for name in names:
        X.append(FAMILIES[name].truth(states).rvs(len(states), random_state=rng))
        logs += _log_densities(FAMILIES[name].truth(np.arange(n_states)), X[-1])
    return np.column_stack(X), logs


def _problems(
    states: np.ndarray, n_states: int, n_columns: int, rng: np.random.Generator
) -> Iterator[tuple[str, Any, np.ndarray, np.ndarray]]:
    """Each contender's name, model and data, and the true log-likelihoods."""
    general = partial(HMM, n_states, random_state=0)
    for name, family in FAMILIES.items():
        if name != "Categorical" or n_columns == 1:
            data = _independent((name,) * n_columns, states, n_states, rng)
            if name == NORMAL:
                yield BASELINE, GaussianHMM(n_states, "diag", random_state=0), *data
            yield name, general(family.blank()), *data
    if n_columns == len(MIX):
        mixed = distributions.Joint({j: FAMILIES[name].blank() for j, name in enumerate(MIX)})
        yield MIXED, general(mixed), *_independent(MIX, states, n_states, rng)
        shares = rng.dirichlet(np.full(n_columns, 2), n_states)
        X = rng.multinomial(N_TRIALS, shares[states])
        logs = stats.multinomial.logpmf(X[:, None], N_TRIALS, shares)
        yield "Multinomial", general(distributions.Multinomial()), X, logs


def is_right(model: Any, X: np.ndarray, transmat: np.ndarray, logs: np.ndarray) -> bool:
    """Whether a fit is about as likely as the truth, and divides the steps as the truth does."""
    n_states = len(transmat)
    truth = np.full(n_states, -np.log(n_states)), np.log(transmat), logs
    gain = model.score(X) - forward(*truth)[0]
    n_parameters = n_states * (n_states + (1 + n_states**2) * X.shape[1])
    agreement = pd.crosstab(model.predict(X), viterbi(*truth)[1]).max().sum() / len(X)
    return bool(-1 < gain < n_parameters + 10 and agreement > 0.8)


def _method(model: Any, name: str) -> Callable:
    if name == PLAIN_FIT:
        return clone(model).set_params(n_init=1, n_iter=N_ITERATIONS, tol=-np.inf).fit
    return getattr(model, name)


def run(settings: Settings) -> Iterator[Row]:
    short, long = 500, settings.pick(quick=0, default=10_000, full=200_000)
    cells = settings.pick(
        quick=[(short, 2, 4)],
        default=[(short, 3, 1), (short, 3, 4), (long, 3, 1)],
        full=[(steps, n, d) for steps in (short, long) for n, d in ((2, 1), (4, 1), (3, 4))],
    )
    budget, rounds = settings.pick(quick=(0.001, 1), default=(0.006, 2), full=(0.03, 3))
    for n_steps, n_states, n_columns in cells:
        rng = np.random.default_rng(settings.seed)
        transmat = np.where(np.eye(n_states), STAY, (1 - STAY) / (n_states - 1))
        moves = (rng.random(n_steps) > STAY) * rng.integers(1, n_states, n_steps)
        states = moves.cumsum() % n_states
        problems = list(_problems(states, n_states, n_columns, rng))
        wrong = {name for name, m, X, logs in problems if not is_right(m.fit(X), X, transmat, logs)}
        cell = {"steps": n_steps, "states": n_states, "columns": n_columns}
        for method in ("fit", "score", "predict", *[PLAIN_FIT] * settings.full):
            calls = {name: partial(_method(model, method), X) for name, model, X, _ in problems}
            for name, timing in compare(calls, agree=None, budget=budget, rounds=rounds).items():
                if name in wrong and timing.status == OK:
                    timing.status = "the fit differs from the truth"
                yield {**cell, "method": method, "solver": name, **timing.row()}


def section(rows: pd.DataFrame) -> Section:
    cell = ["steps", "states", "columns", "method"]
    seconds = rows.pivot(index=cell, columns="solver", values="seconds")[rows.solver.unique()]
    ratios = seconds.drop(columns=BASELINE).div(seconds[BASELINE], axis=0)
    timed = rows.join(seconds[BASELINE].rename("baseline"), on=cell).query("solver != @BASELINE")
    ratio, is_normal = timed.seconds / timed.baseline, timed.solver == NORMAL
    normal, by_column = ratio[is_normal], (ratio / timed["columns"])[~is_normal]
    is_searched = timed.method[~is_normal] == "fit"
    others = {"default fit": by_column[is_searched], "other calls": by_column[~is_searched]}
    table = seconds[[BASELINE]].join(ratios).reset_index()
    table.columns = [*map(str.capitalize, cell), BASELINE, *ratios]
    return Section(
        "Other distributions",
        findings=[
            f"Gaussian emissions take {times(normal.min())} to {times(normal.max())} as long "
            "through HMM as through GaussianHMM, and other distributions up to "
            f"{times(ratio.max())}, or {times(by_column.max())} for each column."
        ],
        targets=[
            Target("HMM against GaussianHMM, geometric mean", stats.gmean(normal), 1, at_most=True),
            *(
                Target(f"{OTHERS}: {name}", own.max(skipna=False), 3, at_most=True)
                for name, own in others.items()
            ),
        ],
        blocks=[
            Table(
                "distributions",
                "Time as a multiple of GaussianHMM's on as many columns. "
                "A default fit includes its search, whose length depends on the data.",
                table,
                {BASELINE: duration} | dict.fromkeys(ratios, times),
            )
        ],
    )
