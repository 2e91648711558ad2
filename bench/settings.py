"""What a study is told about the run."""

from dataclasses import dataclass
from typing import Any, Literal, TypeVar

Row = dict[str, Any]
"""One measurement: plain numbers, strings and booleans under column names."""

Scale = Literal["quick", "default", "full"]
T = TypeVar("T")

OURS = "fastkernels"
"""Our name in the `solver` column."""


@dataclass(frozen=True)
class Settings:
    """The size of a run, its seed, and the words that select cells."""

    scale: Scale = "default"
    seed: int = 0
    cells: str = ""

    @property
    def full(self) -> bool:
        """Whether the heavy peers and the slow cells run."""
        return self.scale == "full"

    def pick(self, *, quick: T, default: T, full: T) -> T:
        """Return the value for this run's scale."""
        return {"quick": quick, "default": default, "full": full}[self.scale]

    def wants(self, label: str) -> bool:
        """Whether every word of the `--cells` filter is a word of this label."""
        return set(self.cells.split()) <= set(label.split())
