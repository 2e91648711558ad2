"""Hidden Markov models with hmmlearn's interface."""

from fastkernels.fitting.durations import Durations
from fastkernels.fitting.logistic import Logistic
from fastkernels.hmm.base import BaseHMM
from fastkernels.hmm.categorical import CategoricalHMM
from fastkernels.hmm.classifier import HMMClassifier
from fastkernels.hmm.gaussian import GaussianHMM
from fastkernels.hmm.general import HMM
from fastkernels.hmm.gmm import GMMHMM
from fastkernels.hmm.multinomial import MultinomialHMM
from fastkernels.hmm.online import OnlineFilter
from fastkernels.hmm.poisson import PoissonHMM

COVARIANCE_TYPES = frozenset(("spherical", "diag", "full", "tied"))  # hmmlearn's

__all__ = [
    "COVARIANCE_TYPES",
    "GMMHMM",
    "HMM",
    "BaseHMM",
    "CategoricalHMM",
    "Durations",
    "GaussianHMM",
    "HMMClassifier",
    "Logistic",
    "MultinomialHMM",
    "OnlineFilter",
    "PoissonHMM",
]
