"""Hidden Markov models fitted by variational Bayes, with the interface of `hmmlearn.vhmm`."""

from fastkernels.vhmm.categorical import VariationalCategoricalHMM
from fastkernels.vhmm.gaussian import VariationalGaussianHMM

__all__ = ["VariationalCategoricalHMM", "VariationalGaussianHMM"]
