"""Hidden Markov models fitted by variational Bayes, with the interface of `hmmlearn.vhmm`."""

from fastkernels.fitting.variational.interface import COVARIANCE_TYPES
from fastkernels.vhmm.base import VariationalBaseHMM
from fastkernels.vhmm.categorical import VariationalCategoricalHMM
from fastkernels.vhmm.gaussian import VariationalGaussianHMM

__all__ = [
    "COVARIANCE_TYPES",
    "VariationalBaseHMM",
    "VariationalCategoricalHMM",
    "VariationalGaussianHMM",
]
