"""From a file to a grid of text cells under column names."""

import csv
import io
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest
from pathlib import Path
from statistics import median_high

import charset_normalizer
import clevercsv
import numpy as np

from . import numbers

MAX_BYTES = 200 * 10**6
MAX_COLUMNS = 5000
SAMPLE_ROWS = 200
SAMPLE_CHARACTERS = 100_000
CHUNK_ROWS = 2000

Record = tuple[int, list[str]]
"""A line number, and the cells of the row that ends there."""


@dataclass
class Sheet:
    """A table's cells, the line that each row came from, and notes for the user."""

    path: Path
    names: list[str]
    has_header: bool
    cells: np.ndarray
    lines: np.ndarray
    decimal: str = "."
    notes: list[str] = field(default_factory=list)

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

    def is_numeric(self, column: int) -> bool:
        """Whether a column holds more numbers than words."""
        cells = self.cells[:, column]
        filled = cells[cells != ""]
        spread = filled[:: max(1, len(filled) // SAMPLE_ROWS)].tolist()
        present = [cell for cell in spread if cell.lower() not in numbers.MISSING]
        return 2 * sum(map(numbers.is_number, present)) > len(present)

    def values(self, column: int) -> np.ndarray:
        """A column of numbers, with NaN for its gaps."""
        values, is_text = numbers.parse(self.cells[:, column], self.decimal)
        if is_text.any():
            row = int(is_text.argmax())
            raise ValueError(
                f"{self.path}, line {self.lines[row]}: {self.cells[row, column][:40]!r} in column "
                f"{self.names[column]!r} is not a finite number with the decimal mark "
                f"{self.decimal!r}. Correct it, empty the cell or remove the line."
            )
        return values


def listing(items: Collection, limit: int = 8) -> str:
    """The first few items, and how many more there are."""
    shown = ", ".join(repr(item) if type(item) is str else str(item) for item in [*items][:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def read_sheet(path: Path, expected: Collection[str] = (), decimal: str | None = None) -> Sheet:
    """Read a CSV, TSV or space-separated table.

    Parameters
    ----------
    path : Path
    expected : collection of str
        Column names that are known already. They mark the header even if it is made of numbers.
    decimal : {".", ","}, optional
        The decimal mark, for a table whose numbers can be read either way.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal must be '.' or ',', not {decimal!r}.")
    text = _read_text(path)
    separator = _separator(text)
    records = _records(path, text, separator)
    sample = list(islice(records, SAMPLE_ROWS))
    above, body = _split_at_data(path, sample, expected)
    width = min(
        median_high(len(row) for _, row in body), max(_used_width(row) for _, row in sample)
    )
    if width > MAX_COLUMNS:
        raise ValueError(f"{path} has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
    # The header is the fullest of the rows above the data, unless they are all mere titles.
    header = max(above, key=lambda record: _filled(record[1]), default=None)
    if header and 2 * _filled(header[1]) <= width and not set(header[1]) & set(expected):
        header = header if header[1][0] == "" else None
    names = _names(path, header, width, body)
    lines, cells = _grid(path, chain(body, records), len(names))

    sheet = Sheet(path, names, header is not None, cells, lines)
    if skipped := [record[0] for record in above if record is not header]:
        sheet.note(f"skipped the text above the data on line {listing(skipped)}.")
    sheet.decimal = decimal or _decimal_mark(sheet, separator)
    return sheet


def _read_text(path: Path) -> str:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB for a table.")
    # A threshold of 1 accepts any mixture of symbols: tables are not prose.
    decoded = charset_normalizer.from_bytes(
        content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0
    ).best()
    if decoded is None or "\0" in str(decoded) or content.startswith(b"PK\3\4"):
        raise ValueError(f"{path} is not a text table. Save it as CSV in UTF-8.")
    text = unicodedata.normalize("NFC", str(decoded))
    return text.replace("\t", " ") if path.suffix.lower() == ".pat" else text


def _separator(text: str) -> str:
    lines = filter(str.strip, text[:SAMPLE_CHARACTERS].splitlines())
    sample = "\n".join(islice(lines, SAMPLE_ROWS))
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=[",", ";", "\t", "|", " "])
    return (dialect and dialect.delimiter) or ","


def _records(path: Path, text: str, separator: str) -> Iterator[Record]:
    """Every row that is not empty."""
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=True
    )
    finished = 0
    try:
        for row in reader:
            finished = reader.line_num
            if any(cells := [cell.strip() for cell in row]):
                yield finished, cells
    except csv.Error as error:
        raise ValueError(
            f"{path}, line {finished + 1}: {error}. Look for a stray quotation mark."
        ) from None


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _used_width(row: list[str]) -> int:
    return max(position for position, cell in enumerate(row, 1) if cell)


def _split_at_data(
    path: Path, sample: list[Record], expected: Collection[str]
) -> tuple[list[Record], list[Record]]:
    """Separate the titles and the header from the data."""
    numeric = [
        {i for i, cell in enumerate(row[:MAX_COLUMNS]) if numbers.is_number(cell)}
        for _, row in sample
    ]
    votes = Counter(chain.from_iterable(numeric))
    columns = {i for i, count in votes.items() if 2 * count > max(votes.values())}
    names = {name for name in expected if not numbers.is_number(name)}
    for position, (_, row) in enumerate(sample):
        gaps = {i for i, cell in enumerate(row) if cell.lower() in numbers.MISSING}
        found, words = columns & numeric[position], columns - numeric[position] - gaps
        is_header = names & set(row) or _counts_columns(row, sample[position + 1 :])
        if found and len(found) >= len(words) and not is_header:
            return sample[:position], sample[position:]
    raise ValueError(f"{path} has no rows of numbers.")


def _counts_columns(row: list[str], below: list[Record]) -> bool:
    """Whether a row is the header 0, 1, 2, … that pandas gives to a table of fractions."""
    found = [cell for cell in row if numbers.is_number(cell)]
    counts = len(found) > 1 and found == [str(i) for i in range(len(found))]
    return counts and bool(below) and not any(map(str.isdecimal, below[0][1][1 : len(found)]))


def _names(path: Path, header: Record | None, width: int, body: list[Record]) -> list[str]:
    given = header[1][: _used_width(header[1])] if header else []
    first_cells = {row[0] for _, row in body}
    if header and 1 < len(header[1]) == width - 1 and len(first_cells) == len(body):
        given = ["", *given]  # R writes no heading over its row names.
    elif header and len(header[1]) < width:
        width = len(header[1])
    default = [f"column {i}" for i in range(1, max(width, len(given)) + 1)]
    names = [name or fallback for name, fallback in zip_longest(given, default)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{path}: more than one column is named {repeated[0]!r}. Rename one.")
    return names


def _grid(path: Path, records: Iterator[Record], width: int) -> tuple[np.ndarray, np.ndarray]:
    """Pack rows into a string array a chunk at a time: it is a quarter the size of the lists."""
    lines, chunks = [], []
    while chunk := list(islice(records, CHUNK_ROWS)):
        for line, row in chunk:
            if len(row) < width or any(row[width:]):
                raise ValueError(
                    f"{path}, line {line}: {len(row)} cells in a table of {width} columns. "
                    "Correct the line, or remove it."
                )
        lines.append(np.array([line for line, _ in chunk]))
        chunks.append(np.array([row[:width] for _, row in chunk], np.dtypes.StringDType()))
    return np.concatenate(lines), np.concatenate(chunks)


def _decimal_mark(sheet: Sheet, separator: str) -> str:
    """The mark that the numbers prove, or else the one that goes with the separator."""
    cells = sheet.cells[:, [i for i in range(len(sheet.names)) if sheet.is_numeric(i)]]
    usual, other = (",", ".") if separator == ";" else (".", ",")
    has_usual, has_other = (np.strings.find(cells, mark) >= 0 for mark in (usual, other))
    if proven := numbers.proven_mark(cells[has_usual | has_other]):
        return proven
    if doubtful := next(filter(numbers.is_number, cells[has_other]), None):
        raise ValueError(
            f"{sheet.path}, line {sheet.lines[(cells == doubtful).any(axis=1)][0]}: the {other!r} "
            f"in {doubtful} may mark decimals or thousands. Give --decimal '.' or --decimal ','."
        )
    if usual == "," and has_usual.any():
        sheet.note(f"read the comma in {cells[has_usual][0]} as a decimal mark (see --decimal).")
    return usual
