"""CSV files that a spreadsheet opens as text, and that read back unchanged."""

from pathlib import Path
from typing import Any

import pandas as pd

# An apostrophe stops a spreadsheet from running a cell. It guards itself too, to be reversible.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")


def _guard(value: Any) -> Any:
    risky = isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{value}" if risky else value


def _unguard(value: Any) -> Any:
    return value.removeprefix("'") if isinstance(value, str) else value


def guard_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    """A copy in which no cell or heading can be taken for a formula."""
    guarded = frame.copy()
    for position, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            guarded.isetitem(position, frame.iloc[:, position].map(_guard))
    return guarded.rename(columns=_guard)


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Save a table without its index, making its folder if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    guard_formulas(frame).to_csv(path, index=False, lineterminator="\n")


def read_csv(path: Path) -> pd.DataFrame:
    """Read what `write_csv` saved. Only an empty cell is missing."""
    frame = pd.read_csv(path, keep_default_na=False, na_values=[""], low_memory=False)
    for column in frame.select_dtypes(exclude=["number", "bool"]):
        frame[column] = frame[column].map(_unguard)
    return frame.rename(columns=_unguard)
