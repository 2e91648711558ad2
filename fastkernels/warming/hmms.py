"""Runs of the HMMs that each have one family of observations."""

from functools import cache
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import clone

import fastkernels
from fastkernels.kernels import forward, forward_backward, viterbi
from fastkernels.warming.samples import (
    COVARIANCES,
    ROWS,
    SEQUENCES,
    STRUCTURES,
    and_with_gaps,
    clusters,
    hard_data,
    layouts,
    query,
    wide_clusters,
)

HMMS = ("CategoricalHMM", "GaussianHMM", "GMMHMM", "MultinomialHMM", "PoissonHMM")


@cache
def hmm(name: str, dtype: type) -> None:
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
        query(model.fit(X, lengths), X, lengths)
        model.score(X, lengths)
        model.decode(X, lengths, algorithm="map")
        model.sample_paths(X, lengths=lengths)
        model.online_filter().update(X[0])
        if len(X) == ROWS and model.n_components == 2:
            model.partial_fit(X, lengths)
        if name == "MultinomialHMM":  # whose rows here differ in their trials
            model.n_trials = 9
        model.forecast_observations(X, 10)
        model.sample(ROWS)
        model.sample_sequences(SEQUENCES, 10)

    for X, _ in layouts(dtype):
        for option in [{"covariance_type": kind} for kind in COVARIANCES] if is_gaussian else [{}]:
            run(X, SEQUENCES, False, **option)
    for X, _ in hard_data(dtype):
        run(X, SEQUENCES, n_components=3, n_iter=20)  # enough for a search
        if is_gaussian:
            run(X, SEQUENCES, covariance_type="full")
    X, _ = clusters(dtype)
    for rows, kind in product(and_with_gaps(X), STRUCTURES if is_gaussian else ()):
        run(rows, SEQUENCES, covariance_type=kind, rank=1)
    if is_gaussian:
        run(wide_clusters(dtype)[0][::8], 1, covariance_type="ppca", rank=1)
    # The trellis has a kernel for each width of state vector, and others for a batch of
    # sequences, for sparse transitions and for emissions that would underflow.
    for states, sequences in [(4, SEQUENCES), (8, SEQUENCES), (2, 1), (16, 1), (32, 1), (130, 1)]:
        run(X, sequences, n_components=states)
    for gap in (3, 300):
        run(clusters(dtype, gap=gap)[0], SEQUENCES, is_sparse=True, n_components=20)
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


def variational_hmm(name: str, dtype: type) -> None:
    hmm(name.removeprefix("Variational"), dtype)
    model = getattr(fastkernels.vhmm, name)(3, n_iter=20, random_state=0)
    for X, _ in hard_data(dtype):
        if name == "VariationalCategoricalHMM":
            symbols = np.abs(X[:, :1]).round()
            query(clone(model).fit(symbols), symbols)
            continue
        for kind in ("diag", "full"):
            query(clone(model).set_params(covariance_type=kind).fit(X), X)


def hmm_classifier(name: str, dtype: type) -> None:
    for model in HMMS:
        hmm(model, dtype)
    X, y = clusters(dtype)
    sequences = np.split(X, ROWS // 10)
    for kind in ("diag", "full"):
        template = fastkernels.GaussianHMM(2, kind, n_iter=2, random_state=0)
        query(fastkernels.HMMClassifier(template).fit(sequences, y[::10]), sequences)


def occupancy(name: str, dtype: type) -> None:
    noise = np.random.default_rng(0).normal(size=(200, 4))
    power: np.ndarray = (noise + 10 * (noise > 0.5)).astype(dtype)
    fastkernels.spectrum.OccupancyModel().fit(power).predict(power)
