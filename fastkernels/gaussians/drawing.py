"""Random rows from Gaussians."""

import numpy as np

from fastkernels.engine.blas import small_algebra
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
    X, owners = np.empty((n, d)), np.arange(len(means)).repeat(counts)
    spans = split_rows(n, _WORK_PER_NORMAL * d, 8 * d)
    # Each block has a stream of its own, so the rows do not depend on the number of threads.
    streams = rng.spawn(len(spans)) if len(spans) > 1 else [rng]
    used = np.flatnonzero(counts.reshape(-1, sharing).any(axis=1))
    roots: np.ndarray = np.zeros(covariances.shape)

    def fill(number: int) -> None:
        rows, own = X[spans[number]], owners[spans[number]]
        streams[number].standard_normal(out=rows)
        if roots.shape[1] == 1:
            rows *= roots[:, 0].take(own // sharing, axis=0)
        else:
            edges = (own // sharing).searchsorted(np.arange(len(roots) + 1))
            for v in np.flatnonzero(edges[1:] > edges[:-1]).tolist():
                rows[edges[v] : edges[v + 1]] @= roots[v]
        rows += means.take(own, axis=0)

    with small_algebra(max(d, 50) if roots.shape[1] > 1 else 0):  # our threads share the rows out
        stack = covariances[used].astype(np.float64)
        roots[used] = np.sqrt(stack) if roots.shape[1] == 1 else np.linalg.cholesky(stack).mT
        for_each(fill, range(len(spans)), n_jobs)
    return X
