"""`partial_fit` and `adapt` for Gaussian mixtures."""

import pickle

import dask.array
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

from fastkernels import GaussianMixture, load, save
from fastkernels.fitting.moments import Moments

KINDS = ("full", "tied", "diag", "spherical")


def clusters(n=6000, count=4, d=3, apart=6.0, seed=0):
    """Rows in random order, and their clusters."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(count, size=n)
    centres = apart * np.random.default_rng(1).normal(size=(count, d))
    return centres[labels] + rng.normal(size=(n, d)) * np.linspace(0.7, 1.3, d), labels


def streamed(X, size, count=4, memory=None, **settings):
    model = GaussianMixture(count, random_state=0, **settings)
    for start in range(0, len(X), size):
        model.partial_fit(X[start : start + size], memory=memory)
    return model


def shortfall(model, X):
    held_out = clusters(seed=5)[0]
    return GaussianMixture(**model.get_params()).fit(X).score(held_out) - model.score(held_out)


@pytest.mark.parametrize("reg_covar", ["auto", 0.0, 0.3])
@pytest.mark.parametrize("kind", KINDS)
def test_one_gaussian_is_exactly_the_batch_fit(kind, reg_covar):
    X, weights = clusters(2001)[0] + 1e6, np.random.default_rng(0).random(2001)
    model = GaussianMixture(covariance_type=kind, reg_covar=reg_covar)
    for rows in np.split(np.arange(2001), [30, 31, 100, 900, 901, 1200, 2000]):
        model.partial_fit(X[rows], sample_weight=weights[rows])
    batch = GaussianMixture(covariance_type=kind, reg_covar=reg_covar).fit(X, None, weights)
    assert_allclose(model.means_, batch.means_, rtol=1e-13)
    assert_allclose(model.covariances_, batch.covariances_, rtol=1e-7)
    assert model.n_samples_seen_ == pytest.approx(weights.sum())


def test_a_small_step_is_stepwise_em_on_sufficient_statistics():
    X, new = clusters(apart=1)[0], clusters(200, apart=1, seed=2)[0]
    model = GaussianMixture(4, random_state=0, n_init=1, tol=1e-3).fit(X)
    shares, past, means = model.predict_proba(new), len(X) * model.weights_, model.means_
    counts = past / 2 + shares.sum(axis=0)
    first = (past[:, None] / 2 * means + shares.T @ new) / counts[:, None]
    second = past[:, None, None] / 2 * (model.covariances_ + means[:, None] * means[..., None])
    second = (second + np.einsum("nk,ni,nj->kij", shares, new, new)) / counts[:, None, None]
    model.partial_fit(new)
    assert_allclose(model.weights_, (past + shares.sum(axis=0)) / (len(X) + len(new)))
    assert_allclose(model.means_, first)
    assert_allclose(model.covariances_, second - first[:, None] * first[..., None], atol=1e-10)


@pytest.mark.parametrize("kind", [*KINDS, "VVE", "EEI", "ppca"])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_pass_comes_near_the_batch_fit(kind, is_sorted):
    X, labels = clusters()
    X = X[labels.argsort(kind="stable")] if is_sorted else X
    assert shortfall(streamed(X, 300, covariance_type=kind, rank=2), X) < 0.03


@pytest.mark.parametrize("is_sorted", [False, True])
def test_tiny_chunks_in_tiny_units(is_sorted):
    X, labels = clusters(2400)
    X = X[labels.argsort(kind="stable")] if is_sorted else X
    model, held_out = streamed(X * 1e-6, 8), clusters(seed=5)[0] * 1e-6
    batch = GaussianMixture(4, random_state=0).fit(X * 1e-6)
    assert batch.score(held_out) - model.score(held_out) < 0.05
    assert model.n_samples_seen_ == len(X)


def test_chunks_within_a_batch_end_where_the_whole_batch_does():
    X = clusters(apart=1.5)[0]
    whole, cut = (GaussianMixture(4, random_state=0).fit(X[:3000]) for _ in range(2))
    whole.partial_fit(X[3000:3100])
    buffer = np.empty((1, 3))
    for buffer[:] in X[3000:3100]:
        cut.partial_fit(buffer)
    assert_allclose(cut.means_, whole.means_)


@pytest.mark.parametrize("kind", KINDS)
def test_a_dead_component_comes_back_and_a_small_remote_one_stays(kind):
    X = clusters(count=3)[0]
    X[:4] += 100
    model = GaussianMixture(4, covariance_type=kind, random_state=0).fit(X[:1000])
    remote = model.means_.sum(axis=1).argmax()
    assert model.partial_fit(X[1000:3000]).predict(X[:1]) == remote
    model.weights_[remote] = 0
    assert model.partial_fit(X[3000:]).weights_.min() > 0.05


@pytest.mark.parametrize("outliers", [False, True])
def test_a_cluster_in_the_last_few_rows_gets_a_component(outliers):
    X, labels = clusters()
    X = np.vstack([X[labels < 3], X[labels == 3][:120]])
    model = GaussianMixture(4, outliers=outliers, random_state=0).fit(X[:-120])
    assert shortfall(model.partial_fit(X[-120:]), X) < 0.03


def test_memory_follows_a_drift():
    X = clusters(20_000, 2)[0] + np.linspace(0, 4, 20_000)[:, None]
    latest = clusters(count=2, seed=3)[0] + 4
    best = GaussianMixture(2, random_state=0).fit(latest).score(latest)
    assert best - streamed(X, 500, 2, memory=1000).score(latest) < 0.1
    assert best - streamed(X, 500, 2).score(latest) > 0.3


@pytest.mark.parametrize("stop", [2, 30])
def test_it_continues_from_a_file_or_a_pickle(stop, tmp_path):
    X = clusters(3000)[0]
    model = streamed(X[: 70 * stop], 70)
    save(model, tmp_path / "model.npz")
    twins = load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))
    for one in (model, *twins):
        one.partial_fit(X[-90:])
    for twin in twins:
        assert_array_equal(twin.covariances_, model.covariances_)


def test_an_edit_is_kept_and_a_model_without_a_count_continues():
    X = clusters(3000)[0]
    model = GaussianMixture(4, random_state=0).fit(X).partial_fit(X[:10])
    model.means_ = edited = model.means_ + 0.5
    del model.n_samples_seen_
    assert_allclose(model.partial_fit(X[:2]).means_, edited, atol=0.1)


def test_gaps_float32_memory_maps_and_dask(tmp_path):
    X = clusters(3000)[0]
    gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)
    gappy[1500:2500, 0] = np.nan
    assert shortfall(streamed(gappy, 500), gappy) < 0.05
    assert streamed(X.astype(np.float32), 500).means_.dtype == np.float32
    np.save(tmp_path / "X.npy", X)
    expected = streamed(X, 1500).means_
    for lazy in np.load(tmp_path / "X.npy", mmap_mode="r"), dask.array.from_array(X, (750, 3)):
        assert_allclose(streamed(lazy, 1500).means_, expected, atol=1e-3)


def test_a_bad_chunk_leaves_the_stream_whole():
    X = clusters(1000)[0]
    model, twin = streamed(X[:90], 30), streamed(X[:90], 30)
    for bad, words in (np.full((5, 3), np.inf), "infinity"), (X[:5, :2], "features"):
        with pytest.raises(ValueError, match=words):
            model.partial_fit(bad)
    with pytest.raises(ValueError, match="memory"):
        model.partial_fit(X, memory=0)
    assert_array_equal(model.partial_fit(X[90:]).means_, twin.partial_fit(X[90:]).means_)
    with pytest.raises(ValueError, match="n_samples >= n_components"):
        GaussianMixture(4).partial_fit(X[:3])


def test_the_loss_of_a_merge_bounds_the_true_one():
    rng = np.random.default_rng(0)
    for apart in (0.0, 0.5, 2.0, 20.0):
        roots = rng.normal(size=(2, 2, 4))
        pair = Moments(np.array([3.0, 7.0]), apart * rng.normal(size=(2, 2)), roots @ roots.mT)
        normals = list(map(multivariate_normal, *pair[1:]))
        X = np.vstack([normals[0].rvs(30_000, rng), normals[1].rvs(70_000, rng)])
        merged, (_, _, (bound,)) = pair.reduced(1)[0], pair.near_pairs()
        mixed = np.log(0.3 * normals[0].pdf(X) + 0.7 * normals[1].pdf(X))
        lost = 10 * (mixed - multivariate_normal(merged.means[0], merged.covariances[0]).logpdf(X))
        assert lost.mean() - 0.1 < bound < lost.mean() + 1.5


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_adaptation_is_that_of_reynolds(kind):
    X, speaker = clusters(apart=1)[0], clusters(60, apart=1, seed=3)[0] + 0.5
    background = GaussianMixture(4, covariance_type=kind, random_state=0, n_init=1).fit(X)
    before, (means, matrices, _) = pickle.dumps(background), background.components()
    shares = background.predict_proba(speaker)
    counts = shares.sum(axis=0)
    alpha = counts / (counts + 16)
    new_means = means + alpha[:, None] * (shares.T @ speaker / counts[:, None] - means)

    adapted = background.adapt([speaker[:25], speaker[25:]])
    assert_allclose(adapted.means_, new_means)
    assert_array_equal(adapted.covariances_, background.covariances_)
    assert_allclose(adapted.weights_, background.weights_, rtol=1e-14)
    assert adapted.score(speaker) > background.score(speaker)

    wholly = background.adapt(speaker, parameters=["weights_", "means_", "covariances_"])
    weights = alpha * counts / len(speaker) + (1 - alpha) * background.weights_
    second = 16 * (matrices + means[:, None] * means[..., None])
    second += np.einsum("nk,ni,nj->kij", shares, speaker, speaker)
    new = second / (counts + 16)[:, None, None] - new_means[:, None] * new_means[..., None]
    assert_allclose(wholly.weights_, weights / weights.sum())
    assert_allclose(wholly.components()[1], new * (np.eye(3) if kind == "diag" else 1), atol=1e-6)
    assert_allclose(background.adapt(speaker, np.inf).means_, means)
    assert pickle.dumps(background) == before


def test_adaptation_refuses_what_it_cannot_do():
    X = clusters(200)[0]
    with pytest.raises(ValueError, match="not fitted"):
        GaussianMixture().adapt(X)
    model = GaussianMixture().fit(X)
    with pytest.raises(ValueError, match="relevance"):
        model.adapt(X, -1)
    with pytest.raises(ValueError, match="'means_'"):
        model.adapt(X, parameters="mean")
