"""Tiny runs of each estimator, which between them compile every kernel that it uses."""

import time
import warnings
from collections.abc import Callable

import numpy as np

from fastkernels.warming.general import general_hmm, general_mixture
from fastkernels.warming.hmms import HMMS, hmm, hmm_classifier, occupancy, variational_hmm
from fastkernels.warming.mixtures import bayesian_mixture, gaussian_mixture, supervised

RUNS: dict[str, Callable[[str, type], None]] = {
    "GaussianMixture": gaussian_mixture,
    "BayesianGaussianMixture": bayesian_mixture,
    "Mixture": general_mixture,
    **dict.fromkeys(("GMMClassifier", "RBFClassifier", "RBFRegressor"), supervised),
    **dict.fromkeys(("MLPClassifier", "MLPRegressor", "Perceptron"), supervised),
    **dict.fromkeys(HMMS, hmm),
    **dict.fromkeys(("VariationalCategoricalHMM", "VariationalGaussianHMM"), variational_hmm),
    "HMM": general_hmm,
    "HMMClassifier": hmm_classifier,
    "OccupancyModel": occupancy,
}


def warm(*estimators: str, float32: bool = False, verbose: bool = False) -> None:
    """Compile kernels now, so that no later call or process on this kind of CPU waits for them.

    Parameters
    ----------
    *estimators : str
        Names such as "GaussianMixture". By default, all.
    float32 : bool, default=False
        Compile for float32 data too.
    verbose : bool, default=False
        Print a line as each estimator is ready.
    """
    if unknown := [name for name in estimators if not isinstance(name, str) or name not in RUNS]:
        raise ValueError(f"There is no estimator {unknown[0]!r}; choose from {', '.join(RUNS)}.")
    for name in estimators or RUNS:
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):  # Two iterations do not converge.
            for dtype in (np.float64, np.float32) if float32 else (np.float64,):
                RUNS[name](name, dtype)
        if verbose:
            print(f"{name} is ready ({time.perf_counter() - start:.1f} s)", flush=True)
