"""Gaussians."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import ndtr

from fastkernels.compiled.columnwise.layout import NORMAL
from fastkernels.compiled.em.chain import ChainInTraining
from fastkernels.compiled.em.gaussian_hmm import iterate_gaussian_hmm
from fastkernels.compiled.em.gaussians import InTraining, Priors
from fastkernels.compiled.em.probabilities import Probabilities
from fastkernels.compiled.em.progress import Progress
from fastkernels.compiled.gaussian.sums import Sums, scatter_shape
from fastkernels.distributions.base import CompiledLoop, Distribution, TrainingData
from fastkernels.distributions.dirichlet import trainable
from fastkernels.distributions.normal_emissions import NormalEmissions
from fastkernels.distributions.normal_starts import from_clusters, from_means
from fastkernels.distributions.sample import Sample
from fastkernels.distributions.slots import Slots, slot_bounds
from fastkernels.engine.blocks import Data, kernel_input
from fastkernels.engine.checks import check_shape
from fastkernels.engine.em import Parameter
from fastkernels.engine.memory import check_memory
from fastkernels.engine.rows import row_major
from fastkernels.gaussians.columns import describe_data
from fastkernels.gaussians.densities import Densities, live_views
from fastkernels.gaussians.parameters import NO_PRIORS, Floor, Gaussians, relative_floor
from fastkernels.gaussians.soundness import Flaws, find_flaws
from fastkernels.gaussians.starts import gaussians_around, gaussians_under
from fastkernels.gaussians.structures import Structure, structure_named
from fastkernels.trellis.emissions import Emissions

_NO_WEIGHTS = trainable(np.empty((0, 1)), None, 0.0, is_trained=False)


class Normal(Distribution):
    """Gaussians. Missing features are marginalised.

    Parameters
    ----------
    covariance_type : str
        "full", "tied", "diag", "spherical", one of mclust's fourteen codes, "ppca" or "factor".
    lags : int
        Each mean is a regression on so many earlier observations.
    covariates : list of column names, optional
        And on these columns.
    means, covariances : array-like, optional
        Shaped as `GaussianMixture`'s are.
    coefficients : array-like of shape (n_components, n_features, n_regressors), optional
        The slopes on the earlier observations, latest first, and then on the covariates. `means`
        are then the intercepts.
    rank : int, optional
        The latent dimensions of "ppca" and "factor", by default 1. Other types ignore it.
    """

    parameters: ClassVar[tuple[str, ...]] = ("means", "covariances")

    has_spread = True
    # For models that were saved without them.
    coefficients: Any = None
    rank: int | None = None

    # The estimators in front of it set these.
    n_groups = 1  # of components, each with its own rows and its own tied covariance
    n_mix = 1  # Gaussians in each component
    priors: Priors = NO_PRIORS
    ridge: float | None = None  # added to each variance, in place of the default floor
    min_variance: float | None = None  # in place of the default floor
    start_method = "kmeans"
    will_be_shrunk = False  # then EM only keeps covariances positive, which costs less than a floor
    needs_scatter = False  # whether statistics must be whole `Sums`, even for a low rank

    gaussians: Gaussians  # what is trained; `means` and `covariances` stay as they were given
    structure: Structure
    floor: Floor

    def __init__(
        self,
        covariance_type: str = "full",
        lags: int = 0,
        covariates: Any = None,
        *,
        means: Any = None,
        covariances: Any = None,
        coefficients: Any = None,
        rank: int | None = None,
    ) -> None:
        self.covariance_type = covariance_type
        self.lags = lags
        self.covariates = covariates
        self.means = means
        self.covariances = covariances
        self.coefficients = coefficients
        self.rank = rank

    @property
    def ranges(self) -> dict[str, str]:  # type: ignore[override]
        are_matrices = structure_named(self.covariance_type).has_correlations
        return {"means": "real", "covariances": "covariance" if are_matrices else "positive"}

    @classmethod
    def of(cls, gaussians: Gaussians, floor: Floor, dtype: Any) -> Self:
        """One that is ready to train these."""
        (n, d), structure = gaussians.means.shape, gaussians.structure
        return cls(structure.name).replace(
            n_groups=len(gaussians.weights), n_components=n, n_features=d, structure=structure,
            gaussians=gaussians, floor=floor, dtype=dtype,
        )  # fmt: skip

    @property
    def layout(self) -> tuple[int, int]:
        """Groups × Gaussians of a group."""
        return self.n_groups, self.n_components // self.n_groups

    def _shapes(self, d: Any) -> tuple[tuple, tuple]:
        """Of the means and covariances that users see."""
        return (self.n_components, d), self.structure.public_shape(self.n_components, d)

    def sized(self, n_components: int) -> Self:
        structure = structure_named(self.covariance_type, self.rank)
        twin = self.replace(n_components=n_components, structure=structure)
        twin.has_correlations = structure.has_correlations and not structure.is_tied
        if self.means is not None:
            twin.means = check_shape(self._named("means"), self.means, twin._shapes(None)[0])
            twin.n_features = twin.means.shape[-1]
        if self.covariances is not None:
            name, shape = self._named("covariances"), twin._shapes(None)[1]
            twin.covariances = check_shape(name, self.covariances, shape)
        if not twin.unset():
            twin.gaussians = twin._given(twin.means, twin._first_weights())
        return twin

    def _first_weights(self) -> np.ndarray:
        return np.ones(self.layout)

    def _given(self, means: np.ndarray, weights: np.ndarray) -> Gaussians:
        name = self._named("covariances")
        if self.covariances.shape != self._shapes(means.shape[-1])[1]:
            raise ValueError(
                f"{name} {self.covariances.shape} and {self._named('means')} {means.shape} differ "
                "in their features."
            )
        return Gaussians.create(self.structure, means, self.covariances, weights, name=name)

    def adapt_to(self, data: TrainingData, smooths: bool) -> None:
        self._check_width(None if self.means is None else self.n_features, data)
        d, relative = data.n_features, relative_floor(data.dtype)
        self.dtype, self.n_jobs = data.dtype, data.n_jobs
        self.structure.check_width(d)
        n, p, q = self.structure.stacked_shape(*self.layout, d)
        check_memory(64 * n * p * q, f"Fitting {self.covariance_type} covariances")
        is_automatic = self.has_own_floor = self.ridge is None and self.min_variance is None
        if is_automatic or smooths or self.unset():
            self.columns = describe_data(data.rows, data.n_rows, data.dtype)
            if self.structure.is_spherical:
                self.columns = self.columns.in_common_units()
        if is_automatic:
            self.floor = self.columns.floor(data.dtype)
        else:
            variances = np.full(d, float(self.min_variance or 0))
            self.floor = Floor(variances, relative, float(self.ridge or 0))
        if self.will_be_shrunk and self.structure.has_correlations:
            trace = 1e-3 * self.floor.variances
            self.floor = Floor(trace / (2 * d), relative, trace)
        if len(self.priors.means) or len(self.priors.scatter):
            self.needs_scatter = True
        if self.frozen:
            self._freeze()

    def _freeze(self) -> None:
        means, covariances = (
            self.frozen.get(name, NO_PRIORS.frozen_means).repeat(self.n_mix)
            for name in ("means", "covariances")
        )
        if len(covariances) and (self.structure.is_tied or self.structure.is_coupled):
            by_group = covariances.reshape(self.layout)
            if (by_group != by_group[:, :1]).any():
                raise ValueError(
                    f"{self.covariance_type!r} covariances have parameters in common, so "
                    f"{self._named('covariances')} can be frozen only in all components at once."
                )
            covariances = by_group[:, 0].copy() if self.structure.is_tied else covariances
        self.priors = self.priors._replace(frozen_means=means, frozen_covariances=covariances)

    def started(self, sample: Sample, rng: np.random.Generator) -> tuple[Self, np.ndarray]:
        start = self._guess(sample, rng) if self.means is None else from_means(self, sample)
        return self._from(start)

    def started_at_means(self, data: Data, sizes: np.ndarray) -> tuple[Self, np.ndarray]:
        """`started` for a mixture with given means. It takes all the rows, so nothing is random."""
        start = gaussians_around(
            self.means, data, sizes, self.dtype, self.structure, self.columns.spread, self.floor
        )
        start.means[:] = self.means
        return self._from(start)

    def _from(self, start: Gaussians) -> tuple[Self, np.ndarray]:
        if self.covariances is not None:
            start = self._given(start.means, start.weights)
        shares, start.weights = start.weights, self._first_weights()
        return self.replace(gaussians=start), shares

    def _guess(self, sample: Sample, rng: np.random.Generator) -> Gaussians:
        return from_clusters(self, sample, rng)

    def fitted_to(self, sample: Sample, weights: np.ndarray, rng: np.random.Generator) -> Self:
        gaussians = gaussians_under(weights, sample.X, self.structure, self.columns, self.floor)
        return self.replace(gaussians=gaussians)

    def copy(self) -> Self:
        return self.replace(gaussians=self.gaussians.copy())

    @property
    def row_work(self) -> float:
        return self.gaussians.row_work(self.dtype)

    @property
    def update_work(self) -> float:
        return self.gaussians.update_work

    @property
    def has_compiled_loop(self) -> bool:
        return self.gaussians.has_compiled_loop

    def densities(self, weights: np.ndarray, dtype: Any) -> Densities:
        """For the fused E-step of mixtures with these weights."""
        return self.gaussians.densities(weights, dtype, self.needs_scatter)

    def emissions(self) -> Emissions:
        return NormalEmissions(self.gaussians, self.n_mix, self.needs_scatter)

    def cdf(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means, variances = self.gaussians.means, self.gaussians.variances()
        below = ndtr((X[:, None, : self.n_features] - means) / np.sqrt(variances))
        return below, below

    def update(self, emissions: Any, statistics: Sums) -> None:
        self.gaussians.update(statistics, emissions.centres, self.floor, self.priors)

    def in_training(self, X: np.ndarray) -> InTraining:
        """The form in which compiled loops train it on these rows."""
        gaussians = self.gaussians
        weights, means, factors = gaussians.weights, gaussians.means, gaussians.factors
        untied = factors.repeat(len(means) // len(factors), axis=0)
        rounded = weights.copy(), means.astype(X.dtype), untied.astype(X.dtype, copy=False)
        floor = self.structure.pooled(self.floor.variances), self.floor.relative, self.floor.ridges
        sum_shape = scatter_shape(*means.shape, matrices=self.structure.has_correlations)
        views = kernel_input(rounded[0]), *live_views(X, *rounded)
        arrays = means, gaussians.covariances, factors, gaussians.states
        return InTraining(
            *arrays, self.priors, floor, sum_shape, rounded, *views, gaussians.constraint
        )

    def factorizing(self, loop: CompiledLoop) -> CompiledLoop:
        """A compiled loop leaves its last covariances to be floored and factorised."""

        def iterate(progress: Progress) -> bool:
            goes_on = loop(progress)
            self.gaussians.floor_and_factorize(self.floor)
            # Only Python can extrapolate matrices that rest on the floor, or keep them constrained.
            needs_care = progress.path.size or self.structure.is_coupled
            is_held_back = self.structure.has_correlations and needs_care and self.n_collapsed
            return goes_on and not is_held_back

        return iterate

    def hmm_loop(self, X: np.ndarray, chain: ChainInTraining) -> CompiledLoop | None:
        # With a constraint in it too, this loop would take too long to compile on a first call.
        if not self.has_compiled_loop or self.structure.is_coupled:
            return None
        arguments = (X := row_major(X, np.float64)), chain, self.in_training(X)
        weights = self.gaussians.weights, self._mixing
        return self.factorizing(partial(iterate_gaussian_hmm, *arguments, *weights))

    def slots(self) -> Slots | None:
        is_alone = self.n_features == 1 and self.covariance_type in ("full", "spherical")
        if not (is_alone or self.covariance_type == "diag"):
            return None
        # Just under the floor, so that `project` notices a variance that has come to rest there.
        limits = [(-np.inf, np.inf), (self.floor.variances * (1 - 1e-12), np.inf)]
        arrays = [self.gaussians.means, self.gaussians.covariances]
        bounds = slot_bounds(arrays, limits, [self.frozen.get(name) for name in self.parameters])
        return Slots(NORMAL, self.trained(), bounds, self.floor.variances)

    @property
    def _mixing(self) -> Probabilities:
        return _NO_WEIGHTS

    def trained(self) -> list[Parameter]:
        return self.gaussians.trained()

    def project(self, strictly: bool) -> bool:
        return self.gaussians.project(self.floor, strictly, self.priors.frozen_covariances)

    @property
    def n_collapsed(self) -> int:  # type: ignore[override]
        return self.gaussians.n_collapsed

    def flaws(self, counts: np.ndarray) -> Flaws:
        return find_flaws(self.gaussians, counts, self.columns)

    def traits(self) -> np.ndarray:
        """Means in pooled deviations, and log-variances in units that are as hard to tell apart."""
        means, variances = self._moments()
        traits, pooled = np.empty((*means.shape, 2)), np.add.reduce(variances) / len(variances)
        traits[..., 0] = means * pooled**-0.5
        traits[..., 1] = (
            np.log(variances / pooled + 1e-3) * 0.5**0.5
        )  # a floor's depth means nothing
        return traits.mT.reshape(len(means), -1)

    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.gaussians.means, self.structure.variances(self.gaussians.covariances)

    def reordered(self, order: np.ndarray) -> Self:
        return self.replace(gaussians=self.gaussians.reordered(order))

    def values(self) -> dict[str, np.ndarray]:
        means, covariances = self._shapes(self.n_features)
        return {
            "means": self.gaussians.means.reshape(means),
            "covariances": self.gaussians.covariances.reshape(covariances),
        }

    def n_parameters(self) -> int:
        (n_groups, count), d = self.layout, self.n_features
        return n_groups * (count * d + self.structure.n_parameters(count, d))
