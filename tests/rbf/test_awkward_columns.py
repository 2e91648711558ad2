"""Default networks on skewed, irrelevant and dummy-coded columns, beside their plain baselines."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastkernels import RBFClassifier, RBFRegressor


def skewed_extras(rng):
    X = np.column_stack([rng.normal(size=(500, 5)), rng.lognormal(0, 2.5, (500, 2))])
    return X, np.sin(X[:, 0]) + X[:, 1] + rng.normal(0, 0.1, 500)


def many_extras(rng):
    X = rng.normal(size=(500, 25))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.1, 500)


def product(rng):
    X = np.column_stack([rng.normal(size=(500, 6)), rng.standard_t(2, 500)])
    return X, X[:, 0] * X[:, 1] + rng.normal(0, 0.1, 500)


def fill_values(rng):
    X, y = skewed_extras(rng)
    X[::100, 0] = -9999
    return X[:, :5], y


def linear_in_heavy_tails(rng):
    X = rng.lognormal(0, 2, (300, 4))
    return X, X @ [1, 0.5, 0.1, 0] + rng.normal(size=300)


def towns(rng):
    """A rate that is mostly near zero, a share that is mostly zero, and rare dummies."""
    rate, rooms = rng.lognormal(-1, 2, 500), rng.normal(6, 0.7, 500)
    zoned, kind = rng.uniform(0, 100, 500) * (rng.random(500) < 0.25), rng.geometric(0.5, 500)
    X = np.column_stack([rate, rooms, zoned, kind[:, None] == np.arange(2, 8)])
    return X, 3 * (rooms - 5) ** 2 - np.log1p(rate) + 2 * (kind == 2) + rng.normal(size=500)


def held_out(model, X, y):
    return cross_val_predict(model, X, y, cv=KFold(5, shuffle=True, random_state=0))


def r2(model, X, y):
    return 1 - np.mean((held_out(model, X, y) - y) ** 2) / y.var()


def standardised(kind):
    return make_pipeline(StandardScaler(), kind(standardize=False, random_state=0))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("table", "least"),
    [
        (skewed_extras, 0.94),
        (many_extras, 0.9),
        (product, 0.85),
        (fill_values, 0.94),
        (linear_in_heavy_tails, 0.99),
        (towns, 0.85),
        (lambda _: load_diabetes(return_X_y=True, scaled=False), 0.45),
    ],
)
def test_the_regressor_is_never_clearly_behind_its_baselines(table, least, seed):
    X, y = table(np.random.default_rng(seed))
    baseline = max(r2(model, X, y) for model in (LinearRegression(), standardised(RBFRegressor)))
    assert r2(RBFRegressor(random_state=seed), X, y) >= max(least, baseline - 0.03)


@pytest.mark.parametrize("table", [skewed_extras, product, load_wine, load_breast_cancer])
def test_the_classifier_is_never_clearly_behind_its_baselines(rng, table):
    X, y = table(return_X_y=True) if table.__name__.startswith("load") else table(rng)
    models = (
        RBFClassifier(random_state=0),
        LinearDiscriminantAnalysis(),
        standardised(RBFClassifier),
    )
    ours, *baselines = (np.mean(held_out(model, X, y > 0) == (y > 0)) for model in models)
    assert ours >= max(0.85, max(baselines) - 0.025)


@pytest.mark.parametrize("kind", ["spherical", "diag", "full"])
def test_columns_that_do_not_matter_are_shrunk(rng, kind):
    X, y = skewed_extras(rng)
    model = RBFRegressor(40, covariance_type=kind, random_state=0).fit(X, y)
    reach = X.std(axis=0) / model.scale_
    assert reach[2:5].max() < 0.5 * reach[:2].min()
    assert model.basis(X).shape == (500, 40)


def test_the_outputs_stay_tame_in_the_gaps_of_a_long_tail(rng):
    for _ in range(10):
        x = rng.lognormal(0, 3, 60)
        y = x**0.75 * rng.lognormal(0, 0.7, 60)
        model = RBFRegressor(random_state=0).fit(x[:, None], y)
        assert abs(model.predict(np.geomspace(x.min(), x.max(), 400)[:, None])).max() < 3 * y.max()


@pytest.mark.parametrize("n_rows", [1, 500])
def test_a_default_regressor_has_linear_functions_after_its_units(rng, n_rows):
    X, y = skewed_extras(rng)
    model = RBFRegressor(random_state=0).fit(X, np.column_stack([y, X[:, 0]]))
    rows = X[:n_rows]
    basis = model.basis(rows)
    assert_allclose(basis[:, len(model.centers_) :], (rows - model.offset_) / model.scale_)
    assert_allclose(model.predict(rows), basis @ model.coef_.T + model.intercept_, atol=1e-8)


def test_a_row_or_two_do_not_pull_a_small_regression_below_its_line(rng):
    shortfalls = []
    for _ in range(20):
        X = rng.lognormal(0, 3, (60, 1))
        y = X[:, 0] ** 0.75 * rng.lognormal(0, 0.7, 60)
        shortfalls.append(r2(LinearRegression(), X, y) - r2(RBFRegressor(random_state=0), X, y))
    assert np.mean(np.maximum(shortfalls, 0)) < 0.01


def test_the_line_is_least_squares_where_a_ridge_gains_little(rng):
    X = rng.normal(size=(200, 1)) + 0.3 * rng.normal(size=(200, 3))
    y = X[:, 0] + rng.normal(size=200)
    model = RBFRegressor(random_state=0).fit(X, y)
    assert_allclose(model.coef_[-3:] / model.scale_, LinearRegression().fit(X, y).coef_, 1e-6)


@pytest.mark.parametrize("kind", ["tied", "VVE", "EEI", "EII", "ppca", "factor"])
def test_units_take_every_covariance_type(kind):
    X, y = load_wine(return_X_y=True)
    model = RBFClassifier(9, covariance_type=kind, rank=2, random_state=0)
    assert np.mean(held_out(model, X, y) == y) > 0.93
