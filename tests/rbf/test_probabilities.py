"""A classifier's probabilities, judged on held-out rows."""

import pickle
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from model_files.examples import FRAME
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastkernels import RBFClassifier, load, save


def with_known_chances(rng, n_rows, offsets):
    X = rng.normal(size=(n_rows, 3))
    logits = np.sin(X @ np.random.default_rng(0).normal(size=(3, len(offsets)))) * 2 + offsets
    return X, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1), softmax(logits, axis=1)


@pytest.mark.parametrize("offsets", [[0, 0], [3, 0], [2, 0, 0, -1, -1]])
@pytest.mark.parametrize("kind", ["spherical", "full"])
def test_they_come_close_to_the_true_chances(rng, offsets, kind):
    X, y, _ = with_known_chances(rng, 3000, offsets)
    model = RBFClassifier(covariance_type=kind, random_state=0).fit(X, y)
    X, y, chances = with_known_chances(rng, 5000, offsets)
    shares = model.predict_proba(X)
    assert log_loss(y, shares) < 1.1 * log_loss(y, chances)
    assert shares.max(axis=1).mean() == pytest.approx(model.score(X, y), abs=0.04)
    assert_array_equal(shares.argmax(axis=1), model.predict(X))
    assert_allclose(np.exp(model.predict_log_proba(X)), shares)


@pytest.mark.parametrize("table", [load_wine, load_breast_cancer, load_digits])
def test_they_keep_up_with_logistic_regression(table):
    X, y = table(return_X_y=True)
    models = RBFClassifier(random_state=0), make_pipeline(StandardScaler(), LogisticRegression())
    ours, theirs = (log_loss(y, cross_val_predict(m, X, y, method="predict_proba")) for m in models)
    assert ours < theirs + 0.03


def test_a_network_that_memorised_noise_is_unsure(rng):
    X, y = rng.normal(size=(200, 5)), rng.integers(2, size=200)
    model = RBFClassifier(120, per_class=False, alpha=0, random_state=0).fit(X, y)
    assert model.score(X, y) > 0.85
    new = rng.normal(size=(500, 5)).clip(-1, 1)
    assert model.predict_proba(new).max(axis=1).mean() < 0.6


def test_weights_shift_them(rng):
    X, y = rng.normal(size=(2000, 1)), rng.integers(2, size=2000)
    model = RBFClassifier(random_state=0).fit(X, y, sample_weight=1 + 8 * y)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.9, abs=0.02)


def test_dask_and_model_files_give_the_same(rng, tmp_path):
    X, y, _ = with_known_chances(rng, 1500, [0, 0, 0])
    save(model := RBFClassifier(random_state=0).fit(X, y), tmp_path / "model.npz")
    shares, lazy = model.predict_proba(X), da.from_array(X, chunks=(400, 3))
    assert_array_equal(load(tmp_path / "model.npz").predict_proba(X), shares)
    assert_allclose(model.predict_proba(lazy).compute(), shares)
    assert abs(RBFClassifier(random_state=0).fit(lazy, y).predict_proba(X) - shares).mean() < 0.03


def test_an_older_network_gives_its_outputs_as_shares():
    model = load(Path(__file__).parents[1] / "model_files/format1/RBFClassifier.npz")
    outputs = model.basis(FRAME) @ model.coef_.T + model.intercept_
    raised = outputs + np.hypot(outputs, 0.1)
    assert_allclose(model.predict_proba(FRAME), raised / raised.sum(axis=1, keepdims=True))


def test_a_stored_network_holds_nothing_of_single_rows(rng, tmp_path):
    X, y, _ = with_known_chances(rng, 1000, [0, 0, 0])
    model = RBFClassifier(6, random_state=0).fit(X, y)
    stored = pickle.dumps(model)
    assert len(stored) < 4 * len(X)
    assert_array_equal(pickle.loads(stored).predict_proba(X), model.predict_proba(X))
    save(model, tmp_path / "model.npz")
    assert (tmp_path / "model.npz").stat().st_size < 8 * len(X)
