"""Different distributions on different columns."""

import dask
import dask.bag
import numpy as np
import pandas as pd
import pytest
from hmm import oracles
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone

import fastkernels as fk
from fastkernels import HMM, Mixture
from fastkernels.distributions import (
    Categorical,
    Distribution,
    Gamma,
    Joint,
    NegativeBinomial,
    Normal,
    Poisson,
    StudentT,
    VonMises,
)
from fastkernels.fitting import hmm

pytestmark = pytest.mark.filterwarnings("error", "ignore::sklearn.exceptions.ConvergenceWarning")
both_models = pytest.mark.parametrize("cls", [Mixture, HMM])


class Bell(Distribution):
    """A user's own, with no floor under its variances."""

    parameters = ("centres", "variances")

    def __init__(self, centres=None, variances=None):
        self.centres, self.variances = centres, variances

    def log_likelihoods(self, X):
        return -((X - self.centres) ** 2 / self.variances + np.log(2 * np.pi * self.variances)) / 2

    def statistics(self, X, weights):
        return weights.sum(axis=0), X[:, 0] @ weights, X[:, 0] ** 2 @ weights

    def maximize(self, statistics):
        counts, sums, squares = statistics
        return {"centres": sums / counts, "variances": squares / counts - (sums / counts) ** 2}


def built_in():
    return {
        "step": Gamma(),
        "angle": VonMises(),
        ("x", "y"): Normal("diag"),
        "symbol": Categorical(),
        "calls": Poisson(),
        "visits": NegativeBinomial(),
        "change": StudentT(),
    }


@pytest.fixture
def states(rng):
    return (rng.random(1500) < 0.05).cumsum() % 2


@pytest.fixture
def table(rng, states):
    columns = {
        "step": rng.gamma(2, 1 + 3 * states),
        "angle": rng.vonmises(2 * states, 2),
        "x": rng.normal(states),
        "y": rng.normal(0, 1 + states),
        "symbol": rng.binomial(3, 0.3 + 0.3 * states),
        "calls": rng.poisson(2 + states),
        "visits": rng.negative_binomial(3, 0.5 - 0.2 * states),
        "change": states + rng.standard_t(3, len(states)),
    }
    return pd.DataFrame(columns).mask(rng.random((len(states), len(columns))) < 0.15)


def test_the_likelihood_is_the_product_of_the_parts_with_their_own_gaps(table):
    emissions = {"step": Gamma(), ("x", "y"): Normal(), "symbol": Categorical(), "change": Bell()}
    model = HMM(2, emissions, random_state=0).fit(table)
    step, normal, symbol, bell = model.emissions_.values()
    rows = table[:60]
    logs = np.nansum(
        [
            stats.gamma.logpdf(rows[["step"]], step.shapes.T, scale=(step.means / step.shapes).T),
            stats.norm.logpdf(rows[["change"]], bell.centres, bell.variances**0.5),
        ],
        axis=0,
    )
    logs += normal.log_likelihoods(rows[["x", "y"]].to_numpy())
    logs += symbol.log_likelihoods(rows["symbol"].to_numpy())
    truth = oracles.recurse(np.log(model.startprob_), np.log(model.transmat_), logs)
    assert_allclose(model.score(rows), truth.score)


@both_models
def test_every_family_is_recovered_at_once(cls, table, states, tmp_path):
    model = cls(2, built_in(), random_state=0).fit(table)
    assert np.mean(model.predict(table) == states) > 0.92
    assert_allclose(model.emissions_["step"].means, [[2], [8]], rtol=0.1)
    assert_allclose(model.emissions_["x", "y"].covariances, [[1, 1], [1, 4]], rtol=0.2)
    assert_allclose(model.emissions_["calls"].rates, [[2], [3]], rtol=0.1)
    assert_allclose(np.mean(model.sample(20_000)[0], axis=0), table.mean(), rtol=0.15, atol=0.15)
    fk.save(model, tmp_path / "model")
    assert fk.load(tmp_path / "model").score(table) == model.score(table)


@pytest.mark.parametrize(
    "frozen", [{}, {"x,y.means": [0], "symbol.probabilities": [1], "calls.rates": [0]}]
)
def test_one_compiled_loop_takes_the_steps_of_the_general_route(table, frozen, monkeypatch):
    # Normal's own M-step imputes its gaps, and so nears the same optimum more slowly.
    table = table.dropna(subset=["x", "y"])
    start = HMM(2, built_in(), n_iter=1, random_state=0).fit(table).emissions_
    with monkeypatch.context() as patch:
        patch.delattr(Joint, "update")  # which only the general route needs
        patch.delattr(Distribution, "update")
        compiled = HMM(2, start, frozen=frozen).fit(table)
    monkeypatch.setattr(hmm, "MOST_STATES", 0)
    general = HMM(2, start, frozen=frozen).fit(table)
    assert_allclose(compiled.history_, general.history_, rtol=1e-10)
    for model in compiled, general:
        for name, values in Joint(model.emissions_).sized(2).values().items():
            is_kept = (values == Joint(start).sized(2).values()[name]).all(axis=1)
            assert np.flatnonzero(is_kept).tolist() == frozen.get(name, []) or "zero" in name


def test_each_part_sees_its_own_lags_and_covariates(table):
    parts = {
        "x": Normal(lags=1, covariates=["b"]),
        "step": Gamma(),
        "y": Normal("full", 2, ["a", "b"]),
    }
    joint = Joint(parts)
    assert (joint.lags, joint.covariates) == (2, ("b", "a"))
    assert joint.places() == [[0, 3, 9], [1], [2, 5, 8, 10, 9]]

    table = table.assign(a=np.arange(len(table)) % 7, b=np.arange(len(table)) % 3)
    together = HMM(1, parts).fit(table).score(table)
    apart = [HMM(1, {name: part}).fit(table).score(table) for name, part in parts.items()]
    assert_allclose(together, sum(apart))


def test_a_part_that_is_given_says_which_state_is_which(table):
    for means in [8, 2], [2, 8]:
        emissions = built_in() | {"step": Gamma(means=means, shapes=2), "change": StudentT(dofs=3)}
        fitted = (
            HMM(2, emissions, frozen={"change.dofs": True}, random_state=0).fit(table).emissions_
        )
        assert_allclose(fitted["step"].means.ravel(), means, rtol=0.1)
        assert_array_equal(fitted["change"].dofs, 3)


def test_forecasts_are_the_parts_side_by_side(table):
    model = HMM(2, {"angle": VonMises(), "symbol": Categorical(), "step": Gamma()}).fit(table)
    ahead, (angle, symbol, step) = model.forecast(table, 3), model.emissions_.values()
    direction = np.angle(ahead @ angle.expected_values())
    expected = np.hstack([direction, ahead @ symbol.probabilities, ahead @ step.means])
    assert_allclose(model.forecast_observations(table, 3), expected)


def test_known_states_and_dask(table, states):
    emissions = built_in() | {"change": Bell()}
    counted = HMM(2, emissions).fit(table, states=states).emissions_
    assert_allclose(counted["change"].centres, table.change.groupby(states).mean())
    pieces = [table[first : first + 500] for first in (0, 500, 1000)]
    model = HMM(2, counted, n_iter=3)
    with dask.config.set(scheduler="threads"):
        bag = dask.bag.from_sequence(pieces)
        assert_allclose(clone(model).fit(bag).history_, model.fit(pieces).history_)
        assert HMM(2, emissions, random_state=0).fit(bag).score(pieces) > model.score(pieces) - 1


@both_models
@pytest.mark.parametrize("seed", range(5))
def test_a_users_own_distribution_does_not_win_by_collapsing(cls, seed):
    rng = np.random.default_rng(seed)
    x = np.append(rng.normal(size=120), rng.normal(4, 1, 80))
    for tied in x.round(1) + 0.03, np.where(np.arange(200) // 6 == 5, x[0], x):
        assert (
            cls(3, Bell(), random_state=seed).fit(tied[:, None]).emissions_.variances.min() > 1e-4
        )


def test_a_users_own_distribution_freezes_by_component(table):
    start = Bell(np.array([0.1, 0.9]), np.array([1.0, 1.0]))
    fitted = HMM(2, start, frozen={"variances": [1]}).fit(table["x"]).emissions_
    assert (fitted.variances == 1).tolist() == [False, True]


@pytest.mark.parametrize(
    ("emissions", "message"),
    [
        ({"step": "gamma"}, "Distribution"),
        ({"step": Gamma(means=np.ones((2, 3)))}, r"'step' names 1 column\(s\), but its parameters"),
        ({"step": Gamma(shapes=[1, -1])}, "step.shapes must be positive"),
    ],
)
def test_mistakes_are_named(table, emissions, message):
    with pytest.raises(ValueError, match=message):
        HMM(2, emissions).fit(table)
