"""Expected observations to come, where they depend on earlier ones or on covariates."""

from typing import Any

import numpy as np

from fastkernels.distributions.base import Distribution
from fastkernels.distributions.by_column import by_column
from fastkernels.distributions.joint import Joint
from fastkernels.distributions.regression import Regression
from fastkernels.engine.sequences import Sequences
from fastkernels.trellis import queries
from fastkernels.trellis.emissions import Prepared
from fastkernels.trellis.semi_markov import SemiMarkovChain


def forecast_regressions(
    family: Distribution,
    covariates: np.ndarray,
    steps: int,
    future: Any,
    model: Prepared,
    sequences: Sequences,
) -> np.ndarray:
    """Sequences × steps × columns. `covariates` are the family's, and `future` the chain's."""
    ahead, n = queries.forecasts(steps, False, future, model, sequences), len(sequences)
    if len(covariates) not in (steps, n * steps):
        raise ValueError(f"covariates needs {steps} rows, or as many for each of {n} sequences.")
    covariates = covariates.reshape(len(covariates) // steps, steps, covariates.shape[1])
    last = np.vstack([sequences.X[end - 1 : end] for end in sequences.bounds[1:].tolist()])
    places = family.places() if isinstance(family, Joint) else [list(range(last.shape[1]))]
    forecasts = []
    for part, own in zip(by_column(family).values(), places, strict=True):
        if not isinstance(part, Regression):
            forecasts.append(part.emissions().expected_under(ahead))
            continue
        recent = last[:, own[: part.n_features * part.lags]]
        if (has_gap := np.isnan(recent).any(axis=1)).any():
            names = range(n) if sequences.ids is None else sequences.ids.tolist()
            raise ValueError(
                f"A forecast needs the last {part.lags} step(s) of each sequence whole, and "
                f"sequence {names[has_gap.argmax()]!r} has a gap there."
            )
        given = covariates[..., [family.covariates.index(name) for name in part.covariates]]
        forecasts.append(_expected(part, recent, given, ahead, model.chain, future))
    return np.concatenate(forecasts, axis=2)


def _expected(
    part: Regression,
    recent: np.ndarray,
    given: np.ndarray,
    ahead: np.ndarray,
    chain: Any,
    future: Any,
) -> np.ndarray:
    """States and earlier steps are not independent, so this carries E[earlier steps; state]."""
    (n, steps, _), width = ahead.shape, recent.shape[1]
    if width and steps > 1 and isinstance(chain, SemiMarkovChain):
        raise ValueError("With both lags and durations, a forecast can reach only one step.")
    of_lags, of_covariates = np.split(part.coefficients, [width], axis=2)
    levels = part.means.T + np.einsum("ifc,stc->stfi", of_covariates, given)
    moments, expected = recent[..., None] * ahead[:, :1], np.empty((n, steps, part.n_features))
    for t in range(steps):
        if t and width:
            rows = future if future is None else np.resize(future[t::steps], (n, future.shape[1]))
            moved_by = rows if rows is None else rows.repeat(width, axis=0)
            moments = chain.ahead(moments, 1, moved_by)[:, :, 0]
        latest = levels[:, t] * ahead[:, t, None] + np.einsum("ifj,sji->sfi", of_lags, moments)
        expected[:, t] = latest.sum(axis=2)
        moments = np.concatenate([latest, moments], axis=1)[:, :width]
    return expected
