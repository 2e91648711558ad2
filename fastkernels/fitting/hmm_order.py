"""Matching the states that a search found to start values and priors that tell states apart."""

from collections.abc import Iterator
from itertools import chain, combinations, islice

import numpy as np

from fastkernels.fitting.hmm import HMMRun
from fastkernels.fitting.hmm_starts import GivenChain
from fastkernels.fitting.search import SearchSettings, best_on_all

_MOST_EXCHANGES = 60


def in_best_order(
    run: HMMRun, given: GivenChain, by_state: dict[str, np.ndarray], settings: SearchSettings
) -> HMMRun:
    """Renumber the emissions while that gives a better fit."""
    n = run.distribution.n_components
    orders = list(islice(_telling_orders(n, by_state), _MOST_EXCHANGES + 1))
    if len(orders) > _MOST_EXCHANGES:
        return run
    n_failed = 0
    for turn in range(_MOST_EXCHANGES):
        if n_failed == len(orders):
            break
        order, moves = orders[turn % len(orders)], run.transitions.moves
        moved = given.over(np.full(n, 1 / n), moves.values[order[:, None], order])
        model = run.task.chain.model  # what was given of it stays where it is
        if model is not None and model.unset() and given.matrix is None:
            model = run.transitions.model.reordered(order)
        rival = HMMRun(run.distribution.reordered(order), *moved, run.task, model)
        best_on_all([run, rival], settings)
        is_better = rival.log_likelihood() > run.log_likelihood() + 1
        is_better &= rival.distribution.n_collapsed <= run.distribution.n_collapsed
        run, n_failed = (rival, 0) if is_better else (run, n_failed + 1)
    return run


def tells_states_apart(name: str, values: np.ndarray, n: int) -> bool:
    orders = _rotated(n, 1), _exchanged(n, 0, n - 1)  # every order is made of these two
    return not all(_is_alike(name, values, order) for order in orders)


def _telling_orders(n: int, by_state: dict[str, np.ndarray]) -> Iterator[np.ndarray]:
    """The exchanges of two states, and the rotations, that would change some setting."""
    rotations = (_rotated(n, shift) for shift in range(1, n) if n > 2)
    exchanges = (_exchanged(n, *pair) for pair in combinations(range(n), 2))
    yield from (o for o in chain(exchanges, rotations) if not _changes_nothing(by_state, o))


def _rotated(n: int, shift: int) -> np.ndarray:
    return np.roll(np.arange(n), shift)


def _exchanged(n: int, first: int, second: int) -> np.ndarray:
    order = np.arange(n)
    order[[first, second]] = second, first
    return order


def _changes_nothing(by_state: dict[str, np.ndarray], order: np.ndarray) -> bool:
    return all(_is_alike(name, values, order) for name, values in by_state.items())


def _is_alike(name: str, values: np.ndarray, order: np.ndarray) -> bool:
    """Whether a setting is the same with its states in this order."""
    if name.startswith("transmat"):
        values = np.broadcast_to(values, (len(order),) * 2)
    if name.startswith(("transmat", "slopes")):
        return np.allclose(values[order[:, None], order], values)
    return len(values) != len(order) or np.allclose(values[order], values, atol=0)
