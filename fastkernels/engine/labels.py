"""Labels of any type, and the symbols 0, 1, ... that stand for them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fastkernels.engine.blocks import column_spans
from fastkernels.engine.gate import is_pandas, unmasked

MISSING, NEW = -1, -2


def as_labels(values: Any) -> np.ndarray:
    """An array in which numbers and gaps have not been turned into text."""
    array = np.asarray(values := unmasked(values))
    is_mangled = array.dtype.kind in "US" and isinstance(values, list | tuple)
    return np.asarray(values, object) if is_mangled else array


def _factorize(column: Any) -> tuple[np.ndarray, list[Any]]:
    from pandas import factorize

    if column.dtype == np.dtype("U1"):  # as numbers, letters need no Python objects
        numbers, found = factorize(column.view(np.uint32))
        return numbers, found.view("U1").tolist()
    numbers, found = factorize(column)
    return numbers, found.tolist()


def labels_in(column: Any) -> list[Any]:
    """The distinct labels of an array or a Series, or its categories if it declares them."""
    if is_pandas(column, "Series"):
        is_declared = column.dtype.name == "category"
        return column.cat.categories.tolist() if is_declared else _factorize(column)[1]
    found = (_factorize(column[span])[1] for span in column_spans(len(column)))
    return list({label for labels in found for label in labels})


def sorted_labels(found: Iterable[Any]) -> np.ndarray:
    """Each label once. Whole numbers that a gap had made floats are whole again."""
    distinct = {int(x) if type(x) is float and x.is_integer() else x for x in found}
    try:
        labels = sorted(distinct)
    except TypeError:
        labels = sorted(distinct, key=repr)
    is_typed = set(map(type, labels)) in ({str}, {bool}, {int}, {float}, {int, float})
    return np.array(labels) if is_typed else np.fromiter(labels, object, len(labels))


def symbols_of(column: Any, labels: Any) -> np.ndarray:
    """Each entry's place among the labels, or MISSING, or NEW."""
    numbers, found = _factorize(column)
    places = {label: place for place, label in enumerate(labels)}
    return np.array([*(places.get(label, NEW) for label in found), MISSING])[numbers]
