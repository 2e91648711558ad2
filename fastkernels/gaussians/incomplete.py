"""The passes of `Densities` for a block that holds NaN. Complete blocks never come here."""

from collections.abc import Iterator

import numpy as np

from fastkernels.engine.blocks import kernel_input
from fastkernels.engine.checks import check_finite
from fastkernels.engine.rows import Block
from fastkernels.gaussians.parameters import gram
from fastkernels.gaussians.sums import empty_sums
from fastkernels.kernels.gaussian.evaluate import LABELS, LOG_POSTERIORS, POSTERIORS
from fastkernels.kernels.gaussian.missing import (
    conditional_means,
    expected_sums,
    marginal_log_densities,
)
from fastkernels.kernels.gaussian.sums import Sums

_CHUNK_VALUES = 1 << 16  # rows × components held at a time


def normalize_logs(logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log-sum-exp along the last axis, and the softmax."""
    peak = logs.max(axis=-1, keepdims=True)
    terms = np.exp(logs - peak)
    mass = terms.sum(axis=-1, keepdims=True)
    return (peak + np.log(mass))[..., 0], terms / mass


class Marginals:
    """Densities of the observed features alone, in float64."""

    def __init__(self, means: np.ndarray, factors: np.ndarray, log_norms: np.ndarray) -> None:
        self.means = means.astype(np.float64)
        self.count, self.log_norms = log_norms.shape[1], log_norms.astype(np.float64).ravel()
        factors = np.broadcast_to(factors, (*factors.shape[:2], means.shape[1])).astype(np.float64)
        sharing = len(means) // len(factors)
        self.precisions = gram(factors).repeat(sharing, axis=0)
        self.lower_factors = (factors.mT if factors.shape[1] > 1 else factors).repeat(
            sharing, axis=0
        )

    def _chunks(
        self, X: np.ndarray, rows: slice = slice(None)
    ) -> Iterator[tuple[slice, np.ndarray]]:
        start, stop, _ = rows.indices(len(X))
        size = max(1, _CHUNK_VALUES // len(self.means))
        for first in range(start, stop, size):
            span = slice(first, min(first + size, stop))
            check_finite(X[span], allow_nan=True)
            yield span, kernel_input(X[span], np.float64)

    def _log_densities(self, X: np.ndarray, part: slice = slice(None)) -> np.ndarray:
        logs = np.empty((len(X), len(self.means[part])))
        parameters = self.means, self.precisions, self.lower_factors, self.log_norms
        marginal_log_densities(X, *(array[part] for array in parameters), logs)
        return logs

    def _empty_sums(self) -> Sums:
        return empty_sums(*self.means.shape, matrices=self.precisions.shape[1] > 1)

    def fill(self, X: np.ndarray, out: np.ndarray, run: int, what: int) -> None:
        for span, rows in self._chunks(X):
            logs = self._log_densities(rows)
            if run > 1:
                logs = normalize_logs(logs.reshape(len(rows), -1, run))[0]
            if what == LABELS:
                out[span] = logs.argmax(axis=1)
            elif what == LOG_POSTERIORS:
                logs -= logs.max(axis=1, keepdims=True)
                out[span] = logs - normalize_logs(logs)[0][:, None]
            else:
                out[span] = normalize_logs(logs)[1] if what == POSTERIORS else logs

    def moments(self, X: np.ndarray, weights: np.ndarray) -> Sums:
        sums = self._empty_sums()
        for span, rows in self._chunks(X):
            expected_sums(rows, weights[span].astype(np.float64), self.means, self.precisions, sums)
        return sums

    def expect(self, block: Block, active: np.ndarray, hard: bool) -> tuple[np.ndarray, Sums]:
        scores, sums = np.zeros(len(active)), self._empty_sums()
        for group in np.flatnonzero(active):
            part = slice(group * self.count, (group + 1) * self.count)
            own_sums = Sums(*(array[part] for array in sums))
            for span, rows in self._chunks(block.X, block.group_rows()[group]):
                logs = self._log_densities(rows, part)
                if hard:
                    row_scores, r = logs.max(axis=1), np.eye(self.count)[logs.argmax(axis=1)]
                else:
                    row_scores, r = normalize_logs(logs)
                if len(block.weights):
                    row_scores, r = row_scores * block.weights[span], r * block.weights[span, None]
                scores[group] += row_scores.sum()
                expected_sums(rows, r, self.means[part], self.precisions[part], own_sums)
        return scores, sums

    def impute(self, X: np.ndarray, out: np.ndarray) -> None:
        """Copy X, with each gap filled by its conditional mean under a single mixture."""
        for span, rows in self._chunks(X):
            filled, r = rows.copy(), normalize_logs(self._log_densities(rows))[1]
            conditional_means(rows, r, self.means, self.precisions, filled)
            out[span] = filled
