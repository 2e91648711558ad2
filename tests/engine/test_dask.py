"""The Gaussian estimators on a real cluster of worker processes."""

import os
import signal

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, wait
from numpy.testing import assert_allclose

from fastkernels import GaussianMixture, GMMClassifier, RBFClassifier, RBFRegressor
from fastkernels.engine.cluster import ClusterData

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
START = {"means_init": np.outer([0, 2, 5], np.ones(4)), "tol": 0, "max_iter": 5}


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    no_rebalancing = dask.config.set({"distributed.scheduler.work-stealing": False})
    with no_rebalancing, LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def table(rng):
    y = rng.integers(3, size=1500)
    return rng.normal(size=(1500, 4)) + 3 * y[:, None], y


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
def test_mixture_agrees_and_predicts_lazily(client, rng, table, kind):
    X, weights = table[0], rng.uniform(size=1500)
    X[::50, 1] = np.nan
    remote = da.from_array(X, chunks=((700, 0, 1, 799), 3))
    local = GaussianMixture(3, covariance_type=kind, **START).fit(X, sample_weight=weights)
    model = GaussianMixture(3, covariance_type=kind, **START)
    model.fit(remote, sample_weight=da.from_array(weights, 400))
    assert_allclose(model.covariances_, local.covariances_, rtol=1e-10)
    for method in ["predict", "predict_proba", "score_samples", "impute"]:
        lazy = getattr(model, method)(remote)
        assert isinstance(lazy, da.Array)
        assert_allclose(lazy.compute(), getattr(local, method)(X), rtol=1e-9)
    assert model.bic(remote) == pytest.approx(local.bic(X))


@pytest.mark.parametrize(
    "model",
    [GMMClassifier(2), RBFClassifier(12), RBFRegressor(12), RBFRegressor(9, alpha=0)],
    ids=str,
)
def test_supervised_models_agree(client, table, model):
    X, y = table
    y = y if isinstance(model, RBFRegressor) else np.array(["a", "b", "c"])[y]
    expected = model.set_params(random_state=0).fit(X, y).predict(X)
    remote = da.from_array(X, chunks=(400, 4))
    found = model.fit(remote, da.from_array(y, 333)).predict(remote).compute()
    assert found.tolist() == pytest.approx(expected.tolist(), abs=1e-8)


def test_rows_stay_on_the_workers(client):
    X = da.random.default_rng(0).normal(size=(800_000, 4), chunks=(100_000, 4)).persist()
    wait(X)

    def bytes_sent():
        return sum(
            client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values()
        )

    before = bytes_sent()
    GaussianMixture(3, tol=0, max_iter=5).fit(X)
    assert bytes_sent() - before < X.blocks[0].nbytes / 4


def test_a_killed_worker_changes_nothing(client, table, monkeypatch):
    total, passes = ClusterData.total, []

    def total_after_a_kill(*args):
        passes.append(args)
        if len(passes) == 5:
            holders = [worker for worker, keys in client.has_what().items() if keys]
            os.kill(client.run(os.getpid)[holders[0]], signal.SIGKILL)
        return total(*args)

    monkeypatch.setattr(ClusterData, "total", total_after_a_kill)
    model = GaussianMixture(3, **START).fit(da.from_array(table[0], chunks=(200, 4)))
    assert len(passes) > 5
    assert_allclose(
        model.covariances_, GaussianMixture(3, **START).fit(table[0]).covariances_, rtol=1e-10
    )
