"""Changes to the rows' memberships: split-and-merge (Ueda and others 2000), and random ones."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from fastkernels.compiled.em.splits import (
    BY_LOCATION,
    CUTS,
    ENTROPY,
    LOG_DETERMINANT,
    LOG_VARIANCES,
    MASS,
    N_FINDINGS,
    assess_groups,
)

_ALL_PAIRS_UP_TO = 4  # components
_MOST_WHITENED = 48  # features, unless the model has correlations
_ROOM_FOR_ERROR = 2  # in the estimates of gains


class Moves:
    """What might improve a fit: merging two components frees one, which splits another or them.

    Merges and splits are judged as if the components were Gaussians on `points`. A component that
    `is_flawed` is the first to go.
    """

    def __init__(
        self,
        points: np.ndarray,
        weights: np.ndarray,
        memberships: np.ndarray,
        is_flawed: np.ndarray,
        has_correlations: bool,
    ) -> None:
        count, self.memberships = memberships.shape[1], memberships
        whitens = has_correlations or points.shape[1] <= _MOST_WHITENED
        self._data, self._whitens = (points, weights, memberships), whitens
        self.groups = _all_groups(count) if count <= _ALL_PAIRS_UP_TO else self._near_groups()
        self._sides = np.zeros((len(CUTS), len(points)), bool)
        found = np.zeros((len(self.groups), N_FINDINGS))
        assess_groups(*self._data, self.groups, whitens, found, self._sides)

        self.gains, masses = found[:, : len(CUTS)], found[:, MASS] + 1e-9
        volumes = found[:, LOG_DETERMINANT if has_correlations else LOG_VARIANCES]
        self.gains[:, BY_LOCATION] += masses * (volumes - found[:, LOG_DETERMINANT]) / 4
        scores, pairs = masses * (np.log(masses) - volumes / 2), self.groups[count:]
        self.losses = scores[pairs].sum(axis=1) - scores[count:] + found[count:, ENTROPY]
        self.losses[is_flawed[pairs].any(axis=1)] = -masses.sum()

    def excuse(self, scores: np.ndarray) -> None:
        """Drop the gains that vanish on each component's own `Distribution.normal_scores`."""
        _, weights, memberships = self._data
        found = np.zeros((count := len(scores), N_FINDINGS))
        for k, own in enumerate(scores):
            own, alone = np.where(np.isfinite(own), own, 0), slice(k, k + 1)
            data = own, weights, memberships, self.groups[alone]
            assess_groups(*data, self._whitens, found[alone], self._sides)
        excused = (self.gains[:count] - found[:, : len(CUTS)]).clip(0)
        self.gains[:count] -= excused
        self.gains[count:] -= excused[self.groups[count:]].sum(axis=1)

    def _near_groups(self) -> np.ndarray:
        """Each component alone, with its nearest neighbour, and with the one it overlaps most."""
        points, weights, memberships = self._data
        count, weighted = memberships.shape[1], memberships.T * weights
        masses = weighted.sum(axis=1) + 1e-9
        centres = weighted @ points / masses[:, None]
        squares = (centres**2).sum(axis=1)
        distances = squares + squares[:, None] - 2 * centres @ centres.T
        costs, overlaps = distances / (1 / masses + 1 / masses[:, None]), weighted @ memberships
        np.fill_diagonal(costs, np.inf)
        np.fill_diagonal(overlaps, 0)
        numbers, nearest = np.arange(count), costs.argmin(axis=1)
        closest = np.where(overlaps.max(axis=1) > 0.01 * masses, overlaps.argmax(axis=1), nearest)
        pairs = np.sort([np.tile(numbers, 2), np.append(nearest, closest)], axis=0).T
        return np.vstack([np.column_stack([numbers, numbers]), np.unique(pairs, axis=0)])

    def cheapest_merges(self) -> np.ndarray:
        """For each component, the least that is lost by merging it."""
        cheapest = np.full(count := self.memberships.shape[1], np.inf)
        np.minimum.at(cheapest, self.groups[count:], self.losses[:, None])
        return cheapest

    def are_hopeless(self, noise: float) -> bool:
        """Whether every merge loses far more than any split could gain, `noise` included."""
        return bool(self.losses.min() > _ROOM_FOR_ERROR * self.gains.max() + 1.2 * noise)

    def ranked(self, noise: float) -> Iterator[np.ndarray]:
        """New memberships, the most promising first."""
        count = self.memberships.shape[1]
        pairs = self.groups[count:]
        # For each pair and cut: the gain from splitting each component, or last the pair itself.
        promise = np.empty((len(pairs), count + 1, len(CUTS)))
        promise[:, :count], promise[:, count] = self.gains[:count], self.gains[count:]
        promise[np.arange(len(pairs))[:, None], pairs] = -np.inf
        promise -= self.losses[:, None, None]
        if count > _ALL_PAIRS_UP_TO and len(sure := self._disjoint(promise.copy(), noise)) > 1:
            yield self._after(sure)
        while promise.max() > -np.inf:
            pair, target, cut = move = np.unravel_index(promise.argmax(), promise.shape)
            yield self._after([move])
            # A failure casts doubt on the moves that share its merge or its split.
            promise[pair] -= noise / 2
            if target < count:
                promise[:, target, cut] -= noise + self.gains[target, cut] / 2
            promise[pair, target, cut] = -np.inf

    def _disjoint(self, promise: np.ndarray, noise: float) -> list[tuple]:
        """Clear gains that involve different components, and so can be made at once."""
        count, moves = self.memberships.shape[1], []
        pairs = self.groups[count:]
        while promise.max() > noise:
            moves.append(move := np.unravel_index(promise.argmax(), promise.shape))
            used = [*pairs[move[0]], *[move[1]] * int(move[1] < count)]
            promise[np.isin(pairs, used).any(axis=1)] = promise[:, used] = -np.inf
        return moves

    def _after(self, moves: list[tuple]) -> np.ndarray:
        memberships, count = self.memberships.copy(), self.memberships.shape[1]
        for pair, target, cut in moves:
            kept, freed = self.groups[count + pair]
            group, split = (target, target) if target < count else (count + pair, kept)
            memberships[:, kept] += memberships[:, freed]
            memberships[:, freed] = memberships[:, split] * self._cut(group, cut)
            memberships[:, split] -= memberships[:, freed]
        return memberships

    def _cut(self, group: int, cut: int) -> np.ndarray:
        findings = np.zeros((1, N_FINDINGS))
        assess_groups(*self._data, self.groups[group, None], self._whitens, findings, self._sides)
        return self._sides[cut]

    def _neighbours(self, rng: np.random.Generator, most: float) -> np.ndarray:
        """The rows around a random one, in random units: up to this share of a component."""
        points, count = self._data[0], self.memberships.shape[1]
        offsets = points - points[rng.integers(len(points))]
        distances = offsets**2 @ rng.exponential(size=points.shape[1]) ** 2
        size = min(int(len(points) / count * most * rng.uniform(0.15, 1)) + 2, len(points) - 1)
        return distances.argpartition(size)[:size]

    def shaken(self, rng: np.random.Generator) -> np.ndarray:
        """Memberships of which a random share has been dealt out again."""
        (n, count), memberships = self.memberships.shape, self.memberships.copy()
        rows = np.flatnonzero(rng.random(n) < rng.uniform(0.1, 0.8) / max(count / 4, 1))
        memberships[rows] = memberships[rng.integers(n, size=len(rows))]
        return memberships

    def patched(self, rng: np.random.Generator) -> np.ndarray:
        """Memberships with some row's neighbours given to their second choice."""
        memberships = self.memberships.copy()
        members = self._neighbours(rng, 0.4)
        totals = memberships[members].sum(axis=0)
        totals[totals.argmax()] = 0
        memberships[members] = 0
        memberships[members, (totals + rng.random(len(totals))).argmax()] = 1
        return memberships

    def swapped(self, rng: np.random.Generator) -> np.ndarray:
        """Memberships after a cheap merge, with the freed component on some row's neighbours."""
        memberships, count = self.memberships, self.memberships.shape[1]
        cheapest = self.losses.argsort()[int(len(self.losses) * rng.random() ** 2)]
        (kept, freed), memberships = self.groups[count + cheapest], memberships.copy()
        memberships[:, kept] += memberships[:, freed]
        members = self._neighbours(rng, 1.0)
        memberships[:, freed] = memberships[members] = 0
        memberships[members, freed] = 1
        return memberships


@cache
def _all_groups(count: int) -> np.ndarray:
    pairs = [(i, j) for j in range(count) for i in range(j)]
    return np.array([(k, k) for k in range(count)] + pairs)
