"""The benchmark report's first screen and its last section."""

from .report import Report, Section
from .results import Result


def overview(results: dict[str, Result], sections: dict[str, Section]) -> Report:
    """Put the studies' sections behind the machine that they ran on."""
    machines = {result.run["machine"]: None for result in results.values()}
    return Report(
        "fastkernels benchmarks", [f"Machine: {'; '.join(machines)}."], [*sections.values()]
    )
