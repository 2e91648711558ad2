"""Tiny runs of each estimator, which between them compile every kernel that it uses."""

import warnings
from dataclasses import replace

import numpy as np

import fastkernels

from .solvers import ours
from .workloads import Case
from .workloads.survey import METHODS, covariance_types

ESTIMATORS = [*METHODS, "OccupancyModel"]


def _tiny_cases(estimator: str, dtype: str) -> list[Case]:
    """Every method and covariance type, at sizes that between them reach each kernel."""
    kinds, dims = covariance_types(estimator), 1 if estimator == "CategoricalHMM" else 2
    base = Case(estimator, "", 1_200, dims, 2, kinds[-1], sequences=40 * ("HMM" in estimator))
    variants = [replace(base, covariance=kind) for kind in kinds] + [
        replace(base, rows=6_000, layout="Fortran")
    ]
    if estimator.endswith("HMM"):
        # The trellis has a kernel for each width of state vector, and others for a batch of
        # sequences, for sparse transitions and for emissions that would underflow.
        variants += [replace(base, size=size) for size in (4, 8)]
        variants += [replace(base, size=size, sequences=1) for size in (2, 16, 32, 130)]
        variants += [
            replace(base, size=20, sparse=True, separated=apart) for apart in (False, True)
        ]
    return [
        replace(variant, method=method, dtype=dtype)
        for variant in variants
        for method in METHODS[estimator]
        if method != "iteration"
    ]


def _run_options(estimator: str, dtype: str) -> None:
    """The options that have kernels of their own, and that no benchmark case sets."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4)).astype(dtype)
    if estimator == "OccupancyModel":
        power = X + 10 * (X > 0.5).astype(dtype)
        fastkernels.spectrum.OccupancyModel().fit(power).predict(power)
    elif estimator.startswith("MLP"):
        getattr(fastkernels, estimator)(solver="lbfgs", max_iter=2).fit(X, X[:, 0] > 0)
    elif estimator.endswith("HMM"):
        counts = rng.poisson(2, (200, 1))
        steps = counts if estimator in ("CategoricalHMM", "PoissonHMM") else X
        model = getattr(fastkernels, estimator)(2, n_iter=2).fit(steps)
        model.online_filter().update(steps[0])
        model.decode(steps, algorithm="map")
    elif estimator == "GaussianMixture":
        fastkernels.GaussianMixture(2).fit(X + 1e6 * (X > 0).astype(dtype))  # far-flung clusters
        X[::5, 0] = np.nan
        fastkernels.GaussianMixture(2, max_iter=2).fit(X).predict(X)


def warm_up(estimator: str, dtype: str) -> None:
    """Compile an estimator's kernels for this dtype, or load them if they are cached."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Two iterations on tiny data do not converge.
        for case in _tiny_cases(estimator, dtype) if estimator in METHODS else []:
            getattr(ours, case.family)(case)()
        _run_options(estimator, dtype)
