"""A uniform component beside Gaussian ones, as Banfield and Raftery (1993) add for noise."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from fastkernels.compiled.gaussian.evaluate import LABELS, LOG_DENSITIES, POSTERIORS
from fastkernels.distributions.sample import Sample
from fastkernels.engine.blocks import Data, kernel_input
from fastkernels.engine.checks import check_finite, check_number, check_shape
from fastkernels.engine.rows import Block, map_rows
from fastkernels.gaussians.densities import Densities
from fastkernels.gaussians.sample import spaced_rows
from fastkernels.trellis.chain import log_of

OUTLIER = -1  # its label, which also indexes its column of probabilities
_FIRST_SHARE = 0.05
# A constant column's Gaussians have a variance of 1e-6. Its box gives them the same density.
_CONSTANT_WIDTH = (2e-6 * np.pi) ** 0.5
_REFERENCE_ROWS, _NEIGHBOURS = 300, 3
_ISOLATED = 3  # times the lower quartile of the distances to those neighbours


class Outliers(NamedTuple):
    """The density is the same outside the box, so that a row beyond the data is an outlier too."""

    box: np.ndarray  # the lowest value of each column, and the highest
    share: float

    @classmethod
    def around(cls, data: Data, earlier: "Outliers | None" = None) -> "Outliers":
        """In the smallest box that holds these rows, and the box of an `earlier` one."""
        corners = np.vstack(data.total(_corners, 0) + ([earlier.box] if earlier else []))
        check_finite(corners, allow_nan=True)
        box = np.array([np.fmin.reduce(corners), np.fmax.reduce(corners)], np.float64)
        return cls(np.nan_to_num(box), earlier.share if earlier else _FIRST_SHARE)

    @classmethod
    def checked(cls, box: Any, share: Any, n_features: int) -> "Outliers":
        """From a model's attributes."""
        check_number("outlier_share_", share, 0, 1)
        box = check_shape("outlier_box_", box, (2, n_features))
        if (box[1] < box[0]).any():
            raise ValueError("outlier_box_ must hold the lowest values, and then the highest.")
        return cls(box, float(share))

    def split(self, densities: Densities, X: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each row's log-density, and its chances of coming from a Gaussian and of not."""
        densities.fill(X, gaussian := np.empty(len(X), densities.dtype), densities.count)
        widths, log_shares = (
            self.box[1] - self.box[0],
            log_of(np.array([1 - self.share, self.share])),
        )
        log_widths = np.log(np.where(widths > 0, widths, _CONSTANT_WIDTH))
        has_gaps = np.isnan(X.min(initial=0))
        log_volumes = (X == X) @ log_widths if has_gaps else log_widths.sum()
        inlying, outlying = gaussian + log_shares[0], log_shares[1] - log_volumes
        scores = np.maximum(inlying, outlying) + np.log1p(np.exp(-abs(inlying - outlying)))
        return scores, np.exp(inlying - scores), np.exp(outlying - scores)

    def expect(self, densities: Densities, block: Block) -> tuple:
        """The E-step: the log-likelihood, the outliers' mass, and the Gaussians' moments."""
        scores, inlying, outlying = self.split(densities, block.X)
        weights = block.weights if len(block.weights) else 1.0
        inliers = block._replace(weights=kernel_input(inlying * weights))
        sums = densities.expect(inliers, np.ones(1, bool))[1]
        return (scores * weights).sum(), (outlying * weights).sum(), sums

    def apply(self, densities: Densities, X: Any, n_jobs: int | None, what: int) -> Any:
        """LABELS, POSTERIORS or the mixture's LOG_DENSITIES, for a whole table."""
        shape = (densities.count + 1,) if what == POSTERIORS else ()
        dtype, work = np.int64 if what == LABELS else densities.dtype, 2 * densities.row_work + 500
        fill = partial(self.fill, densities)
        return map_rows(fill, X, shape, dtype, work, n_jobs, densities.dtype, what)

    def fill(self, densities: Densities, X: np.ndarray, out: np.ndarray, what: int) -> None:
        """`apply` on a block."""
        scores, inlying, outlying = self.split(densities, X)
        if what == LOG_DENSITIES:
            out[:] = scores
            return
        shares = np.empty((len(X), densities.count), densities.dtype)
        densities.fill(X, shares, what=POSTERIORS)
        shares = np.column_stack([shares * inlying[:, None], outlying])
        if what == LABELS:
            labels = shares.argmax(axis=1)
            out[:] = np.where(labels == densities.count, OUTLIER, labels)
        else:
            out[:] = shares

    def draw(self, n_rows: int, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform(self.box[0], self.box[1], (n_rows, self.box.shape[1]))


def without_isolated_rows(sample: Sample, family: Any) -> Sample:
    """For a start. Otherwise k-means spends its centres on outliers, and EM leaves them there."""
    points = np.nan_to_num((sample.X - family.columns.median) / family.columns.spread)
    reference = np.unique(spaced_rows(points, _REFERENCE_ROWS), axis=0)
    nth = min(_NEIGHBOURS, len(reference) - 1)
    distances = np.partition(cdist(points, reference), nth)[:, nth]
    kept = distances <= _ISOLATED * np.quantile(distances, 0.25)
    if kept.all() or kept.sum() < 2 * family.n_components:
        return sample
    X, weights = kernel_input(sample.X[kept]), kernel_input(sample.weights[kept])
    return Sample(X, weights, np.array([0, len(X)]), is_partial=True)


def _corners(block: Block) -> list[np.ndarray]:
    X = block.X[block.weights > 0] if len(block.weights) else block.X
    return [np.fmin.reduce(X), np.fmax.reduce(X)] if len(X) else []
