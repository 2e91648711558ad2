"""Shallow copies with some attributes changed."""

from typing import Any, Self


class Replaceable:
    def replace(self, **attributes: Any) -> Self:
        """A shallow copy with other attributes."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, **attributes)
        return twin
