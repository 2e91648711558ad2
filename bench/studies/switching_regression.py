"""How soon does a default fit of a switching regression reach statsmodels' likelihood?"""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import norm

from fastkernels import HMM
from fastkernels.distributions import Normal

from ..report import Headline, Section, Table, Target, duration, geometric_mean, times
from ..settings import OURS, Row, Settings
from ..speedups import slower
from ..timing import OK, Later, compare

ORDER = 57
PEER = "statsmodels"
AS_LIKELY = 0.01


class Series(NamedTuple):
    """The first column of `frame` is regressed on its own lags and on the other columns."""

    name: str
    frame: pd.DataFrame
    n_states: int
    lags: int
    variance_switches: bool = True

    def regression(self) -> tuple[np.ndarray, np.ndarray]:
        y = self.frame.iloc[:, 0]
        earlier = [y.shift(lag) for lag in range(1, self.lags + 1)]
        regressors = pd.concat([*earlier, self.frame.iloc[:, 1:]], axis=1)
        return y.to_numpy()[self.lags :], regressors.to_numpy()[self.lags :]


def simulated(n_steps: int, n_states: int, n_covariates: int, rng: np.random.Generator) -> Series:
    names = [f"x{j}" for j in range(n_covariates)]
    slopes = [rng.uniform(-0.5, 0.9, (n_states, 1)), rng.normal(size=(n_states, n_covariates))]
    normal = Normal(
        "spherical", 1, names, means=rng.normal(size=(n_states, 1)),
        coefficients=np.hstack(slopes)[:, None], covariances=rng.uniform(0.3, 2, n_states),
    )  # fmt: skip
    truth = HMM(n_states, {"y": normal})
    truth.startprob_ = np.full(n_states, 1 / n_states)
    truth.transmat_ = 0.94 * np.eye(n_states) + 0.06 / n_states
    covariates = pd.DataFrame(rng.normal(size=(n_steps, n_covariates)), columns=names)
    frame = truth.sample(n_steps, rng, covariates=covariates)[0][["y", *names]]
    return Series(f"simulated, {n_steps:,} steps", frame, n_states, 1)


def _series(settings: Settings) -> Iterator[Series]:
    from statsmodels.datasets import macrodata

    us, rng = macrodata.load_pandas().data, np.random.default_rng(settings.seed)
    growth = 100 * np.log(us[["realcons", "realdpi"]]).diff().dropna()
    real = [
        Series("US bill rate", us[["tbilrate"]], 2, 1),
        Series("US bill rate, one variance", us[["tbilrate"]], 2, 1, variance_switches=False),
        Series("US inflation on unemployment", us[["infl", "unemp"]], 2, 2),
        Series("US consumption on income", growth, 2, 0),
    ]
    yield from real[: settings.pick(quick=1, default=2, full=4)]
    sizes = [(500, 2, 1), (2_000, 3, 2), (20_000, 2, 3)]
    for size in sizes[: settings.pick(quick=0, default=1, full=3)]:
        yield simulated(*size, rng)


def log_likelihood(series: Series, model: HMM) -> float:
    """Of our fit, by a plain forward recursion that shares no code with it."""
    (y, regressors), normal = series.regression(), model.emissions_
    means = normal.means[:, 0] + regressors @ normal.coefficients[:, 0].T
    densities = norm.pdf(y[:, None], means, np.sqrt(normal.covariances.ravel()))
    belief, total = model.startprob_ @ np.linalg.matrix_power(model.transmat_, series.lags), 0.0
    for density in densities:
        total += np.log(evidence := belief @ density)
        belief = belief * density / evidence @ model.transmat_
    return float(total)


def _ours(series: Series) -> Later:
    kind = "full" if series.variance_switches else "tied"
    normal = Normal(kind, series.lags, series.frame.columns[1:].tolist())
    model = HMM(series.n_states, normal, random_state=0).fit(series.frame)
    return Later(partial(log_likelihood, series, model))


def _theirs(series: Series, y: np.ndarray, regressors: np.ndarray) -> float:
    from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

    switches = series.variance_switches
    model = MarkovRegression(y, series.n_states, exog=regressors, switching_variance=switches)
    return float(model.fit(cov_type="none").llf)  # without standard errors, as ours is


def is_as_likely(theirs: float, ours: float) -> bool:
    return ours >= theirs - AS_LIKELY


def run(settings: Settings) -> Iterator[Row]:
    for series in _series(settings):
        theirs = partial(_theirs, series, *series.regression())
        with warnings.catch_warnings(action="ignore"):
            timings = compare(
                {PEER: theirs, OURS: partial(_ours, series)},
                agree=is_as_likely,
                budget=settings.pick(quick=0.002, default=0.05, full=0.3),
                nothing_to_compile=[PEER] * (len(series.frame) > 1000),
            )
        for solver, timing in timings.items():
            case = {"series": series.name, "states": series.n_states, "solver": solver}
            yield case | timing.row() | {"log_likelihood": timing.answer}


def section(rows: pd.DataFrame) -> Section:
    ours, theirs = (rows[rows.solver == name].set_index("series") for name in (OURS, PEER))
    ratios = (theirs.seconds / ours.seconds).mask(ours.status != OK, 0)
    leads = ours.log_likelihood - theirs.log_likelihood
    columns = {"States": ours.states, OURS: ours.seconds, PEER: theirs.seconds}
    frame = pd.DataFrame(columns | {"Speed-up": ratios, "Our lead": leads})
    mean = geometric_mean(ratios[ratios > 0])
    return Section(
        "Switching regressions",
        findings=[
            f"With default settings on {len(ratios)} series, our fit is as likely as that of "
            f"statsmodels' MarkovRegression on {(leads >= -AS_LIKELY).sum()}, and comes "
            f"{times(mean)} sooner (geometric mean), at least {times(ratios.min())}."
        ],
        blocks=[
            Table(
                "switching-regression",
                "Default fits, and our lead in log-likelihood. We estimate the first state's "
                "probabilities, where statsmodels takes the stationary ones; that alone is worth "
                "up to about 1.",
                frame.reset_index(names="Series"),
                {OURS: duration, PEER: duration, "Speed-up": times, "Our lead": "{:.2f}".format},
            )
        ],
        targets=[
            Target("A switching regression against statsmodels, as a geometric mean", mean, 30),
            Target("A switching regression against statsmodels, at its lowest", ratios.min(), 30),
        ],
        headlines=[Headline("Switching regressions", PEER, ratios)],
        losses=slower(ratios, "switching regressions"),
    )
