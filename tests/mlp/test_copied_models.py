"""Models that come from scikit-learn's attributes, and sparse weights."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import issparse
from sklearn import neural_network
from sklearn.exceptions import NotFittedError

import fastkernels
from fastkernels import Perceptron

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(90, 6))
CLASSES = np.array(["a", "b", "c"])[X[:, :3].argmax(axis=1)]


@pytest.mark.parametrize(
    ("name", "y"),
    [
        ("MLPClassifier", CLASSES),
        ("MLPClassifier", X[:, 0] > 0),
        ("MLPClassifier", (X[:, :3] > 0).astype(int)),
        ("MLPRegressor", X[:, 0]),
        ("MLPRegressor", X[:, :2]),
    ],
)
def test_attributes_copied_from_scikit_learn_predict_and_train_on(name, y):
    options = {"hidden_layer_sizes": (5,), "activation": "tanh", "max_iter": 5, "random_state": 0}
    theirs = getattr(neural_network, name)(**options).fit(X, y)
    ours = getattr(fastkernels, name)(**options)
    for attribute, value in vars(theirs).items():
        if attribute.endswith("_"):
            setattr(ours, attribute, value)
    if name == "MLPClassifier":
        assert_array_equal(ours.predict(X), theirs.predict(X))
    method = "predict_proba" if name == "MLPClassifier" else "predict"
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), 1e-10)
    assert ours.partial_fit(X, y).loss_ < theirs.loss_curve_[0]


def test_sparse_weights_change_no_answer():
    with pytest.raises(NotFittedError):
        Perceptron().sparsify()
    dense = Perceptron(penalty="l1", alpha=0.01).fit(X, CLASSES)
    sparse = pickle.loads(pickle.dumps(dense)).sparsify().sparsify()
    assert issparse(sparse.coef_)
    assert_array_equal(sparse.decision_function(X), dense.decision_function(X))
    assert_array_equal(sparse.densify().coef_, dense.coef_)
    sparse.sparsify().partial_fit(X, CLASSES)
    assert_array_equal(sparse.coef_, dense.partial_fit(X, CLASSES).coef_)
