"""`Normal` with lags and covariates."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import fastkernels
from fastkernels import HMM, Mixture
from fastkernels.distributions import Normal
from fastkernels.hmm import Logistic

STICKY = np.array([[0.95, 0.05], [0.1, 0.9]])


def switching(coefficients, covariates=None, **options):
    normal = Normal(
        "diag", 1, covariates, means=[[0.0], [1.0]], coefficients=coefficients,
        covariances=[[1.0], [0.25]],
    )  # fmt: skip
    model = HMM(2, normal, **options)
    model.startprob_, model.transmat_ = np.array([0.5, 0.5]), STICKY
    return model


@pytest.mark.parametrize("offset", [0, 1e8])
def test_one_component_is_weighted_least_squares(offset):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(300, 3)), rng.exponential(size=300)
    y = x @ rng.normal(size=(3, 2)) + rng.normal(size=(300, 2))
    model = Mixture(1, Normal(covariates=[2, 3, 4]))
    fitted = model.fit(np.hstack([y, x + offset]), sample_weight=weights).emissions_
    design, roots = np.column_stack([x, np.ones(300)]), weights[:, None] ** 0.5
    solution = np.linalg.lstsq(roots * design, roots * y)[0]
    residuals = roots * (y - design @ solution)
    assert_allclose(fitted.coefficients[0], solution[:3].T, rtol=1e-6)
    assert_allclose(fitted.covariances[0], residuals.T @ residuals / weights.sum(), rtol=1e-6)


def test_densities_marginalise_missing_responses_and_fits_maximise_them():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(200, 1))
    X = np.hstack([x * [1, -2, 3] + rng.normal(size=(200, 3)) @ rng.normal(size=(3, 3)), x])
    X[:, :3][rng.random((200, 3)) < 0.25] = np.nan
    model = Mixture(1, Normal(covariates=[3]), tol=1e-13).fit(X)
    normal, expected = model.emissions_, np.zeros(200)
    for t, row in enumerate(X):
        if (seen := ~np.isnan(row[:3])).any():
            mean = normal.means[0] + normal.coefficients[0] @ row[3:]
            covariance = normal.covariances[0][np.ix_(seen, seen)]
            expected[t] = multivariate_normal(mean[seen], covariance).logpdf(row[:3][seen])
    assert_allclose(model.score_samples(X), expected, atol=1e-9)
    for values in (normal.means, normal.coefficients, normal.covariances):
        for factor in (0.99, 1.01):
            values *= factor
            assert model.score(X) < expected.mean()
            values /= factor


def test_a_switching_autoregression_is_recovered(tmp_path):
    truth = switching([[[0.8, 1.0]], [[-0.3, -1.0]]], ["x"])
    x = pd.DataFrame({"x": np.random.default_rng(0).normal(size=4000)})
    frame = truth.sample(4000, 0, covariates=x)[0].rename(columns={0: "y"})
    model = HMM(2, {"y": Normal(lags=1, covariates=["x"])}, random_state=0).fit(frame)
    fitted = model.emissions_["y"]
    order = fitted.means[:, 0].argsort()
    assert_allclose(fitted.coefficients[order], truth.emissions.coefficients, atol=0.06)
    assert_allclose(fitted.covariances[order].ravel(), [1, 0.25], rtol=0.1)
    assert_allclose(model.transmat_[np.ix_(order, order)], STICKY, atol=0.03)
    fastkernels.save(model, tmp_path / "model.npz")
    assert fastkernels.load(tmp_path / "model.npz").score(frame) == model.score(frame)
    online = model.online_filter()
    beliefs = [online.update(row) for row in frame[:20].to_dict("records")]
    assert_allclose(beliefs, model.filter(frame[:20]))


def test_the_first_rows_of_each_sequence_are_conditioned_on():
    model = switching([[[0.8]], [[-0.3]]])
    X = model.sample(40, 0)[0]
    assert model.score(X[:1]) == pytest.approx(0)
    assert model.score(X, [15, 25]) == pytest.approx(model.score(X[:15]) + model.score(X[15:]))


def test_likelihood_equals_statsmodels():
    from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

    model = switching([[[0.8]], [[-0.3]]])
    model.startprob_ = model.get_stationary_distribution()
    y = model.sample(300, 0)[0].ravel()
    peer = MarkovRegression(y[1:], 2, exog=y[:-1], switching_variance=True)
    assert model.score(y) == pytest.approx(peer.loglike([0.95, 0.1, 0, 1, 0.8, -0.3, 1, 0.25]))


@pytest.mark.parametrize("kind", ["diag", "tied"])
def test_the_compiled_loop_takes_the_same_steps(kind):
    X = switching([[[0.8]], [[-0.3]]]).sample(500, 0)[0]
    fits = [
        HMM(2, Normal(kind, 2), n_iter=8, tol=-np.inf, random_state=0, implementation=way).fit(X)
        for way in ("scaling", "log")
    ]
    assert_allclose(fits[0].history_, fits[1].history_)
    assert np.diff(fits[0].history_).min() > 0


@pytest.mark.parametrize("seed", range(5))
def test_crossing_lines_are_found(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=400)
    frame = pd.DataFrame({"x": x, "y": x * rng.choice([-2, 2], 400) + 0.3 * rng.normal(size=400)})
    model = Mixture(2, Normal(covariates=["x"]), random_state=seed).fit(frame)
    assert_allclose(model.emissions_.coefficients.ravel(), [-2, 2], atol=0.1)


def test_collinear_covariates_and_a_close_fit():
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    frame = pd.DataFrame({"x": x, "twice": 2 * x, "one": 1.0, "y": x + 1e-7 * rng.normal(size=500)})
    model = Mixture(1, Normal(covariates=["x", "twice", "one"])).fit(frame)
    assert model.emissions_.covariances.item() == pytest.approx(1e-14, rel=0.2)


def test_a_frozen_intercept_gives_a_line_through_it():
    rng = np.random.default_rng(0)
    x = rng.normal(5, size=100)
    y = 1 + 2 * x + rng.normal(size=100)
    model = Mixture(1, Normal(covariates=[1], means=[[0.0]]), frozen={"means": True})
    fitted = model.fit(np.column_stack([y, x])).emissions_
    assert (fitted.means.item(), fitted.coefficients.item()) == pytest.approx((0, x @ y / (x @ x)))


@pytest.mark.parametrize("transitions", [None, Logistic(["x"])])
def test_forecasts_equal_the_mean_over_all_paths(transitions):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(120, 3)), columns=["y", "x", "z"])
    frame["y"] += np.arange(120) // 15 % 2 * 3
    emissions = {"z": Normal(), "y": Normal(lags=2, covariates=["x"])}
    model = HMM(2, emissions, transitions, random_state=0).fit(frame)
    future, normal = pd.DataFrame({"x": [0.3, -1, 2]}), model.emissions_["y"]
    expected = np.zeros(3)
    for path in itertools.product(range(2), repeat=3):
        known = [-1] * 120 + list(path)
        score = model.score(pd.concat([frame, future]), states=known) - model.score(frame)
        series = frame["y"].tolist()
        for state, x in zip(path, future["x"], strict=True):
            regressors = [series[-1], series[-2], x]
            series.append(normal.means[state, 0] + normal.coefficients[state, 0] @ regressors)
        expected += np.exp(score) * np.array(series[-3:])
    assert_allclose(model.forecast_observations(frame, 3, covariates=future)[:, 1], expected)
    both = model.forecast_observations([frame[:50], frame], 3, covariates=future)
    assert_allclose(both[1, :, 1], expected)


def test_a_line_through_a_chance_handful_loses_and_a_brief_real_regime_wins():
    n_thin = 0
    for rng in map(np.random.default_rng, range(10)):
        x, noise = rng.normal(size=(2, 200))
        frame = pd.DataFrame({"x": x, "y": 1.2 * rng.integers(-1, 2, 200) * x + noise})
        lines = Mixture(3, {"y": Normal(covariates=["x"])}, random_state=0).fit(frame)
        n_thin += lines.emissions_["y"].covariances.min() < 0.02
    assert n_thin <= 1

    is_pegged = abs(np.arange(200) - 100) < 8
    frame["y"] = np.where(is_pegged, 1 - x + 0.05 * noise, x + noise)
    model = HMM(2, {"y": Normal(covariates=["x"])}, random_state=0).fit(frame)
    assert (model.order_states("variance").predict(frame) == is_pegged).sum() <= 2
