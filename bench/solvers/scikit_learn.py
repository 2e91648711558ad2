"""scikit-learn."""

from sklearn.mixture import GaussianMixture

from ..timing import Call
from ..workloads import Case
from ._drop_in import mixture_call

NAME = "scikit-learn"
PACKAGE = "sklearn"


def handles(case: Case) -> bool:
    return case.method != "impute"


def gmm(case: Case) -> Call:
    return mixture_call(GaussianMixture, case)
