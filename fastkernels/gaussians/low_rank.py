"""Passes over wide rows under Gaussians whose precisions are a diagonal less a low rank."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastkernels.compiled.gaussian.evaluate import LABELS, LIKELIHOODS, LOG_DENSITIES
from fastkernels.compiled.gaussian.factors import HALF_LOG_TWO_PI
from fastkernels.compiled.gaussian.low_rank import (
    LowRankComponents,
    LowRankSums,
    evaluate_low_rank,
    low_rank_components,
    low_rank_e_step,
    padded_rank,
)
from fastkernels.compiled.gaussian.sums import Sums
from fastkernels.engine.blas import small_algebra
from fastkernels.engine.blocks import kernel_input
from fastkernels.engine.rows import Block
from fastkernels.gaussians.densities import NO_LABELS, NO_VALUES, Densities
from fastkernels.gaussians.shapes import Structure
from fastkernels.gaussians.sums import symmetric

_NO_VALUES, _NO_PEAKS = NO_VALUES[np.float64], np.empty(0)
_LEADING_SHARE = 0.2  # of the features, besides as many as the rank, that bound a distance
_PRUNED_FROM_COUNT, _PRUNED_FROM_ROWS = 3, 256


def is_wide(d: int, rank: int) -> bool:
    """Whether working with the rank is cheaper than working with d × d matrices."""
    return 0 < rank <= d / 4 - 4


def low_rank_work(n_components: int, d: int, rank: int) -> float:
    """See `scoring_work`."""
    return n_components * (d * (padded_rank(rank) + 2) + 24) + 8 * d


class LowRankDensities(Densities):
    """Precisions diag(diagonals) - B Bᵀ, where B is a component's `projections`: d × rank.

    A block with gaps takes the d × d matrices. Moments are `LowRankSums` either way.
    """

    def __init__(
        self,
        weights: np.ndarray,
        means: np.ndarray,
        diagonals: np.ndarray,
        projections: np.ndarray,
        dtype: DTypeLike,
    ) -> None:
        n, d, rank = projections.shape
        self.dtype, self.row_work = np.dtype(dtype).type, low_rank_work(n, d, rank)
        self.weights, (self.n_groups, self.count) = np.array(weights), weights.shape
        self.centres, self.diagonals = kernel_input(np.array(means, np.float64)), diagonals
        self.projections = projections
        log_remainders = np.linalg.slogdet(self._remainders(0))[1]
        self.log_determinants = np.log(diagonals).sum(axis=1) + log_remainders
        with np.errstate(divide="ignore"):
            self.log_norms = np.log(weights, dtype=np.float64) - d * HALF_LOG_TWO_PI
        self.log_norms += self.log_determinants.reshape(weights.shape) / 2
        self._whole = low_rank_components(self.centres, diagonals, projections, self.log_norms)

    def _remainders(self, first: int) -> np.ndarray:
        """I - BᵀP⁻¹B, over the features from `first` on."""
        B = self.projections[:, first:]
        return np.eye(B.shape[2]) - B.mT @ (B / self.diagonals[:, first:, None])

    @cached_property
    def _bounds(self) -> LowRankComponents:
        """The distances on the first features, by a Schur complement, under the whole's norms."""
        _, d, rank = self.projections.shape
        m = rank + int(_LEADING_SHARE * d)
        B = self.projections[:, :m] @ np.linalg.cholesky(np.linalg.inv(self._remainders(m)))
        return low_rank_components(self.centres[:, :m], self.diagonals[:, :m], B, self.log_norms)

    def _components(self, X: np.ndarray, may_prune: bool) -> tuple[LowRankComponents, ...]:
        """The whole ones, and those that kernels are to begin with."""
        is_worthwhile = self.count >= _PRUNED_FROM_COUNT and len(X) >= _PRUNED_FROM_ROWS
        return self._whole, self._bounds if may_prune and is_worthwhile else self._whole

    @cached_property
    def dense(self) -> Densities:
        B, d = self.projections, self.centres.shape[1]
        with small_algebra(d):
            precisions = self.diagonals[:, None] * np.eye(d) - B @ B.mT
            factors = np.linalg.cholesky(precisions[:, ::-1, ::-1])[:, ::-1, ::-1]
        return Densities(self.weights, self.centres, factors, np.float64)

    def fill(self, X: np.ndarray, out: np.ndarray, run: int = 1, what: int = LOG_DENSITIES) -> None:
        found = np.empty(out.shape) if out.dtype == np.float32 else out
        results = (_NO_VALUES, found) if what == LABELS else (found, NO_LABELS)
        if not self._evaluate(X, run, what, *results, _NO_PEAKS):
            self.dense.fill(X, found, run, what)
        out[...] = found

    def fill_likelihoods(self, X: np.ndarray, out: np.ndarray, peaks: np.ndarray, run: int) -> None:
        if not self._evaluate(X, run, LIKELIHOODS, out, NO_LABELS, peaks):
            self.dense.fill_likelihoods(X, out, peaks, run)

    def _evaluate(self, X: np.ndarray, run: int, what: int, out: np.ndarray, *more: Any) -> bool:
        X, out = kernel_input(X, np.float64), out if out.ndim > 1 else out[:, None]
        is_of_mixture = run == self.count or (run == 1 and what == LABELS)
        components = self._components(X, may_prune=is_of_mixture and self.n_groups == 1)
        return evaluate_low_rank(X, *components, run, what, out, *more)

    def impute(self, X: Any, n_jobs: int | None) -> Any:
        return self.dense.impute(X, n_jobs)

    def moments(self, X: np.ndarray, weights: np.ndarray) -> Any:
        sums, given = self._empty_sums(), (X, _NO_PEAKS, weights)
        if np.isnan(self._add(*given, 0, len(self.centres), sums)):
            return self._projected(self.dense.moments(X, weights))
        return sums

    def expect(self, block: Block, active: np.ndarray, hard: bool = False) -> tuple[Any, Any]:
        scores, sums, groups = np.zeros(self.n_groups), self._empty_sums(), block.group_rows()
        for group, rows in enumerate(groups):
            if active[group]:
                given = block.X[rows], block.weights[rows], _NO_VALUES
                scores[group] = self._add(*given, group * self.count, self.count, sums)
        if hard or np.isnan(scores).any():
            scores, scatter = self.dense.expect(block, active, hard)
            return scores, self._projected(scatter)
        return scores, sums

    def _add(self, X: np.ndarray, row_weights: np.ndarray, given: np.ndarray, *more: Any) -> float:
        arrays = (kernel_input(array, np.float64) for array in (X, row_weights, given))
        return low_rank_e_step(*arrays, *self._components(X, may_prune=not len(given)), *more)

    def _empty_sums(self) -> Any:
        n, d, rank = self.projections.shape
        shapes = (), (d,), (1, d), (padded_rank(rank), d)
        return LowRankSums(*(np.zeros((n, *shape)) for shape in shapes))

    def _projected(self, sums: Sums) -> LowRankSums:
        counts, first, scatter = symmetric(sums)
        with small_algebra(d := first.shape[1]):
            projected = self._whole.projections[..., :d] @ scatter
        return LowRankSums(counts, first, scatter.diagonal(0, 1, 2)[:, None].copy(), projected)


class _Recovered(LowRankDensities):
    """For Gaussians that are held as matrices, whose M-step needs the whole scatter."""

    def moments(self, X: np.ndarray, weights: np.ndarray) -> Sums:
        return self.dense.moments(X, weights)

    def expect(self, block: Block, active: np.ndarray, hard: bool = False) -> tuple[Any, Sums]:
        return self.dense.expect(block, active, hard)


def densities_for(
    structure: Structure,
    weights: np.ndarray,
    means: np.ndarray,
    factors: np.ndarray,
    dtype: DTypeLike,
) -> Densities:
    """`Densities` that score a row in d × rank steps, if the factors do have the structure's rank.

    Models hold only the matrices, which users may edit, so the low rank is found again in them.
    """
    if not is_wide(d := means.shape[1], structure.rank):
        return Densities(weights, means, factors, dtype)
    rounding, U = np.finfo(factors.dtype).eps, factors.astype(np.float64, copy=False)
    with small_algebra(d), np.errstate(all="ignore"):
        if np.isfinite(precisions := U @ U.mT).all():
            units = np.sqrt(precisions.diagonal(0, 1, 2))[..., None]
            diagonals, B, error = _split(precisions / units / units.mT, structure.rank)
            found = _Recovered(weights, means, diagonals * units[..., 0] ** 2, B * units, dtype)
            # The widest directions hardly show in a precision, but they do in its determinant.
            drift = found.log_determinants - np.log(U.diagonal(0, 1, 2) ** 2).sum(axis=1)
            if error < rounding ** (2 / 3) and abs(drift).max() < rounding**0.5:
                return found
    return Densities(weights, means, factors, dtype)


def _split(matrices: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray, float]:
    """The diagonals and B with matrices = diagonal - B Bᵀ, if they exist, and the largest error.

    Blocks off the diagonal hold only B Bᵀ, and for a low rank any three give the fourth.
    """
    d = matrices.shape[1]
    sketch, common = np.random.default_rng(0).normal(size=(d, rank + 2)), -matrices
    thirds = [slice(first, None, 3) for first in range(3)]
    for i, a, b in zip(thirds, thirds[1:] + thirds[:1], thirds[2:] + thirds[:2], strict=True):
        core = np.linalg.pinv(sketch[b].T @ common[:, b, a] @ sketch[a], 1e-12)
        left, right = common[:, i, a] @ sketch[a] @ core, common[:, i, b] @ sketch[b]
        common[:, np.arange(d)[i], np.arange(d)[i]] = (left * right).sum(axis=2)
    basis = np.linalg.qr(common @ sketch)[0]
    values, vectors = np.linalg.eigh(basis.mT @ common @ basis)
    B = basis @ vectors[..., -rank:] * np.sqrt(values[:, None, -rank:].clip(0))
    return (matrices + common).diagonal(0, 1, 2), B, float(abs(common - B @ B.mT).max())
