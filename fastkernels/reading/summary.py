"""The class of what `summary` gives. It has a module to itself, so that pandas loads on demand."""

from pandas import DataFrame

_MOST_PRINTED_ROWS = 200


class Summary(DataFrame):
    """A DataFrame that prints all its columns, however narrow the terminal."""

    @property
    def _constructor(self) -> type:  # so that a selection of its rows does too
        return Summary

    def __repr__(self) -> str:
        return self.to_string(na_rep="", float_format="{:.5g}".format, max_rows=_MOST_PRINTED_ROWS)
