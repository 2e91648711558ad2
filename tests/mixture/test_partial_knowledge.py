"""Unlabelled rows, frozen parameters, outliers and utterances, against slow EM."""

import dask.array
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn.base import clone

from fastkernels import GaussianMixture, GMMClassifier, Mixture, load, save
from fastkernels.distributions import Normal


def three_classes(n=600, apart=2.5, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    return rng.normal(size=(n, 2)) @ [[1, 0.5], [0, 1]] + apart * np.eye(3, 2)[y] * 2, y


def joint_densities(X, weights, means, matrices):
    return (
        np.transpose(
            [multivariate_normal(*one).pdf(X) for one in zip(means, matrices, strict=True)]
        )
        * weights
    )


def m_step(X, shares, means=None):
    counts = shares.sum(axis=0)
    means = shares.T @ X / counts[:, None] if means is None else means
    offsets = X[:, None] - means
    return (
        counts,
        means,
        np.einsum("nk,nki,nkj->kij", shares, offsets, offsets) / counts[:, None, None],
    )


@pytest.mark.parametrize("priors", [None, "uniform"])
@pytest.mark.parametrize(("kind", "count"), [("full", 1), ("tied", 2), ("diag", 2)])
def test_partly_labelled_rows_reach_a_fixed_point_of_em(kind, count, priors):
    (X, y), rng = three_classes(), np.random.default_rng(1)
    partial, weights = np.where(rng.random(len(y)) < 0.8, -1, y), rng.random(len(y)) + 0.5
    settings = {"covariance_type": kind, "reg_covar": 0.0, "tol": 1e-13, "max_iter": 50_000}
    model = GMMClassifier(count, unlabeled=-1, priors=priors, random_state=0, **settings)
    means, matrices, owners = model.fit(X, partial, weights).components()
    joint = joint_densities(X, (model.weights_ * model.priors_[:, None]).ravel(), means, matrices)
    joint *= (partial[:, None] == owners) | (partial[:, None] == -1)
    counts, new_means, new = m_step(X, weights[:, None] * joint / joint.sum(axis=1, keepdims=True))
    counts = counts.reshape(3, count)
    shares = counts / counts.sum(axis=1, keepdims=True)
    if kind == "tied":
        new = np.einsum("ck,ckij->cij", shares, new.reshape(3, count, 2, 2)).repeat(count, axis=0)
    assert model.classes_.tolist() == [0, 1, 2]
    assert_allclose(means, new_means, atol=1e-4)
    assert_allclose(matrices, new * (np.eye(2) if kind == "diag" else 1), atol=1e-4)
    assert_allclose(model.weights_, shares, atol=1e-4)
    assert_allclose(model.priors_, 1 / 3 if priors else counts.sum(1) / counts.sum(), atol=1e-4)
    assert_allclose(model.lower_bound_, np.average(np.log(joint.sum(axis=1)), weights=weights))


@pytest.mark.parametrize("n_labels", [1, 3])
def test_a_few_labels_are_nearly_as_good_as_all(n_labels):
    (X, y), test = three_classes(), three_classes(5000, seed=1)
    partial = np.full(len(y), -1)
    for label in range(3):
        partial[np.flatnonzero(y == label)[:n_labels]] = label
    best = GMMClassifier().fit(X, y).score(*test)
    assert GMMClassifier(unlabeled=-1).fit(X, partial).score(*test) > best - 0.01
    assert GMMClassifier().fit(X, partial).classes_.tolist() == [-1, 0, 1, 2]


def test_any_kind_of_label_and_of_table():
    X, y = three_classes()
    X[::7, 0], is_unknown = np.nan, np.arange(len(y)) % 3 > 0
    words, model = np.array(["a", "b", "c"])[y], GMMClassifier(unlabeled=-1)
    expected = clone(model).fit(X, partial := np.where(is_unknown, -1, y)).means_
    for labels in (
        [-1 if unknown else str(word) for unknown, word in zip(is_unknown, words, strict=True)],
        np.where(is_unknown, -1, words.astype(object)),
        pd.Series(words).mask(is_unknown),
        pd.Series(y, dtype="Int64").mask(is_unknown),
    ):
        assert_allclose(model.fit(X, labels).means_, expected)
    lazy = dask.array.from_array(X, (250, 2)), dask.array.from_array(partial, 250)
    assert_allclose(model.fit(*lazy).means_, expected, atol=1e-3)
    assert_array_equal(model.fit(X, y).covariances_, GMMClassifier().fit(X, y).covariances_)
    with pytest.raises(ValueError, match="Every label is -1"):
        model.fit(X, np.full(len(X), -1))


START = {
    "weights_init": np.array([0.4, 0.35, 0.25]),
    "means_init": np.array([[4.5, 0], [0, 4], [0.5, 0.5]]),
    "precisions_init": np.tile(np.eye(2), (3, 1, 1)),
}
FROZEN = {"weights_": [0], "means_": [1], "covariances_": [0, 2]}


@pytest.mark.parametrize("n_rows", [600, 60_000])  # compiled, and in blocks
def test_frozen_parameters_stay_and_the_others_are_the_best(n_rows):
    X = three_classes(n_rows)[0]
    model = GaussianMixture(3, frozen=FROZEN, **START).fit(X)
    joint = joint_densities(X, model.weights_, model.means_, model.covariances_)
    shares = joint / joint.sum(axis=1, keepdims=True)
    counts, means, _ = m_step(X, shares)
    assert_allclose(model.weights_[1:], 0.6 * counts[1:] / counts[1:].sum(), atol=1e-3)
    assert_allclose(model.means_[::2], means[::2], atol=2e-3)
    assert_allclose(model.covariances_[1], m_step(X, shares, model.means_)[2][1], atol=2e-3)
    for fit in (model, clone(model).fit(X).partial_fit(X[:2000] + 1), model.adapt(X + 1)):
        assert fit.weights_[0] == pytest.approx(0.4, rel=1e-14)
        assert fit.means_[1].tolist() == [0, 4]
        assert_array_equal(fit.covariances_[::2], START["precisions_init"][::2])


def test_frozen_parameters_cost_nothing_in_the_criteria():
    X = np.random.default_rng(0).normal(size=(200, 2)) + 6 * (np.arange(200) % 2)[:, None]
    model = GaussianMixture(2, means_init=[[0, 0], [6, 6]], frozen={"means_": [0]}).fit(X)
    deviance, n_free = -2 * len(X) * model.score(X), 1 + 2 + 6
    assert model.aic(X) == pytest.approx(deviance + 2 * n_free)
    assert model.bic(X) == pytest.approx(deviance + np.log(len(X)) * n_free)


def test_a_general_mixture_takes_a_series_and_a_column_of_weights():
    table = pd.DataFrame({"y": [1.0, 2.0, 6.0], "w": [3, 1, 1]})
    assert_allclose(Mixture(1, Normal()).fit(table["y"]).emissions_.means, [[3]])
    for X in table, [table[:1], table[1:]]:
        model = Mixture(1, Normal()).fit(X, sample_weight="w")
        assert_allclose(model.emissions_.means, [[2.2]])
        assert_allclose(model.partial_fit(X, sample_weight="w").emissions_.means, [[2.2]])
    by_name = model.score(table, sample_weight="w")
    assert by_name == pytest.approx(model.score_samples(table) @ table["w"] / 5)


def test_frozen_weights_alone_and_without_a_start():
    X = three_classes()[0]
    model = GaussianMixture(3, frozen={"weights_": True}, weights_init=[0.5, 0.3, 0.2])
    assert model.set_params(random_state=0).fit(X).weights_.tolist() == [0.5, 0.3, 0.2]
    with pytest.raises(ValueError, match="means_ is frozen, so give its values as means_init"):
        GaussianMixture(3, frozen={"means_": [0]}).fit(X)


def with_outliers(n=1000, seed=0):
    rng, (X, _) = np.random.default_rng(seed), three_classes(n, 4, seed)
    return rng.permutation(np.vstack([X, rng.uniform(-30, 30, (n // 9, 2))]))


def test_outliers_reach_a_fixed_point_and_every_method_agrees(tmp_path):
    X = with_outliers()
    model = GaussianMixture(3, outliers=True, tol=1e-12, random_state=0).fit(X)
    share, volume = model.outlier_share_, np.ptp(X, axis=0).prod()
    joint = joint_densities(X, (1 - share) * model.weights_, model.means_, model.covariances_)
    joint = np.column_stack([joint, np.full(len(X), share / volume)])
    shares = joint / joint.sum(axis=1, keepdims=True)
    assert share == pytest.approx(0.1, abs=0.01)
    assert share == pytest.approx(shares[:, 3].mean(), abs=1e-6)
    assert_allclose(model.covariances_, m_step(X, shares[:, :3])[2], atol=1e-5)
    assert_allclose(model.predict_proba(X), shares, atol=1e-12)
    assert_allclose(model.score_samples(X), np.log(joint.sum(axis=1)))
    assert_array_equal(model.predict(X), np.array([0, 1, 2, -1])[shares.argmax(axis=1)])
    assert model.predict([[1e3, 1e3]]) == -1
    assert model.bic(X) == pytest.approx(-2 * len(X) * model.score(X) + 19 * np.log(len(X)))
    assert model.score_samples([[np.nan, np.nan]]) == pytest.approx(0)
    drawn, labels = model.sample(5000)
    assert np.mean(labels == -1) == pytest.approx(share, abs=0.02)
    assert np.mean(model.predict(drawn) == labels) > 0.97
    save(model, tmp_path / "model.npz")
    assert load(tmp_path / "model.npz").score(X) == model.score(X)
    assert model.set_params(outliers=False).fit(X).predict_proba(X).shape[1] == 3


@pytest.mark.parametrize(("count", "n_strewn"), [(1, 300), (2, 30), (3, 200)])
def test_remote_outliers_get_no_gaussian(count, n_strewn):
    rng, centres = np.random.default_rng(0), 6.0 * np.arange(count)[:, None].repeat(4, axis=1)
    X = np.vstack([rng.normal(centres.repeat(300, axis=0)), rng.uniform(-500, 500, (n_strewn, 4))])
    model = GaussianMixture(count, outliers=True, random_state=0).fit(X)
    assert_allclose(model.means_, centres, atol=0.3)
    assert model.outlier_share_ == pytest.approx(n_strewn / len(X), abs=0.002)


def test_outliers_with_weights_gaps_dask_and_a_stream():
    X, weights = with_outliers(4000), np.resize([2, 0, 1], 4444)
    X[::11, 1] = np.nan
    model = GaussianMixture(3, outliers=True, random_state=0)
    best = clone(model).fit(X.repeat(weights, axis=0)).score(X)
    assert clone(model).fit(X, sample_weight=weights).score(X) == pytest.approx(best, abs=1e-3)
    lazy, few = dask.array.from_array(X, (2500, 2)), clone(model).set_params(tol=1e-3)
    assert float(few.fit(lazy).score(lazy)) > best - 0.01
    for chunk in np.array_split(X, 10):
        model.partial_fit(chunk)
    assert model.score(X) > best - 0.01


def test_a_list_of_utterances_is_its_frames():
    X, y = three_classes()
    X, y = X[y.argsort()], np.sort(y)
    cuts = np.union1d(np.arange(7, len(X), 23), np.flatnonzero(np.diff(y)) + 1)
    utterances, labels = np.split(X, cuts), y[np.append(0, cuts)]
    model = GaussianMixture(3, random_state=0)
    weights = np.arange(len(labels)) % 3
    by_frame = clone(model).fit(X, sample_weight=weights.repeat(list(map(len, utterances))))
    assert_array_equal(model.fit(utterances, sample_weight=weights).means_, by_frame.means_)
    for method in ("score", "predict", "predict_proba", "bic", "icl", "impute"):
        assert_array_equal(getattr(model, method)(utterances), getattr(model, method)(X))
    with pytest.raises(ValueError, match="Sequence 1 cannot be used"):
        model.score([X, X[:, :1]])

    classifier = GMMClassifier().fit(utterances, labels)
    assert_array_equal(classifier.means_, GMMClassifier().fit(X, y).means_)
    assert classifier.score(utterances, labels) == 1
    totals = np.exp(classifier.class_log_likelihoods(X[:7]).sum(axis=0)) * classifier.priors_
    assert_allclose(classifier.predict_proba(utterances)[0], totals / totals.sum())


def test_utterances_that_are_too_large_to_join(monkeypatch):
    X = three_classes()[0]
    expected = GaussianMixture(3, random_state=0).fit(X).partial_fit(X).adapt(X).score_samples(X)
    monkeypatch.setattr("fastkernels.engine.sequences.LARGEST_COPY_BYTES", 0)
    utterances = np.array_split(X, 7)
    model = GaussianMixture(3, random_state=0).fit(utterances).partial_fit(utterances)
    assert_allclose(model.adapt(utterances).score_samples(utterances), expected)
