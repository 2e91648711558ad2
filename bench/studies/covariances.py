"""How fast are mclust's fourteen structures beside mclust, and PPCA beside full covariances?"""

import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

from fastkernels import GaussianMixture
from fastkernels.gaussians.structures import MCLUST_CODES, structure_named

from ..report import Headline, Section, Table, Target, duration, geometric_mean, times
from ..settings import OURS, Row, Settings
from ..speedups import slower
from ..timing import OK, Difference, Later, Local, SolverFailure, Timing, compare
from ..workloads.problems import Data
from ._right_fit_libraries import Mclust

ORDER = 55
FULL_ONLY = True
ITERATIONS = 30
SAME_START, DEFAULTS, LOW_RANK = "same start", "defaults", "low rank"
ABSENT = "not installed"
WIDE_COLUMNS, RANK = 200, 10
_RESPONSIBILITIES = (
    "z <- exp(X %*% t(X[1:{k}, ]) - rep(rowSums(X[1:{k}, ]^2) / 2, each = nrow(X))); "
    'z <- z / rowSums(z); cat("ready\\n")'
)
_COUNT_ITERATIONS = 'cat(abs(attr(fit, "info")[[1]]), "\\n")'


class Answer(NamedTuple):
    """A fit, as SciPy judges it."""

    log_likelihood: float  # for each row
    covariances: np.ndarray


def answer(X: np.ndarray, weights: np.ndarray, means: np.ndarray, matrices: np.ndarray) -> Answer:
    logs = [
        multivariate_normal(*gaussian).logpdf(X) for gaussian in zip(means, matrices, strict=True)
    ]
    return Answer(float(logsumexp(logs, axis=0, b=weights[:, None]).mean()), matrices)


def agree(code: str, ours: Answer, theirs: Answer) -> bool:
    """In EVE and VVE the libraries' inner iterations differ, and so do their paths."""
    if code not in ("EVE", "VVE"):
        return np.allclose(ours.covariances, theirs.covariances, rtol=0, atol=1e-3)
    products = ours.covariances @ ours.covariances[0]
    volumes = np.linalg.slogdet(ours.covariances)[1]
    has_form = np.allclose(products, products.mT) and (code == "VVE" or np.ptp(volumes) < 1e-6)
    return has_form and ours.log_likelihood > theirs.log_likelihood - 0.02


@dataclass
class InR:
    """A call that R times itself."""

    session: Mclust
    X: np.ndarray
    count: int
    call: str

    def _numbers(self) -> np.ndarray:
        return np.array(self.session._ask(f"answer({self.call})").split(), float)

    def __post_init__(self) -> None:
        self._warm_up = self._numbers()

    def first(self) -> tuple[float, Answer]:
        (seconds, *fitted), k, d = self._warm_up, self.count, self.X.shape[1]
        if not fitted:
            raise SolverFailure("mclust found no fit")
        weights, means, matrices = np.split(fitted, [k, k + k * d])
        return seconds, answer(self.X, weights, means.reshape(k, d), matrices.reshape(k, d, d))

    def sample(self, calls: int) -> float:
        return float(np.median([self._numbers()[0] for _ in range(calls)]))


def _ours(X: np.ndarray, count: int, code: str, **settings: Any) -> Local:
    def fit() -> Later:
        model = GaussianMixture(count, covariance_type=code, random_state=0, **settings).fit(X)
        return Later(lambda: answer(X, model.weights_, *model.components()[:2]))

    return Local(fit)


def _from_first_rows(X: np.ndarray, count: int, code: str, n_iter: int) -> Local:
    """Plain EM from unit spheres."""
    structure, d = structure_named(code), X.shape[1]
    spheres = np.resize(structure.of_variances(np.ones(d)), structure.public_shape(count, d))
    start = {"weights_init": np.full(count, 1 / count), "means_init": X[:count]}
    return _ours(X, count, code, **start, precisions_init=spheres, tol=0, max_iter=n_iter)


def _clusters(n: int, d: int, count: int, rank: int, rng: np.random.Generator) -> np.ndarray:
    """In standard units. The first rows come from each in turn."""
    X = rng.normal(size=(n, d))
    for k in range(count):
        latents = rng.normal(size=(len(X[k::count]), rank))
        X[k::count] += latents @ rng.normal(size=(rank, d)) + 2 * rng.normal(size=d)
    return scale(X)


def _tables(settings: Settings) -> Iterator[tuple[str, np.ndarray, int]]:
    X, rng = scale(load_wine().data), np.random.default_rng(settings.seed)
    yield "wine, 178 rows × 13 columns", X[np.arange(len(X)) * 67 % len(X)], 3
    sizes = [(300, 2, 3), (2_000, 6, 4), (20_000, 8, 5), (2_000, 24, 3)]
    for n, d, count in settings.pick(quick=[], default=sizes, full=sizes):
        yield f"{n:,} rows × {d} columns", _clusters(n, d, count, 2, rng), count


def _rows(part: str, table: str, n: int, code: str, timings: dict[str, Timing]) -> Iterator[Row]:
    for solver, timing in timings.items():
        score = timing.answer.log_likelihood if timing.answer else np.nan
        case = {"part": part, "table": table, "rows": n, "covariance": code, "solver": solver}
        yield case | timing.row() | {"log_likelihood": score}


def _against_mclust(settings: Settings, session: Mclust) -> Iterator[Row]:
    if not session.is_installed():
        yield from _rows(SAME_START, "any", 0, "any", {"mclust": Timing(status=ABSENT)})
        return
    effort: dict[str, Any] = {"budget": 0.015, "rounds": 3, "nothing_to_compile": ["mclust"]}
    control = f"emControl(tol = c(0, sqrt(.Machine$double.eps)), itmax = c({ITERATIONS}, 1e9))"
    for table, X, count in _tables(settings):
        session.prepare(Data(X))
        session._ask(_RESPONSIBILITIES.format(k=count))
        for code in MCLUST_CODES[:: settings.pick(quick=7, default=1, full=1)]:
            theirs = InR(session, X, count, f"me{code}(X, z, control = {control})")
            # mclust stops early if its likelihood repeats exactly, and then so must we.
            n_iter = int(session._ask(_COUNT_ITERATIONS))
            solvers: dict[str, Any] = {
                OURS: _from_first_rows(X, count, code, n_iter),
                "mclust": theirs,
            }
            timings = compare(solvers, agree=partial(agree, code), **effort)
            yield from _rows(SAME_START, table, len(X), code, timings)

    X = load_wine().data
    session.prepare(Data(X))
    for code in settings.pick(quick=("VEI",), default=MCLUST_CODES, full=MCLUST_CODES):
        theirs = InR(session, X, 3, f'Mclust(X, 3, "{code}", verbose = FALSE)')
        timings = compare({OURS: _ours(X, 3, code), "mclust": theirs}, agree=None, **effort)
        yield from _rows(DEFAULTS, "wine", len(X), code, timings)


def _low_rank(settings: Settings) -> Iterator[Row]:
    """An iteration is the difference between a long fit and a short one."""
    rng = np.random.default_rng(settings.seed)
    sizes = [(5_000, 4), (1_000, 2), (20_000, 8)]
    for n, count in settings.pick(quick=[(900, 2)], default=sizes[:1], full=sizes):
        X = _clusters(n, WIDE_COLUMNS, count, RANK, rng)
        extra = 8 + settings.full * 60_000 // n  # enough to stand out from the start's noise
        fit = partial(
            _ours,
            X,
            count,
            rank=RANK,
            tol=0,
            means_init=[X[k::count].mean(0) for k in range(count)],
        )
        solvers = {
            code: Difference(fit(code, max_iter=2 + extra), fit(code, max_iter=2))
            for code in ("full", "ppca", "factor")[: 2 + settings.full]
        }
        rounds, check = 3 if settings.full else 1, partial(fits_as_well, n)
        timings = compare(solvers, agree=check, budget=0, rounds=rounds, every_round_under=np.inf)
        for code, timing in timings.items():
            timing.samples = [solvers[code].less_the_short[t] / extra for t in timing.samples]
            yield from _rows(LOW_RANK, f"{n:,} rows, {count} components", n, code, {OURS: timing})


def fits_as_well(n_rows: int, full: Answer, low_rank: Answer) -> bool:
    """By Akaike's criterion, on data that does have the low rank."""
    count, d, _ = full.covariances.shape
    spared = count * ((d - RANK) * (d - RANK + 1) / 2 - d)
    return (full.log_likelihood - low_rank.log_likelihood) * n_rows < spared


def run(settings: Settings) -> Iterator[Row]:
    with warnings.catch_warnings(action="ignore"), closing(Mclust()) as session:
        yield from _against_mclust(settings, session)
        yield from _low_rank(settings)


def _beside_mclust(rows: pd.DataFrame, part: str) -> pd.DataFrame:
    """Our rows, with mclust's time and log-likelihood."""
    ours, theirs = (rows[(rows.part == part) & (rows.solver == name)] for name in (OURS, "mclust"))
    cases = ours.merge(theirs, on=["table", "covariance"], suffixes=("", "_mclust"))
    speedups = cases.seconds_mclust / cases.seconds
    return cases.assign(speedup=speedups).set_index(cases.covariance + " on " + cases.table)


def _same_start(cases: pd.DataFrame, mean: float) -> tuple[str, Table]:
    ratios = cases.speedup
    finding = (
        f"Over {ratios.count()} fits of up to {ITERATIONS} iterations from the same start, "
        f"mclust's structures run at {times(mean)} mclust's speed (geometric mean), from "
        f"{times(ratios.min())} ({ratios.idxmin()}) to {times(ratios.max())} ({ratios.idxmax()})."
    )
    frame = cases.pivot(index="covariance", columns="table", values="speedup")
    frame = frame.loc[cases.covariance.unique(), cases.table.unique()]
    caption = (
        "Speed-up of a whole fit over mclust's me, which is timed inside R. The covariances must "
        "agree; in EVE and VVE, where the paths part, ours must be about as likely."
    )
    formats = dict.fromkeys(frame, times)
    return finding, Table("covariances", caption, frame.reset_index(names="Structure"), formats)


def _defaults(cases: pd.DataFrame) -> tuple[str, Table]:
    leads = (cases.log_likelihood - cases.log_likelihood_mclust) * cases.rows
    finding = (
        "With default settings mclust makes one run, and fastkernels searches. On the wine table "
        f"our log-likelihood is higher by over 1 in {(leads > 1).sum()} of {len(leads)} structures "
        f"and lower in {(leads < -1).sum()}, at {times(geometric_mean(cases.speedup))} mclust's "
        "speed."
    )
    columns = {"covariance": "Structure", "seconds": OURS, "seconds_mclust": "mclust"}
    frame = cases[list(columns)].rename(columns=columns).assign(Lead=leads)
    formats: dict[str, Any] = {OURS: duration, "mclust": duration, "Lead": "{:.1f}".format}
    caption = "Default fits of three components to wine, and our lead in log-likelihood."
    return finding, Table("covariances-defaults", caption, frame, formats)


def _iterations(seconds: pd.DataFrame, gain: float) -> tuple[str, Table]:
    finding = (
        f"At {WIDE_COLUMNS} columns and rank {RANK}, an iteration of PPCA runs at no less than "
        f"{times(gain)} the speed of one with full covariances."
    )
    caption = f"One EM iteration at {WIDE_COLUMNS} columns and rank {RANK}."
    frame, formats = seconds.reset_index(names="Data"), dict.fromkeys(seconds, duration)
    return finding, Table("covariances-low-rank", caption, frame, formats)


def section(rows: pd.DataFrame) -> Section:
    same, defaults = _beside_mclust(rows, SAME_START), _beside_mclust(rows, DEFAULTS)
    wide = rows[rows.part == LOW_RANK].pivot(index="table", columns="covariance", values="seconds")
    gain = (wide["full"] / wide["ppca"].where(wide["ppca"] > 0)).min(skipna=False)
    mean = geometric_mean(same.speedup.dropna()) if len(same) else np.nan
    parts = [_same_start(same, mean)] if len(same) else []
    parts += [_defaults(defaults)] if len(defaults) else []
    findings, tables = map(list, zip(*parts, _iterations(wide, gain), strict=True))
    if (rows.status == ABSENT).any():
        findings.append("R or mclust is not installed, so mclust was not run.")
    if len(failed := rows[~rows.status.isin([OK, ABSENT])]):
        frame = failed[["table", "covariance", "solver", "status"]].rename(columns=str.capitalize)
        tables.append(Table("covariances-failures", "Times that do not count.", frame))
    return Section(
        "Covariance structures",
        findings,
        tables,
        targets=[
            Target("mclust's structures against mclust, as a geometric mean", mean, 10),
            Target("A PPCA iteration against a full one, at its lowest", gain, 3),
        ],
        headlines=[Headline("mclust's covariance structures", "mclust", same.speedup)],
        losses=[
            *slower(same.speedup, "fits of mclust's structures"),
            *slower(defaults.speedup, "default fits in which we search and mclust does not"),
        ],
    )
