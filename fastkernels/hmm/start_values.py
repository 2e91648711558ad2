"""Which of a model's parameters were assigned by its user, for its fits to start from."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone

from fastkernels.engine.estimator import Estimator, check_fitted

_SETTINGS_THAT_SHAPE = ("n_components", "n_mix", "covariance_type", "rank")


class StartValues(Estimator):
    """Tells three things apart.

    A value that is assigned before any fit is a setting: every fit starts from it, and a clone
    keeps it. One that is assigned later is an edit, which may hold what was learned: only this
    model's own fits start from it, while it suits them. Learned values start nothing.
    """

    # The attribute that each letter of `params` and `init_params` stands for.
    _parameters: ClassVar[dict[str, str]]
    init_params: str | None

    def __setattr__(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)
        if name == "n_features":
            self.__dict__["_given"] = self._given_values() | {name: value}
        elif name[-1] == "_" and name in self._parameters.values():
            self._on_assignment(name)
            self._remember(name, self.__dict__[name])

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        for record in ("_given", "_edits"):
            self._forget(record, name)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "history_" in state and "_edits" not in state:  # these kept edits among the settings
            self.__dict__["_edits"] = {}
            for letter, name in self._parameters.items():
                value, trained = self._given_values().get(name, ()), state["params"] or letter
                if letter in trained and np.array_equal(value, state[name]):
                    self._forget("_given", name)
                    self._remember(name, value)

    def __sklearn_clone__(self) -> Self:
        settings = self.get_params(deep=False)
        twin = type(self)(**{name: clone(value, safe=False) for name, value in settings.items()})
        given = {name: clone(value, safe=False) for name, value in self._given_values().items()}
        twin.__dict__.update(given, _given=given)
        return twin

    def _given_values(self) -> dict[str, Any]:
        return self.__dict__.get("_given", {})

    def _forget(self, record: str, name: str) -> None:
        if name in (values := self.__dict__.get(record, {})):  # copies of the model share it
            self.__dict__[record] = {key: value for key, value in values.items() if key != name}

    def _remember(self, name: str, value: Any) -> None:
        if "_edits" not in self.__dict__:
            self.__dict__["_given"] = self._given_values() | {name: value}
            return
        self.__dict__["_edits"] = self.__dict__["_edits"] | {name: (value, self._shaping())}
        if len(np.atleast_1d(self._given_values().get(name, ()))) != len(np.atleast_1d(value)):
            self._forget("_given", name)  # it was for a model of another size

    def _shaping(self) -> tuple:
        return tuple(map(self.__dict__.get, _SETTINGS_THAT_SHAPE))

    def _learn(self, values: dict[str, Any]) -> None:
        """Set what a fit found."""
        self.__dict__.update(values)
        self.__dict__.setdefault("_edits", {})

    def _start_values(self, with_edits: bool = True) -> dict[str, Any]:
        """The attributes that a fit is to start from, and not guess."""
        given, state = self._given_values(), self.__dict__
        if self.init_params is None:
            edits = state.get("_edits", {}).items() if with_edits else ()
            return given | {name: v for name, (v, shaping) in edits if shaping == self._shaping()}
        names = [n for letter, n in self._parameters.items() if letter not in self.init_params]
        if "covars_" in names and "covars_" in state:
            check_fitted(self, "covars_")
        return {name: state[name] for name in names if name in state}
