"""What the networks promise beyond scikit-learn's: safety, determinism and more activations."""

import copy
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from fastkernels import MLPClassifier, MLPRegressor, Perceptron
from fastkernels.datasets import load_mnist14

pytestmark = [
    pytest.mark.filterwarnings("error::RuntimeWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 5))
y = (X @ rng.normal(size=(5, 3))).argmax(axis=1)
XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
MODELS = [
    MLPClassifier(9, "tanh", max_iter=5, random_state=0),
    MLPRegressor(hidden_layer_sizes=9, solver="lbfgs", max_iter=5, random_state=0),
    Perceptron(),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def outputs(model, rows):
    names = ("predict_proba", "decision_function", "predict")
    return next(getattr(model, name) for name in names if hasattr(model, name))(rows)


def test_one_layer_fails_xor_and_two_solve_it():
    assert Perceptron().fit(*XOR).score(*XOR) < 1
    assert MLPClassifier((), solver="lbfgs", random_state=0).fit(*XOR).score(*XOR) < 1
    assert MLPClassifier(8, "tanh", solver="lbfgs", random_state=0).fit(*XOR).score(*XOR) == 1


def test_a_hidden_layer_reads_the_shipped_digits():
    digits = load_mnist14()
    model = MLPClassifier(30, batch_size=32, max_iter=20, random_state=0)
    assert model.fit(digits.X_train, digits.y_train).score(digits.X_test, digits.y_test) > 0.88


@pytest.mark.parametrize("labels", [y, y == 0], ids=["three classes", "two classes"])
@pytest.mark.parametrize(
    "loss, output",
    [("log_loss", "softmax"), ("log_loss", "logistic")]
    + [("squared_error", output) for output in ("auto", "softmax", "logistic")],
)
def test_every_output_and_loss_classifies(loss, output, labels):
    model = MLPClassifier(16, "softplus", loss=loss, output_activation=output, random_state=0)
    assert model.set_params(learning_rate_init=0.02).fit(X, labels).score(X, labels) > 0.93
    assert hasattr(model, "predict_proba") == (output != "auto")
    if output != "auto":
        probabilities = model.predict_proba(X)
        assert_allclose(probabilities.sum(axis=1), 1)
        assert_array_equal(model.classes_[probabilities.argmax(axis=1)], model.predict(X))
        assert np.isfinite(model.predict_log_proba(X * 1e6)).all()


def test_a_linear_layer_reaches_least_squares_on_several_targets():
    Y = np.eye(3)[y]
    model = MLPRegressor(hidden_layer_sizes=(), solver="lbfgs", alpha=0, tol=1e-9).fit(X, Y)
    solution = np.linalg.lstsq(np.column_stack([X, np.ones(len(X))]), Y)[0]
    assert_allclose(np.vstack([*model.coefs_, *model.intercepts_]), solution, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 8},
        {"batch_size": 8, "early_stopping": True},
        {"batch_size": 270, "early_stopping": True},
        {"hidden_layer_sizes": (), "max_iter": 3},  # huge, but still finite
        {"hidden_layer_sizes": (400, 400)},
    ],
    ids=str,
)
def test_divergence_names_the_rate_and_the_scale(options, dtype):
    model = MLPRegressor(solver="sgd", learning_rate_init=0.25, random_state=0, **options)
    with pytest.raises(ValueError, match=r"learning rate.*0\.25.*as large as 50\b"):
        model.fit((X * 50 / abs(X).max()).astype(dtype), y)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_other_overflows_are_errors_too():
    huge = (X * 1e30).astype(np.float32)
    for model in (MLPClassifier(), Perceptron()):
        with pytest.raises(ValueError, match="learning rate"):
            model.fit(huge, y)
    with pytest.raises(ValueError, match="learning rate"):
        MLPRegressor(solver="lbfgs").fit(X * 1e200, y)


def test_large_targets_are_not_mistaken_for_divergence():
    assert MLPRegressor(max_iter=3).fit(X, y * 1e9).loss_ > 1e15


@each_model
@pytest.mark.parametrize("bad, name", [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_bad_values_are_named_and_leave_the_model_whole(model, bad, name):
    model = clone(model).fit(X, y)
    before, spoiled = copy.deepcopy(vars(model)), X.copy()
    spoiled[-1, -1] = bad
    calls = [lambda: model.predict(sparse.csr_array(spoiled))]
    calls += [lambda: model.fit(sparse.csr_array(spoiled), y)]
    calls += [lambda: model.fit(spoiled[:, 1:], y % 2), lambda: model.predict(spoiled)]
    if hasattr(model, "partial_fit"):
        calls.append(lambda: model.partial_fit(spoiled, y))
    for call in calls:
        with pytest.raises(ValueError, match=name):
            call()
        np.testing.assert_equal(vars(model), before)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
@pytest.mark.parametrize(
    "model",
    [
        MLPClassifier(warm_start=True, n_iter_no_change=np.inf),
        Perceptron(warm_start=True, tol=None),
    ],
)
def test_an_interrupted_fit_leaves_the_model_whole(model):
    model = clone(model).set_params(max_iter=2).fit(X, y).set_params(max_iter=10**9)
    before = copy.deepcopy(vars(model))
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            model.fit(X, y)
    finally:
        signal.signal(signal.SIGALRM, handler)
    np.testing.assert_equal(vars(model), before)


@pytest.mark.parametrize("width", [10**7, 2**31 - 1])
def test_a_network_too_large_for_memory_is_refused(width):
    with pytest.raises(MemoryError, match="GB"):
        MLPClassifier((width,) * 4).fit(X, y)


@pytest.mark.parametrize(
    "model",
    [
        MLPClassifier((300, 200), batch_size=4100, max_iter=2, random_state=0),
        MLPClassifier((100, 50), solver="lbfgs", max_iter=3, random_state=0),
        Perceptron(max_iter=3, penalty="elasticnet"),
    ],
)
def test_threads_never_change_a_result(model):
    rows, labels = np.tile(X, (30, 12)), np.tile(y, 30) + 3 * (np.arange(9000) % 3)
    models = [clone(model).set_params(n_jobs=n_jobs) for n_jobs in (1, 2, 5)]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda m: outputs(m.fit(rows, labels), rows), models))
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])


@each_model
def test_every_form_of_input_gives_the_same_answer(model):
    whole = np.round(X * 3)
    expected = outputs(clone(model).fit(whole, y), whole)
    frame = pd.DataFrame(whole, columns=list("abcde"))
    strided, backwards = np.repeat(whole, 2, axis=1)[:, ::2], whole[::-1].copy()[::-1]
    for rows in (whole.astype(int), whole.tolist(), whole.copy("F"), strided, backwards, frame):
        assert_array_equal(outputs(clone(model).fit(rows, pd.Series(y)), rows), expected)
    rows = sparse.coo_array(whole)
    assert_allclose(outputs(clone(model).fit(rows, y), rows), expected, atol=1e-9)
    assert_array_equal(outputs(clone(model).fit(whole, y), whole[7:8]), expected[7:8])


def test_a_weight_of_three_is_three_copies_in_a_full_batch():
    counts = np.arange(len(y)) % 4
    rows = np.repeat(np.arange(len(y)), counts)
    weighted = MLPClassifier(batch_size=len(y), max_iter=9, random_state=0).fit(X, y, counts)
    repeated = MLPClassifier(batch_size=len(rows), max_iter=9, random_state=0).fit(X[rows], y[rows])
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X))


def test_batches_without_weight_are_skipped():
    model = MLPClassifier(batch_size=1, shuffle=False, max_iter=2, random_state=0)
    weighted = clone(model).fit(X, y, sample_weight=np.arange(len(y)) % 2)
    assert_array_equal(weighted.coefs_[0], model.fit(X[1::2], y[1::2]).coefs_[0])


def test_weights_set_by_hand_are_used_and_checked():
    model = MLPRegressor(hidden_layer_sizes=(), max_iter=1).fit(X, y)
    model.coefs_[0][:], model.intercepts_ = 2, [np.array([1])]
    assert_allclose(model.predict(X), 2 * X.sum(axis=1) + 1)
    model.coefs_ = [np.ones((4, 1))]
    with pytest.raises(ValueError, match="do not form a network"):
        model.predict(X)
    with pytest.raises(ValueError, match="cannot continue"):
        model.partial_fit(X, y)


@pytest.mark.parametrize(
    "setting",
    [
        {"hidden_layer_sizes": (4, 0)},
        {"hidden_layer_sizes": 2.5},
        {"activation": "step"},
        {"batch_size": 0},
        {"learning_rate_init": 0},
        {"beta_1": 1},
        {"shuffle": "no"},
        {"output_activation": "identity"},
        {"n_jobs": 0},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        MLPClassifier(**setting).fit(X, y)


@pytest.mark.parametrize("model", [MLPClassifier(), Perceptron()])
def test_partial_fit_checks_the_classes(model):
    with pytest.raises(ValueError, match="first call"):
        model.partial_fit(X, y)
    with pytest.raises(ValueError, match=r"not in classes_.*\[2\]"):
        model.partial_fit(X, y, classes=[0, 1])
    assert not hasattr(model, "classes_")


@each_model
def test_the_epoch_limit_warns_and_verbose_shows_a_bar(model, capsys):
    with pytest.warns(ConvergenceWarning) as caught:
        clone(model).set_params(max_iter=2, verbose=True).fit(X, y)
    assert caught[0].filename == __file__
    assert "/2" in capsys.readouterr().err


def test_the_perceptron_stops_early_and_learns_in_parts():
    assert Perceptron(early_stopping=True).fit(X, y).score(X, y) > 0.85
    in_parts = Perceptron(shuffle=False)
    for rows in np.split(np.arange(len(y)), 3):
        in_parts.partial_fit(X[rows], y[rows], classes=[0, 1, 2])
    assert_allclose(in_parts.coef_, Perceptron(shuffle=False, max_iter=1).fit(X, y).coef_)
