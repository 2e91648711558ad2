"""The rows of a table, parsed by pandas a few megabytes at a time."""

import csv
import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastkernels.io.numbers import MISSING

MAX_LINE = 10**6  # characters
CHUNK_CHARACTERS = 4 * 10**6
CHARACTERS_PER_COLUMN = 10_000  # Wide tables get larger chunks: pandas has a cost for each column.

Record = tuple[int, list[str]]
"""A line number, and the cells of the row that ends there."""

_GAPS = {spell(word) for word in MISSING for spell in (str, str.upper, str.title)} | {"NaN"}
# Before 3.1, pandas' default parser can get the last digits of a number wrong.
_IS_EXACT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
_EXACTLY: dict[str, Any] = {} if _IS_EXACT else {"float_precision": "round_trip"}


def csv_reader(lines: Iterable[str], separator: str) -> Any:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


@dataclass
class Chunk:
    """Whole rows in UTF-8, and the numbers of their lines. Rows beyond those are left out."""

    path: Path
    data: bytes
    separator: str
    lines: np.ndarray

    def records(self) -> Iterator[Record]:
        """Every row that is not empty, one by one."""
        reader, finished = csv_reader(io.StringIO(self.data.decode()), self.separator), 0
        try:
            for row in reader:
                finished = reader.line_num
                if any(cells := [cell.strip() for cell in row]):
                    yield self.lines[finished - 1], cells
        except csv.Error as error:
            raise ValueError(
                f"{self.path}, line {self.lines[finished]}: {error}. "
                "Look for a stray quotation mark."
            ) from None

    def text(self, column: int) -> np.ndarray:
        """A parsed chunk's cells as they were written."""
        cells = self._read(usecols=[column], dtype=object, na_filter=False)[column]
        return cells[: len(self.lines)].str.strip().to_numpy(object)

    def parse(self, width: int, decimal: str) -> list[np.ndarray]:
        """The columns, as numbers wherever pandas finds only numbers and gaps.

        pandas pads short rows in silence and does not count lines, so a chunk that may have such
        rows is checked row by row, and rewritten with a line number for each row.
        """
        options = {"decimal": decimal, "na_values": _GAPS, "keep_default_na": False, **_EXACTLY}
        frame = None
        with suppress(pd.errors.ParserError, pd.errors.EmptyDataError):
            frame = self._read(**options)
        if frame is None or not self._is_regular(frame, width):
            self._rewrite(width)
            if not self.data:
                return []
            frame = self._read(**options)
        return [np.asarray(frame[column]) for column in range(width)]

    def _read(self, **options: Any) -> pd.DataFrame:
        return pd.read_csv(
            io.BytesIO(self.data),
            sep=r"\s+" if self.separator == " " else self.separator,
            header=None,
            skipinitialspace=b" " in self.data,  # which slows pandas by a sixth
            skip_blank_lines=False,
            low_memory=False,
            **options,
        )

    def _is_regular(self, frame: pd.DataFrame, width: int) -> bool:
        """Whether each line was one row of `width` cells, and not an empty one."""
        rows, cells = frame.shape
        if rows != len(self.lines) or cells < width or frame.iloc[:, width:].notna().any(axis=None):
            return False
        last = frame[width - 1]
        if not last.hasnans:
            return True
        if self.separator == " " or frame[last.isna()].isna().all(axis=1).any():
            return False
        codes = np.frombuffer(self.data, np.uint8)
        separates = codes == ord(self.separator)
        if b'"' in self.data:
            separates &= ~np.logical_xor.accumulate(codes == ord('"'))
        return np.count_nonzero(separates) == rows * (cells - 1)

    def _rewrite(self, width: int) -> None:
        lines, text = [], io.StringIO()
        writer = csv.writer(text, delimiter="\t")
        for line, row in self.records():
            if len(row) < width or any(row[width:]):
                raise ValueError(
                    f"{self.path}, line {line}: {len(row)} cells in a table of {width} columns. "
                    "Correct the line, or remove it."
                )
            lines.append(line)
            writer.writerow(row[:width])
        self.data, self.separator, self.lines = text.getvalue().encode(), "\t", np.array(lines, int)


@dataclass
class TypedChunk:
    """Rows whose columns came with their types."""

    frame: pd.DataFrame
    lines: np.ndarray

    def text(self, column: int) -> np.ndarray:
        cells = self.frame.iloc[: len(self.lines), column]
        return cells.astype(str).str.strip().mask(cells.isna(), "").to_numpy(object)


def split(
    path: Path, text: str, start: int, line: int, separator: str, width: int
) -> Iterator[Chunk]:
    """Cut `text[start:]`, which begins on this line, between rows."""
    size = max(CHUNK_CHARACTERS, CHARACTERS_PER_COLUMN * width)
    while start < len(text):
        end = text.find("\n", start + size) + 1 or len(text)
        if end > start + size + MAX_LINE:
            raise long_line(path, line + text.count("\n", start, end - 1))
        data = text[start:end].encode()
        if b'"' in data and _count(data, '"') % 2:  # The cut may lie inside a quoted cell.
            end, data = len(text), text[start:].encode()
        count = _count(data, "\n") + (not data.endswith(b"\n"))
        yield Chunk(path, data, separator, np.arange(line, line + count))
        start, line = end, line + count


def long_line(path: Path, line: int) -> ValueError:
    return ValueError(f"{path}, line {line}: over the limit of {MAX_LINE:,} characters in a line.")


def _count(data: bytes, character: str) -> int:
    """Several times quicker than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))
