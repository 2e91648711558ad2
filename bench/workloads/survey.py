"""Seeded random shapes for the methods that have a peer, so that no shape can be tuned for."""

import math
from dataclasses import replace

import numpy as np

from .case import Case
from .data import CLASSES, MIXTURE_SIZE

_HMM = (
    "fit score score_samples score_sequences decode predict predict_proba filter forecast "
    "forecast_observations sample sample_sequences aic bic"
)
_POSTERIORS = "predict predict_proba predict_log_proba score"
METHODS = {
    estimator: methods.split()
    for estimator, methods in {
        "GaussianMixture": "iteration fit fit_predict predict predict_proba score score_samples "
        "sample aic bic impute",
        "GMMClassifier": f"fit {_POSTERIORS} class_log_likelihoods",
        "RBFClassifier": "fit predict decision_function score basis",
        "RBFRegressor": "fit predict score basis",
        "MLPClassifier": f"fit partial_fit {_POSTERIORS}",
        "MLPRegressor": "fit partial_fit predict score",
        "Perceptron": "fit partial_fit predict decision_function score",
        "CategoricalHMM": f"iteration {_HMM}",
        "GaussianHMM": f"iteration {_HMM}",
        "GMMHMM": _HMM,
        "PoissonHMM": f"iteration {_HMM}",
        "HMMClassifier": f"fit {_POSTERIORS} log_likelihoods",
    }.items()
}
MAX_ROWS, MAX_DIMS, MAX_SIZE = 10**7, 200, 512
_QUICK_FIT_NANOSECONDS, _TINY_FIT_NANOSECONDS = 30e6, 2e6
# Where an answer with gaps can be checked, though the peers have the complete data.
_WITH_GAPS = {
    ("GaussianMixture", "iteration"),
    ("GaussianMixture", "score_samples"),
    ("GaussianHMM", "iteration"),
}

# Random shapes seldom reach the ends of the ranges, so a full run adds them.
CORNERS = [
    Case("GaussianMixture", "score_samples", MAX_ROWS, 1, 3, "diag"),
    Case("GaussianMixture", "score_samples", 1, MAX_DIMS, 5, "full"),
    Case("GaussianMixture", "iteration", 4_000, MAX_DIMS, 3, "full"),
    Case("GaussianMixture", "predict", 20_000, 3, MAX_SIZE, "spherical"),
    Case("CategoricalHMM", "score", MAX_ROWS, 1, 3, sequences=1),
    Case("CategoricalHMM", "decode", 500, 1, MAX_SIZE, sequences=1),
]


def covariance_types(estimator: str) -> tuple[str, ...]:
    """The covariance types of an estimator; only "" if it has none."""
    if estimator.startswith("RBF"):
        return ("spherical", "diag", "full")
    if estimator == "HMMClassifier":
        return ("diag", "full")
    gaussian = estimator.startswith(("Gaussian", "GMM"))
    return ("spherical", "diag", "tied", "full") if gaussian else ("",)


def _trains(case: Case) -> bool:
    return "fit" in case.method or case.method == "iteration"


def _gaussians(case: Case) -> int:
    if case.family.endswith("classifier"):
        return case.size * CLASSES
    return case.size * (MIXTURE_SIZE if case.estimator == "GMMHMM" else 1)


def _peer_nanoseconds(case: Case) -> float:
    """A rough cost of one row to a peer. It sets only how many rows a cell may have."""
    d, dense = case.dims, case.covariance in ("tied", "full")
    if case.family == "mlp":
        return (10 + 2 * d + case.size * (3 + 0.05 * d)) * (15 if _trains(case) else 1)
    per_column = 5 + 0.06 * d if dense else 5 if case.sequences else 0.2
    cost = 30 + 3 * d + _gaussians(case) * (20 + per_column * d)
    if case.sequences:
        cost += case.size**2 * 1.5
        if case.method in ("sample", "sample_sequences"):
            cost += 15e3 + (60e3 + 300 * d * d + case.size * d * d * 3) * bool(case.covariance)
        if case.estimator == "GMMHMM" and _trains(case):
            cost += _gaussians(case) * d * d * dense
    return cost * (12 if _trains(case) else 1)


def _fewest_rows(case: Case) -> int:
    """Training needs several rows for each parameter, or the libraries fit only their floors."""
    if not _trains(case):
        return 2 if case.method == "score" and case.estimator.endswith("Regressor") else 1
    per_unit = 20 + 6 * case.dims * (case.covariance == "full")
    if case.method == "iteration" and case.sequences:  # from the true parameters
        return _gaussians(case) * per_unit + 3 * (case.dims - 1)
    return 300 + 3 * case.dims + (0 if case.family == "mlp" else _gaussians(case) * per_unit)


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> int:
    return int(math.exp(rng.uniform(math.log(low), math.log(high + 1))))


def _rounded_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(f"{math.exp(rng.uniform(math.log(low), math.log(high))):.2g}")


def _with_awkward_data(case: Case, rng: np.random.Generator) -> Case:
    """Draw the emissions' contrast, skew and gaps, and how the chain moves."""
    if case.family in ("gmm", "hmm") and not case.separated:
        case = replace(case, contrast=_rounded_log_uniform(rng, 0.05, 4))
    if case.estimator not in ("CategoricalHMM", "PoissonHMM"):
        case = replace(case, skewed=rng.random() < 0.3)
    if (case.estimator, case.method) in _WITH_GAPS and rng.random() < 0.5:
        case = replace(case, missing=_rounded_log_uniform(rng, 1e-4, 0.2))
    if case.family != "hmm":
        return case
    topology = str(rng.choice(["", "left-right", "periodic"], p=[0.6, 0.25, 0.15]))
    # A state that is never visited leaves the peers nothing to train it on.
    is_too_short = topology == "left-right" and case.rows < 4 * case.size * case.sequences
    if topology and not (_trains(case) and is_too_short):
        return replace(case, topology=topology, sparse=False)
    stickiest = min(max(1e-5, 8 * case.size / case.rows * _trains(case)), 0.5)
    return replace(case, leaving=_rounded_log_uniform(rng, stickiest, 0.5))


def _random_shape(estimator: str, method: str, rng: np.random.Generator, seconds: float) -> Case:
    """A shape that should take a peer no more than about `seconds`."""
    sequential = "HMM" in estimator
    while True:
        case = Case(
            estimator,
            method,
            rows=0,
            dims=1 if estimator == "CategoricalHMM" else _log_uniform(rng, 1, MAX_DIMS),
            size=1 if estimator == "Perceptron" else _log_uniform(rng, 1, MAX_SIZE),
            covariance=str(rng.choice(covariance_types(estimator))),
            dtype=str(rng.choice(["float64", "float32"])),
            sequences=int(sequential),
            ragged=sequential and rng.random() < 0.5,
            sparse=sequential and rng.random() < 0.3,
            separated=rng.random() < 0.3,
            layout=str(rng.choice(["C", "C", "Fortran", "DataFrame"])),
            threads=1 if rng.random() < 0.3 else None,
            seed=int(rng.integers(2**31)),
        )
        if estimator in ("CategoricalHMM", "PoissonHMM"):
            case = replace(case, dtype="float64")  # Their data are counts.
        most = min(MAX_ROWS, seconds * 1e9 / _peer_nanoseconds(case))
        parameters = _gaussians(case) * case.dims**2 if case.covariance else 0
        # A classifier is trained before it can predict, at a cost that grows as its size cubed.
        trainable = estimator != "HMMClassifier" or case.size <= 64
        if _fewest_rows(case) <= most and parameters <= seconds * 1e7 and trainable:
            break
    rows = _log_uniform(rng, _fewest_rows(case), most)
    if method == "iteration" and (cost := rows * _peer_nanoseconds(case)) < _QUICK_FIT_NANOSECONDS:
        # Two would be lost in the noise of a fit's set-up.
        case = replace(case, iterations=20 if cost < _TINY_FIT_NANOSECONDS else 8)
    if not sequential:
        return replace(case, rows=rows)
    fewest = 4 * CLASSES if estimator == "HMMClassifier" and _trains(case) else 1
    calls = (_gaussians(case) if case.covariance else 4) * (12 if _trains(case) else 1)
    count = _log_uniform(rng, fewest, max(fewest, min(rows / 10, seconds * 2e4 / calls)))
    is_single = method in ("sample", "forecast", "forecast_observations") or rng.random() < 0.3
    count = fewest if is_single else count
    return replace(case, rows=-(-rows // count) * count, sequences=count)


def survey(seed: int, seconds: float, draws: dict[str, int] | None = None) -> list[Case]:
    """One random case for each method, or as many as `draws` gives for its estimator."""
    rng = np.random.default_rng(seed)
    return [
        _with_awkward_data(_random_shape(estimator, method, rng, seconds), rng)
        for estimator, methods in METHODS.items()
        for method in methods
        for _ in range((draws or {}).get(estimator, 1))
    ]
