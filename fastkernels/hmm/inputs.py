"""Every way to give an HMM its data, on one road to `Sequences`."""

import copy
from functools import partial
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np

from fastkernels.distributions.base import Distribution
from fastkernels.distributions.by_column import Labels, choose_labels, lacks_labels
from fastkernels.distributions.design import Design
from fastkernels.engine.blocks import Data
from fastkernels.engine.checks import check_components
from fastkernels.engine.cluster import ClusterData
from fastkernels.engine.distributed import (
    check_distributed,
    gathered,
    is_distributed,
    parts_of,
    record_columns,
)
from fastkernels.engine.gate import check_rows, is_pandas
from fastkernels.engine.labels import as_labels
from fastkernels.engine.named_columns import BadValueError, as_table, is_by_name
from fastkernels.engine.sequence_gate import check_sequences, is_collection
from fastkernels.engine.sequences import Sequences
from fastkernels.engine.side_columns import has_column, id_names, set_aside, set_aside_in_each
from fastkernels.hmm.start_values import StartValues
from fastkernels.trellis.emissions import Prepared


class HMMInput(StartValues):
    """A `Design` reads columns by name and labels as symbols. Plain numbers need none."""

    n_components: int
    n_jobs: int | None
    end_states: Any

    _numbers_are_labels: ClassVar = False
    _labels: Labels = MappingProxyType({})
    _groups: tuple = ()  # the names of the columns of ids in the fit
    _series_name: str | None = None  # if the fit had a Series

    def _distribution(self, values: dict[str, Any], n_features: int | None = None) -> Distribution:
        raise NotImplementedError

    def _untrained(self) -> Distribution:
        """The distribution that a fit begins with, as far as it decides how X is read."""
        raise NotImplementedError

    def _design_for(self, family: Distribution) -> Design:
        return Design(family)

    def _design(self, model: Prepared | None = None) -> Design | None:
        """Of the model as it stands, which may just have been prepared."""
        return self._design_for(self._distribution(self.__dict__)) if self._labels else None

    def _training_design(self) -> Design | None:
        return self._design_for(self._untrained()) if self._labels else None

    def _training_data(
        self, X: Any, lengths: Any, states: Any, groups: Any, sample_weight: Any
    ) -> Data:
        """For a new fit, which records the columns and the labels that it finds."""
        if is_distributed(X):
            check_distributed(X, lengths, states, groups, sample_weight)
        X = as_table(X) if is_by_name(X) else X
        self._learn_labels(X, groups, states, sample_weight)
        self._groups = id_names(X, groups)
        self._series_name = X.name if is_pandas(X, "Series") and type(X.name) is str else None
        given, design = (X, lengths, states, groups, sample_weight), self._training_design()
        if not is_distributed(X):
            return read_sequences(design, self._ends(), self, *given, reset=True)
        record_columns(self, data := ClusterData(self._parts(design, *given, reset=True)))
        return data

    def _learn_labels(
        self,
        X: Any,
        groups: Any = None,
        states: Any = None,
        weights: Any = None,
        *,
        is_list: bool = False,
    ) -> None:
        name, state = self._parameters.get("e"), self.__dict__
        if self._labels and name in self._start_values():
            is_continued = self.init_params is not None or name in state.get("_edits", ())
            if is_continued:  # from probabilities that belong to these labels
                return
        state.pop("_labels", None)
        first = X[0] if isinstance(X, list | tuple) and len(X) else X
        are_numbers = isinstance(first, np.ndarray) and first.dtype.kind in "fiub"
        may_be_labels = self._numbers_are_labels or not are_numbers
        if may_be_labels and lacks_labels(family := self._untrained()):
            design = self._design_for(family)
            if is_distributed(X):
                found = gathered(design.labels_in, X)
            else:
                X = _label_lists(X)
                if is_list or is_collection(X, _width_of(design.family)):
                    tables = set_aside_in_each(X, states, weights, design.named)[0]
                else:
                    _refuse_texts(X)
                    tables = [set_aside(X, groups, states, weights, design.named)[0]]
                found = design.labels_in(tables)
            if labels := choose_labels(design.family, found or {}, self._numbers_are_labels):
                self._labels = labels

    def _sequences(
        self,
        model: Prepared,
        X: Any,
        lengths: Any = None,
        states: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
        scans: bool = True,
    ) -> Sequences:
        """Local data, for a model whose parameters are known.

        Unless it `scans`, bad numbers may be left for kernels to notice. See `_name_bad_value`.
        """
        design = self._design(model)
        if design and not scans and type(X) is np.ndarray and X.dtype.kind in "fiu":
            design = design if design.rearranges else None
        is_bare = design is lengths is states is groups is sample_weight is self.end_states is None
        if is_bare and type(X) is np.ndarray and X.ndim == 2:  # the commonest call, kept short
            rows = check_rows(self, X, reset=False)
            return Sequences(rows, np.array([0, len(rows)]), None, self.n_jobs)
        X = as_table(X) if is_by_name(X) else X
        groups = self._groups_in(X, lengths, groups)
        name = self._series_name
        if name and name in getattr(X, "columns", ()) and not hasattr(self, "feature_names_in_"):
            _, ids, states, sample_weight = set_aside(X, groups, states, sample_weight, ())
            X, groups = X[name], ids[0] if len(ids) == 1 else groups
        given, width = (X, lengths, states, groups, sample_weight), model.emissions.n_features
        return read_sequences(design, self._ends(), self, *given, n_features=width)

    def _groups_in(self, X: Any, lengths: Any, groups: Any) -> Any:
        """Those of the fit, if X has them and nothing else is said."""
        names = self._groups
        if names and groups is lengths is None and all(has_column(X, name) for name in names):
            return names if len(names) > 1 else names[0]
        return groups

    def _parts(
        self,
        design: Design | None,
        X: Any,
        lengths: Any = None,
        states: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
        *,
        reset: bool = False,
    ) -> list[Any]:
        """Distributed data, as a `Delayed` of `Sequences` for each partition."""
        check_distributed(X, lengths, states, groups, sample_weight)
        read = partial(read_sequences, design, self._ends(), reset=reset)
        return parts_of(self, X, states, sample_weight, read)

    def _ends(self) -> np.ndarray | None:
        if self.end_states is None:
            return None
        if not (ends := check_components("end_states", self.end_states, self.n_components)).any():
            raise ValueError("end_states must name at least one state.")
        return ends

    def _name_bad_value(self, family: Distribution, X: Any, lengths: Any, groups: Any) -> None:
        """Kernels notice a bad value without a scan, but cannot say where the user has it."""
        if is_distributed(X):
            return
        try:
            design = self._design_for(family)
            read_sequences(design, None, copy.copy(self), X, lengths, None, groups)
        except BadValueError as error:
            raise error from None
        except ValueError:
            return

    def _name_empty_column(self, data: Data) -> None:
        """A fit that fails on one knows only its place in the rows."""
        if isinstance(data, Sequences) and isinstance(data.X, np.ndarray):
            names = getattr(self, "feature_names_in_", ())[: data.n_features]
            for name, column in zip(names, data.X.T, strict=False):
                if np.isnan(column).all():
                    raise ValueError(f"Column {name!r} of X is all NaN. Leave it out.") from None


def read_sequences(
    design: Design | None, ends: np.ndarray | None, estimator: Any, X: Any, *given: Any, **how: Any
) -> Sequences:
    """`check_sequences`, with the rows as the model's parts take them."""
    if design is None:
        sequences = check_sequences(estimator, X, *given, **how)
    else:
        how["n_features"] = _width_of(design.family)
        X = _label_lists(X)
        sequences = design.arranged(check_sequences(estimator, X, *given, design=design, **how))
    sequences.ends = ends
    return sequences


def _width_of(family: Distribution) -> int | None:
    return None if family.unset() else family.n_features + len(family.covariates or ())


def _refuse_texts(X: Any) -> None:
    """Long strings that never repeat are hardly labels."""
    are_long = isinstance(X, list | tuple) and all(type(x) is str and len(x) > 15 for x in X)
    if are_long and len(set(X)) == len(X) > 0:
        raise ValueError(
            f"X could be {len(X)} sequences of letters, or one sequence of {len(X)} labels. For "
            "letters, pass [list(text) for text in X]. For labels, pass np.array(X)."
        )


def _label_lists(X: Any) -> Any:
    """Lists of words are sequences, since a step has only one symbol."""
    is_nested = isinstance(X, list | tuple) and len(X) and isinstance(X[0], list | np.ndarray)
    if is_nested and np.ndim(X[0]) == 1 and all(isinstance(word, str) for word in X[0]):
        return [as_labels(words)[:, None] for words in X] if max(map(len, X)) > 1 else X
    return X
