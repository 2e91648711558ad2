import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score

from fastkernels import RBFClassifier, RBFRegressor
from fastkernels.datasets import load_vowels

each_type = pytest.mark.parametrize("kind", ["spherical", "diag", "full"])
ACTIVATIONS = {
    "gaussian": lambda r: np.exp(-(r**2) / 2),
    "thin_plate": lambda r: r**2 * np.log(r),
    "r4logr": lambda r: r**4 * np.log(r),
}


@pytest.fixture
def surface(rng):
    X = rng.uniform(-2, 2, (500, 3)) * [1, 100, 0.01]
    return X, np.column_stack([np.sin(X[:, 0]), X[:, 1] * X[:, 2]]) + rng.normal(0, 0.1, (500, 2))


@each_type
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_basis_and_outputs_follow_the_formulas(surface, kind, activation):
    X, Y = surface
    model = RBFRegressor(
        13, covariance_type=kind, activation=activation, smoothing=3.0, random_state=0
    )
    centres, covariances, _ = model.fit(X, Y).components()
    e = X[:, None] - centres
    r = np.sqrt(np.einsum("nji,jik,njk->nj", e, np.linalg.inv(covariances), e) / 3)
    phi = ACTIVATIONS[activation](r)
    assert_allclose(model.basis(X), phi, rtol=1e-8, atol=1e-12)
    assert_allclose(model.predict(X), phi @ model.coef_.T + model.intercept_, atol=1e-8)


@pytest.mark.parametrize("n_copies", [1, 80])
def test_ridge_and_plain_least_squares(rng, surface, n_copies):
    X, Y = (np.tile(array, (n_copies, 1)) for array in surface)
    weights = rng.uniform(0, 2, len(X))
    model = RBFRegressor(20, alpha=0.3, random_state=0).fit(X, Y, weights)
    assert_allclose(model.coef_, Ridge(0.3).fit(model.basis(X), Y, weights).coef_, rtol=1e-6)

    model.set_params(alpha=0).fit(X, Y, weights)
    design, roots = np.column_stack([np.ones(len(X)), model.basis(X)]), np.sqrt(weights)[:, None]
    assert_allclose(
        model.predict(X), design @ np.linalg.lstsq(design * roots, Y * roots)[0], atol=1e-8
    )


def test_the_default_ridge_minimises_gcv(surface):
    X, Y = surface
    model = RBFRegressor(150, random_state=0).fit(X, Y)
    left, singular, _ = np.linalg.svd(
        model.basis(X) - model.basis(X).mean(axis=0), full_matrices=False
    )

    def gcv(alpha):
        hat = (left * singular**2 / (singular**2 + alpha)) @ left.T + 1 / len(X)
        return ((Y - hat @ Y) ** 2).sum() / (len(X) - hat.trace()) ** 2

    assert gcv(model.alpha_) <= 1.001 * min(map(gcv, np.logspace(-9, 2, 23)))


@each_type
def test_units_offsets_and_threads_do_not_matter(surface, kind):
    X, Y = surface
    plain = RBFRegressor(30, covariance_type=kind, random_state=0).fit(X, Y)
    moved = X * [1e-6, 1, 1e6] + [0, 1e7, 0]
    other = RBFRegressor(30, covariance_type=kind, random_state=0).fit(moved, Y + 1e9)
    assert_allclose(other.predict(moved) - 1e9, plain.predict(X), atol=1e-4)

    X, Y = np.tile(X, (60, 1)), np.tile(Y, (60, 1))
    one, two = (plain.set_params(n_jobs=n).fit(X, Y).predict(X) for n in (1, 2))
    assert_array_equal(one, two)


@each_type
@pytest.mark.parametrize("placement", ["kmeans", "em"])
@pytest.mark.parametrize("per_class", [True, False])
def test_every_layout_learns_the_vowels(kind, placement, per_class):
    vowels = load_vowels()
    model = RBFClassifier(
        23, covariance_type=kind, placement=placement, per_class=per_class, random_state=0
    )
    assert model.fit(vowels.X_train, vowels.y_train).score(vowels.X_test, vowels.y_test) > 0.73
    assert model.centers_.shape == (23, 2)
    if per_class:
        assert sorted(np.bincount(model.center_classes_)) == [2] * 7 + [3] * 3
        assert np.mean(model.predict(model.centers_) == model.classes_[model.center_classes_]) > 0.7


def test_many_units_do_not_overfit_the_vowels():
    vowels = load_vowels()
    model = RBFClassifier(120, random_state=0).fit(vowels.X_train, vowels.y_train)
    assert model.score(vowels.X_test, vowels.y_test) >= 0.73


@each_type
@pytest.mark.parametrize(
    "load", [datasets.load_wine, datasets.load_breast_cancer, datasets.load_digits]
)
def test_defaults_suit_raw_tables(kind, load):
    model = RBFClassifier(covariance_type=kind, random_state=0)
    assert cross_val_score(model, *load(return_X_y=True), cv=3).mean() > 0.94


def test_a_small_class_passes_its_share_of_units_on(rng):
    model = RBFClassifier(12).fit(rng.normal(size=(52, 2)), [0, 0] + [1] * 50)
    assert np.bincount(model.center_classes_).tolist() == [2, 10]


def test_far_away_the_outputs_are_the_biases(surface):
    model = RBFRegressor(10).fit(*surface)
    assert_array_equal(model.predict([[1e6, 1e9, 1e6]])[0], model.intercept_)


@each_type
def test_constant_columns_and_repeated_rows(kind):
    X, y = np.array([[0.0, 5], [1, 5], [2, 5]] * 10), [0, 1, 0] * 10
    assert RBFClassifier(covariance_type=kind).fit(X, y).score(X, y) == 1


def test_bad_input_is_refused_and_the_earlier_fit_stays(surface):
    X, Y = surface
    model = RBFRegressor(10).fit(X, Y)
    before, large = model.predict(X), np.tile(X, (40, 1))
    large[-1, 0] = np.nan
    for bad, message in [
        ((large, large[:, 1]), "NaN"),
        ((X[:5], Y[:5]), "n_centers=10"),
        ((X, Y[1:]), "inconsistent"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(*bad)
    assert_array_equal(model.predict(X), before)
