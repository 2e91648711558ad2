"""What a mixture or an HMM needs to know about a family of observations."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator

from fastkernels.compiled.em.chain import ChainInTraining
from fastkernels.compiled.em.progress import Progress
from fastkernels.distributions.collapse import find_spikes
from fastkernels.distributions.sample import Sample
from fastkernels.distributions.slots import Slots
from fastkernels.engine.blocks import Data
from fastkernels.engine.checks import check_finite, check_number, check_shape
from fastkernels.engine.copies import Replaceable
from fastkernels.engine.em import Parameter
from fastkernels.engine.rows import row_major
from fastkernels.gaussians.sample import spaced_rows
from fastkernels.gaussians.soundness import Flaws
from fastkernels.trellis.emissions import Emissions, Evidence
from fastkernels.trellis.passes import check_columns

CompiledLoop = Callable[[Progress], bool]
_PROBE_ROWS = 4
_SUSPICIOUS_LOG = -1e4  # a component under which an ordinary row is less likely may be a spike


class TrainingData(NamedTuple):
    """The rows that a fit will see."""

    rows: Data  # in `Block`s
    n_rows: int
    n_features: int
    dtype: Any = np.float64
    n_jobs: int | None = None


class Distribution(Replaceable, BaseEstimator):
    """A family of distributions, with one member for each component or state.

    To add a family, name its `parameters`, and define `log_likelihoods`, `statistics` and
    `maximize`. Each parameter is an attribute: None, or an array to start from, whose first axis
    is the components. A model trains a copy, and keeps it as `emissions_`.

    Attributes
    ----------
    parameters : tuple of str
    lags : int
        Each row of X is followed by so many earlier steps of its own sequence, the latest first.
        A sequence's first `lags` steps are conditioned on.
    covariates : list of column names, optional
        Their values come last in each row of X.
    ranges : dict
        For standard errors, each parameter's range: "real" (the default), "positive", "fraction",
        "angle", "simplex" (along the last axis) or "covariance".
    support : str
        The values that `outside_support` allows, in words.
    accepts_nan : bool
        Unless this is set, a row with NaN adds no evidence, and the methods never see it.
    n_features : int
        The columns of an observation. A fit sets it.
    """

    parameters: ClassVar[tuple[str, ...]] = ()
    ranges: ClassVar[Mapping[str, str]] = {}
    support = "numbers"
    lags: int = 0
    covariates: Any = None
    accepts_nan: bool = False
    n_features: Any = 1

    # Models set these on their own copies.
    n_components: int
    frozen: Mapping[str, np.ndarray] = {}  # for a parameter, a mask of the components that keep it
    public_names: Mapping[str, str] = {}  # of the parameters, for messages
    n_collapsed = 0
    columns: Any = None  # of the `coordinates`, if they have been measured
    looks_gaussian = True  # roughly, in its `coordinates`
    has_spread = has_correlations = False  # that differ between components, apart from the means
    counts_suffice = False  # whether one M-step from known states is the whole fit
    _probe: np.ndarray | None = None  # a few rows on which to try new parameters
    _sample: np.ndarray | None = None  # the rows that it started from, on which to look for spikes
    _is_stuck: Any = False  # for each component: whether its last M-step gave no distribution

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        ignored = vars(cls).keys() & {"log_likelihoods", "statistics", "maximize", "draw"}
        if ignored and cls.emissions is not Distribution.emissions:
            raise TypeError(
                f"{cls.__name__} overrides `{min(ignored)}` of a compiled family, which would not "
                "call it. Subclass Distribution itself."
            )

    def log_likelihoods(self, X: np.ndarray) -> np.ndarray:
        """log p(row | component) as rows × components. Several threads may call it at once."""
        if type(self).emissions is Distribution.emissions:
            raise NotImplementedError(f"{type(self).__name__} must define `log_likelihoods`.")
        if unset := self.unset():
            raise ValueError(f"{type(self).__name__} has no {unset[0]}. Use a model's emissions_.")
        n_components = len(np.atleast_1d(getattr(self, self.parameters[0])))
        emissions, rows = self.sized(n_components).emissions(), np.reshape(X, (len(X), -1))
        check_columns(rows.shape[1], emissions)
        return emissions.log_likelihoods(emissions.as_rows(rows))

    def statistics(self, X: np.ndarray, weights: np.ndarray) -> Any:
        """Sums under rows × components weights: arrays, or tuples or dicts of them."""
        raise NotImplementedError(f"{type(self).__name__} cannot be trained: add `statistics`.")

    def maximize(self, statistics: Any) -> dict[str, Any]:
        """The M-step: new parameters, by name, from the `statistics` of all the rows."""
        raise NotImplementedError(f"{type(self).__name__} cannot be trained: add `maximize`.")

    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One random row from each of these components."""
        raise NotImplementedError(f"{type(self).__name__} cannot be sampled: add `draw`.")

    def expectations(self) -> np.ndarray:
        """Each component's expected observation, as rows."""
        raise NotImplementedError(f"{type(self).__name__} cannot forecast: add `expectations`.")

    def cdf(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The chances of less than each value, and of no more: rows × components × columns."""
        raise NotImplementedError(f"{type(self).__name__} has no residuals: add `cdf`.")

    def outside_support(self, X: np.ndarray) -> np.ndarray | None:
        """A mask of the values that no member can produce, or None. NaN is merely missing."""
        return None

    def n_parameters(self) -> int:
        """The free parameters, for `aic` and `bic`."""
        return sum(values.size for values in self.values().values())

    # Models call the rest, in about this order. The compiled families override it.

    def check_support(self, X: np.ndarray) -> None:
        """Name a value that is infinite, or outside the support."""
        check_finite(X, allow_nan=True)
        if (is_outside := self.outside_support(X)) is not None and is_outside.any():
            name = type(self).__name__
            raise ValueError(f"X contains {X[is_outside][0]}, but {name} takes {self.support}.")

    def sized(self, n_components: int) -> Self:
        """A copy for a model of this size, with checked copies of the parameters that are set."""
        check_number("lags", self.lags, whole=True)
        twin = self.replace(n_components=n_components)
        for name in self.parameters:
            if (given := getattr(self, name)) is not None:
                shape = (n_components, *[None] * (np.ndim(given) - 1))
                setattr(twin, name, check_shape(self._named(name), given, shape).copy())
        return twin

    def unset(self) -> list[str]:
        """The parameters that have no value yet."""
        return [name for name in self.parameters if getattr(self, name) is None]

    def is_blank(self) -> bool:
        """Whether nothing that was given tells its components apart, so a search may move them."""
        return len(self.unset()) == len(self.parameters)

    def adapt_to(self, data: TrainingData, smooths: bool) -> None:
        """Fix what follows from the data. With `smooths`, nothing is to become impossible."""
        self.n_features = data.n_features

    def started(self, sample: Sample, rng: np.random.Generator) -> tuple[Self, np.ndarray]:
        """A copy with guesses for the parameters that are unset, and its components' shares."""
        labels = sample.labels(self.n_components, rng, self.coordinates(sample.X))
        weights = (labels[:, None] == np.arange(self.n_components)) * sample.weights[:, None]
        twin, masses = (
            self.fitted_to(sample, weights, rng),
            weights.sum(axis=0) + sample.weights.min(),
        )
        given = {name: getattr(self, name) for name in self.parameters}
        twin.__dict__.update({name: v.copy() for name, v in given.items() if v is not None})
        return twin, masses / masses.sum()

    def coordinates(self, X: np.ndarray) -> np.ndarray:
        """The rows in a space where distances suit this family, for clustering them."""
        return X[:, : self.n_features]

    def normal_scores(self, X: np.ndarray) -> np.ndarray | None:
        """The rows as each component would make them normal: components × rows × columns.

        It is for a family whose components are far from normal in its `coordinates`.
        """
        return None

    def fitted_to(self, sample: Sample, weights: np.ndarray, rng: np.random.Generator) -> Self:
        """A copy after one M-step under rows × components weights."""
        # One imagined row in each component, spread over the sample, keeps it from collapsing.
        weights = weights + weights.sum(axis=1, keepdims=True) / len(weights)
        X = row_major(sample.X, np.float64)
        usable = _Interpreted(self).usable(X)
        values = self.maximize(self.statistics(X[usable], weights[usable]))
        rows = {"_sample": X[usable], "_probe": spaced_rows(X[usable], _PROBE_ROWS).copy()}
        return self.replace(**values, **rows).sized(self.n_components)

    def copy(self) -> Self:
        """One that can be trained apart."""
        return self.replace(**{name: array.copy() for name, array in self.values().items()})

    @property
    def row_work(self) -> float:
        """Roughly the multiply-adds of scoring one row under every component."""
        return 100 * (self.n_components + self.n_features)

    def emissions(self) -> Emissions:
        """The present parameters in the form that passes over the data take."""
        return _Interpreted(self)

    def update(self, emissions: Any, statistics: Any) -> None:
        """The M-step, in place, from the sum of what `emissions` found."""
        trial = self.copy()
        with np.errstate(all="ignore"):
            values = self.maximize(statistics)
            for name, new in values.items():  # a component with no data keeps its own
                old = getattr(trial, name)
                is_new = np.isfinite(np.broadcast_to(new, old.shape))
                is_new[self.frozen.get(name, False)] = False
                np.copyto(old, new, where=is_new)
            if self._probe is not None:  # and so does one that has collapsed, as onto one row
                self._is_stuck = trial._have_collapsed()
        self.n_collapsed = int(np.count_nonzero(self._is_stuck))
        for name, array in self.values().items():
            np.copyto(array.T, getattr(trial, name).T, where=np.logical_not(self._is_stuck))

    def _have_collapsed(self) -> np.ndarray:
        logs = np.asarray(self.log_likelihoods(self._probe))  # type: ignore[arg-type]
        is_broken: Any = ~(logs < np.inf).all(axis=0)
        if is_broken.any() or not ((logs > -np.inf) & (logs < _SUSPICIOUS_LOG)).any():
            return is_broken
        return self._spikes(np.full(self.n_components, 1e9))  # in even shares, none of them few

    def _spikes(self, counts: np.ndarray) -> np.ndarray:
        if self._sample is None:
            return np.zeros(len(counts), bool)
        with np.errstate(all="ignore"):
            logs = np.asarray(self.log_likelihoods(self._sample))
            return find_spikes(self._sample[:, : self.n_features], logs, counts)

    def hmm_loop(self, X: np.ndarray, chain: ChainInTraining) -> CompiledLoop | None:
        """Baum-Welch on these few steps as one compiled call, if the family has that."""
        return None

    def factors(self) -> list["Distribution"]:
        """The distributions of which it is the product."""
        return [self]

    def slots(self) -> Slots | None:
        """What lets its columns share a compiled loop with others', if they are independent."""
        return None

    def trained(self) -> list[Parameter]:
        """The arrays that `update` changes, with the positive ones first."""
        arrays = list(self.values().values())
        self._were_positive = [array.min() > 0 for array in arrays]
        return [Parameter(array, abs(array).mean() or 1.0) for array in arrays]

    def project(self, strictly: bool) -> bool:
        """See `Run.project`."""
        pairs = zip(self.values().values(), self._were_positive, strict=True)
        return not strictly or all(array.min() > 0 for array, was in pairs if was)

    def flaws(self, counts: np.ndarray) -> Flaws:
        """What speaks against components that explain so many rows."""
        is_stuck = self._is_stuck | self._spikes(counts)
        # A likelihood may have no bound on as few rows as a column has parameters.
        needed = 0 if self.counts_suffice else self.n_parameters() / len(counts) / self.n_features
        return Flaws(is_stuck | (counts < needed + 0.5), is_stuck)

    def loosened(self) -> Self:
        """A copy of what a sample has taught, under which the other rows are possible too."""
        return self.copy()

    def traits(self) -> np.ndarray:
        """Components × numbers that tell them apart, in about equally telling units."""
        return getattr(self, self.parameters[0]).reshape(self.n_components, -1)

    def reordered(self, order: np.ndarray) -> Self:
        return self.replace(**{name: array[order] for name, array in self.values().items()})

    def values(self) -> dict[str, np.ndarray]:
        """The parameters by name, in the shapes that users see."""
        return {name: getattr(self, name) for name in self.parameters}

    def learned(self) -> dict[str, Any]:
        """The attributes that a fit sets on a model's `emissions_`."""
        return self.values() | {"n_features": self.n_features}

    def _named(self, parameter: str) -> str:
        return self.public_names.get(parameter, parameter)

    def _check_width(self, own: int | None, data: TrainingData) -> None:
        if own not in (None, data.n_features):
            raise ValueError(f"X has {data.n_features} features, but the start values have {own}.")
        self.n_features = data.n_features


class _Interpreted(Emissions):
    """The methods of a family that is written in NumPy, kept away from missing values."""

    def __init__(self, family: Distribution) -> None:
        self.family = family.replace(_sample=None)  # which Dask need not send
        self.n_states, self.lags = family.n_components, family.lags
        self.n_features = family.n_features * (1 + family.lags) + len(family.covariates or ())
        self.row_work = family.row_work

    def as_rows(self, X: np.ndarray) -> np.ndarray:
        return row_major(X, np.float64)

    def usable(self, X: np.ndarray) -> np.ndarray | slice:
        if np.isfinite(X).all():
            return slice(None)
        check_finite(X, allow_nan=True)
        needed = X[:, self.family.n_features :] if self.family.accepts_nan else X
        return ~np.isnan(needed).any(axis=1)

    def log_likelihoods(self, X: np.ndarray) -> np.ndarray:
        usable, table = self.usable(X), np.zeros((len(X), self.n_states))
        if type(self.family).outside_support is not Distribution.outside_support:
            self.family.check_support(X[:, : self.family.n_features])
        with np.errstate(all="ignore"):  # a jump ahead may leave the parameters' range
            logs = np.asarray(self.family.log_likelihoods(rows := X[usable]))
        if logs.shape != (len(rows), self.n_states):
            raise ValueError(f"log_likelihoods must give rows × components, but gave {logs.shape}.")
        if not logs.max(initial=0) < np.inf:
            row = rows[(logs < np.inf).all(axis=1).argmin()].tolist()
            raise ValueError(f"log_likelihoods gave NaN or +inf for the row {row}.")
        table[usable] = logs
        return table

    def statistics(self, X: np.ndarray, posteriors: np.ndarray, evidence: Evidence, at: int) -> Any:
        usable = self.usable(X)
        return self.family.statistics(X[usable], posteriors[usable])

    def draw(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.reshape(self.family.draw(states, rng), (len(states), -1))

    def expectations(self) -> np.ndarray:
        return np.reshape(self.family.expectations(), (self.n_states, -1))


def check_distribution(emissions: Any) -> Distribution:
    if not isinstance(emissions, Distribution):
        raise ValueError(f"emissions must be a Distribution, such as Normal(); got {emissions!r}.")
    return emissions


def learned_copy(family: Distribution, trained: Distribution) -> Distribution:
    """The family as its user set it up, with the parameters of a trained copy."""
    return family.replace(**trained.learned())
