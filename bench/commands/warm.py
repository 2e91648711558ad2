"""`fastkernels warm`: fill the compile cache ahead of time."""

from typing import Annotated

from typer import Argument, Option


def warm(
    estimators: Annotated[
        list[str] | None,
        Argument(metavar="[ESTIMATOR]...", help="Such as GaussianMixture. By default, all."),
    ] = None,
    float32: Annotated[bool, Option("--float32", help="Compile for float32 data too.")] = False,
) -> None:
    """Compile the kernels now, by running each estimator on tiny data."""
    import time
    import warnings

    from ..solvers import ours
    from ..workloads.survey import METHODS, tiny_cases

    if unknown := set(estimators or []) - set(METHODS):
        raise ValueError(
            f"There is no estimator {min(unknown)!r}; choose from {', '.join(METHODS)}."
        )
    for estimator in estimators or METHODS:
        start = time.perf_counter()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Two iterations on tiny data do not converge.
            for case in tiny_cases(estimator, ["float64", "float32"][: 1 + float32]):
                getattr(ours, case.family)(case)()
        print(f"{estimator} is ready ({time.perf_counter() - start:.1f} s)", flush=True)
