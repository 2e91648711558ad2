"""The public names of `hmmlearn.base`."""

from fastkernels.hmm.base import BaseHMM
from fastkernels.hmm.inference import DECODERS
from fastkernels.hmm.monitor import ConvergenceMonitor
from fastkernels.vhmm.base import VariationalBaseHMM

__all__ = ["DECODER_ALGORITHMS", "BaseHMM", "ConvergenceMonitor", "VariationalBaseHMM"]

DECODER_ALGORITHMS = frozenset(DECODERS)
