"""`fastkernels sweep`: the vowel study on your own table."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Decimal = Annotated[
    str | None, Option(metavar="MARK", help="'.' or ',', where the numbers could mean either.")
]


def sweep(
    train: Annotated[Path, Argument(metavar="TRAIN", help="A CSV, TSV or .pat table.")],
    test: Annotated[
        Path | None, Option(metavar="FILE", help="A table that is scored but has no say.")
    ] = None,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="The labels' column, by name or number from 1.")
    ] = None,
    no_labels: Annotated[bool, Option("--no-labels", help="Rank mixtures by BIC.")] = False,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Rows that share its value stay in one fold.")
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Not a feature. Repeatable.")
    ] = None,
    decimal: Decimal = None,
    seeds: Annotated[int, Option(min=1, help="Random starts for each setting.")] = 3,
    max_rows: Annotated[int, Option(min=100, help="Rows to compare the settings on.")] = 10_000,
    out: Annotated[Path, Option(metavar="DIR", help="The report's folder.")] = Path("sweep-report"),
) -> None:
    """Find the family, kernel count and covariance type that suit a table, and save that model."""
    import warnings

    from fastkernels.model_files import save

    from ..report import Code, Report, check_destination, publishing, render, write_csv
    from ..selection import recommendation, user_table
    from ..tables import read_like, read_samples, read_sheet

    if label and no_labels:
        raise ValueError("Choose one of --label and --no-labels.")
    check_destination(out, ("README.md", "index.html", "model.npz"))
    sheet = read_sheet(train, [label] if label else [], decimal)
    everything = read_samples(
        sheet, label, labelled=not no_labels, group=group, ignore=ignore or []
    )
    everything = user_table.usable_training_rows(everything, sheet)
    compared = user_table.thinned(everything, sheet, max_rows)
    held_out, notes = None, sheet.notes
    if test:
        test_sheet = read_sheet(test, sheet.names, decimal)
        held_out = read_like(test_sheet, everything, sheet)
        held_out = user_table.usable_test_rows(held_out, test_sheet, everything)
        notes = notes + test_sheet.notes
    notes = [f"{train.name}: {everything}.", *notes]
    print(*notes, sep="\n", flush=True)

    labelled = everything.y is not None
    rank = recommendation.recommend_classifier if labelled else recommendation.recommend_mixture
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        best = rank(compared, held_out, range(seeds))
    with warnings.catch_warnings(record=True) as caught:
        model = best.setting.build(best.seed).fit(everything.frame, everything.y)
    cautions = [f"Fitting it gave a warning: {warning.message}" for warning in caught]

    verdict, *findings = best.section.findings
    best.section.findings = [*findings, *cautions]
    code = f"model = {best.setting.code(best.seed)}"
    usage = "It is saved beside this report as model.npz, which fastkernels predict applies."
    lead: list[str | Code] = [verdict, Code(f"import fastkernels\n\n{code}"), usage, *notes]
    with publishing(out) as folder:
        render(Report(f"Sweep of {train.name}", lead, [best.section]), folder)
        write_csv(best.rows, folder / "raw" / "sweep.csv")
        save(model, folder / "model.npz")
    print("", verdict, *best.section.findings, f"\n    {code}\n", sep="\n")
    print(f"Wrote {out / 'index.html'} and {out / 'model.npz'}")
