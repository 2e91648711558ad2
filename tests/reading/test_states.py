"""`annotate`, `order_states` and `pseudo_residuals`."""

import copy

import dask.bag
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from fastkernels import (
    GMMHMM,
    HMM,
    CategoricalHMM,
    GaussianHMM,
    GaussianMixture,
    Mixture,
    PoissonHMM,
)
from fastkernels.distributions import (
    Categorical,
    Gamma,
    NegativeBinomial,
    Normal,
    Poisson,
    StudentT,
    VonMises,
)
from fastkernels.hmm import Durations, Logistic

N = 900
rng = np.random.default_rng(0)
STATES = rng.integers(3, size=N // 15).repeat(15)
FRAME = pd.DataFrame(
    {
        "y": rng.normal(3 * STATES, 1 + STATES / 3),
        "w": rng.normal(-2 * STATES),
        "n": rng.poisson(2 + 6 * STATES),
        "size": rng.gamma(3, 1 + 2 * STATES) * (rng.random(N) > 0.1),
        "angle": rng.vonmises(STATES - 1, 2),
        "word": np.array(["a", "b", "c", "d"])[STATES + rng.integers(2, size=N)],
        "z": rng.normal(size=N),
    }
)
MIXED = {"y": StudentT(), "n": NegativeBinomial(), "size": Gamma(), "angle": VonMises()}
QUICK = {"n_init": 1, "tol": 0.5, "random_state": 0}
MODELS = {
    "gaussian": (GaussianHMM(3, "full", **QUICK), ["y", "w"]),
    "tied": (GaussianHMM(3, "tied", **QUICK), ["y", "w", "z"]),
    "gmm": (GMMHMM(3, 2, covariance_type="tied", **QUICK), ["y", "w"]),
    "poisson": (PoissonHMM(3, **QUICK), ["n"]),
    "symbols": (CategoricalHMM(3, **QUICK), ["word"]),
    "mixed": (HMM(3, MIXED | {"word": Categorical()}, **QUICK), [*MIXED, "word"]),
    "regression": (HMM(3, Normal(lags=1, covariates=["z"]), **QUICK), ["y", "z"]),
    "logistic": (HMM(3, {"n": Poisson()}, Logistic(["z"]), **QUICK), ["n", "z"]),
    "durations": (HMM(3, Normal(), Durations(), **QUICK), ["y"]),
    "mixture": (GaussianMixture(3, **QUICK), ["y", "w"]),
    "tied mixture": (GaussianMixture(3, covariance_type="tied", **QUICK), ["y", "w", "z"]),
    "mixed mixture": (Mixture(3, MIXED, **QUICK), list(MIXED)),
}


@pytest.fixture(scope="module", params=MODELS)
def fitted(request):
    model, columns = MODELS[request.param]
    return model.fit(FRAME[columns]), FRAME[columns]


def test_renumbering_changes_no_likelihood(fitted):
    model, X = fitted
    twin = copy.deepcopy(model)
    assert twin.order_states([2, 0, 1]) is twin
    assert_allclose(twin.score(X), model.score(X), rtol=1e-12)
    assert_allclose(twin.predict_proba(X), model.predict_proba(X)[:, [2, 0, 1]], atol=1e-10)
    assert twin.bic(X) == pytest.approx(model.bic(X))


def test_residuals_are_standard_normal_under_the_true_model(fitted):
    model, X = fitted
    takes_z = "z" in repr(model)
    given = {"covariates": pd.DataFrame({"z": np.random.default_rng(1).normal(size=5000)})}
    drawn = model.sample(5000, **given if takes_z else {})[0]
    drawn = drawn if isinstance(drawn, pd.DataFrame) else pd.DataFrame(drawn, columns=X.columns)
    residuals = model.pseudo_residuals(drawn, random_state=1)
    assert residuals.columns.tolist() == [name for name in X if name != "z" or not takes_z]
    for _, column in residuals.dropna().items():
        assert stats.kstest(column, "norm").pvalue > 1e-3
        assert not hasattr(model, "filter") or abs(column.autocorr()) < 0.05


def test_residuals_show_a_wrong_model():
    residuals = PoissonHMM(1).fit(FRAME[["n"]]).pseudo_residuals(FRAME)["n"]
    assert stats.kstest(residuals, "norm").pvalue < 1e-10
    assert residuals.autocorr() > 0.5


def test_residuals_keep_gaps_and_stay_finite():
    model = GaussianHMM(1).fit(np.array([-1.0, 1.0]))
    residuals = model.pseudo_residuals(np.array([0.5, np.nan, 1e3]))
    assert_allclose(residuals, [[0.5], [np.nan], [8.21]], atol=0.01)


@pytest.mark.parametrize(
    ("by", "key"),
    [
        (None, lambda model: model.means_[:, 0]),
        ("w", lambda model: model.means_[:, 1]),
        (1, lambda model: model.means_[:, 1]),
        ("covariances_", lambda model: model.covariances_[:, 0, 0]),
        ("variance", lambda model: model.covariances_[:, 0, 0]),
        ("weights", lambda model: model.weights_),
    ],
)
def test_states_are_sorted_by_a_column_or_a_parameter(by, key):
    model = GaussianMixture(3, **QUICK).fit(FRAME[["y", "w"]])
    assert np.all(np.diff(key(model.order_states(-key(model)))) < 0)
    assert np.all(np.diff(key(model.order_states(by))) > 0)


def test_an_autoregression_is_sorted_by_its_level_and_not_its_intercept():
    lines = Normal(lags=1, means=[[1], [2]], coefficients=[[[0.9]], [[0]]], covariances=[[[1]]] * 2)
    model = HMM(2, lines)
    model.startprob_, model.transmat_ = [0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]]
    assert model.order_states().emissions_.means.tolist() == [[2], [1]]


@pytest.mark.parametrize("by", ["height", [0, 0], [0.5], 7])
def test_an_unknown_order_is_refused(by):
    with pytest.raises(ValueError, match="by "):
        GaussianHMM(2, **QUICK).fit(FRAME[["y"]]).order_states(by)


def test_rows_of_interleaved_groups_go_back_to_their_places():
    frame = FRAME.assign(id=np.arange(N) // 300).set_axis([f"row {row}" for row in range(N)])
    mixed = frame.iloc[np.arange(N).reshape(3, -1).T.ravel()]
    model = HMM(3, {"y": Normal()}, **QUICK).fit(frame, groups="id")
    table = model.annotate(mixed, groups="id")
    assert table.columns.tolist() == ["state", "p_0", "p_1", "p_2"]
    assert table.index.equals(mixed.index)
    assert_array_equal(table.state[frame.index], model.predict(frame, [300] * 3))
    assert_allclose(table.loc[frame.index].iloc[:, 1:], model.predict_proba(frame, [300] * 3))
    residuals = model.pseudo_residuals(mixed, groups="id").loc[frame.index]
    pd.testing.assert_frame_equal(residuals, model.pseudo_residuals(frame, [300] * 3))


def test_filtered_annotations_use_no_later_row():
    model = GaussianHMM(3, **QUICK).fit(X := FRAME[["y"]])
    whole, early = (model.annotate(rows, filtered=True) for rows in (X, X[:100]))
    pd.testing.assert_frame_equal(whole[:100], early)


def test_other_forms_of_data():
    model = GaussianHMM(3, **QUICK).fit(X := FRAME[["y"]])
    assert model.annotate([X[:2], X[7:8]]).index.tolist() == [(0, 0), (0, 1), (1, 7)]
    with pytest.raises(ValueError, match="Dask"):
        model.annotate(dask.bag.from_sequence([X]))
    table = GaussianMixture(2, outliers=True, **QUICK).fit(X).annotate(X[5:])
    assert table.columns.tolist() == ["component", "p_0", "p_1", "p_outlier"]
    assert table.index[0] == 5
