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

    from ..warming import ESTIMATORS, warm_up

    if unknown := set(estimators or []) - set(ESTIMATORS):
        raise ValueError(
            f"There is no estimator {min(unknown)!r}; choose from {', '.join(ESTIMATORS)}."
        )
    for estimator in estimators or ESTIMATORS:
        start = time.perf_counter()
        for dtype in ("float64", "float32") if float32 else ("float64",):
            warm_up(estimator, dtype)
        print(f"{estimator} is ready ({time.perf_counter() - start:.1f} s)", flush=True)
