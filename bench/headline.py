"""Keep the README's headline table equal to the saved results.

Run as `python -m fastkernels_bench.headline README.md reports`.
"""

import sys
from pathlib import Path

from .overview import headline_table, provenance
from .report.markdown import escape, pipe_table
from .results import load_results
from .runner import build_sections

START, END = "<!-- headline:start -->", "<!-- headline:end -->"


def with_headline(readme: str, reports: Path) -> str:
    """The README with the table between its markers drawn from the rows saved in `reports`."""
    before, start, rest = readme.partition(START)
    _, end, after = rest.partition(END)
    if not (start and end):
        raise ValueError(f"The README needs the markers {START} and {END}.")
    results = load_results(reports)
    if not results:
        raise ValueError(f"{reports} holds no saved rows; run `make bench` first.")
    table = pipe_table(headline_table(list(build_sections(results).values())))
    return f"{before}{START}\n{table}\n\n{escape(provenance(results))}\n{END}{after}"


if __name__ == "__main__":
    path, folder = map(Path, sys.argv[1:])
    path.write_text(with_headline(path.read_text(encoding="utf-8"), folder), encoding="utf-8")
