"""`fastkernels sweep`: a front for `fastkernels.sweep` that reads a table and writes a report."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

FORMATS = "CSV or other text (which may be compressed), Parquet, Excel or .npy."
TASKS = "classification, regression, clustering, sequences or sequence-classification."

Decimal = Annotated[
    str | None, Option(metavar="MARK", help="'.' or ',', where the numbers could mean either.")
]
Header = Annotated[
    bool | None, Option("--header/--no-header", help="Where a header looks like a row of data.")
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="Such as cp1251 or shift_jis. UTF-8 needs none.")
]
Worksheet = Annotated[str | None, Option(metavar="NAME", help="In a workbook; else the first.")]
Sequence = Annotated[
    str | None, Option(metavar="COLUMN", help="Rows that share its value are one sequence.")
]


def sweep(
    train: Annotated[Path, Argument(metavar="TRAIN", help=FORMATS)],
    test: Annotated[
        Path | None, Option(metavar="FILE", help="A table that is scored but has no say.")
    ] = None,
    task: Annotated[str | None, Option(metavar="NAME", help=TASKS)] = None,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="What to predict, by name or number from 1.")
    ] = None,
    no_labels: Annotated[bool, Option("--no-labels", help="Rank models by BIC.")] = False,
    sequence: Sequence = None,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Rows that share its value stay in one fold.")
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Not a feature. Repeatable.")
    ] = None,
    kernels: Annotated[
        str | None, Option(metavar="LIST", help="Components, units or states, such as 1-4,8,16.")
    ] = None,
    covariances: Annotated[
        str | None, Option(metavar="LIST", help="Such as diag,full,VVE,ppca; or mclust for its 14.")
    ] = None,
    rank: Annotated[
        str | None,
        Option(metavar="LIST", help="Latent dimensions of ppca and factor, such as 2,5."),
    ] = None,
    mixture_sizes: Annotated[
        str | None, Option(metavar="LIST", help="Gaussians in an HMM's state, such as 1,2,4.")
    ] = None,
    peers: Annotated[bool, Option("--peers", help="Time scikit-learn or hmmlearn too.")] = False,
    budget: Annotated[
        float | None, Option(metavar="SECONDS", help="For comparing settings; 5 to 25 by default.")
    ] = None,
    seeds: Annotated[int, Option(min=1, help="Random starts for each setting.")] = 3,
    max_rows: Annotated[
        int | None, Option(min=100, help="Rows to compare on: 10,000, or 50,000 of sequences.")
    ] = None,
    decimal: Decimal = None,
    header: Header = None,
    encoding: Encoding = None,
    worksheet: Worksheet = None,
    out: Annotated[Path, Option(metavar="DIR", help="The report's folder.")] = Path("sweep-report"),
) -> None:
    """Find the family, kernel count and covariance type that suit a table, and save that model."""
    import warnings

    import fastkernels
    from fastkernels.io import read_like, read_samples, read_sheet

    from ..report import check_destination
    from ..selection.page import FILES, write_page

    if label and no_labels:
        raise ValueError("Choose one of --label and --no-labels.")
    if sequence and group:
        raise ValueError("Choose one of --sequence and --group.")
    task = task or ("sequences" if sequence else "clustering" if no_labels else None)
    grid: dict[str, Any] = {
        "kernels": _counts("--kernels", kernels),
        "rank": _counts("--rank", rank),
        "mixture_sizes": _counts("--mixture-sizes", mixture_sizes),
        "covariances": None if covariances is None else covariances.replace(",", " ").split(),
    }
    check_destination(out, FILES)
    reading: dict[str, Any] = {"header": header, "encoding": encoding, "worksheet": worksheet}
    sheet = read_sheet(train, [label] if label else [], decimal, **reading)
    samples = read_samples(
        sheet,
        label,
        labelled=not no_labels,
        group=sequence or group,
        ignore=ignore or [],
        task=task,
    )
    held_out = test and read_like(read_sheet(test, sheet.names, decimal, **reading), samples, sheet)
    del sheet
    effort: dict[str, Any] = {"budget": budget, "seeds": seeds, "max_rows": max_rows}
    with warnings.catch_warnings(record=True) as caught:
        result = fastkernels.sweep(
            samples, task=task, test=held_out, peers=peers, verbose=True, **grid, **effort
        )
    print(write_page(result, train.name, [str(warning.message) for warning in caught], out))


def _counts(option: str, text: str | None) -> list[int] | None:
    """ "1-3,8" → [1, 2, 3, 8]."""
    if text is None:
        return None
    counts: list[int] = []
    for part in text.replace(",", " ").split():
        found = re.fullmatch(r"(\d{1,5})(?:-(\d{1,3}))?", part)
        if not found or not (span := range(int(found[1]), int(found[2] or found[1]) + 1)):
            raise ValueError(
                f"{option} takes whole numbers and ranges, such as 1-4,8; got {part!r}."
            )
        counts += span
    return counts
