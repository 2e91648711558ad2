"""Perceptrons: the single step unit, and networks trained by back-propagation."""

from fastkernels.mlp.classifier import MLPClassifier
from fastkernels.mlp.perceptron import Perceptron
from fastkernels.mlp.regressor import MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor", "Perceptron"]
