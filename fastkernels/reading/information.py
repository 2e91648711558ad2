"""The slope and the curvature of a log-likelihood, by differences.

The log-likelihood depends on most parameters only through a table of log-probabilities with a
column for each component, and its gradient in that table is the expected counts. So, as Oakes
(1999) showed, its Hessian is

    Σ counts × ∂²table + Σ ∂counts × ∂table.

The second sum takes two E-steps for each parameter. The first takes none, and one table tries a
parameter of every component at once.
"""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np

from fastkernels.engine.memory import check_memory
from fastkernels.reading.charts import SHARED

Function = Callable[[np.ndarray], Any]  # of coordinates in which a step is 1

_BATCH = 16  # of changes in the counts, so that the table's slopes are read less often


def by_scores(score: Function, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """First and second differences along the rows of `moves`, of a function that is 0 at 0."""
    up, down = (np.array([score(sign * move) for move in moves]) for sign in (1, -1))
    bends = up + down
    second = np.zeros((len(moves), *bends.shape))
    second[np.diag_indices(len(moves))] = bends
    for i, j in combinations(range(len(moves)), 2):
        both = score(moves[i] + moves[j]) + score(-moves[i] - moves[j])
        second[i, j] = second[j, i] = (both - bends[i] - bends[j]) / 2
    return (up - down) / 2, second


def by_tables(
    table: Function, counts: Function, owners: np.ndarray, is_tabled: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and the Hessian, with zeros where they involve no coordinate of the table."""
    size = len(owners)
    before, weights = table(np.zeros(size)), counts(np.zeros(size))
    n_rows, n_components = before.shape
    places = _places(owners, is_tabled, n_components)
    moves = np.zeros((len(places), size + 1))
    np.put_along_axis(moves, places, 1, axis=1)
    moves, batch = moves[:, :size], min(_BATCH, len(moves))
    check_memory(before.nbytes * (len(moves) + batch + 4), "A summary of so many rows")

    first, second = by_scores(lambda at: np.einsum("rk,rk->k", weights, table(at) - before), moves)
    gradient, hessian = np.zeros(size + 1), np.zeros((size + 1, size + 1))
    np.add.at(gradient, places, first)
    np.add.at(hessian, (places[:, None], places), second)

    slopes = _slopes(table, moves, np.empty((n_components, len(moves), n_rows)))
    room = np.empty((n_components, batch, n_rows))
    for start in range(0, size, batch):
        chosen = np.arange(start, min(start + batch, size))
        changes = _slopes(counts, np.eye(len(chosen), size, start), room[:, : len(chosen)])
        np.add.at(hessian, (chosen[:, None], places.T[:, None]), changes @ slopes.mT)

    hessian = hessian[:size, :size]
    n_found = np.add.outer(is_tabled, is_tabled, dtype=float)  # of an entry and its mirror image
    return gradient[:size], (hessian + hessian.T) / np.maximum(n_found, 1)


def _places(owners: np.ndarray, is_tabled: np.ndarray, n_components: int) -> np.ndarray:
    """Moves × components: the coordinate that moves the component, or one past the last."""
    own = [np.flatnonzero(is_tabled & (owners == k)) for k in range(n_components)]
    places = np.full((max(map(len, own)), n_components), len(owners))
    for k, coordinates in enumerate(own):
        places[: len(coordinates), k] = coordinates
    shared = np.flatnonzero(is_tabled & (owners == SHARED))
    return np.vstack([places, shared[:, None].repeat(n_components, axis=1)])


def _slopes(function: Function, moves: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Components × moves × rows."""
    for number, move in enumerate(moves):
        out[:, number] = (function(move) - function(-move)).T / 2
    return out
