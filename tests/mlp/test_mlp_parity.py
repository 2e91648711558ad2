"""From the same seed, the networks take scikit-learn's steps."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model, neural_network
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastkernels import MLPClassifier, MLPRegressor, Perceptron

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

rng = np.random.default_rng(0)
X = rng.normal(size=(330, 7))
SIGNAL = X @ rng.normal(size=(7, 4)) + rng.normal(size=(330, 4))
WEIGHTS = rng.random(330) * 2
TASKS = {
    "binary": (MLPClassifier, np.where(SIGNAL[:, 0] > 0, "yes", "no"), {}),
    "multiclass": (MLPClassifier, SIGNAL.argmax(axis=1) * 3, {}),
    "multilabel": (MLPClassifier, (SIGNAL > 0).astype(int), {}),
    "one target": (MLPRegressor, SIGNAL[:, 0], {}),
    "four targets": (MLPRegressor, SIGNAL, {}),
    "counts": (MLPRegressor, rng.poisson(np.exp(X[:, 0] / 2)), {"loss": "poisson"}),
}
SETTINGS = [
    {},
    {"activation": "tanh", "alpha": 0.5, "batch_size": 330},
    {"activation": "logistic", "shuffle": False, "beta_1": 0.5, "beta_2": 0.9, "epsilon": 1e-3},
    {"hidden_layer_sizes": (), "batch_size": 1, "max_iter": 1},
    {"solver": "sgd", "activation": "identity"},
    {"solver": "sgd", "nesterovs_momentum": False, "learning_rate": "invscaling"},
    {"solver": "sgd", "momentum": 0, "learning_rate": "adaptive", "tol": 9, "max_iter": 30},
    {"early_stopping": True, "max_iter": 30, "tol": 0.01, "learning_rate_init": 0.01},
]


def pair(task, **options):
    ours, y, extra = TASKS[task]
    usual = {"hidden_layer_sizes": (19, 5), "batch_size": 64, "max_iter": 4, "n_iter_no_change": 2}
    options = usual | {"random_state": 0} | extra | options
    return ours(**options), getattr(neural_network, ours.__name__)(**options), y


def assert_same_network(ours, theirs, tolerance=1e-8):
    parts = ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_
    for mine, other in zip(*parts, strict=True):
        assert_allclose(mine, other, rtol=0, atol=tolerance, strict=True)
    for name in ("n_iter_", "t_", "n_layers_", "n_outputs_", "out_activation_"):
        assert getattr(ours, name) == getattr(theirs, name)
    if hasattr(theirs, "loss_curve_"):
        assert_allclose(ours.loss_curve_, theirs.loss_curve_, rtol=tolerance)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("options", SETTINGS, ids=str)
@pytest.mark.parametrize("task", TASKS)
def test_steps_match(task, options, weights):
    ours, theirs, y = pair(task, **options)
    assert_same_network(ours.fit(X, y, weights), theirs.fit(X, y, weights))
    assert ours.score(X, y, weights) == pytest.approx(theirs.score(X, y, weights))
    if ours.early_stopping:
        assert_allclose(ours.validation_scores_, theirs.validation_scores_)
    if isinstance(ours, MLPRegressor):
        assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-8, strict=True)
    else:
        assert_array_equal(ours.predict(X), theirs.predict(X))
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-8)
        assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-8)


@pytest.mark.parametrize("task", ["binary", "multiclass", "one target", "counts"])
def test_lbfgs_matches(task):
    ours, theirs, y = pair(task, solver="lbfgs", activation="tanh", max_iter=10)
    assert_same_network(ours.fit(X, y, WEIGHTS), theirs.fit(X, y, WEIGHTS), 1e-7)
    assert ours.loss_ == ours.loss_curve_[-1] == pytest.approx(theirs.loss_)


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_partial_fit_and_warm_start_match(solver):
    ours, theirs, y = pair("multiclass", solver=solver, learning_rate="invscaling")
    for model in (ours, theirs):
        for rows in np.array_split(np.argsort(y), 4):  # each part lacks some classes
            model.partial_fit(X[rows], y[rows], classes=np.unique(y))
        model.set_params(warm_start=True).fit(X, y)
    assert_same_network(ours, theirs)


def test_sparse_input_matches():
    ours, theirs, y = pair("multiclass", batch_size=300)
    rows = sparse.csr_array(X * (X > 0.5))
    assert_same_network(ours.fit(rows, y), theirs.fit(rows, y))
    assert_allclose(ours.predict_proba(rows.tocsc()), theirs.predict_proba(rows))


def test_float32_stays_float32_and_close():
    ours, theirs, y = pair("multiclass", activation="tanh")
    rows = X.astype(np.float32)
    assert_same_network(ours.fit(rows, y), theirs.fit(rows, y), 1e-5)
    for given in (rows, X):
        assert_allclose(ours.predict_proba(given), theirs.predict_proba(given), 1e-4, strict=True)


def test_batches_shared_among_threads_match():
    ours, theirs, y = pair("multiclass", hidden_layer_sizes=(400, 400), batch_size=200, max_iter=2)
    assert_same_network(ours.fit(X, y, WEIGHTS), theirs.fit(X, y, WEIGHTS))


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fit_intercept": False, "eta0": 0.3, "class_weight": "balanced"},
        *(
            {"penalty": p, "alpha": 0.01, "tol": None, "max_iter": 6}
            for p in ("l1", "l2", "elasticnet")
        ),
    ],
    ids=str,
)
def test_unshuffled_perceptron_matches(task, options):
    y = TASKS[task][1]
    ours = Perceptron(shuffle=False, **options).fit(X, y, sample_weight=WEIGHTS)
    theirs = linear_model.Perceptron(shuffle=False, **options).fit(X, y, sample_weight=WEIGHTS)
    assert (ours.n_iter_, ours.t_) == (theirs.n_iter_, theirs.t_)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-8, strict=True)
    assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize(
    "ours, theirs",
    [
        (MLPClassifier, neural_network.MLPClassifier),
        (MLPRegressor, neural_network.MLPRegressor),
        (Perceptron, linear_model.Perceptron),
    ],
)
def test_defaults_and_positional_parameters_match(ours, theirs):
    def positional(call):
        parameters = inspect.signature(call).parameters.values()
        return [p.name for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]

    assert theirs().get_params().items() <= ours().get_params().items()
    for method in ("__init__", "fit", "partial_fit"):
        assert positional(getattr(ours(), method)) == positional(getattr(theirs(), method))


def allowed_failures(estimator):
    reason = "A perceptron corrects itself between the copies of a repeated row."
    forms = ("dense", "sparse") if isinstance(estimator, Perceptron) else ()
    return {f"check_sample_weight_equivalence_on_{form}_data": reason for form in forms}


@parametrize_with_checks(
    [MLPClassifier(), MLPRegressor(), Perceptron()], expected_failed_checks=allowed_failures
)
def test_estimator_checks(estimator, check):
    check(estimator)
