"""What the families share whose columns are independent, and have a few numbers each."""

from typing import Any, ClassVar, Self

import numpy as np

from fastkernels.compiled.columnwise.layout import SLOTS, Columnwise
from fastkernels.compiled.columnwise.passes import columnwise_logs, columnwise_sums
from fastkernels.compiled.em.chain import ChainInTraining
from fastkernels.distributions.base import CompiledLoop, Distribution, TrainingData
from fastkernels.distributions.collapse import flaws_of_variances
from fastkernels.distributions.packed import Packed, positive_first
from fastkernels.distributions.rounding import Detail, measure_detail
from fastkernels.distributions.sample import Sample
from fastkernels.distributions.slots import Slots, slot_bounds
from fastkernels.engine.checks import check_shape
from fastkernels.engine.em import Parameter
from fastkernels.engine.rows import row_major
from fastkernels.gaussians.soundness import Flaws
from fastkernels.trellis.emissions import Emissions, Evidence, Scaled

_NO_PEAKS = np.empty(0)


class ColumnwiseEmissions(Emissions):
    def __init__(self, family: "ColumnwiseFamily") -> None:
        self.family, self.model = family, family.model()
        self.n_states, self.n_features = family.n_components, family.n_features
        self.row_work = family.row_work

    def as_rows(self, X: np.ndarray) -> np.ndarray:
        return row_major(X, np.float64)

    def _fill(self, X: np.ndarray, table: np.ndarray, peaks: np.ndarray) -> float:
        if not (lowest := columnwise_logs(X, self.model, table, peaks)) <= 0:
            self.family.check_support(X)
        return lowest

    def log_likelihoods(self, X: np.ndarray) -> np.ndarray:
        self._fill(X, table := np.empty((len(X), self.n_states)), _NO_PEAKS)
        return table

    def quick_evidence(self, X: np.ndarray, for_statistics: bool) -> Evidence:
        table, peaks = np.empty((len(X) + 1, self.n_states)), np.empty(len(X))
        table[-1] = 1
        return Evidence(table[:0], scaled=Scaled(table, self._fill(X, table, peaks), peaks))

    def statistics(self, X: np.ndarray, posteriors: np.ndarray, evidence: Evidence, at: int) -> Any:
        columnwise_sums(X, self.model, posteriors, sums := np.empty(self.model.values.shape))
        return sums

    def draw(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.family.draws(rng, *(array[states] for array in self.family.arrays()))

    def expectations(self) -> np.ndarray:
        return self.family.expected_values()


class ColumnwiseFamily(Distribution):
    """Each parameter is components × columns, and `parameters` lists them in their slots' order."""

    code: ClassVar[int]  # its number in `compiled.columnwise.layout`
    may_be_zero: ClassVar[tuple[str, ...]] = ()  # of the positive parameters
    atom = np.nan  # a value that has a mass of its own
    has_spread = True
    detail: Detail
    _packed: Packed | None = None

    def limits(self, smooths: bool) -> list[tuple[Any, Any]]:
        """Each parameter's lowest and highest value in a fit, for all columns or for each."""
        raise NotImplementedError

    def units(self) -> list[Any]:
        """Each parameter's `Parameter.unit`."""
        raise NotImplementedError

    def draws(self, rng: np.random.Generator, *parameters: np.ndarray) -> np.ndarray:
        """A value for each entry of the parameters."""
        raise NotImplementedError

    def expected_values(self) -> np.ndarray:
        """What a forecast averages over the components."""
        raise NotImplementedError

    def variances(self) -> tuple[np.ndarray, np.ndarray]:
        """Roughly the components' variances, and the floors under them."""
        raise NotImplementedError

    def guess(self, X: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        """Parameters that suit rows × components weights. An exponential family takes an M-step."""
        shape = self.n_components, self.n_features
        twin = self.replace(frozen={}, **{name: np.full(shape, 0.5) for name in self.parameters})
        emissions = twin.emissions()
        twin.update(emissions, emissions.statistics(X, weights, Evidence(X[:0]), 0))
        return twin.arrays()

    def arrays(self) -> list[np.ndarray]:
        return [getattr(self, name) for name in self.parameters]

    def sized(self, n_components: int) -> Self:
        """A flat parameter has a value for each component, and a number serves them all."""
        twin, width = self.replace(n_components=n_components), None
        for name in self.parameters:
            if (given := getattr(self, name)) is None:
                continue
            if (n_axes := np.ndim(given)) == 1:
                given = np.reshape(given, (1, -1) if n_components == 1 else (-1, 1))
            array = check_shape(self._named(name), given, (n_components, width) if n_axes else ())
            self._check_range(name, array)
            setattr(twin, name, array.copy())
            width = array.shape[1] if n_axes else width
        if width or not twin.unset():
            twin._widen(width or self.n_features)
        return twin

    def _check_range(self, name: str, values: np.ndarray) -> None:
        kind, may_be_zero = self.ranges[name], name in self.may_be_zero
        if kind == "positive" and not (values.min() >= 0 if may_be_zero else values.min() > 0):
            wanted = "not be negative" if may_be_zero else "be positive"
            raise ValueError(f"{self._named(name)} must {wanted}.")
        if kind == "fraction" and not 0 <= values.min() <= values.max() <= 1:
            raise ValueError(f"{self._named(name)} must lie from 0 to 1.")

    def _widen(self, n_features: int) -> None:
        self.n_features = n_features
        for name, given in zip(self.parameters, self.arrays(), strict=True):
            if given is not None and not given.ndim:
                setattr(self, name, np.full((self.n_components, n_features), given))

    def is_blank(self) -> bool:
        given = [array for array in self.arrays() if array is not None and array.ndim]
        return bool(self.unset()) and all(
            (array == array[0]).all() for array in (*given, *self.frozen.values())
        )

    def adapt_to(self, data: TrainingData, smooths: bool) -> None:
        has_width = any(array is not None and array.ndim for array in self.arrays())
        self._check_width(self.n_features if has_width else None, data)
        self._widen(data.n_features)
        self.detail = measure_detail(data, self.check_support, self.atom)
        self._n_rows, self._limits = data.n_rows, self.limits(smooths)

    def fitted_to(self, sample: Sample, weights: np.ndarray, rng: np.random.Generator) -> Self:
        # One imagined row in each component, spread over the sample, keeps it from collapsing.
        weights = weights + (weights @ np.full(self.n_components, 1 / len(weights)))[:, None]
        guesses = self.guess(row_major(sample.X, np.float64), weights)
        pairs = zip(self.arrays(), guesses, strict=True)
        arrays = [guess if given is None else given.copy() for given, guess in pairs]
        return self.replace(**dict(zip(self.parameters, arrays, strict=True)))

    def copy(self) -> Self:
        arrays = {name: getattr(self, name).copy() for name in self.parameters}
        return self.replace(**arrays, _packed=None)

    @property
    def row_work(self) -> float:
        return (60 + 20 * self.n_components) * self.n_features + 30 * self.n_components

    def model(self) -> Columnwise:
        n, d = self.n_components, self.n_features
        values = np.zeros((n, d, SLOTS))
        for slot, array in enumerate(self.arrays()):
            values[..., slot] = array
        firsts = np.arange(0, SLOTS * d + 1, SLOTS)
        return Columnwise(np.full(d, self.code), firsts, values.reshape(n, -1))

    def emissions(self) -> Emissions:
        return ColumnwiseEmissions(self.copy())

    def _bounds(self) -> np.ndarray:
        return slot_bounds(self.arrays(), self._limits, list(map(self.frozen.get, self.parameters)))

    def update(self, emissions: Any, statistics: np.ndarray) -> None:
        if self._packed is None or self._packed.distribution is not self:
            self._packed = Packed(self, [self.slots()])
        self._packed.read()
        self._packed.update(statistics)

    def slots(self) -> Slots:
        parameters = [
            Parameter(array, unit, self.ranges[name] in ("positive", "fraction"))
            for name, array, unit in zip(self.parameters, self.arrays(), self.units(), strict=True)
        ]
        return Slots(self.code, parameters, self._bounds(), self.detail.floors)

    def hmm_loop(self, X: np.ndarray, chain: ChainInTraining) -> CompiledLoop:
        return Packed(self, [self.slots()]).hmm_loop(X, chain)

    def trained(self) -> list[Parameter]:
        return positive_first(self.slots().parameters)

    def project(self, strictly: bool) -> bool:
        if strictly:
            bounds = self._bounds()
            for slot, array in enumerate(self.arrays()):
                array.clip(*bounds[..., slot], out=array)
        return True

    def _is_floored(self) -> np.ndarray:
        variances, floors = self.variances()
        return variances < floors * (1 + 1e-9)

    @property
    def n_collapsed(self) -> int:  # type: ignore[override]
        return int(np.count_nonzero(self._is_floored().any(axis=1)))

    def flaws(self, counts: np.ndarray) -> Flaws:
        is_floored = self._is_floored() & self.detail.varies
        return flaws_of_variances(self.variances()[0], is_floored, counts)


def weighted_moments(X: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means and variances, as components × columns. They are 0 where nothing was seen."""
    is_seen = X == X
    X = np.where(is_seen, X, 0)
    counts = weights.T @ is_seen.astype(np.float64) + 1e-300
    means = weights.T @ X / counts
    return means, np.maximum(weights.T @ X**2 / counts - means**2, 0)
