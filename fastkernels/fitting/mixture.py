"""EM for a batch of mixtures, one for each group of rows: a distribution and its weights."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastkernels.compiled.columnwise.mixing import columnwise_mixture_pass
from fastkernels.compiled.em.columnwise import iterate_columnwise_mixture
from fastkernels.compiled.em.mixture import iterate_mixture
from fastkernels.compiled.em.probabilities import Probabilities, renormalize, update_probabilities
from fastkernels.compiled.em.progress import Progress
from fastkernels.compiled.gaussian.evaluate import POSTERIORS
from fastkernels.distributions.base import Distribution
from fastkernels.distributions.normal import Normal
from fastkernels.distributions.packed import Packed
from fastkernels.engine.blocks import SMALLEST_SPLIT_WORK, Data
from fastkernels.engine.em import Parameter, Run
from fastkernels.engine.rows import Block, Rows, row_major
from fastkernels.fitting.outliers import Outliers
from fastkernels.fitting.stopping import negligible_gain
from fastkernels.gaussians.densities import keeps_precision
from fastkernels.trellis.chain import log_of
from fastkernels.trellis.emissions import Emissions, Evidence

DEAD_WEIGHT = 1e-30  # positive in float32 too, so that a component with no data can come back


class MixtureTask(NamedTuple):
    """What all the runs on some rows have in common."""

    data: Data
    sizes: np.ndarray  # for each group, the rows that carry weight
    masses: np.ndarray  # and their total weight
    dtype: Any
    has_company: bool = False  # whether other runs can keep the other threads busy
    frozen_weights: np.ndarray | None = None  # a mask of the components that keep theirs
    outliers: Outliers | None = None  # a uniform component beside the others, as it starts

    @property
    def n_rows(self) -> float:
        """Of the first group. Large weights are taken to count copies of rows."""
        return max(self.sizes.item(0), self.masses.item(0))

    @property
    def row_mass(self) -> float:
        """The weight that stands for one of those rows."""
        return self.masses.item(0) / self.n_rows


def posteriors(evidence: Evidence, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's log-density under a mixture, and the components' shares of it."""
    joint = evidence.by_step() + log_of(weights)
    peaks = joint.max(axis=1, keepdims=True, initial=-1e308)
    shares = np.exp(joint - peaks)
    totals = shares.sum(axis=1, keepdims=True)
    return (peaks + log_of(totals))[:, 0], shares / np.maximum(totals, 1)


def _expect(emissions: Emissions, weights: np.ndarray, block: Block) -> tuple:
    X = emissions.as_rows(block.X)
    scores, shares = posteriors(evidence := emissions.evidence(X), weights)
    if len(block.weights):
        scores, shares = (
            np.where(block.weights > 0, scores, 0) * block.weights,
            shares * block.weights[:, None],
        )
    if not (score := scores.sum()) > -np.inf:
        raise ValueError("No component can produce some row of X. Look for zeros in the start.")
    return score, shares.sum(axis=0), emissions.statistics(X, shares, evidence, 0)


class MixtureRun(Run):
    """One mixture of any family. It trains `distribution` and `weights` in place."""

    plain_tol = 1e-3  # scikit-learn's
    outliers: Outliers | None = None
    outlier_share: np.ndarray
    masses: np.ndarray  # of each component, at the latest `iterate`

    def __init__(self, distribution: Distribution, weights: np.ndarray, task: MixtureTask) -> None:
        self.distribution, self.task, self.n_models = distribution, task, len(task.sizes)
        self.weights = weights = np.array(weights, np.float64, order="C").reshape(self.n_models, -1)
        pseudocounts, floor = np.zeros(weights.shape), np.full(weights.shape, DEAD_WEIGHT)
        if (frozen := task.frozen_weights) is not None:  # they get no rows, and rest on a floor
            pseudocounts[:, frozen], floor[:, frozen] = -np.inf, weights[:, frozen]
        self._mixing = Probabilities(weights, pseudocounts, floor, True)
        self._row_work = 2 * distribution.row_work / self.n_models
        self.work = self._row_work * int(task.sizes.sum())

    def iterate(self, active: np.ndarray) -> np.ndarray:
        emissions = self.distribution.emissions()
        expect = partial(_expect, emissions, self.weights[0])
        score, counts, statistics = self.task.data.total(expect, self._row_work)
        self.distribution.update(emissions, statistics)
        self.update_weights(counts)
        return score / self.task.masses

    def update_weights(self, masses: np.ndarray) -> None:
        """The M-step of the weights."""
        self.masses = masses
        update_probabilities(self._mixing, masses.reshape(self.weights.shape))

    def memberships(self, X: np.ndarray) -> np.ndarray:
        emissions = self.distribution.emissions()
        return posteriors(emissions.evidence(emissions.as_rows(X)), self.weights[0])[1]

    def n_parameters(self) -> int:
        return self.distribution.n_parameters() + self.weights.size - 1

    def negligible_gain(self) -> float:
        n_rows = self.task.n_rows
        return negligible_gain(self.n_parameters(), n_rows, self.task.dtype) / n_rows

    def log_likelihood(self) -> float:
        return float(self.objectives[0]) * self.task.n_rows

    def counts(self) -> np.ndarray:
        return self.weights[0] * self.task.n_rows

    def gives_up(self) -> bool:
        return self.distribution.n_collapsed > 0

    def parameters(self) -> list[Parameter]:
        return [Parameter(self.weights, 0.5, is_positive=True), *self.distribution.trained()]

    def project(self, strictly: bool) -> bool:
        if strictly:
            renormalize(self._mixing)
        return self.distribution.project(strictly)


def _expect_columnwise(model: Any, weights: np.ndarray, block: Block) -> tuple:
    found = np.empty(len(weights)), np.empty(model.values.shape)
    X = row_major(block.X, np.float64)
    return columnwise_mixture_pass(X, block.weights, model, weights, *found), *found


class ColumnwiseMixtureRun(MixtureRun):
    """Independent columns of the built-in families have a fused E-step."""

    def __init__(self, packed: Packed, weights: np.ndarray, task: MixtureTask) -> None:
        super().__init__(packed.distribution, weights, task)
        is_small = self.work <= SMALLEST_SPLIT_WORK * (1 + 9 * task.has_company)
        self._packed, self.is_compiled = packed, is_small and isinstance(task.data, Rows)

    def iterate(self, active: np.ndarray) -> np.ndarray:
        expect = partial(_expect_columnwise, self._packed.read(), self.weights[0])
        score, counts, sums = self.task.data.total(expect, self._row_work)
        if not score > -np.inf:
            return super().iterate(active)  # which names the fault
        self._packed.update(sums)
        self.update_weights(counts)
        return score / self.task.masses

    def iterate_compiled(self, progress: Progress) -> bool:
        rows: Any = self.task.data
        X, row_weights = rows.block(slice(0, len(rows.X)))[:2]
        data = row_major(X, np.float64), row_weights, float(self.task.masses[0]), self._mixing
        return self._packed.iterate(iterate_columnwise_mixture, data, progress)


class GaussianMixtureRun(MixtureRun):
    """Gaussians have a fused E-step, which takes all the groups in one pass."""

    distribution: Normal

    def __init__(self, distribution: Normal, weights: np.ndarray, task: MixtureTask) -> None:
        super().__init__(distribution, weights, task)
        self.work += distribution.update_work
        self.is_compiled = self._fits_one_call()
        self._loop: Any = None

    def _fits_one_call(self) -> bool:
        task, gaussians = self.task, self.distribution.gaussians
        if not (isinstance(task.data, Rows) and self.distribution.has_compiled_loop):
            return False
        # Factorising a d × d covariance costs about as much as d more rows.
        work = self.work + self._row_work * gaussians.factors.shape[1]
        is_small = work <= SMALLEST_SPLIT_WORK * (1 + 9 * task.has_company)
        return is_small and keeps_precision(
            gaussians.means, gaussians.factors, task.masses, task.dtype
        )

    def iterate(self, active: np.ndarray) -> np.ndarray:
        densities = self.distribution.densities(self.weights, self.task.dtype)
        expect = partial(densities.expect, active=active)
        scores, sums = self.task.data.total(expect, 2 * densities.row_work / self.n_models)
        self.distribution.update(densities, sums)
        self.update_weights(sums.counts)
        return scores / self.task.masses

    def memberships(self, X: np.ndarray) -> np.ndarray:
        densities = self.distribution.densities(self.weights, X.dtype)
        return densities.apply(X, 1, what=POSTERIORS).astype(np.float64, copy=False)

    def iterate_compiled(self, progress: Progress) -> bool:
        if self._loop is None:
            rows: Any = self.task.data
            block, normal = rows.block(slice(0, len(rows.X)))[:3], self.distribution
            arguments = block, self.task.masses, self._mixing, normal.in_training(block[0])
            self._loop = normal.factorizing(partial(iterate_mixture, *arguments))
        return self._loop(progress)


class OutlierRun(GaussianMixtureRun):
    """One Gaussian mixture, beside a uniform component."""

    def __init__(self, distribution: Normal, weights: np.ndarray, task: MixtureTask) -> None:
        super().__init__(distribution, weights, task)
        assert task.outliers is not None
        self._box, self.outlier_share = task.outliers.box, np.array([task.outliers.share])
        self.is_compiled = False

    @property
    def outliers(self) -> Outliers:  # type: ignore[override]
        return Outliers(self._box, self.outlier_share.item())

    def iterate(self, active: np.ndarray) -> np.ndarray:
        densities = self.distribution.densities(self.weights, self.task.dtype)
        expect = partial(self.outliers.expect, densities)
        score, outlying, sums = self.task.data.total(expect, 3 * densities.row_work)
        self.distribution.update(densities, sums)
        self.update_weights(sums.counts)
        self.outlier_share[:] = np.clip(outlying / self.task.masses, DEAD_WEIGHT, 1 - 1e-9)
        return score / self.task.masses

    def memberships(self, X: np.ndarray) -> np.ndarray:
        densities = self.distribution.densities(self.weights, X.dtype)
        return self.outliers.apply(densities, X, 1, POSTERIORS)[:, :-1].astype(np.float64)

    def counts(self) -> np.ndarray:
        return super().counts() * (1 - self.outlier_share)

    def parameters(self) -> list[Parameter]:
        return [Parameter(self.outlier_share, 0.5, is_positive=True), *super().parameters()]

    def project(self, strictly: bool) -> bool:
        return self.outlier_share.item() < 1 and super().project(strictly)


def mixture_run(distribution: Distribution, weights: np.ndarray, task: MixtureTask) -> MixtureRun:
    if isinstance(distribution, Normal):
        return (OutlierRun if task.outliers else GaussianMixtureRun)(distribution, weights, task)
    if packed := Packed.of(distribution):
        return ColumnwiseMixtureRun(packed, weights, task)
    return MixtureRun(distribution, weights, task)
