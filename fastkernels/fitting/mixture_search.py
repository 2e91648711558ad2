"""A mixture as a problem for the search."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastkernels.distributions.base import Distribution
from fastkernels.distributions.sample import Sample
from fastkernels.engine.rows import Block, Rows
from fastkernels.fitting.mixture import MixtureRun, MixtureTask, mixture_run
from fastkernels.fitting.outliers import without_isolated_rows
from fastkernels.fitting.partitions import Partitions, memberships_of
from fastkernels.fitting.search import Problem, Search, SearchSettings, best_on_all
from fastkernels.gaussians.sample import on_sample

_FEWEST_ROWS = 3000
_MOST_VALUES = 1 << 20  # in the sample's memberships
_GROWTH = 8

Start = tuple[Distribution, np.ndarray]


def _sample_sizes(family: Distribution) -> list[int]:
    """First enough for each component's parameters, and last as many rows as memory allows."""
    n, d = family.n_components, family.n_features
    most = max(_FEWEST_ROWS, 48 * n, min(_MOST_VALUES // max(n, d // 4), 100_000))
    sizes = [min(max(_FEWEST_ROWS, n * max(100, 12 * d * family.has_correlations)), most)]
    while 2 * sizes[-1] < most:
        sizes.append(min(_GROWTH * sizes[-1], most))
    return sizes


class MixtureProblem(Problem):
    """On a sample of the rows of `whole`. `earlier_fits` come from smaller samples."""

    def __init__(
        self,
        family: Distribution,
        given_weights: Any,
        whole: MixtureTask,
        sample: Sample,
        earlier_fits: Sequence[Start],
        can_grow: bool,
        n_jobs: int | None,
    ) -> None:
        self.family, self.sample, m, n_rows = family, sample, len(sample.X), whole.n_rows
        self.given_weights, self.earlier_fits = given_weights, earlier_fits
        self.can_move = given_weights is None and family.is_blank()
        self.can_grow = can_grow and sample.is_partial
        mass, self.dtype = sample.weights.sum(), sample.X.dtype.type
        self.weights = sample.weights * (m / mass)
        self.scale, self.share = (m, m / n_rows) if sample.is_partial else (n_rows, 1.0)
        is_even = mass == m and sample.weights.max() == 1
        rows = Rows(sample.X, None if is_even else sample.weights, n_jobs=n_jobs)
        self.task = whole._replace(
            data=rows, sizes=np.array([m]), masses=np.array([mass]), dtype=self.dtype,
            has_company=True,
        )  # fmt: skip

    @cached_property
    def _partitions(self) -> Partitions:
        points = self.family.coordinates(self.sample.X)
        return Partitions(points, self.family.n_components, self.family.columns)

    def starts(self, rng: np.random.Generator) -> Iterator[MixtureRun]:
        while True:
            start, shares = self.family.started(self.sample, rng)
            yield mixture_run(
                start, shares if self.given_weights is None else self.given_weights, self.task
            )
            if self.can_move:
                break
        for labels in self._partitions.of_any_order(rng):
            yield self.run_from(memberships_of(labels, self.family.n_components), rng)

    def earlier(self) -> list[MixtureRun]:
        return [mixture_run(*start, self.task) for start in self.earlier_fits]

    def run_from(self, memberships: np.ndarray, rng: np.random.Generator) -> MixtureRun:
        weighted = memberships * self.weights[:, None]
        counts = self.weights @ memberships + 0.5
        distribution = self.family.fitted_to(self.sample, weighted, rng)
        return mixture_run(distribution, counts / counts.sum(), self.task)

    def memberships(self, run: Any) -> np.ndarray:
        return run.memberships(self.sample.X)

    def views(self) -> list[np.ndarray]:
        return [self._partitions.points]


def search_mixture(
    family: Distribution, given_weights: Any, task: MixtureTask, settings: SearchSettings
) -> MixtureRun:
    """A run on all the data, from the best fit that a search finds."""
    n, d, sizes = family.n_components, family.n_features, _sample_sizes(family)
    starts: list[Start] = []
    whole = task._replace(data=None)  # type: ignore[arg-type]  # it travels, and the rows must not
    for n_rows in sizes:
        find = partial(
            _finalists, family, given_weights, whole, starts[:1], n_rows < sizes[-1], settings
        )
        starts, wants_more_rows = on_sample(task.data, task.sizes, d, n, find, n_rows)
        if not wants_more_rows:
            break
    return best_on_all([mixture_run(start, weights, task) for start, weights in starts], settings)


def _finalists(
    family: Distribution,
    given_weights: Any,
    whole: MixtureTask,
    earlier: list[Start],
    can_grow: bool,
    settings: SearchSettings,
    block: Block,
) -> tuple[list[Start], bool]:
    sample = Sample(*block[:3], is_partial=len(block.X) < whole.sizes.item(0))
    if whole.outliers:
        start, shares = family.started(without_isolated_rows(sample, family), settings.rng)
        earlier = [*earlier, (start, shares if given_weights is None else given_weights)]
    problem = MixtureProblem(
        family, given_weights, whole, sample, earlier, can_grow, settings.n_jobs
    )
    runs = (search := Search(problem, settings)).finalists()
    return [(run.distribution.loosened(), run.weights) for run in runs], search.wants_more_rows
