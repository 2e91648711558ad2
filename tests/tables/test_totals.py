"""A spreadsheet's rows of totals change nothing, and rows of data are not taken for them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fastkernels import RBFClassifier
from fastkernels.io import chunks, predict_sheet, read_like, read_samples, read_sheet

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "id": np.arange(1, 41),
        "width": RNG.normal(5, 1, 40).round(3),
        "count": RNG.poisson(9, 40),
        "label": ["Poor", "Average"] * 20,
    }
)
SUMS, MEANS = (getattr(TABLE[["width", "count"]], how)().round(2) for how in ("sum", "mean"))


def written(path, frame):
    if path.suffix == ".xlsx":
        frame.to_excel(path, index=False)
    else:
        frame.to_csv(path, index=False)
    return read_sheet(path)


@pytest.mark.parametrize("name", ["table.csv", "table.xlsx"])
@pytest.mark.parametrize(
    "footer",
    [
        [["Total", *SUMS, None]],
        [["GRAND TOTAL:", None, 40, None]],
        [[None, *SUMS, "Total"]],
        [[41, *SUMS, "Total"]],
        [["Gesamt", *SUMS, None]],
        [[None, *SUMS, None]],
        [[None, None, SUMS["count"], None]],
        [[None] * 4, ["Sum", *SUMS, None], ["Average", *MEANS, None]],
    ],
)
def test_the_result_is_that_of_the_clean_table(tmp_path, name, footer):
    clean = written(tmp_path / name, TABLE)
    rows = [*TABLE.to_numpy().tolist(), *footer]
    sheet = written(tmp_path / name, pd.DataFrame(rows, columns=TABLE.columns, dtype=object))
    assert "of totals (line 4" in sheet.notes[0]
    train = read_samples(clean)
    for found in (read_samples(sheet), read_like(sheet, train, clean)):
        assert found.features == train.features
        assert_array_equal(found.X, train.X)
        assert_array_equal(found.y, train.y)
    model = RBFClassifier(random_state=0).fit(train.frame, train.y)
    pd.testing.assert_frame_equal(predict_sheet(model, sheet), predict_sheet(model, clean))


def test_totals_alone_in_the_last_chunk(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_CHARACTERS", 1)
    monkeypatch.setattr(chunks, "CHARACTERS_PER_COLUMN", 1)
    (tmp_path / "table.csv").write_text(TABLE.to_csv(index=False) + "Total,1,2,\n")
    assert_array_equal(read_samples(read_sheet(tmp_path / "table.csv")).y, TABLE["label"])


@pytest.mark.parametrize(
    "rows",
    [
        [*TABLE.to_numpy().tolist(), [None, *MEANS, "Average"]],
        [["partial", 1, 2, 0], ["total", 3, 1, 1], ["annular", 2, 2, 0], ["total", 4, 5, 1]],
        [[0, 0, 1, 0], [0, 0, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0], [1, 0, 1, 0]],
    ],
)
def test_a_last_row_of_data_stays(tmp_path, rows):
    sheet = written(tmp_path / "table.csv", pd.DataFrame(rows, columns=TABLE.columns))
    assert len(sheet.lines) == len(rows)
