"""Decide which columns of a sheet are features, labels and groups."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from fastkernels.io import numbers, roles
from fastkernels.io.layout import listing
from fastkernels.io.sheet import Sheet

WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d{0,17}")
SEQUENCE_TASKS = ("sequences", "sequence-classification")
MOST_FRACTIONAL_CLASSES = 5  # such as doses of 0.5, 1 and 2


@dataclass(frozen=True)
class Samples:
    """Rows of features, with their labels and groups if there are any.

    `lines` are the rows' lines in the file `source`. Every selection of rows shares `notes`.
    `label` and `group` name the columns of `y` and `groups`. Groups that are `only_folds` are never
    taken for sequences.
    """

    X: np.ndarray
    features: tuple[str, ...]
    y: np.ndarray | None = None
    label: str | None = None
    groups: np.ndarray | None = None
    lines: np.ndarray | None = None
    source: str = "X"
    notes: list[str] = field(default_factory=list)
    group: str | None = None
    only_folds: bool = False

    def __getitem__(self, rows: np.ndarray) -> Self:
        parts = {name: getattr(self, name) for name in ("X", "y", "groups", "lines")}
        return replace(self, **{k: v[rows] for k, v in parts.items() if v is not None})

    @property
    def frame(self) -> pd.DataFrame:
        """The features under their names."""
        return pd.DataFrame(self.X, columns=list(self.features), copy=False)

    def sequences(self) -> list[np.ndarray]:
        """The positions of each group's rows, in order. Without groups, all are one sequence."""
        if self.groups is None:
            return [np.arange(len(self.X))]
        codes = pd.factorize(self.groups)[0]
        return np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])

    def note(self, text: str) -> None:
        """Tell the user about a choice that was made for them."""
        self.notes.append(f"{self.source}: {text}")

    def without(self, rows: np.ndarray, reason: str) -> Self:
        """Leave out the masked rows, and tell the user which they were."""
        if not rows.any():
            return self
        count = f"{rows.sum():,} row{'s' if rows.sum() > 1 else ''}"
        where = "" if self.lines is None else f" (line {listing(self.lines[rows])})"
        self.note(f"left out {count} {reason}{where}.")
        return self[~rows]


def read_samples(
    sheet: Sheet,
    label: str | None = None,
    *,
    labelled: bool = True,
    group: str | None = None,
    ignore: Sequence[str] = (),
    task: str | None = None,
) -> Samples:
    """Take a training table apart. Whatever is guessed or left out is noted on the sheet.

    Parameters
    ----------
    sheet : Sheet
    label, group : str, optional
        The columns of the labels and of the groups, by name or by number from 1.
    labelled : bool, default=True
        Whether to look for labels, if `label` is not given.
    ignore : sequence of str
        Columns that are not features.
    task : str, optional
        That of `sweep`, if it is known. It says what kind of labels to look for.

    Returns
    -------
    Samples
    """
    group_column = sheet.find(group) if group else None
    taken = {group_column, *map(sheet.find, ignore)}
    free = [column for column in range(len(sheet.names)) if column not in taken]
    groups = None if group_column is None else sheet.text(group_column)
    label_columns, is_labelled = (
        [sheet.find(label)] if label else [],
        labelled and task != "clustering",
    )
    if is_labelled and not label:
        label_columns = roles.guess_label(sheet, _label_candidates(sheet, free, groups, task))
    if not group and (task in SEQUENCE_TASKS or (is_labelled and not label and not task)):
        group_column = _sequence_column(sheet, free, label_columns, task)
        if group_column is not None:
            sheet.note(f"took each value of {sheet.names[group_column]!r} for a sequence.")
            name = sheet.names[group_column]
            return read_samples(
                sheet, label, labelled=bool(task) and labelled, group=name, ignore=ignore, task=task
            )
    if not label and len(label_columns) == 1:
        name = sheet.names[label_columns[0]]
        sheet.note(f"took the labels from {name!r}; --label chooses another column.")
    elif is_labelled and not label_columns:
        sheet.note("found no labels; if a column holds them, name it with --label.")

    features = {}
    for column in (column for column in free if column not in label_columns):
        values = sheet.values(column) if sheet.is_numeric(column) else None
        if values is not None and not (reason := _why_useless(sheet.names[column], values)):
            features[sheet.names[column]] = values
            continue
        if values is None:
            example = "" if sheet.is_empty(column) else next(filter(None, sheet.text(column)))
            reason = f"holds text such as {example[:40]!r}" if example else "is empty"
        sheet.note(f"left out the column {sheet.names[column]!r}, which {reason}.")
    if not features:
        raise ValueError(
            f"{sheet.path} has no numeric column to learn from. {' '.join(sheet.notes)}"
        )

    samples = _samples_of(sheet, np.column_stack(list(features.values())), tuple(features))
    if group_column is not None:
        name = sheet.names[group_column]
        samples = replace(samples, groups=groups, group=name, only_folds=bool(label_columns))
    if len(label_columns) == 1 and _holds_quantities(sheet, label_columns[0], task):
        samples = _with_quantities(samples, sheet, label_columns[0])
    elif label_columns:
        samples = _with_labels(samples, sheet, label_columns)
        samples = replace(samples, y=_as_integers_if_whole(samples.y))
    return samples


def read_like(sheet: Sheet, train: Samples, train_sheet: Sheet) -> Samples:
    """Read a test table that has the columns of a training table."""
    if not (sheet.has_header and train_sheet.has_header):
        if len(sheet.names) != len(train_sheet.names):
            raise ValueError(
                f"{sheet.path} has {len(sheet.names)} columns and {train_sheet.path} has "
                f"{len(train_sheet.names)}. Without two headers, the columns must match."
            )
        sheet.names = train_sheet.names
    X = sheet.values([sheet.find(name) for name in train.features])
    samples = _samples_of(sheet, X, train.features)
    if train.group in sheet.names:
        samples = replace(samples, groups=sheet.text(sheet.find(train.group)), group=train.group)
    if train.y is None:
        return samples
    if train.label and train.y.dtype != object:
        column = sheet.find(train.label)
        if train.y.dtype.kind == "f" or _holds_quantities(sheet, column, None):
            return _with_quantities(samples, sheet, column)
    one_hot = range(len(sheet.names) - len(roles.one_hot_columns(train_sheet)), len(sheet.names))
    samples = _with_labels(samples, sheet, [sheet.find(train.label)] if train.label else one_hot)
    if train.y.dtype == object:
        return samples
    y = _as_integers_if_whole(samples.y)
    if y.dtype == object:
        raise ValueError(
            f"The training labels are whole numbers, but those of {sheet.path} are not."
        )
    return replace(samples, y=y)


def read_features(
    sheet: Sheet, names: Sequence[str] | None, count: int | None, group: int | None = None
) -> np.ndarray:
    """The columns that a fitted model needs: by name if it can be, and otherwise by position."""
    # A model that `sweep` trained on a table without a header has only stand-ins for names.
    has_names = names is not None and not all(re.fullmatch(r"column \d+", name) for name in names)
    if names is not None and ((has_names and sheet.has_header) or set(names) <= set(sheet.names)):
        return sheet.values([sheet.find(name) for name in names])

    every = [column for column in range(len(sheet.names)) if column != group]
    numeric = {column for column in every if sheet.is_numeric(column)}
    empty = {column for column in every if column not in numeric and sheet.is_empty(column)}
    ids = {column for column in numeric if roles.is_id(sheet.names[column], sheet.values(column))}
    measured, classes = numeric - ids, set(roles.one_hot_columns(sheet))
    # An empty column may be a feature that is missing, and an id is one only as a last resort.
    readings = [measured, measured | empty, measured - classes, numeric, numeric - classes]
    for columns in map(sorted, [*readings, numeric | empty]):
        if columns and count in (None, len(columns)):
            taken = listing([sheet.names[column] for column in columns])
            sheet.note(f"with no names to match, took the features in order from {taken}.")
            return sheet.values(columns)
    raise ValueError(
        f"The model takes {count} features, and {sheet.path} has {len(numeric)} numeric "
        "columns with no names to match them by."
    )


def _label_candidates(
    sheet: Sheet, free: list[int], groups: np.ndarray | None, task: str | None
) -> list[int]:
    if task == "regression":
        return list(filter(sheet.is_numeric, free))
    if task not in SEQUENCE_TASKS:
        return free
    if groups is None:
        return []
    named = (*roles.CLASS_NAMES, "target", "y")
    possible = (c for c in free if sheet.names[c].casefold() in named or not sheet.is_numeric(c))
    return [column for column in possible if roles.is_constant_in(groups, sheet.text(column))]


def _sequence_column(
    sheet: Sheet, free: list[int], labels: list[int], task: str | None
) -> int | None:
    """Unless sequences were asked for, ids count only where rows have no label, and an order."""
    column = roles.guess_sequences(sheet, [c for c in free if not task or c not in labels])
    if task or column is None:
        return column
    measured = [c for c in free if c != column and sheet.is_numeric(c)]
    measured = [c for c in measured if not roles.is_id(sheet.names[c], sheet.values(c))]
    if not measured or not roles.follow_in_time(sheet.values(measured), sheet.text(column)):
        return None
    if labels in ([], [column]):
        return column
    name = sheet.names[column]
    sheet.note(f"rows with the same {name!r} follow one another; see --sequence and --group.")
    return None


def _holds_quantities(sheet: Sheet, column: int, task: str | None) -> bool:
    """Whether labels are to be read as measurements. Whole numbers serve as either kind."""
    if task is not None or not sheet.is_numeric(column):
        return task == "regression"
    spelled = pd.unique(sheet.text(column)[:10_000])
    values = numbers.parse(spelled, sheet.decimal)[0]
    distinct = np.unique(values[~np.isnan(values)])
    return len(distinct) > MOST_FRACTIONAL_CLASSES and bool((distinct != distinct.round()).any())


def _why_useless(name: str, values: np.ndarray) -> str | None:
    present = values[~np.isnan(values)]
    if not len(present) or present.min() == present.max():
        return "is constant"
    return "looks like an id" if roles.is_id(name, present) else None


def _samples_of(sheet: Sheet, X: np.ndarray, features: tuple[str, ...]) -> Samples:
    return Samples(X, features, lines=sheet.lines, source=sheet.path.name, notes=sheet.notes)


def _with_quantities(samples: Samples, sheet: Sheet, column: int) -> Samples:
    y = sheet.values(column)
    return replace(samples, y=y, label=sheet.names[column]).without(np.isnan(y), "with no label")


def _with_labels(samples: Samples, sheet: Sheet, columns: Sequence[int]) -> Samples:
    if len(columns) == 1:
        y, name = sheet.text(columns[0]), sheet.names[columns[0]]
        if sheet.is_numeric(columns[0]):  # Among words, NA may be a class.
            y = np.where(pd.Series(y).str.lower().isin(numbers.MISSING), "", y)
    else:
        hot = sheet.values(columns) == 1
        y = np.where(hot.sum(axis=1) == 1, (hot.argmax(axis=1) + 1).astype(str), "").astype(object)
        name = None
    return replace(samples, y=y, label=name).without(y == "", "with no label")


def _as_integers_if_whole(labels: np.ndarray | None) -> np.ndarray:
    """1 and 1.0 are one class, but 007 and 1e3 are names."""
    assert labels is not None
    codes, distinct = pd.factorize(labels)
    plain = [re.sub(r"[.,]0+$", "", label) for label in distinct]
    if not all(map(WHOLE_NUMBER.fullmatch, plain)):
        return labels
    return np.array(list(map(int, plain)), np.int64)[codes]
