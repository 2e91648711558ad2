"""The same network, start and batch order in fastkernels, scikit-learn and PyTorch."""

import warnings
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn import neural_network

from fastkernels import MLPClassifier
from fastkernels.datasets import load_mnist14

from ..settings import OURS
from ..timing import Call

PEER, TORCH = "scikit-learn", "PyTorch"
CLASSIFIERS = {OURS: MLPClassifier, PEER: neural_network.MLPClassifier}


def fit_quietly(model: Any, X: np.ndarray, y: np.ndarray) -> Any:
    """Fit without warnings: the studies set the epochs, and report the quality reached."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return model.fit(X, y)


@dataclass(frozen=True)
class Training:
    """Some epochs of Adam on a ReLU network. The training digits repeat to make up the rows."""

    hidden: tuple[int, ...]
    batch: int
    rows: int
    epochs: int
    dtype: str = "float32"
    seed: int = 0

    @property
    def sizes(self) -> tuple[int, ...]:
        return 196, *self.hidden, 10

    @property
    def network(self) -> str:
        return "-".join(map(str, self.sizes))

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        digits = load_mnist14()
        rows = np.arange(self.rows) % len(digits.y_train)
        return digits.X_train[rows].astype(self.dtype), digits.y_train[rows]

    def model(self, solver: str) -> Any:
        return CLASSIFIERS[solver](
            self.hidden,
            batch_size=self.batch,
            max_iter=self.epochs,
            n_iter_no_change=self.epochs,
            random_state=self.seed,
        )

    def call(self, solver: str) -> Call:
        """A whole fit, whose answer is the loss of each epoch."""
        model, (X, y) = self.model(solver), self.data()
        return lambda: np.array(fit_quietly(model, X, y).loss_curve_)


def torch_call(training: Training) -> Call:
    """The same fit in PyTorch, with fused Adam and no DataLoader, which would only slow it."""
    import torch

    X, y = map(torch.from_numpy, training.data())
    y, alpha = y.long(), training.model(OURS).alpha

    def fit() -> np.ndarray:
        random = np.random.RandomState(training.seed)
        layers = []
        for fan_in, fan_out in pairwise(training.sizes):
            bound = np.sqrt(6 / (fan_in + fan_out))
            draws = (random.uniform(-bound, bound, shape) for shape in ((fan_in, fan_out), fan_out))
            layers.append([torch.tensor(d, dtype=X.dtype, requires_grad=True) for d in draws])
        weights, biases = map(list, zip(*layers, strict=True))
        groups = [{"params": weights, "weight_decay": alpha / training.batch}, {"params": biases}]
        optimiser, order, curve = torch.optim.Adam(groups, fused=True), np.arange(len(X)), []
        for _ in range(training.epochs):
            random.shuffle(order)
            total = 0.0
            batches = (part[order].split(training.batch) for part in (X, y))
            for units, labels in zip(*batches, strict=True):
                for W, bias in layers[:-1]:
                    units = torch.addmm(bias, units, W).relu_()
                sums = torch.addmm(biases[-1], units, weights[-1])
                loss = torch.nn.functional.cross_entropy(sums, labels)
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                total += loss.item() * len(labels)
            curve.append(total / len(X))
        return np.array(curve)

    return fit
