"""`partial_fit` for every kind of HMM, and for mixtures of any family."""

import pickle
from pathlib import Path

import dask.bag
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from fastkernels import (
    GMMHMM,
    HMM,
    CategoricalHMM,
    GaussianHMM,
    Mixture,
    MultinomialHMM,
    PoissonHMM,
    load,
    save,
)
from fastkernels.distributions import (
    Categorical,
    Distribution,
    Gamma,
    NegativeBinomial,
    Normal,
    Poisson,
    StudentT,
    VonMises,
)
from fastkernels.hmm import Durations, Logistic

LENGTH = 50


def table(n_sequences=120, seed=0):
    """Two states, which each column tells apart in its own way."""
    rng, n = np.random.default_rng(seed), n_sequences * LENGTH
    z = rng.normal(size=n)
    state = (rng.random(n) < 1 / (1 + np.exp(2 - z))).cumsum() % 2
    columns = {
        "id": np.arange(n) // LENGTH, "state": state, "z": z,
        "real": rng.normal(3 * state, 1 + state / 2),
        "line": rng.normal(3 * state + z * (1 - 2 * state)),
        "heavy": rng.standard_t(4, n) + 4 * state,
        "count": rng.poisson(2 + 7 * state),
        "spread": rng.negative_binomial(6, 6 / (8 + 15 * state)),
        "step": rng.gamma(2 + 4 * state, 1 + state),
        "angle": rng.vonmises(np.pi * state, 2),
        "symbol": rng.binomial(3, 0.2 + 0.6 * state),
    }  # fmt: skip
    frame = pd.DataFrame(columns)
    return frame.assign(word=np.array(list("acgt"))[frame.symbol], rest=3 - frame.symbol)


def streamed(model, frame, size, columns, **options):
    for start in range(0, len(frame), size * LENGTH):
        chunk = frame[start : start + size * LENGTH]
        model.partial_fit(chunk[columns], groups=chunk.id, **options)
    return model


class Exponential(Distribution):
    parameters, scales = ("scales",), None

    def log_likelihoods(self, X):
        return -np.log(self.scales) - X / self.scales

    def statistics(self, X, weights):
        return weights.sum(axis=0), X[:, 0] @ weights

    def maximize(self, statistics):
        return {"scales": statistics[1] / statistics[0]}


MIXED = {
    "step": Gamma(), "angle": VonMises(), "word": Categorical(labels=list("acgt")),
    "heavy": StudentT(), "spread": NegativeBinomial(), "real": Normal(),
}  # fmt: skip
MODELS = {
    "gaussian": (GaussianHMM(2, "full"), ["real", "line"]),
    "mixtures": (GMMHMM(2, n_mix=2), ["real"]),
    "viterbi": (GaussianHMM(2, training="viterbi"), ["real"]),
    "symbols": (CategoricalHMM(2), ["symbol"]),
    "poisson": (PoissonHMM(2), ["count"]),
    "multinomial": (MultinomialHMM(2), ["symbol", "rest"]),
    "mixed": (HMM(2, MIXED), list(MIXED)),
    "regression": (HMM(2, Normal(lags=1, covariates=["z"])), ["line", "z"]),
    "logistic": (HMM(2, {"real": Normal()}, Logistic(["z"])), ["real", "z"]),
    "durations": (HMM(2, Normal(), Durations()), ["real"]),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_pass_of_single_sequences_comes_near_the_batch_fit(name, tmp_path):
    (model, columns), train, test = MODELS[name], table(), table(seed=1)
    model = clone(model).set_params(random_state=0, n_init=1)
    batch = clone(model).fit(train[columns], groups=train.id)
    streamed(model, train[:1150], 1, columns)
    save(model, tmp_path / "model.npz")
    model, twin = (
        streamed(one, train[1150:], 3, columns) for one in (model, load(tmp_path / "model.npz"))
    )
    scores = [one.score(test[columns], groups=test.id) for one in (batch, model, twin)]
    assert scores[0] - scores[1] < 0.005 * len(test)
    assert scores[1] == scores[2]


def test_known_states_are_counted_even_if_a_move_or_a_symbol_is_new():
    frame = table(60)
    frame.loc[:599, "state"] = np.arange(600) % LENGTH // 25  # which never go back
    frame.loc[:599, "symbol"] %= 2
    model, weights = CategoricalHMM(2), np.arange(60) % 3 + 1
    for rows in np.split(frame.index, 5):
        chunk = frame.loc[rows]
        own = weights[chunk.id.unique()]
        model.partial_fit(chunk.symbol, states=chunk.state, groups=chunk.id, sample_weight=own)
    batch = clone(model).fit(
        frame.symbol, states=frame.state, groups=frame.id, sample_weight=weights
    )
    assert_allclose(model.startprob_, batch.startprob_)
    assert_allclose(model.emissionprob_, batch.emissionprob_, atol=1e-4)
    assert_allclose(model.transmat_, batch.transmat_, atol=1e-3)


def test_a_small_step_is_stepwise_em():
    X, new = table().real.to_numpy(), table(2, seed=1).real.to_numpy() + 1
    model = GaussianHMM(2, tol=1e-9, random_state=0).fit(X)
    past, shares = model.predict_proba(X).sum(axis=0) / 2, model.predict_proba(new)
    means = (past * model.means_[:, 0] + new @ shares) / (past + shares.sum(axis=0))
    model = pickle.loads(pickle.dumps(model)).partial_fit(new)
    assert_allclose(model.means_[:, 0], means, atol=1e-7)  # the counts are one E-step older


def test_zeros_frozen_values_and_untrained_ones_stay():
    frame, model = table(40), GaussianHMM(3, topology="left-right", params="stm")
    model.means_, model.covars_ = [[0.0], [1.0], [3.0]], [[1.0], [2.0], [3.0]]
    streamed(model.set_params(frozen={"means_": [1]}), frame, 4, ["real"])
    assert_array_equal(model.transmat_ > 0, np.eye(3) + np.eye(3, k=1))
    assert (model.startprob_.tolist(), model.means_[1, 0]) == ([1, 0, 0], 1)
    assert model.covars_.ravel().tolist() == [1, 2, 3]


def test_a_regime_or_a_cluster_that_comes_late_gets_a_component():
    rng, state = np.random.default_rng(0), np.repeat([0, 1, 0, 2, 1], [2000, 1000, 500, 1000, 500])
    counts = rng.poisson(np.array([2, 12, 30])[state])[:, None]
    hmm, mixture = GaussianHMM(3, random_state=0), Mixture(3, Poisson(), random_state=0, n_init=2)
    for rows in np.split(np.arange(len(state)), 10):
        hmm.partial_fit(rng.normal(5 * state[rows]))
        mixture.partial_fit(counts[rows])
    assert_allclose(hmm.means_[:, 0], [0, 5, 10], atol=0.15)
    assert_allclose(mixture.emissions_.rates[:, 0], [2, 12, 30], rtol=0.05)
    assert mixture.n_samples_seen_ == len(state)


def test_memory_follows_a_drift():
    frame = table(400)
    frame["real"] += np.linspace(0, 3, len(frame))
    model = streamed(GaussianHMM(2, random_state=0), frame, 10, ["real"], memory=1000)
    assert_allclose(model.means_[:, 0], [3, 6], atol=0.35)


def test_dask_gaps_and_a_bad_chunk():
    X = table().real.to_numpy(copy=True).reshape(-1, LENGTH, 1)
    X[:, ::7] = np.nan
    model, twin = (GaussianHMM(2, random_state=0).fit(X[:40]) for _ in range(2))
    with pytest.raises(ValueError, match="infinity"):
        model.partial_fit(np.full((3, 1), np.inf))
    with dask.config.set(scheduler="synchronous"):
        model.partial_fit(dask.bag.from_sequence(list(X[40:]), npartitions=2))
    assert_allclose(model.means_, twin.partial_fit(X[40:]).means_)


@pytest.mark.parametrize(
    ("emissions", "columns"),
    [
        (MIXED, list(MIXED)),
        (Poisson(), ["count"]),
        (Normal(covariates=["z"]), ["line", "z"]),
        ({"word": Categorical(), "real": Normal()}, ["word", "real"]),
        (Exponential(), ["step"]),
    ],
)
def test_any_mixture_streams_and_adapts(emissions, columns):
    train, test = table()[columns], table(seed=1)[columns]
    model = Mixture(2, emissions, random_state=0, n_init=1)
    batch = clone(model).fit(train)
    for rows in np.split(train.index, [40, 41, 43, *range(50, len(train), 70)]):
        model.partial_fit(train.loc[rows])
    assert batch.score(test) - model.score(test) < 0.005
    few = test[table(seed=1).state == 1][:100]
    adapted = batch.adapt([few[:30], few[30:]])
    assert adapted.score(few) > batch.score(few)
    assert_array_equal(adapted.weights_, batch.weights_)
    assert batch.icl(test) > batch.bic(test)


def test_a_column_that_a_batch_lacks_keeps_its_parameters():
    frame = table(60)[list(MIXED)]
    model = Mixture(2, MIXED, random_state=0, n_init=1).fit(frame)
    before = {name: part.values() for name, part in model.emissions_.items() if name != "real"}
    model.partial_fit(frame.assign(**dict.fromkeys(before, np.nan)))
    for name, values in before.items():
        for parameter, array in values.items():
            assert_allclose(getattr(model.emissions_[name], parameter), array)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(
    "name", ["GaussianMixture", "GaussianHMM", "GMMHMM", "CategoricalHMM", "PoissonHMM"]
)
def test_a_model_from_the_first_release_continues(name):
    path = Path(__file__).parents[1] / "model_files" / "pickles-0.1.0" / f"{name}.pickle"
    for model, _ in pickle.loads(path.read_bytes()):
        X = model.set_params(random_state=0).sample(300)[0]
        before = model.score(X)
        assert before < model.partial_fit(X).score(X) < before + 0.2 * abs(before)
