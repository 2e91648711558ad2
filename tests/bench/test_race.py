"""Races, the survey's coverage, and the figures that are drawn from their rows."""

import importlib.util
import math
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from fastkernels_bench import cli, race
from fastkernels_bench.isolation import close_workers
from fastkernels_bench.settings import Settings
from fastkernels_bench.solvers import ours, pomegranate, scikit_learn
from fastkernels_bench.speedups import failures, losses, speedups, worst_cell
from fastkernels_bench.timing import Local, Timing
from fastkernels_bench.workloads import Case, gmm_grid, hmm_grid
from fastkernels_bench.workloads.answers import single_component_score
from fastkernels_bench.workloads.survey import METHODS, survey
from fastkernels_bench.workloads.wording import in_words

import fastkernels
from fastkernels.warming import RUNS

# These only hand out or set parameters. The online filter has a study of its own.
NOT_SURVEYED = {
    *("get_params", "set_params", "get_metadata_routing", "components"),
    *("get_stationary_distribution", "online_filter"),
    *("sparsify", "densify", "order_states"),
}
# No peer has these, so there is nothing to time them against.
WITHOUT_A_PEER = {
    *("adapt", "annotate", "condition", "icl", "partial_fit", "pseudo_residuals", "sample_paths"),
    "summary",
}
TINY = Case("GaussianMixture", "score_samples", 50, 2, 2, "diag")


@pytest.mark.parametrize("estimator", METHODS)
def test_the_survey_covers_every_method_that_has_a_peer(estimator):
    cls = getattr(fastkernels, estimator)
    public = {name for name in dir(cls) if name[0] != "_" and callable(getattr(cls, name))}
    public = {name for name in public if not name.endswith("_request")}
    surveyed = set(METHODS[estimator]) - {"iteration"}
    calibrated = {"predict_proba", "predict_log_proba"} if estimator == "RBFClassifier" else set()
    assert surveyed <= public
    assert public - surveyed <= NOT_SURVEYED | WITHOUT_A_PEER | calibrated


def test_a_seed_fixes_the_survey():
    assert survey(1, 0.1) == survey(1, 0.1) != survey(2, 0.1)


def test_the_survey_draws_awkward_data():
    cases = [case for seed in range(8) for case in survey(seed, 0.3)]
    leaving = [case.leaving for case in cases if case.leaving]
    assert min(leaving) < 3e-5 and max(leaving) > 0.3
    assert min(c.contrast for c in cases) < 0.1 and max(c.contrast for c in cases) > 3
    assert {case.topology for case in cases} == {"", "left-right", "periodic"}
    assert min(c.rows for c in cases if c.sequences and c.method == "iteration") < 150
    assert any(case.missing for case in cases) and any(case.skewed for case in cases)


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
    assert list(failures("", rows)[0].frame.Library) == ["absent", "broken"]
    assert speedups(rows).speedup.isna().all()


def test_an_iteration_leaves_out_the_set_up(monkeypatch):
    def timed(local):
        return 100 + 7 * local.call.iterations, np.zeros(1)

    monkeypatch.setattr(ours, "gmm", lambda case: case)
    monkeypatch.setattr(Local, "_timed", timed)
    case = replace(TINY, method="iteration", iterations=4)
    (row,) = race.race([case], Settings(), budget=1, rounds=1, only=["fastkernels"])
    assert row["seconds"] == 7


def raced(*rows):
    frame = pd.DataFrame(rows, columns=["cell", "solver", "seconds", "status"])
    return speedups(frame.assign(variant=""))


def test_the_fastest_right_peer_sets_the_ratio_and_no_cell_is_excused():
    cells = raced(
        ("a", "fastkernels", 1.0, "ok"),
        ("a", "slow", 9.0, "ok"),
        ("a", "fast", 2.0, "ok"),
        ("a", "wrong", math.nan, "answer differs"),
        ("b", "fastkernels", 1.0, "ok"),
        ("b", "slow", 3.5, "ok"),
    )
    assert list(zip(cells.peer, cells.speedup, strict=True)) == [("fast", 2), ("slow", 3.5)]
    target = worst_cell("Lowest", cells, 3)
    assert (target.claim, target.measured, target.verdict) == ("Lowest", 2, "MISSED")


def test_a_peer_that_cannot_be_timed_does_not_raise_the_ratio():
    others = {
        "a": race.TOO_NOISY,
        "b": "crashed with exit code -9",
        "c": "timed out after 6 s",
        "d iteration 5": "timed out after 6 s",
        "e": "timed out after 60 s",
        "f": race.WORSE_FIT,
        "g fit 1": "answer differs from that of fastkernels",
    }
    cells = raced(
        *((cell, "fastkernels", 1.0, "ok") for cell in others),
        *((cell, "slow", 9.0, "ok") for cell in others),
        *((cell, "other", math.nan, status) for cell, status in others.items()),
    )
    np.testing.assert_array_equal(cells.speedup, [np.nan, np.nan, 6, 2, 9, np.nan, np.nan])
    assert "4 of 7" in worst_cell("Lowest", cells, 3).claim


@pytest.mark.parametrize(
    ("short", "status"), [(200, race.TOO_NOISY), (99, race.TOO_NOISY), (50, "ok")]
)
def test_a_difference_that_is_lost_in_noise_is_no_time(monkeypatch, short, status):
    def timed(local):
        return short if local.call.iterations == 1 else 100, np.zeros(1)

    monkeypatch.setattr(ours, "gmm", lambda case: case)
    monkeypatch.setattr(Local, "_timed", timed)
    case = replace(TINY, method="iteration")
    (row,) = race.race([case], Settings(), budget=1, rounds=1, only=["fastkernels"])
    assert row["status"] == status and math.isnan(row["seconds"]) == (status != "ok")
    assert math.isnan(Timing([-1, 2, 3]).row()["fastest"])


@pytest.mark.parametrize(
    ("gain", "iterations", "status"), [(1, 2, "ok"), (0.16, 6, "ok"), (0, 32, race.WORSE_FIT)]
)
def test_our_fit_is_timed_until_it_is_as_good_as_the_peers(monkeypatch, gain, iterations, status):
    case = replace(TINY, method="fit")
    single = single_component_score(case)
    monkeypatch.setattr(ours, "gmm", lambda case: lambda: single + gain * case.iterations)
    monkeypatch.setattr(scikit_learn, "gmm", lambda case: lambda: single + 1)
    rows = pd.DataFrame(race.race([case], Settings(), budget=0.001, rounds=1))
    assert list(rows.iterations) == [iterations, 2] and list(rows.status) == ["ok", status]
    assert any("worse fit" in loss for loss in losses(rows, "cases")) == (status != "ok")


def test_labels_are_put_in_words():
    case = Case(
        "GaussianHMM", "refine", 6000, 13, 5, "diag", sequences=3, leaving=1e-3, missing=0.1
    )
    assert in_words(case.label) == (
        "GaussianHMM fit from a given start: 3 sequences of 2,000 steps, 13 columns, 5 states, "
        "diagonal, a switch every 1,000 steps, 10% missing"
    )
    assert not any(re.search(r"\dx\d|=", in_words(case.label)) for case in survey(0, 0.3))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("peer", ["dynamax", "gmmx", "pomegranate"])
def test_heavy_peers_agree_with_the_light_ones(peer, monkeypatch):
    if not importlib.util.find_spec(peer):
        pytest.skip(f"{peer} comes with the peers extra")
    small = [case for case in gmm_grid() if case.rows < 1000 and case.dtype == "float32"]
    cases = small[:4] + hmm_grid("quick")[2:6] + hmm_grid("quick")[7:]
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
    assert capsys.readouterr().out.count("is ready") == len(RUNS)
