"""What `Normal` becomes when it has lags or covariates."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import ndtr

from fastkernels.compiled.em.chain import ChainInTraining
from fastkernels.compiled.em.progress import Progress
from fastkernels.compiled.em.regression import (
    Lines,
    add_earlier_steps,
    iterate_regression_hmm,
    least_squares,
)
from fastkernels.compiled.gaussian.sums import Sums
from fastkernels.distributions.base import CompiledLoop, Distribution, TrainingData
from fastkernels.distributions.normal import Normal
from fastkernels.distributions.regression_emissions import (
    RegressionEmissions,
    residuals_of,
    row_work,
    weighted_sums,
)
from fastkernels.distributions.sample import Sample
from fastkernels.engine.checks import check_number, check_shape
from fastkernels.engine.em import Parameter
from fastkernels.engine.memory import check_memory
from fastkernels.engine.rows import Block, Transformed, row_major
from fastkernels.gaussians.columns import describe_data
from fastkernels.gaussians.parameters import Gaussians
from fastkernels.gaussians.soundness import Flaws
from fastkernels.trellis.emissions import Emissions

_MOST_CLUSTERED_SLOPES = 8
_MANY_ROWS = 10  # for each of a line's parameters
_THIN = 0.25  # of the pooled variance


class Regression(Distribution):
    """y = means[state] + coefficients[state] @ (lags, covariates) + noise, which is a `Normal`."""

    parameters: ClassVar[tuple[str, ...]] = ("means", "coefficients", "covariances")
    has_spread = True

    means: Any
    coefficients: Any
    covariances: Any
    _noise: Normal  # as the latest M-step left it

    @classmethod
    def of(cls, normal: Normal) -> Self:
        check_number("lags", normal.lags, whole=True)
        names = normal.covariates
        names = () if names is None else (names,) if isinstance(names, str) else tuple(names)
        given = {name: vars(normal)[name] for name in ("n_features",) if name in vars(normal)}
        given |= {name: getattr(normal, name) for name in ("lags", *cls.parameters)}
        return cls().replace(normal=normal, covariates=names, **given)

    def as_normal(self) -> Normal:
        return self.normal.replace(**self.values(), n_features=self.n_features)

    @property
    def ranges(self) -> Any:  # type: ignore[override]
        return self.normal.ranges

    @property
    def _shape(self) -> tuple[int, int, int]:
        d = self.n_features
        return self.n_components, d, d * self.lags + len(self.covariates)

    def sized(self, n_components: int) -> Self:
        noise = self.normal.replace(means=self.means, covariances=self.covariances)
        twin = self.replace(n_components=n_components, _noise=noise.sized(n_components))
        if self.means is not None:
            twin.means, twin.n_features = twin._noise.means.copy(), twin._noise.n_features
        if self.covariances is not None:
            twin.covariances = twin._noise.covariances.copy()
        if self.coefficients is not None:
            shape = (n_components, None, None) if self.means is None else twin._shape
            twin.coefficients = check_shape("coefficients", self.coefficients, shape).copy()
        twin._centre, twin._spread = np.zeros(twin._shape[2]), np.ones(twin._shape[2])
        return twin

    def adapt_to(self, data: TrainingData, smooths: bool) -> None:
        """The floor follows what one regression on all the rows leaves unexplained."""
        self._check_width(None if self.means is None else self.n_features, data)
        n, d, q = self._shape
        check_memory(64 * n * (d + q) ** 2, f"A regression on {q} columns")
        if self.coefficients is not None:
            check_shape("coefficients", self.coefficients, (n, d, q))
        columns = describe_data(data.rows, data.n_rows, np.float64)
        middle, self._spread = np.nan_to_num(columns.median), columns.spread[d:]
        self._pooled = pooled = Lines(middle[None, :d].copy(), np.zeros((1, d, q)), middle[d:])
        sums = data.rows.total(partial(_pooled_sums, pooled), self.row_work)
        if not sums[0, q, q] > 0:
            raise ValueError(f"X has no whole row that follows {self.lags} whole ones.")
        least_squares(sums, np.ones((1, q + 1), bool), pooled, np.empty(1))

        self._is_free = np.ones((n, q + 1), bool)
        self._is_free[self.frozen.get("coefficients", []), :q] = False
        self._is_free[self.frozen.get("means", []), q] = False
        self._centre = pooled.centre * self._is_free[:, q].all()  # a frozen intercept is at x = 0
        frozen = {name: mask for name, mask in self.frozen.items() if name == "covariances"}
        self._noise = self._noise.replace(frozen=frozen)
        residuals = Transformed(data.rows, partial(_pooled_residuals, pooled))
        self._noise.adapt_to(data._replace(rows=residuals, dtype=np.float64), smooths)

    def coordinates(self, X: np.ndarray) -> np.ndarray:
        """The pooled residuals, and the pull of each on the first few slopes."""
        (residuals,), few = residuals_of(X, self._pooled), slice(_MOST_CLUSTERED_SLOPES)
        scaled = ((X[:, self.n_features :] - self._pooled.centre) / self._spread)[:, few]
        return np.hstack([residuals, residuals[:, :1] * scaled.clip(-3, 3)])

    def fitted_to(self, sample: Sample, weights: np.ndarray, rng: np.random.Generator) -> Self:
        # One imagined row in each component, spread over the sample, keeps it from collapsing.
        weights = weights + weights.sum(axis=1, keepdims=True) / len(weights)
        (n, d, _), noise = self._shape, self._noise
        variances = noise.structure.of_variances(noise.columns.spread**2)
        stack = np.broadcast_to(variances, noise.structure.stacked_shape(1, n, d))
        guesses = [array.repeat(n, axis=0) for array in self._pooled[:2]]
        guesses.append(stack.reshape(noise.structure.public_shape(n, d)))
        values = dict(zip(self.parameters, guesses, strict=True))
        values |= {name: getattr(self, name) for name in self.frozen}
        twin = self.replace(**values).copy()
        twin.update(None, weighted_sums(row_major(sample.X, np.float64), weights, twin._lines))
        return twin

    @property
    def _lines(self) -> Lines:
        return Lines(self.means, self.coefficients, self._centre)

    @property
    def row_work(self) -> float:
        return row_work(*self._shape)

    def _matrices(self) -> np.ndarray:
        (n, d, _), structure = self._shape, self._noise.structure
        return structure.matrices(self.covariances.reshape(structure.stacked_shape(1, n, d)), n, d)

    def emissions(self) -> Emissions:
        lines = Lines(self.means.copy(), self.coefficients.copy(), self._centre)
        return RegressionEmissions(lines, self._matrices(), self.lags)

    def update(self, emissions: Any, statistics: np.ndarray) -> None:
        (n, d, _), sums = self._shape, statistics.copy()
        least_squares(sums, self._is_free, self._lines, counts := np.empty(n))
        scatter, noise = sums[:, -d:, -d:], self._floored()
        if not noise.structure.has_correlations:
            scatter = scatter.diagonal(0, 1, 2)[:, None]
        moments = Sums(counts, np.zeros((n, d)), scatter.copy())
        noise.gaussians.update(moments, self.means, noise.floor, noise.priors)
        self._keep(noise)

    def _floored(self) -> Normal:
        noise, even = self._noise, np.ones(self.n_components)
        gaussians = Gaussians.create(
            noise.structure, self.means, self.covariances, even, noise.floor
        )
        return noise.replace(gaussians=gaussians)

    def _keep(self, noise: Normal) -> None:
        self._noise, self.n_collapsed = noise, noise.n_collapsed
        self.covariances[...] = noise.values()["covariances"]

    def hmm_loop(self, X: np.ndarray, chain: ChainInTraining) -> CompiledLoop | None:
        is_plain = self.normal.covariance_type in ("full", "tied", "diag", "spherical")
        if self.n_features > 1 or not is_plain or "covariances" in self.frozen:
            return None
        X, floor = row_major(X, np.float64), self._noise.floor.variances.item()

        def iterate(progress: Progress) -> bool:
            trained = self._lines, self._is_free, self.covariances.reshape(-1)
            goes_on = iterate_regression_hmm(X, chain, *trained, floor, progress)
            self._keep(self._floored())
            return goes_on

        return iterate

    def trained(self) -> list[Parameter]:
        deviations = np.sqrt(self._matrices().diagonal(0, 1, 2))
        offset = np.linalg.norm(self._centre / self._spread)  # an intercept swings with the slopes
        return [
            Parameter(self.means, 2 * deviations * (1 + offset)),
            Parameter(self.coefficients, 2 * deviations[..., None] / self._spread),
            Parameter(self.covariances, 3 * (abs(self.covariances) + deviations.min() ** 2)),
        ]

    def project(self, strictly: bool) -> bool:
        return True  # `emissions` refuses a covariance that is not one

    def flaws(self, counts: np.ndarray) -> Flaws:
        """Of the many lines through scattered rows, some pass close to a dozen by chance."""
        n_slopes, variances = self._shape[2], self._matrices().diagonal(0, 1, 2)
        found = self._noise.flaws(np.maximum(counts - n_slopes, 1e-9))
        is_few = counts < _MANY_ROWS * (n_slopes + 2)
        thinness = np.log(_THIN * (counts @ variances) / counts.sum() / variances[is_few]).clip(0)
        return found._replace(discount=found.discount + (n_slopes + 1) * thinness.sum())

    def traits(self) -> np.ndarray:
        """Levels at the middle of the data, log-variances and slopes, each by its noise."""
        variances = self._matrices().diagonal(0, 1, 2)
        pooled = variances.mean(axis=0)
        levels = (self.means + self.coefficients @ self._centre) / pooled**0.5
        slopes = self.coefficients * self._spread / pooled[:, None] ** 0.5
        spreads = np.log(variances / pooled + 1e-3) * 0.5**0.5
        return np.hstack([levels, spreads, slopes.reshape(len(slopes), -1)])

    def reordered(self, order: np.ndarray) -> Self:
        names = self.parameters[: 2 if self._noise.structure.is_tied else 3]
        return self.replace(**{name: getattr(self, name)[order] for name in names})

    def n_parameters(self) -> int:
        n, d, q = self._shape
        return n * d * (1 + q) + self._noise.structure.n_parameters(n, d)

    def cdf(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        deviations = np.sqrt(self._matrices().diagonal(0, 1, 2))
        below = ndtr(residuals_of(X, self._lines).swapaxes(0, 1) / deviations)
        return below, below

    def draw_sequences(
        self, states: np.ndarray, covariates: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Sequences × steps × features. Before its first step, each rests at its state's level."""
        (n, d, _), lags = self._shape, self.lags
        noise = self._noise.replace(means=self.means, covariances=self.covariances).sized(n)
        drawn = noise.emissions().draw(states.ravel(), rng).reshape(*states.shape, d)
        of_lags, of_covariates = np.split(self.coefficients, [d * lags], axis=2)
        drawn += np.einsum("stfj,tj->stf", of_covariates[states], covariates)
        feedback = of_lags.reshape(n, d, lags, d).sum(axis=2)
        is_stable = abs(np.linalg.eigvals(feedback)).max(axis=1) < 1
        gains = np.linalg.pinv(np.eye(d) - feedback) * is_stable[:, None, None]
        levels = np.einsum("ifg,ig->if", gains, self.means + of_covariates @ covariates[0])
        series = np.concatenate([levels[states[:, :1]].repeat(lags, axis=1), drawn], axis=1)
        add_earlier_steps(states, self.coefficients, series)
        return series[:, lags:]


def _pooled_sums(lines: Lines, block: Block) -> np.ndarray:
    weights = block.weights if len(block.weights) else np.ones(len(block.X))
    return weighted_sums(row_major(block.X, np.float64), weights[:, None].copy(), lines)


def _pooled_residuals(lines: Lines, X: np.ndarray) -> np.ndarray:
    return residuals_of(X, lines)[0]
