"""Runs of Gaussian mixtures, and of the supervised models of rows."""

from functools import cache
from itertools import product
from typing import Any

import numpy as np
from scipy.sparse import csr_array

import fastkernels
from fastkernels.warming.samples import (
    COVARIANCES,
    ROWS,
    STRUCTURES,
    and_with_gaps,
    clusters,
    hard_data,
    layouts,
    query,
    wide_clusters,
)


@cache
def gaussian_mixture(name: str, dtype: type) -> None:
    for kind in COVARIANCES:
        for X, _ in [*layouts(dtype), clusters(dtype, gap=1e6)]:
            model = fastkernels.GaussianMixture(3, covariance_type=kind, random_state=0)
            model.fit_predict(X)
            query(model, X)
            model.score(X)
            model.sample(ROWS)
            X[::5, 0] = np.nan
            model.impute(X)
            query(model.set_params(max_iter=2).fit(X), X)
    for X, _ in hard_data(dtype):
        for kind in ("diag", "full"):
            fastkernels.GaussianMixture(3, covariance_type=kind, max_iter=20, random_state=0).fit(X)
    X, _ = clusters(dtype)
    for rows, kind in product(and_with_gaps(X), STRUCTURES):
        model = fastkernels.GaussianMixture(3, covariance_type=kind, rank=1, random_state=0)
        query(model.fit(rows), rows)
    for rows, kind in product(and_with_gaps(X), ("diag", "full")):
        model = fastkernels.GaussianMixture(3, covariance_type=kind, random_state=0)
        model.partial_fit(rows).partial_fit(rows + 9).adapt(rows)
        query(model.set_params(outliers=True).fit(rows), rows)
    X, means = wide_clusters(dtype)
    for kind in ("full", "ppca"):
        model = fastkernels.GaussianMixture(8, covariance_type=kind, rank=1, means_init=means)
        query(model.set_params(max_iter=2).fit(X), X)


def bayesian_mixture(name: str, dtype: type) -> None:
    gaussian_mixture("GaussianMixture", dtype)
    for (X, _), kind in product(hard_data(dtype), ("diag", "full")):
        model = fastkernels.BayesianGaussianMixture(n_components=3, covariance_type=kind)
        query(model.set_params(max_iter=20, random_state=0).fit(X), X)


def supervised(name: str, dtype: type) -> None:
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
    data = layouts(dtype) + (hard_data(dtype) if name.startswith("GMM") else [])
    for option in options:
        for X, y in data:
            y = y.astype(dtype) if name.endswith("Regressor") else y
            model = getattr(fastkernels, name)(random_state=0, **option).fit(X, y)
            query(model, X)
            query(model, X[:1])
            model.score(X, y)
            if hasattr(model, "partial_fit") and option.get("solver") != "lbfgs":
                model.partial_fit(X, y)
    X, y = clusters(dtype)
    if name == "GMMClassifier":
        y[::2] = -1
        fastkernels.GMMClassifier(unlabeled=-1, random_state=0).fit(X, y)
    elif not name.startswith("RBF"):
        X = csr_array(X)
        query(getattr(fastkernels, name)(max_iter=2, random_state=0).fit(X, y), X)
