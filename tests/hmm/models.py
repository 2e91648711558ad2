"""Models with random parameters, built the same way from fastkernels or from hmmlearn."""

import numpy as np
import pytest
from hmm.oracles import distributions

import fastkernels

COVARIANCE_TYPES = ["diag", "spherical", "full", "tied"]
FAMILIES = [
    ("CategoricalHMM", None),
    ("PoissonHMM", None),
    *((name, kind) for name in ("GaussianHMM", "GMMHMM") for kind in COVARIANCE_TYPES),
]
every_family = pytest.mark.parametrize(("name", "kind"), FAMILIES)
each_estimator = pytest.mark.parametrize(
    ("name", "kind"),
    [("CategoricalHMM", None), ("PoissonHMM", None), ("GaussianHMM", "full"), ("GMMHMM", "diag")],
)
N_STATES, N_MIX, N_FEATURES, N_SYMBOLS = 3, 2, 2, 5


def covariances(rng, kind, leading, d):
    if kind in ("diag", "spherical"):
        return rng.uniform(0.5, 1.5, leading + (d,) * (kind == "diag"))
    roots = rng.normal(size=(*(leading[:-1] if kind == "tied" else leading), d, d))
    return roots @ roots.mT / d + 0.5 * np.eye(d)


def build(name, kind=None, library=fastkernels, seed=0, d=N_FEATURES, **options):
    rng = np.random.default_rng(seed)
    options = {"tol": -np.inf, "n_iter": 4} | options
    options |= {"covariance_type": kind} if kind else {}
    options |= {"n_mix": N_MIX} if name == "GMMHMM" else {}
    model = getattr(library, name)(N_STATES, **options)
    model.startprob_ = distributions(rng, N_STATES)
    model.transmat_ = (distributions(rng, (N_STATES, N_STATES)) + np.eye(N_STATES)) / 2
    if name == "CategoricalHMM":
        model.emissionprob_ = rng.dirichlet(np.ones(N_SYMBOLS), N_STATES)
    elif name == "PoissonHMM":
        model.lambdas_ = rng.uniform(1, 15, (N_STATES, d))
    else:
        leading = (N_STATES, N_MIX) if name == "GMMHMM" else (N_STATES,)
        model.means_ = 2.5 * rng.normal(size=(*leading, d))
        model.covars_ = covariances(rng, kind, leading, d)
        if name == "GMMHMM":
            model.weights_ = distributions(rng, leading)
    return model


def parameters(model):
    names = [
        "startprob_",
        "transmat_",
        "emissionprob_",
        "lambdas_",
        "weights_",
        "means_",
        "covars_",
    ]
    return {name: getattr(model, name) for name in names if hasattr(model, name)}


def assert_same_parameters(ours, theirs, tolerance=1e-8):
    assert parameters(ours).keys() == parameters(theirs).keys()
    for name, value in parameters(ours).items():
        expected = getattr(theirs, name)
        np.testing.assert_allclose(value, expected, tolerance, tolerance / 100, err_msg=name)
