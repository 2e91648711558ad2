"""A mixture of Gaussians in each state of an HMM."""

from typing import Any, Self

import numpy as np

from fastkernels.compiled.em.probabilities import Probabilities, renormalize, update_probabilities
from fastkernels.compiled.gaussian.sums import Sums
from fastkernels.distributions.base import TrainingData
from fastkernels.distributions.dirichlet import trainable
from fastkernels.distributions.normal import Normal
from fastkernels.distributions.normal_starts import from_labels
from fastkernels.distributions.sample import Sample
from fastkernels.engine.blocks import kernel_input
from fastkernels.engine.checks import check_prior, check_probabilities
from fastkernels.engine.em import Parameter
from fastkernels.engine.rows import Block
from fastkernels.gaussians.kmeans import kmeans_centres
from fastkernels.gaussians.parameters import Gaussians
from fastkernels.gaussians.soundness import Flaws
from fastkernels.gaussians.starts import choose_centres, nearest

_MOST_LINKED = 256  # clusters; the table of links between them grows as the square


class NormalMixture(Normal):
    """`n_mix` Gaussians in each component, shaped as `GMMHMM`'s are."""

    parameters = ("weights", "means", "covariances")

    def __init__(
        self,
        covariance_type: str,
        n_mix: int,
        weights_prior: Any,
        *,
        weights: Any = None,
        means: Any = None,
        covariances: Any = None,
        rank: int | None = None,
    ) -> None:
        super().__init__(covariance_type, means=means, covariances=covariances, rank=rank)
        self.n_mix, self.weights_prior, self.weights = n_mix, weights_prior, weights

    @property
    def ranges(self) -> dict[str, str]:  # type: ignore[override]
        return {"weights": "simplex"} | super().ranges

    @property
    def layout(self) -> tuple[int, int]:
        return self.n_components, self.n_mix

    def _shapes(self, d: Any) -> tuple[tuple, tuple]:
        n = self.n_components
        return (n, self.n_mix, d), (n, *self.structure.public_shape(self.n_mix, d))

    def sized(self, n_components: int) -> Self:
        shape, weights = (n_components, self.n_mix), self.weights
        if weights is not None:
            weights = check_probabilities(self._named("weights"), weights, shape)
        return Normal.sized(self.replace(weights=weights), n_components)  # type: ignore[return-value]

    def _first_weights(self) -> Any:
        return self.weights if self.weights is None else self.weights.copy()

    def adapt_to(self, data: TrainingData, smooths: bool) -> None:
        super().adapt_to(data, smooths)
        self.weights_prior = check_prior("weights_prior", self.weights_prior, self.layout, 0)

    def started(self, sample: Sample, rng: np.random.Generator) -> tuple[Self, np.ndarray]:
        twin, weights = super().started(sample, rng)
        if self.weights is None:
            twin.gaussians.weights = weights
        return twin, np.full(self.n_components, 1 / self.n_components)

    def _guess(self, sample: Sample, rng: np.random.Generator) -> Gaussians:
        n, n_mix = self.layout
        if min(n, n_mix) > 1 and n * n_mix <= _MOST_LINKED and sample.known is None:
            labels = self._linked_labels(sample, rng)
        else:
            labels = sample.labels(n, rng, sample.X, self.columns)
        return from_labels(self, sample, labels, n, n_mix, rng)

    def _linked_labels(self, sample: Sample, rng: np.random.Generator) -> np.ndarray:
        """A state's clusters may lie far apart, so group them by their neighbours in time."""
        assert sample.following is not None
        count, spread = self.n_components * self.n_mix, self.columns.spread
        centres = choose_centres(sample.block, count, self.columns, "kmeans", rng, 1)
        clusters, links = nearest(sample.X, centres, spread), np.zeros((count, count))
        if (paired := ~np.isnan(sample.following).all(axis=1)).any():
            following = nearest(kernel_input(sample.following[paired]), centres, spread)
            np.add.at(links, (clusters[paired], following), 1)
        profiles = np.hstack([links, links.T]) + 0.1
        sizes, unit = profiles.sum(axis=1), np.ones(2 * count)
        profiles = kernel_input(np.sqrt(profiles / sizes[:, None]))
        points = Block(profiles, kernel_input(sizes), np.array([0, count]))
        states = kmeans_centres(points, self.n_components, [unit], rng, n_jobs=1)
        return nearest(profiles, states, unit)[clusters]

    def fitted_to(self, sample: Sample, weights: np.ndarray, rng: np.random.Generator) -> Self:
        labels = weights.argmax(axis=1)
        return self.replace(gaussians=from_labels(self, sample, labels, *self.layout, rng))

    def cdf(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        of_gaussians = super().cdf(X)[0].reshape(len(X), *self.layout, self.n_features)
        below = np.einsum("nsmd,sm->nsd", of_gaussians, self.gaussians.weights)
        return below, below

    def flaws(self, counts: np.ndarray) -> Flaws:
        *found, discount = super().flaws((counts[:, None] * self.gaussians.weights).ravel())
        is_spurious, is_collapsed = (flags.reshape(self.layout).max(axis=1) for flags in found)
        return Flaws(is_spurious, is_collapsed, discount)

    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        n, weights = self.n_components, self.gaussians.weights[..., None]
        means, variances = (a.reshape(n, -1, a.shape[1]) for a in super()._moments())
        centres = (weights * means).sum(axis=1)
        return centres, (weights * (variances + (means - centres[:, None]) ** 2)).sum(axis=1)

    def reordered(self, order: np.ndarray) -> Self:
        """Within each component too, along the feature that most parts its Gaussians."""
        means = self.gaussians.means.reshape(*self.layout, -1)[order]
        features = (means.var(axis=1) / self._moments()[1][order]).argmax(axis=1)
        within = means[np.arange(len(order)), :, features].argsort(axis=1)
        return super().reordered((order[:, None] * self.n_mix + within).ravel())

    @property
    def _mixing(self) -> Probabilities:
        mixing = trainable(self.gaussians.weights, self.weights_prior, 0.0, is_trained=True)
        if "weights" in self.frozen:
            mixing.pseudocounts[self.frozen["weights"]] = -np.inf
        return mixing

    def update(self, emissions: Any, statistics: Sums) -> None:
        update_probabilities(self._mixing, statistics.counts.reshape(self.layout))
        super().update(emissions, statistics)

    def trained(self) -> list[Parameter]:
        return [Parameter(self.gaussians.weights, is_positive=True), *super().trained()]

    def project(self, strictly: bool) -> bool:
        if strictly:
            renormalize(self._mixing)
        return super().project(strictly)

    def values(self) -> dict[str, np.ndarray]:
        return {"weights": self.gaussians.weights, **super().values()}

    def n_parameters(self) -> int:
        return super().n_parameters() + self.n_components * (self.n_mix - 1)
