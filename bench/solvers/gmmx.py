"""gmmx: jitted JAX in float32, with the data already on the device and every result waited for."""

import numpy as np

from .. import workloads
from ..timing import Call
from ..workloads import Case

NAME = "gmmx"
PACKAGE = "gmmx"
HEAVY = True


def handles(case: Case) -> bool:
    methods = ("iteration", "fit", "score_samples", "score", "predict", "predict_proba")
    return (
        case.dtype == "float32" and case.covariance in ("diag", "full") and case.method in methods
    )


def gmm(case: Case) -> Call:
    import jax.numpy as jnp
    from gmmx import EMFitter, GaussianMixtureModelJax

    rows, truth = np.asarray(workloads.points(case)), workloads.mixture(case)
    X = jnp.asarray(rows)
    parameters = map(jnp.asarray, (truth.means, truth.covariances, truth.weights))
    model = GaussianMixtureModelJax.from_squeezed(*parameters, covariance_type=case.covariance)
    fitter = EMFitter(max_iter=case.iterations, tol=0.0)

    def fit() -> float:
        start = GaussianMixtureModelJax.from_k_means(
            rows, case.size, covariance_type=case.covariance, n_init=1, random_state=case.seed
        )
        return float(fitter.fit(X, start).log_likelihood)

    if case.method == "fit":
        return fit
    if case.method == "refine":
        return lambda: fitter.fit(X, model).gmm.means_numpy
    shape = {"score": (), "predict_proba": (case.rows, case.size)}.get(case.method, (case.rows,))
    return lambda: np.asarray(getattr(model, case.method)(X)).reshape(shape)
