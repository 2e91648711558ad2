"""Families of observations, for `Mixture` and `HMM`. Subclass `Distribution` to add one."""

from fastkernels.distributions.base import Distribution
from fastkernels.distributions.categorical import Categorical
from fastkernels.distributions.multinomial import Multinomial
from fastkernels.distributions.normal import Normal
from fastkernels.distributions.poisson import Poisson

__all__ = ["Categorical", "Distribution", "Multinomial", "Normal", "Poisson"]
