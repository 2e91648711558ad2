"""`fastkernels sweep` and `fastkernels predict`, as a user runs them."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from fastkernels_bench import cli
from fastkernels_bench.csv_files import guard_formulas, read_csv, write_predictions
from matplotlib.figure import Figure

import fastkernels
from fastkernels.selection import settings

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
            cli.main(line.split() + ["--seeds", "1", "--budget", "inf"] * line.startswith("sweep"))
        output = capsys.readouterr()
        assert stop.value.code == status, output.err
        return output

    return command


def scores(folder):
    return read_csv(folder / "raw/sweep.csv").filter(regex="^(?!.*seconds)")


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
    values = np.append(
        np.random.default_rng(0).normal(size=100), [30.0] * 3
    )  # no search avoids these
    pd.DataFrame({"x": values}).to_csv("train.csv", index=False)
    assert "a component collapsed" in run("sweep train.csv --out out").out
    assert fastkernels.load("out/model.npz").n_collapsed_ == 0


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

    monkeypatch.setattr("fastkernels.save", full_disk)
    assert "No space" in run("sweep train.csv --no-labels --out out", status=1).err
    assert before == {
        path: path.read_bytes() for path in tmp_path.glob("out/**/*") if path.is_file()
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sweep absent.csv", "absent.csv"),
        ("sweep train.csv --label colour", "no column 'colour'; it has 'x', 'y', 'kind'"),
        ("sweep train.csv --label x --task classification", "classes of at least 5 rows"),
        ("sweep train.csv --task regression --label kind", "line 2: '<b>' in column 'kind'"),
        ("sweep train.csv --task regression", "needs labels"),
        ("sweep train.csv --task guess", "sequence-classification"),
        ("sweep train.csv --kernels 1,few", "got 'few'"),
        ("sweep train.csv --kernels 4-2", "got '4-2'"),
        ("sweep train.csv --kernels 0", "kernels == 0"),
        ("sweep train.csv --kernels 900", "too few rows for any of these settings"),
        ("sweep train.csv --covariances round", "'round'"),
        ("sweep train.csv --mixture-sizes 2", "for HMMs"),
        ("sweep train.csv --sequence kind --label x", "'x' changes within a sequence"),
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


def test_options_settle_the_header_and_the_encoding(run, table, tmp_path, no_figures):
    table = table.assign(kind=["кошка", "собака"] * 60).set_axis([400, 410, 420], axis=1)
    table.to_csv("train.csv", index=False, encoding="cp1251")
    run("sweep train.csv --header --encoding windows-1251 --out out")
    assert fastkernels.load("out/model.npz").classes_.tolist() == ["кошка", "собака"]
    output = run("predict out/model.npz train.csv --header")
    assert output.out.splitlines()[1:3] == ["2,кошка", "3,собака"]
    assert "read as Windows-1252" in output.err


def test_spectrum_leaves_a_sweeps_folder_whole(run, table, tmp_path, no_figures):
    table.to_csv("train.csv", index=False)
    run("sweep train.csv --out out")
    before = (tmp_path / "out/model.npz").read_bytes()
    for line in ("spectrum --simulate --out out", "bench --quick --only kernels --out out"):
        assert "holds a report of `fastkernels sweep`" in run(line, status=1).err
    assert (tmp_path / "out/model.npz").read_bytes() == before


@pytest.mark.parametrize("labels", [[*LABELS, 'a "b"\nc'], [-3, 0, 10**12], [True, False]])
def test_labels_are_written_as_pandas_writes_them(labels):
    lines = np.arange(60_000) ** 2 // 20 + 1
    codes = np.arange(len(lines)) % (len(labels) + 1) - 1
    column = pd.Categorical.from_codes(codes, pd.Index(labels, object))
    frame, file = pd.DataFrame({"line": lines, "prediction": column}), io.BytesIO()
    write_predictions(frame, file)
    plain = guard_formulas(frame).astype({"prediction": object})
    assert file.getvalue().decode() == plain.to_csv(index=False, lineterminator="\n")


def test_a_regressor_predicts_a_column_for_each_target(run, table):
    X = table[["x", "y"]]
    model = fastkernels.RBFRegressor(8, random_state=0).fit(X, X.to_numpy() ** 2)
    fastkernels.save(model, "model.npz")
    table.to_csv("new.csv", index=False)
    result = pd.read_csv(io.StringIO(run("predict model.npz new.csv").out), index_col="line")
    assert result.columns.tolist() == ["prediction 1", "prediction 2"]
    np.testing.assert_allclose(result, model.predict(X))


def test_the_python_call_gives_what_the_command_does(run, table, tmp_path, no_figures):
    table.to_csv("train.csv", index=False)
    run("sweep train.csv --test train.csv --out out")
    X, y = table[["x", "y"]], table["kind"]
    result = fastkernels.sweep(X, y, test=(X, y), seeds=1, budget=np.inf)
    pd.testing.assert_frame_equal(
        result.fits[["cv", "test"]], scores(tmp_path / "out")[["cv", "test"]]
    )
    assert result.table["cv"].is_monotonic_decreasing
    assert result.best_.get_params() == fastkernels.load("out/model.npz").get_params()
    assert result.best_.feature_names_in_.tolist() == ["x", "y"]
    assert len(result.plot(Figure()).axes) == 12


def test_the_python_call_takes_arrays_and_warns_of_rows_left_out(table):
    X = np.ma.masked_array(table[["x", "y"]].to_numpy(), mask=np.arange(240) < 2)
    with pytest.warns(UserWarning, match="left out 1 row with no numbers"):
        result = fastkernels.sweep(X, seeds=1)
    assert result.best_.n_components == result.table["kernels"][0] == 4
    assert not hasattr(result.best_, "feature_names_in_")
    assert result.plot(Figure()).axes[-1].get_xlabel() == "components"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda X, y: {"X": X, "y": y[1:]}, "inconsistent numbers"),
        (lambda X, y: {"X": X.assign(kind=y)}, "'kind' of X holds dates or text"),
        (lambda X, y: {"X": X, "y": y, "test": X}, r"test=\(X, y\)"),
        (lambda X, y: {"X": X, "test": X[["y", "x"]]}, "feature names"),
        (
            lambda X, y: {"X": X, "y": X["x"], "task": "classification"},
            "classes of at least 5 rows",
        ),
        (lambda X, y: {"X": X, "seeds": 0}, "seeds"),
    ],
)
def test_the_python_call_names_what_is_wrong(table, arguments, message):
    with pytest.raises(ValueError, match=message):
        fastkernels.sweep(**arguments(table[["x", "y"]], table["kind"]))


def test_a_sweep_takes_mclusts_codes_and_ranks(run, no_figures, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2)) @ rng.normal(size=(2, 8)) + 0.1 * rng.normal(size=(300, 8))
    pd.DataFrame(X, columns=list("abcdefgh")).to_csv("train.csv", index=False)
    printed = run(
        "sweep train.csv --kernels 1,2 --covariances mclust,ppca --rank 1-2 --out out"
    ).out
    assert 'covariance_type="ppca", rank=2' in printed
    assert len(read_csv(tmp_path / "out/settings.csv")) == 2 * (14 + 2)
    assert fastkernels.load("out/model.npz").loadings_.shape == (1, 8, 2)
