"""Semi-Markov dwell times."""

import pickle
from itertools import groupby, pairwise

import dask
import dask.bag
import numpy as np
import pandas as pd
import pytest
from hmm import enumeration, oracles
from hmm.enumeration import gappy_frame, hand_built
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.optimize import minimize
from sklearn.base import clone

import fastkernels
from fastkernels.distributions import Normal
from fastkernels.hmm import HMM, Durations

RATES, DISPERSIONS = np.array([0.7, 2.0, 1.2]), np.array([3.0, 0.2, 1.0])
HAZARDS = np.array([[0.0, 0.3], [0.5, 0.1], [0.2, 1.0]])
FAMILIES = {
    "poisson": (Durations("poisson", rates=RATES), lambda i: stats.poisson(RATES[i], 1)),
    "negative-binomial": (
        Durations(rates=RATES, dispersions=DISPERSIONS),
        lambda i: negative_binomial(RATES[i], DISPERSIONS[i]),
    ),
    "free": (Durations("free", hazards=HAZARDS), lambda i: two_hazards(*HAZARDS[i])),
}
MATRICES = {
    "ergodic": [[0, 0.3, 0.7], [0.6, 0, 0.4], [1, 0, 0]],
    "left-right": [[0, 1, 0], [0, 0, 1], [0, 0, 1]],
}
FLIP = [[0, 1], [1, 0]]


def negative_binomial(rate, dispersion):
    return stats.nbinom(1 / dispersion, 1 / (1 + dispersion * rate), 1)


def two_hazards(first, later):
    lengths = np.arange(1, 400)
    chances = np.append(first, (1 - first) * stats.geom(later).pmf(lengths[:-1]))
    return stats.rv_discrete(values=(lengths, chances))


def stays_of(path):
    return [(state, len(list(steps))) for state, steps in groupby(path)]


def path_prior(start, matrix, lengths, longest):
    """`lengths(state)` is a SciPy distribution."""
    ages, matrix = np.arange(longest + 1), np.array(matrix, float)
    with np.errstate(divide="ignore", invalid="ignore"):
        ends = [lengths(i).logpmf(ages) for i in range(len(start))]
        lasts = [np.log(lengths(i).sf(ages - 1).clip(0)) for i in range(len(start))]

    def log_prior(path):
        stays = stays_of(path)
        moved = sum(ends[i][n] + oracles.log(matrix[i, j]) for (i, n), (j, _) in pairwise(stays))
        last, n = stays[-1]
        return oracles.log(start[path[0]]) + moved + (0 if matrix[last, last] else lasts[last][n])

    return log_prior


def blank(family="negative-binomial", n=2, **settings):
    return HMM(n, {"y": Normal()}, Durations(family), random_state=0, **settings)


@pytest.mark.parametrize("spread", [1, 30])
@pytest.mark.parametrize("topology", MATRICES)
@pytest.mark.parametrize("family", FAMILIES)
def test_every_answer_matches_enumeration(family, topology, spread, rng):
    (durations, lengths), matrix, start = FAMILIES[family], MATRICES[topology], [0.6, 0.4, 0]
    model, frame = hand_built(start, matrix, durations), gappy_frame(rng, 6, spread)
    log_prior = path_prior(start, matrix, lengths, 6)
    enumeration.check_smoothing(model, frame, log_prior)
    enumeration.check_filtering(model, frame, log_prior)
    if spread == 1:
        enumeration.check_sampling(model, frame, log_prior)
        model.end_states = [2]
        enumeration.check_smoothing(model, frame, log_prior, states=[-1, -1, 1, -1, -1, -1])


@pytest.mark.parametrize("spacing", [0, 0.3, 4])
@pytest.mark.parametrize("family", FAMILIES)
def test_dropping_old_stays_changes_nothing(family, spacing, rng):
    """Against a recursion over every beginning of every stay."""
    (durations, lengths), matrix, n_steps = FAMILIES[family], MATRICES["ergodic"], 300
    y = spacing * np.repeat([0, 1, 0, 2], [150, 100, 40, 10]) + rng.normal(size=n_steps)
    sums = np.vstack([np.zeros(3), stats.norm.logpdf(y[:, None], spacing * np.arange(3)).cumsum(0)])
    ends = np.array([lengths(i).logpmf(np.arange(1, 2000)) for i in range(3)]).T
    lasts = np.logaddexp.accumulate(ends[::-1])[::-1]
    entered = [np.log(np.full(3, 1 / 3))]
    for t in range(1, n_steps + 1):
        chances = (ends if t < n_steps else lasts)[t - 1 :: -1]
        leaving = np.logaddexp.reduce(entered + sums[t] - sums[:t] + chances)
        entered.append(np.logaddexp.reduce(leaving[:, None] + oracles.log(matrix)))
    model = hand_built(np.full(3, 1 / 3), matrix, durations, spacing)
    assert_allclose(model.score({"y": y}), np.logaddexp.reduce(leaving), rtol=1e-11)


def test_a_stay_far_beyond_the_usual_is_not_cut_short():
    durations, path = Durations("poisson", rates=[3, 3]), np.repeat([0, 1, 0], [5000, 4, 900])
    model, frame = hand_built([1, 0], FLIP, durations, 100), pd.DataFrame({"y": 100.0 * path})
    unfinished = np.logaddexp.reduce(stats.poisson.logpmf(np.arange(899, 1200), 3))
    truth = stats.poisson.logpmf([4999, 3], 3).sum() + unfinished + 5904 * stats.norm.logpdf(0)
    assert_allclose(model.score(frame, states=path), truth, rtol=1e-12)
    durations.rates = [4000, 3]
    assert_array_equal(model.predict(frame), path)


def test_a_dispersion_of_one_is_a_plain_chain(rng):
    stay, frame = np.array([0.9, 0.99]), gappy_frame(rng, 3000)
    model = hand_built([0.3, 0.7], FLIP, Durations(rates=stay / (1 - stay), dispersions=[1, 1]))
    plain = hand_built([0.3, 0.7], [[0.9, 0.1], [0.01, 0.99]])
    lengths = [1, 2000, 999]
    assert_allclose(model.score_sequences(frame, lengths), plain.score_sequences(frame, lengths))
    assert_allclose(model.predict_proba(frame, lengths), plain.predict_proba(frame, lengths))
    assert_allclose(model.forecast(frame, 50, lengths), plain.forecast(frame, 50, lengths))
    assert_allclose(model.get_stationary_distribution(), plain.get_stationary_distribution())


@pytest.mark.parametrize(
    "durations",
    [
        Durations("poisson", rates=[4, 40, 12]),
        Durations(rates=[4, 40, 12], dispersions=[1.5, 0.1, 0.3]),
        Durations("free", 4, hazards=[[0.1, 0.6, 0.1, 0.3], [0.02, 0.02, 0.7, 0.5], [0.3] * 4]),
    ],
    ids=lambda durations: durations.family,
)
def test_parameters_are_recovered(durations):
    truth = hand_built([0.3, 0.3, 0.4], MATRICES["ergodic"], durations, 2.5)
    frame = truth.sample(30_000, random_state=0)[0]
    model = blank(durations.family, 3).set_params(transitions__longest=durations.longest).fit(frame)
    assert_allclose(model.transitions_.means, durations.means, rtol=0.1)
    assert_allclose(model.transitions_.probabilities(60), durations.probabilities(60), atol=0.06)
    assert_allclose(model.transmat_, truth.transmat_, atol=0.06)
    assert 0 < model.score(frame) - truth.score(frame) < 30
    assert np.diff(model.history_).min() > -1e-6


def test_unfinished_stays_count_as_a_maximiser_counts_them():
    truth = hand_built([0.5, 0.5], FLIP, Durations(rates=[6, 15], dispersions=[0.3, 0.6]), 3)
    frames, paths = truth.sample_sequences(150, 20, random_state=0)
    model = blank(tol=1e-9).fit(frames, states=list(paths))
    ended = np.array([stay for path in paths for stay in stays_of(path)[:-1]])
    unfinished = np.array([stays_of(path)[-1] for path in paths])

    def loss(logs):
        rates, dispersions = np.exp(logs).reshape(2, 2)
        (i, n), (j, m) = ended.T, unfinished.T
        logs = negative_binomial(rates[i], dispersions[i]).logpmf(n)
        return -logs.sum() - negative_binomial(rates[j], dispersions[j]).logsf(m - 1).sum()

    best = np.exp(minimize(loss, np.zeros(4)).x)
    assert_allclose(np.ravel(list(model.transitions_.values().values())), best, rtol=1e-3)


def test_a_left_right_model_keeps_its_last_state():
    truth = hand_built([1, 0, 0], MATRICES["left-right"], Durations("poisson", rates=[9, 5, 1]), 3)
    frames = truth.sample_sequences(80, 30, random_state=0)[0]
    model = blank("poisson", 3, topology="left-right").fit(frames)
    assert_array_equal(model.transmat_, truth.transmat_)
    assert_allclose(model.transitions_.rates[:2], [9, 5], rtol=0.15)
    assert_allclose(model.aic(frames), 2 * (2 + 6) - 2 * model.score(frames))


@pytest.mark.parametrize("family", FAMILIES)
def test_copies_files_and_dask_agree(family, tmp_path):
    truth = hand_built([0.5, 0.5], FLIP, Durations("poisson", rates=[3, 8]), 3)
    parts = truth.sample_sequences(3, 200, random_state=0)[0]
    model = blank(family).fit(parts)
    score = model.score(parts)
    assert score > truth.score(parts)
    fastkernels.save(model, tmp_path / "model.npz")
    for twin in (fastkernels.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert twin.score(parts) == score
    assert clone(model).set_params(n_jobs=1).fit(parts).score(parts) == score
    with dask.config.set(scheduler="synchronous"):
        bag = dask.bag.from_sequence(parts, npartitions=2)
        assert_allclose(blank(family).fit(bag).score(bag), score, atol=0.05)


def test_many_sequences_are_forecast_as_each_would_be_alone():
    model = HMM(
        2,
        Normal("diag", means=[[0], [2]], covariances=[[1], [1]]),
        Durations("poisson", rates=[3, 9]),
    )
    model.startprob_, model.transmat_ = [0.5, 0.5], [[0, 1], [1, 0]]
    X = model.sample_sequences(9000, 12, random_state=0)[0]
    ahead = model.forecast(X, 7)
    for number in (0, 4321, 8999):
        online = model.online_filter()
        online.update(X[number])
        assert_allclose(ahead[number], online.forecast(7))


def test_what_is_wrong_is_named():
    frame = pd.DataFrame({"y": [0.0, 1, 0, 1]})
    for durations, matrix, message in [
        (Durations("gamma"), FLIP, "family of Durations must be one of"),
        (Durations("poisson", 9), FLIP, "take no longest"),
        (Durations("poisson", rates=[1, -1]), FLIP, "must not be negative"),
        (Durations("free", hazards=[[0.5, 0], [0.5, 0.5]]), FLIP, "last must be above 0"),
        (Durations("poisson", rates=[1, 1]), np.full((2, 2), 0.5), r"transmat_\[0, 0\] is 0.5"),
    ]:
        for method in ("fit", "score"):
            with pytest.raises(ValueError, match=message):
                getattr(hand_built([0.5, 0.5], matrix, durations), method)(frame)
    model = hand_built([0.5, 0.5], FLIP, Durations("free", hazards=[[0, 1], [0, 1]]))
    with pytest.raises(ValueError, match="at step 2"):
        model.predict(frame, states=[0, 0, 0, 1])
