"""The paper's published values, and the measurements that go beside them."""

import warnings
from collections.abc import Iterator

import numpy as np

import fastkernels

from ..settings import Row
from . import _paper as paper

SYMBOLS, STATES = "4445554441143423313313221", "1111111211122222222222221"
PRINTED_PATH, PRINTED_SHARE = "1111111111112222222222222", 0.92
STATIONARY = {"HMM1": 0.6667, "HMM2": 0.4865}
ACCURACY = {"HMM1": 0.9066, "HMM2": 0.848}
# The averaged transition matrix, and the stationary chance of "free" that is printed with it.
ESTIMATES = {
    ("HMM1", "Baum-Welch"): ([[0.8819, 0.1180], [0.0861, 0.9138]], 0.4219),
    ("HMM2", "Baum-Welch"): ([[0.0418, 0.9580], [0.9461, 0.0537]], 0.4969),
    ("HMM1", "Counting"): ([[0.9014, 0.09846], [0.39422, 0.60575]], 0.8001),
    ("HMM2", "Counting"): ([[0.03333, 0.96664], [0.9218, 0.07818]], 0.4881),
}
EMISSION_ESTIMATES = {
    "HMM1": [[0.2429, 0.1162, 0.0148, 0.3668, 0.2590], [0.1813, 0.2315, 0.3115, 0.1961, 0.0795]],
    "HMM2": [[0.2542, 0.1752, 0.0639, 0.2557, 0.2508], [0.0269, 0.1726, 0.6138, 0.1598, 0.0271]],
}
QUANTILES = {"low": 0.025, "q1": 0.25, "median": 0.5, "q3": 0.75, "high": 0.975}
STATE_NAMES = ("free", "busy")


def from_digits(digits: str) -> np.ndarray:
    """MATLAB counts from 1."""
    return np.array([int(digit) - 1 for digit in digits])[:, None]


def worked_example() -> Row:
    A, table = paper.TRANSITIONS["HMM1"], paper.log_likelihoods(from_digits(SYMBOLS))
    log_probability, path = paper.viterbi(A, table)
    return {
        "kind": "example",
        "text": " ".join(map(str, path[:, 0] + 1)),  # spaced, or a CSV would make it a number
        "mean": np.mean(path == from_digits(STATES)),
        "log_probability": log_probability[0],
        "log_likelihood": paper.filtered(A, table)[0][0],
    }


def unseen_state() -> Row:
    """Count on a sequence that never leaves its first state."""
    symbols = from_digits(SYMBOLS)
    with warnings.catch_warnings(action="ignore"):
        model = fastkernels.CategoricalHMM(2).fit(symbols, states=np.zeros(len(symbols), int))
    shape, unseen = "×".join(map(str, model.transmat_.shape)), model.unseen_states_[0] + 1
    return {"kind": "unseen", "text": f"a {shape} matrix, and reports state {unseen} as unseen"}


def _spread(kind: str, quantity: str, draws: np.ndarray, published: float, truth: float) -> Row:
    draws = draws[~np.isnan(draws)]
    ties = np.isclose(draws, published)
    return {
        "kind": kind,
        "quantity": quantity,
        "truth": truth,
        "published": published,
        "mean": draws.mean(),
        **{name: np.quantile(draws, level) for name, level in QUANTILES.items()},
        "below": np.mean((draws < published) & ~ties) + ties.mean() / 2,
        "repeats": len(draws),
    }


def repeated_protocol(model: str, repeats: int, rng: np.random.Generator) -> Iterator[Row]:
    """Where each published average falls among many repeats of the experiment behind it."""
    A, runs = paper.TRANSITIONS[model], paper.TRAINING_RUNS
    states = paper.draw_states(A, paper.N_STEPS, repeats * paper.DECODING_RUNS, rng)
    symbols = paper.draw_symbols(states, rng)
    right = (paper.viterbi(A, paper.log_likelihoods(symbols))[1] == states).mean(axis=0)
    means = paper.averaged(right, paper.DECODING_RUNS)
    yield _spread("accuracy", model, means, ACCURACY[model], np.nan)

    transitions, emissions = paper.baum_welch(A, symbols[:, : repeats * runs])
    counted = paper.count_transitions(states[:, : repeats * runs])
    errors, truth = {}, float(paper.free_share(A))
    for method, estimates in (("Baum-Welch", transitions), ("Counting", counted)):
        matrix, printed = ESTIMATES[model, method]
        mean, label = paper.averaged(estimates, runs), f"{model}, {method}"
        for i, j in ((0, 1), (1, 0)):
            arc = f"{label}: {STATE_NAMES[i]} to {STATE_NAMES[j]}"
            yield _spread("transitions", arc, mean[i, j], matrix[i][j], A[i, j])
        yield _spread("stationary", label, paper.free_share(mean), printed, truth)
        errors[method] = abs(paper.free_share(mean) - truth)
    closer = np.mean(errors["Counting"] < errors["Baum-Welch"])
    yield {"kind": "counting closer", "quantity": model, "mean": closer}
    yield {"kind": "never busy", "quantity": model, "mean": np.mean(~states.any(axis=0))}

    mean = paper.averaged(emissions, runs)
    for (i, k), printed in np.ndenumerate(EMISSION_ESTIMATES[model]):
        label = f"{model}: symbol {k + 1} when {STATE_NAMES[i]}"
        yield _spread("emissions", label, mean[i, k], printed, float(paper.EMISSIONS[i, k]))
