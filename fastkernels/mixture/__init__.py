"""Mixtures, and the classifier made of a Gaussian one for each class."""

from fastkernels.engine.em import DegenerateFitWarning
from fastkernels.mixture.bayesian import BayesianGaussianMixture
from fastkernels.mixture.classifier import GMMClassifier
from fastkernels.mixture.gaussian_mixture import GaussianMixture
from fastkernels.mixture.general import Mixture

__all__ = [
    "BayesianGaussianMixture",
    "DegenerateFitWarning",
    "GMMClassifier",
    "GaussianMixture",
    "Mixture",
]
