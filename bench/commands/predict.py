"""`fastkernels predict`: apply a saved model to a table."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .sweep import Decimal


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file from `sweep` or `save`.")],
    table: Annotated[Path, Argument(metavar="TABLE", help="A CSV, TSV or .pat table.")],
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add a column for each class or component.")
    ] = False,
    decimal: Decimal = None,
) -> None:
    """Print CSV with the line number and the prediction of each row."""
    from fastkernels.model_files import load

    from ..report.files import guard_formulas
    from ..tables import read_sheet
    from ..tables.predictions import predictions

    estimator = load(model)
    sheet = read_sheet(table, list(getattr(estimator, "feature_names_in_", ())), decimal)
    result = predictions(estimator, sheet, probabilities)
    for note in sheet.notes:
        print(note, file=sys.stderr)
    guard_formulas(result).to_csv(sys.stdout.buffer, index=False, lineterminator="\n")
