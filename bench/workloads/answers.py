"""What counts as the same answer."""

from typing import Any

import numpy as np

from ..timing import Agreement, close
from .case import Case
from .data import MIXTURE_SIZE, chain, sequences

TOLERANCE = {"float64": 1e-6, "float32": 2e-3}
TIED_LABELS = 0.005
FIT_QUALITY = 0.05


def _same_labels(reference: Any, answer: Any) -> bool:
    """Rounding may break a tie either way, so a few labels may differ."""
    reference, answer = np.asarray(reference), np.asarray(answer)
    return reference.shape == answer.shape and np.mean(reference != answer) <= TIED_LABELS


def _path_score(case: Case, path: np.ndarray) -> float:
    """The log-probability of the symbols and a state path, in a categorical HMM."""
    (X, lengths), truth = sequences(case), chain(case)
    moves = truth.transitions[np.roll(path, 1), path]
    firsts = lengths.cumsum() - lengths
    moves[firsts] = truth.start[path[firsts]]
    return np.log(moves * truth.emissions["emissionprob_"][path, np.asarray(X)[:, 0]]).sum()


def _same_size(reference: Any, answer: Any) -> bool:
    """Random draws cannot be equal."""
    return np.size(reference[0]) == np.size(answer[0])


def _fit_is_as_good(ours: float, theirs: float) -> bool:
    """Each library draws its own start, so a ratio counts if our fit scores about as well."""
    return ours >= theirs - FIT_QUALITY * max(1.0, abs(theirs))


def agreement(case: Case) -> Agreement:
    """The check that a solver's answer must pass before its time counts."""
    if case.method in ("sample", "sample_sequences"):
        return _same_size
    if case.method in ("fit", "fit_predict", "partial_fit"):
        return _fit_is_as_good
    if case.method in ("predict", "decode") and case.estimator == "CategoricalHMM":
        # Several paths are often exactly as likely, and any of them is right.
        return lambda *paths: close(1e-10)(*(_path_score(case, path) for path in paths))
    if case.method in ("predict", "decode") and not case.estimator.endswith("Regressor"):
        return _same_labels
    agree = close(TOLERANCE[case.dtype])
    if case.method in ("aic", "bic") and case.estimator == "GMMHMM":
        # hmmlearn counts the mixture weights of one state as parameters, not those of all.
        penalty = (
            (case.size - 1)
            * (MIXTURE_SIZE - 1)
            * (2 if case.method == "aic" else np.log(case.rows))
        )
        return lambda ours, theirs: agree(ours, theirs + penalty)
    return agree
