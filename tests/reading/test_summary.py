"""Standard errors, against closed forms, plain differences, statsmodels and simulation."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from statsmodels.formula.api import ols
from statsmodels.tools.numdiff import approx_hess
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

import fastkernels
from fastkernels import GMMHMM, HMM, CategoricalHMM, GaussianHMM, GaussianMixture, Mixture
from fastkernels.distributions import Categorical, Distribution, Gamma, Normal, Poisson, StudentT
from fastkernels.engine.em import DegenerateFitWarning
from fastkernels.gaussians.structures import STRUCTURES
from fastkernels.hmm import Durations, Logistic
from fastkernels.reading.parameters import emission_listings, parts_in

MATRIX = np.array([[0.95, 0.05], [0.1, 0.9]])


def two_regimes(n_steps, seed=0):
    rng = np.random.default_rng(seed)
    states = np.zeros(n_steps, int)
    for step, chance in enumerate(rng.random(n_steps)):
        states[step] = chance < MATRIX[states[step - 1], 1]
    return states, rng


def series(n_steps=600, seed=0):
    states, rng = two_regimes(n_steps, seed)
    return rng.normal(2.5 * states, 1 + 0.5 * states)[:, None]


def clusters(n_rows=400, d=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, d)) @ (np.eye(d) + 0.4 * rng.normal(size=(d, d)))
    X[::3] = 1.5 * X[::3, ::-1] + 3
    return X


def of(table, parameter, what="std_error"):
    return table.loc[table.parameter == parameter, what].to_numpy()


def by_plain_differences(log_likelihood, estimates):
    return np.sqrt(np.linalg.inv(-approx_hess(estimates, log_likelihood)).diagonal())


@pytest.mark.parametrize("unit", [1.0, 1e-9, 1e9])
def test_one_gaussian_has_the_textbook_errors_in_any_units(unit):
    X = (clusters() + 1e4) * [unit, 1, 1]
    table, S = GaussianMixture().fit(X).summary(), np.cov(X.T, bias=True)
    assert_allclose(of(table, "means"), np.sqrt(S.diagonal() / len(X)), rtol=1e-4)
    wishart = (S**2 + np.outer(S.diagonal(), S.diagonal())) / len(X)
    assert_allclose(of(table, "covariances"), np.sqrt(wishart[np.triu_indices(3)]), rtol=1e-4)
    reach = of(table, "means", "upper") - of(table, "means", "estimate")
    assert_allclose(reach, 1.959964 * of(table, "means"), rtol=1e-5)


def test_known_states_give_binomial_errors_and_notes():
    states, rng = two_regimes(500)
    symbols = np.where(states, rng.choice(["b", "c"], 500), rng.choice(["a", "b", "c"], 500))
    model = HMM(2, {"$x": Categorical()}).fit(pd.DataFrame({"$x": symbols}), states=states)
    table = model.order_states([1, 0]).summary()
    shares, counts = of(table, "probabilities", "estimate"), np.bincount(states)[::-1].repeat(3)
    expected = np.where(shares > 0, np.sqrt(shares * (1 - shares) / counts), np.nan)
    assert_allclose(of(table, "probabilities"), expected, rtol=1e-4)
    assert table.iloc[0, :4].tolist() == ["probabilities", 0, "$x", "a"]
    assert table.note.tolist() == ["on a boundary", *[""] * 9, *["on a boundary"] * 2]
    assert table.loc[table.note != "", ["std_error", "lower", "upper"]].isna().all(axis=None)


def test_a_tied_mixture_with_gaps_and_weights_matches_plain_differences():
    X, weights = clusters(d=2), np.arange(400) % 3
    X[::7, 0] = np.nan
    model = GaussianMixture(2, covariance_type="tied", random_state=0).fit(X, None, weights)
    table, twin = model.summary().iloc[:-1], copy.deepcopy(model)

    def log_likelihood(v):
        twin.means_, twin.covariances_ = v[:4].reshape(2, 2), v[[[4, 5], [5, 6]]]
        twin.weights_ = np.array([v[7], 1 - v[7]])
        return twin.score_samples(X) @ weights

    expected = by_plain_differences(log_likelihood, table.estimate.to_numpy())
    assert_allclose(table.std_error, expected, rtol=0.01)
    assert table.component.isna().tolist() == [False] * 4 + [True] * 3 + [False]


def test_covariates_on_the_transitions_match_plain_differences():
    states, rng = two_regimes(600)
    frame = pd.DataFrame({"n": rng.poisson(1 + 4 * states), "z": rng.normal(50, 10, 600)})
    model = HMM(2, {"n": Poisson()}, Logistic(["z"]), random_state=0).fit(frame)
    table, twin = model.summary(), copy.deepcopy(model)
    free = table.iloc[[0, 1, 3, 4, 6, 7]]
    assert free.term.tolist() == ["", "", "to 1", "to 0", "to 1: z", "to 0: z"]

    def log_likelihood(v):
        twin.emissions_["n"].rates = v[:2, None]
        twin.transmat_ = np.array([[1 - v[2], v[2]], [v[3], 1 - v[3]]])
        twin.transitions_.slopes = np.array([[[0], [v[4]]], [[v[5]], [0]]])
        return twin.score(frame)

    expected = by_plain_differences(log_likelihood, free.estimate.to_numpy())
    assert_allclose(free.std_error, expected, rtol=0.02)


def test_dwell_times_have_errors():
    rng = np.random.default_rng(0)
    stays = 1 + rng.poisson(np.tile([5, 12], 60))
    X = rng.normal(20 * (np.arange(120) % 2).repeat(stays))
    table = HMM(2, Normal(), Durations("poisson"), random_state=0).fit(X).order_states().summary()
    rates = of(table, "rates", "estimate")
    assert_allclose(of(table, "rates"), np.sqrt(rates / 60), rtol=0.03)


@pytest.mark.parametrize("has_regressor", [False, True])
def test_errors_agree_with_statsmodels(has_regressor):
    x = np.random.default_rng(1).normal(size=600)
    y = series()[:, 0] + has_regressor * x
    peer = MarkovRegression(y, 2, exog=x if has_regressor else None, switching_variance=True).fit()
    model = HMM(2, Normal(covariates=["x"])) if has_regressor else GaussianHMM(2)
    model.set_params(random_state=0).fit(pd.DataFrame({"y": y, "x": x}) if has_regressor else y)
    table = model.order_states(np.argsort(peer.params[2:4])).summary()
    ours = pd.concat([table.query("term == 'to 0'"), table.iloc[: 4 + 2 * has_regressor]])
    assert_allclose(ours.estimate, peer.params, atol=0.03)
    assert_allclose(ours.std_error, peer.bse, rtol=0.1)


@pytest.mark.parametrize("offset", [0, 1e6])
def test_a_regression_has_the_errors_of_least_squares_however_far_its_covariates_lie(offset):
    frame = pd.DataFrame(clusters() + np.array([0, offset, 0]), columns=["y", "a", "b"])
    table = HMM(1, {"y": Normal(lags=1, covariates=["a", "b"])}).fit(frame).summary()
    peer = ols("y ~ y.shift() + a + b", frame).fit()
    assert_allclose(table.std_error[:4], peer.bse * np.sqrt(peer.df_resid / peer.nobs), rtol=1e-3)
    assert table.term[:4].tolist() == ["", "y lag 1", "a", "b"]


def test_intervals_cover_the_truth():
    truth, covered = [0, 2.5, 1, 2.25, 0.95, 0.05, 0.1, 0.9], []
    for seed in range(120):
        table = GaussianHMM(2, random_state=0).fit(series(seed=seed)).order_states().summary()[:8]
        covered.append((table.lower < truth) & (truth < table.upper))
    assert 0.92 < np.mean(covered) < 0.98


@pytest.mark.parametrize("kind", STRUCTURES)
def test_each_structure_has_a_coordinate_for_each_free_parameter(kind):
    model = GaussianMixture(2, covariance_type=kind, rank=1, n_init=1, random_state=0)
    family = model.fit(clusters(d=4))._as_distribution()[1]
    chart = emission_listings(parts_in(family, model), {}, None)["covariances"].chart
    moves = 1e-5 * np.eye(len(chart.owners))
    slopes = np.array([(chart.at(move) - chart.at(-move)).ravel() for move in moves])
    assert len(moves) == np.linalg.matrix_rank(slopes, 1e-10) == family.n_parameters() - 8


@pytest.mark.parametrize(
    ("kind", "rank"), [("VVE", None), ("EEV", None), ("ppca", 2), ("factor", 1)]
)
def test_a_structure_that_constrains_nothing_has_the_errors_of_a_full_one(kind, rank):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3)) + rng.normal(size=(400, 1)) * [1, 2, 1.5]
    table = GaussianMixture(covariance_type=kind, rank=rank).fit(X).summary()
    assert_allclose(table.std_error, GaussianMixture().fit(X).summary().std_error, rtol=0.02)


def test_a_mixture_in_one_state_has_the_errors_of_a_mixture():
    X = clusters(d=2)
    inner = GMMHMM(1, 2, covariance_type="full", random_state=0).fit(X).summary()
    plain = GaussianMixture(2, random_state=0).fit(X).summary()
    for ours, theirs in [("means", "means"), ("covars", "covariances"), ("weights", "weights")]:
        assert_allclose(np.sort(of(inner, ours)), np.sort(of(plain, theirs)), rtol=0.02)
    assert of(inner, "covars", "term")[:2].tolist() == ["component 0", "component 0: 1"]


def test_a_weight_counts_copies_of_a_sequence():
    first, second = series(200, 1), series(200, 2)
    model = GaussianHMM(2, random_state=0).fit([first, second], sample_weight=[3, 1])
    assert_allclose(
        model.summary().std_error, model.summary([first] * 3 + [second]).std_error, 1e-4
    )


class Exponential(Distribution):
    parameters = ("rates",)

    def __init__(self, rates=None):
        self.rates = rates

    def log_likelihoods(self, X):
        return np.log(self.rates) - X * self.rates

    def statistics(self, X, weights):
        return weights.sum(axis=0), X[:, 0] @ weights

    def maximize(self, statistics):
        return {"rates": statistics[0] / statistics[1]}


def test_a_users_family_needs_to_declare_nothing():
    waits = np.random.default_rng(0).exponential(1e4, (400, 1))
    table = Mixture(1, Exponential()).fit(waits).summary()
    assert_allclose(of(table, "rates"), 1 / waits.mean() / 20, rtol=1e-4)


def test_estimates_at_the_ends_of_their_ranges_are_noted():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"light": rng.uniform(size=300), "none": 0, "size": rng.gamma(2, size=300)}
    )
    parts = {"light": StudentT(), "none": Poisson(), "size": Gamma()}
    table = Mixture(1, parts).fit(frame).summary()
    assert table.loc[table.note != "", "column"].tolist() == ["light", "none", "size", ""]
    assert set(table.note) == {"", "on a boundary"}


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_a_collapsed_covariance_is_on_a_boundary(kind):
    X = np.vstack([clusters(d=2), np.full((30, 2), 20.0)])
    with pytest.warns(DegenerateFitWarning):
        model = GaussianMixture(2, covariance_type=kind, means_init=[[0, 0], [20, 20]]).fit(X)
    notes = model.summary().query("parameter == 'covariances'").groupby("component").note.unique()
    assert notes.map(list).tolist() == [[""], ["on a boundary"]]


def test_what_the_data_cannot_tell_is_not_identified():
    coins = np.random.default_rng(0).integers(2, size=(300, 1))
    table = Mixture(2, Categorical(probabilities=[[0.7, 0.3], [0.3, 0.7]])).fit(coins).summary()
    assert set(table.note) == {"not identified"}

    frame = pd.DataFrame(clusters(), columns=["y", "a", "b"]).eval("twice_a = 2 * a")
    table = Mixture(1, Normal(covariates=["a", "b", "twice_a"])).fit(frame).summary()
    assert table.loc[table.note == "not identified", "term"].tolist() == ["a", "twice_a"]


def test_frozen_values_have_no_error_and_add_to_no_other():
    X, model = series(), GaussianHMM(2, params="smc", frozen={"means_": [0]})
    free = GaussianHMM(2, random_state=0).fit(X)
    model.means_, model.transmat_ = free.means_, free.transmat_
    table = model.fit(X).summary()
    assert table.note.tolist()[:8] == ["frozen", "", "", "", *["frozen"] * 4]
    assert (table.std_error < free.summary().std_error)[1:4].all()
    with pytest.raises(ValueError, match="frozen"):
        model.order_states([1, 0])


@pytest.mark.parametrize("kind", [GaussianHMM, GaussianMixture])
def test_training_data_stays_out_of_files_and_copies(kind, tmp_path):
    X = series(20_000)
    table = (model := kind(2, random_state=0).fit(X)).summary()
    fastkernels.save(model, tmp_path / "model")
    assert max(len(pickle.dumps(model)), (tmp_path / "model").stat().st_size) < X.nbytes / 10
    for twin in (fastkernels.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        with pytest.raises(ValueError, match=r"summary\(X\)"):
            twin.summary()
        pd.testing.assert_frame_equal(twin.summary(X), table)


@pytest.mark.parametrize("kind", [GaussianHMM, GaussianMixture])
def test_edits_are_noticed(kind):
    for edit in (lambda X: X.put(301, 0.5), np.random.default_rng(0).shuffle):
        model = kind(2, random_state=0).fit(X := series())
        edit(X)
        with pytest.raises(ValueError, match="changed since the fit"):
            model.summary()
    model.fit(series()).means_[0] += 0.5
    with pytest.warns(DegenerateFitWarning, match="edited model"):
        model.summary()


def test_a_frame_may_gain_columns_and_a_failed_fit_changes_nothing():
    frame = pd.DataFrame({"y": series()[:, 0], "id": np.arange(600) // 200})
    table = (model := GaussianHMM(2, random_state=0).fit(frame, groups="id")).summary()
    frame["state"] = model.predict(frame)
    with pytest.raises(ValueError, match="inf"):
        model.fit(np.full(9, np.inf))
    pd.testing.assert_frame_equal(model.summary(), table)


def test_a_narrow_terminal_hides_no_column(tmp_path):
    np.save(tmp_path / "X.npy", series())
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    table = GaussianHMM(2, random_state=0).fit(X).summary(X)
    with pd.option_context("display.max_columns", 4):
        assert str(table[2:]).split()[:9] == table.columns.tolist()


def test_refusals():
    with pytest.raises(NotFittedError):
        GaussianHMM().summary()
    model = CategoricalHMM(1).fit(np.arange(300))
    with pytest.raises(ValueError, match=r"250 for one state.*299"):
        model.summary()
    with pytest.raises(ValueError, match="level"):
        model.summary(level=95)
    with pytest.raises(ValueError, match="Pass X too"):
        model.summary(lengths=[100, 200])
