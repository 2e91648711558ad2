"""Races, the survey's coverage, and the figures that are drawn from their rows."""

import importlib.util
import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from fastkernels_bench import cli, race
from fastkernels_bench.isolation import close_workers
from fastkernels_bench.settings import Settings
from fastkernels_bench.solvers import ours, pomegranate
from fastkernels_bench.speedups import failures, speedups, worst_cell
from fastkernels_bench.timing import Local
from fastkernels_bench.workloads import Case, agreement, gmm_grid, hmm_grid, sequences
from fastkernels_bench.workloads.survey import METHODS, survey

import fastkernels

# These only hand out or set parameters. The online filter has a study of its own.
NOT_SURVEYED = {
    *("get_params", "set_params", "get_metadata_routing", "components"),
    *("get_stationary_distribution", "online_filter"),
    # What a subclass with its own emissions overrides.
    *("survey", "start_emissions", "start_transitions", "make_emissions", "maximize_emissions"),
    "n_emission_parameters",
}
TINY = Case("GaussianMixture", "score_samples", 50, 2, 2, "diag")


@pytest.mark.parametrize("estimator", METHODS)
def test_the_survey_covers_every_public_method(estimator):
    cls = getattr(fastkernels, estimator)
    public = {name for name in dir(cls) if name[0] != "_" and callable(getattr(cls, name))}
    public = {name for name in public if not name.endswith("_request")}
    assert public - NOT_SURVEYED == set(METHODS[estimator]) - {"iteration"}


def test_a_seed_fixes_the_survey():
    assert survey(1, 0.1) == survey(1, 0.1) != survey(2, 0.1)


def test_missing_and_broken_peers_become_rows(monkeypatch):
    def broken(case):
        raise RuntimeError("no")

    solvers = [
        SimpleNamespace(NAME="fastkernels", PACKAGE="math", gmm=lambda case: lambda: 1.0),
        SimpleNamespace(NAME="absent", PACKAGE="no_such_package", gmm=broken),
        SimpleNamespace(NAME="broken", PACKAGE="math", gmm=broken),
    ]
    monkeypatch.setattr(race, "modules_in", lambda _: dict(enumerate(solvers)))
    rows = pd.DataFrame(race.race([TINY], Settings(), budget=0.001, rounds=1))
    assert list(rows.status) == ["ok", "not installed", "failed: RuntimeError: no"]
    assert list(failures("", rows)[0].frame.Solver) == ["absent", "broken"]
    assert speedups(rows).speedup.isna().all()


def test_an_iteration_leaves_out_the_set_up(monkeypatch):
    def timed(local):
        return 100 + 7 * local.call.iterations, np.zeros(1)

    monkeypatch.setattr(ours, "gmm", lambda case: case)
    monkeypatch.setattr(Local, "_timed", timed)
    case = replace(TINY, method="iteration", iterations=4)
    (row,) = race.race([case], Settings(), budget=1, rounds=1, only=["fastkernels"])
    assert row["seconds"] == 7


def test_the_fastest_right_peer_sets_the_ratio_and_the_limit_excuses_a_cell():
    rows = pd.DataFrame(
        [
            ("a", "fastkernels", 1.0, "ok", 0.8),
            ("a", "slow", 9.0, "ok", 0.1),
            ("a", "fast", 2.0, "ok", 0.4),
            ("a", "wrong", math.nan, "answer differs", math.nan),
            ("b", "fastkernels", 1.0, "ok", 0.7),
            ("b", "slow", 2.5, "ok", 0.3),
        ],
        columns=["cell", "solver", "seconds", "status", "arithmetic_share"],
    ).assign(memory_share=0.0, variant="")
    cells = speedups(rows)
    assert list(zip(cells.peer, cells.speedup, strict=True)) == [("fast", 2), ("slow", 2.5)]
    target = worst_cell("Lowest", cells, 3)
    assert (target.measured, target.verdict) == (2.5, "MISSED")
    assert "apart from 1" in target.claim


def test_a_less_likely_path_is_a_different_answer():
    case = Case("CategoricalHMM", "decode", 200, 1, 3, sequences=2)
    path = sequences(case)[0][:, 0] % 3
    assert agreement(case)(path, path.copy())
    assert not agreement(case)(path, (path + 1) % 3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("peer", ["dynamax", "gmmx", "pomegranate"])
def test_heavy_peers_agree_with_the_light_ones(peer, monkeypatch):
    if not importlib.util.find_spec(peer):
        pytest.skip(f"{peer} comes with the peers extra")
    small = [case for case in gmm_grid() if case.rows < 1000 and case.dtype == "float32"]
    cases = small[:4] + hmm_grid("quick")[2:6]
    cases = [case for case in cases if peer in {s.NAME for s in race.solvers_for(case, True)}]
    monkeypatch.setattr(pomegranate, "TIME_LIMITS", {})  # The test machine may be busy.
    only = ["scikit-learn", "hmmlearn", peer]
    try:
        rows = pd.DataFrame(race.race(cases, Settings("full"), budget=1e-3, rounds=1, only=only))
    finally:
        close_workers()
    statuses = rows.status[rows.solver == peer]
    assert len(statuses) >= 4 and set(statuses) <= {"ok", "too noisy to time by difference"}


def test_warm_runs_an_estimator_and_refuses_an_unknown_one(capsys):
    for name, code in (("Perceptron", 0), ("Nonesuch", 1)):
        with pytest.raises(SystemExit) as ending:
            cli.main(["warm", name])
        assert ending.value.code == code
    printed = capsys.readouterr()
    assert "Perceptron is ready" in printed.out and "GaussianMixture" in printed.err


def test_warm_runs_every_estimator_to_the_end(capsys):
    with pytest.raises(SystemExit) as ending:
        cli.main(["warm"])
    assert ending.value.code == 0
    assert capsys.readouterr().out.count("is ready") == len(METHODS) + 1
