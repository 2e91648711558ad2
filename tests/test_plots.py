import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastkernels import (
    HMM,
    GaussianHMM,
    GaussianMixture,
    GMMClassifier,
    RBFClassifier,
    RBFRegressor,
)
from fastkernels.distributions import Categorical, Normal
from fastkernels.plots import plot_components, plot_decision_regions, plot_states
from fastkernels.plots.style import COLOURS, MAX_POINTS

rng = np.random.default_rng(0)
y = np.repeat(["$x_", "_b"], 60)
X = rng.normal(size=(120, 3)) @ rng.normal(size=(3, 3)) + 12 * (y == "_b")[:, None]
FRAME = pd.DataFrame(X[:, :2], columns=["$a^", "b"])


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.mark.parametrize(
    "model",
    [
        GaussianMixture(2, covariance_type="tied"),
        GMMClassifier(2),
        RBFClassifier(4, covariance_type="diag"),
        RBFRegressor(4),
    ],
    ids=lambda model: type(model).__name__,
)
def test_ellipses_lie_at_the_stated_distance(model, ax):
    model.set_params(random_state=0).fit(X, X[:, 0] if isinstance(model, RBFRegressor) else y)
    plot_components(model, X, y, features=(2, 0), n_std=1.5, ax=ax)
    for patch, mean, covariance in zip(ax.patches, *model.components()[:2], strict=True):
        offsets = patch.get_xy() - mean[[2, 0]]
        precision = np.linalg.inv(covariance[np.ix_([2, 0], [2, 0])])
        np.testing.assert_allclose(np.einsum("ni,ij,nj->n", offsets, precision, offsets), 1.5**2)


@pytest.mark.parametrize(
    "model", [GMMClassifier(), make_pipeline(StandardScaler(), RBFClassifier(4, random_state=0))]
)
def test_each_class_lies_in_its_own_colour_and_names_stay_text(model, ax):
    plot_decision_regions(model.fit(FRAME, y), FRAME, y, resolution=50, ax=ax)
    left, right, bottom, top = ax.images[0].get_extent()
    for index, (_, (across, up)) in enumerate(FRAME.groupby(y).mean().iterrows()):
        pixel = int(50 * (up - bottom) / (top - bottom)), int(50 * (across - left) / (right - left))
        np.testing.assert_allclose(ax.images[0].get_array()[pixel][:3], to_rgb(COLOURS[index]))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["$x_", "_b"]
    assert ax.get_xlabel() == "$a^"
    ax.figure.savefig(io.BytesIO())


def test_a_mixture_has_a_region_for_each_component(ax):
    plot_decision_regions(GaussianMixture(2, random_state=0).fit(FRAME), FRAME, ax=ax)
    colours = np.unique(ax.images[0].get_array().reshape(-1, 4), axis=0)
    assert len(colours) == 3  # Two regions, and the line between them.


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: plot_components(GaussianMixture(), X), NotFittedError, "not fitted"),
        (lambda: plot_components(StandardScaler().fit(X), X), TypeError, "a mixture or an RBF"),
        (lambda: plot_components(GaussianMixture().fit(X), FRAME), ValueError, "has 2 columns"),
        (lambda: plot_decision_regions(GaussianMixture().fit(X), X), ValueError, "two features"),
        (
            lambda: plot_components(GaussianMixture().fit(X), X, features=(0, 3)),
            ValueError,
            "two of",
        ),
        (
            lambda: plot_components(GaussianMixture().fit(FRAME), FRAME.iloc[:, ::-1]),
            ValueError,
            "in order",
        ),
        (
            lambda: plot_decision_regions(RBFRegressor(4).fit(FRAME, X[:, 2]), FRAME),
            TypeError,
            "a classifier",
        ),
    ],
)
def test_misuse_is_explained(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_masked_values_are_not_drawn_and_masked_labels_name_no_class():
    rows, labels = np.ma.masked_array(X[:, :2].copy()), np.ma.masked_array(np.arange(len(X)) % 2)
    rows[0, 0], labels[1] = -9999, 7
    rows[0, 0] = labels[1] = np.ma.masked
    ax = plot_decision_regions(GaussianMixture(2).fit(X[:, :2]), rows, labels, resolution=9)
    assert ax.get_xlim()[0] > -999
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["0", "1"]


def test_states_colour_their_steps_and_names_stay_text():
    frame = FRAME.assign(word=y, id=["$p^", "_q"] * 60)
    model = HMM(2, {"$a^": Normal(), "word": Categorical()}).fit(frame, groups="id")
    series, words, _ = plot_states(model, frame, groups="id", axes=Figure().subplots(3))
    steps = frame.join(model.annotate(frame)).sort_values("id", kind="stable")
    points = series.collections[0]
    np.testing.assert_allclose(points.get_offsets()[:, 1], steps["$a^"])
    np.testing.assert_allclose(
        points.get_facecolors()[:, :3], [to_rgb(COLOURS[s]) for s in steps.state]
    )
    assert [label.get_text() for label in words.get_yticklabels()] == ["$x_", "_b"]
    assert [label.get_text() for label in series.child_axes[0].get_xticklabels()] == ["$p^", "_q"]
    series.figure.savefig(io.BytesIO())
    priced = frame.assign(price=np.arange(120.0))
    prices, _ = plot_states(model, priced, columns="price", axes=Figure().subplots(2))
    np.testing.assert_allclose(prices.collections[0].get_offsets()[:, 1], priced.price[steps.index])


@pytest.mark.parametrize("kind", [GaussianHMM, GaussianMixture])
def test_a_long_series_keeps_its_spikes_and_its_dates(kind):
    times = pd.date_range("2020", periods=30_001, freq="min", tz="Asia/Tokyo", name="$t_")
    frame = pd.DataFrame({"y": np.sin(np.arange(30_001) / 500)}, times)
    model = kind(2, n_init=1, random_state=0).fit(frame)
    frame.iloc[[12_345, 20_000], 0] = 9, np.nan
    series, shares = plot_states(model, frame, axes=Figure().subplots(2))
    points = series.collections[0].get_offsets()
    assert len(points) <= 2 * MAX_POINTS
    assert points[:, 1].max() == 9
    assert shares.get_xlabel() == "$t_"
    shares.figure.savefig(io.BytesIO())
    with pytest.raises(ValueError, match="columns must be among"):
        plot_states(model, frame, columns=["x"])
