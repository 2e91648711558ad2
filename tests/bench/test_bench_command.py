"""`fastkernels bench`, on stand-in studies that time nothing."""

from types import SimpleNamespace

import pytest
from fastkernels_bench import cli, runner
from fastkernels_bench.headline import END, START, with_headline
from fastkernels_bench.report import Section, Target


def fastkernels(*arguments):
    with pytest.raises(SystemExit) as ending:
        cli.main([str(argument) for argument in arguments])
    return ending.value.code


class StandIn(SimpleNamespace):
    def run(self, settings):
        self.runs += 1
        if settings.wants("cell"):
            yield {"value": self.runs}
        if self.error:
            raise self.error

    def section(self, rows):
        value = rows.value[0]
        target = Target(self.name, value, 2, headline=True)
        return Section(self.name, [f"{self.name} is {value}."], targets=[target])


@pytest.fixture
def studies(monkeypatch):
    found = {name: StandIn(name=name, runs=0, error=None) for name in ("first", "second")}
    monkeypatch.setattr(runner, "all_studies", lambda: found)
    return found


def test_only_keeps_the_rows_of_the_other_studies(studies, tmp_path):
    assert fastkernels("bench", "--out", tmp_path) == 0
    assert fastkernels("bench", "--only", "second", "--out", tmp_path) == 0
    report = (tmp_path / "README.md").read_text()
    assert "first is 1." in report and "second is 2." in report
    assert "1 are met, 1 missed" in report
    assert not (tmp_path / "unfinished").exists()


def test_redraw_gives_the_same_report_and_times_nothing(studies, tmp_path):
    fastkernels("bench", "--out", tmp_path)
    page = (tmp_path / "index.html").read_text()
    (tmp_path / "index.html").unlink()
    assert fastkernels("bench", "--redraw", "--out", tmp_path) == 0
    assert (tmp_path / "index.html").read_text() == page
    assert studies["first"].runs == 1


@pytest.mark.parametrize("error", [RuntimeError("broken"), KeyboardInterrupt()])
def test_a_failed_run_keeps_the_report_and_its_own_rows_and_resumes(studies, tmp_path, error):
    fastkernels("bench", "--out", tmp_path)
    report = (tmp_path / "README.md").read_text()
    studies["second"].error = error
    assert fastkernels("bench", "--out", tmp_path) != 0
    assert (tmp_path / "README.md").read_text() == report
    assert (tmp_path / "unfinished" / "second.rows.jsonl").read_text() == '{"value": 2}\n'

    studies["second"].error = None
    assert fastkernels("bench", "--resume", "--out", tmp_path) == 0
    assert [study.runs for study in studies.values()] == [2, 3]


def test_cells_prints_and_writes_nothing(studies, tmp_path, capsys):
    assert fastkernels("bench", "--only", "first", "--cells", "cell", "--out", tmp_path) == 0
    assert "first is 1." in capsys.readouterr().out
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--only", "third"], "choose from first, second"),
        (["--redraw"], "holds no saved rows"),
        (["--quick", "--full"], "Choose one"),
        (["--cells", "cell"], "needs a study"),
        (["--only", "first", "--cells", "nothing"], "No cell's label"),
    ],
)
def test_bad_input_gets_one_line(studies, tmp_path, capsys, arguments, message):
    assert fastkernels("bench", "--out", tmp_path, *arguments) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_folder_with_a_readme_is_refused_before_any_timing(studies, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    assert fastkernels("bench", "--out", tmp_path) == 1
    assert studies["first"].runs == 0


def test_the_headline_replaces_only_what_is_between_its_markers(studies, tmp_path):
    fastkernels("bench", "--out", tmp_path)
    readme = with_headline(f"top\n{START}\nstale\n{END}\nend", tmp_path)
    assert readme.startswith(f"top\n{START}\n") and readme.endswith(f"{END}\nend")
    assert "| first | 1× | ≥ 2× | MISSED |" in readme and "stale" not in readme
    assert with_headline(readme, tmp_path) == readme


@pytest.mark.parametrize(("name", "text"), [("first", "value\n"), ("runs", "study;scale\na;b\n")])
def test_saved_rows_that_were_altered_are_refused(studies, tmp_path, capsys, name, text):
    fastkernels("bench", "--out", tmp_path)
    (tmp_path / "raw" / f"{name}.csv").write_text(text)
    assert fastkernels("bench", "--redraw", "--out", tmp_path) == 1
    assert f"{name}.csv has changed" in capsys.readouterr().err
