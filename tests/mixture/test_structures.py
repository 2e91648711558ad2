"""mclust's fourteen structures, PPCA and factor analysis, wherever a covariance type is taken."""

import csv
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.datasets import load_iris, load_wine
from sklearn.decomposition import PCA, FactorAnalysis

import fastkernels
from fastkernels import GMMHMM, GaussianHMM, GaussianMixture, GMMClassifier, RBFClassifier, kernels
from fastkernels.engine.em import DegenerateFitWarning
from fastkernels.gaussians.loadings import _inverse_root
from fastkernels.gaussians.low_rank import LowRankDensities
from fastkernels.gaussians.structures import MCLUST_CODES, structure_named
from fastkernels.io import load, save

IRIS, WINE = load_iris().data, load_wine().data
with Path(__file__).with_name("mclust_m_steps.csv").open() as file:
    MCLUST = {
        code: (int(count), np.array(values, float).reshape(3, 4, 4))
        for code, count, *values in list(csv.reader(file))[1:]
    }
LOW_RANK = ["ppca", "factor"]
NEW = ["EII", "EEI", "VEI", "EVI", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", *LOW_RANK]
RANK, WIDE = 2, 27
each_new = pytest.mark.parametrize("kind", NEW)
each_low_rank = pytest.mark.parametrize("kind", LOW_RANK)
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def clusters(n=600, d=6, count=3, apart=3.0, seed=0):
    """Rows of rank 2 with noise, and their labels, which come in runs."""
    rng = np.random.default_rng(seed)
    labels = np.arange(n) // 25 % count
    loadings, means = rng.normal(size=(count, d, RANK)), apart * rng.normal(size=(count, d))
    X = means[labels] + np.einsum("ndq,nq->nd", loadings[labels], rng.normal(size=(n, RANK)))
    return X + rng.normal(size=(n, d)) * rng.uniform(0.5, 1, d), labels


def from_spheres(kind, means, n_iter, **settings):
    """Plain EM from unit spheres."""
    structure, (count, d) = structure_named(kind), means.shape
    spheres = np.resize(structure.of_variances(np.ones(d)), structure.public_shape(count, d))
    start = {
        "weights_init": np.ones(count) / count,
        "means_init": means,
        "precisions_init": spheres,
    }
    return GaussianMixture(
        count, covariance_type=kind, rank=RANK, tol=0, max_iter=n_iter, **start, **settings
    )


def assert_has_form(matrices, kind, tolerance=1e-7):
    values, d = np.linalg.eigvalsh(matrices), matrices.shape[1]
    if kind == "ppca":
        assert_allclose(values[:, :-RANK] / values[:, :1], 1, tolerance)
    elif kind == "factor":
        between = np.linalg.svd(matrices[:, : d // 2, d // 2 :], compute_uv=False)
        assert (between[:, RANK] < tolerance * between[:, 0]).all()
    else:
        volumes = np.exp(np.log(values).mean(axis=1))
        shapes, products = values / volumes[:, None], matrices @ matrices[0]
        assert kind[0] == "V" or np.allclose(volumes, volumes[0], tolerance, 0)
        assert kind[1] == "V" or np.allclose(shapes, shapes[0] if kind[1] == "E" else 1, tolerance)
        assert kind[2] == "V" or np.allclose(products, products.mT, atol=tolerance * products.max())
        assert kind[2] != "I" or np.array_equal(matrices, matrices * np.eye(d))


def assert_never_falls(history):
    assert np.diff(history).min(initial=0) > -1e-10 * abs(history[-1])


@pytest.mark.parametrize("code", MCLUST_CODES)
def test_m_steps_and_counts_are_mclusts(code):
    model, (n_parameters, covariances) = from_spheres(code, IRIS[::50], 1).fit(IRIS), MCLUST[code]
    assert (model.aic(IRIS) + 2 * len(IRIS) * model.score(IRIS)) / 2 == pytest.approx(n_parameters)
    if code != "VVE":
        assert_allclose(model.components()[1], covariances, atol=1e-7)


def test_vve_is_the_maximum_that_mclust_misses_by_leaving_out_the_volumes():
    shares = softmax(-((IRIS[:, None] - IRIS[::50]) ** 2).sum(axis=2) / 2, axis=1)
    counts = shares.sum(axis=0)
    S = np.array([np.cov(IRIS.T, aweights=weights, bias=True) for weights in shares.T])

    def deviance(matrices):
        traces = np.trace(np.linalg.solve(matrices, S), axis1=1, axis2=2)
        return counts @ (np.linalg.slogdet(matrices)[1] + traces)

    def torque(matrices, weights):
        """The deviance's gradient with respect to a turn of the common axes."""
        pull = np.einsum("k,kij->ij", weights, np.linalg.solve(matrices, S))
        return abs(pull - pull.T).max()

    ours, theirs = from_spheres("VVE", IRIS[::50], 1).fit(IRIS).covariances_, MCLUST["VVE"][1]
    assert_allclose(ours, theirs, atol=0.004)
    assert deviance(ours) < deviance(theirs) - 0.3
    assert torque(ours, counts) < 1e-4 < 1 < torque(theirs, counts)
    assert torque(theirs, counts * np.linalg.det(theirs) ** 0.25) < 1e-4


@pytest.mark.parametrize("seed", range(10))
def test_vve_beats_mclusts_bic_on_wine(seed):
    assert GaussianMixture(3, covariance_type="VVE", random_state=seed).fit(WINE).bic(WINE) < 6850


def test_axes_turn_from_a_start_with_equal_variances():
    X = np.array([[2, 2], [-2, -2], [1, -1], [-1, 1.0]])
    model = from_spheres("VVE", np.array([[0, 0], [100, 100.0]]), 1).fit(np.vstack([X, X + 100]))
    assert_allclose(model.covariances_, [np.cov(X.T, bias=True)] * 2)


@each_new
@pytest.mark.parametrize("share_missing", [0, 0.1])
def test_a_default_fit_climbs_within_its_structure(kind, share_missing):
    X = clusters(apart=1.5)[0]
    X[np.random.default_rng(1).random(X.shape) < share_missing] = np.nan
    model = GaussianMixture(3, covariance_type=kind, rank=RANK, random_state=0).fit(X)
    assert model.converged_
    assert_has_form(model.components()[1], kind)
    # One start leaves more of the climb to be seen than a search does.
    assert_never_falls(model.set_params(n_init=1).fit(X).lower_bounds_)
    assert model.score(X) == pytest.approx(model.lower_bound_, abs=1e-4)


@pytest.mark.parametrize(("kind", "d"), [*((kind, 6) for kind in NEW), ("factor", WIDE)])
def test_weights_count_as_copies_on_any_route(kind, d):
    dask_array = pytest.importorskip("dask.array")
    X, weights = clusters(300, d, apart=1)[0], np.arange(300) % 3
    model, copies = from_spheres(kind, X[:75:25], 4), X.repeat(weights, axis=0)
    weighted = model.fit(X, sample_weight=weights).covariances_
    assert_allclose(model.fit(copies).covariances_, weighted, atol=1e-6)
    in_chunks = dask_array.from_array(copies, chunks=(100, d))
    assert_allclose(
        model.fit(in_chunks).covariances_, weighted, atol=1e-3 if "VE" in kind else 1e-6
    )


@each_new
def test_degenerate_columns_give_a_finite_fit(kind):
    X = clusters(200, 4)[0]
    X = np.column_stack([X, X[:, 0], np.ones(len(X))])
    model = GaussianMixture(3, covariance_type=kind, rank=RANK, n_init=1, random_state=0)
    if kind in ("EII", "ppca"):  # one variance serves many columns
        model.fit(X)
    else:
        with pytest.warns(DegenerateFitWarning):
            model.fit(X)
    assert model.converged_ and np.isfinite(model.score(X))


@pytest.mark.parametrize(("X", "rank"), [(WINE, 1), (WINE, 8), (clusters(5000, 40)[0], 3)])
def test_one_ppca_component_is_pca(X, rank):
    model, peer = GaussianMixture(covariance_type="ppca", rank=rank).fit(X), PCA(rank).fit(X)
    biased = (len(X) - 1) / len(X)
    assert_allclose(model.covariances_[0], peer.get_covariance() * biased, 1e-7, 1e-10)
    assert_allclose(model.noise_variance_, peer.noise_variance_ * biased)
    lengths = np.sqrt((peer.explained_variance_ - peer.noise_variance_) * biased)
    assert_allclose(model.loadings_[0], peer.components_.T * lengths, atol=1e-7)


@pytest.mark.parametrize("d", [8, WIDE])
def test_one_factor_component_is_factor_analysis(d):
    X = clusters(1000, d, count=1)[0]
    model = GaussianMixture(covariance_type="factor", rank=RANK).fit(X)
    peer = FactorAnalysis(RANK, tol=1e-9, svd_method="lapack").fit(X)
    assert model.score(X) == pytest.approx(peer.score(X), abs=1e-5)
    assert_allclose(model.noise_variance_[0], peer.noise_variance_, 5e-3)


@each_low_rank
@pytest.mark.parametrize("share_missing", [0, 0.002])
def test_wide_rows_reach_each_clusters_own_fit(kind, share_missing):
    X, labels = clusters(900, WIDE)
    X[np.random.default_rng(1).random(X.shape) < share_missing] = np.nan
    settings = {"covariance_type": kind, "rank": RANK, "tol": 1e-12, "reg_covar": 0.1}
    model = GaussianMixture(3, means_init=np.nan_to_num(X[:75:25]), **settings).fit(X)
    for label, covariance in enumerate(model.covariances_):
        alone = GaussianMixture(**settings).fit(X[labels == label])
        assert_allclose(covariance, alone.covariances_[0], atol=1e-4)


@each_low_rank
@pytest.mark.parametrize("apart", [0.3, 2, 10])  # the leading features rule out none, some or all
def test_wide_rows_are_scored_by_their_rank_until_the_matrices_are_edited(kind, apart):
    X = clusters(333, WIDE, count=5, apart=apart)[0]
    model = GaussianMixture(5, covariance_type=kind, rank=RANK, n_init=1, random_state=0).fit(X)
    assert_never_falls(model.lower_bounds_)
    for is_edited in (False, True):
        pairs = zip(model.means_, model.covariances_, strict=True)
        logs = np.transpose([multivariate_normal(*pair).logpdf(X) for pair in pairs])
        joint = logs + np.log(model.weights_)
        assert isinstance(model._prepare(X)[1], LowRankDensities) != is_edited
        assert_allclose(model.score_samples(X), np.logaddexp.reduce(joint, axis=1), 1e-10)
        assert_allclose(model.predict_proba(X), softmax(joint, axis=1), atol=1e-9)
        assert_array_equal(model.predict(X), joint.argmax(axis=1))
        given = model.means_, model.covariances_, kind
        assert_allclose(kernels.log_gaussian(X, *given, rank=RANK), logs)
        model.covariances_ = model.covariances_ + 1e-4 * np.cov(X.T)
    with pytest.raises(ValueError, match="infinit"):
        model.fit(X).predict(X + np.inf)


@each_new
def test_each_class_keeps_the_structure_when_shrunk(kind):
    X, labels = clusters(200, count=4, apart=10)
    model = GMMClassifier(2, covariance_type=kind, rank=RANK, n_init=2, random_state=0)
    assert model.fit(X, labels % 2).score(X, labels % 2) > 0.95
    for matrices in model.components()[1].reshape(2, 2, 6, 6):
        assert_has_form(matrices, kind)


@pytest.mark.parametrize(("kind", "d"), [("EII", 6), ("VVE", 6), ("VEV", 6), ("factor", WIDE)])
def test_hmms_and_networks_take_them_and_are_saved(kind, d, tmp_path):
    (X, labels), settings = (
        clusters(d=d, count=4, apart=10),
        {"covariance_type": kind, "rank": RANK},
    )
    chain = GaussianHMM(4, n_init=1, random_state=0, **settings).fit(X)
    assert len(set(zip(chain.predict(X), labels, strict=True))) == 4
    assert_has_form(chain.covars_, kind)
    assert_never_falls(chain.history_)

    mixed = GMMHMM(2, 2, n_init=1, random_state=0, **settings).fit(X)
    for covariances in mixed.covars_ if kind != "EII" else ():
        assert_has_form(covariances, kind)
    network = RBFClassifier(4, standardize=False, per_class=False, random_state=0, **settings)
    assert_has_form(network.fit(X, labels).components()[1], kind)
    for model in (chain, mixed, network, GaussianMixture(2, n_init=1, **settings).fit(X)):
        save(model, tmp_path / "model.npz")
        assert_array_equal(load(tmp_path / "model.npz").predict(X), model.predict(X))


@pytest.mark.parametrize("kind", ["full", "diag", "factor"])
def test_chosen_states_keep_their_means_and_covariances(kind):
    X, labels = clusters(apart=12)
    model = GaussianHMM(3, kind, rank=RANK, frozen={"means_": [0], "covars_": [1]})
    model.means_, model.covars_ = X[:75:25].copy(), np.array([3 * np.eye(6)] * 3)
    model.fit(X)
    assert_array_equal(model.means_[0], X[0])
    assert_array_equal(model.covars_[1], 3 * np.eye(6))
    assert_allclose(model.means_[1], X[labels == 1].mean(axis=0))
    about_frozen_mean = ((X[labels == 0] - X[0]) ** 2).mean(axis=0)
    assert_allclose(
        model.covars_[0].diagonal(), about_frozen_mean, 1e-2 if kind == "factor" else 1e-7
    )


def test_a_state_keeps_its_mixing_weights():
    model = GMMHMM(2, 2, frozen={"weights_": [1]}, n_init=1, random_state=0)
    model.weights_ = np.array([[0.9, 0.1]] * 2)
    model.fit(clusters(count=4)[0])
    assert model.weights_[1].tolist() == [0.9, 0.1] and model.weights_[0, 0] != 0.9


@pytest.mark.parametrize("kind", ["tied", "VVE"])
def test_shared_covariances_are_frozen_together(kind):
    model = GaussianHMM(2, kind, frozen={"covars_": [0]})
    model.covars_ = np.array([np.eye(4)] * 2)
    with pytest.raises(ValueError, match="only in all components"):
        model.fit(IRIS)
    assert_array_equal(model.set_params(frozen={"covars_": True}).fit(IRIS).covars_[1], np.eye(4))


def test_an_inverse_root_survives_an_eigenvalue_that_rounding_made_negative():
    (root,) = _inverse_root(matrix := np.array([[[3.0, 1.0], [1.0, 2.0]]]))
    assert_allclose(root @ root.T, np.linalg.inv(np.eye(2) + matrix[0]))
    (root,) = _inverse_root(np.diag([3.0, -2.0])[None])
    assert_allclose(root @ root.T, np.diag([0.25, 1]))


@each_low_rank
def test_the_default_rank_is_one_and_adapted_means_keep_their_loadings(kind):
    model = GaussianMixture(2, covariance_type=kind, n_init=1, random_state=0).fit(IRIS)
    assert model.loadings_.shape == (2, 4, 1)
    adapted = model.adapt(IRIS[::5] + 0.1)
    assert_allclose(adapted.loadings_, model.loadings_)
    assert_allclose(adapted.noise_variance_, model.noise_variance_)


@pytest.mark.parametrize("rank", [0, 4, 1.5])
def test_a_bad_rank_is_named(rank):
    with pytest.raises(ValueError, match="rank"):
        GaussianMixture(covariance_type="ppca", rank=rank).fit(IRIS)


def test_a_sweep_goes_on_to_mclusts_structures():
    result = fastkernels.sweep(WINE, kernels=3, seeds=1)
    assert len(result.table) == 14 and "rank" not in result.table
    assert result.best_.covariance_type == "VVE"


def test_on_one_feature_a_sweep_tries_mclusts_two_models():
    result = fastkernels.sweep(IRIS[:, 2:3], kernels=2, covariances="mclust", seeds=1)
    assert result.table["covariance"].tolist() == ["VII", "EII"]


def test_a_sweep_tries_ranks():
    X = clusters(d=12)[0]
    result = fastkernels.sweep(
        X, kernels=3, covariances=["VEI", "factor"], rank=[1, 2, 12], seeds=1
    )
    assert result.table["rank"].tolist() == [2, 1, 0]
    assert str(result.setting) == "mixture with 3 rank-2 factor components"
    assert result.best_.rank == 2 and "can have the ranks 12" in result.notes[-1]
