"""The one EM loop. It advances a batch of independent models: classes, channels or just one."""

import warnings
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np


class Trace(NamedTuple):
    """How each model of a batch fared."""

    history: np.ndarray  # iterations × models; a model's column is valid down to its n_iter
    n_iter: np.ndarray
    converged: np.ndarray

    @property
    def final(self) -> np.ndarray:
        """Each model's last objective, or -inf if no iteration ran."""
        if not len(self.history):
            return np.full(len(self.n_iter), -np.inf)
        return self.history[self.n_iter - 1, np.arange(len(self.n_iter))]


def progress(count: int, verbose: int, label: str) -> Iterable[int]:
    """`range(count)`, with a progress bar if `verbose`."""
    if not verbose:
        return range(count)
    from tqdm.auto import trange

    return trange(count, desc=label)


def run_em(
    iterate: Callable[[np.ndarray], np.ndarray],
    n_models: int,
    max_iter: int,
    tol: float,
    verbose: int = 0,
    previous: float = -np.inf,
) -> Trace:
    """Iterate each model until its objective changes by less than `tol`.

    `iterate(active)` does an E-step and an M-step for the models where the boolean array `active`
    is set, and returns every model's objective from the E-step; inactive entries are ignored.
    `previous` is the objective that a warm start continues from.
    """
    active = np.ones(n_models, dtype=bool)
    n_iter = np.zeros(n_models, dtype=np.int64)
    history: list[np.ndarray] = []
    with np.errstate(invalid="ignore"):  # -inf less -inf
        for _ in progress(max_iter, verbose, "EM"):
            objective = iterate(active)
            n_iter += active
            active = active > (abs(objective - (history[-1] if history else previous)) < tol)
            history.append(objective)
            if not np.count_nonzero(active):
                break
    return Trace(np.array(history).reshape(-1, n_models), n_iter, ~active)


def warn_unconverged(limit_name: str, limit: int) -> None:
    from sklearn.exceptions import ConvergenceWarning

    warnings.warn(
        f"EM did not converge in {limit_name}={limit} iterations. Raise {limit_name} or tol, "
        "or try another start.",
        ConvergenceWarning,
        stacklevel=4,
    )
