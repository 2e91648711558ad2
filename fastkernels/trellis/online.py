"""Filtering that carries on from an earlier prediction."""

from typing import Any, NamedTuple

import numpy as np

from fastkernels.compiled.trellis.logspace import filter_step
from fastkernels.compiled.trellis.pieces import FILTER
from fastkernels.engine.sequences import Sequences
from fastkernels.trellis.chain import Chain
from fastkernels.trellis.emissions import Prepared
from fastkernels.trellis.passes import check_columns, impossible_step, run_possible
from fastkernels.trellis.semi_markov import SemiMarkovChain
from fastkernels.trellis.varying import VaryingChain


class Update(NamedTuple):
    """What some more steps of a sequence tell."""

    beliefs: np.ndarray  # steps × states
    # The log prediction for the next step; or the last log belief, if that step's matrix is still
    # unknown; or the open stays.
    carried: Any
    score: float


def filter_onward(
    model: Prepared,
    carried: Any,
    rows: np.ndarray,
    n_earlier: int,
    n_jobs: int | None = None,
    covariates: Any = None,
) -> Update:
    """Filter steps × features that follow `n_earlier` steps. Begin from `chain.beginning`."""
    chain, emissions = model
    check_columns(rows.shape[1], emissions)
    if isinstance(chain, SemiMarkovChain):
        table = emissions.evidence(emissions.as_rows(rows)).by_step()
        update = Update(*chain.onward(carried, table))
        if not update.score > -np.inf:
            raise impossible_step(0, n_earlier + int(update.beliefs.any(axis=1).argmin()))
        return update
    if isinstance(chain, VaryingChain) and n_earlier:
        moves = chain.matrices(covariates[:1], as_logs=True)[:, :, 0]
        carried = np.logaddexp.reduce(carried[:, None] + moves)
    if len(rows) > 1 or not chain.is_plain:
        chunk = Sequences(rows, np.array([0, len(rows)]), n_jobs=n_jobs)
        chunk.covariates = covariates
        done = run_possible(
            model, chunk, FILTER, earlier_steps=n_earlier, keep=True, log_entry=carried
        )
        return Update(done.answers, done.exits[-1].copy(), done.scores.item())
    table, symbols, _, _ = emissions.evidence(emissions.as_rows(rows))
    belief, exit_ = np.empty((1, chain.n_states)), np.empty((1, chain.n_states))
    arcs, row = chain.kernels.log_arcs, symbols[0] if len(symbols) else 0
    score = filter_step(arcs, table, row, carried[None], belief, exit_)
    if not score > -np.inf:
        raise impossible_step(0, n_earlier)
    return Update(belief, exit_[0], score)


def forecast_onward(
    chain: Chain, carried: Any, n_earlier: int, steps: int, covariates: Any = None
) -> np.ndarray:
    """The state probabilities of the steps that come after an `Update`."""
    if isinstance(chain, SemiMarkovChain):
        return chain.forecast(carried, steps)
    upcoming = np.exp(carried)
    if isinstance(chain, VaryingChain) and n_earlier:
        return chain.ahead(upcoming, steps, covariates)
    later = None if covariates is None else covariates[1:]
    return np.vstack([upcoming, chain.ahead(upcoming, steps - 1, later)])
