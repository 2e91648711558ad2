"""A small fitted model of every class that a file can hold, and the answers that it gives."""

import copy

import numpy as np
import pandas as pd

import fastkernels as fk
from fastkernels import distributions as families

STEPS = np.arange(60)
CLUSTER = STEPS // 10 % 2
# No random numbers: the kept samples must meet the same data under every version of NumPy.
X = np.column_stack([np.sin(STEPS**2), np.cos(STEPS**3)]) + 3 * CLUSTER[:, None]
FRAME = pd.DataFrame(X, columns=["width", "höhe"])
LABELS = np.array(["=low", "été"], dtype=object)[CLUSTER]
COUNTS = (STEPS % 3 + 4 * CLUSTER)[:, None]
SEQUENCES = np.split(X, 6)
POWER = -60 + 5 * X
MIXED = FRAME.assign(
    amount=np.exp(X[:, 0]), angle=X[:, 1] - 1, count=COUNTS, other=COUNTS[::-1], label=LABELS
)


def emissions():
    return {
        "width": families.StudentT(),
        "höhe": families.Normal(covariates=["width"]),
        "amount": families.Gamma(),
        "angle": families.VonMises(),
        "count": families.NegativeBinomial(),
        "other": families.Poisson(),
        "label": families.Categorical(),
    }


SEED = {"random_state": 0}
EXAMPLES = {
    "GaussianMixture": (lambda: fk.GaussianMixture(2, **SEED), FRAME),
    "GMMClassifier": (lambda: fk.GMMClassifier(2, **SEED), FRAME, LABELS),
    "RBFClassifier": (lambda: fk.RBFClassifier(4, covariance_type="full", **SEED), FRAME, LABELS),
    "RBFRegressor": (lambda: fk.RBFRegressor(4, **SEED), FRAME, X[:, 0] ** 2),
    "CategoricalHMM": (lambda: fk.CategoricalHMM(2, **SEED), COUNTS),
    "GaussianHMM": (lambda: fk.GaussianHMM(2, covariance_type="full", **SEED), X),
    "GMMHMM": (lambda: fk.GMMHMM(2, n_mix=2, **SEED), X),
    "PoissonHMM": (lambda: fk.PoissonHMM(2, **SEED), COUNTS),
    "MultinomialHMM": (lambda: fk.MultinomialHMM(2, **SEED), np.hstack([COUNTS, 6 - COUNTS])),
    "BayesianGaussianMixture": (lambda: fk.BayesianGaussianMixture(n_components=3, **SEED), FRAME),
    "VariationalGaussianHMM": (lambda: fk.vhmm.VariationalGaussianHMM(2, **SEED), X),
    "VariationalCategoricalHMM": (lambda: fk.vhmm.VariationalCategoricalHMM(2, **SEED), COUNTS),
    "Mixture": (lambda: fk.Mixture(2, emissions(), **SEED), MIXED),
    "HMM": (lambda: fk.HMM(2, emissions(), fk.hmm.Logistic(["angle"]), **SEED), MIXED),
    "HMMClassifier": (lambda: fk.HMMClassifier(fk.GaussianHMM(2, **SEED)), SEQUENCES, LABELS[::10]),
    "MLPClassifier": (lambda: fk.MLPClassifier((3,), max_iter=20, **SEED), FRAME, LABELS),
    "MLPRegressor": (
        lambda: fk.MLPRegressor(hidden_layer_sizes=(3,), max_iter=20, **SEED),
        FRAME,
        X[:, 0],
    ),
    "Perceptron": (lambda: fk.Perceptron(**SEED), FRAME, LABELS),
    "OccupancyModel": (lambda: fk.spectrum.OccupancyModel(), POWER),
}


def fitted(name):
    if name == "MarkovChain":
        return fk.MarkovChain([[0.95, 0.05], [0.1, 0.9]])
    build, *data = EXAMPLES[name]
    return build().fit(*data)


def variants(name):
    """The example, and the same estimator with other arrays inside."""
    yield fitted(name)
    if name in ("GaussianMixture", "GMMClassifier", "GaussianHMM", "GMMHMM", "RBFRegressor"):
        build, *data = EXAMPLES[name]
        others = {"spherical", "diag", "full", "tied"} - {build().covariance_type}
        for kind in sorted(others - {"tied"} if name == "RBFRegressor" else others):
            yield build().set_params(covariance_type=kind).fit(*data)
    if name == "HMM":
        yield fk.HMM(2, {"width": families.Normal(lags=1)}, fk.hmm.Durations(), **SEED).fit(MIXED)
    if name == "GaussianHMM":
        assigned = fk.GaussianHMM(2, **SEED)
        assigned.startprob_, assigned.transmat_ = [1, 0], [[0.9, 0.1], [0.2, 0.8]]
        assigned.means_, assigned.covars_ = [[0, 0], [3, 3]], np.ones((2, 2))
        yield assigned
        yield copy.deepcopy(assigned).fit(X)


def answers(model):
    name = type(model).__name__
    if name == "MarkovChain":
        return {"stationary": model.stationary, "slem": np.asarray(model.slem)}
    methods = ("predict", "predict_proba", "decision_function", "score_samples", "filter")
    found = {m: getattr(model, m)(EXAMPLES[name][1]) for m in methods if hasattr(model, m)}
    found = {m: np.asarray(a[0] if isinstance(a, tuple) else a) for m, a in found.items()}
    return {m: a.astype(str) if a.dtype == object else a for m, a in found.items()}
