"""A model's parameters, each with its chart and with names for its axes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastkernels.distributions.base import Distribution
from fastkernels.distributions.by_column import column_tuple
from fastkernels.distributions.joint import Joint
from fastkernels.distributions.normal import Normal
from fastkernels.distributions.normal_mixture import NormalMixture
from fastkernels.distributions.regression import Regression
from fastkernels.engine.checks import check_choice
from fastkernels.reading.charts import CHARTS, Chart, Intercepts
from fastkernels.reading.constrained import constrained_chart
from fastkernels.trellis.emissions import Emissions

Axis = tuple[str, Sequence[Any]]  # the column of a summary that it fills, and its labels


class Listing(NamedTuple):
    """How a summary lists one parameter."""

    name: str
    chart: Chart
    axes: list[Axis]
    column: str = ""  # if no axis says

    def labels(self) -> Iterator[tuple[str, Any, str, str]]:
        """The parameter, state, column and term of each of the chart's entries."""
        for index in zip(
            *np.unravel_index(self.chart.entries, self.chart.value.shape), strict=True
        ):
            found = [(role, names[i]) for (role, names), i in zip(self.axes, index, strict=True)]
            state, column = dict(found).get("state"), str(dict(found).get("column", self.column))
            terms = [
                str(name)
                for role, name in found
                if role == "term" or (role == "partner" and str(name) != column)
            ]
            yield self.name, state, column, ": ".join(terms)


class Part(NamedTuple):
    """One of a model's distributions."""

    prefix: str  # of its parameters' names in the whole
    columns: list[Any]
    family: Any
    places: Any = slice(None)  # of its row in the whole's


def parts_in(family: Distribution, model: Any) -> list[Part]:
    if isinstance(family, Joint):
        found = zip(
            map(column_tuple, family.parts), family.parts.values(), family.places(), strict=True
        )
        return [Part(",".join(map(str, names)) + ".", list(names), *rest) for names, *rest in found]
    covariates = list(family.covariates or ())
    covariates += getattr(getattr(model, "transitions", None), "covariate_names", ())
    names = getattr(model, "feature_names_in_", range(family.n_features + len(covariates)))
    if (name := getattr(model, "_series_name", None)) and len(names) == 1:
        names = [name]
    return [
        Part("", [name for name in names if name not in covariates][: family.n_features], family)
    ]


def column_names(parts: list[Part]) -> list[Any]:
    return [name for part in parts for name in part.columns]


def is_shared(family: Any, parameter: str) -> bool:
    """Whether all components have one value, so that its first axis is not theirs."""
    normal = _normal_with(family, parameter)
    return normal is not None and normal.structure.is_tied and not isinstance(normal, NormalMixture)


def _normal_with(family: Any, parameter: str) -> Normal | None:
    """The `Normal` whose structure constrains this parameter, if there is one."""
    normal = family._noise if isinstance(family, Regression) else family
    return normal if parameter == "covariances" and isinstance(normal, Normal) else None


def frozen_parameters(family: Distribution, frozen: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The masks of a model's frozen attributes, under the distribution's own names."""
    whole, masks = frozen.get("emissions_"), {}
    for name in family.parameters:
        own = frozen.get(family.public_names.get(name, name))
        if found := [mask for mask in (whole, own) if mask is not None]:
            masks[name] = np.any(found, axis=0)
    return masks


def n_frozen(parts: list[Part], frozen: Mapping[str, np.ndarray]) -> int:
    """How many of the free parameters these masks hold."""
    total = 0.0
    for prefix, _, family, _ in parts:
        counts, constrained = {}, None
        for name, values in family.values().items():
            kind = family.ranges.get(name)
            counts[name] = values.size - (kind == "simplex") * values[..., 0].size
            constrained = name if name == "covariances" or kind == "fraction" else constrained
        if constrained:  # only the family knows how many of its entries are free
            counts[constrained] += family.n_parameters() - sum(counts.values())
        for name, count in counts.items():
            mask = frozen.get(prefix + name, False)
            total += count * (np.all(mask) if is_shared(family, name) else np.mean(mask))
    return round(total)


def emission_listings(parts: list[Part], frozen: Mapping[str, Any], X: Any) -> dict[str, Listing]:
    """By the names that the whole distribution gives them, as `frozen` is. X has its rows."""
    listings = {}
    for part in parts:
        prefix, columns, family, _ = part
        for parameter, value in family.values().items():
            shared = is_shared(family, parameter)
            axes = _axes(family, parameter, columns, value.shape[not shared :])
            listings[prefix + parameter] = Listing(
                parameter if prefix else family.public_names.get(parameter, parameter).rstrip("_"),
                _chart(part, parameter, frozen.get(prefix + parameter, False), X),
                axes if shared else [("state", range(len(value))), *axes],
                ", ".join(map(str, columns)) if prefix or len(columns) == 1 else "",
            )
    return listings


def _chart(part: Part, parameter: str, frozen: Any, X: Any) -> Chart:
    family, value = part.family, part.family.values()[parameter]
    if isinstance(family, Regression) and parameter == "means":
        regressors = X[:][:, part.places][:, family.n_features :]
        middle = np.nanmean(regressors, axis=0)
        return Intercepts(value, frozen, part.prefix + "coefficients", middle)
    if (normal := _normal_with(family, parameter)) and (chart := constrained_chart(normal, frozen)):
        return chart
    kind, shared = family.ranges.get(parameter, "real"), is_shared(family, parameter)
    check_choice(f"The range of {parameter!r}", kind, CHARTS)
    return CHARTS[kind](value, np.all(frozen) if shared else frozen, shared)


def emissions_at(family: Distribution, values: Mapping[str, np.ndarray]) -> Emissions:
    """With its parameters taken from `values`."""
    moved = family.replace(**{name: values[name] for name in family.parameters})
    return moved.sized(family.n_components).emissions()


def _axes(family: Any, parameter: str, columns: list[Any], shape: tuple[int, ...]) -> list[Axis]:
    """Those after the components' own, told apart by their range and their size."""
    kind, axes = family.ranges.get(parameter), list[Axis]()
    if isinstance(family, NormalMixture) and len(shape) > 2 * (kind == "covariance"):
        axes.append(("term", [f"component {number}" for number in range(shape[0])]))
    regressors = [f"{name} lag {lag + 1}" for lag in range(family.lags) for name in columns]
    regressors += family.covariates or ()
    labels = getattr(family, "labels", None)
    for size in shape[len(axes) :]:
        has_column = any(role == "column" for role, _ in axes)
        if kind == "simplex" and len(columns) == 1:
            axes.append(("term", range(size) if labels is None else labels))
        elif size == len(columns) and (not has_column or kind == "covariance"):
            axes.append(("partner" if has_column else "column", columns))
        else:
            axes.append(("term", regressors if size == len(regressors) else range(size)))
    return axes
