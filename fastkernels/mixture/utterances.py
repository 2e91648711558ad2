"""A list of utterances, each of frames × features, as one table of frames."""

from typing import Any

import numpy as np

from fastkernels.engine.gate import check_rows, is_pandas
from fastkernels.engine.rows import Derived
from fastkernels.engine.sequence_gate import check_collection
from fastkernels.engine.sequences import Joined


def are_utterances(X: Any) -> bool:
    """Whether X is a list of tables. A 3-D array is likelier to be a mistake, such as images."""
    if type(X) is np.ndarray or is_pandas(X, "Series"):
        return X.dtype.hasobject and X.ndim == 1 and are_utterances(X[:1].tolist())
    return isinstance(X, list | tuple) and len(X) > 0 and np.ndim(X[0]) == 2


def check_frames(estimator: Any, X: Any, *, reset: bool, design: Any = None) -> Any:
    """`check_rows`, with any utterances laid end to end."""
    if (type(X) is np.ndarray and X.ndim == 2) or not are_utterances(X):
        return check_rows(estimator, X, reset=reset)
    frames = check_collection(estimator, list(X), reset, design)[0]
    return Derived(frames, frames.shape[1], _as_they_are) if isinstance(frames, Joined) else frames


def _as_they_are(frames: np.ndarray, first: int) -> np.ndarray:
    return frames


def for_each_frame(values: Any, X: Any) -> Any:
    """Labels or weights, repeated if there is one for each utterance, or joined if an array."""
    if not (hasattr(values, "__len__") and are_utterances(X) and len(values) == len(X)):
        return values
    if np.ndim(next(iter(values))):
        return np.concatenate(list(values))
    return np.repeat(np.asarray(values), list(map(len, X)))


def summed_by_utterance(values: np.ndarray, X: Any) -> np.ndarray:
    starts = np.cumsum([0, *map(len, X)])[:-1]
    return np.add.reduceat(values, starts, dtype=np.float64)
