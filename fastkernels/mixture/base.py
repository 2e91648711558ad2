"""What `GaussianMixture` and the classifier share: their attributes, and the way to kernels."""

from typing import Any, ClassVar

import numpy as np

from fastkernels.distributions.normal import Normal
from fastkernels.engine.checks import check_choice, check_number, check_probabilities, check_shape
from fastkernels.engine.estimator import Estimator, check_fitted
from fastkernels.engine.gate import unmasked
from fastkernels.engine.memo import Memo, memo_of
from fastkernels.gaussians.densities import Densities
from fastkernels.gaussians.loadings import LOW_RANK_PARTS
from fastkernels.gaussians.low_rank import densities_for
from fastkernels.gaussians.parameters import Gaussians, check_covariances, gram
from fastkernels.gaussians.starts import START_METHODS
from fastkernels.gaussians.structures import structure_named
from fastkernels.mixture.training import Fit
from fastkernels.mixture.utterances import check_frames

# Comparing larger matrices with a remembered copy would take longer than preparing them again.
_REMEMBERED_BYTES = 64 << 10


class GaussianModel(Estimator):
    """Holds parameters in scikit-learn's shapes, after an optional leading axis of classes."""

    _interprets: ClassVar = {"covariance_type": "covariances_", "rank": "covariances_"}
    _n_leading_axes: ClassVar[int]

    covariance_type: str
    rank: int | None = None
    reg_covar: float | str
    init_params: str
    n_jobs: int | None
    weights_: np.ndarray
    means_: np.ndarray
    covariances_: np.ndarray
    precisions_cholesky_: np.ndarray

    def _on_assignment(self, name: str) -> None:
        super()._on_assignment(name)
        # Scores follow the factors, unless a user has replaced the covariances and not them.
        if name == "precisions_cholesky_" or (
            name == "covariances_" and "_scored" not in vars(self)
        ):
            self.__dict__["_scored"] = name

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _normal(self, n_groups: int, means: Any = None, covariances: Any = None) -> Normal:
        """The distribution that these settings ask for."""
        check_choice("init_params", self.init_params, START_METHODS)
        normal = Normal(self.covariance_type, means=means, covariances=covariances, rank=self.rank)
        normal.n_groups, normal.start_method = n_groups, self.init_params
        if not (isinstance(self.reg_covar, str) and self.reg_covar == "auto"):
            check_number("reg_covar (unless 'auto')", self.reg_covar)
            normal.ridge = float(self.reg_covar)
        return normal

    def _keep(self, fit: Fit, dtype: Any) -> None:
        self._keep_gaussians(fit.distribution.gaussians, fit.weights, dtype)

    def _keep_gaussians(self, gaussians: Gaussians, weights: np.ndarray, dtype: Any) -> None:
        (n_groups, count), d = weights.shape, gaussians.means.shape[1]
        leading = (n_groups,) * self._n_leading_axes
        shape = (*leading, *gaussians.structure.public_shape(count, d))
        for name in ("precisions_", "_scored", *LOW_RANK_PARTS):
            self.__dict__.pop(name, None)
        for name, values in gaussians.attributes().items():
            self.__dict__[name] = values.reshape(*leading, count, *values.shape[1:]).astype(dtype)
        self.__dict__.update(
            _cache=Memo(),
            weights_=weights.reshape(*leading, count).astype(dtype, copy=False),
            means_=gaussians.means.reshape(*leading, count, d).astype(dtype, copy=False),
            covariances_=gaussians.covariances.reshape(shape).astype(dtype, copy=False),
            precisions_cholesky_=gaussians.factors.reshape(shape).astype(dtype, copy=False),
        )

    @property
    def precisions_(self) -> np.ndarray:
        """The inverses of `covariances_`."""
        if "precisions_" in vars(self):
            return vars(self)["precisions_"]
        kind = vars(self).get("_fitted_with", {}).get("covariance_type", self.covariance_type)
        are_matrices = structure_named(kind).has_correlations
        if vars(self).get("_scored") == "covariances_":
            return (np.linalg.inv if are_matrices else np.reciprocal)(
                np.asarray(self.covariances_, np.float64)
            )
        factors = np.asarray(self.precisions_cholesky_)
        return factors @ factors.mT if are_matrices else factors**2

    @precisions_.setter
    def precisions_(self, precisions: np.ndarray) -> None:
        self.__dict__["precisions_"] = precisions

    def _checked_means(self, means: Any) -> np.ndarray:
        return check_shape("means_", means, (None,) * (2 + self._n_leading_axes))

    def _checked_weights(self, weights: Any, means: np.ndarray) -> np.ndarray:
        """As groups × components. They need not sum to 1, so that a component can be dropped."""
        weights = check_shape("weights_", weights, means.shape[:-1]).reshape(-1, means.shape[-2])
        if weights.min() < 0 or not weights.any(axis=1).all():
            raise ValueError("weights_ must not be negative, or all zero.")
        return weights

    def _stacked(self, name: str, matrices: Any, *, is_scanned: bool = True) -> np.ndarray:
        """Covariances or factors as kernels take them, checked against the means."""
        *leading, count, d = np.shape(self.means_)
        structure = structure_named(self.covariance_type)
        shape = (*leading, *structure.public_shape(count, d))
        if is_scanned or matrices.shape != shape or matrices.dtype.kind != "f":
            matrices = check_shape(name, matrices, shape)
        return matrices.reshape(structure.stacked_shape(leading[0] if leading else 1, count, d))

    def _densities(
        self, kind: tuple, scored: str, dtype: Any, weights: Any, means: Any, matrices: Any,
        *priors: Any,
    ) -> Densities:  # fmt: skip
        check_fitted(self, scored)
        weights = self._checked_weights(weights, means := self._checked_means(means))
        for given in priors:
            weights = weights * check_probabilities("priors_", given, (len(weights),))[:, None]
        structure = structure_named(*kind)
        factors = self._stacked(scored, matrices, is_scanned=matrices.nbytes <= _REMEMBERED_BYTES)
        if scored == "covariances_":
            factors = check_covariances(factors, scored)
        elif not structure.variances(factors).min() > 0:
            check_covariances(gram(factors.astype(np.float64)), scored)
        return densities_for(structure, weights, means.reshape(-1, means.shape[-1]), factors, dtype)

    def _prepare(self, X: Any, *priors: Any) -> tuple[Any, Densities]:
        """Checked rows, and densities that follow the attributes, which users may edit."""
        state = self.__dict__
        scored = state.get("_scored", "precisions_cholesky_")
        try:
            given = state["weights_"], state["means_"], state[scored], *priors
        except KeyError as missing:
            check_fitted(self, missing.args[0])
            raise
        X = check_frames(self, X, reset=False)
        arrays = [a if type(a) is np.ndarray else np.asarray(unmasked(a)) for a in given]
        dtype = np.float32 if X.dtype.char == arrays[1].dtype.char == "f" else np.float64
        settings = (self.covariance_type, self.rank), scored, dtype
        is_large = arrays[2].nbytes > _REMEMBERED_BYTES
        if is_large and self.covariance_type == "full" and scored == "precisions_cholesky_":
            densities = self._densities(*settings, *arrays)
        else:
            densities = memo_of(self).by_value(self._densities, settings, arrays)
        if X.shape[1] != arrays[1].shape[-1]:
            raise ValueError(f"X has {X.shape[1]} features, but means_ has {arrays[1].shape[-1]}.")
        return X, densities

    def _checked_covariances(self) -> tuple[np.ndarray, np.ndarray]:
        """The means, and the stacked covariances."""
        check_fitted(self, "covariances_")
        means, stack = (
            self._checked_means(self.means_),
            self._stacked("covariances_", self.covariances_),
        )
        return means, stack

    def components(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Each component's mean, its covariance as a full matrix, and its class number if any."""
        means, stack = self._checked_covariances()
        *leading, count, d = means.shape
        owners = np.arange(leading[0]).repeat(count) if leading else None
        matrices = structure_named(self.covariance_type).matrices(stack, means.size // d, d)
        return means.reshape(-1, d), matrices, owners
