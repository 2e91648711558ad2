"""Each public kernel beside plain NumPy, on the same arguments."""

from functools import partial

import numpy as np

import fastkernels

from .. import workloads
from ..settings import OURS
from ..timing import Call
from ..workloads import Case
from . import _plain_numpy as plain


def _gaussian_calls(case: Case) -> tuple[Call, Call]:
    X, truth = workloads.points(case), workloads.mixture(case)
    given = (X, truth.weights, truth.means) if case.method == "e_step" else (X, truth.means)
    ours = partial(getattr(fastkernels.kernels, case.method), *given, truth.covariances)
    return ours, partial(getattr(plain, case.method), *given, truth.roots)


def _trellis_calls(case: Case) -> tuple[Call, Call]:
    truth, lengths = workloads.chain(case), workloads.sequences(case)[1]
    logs = np.log(truth.emissions["emissionprob_"]).T[workloads.batch(case)[..., 0]]
    chain = np.log(truth.start), np.log(truth.transitions)
    # Jitter parts the paths that would tie, so that there is one right answer.
    logs += np.random.default_rng(case.seed).normal(0, 0.01, logs.shape)
    smooth = fastkernels.kernels.forward_backward
    ours, theirs = {
        "viterbi": (fastkernels.kernels.viterbi, plain.viterbi),
        "forward_backward": (smooth, plain.forward_backward_rescaled),
        "forward_backward_log": (
            partial(smooth, implementation="log"),
            plain.forward_backward_in_logs,
        ),
    }[case.method]
    return partial(ours, *chain, logs.reshape(case.rows, -1), lengths), partial(
        theirs, *chain, logs
    )


def kernel_calls(case: Case) -> dict[str, Call]:
    """The calls for a case whose method is the name of a kernel."""
    ours, theirs = _trellis_calls(case) if case.sequences else _gaussian_calls(case)
    return {OURS: ours, "NumPy": theirs}
