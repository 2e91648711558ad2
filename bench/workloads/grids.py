"""The standard grids, over which the speed targets are geometric means."""

from itertools import product

from ..settings import Scale
from .case import Case

GMM_SHAPES = [(338, 2, 3), (200_000, 2, 16), (100_000, 16, 32), (50_000, 39, 64), (20_000, 128, 16)]
GMM_METHODS = ("iteration", "score_samples", "predict", "fit")
FIT_ITERATIONS = 3
SMALL_ITERATIONS = 20
SMALL_DIFFERENCE = 60  # fewer iterations of microseconds would be lost in a fit's own noise

# Emissions, states, sequences, steps, columns.
HMM_SHAPES = [
    ("CategoricalHMM", 2, 10_000, 25, 1),
    ("CategoricalHMM", 2, 1, 1_000_000, 1),
    ("CategoricalHMM", 16, 1, 200_000, 1),
    ("CategoricalHMM", 64, 20, 2_000, 1),
    ("CategoricalHMM", 256, 4, 1_000, 1),
    ("GaussianHMM", 8, 500, 200, 13),
    ("GaussianHMM", 4, 1, 500_000, 1),
]
HMM_METHODS = ("score", "decode", "predict_proba", "iteration")


def gmm_grid(scale: Scale = "full", seed: int = 0) -> list[Case]:
    """The mixture cells of a run. Only a full run has those that take scikit-learn longest."""
    cases = []
    for shape, covariance, dtype, method in product(
        GMM_SHAPES[:1] if scale == "quick" else GMM_SHAPES,
        ("diag", "full"),
        ("float64", "float32"),
        GMM_METHODS,
    ):
        small = shape[0] < 1000
        slow = not small and (dtype == "float32" or (covariance, method) == ("full", "fit"))
        slow |= shape[2] == 64 and (
            method == "fit" or (covariance, method) == ("full", "iteration")
        )
        iterations = SMALL_ITERATIONS if small else FIT_ITERATIONS if method == "fit" else 2
        iterations = SMALL_DIFFERENCE if small and method == "iteration" else iterations
        if scale == "full" or (dtype == "float64" if scale == "quick" else not slow):
            cases.append(
                Case("GaussianMixture", method, *shape, covariance, dtype, 0, iterations, seed=seed)
            )
    return cases


def hmm_grid(scale: Scale = "full", seed: int = 0) -> list[Case]:
    """The HMM cells of a run."""
    tiny = [("CategoricalHMM", 2, 20, 25, 1), ("GaussianHMM", 3, 4, 100, 2)]
    return [
        Case(
            *(estimator, method, count * steps, dims, states),
            covariance="diag" if estimator == "GaussianHMM" else "",
            sequences=count,
            iterations=10 if scale == "quick" else 2,
            seed=seed,
        )
        for estimator, states, count, steps, dims in (tiny if scale == "quick" else HMM_SHAPES)
        for method in HMM_METHODS
    ]


def kernel_grid(shrink: int = 1, seed: int = 0) -> list[Case]:
    """A cell for each public kernel, with the rows divided by `shrink`."""
    gaussian = [
        Case("GaussianMixture", kernel, rows // shrink, dims, 32, covariance, seed=seed)
        for kernel in ("log_gaussian", "e_step", "gaussian_basis")
        for rows, dims, covariance in ((200_000, 16, "diag"), (40_000, 39, "full"))
    ]
    trellis = [
        Case(
            "CategoricalHMM",
            kernel,
            count * (steps // shrink),
            1,
            states,
            sequences=count,
            seed=seed,
        )
        for kernel in ("viterbi", "forward_backward", "forward_backward_log")
        for states, count, steps in ((8, 200, 1_000), (64, 4, 2_000))
    ]
    return gaussian + trellis
