"""From a user's table to the rows that a model's distributions take, and back."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastkernels.distributions.base import Distribution
from fastkernels.distributions.by_column import by_column, column_tuple, takes_labels
from fastkernels.engine.cluster import is_dask
from fastkernels.engine.gate import is_pandas
from fastkernels.engine.labels import MISSING, NEW, labels_in, symbols_of
from fastkernels.engine.named_columns import NamedColumns, as_table, check_has_columns, column_names
from fastkernels.engine.rows import LARGEST_COPY_BYTES, Derived, lazily_derived
from fastkernels.engine.sequences import Sequences

StepOf = Callable[[np.ndarray], np.ndarray]  # how far into its sequence each row of a table comes
Observed = list[tuple[Sequence[Any], Distribution]]  # each distribution, after its columns


class Design(NamedTuple):
    """A row is an observation, the emissions' covariates, and then the transitions' covariates."""

    family: Distribution
    transition_covariates: Sequence[Any] = ()
    ignores_new_labels: bool = False

    @property
    def covariates(self) -> list[Any]:
        return [*(self.family.covariates or ()), *self.transition_covariates]

    @property
    def named(self) -> list[Any]:
        """The columns that it asks for by name."""
        keys = by_column(self.family).keys() - {None}
        return [name for key in keys for name in column_tuple(key)] + self.covariates

    @property
    def rearranges(self) -> bool:
        """Whether it may do more to an array of numbers than check them."""
        family = self.family
        has_more = family.lags or family.covariates or self.transition_covariates
        return bool(has_more) or takes_labels(family) or None not in by_column(family)

    def unless_plain(self) -> "Design | None":
        """None if any table of numbers will do as it is."""
        has_support = type(self.family).outside_support is not Distribution.outside_support
        return self if has_support or self.rearranges else None

    def _table(self, X: Any) -> Any:
        """A Series' name matters only where columns are asked for by name."""
        is_nameless = is_pandas(X, "Series") and None in by_column(self.family)
        return X.to_frame(0) if is_nameless else as_table(X)

    def observed(self, estimator: Any, table: Any, reset: bool) -> Observed:
        """A lone distribution takes the columns of the fit, or else all but the covariates."""
        parts = by_column(self.family)
        if None in parts:
            names: Sequence[Any] = column_names(table)
            if not reset and str in set(map(type, names)):
                names = list(getattr(estimator, "feature_names_in_", names))
            observed: Observed = [([n for n in names if n not in self.covariates], self.family)]
        else:
            observed = [(column_tuple(key), part) for key, part in parts.items()]
        check_has_columns(
            table, [name for names, _ in observed for name in names] + self.covariates
        )
        for names, part in observed:
            if not names or (takes_labels(part) and len(names) > 1):
                wanted = "one column" if takes_labels(part) else "a column that is no covariate"
                raise ValueError(
                    f"X has {len(names)} features for {type(part).__name__}, which takes {wanted}. "
                    "To choose columns, give the emissions as a dict from their names."
                )
            if own := [name for name in part.covariates or () if name in names]:
                raise ValueError(f"Column {own[0]!r} cannot be its own covariate. Use lags.")
        return observed

    def rows(self, estimator: Any, X: Any, *, reset: bool, step_of: StepOf = np.asarray) -> Any:
        """X as checked numbers. With `reset`, the estimator records the columns that were used."""
        if is_dask(X):
            table = X if hasattr(X, "columns") else np.empty((0, X.shape[-1]))
        elif not len(table := self._table(X)):
            raise ValueError("X has no rows.")
        observed = self.observed(estimator, table, reset)
        names = [name for names, _ in observed for name in names] + self.covariates
        if reset:
            _record(estimator, list(dict.fromkeys(names)))
        encode = partial(self._encode, observed, step_of)
        if is_dask(X):
            return lazily_derived(X, len(names), encode)
        if isinstance(table, np.ndarray) and 8 * len(table) * len(names) > LARGEST_COPY_BYTES:
            return Derived(table, len(names), encode)
        return encode(table, 0)

    def _encode(self, observed: Observed, step_of: StepOf, table: Any, first: int) -> np.ndarray:
        columns = NamedColumns(table, first)
        blocks = [self._observations(columns, names, part) for names, part in observed]
        if self.family.covariates:  # a row needs them only if it has something to explain
            is_seen = ~np.isnan(np.hstack(blocks)).all(axis=1)
            names, lags = self.family.covariates, min(p.lags for _, p in observed if p.covariates)
            blocks.append(_covariates(columns, names, step_of, lags, is_seen))
        if self.transition_covariates:  # no move leads into a sequence's first step
            blocks.append(_covariates(columns, self.transition_covariates, step_of, 1))
        return blocks[0] if len(blocks) == 1 else np.hstack(blocks, dtype=np.float64)

    def _observations(self, columns: NamedColumns, names: Sequence[Any], part: Any) -> np.ndarray:
        if (labels := getattr(part, "labels", None)) is None:
            values = _finite_or_missing(columns, names)
            reason = f"but {type(part).__name__} takes {part.support}"
            columns.refuse(part.outside_support(values), names, reason)
            return values
        symbols = symbols_of(columns.column(names[0]), labels)[:, None]
        if symbols.min() > MISSING:
            return symbols
        if not self.ignores_new_labels:
            known = np.asarray(labels, object)[:10].tolist()
            reason = f"but the model's labels are {known}" + " and more" * (len(labels) > 10)
            columns.refuse(symbols == NEW, names, reason)
        return np.where(symbols > MISSING, symbols, np.nan)

    def arranged(self, sequences: Sequences) -> Sequences:
        """With the transitions' covariates set apart, and the lags filled in."""
        if n := len(self.transition_covariates):
            X, at = sequences.X, sequences.X.shape[1] - n
            sequences = sequences.replace(X=_columns(X, 0, at), covariates=_columns(X, at, at + n))
        return sequences.lagged(self.family.lags, len(self.family.covariates or ()))

    def labels_in(self, tables: Iterable[Any]) -> dict[Any, list[Any]]:
        """For each part that takes labels, those in the tables, with repeats."""
        keys, found = by_column(self.family), dict[Any, list[Any]]()
        for table in map(self._table, tables):
            for key, (names, part) in zip(keys, self.observed(None, table, True), strict=True):
                if takes_labels(part):
                    found.setdefault(key, []).extend(
                        labels_in(NamedColumns(table).column(names[0]))
                    )
        return found

    def covariate_rows(self, X: Any, n_steps: int) -> np.ndarray | None:
        """The covariates alone, for a sequence that is yet to be drawn."""
        if not self.covariates:
            return None
        columns = _new_steps(X, self.covariates, n_steps, may_repeat=False)
        parts = (self.family.covariates, 0), (self.transition_covariates, 1)
        blocks = [_covariates(columns, names, np.asarray, n) for names, n in parts if names]
        return np.hstack(blocks, dtype=np.float64)

    def transition_rows(self, X: Any, n_steps: int) -> np.ndarray:
        """The transitions' covariates for some steps to come, or for so many of each sequence."""
        return _steps_to_come(X, self.transition_covariates, n_steps)

    def emission_rows(self, X: Any, n_steps: int) -> np.ndarray:
        """Likewise, the emissions' covariates."""
        names = self.family.covariates
        return _steps_to_come(X, names, n_steps) if names else np.empty((n_steps, 0))

    def draw(
        self, estimator: Any, states: np.ndarray, covariates: Any, rng: np.random.Generator
    ) -> Any:
        """Observations for sequences × steps: a 3-D array, or frames if columns have names."""
        columns = (
            {} if covariates is None else dict(zip(self.covariates, covariates.T, strict=True))
        )
        drawn = {
            key: _drawn(part, states, columns, rng) for key, part in by_column(self.family).items()
        }
        if None in drawn and not columns:
            return drawn[None]
        from pandas import DataFrame

        observed: dict[Any, np.ndarray] = {}
        for key, values in drawn.items():
            names = self._own_names(estimator) if key is None else column_tuple(key)
            observed.update(zip(names, np.moveaxis(values, 2, 0), strict=True))
        return [
            DataFrame(columns | {name: values[number] for name, values in observed.items()})
            for number in range(len(states))
        ]

    def _own_names(self, estimator: Any) -> list[Any]:
        width, covariates = self.family.n_features, self.covariates
        names = getattr(estimator, "feature_names_in_", range(width + len(covariates)))
        return [name for name in names if name not in covariates][:width]


def _steps_to_come(X: Any, names: Sequence[Any], n_steps: int) -> np.ndarray:
    columns = _new_steps(X, names, n_steps, may_repeat=True)
    return _covariates(columns, names, np.asarray, 0).astype(np.float64)


def _new_steps(X: Any, names: Sequence[Any], n_steps: int, may_repeat: bool) -> NamedColumns:
    """A dict's lone numbers hold at every step. An array may have just these columns, in order."""
    if isinstance(X, Mapping) and not any(map(np.ndim, X.values())):
        X = {name: np.full(n_steps, value) for name, value in X.items()}
    n_rows = 0 if X is None else len(table := as_table(X))
    if not n_rows or (n_rows % n_steps if may_repeat else n_rows != n_steps):
        raise ValueError(
            f"This model needs covariates: a table of {list(names)} with a row for each of the "
            f"{n_steps} steps."
        )
    distinct, given = list(dict.fromkeys(names)), column_names(table)
    if isinstance(table, np.ndarray) and len(given) == len(distinct) and set(given) != set(names):
        table = as_table(dict(zip(distinct, table.T, strict=True)))
    check_has_columns(table, names)
    return NamedColumns(table)


def _columns(X: Any, first: int, last: int) -> Any:
    take = partial(_take_columns, slice(first, last))
    return take(X) if isinstance(X, np.ndarray) else Derived(X, last - first, take)


def _take_columns(columns: slice, X: np.ndarray, _: int = 0) -> np.ndarray:
    return np.ascontiguousarray(X[:, columns])


def _record(estimator: Any, names: list[Any]) -> None:
    estimator.n_features_in_ = len(names)
    vars(estimator).pop("feature_names_in_", None)
    if all(isinstance(name, str) for name in names):
        estimator.feature_names_in_ = np.array(names, dtype=object)


def _drawn(
    part: Any, states: np.ndarray, covariates: dict[Any, np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    if hasattr(part, "draw_sequences"):
        given = np.array([covariates[name] for name in part.covariates or ()])
        return part.draw_sequences(states, given.reshape(-1, states.shape[1]).T, rng)
    drawn = part.emissions().draw(states.ravel(), rng).reshape(*states.shape, -1)
    return drawn if getattr(part, "labels", None) is None else np.asarray(part.labels)[drawn]


def _finite_or_missing(columns: NamedColumns, names: Sequence[Any]) -> np.ndarray:
    values = columns.numbers(names)
    if values.dtype.kind == "f":
        columns.refuse(np.isinf(values), names, "but no model can take infinity")
    return values


def _covariates(
    columns: NamedColumns,
    names: Sequence[Any],
    step_of: StepOf,
    n_unused: int,
    is_needed: np.ndarray | bool = True,
) -> np.ndarray:
    """They may be missing only in a sequence's first `n_unused` rows, or where not needed."""
    values = _finite_or_missing(columns, names)
    if (is_missing := np.isnan(values)).any():
        rows = np.flatnonzero(is_missing.any(axis=1))
        is_missing[rows[step_of(columns.first + rows) < n_unused]] = False
        reason = "but a covariate cannot be missing. Fill it in, or drop the row"
        columns.refuse(is_missing & np.reshape(is_needed, (-1, 1)), names, reason)
    return values
