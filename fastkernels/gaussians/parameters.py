"""A batch of Gaussians in float64, and the floor under their covariances."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastkernels.compiled.em.constraints import Constraint
from fastkernels.compiled.em.gaussians import Priors, m_step
from fastkernels.compiled.gaussian.factors import (
    CHANGED,
    FLOORED,
    SOUND,
    TO_FLOOR,
    factorize,
)
from fastkernels.compiled.gaussian.sums import Sums
from fastkernels.engine.blas import small_algebra
from fastkernels.engine.em import Parameter
from fastkernels.gaussians.densities import Densities, scoring_work
from fastkernels.gaussians.shapes import Structure

NO_PRIORS = Priors()
NOT_POSITIVE = (
    "A covariance is not finite and positive-definite. If it came from a fit, a component has "
    "collapsed or the data is too large to square: leave the regularisation at its default, use "
    "fewer components, or rescale the data."
)


class Floor(NamedTuple):
    """How small a covariance may become."""

    variances: np.ndarray  # for each feature, fixed during a fit
    relative: float = 0.0  # of a matrix's own diagonal, which keeps Cholesky safe
    ridge: float | np.ndarray = 0.0  # added to every variance, as scikit-learn's reg_covar is

    @property
    def ridges(self) -> np.ndarray:
        """One for each feature."""
        return np.zeros(len(self.variances)) + self.ridge


def relative_floor(dtype: DTypeLike) -> float:
    """Just above the rounding error of moments computed in this precision."""
    return 1e-6 if dtype == np.float32 else 1e-13


def gram(factors: np.ndarray) -> np.ndarray:
    """U Uᵀ for each stacked factor."""
    with small_algebra(factors.shape[1]):
        return factors**2 if factors.shape[1] == 1 else factors @ factors.mT


def check_covariances(stack: np.ndarray, name: str) -> np.ndarray:
    """The factors of the inverses of stacked matrices, which a user gave as `name`."""
    factors, states = np.zeros(stack.shape), np.full(len(stack), CHANGED)
    matrices, is_lopsided = np.array(stack, np.float64, order="C"), False
    if stack.shape[1] > 1:
        sizes = abs(matrices).max(axis=(1, 2), keepdims=True)
        is_lopsided = bool(np.count_nonzero(abs(matrices - matrices.mT) > 1e-5 * sizes))
    if is_lopsided or factorize(matrices, np.zeros(stack.shape[2]), 0.0, factors, states) > SOUND:
        raise ValueError(f"{name} must be finite and positive (symmetric, positive-definite).")
    return factors


@dataclass
class Gaussians:
    """Groups of equally many Gaussians. A group is a mixture, and may share a tied covariance.

    Structures that need more than an average of the scatter have subclasses.
    """

    structure: Structure
    weights: np.ndarray  # groups × components of a group
    means: np.ndarray  # components × d
    covariances: np.ndarray  # see Structure.stacked_shape
    factors: np.ndarray  # likewise: upper triangles U with U Uᵀ = Σ⁻¹
    states: np.ndarray  # for each covariance: SOUND or FLOORED

    has_compiled_loop: ClassVar[bool] = True

    @staticmethod
    def create(
        structure: Structure,
        means: ArrayLike,
        covariances: ArrayLike,
        weights: ArrayLike,
        floor: Floor | None = None,
        name: str = "covariances",
    ) -> "Gaussians":
        """Copy parameters in. `weights` is groups × components; the rest are reshaped to suit.

        With a floor, the covariances are brought into the structure. Without one, they are only
        checked, as a user's `name`.
        """
        weights = np.array(weights, np.float64, order="C", ndmin=2)
        means = np.array(means, np.float64, order="C").reshape(weights.size, -1)
        shape = structure.stacked_shape(len(weights), weights.shape[1], means.shape[1])
        stack = np.array(covariances, np.float64, order="C").reshape(shape)
        gaussians = Gaussians.unfactorized(structure, weights, means, stack)
        if floor:
            gaussians.factorize(floor)
        else:
            gaussians.factors, gaussians.states[:] = check_covariances(stack, name), SOUND
        return gaussians

    @staticmethod
    def unfactorized(
        structure: Structure, weights: np.ndarray, means: np.ndarray, stack: np.ndarray
    ) -> "Gaussians":
        """Of the structure's own class. They hold these very arrays."""
        factors, states = np.zeros(stack.shape), np.full(len(stack), CHANGED)
        return (structure.gaussians or Gaussians)(structure, weights, means, stack, factors, states)

    def _arrays(self) -> dict[str, np.ndarray]:
        """Each has an entry for each component, or for each group."""
        return {name: value for name, value in vars(self).items() if type(value) is np.ndarray}

    def _with(self, arrays: dict[str, np.ndarray]) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), **arrays)
        return twin

    def copy(self) -> Self:
        return self._with({name: array.copy() for name, array in self._arrays().items()})

    def reordered(self, order: np.ndarray) -> Self:
        """With the components in this order, which keeps each group together."""
        count = self.weights.shape[1]
        orders = {len(self.weights): order[::count] // count, len(order): order}
        arrays = {name: array[orders[len(array)]] for name, array in self._arrays().items()}
        return self._with(arrays | {"weights": self.weights.ravel()[order].reshape(-1, count)})

    def take_group(self, other: "Gaussians", group: int) -> None:
        for name, ours in self._arrays().items():
            size = len(ours) // len(self.weights)
            members = slice(group * size, (group + 1) * size)
            ours[members] = getattr(other, name)[members]

    @property
    def n_collapsed(self) -> int:
        """How many covariances are held up by the floor."""
        return int(np.count_nonzero(self.states == FLOORED))

    def matrices(self) -> np.ndarray:
        """One d × d covariance for each component."""
        return self.structure.matrices(self.covariances, *self.means.shape)

    def variances(self) -> np.ndarray:
        """Components × features, or one column if they are spherical."""
        variances = self.structure.variances(self.covariances)
        return variances.repeat(len(self.means) // len(variances), axis=0)

    def attributes(self) -> dict[str, np.ndarray]:
        """What estimators show of each component, besides its mean and covariance."""
        return {}

    @property
    def constraint(self) -> Constraint | None:
        """For compiled loops."""
        return None

    def row_work(self, dtype: Any) -> float:
        return scoring_work(self.means, self.factors, dtype)

    @property
    def update_work(self) -> float:
        """The multiply-adds of an M-step that does more than average."""
        return 0.0

    def densities(self, weights: np.ndarray, dtype: DTypeLike, needs_scatter: bool) -> Densities:
        """Without `needs_scatter`, their moments may serve only the next `update`."""
        return Densities(weights, self.means, self.factors, dtype)

    def update(
        self, sums: Sums, centres: np.ndarray, floor: Floor, priors: Priors = NO_PRIORS
    ) -> None:
        """The M-step of the means and covariances, in place, from moments about `centres`."""
        m_step(sums, centres, priors, floor.ridges, self.means, self.covariances, self.states)
        self.factorize(floor)

    def set_covariances(
        self,
        stack: np.ndarray,
        floor: Floor,
        masses: np.ndarray | None = None,
        strictly: bool = False,
    ) -> bool:
        """To the likeliest that the structure allows, for estimates from so many rows."""
        self.covariances[:], self.states[:] = stack, CHANGED
        if masses is not None:
            self._weigh(masses.ravel())
        return self.factorize(floor, strictly)

    def trained(self) -> list[Parameter]:
        """See `Distribution.trained`."""
        means, stack = self.means, self.covariances
        deviations = np.sqrt(self.structure.variances(stack))
        across = deviations[:, None]
        units = across * (deviations[..., None] if stack.shape[1] > 1 else across)
        of_means = deviations.repeat(len(means) // len(stack), axis=0)
        return [Parameter(means, 2 * of_means), Parameter(stack, 3 * units)]

    def project(self, floor: Floor, strictly: bool, frozen: np.ndarray) -> bool:
        """See `Run.project`. `frozen` masks covariances, or is empty."""
        strictly = strictly and not self.n_collapsed
        self.states[~frozen if len(frozen) else slice(None)] = CHANGED
        return self.floor_and_factorize(floor, strictly)

    def _weigh(self, masses: np.ndarray) -> None:
        """Note the rows behind each component's covariance."""

    def factorize(self, floor: Floor, strictly: bool = False) -> bool:
        """Constrain, floor and factorise what has changed. `strictly` gives False for flooring."""
        return self.floor_and_factorize(floor, strictly)

    def floor_and_factorize(self, floor: Floor, strictly: bool = False) -> bool:
        lowest = self.structure.pooled(floor.variances)
        worst = factorize(self.covariances, lowest, floor.relative, self.factors, self.states)
        if worst >= TO_FLOOR and strictly:
            return False
        if worst == TO_FLOOR:
            which = np.flatnonzero(self.states == TO_FLOOR)
            self.covariances[which], bound = _clamp(self.covariances[which], floor)
            self.states[which] = CHANGED
            worst = factorize(self.covariances, 0 * floor.variances, 0.0, self.factors, self.states)
            self.states[which[bound]] = FLOORED
        if worst >= TO_FLOOR:
            raise ValueError(NOT_POSITIVE)
        return True


def _clamp(matrices: np.ndarray, floor: Floor) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest covariances that lie above the floor, and which of them it binds.

    Clamping eigenvalues solves the constrained M-step exactly, so EM still never descends.
    """
    lowest = np.maximum(floor.variances, floor.relative * matrices.diagonal(axis1=1, axis2=2))
    if not (lowest.min() > 0 and np.isfinite(matrices).all()):
        return matrices, np.zeros(len(matrices), dtype=bool)
    units = np.sqrt(lowest)[:, :, None]
    with small_algebra(matrices.shape[1]):
        values, vectors = np.linalg.eigh(matrices / units / units.mT)
        lift = units * vectors * np.sqrt(np.maximum(1 - values, 0))[:, None, :]
        return matrices + lift @ lift.mT, values[:, 0] < 1
