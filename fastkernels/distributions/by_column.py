"""Emissions as users give them: one distribution, or a dict of them by column."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from fastkernels.distributions.base import Distribution, check_distribution, learned_copy
from fastkernels.distributions.categorical import Categorical
from fastkernels.distributions.joint import Joint
from fastkernels.distributions.normal import Normal
from fastkernels.distributions.regression import Regression
from fastkernels.engine.labels import sorted_labels

Labels = Mapping[Any, np.ndarray]  # for each part that has them, under its key in `by_column`


def as_family(emissions: Any, labels: Labels | None = None) -> Distribution:
    """One distribution, whose parts have these labels unless they have their own."""
    if not isinstance(emissions, Mapping):
        return _as_part(emissions, (labels or {}).get(None))
    names = [name for key in emissions for name in column_tuple(key)]
    if not names or len(set(names)) < len(names) or None in names or () in emissions:
        raise ValueError(f"emissions must name each column once; got {list(emissions)}.")
    return Joint({key: _as_part(part, (labels or {}).get(key)) for key, part in emissions.items()})


def learned_emissions(family: Distribution, trained: Distribution) -> Any:
    """The inverse of `as_family`, with the parameters of a trained copy."""
    parts = by_column(learned_copy(family, trained)).items()
    learned = {key: p.as_normal() if isinstance(p, Regression) else p for key, p in parts}
    return learned.get(None, learned)


def by_column(family: Distribution) -> dict[Any, Distribution]:
    """The parts under their columns' names. A lone distribution has the key None."""
    return dict(family.parts) if isinstance(family, Joint) else {None: family}


def column_tuple(key: Any) -> tuple:
    return key if isinstance(key, tuple) else (key,)


def takes_labels(part: Distribution) -> bool:
    return isinstance(part, Categorical)


def lacks_labels(family: Distribution) -> bool:
    return any(takes_labels(p) and p.labels is None for p in by_column(family).values())  # type: ignore[attr-defined]


def choose_labels(family: Distribution, found: Mapping[Any, list], numbers_too: bool) -> Labels:
    """Which of the values that were found need symbols to stand for them.

    Numbers are symbols already if they run 0, 1, ..., or if the part was told how many there are.
    """
    chosen, parts = {}, by_column(family)
    for key, values in found.items():
        part, labels = vars(parts[key]), sorted_labels(values)
        is_open = numbers_too and part["n_symbols"] is None and part["probabilities"] is None
        if not is_open and all(isinstance(value, Real) for value in labels.tolist()):
            continue
        if len(labels) and (labels.dtype.kind != "i" or (labels != np.arange(len(labels))).any()):
            chosen[key] = labels
    return chosen


def _as_part(part: Any, labels: np.ndarray | None) -> Distribution:
    if isinstance(check_distribution(part), Normal):
        has_covariates = part.covariates is not None and np.size(part.covariates)
        return Regression.of(part) if part.lags != 0 or has_covariates else part
    if labels is None or not takes_labels(part) or part.labels is not None:
        return part
    if part.n_symbols not in (None, len(labels)):
        raise ValueError(f"X has {len(labels)} labels, but the model has {part.n_symbols} symbols.")
    return part.replace(labels=labels, n_symbols=len(labels))
