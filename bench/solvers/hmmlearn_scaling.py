"""hmmlearn at its fastest, with `implementation="scaling"`."""

from ..timing import Call
from ..workloads import Case
from ._assembled import sequence_classifier_call
from ._drop_in import hmm_call

NAME = "hmmlearn"
PACKAGE = "hmmlearn"


def handles(case: Case) -> bool:
    return not case.method.startswith(("filter", "forecast"))


def hmm(case: Case) -> Call:
    import hmmlearn.hmm

    return hmm_call(hmmlearn.hmm, case, implementation="scaling")


def hmm_classifier(case: Case) -> Call:
    import hmmlearn.hmm

    return sequence_classifier_call(hmmlearn.hmm, case, implementation="scaling")
