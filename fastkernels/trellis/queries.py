"""Questions about sequences in this process, for a model that is ready for kernels.

Those that answer for every step return a score for each sequence too.
"""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from fastkernels.compiled.trellis.pieces import FILTER, PREDICT, SCORE, SMOOTH, VITERBI
from fastkernels.compiled.trellis.tables import most_probable
from fastkernels.engine.memory import check_memory
from fastkernels.engine.sequences import Sequences, end_to_end
from fastkernels.trellis.emissions import Prepared
from fastkernels.trellis.passes import run_pass, run_possible
from fastkernels.trellis.recursions import Visit
from fastkernels.trellis.semi_markov import SemiMarkovChain
from fastkernels.trellis.short import short_pass

Answers = tuple[np.ndarray, np.ndarray]


def scores(model: Prepared, sequences: Sequences) -> np.ndarray:
    return (short_pass(model, sequences, SCORE) or run_pass(model, sequences, SCORE)).scores


def _for_each_step(mode: int, model: Prepared, sequences: Sequences) -> Answers:
    short = mode != PREDICT and short_pass(model, sequences, mode)
    if short and -np.inf not in short.scores.tolist():
        return short.scores, short.out
    done = run_possible(model, sequences, mode, keep=True)
    return done.scores, done.answers


posteriors = partial(_for_each_step, SMOOTH)
viterbi_paths = partial(_for_each_step, VITERBI)


def filtered(model: Prepared, sequences: Sequences) -> Answers:
    """A filter does not know which step is the last, so it knows no end states."""
    unended = sequences if sequences.ends is None else sequences.replace(ends=None)
    return _for_each_step(FILTER, model, unended)


def predicted(model: Prepared, sequences: Sequences) -> Answers:
    """Each state's probability at each step, given only the steps before it."""
    totals, logs = _for_each_step(PREDICT, model, sequences)
    odds = np.exp(logs[:, :-1] - logs[:, :-1].max(axis=1, keepdims=True))
    return totals, odds / odds.sum(axis=1, keepdims=True)


def map_paths(model: Prepared, sequences: Sequences) -> Answers:
    """Each step's most probable state, and the sums of their log posteriors."""
    path, bounds = np.empty(len(sequences.X), np.int64), sequences.bounds

    def choose(found: Visit) -> list[tuple[int, np.ndarray]]:
        inner = sequences.beginning_in(found.first + 1, found.last)
        ends = np.append(bounds[inner], found.last) - found.first
        sums = np.empty(len(ends))
        most_probable(found.answers, ends, path[found.first : found.last], sums)
        return [(inner.start - 1, sums)]

    totals = np.zeros(len(sequences))
    for first, sums in run_possible(model, sequences, SMOOTH, visit=choose).total:
        totals[first : first + len(sums)] += sums
    return totals, path


def forecasts(
    steps: int, observed: bool, future: Any, model: Prepared, sequences: Sequences
) -> np.ndarray:
    """Sequences × steps × (states, or the expected observation). `future` has covariates."""
    chain, sequences = model.chain, sequences.replace(ends=None)  # they have not ended
    if isinstance(chain, SemiMarkovChain):  # a belief omits the stay's age, so filter on
        ahead = _last_beliefs(model, _with_blank_steps(sequences, steps), steps)
    else:
        ahead = chain.ahead(_last_beliefs(model, sequences, 1)[:, 0], steps, future)
    return model.emissions.expected_under(ahead) if observed else ahead


def _with_blank_steps(sequences: Sequences, n_steps: int) -> Sequences:
    X, bounds = sequences.X, sequences.bounds
    n_copied = len(sequences) * n_steps + (0 if isinstance(X, np.ndarray) else len(X))
    check_memory(24 * n_copied * X.shape[1], "The forecast")
    blank, spans = np.full((n_steps, X.shape[1]), np.nan), pairwise(bounds.tolist())
    X, bounds = end_to_end([rows for first, last in spans for rows in (X[first:last], blank)])
    return sequences.replace(X=X, bounds=bounds[::2].copy())


def _last_beliefs(model: Prepared, sequences: Sequences, n_steps: int) -> np.ndarray:
    """Sequences × steps × states. More than one step needs a chain that cuts no sequence."""
    check_memory(8 * len(sequences) * n_steps * model.chain.n_states, "The forecast")
    beliefs = np.empty((len(sequences), n_steps, model.chain.n_states))

    def keep_last(found: Visit) -> None:
        ending = sequences.beginning_in(found.first + 1, found.last + 1)
        rows = sequences.bounds[ending, None] - found.first + np.arange(-n_steps, 0)
        beliefs[ending.start - 1 : ending.stop - 1] = found.answers[rows]

    run_possible(model, sequences, FILTER, visit=keep_last)
    return beliefs
