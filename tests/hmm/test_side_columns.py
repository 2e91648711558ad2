"""Ids, known states, weights and future covariates, in each way that users spell them."""

import dask
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastkernels
from fastkernels import HMM, CategoricalHMM, GaussianHMM
from fastkernels.distributions import Gamma, Normal
from fastkernels.hmm import Logistic


@pytest.fixture(scope="module")
def frame():
    rng, state = np.random.default_rng(0), np.arange(360) // 30 % 2
    ids = np.tile([7, 3, 5], 120)
    columns = {"id": ids, "visit": np.arange(360) // 180, "y": rng.normal(3 * state)}
    columns |= {"z": rng.normal(size=360), "word": np.where(columns["y"] > 1, "up", "down")}
    columns |= {"known": np.where(rng.random(360) < 0.2, state, np.nan), "weight": ids - 3.0}
    return pd.DataFrame(columns, index=np.arange(360)[::-1])


@pytest.fixture(scope="module")
def driven(frame):
    return HMM(2, {"y": Normal()}, Logistic(["z"]), random_state=0).fit(frame, groups="id")


def test_a_column_of_ids_is_never_observed(frame):
    named = GaussianHMM(2, random_state=0).fit(frame[["id", "y"]], groups="id")
    model = GaussianHMM(2, random_state=0).fit(frame[["id", "y"]], groups=frame["id"])
    assert_array_equal(model.means_, named.means_)
    assert len(model.score_sequences(frame)) == 3


def test_several_columns_make_an_id_and_may_be_covariates(frame, tmp_path):
    model = HMM(2, Normal(covariates=["visit"]), random_state=0)
    model.fit(frame[["id", "visit", "y"]], groups=["id", "visit"])
    pieces = [piece for _, piece in frame.groupby(["id", "visit"], sort=False)]
    fastkernels.save(model, tmp_path / "model.npz")
    loaded = fastkernels.load(tmp_path / "model.npz")
    assert_allclose(loaded.score_sequences(frame), model.score_sequences(pieces))
    with pytest.raises(ValueError, match=r"no entry for the id \(3, 0\)"):
        model.fit(frame[["id", "visit", "y"]], groups=["id", "visit"], sample_weight={(7, 0): 1})


@pytest.mark.parametrize(("make", "column"), [(GaussianHMM, "y"), (CategoricalHMM, "word")])
def test_states_and_weights_may_be_columns(frame, make, column):
    given = {"groups": frame["id"].tolist(), "states": frame["known"], "sample_weight": [4, 0, 2]}
    expected = make(2, random_state=0).fit(frame[[column]], **given)
    table, names = frame[["known", column, "weight", "id"]], {"states": "known"}
    names["sample_weight"] = "weight"
    for X in (table, table.to_dict("list"), pl.DataFrame(table.to_dict("list"))):
        model = make(2, random_state=0).fit(X, groups="id", **names)
        assert_allclose(model.transmat_, expected.transmat_)
    pieces = [piece.drop(columns="id") for _, piece in table.groupby("id", sort=False)]
    assert_allclose(make(2, random_state=0).fit(pieces, **names).transmat_, expected.transmat_)
    states = model.annotate(frame, states="known")["state"]
    assert (states == frame["known"]).sum() == frame["known"].count()
    with pytest.raises(ValueError, match="not a column's name"):
        model.fit([dask.delayed(piece) for piece in pieces], **names)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lengths": "id"}, "as groups="),
        ({"lengths": np.full(360, 2)}, "as groups="),
        ({"groups": ["id", "day"]}, "must name columns"),
        ({"states": "state"}, "states is 'state', but X has no such column"),
        ({"states": "word"}, "Map each name to a number"),
        ({"groups": "id", "sample_weight": "visit"}, "changes within one, in row 180"),
    ],
)
def test_mistakes_are_named(frame, options, message):
    with pytest.raises(ValueError, match=message):
        HMM(2, {"y": Normal()}).fit(frame, **options)


def test_an_empty_column_is_named(frame):
    with pytest.raises(ValueError, match="'z' of X is all NaN"):
        HMM(2, {"y": Normal(), "z": Gamma()}).fit(frame.assign(z=np.nan))


def test_dates_as_ids_find_their_weights(frame):
    table = frame.assign(day=pd.to_datetime(frame["id"], unit="D").astype("M8[ns]"))
    model, by_day = HMM(2, {"y": Normal()}, random_state=0), table.groupby("day")["weight"].first()
    expected = model.fit(table, groups="id", sample_weight="weight").transmat_
    assert_allclose(model.fit(table, groups="day", sample_weight=by_day).transmat_, expected)


def test_a_series_keeps_its_name(frame):
    for model in GaussianHMM(2, random_state=0), HMM(2, Gamma(), random_state=0):
        model.fit(frame["y"].abs()).order_states(by="y")
        assert set(model.summary()["column"]) == {"y", ""}
        table = frame.assign(y=frame["y"].abs())
        assert model.score(table, groups="id") == model.score(table["y"], groups=table["id"])
    model = GaussianHMM(2, random_state=0).fit(frame[["y"]])
    assert model.score(frame["y"]) == model.score(frame)


def test_future_covariates_are_matched_by_id(frame, driven):
    future = pd.DataFrame({"id": [5, 9, 7, 3] * 2, "z": np.arange(8.0)})
    pieces = frame.groupby("id", sort=False)
    expected = [driven.forecast(p, 2, covariates=future[future["id"] == i]) for i, p in pieces]
    for table in (future, future.to_dict("list"), pl.DataFrame(future.to_dict("list"))):
        assert_allclose(driven.forecast(frame, 2, covariates=table), expected)
    with pytest.raises(ValueError, match=r"1 row\(s\) for the id 3"):
        driven.forecast(frame, 2, covariates=future[:-1])


def test_future_covariates_may_be_constants_or_bare_arrays(frame, driven):
    expected = driven.forecast(frame, 2, covariates={"z": [1.5, 1.5]})
    for covariates in ({"z": 1.5}, [1.5, 1.5], np.full((2, 1), 1.5)):
        assert_allclose(driven.forecast(frame, 2, covariates=covariates), expected)
    assert driven.transition_matrices({"z": 0}).shape == (1, 2, 2)
