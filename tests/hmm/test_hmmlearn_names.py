"""hmmlearn's helpers, constants and monitor, under the same names."""

import numpy as np
import pytest
from hmm.models import COVARIANCE_TYPES, assert_same_parameters, build, covariances, each_estimator
from hmmlearn import base as their_base
from hmmlearn import hmm as hmmlearn
from hmmlearn import stats as their_stats
from hmmlearn import utils as their_utils
from numpy.testing import assert_allclose
from sklearn.base import clone

from fastkernels import base, hmm, stats, utils


def test_constants():
    assert base.DECODER_ALGORITHMS == their_base.DECODER_ALGORITHMS
    assert hmm.COVARIANCE_TYPES == hmmlearn.COVARIANCE_TYPES
    assert set(hmmlearn.__all__) <= set(hmm.__all__)


@pytest.mark.parametrize("name", ["normalize", "log_normalize"])
@pytest.mark.parametrize("axis", [None, 0, 1, 2, -1])
def test_normalizing(name, axis):
    ours = np.random.default_rng(0).random((3, 1, 4))
    theirs = ours.copy()
    assert getattr(utils, name)(ours, axis) is getattr(their_utils, name)(theirs, axis)
    assert_allclose(ours, theirs)


@pytest.mark.parametrize("kind", COVARIANCE_TYPES)
def test_covariances_and_densities(kind):
    rng = np.random.default_rng(0)
    covars = covariances(rng, kind, (4,), 3)
    assert_allclose(
        utils.fill_covars(covars, kind, 4, 3), their_utils.fill_covars(covars, kind, 4, 3)
    )
    arguments = rng.normal(size=(20, 3)), rng.normal(size=(4, 3)), covars, kind
    expected = their_stats.log_multivariate_normal_density(*arguments)
    assert_allclose(stats.log_multivariate_normal_density(*arguments), expected, 1e-12)


@each_estimator
def test_a_monitor_of_ones_own_ends_the_fit(name, kind):
    X, models = build(name, kind, seed=1).sample(300, random_state=0)[0], []
    for library, parent in ((hmm, base), (hmmlearn, their_base)):

        class Three(parent.ConvergenceMonitor):
            converged = property(lambda self: self.iter == 3)

        model = build(name, kind, library, n_iter=50, tol=1e9, init_params="", params="st")
        model.monitor_ = Three(model.monitor_.tol, model.monitor_.n_iter, False)
        models.append(model.fit(X).fit(X))
    assert_same_parameters(*models)
    assert_allclose(models[0].monitor_.history, models[1].monitor_.history, 1e-10)
    assert len(models[0].history_) == 3


def test_a_plain_monitor_stops_on_its_own_tol(capsys):
    X = build("PoissonHMM", seed=1).sample(300, random_state=0)[0]
    monitored = build("PoissonHMM", n_iter=500, tol="auto")
    monitored.monitor_ = base.ConvergenceMonitor(0.1, 500, verbose=True)
    assert_same_parameters(monitored.fit(X), build("PoissonHMM", n_iter=500, tol=0.1).fit(X))
    assert len(capsys.readouterr().err.splitlines()) == monitored.monitor_.iter > 2


@each_estimator
def test_a_model_built_by_hand_knows_its_width(name, kind):
    ours, theirs = build(name, kind, d=4), build(name, kind, hmmlearn, d=4)
    theirs.sample(1)
    assert ours.n_features == clone(ours).n_features == theirs.n_features
    assert getattr(type(ours)(2), "n_features", None) is None
