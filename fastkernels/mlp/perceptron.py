"""The classic perceptron: one step unit for each class, against the rest."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix, issparse

from fastkernels.compiled.network.perceptron import StepUnits
from fastkernels.engine.checks import check_choice, check_n_jobs, check_number, float_type
from fastkernels.engine.estimator import Estimator, all_or_nothing, check_fitted
from fastkernels.engine.memory import check_memory
from fastkernels.engine.scores import Classifier
from fastkernels.engine.targets import encode_labels
from fastkernels.mlp.forward import forward, strongest
from fastkernels.mlp.inputs import (
    check_flag,
    check_fraction,
    check_inputs,
    check_positive,
    check_sparse,
    declared_classes,
    encode_known_labels,
    fill_from,
    fitted_classes,
    in_memory,
)
from fastkernels.mlp.one_against_rest import train_units
from fastkernels.mlp.solvers import warn_unconverged


@dataclass(kw_only=True, repr=False, eq=False)
class Perceptron(Classifier, Estimator):
    """Rosenblatt's perceptron, in the place of scikit-learn's.

    Parameters
    ----------
    penalty : {None, "l2", "l1", "elasticnet"}
    alpha : float, default=0.0001
        Strength of the penalty.
    l1_ratio : float, default=0.15
        The share of L1 in the elastic net.
    fit_intercept : bool, default=True
    max_iter : int, default=1000
        The most epochs.
    tol : float or None, default=0.001
        The smallest gain that counts as progress. None runs every epoch.
    shuffle : bool, default=True
    verbose : int, default=0
        Show a progress bar.
    eta0 : float, default=1
        The learning rate.
    n_jobs : int, optional
        Threads, which share out the classes; all allowed cores by default. It never changes a
        result.
    random_state : int, RandomState or None, default=0
    early_stopping : bool, default=False
        Measure progress by accuracy on `validation_fraction` of the rows, not by the loss.
    validation_fraction : float, default=0.1
    n_iter_no_change : int, default=5
        A unit stops after this many epochs without progress.
    class_weight : dict, "balanced" or None
    warm_start : bool, default=False

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_units, n_features)
        Two classes need only one unit. `sparsify` makes it a sparse matrix.
    intercept_ : ndarray of shape (n_units,)
    n_iter_ : int
        Epochs of the unit that took most.
    t_ : float
        One more than the rows seen.

    Examples
    --------
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> Perceptron().fit(X, [0, 1, 1, 1]).predict(X)
    array([0, 1, 1, 1])
    """

    penalty: str | None = None
    alpha: float = 0.0001
    l1_ratio: float = 0.15
    fit_intercept: bool = True
    max_iter: int = 1000
    tol: float | None = 1e-3
    shuffle: bool = True
    verbose: int = 0
    eta0: float = 1.0
    n_jobs: int | None = None
    random_state: Any = 0
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 5
    class_weight: Any = None
    warm_start: bool = False

    @all_or_nothing
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train until each unit stops improving, from zero weights unless others are given."""
        self._check_parameters()
        rows = check_inputs(self, X, reset=True)
        self.classes_, labels = encode_labels(in_memory(y), rows.shape[0])
        labels = np.asarray(labels, np.intp)
        if self.warm_start and hasattr(self, "coef_"):
            coef_init = self._dense_coef() if coef_init is None else coef_init
            intercept_init = self.intercept_ if intercept_init is None else intercept_init
        self.t_ = 1.0
        units = self._units(rows, labels, coef_init, intercept_init)
        if not train_units(self, units, rows, labels, sample_weight, self.max_iter):
            warn_unconverged(f"it reached max_iter={self.max_iter} epochs", stacklevel=4)
        return self

    @all_or_nothing
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train for one epoch on these rows. The first call must list all the `classes`."""
        self._check_parameters()
        if self.early_stopping or self.class_weight == "balanced":
            raise ValueError("partial_fit supports neither early_stopping nor balanced weights.")
        is_new = not hasattr(self, "coef_")
        rows = check_inputs(self, X, reset=is_new)
        self.classes_, self.t_ = declared_classes(self, classes), getattr(self, "t_", 1.0)
        labels = encode_known_labels(y, rows.shape[0], self.classes_)
        start = (
            (None, None) if is_new else map(np.asanyarray, (self._dense_coef(), self.intercept_))
        )
        train_units(self, self._units(rows, labels, *start), rows, labels, sample_weight, 1)
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Each unit's weighted sum, as a vector if there are two classes."""
        sums = self._forward(X)
        return sums[:, 0] if sums.shape[1] == 1 else sums

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class whose unit has the largest sum."""
        winners = self._forward(X, decide=strongest)
        return np.asarray(self.classes_)[winners]

    def sparsify(self) -> Self:
        """Store `coef_` as compressed sparse rows, which shrinks a model that is mostly zeros."""
        self.coef_: Any = csr_matrix(self._dense_coef())
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again, from which predictions are quicker."""
        self.coef_ = self._dense_coef()
        return self

    def _dense_coef(self) -> Any:
        check_fitted(self, "coef_")
        if type(self.coef_) is np.ndarray or not issparse(self.coef_):
            return self.coef_
        check_sparse("coef_", self.coef_)
        return self.coef_.toarray(order="F")

    def _forward(self, X: Any, **options: Any) -> np.ndarray:
        weights = np.transpose(self._dense_coef())
        X = check_inputs(self, X, reset=False)
        n_classes = len(fitted_classes(self))
        n_units = n_classes - (n_classes <= 2)
        return forward(X, [weights], [self.intercept_], self.n_jobs, n_outputs=n_units, **options)

    def _check_parameters(self) -> None:
        check_choice("penalty", self.penalty, (None, "l2", "l1", "elasticnet"))
        check_number("alpha", self.alpha)
        check_number("l1_ratio", self.l1_ratio, 0, 1)
        check_number("tol", 0 if self.tol is None else self.tol)
        check_positive("eta0", self.eta0)
        check_fraction("validation_fraction", self.validation_fraction)
        for name in ("max_iter", "n_iter_no_change"):
            check_number(name, getattr(self, name), 1, whole=True)
        for name in ("fit_intercept", "shuffle", "early_stopping", "warm_start"):
            check_flag(name, getattr(self, name))
        check_n_jobs(self.n_jobs)

    def _units(self, X: Any, labels: np.ndarray, coef: Any, intercept: Any) -> StepUnits:
        n_classes, dtype = len(self.classes_), float_type(X)
        if n_classes < 2:
            raise ValueError("A perceptron needs at least two classes; got 1 class.")
        positive = np.arange(n_classes == 2, n_classes)
        shape = len(positive), X.shape[1]
        check_memory(3 * shape[0] * shape[1] * 8, f"Training {shape[0]:,} × {shape[1]:,} weights")
        W, bias = np.zeros(shape, dtype), np.zeros(shape[0])
        if coef is not None:
            fill_from("coef_init (or coef_)", np.atleast_2d(coef), W)
        if intercept is not None:
            fill_from("intercept_init (or intercept_)", np.atleast_1d(intercept), bias)
        gains = np.full((shape[0], 2), float(self.eta0))
        if self.class_weight is not None:
            from sklearn.utils.class_weight import compute_class_weight

            y = self.classes_[labels]
            by_class = compute_class_weight(self.class_weight, classes=self.classes_, y=y)
            gains *= by_class if n_classes == 2 else np.column_stack([np.ones(n_classes), by_class])
        l1_paid = np.zeros(shape if self.penalty in ("l1", "elasticnet") else (0, 0))
        return StepUnits(W, np.ones_like(bias), bias, positive, gains, np.zeros_like(bias), l1_paid)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
