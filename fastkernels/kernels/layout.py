"""Copying between memory layouts."""

import numpy as np

from fastkernels.kernels.jit import kernel

_STRIP_ROWS = 32


@kernel
def copy_column_major(X: np.ndarray, out: np.ndarray) -> None:
    """out[:] = X, in strips, so that both the columns read and the rows written stay in cache."""
    for start in range(0, len(X), _STRIP_ROWS):
        for j in range(X.shape[1]):
            for i in range(start, min(start + _STRIP_ROWS, len(X))):
                out[np.uintp(i), j] = X[np.uintp(i), j]
