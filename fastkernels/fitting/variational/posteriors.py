"""Conjugate posteriors over the parameters of a mixture's components, or an HMM's states."""

import copy
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from fastkernels.compiled.em.categorical import tally
from fastkernels.compiled.em.conjugate import (
    Pseudocounts,
    Wisharts,
    add_rows,
    dirichlet_normalizer,
    expect_probabilities,
    wishart_divergence,
    wishart_normalizer,
)
from fastkernels.compiled.em.gaussians import Priors
from fastkernels.compiled.em.variational_hmm import (
    VariationalChain,
    iterate_variational_gaussians,
    iterate_variational_symbols,
    weigh_states,
)
from fastkernels.compiled.gaussian.sums import Sums
from fastkernels.distributions.base import CompiledLoop
from fastkernels.distributions.categorical import Categorical, CategoricalEmissions, check_symbols
from fastkernels.distributions.normal import Normal
from fastkernels.engine.blocks import Data
from fastkernels.engine.em import Parameter
from fastkernels.engine.rows import Block, row_major
from fastkernels.gaussians.densities import Densities
from fastkernels.gaussians.parameters import Gaussians, check_covariances
from fastkernels.trellis.emissions import Emissions

# In squared steps of rounding. Under 1 / 2π, a Gaussian gives one value a probability over 1.
THINNEST_VARIANCE = 0.2


def pseudocounts(prior: Any, posterior: Any = None, is_trained: bool = True) -> Pseudocounts:
    """From copies. Without a posterior, nothing has been counted yet."""
    given = prior, prior if posterior is None else posterior
    prior, posterior = (np.array(values, np.float64, order="C", ndmin=2) for values in given)
    return Pseudocounts(prior, posterior, is_trained)


def scaled(table: Pseudocounts, factor: float) -> Pseudocounts:
    """A copy that has counted so many times as much."""
    prior, posterior, is_trained = table
    return Pseudocounts(prior, prior + factor * (posterior - prior), is_trained)


def count(table: Pseudocounts, counts: np.ndarray) -> None:
    if table.is_trained:
        np.add(table.prior, counts, out=table.posterior)


def keep_above_priors(tables: tuple[Pseudocounts, ...]) -> None:
    for prior, posterior, is_trained in tables:
        np.maximum(prior, posterior, out=posterior, where=is_trained)


def overall_gaussian(normal: Normal, rows: Data) -> tuple[Gaussians, float]:
    """The mean and covariance of all the rows, above the default floor; and the rows' weight."""
    columns, structure, floor = normal.columns, normal.structure, normal.columns.floor(normal.dtype)
    middle, variances = np.nan_to_num(columns.median), structure.of_variances(columns.spread**2)
    single = Gaussians.create(structure, middle, variances, [1], floor)
    densities = Densities(single.weights, single.means, single.factors, normal.dtype)
    sums = rows.total(partial(_moments, densities), 2 * densities.row_work)
    single.update(sums, densities.centres, floor)
    return single, float(sums.counts[0])


def _moments(densities: Densities, block: Block) -> Sums:
    weights = block.weights if len(block.weights) else np.ones(len(block.X))
    return densities.moments(block.X, weights[:, None])


class GaussianPrior(NamedTuple):
    """See `compiled.em.conjugate`."""

    means: np.ndarray  # components × d
    betas: np.ndarray
    dofs: np.ndarray  # for each covariance
    scales: np.ndarray  # S, stacked as the covariances are
    copies: int = 1  # see `Wisharts`

    def as_rows(self, priors: Priors) -> Priors:
        """Those priors, with this one as their imagined rows."""
        return priors._replace(
            means=np.array(self.means, order="C"),
            mean_weights=np.full(self.means.shape, self.betas[:, None]),
            scatter=np.ascontiguousarray(self.copies * self.scales),
            scatter_weights=np.full(self.scales.shape, self.copies * self.dofs[:, None, None]),
        )


class GaussianPosterior:
    """Gaussian-Wisharts, whose means and covariances are those of `family`, trained in place."""

    def __init__(
        self,
        family: Normal,
        prior: GaussianPrior,
        overall: Gaussians | None,
        betas: np.ndarray | None = None,
        dofs: np.ndarray | None = None,
        ridges: np.ndarray | float = 0.0,
    ) -> None:
        """`overall` stands in for a `family` that lacks values, until this is `fitted`."""
        self.family, self.prior, (n, d) = family, prior, prior.means.shape
        if overall is not None and family.unset():
            copies = overall.means.repeat(n, 0), overall.covariances.repeat(len(prior.dofs), 0)
            family.gaussians = Gaussians.create(family.structure, *copies, np.ones(n), family.floor)
        family.priors = prior.as_rows(family.priors)
        tables = (
            pseudocounts(prior.betas, betas, "means" not in family.frozen),
            pseudocounts(prior.dofs, dofs, "covariances" not in family.frozen),
        )
        self.wisharts = Wisharts(*tables, prior.copies, np.zeros(d) + ridges)

    @property
    def tables(self) -> tuple[Pseudocounts, ...]:
        return self.wisharts[:2]

    def scaled(self, factor: float) -> Self:
        """A copy that has seen so many times the rows."""
        twin, (betas, dofs) = copy.copy(self), self.tables
        twin.family = self.family.copy()
        twin.wisharts = self.wisharts._replace(
            betas=scaled(betas, factor), dofs=scaled(dofs, factor)
        )
        return twin

    def fitted(self, X: np.ndarray, weights: np.ndarray) -> Self:
        """A copy after an M-step under rows × components weights."""
        twin, densities = self.scaled(1), self.densities(X.dtype)
        twin.update(densities, densities.moments(X, weights))
        return twin

    def densities(self, dtype: Any) -> Densities:
        """Of the Gaussians alone, with no weights."""
        gaussians = self.family.gaussians
        ones = np.ones(gaussians.weights.shape)
        return Densities(ones, gaussians.means, gaussians.factors, dtype)

    def expected(self) -> tuple[Emissions, float, float]:
        """For an HMM: the emissions, what each step's log lacks, and the divergence."""
        gaussians, priors = self.family.gaussians, self.family.priors
        lacking = weigh_states(self.wisharts, self.family.n_features, gaussians.weights)
        divergence = wishart_divergence(self.wisharts, gaussians.means, gaussians.factors, priors)
        return self.family.emissions(), lacking, divergence

    def update(self, densities: Any, sums: Sums) -> None:
        add_rows(self.wisharts, sums)
        self.family.update(densities, sums)

    def n_parameters(self) -> int:
        return self.family.n_parameters()

    def unearned(self) -> float:
        """The part of the bound that is owed to Gaussians thinner than the data's rounding."""
        family, (betas, _), factors = self.family, self.tables, self.family.gaussians.factors
        steps = family.structure.pooled(family.columns.resolution)
        precisions = (factors**2).sum(axis=2) if factors.shape[1] > 1 else factors[:, 0] ** 2
        excess = np.log(np.maximum(precisions * steps**2 * THINNEST_VARIANCE, 1)).mean(axis=1) / 2
        return float(((betas.posterior - betas.prior) * excess).sum()) * family.n_features

    def normalizer(self) -> float:
        (betas, dofs, copies, _), factors = self.wisharts, self.family.gaussians.factors
        d = self.family.n_features
        return wishart_normalizer(betas.posterior, dofs.posterior, factors, copies, d)

    def prior_normalizer(self) -> float:
        (betas, dofs, copies, _), d = self.wisharts, self.family.n_features
        factors = check_covariances(self.prior.scales / dofs.prior.T[:, None], "scale_prior")
        return wishart_normalizer(betas.prior, dofs.prior, factors, copies, d)

    def hmm_loop(self, X: np.ndarray, chain: VariationalChain) -> CompiledLoop:
        arguments = (X := row_major(X, np.float64)), chain, self.wisharts
        loop = partial(iterate_variational_gaussians, *arguments, self.family.in_training(X))
        return self.family.factorizing(loop)

    def trained(self) -> list[Parameter]:
        """The arrays that are trained besides the `tables`."""
        return self.family.trained()

    def project(self, strictly: bool) -> bool:
        return self.family.project(strictly)


class SymbolPosterior:
    """A Dirichlet for each state's symbols. It has the methods of `GaussianPosterior`."""

    def __init__(self, family: Categorical, table: Pseudocounts) -> None:
        self.family, self.table = family, table

    @property
    def tables(self) -> tuple[Pseudocounts, ...]:
        return (self.table,)

    def scaled(self, factor: float) -> Self:
        return type(self)(self.family, scaled(self.table, factor))

    def fitted(self, X: np.ndarray, weights: np.ndarray) -> Self:
        twin, counts = self.scaled(1), np.empty_like(self.table.prior)
        tally(check_symbols(X, counts.shape[1]), weights, counts)
        # A symbol that a state has never seen is all but impossible, and EM could not change that.
        counts += 0.02 * np.outer(counts.sum(axis=1), counts.sum(axis=0) / counts.sum())
        count(twin.table, counts)
        return twin

    def expected(self) -> tuple[Emissions, float, float]:
        divergence = expect_probabilities(self.table, expected := np.empty(self.table.prior.shape))
        return CategoricalEmissions(expected), 0.0, divergence

    def update(self, emissions: Emissions, counts: np.ndarray) -> None:
        count(self.table, counts)

    def n_parameters(self) -> int:
        return self.table.prior.size - len(self.table.prior)

    def unearned(self) -> float:
        return 0.0

    def prior_normalizer(self) -> float:
        return dirichlet_normalizer(self.table.prior)

    def hmm_loop(self, X: np.ndarray, chain: VariationalChain) -> CompiledLoop:
        symbols = check_symbols(X, self.table.prior.shape[1])
        return partial(iterate_variational_symbols, symbols, chain, self.table)

    def trained(self) -> list[Parameter]:
        return []

    def project(self, strictly: bool) -> bool:
        return True
