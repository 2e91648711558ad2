"""The trellis for people with their own emission models. Everything goes in and out as logs."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastkernels.compiled.trellis.lattices import add_levels, restore_faint
from fastkernels.compiled.trellis.pieces import PREDICT, SMOOTH, VITERBI
from fastkernels.engine.blocks import kernel_input
from fastkernels.engine.checks import (
    check_choice,
    check_n_jobs,
    check_number,
    check_probabilities,
    random_generator,
)
from fastkernels.engine.gate import unmasked
from fastkernels.engine.sequence_gate import check_lengths
from fastkernels.engine.sequences import Sequences
from fastkernels.trellis.chain import IMPLEMENTATIONS, Chain, log_of
from fastkernels.trellis.emissions import Emissions, Prepared
from fastkernels.trellis.passes import run_pass, run_possible
from fastkernels.trellis.varying import VaryingChain

_SMALLEST_EXACT_POSTERIOR = 1e-30
_FAINT_LOG = -40.0  # under this, an error of that size would show in a posterior's digits


def forward(
    log_startprob: ArrayLike,
    log_transmat: ArrayLike,
    log_likelihoods: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    implementation: str = "scaling",
    n_jobs: int | None = None,
) -> tuple[float, np.ndarray]:
    """The forward recursion.

    Parameters
    ----------
    log_startprob : array of shape (n_states,)
    log_transmat : array of shape (n_states, n_states) or (n_steps, n_states, n_states)
        From the row's state to the column's. In a single matrix, an arc of -inf costs no time.
        With one for each step, matrix t governs the move into step t. That of a sequence's first
        step is not used, and for a lone sequence it may be left out.
    log_likelihoods : array of shape (n_steps, n_states)
        log p(observation | state). A row of zeros is a missing step.
    lengths : array of int, optional
        The lengths of several sequences that are laid end to end.
    implementation : {"scaling", "log"}
        "log" forces the pure log-space recursion. The answers are the same.
    n_jobs : int, optional
        Threads; by default, the cores allowed to the process.

    Returns
    -------
    log_likelihood : float
        Of all the sequences; -inf if the model cannot produce them.
    log_alpha : array of shape (n_steps, n_states)
        log p(observations up to t, state at t).

    Examples
    --------
    >>> half = np.log([0.5, 0.5])
    >>> round(forward(half, [half, half], np.log([[0.2, 0.6], [0.1, 0.1]]))[0], 4)
    -3.2189
    """
    chain = _chain(log_startprob, log_transmat, implementation)
    sequences = _sequences(chain, log_transmat, log_likelihoods, lengths, n_jobs)
    return _lattice(chain, sequences, sequences.X[:])


def backward(
    log_startprob: ArrayLike,
    log_transmat: ArrayLike,
    log_likelihoods: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    implementation: str = "scaling",
    n_jobs: int | None = None,
) -> tuple[float, np.ndarray]:
    """The backward recursion. The parameters are those of `forward`.

    Returns
    -------
    log_likelihood : float
    log_beta : array of shape (n_steps, n_states)
        log p(observations after t | state at t).
    """
    chain = _chain(log_startprob, log_transmat, implementation)
    sequences = _sequences(chain, log_transmat, log_likelihoods, lengths, n_jobs)
    log_beta = _lattice(*_mirrored(chain, sequences), sequences.X[:0])[1][::-1]
    firsts = sequences.bounds[:-1]
    joint = chain.log_start + sequences.X[:][firsts] + log_beta[firsts]
    return float(np.logaddexp.reduce(joint, axis=1).sum()), log_beta


def forward_backward(
    log_startprob: ArrayLike,
    log_transmat: ArrayLike,
    log_likelihoods: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    implementation: str = "scaling",
    n_jobs: int | None = None,
) -> tuple[float, np.ndarray, np.ndarray]:
    """The E-step of Baum-Welch. The parameters are those of `forward`.

    Returns
    -------
    log_likelihood : float
    log_posteriors : array of shape (n_steps, n_states)
        log p(state at t | its whole sequence), however small.
    log_transition_counts : array of shape (n_states, n_states)
        The log of the expected number of times that each transition is taken. A count too small
        for a float64 is -inf.

    Raises
    ------
    ValueError
        If the model cannot produce a sequence.
    """
    chain = _chain(log_startprob, log_transmat, implementation)
    sequences = _sequences(chain, log_transmat, log_likelihoods, lengths, n_jobs)
    done = run_possible(
        _model(chain), sequences, SMOOTH,
        keep=True, visit=lambda found: found.transitions, count_transitions=True,
    )  # fmt: skip
    has_faint = done.answers.min() < _SMALLEST_EXACT_POSTERIOR
    with np.errstate(divide="ignore"):
        log_posteriors = np.log(done.answers, out=done.answers)
    if has_faint:  # these may have underflowed
        ahead, back = (
            run_pass(_model(way), rows, PREDICT, keep=True).answers
            for way, rows in ((chain, sequences), _mirrored(chain, sequences))
        )
        table = kernel_input(sequences.X[:], np.float64)
        restore_faint(ahead, back, table, _FAINT_LOG, log_posteriors)
    return float(done.scores.sum()), log_posteriors, log_of(done.total)


def viterbi(
    log_startprob: ArrayLike,
    log_transmat: ArrayLike,
    log_likelihoods: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    n_jobs: int | None = None,
) -> tuple[float, np.ndarray]:
    """The most probable path. The parameters are those of `forward`.

    Returns
    -------
    log_probability : float
        Of the path and the observations together.
    path : integer array of shape (n_steps,)

    Raises
    ------
    ValueError
        If the model cannot produce a sequence.
    """
    chain = _chain(log_startprob, log_transmat)
    sequences = _sequences(chain, log_transmat, log_likelihoods, lengths, n_jobs)
    done = run_possible(_model(chain), sequences, VITERBI, keep=True)
    return float(done.scores.sum()), done.answers


def sample_states(
    log_startprob: ArrayLike,
    log_transmat: ArrayLike,
    n_steps: int,
    n_sequences: int | None = None,
    random_state: Any = None,
) -> np.ndarray:
    """Random paths of a Markov chain. As in `forward`, there may be a matrix for each step.

    Returns
    -------
    paths : integer array of shape (n_steps,), or (n_sequences, n_steps) if that is given
    """
    chain = _chain(log_startprob, log_transmat)
    check_probabilities("exp(log_startprob)", chain.start, chain.start.shape)
    count, rng = 1 if n_sequences is None else n_sequences, random_generator(random_state)
    check_number("n_steps", n_steps, 1, whole=True)
    check_number("n_sequences", count, 1, whole=True)
    if isinstance(chain, VaryingChain):
        moves = _each_step(log_transmat, np.array([0, n_steps]))
        if n_steps > 1:
            check_probabilities("exp(log_transmat)", np.exp(moves[1:]), moves[1:].shape)
        paths = chain.draw(count, n_steps, rng, covariates=moves)
    else:
        check_probabilities("exp(log_transmat)", chain.trans, chain.trans.shape)
        paths = chain.draw(count, n_steps, rng)
    return paths[0] if n_sequences is None else paths


class _Given(Emissions):
    """The observations are their own log-likelihoods."""

    def __init__(self, chain: Chain) -> None:
        self.n_states = self.n_features = chain.n_states
        self.row_work = 30 * chain.n_states

    def log_likelihoods(self, X: np.ndarray) -> np.ndarray:
        return X


def _chain(log_startprob: Any, log_transmat: Any, implementation: str = "scaling") -> Chain:
    check_choice("implementation", implementation, IMPLEMENTATIONS)
    start, trans = np.array(unmasked(log_startprob), np.float64), np.asarray(unmasked(log_transmat))
    if start.ndim != 1 or not len(start) or trans.shape[trans.ndim == 3 :] != 2 * start.shape:
        raise ValueError(
            "log_startprob and log_transmat must have the shapes (n_states,) and (n_states, "
            f"n_states) or (n_steps, n_states, n_states); got {start.shape} and {trans.shape}."
        )
    _check_logs("log_startprob", start)
    if trans.ndim == 3:
        return VaryingChain(start, implementation)
    _check_logs("log_transmat", trans := np.array(trans, np.float64, order="C"))
    return Chain.from_logs(start, trans, implementation)


def _check_logs(name: str, logs: np.ndarray) -> None:
    if not logs.max(initial=0) <= 1e-6:
        raise ValueError(f"{name} must hold logs of probabilities, but has NaN or values > 0.")


def _each_step(log_transmat: Any, bounds: np.ndarray) -> np.ndarray:
    """A checked matrix for each row of these sequences."""
    logs, n_steps = np.asarray(unmasked(log_transmat), np.float64), bounds[-1]
    if len(bounds) == 2 and len(logs) == n_steps - 1:
        logs = np.concatenate([np.zeros((1, *logs.shape[1:])), logs])
    if len(logs) != n_steps:
        raise ValueError(f"log_transmat has {len(logs)} matrices, but there are {n_steps} steps.")
    if not logs.max() <= 1e-6:  # which those that are not used may hold
        logs = logs.copy()
        logs[bounds[:-1]] = 0
        _check_logs("log_transmat", logs)
    return logs


def _sequences(
    chain: Chain, log_transmat: Any, log_likelihoods: Any, lengths: Any, n_jobs: int | None
) -> Sequences:
    check_n_jobs(n_jobs)
    table = np.asarray(unmasked(log_likelihoods))
    if table.shape[1:] != (chain.n_states,) or not len(table) or table.dtype.kind not in "fiu":
        raise ValueError(
            f"log_likelihoods must be numbers of the shape (n_steps, {chain.n_states}), with at "
            f"least one step; got {table.dtype} of the shape {table.shape}."
        )
    sequences = Sequences(table, check_lengths(lengths, len(table)), n_jobs=n_jobs)
    if not chain.is_plain:
        sequences.covariates = _each_step(log_transmat, sequences.bounds)
    return sequences


def _model(chain: Chain) -> Prepared:
    return Prepared(chain, _Given(chain))


def _mirrored(chain: Chain, sequences: Sequences) -> tuple[Chain, Sequences]:
    """β is the prediction of the chain with its arcs, and time, reversed."""
    level, bounds = np.zeros(chain.n_states), sequences.bounds[-1] - sequences.bounds[::-1]
    backwards = Sequences(sequences.X[::-1], bounds, n_jobs=sequences.n_jobs)
    if chain.is_plain:
        return Chain.from_logs(level, chain.log_trans.T.copy(), chain.implementation), backwards
    backwards.covariates = np.roll(sequences.covariates[::-1], 1, axis=0).swapaxes(1, 2)
    return VaryingChain(level, chain.implementation), backwards


def _lattice(chain: Chain, sequences: Sequences, table: np.ndarray) -> tuple[float, np.ndarray]:
    """The log-likelihood, and log p(observations before t, state at t) plus a table, if any."""
    done = run_pass(_model(chain), sequences, PREDICT, keep=True)
    add_levels(sequences.bounds, done.answers, kernel_input(table, np.float64))
    n_values = len(done.answers) * chain.n_states
    return float(done.scores.sum()), done.answers.ravel()[:n_values].reshape(-1, chain.n_states)
