"""Reading a fitted HMM: standard errors, states on the user's index, and residuals."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastkernels.distributions.base import Distribution
from fastkernels.distributions.by_column import learned_emissions
from fastkernels.engine.sequences import UNKNOWN, Sequences
from fastkernels.fitting.durations import Durations
from fastkernels.reading.charts import CHARTS, Simplex
from fastkernels.reading.errors import Values
from fastkernels.reading.ordering import check_unmoved, chosen_order
from fastkernels.reading.parameters import (
    Axis,
    Listing,
    column_names,
    emission_listings,
    emissions_at,
    frozen_parameters,
    is_shared,
    parts_in,
)
from fastkernels.reading.residuals import pseudo_residuals
from fastkernels.reading.tables import annotations, check_local, like_input, summary_table
from fastkernels.reading.training_data import recall, remember, renumber_known_states
from fastkernels.trellis import queries
from fastkernels.trellis.chain import Chain, log_of
from fastkernels.trellis.emissions import Prepared
from fastkernels.trellis.expectation import expect_softly


class HMMReading:
    """The methods of docs/reading.md, for a `BaseHMM`."""

    _is_variational: ClassVar = False

    def summary(
        self: Any,
        X: Any = None,
        lengths: ArrayLike | None = None,
        states: Any = None,
        *,
        groups: Any = None,
        sample_weight: Any = None,
        level: float = 0.95,
    ) -> Any:
        """A DataFrame of the estimates, with standard errors and confidence intervals.

        Parameters
        ----------
        X, lengths, states, groups, sample_weight : optional
            As they were given to `fit`. A model knows them until it is saved or copied.
        level : float
            The intervals' coverage.

        Returns
        -------
        DataFrame
            Its `note` says why an estimate has no standard error.
        """
        family = self._family_to_read("summary", X)
        if X is not None:
            sequences = self._sequences(self._prepared(), X, lengths, states, groups, sample_weight)
        elif all(given is None for given in (lengths, states, groups, sample_weight)):
            sequences = recall(self)
        else:
            raise ValueError("Pass X too, with lengths, states, groups or sample_weight.")
        frozen, likelihood = self._frozen(), _Likelihood(self, family, sequences)
        of_emissions = frozen_parameters(family, frozen)
        listings = emission_listings(parts_in(family, self), of_emissions, sequences.X)
        return summary_table(likelihood, listings | _chain_listings(self, frozen), level, "state")

    def annotate(
        self: Any,
        X: Any,
        lengths: ArrayLike | None = None,
        *,
        groups: Any = None,
        states: Any = None,
        filtered: bool = False,
    ) -> Any:
        """A DataFrame on X's index: the `state` from `predict`, and `p_0`, `p_1`, ... for each.

        With `filtered`, each row uses no later one, and `state` is its likeliest.
        """
        check_local(X, "annotate")
        given = {"lengths": lengths, "groups": groups, "states": states}
        if filtered:
            probabilities = self.filter(X, **given)
            return annotations(X, probabilities.argmax(axis=1), probabilities, "state")
        return annotations(X, self.predict(X, **given), self.predict_proba(X, **given), "state")

    def pseudo_residuals(
        self: Any,
        X: Any,
        lengths: ArrayLike | None = None,
        *,
        groups: Any = None,
        random_state: Any = 0,
    ) -> Any:
        """Each value as a normal quantile of its forecast from the steps before: steps × columns.

        Under the true model, each column's are independent and standard normal. `random_state`
        spreads discrete values over their share of the quantiles. A frame gives a DataFrame.
        """
        family = self._family_to_read("pseudo_residuals", X)
        sequences, (_, ahead) = self._answer(queries.predicted, X, lengths, None, groups)
        residuals = pseudo_residuals(family, sequences.X, ahead, random_state)
        return like_input(X, sequences.as_given(residuals), column_names(parts_in(family, self)))

    def order_states(self: Any, by: Any = None) -> Any:
        """Renumber the states in place, from low to high, and return the model.

        Parameters
        ----------
        by : optional
            A column, for the states' means in it (by default, the first); a parameter's name; a
            float for each state; or the present numbers in their new order.
        """
        self._prepared()
        state = vars(self)
        family, own = self._distribution(state), {"startprob_": np.asarray(self.startprob_)}
        order = chosen_order(by, parts_in(family, self), own)
        check_unmoved(order, self._frozen() | {"end_states": self._ends()})
        numbers, moved = np.append(order.argsort(), UNKNOWN), {}
        for name in {"startprob_", "transmat_", "_occupancy", *self._by_state} & state.keys():
            moved[name] = np.asarray(state[name])[order]
            if name.startswith("transmat"):
                moved[name] = moved[name].take(order, axis=1)
        if hasattr(self, "emissions"):
            unsized = self._family(state, None)
            moved["emissions_"] = learned_emissions(unsized, family.reordered(order))
        if (transitions := self._transitions()) is not None:
            moved["transitions_"] = transitions.reordered(order)
        if "unseen_states_" in state:
            moved["unseen_states_"] = np.sort(numbers[self.unseen_states_])
        state.update(moved)
        renumber_known_states(self, numbers)
        return self

    @property
    def _by_state(self: Any) -> tuple[str, ...]:
        """The attributes of the emissions whose first axis is the states."""
        family, names = self._distribution(vars(self)), self._distribution_names
        own = [names[p] for p in family.parameters if p in names and not is_shared(family, p)]
        return *own, "loadings_", "noise_variance_"

    def _transitions(self) -> Any:
        """The transition model, if the chain is more than a matrix."""

    def _note_training(self, data: Any) -> None:
        fields = ("X", "states", "weights", "covariates") if isinstance(data, Sequences) else ()
        remember(self, data, *[getattr(data, name) for name in fields])

    def _family_to_read(self: Any, method: str, X: Any) -> Distribution:
        if self._is_variational:
            raise TypeError(f"A variational model has a posterior, and so no {method}.")
        check_local(X, method)
        self._prepared()
        return self._distribution(vars(self))


def _chain_listings(model: Any, frozen: dict[str, np.ndarray]) -> dict[str, Listing]:
    numbers = range(model.n_components)
    origins: Axis = "state", numbers
    targets: Axis = "term", [f"to {number}" for number in numbers]
    start = Simplex(model.startprob_, frozen.get("startprob_", False), is_shared=True)
    matrix = Simplex(model.transmat_, frozen.get("transmat_", False))
    listings = {"transmat_": Listing("transmat", matrix, [origins, targets])}
    if (transitions := model._transitions()) is not None:
        fixed, names = transitions.fixed(matrix.value), transitions.covariate_names
        if isinstance(transitions, Durations):  # whose diagonal is no estimate
            matrix.entries = np.flatnonzero(~np.eye(len(numbers), dtype=bool))
        for name, values in transitions.values().items():
            is_held = (fixed[name].T | transitions.held(frozen)).T
            chart = CHARTS[transitions.ranges[name]](values, is_held)
            chart.entries = np.flatnonzero(~fixed[name])
            steps: Axis = "term", [f"step {t + 1}" for t in range(values.shape[-1])]
            axes = [origins, targets, ("term", names)] if names else [origins, steps][: values.ndim]
            listings[f"transitions_.{name}"] = Listing(name, chart, axes)
    return listings | {"startprob_": Listing("startprob", start, [origins])}


class _Likelihood:
    """The table has a row for each step, and for a plain chain one for each move and the start."""

    def __init__(self, model: Any, family: Distribution, sequences: Sequences) -> None:
        self.family, self.sequences, self.implementation = family, sequences, model.implementation
        self.transitions = model._transitions()
        self.weights = np.ones(len(sequences)) if sequences.weights is None else sequences.weights

    def is_tabled(self, name: str) -> bool:
        return self.transitions is None or name in self.family.parameters

    def score(self, values: Values) -> float:
        return float(queries.scores(self._model(values), self.sequences) @ self.weights)

    def table(self, values: Values) -> np.ndarray:
        emissions = emissions_at(self.family, values)
        logs = emissions.evidence(emissions.as_rows(self.sequences.X[:])).by_step()
        if self.transitions is not None:
            return logs
        return np.vstack([logs, log_of(values["transmat_"].T), log_of(values["startprob_"])])

    def counts(self, values: Values) -> np.ndarray:
        model, sequences = self._model(values), self.sequences
        posteriors = queries.posteriors(model, sequences)[1]
        if sequences.weights is not None:
            posteriors *= sequences.weights.repeat(np.diff(sequences.bounds))[:, None]
        if self.transitions is not None:
            return posteriors
        _, starts, moves, *_ = expect_softly(model, sequences)
        return np.vstack([posteriors, moves.T, starts])

    def _model(self, values: Values) -> Prepared:
        start, matrix = values["startprob_"], values["transmat_"]
        if self.transitions is None:
            return Prepared(
                Chain((start, matrix), self.implementation), emissions_at(self.family, values)
            )
        own = {name: values[f"transitions_.{name}"] for name in self.transitions.values()}
        chain = self.transitions.replace(**own).chain(start, matrix, self.implementation)
        return Prepared(chain, emissions_at(self.family, values))
