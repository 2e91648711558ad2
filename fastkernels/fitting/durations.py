"""Dwell times of their own distribution, which make a chain semi-Markov."""

from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Any, Self

import numpy as np
from scipy.special import betainc, gammainc

from fastkernels.compiled.em.probabilities import renormalize, update_probabilities
from fastkernels.distributions.dirichlet import unseen_probability
from fastkernels.engine.checks import check_choice, check_number, check_shape
from fastkernels.engine.em import Parameter
from fastkernels.engine.sequences import DataSize
from fastkernels.fitting.transitions import ChainSettings, TransitionModel, Transitions
from fastkernels.trellis.chain import log_of
from fastkernels.trellis.expectation import Counts
from fastkernels.trellis.semi_markov import SemiMarkovChain

_FAMILIES = {
    "negative-binomial": {"rates": "positive", "dispersions": "positive"},
    "poisson": {"rates": "positive"},
    "free": {"hazards": "fraction"},
}
_LIMITS = {"rates": (1e-6, 1e9), "dispersions": (1e-6, 1e3)}  # of a fit
_LOWEST_LAST_HAZARD = 1e-12
_MEAN_STAYS_FREE, _FEWEST_FREE, _MOST_FREE = 3, 8, 1000  # the default of `longest`
_DIFFERENCE = 1e-3  # of logs, for derivatives
_STEP_LENGTHS = np.array([0, 1, 2, 1 / 2, 1 / 4, 1 / 16, 1 / 256])  # of a Newton step


class Durations(TransitionModel):
    """Each state lasts for a number of steps that has a distribution of its own.

    `transmat_` then says where a stay leads, so its diagonal is 0, or 1 for a state that is never
    left. A sequence begins with a stay, and its last one may go on unseen. No length is ruled out.

    Parameters
    ----------
    family : {"negative-binomial", "poisson", "free"}
        Under the first two, a stay lasts one step and then a count of further ones.
    longest : int, optional
        For "free", the lengths that have a hazard of their own. The last holds for longer stays
        too. By default, three times the longest mean stay of a plain HMM, from 8 to 1000.
    rates : array of shape (n_states,), optional
        The count's mean. This and the rest are to start from.
    dispersions : array of shape (n_states,), optional
        The count's variance is rate + dispersion × rate². 1 gives the stays of a plain HMM.
    hazards : array of shape (n_states, longest), optional
        The chance that a stay ends after 1, 2, ... steps, if it has lasted so long.

    Examples
    --------
    >>> Durations("free", hazards=[[0, 0.5]]).probabilities(4).round(3).tolist()
    [[0.0, 0.5, 0.25, 0.125]]
    """

    def __init__(
        self,
        family: str = "negative-binomial",
        longest: int | None = None,
        *,
        rates: Any = None,
        dispersions: Any = None,
        hazards: Any = None,
    ) -> None:
        self.family = family
        self.longest = longest
        self.rates = rates
        self.dispersions = dispersions
        self.hazards = hazards

    @property
    def ranges(self) -> dict[str, str]:  # type: ignore[override]
        check_choice("The family of Durations", self.family, _FAMILIES)
        return _FAMILIES[self.family]

    @property
    def means(self) -> np.ndarray:
        """Each state's mean dwell time, in steps."""
        if self.family != "free":
            return 1 + self._checked().rates
        hazards = self._checked().hazards
        reached = np.exp(_free_logs(hazards, hazards.shape[1])[1])
        return reached[:, :-1].sum(axis=1) + reached[:, -1] / hazards[:, -1]

    def probabilities(self, n_steps: int) -> np.ndarray:
        """The chance that a stay lasts 1, 2, ... `n_steps` steps: states × n_steps."""
        check_number("n_steps", n_steps, 1, whole=True)
        return np.exp(self._checked().log_ages(n_steps)[0])

    def _checked(self) -> Self:
        if unset := self.unset():
            raise ValueError(
                f"These Durations have no {unset[0]}. A fitted model's are transitions_."
            )
        return self.sized(len(next(iter(self.values().values()))))

    def sized(self, n_states: int) -> Self:
        own, twin = ("longest", "hazards") if self.family == "free" else self.ranges, self.replace()
        for name in ("longest", "rates", "dispersions", "hazards"):
            if getattr(self, name) is not None and name not in own:
                raise ValueError(f"Durations of the family {self.family!r} take no {name}.")
        if self.longest is not None:
            check_number("longest", self.longest, 1, 10**6, whole=True)
        for name in self.ranges.keys() - set(self.unset()):
            shape = (n_states, self.longest) if name == "hazards" else (n_states,)
            setattr(twin, name, values := check_shape(name, getattr(self, name), shape).copy())
            if values.min() < 0:
                raise ValueError(f"{name} must not be negative; got {values.min()}.")
        if twin.hazards is not None and (twin.hazards.max() > 1 or not twin.hazards[:, -1].all()):
            raise ValueError("hazards must be at most 1, and each state's last must be above 0.")
        return twin

    def check_matrix(self, matrix: np.ndarray) -> None:
        stays, moves = matrix.diagonal() > 0, np.count_nonzero(matrix, axis=1) > 1
        if (stays & moves).any():
            state = (stays & moves).argmax()
            raise ValueError(
                "With Durations, transmat_ says where a stay leads, so its diagonal must be 0, or "
                f"1 for a state that is never left; transmat_[{state}, {state}] is "
                f"{matrix[state, state]}."
            )

    def log_ages(self, n_ages: int) -> np.ndarray:
        """log P(a stay lasts 1, 2, ... steps), exactly and at least: 2 × states × ages."""
        if self.family == "free":
            return _free_logs(self.hazards, n_ages)
        return _count_logs(n_ages, *self.values().values())

    def chain(self, start: np.ndarray, matrix: np.ndarray, implementation: str) -> SemiMarkovChain:
        self.check_matrix(matrix)
        regular_age = self.hazards.shape[1] - 1 if self.family == "free" else 0
        usual = regular_age if self.family == "free" else self.rates.max()
        return SemiMarkovChain((start, matrix), self.log_ages, regular_age, 1 + usual)

    def fixed(self, matrix: np.ndarray) -> dict[str, np.ndarray]:
        is_final = matrix.diagonal() > 0
        return {name: (is_final | np.zeros(v.T.shape, bool)).T for name, v in self.values().items()}

    def n_parameters(
        self, matrix: np.ndarray, frozen: Any = False, frozen_rows: Any = False
    ) -> int:
        """The diagonal of `transmat_` is none."""
        is_counted = (matrix.diagonal() == 0) & np.logical_not(frozen_rows)
        return super().n_parameters(matrix, frozen) - int(is_counted.sum())

    def shaped_by(self, matrix: np.ndarray, size: DataSize) -> Self:
        """With as many hazards as the stays of this plain chain call for."""
        if self.family != "free" or self.longest is not None:
            return self
        longest = _MEAN_STAYS_FREE * _mean_stays(matrix, size).max()
        return self.replace(longest=int(np.clip(longest, _FEWEST_FREE, _MOST_FREE)))

    def in_training(
        self, start: np.ndarray, matrix: np.ndarray, settings: ChainSettings, size: DataSize
    ) -> "DurationTransitions":
        """`matrix` may be a plain chain's, whose stays then give what is unset."""
        means = _mean_stays(matrix, size).clip(1.2)
        guesses = {
            "rates": means - 1,
            "dispersions": np.full(len(means), 0.5),
            "hazards": np.tile(1 / means[:, None], self.longest or 1),
        }
        values = {
            name: guesses[name] if v is None else v.copy() for name, v in self.values().items()
        }
        model = self.replace(**values)
        return DurationTransitions(model, start, where_stays_lead(matrix), settings, size)


def where_stays_lead(matrix: np.ndarray) -> np.ndarray:
    """A plain chain's moves, given that it leaves. A state that it never leaves leads to itself."""
    moves = matrix * (1 - np.eye(len(matrix)))
    moves += np.diag(~moves.any(axis=1))
    return moves / moves.sum(axis=1, keepdims=True)


def _mean_stays(matrix: np.ndarray, size: DataSize) -> np.ndarray:
    """Those of a plain chain. Longer ones than a sequence would make every move seem impossible."""
    leaving = (matrix * (1 - np.eye(len(matrix)))).sum(axis=1)
    return np.where(leaving > 0, 1 / np.maximum(leaving, size.n_sequences / size.n_steps), 1)


def _free_logs(hazards: np.ndarray, n_ages: int) -> np.ndarray:
    hazards = hazards.take(np.arange(n_ages), axis=1, mode="clip")
    reached = np.zeros(hazards.shape)
    log_of(1 - hazards[:, :-1]).cumsum(axis=1, out=reached[:, 1:])
    return np.array([reached + log_of(hazards), reached])


def _count_logs(n_ages: int, rates: np.ndarray, dispersions: Any = 0.0) -> np.ndarray:
    """log P(count = k) and log P(count ≥ k), as 2 × the shape of the rates × k."""
    mean, k = rates[..., None], np.arange(n_ages + 1)
    a = np.maximum(np.asarray(dispersions)[..., None], 1e-200)  # the Poisson is the limit at zero
    # Each probability from the one before, which stays exact however near that limit is.
    ratios = mean / (1 + a * mean) * ((1 + a * k[:-1]) / k[1:])
    exactly = np.concatenate([-np.log1p(a * mean) / a, log_of(ratios)], axis=-1).cumsum(axis=-1)
    beyond = betainc(n_ages, 1 / np.maximum(a, 1e-12), a * mean / (1 + a * mean))
    beyond = np.where(a > 1e-12, beyond, gammainc(n_ages, mean))
    geometric = exactly[..., -1:] - np.log1p(-np.minimum(ratios[..., -1:], 1 - 1e-12))
    exactly[..., -1:] = np.where(beyond > 1e-290, log_of(beyond), geometric)
    at_least = np.logaddexp.accumulate(exactly[..., ::-1], axis=-1)[..., ::-1]
    return np.array([exactly[..., :-1], at_least[..., :-1]])


class DurationTransitions:
    """The methods of `Transitions`."""

    def __init__(
        self,
        model: Durations,
        start: np.ndarray,
        matrix: np.ndarray,
        settings: ChainSettings,
        size: DataSize,
    ) -> None:
        self.model = model
        self.start, self.moves = Transitions.create(start, matrix, settings, size)
        self._is_trained = settings.trained_states(len(start), settings.frozen_in_model)
        self._is_trained &= matrix.diagonal() == 0
        self._limits: dict[str, Any] = dict(_LIMITS)
        if model.family == "free":
            n_steps = settings.counted(size).n_steps / len(start)
            floor = settings.smooths * unseen_probability(n_steps, 2)
            lowest = np.minimum(model.hazards, floor)
            lowest[:, -1] = lowest[:, -1].clip(_LOWEST_LAST_HAZARD)
            self._limits["hazards"] = lowest, np.maximum(model.hazards, 1 - floor)

    def chain(self, implementation: str) -> SemiMarkovChain:
        return self.model.chain(self.start.values[0], self.moves.values, implementation)

    def update(self, counts: Counts) -> None:
        update_probabilities(self.start, counts.starts[None])
        update_probabilities(self.moves, counts.transitions * (1 - np.eye(len(counts.starts))))
        ages = np.zeros((2, len(counts.starts), max(part.shape[2] for part in counts.moves)))
        for part in counts.moves:
            ages[:, :, : part.shape[2]] += part
        ages[:, ~self._is_trained] = 0
        if not ages.any():
            return
        if self.model.family == "free":
            self._update_hazards(*ages)
        else:
            self._update_counts(ages)

    def _update_hazards(self, ended: np.ndarray, unfinished: np.ndarray) -> None:
        """The stays that ended at each age, over those of which it is known whether they did."""
        hazards = self.model.hazards
        at_risk = (ended + unfinished)[:, ::-1].cumsum(axis=1)[:, ::-1] - unfinished
        own = np.arange(min(hazards.shape[1], ended.shape[1]))  # the last takes all later ages
        ended, at_risk = (np.add.reduceat(counts, own, axis=1) for counts in (ended, at_risk))
        np.divide(ended, at_risk, out=hazards[:, : len(own)], where=at_risk > 1e-10 * at_risk.max())
        hazards.clip(*self._limits["hazards"], out=hazards)

    def _update_counts(self, ages: np.ndarray) -> None:
        """One Newton step in the parameters' logs. Unfinished stays leave no closed form."""
        ages = ages[:, :, : np.flatnonzero(ages.sum(axis=(0, 1)) > 1e-14 * ages.max())[-1] + 1]
        arrays = self.model.values()
        lowest, highest = np.log([self._limits[name] for name in arrays]).T
        point = log_of(np.column_stack(list(arrays.values()))).clip(lowest, highest)

        def objective(points: np.ndarray) -> np.ndarray:
            logs = _count_logs(ages.shape[2], *np.exp(points).transpose(2, 0, 1))
            return np.einsum("kpia,kia->pi", logs, ages)

        steps = _STEP_LENGTHS[:, None, None] * _newton_step(objective, point)
        trials = (point + steps).clip(lowest, highest)
        best = np.exp(trials[objective(trials).argmax(axis=0), np.arange(len(point))])
        for array, values in zip(arrays.values(), best.T, strict=True):
            array[self._is_trained] = values[self._is_trained]

    def trained(self) -> list[Parameter]:
        own = [Parameter(values, 1 + values, True) for values in self.model.values().values()]
        return Transitions(self.start, self.moves).trained() + own

    def project(self) -> None:
        renormalize(self.start)
        renormalize(self.moves)
        for name, values in self.model.values().items():
            values[self._is_trained] = values.clip(*self._limits[name])[self._is_trained]


def _newton_step(objective: Callable[[np.ndarray], np.ndarray], point: np.ndarray) -> np.ndarray:
    """Uphill for each row of `point`, by at most 1 along each axis of its curvature."""
    offsets, to_derivatives = _stencil(d := point.shape[1])
    values = objective(point + _DIFFERENCE * offsets[:, None])
    derivatives = to_derivatives @ (values - values[0])
    bends, axes = np.linalg.eigh(derivatives[d:].T.reshape(-1, d, d))
    along = np.einsum("ida,di->ia", axes, derivatives[:d]) * _DIFFERENCE / (abs(bends) + 1e-200)
    return np.einsum("ida,ia->id", axes, along.clip(-1, 1))


@cache
def _stencil(d: int) -> tuple[np.ndarray, np.ndarray]:
    """A grid of offsets, and the matrix that turns values there into a gradient and a Hessian."""
    offsets = np.array(list(product((-1.0, 0.0, 1.0), repeat=d)))
    squares = (offsets[:, :, None] * offsets[:, None]).reshape(-1, d * d) / 2
    return offsets, np.linalg.pinv(np.column_stack([offsets, squares, np.ones(len(offsets))]))[:-1]
