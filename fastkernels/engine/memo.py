"""Keeping a model's form for kernels between calls, though users may edit its attributes."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

Made = TypeVar("Made")

_PLAIN_TYPES = frozenset((type(None), int, float, str, bool))
_SMALL_BYTES = 16 << 10


class Memo:
    """The last thing made from some arrays. Pickles and deep copies start empty."""

    def __init__(self) -> None:
        self._last: tuple[Any, Any] = None, None  # one assignment, so threads see a matching pair

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()

    @property
    def latest(self) -> Any:
        """What was last made, which may be out of date."""
        return self._last[1]

    def by_value(
        self, make: Callable[..., Made], settings: tuple, arrays: Sequence[np.ndarray]
    ) -> Made:
        """`make(*settings, *copies of the arrays)`, done again once any value has changed."""
        key: list[Any] = [settings]
        for array in arrays:
            is_small = array.nbytes < _SMALL_BYTES or not array.flags.c_contiguous
            key += array.shape, array.dtype, array.tobytes() if is_small else array.data
        known, made = self._last
        if known != key:  # a bytearray compares to a view without copying it
            made = make(*settings, *[array.copy() for array in arrays])
            self._last = [bytearray(p) if type(p) is memoryview else p for p in key], made
        return made

    def by_content(self, make: Callable[[], Made], sources: tuple) -> Made:
        """`make()`, done again once anything within these objects has changed."""
        key, (known, made) = _contents(sources), self._last
        if known != key:
            made = make()
            self._last = key, made
        return made

    def by_identity(self, make: Callable[..., Made], *sources: Any) -> Made:
        """`make(*sources)`, done again once any is replaced.

        It must hold only views of C-ordered float64 arrays, which follow edits made in place.
        """
        known, made = self._last
        if known is None or not all(map(operator.is_, known, sources)):
            made = make(*sources)
            self._last = sources if all(map(_cannot_go_stale, sources)) else None, made
        return made


def _contents(values: Iterable[Any]) -> list[Any]:
    """Something to compare later. What cannot be looked into never compares equal."""
    found = []
    for value in values:
        if (kind := type(value)) in _PLAIN_TYPES:
            found.append(value)
        elif kind is np.ndarray and not value.dtype.hasobject:
            found += value.shape, value.dtype, value.tobytes()
        elif kind.__module__.startswith("fastkernels.") and hasattr(value, "__dict__"):
            found += kind, [*value.__dict__], _contents(value.__dict__.values())
        elif isinstance(value, dict):
            found += [*value], _contents(value.values())
        elif isinstance(value, list | tuple):
            found.append(_contents(value))
        else:
            found.append(value.tolist() if isinstance(value, np.ndarray | np.generic) else object())
    return found


def _cannot_go_stale(source: Any) -> bool:
    if isinstance(source, np.ndarray):
        return source.dtype == np.float64 and source.flags.c_contiguous
    return isinstance(source, str | float)


def memo_of(estimator: Any) -> Memo:
    """Model files leave this attribute out."""
    try:
        return estimator._cache
    except AttributeError:
        return vars(estimator).setdefault("_cache", Memo())
