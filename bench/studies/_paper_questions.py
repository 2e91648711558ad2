"""Measurements for the questions that the paper leaves open. Each yields points of curves."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from sklearn.metrics import roc_curve

from fastkernels.hmm.batch import batch_filter
from fastkernels.markov import MarkovChain
from fastkernels.spectrum import OccupancyModel, fuse_votes, simulate_capture
from fastkernels.spectrum.simulation import FLOOR_DB

from . import _paper as paper

Point = tuple[str, float, float]  # a method, a position along its curve, and the value there

LONG_RUN_MAX_ITER = 100
HORIZONS = range(1, 21)
FALSE_ALARMS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
NOISE_SD = 2.0


def _error(estimates: np.ndarray, A: np.ndarray) -> float:
    """The mean absolute error of the transition probabilities that could be estimated."""
    return float(np.nanmean(abs(estimates - A[..., None])))


def growing_sequences(A: np.ndarray, counts: dict[int, int], rng: Generator) -> Iterator[Point]:
    for n_steps, count in counts.items():
        states = paper.draw_states(A, n_steps, count, rng)
        limit = paper.MAX_ITER if n_steps < 1000 else LONG_RUN_MAX_ITER
        fitted, _ = paper.baum_welch(A, paper.draw_symbols(states, rng), max_iter=limit)
        yield "Baum-Welch", n_steps, _error(fitted, A)
        yield "Counting", n_steps, _error(paper.count_transitions(states), A)


def averaging_or_pooling(A: np.ndarray, count: int, rng: Generator) -> Iterator[Point]:
    states = paper.draw_states(A, paper.N_STEPS, count, rng)
    symbols = paper.draw_symbols(states, rng)
    fitted, counted = paper.baum_welch(A, symbols)[0], paper.count_transitions(states)
    for runs in (6, 24, 96):
        yield "Baum-Welch, averaged", runs, _error(paper.averaged(fitted, runs), A)
        yield "Baum-Welch, pooled", runs, _error(paper.baum_welch(A, symbols, runs)[0], A)
        yield "Counting, averaged", runs, _error(paper.averaged(counted, runs), A)
        yield "Counting, pooled", runs, _error(paper.count_transitions(states, runs), A)


def decoders(A: np.ndarray, count: int, rng: Generator) -> Iterator[Point]:
    states = paper.draw_states(A, paper.N_STEPS, count, rng)
    table = paper.log_likelihoods(paper.draw_symbols(states, rng))
    paths = {"Viterbi": paper.viterbi(A, table)[1], "Posterior": paper.posterior_states(A, table)}
    for name, path in paths.items():
        yield f"{name}, slots", paper.N_STEPS, np.mean(path == states)
        yield f"{name}, whole paths", paper.N_STEPS, np.mean((path == states).all(axis=0))


def fusion(A: np.ndarray, count: int, rng: Generator) -> Iterator[Point]:
    states = paper.draw_states(A, paper.N_STEPS, count, rng)
    tables = [paper.log_likelihoods(paper.draw_symbols(states, rng)) for _ in range(5)]
    votes = [paper.viterbi(A, table)[1] for table in tables]
    for n in (1, 3, 5):
        decisions = {
            "One sensor, repeated": fuse_votes(votes[:1] * n),
            "1 of N": fuse_votes(votes[:n], 1),
            "Majority": fuse_votes(votes[:n]),
            "N of N": fuse_votes(votes[:n], n),
            "Product": paper.posterior_states(A, np.sum(tables[:n], axis=0)),
        }
        for name, decision in decisions.items():
            yield name, n, np.mean(decision == states)


def prediction(A: np.ndarray, count: int, rng: Generator) -> Iterator[Point]:
    settled = paper.N_STEPS  # steps in which the chain forgets its start
    states = paper.draw_states(A, 4 * settled, count, rng)
    table = paper.log_likelihoods(paper.draw_symbols(states, rng))
    beliefs = paper.filtered(A, table)[1][settled:, 1]
    for h in HORIZONS:
        now, later, ahead = beliefs[:-h], states[settled + h :], np.linalg.matrix_power(A, h)
        chance = (1 - now) * ahead[0, 1] + now * ahead[1, 1]
        yield "HMM", h, np.mean((chance > 0.5) == later)
        yield "Same as now", h, np.mean((now > 0.5) == later)
        yield "Commoner state", h, np.mean(later == MarkovChain(A).stationary.argmax())


def detection(separation: float, n_channels: int, rng: Generator) -> Iterator[Point]:
    """ROC curves on the second half of HMM1 channels; the fitted filter learns from the first."""
    power, busy, _ = simulate_capture(
        1440, n_channels, kinds=["slow"], separation=separation, noise_sd=NOISE_SD, random_state=rng
    )
    training, levels = np.split(power.to_numpy(), 2)
    A, means = paper.TRANSITIONS["HMM1"], FLOOR_DB + np.array([[0], [separation]])
    table = -0.5 * ((levels[:, None] - means) / NOISE_SD) ** 2
    known = batch_filter(np.log(MarkovChain(A).stationary), np.log(A), table)[1][:, 1]
    scores = {
        "Filter, true model": known,
        "Filter, fitted": OccupancyModel().fit(training).filter(levels),
        "Energy threshold": levels,
    }
    for name, score in scores.items():
        false_alarms, detections, _ = roc_curve(busy[len(training) :].ravel(), score.ravel())
        for rate in FALSE_ALARMS:
            yield name, rate, float(np.interp(rate, false_alarms, detections))
