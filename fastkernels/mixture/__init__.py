"""Gaussian mixtures, and the classifier made of one for each class."""

from fastkernels.gaussians.fitting import DegenerateFitWarning
from fastkernels.mixture.classifier import GMMClassifier
from fastkernels.mixture.gaussian_mixture import GaussianMixture

__all__ = ["DegenerateFitWarning", "GMMClassifier", "GaussianMixture"]
