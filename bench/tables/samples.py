"""Decide which columns of a sheet are features, labels and groups."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from .sheet import Sheet, listing

LABEL_NAMES = ("label", "labels", "class", "target", "category")
ID_NAME = re.compile(r"(?i:(.*[ _.])?id|index|row|no\.?|#)|.*[a-z]I[dD]")
WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d{0,17}")


@dataclass(frozen=True)
class Samples:
    """Rows of features, with their labels and groups if there are any, and their line numbers."""

    X: np.ndarray
    features: tuple[str, ...]
    y: np.ndarray | None = None
    label: str | None = None
    groups: np.ndarray | None = None
    lines: np.ndarray | None = None

    def __getitem__(self, rows: np.ndarray) -> Self:
        parts = {name: getattr(self, name) for name in ("X", "y", "groups", "lines")}
        return replace(self, **{k: v[rows] for k, v in parts.items() if v is not None})

    def __str__(self) -> str:
        classes = "" if self.y is None else f" in {len(set(self.y))} classes"
        return f"{len(self.X):,} rows{classes}, with the features {listing(self.features)}"

    @property
    def frame(self) -> pd.DataFrame:
        """The features under their names."""
        return pd.DataFrame(self.X, columns=list(self.features))

    def without(self, rows: np.ndarray, sheet: Sheet, reason: str) -> Self:
        """Leave out the masked rows, and tell the user which they were."""
        if rows.any() and self.lines is not None:
            count = f"{rows.sum():,} row{'s' if rows.sum() > 1 else ''}"
            sheet.note(f"left out {count} {reason} (line {listing(self.lines[rows])}).")
        return self[~rows]


def read_samples(
    sheet: Sheet,
    label: str | None = None,
    *,
    labelled: bool = True,
    group: str | None = None,
    ignore: Sequence[str] = (),
) -> Samples:
    """Take a training table apart. Whatever is guessed or left out is noted on the sheet."""
    group_column = sheet.find(group) if group else None
    taken = {group_column, *map(sheet.find, ignore)}
    free = [column for column in range(len(sheet.names)) if column not in taken]
    label_columns = [sheet.find(label)] if label else _guess_label(sheet, free) if labelled else []

    features = {}
    for column in (column for column in free if column not in label_columns):
        values = sheet.values(column) if sheet.is_numeric(column) else None
        if values is not None and not (reason := _why_useless(sheet.names[column], values)):
            features[sheet.names[column]] = values
            continue
        if values is None:
            filled = sheet.cells[sheet.cells[:, column] != "", column]
            reason = f"holds text such as {filled[0][:40]!r}" if len(filled) else "is empty"
        sheet.note(f"left out the column {sheet.names[column]!r}, which {reason}.")
    if not features:
        raise ValueError(
            f"{sheet.path} has no numeric column to learn from. {' '.join(sheet.notes)}"
        )

    groups = None if group_column is None else sheet.cells[:, group_column].astype(object)
    X = np.column_stack(list(features.values()))
    samples = Samples(X, tuple(features), groups=groups, lines=sheet.lines)
    if not label_columns:
        return samples
    samples = _with_labels(samples, sheet, label_columns)
    return replace(samples, y=_as_integers_if_whole(samples.y))


def read_like(sheet: Sheet, train: Samples, train_sheet: Sheet) -> Samples:
    """Read a test table that has the columns of a training table."""
    if not (sheet.has_header and train_sheet.has_header):
        if len(sheet.names) != len(train_sheet.names):
            raise ValueError(
                f"{sheet.path} has {len(sheet.names)} columns and {train_sheet.path} has "
                f"{len(train_sheet.names)}. Without two headers, the columns must match."
            )
        sheet.names = train_sheet.names
    X = np.column_stack([sheet.values(sheet.find(name)) for name in train.features])
    samples = Samples(X, train.features, lines=sheet.lines)
    if train.y is None:
        return samples
    one_hot = range(len(sheet.names) - len(_one_hot_columns(train_sheet)), len(sheet.names))
    samples = _with_labels(samples, sheet, [sheet.find(train.label)] if train.label else one_hot)
    if train.y.dtype == object:
        return samples
    y = _as_integers_if_whole(samples.y)
    if y.dtype == object:
        raise ValueError(
            f"The training labels are whole numbers, but those of {sheet.path} are not."
        )
    return replace(samples, y=y)


def read_features(sheet: Sheet, names: Sequence[str] | None, count: int | None) -> np.ndarray:
    """The columns that a fitted model needs: by name if it can be, and otherwise by position."""
    # A model that `sweep` trained on a table without a header has only stand-ins for names.
    has_names = names is not None and not all(re.fullmatch(r"column \d+", name) for name in names)
    if names is not None and ((has_names and sheet.has_header) or set(names) <= set(sheet.names)):
        columns = [sheet.find(name) for name in names]
    else:
        columns = [column for column in range(len(sheet.names)) if sheet.is_numeric(column)]
        if len(columns) != count:
            columns = [column for column in columns if column not in _one_hot_columns(sheet)]
        if not columns or count not in (None, len(columns)):
            raise ValueError(
                f"The model takes {count} features, and {sheet.path} has {len(columns)} numeric "
                "columns with no names to match them by."
            )
    return np.column_stack([sheet.values(column) for column in columns])


def _guess_label(sheet: Sheet, free: list[int]) -> list[int]:
    if block := _one_hot_columns(sheet):
        sheet.note(f"the last {len(block)} columns are one-hot classes, numbered from 1.")
        return block
    named = [column for column in free if sheet.names[column].casefold() in LABEL_NAMES]
    words = [column for column in free if _holds_categories(sheet, column)]
    if not named and not words:
        sheet.note("found no labels; if a column holds them, name it with --label.")
        return []
    column = (named or words)[-1]
    sheet.note(f"took the labels from {sheet.names[column]!r}; --label chooses another column.")
    return [column]


def _holds_categories(sheet: Sheet, column: int) -> bool:
    cells = sheet.cells[:, column]
    filled = cells[cells != ""]
    if sheet.is_numeric(column) or 2 * len(filled) <= len(cells):
        return False
    return 2 <= len(set(filled)) <= len(filled) / 2


def _one_hot_columns(sheet: Sheet) -> list[int]:
    """The lab's layout: no header, and a last block of columns with a single 1 in each row."""
    if sheet.has_header:
        return []
    block: list[int] = []
    ones = np.zeros(len(sheet.cells))
    for column in reversed(range(1, len(sheet.names))):
        if (
            not sheet.is_numeric(column)
            or not np.isin(values := sheet.values(column), (0, 1)).all()
        ):
            break
        block.insert(0, column)
        ones += values
        if len(block) > 1 and (ones == 1).all():
            return block
    if sheet.path.suffix.lower() == ".pat" and len(block) > 1:
        line = sheet.lines[ones != 1][0]
        raise ValueError(f"{sheet.path}, line {line}: the class columns must hold a single 1.")
    return []


def _why_useless(name: str, values: np.ndarray) -> str | None:
    present = values[~np.isnan(values)]
    if present.min() == present.max():
        return "is constant"
    whole = (present == present.round()).all()
    distinct = np.unique(present)
    consecutive = len(distinct) == len(present) >= 10 and (np.diff(distinct) == 1).all()
    return "looks like an id" if whole and (consecutive or ID_NAME.fullmatch(name)) else None


def _with_labels(samples: Samples, sheet: Sheet, columns: Sequence[int]) -> Samples:
    if len(columns) == 1:
        y, name = sheet.cells[:, columns[0]].astype(object), sheet.names[columns[0]]
    else:
        hot = np.column_stack([sheet.values(column) for column in columns]) == 1
        y = np.where(hot.sum(axis=1) == 1, (hot.argmax(axis=1) + 1).astype(str), "").astype(object)
        name = None
    return replace(samples, y=y, label=name).without(y == "", sheet, "with no label")


def _as_integers_if_whole(labels: np.ndarray | None) -> np.ndarray:
    """1 and 1.0 are one class, but 007 and 1e3 are names."""
    assert labels is not None
    plain = {label: re.sub(r"[.,]0+$", "", label) for label in set(labels)}
    if not all(map(WHOLE_NUMBER.fullmatch, plain.values())):
        return labels
    return np.array([int(plain[label]) for label in labels], np.int64)
