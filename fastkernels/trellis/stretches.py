"""Copies of some rows of sequences, with all that belongs to them."""

from typing import Any

import numpy as np

from fastkernels.engine.sequences import Sequences


def stretches(sequences: Sequences, places: list[slice]) -> Sequences:
    """Each place begins a sequence, and so do those that begin within it. They may end anywhere."""
    edges, owners = [0], list[int]()
    inner = sequences.bounds.searchsorted([(rows.start + 1, rows.stop) for rows in places])
    for rows, (low, high) in zip(places, inner.tolist(), strict=True):
        shift = edges[-1] - rows.start
        if high > low:
            edges += (sequences.bounds[low:high] + shift).tolist()
        edges.append(rows.stop + shift)
        owners += range(low - 1, high)
    X, states = (_rows_of(values, places) for values in (sequences.X, sequences.states))
    weights = None if sequences.weights is None else sequences.weights[owners]
    return sequences.replace(
        X=X, bounds=np.array(edges), states=states, weights=weights, ends=None, ids=None,
        covariates=_rows_of(sequences.covariates, places),
    )  # fmt: skip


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
    return parts[0].replace(bounds=bounds, ids=None, **fields)


def _rows_of(values: Any, places: list[slice]) -> Any:
    if values is None:
        return None
    return values[places[0]] if len(places) == 1 else np.concatenate([values[p] for p in places])
