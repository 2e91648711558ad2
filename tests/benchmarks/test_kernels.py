"""pytest-benchmark cases for each public kernel, on the harness's workloads."""

import pytest
from fastkernels_bench.solvers._kernels import kernel_calls
from fastkernels_bench.timing import close
from fastkernels_bench.workloads.grids import kernel_grid


@pytest.mark.benchmark(group="kernels", max_time=0.2, min_rounds=3)
@pytest.mark.parametrize("case", kernel_grid(4), ids=lambda case: f"{case.method}-{case.shape}")
def test_kernel(benchmark, case):
    ours, plain = kernel_calls(case).values()
    assert close(1e-7)(plain(), ours())  # This also compiles it.
    benchmark(ours)
