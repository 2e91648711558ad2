"""`fastkernels sweep` and `fastkernels predict`, as a user runs them."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from fastkernels_bench import cli
from fastkernels_bench.report import read_csv
from fastkernels_bench.selection import settings

import fastkernels

LABELS = ["<b>", "$x_", "=1+1", "été, tôt"]


@pytest.fixture(autouse=True)
def small_grid(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(settings, "COMPONENTS_PER_CLASS", (1, 2))
    monkeypatch.setattr(settings, "HIDDEN_UNITS", (8,))
    monkeypatch.setattr(settings, "MIXTURE_COMPONENTS", (1, 3, 4, 5))


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *args: None)


@pytest.fixture
def table():
    points = np.random.default_rng(0).normal(size=(120, 2)) + [[0, 0], [0, 9], [9, 0], [9, 9]] * 30
    return pd.DataFrame(points.round(4), columns=["x", "y"]).assign(kind=LABELS * 30)


@pytest.fixture
def run(capsys):
    def command(line, status=0):
        with pytest.raises(SystemExit) as stop:
            cli.main(line.split() + ["--seeds", "1"] * line.startswith("sweep"))
        output = capsys.readouterr()
        assert stop.value.code == status, output.err
        return output

    return command


def scores(folder):
    return read_csv(folder / "raw/sweep.csv").drop(columns=["fit_seconds", "predict_seconds"])


def test_sweep_then_predict(run, table, tmp_path):
    table.to_csv("train.csv", index=False)
    printed = run("sweep train.csv --test train.csv --out out").out
    namespace = {"fastkernels": fastkernels}
    exec(re.search(r"model = .*", printed)[0], namespace)
    saved = fastkernels.load("out/model.npz")
    assert saved.get_params() == namespace["model"].get_params()
    assert "100.0 ± 0.0% on the test set" in printed
    assert len(list((tmp_path / "out/figures").iterdir())) == 3

    table[["kind", "y", "x"]].to_csv("new.csv", sep=";", decimal=",", index=False)
    result = pd.read_csv(io.StringIO(run("predict out/model.npz new.csv --probabilities").out))
    assert result["line"].tolist() == list(range(2, 122))
    assert result["prediction"].tolist() == ["<b>", "$x_", "'=1+1", "été, tôt"] * 30
    np.testing.assert_allclose(result.iloc[:, 2:], saved.predict_proba(table[["x", "y"]]))


def test_a_spreadsheets_file_gives_the_same_result(run, table, tmp_path, no_figures):
    table.to_csv("clean.csv", index=False)
    body = table.to_csv(sep=";", decimal=",", index=False, quoting=1).replace("\n", "\r\n;;\r\n")
    (tmp_path / "saved.csv").write_bytes(f"Mesures, été 2020;;\r\n{body}".encode("utf-8-sig"))
    run("sweep clean.csv --out clean")
    run("sweep saved.csv --out saved")
    pd.testing.assert_frame_equal(scores(tmp_path / "clean"), scores(tmp_path / "saved"))
    assert (tmp_path / "clean/model.npz").read_bytes() == (
        tmp_path / "saved/model.npz"
    ).read_bytes()


def test_an_untidy_table_is_explained(run, table, tmp_path, no_figures):
    table = table.assign(z=np.sin(table["x"]), note="seen", **{"<i>": 1})
    table.loc[3, "x"], table.loc[5, "kind"] = np.nan, "<rare>"
    table.to_csv("train.csv")
    printed = run("sweep train.csv --label kind --out out").out
    for words in (
        "118 rows in 4 classes",
        "'column 1', which looks like an id",
        "'note', which holds text",
        "1 row with an empty cell, which the networks cannot take (line 5)",
        "too small for 5 folds: '<rare>' (line 7)",
    ):
        assert words in printed
    page = (tmp_path / "out/index.html").read_text(encoding="utf-8")
    assert "&lt;rare&gt;" in page and "<rare>" not in page and "<i>" not in page
    assert "This is a projection of the 3 features" in page


def test_many_gaps_keep_their_rows_and_leave_the_networks_out(run, table, tmp_path, no_figures):
    table.loc[::7, "x"] = np.nan
    table.to_csv("train.csv", index=False)
    assert "120 rows in 4 classes" in run("sweep train.csv --out out").out
    assert set(scores(tmp_path / "out")["family"]) == {"GMM"}


@pytest.mark.parametrize(("columns", "components"), [(["x", "y"], 4), (["x"], 3)])
def test_without_labels_bic_ranks_mixtures(run, table, columns, components, no_figures):
    table["x"] += 20 * (table["kind"] == "<b>")
    table[columns].to_csv("train.csv", index=False)
    assert "lowest BIC" in run("sweep train.csv --out out").out
    assert fastkernels.load("out/model.npz").n_components == components


def test_a_collapsed_fit_does_not_win_on_bic(run, no_figures):
    values = np.append(np.random.default_rng(0).normal(size=100), [3.0] * 3)
    pd.DataFrame({"x": values}).to_csv("train.csv", index=False)
    assert "a component collapsed" in run("sweep train.csv --out out").out
    assert fastkernels.load("out/model.npz").n_components == 1


def test_a_model_from_the_labs_layout_takes_any_two_columns(run, table, no_figures):
    one_hot = pd.get_dummies(np.arange(120) % 4, dtype=int)
    table[["x", "y"]].join(one_hot).to_csv("train.pat", sep=" ", header=False, index=False)
    table.to_csv("new.csv", index=False)
    run("sweep train.pat --test train.pat --out out")
    for name in ("train.pat", "new.csv"):
        result = pd.read_csv(io.StringIO(run(f"predict out/model.npz {name}").out))
        assert result["prediction"].tolist() == [1, 2, 3, 4] * 30


def test_groups_and_a_row_limit(run, table, no_figures):
    table.assign(person=np.arange(120) // 12).to_csv("train.csv", index=False)
    printed = run("sweep train.csv --group person --max-rows 100 --out out").out
    assert "compared on 100 of the 120 rows" in printed
    assert fastkernels.load("out/model.npz").feature_names_in_.tolist() == ["x", "y"]


def test_a_failed_sweep_leaves_the_report_whole(run, table, tmp_path, monkeypatch, no_figures):
    table.to_csv("train.csv", index=False)
    run("sweep train.csv --out out")
    (tmp_path / "out/mine.txt").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.glob("out/**/*") if path.is_file()}

    def full_disk(*args):
        raise OSError("No space left on device")

    monkeypatch.setattr("fastkernels.model_files.save", full_disk)
    assert "No space" in run("sweep train.csv --no-labels --out out", status=1).err
    assert before == {
        path: path.read_bytes() for path in tmp_path.glob("out/**/*") if path.is_file()
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sweep absent.csv", "absent.csv"),
        ("sweep train.csv --label colour", "no column 'colour'; it has 'x', 'y', 'kind'"),
        ("sweep train.csv --label x", "classes of at least 5 rows"),
        ("sweep train.csv --group kind --label kind", "at least 5 groups"),
        ("sweep train.csv --ignore x --ignore y", "no numeric column"),
        ("sweep train.csv --test narrow.csv", "narrow.csv has no column 'y'"),
        ("sweep train.csv --out .", "model.npz was not written by fastkernels"),
        ("predict train.csv train.csv", "not a fastkernels model file"),
        ("predict model.npz train.csv", "saved before it was fitted"),
    ],
)
def test_errors_are_one_line(run, table, line, message):
    table.to_csv("train.csv", index=False)
    table[["x", "kind"]].to_csv("narrow.csv", index=False)
    fastkernels.save(fastkernels.GMMClassifier(), "model.npz")
    (error,) = run(line, status=1).err.splitlines()
    assert message in error


def test_a_network_skips_a_row_with_a_gap_and_says_so(run, table, tmp_path):
    model = fastkernels.RBFClassifier(8, random_state=0).fit(
        table[["x", "y"]].values, [1, 2, 3, 4] * 30
    )
    fastkernels.save(model, "model.npz")
    (tmp_path / "new.csv").write_text("0.1,9\n,9\n9,9\n")
    output = run("predict model.npz new.csv")
    assert output.out == "line,prediction\n1,2\n2,\n3,4\n"
    assert "no prediction for line 2" in output.err


def test_an_hmm_reads_the_rows_as_one_sequence(run, table):
    X = table[["x", "y"]].to_numpy()
    model = fastkernels.GaussianHMM(4, random_state=0).fit(X)
    fastkernels.save(model, "model.npz")
    table.to_csv("steps.csv", index=False)
    result = pd.read_csv(io.StringIO(run("predict model.npz steps.csv").out))
    np.testing.assert_array_equal(result["prediction"], model.predict(X))
