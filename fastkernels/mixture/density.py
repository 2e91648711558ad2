"""What can be asked of any one mixture."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin

from fastkernels.compiled.gaussian.evaluate import LABELS, LOG_DENSITIES, POSTERIORS
from fastkernels.engine.blocks import LONG_COLUMN
from fastkernels.engine.estimator import all_or_nothing
from fastkernels.engine.targets import check_weights
from fastkernels.fitting.credit import note_unearned, still_unearned, unearned_score
from fastkernels.fitting.mixture import MixtureTask
from fastkernels.mixture.reading import MixtureReading
from fastkernels.mixture.training import Fit, mixture_task
from fastkernels.mixture.utterances import check_frames, for_each_frame


class MixtureDensity(MixtureReading, DensityMixin):
    n_components: int
    max_iter: int
    n_jobs: int | None
    weights_: np.ndarray
    lower_bound_: float
    _unearned = 0.0

    @all_or_nothing
    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit by EM. A row of weight 3 counts as three copies. `y` is ignored."""
        X, weights = self._with_row_weights(X, sample_weight)
        rows = self._rows(X, reset=True)
        self._fit_task(mixture_task(self, rows, weights), warns=True)
        self._note_training(rows, sample_weight=weights)
        return self

    def _fit_task(self, task: MixtureTask, warns: bool) -> None:
        raise NotImplementedError

    def _rows(self, X: Any, *, reset: bool) -> Any:
        """X as checked rows. With `reset` they are for a new fit, which records their columns."""
        return check_frames(self, X, reset=reset)

    def _with_row_weights(self, X: Any, sample_weight: Any) -> tuple[Any, Any]:
        """The observations, and None or a weight for each of their rows."""
        return X, for_each_frame(sample_weight, X)

    def _evaluate(self, X: ArrayLike, what: int) -> np.ndarray:
        """LABELS, POSTERIORS, or the mixture's LOG_DENSITIES."""
        raise NotImplementedError

    def _n_parameters(self) -> int:
        raise NotImplementedError

    def _check_size(self, task: MixtureTask) -> None:
        if task.sizes[0] < max(self.n_components, 2):
            raise ValueError(
                "Expected n_samples >= n_components, and at least 2, but got n_components = "
                f"{self.n_components}, n_samples = {task.sizes[0]}."
            )

    def _report(self, fit: Fit, task: MixtureTask, warns: bool = True) -> None:
        self._record(fit, task.masses.item())
        score, counts = fit.objectives.item(), fit.weights[0] * task.n_rows
        note_unearned(self, unearned_score(fit.distribution, counts, score, task.data))
        if warns:
            fit.warn(self.max_iter, task)

    def _record(self, fit: Fit, n_samples_seen: float) -> None:
        score, history = fit.objectives.item(), fit.histories[0].tolist()
        self.__dict__.update(
            converged_=fit.converged.item(),
            lower_bound_=score,
            lower_bounds_=history,
            n_iter_=len(history),
            n_collapsed_=fit.distribution.n_collapsed,
            n_samples_seen_=n_samples_seen,
        )
        self.__dict__.pop("_waiting", None)

    def fit_predict(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        """Fit, and give each row's likeliest component."""
        return self.fit(X, y, sample_weight).predict(X)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Each row's likeliest component."""
        return self._evaluate(X, LABELS)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Each component's posterior probability, as rows × components."""
        return self._evaluate(X, POSTERIORS)

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Each row's log-density."""
        return self._evaluate(X, LOG_DENSITIES)

    def score(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """The mean log-density of the rows."""
        if sample_weight is None:
            total, n_rows = _total(self.score_samples, X)
            return total / n_rows
        X, weights = self._with_row_weights(X, sample_weight)
        scores = self.score_samples(X)
        weights = check_weights(weights, len(scores))
        return float((scores * weights).sum() / weights.sum())

    def bic(self, X: ArrayLike) -> float:
        """The Bayesian information criterion. Lower is better, and a collapsed fit never wins."""
        deviance, n_rows = self._deviance(X)
        return deviance + (self._n_parameters() - self._n_frozen()) * float(np.log(n_rows))

    def aic(self, X: ArrayLike) -> float:
        """The Akaike information criterion. Lower is better, and a collapsed fit never wins."""
        return self._deviance(X)[0] + 2 * (self._n_parameters() - self._n_frozen())

    def icl(self, X: ArrayLike) -> float:
        """The integrated completed likelihood: `bic`, and a penalty for doubt about the labels.

        Lower is better. It counts separate clusters, where `bic` counts components.
        """
        bic, n_rows = self.bic(X), 4 * LONG_COLUMN // len(self.weights_)
        return bic - 2 * _total(self._log_certainties, X, n_rows)[0]

    def _log_certainties(self, X: ArrayLike) -> np.ndarray:
        return np.log(self.predict_proba(X).max(axis=1))

    def _deviance(self, X: ArrayLike) -> tuple[float, int]:
        total, n_rows = _total(self.score_samples, X)
        return -2 * (total - still_unearned(self) * n_rows), n_rows


def _total(
    score: Callable[[Any], np.ndarray], X: Any, most: int = LONG_COLUMN
) -> tuple[float, int]:
    """With the number of rows. An array may have too many to hold their results at once."""
    if isinstance(X, np.ndarray) and X.ndim == 2 and len(X) > most:
        spans = (slice(at, at + most) for at in range(0, len(X), most))
        return sum(_total(score, X[span], most)[0] for span in spans), len(X)
    scores = score(X)
    return float(scores.sum(dtype=np.float64)), len(scores)
