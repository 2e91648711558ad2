"""E-steps: soft (Baum-Welch), along the best paths (Viterbi), and along known ones."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastkernels.compiled.trellis.pieces import SMOOTH
from fastkernels.engine.blocks import add_statistics, split_rows
from fastkernels.engine.sequences import Sequences
from fastkernels.engine.threads import for_each
from fastkernels.trellis.emissions import Prepared
from fastkernels.trellis.passes import check_columns, run_possible
from fastkernels.trellis.queries import viterbi_paths
from fastkernels.trellis.recursions import Visit


class Counts(NamedTuple):
    """The sufficient statistics of some sequences, and their log-likelihood."""

    objective: float
    starts: np.ndarray
    transitions: np.ndarray
    emissions: Any
    moves: Any = 0.0  # what a chain needs that is more than one matrix

    @property
    def occupancy(self) -> np.ndarray:
        """The steps spent in each state."""
        return self.starts + self.transitions.sum(axis=0)


def expect_softly(model: Prepared, sequences: Sequences) -> Counts:
    def count(found: Visit) -> Counts:
        first, last, posteriors, transitions, X, evidence, at, moves = found
        if sequences.weights is not None:
            posteriors = posteriors * step_weights(sequences, first, last)[:, None]
        openings = posteriors.take(sequences.bounds[sequences.beginning_in(first, last)] - first, 0)
        statistics = model.emissions.statistics(X, posteriors, evidence, at)
        return Counts(0.0, np.einsum("si->i", openings), transitions, statistics, moves)

    done = run_possible(model, sequences, SMOOTH, visit=count, count_transitions=True)
    scores = done.scores if sequences.weights is None else done.scores * sequences.weights
    return done.total._replace(objective=float(scores.sum()))


def step_weights(sequences: Sequences, first: int, last: int) -> np.ndarray:
    """The weight of each of these rows' sequence."""
    if sequences.weights is None:
        return np.ones(last - first)
    inner = sequences.beginning_in(first + 1, last)
    edges = np.concatenate([[first], sequences.bounds[inner], [last]])
    return sequences.weights[inner.start - 1 : inner.stop].repeat(np.diff(edges))


def expect_best_paths(model: Prepared, sequences: Sequences) -> Counts:
    return _count_along(viterbi_paths(model, sequences)[1], model, sequences)


def expect_known_paths(model: Prepared, sequences: Sequences) -> Counts:
    assert sequences.states is not None
    check_columns(sequences.X.shape[1], model.emissions)
    counts = _count_along(sequences.states, model, sequences)
    ends, lasts = sequences.ends, sequences.bounds[1:] - 1
    if not (counts.objective > -np.inf and (ends is None or ends[sequences.states[lasts]].all())):
        viterbi_paths(model, sequences)  # which raises, and names the step
    return counts


def _count_along(path: np.ndarray, model: Prepared, sequences: Sequences) -> Counts:
    if not model.chain.is_plain:
        return expect_softly(model, sequences.replace(states=path))
    n_states, emissions = model.chain.n_states, model.emissions
    row_bytes = 8 * (emissions.n_features + 4 * n_states)
    spans = split_rows(len(path), emissions.row_work + 20 * n_states + 200, row_bytes)
    total = None

    def merge(counts: Counts) -> None:
        nonlocal total
        total = add_statistics(total, counts)

    for_each(partial(_count_rows, path, model, sequences), spans, sequences.n_jobs, merge)
    assert total is not None
    return total


def _count_rows(path: np.ndarray, model: Prepared, sequences: Sequences, rows: slice) -> Counts:
    chain, emissions = model
    n, X, states = chain.n_states, emissions.as_rows(sequences.X[rows]), path[rows]
    previous = np.append(path[rows.start - 1], states[:-1])
    # The start is counted as one more row of the transition matrix.
    previous[sequences.bounds[sequences.beginning_in(rows.start, rows.stop)] - rows.start] = n
    weights = None if sequences.weights is None else step_weights(sequences, rows.start, rows.stop)
    arcs = np.bincount(previous * n + states, weights, n * n + n).reshape(n + 1, n).astype(float)

    evidence, posteriors, steps = emissions.evidence(X), np.zeros((len(X), n)), np.arange(len(X))
    posteriors.ravel()[steps * n + states] = 1 if weights is None else weights
    table_rows = evidence.symbols if len(evidence.symbols) else steps
    logs = evidence.log_table.take(table_rows * n + states)
    emitted = (logs if weights is None else logs * weights).sum()
    moved = (np.vstack([chain.log_trans, chain.log_start])[arcs > 0] * arcs[arcs > 0]).sum()
    return Counts(
        emitted + moved, arcs[n], arcs[:n], emissions.statistics(X, posteriors, evidence, 0)
    )
