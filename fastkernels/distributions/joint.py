"""Several distributions side by side, each on its own columns."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from fastkernels.compiled.em.chain import ChainInTraining
from fastkernels.distributions.base import CompiledLoop, Distribution, TrainingData
from fastkernels.distributions.packed import Packed, positive_first
from fastkernels.distributions.sample import Sample
from fastkernels.engine.blocks import kernel_input
from fastkernels.engine.em import Parameter
from fastkernels.engine.rows import Transformed
from fastkernels.gaussians.soundness import Flaws
from fastkernels.trellis.emissions import Emissions, Evidence


def _label(key: Any) -> str:
    return ",".join(map(str, key)) if isinstance(key, tuple) else str(key)


def _width(key: Any) -> int:
    return len(key) if isinstance(key, tuple) else 1


def _taken(X: np.ndarray, places: list[int]) -> np.ndarray:
    return kernel_input(
        X[:, places[0], None] if len(places) == 1 else X.take(places, 1), np.float64
    )


class JointEmissions(Emissions):
    def __init__(self, joint: "Joint") -> None:
        self.parts = [part.emissions() for part in joint.parts.values()]
        self.places = joint.places()
        self.n_states, self.lags = joint.n_components, joint.lags
        self.n_features = joint.n_features * (1 + self.lags) + len(joint.covariates)
        self.row_work = sum(part.row_work + 10 * self.n_states for part in self.parts)

    def log_likelihoods(self, X: np.ndarray) -> np.ndarray:
        return self.evidence(X).log_table

    def evidence(self, X: np.ndarray) -> Evidence:
        table, detail = np.zeros((len(X), self.n_states)), []
        for part, places in zip(self.parts, self.places, strict=True):
            evidence = part.evidence(rows := part.as_rows(_taken(X, places)))
            table += evidence.by_step()
            detail.append((rows, evidence._replace(log_table=table)))  # so its own can be freed
        return Evidence(kernel_input(table), detail=detail)

    def statistics(self, X: np.ndarray, posteriors: np.ndarray, evidence: Evidence, at: int) -> Any:
        return tuple(
            part.statistics(rows[at : at + len(X)], posteriors, own, at)
            for part, (rows, own) in zip(self.parts, evidence.detail, strict=True)
        )

    def draw(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.hstack([part.draw(states, rng) for part in self.parts])

    def expected_under(self, probabilities: np.ndarray) -> np.ndarray:
        return np.concatenate([part.expected_under(probabilities) for part in self.parts], axis=-1)


class Joint(Distribution):
    """Distributions that are independent given the component. A dict of emissions becomes one.

    An observation is the parts' columns in order. A parameter is named as in "step.shapes".

    Parameters
    ----------
    parts : dict
        From a column's name, or a tuple of names, to a `Distribution`.
    """

    def __init__(self, parts: dict[Any, Distribution]) -> None:
        self.parts = parts

    def _by_name(self, of_part: Callable[[Distribution], Mapping[str, Any]]) -> dict[str, Any]:
        return {
            f"{_label(key)}.{name}": value
            for key, part in self.parts.items()
            for name, value in of_part(part).items()
        }

    def _names(self, of_part: Callable[[Distribution], Iterable[str]]) -> list[str]:
        return list(self._by_name(lambda part: dict.fromkeys(of_part(part))))

    def _with(self, parts: Iterable[Distribution]) -> Self:
        return super().replace(parts=dict(zip(self.parts, parts, strict=True)))

    def _all(self, name: str) -> list[Any]:
        return [getattr(part, name) for part in self.parts.values()]

    parameters: ClassVar[Any] = property(
        lambda self: tuple(self._names(lambda part: part.parameters))
    )
    ranges: ClassVar[Any] = property(lambda self: self._by_name(lambda part: part.ranges))
    n_features: Any = property(lambda self: sum(map(_width, self.parts)))
    lags: Any = property(lambda self: max(self._all("lags")))
    row_work: Any = property(lambda self: sum(self._all("row_work")))
    n_collapsed: Any = property(lambda self: sum(self._all("n_collapsed")))
    counts_suffice: Any = property(lambda self: all(self._all("counts_suffice")))
    looks_gaussian: Any = property(lambda self: any(self._all("looks_gaussian")))
    has_spread: Any = property(lambda self: any(self._all("has_spread")))
    has_correlations: Any = property(lambda self: any(self._all("has_correlations")))

    @property
    def covariates(self) -> tuple:  # type: ignore[override]
        return tuple(dict.fromkeys(name for own in self._all("covariates") for name in own or ()))

    def places(self) -> list[list[int]]:
        """For each part, where its own row lies in the joint one."""
        d, covariates, first, places = self.n_features, self.covariates, 0, []
        after_lags = d * (1 + self.lags)
        for key, part in self.parts.items():
            own = range(first, first := first + _width(key))
            places.append(
                [lag * d + j for lag in range(1 + part.lags) for j in own]
                + [after_lags + covariates.index(name) for name in part.covariates or ()]
            )
        return places

    def _placed(self) -> Iterable[tuple[Distribution, list[int]]]:
        return zip(self.parts.values(), self.places(), strict=True)

    def outside_support(self, X: np.ndarray) -> np.ndarray:
        is_outside = np.zeros(X.shape, bool)
        for key, (part, places) in zip(self.parts, self._placed(), strict=True):
            if (mask := part.outside_support(X[:, (own := places[: _width(key)])])) is not None:
                is_outside[:, own] = mask
        return is_outside

    def cdf(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pairs = [part.cdf(_taken(X, places)) for part, places in self._placed()]
        below, at_most = (np.concatenate(side, axis=2) for side in zip(*pairs, strict=True))
        return below, at_most

    def n_parameters(self) -> int:
        return sum(part.n_parameters() for part in self.parts.values())

    def replace(self, **attributes: Any) -> Self:
        """A name with a dot is that of a part's attribute."""
        twin = super().replace(**{name: v for name, v in attributes.items() if "." not in name})
        if not any("." in name for name in attributes):
            return twin
        return twin._with(part.replace(**_own(key, attributes)) for key, part in twin.parts.items())

    def sized(self, n_components: int) -> Self:
        parts = [self._sized_part(key, n_components) for key in self.parts]
        return self._with(parts).replace(n_components=n_components)

    def _sized_part(self, key: Any, n_components: int) -> Distribution:
        part, width = self.parts[key], _width(key)
        if not isinstance(part, Distribution) or isinstance(part, Joint):
            raise ValueError(f"{key!r} needs a Distribution, such as Normal(); got {part!r}.")
        part = part.replace(
            n_features=width,
            frozen=_own(key, self.frozen),
            public_names={name: f"{_label(key)}.{name}" for name in part.parameters},
        ).sized(n_components)
        if part.n_features != width:
            raise ValueError(
                f"{key!r} names {width} column(s), but its parameters have {part.n_features}."
            )
        return part

    def unset(self) -> list[str]:
        return self._names(lambda part: part.unset())

    def is_blank(self) -> bool:
        return all(part.is_blank() for part in self.parts.values())

    def adapt_to(self, data: TrainingData, smooths: bool) -> None:
        if data.n_features != self.n_features:
            raise ValueError(
                f"X has {data.n_features} features, but the emissions name {self.n_features}."
            )
        for key, (part, places) in zip(self.parts, self._placed(), strict=True):
            rows = Transformed(data.rows, partial(_taken, places=places))
            part.adapt_to(
                data._replace(rows=rows, n_features=_width(key), dtype=np.float64), smooths
            )

    def started(self, sample: Sample, rng: np.random.Generator) -> tuple[Self, np.ndarray]:
        """Parts that are given whole say which rows the others are to start from."""
        n, placed = self.n_components, list(self._placed())
        given = [(part.emissions(), places) for part, places in placed if not part.unset()]
        if given and sample.known is None:
            logs = sum(e.log_likelihoods(e.as_rows(_taken(sample.X, own))) for e, own in given)
            labels = np.argmax(logs + rng.gumbel(size=(len(sample.X), n)), axis=1)
        else:
            labels = sample.labels(n, rng, self.coordinates(sample.X))
        weights = (labels[:, None] == np.arange(n)) * sample.weights[:, None]
        parts = []
        for part, places in placed:
            own = _sample_of(sample, places)
            if part.is_blank():
                parts.append(part.fitted_to(own, weights, rng))
            elif part.unset():
                parts.append(part.started(own._replace(known=labels), rng)[0])
            else:
                parts.append(part.copy())
        masses = weights.sum(axis=0) + sample.weights.min()
        return self._with(parts), masses / masses.sum()

    def coordinates(self, X: np.ndarray) -> np.ndarray:
        return np.hstack([part.coordinates(_taken(X, places)) for part, places in self._placed()])

    def normal_scores(self, X: np.ndarray) -> np.ndarray | None:
        rows = [(part, _taken(X, places)) for part, places in self._placed()]
        scores = [part.normal_scores(own) for part, own in rows]
        if all(found is None for found in scores):
            return None
        filled = [
            np.array([part.coordinates(own)] * self.n_components) if found is None else found
            for (part, own), found in zip(rows, scores, strict=True)
        ]
        return np.concatenate(filled, axis=2)

    def fitted_to(self, sample: Sample, weights: np.ndarray, rng: np.random.Generator) -> Self:
        return self._with(
            part.fitted_to(_sample_of(sample, places), weights, rng)
            for part, places in self._placed()
        )

    def copy(self) -> Self:
        return self._with(part.copy() for part in self.parts.values())

    def emissions(self) -> Emissions:
        return JointEmissions(self)

    def update(self, emissions: Any, statistics: tuple) -> None:
        for part, own, sums in zip(self.parts.values(), emissions.parts, statistics, strict=True):
            part.update(own, sums)

    def hmm_loop(self, X: np.ndarray, chain: ChainInTraining) -> CompiledLoop | None:
        first, *others = self.parts.values()
        if not others:
            return first.hmm_loop(X, chain)
        return packed.hmm_loop(X, chain) if (packed := Packed.of(self)) else None

    def factors(self) -> list[Distribution]:
        return list(self.parts.values())

    def trained(self) -> list[Parameter]:
        return positive_first([one for part in self.parts.values() for one in part.trained()])

    def project(self, strictly: bool) -> bool:
        return all([part.project(strictly) for part in self.parts.values()])  # noqa: C419

    def flaws(self, counts: np.ndarray) -> Flaws:
        spurious, collapsed, discounts = zip(
            *(part.flaws(counts) for part in self.parts.values()), strict=True
        )
        return Flaws(np.any(spurious, axis=0), np.any(collapsed, axis=0), sum(discounts))

    def loosened(self) -> Self:
        return self._with(part.loosened() for part in self.parts.values())

    def traits(self) -> np.ndarray:
        return np.hstack([part.traits() for part in self.parts.values()])

    def reordered(self, order: np.ndarray) -> Self:
        return self._with(part.reordered(order) for part in self.parts.values())

    def values(self) -> dict[str, np.ndarray]:
        return self._by_name(lambda part: part.values())

    def learned(self) -> dict[str, Any]:
        return self._by_name(lambda part: part.learned())


def _own(key: Any, by_name: Mapping[str, Any]) -> dict[str, Any]:
    """The entries of one part, under its own names."""
    label, split = _label(key), ((name.rpartition("."), v) for name, v in by_name.items())
    return {name: value for (owner, dot, name), value in split if dot and owner == label}


def _sample_of(sample: Sample, places: list[int]) -> Sample:
    return sample._replace(X=_taken(sample.X, places), following=None)
