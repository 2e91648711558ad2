"""A transition matrix as lists of arcs, so that its zeros cost nothing."""

import numpy as np

from fastkernels.kernels.jit import kernel
from fastkernels.kernels.simd import scratch

# starts, sources, weights. Arcs starts[p]:starts[p + 1] lead into panel p, a run of neighbouring
# states. Each comes from one source, and has a weight for every state of the panel.
Arcs = tuple[np.ndarray, np.ndarray, np.ndarray]

INTEGERS = np.zeros(1, np.int64)  # tells `scratch` the dtype
_SPARE_SOURCES = 8  # a tile may read past the last arc


@kernel
def list_arcs(matrix: np.ndarray, panel_size: int, absent: float) -> Arcs:
    """The arcs whose weight is not `absent`. Copies of the last state fill up the last panel."""
    n_states = len(matrix)
    n_panels = (n_states + panel_size - 1) // panel_size
    starts = scratch(INTEGERS, n_panels + 1)
    sources = scratch(INTEGERS, n_panels * n_states + _SPARE_SOURCES)
    weights = scratch(matrix, (len(sources), panel_size))
    arc = 0
    for panel in range(n_panels):
        for source in range(n_states):
            present = False
            for lane in range(panel_size):
                weight = matrix[source, min(panel * panel_size + lane, n_states - 1)]
                weights[arc, lane] = weight
                present |= weight != absent
            sources[arc] = source
            arc += present
        starts[panel + 1] = arc
    return starts, sources, weights
