"""Every answer of a model with one Gaussian column, against a sum over all its paths."""

from itertools import product

import numpy as np
import pandas as pd
from hmm import oracles
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import norm

from fastkernels.distributions import Normal
from fastkernels.hmm import HMM


def hand_built(start, matrix, transitions=None, spacing=1.0, **settings):
    n = len(start)
    emissions = Normal("diag", means=spacing * np.arange(n)[:, None], covariances=np.ones((n, 1)))
    model = HMM(n, {"y": emissions}, transitions, **settings)
    model.startprob_, model.transmat_ = np.array(start, float), np.array(matrix, float)
    return model


def all_paths(model, y, log_prior):
    """The paths, and the log-probability of each together with y."""
    paths = np.array(list(product(range(model.n_components), repeat=len(y))))
    emitted = np.nansum(norm.logpdf(np.asarray(y), model.emissions["y"].means[paths, 0]), axis=1)
    return paths, emitted + [log_prior(path) for path in paths]


def marginals(paths, scores):
    shares = np.exp(scores - logsumexp(scores))
    return np.tensordot(shares, paths[:, :, None] == np.arange(paths.max() + 1), 1)


def check_smoothing(model, frame, log_prior, states=None):
    paths, scores = all_paths(model, frame["y"], log_prior)
    if states is not None:
        scores += oracles.log(((paths == states) | (np.array(states) < 0)).all(axis=1) + 0.0)
    if model.end_states is not None:
        scores[~np.isin(paths[:, -1], model.end_states)] = -np.inf
    assert_allclose(model.score(frame, states=states), logsumexp(scores), rtol=1e-11)
    assert_allclose(model.predict_proba(frame, states=states), marginals(paths, scores), atol=1e-11)
    best, path = model.decode(frame, states=states)
    assert_allclose(best, scores.max(), rtol=1e-11)
    assert_allclose(scores[(paths == path).all(axis=1)], best, rtol=1e-11)  # a gap may make a tie
    drawn = model.sample_paths(frame, 20_000, states=states, random_state=0)
    check_shares(drawn, model.n_components, np.exp(scores - logsumexp(scores)))


def check_shares(drawn, n, truth):
    """Each path is drawn about as often as it should be, and an impossible one never."""
    counts = np.bincount(drawn @ n ** np.arange(drawn.shape[1])[::-1], minlength=len(truth))
    assert not counts[truth == 0].any()
    assert (abs(counts - len(drawn) * truth) <= 5 * np.sqrt(len(drawn) * truth) + 2).all()


def check_filtering(model, frame, log_prior):
    """Filtering, the online filter, and forecasts of the last two steps."""
    n_steps, online = len(frame), model.online_filter()
    ends = range(1, n_steps + 1)
    beliefs = [marginals(*all_paths(model, frame["y"][:end], log_prior))[-1] for end in ends]
    assert_allclose(model.filter(frame), beliefs, atol=1e-11)
    assert_allclose(online.update(frame.iloc[0]), beliefs[0], atol=1e-11)
    assert_allclose(online.update(frame[1:-2]), beliefs[1:-2], atol=1e-11)
    unseen = np.append(frame["y"][:-2], [np.nan] * 2)
    ahead, future = marginals(*all_paths(model, unseen, log_prior))[-2:], frame[-2:]
    assert_allclose(online.forecast(2, covariates=future), ahead, atol=1e-11)
    assert_allclose(model.forecast(frame[:-2], 2, covariates=future), ahead, atol=1e-11)
    assert_allclose(online.update(frame.iloc[-2]), beliefs[-2], atol=1e-11)
    assert_allclose(online.update(frame.iloc[-1]), beliefs[-1], atol=1e-11)
    assert_allclose(online.log_likelihood, model.score(frame), rtol=1e-11)


def check_sampling(model, frame, log_prior):
    scores = all_paths(model, np.full(len(frame), np.nan), log_prior)[1]
    states = model.sample_sequences(2000, len(frame), random_state=0, covariates=frame)[1]
    check_shares(states, model.n_components, np.exp(scores))
    assert_allclose(np.exp(scores).sum(), 1)


def gappy_frame(rng, n_steps, spread=1.0):
    frame = pd.DataFrame(rng.normal(size=(n_steps, 3)) * [spread, 1, 1], columns=["y", "a", "b"])
    frame.loc[2, "y"] = np.nan
    return frame
