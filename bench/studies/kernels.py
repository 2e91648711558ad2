"""How does each compiled kernel compare with plain NumPy, and with the machine's peak?"""

from collections.abc import Iterator

import pandas as pd

from ..limits import arithmetic_limit, memory_limit, shares
from ..report import Section, Table, duration, percent, times
from ..settings import OURS, Row, Settings
from ..solvers._kernels import kernel_calls
from ..speedups import failures, speedups
from ..timing import close, compare
from ..workloads.grids import kernel_grid

ORDER = 70


def run(settings: Settings) -> Iterator[Row]:
    budget = settings.pick(quick=0.002, default=0.04, full=0.15)
    for case in kernel_grid(settings.pick(quick=100, default=2, full=1), settings.seed):
        if not settings.wants(case.label):
            continue
        limits = {"peak_flops": arithmetic_limit("float64", None), "peak_bytes": memory_limit(None)}
        timings = compare(kernel_calls(case), agree=close(1e-7), budget=budget, rounds=1)
        for solver, timing in timings.items():
            measured = {**timing.row(), **shares(case, timing.seconds), **limits}
            yield {**case.row(), "solver": solver, **measured}


def section(rows: pd.DataFrame) -> Section:
    cells = speedups(rows)
    cells["shape"] += " " + cells.covariance.fillna("").astype(str)
    names = {
        "method": "Kernel",
        "shape": "Shape",
        "seconds": OURS,
        "peer_seconds": "NumPy",
        "speedup": "Speed-up",
        "arithmetic_share": "Of the peak",
    }
    formats = {OURS: duration, "NumPy": duration, "Speed-up": times, "Of the peak": percent}
    return Section(
        "Kernels alone",
        findings=[
            f"The kernels run at {times(cells.speedup.min())} to {times(cells.speedup.max())} the "
            f"speed of vectorised NumPy, and at up to {percent(cells.arithmetic_share.max())} of "
            "the machine's arithmetic peak.",
            f"The peak, by BLAS's matrix product in float64, is {rows.peak_flops.max() / 1e9:.0f} "
            f"GFLOP/s. Memory is read at {rows.peak_bytes.max() / 1e9:.0f} GB/s.",
        ],
        blocks=[
            Table(
                "kernels",
                "forward_backward_log is the recursion in pure log space, beside the same in "
                "NumPy; forward_backward is the default, beside NumPy with rescaling. The share "
                "of the peak counts the textbook's multiplications and additions, and no exp or "
                "log, so work that a kernel skips can take it past 100%.",
                cells[list(names)].rename(columns=names),
                formats,
            ),
            *failures("kernels-failures", rows),
        ],
    )
