"""A mixture of any distribution."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastkernels.compiled.gaussian.evaluate import LABELS, LOG_DENSITIES, POSTERIORS
from fastkernels.distributions.base import Distribution
from fastkernels.distributions.by_column import (
    Labels,
    as_family,
    choose_labels,
    lacks_labels,
    learned_emissions,
)
from fastkernels.distributions.design import Design
from fastkernels.distributions.joint import Joint
from fastkernels.engine.checks import (
    check_frozen,
    check_number,
    check_probabilities,
    random_generator,
)
from fastkernels.engine.cluster import is_dask
from fastkernels.engine.distributed import gathered
from fastkernels.engine.estimator import Estimator, check_fitted
from fastkernels.engine.gate import check_rows, is_pandas
from fastkernels.engine.memory import check_memory
from fastkernels.engine.rows import map_rows, table_chunks
from fastkernels.engine.sequence_gate import fitted_columns
from fastkernels.engine.side_columns import set_aside, set_aside_in_each
from fastkernels.fitting.mixture import MixtureTask, posteriors
from fastkernels.mixture.streaming import MixtureStreaming
from fastkernels.mixture.training import Fit, fit_mixtures
from fastkernels.mixture.utterances import are_utterances, check_frames
from fastkernels.trellis.emissions import Emissions


class Mixture(MixtureStreaming, Estimator):
    """A mixture whose components come from a `Distribution`.

    X may be a DataFrame or a Series, and `sample_weight` the name of a column.

    Parameters
    ----------
    n_components : int
    emissions : Distribution, or dict from a column's name (or a tuple of names) to one
        With any parameters that are to start from. A dict ignores the columns that it leaves out.
    frozen : dict, optional
        From such a parameter's name to the components that keep it, or to True for all.
    tol, max_iter, n_init, random_state, verbose, n_jobs
        As in `GaussianMixture`.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
    emissions_ : Distribution or dict
        A copy of `emissions` with the learned parameters.
    converged_, n_iter_, lower_bound_, lower_bounds_, n_collapsed_, n_samples_seen_
        As in `GaussianMixture`.

    Examples
    --------
    >>> from fastkernels.distributions import Poisson
    >>> Mixture(1, Poisson()).fit([[1], [3], [8]]).emissions_.rates.tolist()
    [[4.0]]
    """

    _labels: Labels | None = None

    def __init__(
        self,
        n_components: int,
        emissions: Distribution | dict[Any, Distribution],
        *,
        tol: float | str = "auto",
        max_iter: int = 1000,
        n_init: int | str = "auto",
        frozen: dict[str, Any] | None = None,
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.emissions = emissions
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.frozen = frozen
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _rows(self, X: Any, *, reset: bool) -> Any:
        if not reset:
            return _read(self, self._checked()[1], X, reset=False)
        if (family := as_family(self.emissions)).lags:
            raise ValueError("A distribution with lags needs sequences: use it in an HMM.")
        self._labels = None
        if lacks_labels(family):
            find, tables = Design(family).labels_in, X if are_utterances(X) else [X]
            found = gathered(find, table_chunks(X)[0]) if is_dask(X) else find(tables)
            self._labels = choose_labels(family, found, numbers_too=True)
        return _read(self, self._untrained(), X, reset=True)

    def _with_row_weights(self, X: Any, sample_weight: Any) -> tuple[Any, Any]:
        if isinstance(sample_weight, str):
            used = Design(as_family(self.emissions)).named
            if are_utterances(X):
                X, _, sample_weight = set_aside_in_each(X, None, sample_weight, used)
            else:
                X, _, _, sample_weight = set_aside(X, None, None, sample_weight, used)
        return super()._with_row_weights(X, sample_weight)

    def _untrained(self) -> Distribution:
        return as_family(self.emissions, self._labels)

    def _fit_task(self, task: MixtureTask, warns: bool) -> None:
        self._check_size(task)
        family, n = self._untrained(), self.n_components
        start = family.replace(frozen=self._frozen(family)).sized(n)
        weights = None if start.unset() else np.full(n, 1 / n)
        n_covariates = len(family.covariates or ())  # in a dict, a covariate may be observed too
        width = start.n_features if isinstance(start, Joint) else self.n_features_in_ - n_covariates
        fit = fit_mixtures(self, start, task, weights, n_features=width)
        self._keep(fit, task.dtype)
        self._report(fit, task, warns)

    def _as_it_stands(self, task: MixtureTask) -> tuple[Distribution, np.ndarray, MixtureTask]:
        weights, family = self._checked()
        return family.replace(frozen=self._frozen(family)).sized(len(weights)), weights, task

    def _keep(self, fit: Fit, dtype: Any) -> None:
        self.weights_ = fit.weights[0]
        self.emissions_ = learned_emissions(self._untrained(), fit.distribution)

    def _parameter_arrays(self) -> list[np.ndarray]:
        weights, family = self._checked()
        return [weights, *family.values().values()]

    def _frozen(self, family: Distribution) -> dict[str, np.ndarray]:
        frozen = check_frozen(self.frozen, family.parameters, self.n_components)
        if unset := frozen.keys() & family.unset():
            raise ValueError(f"{min(unset)} is frozen, so give its values before the fit.")
        return frozen

    def _checked(self) -> tuple[np.ndarray, Distribution]:
        check_fitted(self, "emissions_")
        weights = check_probabilities("weights_", self.weights_, (None,))
        return weights, as_family(self.emissions_).sized(len(weights))

    def _evaluate(self, X: ArrayLike, what: int) -> np.ndarray:
        weights, distribution = self._checked()
        rows, emissions = _read(self, distribution, X, reset=False), distribution.emissions()
        shape, dtype = weights.shape if what == POSTERIORS else (), int if what == LABELS else float
        fill, work = (
            partial(_fill, emissions, weights, what),
            emissions.row_work + 100 * len(weights),
        )
        return map_rows(fill, rows, shape, dtype, work, self.n_jobs, np.float64)

    def sample(self, n_samples: int = 1, *, covariates: Any = None) -> tuple[Any, np.ndarray]:
        """Random rows and the component of each, in order of component.

        A model with covariates needs a table of them, whose order the rows then keep.
        """
        weights, distribution = self._checked()
        check_number("n_samples", n_samples, 1, whole=True)
        check_memory(24 * n_samples * (1 + distribution.n_features), "The sample")
        rng, design = random_generator(self.random_state), Design(distribution)
        labels = np.arange(len(weights)).repeat(rng.multinomial(n_samples, weights / weights.sum()))
        if (given := design.covariate_rows(covariates, n_samples)) is not None:
            rng.shuffle(labels)
        return design.draw(self, labels[None], given, rng)[0], labels

    def _covariances(self) -> Any:
        return getattr(self.emissions_, "covariances", ())

    def _n_parameters(self) -> int:
        weights, distribution = self._checked()
        return distribution.n_parameters() + len(weights) - 1


def _read(model: Mixture, family: Distribution, X: Any, *, reset: bool) -> Any:
    design = Design(family).unless_plain()
    if are_utterances(X):
        rows = check_frames(model, X, reset=reset, design=design)
    elif design:
        rows = design.rows(model, X, reset=reset)
    else:
        X = X.to_frame() if is_pandas(X, "Series") else X
        rows = check_rows(model, X if reset else fitted_columns(model, X), reset=reset)
    if not reset and rows.shape[1] != (width := family.n_features + len(family.covariates or ())):
        raise ValueError(f"X has {rows.shape[1]} features, but emissions_ has {width}.")
    return rows


def _fill(
    emissions: Emissions, weights: np.ndarray, what: int, X: np.ndarray, out: np.ndarray
) -> None:
    scores, shares = posteriors(emissions.evidence(X), weights)
    if what != LOG_DENSITIES and not scores.min() > -np.inf:
        raise ValueError(f"No component can produce the row {X[scores.argmin()].tolist()}.")
    out[:] = shares.argmax(axis=1) if what == LABELS else shares if what == POSTERIORS else scores
