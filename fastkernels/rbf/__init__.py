"""Radial and elliptical basis function networks: a mixture, then a linear solve."""

from fastkernels.rbf.estimators import RBFClassifier, RBFRegressor

__all__ = ["RBFClassifier", "RBFRegressor"]
