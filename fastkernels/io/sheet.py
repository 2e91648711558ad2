"""From a file to columns under names."""

import codecs
import copy
import io
import os
import re
import unicodedata
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import compress, islice, takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from fastkernels.engine.threads import thread_count
from fastkernels.io import formats, numbers, totals
from fastkernels.io.chunks import MAX_LINE, Chunk, TypedChunk, long_line, split
from fastkernels.io.layout import (
    HEAD_ROWS,
    check_width,
    column_names,
    find_layout,
    find_separator,
    listing,
)

MAX_BYTES = 200 * 10**6
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
SAMPLED_CELLS = 200
MOST_SUMMARY_ROWS = 3


class Sheet:
    """A table, as `read_sheet` returns it.

    Attributes
    ----------
    path : Path
    names : list of str
        The header's, or "column 1", "column 2" and so on.
    has_header : bool
    lines : ndarray
        The line of the file that each row came from. In other files than text, its row, from 1.
    notes : list of str
        Each guess that was made, and each row or column that was left out.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.has_header, self.decimal = path, False, "."
        self.is_pat = ".pat" in map(str.lower, path.suffixes)
        self.names: list[str] = []
        self.notes: list[str] = []
        self.lines = np.empty(0, int)
        self._parsed: list[tuple[Chunk | TypedChunk, list[np.ndarray]]] = []

    def note(self, text: str) -> None:
        """Tell the user about a choice that was made for them."""
        self.notes.append(f"{self.path.name}: {text}")

    def find(self, name: str) -> int:
        """The position of a column given by its name, or by its number from 1."""
        wanted = unicodedata.normalize("NFC", name).strip()
        for fold in (str, str.casefold):
            if fold(wanted) in (names := [fold(known) for known in self.names]):
                return names.index(fold(wanted))
        if wanted.isdecimal() and 1 <= int(wanted) <= len(self.names):
            return int(wanted) - 1
        raise ValueError(f"{self.path} has no column {name!r}; it has {listing(self.names)}.")

    def is_empty(self, column: int) -> bool:
        """Whether a column holds nothing but gaps."""
        return all(pd.isna(columns[column]).all() for _, columns in self._parsed)

    def is_numeric(self, column: int) -> bool:
        """Whether a column holds more numbers than words."""
        lead = 0.0
        for _, columns in self._parsed:
            present = columns[column][pd.notna(columns[column])]
            if present.dtype.kind in "fiu":
                lead += len(present)
            elif len(present):
                spread = present[:: max(1, len(present) // SAMPLED_CELLS)]
                share = np.mean([numbers.is_number(str(cell).strip()) for cell in spread])
                lead += (2 * share - 1) * len(present)
        return lead > 0

    def text(self, column: int) -> np.ndarray:
        """A column's cells as strings."""
        return np.concatenate([chunk.text(column) for chunk, _ in self._parsed])

    def values(self, columns: int | Sequence[int]) -> np.ndarray:
        """One column of numbers, or a matrix of several, with NaN for the gaps."""
        if isinstance(columns, int):
            return self.values([columns])[:, 0]
        matrix = np.empty((len(columns), len(self.lines)))

        def fill(values: np.ndarray, column: int) -> None:
            parts = [self._numbers(chunk, parsed[column], column) for chunk, parsed in self._parsed]
            np.concatenate(parts, out=values)

        with ThreadPoolExecutor(thread_count(None)) as pool:
            list(pool.map(fill, matrix, columns))
        return matrix.T

    def _numbers(self, chunk: Chunk | TypedChunk, parsed: np.ndarray, column: int) -> np.ndarray:
        if parsed.dtype.kind in "fiu" and not np.isinf(parsed).any():
            return parsed
        cells = chunk.text(column)
        values, is_text = numbers.parse(cells, self.decimal)
        if is_text.any():
            row = is_text.argmax()
            raise ValueError(
                f"{self.path}, line {chunk.lines[row]}: {cells[row][:40]!r} in column "
                f"{self.names[column]!r} is not a finite number with the decimal mark "
                f"{self.decimal!r}. Correct it, empty the cell or remove the line."
            )
        return values


def read_sheet(
    path: str | os.PathLike,
    expected: Collection[str] = (),
    decimal: str | None = None,
    *,
    header: bool | None = None,
    encoding: str | None = None,
    worksheet: str | None = None,
) -> Sheet:
    """Read a text table, which may be compressed, or an Excel, Parquet or .npy file.

    Parameters
    ----------
    path : path
    expected : collection of str
        Column names that are known already. They mark the header even if it is made of numbers.
    decimal : {".", ","}, optional
        The decimal mark, for a table whose numbers can be read either way.
    header : bool, optional
        Whether the table has a header, where it cannot be told from a row.
    encoding : str, optional
        For a file that is not in UTF-8, UTF-16 or Windows-1252.
    worksheet : str, optional
        In a workbook; by default, the first.

    Returns
    -------
    Sheet
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal must be '.' or ',', not {decimal!r}.")
    sheet = Sheet(path := Path(path))
    if path.suffix.lower() in formats.TYPED:
        return _without_totals(_with_typed_columns(sheet))
    is_workbook = path.suffix.lower() in formats.WORKBOOKS
    text = _worksheet_text(sheet, worksheet, decimal) if is_workbook else _text(sheet, encoding)
    end = text.find("\n", MAX_LINE) + 1 or len(text)
    if end > 2 * MAX_LINE:
        raise long_line(path, 1 + text.count("\n", 0, MAX_LINE))
    head = list(islice(io.StringIO(text[:end]), 10 * HEAD_ROWS))
    separator = "\t" if is_workbook else find_separator(head, decimal)
    layout = find_layout(path, head, expected, header, separator)
    sheet.names, sheet.has_header = layout.names, layout.has_header
    for note in layout.notes:
        sheet.note(note)

    start, width = sum(map(len, head[: layout.first_line - 1])), len(layout.names)
    chunks = list(split(path, text, start, layout.first_line, separator, width))
    del text
    sheet.decimal = decimal or _decimal_mark(sheet, chunks, layout.text_columns)
    with ThreadPoolExecutor(thread_count(None)) as pool:
        parsed = pool.map(lambda chunk: (chunk, chunk.parse(width, sheet.decimal)), chunks)
        sheet._parsed = [(chunk, columns) for chunk, columns in parsed if columns]
    sheet.lines = np.concatenate([chunk.lines for chunk in chunks])
    return _without_totals(sheet)


def _without_totals(sheet: Sheet) -> Sheet:
    """Leave out a last row that sums up the others, or a few such rows if each says what it is."""
    chunk, columns = sheet._parsed[-1]
    rows = []
    for back in range(1, min(MOST_SUMMARY_ROWS, len(chunk.lines), len(sheet.lines) - 1) + 1):
        last = [column[-back] for column in columns]
        cells = np.array([c.strip() if isinstance(c, str) else "" for c in last], object)
        values, is_word = numbers.parse(cells, sheet.decimal)
        is_parsed = [np.asarray(cell).dtype.kind in "fiu" for cell in last]
        values[is_parsed] = list(compress(last, is_parsed))
        rows.append(totals.Row(np.where(is_word, cells, "").tolist(), values))
    n_named = len(list(takewhile(lambda row: row.name_column() is not None, rows)))
    for count in range(n_named or len(rows[:1]), 0, -1):
        body = copy.copy(sheet)
        shorter = replace(chunk, lines=chunk.lines[:-count]), [c[:-count] for c in columns]
        body.lines, body._parsed = sheet.lines[:-count], [*sheet._parsed[:-1], shorter]
        with suppress(ValueError):  # Words above a number: it is no sum.
            if all(row.summarises(body.text, body.values) for row in rows[:count]):
                rows_of = f"{count} row{'s' * (count > 1)} of totals"
                body.note(f"left out {rows_of} (line {listing(sheet.lines[-count:])}).")
                return body
    return sheet


def _with_typed_columns(sheet: Sheet) -> Sheet:
    frame, sheet.has_header = formats.read_typed(sheet.path)
    if frame.empty:
        raise ValueError(f"{sheet.path} has no rows of numbers.")
    check_width(sheet.path, width := frame.shape[1])
    given = [unicodedata.normalize("NFC", str(name)).strip() for name in frame.columns]
    sheet.names = column_names(sheet.path, given if sheet.has_header else [], width)
    sheet.lines = np.arange(1, len(frame) + 1)
    sheet._parsed = [(TypedChunk(frame, sheet.lines), [np.asarray(c) for _, c in frame.items()])]
    return sheet


def _worksheet_text(sheet: Sheet, name: str | None, decimal: str | None) -> str:
    """A line for each row, since worksheets have titles, notes and gaps as text tables do."""

    def written(cell: object) -> str:
        if isinstance(cell, float):
            return str(cell).replace(".", decimal or ".")
        return re.sub(r"[\r\n]+", " ", unicodedata.normalize("NFC", str(cell)))

    cells, names = formats.read_worksheet(sheet.path, name, MAX_BYTES)
    if name is None and len(names) > 1:
        sheet.note(f"read the first of the worksheets {listing(names)} (see --worksheet).")
    return cells.map(written).to_csv(sep="\t", header=False, index=False, lineterminator="\n")


def _text(sheet: Sheet, encoding: str | None) -> str:
    from charset_normalizer import from_bytes

    content = formats.read_bytes(sheet.path, MAX_BYTES)
    try:
        allowed = [codecs.lookup(encoding).name.removesuffix("-sig")] if encoding else ENCODINGS
    except LookupError:
        raise ValueError(f"There is no encoding named {encoding!r}.") from None
    # Tables are not prose, so it is shown no sample to judge: the first that decodes is taken.
    decoded = from_bytes(content, steps=1, chunk_size=1, cp_isolation=allowed).best()
    if decoded is None or "\0" in (text := str(decoded)):
        raise ValueError(
            f"{sheet.path} is not a text table in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. "
            "Save it as CSV in UTF-8, or name its encoding with --encoding."
        )
    if not encoding and decoded.encoding == "cp1252":
        sheet.note("is not UTF-8, and was read as Windows-1252 (see --encoding).")
    text = unicodedata.normalize("NFC", re.sub("\r(?!\n)", "\n", text) if "\r" in text else text)
    return text.replace("\t", " ") if sheet.is_pat else text


def _decimal_mark(sheet: Sheet, chunks: list[Chunk], text_columns: set[int]) -> str:
    """The mark that the first unambiguous number proves, or else the separator's usual one."""
    separator = chunks[0].separator
    usual, other = (",", ".") if separator == ";" else (".", ",")
    comma = b'"' if separator == "," else b","  # What a cell with a comma in it must show.
    if usual == "." and not any(comma in chunk.data for chunk in chunks):
        return usual
    marked = (
        (line, cell)
        for chunk in chunks
        if b"." in chunk.data or comma in chunk.data
        for line, row in chunk.records()
        for column, cell in enumerate(row)
        if ("." in cell or "," in cell) and column not in text_columns
    )
    doubtful: dict[str, tuple[int, str]] = {}
    for line, cell in marked:
        if len(marks := numbers.marks_that_fit(cell)) == 1:
            return marks.pop()
        if marks:
            doubtful.setdefault("." if "." in cell else ",", (line, cell))
    if other in doubtful:
        line, cell = doubtful[other]
        raise ValueError(
            f"{sheet.path}, line {line}: the {other!r} in {cell} may mark decimals or thousands. "
            "Give --decimal '.' or --decimal ','."
        )
    if "," in doubtful:
        sheet.note(f"read the comma in {doubtful[','][1]} as a decimal mark (see --decimal).")
    return usual
