"""What the classifier and the regressor share."""

from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastkernels.engine.blocks import Data
from fastkernels.engine.checks import (
    check_choice,
    check_n_jobs,
    check_number,
    check_shape,
    random_generator,
)
from fastkernels.engine.em import progress
from fastkernels.engine.estimator import Estimator, check_fitted
from fastkernels.engine.gate import check_rows
from fastkernels.engine.memo import Memo, memo_of
from fastkernels.engine.memory import check_memory
from fastkernels.engine.rows import Block, group_totals
from fastkernels.gaussians.basis import ACTIVATIONS, Basis
from fastkernels.gaussians.columns import describe_columns
from fastkernels.gaussians.parameters import check_covariances
from fastkernels.gaussians.sample import on_sample, spaced_rows
from fastkernels.gaussians.structures import structure_named
from fastkernels.rbf.output_layer import Design, solve_plain, solve_ridge
from fastkernels.rbf.scaling import Scaling, can_bend, choose_scaling, remote_rows
from fastkernels.rbf.units import Placement, place_units, share_out, unit_groups

_SMALLEST_POSITIVE = float(np.finfo(float).tiny)
_CALIBRATED_ROWS = 1024


class BaseRBF(Estimator):
    """Units from a mixture, and output weights by least squares, all in float64."""

    _interprets: ClassVar = {"activation": "coef_"}

    def __init__(
        self,
        n_centers: int | None = None,
        *,
        covariance_type: str = "spherical",
        rank: int | None = None,
        placement: str = "auto",
        smoothing: float | str = "auto",
        activation: str = "gaussian",
        alpha: float | str = "gcv",
        standardize: bool = True,
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_centers = n_centers
        self.covariance_type = covariance_type
        self.rank = rank
        self.placement = placement
        self.smoothing = smoothing
        self.activation = activation
        self.alpha = alpha
        self.standardize = standardize
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def _check_parameters(self) -> None:
        if self.n_centers is not None:
            check_number("n_centers", self.n_centers, 1, whole=True)
        check_choice("placement", self.placement, ("auto", "kmeans", "em"))
        check_choice("activation", self.activation, ACTIVATIONS)
        if self.smoothing != "auto":
            check_number("smoothing (unless 'auto')", self.smoothing, _SMALLEST_POSITIVE)
        if self.alpha != "gcv":
            check_number("alpha (unless 'gcv')", self.alpha)
        check_n_jobs(self.n_jobs)

    def _n_units(self, n_rows: int, d: int, n_classes: int) -> int:
        if self.n_centers is None:
            # Fewer units than features could not even follow a plane.
            wanted = max(min(round(3 * n_rows**0.5), 300), min(2 * d, n_rows // 2, 500), n_classes)
            return min(wanted, n_rows)
        if self.n_centers > n_rows:
            raise ValueError(f"n_centers={self.n_centers} is more than n_samples={n_rows}.")
        return self.n_centers

    def _train(
        self, data: Data, d: int, n_outputs: int, n_classes: int = 1, linear: bool = False
    ) -> tuple[np.ndarray, Block, float]:
        """Fit both layers, with the units shared among the data's groups.

        Returns each unit's group, some of the rows, and the mean leverage of a row.
        """
        structure_named(self.covariance_type, self.rank).check_width(d)
        sizes = group_totals(data)[0]
        n_rows = int(sizes.sum())
        n_units = self._n_units(n_rows, d, n_classes)
        width = n_units + linear * d + n_outputs
        check_memory(64 * width**2, f"A network of {n_units} units")
        by_em = self.placement == "em" or (
            self.placement == "auto" and self.covariance_type != "spherical"
        )
        counts = share_out(n_units, sizes)
        placement = Placement(counts, self.covariance_type, by_em, self.n_jobs, self.rank)
        alpha = None if self.alpha == "gcv" else float(self.alpha)

        stages = iter(progress(2, self.verbose, "Layers"))
        next(stages)
        hidden_layer = partial(
            _hidden_layer,
            placement=placement,
            standardize=self.standardize,
            smoothing=self.smoothing,
            activation=self.activation,
            linear=linear,
            n_outputs=n_outputs,
            n_rows=n_rows,
            rng=random_generator(self.random_state),
        )
        hidden, self.smoothing_, origin, remote, some = on_sample(
            data, sizes, d, int(counts.max()), hidden_layer
        )
        self.offset_, self.scale_, self.scaled_centers_, self.factors_ = hidden

        next(stages)
        offset, scale, centres, factors = hidden
        design = Design(Basis(offset, scale, centres, factors, self.activation, linear), n_outputs)
        if alpha == 0:
            solution = solve_plain(data, design, n_rows)
        else:
            solution = solve_ridge(data, design, origin, n_rows, alpha, remote)
        self.coef_, self.intercept_, self.alpha_ = solution[:3]
        self._cache = Memo()
        next(stages, None)
        return unit_groups(counts), some, (1 + solution.n_parameters) / n_rows

    def _layers(self) -> Basis:
        try:
            hidden = self.offset_, self.scale_, self.scaled_centers_, self.factors_, self.activation
            output = self.coef_, self.intercept_
        except AttributeError:
            check_fitted(self, "coef_")
            raise
        return memo_of(self).by_identity(self._checked_layers, *hidden, *output)

    def _checked_layers(self, *_: Any) -> Basis:
        """The fitted arrays, which a user may have set, checked against each other."""
        check_fitted(self, "coef_")
        check_choice("activation", self.activation, ACTIVATIONS)
        centres = check_shape("scaled_centers_", self.scaled_centers_, (None, None))
        m, d = centres.shape
        offset = check_shape("offset_", self.offset_, (d,))
        scale = check_shape("scale_", self.scale_, (d,))
        if scale.min() <= 0:
            raise ValueError("scale_ must be positive.")
        factors = check_shape("factors_", self.factors_, (m, None, None))
        if factors.shape[1:] not in ((1, 1), (1, d), (d, d)) or np.tril(factors, -1).any():
            raise ValueError(
                f"factors_ has the shape {factors.shape}, and should hold for each unit a 1 × 1 "
                f"or 1 × {d} matrix, or an upper triangle of {d} × {d}."
            )
        outputs, linear = np.shape(self.coef_)[:-1][:1], np.shape(self.coef_)[-1:] == (m + d,)
        coef = check_shape("coef_", self.coef_, (*(None for _ in outputs), m + linear * d))
        intercept = check_shape("intercept_", self.intercept_, outputs)
        return Basis(offset, scale, centres, factors, self.activation, linear, coef, intercept)

    def basis(self, X: ArrayLike) -> np.ndarray:
        """The hidden layer's outputs Φ: a column for each unit, and then any linear ones."""
        return self._layers().values(check_rows(self, X, reset=False), self.n_jobs)

    @property
    def centers_(self) -> np.ndarray:
        """The units' centres, in the units of X."""
        offset, scale, centres, _ = self._layers().arrays
        return centres * scale + offset

    def components(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Each unit's centre, its covariance Σ before smoothing, and its class number if any."""
        _, scale, centres, factors = self._layers().arrays
        structure = structure_named("full" if factors.shape[1] > 1 else "diag")
        roots = np.linalg.inv(structure.matrices(factors, *centres.shape)) * scale
        return (
            self.centers_,
            roots.mT @ roots / self.smoothing_,
            getattr(self, "center_classes_", None),
        )


def _hidden_layer(
    sample: Block,
    placement: Placement,
    standardize: bool,
    smoothing: float | str,
    activation: str,
    linear: bool,
    n_outputs: int,
    n_rows: int,
    rng: np.random.Generator,
) -> tuple[tuple[np.ndarray, ...], float, np.ndarray, Block | None, Block]:
    """The arrays of `Basis`, their smoothing, a typical and the remote rows of [Φ Y], some rows."""
    assert sample.targets is not None
    if standardize:
        scaling = choose_scaling(sample, int(placement.counts.sum()), n_outputs, linear, rng)
    else:
        scaling = Scaling.of(describe_columns(sample.X, common=True, allow_nan=False).spread)
    scale, smoothing = scaling.scale, scaling.smoothing if smoothing == "auto" else float(smoothing)
    offset, centres, covariances = place_units(sample, scale, placement, rng)
    factors = check_covariances(smoothing * covariances, "The units' covariances")
    design = Design(Basis(offset, scale, centres, factors, activation, linear), n_outputs)
    typical, remote = design.table(sample.X[:1], sample.targets[:1])[0], None
    # Only a whole sample has the rows' own weights, and only a regression has wild targets.
    can_swing = sample.targets.ndim > 1 and can_bend(*centres.shape)
    if can_swing and len(sample.X) == n_rows and len(rows := remote_rows(sample, linear)):
        table = design.table(sample.X[rows], sample.targets[rows])
        remote = Block(table, sample.weights[rows], np.array([0, len(rows)]))
    X, weights, targets = (
        spaced_rows(column, _CALIBRATED_ROWS)
        for column in (sample.X, sample.weights, sample.targets)
    )
    some = Block(X, weights, np.array([0, len(X)]), targets)
    return (offset, scale, centres, factors), smoothing, typical, remote, some
