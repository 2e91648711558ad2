"""Gaussians as summaries of rows that are gone: what merging them gives, and what it loses."""

from typing import Any, NamedTuple

import numpy as np

from fastkernels.engine.blas import small_algebra
from fastkernels.gaussians.parameters import Floor, Gaussians

_NO_MASS = 1e-300
_APART = 0.6  # deviations, from a set's mean to that of each half
_NEIGHBOURS = 4  # of each Gaussian, that it may be merged with


class Moments(NamedTuple):
    """The mass, mean and covariance of each of some sets of rows."""

    masses: np.ndarray
    means: np.ndarray
    covariances: np.ndarray  # sets × (d, or 1 for the diagonal) × d

    @classmethod
    def of(cls, gaussians: Gaussians, masses: np.ndarray) -> "Moments":
        (n, d), stack = gaussians.means.shape, gaussians.covariances
        stack = np.broadcast_to(stack.repeat(n // len(stack), axis=0), (n, stack.shape[1], d))
        return cls(masses.ravel() + _NO_MASS, gaussians.means, stack)

    def as_gaussians(self, like: Gaussians, floor: Floor) -> Gaussians:
        """The likeliest of that structure for these rows."""
        gaussians, (n, p, q) = like.copy(), like.covariances.shape
        masses = self.masses.reshape(n, -1)
        shares = masses / masses.sum(axis=1, keepdims=True)
        stack = np.einsum("vk,vkij->vij", shares, self.covariances.reshape(*masses.shape, p, -1))
        gaussians.means[:] = self.means
        gaussians.set_covariances(stack if q > 1 else stack.mean(2, keepdims=True), floor, masses)
        return gaussians

    def pooled(self) -> np.ndarray:
        """The covariance within the sets."""
        return np.einsum("k,kij->ij", self.masses / self.masses.sum(), self.covariances)

    def take(self, which: Any) -> "Moments":
        return Moments(*(array[which] for array in self))

    def joined(self, other: "Moments") -> "Moments":
        return Moments(*map(np.concatenate, zip(self, other, strict=True)))

    def merged(self, other: "Moments") -> "Moments":
        """Each set with its counterpart."""
        masses, offsets = self.masses + other.masses, other.means - self.means
        share = (other.masses / masses)[:, None, None]
        within = (1 - share) * self.covariances + share * other.covariances
        between = share * (1 - share) * self._squares(offsets)
        return Moments(masses, self.means + share[:, 0] * offsets, within + between)

    def merging_losses(self, other: "Moments", with_overlap: bool = True) -> np.ndarray:
        """A bound on the log-likelihood that is lost if one Gaussian stands for each pair.

        It is that of Runnalls (2007), less what the pair's overlap is sure to give back by the
        Bhattacharyya bound on a mixture's entropy (Kolchinsky and Tracey 2017).
        """
        both = self.merged(other)
        ours, theirs = self.log_determinants(), other.log_determinants()
        volumes = both.log_determinants()
        losses = (self.masses * (volumes - ours) + other.masses * (volumes - theirs)) / 2
        if not with_overlap:
            return losses
        middle = self._replace(covariances=(self.covariances + other.covariances) / 2)
        separation = middle._traces(self._squares(other.means - self.means)) / 8
        overlap = np.exp((ours + theirs) / 4 - middle.log_determinants() / 2 - separation)
        for one, rest in ((self.masses, other.masses), (other.masses, self.masses)):
            losses += one * (np.log(one + overlap * rest) - np.log(both.masses))
        return losses

    def loss_under(self, other: "Moments") -> float:
        """The log-likelihood that these rows lose if their mixture is replaced by another."""
        squares = self.covariances + self._squares(other.means - self.means)
        volumes = other.log_determinants() - self.log_determinants()
        odds = np.log(self.masses / self.masses.sum()) - np.log(other.masses / other.masses.sum())
        return self.masses @ (odds + (other._traces(squares) - self.means.shape[1] + volumes) / 2)

    def near_pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The two members of each pair that may be cheap to merge, and its loss."""
        n, points = len(self.masses), self.means - self.means.mean(axis=0)
        points /= np.sqrt(np.average(self.variances(), axis=0, weights=self.masses))
        squares, count = (points**2).sum(axis=1), min(_NEIGHBOURS, n - 1)
        with small_algebra(50):
            distances = squares + squares[:, None] - 2 * points @ points.T
        np.fill_diagonal(distances, np.inf)
        nearest = distances.argpartition(count - 1, axis=1)[:, :count]
        pairs = np.sort([np.arange(n).repeat(count), nearest.ravel()], axis=0)
        first, second = np.divmod(np.unique(pairs[0] * n + pairs[1]), n)
        return first, second, self.take(first).merging_losses(self.take(second))

    def reduced(self, count: int) -> tuple["Moments", np.ndarray]:
        """So many, by the cheapest merges, and which of them each of these has gone into."""
        sets, owners = Moments(*map(np.array, self)), np.arange(len(self.masses))
        while (excess := len(sets.masses) - count) > 0:
            kept, gone = disjoint_pairs(*sets.near_pairs(), most=(excess + 2) // 3)
            sets._put(kept, sets.take(kept).merged(sets.take(gone)))
            places, stays = np.arange(len(sets.masses)), np.ones(len(sets.masses), bool)
            places[gone], stays[gone] = kept, False
            sets, owners = sets.take(stays), (stays.cumsum() - 1)[places[owners]]
        return sets, owners

    def gathered(self, owners: np.ndarray, empty: "Moments") -> tuple["Moments", float]:
        """Merged by owner, and the loss. An owner of none is as in `empty`, with no mass."""
        sets, loss = Moments(np.full(len(empty.masses), _NO_MASS), *map(np.array, empty[1:])), 0.0
        waiting = np.arange(len(owners))
        while len(waiting):
            places, firsts = np.unique(owners[waiting], return_index=True)
            there, joining = sets.take(places), self.take(waiting[firsts])
            loss += there.merging_losses(joining).sum()
            sets._put(places, there.merged(joining))
            waiting = np.delete(waiting, firsts)
        return sets, loss

    def halves(self, units: np.ndarray) -> tuple["Moments", "Moments"]:
        """Two sets that merge into each of these, apart in its widest column in those variances."""
        sets, columns = np.arange(len(self.masses)), (self.variances() / units).argmax(axis=1)
        if self.covariances.shape[1] > 1:
            across = self.covariances[sets, columns]
        else:
            across = self.variances() * np.eye(len(units))[columns]
        offsets = _APART * across / np.sqrt(across[sets, columns, None])
        half = Moments(self.masses / 2, self.means, self.covariances - self._squares(offsets))
        return half._replace(means=self.means - offsets), half._replace(means=self.means + offsets)

    def recycled(self, kept: np.ndarray, freed: np.ndarray) -> "Moments":
        """After these merges, with each freed place given half of one of the heaviest."""
        sets = Moments(*map(np.array, self))
        sets._put(kept, sets.take(kept).merged(sets.take(freed)))
        sets.masses[freed] = 0
        heaviest = (-sets.masses).argsort(kind="stable")[: len(freed)]
        halves = sets.take(heaviest).halves(self.masses @ self.variances())
        sets._put(heaviest, halves[0])
        sets._put(freed, halves[1])
        return sets

    def variances(self) -> np.ndarray:
        stack = self.covariances
        return stack[:, 0] if stack.shape[1] == 1 else stack.diagonal(axis1=1, axis2=2)

    def _put(self, places: np.ndarray, values: "Moments") -> None:
        for ours, theirs in zip(self, values, strict=True):
            ours[places] = theirs

    def _squares(self, offsets: np.ndarray) -> np.ndarray:
        across = offsets[:, None]
        return across * (offsets[..., None] if self.covariances.shape[1] > 1 else across)

    def log_determinants(self) -> np.ndarray:
        if self.covariances.shape[1] == 1:
            return np.log(self.covariances[:, 0]).sum(axis=1)
        with small_algebra(self.means.shape[1]):
            return np.linalg.slogdet(self.covariances)[1]

    def _traces(self, squares: np.ndarray) -> np.ndarray:
        """Of Σ⁻¹ × each of these."""
        if self.covariances.shape[1] == 1:
            return (squares / self.covariances)[:, 0].sum(axis=1)
        with small_algebra(self.means.shape[1]):
            return np.linalg.solve(self.covariances, squares).trace(axis1=1, axis2=2)


def disjoint_pairs(
    first: np.ndarray, second: np.ndarray, losses: np.ndarray, most: int
) -> np.ndarray:
    """The members of those of the `most` cheapest pairs that share none with a cheaper one."""
    order, used, chosen = losses.argsort(kind="stable")[:most], set[int](), []
    for pair in zip(first[order].tolist(), second[order].tolist(), strict=True):
        if used.isdisjoint(pair):
            used.update(pair)
            chosen.append(pair)
    return np.array(chosen, np.int64).reshape(-1, 2).T
