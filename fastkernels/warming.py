"""Tiny runs of each estimator, which between them compile every kernel that it uses."""

import time
import warnings
from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import clone

import fastkernels
from fastkernels.distributions import (
    Categorical,
    Distribution,
    Gamma,
    Multinomial,
    NegativeBinomial,
    Normal,
    Poisson,
    StudentT,
    VonMises,
)
from fastkernels.hmm import Durations, Logistic
from fastkernels.kernels import forward, forward_backward, viterbi

ROWS, SEQUENCES = 1200, 40
COVARIANCES = ("spherical", "diag", "tied", "full")
HMMS = ("CategoricalHMM", "GaussianHMM", "GMMHMM", "MultinomialHMM", "PoissonHMM")
VARIATIONAL = ("BayesianGaussianMixture", "VariationalCategoricalHMM", "VariationalGaussianHMM")
QUERIES = (
    *("predict", "predict_proba", "predict_log_proba", "decision_function", "score_samples"),
    *("class_log_likelihoods", "log_likelihoods", "basis", "score_sequences", "decode", "filter"),
)


def warm(*estimators: str, float32: bool = False, verbose: bool = False) -> None:
    """Compile kernels now, so that no later call or process on this kind of CPU waits for them.

    Parameters
    ----------
    *estimators : str
        Names such as "GaussianMixture". By default, all.
    float32 : bool, default=False
        Compile for float32 data too.
    verbose : bool, default=False
        Print a line as each estimator is ready.
    """
    if unknown := [name for name in estimators if not isinstance(name, str) or name not in RUNS]:
        raise ValueError(f"There is no estimator {unknown[0]!r}; choose from {', '.join(RUNS)}.")
    for name in estimators or RUNS:
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):  # Two iterations do not converge.
            for dtype in (np.float64, np.float32) if float32 else (np.float64,):
                RUNS[name](name, dtype)
        if verbose:
            print(f"{name} is ready ({time.perf_counter() - start:.1f} s)", flush=True)


def _clusters(dtype: type, rows: int = ROWS, gap: Any = 3) -> tuple[np.ndarray, np.ndarray]:
    """Two columns, in runs of ten rows from each of three classes in turn."""
    y = np.arange(rows) // 10 % 3
    return (np.random.default_rng(0).normal(size=(rows, 2)) + gap * y[:, None]).astype(dtype), y


def _layouts(dtype: type) -> list[tuple[np.ndarray, np.ndarray]]:
    X, y = _clusters(dtype, 5 * ROWS)
    return [_clusters(dtype), (np.asfortranarray(X), y)]


def _hard_data(dtype: type) -> list[tuple[np.ndarray, np.ndarray]]:
    """What a search works on: clusters that overlap, or that only one column shows.

    Each comes small and large, since only short fits run in one call, and then with gaps.
    """
    found = []
    for rows, gaps in [(ROWS, (1, 1)), (5 * ROWS, (9, 0)), (150 * ROWS, (2, 0))]:
        X, y = _clusters(dtype, rows, np.array(gaps))
        gappy = X.copy()
        gappy[::5, 0] = np.nan
        found += [(X, y), (gappy, y)]
    return found


def _query(model: Any, *data: Any) -> None:
    for method in QUERIES:
        if hasattr(model, method):
            getattr(model, method)(*data)


@cache
def _mixture(name: str, dtype: type) -> None:
    for kind in COVARIANCES:
        for X, _ in [*_layouts(dtype), _clusters(dtype, gap=1e6)]:
            model = fastkernels.GaussianMixture(3, covariance_type=kind, random_state=0)
            model.fit_predict(X)
            _query(model, X)
            model.score(X)
            model.sample(ROWS)
            X[::5, 0] = np.nan
            model.impute(X)
            _query(model.set_params(max_iter=2).fit(X), X)
    for X, _ in _hard_data(dtype):
        for kind in ("diag", "full"):
            fastkernels.GaussianMixture(3, covariance_type=kind, max_iter=20, random_state=0).fit(X)
    for (X, _), kind in product(_hard_data(dtype)[:2], ("VVE", "VEV", "VEI", "ppca", "factor")):
        model = fastkernels.GaussianMixture(3, covariance_type=kind, rank=1, random_state=0)
        _query(model.fit(X), X)
    # Wide components that lie far apart have kernels which skip most of them.
    means = 20 * np.tile(np.eye(8), 8)
    X = (means.repeat(ROWS, axis=0) + np.random.default_rng(0).normal(size=(8 * ROWS, 64))).astype(
        dtype
    )
    _query(fastkernels.GaussianMixture(8, means_init=means, max_iter=2).fit(X), X)


def _supervised(name: str, dtype: type) -> None:
    options: list[dict[str, Any]] = [{}]
    if name.startswith("RBF"):
        options = [{"covariance_type": kind} for kind in COVARIANCES if kind != "tied"]
    elif name.startswith("GMM"):
        options = [
            {"covariance_type": kind, "n_components": n, "max_iter": 2}
            for kind in COVARIANCES
            for n in (1, 2)
        ]
    elif name.startswith("MLP"):
        options = [{"solver": solver, "max_iter": 2} for solver in ("adam", "lbfgs")]
    data = _layouts(dtype) + (_hard_data(dtype) if name.startswith("GMM") else [])
    for option in options:
        for X, y in data:
            y = y.astype(dtype) if name.endswith("Regressor") else y
            model = getattr(fastkernels, name)(random_state=0, **option).fit(X, y)
            _query(model, X)
            model.score(X, y)
            if hasattr(model, "partial_fit") and option.get("solver") != "lbfgs":
                model.partial_fit(X, y)


@cache
def _hmm(name: str, dtype: type) -> None:
    is_gaussian = name.startswith("G")
    base = getattr(fastkernels, name)(2, n_iter=2, random_state=0)
    if name == "GMMHMM":
        base.set_params(n_mix=3)

    def run(X: np.ndarray, sequences: int, is_sparse: bool = False, **options: Any) -> None:
        if not is_gaussian:
            counts = np.abs(X).round() if np.isnan(X).any() else np.abs(X).astype(int)
            X = counts[:, :1] if name == "CategoricalHMM" else counts
        model, lengths = clone(base).set_params(**options), [len(X) // sequences] * sequences
        if is_sparse:
            stay = np.eye(model.n_components)
            model.transmat_ = sum(np.roll(stay, jump, axis=1) for jump in range(3)) / 3
        _query(model.fit(X, lengths), X, lengths)
        model.score(X, lengths)
        model.decode(X, lengths, algorithm="map")
        model.online_filter().update(X[0])
        if name == "MultinomialHMM":  # whose rows here differ in their trials
            model.n_trials = 9
        model.forecast_observations(X, 10)
        model.sample(ROWS)
        model.sample_sequences(SEQUENCES, 10)

    for X, _ in _layouts(dtype):
        for option in [{"covariance_type": kind} for kind in COVARIANCES] if is_gaussian else [{}]:
            run(X, SEQUENCES, False, **option)
    for X, _ in _hard_data(dtype):
        run(X, SEQUENCES, n_components=3, n_iter=20)  # enough for a search
        if is_gaussian:
            run(X, SEQUENCES, covariance_type="full")
    # The trellis has a kernel for each width of state vector, and others for a batch of
    # sequences, for sparse transitions and for emissions that would underflow.
    X, _ = _clusters(dtype)
    for states, sequences in [(4, SEQUENCES), (8, SEQUENCES), (2, 1), (16, 1), (32, 1), (130, 1)]:
        run(X, sequences, n_components=states)
    for gap in (3, 300):
        run(_clusters(dtype, gap=gap)[0], SEQUENCES, is_sparse=True, n_components=20)
    run(X, 1, topology="left-right", n_components=5)
    run(X, 1, implementation="log")  # which any model takes where scaled steps would underflow
    _recursions()


@cache
def _recursions() -> None:
    """A few states have kernels for each number of them, and more for each width of vector."""
    for states in (*range(2, 17), 130):
        stay = np.log(np.eye(states) * 0.99 + 1e-5)
        table = np.zeros((100 * ROWS if states < 7 else ROWS, states))
        for lengths in (None, [len(table) // SEQUENCES] * SEQUENCES):
            forward(stay[0], stay, table, lengths)
            forward_backward(stay[0], stay, table, lengths)
            viterbi(stay[0], stay, table, lengths)
        viterbi(stay[0], stay, table[:ROWS])


class _Shifted(Distribution):
    """Stands for any family that is written in NumPy."""

    parameters = ("centres",)
    centres: Any = None

    def log_likelihoods(self, X: np.ndarray) -> np.ndarray:
        return -((X[:, :1] - self.centres) ** 2) / 2

    def statistics(self, X: np.ndarray, weights: np.ndarray) -> Any:
        return weights.sum(axis=0), X[:, 0] @ weights

    def maximize(self, statistics: Any) -> dict[str, Any]:
        return {"centres": statistics[1] / statistics[0]}


def _general(name: str, dtype: type) -> None:
    fronts = ("CategoricalHMM", "GaussianHMM", "PoissonHMM")
    for front in fronts if name == "HMM" else ("GaussianMixture",):
        RUNS[front](front, dtype)
    counts = np.abs(_clusters(dtype)[0][:, :1]).round()
    families = (
        Normal(),
        Poisson(),
        Categorical(),
        Gamma(),
        NegativeBinomial(),
        Multinomial(),
        _Shifted(),
    )
    for family in families:
        for rows in counts, counts.repeat(100, axis=0):
            model = getattr(fastkernels, name)(2, family, random_state=0).fit(rows)
            _query(model, rows)
    X = np.hstack([_clusters(dtype)[0], counts])
    regression = Normal(lags=int(name == "HMM"), covariates=[1])
    for emissions in (
        {0: StudentT(), 1: VonMises(), 2: Poisson()},
        {0: regression, 2: Categorical()},
    ):
        model = getattr(fastkernels, name)(2, emissions, random_state=0).fit(X)
        _query(model, X)
        model.sample(ROWS, covariates=X)
    if name == "HMM":
        _chains(X)


def _chains(X: np.ndarray) -> None:
    """Covariates have a kernel for each small number of states."""
    others = [(2, None), (2, Durations()), *((n, Logistic([1])) for n in range(2, 6))]
    for (n_states, transitions), way in product(others, ("scaling", "log")):
        model = fastkernels.HMM(n_states, {0: Normal(lags=int(transitions is None))}, transitions)
        _query(model.set_params(n_iter=20, implementation=way, random_state=0).fit(X), X)
        model.pseudo_residuals(X)
        model.sample_paths(X)
        model.sample(ROWS, covariates=X)


def _variational(name: str, dtype: type) -> None:
    model = getattr(fastkernels.vhmm, name, fastkernels.BayesianGaussianMixture)
    for X, _ in _hard_data(dtype):
        if name == "VariationalCategoricalHMM":
            X, options = np.abs(X[:, :1]).round(), [{}]
        else:
            options = [{"covariance_type": kind} for kind in ("diag", "full")]
        for option in options:
            _query(model(n_components=3, random_state=0, **option).fit(X), X)


def _hmm_classifier(name: str, dtype: type) -> None:
    for model in HMMS:
        _hmm(model, dtype)
    X, y = _clusters(dtype)
    sequences = np.split(X, ROWS // 10)
    for kind in ("diag", "full"):
        template = fastkernels.GaussianHMM(2, kind, n_iter=2, random_state=0)
        _query(fastkernels.HMMClassifier(template).fit(sequences, y[::10]), sequences)


def _occupancy(name: str, dtype: type) -> None:
    noise = np.random.default_rng(0).normal(size=(200, 4))
    power: np.ndarray = (noise + 10 * (noise > 0.5)).astype(dtype)
    fastkernels.spectrum.OccupancyModel().fit(power).predict(power)


RUNS: dict[str, Callable[[str, type], None]] = {
    "GaussianMixture": _mixture,
    **dict.fromkeys(("GMMClassifier", "RBFClassifier", "RBFRegressor"), _supervised),
    **dict.fromkeys(("MLPClassifier", "MLPRegressor", "Perceptron"), _supervised),
    **dict.fromkeys(HMMS, _hmm),
    **dict.fromkeys(("Mixture", "HMM"), _general),
    **dict.fromkeys(VARIATIONAL, _variational),
    "HMMClassifier": _hmm_classifier,
    "OccupancyModel": _occupancy,
}
