"""Fast Gaussian mixtures, RBF networks, hidden Markov models and perceptrons."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# A family is imported on first use, so a script pays only for the models that it calls.
_HOMES = {
    "GaussianMixture": "mixture",
    "BayesianGaussianMixture": "mixture",
    "Mixture": "mixture",
    "GMMClassifier": "mixture",
    "RBFClassifier": "rbf",
    "RBFRegressor": "rbf",
    "HMM": "hmm",
    "CategoricalHMM": "hmm",
    "GaussianHMM": "hmm",
    "GMMHMM": "hmm",
    "MultinomialHMM": "hmm",
    "PoissonHMM": "hmm",
    "HMMClassifier": "hmm",
    "Logistic": "hmm",
    "Durations": "hmm",
    "MarkovChain": "markov",
    "MLPClassifier": "mlp",
    "MLPRegressor": "mlp",
    "Perceptron": "mlp",
    "save": "io",
    "load": "io",
    "sweep": "selection",
    "warm": "warming",
}
_SUBMODULES = [
    "base",
    "datasets",
    "distributions",
    "hmm",
    "io",
    "kernels",
    "mixture",
    "mlp",
    "plots",
    "rbf",
    "spectrum",
    "stats",
    "utils",
    "vhmm",
]

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_SUBMODULES])
