"""`condition`, conditional moments and `icl`."""

import dask.array
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastkernels import GaussianMixture, load, save

NAMES = list("abcd")


def table(n=500):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, 4)) @ rng.normal(size=(4, 4)) + 2 * rng.integers(3, size=(n, 1))


@pytest.fixture(
    scope="module", params=["full", "tied", "diag", "spherical", "VEE", "EII", "factor", "outliers"]
)
def model(request):
    kind, X = request.param, table()
    settings = {"outliers": True} if kind == "outliers" else {"covariance_type": kind, "rank": 1}
    X[:20] *= 3
    return GaussianMixture(3, n_init=1, tol=1e-2, random_state=0, **settings).fit(X)


def test_the_conditional_density_is_the_joint_over_the_marginal(model):
    X = table(20)
    X[:, 1], X[:, 3] = 0.5, 2.0
    marginal = model.score_samples([[np.nan, 0.5, np.nan, 2.0]])
    given = model.condition({1: 0.5, -1: 2.0})
    assert_allclose(given.score_samples(X[:, ::2]), model.score_samples(X) - marginal)
    assert_allclose(given.predict_proba(X[:, ::2]), model.predict_proba(X), atol=1e-12)


def test_moments_of_many_rows_are_those_of_each_row(model):
    X = table(30)
    X[np.random.default_rng(1).random(X.shape) < 0.4] = np.nan
    X[0], X[1] = np.nan, 1.0
    means, deviations = model.impute(X, return_std=True)
    assert_allclose(means, model.impute(X))
    assert_array_equal(means[X == X], X[X == X])
    assert not deviations[X == X].any()
    for row, mean, deviation in zip(X, means, deviations, strict=True):
        if (gaps := np.isnan(row)).any():
            given = model.condition(row)
            (centres, matrices, _), weights = given.components(), given.weights_
            variances = matrices.diagonal(axis1=1, axis2=2)
            if given.outliers:
                weights = np.append(weights * (1 - given.outlier_share_), given.outlier_share_)
                centres = np.vstack([centres, given.outlier_box_.mean(axis=0)])
                variances = np.vstack([variances, np.ptp(given.outlier_box_, axis=0) ** 2 / 12])
            assert_allclose(mean[gaps], weights @ centres)
            assert_allclose(
                deviation[gaps] ** 2, weights @ (variances + (centres - mean[gaps]) ** 2)
            )
    lazy = model.impute(dask.array.from_array(X, (10, 4)), return_std=True)
    assert_allclose(lazy[1].compute(), deviations)


def test_names_draws_and_files(tmp_path):
    frame = pd.DataFrame(table(), columns=NAMES)
    model = GaussianMixture(2, random_state=0).fit(frame)
    given = model.condition({"b": 1.0, "d": -1.0})
    assert given.feature_names_in_.tolist() == ["a", "c"]
    for same in (
        pd.Series({"d": -1.0, "b": 1.0}),
        pd.DataFrame({"b": [1], "d": [-1]}),
        {1: 1, 3: -1},
    ):
        assert_array_equal(model.condition(same).means_, given.means_)
    row = pd.DataFrame([[np.nan, 1.0, np.nan, -1.0]], columns=NAMES)
    (mean,), (deviation,) = model.impute(row, return_std=True)
    draws = given.sample(20_000)[0]
    assert_allclose(draws.mean(axis=0), mean[::2], atol=0.04 * deviation.max())
    assert_allclose(draws.std(axis=0), deviation[::2], rtol=0.03)
    save(given, tmp_path / "given.npz")
    assert load(tmp_path / "given.npz").score(frame[["a", "c"]]) == given.score(frame[["a", "c"]])


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"e": 1}, "no column 'e'"),
        ({4: 1}, "no column 4"),
        ({"a": 1, 0: 2}, "twice"),
        ({"a": "high"}, "numbers"),
        ({"a": [1, 2]}, "For many rows"),
        ({"a": np.inf}, "infinity"),
        ([1, 2], "4 numbers"),
        ([1, 2, 3, 4], "every column"),
    ],
)
def test_bad_values_are_named(values, words):
    with pytest.raises(ValueError, match=words):
        GaussianMixture().fit(pd.DataFrame(table(), columns=NAMES)).condition(values)


def test_icl_counts_clusters_where_bic_counts_components():
    rng = np.random.default_rng(0)
    X = np.concatenate([rng.normal(mean, 1, 1000) for mean in (0, 2.5, 20)])[:, None]
    fits = [GaussianMixture(count, random_state=0).fit(X) for count in (1, 2, 3)]
    assert np.argmin([fit.bic(X) for fit in fits]) == 2
    assert np.argmin([fit.icl(X) for fit in fits]) == 1
    doubt = -2 * np.log(fits[2].predict_proba(X).max(axis=1)).sum()
    assert fits[2].icl(X) == pytest.approx(fits[2].bic(X) + doubt)
