"""Gaussians, or mixtures of them, as the trellis takes them."""

from typing import Any

import numpy as np

from fastkernels.compiled.gaussian.state_mixtures import mix, room_for_shares, share_out
from fastkernels.compiled.gaussian.sums import Sums
from fastkernels.compiled.trellis.sampling import draw_outcomes
from fastkernels.engine.rows import row_major
from fastkernels.gaussians.drawing import draw
from fastkernels.gaussians.parameters import Gaussians
from fastkernels.trellis.emissions import Emissions, Evidence, Scaled

_CHEAP_WORK = 200


class NormalEmissions(Emissions):
    """Each state has one Gaussian, or a mixture of `n_mix` neighbouring ones."""

    def __init__(self, gaussians: Gaussians, n_mix: int, needs_scatter: bool = False) -> None:
        self.gaussians, self.n_mix, self.needs_scatter = gaussians, n_mix, needs_scatter
        self.densities = gaussians.densities(gaussians.weights, np.float64, needs_scatter)
        n_gaussians, self.n_features = gaussians.means.shape
        self.n_states, self.centres = n_gaussians // n_mix, self.densities.centres
        self.row_work = self.densities.row_work + 40 * n_gaussians

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickling would make the read-only arrays writable, and so compile other kernels."""
        return NormalEmissions, (self.gaussians, self.n_mix, self.needs_scatter)

    def as_rows(self, X: np.ndarray) -> np.ndarray:
        return row_major(X, np.float64)

    def log_likelihoods(self, X: np.ndarray) -> np.ndarray:
        return self.evidence(X).log_table

    def evidence(self, X: np.ndarray) -> Evidence:
        logs = np.empty((len(X), len(self.gaussians.means)))
        self.densities.fill(X, logs)
        shares = None
        if self.n_mix > 1:
            terms, logs = logs.reshape(-1, self.n_mix), np.empty((len(X), self.n_states))
            shares = room_for_shares(self.n_mix, logs.size)
            mix(terms, logs.ravel(), shares)
        logs.setflags(write=False)
        return Evidence(logs, detail=shares)

    def quick_evidence(self, X: np.ndarray, for_statistics: bool) -> Evidence:
        # Costly densities would gain little, and be worked out twice if logs prove necessary.
        is_cheap = self.densities.row_work < _CHEAP_WORK * self.n_states
        if is_cheap and not (for_statistics and self.n_mix > 1):  # those need each share
            table, peaks = np.empty((len(X) + 1, self.n_states)), np.empty(len(X) + 1)
            table[-1], peaks[-1] = 1, 0
            self.densities.fill_likelihoods(X, table, peaks, self.n_mix)
            return Evidence(table[:0], scaled=Scaled(table, peaks[-1], peaks))
        return self.evidence(X)

    def statistics(
        self, X: np.ndarray, posteriors: np.ndarray, evidence: Evidence, at: int
    ) -> Sums:
        weights = posteriors
        if self.n_mix > 1:
            weights = np.empty((posteriors.size, self.n_mix))
            share_out(posteriors.ravel(), evidence.detail, at * self.n_states, weights)
        return self.densities.moments(X, weights.reshape(len(X), -1))

    def draw(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        means, chosen = self.gaussians.means, states
        if self.n_mix > 1:
            chosen = np.empty_like(states)
            draw_outcomes(
                self.gaussians.weights.cumsum(axis=1), states, rng.random(len(states)), chosen
            )
            chosen += states * self.n_mix
        grouped = draw(
            means, self.gaussians.covariances, np.bincount(chosen, None, len(means)), rng
        )
        places = np.empty_like(chosen)
        places[chosen.astype(np.min_scalar_type(len(means))).argsort(kind="stable")] = np.arange(
            len(chosen)
        )
        return grouped.take(places, axis=0)

    def expectations(self) -> np.ndarray:
        weighted = self.gaussians.weights.reshape(-1, 1) * self.gaussians.means
        return weighted.reshape(-1, self.n_mix, self.n_features).sum(axis=1)
