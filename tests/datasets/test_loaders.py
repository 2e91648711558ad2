import numpy as np
import pytest

from fastkernels import datasets


def test_vowels_split_by_speaker():
    vowels = datasets.load_vowels()
    assert vowels.X_train.shape == vowels.X_test.shape == (760, 2)
    assert vowels.X_train.flags.c_contiguous
    assert set(vowels.groups_train) == set(range(1, 77, 2))
    assert set(vowels.groups_test) == set(range(2, 77, 2))
    assert (np.unique(vowels.y_train, return_counts=True)[1] == [76] * 10).all()
    assert (*vowels.X_train[0], vowels.y_train[0]) == (240, 2280, "iy")


def test_vowel_features_come_in_the_order_asked():
    assert datasets.load_vowels(["F3", "F0"]).X_train[0].tolist() == [2850, 160]


@pytest.mark.parametrize("features", [["F4"], [], "F1"])
def test_unknown_vowel_features_are_refused(features):
    with pytest.raises(ValueError, match="features must be"):
        datasets.load_vowels(features)


@pytest.mark.parametrize(
    ("load", "sizes", "steps", "first_frame"),
    [
        (datasets.load_japanese_vowels, (270, 370, 12), (7, 29), [1.860936, -0.207383]),
        (datasets.load_spoken_digits, (2400, 600, 13), (6, 92), [-160.79697, 64.151886]),
    ],
)
def test_sequences(load, sizes, steps, first_frame):
    data = load()
    assert (len(data.X_train), len(data.X_test), len(data.feature_names)) == sizes
    assert (len(data.y_train), len(data.y_test)) == sizes[:2]
    lengths = [len(sequence) for sequence in data.X_train + data.X_test]
    assert (min(lengths), max(lengths)) == steps
    np.testing.assert_allclose(data.X_train[0][0, :2], first_frame, rtol=1e-6)


def test_mnist_is_balanced_upright_and_scaled():
    digits = datasets.load_mnist14()
    assert digits.y_train.tolist() == list(range(10)) * 400
    assert digits.y_test.tolist() == list(range(10)) * 100
    assert (digits.X_train.min(), digits.X_train.max()) == (0, 1)
    one = digits.X_train[digits.y_train == 1].mean(axis=0).reshape(14, 14)
    assert one[:, 7].sum() > 2 * one[7].sum()
