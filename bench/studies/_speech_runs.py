"""What the speech study measures."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedKFold

import fastkernels
from fastkernels.datasets import Dataset

from ..settings import OURS, Row
from ..solvers._classifiers import PerClassHMMs
from ..timing import Call, Local, OneThread, close, compare

PEER = "hmmlearn"
ITERATIONS = 10
FOLDS = 5


class Size(NamedTuple):
    states: int
    components: int
    covariance: str

    def __str__(self) -> str:
        return f"{self.states:g} states × {self.components:g} {self.covariance}"

    def build(self, library: Any, seed: int, **options: Any) -> Any:
        """An unfitted HMM that runs a fixed number of iterations."""
        options |= {"n_iter": ITERATIONS, "tol": -np.inf, "random_state": seed}
        options |= {"covariance_type": self.covariance, "implementation": "scaling"}
        if self.components == 1:
            return library.GaussianHMM(self.states, **options)
        return library.GMMHMM(self.states, n_mix=self.components, **options)


def _accuracy(model: Any, sequences: list[np.ndarray], y: np.ndarray) -> float:
    return float(np.mean(model.predict(sequences) == y))


def first_sequences(data: Dataset, train: int, test: int) -> Dataset:
    """The first sequences of each part; the digits are stored in random order."""
    counts = {"X_train": train, "y_train": train, "X_test": test, "y_test": test}
    return replace(data, **{part: getattr(data, part)[:count] for part, count in counts.items()})


def validate(data: Dataset, size: Size, folds: int, seed: int) -> Row:
    """Validate on held-out training sequences, then train on them all and test."""
    model = fastkernels.HMMClassifier(size.build(fastkernels, seed, topology="left-right"))
    splits = StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(data.X_train, data.y_train)
    hits = []
    for kept, held_out in islice(splits, folds):
        model.fit([data.X_train[i] for i in kept], data.y_train[kept])
        hits += list(model.predict([data.X_train[i] for i in held_out]) == data.y_train[held_out])
    fit_seconds, _ = Local(partial(model.fit, data.X_train, data.y_train)).first()
    predict_seconds, test = Local(partial(_accuracy, model, data.X_test, data.y_test)).first()
    scores = {
        "cv": np.mean(hits),
        "cv_rows": len(hits),
        "test": test,
        "test_rows": len(data.y_test),
    }
    return scores | {"fit_seconds": fit_seconds, "predict_seconds": predict_seconds}


def race(data: Dataset, size: Size, seed: int) -> Iterator[Row]:
    """Time both libraries on the same sequences, model and number of iterations."""
    from hmmlearn import hmm

    ours = fastkernels.HMMClassifier(size.build(fastkernels, seed))
    theirs, twin = (PerClassHMMs(size.build(hmm, seed)) for _ in range(2))

    def timed(our_call: Call, their_call: Call, **options: Any) -> dict:
        return compare({OURS: our_call, PEER: OneThread(their_call)}, **options)

    fits = (partial(model.fit, data.X_train, data.y_train) for model in (ours, theirs))
    training = timed(*fits, agree=None)
    scorers = (partial(model.log_likelihoods, data.X_test) for model in (ours, twin.adopt(ours)))
    recognition = timed(*scorers, agree=close(1e-8), budget=1.0)
    for solver, model in {OURS: ours, PEER: theirs}.items():
        row: Row = {
            "solver": solver,
            "train_rows": len(data.y_train),
            "test_rows": len(data.y_test),
        }
        try:
            row["test"] = _accuracy(model, data.X_test, data.y_test)
        except (ValueError, AttributeError):
            training[solver].status = "its training gave no usable model"
        yield row | {"operation": "training", **training[solver].row()}
        yield row | {"operation": "recognition", **recognition[solver].row()}
