"""A mixture of any distribution."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastkernels.compiled.gaussian.evaluate import LABELS, LOG_DENSITIES, POSTERIORS
from fastkernels.distributions.base import Distribution
from fastkernels.distributions.by_column import (
    as_family,
    choose_labels,
    lacks_labels,
    learned_emissions,
)
from fastkernels.distributions.design import Design
from fastkernels.engine.checks import (
    check_frozen,
    check_number,
    check_probabilities,
    random_generator,
)
from fastkernels.engine.cluster import is_dask
from fastkernels.engine.distributed import gathered
from fastkernels.engine.estimator import Estimator, all_or_nothing, check_fitted
from fastkernels.engine.gate import check_rows
from fastkernels.engine.memory import check_memory
from fastkernels.engine.rows import map_rows, table_chunks
from fastkernels.engine.sequences import fitted_columns
from fastkernels.fitting.mixture import posteriors
from fastkernels.mixture.density import MixtureDensity
from fastkernels.mixture.training import fit_mixtures, mixture_task
from fastkernels.trellis.emissions import Emissions


class Mixture(MixtureDensity, Estimator):
    """A mixture whose components come from a `Distribution`.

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
    converged_, n_iter_, lower_bound_, lower_bounds_, n_collapsed_
        As in `GaussianMixture`.

    Examples
    --------
    >>> from fastkernels.distributions import Poisson
    >>> Mixture(1, Poisson()).fit([[1], [3], [8]]).emissions_.rates.tolist()
    [[4.0]]
    """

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

    @all_or_nothing
    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit by EM. A row of weight 3 counts as three copies. `y` is ignored."""
        if (family := as_family(self.emissions)).lags:
            raise ValueError("A distribution with lags needs sequences: use it in an HMM.")
        if lacks_labels(family):
            find = Design(family).labels_in
            found = gathered(find, table_chunks(X)[0]) if is_dask(X) else find([X])
            family = as_family(self.emissions, choose_labels(family, found, numbers_too=True))
        task = mixture_task(self, rows := _read(self, family, X, reset=True), sample_weight)
        self._check_size(task)
        n, width = self.n_components, rows.shape[1] - len(family.covariates or ())
        start = family.replace(frozen=self._frozen(family)).sized(n)
        fit = fit_mixtures(
            self,
            start,
            task,
            None if start.unset() else np.full(n, 1 / n),
            **({"n_features": width} if family.covariates else {}),
        )
        self.weights_ = fit.weights[0]
        self.emissions_ = learned_emissions(family, fit.distribution)
        self._report(fit, task)
        self._note_training(rows, sample_weight=sample_weight)
        return self

    def _frozen(self, family: Distribution) -> dict[str, np.ndarray]:
        frozen = check_frozen(self.frozen, family.parameters, self.n_components)
        if unset := frozen.keys() & family.unset():
            raise ValueError(f"{min(unset)} is frozen, so give its values before the fit.")
        return frozen

    def _rows(self, X: Any, *, reset: bool) -> Any:
        return _read(self, self._checked()[1], X, reset=reset)

    def _checked(self) -> tuple[np.ndarray, Distribution]:
        check_fitted(self, "emissions_")
        weights = check_probabilities("weights_", self.weights_, (None,))
        return weights, as_family(self.emissions_).sized(len(weights))

    def _evaluate(self, X: ArrayLike, what: int) -> np.ndarray:
        weights, distribution = self._checked()
        rows, emissions = _read(self, distribution, X, reset=False), distribution.emissions()
        if rows.shape[1] != emissions.n_features:
            raise ValueError(
                f"X has {rows.shape[1]} features, but emissions_ has {emissions.n_features}."
            )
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
    if design := Design(family).unless_plain():
        return design.rows(model, X, reset=reset)
    return check_rows(model, X if reset else fitted_columns(model, X), reset=reset)


def _fill(
    emissions: Emissions, weights: np.ndarray, what: int, X: np.ndarray, out: np.ndarray
) -> None:
    scores, shares = posteriors(emissions.evidence(X), weights)
    if what != LOG_DENSITIES and not scores.min() > -np.inf:
        raise ValueError(f"No component can produce the row {X[scores.argmin()].tolist()}.")
    out[:] = shares.argmax(axis=1) if what == LABELS else shares if what == POSTERIORS else scores
