"""hmmlearn at its fastest, with `implementation="scaling"`."""

from ..timing import Call
from ..workloads import Case
from ._drop_in import hmm_call

NAME = "hmmlearn"
PACKAGE = "hmmlearn"


def handles(case: Case) -> bool:
    return case.method not in ("filter", "forecast")


def hmm(case: Case) -> Call:
    import hmmlearn.hmm

    return hmm_call(hmmlearn.hmm, case, implementation="scaling")
