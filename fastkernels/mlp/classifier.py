"""The multilayer perceptron as a classifier."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax
from sklearn.utils.metaestimators import available_if

from fastkernels.engine.estimator import all_or_nothing, check_fitted
from fastkernels.engine.scores import Classifier
from fastkernels.engine.targets import encode_labels
from fastkernels.mlp.base import BaseMLP, is_stochastic
from fastkernels.mlp.forward import strongest
from fastkernels.mlp.inputs import declared_classes, encode_known_labels, fitted_classes


def _gives_probabilities(model: Any) -> bool:
    will_be_linear = model.loss == "squared_error" and model.output_activation in (
        "auto",
        "identity",
    )
    fitted = getattr(model, "out_activation_", None)
    if fitted == "identity" or (fitted is None and will_be_linear):
        raise AttributeError("Linear outputs are not probabilities. Use loss='log_loss'.")
    return True


def _output_count(n_classes: int, multilabel: bool, output: str) -> int:
    is_binary = n_classes <= 2 and not multilabel and output != "softmax"
    return 1 if is_binary else max(n_classes, 2)


@dataclass(repr=False, eq=False)
class MLPClassifier(Classifier, BaseMLP):
    """A multilayer perceptron classifier, trained by back-propagation.

    It takes the place of scikit-learn's, and from the same `random_state` takes the same steps.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, default=(100,)
        Units in each hidden layer. `()` gives a single layer.
    activation : {"relu", "leaky_relu", "softplus", "tanh", "logistic", "identity"}
        The hidden units' activation. Leaky ReLU has a slope of 0.01 below zero.
    solver : {"adam", "sgd", "lbfgs"}
    alpha : float, default=0.0001
        Strength of the L2 penalty on the weights.
    batch_size : int or "auto"
        Rows in each step: 1 for single-sample descent, the number of rows for full-batch descent.
        "auto" is 200.
    learning_rate : {"constant", "invscaling", "adaptive"}
        SGD's schedule. "invscaling" divides by the rows seen to the `power_t`, and "adaptive"
        divides by 5 whenever progress stalls.
    learning_rate_init : float, default=0.001
    power_t : float, default=0.5
    max_iter : int, default=200
        The most epochs, or iterations of L-BFGS.
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new order.
    random_state : int, RandomState or None
    tol : float, default=1e-4
        The smallest gain that counts as progress. For L-BFGS, the gradient at which it stops.
    verbose : bool, default=False
        Show a progress bar.
    warm_start : bool, default=False
        Start `fit` from the present weights.
    momentum : float, default=0.9
    nesterovs_momentum : bool, default=True
    early_stopping : bool, default=False
        Hold out `validation_fraction` of the rows, and keep the weights that score best on them.
    validation_fraction : float, default=0.1
    beta_1, beta_2, epsilon : float, default=0.9, 0.999, 1e-8
        Adam's decay rates, and the guard on its divisor.
    n_iter_no_change : int, default=10
        Training stops after more epochs than this without progress.
    max_fun : int, default=15000
        The most evaluations of the loss by L-BFGS.
    output_activation : {"auto", "softmax", "logistic", "identity"}
        "auto" is identity for squared error. For cross-entropy it is softmax, or logistic with two
        classes or several labels to a row.
    n_jobs : int, optional
        Threads for large batches and predictions; all allowed cores by default. It never changes
        a result.
    loss : {"log_loss", "squared_error"}
        Cross-entropy, or squared error against one-hot targets.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coefs_, intercepts_ : list of ndarray
        Each layer's weights (inputs × units) and biases.
    loss_, best_loss_ : float
    loss_curve_ : list of float
        The loss of each epoch or iteration.
    validation_scores_ : list of float or None
    best_validation_score_ : float or None
    n_iter_, t_ : int
        Epochs in the last call, and rows seen in all.
    n_layers_, n_outputs_ : int
    out_activation_ : str
    multilabel_ : bool
        Whether y was a matrix of 0s and 1s.
    optimizer_state_ : dict
        Where `partial_fit` carries on from.

    Examples
    --------
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> MLPClassifier((8,), "tanh", solver="lbfgs", random_state=0).fit(X, y).predict(X)
    array([0, 1, 1, 0])
    """

    hidden_layer_sizes: Any = (100,)
    activation: str = "relu"
    _: KW_ONLY
    loss: str = "log_loss"

    _OUTPUTS: ClassVar = {
        "log_loss": ("softmax", "logistic"),
        "squared_error": ("identity", "softmax", "logistic"),
    }

    @available_if(is_stochastic)
    @all_or_nothing
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """Train for one epoch on these rows. The first call must list all the `classes`."""
        self.classes_ = declared_classes(self, classes)
        return self._fit(X, y, sample_weight, incremental=True)

    def _targets(self, y: Any, n_rows: int, is_new: bool, incremental: bool) -> np.ndarray:
        y = y if y is None else np.asarray(y)
        multilabel = np.ndim(y) == 2 and y.shape[1] > 1
        if multilabel:
            if y.dtype.kind == "f" and np.isnan(y).any():
                raise ValueError("Input y contains NaN.")
            if len(y) != n_rows or not ((y == 0) | (y == 1)).all():
                raise ValueError(
                    f"A y with several columns must hold only 0 and 1, in {n_rows} rows: "
                    "multi-output classification is not supported."
                )
            classes, Y = np.arange(y.shape[1]), y
        elif incremental:
            classes, Y = self.classes_, encode_known_labels(y, n_rows, self.classes_)[:, None]
        else:
            classes, codes = encode_labels(y, n_rows)
            Y = codes[:, None]
        if is_new:
            self._choose_outputs(classes, multilabel)
        elif multilabel != self._is_multilabel() or not np.array_equal(
            classes, self._checked_classes()
        ):
            raise ValueError(
                "warm_start and partial_fit need y to have the same classes as before: "
                f"{self.classes_}, not {classes}."
            )
        return Y

    def _choose_outputs(self, classes: np.ndarray, multilabel: bool) -> None:
        output = self.output_activation
        if output == "auto":
            output = self._OUTPUTS[self.loss][0]
            if output == "softmax" and (multilabel or len(classes) <= 2):
                output = "logistic"
        if multilabel and output == "softmax":
            raise ValueError("Softmax outputs choose one class, so y cannot have several columns.")
        self.classes_, self.multilabel_, self.out_activation_ = classes, multilabel, output
        self.n_outputs_ = _output_count(len(classes), multilabel, output)

    def _is_multilabel(self) -> bool:
        """Attributes copied from scikit-learn, or set by hand, say so only by their outputs."""
        if "multilabel_" in self.__dict__:
            return self.multilabel_
        return self.out_activation_ == "logistic" and self.n_outputs_ != 1

    def _checked_classes(self) -> np.ndarray:
        """`classes_`, which a user may have set, if it suits the outputs."""
        classes, output = fitted_classes(self), self.out_activation_
        count = _output_count(len(classes), self._is_multilabel(), output)
        if count != self.n_outputs_ or output not in self._OUTPUTS["squared_error"]:
            raise ValueError(
                f"{len(classes)} classes_ do not suit n_outputs_={self.n_outputs_!r} and "
                f"out_activation_={output!r}."
            )
        return classes

    def _strata(self, Y: np.ndarray) -> np.ndarray | None:
        return Y[:, 0] if self.n_outputs_ == 1 else None

    def _validation_score(self, outputs: np.ndarray, Y: np.ndarray, weights: Any) -> float:
        if self.n_outputs_ == Y.shape[1]:
            right = ((outputs > 0.5) == Y).all(axis=1)
        else:
            right = outputs.argmax(axis=1) == Y[:, 0]
        return float(np.average(right, weights=weights))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Each row's class, or its 0s and 1s if there are several labels to a row."""
        check_fitted(self, "coefs_")
        classes = self._checked_classes()
        # The output activations keep the order of their inputs, so they need not be applied.
        threshold = 0.5 if self.out_activation_ == "identity" else 0.0
        if self._is_multilabel():
            return (self._forward(X, self.n_outputs_, "identity") > threshold).astype(int)
        winners = self._forward(
            X, self.n_outputs_, "identity", decide=lambda sums: strongest(sums, threshold)
        )
        return classes.take(winners, mode="clip")  # a lone class wins either way

    @available_if(_gives_probabilities)
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probability of each class, in the order of `classes_`."""
        check_fitted(self, "coefs_")
        self._checked_classes()
        if self.n_outputs_ == 1:
            return self._forward(X, self.n_outputs_, "logistic", both_ways=True)
        if self.out_activation_ == "logistic" and not self._is_multilabel():
            return np.exp(self.predict_log_proba(X))
        return self._forward(X, self.n_outputs_)

    @available_if(_gives_probabilities)
    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """The logarithms of `predict_proba`, finite even where that rounds to zero."""
        check_fitted(self, "coefs_")
        self._checked_classes()
        if self.out_activation_ == "softmax":
            return self._forward(X, self.n_outputs_, log=True)
        logs = self._forward(
            X, self.n_outputs_, "logistic", log=True, both_ways=self.n_outputs_ == 1
        )
        return logs if self._is_multilabel() or self.n_outputs_ == 1 else log_softmax(logs, axis=1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
