"""Keeping BLAS to one thread on small matrices.

Its threads gain nothing there, and they wait for each other by spinning: with another busy process
on the machine, a millisecond's eigendecomposition can take a hundred.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

_THREADED_FROM_ORDER = 26  # LAPACK's eigensolvers call no threaded routine below this
_LARGE_ORDER = 600


def small_algebra(order: int) -> AbstractContextManager[None]:
    """A context for NumPy's linear algebra on matrices of about this order."""
    return _one_thread() if _THREADED_FROM_ORDER <= order < _LARGE_ORDER else nullcontext()


@cache
def _libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def _one_thread() -> Iterator[None]:
    # A caller that finds the limit already in place leaves it to its owner to lift.
    limited = [(library, n) for library in _libraries() if (n := library.num_threads) > 1]
    for library, _ in limited:
        library.set_num_threads(1)
    try:
        yield
    finally:
        for library, n in limited:
            library.set_num_threads(n)
