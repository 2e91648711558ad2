"""Apply a fitted estimator to the rows of a sheet."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import get_tags

from .samples import read_features
from .sheet import Sheet, listing


def predictions(model: Any, sheet: Sheet, probabilities: bool = False) -> pd.DataFrame:
    """A row for each row of the sheet: its line, its prediction and, if asked, its probabilities.

    An HMM takes the rows as the steps of one sequence.
    """
    kind = type(model).__name__
    if kind in ("HMMClassifier", "MarkovChain", "OccupancyModel"):
        raise ValueError(f"{kind} does not predict the rows of a table; use it from Python.")
    is_hmm = hasattr(model, "decode")
    if not is_hmm and not hasattr(model, "n_features_in_"):
        raise ValueError(f"This {kind} was saved before it was fitted.")
    if probabilities and not hasattr(model, "predict_proba"):
        raise ValueError(f"This {kind} gives no probabilities; leave out --probabilities.")

    names = getattr(model, "feature_names_in_", None)
    rows = read_features(sheet, names, getattr(model, "n_features_in_", None))
    usable = ~np.isnan(rows).any(axis=1) | is_hmm | get_tags(model).input_tags.allow_nan
    if not usable.all():
        problem = f"this {kind} cannot take an empty cell"
        if not usable.any():
            raise ValueError(f"{sheet.path}: {problem}, and every row has one.")
        sheet.note(f"no prediction for line {listing(sheet.lines[~usable])}: {problem}.")
    X = rows[usable] if names is None else pd.DataFrame(rows[usable], columns=names)

    # In nullable types, whole-number labels stay whole beside the rows that get no prediction.
    result = pd.DataFrame(model.predict(X)).convert_dtypes()
    result = result.rename(
        columns=lambda i: f"prediction {i + 1}" if result.shape[1] > 1 else "prediction"
    )
    if probabilities:
        shares = pd.DataFrame(model.predict_proba(X), columns=getattr(model, "classes_", None))
        result = result.join(shares.rename(columns="p({})".format))
    result = result.set_index(sheet.lines[usable]).reindex(sheet.lines)
    return result.reset_index(names="line")
