"""Read the archives that ``scripts/build_datasets.py`` writes."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Generic, TypeVar

import numpy as np

Samples = TypeVar("Samples", np.ndarray, list[np.ndarray])

FORMANTS = ("F0", "F1", "F2", "F3")


@dataclass(frozen=True, repr=False)
class Dataset(Generic[Samples]):
    """A labelled data set with a fixed split.

    Attributes
    ----------
    X_train, X_test : ndarray of shape (rows, features), or list of (steps, features) arrays
        The samples, in float64.
    y_train, y_test : ndarray
        One label for each row or sequence.
    feature_names : tuple of str
    groups_train, groups_test : ndarray or None
        The speaker of each row, where speakers must not straddle cross-validation folds.
    """

    X_train: Samples
    y_train: np.ndarray
    X_test: Samples
    y_test: np.ndarray
    feature_names: tuple[str, ...]
    groups_train: np.ndarray | None = None
    groups_test: np.ndarray | None = None

    def __repr__(self) -> str:
        return (
            f"<Dataset: {len(self.y_train)} training and {len(self.y_test)} test samples, "
            f"{len(self.feature_names)} features, {len(np.unique(self.y_train))} classes>"
        )


def load_vowels(features: Sequence[str] = ("F1", "F2")) -> Dataset[np.ndarray]:
    """Load Peterson & Barney's (1952) ten American English vowels from 76 speakers.

    Odd-numbered speakers train and even-numbered speakers test: 760 rows each.

    Parameters
    ----------
    features : sequence of {"F0", "F1", "F2", "F3"}
        The pitch (F0) and formants to return, in Hz.

    Returns
    -------
    Dataset
        Labels are ARPAbet names such as ``"iy"``, and groups are speaker numbers.

    Examples
    --------
    >>> load_vowels().X_train.shape
    (760, 2)
    """
    if len(features) == 0 or not set(features) <= set(FORMANTS):
        raise ValueError(f"features must be a list of names from {FORMANTS}, got {features!r}.")
    stored = _read("vowels")
    X = stored["X"].take([FORMANTS.index(name) for name in features], axis=1).astype(np.float64)
    y, speaker, test = stored["y"], stored["speaker"].astype(np.int64), stored["is_test"]
    return Dataset(
        X[~test], y[~test], X[test], y[test], tuple(features), speaker[~test], speaker[test]
    )


def load_japanese_vowels() -> Dataset[list[np.ndarray]]:
    """Load Kudo, Toyama and Shimbo's (1999) utterances of /ae/ by nine speakers.

    Returns
    -------
    Dataset
        270 training and 370 test sequences of 12 LPC cepstrum coefficients. The label is the
        speaker, 1 to 9.
    """
    return _load_sequences("japanese_vowels", "lpcc")


def load_spoken_digits() -> Dataset[list[np.ndarray]]:
    """Load the Free Spoken Digit Dataset as MFCCs.

    Returns
    -------
    Dataset
        2400 training and 600 test sequences of 13 coefficients. The label is the digit. The same
        six speakers are in both parts.
    """
    return _load_sequences("spoken_digits", "mfcc")


def load_mnist14() -> Dataset[np.ndarray]:
    """Load 5000 MNIST digits, averaged down to 14 × 14 pixels.

    Returns
    -------
    Dataset
        4000 training and 1000 test rows of 196 pixels in [0, 1]; ``row.reshape(14, 14)`` is the
        image. Labels cycle through 0 to 9, so any leading slice is balanced.
    """
    stored = _read("mnist14")
    X, y, test = stored["X"] / 255.0, stored["y"].astype(np.int64), stored["is_test"]
    return Dataset(X[~test], y[~test], X[test], y[test], _numbered("pixel", X.shape[1]))


def _load_sequences(name: str, feature: str) -> Dataset[list[np.ndarray]]:
    stored = _read(name)
    frames, y, test = stored["X"].astype(np.float64), stored["y"].astype(int), stored["is_test"]
    sequences = np.split(frames, np.cumsum(stored["lengths"])[:-1])
    X_train, X_test = ([sequences[i] for i in np.flatnonzero(part)] for part in (~test, test))
    return Dataset(X_train, y[~test], X_test, y[test], _numbered(feature, frames.shape[1]))


def _numbered(prefix: str, count: int) -> tuple[str, ...]:
    return tuple(f"{prefix}{i}" for i in range(count))


def _read(name: str) -> dict[str, np.ndarray]:
    with (files("fastkernels.datasets") / f"{name}.npz").open("rb") as file:
        return dict(np.load(file))
