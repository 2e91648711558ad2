"""Freezing slopes and dwell times, and what frozen values do to AIC and to a summary."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit

from fastkernels import HMM, GaussianHMM
from fastkernels.distributions import Categorical, Gamma, Normal, StudentT
from fastkernels.hmm import Durations, Logistic

SPEEDS = {"y": Normal(means=[[0.0], [4.0]], covariances=[[[1.0]], [[1.0]]])}
PLAIN = {"startprob_prior": 1, "transmat_prior": 1, "random_state": 0}


@pytest.fixture(scope="module")
def track():
    truth = HMM(2, SPEEDS, Logistic(["z"], slopes=[[[0.0], [1.0]], [[-1.0], [0.0]]]))
    truth.startprob_, truth.transmat_ = [0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]]
    z = pd.DataFrame({"z": np.random.default_rng(0).normal(size=800)})
    X, states = truth.sample(800, 0, covariates=z)
    return X.assign(state=states, size=X["y"].abs())


def n_counted(model, X):
    return round(model.aic(X) / 2 + model.score(X))


def test_frozen_slopes_leave_the_intercepts_at_their_best(track):
    moves = Logistic(["z"], slopes=[[[0.0], [0.3]], [[0.0], [0.0]]])
    model = HMM(2, SPEEDS, moves, frozen={"transitions_": [0]}, **PLAIN).fit(track, states="state")
    assert model.transitions_.slopes[0, 1, 0] == 0.3
    assert model.transitions_.slopes[1, 0, 0] < -0.5
    later = track[track["state"].shift() == 0]

    def loss(intercept):
        return np.logaddexp(0, (1 - 2 * later["state"]) * (intercept + 0.3 * later["z"])).sum()

    assert_allclose(model.transmat_[0, 1], expit(minimize(loss, [0.0]).x), rtol=1e-3)
    assert model.summary().query("parameter == 'slopes'")["note"].tolist() == ["frozen", ""]
    assert n_counted(model, track) == 4 + 3 + 1


def test_dwell_times_are_frozen_apart_from_the_matrix(track):
    frozen = {"transitions_": [1], "transmat_": True}
    model = HMM(2, SPEEDS, Durations("poisson", rates=[2, 3]), frozen=frozen, **PLAIN)
    model.transmat_ = [[0, 1], [1, 0]]
    rates = model.fit(track).transitions_.rates
    assert rates[0] > 4
    assert_array_equal(rates[1], 3)
    assert model.summary().query("parameter == 'rates'")["note"].tolist() == ["", "frozen"]
    assert n_counted(model, track) == 4 + 1 + 1
    with pytest.raises(ValueError, match="transitions_ is frozen, so give its values"):
        model.set_params(transitions=Durations()).fit(track)


@pytest.mark.parametrize(
    ("emissions", "frozen", "count"),
    [
        ({"y": StudentT(dofs=4)}, {"y.dofs": True}, 4),
        (
            {"size": Gamma(shapes=1, zero_masses=0)},
            {"size.shapes": [0], "size.zero_masses": True},
            3,
        ),
        ({"state": Categorical(probabilities=[[0.9, 0.1], [0.1, 0.9]])}, {"emissions_": [0]}, 1),
        ({("y", "z"): Normal("tied", covariances=np.eye(2))}, {"y,z.covariances": True}, 4),
        (SPEEDS, {"emissions_": [0], "y.means": [1]}, 1),
    ],
)
def test_frozen_values_are_no_free_parameters(track, emissions, frozen, count):
    assert n_counted(HMM(2, emissions, frozen=frozen, **PLAIN).fit(track), track) == count + 3


def test_a_drop_in_counts_what_params_leaves_out_as_hmmlearn_does(track):
    model, X = GaussianHMM(2, params="tmc", frozen={"means_": [0], "transmat_": [1]}), track[["y"]]
    model.startprob_, model.transmat_, model.means_ = [1, 0], np.full((2, 2), 0.5), [[0], [4]]
    assert n_counted(model.fit(X), X) == 7 - 2
