"""Whatever a user passes or assigns, each method gives the right answer or names the cause."""

import copy
import re
from functools import cache

import dask
import dask.array as da
import dask.bag
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import fastkernels as fk
from fastkernels.distributions import Normal, Poisson

pytestmark = pytest.mark.filterwarnings("ignore")

RNG = np.random.default_rng(0)
Y = np.arange(120) // 10 % 3
# Whole numbers suit every model, and every dtype holds them exactly.
TABLE = pd.DataFrame(RNG.poisson(3 + 4 * Y[:, None], (120, 3)), columns=list("abc"), dtype=float)
SEED = {"random_state": 0}
MODELS = {
    "GaussianMixture": fk.GaussianMixture(2, **SEED),
    "tied GaussianMixture": fk.GaussianMixture(3, covariance_type="tied", **SEED),
    "Mixture": fk.Mixture(2, Poisson(), **SEED),
    "GMMClassifier": fk.GMMClassifier(2, covariance_type="diag", **SEED),
    "RBFClassifier": fk.RBFClassifier(6, covariance_type="full", **SEED),
    "RBFRegressor": fk.RBFRegressor(6, **SEED),
    "MLPClassifier": fk.MLPClassifier((4,), max_iter=3, **SEED),
    "MLPRegressor": fk.MLPRegressor(hidden_layer_sizes=(4,), max_iter=3, **SEED),
    "Perceptron": fk.Perceptron(**SEED),
    "CategoricalHMM": fk.CategoricalHMM(2, **SEED),
    "GaussianHMM": fk.GaussianHMM(2, "full", **SEED),
    "GMMHMM": fk.GMMHMM(2, 2, **SEED),
    "PoissonHMM": fk.PoissonHMM(2, **SEED),
    "HMM": fk.HMM(2, Normal("diag"), **SEED),
    "HMMClassifier": fk.HMMClassifier(fk.GaussianHMM(2, **SEED)),
}
METHODS = (
    "predict", "predict_proba", "predict_log_proba", "decision_function", "score", "score_samples",
    "score_sequences", "class_log_likelihoods", "log_likelihoods", "basis", "impute", "aic", "bic",
    "decode", "filter", "forecast", "forecast_observations", "online_filter", "fit", "fit_predict",
    "partial_fit",
)  # fmt: skip
TRAINING = ("fit", "fit_predict")
every_method = pytest.mark.parametrize(
    ("name", "method"),
    [(n, m) for n, model in MODELS.items() for m in METHODS if hasattr(model, m)],
)
few_examples = settings(max_examples=8)


@pytest.fixture(autouse=True)
def local_scheduler():
    with dask.config.set(scheduler="synchronous"):
        yield


def table(name):
    return TABLE[["a"]] if name == "CategoricalHMM" else TABLE


@cache
def fitted(name):
    return call(clone(MODELS[name]), "fit", table(name), answer=False)


def call(model, method, X, answer=True):
    """One method's result as plain arrays."""
    name, y = type(model).__name__, [Y]
    if name == "HMMClassifier":
        X, y = [X, X], [["one", "other"]]
    takes_y = method in ("fit", "partial_fit", "score") and (
        ("Mixture" not in name and "HMM" not in name) or name == "HMMClassifier"
    )
    if method == "online_filter":
        return [model.online_filter().update(X)]
    model = copy.deepcopy(model) if "fit" in method else model
    result = getattr(model, method)(X, *y * takes_y)
    if not answer:
        return result
    if result is model:
        return call(model, "predict", table(name).to_numpy())
    parts = dask.compute(*(result if isinstance(result, tuple) else [result]))
    return [np.squeeze(part) for part in parts]


def assert_same(found, expected):
    for ours, right in zip(found, expected, strict=True):
        if np.asarray(right).dtype.kind == "f":
            assert_allclose(np.squeeze(ours), np.squeeze(right), rtol=2e-3, atol=2e-3)
        else:
            assert_array_equal(ours, right)


def on_route(route, frame, name):
    """The same values, masks and names, as far as the route can carry them."""
    X = frame if isinstance(frame, np.ndarray) else frame.to_numpy()
    if route == "dask":
        is_hmm = "HMM" in name
        return dask.bag.from_sequence([frame], 1) if is_hmm else da.from_array(X, 50, asarray=False)
    if route == "rows":
        return list(X) if isinstance(X, np.ma.MaskedArray) else X.tolist()
    return {"array": X, "fortran": X.copy(order="F"), "frame": frame}[route]


ROUTES = st.sampled_from(["array", "fortran", "frame", "rows", "dask"])


def takes(route, name, method):
    is_local = name.startswith(("MLP", "Perceptron", "HMMClassifier")) or method == "online_filter"
    return route != "dask" or not is_local


@every_method
@few_examples
@given(route=ROUTES, width=st.sampled_from([2, 4, 40]))
def test_wrong_widths(name, method, route, width):
    if method not in TRAINING and takes(route, name, method):
        X = on_route(route, pd.DataFrame(np.ones((120, width))), name)
        with pytest.raises(ValueError, match="features"):
            call(fitted(name), method, X)


@every_method
def test_other_names(name, method):
    if method in TRAINING:
        return
    X = table(name)
    is_by_name = "HMM" in name or name == "Mixture"
    for frame in [X.rename(columns={"a": "z"}), X.iloc[:, ::-1]][: X.shape[1]]:
        routes = [frame, pl.from_pandas(frame)]
        if takes("dask", name, method):
            routes.append(
                on_route("dask", frame, name) if "HMM" in name else dd.from_pandas(frame, 2)
            )
        for given_ in routes:
            if is_by_name and "a" in frame:
                assert_same(call(fitted(name), method, given_), call(fitted(name), method, X))
                continue
            with pytest.raises(ValueError, match=r"feature names|no column 'a'"):
                call(fitted(name), method, given_)


@every_method
@few_examples
@given(route=ROUTES, row=st.integers(0, 119), dtype=st.sampled_from(["f8", "i4"]))
def test_a_masked_value_is_nan(name, method, route, row, dtype):
    if not takes(route, name, method):
        return
    X = table(name).to_numpy().copy()
    X[row, 0] = -9999
    masked = on_route(route, np.ma.masked_equal(X.astype(dtype), -9999), name)
    X[row, 0] = np.nan
    if name.startswith(("RBF", "MLP", "Perceptron")):
        with pytest.raises(ValueError, match="NaN"):
            call(fitted(name), method, masked)
    else:
        assert_same(call(fitted(name), method, masked), call(fitted(name), method, X))


@every_method
@few_examples
@given(route=ROUTES, dtype=st.sampled_from(["f2", "f4", ">f8", "i1", "u8", "longdouble"]))
def test_any_numeric_dtype(name, method, route, dtype):
    if takes(route, name, method) and (dtype != "f4" or "fit" not in method):
        X = table(name).to_numpy()
        found = call(fitted(name), method, on_route(route, X.astype(dtype), name))
        assert_same(found, call(fitted(name), method, X))


@every_method
@pytest.mark.parametrize("column", [pd.date_range("2020", periods=120), "text", 1j], ids=range(3))
def test_a_column_that_is_not_numbers(name, method, column):
    if (name, method) == ("CategoricalHMM", "fit"):  # to which anything is a label
        return
    with pytest.raises(ValueError, match=r"[Cc]olumn 'a'|Complex"):
        call(fitted(name), method, table(name).assign(a=column))


EDITS = {
    "shorter": lambda a: a[:-1],
    "narrower": lambda a: a[..., :-1],
    "longer": lambda a: np.concatenate([a, a]),
    "wider": lambda a: np.concatenate([a, a], axis=-1),
    "deeper": lambda a: np.stack([a, a]),
    "scalar": lambda a: a.flat[0],
    "nan": lambda a: np.where(np.arange(a.size).reshape(a.shape) == a.size - 1, np.nan, a),
    "none": lambda a: None,
    "list": lambda a: a.tolist(),
    "fortran": np.asfortranarray,
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("edit", EDITS)
def test_edited_attributes(name, edit):
    """An edit that makes no sense is refused by every method that it could mislead."""
    original = fitted(name)
    methods = [m for m in METHODS if hasattr(original, m) and "fit" not in m]
    for attribute, value in vars(original).items():
        is_array = isinstance(value, np.ndarray) and value.size and attribute.endswith("_")
        if not is_array or attribute == "feature_names_in_":
            continue
        if (attribute, edit) == ("classes_", "nan"):  # a label like any other
            continue
        for method in methods:
            model, expected = copy.deepcopy(original), call(original, method, table(name))
            try:
                setattr(model, attribute, EDITS[edit](value))
                found = call(model, method, table(name))
            except ValueError as error:
                assert edit not in ("list", "fortran")
                assert re.search("_|features|[Ww]eights|Intercepts", str(error)), (
                    attribute,
                    method,
                )
            except Exception as error:
                pytest.fail(f"{attribute}, {method}: {error!r}")
            else:
                assert_same(found, expected)


@pytest.mark.parametrize("name", ["GaussianMixture", "GMMClassifier", "RBFRegressor", "Mixture"])
@pytest.mark.parametrize(
    "change",
    [lambda x: x[:, :2], lambda x: np.hstack([x, x]), lambda x: x[1:], lambda x: x.astype(str)],
)
def test_dask_chunks_that_are_not_as_declared(name, change):
    X = da.from_array(TABLE.to_numpy(), (50, 3)).map_blocks(change, meta=np.empty((0, 3)))
    for method in ("fit", "predict", "score"):
        with pytest.raises(ValueError, match="A chunk of X"):
            call(fitted(name), method, X)


@pytest.mark.parametrize("name", ["GMMClassifier", "RBFClassifier", "RBFRegressor"])
def test_dask_frames_series_and_unknown_sizes(name):
    frame = dd.from_pandas(TABLE.assign(y=Y, w=1.0), 3)
    rows = da.from_array(np.column_stack([TABLE, Y]), (50, 4))
    rows = rows[rows[:, 0] > -1]
    expected = fitted(name).score(TABLE, Y)
    for X, y, weights in (frame[list("abc")], frame.y, frame.w), (rows[:, :3], rows[:, 3], None):
        model = clone(MODELS[name]).fit(X, y, sample_weight=weights)
        assert model.score(X, y) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("name", ["GMMClassifier", "RBFRegressor", "MLPClassifier"])
def test_polars_and_masks_beside_the_rows(name):
    model = clone(MODELS[name]).fit(pl.from_pandas(TABLE), pl.Series(Y))
    assert_allclose(model.predict(TABLE), fitted(name).predict(TABLE))
    with pytest.raises(ValueError, match="NaN"):
        model.fit(TABLE, np.ma.masked_equal(Y, 2))
    with pytest.raises(ValueError, match="NaN"):
        model.fit(TABLE, Y, sample_weight=np.ma.masked_equal(Y + 1.0, 2))


@pytest.mark.parametrize("cls", [fk.GaussianMixture, fk.GaussianHMM])
def test_rows_that_are_still_to_come_are_named(cls):
    frame = pd.DataFrame({"a": [1.0, 2, 3], "b": [0, 0, 1]})
    with pytest.raises(ValueError, match=r"LazyFrame.*collect"):
        cls().fit(pl.from_pandas(frame).lazy())
    for lazy in frame.groupby("b"), iter(frame.to_numpy()):
        with pytest.raises(ValueError, match="in a list"):
            cls().fit(lazy)


@pytest.mark.parametrize("cls", [fk.GaussianMixture, fk.GaussianHMM])
def test_the_na_of_pandas_is_nan_among_objects_too(cls):
    frame = pd.DataFrame({"a": [1, None, 3, 7], "b": [0.5, 2, None, 1]}).convert_dtypes()
    expected = cls().fit(frame.astype(float)).means_
    for X in frame.astype(object), frame.to_numpy(object):
        assert_allclose(cls().fit(X).means_, expected)
    flags = pd.Series([True, None, False, True], dtype="boolean")
    assert_allclose(fk.CategoricalHMM().fit(flags).emissionprob_, [[1 / 3, 2 / 3]])
