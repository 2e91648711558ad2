"""Random rows from Gaussians."""

import numpy as np

from fastkernels.engine.blocks import split_rows
from fastkernels.engine.checks import check_memory
from fastkernels.engine.threads import for_each

_WORK_PER_NORMAL = 300


def draw(
    means: np.ndarray,
    covariances: np.ndarray,
    counts: np.ndarray,
    rng: np.random.Generator,
    n_jobs: int | None = None,
) -> np.ndarray:
    """counts[c] rows from each component c in turn. Covariances are stacked as in `Gaussians`."""
    n, d, sharing = int(counts.sum()), means.shape[1], len(means) // len(covariances)
    check_memory(8 * n * d, "The sample")
    X, ends = np.empty((n, d)), counts.cumsum()
    spans = split_rows(n, _WORK_PER_NORMAL * d, 8 * d)
    # Each block has a stream of its own, so the rows do not depend on the number of threads.
    streams = rng.spawn(len(spans)) if len(spans) > 1 else [rng]

    def fill_with_noise(number: int) -> None:
        streams[number].standard_normal(out=X[spans[number]])

    for_each(fill_with_noise, range(len(spans)), n_jobs)
    used = np.flatnonzero(counts)
    needed, which = np.unique(used // sharing, return_inverse=True)
    stack = covariances[needed].astype(np.float64)
    roots = np.sqrt(stack) if stack.shape[1] == 1 else np.linalg.cholesky(stack).mT
    for c, v in zip(used.tolist(), which.tolist(), strict=True):
        rows = X[ends[c] - counts[c] : ends[c]]
        np.add(rows * roots[v] if stack.shape[1] == 1 else rows @ roots[v], means[c], out=rows)
    return X
