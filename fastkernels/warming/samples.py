"""Rows to fit, and the questions that a fitted model is asked."""

from typing import Any

import numpy as np

ROWS, SEQUENCES = 1200, 40
COVARIANCES = ("spherical", "diag", "tied", "full")
# The rest of mclust's codes run on the kernels of one of the first two.
STRUCTURES = ("VEI", "VVE", "ppca")
_QUERIES = (
    *("predict", "predict_proba", "predict_log_proba", "decision_function", "score_samples"),
    *("class_log_likelihoods", "log_likelihoods", "basis", "score_sequences", "decode", "filter"),
)


def clusters(dtype: type, rows: int = ROWS, gap: Any = 3) -> tuple[np.ndarray, np.ndarray]:
    """Two columns, in runs of ten rows from each of three classes in turn."""
    y = np.arange(rows) // 10 % 3
    return (np.random.default_rng(0).normal(size=(rows, 2)) + gap * y[:, None]).astype(dtype), y


def and_with_gaps(X: np.ndarray) -> list[np.ndarray]:
    gappy = X.copy()
    gappy[::5, 0] = np.nan
    return [X, gappy]


def layouts(dtype: type) -> list[tuple[np.ndarray, np.ndarray]]:
    X, y = clusters(dtype, 5 * ROWS)
    return [clusters(dtype), (np.asfortranarray(X), y)]


def hard_data(dtype: type) -> list[tuple[np.ndarray, np.ndarray]]:
    """What a search works on: clusters that overlap, or that only one column shows.

    Each comes small and large, since only short fits run in one call, and then with gaps.
    """
    found = []
    for rows, gaps in [(ROWS, (1, 1)), (5 * ROWS, (9, 0)), (150 * ROWS, (2, 0))]:
        X, y = clusters(dtype, rows, np.array(gaps))
        found += [(data, y) for data in and_with_gaps(X)]
    return found


def wide_clusters(dtype: type) -> tuple[np.ndarray, np.ndarray]:
    """Rows and their means. They lie so far apart that kernels skip most components."""
    means = 20 * np.tile(np.eye(8), 8)
    noise = np.random.default_rng(0).normal(size=(8 * ROWS, 64))
    return (means.repeat(ROWS, axis=0) + noise).astype(dtype), means


def query(model: Any, *data: Any) -> None:
    for method in _QUERIES:
        if hasattr(model, method):
            getattr(model, method)(*data)
