"""The models that are tried, and the grid of their sizes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple, Self

import fastkernels
from fastkernels.gaussians.loadings import LowRank
from fastkernels.gaussians.structures import MCLUST_CODES, STRUCTURES, structure_named

MIXTURE, GMM, PER_CLASS, POOLED = "mixture", "GMM", "per-class network", "pooled network"
NETWORK, LINEAR = "network", "network with linear terms"
HMM, LEFT_RIGHT, ERGODIC = "HMM", "left-right HMM", "ergodic HMM"

COVARIANCES = ("spherical", "diag", "full", "tied")
# The ten of mclust's structures that are not those four under another name.
CONSTRAINED = tuple(name for name, structure in STRUCTURES.items() if structure.is_coupled)
LOW_RANK = tuple(name for name, structure in STRUCTURES.items() if isinstance(structure, LowRank))
RANKS = (1, 2, 4, 8)
COMPONENTS_PER_CLASS = (1, 2, 3, 4, 6, 8)
HIDDEN_UNITS = (10, 20, 30, 40, 60, 80, 120)
MIXTURE_COMPONENTS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16)
STATES = (1, 2, 3, 4, 6)
MIXTURE_SIZES = (1, 2)
GROWTH = 1.5


class Family(NamedTuple):
    estimator: str
    kernel: str  # what `Setting.kernels` counts
    per_class: bool = False
    fixed: Mapping[str, Any] = {}

    @property
    def axis(self) -> str:
        return f"{self.kernel}s" + " per class" * self.per_class


FAMILIES = {
    MIXTURE: Family("GaussianMixture", "component"),
    GMM: Family("GMMClassifier", "component", per_class=True),
    PER_CLASS: Family("RBFClassifier", "unit", fixed={"per_class": True}),
    POOLED: Family("RBFClassifier", "unit", fixed={"per_class": False}),
    NETWORK: Family("RBFRegressor", "unit"),
    LINEAR: Family("RBFRegressor", "unit"),  # which it has only if it chooses its own size
    HMM: Family("GaussianHMM", "state"),
    LEFT_RIGHT: Family("GaussianHMM", "state", per_class=True, fixed={"topology": "left-right"}),
    ERGODIC: Family("GaussianHMM", "state", per_class=True),
}
CLASSIFIERS = (GMM, PER_CLASS, POOLED)


@dataclass(frozen=True)
class Setting:
    """A family, a number of kernels, a covariance type, and the Gaussians in an HMM's state."""

    family: str
    kernels: int
    covariance: str
    mixture_size: int = 1
    rank: int = 0  # of "ppca" and "factor"

    @classmethod
    def of(cls, row: Any) -> Self:
        """The setting that a row of results is about."""
        size, rank = int(row.get("mixture_size", 1)), int(row.get("rank", 0))
        return cls(row["family"], int(row["kernels"]), row["covariance"], size, rank)

    @property
    def kind(self) -> Family:
        return FAMILIES[self.family]

    @property
    def estimator(self) -> str:
        return "GMMHMM" if self.mixture_size > 1 else self.kind.estimator

    @property
    def classifies_sequences(self) -> bool:
        return self.kind.kernel == "state" and self.kind.per_class

    @property
    def structure(self) -> str:
        """The covariance type, with any rank."""
        return f"rank-{self.rank} {self.covariance}" if self.rank else self.covariance

    @property
    def line(self) -> tuple[str, str, int]:
        """What the settings on one line of the figure share."""
        return self.family, self.structure, self.mixture_size

    @property
    def complexity(self) -> tuple[int, ...]:
        """An order of all settings, with the simpler first."""
        structure = [*COVARIANCES, *STRUCTURES].index(self.covariance), self.rank
        is_network = self.kind.kernel == "unit"
        size = self.kernels * self.mixture_size
        return is_network, size, self.mixture_size, list(FAMILIES).index(self.family), *structure

    def parameters(self, seed: int) -> dict[str, Any]:
        count = "n_centers" if self.kind.kernel == "unit" else "n_components"
        sizes = {} if self.family == LINEAR else {count: self.kernels}
        sizes |= {"n_mix": self.mixture_size} if self.mixture_size > 1 else {}
        return {
            **sizes,
            "covariance_type": self.covariance,
            **({"rank": self.rank} if self.rank else {}),
            **self.kind.fixed,
            "random_state": seed,
        }

    def build(self, seed: int) -> Any:
        """An unfitted estimator."""
        model = getattr(fastkernels, self.estimator)(**self.parameters(seed))
        return fastkernels.HMMClassifier(model) if self.classifies_sequences else model

    def code(self, seed: int) -> str:
        """The Python that does what `build` does."""
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.parameters(seed).items())
        model = f"fastkernels.{self.estimator}({arguments})".replace("'", '"')
        return f"fastkernels.HMMClassifier({model})" if self.classifies_sequences else model

    def __str__(self) -> str:
        kernels = f"{self.kernels} {self.structure} {self.kind.kernel}{'s' * (self.kernels > 1)}"
        if self.family == LINEAR:
            return f"network with linear terms and {kernels}"
        mixed = f" of {self.mixture_size} Gaussians" * (self.mixture_size > 1)
        return f"{self.family} with {kernels}{mixed}{' per class' * self.kind.per_class}"


@dataclass(frozen=True)
class Grid:
    """The settings that some data can support. Sizes that are None are the default, and grow."""

    families: tuple[str, ...]
    rows: int  # that a model is trained on
    features: int
    classes: int = 1
    smallest_class: int = 0  # in rows
    kernels: tuple[int, ...] | None = None
    covariances: tuple[str, ...] | None = None
    mixture_sizes: tuple[int, ...] | None = None
    ranks: tuple[int, ...] | None = None

    def settings(self) -> list[Setting]:
        """Those to begin with, simplest first."""
        every = (
            setting
            for family in self.families
            for setting in self._crossed(family, self._counts(family), self._sizes(family))
        )
        return sorted(every, key=lambda setting: setting.complexity)

    def beyond(self, best: Setting, known: Iterable[Setting]) -> list[Setting]:
        """The settings just past each edge on which `best` lies, if it can grow there.

        A default grid of mixtures also takes in mclust's other structures, at the best size of
        each usual one. `known` has the best settings first.
        """
        family = [setting for setting in known if setting.family == best.family]
        counts = {setting.kernels for setting in family if setting.line == best.line}
        further: list[Setting] = []
        if self.kernels is None and best.family != LINEAR:
            past = {max(counts): max(best.kernels + 1, round(GROWTH * best.kernels))}
            past.setdefault(min(counts), best.kernels // 2)
            if count := past.get(best.kernels):
                further += self._crossed(best.family, [count], [best.mixture_size])
        is_largest = best.mixture_size == max(setting.mixture_size for setting in family)
        if self.mixture_sizes is None and best.kind.kernel == "state" and is_largest:
            further += self._crossed(best.family, counts, [2 * best.mixture_size])
        if best.family == MIXTURE and self.covariances is None and self.features > 1:
            further += self._constrained(best, family)
        return [setting for setting in dict.fromkeys(further) if setting not in family]

    def _constrained(self, best: Setting, ranked: list[Setting]) -> Iterator[Setting]:
        sizes = {setting.covariance: setting.kernels for setting in reversed(ranked)}
        counts = self.kernels or {max(sizes.get(name, 2), 2) for name in COVARIANCES[1:]}
        yield from replace(self, covariances=CONSTRAINED)._crossed(MIXTURE, counts, [1])
        if best.covariance in CONSTRAINED and self.kernels is None:
            neighbours = (replace(best, kernels=max(best.kernels + step, 1)) for step in (-1, 1))
            yield from filter(self._supports, neighbours)

    def _counts(self, family: str) -> Iterable[int]:
        if family == LINEAR:
            default = fastkernels.RBFRegressor()._n_units(self.rows, self.features, 1)
            return [] if self.kernels else [default]
        if self.kernels:
            return self.kernels
        if FAMILIES[family].kernel == "unit":
            classes = {self.classes, max(4 * self.classes, *HIDDEN_UNITS)}
            return {*HIDDEN_UNITS, *classes} if self.classes > 1 else HIDDEN_UNITS
        return {MIXTURE: MIXTURE_COMPONENTS, GMM: COMPONENTS_PER_CLASS}.get(family, STATES)

    def _sizes(self, family: str) -> Iterable[int]:
        return self.mixture_sizes or MIXTURE_SIZES if FAMILIES[family].kernel == "state" else [1]

    def _crossed(
        self, family: str, counts: Iterable[int], sizes: Iterable[int]
    ) -> Iterator[Setting]:
        distinct = COVARIANCES if self.features > 1 else ("diag", "tied")
        is_network = FAMILIES[family].kernel == "unit"
        usual = tuple(name for name in distinct if not (is_network and name == "tied"))
        names = self.covariances or usual + LOW_RANK * bool(self.ranks)
        if self.features == 1 and set(names) >= set(MCLUST_CODES):  # the other twelve repeat two
            names = tuple(name for name in names if name not in MCLUST_CODES[2:])
        for count, name, size in product(counts, names, sizes):
            ranks = self.ranks or RANKS if name in LOW_RANK else [0]
            yield from filter(
                self._supports, (Setting(family, count, name, size, r) for r in ranks)
            )

    def _supports(self, setting: Setting) -> bool:
        """Two rows for each Gaussian, enough to span each covariance, and a unit for each class."""
        has_too_few_units = setting.kind.kernel == "unit" and setting.kernels < self.classes
        if has_too_few_units or setting.rank >= self.features:
            return False
        structure = structure_named(setting.covariance, setting.rank or None)
        rows = self.smallest_class if setting.kind.per_class else self.rows
        gaussians = setting.kernels * setting.mixture_size
        # A state's mixture ties its own components alone.
        tied_matrices = setting.kernels if setting.mixture_size > 1 else 1
        is_spanned = (
            not structure.has_correlations or setting.rank or rows / tied_matrices > self.features
        )
        return bool(is_spanned) and rows / gaussians >= max(structure.rows_needed(self.features), 2)
