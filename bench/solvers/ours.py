"""fastkernels, through its public calls."""

import fastkernels

from ..settings import OURS
from ..timing import Call
from ..workloads import Case
from ._drop_in import hmm_call, mixture_call

NAME = OURS
PACKAGE = "fastkernels"


def gmm(case: Case) -> Call:
    return mixture_call(fastkernels.GaussianMixture, case, n_jobs=case.threads)


def hmm(case: Case) -> Call:
    return hmm_call(fastkernels, case, n_jobs=case.threads)
