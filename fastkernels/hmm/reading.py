"""Reading a fit."""

from typing import Any


class HMMReading:
    def _note_training(self, X: Any, **keywords: Any) -> None:
        """Called at the end of a fit, with its arguments."""
