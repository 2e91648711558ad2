"""Reading a fitted mixture: standard errors, components on the user's index, and residuals."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastkernels.distributions.base import Distribution
from fastkernels.distributions.by_column import as_family, learned_emissions
from fastkernels.distributions.normal import Normal
from fastkernels.engine.checks import check_components
from fastkernels.engine.estimator import check_fitted
from fastkernels.engine.targets import check_weights
from fastkernels.fitting.mixture import posteriors
from fastkernels.reading.charts import Simplex
from fastkernels.reading.errors import Values
from fastkernels.reading.ordering import check_unmoved, chosen_order
from fastkernels.reading.parameters import (
    Listing,
    column_names,
    emission_listings,
    emissions_at,
    is_shared,
    n_frozen,
    parts_in,
)
from fastkernels.reading.residuals import pseudo_residuals
from fastkernels.reading.tables import annotations, check_local, like_input, summary_table
from fastkernels.reading.training_data import recall, remember
from fastkernels.trellis.chain import log_of
from fastkernels.trellis.emissions import Evidence

_COVARIANCE_FORMS = ("covariances_", "precisions_", "precisions_cholesky_")


class MixtureReading:
    """The methods of docs/reading.md, for a `GaussianMixture` or a `Mixture`."""

    _is_variational: ClassVar = False

    def summary(
        self: Any, X: Any = None, sample_weight: ArrayLike | None = None, *, level: float = 0.95
    ) -> Any:
        """A DataFrame of the estimates, with standard errors and confidence intervals.

        Parameters
        ----------
        X, sample_weight : optional
            As they were given to `fit`. A model knows them until it is saved or copied.
        level : float
            The intervals' coverage.

        Returns
        -------
        DataFrame
            Its `note` says why an estimate has no standard error.
        """
        weights, family = self._to_read("summary", X)
        if X is not None:
            rows = self._rows(X, reset=False)
        elif sample_weight is None:
            rows, sample_weight = recall(self)
        else:
            raise ValueError("Pass X too, with sample_weight.")
        frozen = self._frozen_masks()
        shares = Simplex(weights, frozen.get("weights", False), is_shared=True)
        listings = emission_listings(parts_in(family, self), frozen, rows)
        listings["weights_"] = Listing("weights", shares, [("state", range(len(weights)))])
        likelihood = _Likelihood(family, rows, check_weights(sample_weight, len(rows)))
        return summary_table(likelihood, listings, level, "component")

    def annotate(self: Any, X: Any) -> Any:
        """A DataFrame on X's index: the likeliest `component`, and `p_0`, `p_1`, ... for each."""
        check_local(X, "annotate")
        table = annotations(X, self.predict(X), self.predict_proba(X), "component")
        return table.rename(columns={f"p_{len(self.weights_)}": "p_outlier"})

    def pseudo_residuals(self: Any, X: Any, *, random_state: Any = 0) -> Any:
        """Each value as a normal quantile of its column's distribution: rows × columns.

        Under the true model, each column's are independent and standard normal. `random_state`
        spreads discrete values over their share of the quantiles. A frame gives a DataFrame.
        """
        (weights, family), rows = self._to_read("pseudo_residuals", X), self._rows(X, reset=False)
        for_rows = np.broadcast_to(weights, (len(rows), len(weights)))
        residuals = pseudo_residuals(family, rows, for_rows, random_state)
        return like_input(X, residuals, column_names(parts_in(family, self)))

    def order_states(self: Any, by: Any = None) -> Any:
        """Renumber the components in place, from low to high, and return the model.

        Parameters
        ----------
        by : optional
            A column, for the components' means in it (by default, the first); a parameter's name,
            such as "weights"; a float for each; or the present numbers in their new order.
        """
        (weights, family), state = self._as_distribution(), vars(self)
        order = chosen_order(by, parts_in(family, self), {"weights_": weights})
        check_unmoved(order, self._frozen_masks())
        moved = {name: np.asarray(state[name])[order] for name in state.keys() & self._by_state}
        if "emissions_" in state:
            unsized = as_family(self.emissions_)
            moved["emissions_"] = learned_emissions(unsized, family.reordered(order))
        state.update(moved)
        return self

    @property
    def _by_state(self: Any) -> tuple[str, ...]:
        """The attributes whose first axis is the components."""
        forms = () if is_shared(self._as_distribution()[1], "covariances") else _COVARIANCE_FORMS
        return "weights_", "means_", "loadings_", "noise_variance_", *forms

    def _note_training(self, rows: Any, sample_weight: Any = None) -> None:
        if isinstance(rows, np.ndarray) and not isinstance(sample_weight, np.ndarray | None):
            sample_weight = check_weights(sample_weight, len(rows))
        remember(self, (rows, sample_weight), rows, sample_weight)

    def _frozen_masks(self: Any) -> dict[str, np.ndarray]:
        frozen, n = getattr(self, "frozen", None) or {}, len(self.weights_)
        return {name.rstrip("_"): check_components(name, frozen[name], n) for name in frozen}

    def _n_frozen(self: Any) -> int:
        """Of the free parameters."""
        if not (frozen := self._frozen_masks()):
            return 0
        weights, family = self._as_distribution()
        of_weights = min(int(np.sum(frozen.get("weights", 0))), len(weights) - 1)
        return of_weights + n_frozen(parts_in(family, self), frozen)

    def _as_distribution(self: Any) -> tuple[np.ndarray, Distribution]:
        """The weights, and the components."""
        if hasattr(self, "emissions"):
            return self._checked()
        check_fitted(self, "covariances_")
        (weights,) = self._checked_weights(self.weights_, means := self._checked_means(self.means_))
        normal = Normal(self.covariance_type, means=means, covariances=self.covariances_)
        normal.rank = getattr(self, "rank", None)
        return weights / weights.sum(), normal.sized(len(weights))

    def _to_read(self: Any, method: str, X: Any) -> tuple[np.ndarray, Distribution]:
        if self._is_variational:
            raise TypeError(f"A variational model has a posterior, and so no {method}.")
        if getattr(self, "outliers", False):
            raise ValueError(f"A mixture with outliers=True has no {method}.")
        check_local(X, method)
        return self._as_distribution()


class _Likelihood:
    """The table has the log of each component's weight times its density, for each row."""

    def __init__(self, family: Distribution, rows: Any, weights: np.ndarray | None) -> None:
        self.family, self.X = family, family.emissions().as_rows(rows[:])
        self.weights = np.ones(len(rows)) if weights is None else weights
        if not self.weights.all():
            self.X, self.weights = self.X[self.weights > 0], self.weights[self.weights > 0]

    def is_tabled(self, name: str) -> bool:
        return True

    def score(self, values: Values) -> float:
        return float(posteriors(self._evidence(values), values["weights_"])[0] @ self.weights)

    def table(self, values: Values) -> np.ndarray:
        return self._evidence(values).by_step() + log_of(values["weights_"])

    def counts(self, values: Values) -> np.ndarray:
        return posteriors(self._evidence(values), values["weights_"])[1] * self.weights[:, None]

    def _evidence(self, values: Values) -> Evidence:
        return emissions_at(self.family, values).evidence(self.X)
