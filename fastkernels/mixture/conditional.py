"""What a Gaussian mixture says about some columns, given the others."""

from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from fastkernels.compiled.gaussian.evaluate import POSTERIORS
from fastkernels.engine.blas import small_algebra
from fastkernels.engine.checks import check_finite, float_type
from fastkernels.engine.gate import unmasked
from fastkernels.engine.rows import map_rows, row_major
from fastkernels.fitting.outliers import Outliers
from fastkernels.gaussians.densities import Densities
from fastkernels.gaussians.parameters import Gaussians, gram
from fastkernels.gaussians.structures import Structure, structure_named

_VALUES_AT_A_TIME = 1 << 18


def given_row(values: Any, n_features: int, names: np.ndarray | None) -> np.ndarray:
    """A user's values in their columns, with NaN in the others."""
    if hasattr(values, "columns") and len(values) == 1:
        values = {name: np.asarray(values[name])[0] for name in values.columns}
    if hasattr(values, "items"):
        columns = [_position(key, n_features, names) for key, _ in values.items()]
        if len(set(columns)) < len(columns):
            raise ValueError(f"values names a column twice: {[key for key, _ in values.items()]}.")
        given, values = [value for _, value in values.items()], np.full(n_features, np.nan, object)
        for column, value in zip(columns, given, strict=True):
            values[column] = value
    try:
        row = np.array(unmasked(values), np.float64).reshape(n_features)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"values must map columns to numbers, or be one row of {n_features} numbers with NaN "
            "for the unknown ones. For many rows, use impute(X, return_std=True)."
        ) from error
    check_finite(row, allow_nan=True)
    if not np.isnan(row).any():
        raise ValueError("values gives every column, which leaves none to have a distribution.")
    return row


def _position(column: Any, n_features: int, names: np.ndarray | None) -> int:
    known = [] if names is None else list(names)
    if isinstance(column, Integral) and -n_features <= int(column) < n_features:
        return int(column) % n_features
    if column in known:
        return known.index(column)
    by_name = f", or named {known[:20]}" if known else ""
    raise ValueError(
        f"There is no column {column!r}. They are numbered from 0 to {n_features - 1}{by_name}."
    )


def conditioned(
    structure: Structure, means: np.ndarray, stack: np.ndarray, row: np.ndarray
) -> Gaussians:
    """Each Gaussian given a row's observed values, in the plain structure of the same shape."""
    free, given = np.flatnonzero(np.isnan(row)), np.flatnonzero(~np.isnan(row))
    centres = means[:, free]
    if structure.has_correlations:
        kind, cross = "tied" if structure.is_tied else "full", stack[:, given[:, None], free]
        with small_algebra(len(row)):
            slopes = np.linalg.solve(stack[:, given[:, None], given], cross)
            centres += ((row - means)[:, None, given] @ slopes)[:, 0]
            stack = stack[:, free[:, None], free] - cross.mT @ slopes
        stack = (stack + stack.mT) / 2
    else:
        kind, stack = ("spherical", stack) if structure.is_spherical else ("diag", stack[..., free])
    return Gaussians.create(structure_named(kind), centres, stack, np.ones(len(means)))


def conditional_moments(
    densities: Densities, outliers: Outliers | None, X: Any, n_jobs: int | None
) -> tuple[Any, Any]:
    """The mean and the standard deviation of each value of X, given what its row has observed."""
    d, precisions = X.shape[1], gram(densities.factors.astype(np.float64))
    fill, work = partial(_fill, densities, precisions, outliers), 30 * densities.row_work
    both = map_rows(fill, X, (2 * d,), float_type(X), work, n_jobs, densities.dtype)
    return both[:, :d], both[:, d:]


def _fill(
    densities: Densities,
    precisions: np.ndarray,
    outliers: Outliers | None,
    X: np.ndarray,
    out: np.ndarray,
) -> None:
    check_finite(X, allow_nan=True)
    d, count, n_gaps = X.shape[1], densities.count, np.isnan(X).sum(axis=1)
    out[:, :d], out[:, d:] = X, 0
    for m in np.unique(n_gaps[n_gaps > 0]).tolist():  # rows with equally many make one array
        alike = np.flatnonzero(n_gaps == m)
        for at in np.array_split(alike, 1 + len(alike) * count * (d + m * m) // _VALUES_AT_A_TIME):
            if not len(at):
                continue
            rows = row_major(X[at], densities.dtype)
            gaps = np.isnan(rows).nonzero()[1].reshape(-1, m)
            means, variances = _by_component(densities.centres, precisions, rows, gaps)
            shares = np.empty((len(at), count + bool(outliers)), densities.dtype)
            if outliers:
                outliers.fill(densities, rows, shares, POSTERIORS)
                low, high = outliers.box[:, None, gaps]
                means = np.vstack([means, (low + high) / 2])
                variances = np.vstack([variances, (high - low) ** 2 / 12])
            else:
                densities.fill(rows, shares, what=POSTERIORS)
            out[at[:, None], gaps] = mean = np.einsum("nk,knm->nm", shares, means)
            variance = np.einsum("nk,knm->nm", shares, variances + (means - mean) ** 2)
            out[at[:, None], d + gaps] = np.sqrt(variance)


def _by_component(
    centres: np.ndarray, precisions: np.ndarray, rows: np.ndarray, gaps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Means and variances as components × rows × gaps.

    With the precision Λ, they are μₘ - Λₘₘ⁻¹ Λₘₒ (xₒ - μₒ) and the diagonal of Λₘₘ⁻¹.
    """
    centres = centres.astype(np.float64)
    means = centres[:, gaps]
    if precisions.shape[1] == 1:
        return means, np.broadcast_to(1 / precisions[:, 0], centres.shape)[:, gaps]
    shared = gaps[:1] if (gaps == gaps[0]).all() else gaps  # as in a regression
    with small_algebra(centres.shape[1]):
        covariances = np.linalg.inv(precisions[:, shared[:, :, None], shared[:, None]])
        pulls = np.where(rows == rows, rows - centres[:, None], 0) @ precisions
    pulls = np.take_along_axis(pulls, gaps[None], axis=2)
    variances = np.broadcast_to(covariances.diagonal(axis1=2, axis2=3), means.shape)
    return means - np.einsum("...ij,...j", covariances, pulls), variances
