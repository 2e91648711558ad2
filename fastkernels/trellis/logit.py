"""A chain whose matrices follow covariates by multinomial logit."""

from typing import NamedTuple

import numpy as np

from fastkernels.compiled.trellis.logits import logit_derivatives, logit_matrices
from fastkernels.trellis.chain import log_of
from fastkernels.trellis.varying import StepMatrices, VaryingChain

_FEWEST_SAMPLED = 16  # of a block's steps


class LogitTraining(NamedTuple):
    """What an E-step must know to find the `LogitStatistics`."""

    is_free: np.ndarray  # for each arc, whether its coefficients are trained
    imagined: np.ndarray  # moves along each arc, for each real move
    share: float  # of the steps, to sample


class LogitStatistics(NamedTuple):
    """See `logit_derivatives`. The sample has some steps' design and weighted `leaving`."""

    gradient: np.ndarray
    curvature: np.ndarray
    sample: list[tuple[np.ndarray, np.ndarray]]


class LogitChain(VaryingChain):
    """P(i → j) ∝ exp(coefficients[i, j] @ (1, (covariates - centre) / scales))."""

    training: LogitTraining | None = None

    def __init__(
        self,
        start: np.ndarray,
        coefficients: np.ndarray,
        units: tuple[np.ndarray, np.ndarray],
        implementation: str,
    ) -> None:
        super().__init__(log_of(start), implementation)
        self.coefficients, (self.centre, self.scales) = coefficients, units
        self.step_bytes += 8 * (self.n_states + 2 * coefficients.shape[2])

    def design(self, covariates: np.ndarray) -> np.ndarray:
        design = np.empty((self.coefficients.shape[2], len(covariates)))
        design[0], terms = 1, design[1:]
        np.subtract(covariates.T, self.centre[:, None], out=terms)
        terms *= 1 / self.scales[:, None]
        terms[~np.isfinite(terms)] = 0  # a sequence's first row may hold anything
        return design

    def matrices(self, covariates: np.ndarray, as_logs: bool) -> np.ndarray:
        return matrices_of(self.coefficients, self.design(covariates), as_logs)

    def tally(self, block: StepMatrices, flows: np.ndarray, counts: np.ndarray) -> object:
        if self.training is None:
            return super().tally(block, flows, counts)
        (is_free, imagined, share), design = self.training, self.design(block.covariates)
        n, _, n_terms = self.coefficients.shape
        gradient, curvature = np.zeros((n, n, n_terms)), np.zeros((n, n, n_terms, n, n_terms))
        leaving, given = np.empty(flows.shape[1:]), (block.probabilities, flows, design)
        logit_derivatives(*given, imagined, is_free, counts, leaving, gradient, curvature)
        return LogitStatistics(gradient, curvature, [_sampled(design, leaving, share)])


def matrices_of(coefficients: np.ndarray, design: np.ndarray, as_logs: bool) -> np.ndarray:
    matrices = np.empty((*coefficients.shape[:2], design.shape[1]))
    logit_matrices(coefficients, design, as_logs, matrices)
    return matrices


def _sampled(
    design: np.ndarray, leaving: np.ndarray, share: float
) -> tuple[np.ndarray, np.ndarray]:
    """Steps with rare or extreme covariates are likelier to be taken, and weigh less."""
    if share >= 1:
        return design, leaving
    squares = design**2
    squares *= 1 / (len(design) * squares.sum(axis=1, keepdims=True) + 1e-300)
    chances = squares.sum(axis=0) * max(share * design.shape[1], _FEWEST_SAMPLED)
    passed = np.minimum(chances, 1, out=chances).cumsum()
    taken = passed.searchsorted(np.arange(0.5, passed[-1]))
    return design.take(taken, axis=1), leaving.take(taken, axis=1) / chances[taken]
