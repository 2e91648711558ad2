"""The classifier and the regressor."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin

from fastkernels.engine.checks import check_choice
from fastkernels.engine.estimator import all_or_nothing, check_fitted
from fastkernels.engine.gate import check_rows
from fastkernels.engine.regression import check_regression_targets
from fastkernels.engine.rows import as_data, labels_of
from fastkernels.engine.scores import Classifier, Regressor
from fastkernels.engine.targets import check_weights, encode_labels
from fastkernels.gaussians.basis import Basis
from fastkernels.rbf.base import BaseRBF
from fastkernels.rbf.probabilities import UNCALIBRATED, calibrate, probabilities

_MOST_LINEAR_COLUMNS = 1000  # their scatter matrix grows as the square


class RBFClassifier(Classifier, BaseRBF):
    """An RBF or EBF network trained on one-hot targets. The largest output names the class.

    Unit j gives φ(r), where r² = (x - μⱼ)ᵀ Σⱼ⁻¹ (x - μⱼ) / smoothing. X may be an array, a
    DataFrame, a memory map or a Dask array, in any units.

    Parameters
    ----------
    n_centers : int, optional
        Hidden units in all. By default 3√rows up to 300, or for wide tables twice the features.
    covariance_type : str
        "spherical" units share one width (RBF). Any other type of `GaussianMixture`'s, such as
        "diag" or "full", gives them shapes (EBF).
    rank : int, optional
        The latent dimensions of "ppca" and "factor", by default 1.
    placement : {"auto", "kmeans", "em"}
        "auto" is k-means for spherical units, and k-means followed by EM for the others.
    per_class : "auto" or bool
        Give each class an equal share of the units, or pool all rows. "auto" goes by class
        unless there are fewer units than classes.
    smoothing : "auto" or float
        How much wider than its cluster a unit is, as a ratio of variances. "auto" grows with the
        number of features, and as irrelevant ones are shrunk.
    activation : {"gaussian", "thin_plate", "r4logr"}
        exp(-r²/2), r² log r or r⁴ log r.
    alpha : "gcv" or float
        The ridge on the output weights. "gcv" chooses it from the training data by generalised
        cross-validation. 0 gives plain least squares, by SVD.
    standardize : bool
        Give each column a scale of its own, chosen from the training data so that skewed and
        irrelevant columns do no harm. Otherwise all columns share one.
    random_state : int, RandomState or Generator, optional
    verbose : int
        Show a progress bar.
    n_jobs : int, optional
        Threads. By default, the cores allowed to the process. It never changes the result.

    Attributes
    ----------
    classes_, centers_ : ndarray
    center_classes_ : ndarray or None
        The class number of each unit, or None if they were pooled.
    coef_, intercept_ : ndarray
        The outputs are ``basis(X) @ coef_.T + intercept_``.
    offset_, scale_ : ndarray
        Units lie in the space of ``(X - offset_) / scale_``.
    alpha_, smoothing_ : float
        The values used.
    calibration_ : ndarray of shape (2,)
        a and b, where `predict_proba` is the softmax of a o + b asinh(10 o) for the outputs o.

    Examples
    --------
    >>> X = np.linspace(-3, 3, 60)[:, None]
    >>> RBFClassifier(random_state=0).fit(X, abs(X[:, 0]) < 1).predict([[-2], [0], [2]]).tolist()
    [False, True, False]
    """

    def __init__(
        self,
        n_centers: int | None = None,
        *,
        covariance_type: str = "spherical",
        rank: int | None = None,
        placement: str = "auto",
        per_class: bool | str = "auto",
        smoothing: float | str = "auto",
        activation: str = "gaussian",
        alpha: float | str = "gcv",
        standardize: bool = True,
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            n_centers,
            covariance_type=covariance_type,
            rank=rank,
            placement=placement,
            smoothing=smoothing,
            activation=activation,
            alpha=alpha,
            standardize=standardize,
            random_state=random_state,
            verbose=verbose,
            n_jobs=n_jobs,
        )
        self.per_class = per_class

    @all_or_nothing
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Place the units, then solve for the output weights."""
        self._check_parameters()
        check_choice("per_class", self.per_class, ("auto", True, False))
        rows = check_rows(self, X, reset=True)
        self.classes_, labels = encode_labels(y, len(rows))
        weights, n_classes = check_weights(sample_weight, len(rows)), len(self.classes_)
        enough = self.n_centers is None or self.n_centers >= n_classes
        if self.per_class is True and not enough:
            raise ValueError(
                f"n_centers={self.n_centers} cannot give each of {n_classes} classes a unit."
            )
        groups, n_groups = (labels, n_classes) if self.per_class and enough else (None, 1)
        data = as_data(rows, weights, groups, labels, n_groups, self.n_jobs)
        owners, some, leverage = self._train(data, rows.shape[1], n_classes, n_classes)
        self.center_classes_ = None if groups is None else owners
        outputs = self._layers().outputs(some.X, self.n_jobs)
        self._calibration = {"rows": (outputs, some.targets, some.weights.copy(), leverage)}
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """The outputs, as rows × classes. With two classes, the second less the first."""
        layers, classes = self._layers_and_classes()
        outputs = layers.outputs(check_rows(self, X, reset=False), self.n_jobs)
        return outputs[:, 1] - outputs[:, 0] if len(classes) == 2 else outputs

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class with the largest output."""
        layers, classes = self._layers_and_classes()
        return labels_of(layers.labels(check_rows(self, X, reset=False), self.n_jobs), classes)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probability of each class, calibrated on the training rows' leave-one-out outputs."""
        return self._probabilities(X, log=False)

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """The logarithms of `predict_proba`, finite even where that rounds to zero."""
        return self._probabilities(X, log=True)

    @property
    def calibration_(self) -> np.ndarray:
        """Finding it takes as long as a small fit, so that waits until it is needed."""
        check_fitted(self, "coef_")
        found = self.__dict__.get("_calibration", {"slopes": np.array(UNCALIBRATED)})
        if "slopes" not in found:
            found["slopes"] = calibrate(*found["rows"])
        return found["slopes"]

    def __getstate__(self) -> dict[str, Any]:
        """A stored model holds nothing about single training rows."""
        state = super().__getstate__()
        if "_calibration" in state:
            return state | {"_calibration": {"slopes": self.calibration_}}
        return state

    def _probabilities(self, X: ArrayLike, log: bool) -> np.ndarray:
        layers = self._layers_and_classes()[0]
        outputs = layers.outputs(check_rows(self, X, reset=False), self.n_jobs)
        return probabilities(outputs, self.calibration_, log, self.n_jobs)

    def _layers_and_classes(self) -> tuple[Basis, np.ndarray]:
        layers, classes = self._layers(), np.asarray(self.classes_)
        if classes.shape != layers.output_shape or not classes.ndim:
            raise ValueError(
                f"classes_ has the shape {classes.shape}, and coef_ {np.shape(self.coef_)}. "
                "There must be a row of coef_ for each class."
            )
        return layers, classes


class RBFRegressor(MultiOutputMixin, Regressor, BaseRBF):
    """An RBF or EBF network for one target or several.

    Parameters and attributes are those of `RBFClassifier`, apart from the ones about classes.
    With `n_centers` and `alpha` left to it, the network starts from a linear regression, and the
    units fit what that leaves. The scaled columns then follow the units in `basis` and `coef_`.

    Examples
    --------
    >>> X = np.linspace(0, 6, 100)[:, None]
    >>> RBFRegressor(random_state=0).fit(X, np.sin(X[:, 0])).predict([[1.0]]).round(3).tolist()
    [0.841]
    """

    @all_or_nothing
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Place the units, then solve for the output weights."""
        self._check_parameters()
        rows = check_rows(self, X, reset=True)
        targets = check_regression_targets(y, len(rows))
        columns = targets[:, None] if targets.ndim == 1 else targets
        weights = check_weights(sample_weight, len(rows))
        data = as_data(rows, weights, targets=columns, n_jobs=self.n_jobs)
        d = rows.shape[1]
        linear = self.n_centers is None and self.alpha == "gcv" and d <= _MOST_LINEAR_COLUMNS
        self._train(data, d, columns.shape[1], linear=linear)
        if targets.ndim == 1:
            self.coef_, self.intercept_ = self.coef_[0], self.intercept_[0]
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The outputs, shaped as `y` was."""
        return self._layers().outputs(check_rows(self, X, reset=False), self.n_jobs)
