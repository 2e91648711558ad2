"""Spend a time budget on a grid: the settings, those past its edge, and further seeds."""

from collections.abc import Callable
from functools import partial
from math import ceil, inf

from tqdm import tqdm

from fastkernels.selection.scoring import OK, Row, TooSlow, attempt, place, stopwatch, summary
from fastkernels.selection.settings import Grid, Setting

TIMINGS = 3  # of each setting, over all its seeds
_GRID_SHARE = 0.65  # of the budget, after which the leaders come first
_LEADERS = 4


class Search:
    """Runs settings one seed at a time, always the most useful one that there is time for."""

    def __init__(self, grid: Grid, score: Callable[..., Row], seeds: int, budget: float) -> None:
        self.grid, self.score, self.seeds, self.budget = grid, score, seeds, budget
        self.spent = 0.0
        self.untried = grid.settings()
        self.runs: dict[Setting, list[Row]] = {}
        self._places: dict[Setting, tuple] = {}
        self._seconds: dict[Setting, float] = {}  # for one seed: measured, or seen to be too long

    def run(self, verbose: bool) -> list[Row]:
        """A row for each setting and seed that was tried."""
        with tqdm(desc="sweep", unit="run", leave=False, disable=None if verbose else True) as bar:
            while setting := self._next():
                self._try(setting)
                bar.total = self.seeds * (len(self.untried) + len(self.runs))
                bar.update()
        ordered = sorted(self.runs, key=lambda setting: setting.complexity)
        return [row for setting in ordered for row in self.runs[setting]]

    def past_the_edge(self) -> list[Setting]:
        """The settings that were not tried, and that come right after the best."""
        best = self._ranked()[0]
        line = [setting.kernels for setting in self.runs if setting.line == best.line]
        sizes = [setting.mixture_size for setting in self.runs if setting.family == best.family]
        further = [
            setting
            for setting in [*self.untried, *self._beyond()]
            if (setting.line == best.line and setting.kernels > best.kernels == max(line))
            or (setting.line == best.line and setting.kernels < best.kernels == min(line))
            or (
                (setting.family, setting.kernels, setting.structure)
                == (best.family, best.kernels, best.structure)
                and setting.mixture_size > best.mixture_size == max(sizes)
            )
        ]
        return sorted(further, key=lambda setting: setting.complexity)

    def _beyond(self) -> list[Setting]:
        ranked = self._ranked()
        return self.grid.beyond(ranked[0], dict.fromkeys([*ranked, *self.runs, *self.untried]))

    def _ranked(self) -> list[Setting]:
        return sorted(self._places, key=self._places.__getitem__)

    def _next(self) -> Setting | None:
        if not self._places:  # Something must be fitted, whatever it costs.
            return next(iter(self.untried), None)
        cheapest = sorted(self.untried, key=self._estimate)[:1]
        if self.spent < _GRID_SHARE * self.budget and any(map(self._is_affordable, cheapest)):
            return cheapest[0]
        ranked = self._ranked()
        self.untried += self._beyond()
        leaders, others = (
            [setting for setting in part if len(self.runs[setting]) < self.seeds]
            for part in (ranked[:_LEADERS], ranked[_LEADERS:])
        )
        cheapest = sorted(self.untried, key=self._estimate)[:1]
        wanted = [*self.past_the_edge()[:1], *leaders, *cheapest, *others]
        return next(filter(self._is_affordable, wanted), None)

    def _estimate(self, setting: Setting) -> float:
        """Seconds, in proportion to those of the likest setting that has been run."""
        if setting in self._seconds:
            return self._seconds[setting]
        family = [other for other in self._seconds if other.family == setting.family]
        if not family:
            return 0.0
        likest = min(
            family,
            key=lambda other: (other.line != setting.line, abs(_size(other) - _size(setting))),
        )
        return self._seconds[likest] * _size(setting) / _size(likest)

    def _is_affordable(self, setting: Setting) -> bool:
        return self._estimate(setting) < self._allowance()

    def _allowance(self) -> float:
        return min(self.budget - self.spent, self.budget / 4)

    def _try(self, setting: Setting) -> None:
        seed = len(self.runs.get(setting, []))
        limit = self._allowance() if self._places and not seed else inf
        # The first fit of a kind pays for imports, so it must not be the only one that is timed.
        is_first = all(other.family != setting.family for other in self.runs)
        repeats = TIMINGS if is_first else ceil(TIMINGS / self.seeds)
        score = partial(self.score, setting.build(seed), repeats=repeats, limit=limit)

        def outcome() -> Row | float:
            try:
                return attempt(setting, seed, score)
            except TooSlow as error:
                return error.args[0]

        seconds, row = stopwatch(outcome)
        self.spent += seconds
        self._seconds[setting] = row if isinstance(row, float) else seconds
        if isinstance(row, float):
            return
        if not seed:
            self.untried.remove(setting)
        self.runs.setdefault(setting, []).append(row)
        self._places.pop(setting, None)
        if row["status"] == OK:
            self._places[setting] = place(summary(self.runs[setting]))


def _size(setting: Setting) -> int:
    return setting.kernels * setting.mixture_size
