"""Variational Bayes for a Gaussian mixture: its runs, starts and search."""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from fastkernels.compiled.em.conjugate import Pseudocounts, dirichlet_normalizer
from fastkernels.compiled.em.progress import Progress
from fastkernels.compiled.em.variational_mixture import (
    add_log_weights,
    expected_score,
    iterate_variational_mixture,
    update_concentrations,
)
from fastkernels.compiled.gaussian.evaluate import POSTERIORS
from fastkernels.engine.blocks import SMALLEST_SPLIT_WORK
from fastkernels.engine.em import Parameter
from fastkernels.engine.rows import Block, Rows
from fastkernels.fitting.mixture import MixtureTask
from fastkernels.fitting.partitions import Partitions, memberships_of
from fastkernels.fitting.search import SearchSettings
from fastkernels.fitting.stopping import negligible_gain
from fastkernels.fitting.variational.posteriors import GaussianPosterior, keep_above_priors, scaled
from fastkernels.fitting.variational.search import (
    VariationalRun,
    VariationalSearch,
    unrounded_partitions,
)
from fastkernels.gaussians.densities import Densities, keeps_precision
from fastkernels.gaussians.sample import on_sample
from fastkernels.gaussians.starts import choose_centres, nearest

_SEARCHED_ROWS, _SEARCHED_ROWS_EACH = 6000, 300  # in all, or if that is more, for each component
_MOST_MEMBERSHIPS = 1 << 21


class MixturePosterior(NamedTuple):
    mixing: Pseudocounts  # one Dirichlet, or a Beta for each stick
    components: GaussianPosterior

    @property
    def has_sticks(self) -> bool:
        return self.mixing.prior.size > self.components.family.n_components

    def scaled(self, factor: float) -> Self:
        return type(self)(scaled(self.mixing, factor), self.components.scaled(factor))

    def fitted(self, X: np.ndarray, weights: np.ndarray) -> Self:
        """After an M-step under rows × components weights, with the largest component first."""
        mixing, counts = scaled(self.mixing, 1), weights.sum(axis=0)
        order = np.lexsort((np.nan_to_num(X[:, 0]) @ weights, -counts.round(2)))
        update_concentrations(mixing, counts[order])
        return type(self)(mixing, self.components.fitted(X, weights.take(order, axis=1)))

    def densities(self, dtype: Any) -> Densities:
        """Those of a variational E-step."""
        densities, d = self.components.densities(dtype), self.components.family.n_features
        add_log_weights(self.mixing.posterior, self.components.wisharts, d, densities.log_norms)
        return densities


class VariationalMixtureRun(VariationalRun):
    plain_tol = 1e-3  # scikit-learn's

    def __init__(self, posterior: MixturePosterior, task: MixtureTask) -> None:
        self.posterior, self.task, self.family = posterior, task, posterior.components.family
        self.n_parameters = self.family.n_parameters() + self.family.n_components - 1
        self._tables = posterior.mixing, *posterior.components.tables
        means, factors = self.family.gaussians.means, self.family.gaussians.factors
        self.work = 2 * self.family.row_work * (task.sizes.item() + factors.shape[1])
        self.is_compiled = (
            isinstance(task.data, Rows)
            and self.work <= SMALLEST_SPLIT_WORK
            and keeps_precision(means, factors, task.masses, task.dtype)
        )
        self._loop: Any = None

    def iterate(self, active: np.ndarray) -> np.ndarray:
        (mixing, components), family = self.posterior, self.family
        densities = self.posterior.densities(self.task.dtype)
        expect = partial(densities.expect, active=active)
        scores, sums = self.task.data.total(expect, 2 * densities.row_work)
        factors, d = family.gaussians.factors, family.n_features
        entropy = scores - expected_score(sums, densities.log_norms, factors, d)
        update_concentrations(mixing, sums.counts)
        components.update(densities, sums)
        return entropy + dirichlet_normalizer(mixing.posterior) + components.normalizer()

    def iterate_compiled(self, progress: Progress) -> bool:
        if self._loop is None:
            (mixing, components), block = self.posterior, self._block()[:3]
            arguments = block, mixing, components.wisharts, self.family.in_training(block[0])
            self._loop = self.family.factorizing(partial(iterate_variational_mixture, *arguments))
        return self._loop(progress)

    def _block(self) -> Block:
        rows: Any = self.task.data
        return rows.block(slice(0, len(rows.X)))

    def memberships(self) -> np.ndarray:
        densities = self.posterior.densities(self.task.dtype)
        return densities.apply(self._block().X, 1, what=POSTERIORS).astype(np.float64, copy=False)

    def negligible_gain(self) -> float:
        return negligible_gain(self.n_parameters, self.task.n_rows, self.task.dtype)

    def parameters(self) -> list[Parameter]:
        counted = [Parameter(table.posterior, self.task.n_rows, True) for table in self._tables]
        return counted + self.posterior.components.trained()

    def project(self, strictly: bool) -> bool:
        keep_above_priors(self._tables)
        return self.posterior.components.project(strictly)


def _labels(family: Any, block: Block, rng: np.random.Generator) -> np.ndarray:
    """Each row's nearest centre, by the family's way to start."""
    count, columns, method = family.n_components, family.columns, family.start_method
    if method == "random":
        return rng.integers(count, size=len(block.X))
    centres = choose_centres(block, count, columns, method, rng, family.n_jobs)
    return nearest(block.X, centres, columns.spread)


def guess_posteriors(
    blank: MixturePosterior, task: MixtureTask, n_starts: int, rng: np.random.Generator
) -> list[MixturePosterior]:
    """Ordinary starts."""
    family, guess = blank.components.family, partial(_guesses, blank, n_starts, rng)
    return on_sample(task.data, task.sizes, family.n_features, family.n_components, guess)


def _guesses(
    blank: MixturePosterior, n_starts: int, rng: np.random.Generator, block: Block
) -> list[MixturePosterior]:
    family = blank.components.family
    starts = (
        memberships_of(_labels(family, block, rng), family.n_components) for _ in range(n_starts)
    )
    return [blank.fitted(block.X, memberships * block.weights[:, None]) for memberships in starts]


class _MixtureProblem:
    """See `VariationalProblem`. A part of the data weighs as a part, or it would be overfitted."""

    most_starts = 3

    def __init__(self, blank: MixturePosterior, block: Block, share: float, n_jobs: Any) -> None:
        self.blank, self.block, self.family = blank, block, blank.components.family
        self.prefers_order, self._row_weights = blank.has_sticks, share * block.weights
        m, mass = len(block.X), self._row_weights.sum()
        self.weights = self._row_weights * (m / mass)
        is_even = mass == m and self._row_weights.max() == 1
        rows = Rows(block.X, None if is_even else self._row_weights, n_jobs=n_jobs)
        self.task = MixtureTask(rows, np.array([m]), np.array([mass]), block.X.dtype.type)

    @cached_property
    def _partitions(self) -> Partitions:
        return unrounded_partitions(self.block.X, self.family)

    def starts(self, settings: SearchSettings) -> Iterator[MixturePosterior]:
        first = _labels(self.family, self.block, settings.rng)
        for labels in chain([first], self._partitions.of_any_order(settings.rng)):
            yield self.fitted(memberships_of(labels, self.family.n_components))

    def fitted(self, memberships: np.ndarray) -> MixturePosterior:
        return self.blank.fitted(self.block.X, memberships * self._row_weights[:, None])

    def run_of(self, posterior: MixturePosterior) -> VariationalMixtureRun:
        return VariationalMixtureRun(posterior, self.task)

    def views(self) -> list[np.ndarray]:
        return [self._partitions.points]


def search_posteriors(
    blank: MixturePosterior, task: MixtureTask, settings: SearchSettings
) -> list[MixturePosterior]:
    """Starts for all the data, the likeliest winner first."""
    family, find = blank.components.family, partial(_finalists, blank, task.sizes.item(), settings)
    n = family.n_components
    n_rows = max(_SEARCHED_ROWS, min(_SEARCHED_ROWS_EACH * n, _MOST_MEMBERSHIPS // n))
    return on_sample(task.data, task.sizes, family.n_features, n, find, n_rows)


def _finalists(
    blank: MixturePosterior, n_rows: int, settings: SearchSettings, block: Block
) -> list[MixturePosterior]:
    share = len(block.X) / n_rows
    problem = _MixtureProblem(blank, block, share, settings.n_jobs)
    best = problem.fitted(VariationalSearch(problem, settings).best().memberships())  # in order
    # All the rows may have a use for components that a sample has not.
    return [best.scaled(1 / share), *_guesses(blank, int(share < 1), settings.rng, block)]
