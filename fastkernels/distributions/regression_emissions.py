"""Gaussians around regression lines, as the trellis takes them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastkernels.compiled.em.regression import Lines, regression_logs, regression_sums
from fastkernels.engine.rows import row_major
from fastkernels.gaussians.parameters import check_covariances
from fastkernels.trellis.emissions import Emissions, Evidence


class RegressionEmissions(Emissions):
    """A row that lacks a regressor is conditioned on. A missing response is marginalised."""

    def __init__(self, lines: Lines, matrices: np.ndarray, lags: int) -> None:
        self.lines, self.matrices, self.lags = lines, matrices, lags
        self.factors = check_covariances(matrices, "covariances")
        self.n_states, self.d, q = lines.slopes.shape
        self.n_features = self.d + q
        self.row_work = row_work(*lines.slopes.shape)

    def as_rows(self, X: np.ndarray) -> np.ndarray:
        return row_major(X, np.float64)

    def log_likelihoods(self, X: np.ndarray) -> np.ndarray:
        regression_logs(X, self.lines, self.factors, table := np.empty((len(X), self.n_states)))
        for rows, seen, residuals in self._partly_seen(X):
            matrices = self.matrices[:, seen][:, :, seen]
            distances = (residuals * np.linalg.solve(matrices, residuals.mT).mT).sum(axis=2)
            table[rows] = -(distances.T + np.linalg.slogdet(2 * np.pi * matrices)[1]) / 2
        return table

    def statistics(self, X: np.ndarray, posteriors: np.ndarray, evidence: Evidence, at: int) -> Any:
        sums, d = weighted_sums(X, posteriors, self.lines), self.d
        for rows, seen, residuals in self._partly_seen(X):
            gains = np.linalg.solve(self.matrices[:, seen][:, :, seen], self.matrices[:, seen])
            regressors = np.column_stack([X[rows, d:] - self.lines.centre, np.ones(len(rows))])
            z = np.dstack([regressors[None].repeat(self.n_states, axis=0), residuals @ gains])
            weights = posteriors[rows].T[..., None]
            sums += (weights * z).mT @ z
            unexplained = self.matrices - self.matrices[:, :, seen] @ gains
            sums[:, -d:, -d:] += weights.sum(axis=1, keepdims=True) * unexplained
        return sums

    def _partly_seen(self, X: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each pattern of gaps: its rows, the responses seen, and their residuals by state."""
        if (d := self.d) == 1 or not (gaps := np.isnan(X[:, :d])).any():
            return
        rows = np.flatnonzero(gaps.any(axis=1) & ~gaps.all(axis=1))
        rows = rows[~np.isnan(X[rows, d:]).any(axis=1)]
        patterns, numbers = np.unique(gaps[rows], axis=0, return_inverse=True)
        for number, pattern in enumerate(patterns):
            own = rows[numbers == number]
            yield own, ~pattern, residuals_of(X[own], self.lines)[..., ~pattern]


def row_work(n_states: int, d: int, q: int) -> float:
    return 30 * (d + q) + n_states * (60 + (d + q) ** 2)


def residuals_of(X: np.ndarray, lines: Lines) -> np.ndarray:
    """States × rows × responses."""
    d = lines.intercepts.shape[1]
    return X[:, :d] - lines.intercepts[:, None] - X[:, d:] @ lines.slopes.mT


def weighted_sums(X: np.ndarray, weights: np.ndarray, lines: Lines) -> np.ndarray:
    sums = np.empty((len(lines.slopes), X.shape[1] + 1, X.shape[1] + 1))
    regression_sums(X, np.ascontiguousarray(weights), lines, sums)
    return sums
