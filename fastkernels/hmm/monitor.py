"""hmmlearn's `monitor_`: a record of the last fit, or a stopping rule of the user's own."""

import sys
from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np


class ConvergenceMonitor:
    """A stopping rule, as in hmmlearn. Override `converged`, and assign one to `monitor_`.

    A fit then runs plain EM, and calls `report` after each iteration until it has `converged`.

    Parameters
    ----------
    tol : float
        The gain in log-likelihood below which a fit ends.
    n_iter : int
    verbose : bool
        Print each iteration's number, log-likelihood and gain to standard error.

    Attributes
    ----------
    history : deque of float
    iter : int
    """

    def __init__(self, tol: float, n_iter: int, verbose: bool) -> None:
        self.tol = 0.01 if tol == "auto" else tol  # a model's own setting may be passed on
        self.n_iter, self.verbose = n_iter, verbose
        self.history: deque[float] = deque()
        self.iter = 0

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"

    def _reset(self) -> None:
        self.history.clear()
        self.iter = 0

    def report(self, log_prob: float) -> None:
        """Take note of an iteration."""
        gain = log_prob - self.history[-1] if self.history else np.nan
        self.history.append(log_prob)
        self.iter += 1
        if self.verbose:
            print(f"{self.iter:10d} {log_prob:16.8f} {gain:+16.8f}", file=sys.stderr)

    @property
    def converged(self) -> bool:
        """Whether to stop."""
        has_stalled = len(self.history) > 1 and self.history[-1] - self.history[-2] < self.tol
        return has_stalled or self.iter == self.n_iter


class Monitor(NamedTuple):
    """How the last fit went, under hmmlearn's names."""

    tol: float | str
    n_iter: int
    verbose: int
    history: list[float]
    iter: int
    converged: bool


class Monitored:
    """Gives an HMM its `monitor_`."""

    @property
    def monitor_(self) -> Any:
        state = self.__dict__
        if "monitor_" in state:
            return state["monitor_"]
        history = list(map(float, state.get("history_", ())))
        settings = state["tol"], state["n_iter"], state["verbose"]
        return Monitor(*settings, history, len(history), state.get("converged_", False))

    @monitor_.setter
    def monitor_(self, monitor: Any) -> None:
        if isinstance(monitor, Monitor | None):  # a record, copied from another model, is no rule
            self.__dict__.pop("monitor_", None)
        else:
            self.__dict__["monitor_"] = monitor


def follow_monitor(model: Any, runs: Iterable[Any]) -> None:
    """If the model was given a monitor, take these runs to where that ends them."""
    if (monitor := vars(model).get("monitor_")) is None:
        return
    for run in runs:
        monitor._reset()
        run.begin(run.max_iter, -np.inf).work = np.inf  # so that it advances one step at a time
        while run.is_going:
            run.advance()
            monitor.report(float(run.objectives[0]))
            run.progress.active[:] = not monitor.converged
