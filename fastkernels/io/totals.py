"""Rows of totals or averages, which spreadsheets put under the data."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_TOTAL = re.compile(r"(?i)((grand |column )?totals?|sum)( ?\(.*\))? ?:?")
_AVERAGE = re.compile(r"(?i)(mean|average|avg\.?) ?:?")
_FEWEST_ROWS = 4  # with fewer, a row may well be their sum by chance


class Row(NamedTuple):
    """For each column, a word or "", and a value or NaN."""

    words: list[str]
    values: np.ndarray

    def name_column(self) -> int | None:
        """Where the row is called a total or an average."""
        for column, word in enumerate(self.words):
            if _TOTAL.fullmatch(word) or _AVERAGE.fullmatch(word):
                return column
        return None

    def summarises(
        self, text_above: Callable[[int], np.ndarray], values_above: Callable[[int], np.ndarray]
    ) -> bool:
        """Whether it begins with "Total", or holds the sums or means of the rows above."""
        numeric, at = np.flatnonzero(~np.isnan(self.values)).tolist(), self.name_column()
        name = "" if at is None else self.words[at]
        is_average = bool(_AVERAGE.fullmatch(name))

        def agrees(column: int) -> bool:
            value, above = self.values[column], values_above(column)
            if len(above := above[~np.isnan(above)]) < _FEWEST_ROWS:
                return False
            # Cells are saved as they were shown, and so are rounded.
            if is_average:
                return math.isclose(value, above.mean(), rel_tol=1e-2, abs_tol=5e-3)
            return math.isclose(value, above.sum(), rel_tol=1e-3)

        if at is None:
            is_new = (self.values[column] not in values_above(column) for column in numeric)
            has_blanks = len(numeric) + sum(map(bool, self.words)) < len(self.words)
            return all(map(agrees, numeric)) and sum(is_new) + has_blanks >= 2
        if name in text_above(at):  # a class, such as the rating "Average"
            return False
        is_first = not any(self.words[:at]) and min(numeric, default=at) >= at
        return (is_first and not is_average) or 2 * sum(map(agrees, numeric)) > len(numeric)
