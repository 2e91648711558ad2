"""The families of independent columns, against SciPy and against numerical maximisers."""

import pickle
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array
import dask.bag
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from sklearn.base import clone

import fastkernels as fk
from fastkernels import HMM, Mixture
from fastkernels.distributions import (
    Categorical,
    Gamma,
    NegativeBinomial,
    Poisson,
    StudentT,
    VonMises,
)
from fastkernels.engine.em import DegenerateFitWarning
from fastkernels.fitting import hmm

pytestmark = pytest.mark.filterwarnings("error", "ignore::sklearn.exceptions.ConvergenceWarning")


class Case(NamedTuple):
    kind: type
    scipy: Any  # from the parameters to SciPy's distribution
    truth: dict  # for two components and two columns
    extremes: dict  # for many components and one column

    def logs(self, X, values):
        """Rows × components × columns."""
        peer = self.scipy(*(np.asarray(values[name]) for name in self.truth))
        return (peer.logpmf if hasattr(peer.dist, "logpmf") else peer.logpdf)(X[:, None])

    def draw(self, states, rng):
        values = (np.array(values)[states] for values in self.truth.values())
        return self.scipy(*values).rvs(random_state=rng).astype(float)


CASES = [
    Case(
        StudentT,
        lambda locations, scales, dofs: stats.t(dofs, locations, scales),
        {"locations": [[0, 3], [6, 1]], "scales": [[1, 2], [1.5, 0.5]], "dofs": [[3, 5], [2, 4]]},
        {"locations": [0, 1e6, -3, 2], "scales": [1e-4, 1, 1e5, 2], "dofs": [0.5, 1, 30, 1e4]},
    ),
    Case(
        Gamma,
        lambda means, shapes: stats.gamma(shapes, scale=means / shapes),
        {"means": [[1, 5], [20, 2]], "shapes": [[0.8, 9], [4, 2]]},
        {"means": [1e-6, 1, 1e6, 3], "shapes": [0.01, 1, 50, 1e4]},
    ),
    Case(
        VonMises,
        lambda means, concentrations: stats.vonmises(concentrations, means),
        {"means": [[-3, 1], [0.2, -1]], "concentrations": [[3, 1], [8, 30]]},
        {"means": [0, 3.1, -2, 1, 5], "concentrations": [1e-9, 2, 19.9, 20.1, 1e5]},
    ),
    Case(
        NegativeBinomial,
        lambda means, dispersions: stats.nbinom(1 / dispersions, 1 / (1 + dispersions * means)),
        {"means": [[2, 900], [30, 200]], "dispersions": [[1, 0.05], [0.2, 0.4]]},
        {"means": [0.01, 3, 400, 1e6], "dispersions": [20, 1e-3, 0.1, 2]},
    ),
]
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.kind.__name__)
both_models = pytest.mark.parametrize("cls", [Mixture, HMM])


def regimes(n_steps, rng):
    return (rng.random(n_steps) < 0.05).cumsum() % 2


def with_gaps(X, rng):
    return np.where(rng.random(X.shape) < 0.1, np.nan, X)


def never_falls(history):
    return np.all(np.diff(history) > -1e-9 * abs(history[-1]) - 1e-9)


@every_case
def test_densities_match_scipy(case, rng):
    X = with_gaps(case.draw(regimes(1001, rng), rng), rng)
    extra = {"zero_masses": 0} if case.kind is Gamma else {}
    expected = np.nansum(case.logs(X, case.truth), axis=2)
    assert_allclose(case.kind(**case.truth, **extra).log_likelihoods(X), expected, 1e-10, 1e-10)
    x = X[~np.isnan(X)]
    assert_allclose(
        case.kind(**case.extremes, **extra).log_likelihoods(x),
        case.logs(x, case.extremes),
        1e-9,
        1e-9,
    )


def test_no_dispersion_is_poisson(rng):
    x = rng.poisson(10 ** rng.uniform(-1, 5, 500))[:, None]
    counts = NegativeBinomial(means=[0.1, 7, 1e4], dispersions=0).sized(3)
    assert_allclose(counts.log_likelihoods(x), stats.poisson.logpmf(x, [0.1, 7, 1e4]), 1e-9, 1e-9)
    assert_allclose(counts.cdf(x), Poisson(rates=counts.means).sized(3).cdf(x), atol=1e-7)
    for x in rng.binomial(40, 0.5, (300, 1)), rng.binomial(10**7, 0.5, (300, 1)):
        assert Mixture(1, NegativeBinomial()).fit(x).emissions_.dispersions == 0


@every_case
def test_cdfs_and_draws_match_scipy(case, rng):
    family, X = case.kind(**case.truth).sized(2), with_gaps(case.draw(regimes(50, rng), rng), rng)
    peer = case.scipy(*map(np.array, case.truth.values()))
    origin = peer.cdf(-np.pi) if case.kind is VonMises else 0
    below, at_most = family.cdf(X)
    assert_allclose(at_most, peer.cdf(X[:, None]) - origin, atol=1e-9)
    assert_allclose(
        below, peer.cdf(X[:, None] - (case.kind is NegativeBinomial)) - origin, atol=1e-9
    )

    below, at_most = family.cdf(family.emissions().draw(np.ones(3000, int), rng))
    uniforms = (below + rng.random(below.shape) * (at_most - below))[:, 1]
    assert stats.kstest(uniforms.ravel(), "uniform").pvalue > 1e-3


def test_the_cdfs_of_counts_and_symbols():
    x = np.array([[0], [2], [np.nan]])
    assert_allclose(
        np.squeeze(Poisson(rates=[[3]]).sized(1).cdf(x)), stats.poisson.cdf([x.T[0] - 1, x.T[0]], 3)
    )
    symbols = Categorical(probabilities=[[0.2, 0.3, 0.4, 0.1]]).sized(1)
    assert_allclose(np.squeeze(symbols.cdf(x)), [[0, 0.5, np.nan], [0.2, 0.9, np.nan]])
    assert symbols.outside_support(np.array([3, 4, -1, 0.5, np.nan])).tolist() == [0, 1, 1, 1, 0]


@pytest.mark.parametrize(
    ("case", "held"),
    [(case, held) for case in CASES for held in (None, *case.truth)],
    ids=lambda value: value.kind.__name__ if isinstance(value, Case) else value,
)
def test_the_m_step_matches_a_numerical_maximiser(case, held, rng):
    x, weights = case.draw(np.zeros(300, int), rng)[:, :1], rng.exponential(size=300)
    start = {name: 1.1 * values[0][0] + 0.2 for name, values in case.truth.items()}
    free = [name for name in start if name != held]

    def cost(point):
        logs = case.logs(x, start | dict(zip(free, point, strict=True)))
        return np.nan_to_num(-weights @ logs.ravel(), nan=np.inf)

    options = {"xatol": 1e-8, "fatol": 1e-10}
    best = optimize.minimize(cost, [start[n] for n in free], method="Nelder-Mead", options=options)
    # The others' M-steps are steps of an iteration.
    n_steps = 1 if case.kind.counts_suffice else 100
    model = Mixture(1, case.kind(**start), tol=0, max_iter=n_steps, frozen=held and {held: True})
    fitted = model.fit(x, sample_weight=weights).emissions_
    found = np.ravel([getattr(fitted, name) for name in free])
    assert_allclose(np.exp(1j * found), np.exp(1j * best.x), atol=1e-5)  # which suits angles too
    assert cost(found) < best.fun + 1e-8
    assert not held or getattr(fitted, held) == start[held]


@every_case
@both_models
def test_parameters_are_recovered_through_gaps(case, cls, rng):
    X = with_gaps(case.draw(regimes(20_000, rng), rng), rng)
    model = cls(2, case.kind(), random_state=0).fit(X)
    assert model.converged_
    assert not model.n_collapsed_
    for name, truth in case.truth.items():
        assert_allclose(
            getattr(model.emissions_, name), truth, 0.2 if name == "dofs" else 0.07, 0.06
        )
    other = cls(2, case.kind(), random_state=1).fit(X[:3000])
    assert np.mean(other.predict(X) == model.predict(X)) > 0.97  # and so numbered alike


@every_case
@pytest.mark.parametrize("seed", range(10))
def test_the_likelihood_never_falls_from_any_start(case, seed):
    rng = np.random.default_rng(seed)
    X = case.draw(regimes(int(10 ** rng.uniform(1.5, 3)), rng), rng)
    start = {n: v * rng.lognormal(0, 1, (2, 2)) for n, v in case.truth.items()}
    if case.kind is StudentT:
        start["dofs"] = start["dofs"].clip(0.5)
    assert never_falls(HMM(2, case.kind(**start), tol=-np.inf, n_iter=25).fit(X).history_)


@every_case
def test_the_compiled_loop_takes_the_steps_of_the_general_route(case, rng, monkeypatch):
    X, name = with_gaps(case.draw(regimes(500, rng), rng), rng), next(iter(case.truth))
    model = HMM(2, case.kind(**case.truth), frozen={name: [1]})
    compiled = clone(model).fit(X, [1, 150, 349])
    monkeypatch.setattr(hmm, "MOST_STATES", 0)
    general = model.fit(X, [1, 150, 349])
    assert_allclose(compiled.history_, general.history_, rtol=1e-10)
    for fitted in compiled, general:
        assert_array_equal(getattr(fitted.emissions_, name)[1], case.truth[name][1])
        assert np.all(getattr(fitted.emissions_, name)[0] != case.truth[name][0])


@every_case
def test_known_states_give_each_state_its_own_maximum(case, rng):
    X = case.draw(states := regimes(600, rng), rng)
    fitted = HMM(2, case.kind(), tol=1e-9).fit(X, states=states).emissions_
    alone = Mixture(1, case.kind(), tol=1e-12).fit(X[states == 1]).emissions_
    for name in case.truth:
        assert_allclose(getattr(fitted, name)[1:], getattr(alone, name), rtol=1e-3)


@every_case
def test_threads_files_memory_maps_and_dask(case, rng, tmp_path):
    X = with_gaps(case.draw(regimes(60_000, rng), rng), rng)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    for model, local, remote in [
        (Mixture(2, case.kind(**case.truth), max_iter=2), X, dask.array.from_array(X, (25_000, 2))),
        (
            HMM(2, case.kind(**case.truth), n_iter=2),
            parts := np.split(X, 3),
            dask.bag.from_sequence(parts),
        ),
    ]:
        score = clone(model).set_params(n_jobs=1).fit(mapped).score(X)
        assert clone(model).set_params(n_jobs=3).fit(X).score(X) == score
        with dask.config.set(scheduler="threads"):
            assert_allclose(clone(model).fit(remote).score(X), model.fit(local).score(X))
        fk.save(model, tmp_path / "model")
        for copy in fk.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
            assert copy.score(X) == model.score(X)


@both_models
def test_zeros_have_a_mass_of_their_own(cls, rng):
    states = regimes(4000, rng)
    x = rng.gamma(3, 1 + 9 * states) * (rng.random(4000) > 0.4 - 0.35 * states)
    model = cls(2, Gamma(), random_state=0).fit(x[:, None])
    fitted, is_zero = model.emissions_, x[:, None] == 0
    shares = model.predict_proba(x[:, None])
    assert_allclose(
        fitted.zero_masses.ravel(), (shares * is_zero).sum(0) / shares.sum(0), atol=2e-3
    )
    positive = np.log1p(-fitted.zero_masses.T) + CASES[1].logs(x[:, None], fitted.values())[..., 0]
    assert_allclose(
        fitted.log_likelihoods(x), np.where(is_zero, np.log(fitted.zero_masses.T), positive)
    )
    assert fitted.n_parameters() == 6
    assert_allclose(np.mean(model.sample(20_000)[0] == 0), is_zero.mean(), atol=0.04)

    without = cls(2, Gamma(), random_state=0).fit(x[x > 0, None])
    assert without.emissions_.n_parameters() == 4
    assert np.isfinite(without.score([[0.0]]))


def test_a_state_of_nothing_but_zeros_has_not_collapsed(rng):
    states = regimes(1000, rng)
    model = HMM(2, Gamma(), random_state=0).fit(rain := rng.gamma(0.7, 5, 1000) * states)
    assert np.mean(model.predict(rain) == states) > 0.99


def test_angles_may_be_counted_from_zero_and_are_forecast_on_the_circle(rng):
    angles = rng.vonmises(np.where(regimes(2000, rng), 2.6, -2.6), 20)
    one, other = (HMM(2, VonMises(), random_state=0).fit(a) for a in (angles, angles % (2 * np.pi)))
    assert_allclose(one.emissions_.means, other.emissions_.means, atol=1e-3)
    ahead = one.forecast_observations(angles, 200)
    assert ahead.shape == (200, 1)
    assert abs(ahead).min() > 2.5


@both_models
@pytest.mark.parametrize("case", CASES[:3], ids=lambda case: case.kind.__name__)
@pytest.mark.parametrize("seed", range(3))
def test_no_component_collapses_onto_tied_values(case, cls, seed):
    rng = np.random.default_rng(seed)
    x = case.draw(regimes(300, rng), rng)[:, :1]
    repeated = np.where(rng.random(x.shape) < 0.03, x[0], x)
    for tied in x.round(1), repeated:
        model = cls(3, case.kind(), random_state=seed).fit(tied)
        assert model.emissions_.log_likelihoods(tied[tied > 0.3]).max() < 3


def test_a_value_that_all_states_share_leaves_their_numbering_stable(rng):
    returns = rng.standard_t(4, 1000) * (1 + 3 * regimes(1000, rng))
    for seed in range(6):
        model = HMM(2, StudentT(dofs=4), frozen={"dofs": True}, random_state=seed).fit(returns)
        assert_allclose(model.emissions_.scales.ravel(), [1, 4], rtol=0.2)
        assert_array_equal(model.emissions_.dofs, 4)


def test_returns_of_zero_make_no_spike(rng):
    states, chances = regimes(3000, rng), rng.random(3000)
    returns, model = rng.standard_t(4, 3000) * (1 + 3 * states), HMM(2, StudentT(), random_state=0)
    assert np.mean(model.fit(returns * (chances > 0.1)).predict(returns) == states) > 0.85
    with pytest.warns(DegenerateFitWarning, match="repeated rows"):  # no maximum is off the floor
        model.fit(returns * (chances > 0.2))
    assert model.emissions_.scales.min() > 0.1


@both_models
@pytest.mark.parametrize("kind", [StudentT, Gamma, VonMises])
def test_a_constant_column_rests_on_a_floor_and_says_so(kind, cls):
    with pytest.warns(DegenerateFitWarning, match="collapsed"):
        assert np.isfinite(cls(1, kind()).fit(X := np.full((20, 1), 2.0)).score(X))


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("case", CASES[:2], ids=lambda case: case.kind.__name__)
def test_units_do_not_matter(case, unit, rng):
    X, model = case.draw(regimes(500, rng), rng), HMM(2, case.kind(), random_state=0)
    expected = model.fit(X).score(X) - X.size * np.log(unit)
    assert model.fit(X * unit).score(X * unit) == pytest.approx(expected, abs=0.02)


@both_models
@pytest.mark.parametrize(
    ("kind", "bad", "message"),
    [
        (Gamma, -0.5, "-0.5, but Gamma takes numbers from 0 up"),
        (VonMises, 90, "radians"),
        (NegativeBinomial, 2.5, "whole numbers"),
        (NegativeBinomial, -1, "whole numbers"),
        (StudentT, np.inf, "infinity"),
    ],
)
def test_a_value_outside_the_support_is_named(cls, kind, bad, message, rng):
    X = rng.integers(1, 6, (9000, 1)).astype(float)
    model = cls(1, kind()).fit(X)
    X[4567] = bad
    for method in model.score, model.predict, cls(2, kind()).fit:
        with pytest.raises(ValueError, match=message.split(",")[-1].strip()):
            method(X)


@pytest.mark.parametrize(
    ("family", "message"),
    [
        (Gamma(means=[1, 0]), "means must be positive"),
        (Gamma(zero_masses=2), "from 0 to 1"),
        (VonMises(concentrations=[-1, 1]), "must not be negative"),
        (StudentT(dofs=[1, 2, 3]), r"dofs should have the shape \(2, any\)"),
        (StudentT(locations=np.ones((2, 3))), "1 features, but the start values have 3"),
    ],
)
def test_a_mistaken_start_is_named(family, message):
    with pytest.raises(ValueError, match=message):
        HMM(2, family).fit(np.arange(1.0, 6))


@pytest.mark.parametrize("cls", [Mixture, partial(HMM, n_iter=30)], ids=["Mixture", "HMM"])
@pytest.mark.parametrize(
    ("family", "name"),
    [
        (Poisson(rates=[[1.0], [0.0], [4.0]]), "rates"),
        (
            Categorical(probabilities=np.array([[1, 2, 3, 1], [3, 0, 3, 1], [1, 1, 1, 4]]) / 7),
            "probabilities",
        ),
    ],
)
def test_counts_and_symbols_freeze_by_component(cls, family, name, rng):
    model = cls(3, family, frozen={name: [1]}).fit(rng.integers(4, size=(300, 1)))
    is_kept = (getattr(model.emissions_, name) == getattr(family, name)).all(axis=1)
    assert is_kept.tolist() == [False, True, False]
