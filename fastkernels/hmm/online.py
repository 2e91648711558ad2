"""Filtering observations as they arrive."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from fastkernels.distributions.by_column import by_column
from fastkernels.distributions.design import Design
from fastkernels.engine.checks import check_number
from fastkernels.engine.gate import Header, check_rows, is_pandas, unmasked
from fastkernels.engine.named_columns import OneRow
from fastkernels.engine.sequence_gate import as_columns, fitted_columns
from fastkernels.engine.sequences import Sequences
from fastkernels.trellis.emissions import Prepared
from fastkernels.trellis.online import filter_onward, forecast_onward


class OnlineFilter:
    """The belief about a model's present state. Get one from the model's `online_filter`.

    An update that raises leaves the filter as it was.

    Attributes
    ----------
    belief : ndarray of shape (n_states,) or None
        State probabilities at the latest step; None before the first.
    log_likelihood : float
        Of all the observations so far.
    n_steps : int

    Examples
    --------
    >>> from fastkernels import CategoricalHMM
    >>> model = CategoricalHMM(2)
    >>> model.startprob_, model.transmat_ = [0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]]
    >>> model.emissionprob_ = [[0.8, 0.2], [0.2, 0.8]]
    >>> model.online_filter().update(1).round(2).tolist()
    [0.2, 0.8]
    """

    def __init__(
        self,
        model: Prepared,
        header: Header,
        n_jobs: int | None = None,
        design: Design | None = None,
    ) -> None:
        self._model, self._header, self._n_jobs = model, header, n_jobs
        self._chain, self._design = model.chain, design
        self._n_features = model.emissions.n_features
        self.reset()

    def reset(self) -> None:
        """Begin a new sequence."""
        self._carried = self._chain.beginning
        self._recent: Any = None  # the rows that lags will need
        self.belief: np.ndarray | None = None
        self.log_likelihood, self.n_steps = 0.0, 0

    def update(self, x: Any) -> np.ndarray:
        """Take in one observation, or a chunk of steps × features. NaN is a missing value.

        Returns the state probabilities: one vector, or a row for each step of a chunk.
        """
        recent = covariates = None
        if self._design is None:
            rows, is_chunk = self._plain_rows(x)
        else:
            table, is_chunk = self._as_table(self._design, x)
            steps, recent = self._arranged(self._design, table)
            rows, covariates = steps.X, steps.covariates
        beliefs, self._carried, score = filter_onward(
            self._model, self._carried, rows, self.n_steps, self._n_jobs, covariates
        )
        self._recent, self.belief = recent, beliefs[-1].copy()
        self.log_likelihood += score
        self.n_steps += len(rows)
        return beliefs if is_chunk else beliefs[0]

    def _plain_rows(self, x: Any) -> tuple[np.ndarray, bool]:
        x = x if type(x) is np.ndarray else self._as_array(x)
        if x.dtype.kind not in "fiub" or x.ndim > 2 or not x.size:
            raise ValueError(f"An update must be numbers in up to two dimensions; got {x!r}.")
        is_chunk = x.ndim == 2 or (x.size > 1 and self._n_features == 1)
        rows = x.reshape(len(x) if is_chunk else 1, -1)
        if rows.shape[1] != self._n_features:
            raise ValueError(
                f"X has {rows.shape[1]} features, but the model has {self._n_features}."
            )
        return rows, is_chunk

    def _as_table(self, design: Design, x: Any) -> tuple[Any, bool]:
        """And whether it is a chunk. A dict or a Series is one row, if its keys name columns."""
        is_one_column = None in by_column(design.family) and not design.covariates
        is_one_column = is_one_column and design.family.n_features == 1
        if isinstance(x, Mapping) or (is_pandas(x, "Series") and not is_one_column):
            return OneRow(x), False
        if hasattr(x, "columns") or np.ndim(x) > 1:
            return x, True
        is_chunk = is_one_column and np.size(x) > 1
        return (x if is_chunk else [x if np.ndim(x) else [x]]), is_chunk

    def _arranged(self, design: Design, table: Any) -> tuple[Sequences, Any]:
        """The new steps with their lags, and the rows that the next ones will look back on."""
        step_of = partial(np.add, self.n_steps)
        new = design.rows(self._header, table, reset=False, step_of=step_of)[:]
        rows = new if self._recent is None else np.vstack([self._recent, new])
        steps, first = design.arranged(Sequences(rows, np.array([0, len(rows)]))), -len(new)
        covariates = None if steps.covariates is None else steps.covariates[first:]
        steps = steps.replace(
            X=steps.X[first:], bounds=np.array([0, len(new)]), covariates=covariates
        )
        return steps, rows[-design.family.lags :] if design.family.lags else None

    def _as_array(self, x: Any) -> np.ndarray:
        """Frames, and a Series that is one row, must have the columns of the fit."""
        if type(x) in (int, float):
            return np.asarray(x)
        if hasattr(x, "columns") or (isinstance(x, list) and len(x) and is_pandas(x[0], "Series")):
            return check_rows(self._header, fitted_columns(self._header, x), reset=False)
        if not is_pandas(x, "Series"):
            return np.asarray(unmasked(x))
        names = list(getattr(self._header, "feature_names_in_", ()))
        if self._n_features == 1 or (x.dtype.kind == "f" and x.index.tolist() == names):
            return check_rows(Header(), as_columns(x), reset=True)[:, 0]
        return self._as_array(x.to_frame().T)[0]

    def forecast(self, steps: int = 1, *, covariates: Any = None) -> np.ndarray:
        """State probabilities for each of the next `steps` steps: steps × states.

        Transitions that follow `covariates` need a table of them, with a row for each step.
        """
        check_number("steps", steps, 1, whole=True)
        future = future_rows(self._design, covariates, steps)
        return forecast_onward(self._chain, self._carried, self.n_steps, steps, future)


def future_rows(design: Design | None, covariates: Any, steps: int) -> np.ndarray | None:
    """What the transitions follow in the steps of a forecast, if anything."""
    if design is None or not design.transition_covariates:
        return None
    return design.transition_rows(covariates, steps)
