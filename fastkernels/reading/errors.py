"""Standard errors from the observed information, for the estimates that have them."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from fastkernels.engine.em import warn
from fastkernels.reading.charts import SHARED, Chart, Status
from fastkernels.reading.information import by_scores, by_tables

Values = dict[str, np.ndarray]

MOST_PARAMETERS, MOST_AT_ONCE = 2000, 250
_STEP = 2.0**-10  # along a coordinate with no units
_BEND = 1e-7  # of the log-likelihood's size, for a step along the others: well above rounding
_STRIDE, _FLAT = 3.0, 1e-3  # towards a boundary, and a loss of log-likelihood that is none
_SINGULAR = 1e-7  # an eigenvalue of the information, scaled to a unit diagonal
_WIDEST = 10.0  # standard error of a coordinate with no units, such as a log-odds
_SLIGHT = 1e-4  # share of an estimate's squared slope, along directions that the data cannot tell
_LOWEST_LOG = -1e300  # in place of -inf, so that differences are 0


class Likelihood(Protocol):
    """The log-likelihood of some data, as a function of a model's parameters."""

    def score(self, values: Values) -> float: ...

    def is_tabled(self, name: str) -> bool:
        """Whether a parameter acts only through the table."""

    def table(self, values: Values) -> np.ndarray:
        """Log-probabilities, with a column for each component."""

    def counts(self, values: Values) -> np.ndarray:
        """How often each entry of the table is expected to be used."""


class Surface:
    """A `Likelihood` over the coordinates of all the charts, end to end."""

    def __init__(self, likelihood: Likelihood, charts: Mapping[str, Chart]) -> None:
        self.likelihood, self.charts = likelihood, charts
        sizes = [len(chart.owners) for chart in charts.values()]
        bounds = np.cumsum([0, *sizes]).tolist()
        self.spans = dict(zip(charts, map(slice, bounds, bounds[1:]), strict=True))
        self.owners = np.concatenate([chart.owners for chart in charts.values()])
        self.is_tabled = np.repeat([likelihood.is_tabled(name) for name in charts], sizes)
        self.has_units = np.repeat([chart.has_units for chart in charts.values()], sizes)
        self._check_size()
        self.peak = likelihood.score(self.values(np.zeros(len(self.owners))))
        if not np.isfinite(self.peak):
            raise ValueError("The model cannot produce X, so there are no standard errors.")

    def _check_size(self) -> None:
        is_apart = self.is_tabled & (self.owners != SHARED)
        at_once = np.bincount(self.owners[is_apart]).max(initial=0) + np.count_nonzero(~is_apart)
        if len(self.owners) > MOST_PARAMETERS or at_once > MOST_AT_ONCE:
            raise ValueError(
                f"summary takes up to {MOST_PARAMETERS} free parameters, and {MOST_AT_ONCE} for "
                f"one state or component with those that all share. This model has "
                f"{len(self.owners)} and {at_once}."
            )

    def values(self, coordinates: np.ndarray) -> Values:
        values = {
            name: chart.at(own) if (own := coordinates[self.spans[name]]).any() else chart.value
            for name, chart in self.charts.items()
        }
        for name, chart in self.charts.items():
            if other := chart.follows:
                values[name] = values[name] + chart.shift(values[other] - self.charts[other].value)
        return values

    def slopes(self, steps: np.ndarray) -> Values:
        """Of each value, along each coordinate that has a step, on a last axis."""
        slopes = {name: np.zeros((*c.value.shape, len(steps))) for name, c in self.charts.items()}
        for coordinate in np.flatnonzero(steps).tolist():
            move = np.eye(1, len(steps), coordinate)[0] * steps
            up, down = self.values(move), self.values(-move)
            for name, own in slopes.items():
                own[..., coordinate] = (up[name] - down[name]) / (2 * steps[coordinate])
        return slopes

    def gain(self, coordinate: int, distance: float) -> float:
        """In log-likelihood, or -inf where the parameters describe no distribution."""
        coordinates = np.zeros(len(self.owners))
        coordinates[coordinate] = distance
        try:
            with np.errstate(all="ignore"):
                score = self.likelihood.score(self.values(coordinates))
        except ValueError:
            return -np.inf
        return score - self.peak if np.isfinite(score) else -np.inf

    def derivatives(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and the Hessian, in steps, along the coordinates that have one."""
        free, likelihood = np.flatnonzero(steps), self.likelihood
        is_tabled = self.is_tabled[free]

        def values(at: np.ndarray) -> Values:
            coordinates = steps.copy()
            coordinates[free] *= at
            return self.values(coordinates)

        gradient, hessian = np.zeros(len(free)), np.zeros((len(free), len(free)))
        if is_tabled.any():
            gradient, hessian = by_tables(
                lambda at: np.maximum(likelihood.table(values(at)), _LOWEST_LOG),
                lambda at: likelihood.counts(values(at)),
                self.owners[free],
                is_tabled,
            )
        if len(rest := np.flatnonzero(~is_tabled)):
            gradient[rest], hessian[np.ix_(rest, rest)] = by_scores(
                lambda at: likelihood.score(values(at)) - self.peak,
                np.eye(len(free))[rest],
            )
        return gradient, hessian


def standard_errors(
    likelihood: Likelihood, charts: Mapping[str, Chart]
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each parameter, its values' standard errors (or NaN) and their `Status`."""
    surface = Surface(likelihood, charts)
    statuses, steps = np.zeros(len(surface.owners), int), np.zeros(len(surface.owners))
    for name, chart in charts.items():
        for own, coordinate in enumerate(range(len(steps))[surface.spans[name]]):
            statuses[coordinate] = _status(surface, coordinate, chart, own)
            if statuses[coordinate] == Status.FREE:
                steps[coordinate] = _find_step(surface, coordinate) if chart.has_units else _STEP

    gradient, hessian = surface.derivatives(steps)
    is_curved = hessian.diagonal() < 0
    steps[steps > 0] *= is_curved
    statuses[(statuses == Status.FREE) & (steps == 0)] = Status.NOT_IDENTIFIED
    directions, deviations = _principal_directions(
        gradient[is_curved], -hessian[np.ix_(is_curved, is_curved)], steps, surface.has_units
    )

    found, is_known = {}, np.isfinite(deviations)
    for name, slopes in surface.slopes(steps).items():
        along = (slopes @ directions) ** 2
        is_unknown = along[..., ~is_known].sum(axis=-1) > _SLIGHT * along.sum(axis=-1)
        status = charts[name].statuses(statuses[surface.spans[name]])
        status = np.maximum(status, is_unknown * Status.NOT_IDENTIFIED)
        errors = np.sqrt(along[..., is_known] @ deviations[is_known] ** 2)
        found[name] = np.where(status == Status.FREE, errors, np.nan), status
    return found


def _principal_directions(
    gradient: np.ndarray, information: np.ndarray, steps: np.ndarray, has_units: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Columns of coordinates along which errors are independent, and each one's error or inf."""
    units = information.diagonal()[:, None] ** -0.5
    sizes, axes = np.linalg.eigh(units * information * units.T)
    directions = np.zeros((len(steps), len(sizes)))
    directions[steps > 0] = steps[steps > 0, None] * units * axes
    deviations = np.maximum(sizes, _SINGULAR) ** -0.5
    widths = abs(directions[~has_units]).max(axis=0, initial=0) * deviations
    is_known = (sizes > _SINGULAR) & (widths < _WIDEST)

    spread = directions * deviations * is_known
    newton_step = spread @ (gradient @ (units * axes) * deviations)
    if (abs(newton_step) > np.linalg.norm(spread, axis=1)).any():
        warn(
            "Some estimates lie over a standard error from where this data's likelihood peaks, so "
            "their intervals may mislead. The cause may be other data than the fit's, an edited "
            "model, a strong prior, or a fit that stopped early."
        )
    return directions, np.where(is_known, deviations, np.inf)


def _status(surface: Surface, coordinate: int, chart: Chart, own: int) -> Status:
    """An estimate is on a boundary if going most of the way there costs no likelihood."""
    for end in chart.ends_of(own):
        if (gain := surface.gain(coordinate, end * _STRIDE)) > -_FLAT:
            is_flat = max(gain, abs(surface.gain(coordinate, -end * _STRIDE))) < _FLAT
            is_idle = is_flat and not chart.is_extreme(own)
            return Status.NOT_IDENTIFIED if is_idle else Status.ON_A_BOUNDARY
    return Status.FREE


def _find_step(surface: Surface, coordinate: int) -> float:
    """One over which the likelihood bends a little, whatever the units, or 0 if none does."""
    step, wanted = 2.0**-6, _BEND * (abs(surface.peak) + 100)
    for _ in range(12):
        ratio = abs(surface.gain(coordinate, step) + surface.gain(coordinate, -step)) / wanted
        if 1 / 16 < ratio < 16:
            return step
        step /= 2.0 ** np.round(np.log2(np.clip(ratio, 1e-7, 1e12)) / 2)  # which adds exactly
    return 0.0
