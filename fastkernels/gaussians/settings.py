"""How a batch of mixtures is to be fitted."""

from typing import Any, NamedTuple

from fastkernels.engine.checks import check_choice, check_n_jobs, check_number
from fastkernels.gaussians.parameters import COVARIANCE_TYPES

INIT_METHODS = ("kmeans", "k-means++", "random", "random_from_data")


class Settings(NamedTuple):
    """Named as in `GaussianMixture`."""

    n_components: int
    covariance_type: str
    tol: float = 1e-3
    reg_covar: float | str = "auto"
    max_iter: int = 100
    n_init: int = 1
    init_params: str = "kmeans"
    verbose: int = 0
    n_jobs: int | None = None

    @classmethod
    def of(cls, estimator: Any) -> "Settings":
        """An estimator's parameters, checked."""
        settings = cls(*[getattr(estimator, name) for name in cls._fields])
        check_number("n_components", settings.n_components, 1, whole=True)
        check_choice("covariance_type", settings.covariance_type, COVARIANCE_TYPES)
        check_number("tol", settings.tol)
        if not (isinstance(settings.reg_covar, str) and settings.reg_covar == "auto"):
            check_number("reg_covar (unless 'auto')", settings.reg_covar)
        check_number("max_iter", settings.max_iter, whole=True)
        check_number("n_init", settings.n_init, 1, whole=True)
        check_choice("init_params", settings.init_params, INIT_METHODS)
        check_n_jobs(settings.n_jobs)
        return settings
