import gaussian_reference as reference
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from fastkernels import GaussianMixture, GMMClassifier
from fastkernels.datasets import load_vowels


@pytest.mark.parametrize("kind", reference.COVARIANCE_TYPES)
def test_is_one_mixture_for_each_class(rng, kind):
    y = rng.choice(3, 30_000, p=[0.1, 0.3, 0.6])
    X = rng.normal(size=(len(y), 5)) + y[:, None] + 9 * rng.integers(2, size=(len(y), 1))
    options = {"covariance_type": kind, "tol": 1e-12, "random_state": 0}
    model = GMMClassifier(2, **options).fit(X, y)
    apart = [GaussianMixture(2, **options).fit(X[y == c]).score_samples(X[:99]) for c in range(3)]
    assert_allclose(model.class_log_likelihoods(X[:99]), np.transpose(apart), rtol=1e-7)
    posteriors = softmax(np.transpose(apart) + np.log(np.bincount(y)), axis=1)
    assert_allclose(model.predict_proba(X[:99]), posteriors, atol=1e-7)
    assert_allclose(model.predict_log_proba(X[:99]), np.log(posteriors), atol=1e-6)


@pytest.mark.parametrize(
    "classes", [["b", "a"], [True, False], [7, -2], np.array(["é", "z"], object)]
)
def test_any_label_type(rng, classes):
    y = np.repeat(classes, 20)
    X = rng.normal(size=(40, 2)) + np.repeat([0, 20], 20)[:, None]
    predicted = GMMClassifier().fit(X, y).predict(X)
    assert predicted.dtype == y.dtype
    assert_array_equal(predicted, y)


def test_priors():
    X, y = np.array([[-1.0], [1]] * 4), [0, 0] + [1] * 6  # both classes have the same density
    for priors, expected in [(None, 0.75), ("uniform", 0.5), ([0.9, 0.1], 0.1), ([1, 0], 0)]:
        assert_allclose(
            GMMClassifier(priors=priors).fit(X, y).predict_proba([[0.3]])[0, 1], expected
        )
    with pytest.raises(ValueError, match="sum to 1"):
        GMMClassifier(priors=[0.5, 0.6]).fit(X, y)


def test_a_class_that_is_too_small_is_named(rng):
    with pytest.raises(ValueError, match="'rare' has 2 sample"):
        GMMClassifier(3).fit(rng.normal(size=(12, 2)), ["common"] * 10 + ["rare"] * 2)


def test_each_class_keeps_its_own_best_start():
    vowels = load_vowels()
    one, many = (
        GMMClassifier(3, covariance_type="diag", n_init=n, random_state=0).fit(
            vowels.X_train, vowels.y_train
        )
        for n in (1, 8)
    )
    assert (many.lower_bound_ >= one.lower_bound_).all()
    assert (many.lower_bound_ > one.lower_bound_).any()


def test_vowel_accuracy_in_hertz():
    vowels = load_vowels()
    assert (
        GMMClassifier().fit(vowels.X_train, vowels.y_train).score(vowels.X_test, vowels.y_test)
        >= 0.75
    )


def test_a_large_class_with_tiny_weights_still_gets_its_clusters(rng):
    y = np.arange(40_000) % 2
    X = rng.normal(size=(len(y), 2)) + 9 * rng.integers(2, size=(len(y), 1))
    model = GMMClassifier(2, random_state=0).fit(X, y, sample_weight=np.where(y, 1, 1e-9))
    assert_allclose(np.sort(model.means_[0, :, 0]), [0, 9], atol=0.1)
