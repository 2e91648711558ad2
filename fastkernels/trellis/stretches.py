"""Copies of some rows of sequences, with all that belongs to them."""

from typing import Any

import numpy as np

from fastkernels.engine.sequences import Sequences


def stretches(sequences: Sequences, places: list[slice]) -> Sequences:
    """Each place begins a sequence, and so do those that begin within it. They may end anywhere."""
    parts = []
    for rows in places:
        inner = sequences.beginning_in(rows.start + 1, rows.stop)
        bounds = np.concatenate([[rows.start], sequences.bounds[inner], [rows.stop]]) - rows.start
        part = Sequences(sequences.X[rows], bounds, _of(sequences.states, rows), sequences.n_jobs)
        part.covariates = _of(sequences.covariates, rows)
        part.weights = _of(sequences.weights, slice(inner.start - 1, inner.stop))
        parts.append(part)
    return joined(parts)


def joined(parts: list[Sequences]) -> Sequences:
    """End to end."""
    if len(parts) == 1:
        return parts[0]
    fields = {
        name: np.concatenate([getattr(part, name)[:] for part in parts])
        for name in ("X", "states", "covariates", "weights")
        if getattr(parts[0], name) is not None
    }
    bounds = np.append(0, np.concatenate([np.diff(part.bounds) for part in parts]).cumsum())
    return parts[0].replace(bounds=bounds, **fields)


def _of(values: Any, chosen: slice) -> Any:
    return None if values is None else values[chosen]
