"""hmmlearn as most people run it, in log space."""

from ..timing import Call
from ..workloads import Case
from ._drop_in import hmm_call

NAME = "hmmlearn (default)"
PACKAGE = "hmmlearn"


def handles(case: Case) -> bool:
    # Viterbi and sampling are the same code in both modes.
    return case.method.startswith(("score", "predict_proba", "iteration", "fit", "aic", "bic"))


def hmm(case: Case) -> Call:
    import hmmlearn.hmm

    return hmm_call(hmmlearn.hmm, case, implementation="log")
