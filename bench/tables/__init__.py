"""Users' tables: `read_sheet` finds the cells, and `samples` decides what the columns mean."""

from .samples import Samples, read_features, read_like, read_samples
from .sheet import Sheet, read_sheet

__all__ = ["Samples", "Sheet", "read_features", "read_like", "read_samples", "read_sheet"]
