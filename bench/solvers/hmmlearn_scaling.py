"""hmmlearn at its fastest, with `implementation="scaling"`."""

from dataclasses import replace

from ..timing import Call
from ..workloads import Case
from ._assembled import SequenceClassifier
from ._drop_in import hmm_call, new_hmm
from ._supervised import our_fitted_model, supervised_call

NAME = "hmmlearn"
PACKAGE = "hmmlearn"


def handles(case: Case) -> bool:
    return not case.method.startswith(("filter", "forecast"))


def hmm(case: Case) -> Call:
    import hmmlearn.hmm

    return hmm_call(hmmlearn.hmm, case, implementation="scaling")


def hmm_classifier(case: Case) -> Call:
    import hmmlearn.hmm

    # One class's sequences can be so unlikely under another's model that scaling underflows.
    mode = "log" if case.separated else "scaling"
    template = new_hmm(hmmlearn.hmm, replace(case, estimator="GaussianHMM"), implementation=mode)
    return supervised_call(
        case,
        lambda: SequenceClassifier(template),
        lambda: SequenceClassifier(template).adopt(our_fitted_model(case)),
    )
