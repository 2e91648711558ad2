"""Families of observations, for `Mixture` and `HMM`. Subclass `Distribution` to add one."""

from fastkernels.distributions.base import Distribution
from fastkernels.distributions.categorical import Categorical
from fastkernels.distributions.gamma import Gamma
from fastkernels.distributions.joint import Joint
from fastkernels.distributions.multinomial import Multinomial
from fastkernels.distributions.negative_binomial import NegativeBinomial
from fastkernels.distributions.normal import Normal
from fastkernels.distributions.poisson import Poisson
from fastkernels.distributions.student_t import StudentT
from fastkernels.distributions.von_mises import VonMises

__all__ = [
    "Categorical", "Distribution", "Gamma", "Joint", "Multinomial", "NegativeBinomial", "Normal",
    "Poisson", "StudentT", "VonMises",
]  # fmt: skip
