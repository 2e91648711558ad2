"""The data of a model's last fit, kept for `summary()` and for nothing else."""

import zlib
from typing import Any

import numpy as np

from fastkernels.engine.memo import Memo
from fastkernels.engine.rows import LARGEST_COPY_BYTES

_MOST_SUMMED_VALUES = 1 << 18  # to check more would slow a short fit
_SPACED_ROWS = 256


class _MemoWithData(Memo):
    """Like any `Memo`, it stays out of model files, pickles and deep copies."""

    def __init__(self, data: Any, arrays: list[np.ndarray]) -> None:
        super().__init__()
        self.data, self.arrays, self.checksums = data, arrays, list(map(_checksum, arrays))


def remember(model: Any, data: Any, *arrays: Any) -> None:
    """Refer to `data`, unless its `arrays` are large or elsewhere. The user may hold them too."""
    present = [array for array in arrays if array is not None]
    is_kept = present and all(map(_is_modest, present))
    vars(model)["_cache"] = _MemoWithData(data, present) if is_kept else Memo()


def recall(model: Any) -> Any:
    memo = vars(model).get("_cache")
    if not isinstance(memo, _MemoWithData):
        raise ValueError(
            "Pass the training data, as in summary(X). A model keeps it only from `fit` until it "
            f"is saved or copied, and only if it is in memory and under {LARGEST_COPY_BYTES >> 20} "
            "MB."
        )
    if list(map(_checksum, memo.arrays)) != memo.checksums:
        raise ValueError("The training data has changed since the fit. Pass it, as in summary(X).")
    return memo.data


def renumber_known_states(model: Any, numbers: np.ndarray) -> None:
    """`numbers` has each state's new number, and then the one for an unknown state."""
    memo = vars(model).get("_cache")
    if isinstance(memo, _MemoWithData) and memo.data.states is not None:
        states = np.take(numbers, memo.data.states, mode="wrap")
        vars(model)["_cache"] = twin = _MemoWithData(memo.data.replace(states=states), [])
        twin.arrays, twin.checksums = memo.arrays, memo.checksums


def _is_modest(array: Any) -> bool:
    return type(array) is np.ndarray and array.nbytes <= LARGEST_COPY_BYTES and array.itemsize <= 8


def _checksum(array: np.ndarray) -> tuple[Any, int]:
    """The sum notices any one edit, and the spaced rows notice a shuffle."""
    bits = array.view(f"u{array.itemsize}")
    total = np.add.reduce(bits, None) if array.size <= _MOST_SUMMED_VALUES else 0
    return total, zlib.crc32(bits[:: len(array) // _SPACED_ROWS + 1].tobytes())
