"""Runs of `Mixture` and `HMM`, with each kind of distribution and of transitions."""

from itertools import product
from typing import Any

import numpy as np

from fastkernels.distributions import (
    Categorical,
    Distribution,
    Gamma,
    Multinomial,
    Normal,
    Poisson,
    StudentT,
    VonMises,
)
from fastkernels.hmm import HMM, Durations, Logistic
from fastkernels.mixture import Mixture
from fastkernels.warming.hmms import HMMS, hmm
from fastkernels.warming.mixtures import gaussian_mixture
from fastkernels.warming.samples import ROWS, and_with_gaps, clusters, query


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


def general_mixture(name: str, dtype: type) -> None:
    gaussian_mixture("GaussianMixture", dtype)
    _distributions(Mixture, Normal(covariates=[1]), dtype)


def general_hmm(name: str, dtype: type) -> None:
    for model in HMMS:
        hmm(model, dtype)
    _distributions(HMM, Normal(lags=1, covariates=[1]), dtype)
    X, _ = clusters(dtype)
    for rows in and_with_gaps(X):
        query(HMM(2, Normal(lags=1), random_state=0).fit(rows), rows)
    # Covariates have a kernel for each small number of states.
    chains = [(2, Durations()), *((n, Logistic([1])) for n in range(2, 6))]
    for (n_states, transitions), way in product(chains, ("scaling", "log")):
        model = HMM(n_states, {0: Normal()}, transitions, n_iter=20, implementation=way)
        query(model.set_params(random_state=0).fit(X), X)
        model.pseudo_residuals(X)
        model.sample_paths(X)
        model.sample(ROWS, covariates=X)
        model.online_filter().update(X)


def _distributions(estimator: Any, regression: Distribution, dtype: type) -> None:
    X, _ = clusters(dtype)
    counts = np.abs(X[:, :1]).round()
    X = np.hstack([X[:, :1], np.arctan(X[:, 1:]), counts])
    for family in Normal(), Poisson(), Categorical(), Gamma(), _Shifted():
        for rows in counts, counts.repeat(100, axis=0):
            query(estimator(2, family, random_state=0).fit(rows), rows)
    pairs = np.hstack([counts, counts.max() - counts])
    query(estimator(2, Multinomial(), random_state=0).fit(pairs), pairs)
    joints: list[dict[int, Distribution]] = [
        {0: StudentT(), 1: VonMises(), 2: Poisson()},
        {0: Normal(), 2: Categorical()},
        {0: regression},
    ]
    for rows, parts in product(and_with_gaps(X), joints):
        model = estimator(2, parts, random_state=0).fit(rows)
        query(model, rows)
        model.pseudo_residuals(rows)
        model.sample(ROWS, covariates=X)
