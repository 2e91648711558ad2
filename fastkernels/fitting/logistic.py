"""Transitions that follow covariates."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from fastkernels.compiled.em.probabilities import renormalize, update_probabilities
from fastkernels.distributions.dirichlet import UNSEEN_COUNT
from fastkernels.engine.blocks import Data, split_rows
from fastkernels.engine.checks import check_shape
from fastkernels.engine.em import Parameter
from fastkernels.engine.memory import check_memory
from fastkernels.engine.sequences import DataSize, Sequences
from fastkernels.fitting.transitions import ChainSettings, TransitionModel, Transitions
from fastkernels.trellis.chain import log_of
from fastkernels.trellis.expectation import Counts, step_weights
from fastkernels.trellis.logit import LogitChain, LogitStatistics, LogitTraining, matrices_of

_SAMPLED_STEPS = 4096
_LARGEST_INTERCEPT = 300.0  # so that no probability at the centre underflows
_DAMPING = 1e-11  # gives collinear and constant covariates a Newton step too
_MOST_HALVINGS = 60


class Logistic(TransitionModel):
    """Transitions that follow covariates, by multinomial logit.

    The move from state i into state j at step t has a probability in proportion to
    ``transmat_[i, j] * exp(slopes[i, j] @ (z - centre))``, where z is the covariates of row t.
    Those of a sequence's first row are not used.

    Parameters
    ----------
    covariates : list of column names
    slopes : array of shape (n_states, n_states, n_covariates), optional
        To start from. A fit leaves slopes[i, i] at zero, so the rest are log odds against staying.
    centre : array of shape (n_covariates,), optional
        Where `transmat_` holds. By default zero if `slopes` is given, and else the medians.

    Attributes
    ----------
    scales : ndarray of shape (n_covariates,)
        Each covariate's usual distance from the centre, in the training data.
    """

    ranges: ClassVar = {"slopes": "real"}
    is_frozen_with_rows: ClassVar = True
    scales: Any = None

    def __init__(self, covariates: Any, *, slopes: Any = None, centre: Any = None) -> None:
        self.covariates = covariates
        self.slopes = slopes
        self.centre = centre

    @property
    def covariate_names(self) -> tuple:  # type: ignore[override]
        is_list = np.iterable(self.covariates) and not isinstance(self.covariates, str)
        names = tuple(self.covariates) if is_list else (self.covariates,)
        if not names or self.covariates is None or len(set(names)) < len(names):
            raise ValueError(f"Logistic needs distinct column names; got {self.covariates!r}.")
        return names

    def sized(self, n_states: int) -> Self:
        count, twin = len(self.covariate_names), self.replace()
        if self.slopes is not None:
            twin.slopes = check_shape("slopes", self.slopes, (n_states, n_states, count)).copy()
            twin.centre = np.zeros(count)
        if self.centre is not None:
            twin.centre = check_shape("centre", self.centre, (count,)).copy()
        twin.scales = check_shape(
            "scales", np.ones(count) if self.scales is None else self.scales, (count,)
        )
        return twin

    def adapted(self, data: Data, size: DataSize) -> Self:
        stride = -(-size.n_steps // (4 * _SAMPLED_STEPS))
        centre, scales = data.total(partial(_spaced, stride), 0, partial(_units, self.centre))
        return self.replace(centre=centre, scales=scales)

    def chain(self, start: np.ndarray, matrix: np.ndarray, implementation: str) -> LogitChain:
        units = self.centre, self.scales
        return LogitChain(start, self.coefficients(matrix), units, implementation)

    def coefficients(self, matrix: np.ndarray) -> np.ndarray:
        """Of each arc's logit: its intercept, and its slopes in units of `scales`."""
        intercepts = log_of(matrix / matrix[_references(matrix)][:, None])
        return np.concatenate([intercepts[:, :, None], self.slopes * self.scales], axis=2)

    def fixed(self, matrix: np.ndarray) -> dict[str, np.ndarray]:
        is_fixed = matrix == 0
        is_fixed[_references(matrix)] = True
        return {"slopes": is_fixed[:, :, None].repeat(len(self.covariate_names), axis=2)}

    def reordered(self, order: np.ndarray) -> Self:
        return self.replace(slopes=self.slopes[order[:, None], order])

    def in_training(
        self, start: np.ndarray, matrix: np.ndarray, settings: ChainSettings, size: DataSize
    ) -> "LogisticTransitions":
        shape = (*matrix.shape, len(self.covariate_names))
        model = self.replace(slopes=np.zeros(shape) if self.slopes is None else self.slopes.copy())
        return LogisticTransitions(model, start, matrix, settings, size)


def _references(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The arc that each row's odds are against: staying, or else its first."""
    states = np.arange(len(matrix))
    return states, np.where(matrix.diagonal() > 0, states, (matrix > 0).argmax(axis=1))


def _spaced(stride: int, part: Sequences) -> list[tuple[np.ndarray, np.ndarray]]:
    """Some rows of covariates, and their weights, which are zero where a sequence begins."""
    found = []
    for rows in split_rows(len(part.X), 0, 8 * part.X.shape[1] + 64):
        weights = step_weights(part, rows.start, rows.stop)
        weights[part.bounds[part.beginning_in(rows.start, rows.stop)] - rows.start] = 0
        found.append((part.covariates[rows][::stride].copy(), weights[::stride].copy()))
    return found


def _units(centre: Any, parts: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, ...]:
    """Medians, which outliers cannot carry away from the other rows."""
    rows, weights = map(np.concatenate, zip(*parts, strict=True))
    if centre is None:
        centre = np.array([_median(column, weights, 0.0) for column in rows.T])
    return centre, np.array([_median(d, weights * (d > 0), 1.0) for d in abs(rows - centre).T])


def _median(values: np.ndarray, weights: np.ndarray, default: float) -> float:
    order = values.argsort()
    below = weights[order].cumsum()
    return values[order[below.searchsorted(below[-1] / 2)]] if below[-1] else default


class LogisticTransitions:
    """The methods of `Transitions`. The M-step is one Newton step for each state's row.

    So an E-step need only add up a gradient and a Hessian. The step is shortened until it raises
    the expected log-likelihood, whose bend is measured on a sample of the steps, or on all if few.
    """

    def __init__(
        self,
        model: Logistic,
        start: np.ndarray,
        matrix: np.ndarray,
        settings: ChainSettings,
        size: DataSize,
    ) -> None:
        self.model, plain = model, Transitions.create(start, matrix, settings, size)
        self.start, self.moves = plain.start, plain.moves._replace(floor=np.zeros(matrix.shape))
        n, _, count = model.slopes.shape
        n_values = n * (n * (1 + count)) ** 2 + n * n * min(size.n_steps, _SAMPLED_STEPS)
        check_memory(48 * n_values, f"Fitting Logistic to {n} states and {count} covariate(s)")
        is_free = ~model.fixed(matrix)["slopes"][:, :, 0]
        is_free &= settings.trained_states(n, settings.frozen_rows)[:, None]
        self._is_trained = is_free[:, :, None].repeat(1 + count, axis=2)  # of each coefficient
        self._is_trained[~settings.trained_states(n, settings.frozen_in_model), :, 1:] = False
        # Moves imagined evenly over all the steps keep separated data from infinite slopes.
        prior = settings.transition_prior
        imagined = settings.smooths * UNSEEN_COUNT if prior is None else np.maximum(prior - 1, 0)
        imagined = (matrix > 0) * imagined / max(settings.counted(size).n_steps - 1, 1)
        self._training = LogitTraining(is_free, imagined, _SAMPLED_STEPS / size.n_steps)

    def chain(self, implementation: str) -> LogitChain:
        chain = self.model.chain(self.start.values[0], self.moves.values, implementation)
        chain.training = self._training
        return chain

    def update(self, counts: Counts) -> None:
        update_probabilities(self.start, counts.starts[None])
        coefficients, is_trained = self.model.coefficients(self.moves.values), self._is_trained
        coefficients += _ascent(coefficients, is_trained, counts.moves)
        odds, rows = np.exp(coefficients[:, :, 0]), is_trained.any(axis=(1, 2))
        self.moves.values[rows] = (odds / odds.sum(axis=1, keepdims=True))[rows]
        slopes = coefficients[:, :, 1:] / self.model.scales
        np.copyto(self.model.slopes, slopes, where=is_trained[:, :, 1:])

    def trained(self) -> list[Parameter]:
        slopes = Parameter(self.model.slopes, 4 / self.model.scales)
        return [*Transitions(self.start, self.moves).trained(), slopes]

    def project(self) -> None:
        renormalize(self.start)
        renormalize(self.moves)


def _ascent(coefficients: np.ndarray, is_trained: np.ndarray, found: LogitStatistics) -> np.ndarray:
    """A change of the coefficients that raises the expected log-likelihood of every row."""
    n, size, gradient = len(coefficients), coefficients[0].size, found.gradient * is_trained
    mask = is_trained.reshape(n, size, 1)
    hessians = found.curvature.reshape(n, size, size) * (mask & mask.mT)
    hessians = hessians + _DAMPING * np.eye(size) * (1 + hessians)
    step = np.linalg.solve(hessians, gradient.reshape(n, size, 1)).reshape(gradient.shape)
    design, leaving = map(np.hstack, zip(*found.sample, strict=True))
    logs = matrices_of(coefficients, design, as_logs=True)
    expected, is_arc = np.exp(logs) * leaving[:, None], coefficients[:, :, 0] > -np.inf
    logs[~is_arc] = 0
    intercepts = np.where(is_trained, coefficients, 0)[:, :, 0]
    rounding = 1e-13 * leaving.sum(axis=1)
    for _ in range(_MOST_HALVINGS):
        change, moved = step.copy(), intercepts + step[:, :, 0]
        change[:, :, 0] = moved.clip(-_LARGEST_INTERCEPT, _LARGEST_INTERCEPT) - intercepts
        # The gain is its linear part, less the divergence of the new matrices from the old.
        later = matrices_of(coefficients + change, design, as_logs=True)
        later[~is_arc] = 0
        divergence = np.einsum("ijt,ijt->i", expected, logs - later)
        is_too_long = ~(divergence <= 0.75 * np.einsum("ija,ija->i", gradient, change) + rounding)
        if not is_too_long.any():
            break
        step[is_too_long] /= 2
    return np.where(is_too_long[:, None, None], 0, change)
