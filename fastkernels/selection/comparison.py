"""Try settings on a user's data, and fit the best."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from math import inf
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar

from fastkernels.engine.gate import Header
from fastkernels.gaussians.structures import MCLUST_CODES, structure_named
from fastkernels.io import Samples, roles
from fastkernels.io.layout import listing
from fastkernels.selection import scoring, usable_rows
from fastkernels.selection.inputs import held_out_samples, holds_sequences, samples_of
from fastkernels.selection.search import Search
from fastkernels.selection.settings import FAMILIES, GMM, LINEAR, Grid, Setting
from fastkernels.selection.tasks import CLASSIFICATION, REGRESSION, TASKS, Task, choose_task
from fastkernels.selection.tradeoffs import OURS, plot_tradeoffs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_ROWS, MAX_STEPS = 10_000, 50_000
BUDGETS = 5.0, 25.0  # seconds: for small tables, and for large ones
CELLS_PER_SECOND = 2500
PEER_BUDGETS = 4  # The peers get this many times our budget.


@dataclass
class Sweep:
    """What `sweep` found.

    Attributes
    ----------
    best_ : estimator
        The first setting of `table`, fitted to every usable row.
    table : DataFrame
        A row for each setting, best first.
    task : str
    notes : list of str
        Why that task was taken, what was left out, and what the budget cut short.
    setting, seed
        What `best_` was built from. ``setting.code(seed)`` is the Python that builds it.
    fits : DataFrame
        A row for each setting and seed, with the reason for any failure in ``status``.
    samples : Samples
        The rows on which the settings were compared.
    peers : DataFrame or None
        A row for each setting that the peer was timed on.
    """

    best_: Any
    table: pd.DataFrame
    task: str
    notes: list[str]
    setting: Setting = field(repr=False)
    seed: int = field(repr=False)
    fits: pd.DataFrame = field(repr=False)
    samples: Samples = field(repr=False)
    peers: pd.DataFrame | None = field(repr=False)

    @property
    def fastest(self) -> pd.Series:
        """The row that trains soonest, of those within one standard error of the best."""
        return self.table.loc[self.table.loc[self.table["near_best"], "fit_seconds"].idxmin()]

    def plot(self, figure: Figure | None = None) -> Figure:
        """Draw the score and both times against the number of kernels."""
        measure, rows = TASKS[self.task].measure, self.table.assign(library=OURS)
        if measure == "BIC":
            is_ranked = rows["collapsed"] == rows["collapsed"].iloc[0]
            rows = rows.assign(bic=rows["bic"].where(is_ranked), bic_error=rows["bic_spread"])
            scores = {"bic": "BIC (lower is better)"}
        else:
            scores = {"cv": f"cross-validated {measure}", "test": f"test {measure}"}
        if self.peers is not None and len(self.peers):
            rows = pd.concat([rows, self.peers[self.peers["status"] == scoring.OK]])
        panels = sorted(
            set(zip(rows["family"], rows.get("mixture_size", [1] * len(rows)), strict=True)),
            key=lambda panel: (list(FAMILIES).index(panel[0]), panel[1]),
        )
        titles = {
            (family, size): family + f"\n{size} Gaussians per state" * int(size > 1)
            for family, size in panels
        }
        axes = {title: FAMILIES[family].axis for (family, _), title in titles.items()}
        settings = list(map(Setting.of, rows.to_dict("records")))
        rows["family"] = [titles[setting.family, setting.mixture_size] for setting in settings]
        rows["covariance"] = [setting.structure for setting in settings]
        return plot_tradeoffs(
            rows, scores, kernels=axes, percent=measure == "accuracy", figure=figure
        )


def sweep(
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    kernels: int | Iterable[int] | None = None,
    covariances: str | Iterable[str] | None = None,
    rank: int | Iterable[int] | None = None,
    mixture_sizes: int | Iterable[int] | None = None,
    task: str | None = None,
    test: Any = None,
    peers: bool = False,
    budget: float | None = None,
    seeds: int = 3,
    max_rows: int | None = None,
    verbose: bool = False,
) -> Sweep:
    """Find the family, kernel count and covariance type that suit some data, and what each costs.

    With labels, settings are ranked by cross-validation. Without, they are ranked by BIC.

    Parameters
    ----------
    X : array-like or DataFrame of shape (n_samples, n_features), list of sequences, or Samples
        `Samples`, from `fastkernels.io.read_samples`, bring their own labels and groups.
    y : array-like or str, optional
        Classes or quantities, or the name of their column: one for each row, or for each sequence
        of a list.
    groups : array-like or str, optional
        Rows with the same value are one sequence or, if rows are predicted, stay in one fold.
    kernels : int or sequence of int, optional
        Components (for each class, if there are classes), hidden units, or states. By default, a
        grid that grows while the best setting lies on its edge.
    covariances : str or sequence of str, optional
        Any covariance types, or "mclust" for its fourteen. By default "spherical", "diag", "full"
        and "tied"; clustering then tries the rest of mclust's at promising sizes.
    rank : int or sequence of int, optional
        For "ppca" and "factor", which it adds to the default types. By default 1, 2, 4 and 8.
    mixture_sizes : int or sequence of int, optional
        Gaussians in each state of an HMM. By default 1 and 2, and more while the most is the best.
    task : str, optional
        "classification", "regression", "clustering", "sequences" or "sequence-classification".
        By default it follows from the data.
    test : X, (X, y), (X, y, groups) or Samples, optional
        Scored, but it has no say in the choice. Columns named by `y` and `groups` are found in X.
    peers : bool, default=False
        Also score and time scikit-learn or hmmlearn.
    budget : float, optional
        Seconds for comparing our settings. By default 5 to 25, by the size of the data, or no
        limit if `kernels` is given.
    seeds : int, default=3
        Random starts for each setting. If time is short, the best settings get them first.
    max_rows : int, optional
        The settings are compared on a random sample of about this size: by default 10,000 rows,
        or 50,000 steps of sequences.
    verbose : bool, default=False
        Print the notes, and show progress. Otherwise rows that are left out give a warning.

    Returns
    -------
    Sweep
    """
    check_scalar(seeds, "seeds", Integral, min_val=1)
    if max_rows is not None:
        check_scalar(max_rows, "max_rows", Integral, min_val=100)
    if budget is not None and not (isinstance(budget, Real) and budget > 0):
        raise ValueError(f"budget must be a positive number of seconds; got {budget!r}.")
    asked: dict[str, Any] = {
        "kernels": _listed(kernels, partial(_count, "kernels")),
        "covariances": _structures(covariances),
        "ranks": _listed(rank, partial(_count, "rank")),
        "mixture_sizes": _listed(mixture_sizes, partial(_count, "mixture_sizes")),
    }
    columns = Header()
    everything = samples_of(columns, "X", X, y, groups)
    chosen, reason = choose_task(everything, task or ("sequences" if holds_sequences(X) else None))
    if holds_sequences(X) and not task:
        reason = "X is a collection of sequences"
    if mixture_sizes is not None and not chosen.in_sequences:
        raise ValueError(f"Mixture sizes are for HMMs, and the task is {chosen.name}.")
    if peers:
        from fastkernels.selection.peers import check_installed, compare

        check_installed(chosen.in_sequences)

    everything = usable_rows.usable_training_rows(_with_labels_for(chosen, everything), chosen)
    if peers and usable_rows.has_gaps(everything).any():
        everything.note("the peers cannot take an empty cell, and are not run.")
        peers = False
    if not task:
        _point_out_labels(everything)
    if not verbose and everything.notes:
        warnings.warn(" ".join(everything.notes), stacklevel=2)
    limit = max_rows or (MAX_STEPS if chosen.in_sequences else MAX_ROWS)
    compared = usable_rows.thinned(everything, chosen, limit)
    notes = [
        f"Task: {chosen.name}, because {reason}." + " --task chooses another." * (not task),
        _description(everything, chosen),
        *everything.notes,
    ]
    if test is not None:
        test = held_out_samples(columns, test, y, groups)
        if (test.y is None) != (everything.y is None):
            raise ValueError("Give test=(X, y) with labels, and test=X without.")
        test = usable_rows.usable_test_rows(_with_labels_for(chosen, test), everything, chosen)
        notes += test.notes
    if verbose:
        print(*notes, sep="\n", flush=True)

    train, grid, score = _plan(chosen, compared, test)
    usual_budget = float(np.clip(compared.X.size / CELLS_PER_SECOND, *BUDGETS))
    budget = budget or (inf if kernels is not None else usual_budget)
    search = Search(replace(grid, **asked), score, seeds, budget)
    if not search.untried:
        raise ValueError(
            f"{everything.source} has too few rows for any of these settings. Each Gaussian needs "
            "two rows, and each full covariance more rows than there are features."
        )
    fits = pd.DataFrame(search.run(verbose))
    table = scoring.rank(fits)
    table["near_best"] = scoring.near_best(table)
    setting, seed = Setting.of(table.iloc[0]), int(table["seed"].iloc[0])
    remarks = list(_remarks(search, setting))
    notes += remarks
    if verbose and remarks:
        print(*remarks, sep="\n", flush=True)

    theirs = compare(table, score, train, PEER_BUDGETS * budget, verbose) if peers else None
    unused = {"mixture_size": not chosen.in_sequences, "rank": not fits["rank"].any()}
    for frame, name in product((table, fits, theirs), unused):
        if unused[name] and frame is not None and name in frame:
            del frame[name]
    best = _fitted(setting.build(seed), everything, chosen, hasattr(columns, "feature_names_in_"))
    return Sweep(best, table, chosen.name, notes, setting, seed, fits, compared, theirs)


def _listed(values: Any, checked: Callable[[Any], Any]) -> tuple[Any, ...] | None:
    if values is None:
        return None
    listed = [values] if isinstance(values, str | Real) else list(values)
    if not listed:
        raise ValueError("A grid needs at least one kernel count, covariance and mixture size.")
    return tuple(dict.fromkeys(map(checked, listed)))


def _structures(covariances: Any) -> tuple[str, ...] | None:
    sets = _listed(covariances, lambda name: MCLUST_CODES if name == "mclust" else (name,))
    return _listed(sets and sum(sets, ()), lambda name: structure_named(name).name)


def _count(name: str, value: Any) -> int:
    return int(check_scalar(value, name, Integral, min_val=1))


def _with_labels_for(task: Task, samples: Samples) -> Samples:
    """Quantities as floats, and classes as anything but fractions."""
    if samples.y is not None and task is REGRESSION:
        return replace(samples, y=samples.y.astype(np.float64))
    if samples.y is not None and samples.y.dtype.kind == "f" and (samples.y % 1).any():
        return replace(samples, y=samples.y.astype(str))
    return samples


def _point_out_labels(samples: Samples) -> None:
    if samples.y is not None or len(samples.features) < 2:
        return
    if "y" in samples.features and "x" not in samples.features:
        samples.note("the column 'y' is used as a feature. If it holds labels, give y='y'.")
    elif roles.looks_like_classes(samples.X[:, -1]):
        samples.note(
            f"the last column, {samples.features[-1]!r}, holds a few whole numbers and looks like "
            "labels. It is used as a feature; if it holds labels, name it with --label (or y=)."
        )


def _description(samples: Samples, task: Task) -> str:
    parts = {"sequences": samples.groups if task.in_sequences else None}
    parts["classes"] = samples.y if task.has_classes else None
    within = (
        f" in {len(pd.unique(ids)):,} {name}" for name, ids in parts.items() if ids is not None
    )
    rows = f"{len(samples.X):,} rows{''.join(within)}"
    return f"{samples.source}: {rows}, with the features {listing(samples.features)}."


def _plan(
    task: Task, rows: Samples, test: Samples | None
) -> tuple[Samples, Grid, Callable[..., scoring.Row]]:
    """The samples that models take, the settings that they support, and how a model is scored."""
    train = rows
    if task.in_sequences:
        train, test = usable_rows.as_sequences(rows), test and usable_rows.as_sequences(test)
    if train.y is None:
        grid = Grid(task.families, *rows.X.shape)
        return train, grid, partial(scoring.score_density, train=train, test=test)
    folds = scoring.make_folds(train, stratified=task.has_classes)
    data: dict[str, Any] = {"train": train, "folds": folds, "test": test}
    if task is REGRESSION:
        grid = Grid(task.families, min(len(kept.X) for kept, _ in folds), len(rows.features))
        return train, grid, partial(scoring.score_regressor, **data)
    has_gaps = task is CLASSIFICATION and usable_rows.has_gaps(rows).any()
    grid = scoring.class_grid((GMM,) if has_gaps else task.families, folds)
    return train, grid, partial(scoring.score_classifier, **data)


def _remarks(search: Search, best: Setting) -> Iterable[str]:
    """What the grid and the budget left unanswered."""
    budget = f"the budget of {search.budget:.3g} s (see --budget)"
    line = [setting.kernels for setting in search.runs if setting.line == best.line]
    if search.past_the_edge():
        yield f"The best setting is still on the edge of what was tried within {budget}."
    elif best.kernels == max(line) and best.family != LINEAR:
        why = "were asked for" if search.grid.kernels else "the rows can support"
        yield f"The best setting has the most kernels that {why}, so more may be better still."
    if search.untried:
        yield f"{len(search.untried)} of the slower settings were not tried within {budget}."
    worked = (runs for runs in search.runs.values() if runs[-1]["status"] == scoring.OK)
    if short := sum(len(runs) < search.seeds for runs in worked):
        yield f"{short} of the settings had fewer than {search.seeds} seeds within {budget}."
    for name, field_name in (
        ("kernels", "kernels"),
        ("covariances", "covariance"),
        ("ranks", "rank"),
    ):
        used = {getattr(setting, field_name) for setting in [*search.runs, *search.untried]}
        if unused := [value for value in getattr(search.grid, name) or () if value not in used]:
            yield f"No model of these rows can have the {name} {listing(unused)}."


def _fitted(model: Any, samples: Samples, task: Task, has_names: bool) -> Any:
    X = samples.frame if has_names else samples.X
    if not task.in_sequences:
        return model.fit(X, samples.y)
    parts = samples.sequences()
    labels = () if samples.y is None else (samples.y[[part[0] for part in parts]],)
    model.fit([X.take(part, axis=0) for part in parts], *labels)
    if samples.groups is not None and has_names:
        model.sequence_column_ = samples.group  # for `predict_sheet`
    return model
