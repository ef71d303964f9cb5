"""Rules that say how much each item is worth asking. Items are positions in the pool."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from stopwise.data.arrays import Floats, Indices
from stopwise.data.embedder import Rows
from stopwise.data.history import History
from stopwise.methods.topics import Topics
from stopwise.stats.beliefs.prior import Belief, Prior
from stopwise.stats.beliefs.quadrature import LinearScores

# The constants of `discover`. They decide which items are asked, never what is reported.


@dataclass(frozen=True)
class DiscoverParameters:
    refit_growth: float = 1.04
    """The belief is fitted again when the scores have grown by this factor."""
    published_deviations: float = 1.96
    """How far under its mean ProEval's rule takes a score to be plausible."""
    fewest_peers: int = 5
    level_points: tuple[float, ...] = (-2.0, -1.0, 0.0, 1.0, 2.0)
    """Where the model's uncertain level is tried, in deviations from its mean."""
    alike: float = 0.8
    """The cosine with a found failure from which an item is discounted as a near-copy."""


PARAMETERS = DiscoverParameters()


# Rules that say how much each item is worth asking. Items are positions in the pool.


class SelectionRule(ABC):
    @abstractmethod
    def observe(self, position: int, score: float) -> None: ...

    @abstractmethod
    def worth(self, candidates: NDArray[np.bool_]) -> Floats:
        """Return a number, 0 or more, for every item. The highest candidate is asked next."""

    @abstractmethod
    def level(self) -> tuple[float, float]:
        """Return the mean and variance of the model's overall score."""


class LikeliestFailure(SelectionRule):
    """An item is worth the posterior chance that its score is under the threshold."""

    def __init__(self, prior: Prior, threshold: float) -> None:
        self.prior, self._threshold = prior, threshold
        self._positions: list[int] = []
        self._scores: list[float] = []
        self._fitted_to = 0
        self._fit: Belief | None = None
        self._chances: Floats | None = None

    def add_item(self, offset: float, features: Floats) -> int:
        """Extend the prior by one item, and return its position."""
        prior = self.prior
        self.prior = replace(
            prior,
            offset=np.append(prior.offset, offset),
            features=np.vstack([prior.features, features]),
        )
        self._refit()
        return len(prior.offset)

    def observe(self, position: int, score: float) -> None:
        self._positions.append(position)
        self._scores.append(score)
        # Late scores move the belief little, so a long run refits after every few of them.
        if len(self._scores) >= int(PARAMETERS.refit_growth * self._fitted_to):
            self._refit()

    def chances(self) -> Floats:
        if self._chances is None:
            self._chances = self._belief().chance_below(self._threshold)
        return self._chances

    def worth(self, candidates: NDArray[np.bool_]) -> Floats:
        return self.chances()

    def level(self) -> tuple[float, float]:
        return _overall(self._belief().linearised())

    def _refit(self) -> None:
        # The fit is put off until it is needed, but its data are fixed now, so that looking at
        # a result in mid-run changes no later choice.
        self._fitted_to = len(self._scores)
        self._fit = self._chances = None

    def _belief(self) -> Belief:
        if self._fit is None:
            first = slice(self._fitted_to)
            self._fit = self.prior.condition(self._positions[first], self._scores[first])
        return self._fit


class SuperlevelSet(SelectionRule):
    """ProEval's rule: the most uncertain of the items that could plausibly fail."""

    def __init__(self, process: LinearScores, threshold: float) -> None:
        self._process, self._threshold = process, threshold
        self._variance = np.einsum("ik,ik->i", process.loadings, process.loadings)

    def observe(self, position: int, score: float) -> None:
        process = self._process
        shared = process.loadings @ (process.covariance @ process.loadings[position])
        learnt = shared**2 / (shared[position] + process.noise[position])
        self._variance = np.maximum(self._variance - learnt, 0)
        self._process = process.condition(position, score)

    def worth(self, candidates: NDArray[np.bool_]) -> Floats:
        plausible = (
            self._mean() - PARAMETERS.published_deviations * np.sqrt(self._variance)
            <= self._threshold
        )
        worth = plausible * self._variance
        return np.asarray(worth if worth[candidates].any() else self._variance)

    def level(self) -> tuple[float, float]:
        return _overall(self._process)

    def _mean(self) -> Floats:
        return self._process.mean + self._process.loadings @ self._process.shift


def _overall(process: LinearScores) -> tuple[float, float]:
    return process.total(np.full(len(process.mean), 1 / len(process.mean)))


class Peers:
    """Which past models are comparable to one of a given level, and what they solve."""

    def __init__(self, history: History, threshold: float) -> None:
        self._scores, self._threshold = history.scores, threshold
        self._solved: dict[tuple[int, ...], Floats] = {}

    def nearest(self, level: float) -> tuple[int, ...]:
        """Return the third of the models, five at least, whose level is nearest to `level`."""
        count = max(PARAMETERS.fewest_peers, math.ceil(len(self._levels) / 3))
        order = np.argsort(np.abs(self._levels - level), kind="stable")
        return tuple(sorted(order[:count].tolist()))

    def solved(self, level: float) -> Floats:
        """Return the share of those models that pass each item; NaN if none has seen it."""
        peers = self.nearest(level)
        if peers not in self._solved:
            scores = self._scores[list(peers)]
            passed, seen = np.sum(scores >= self._threshold, 0), np.sum(~np.isnan(scores), 0)
            self._solved[peers] = np.where(seen > 0, passed / np.maximum(seen, 1), np.nan)
        return self._solved[peers]

    def chance_of_surprise(self, level: float, variance: float, share: float) -> Floats:
        """Return how surely each item is solved by `share` of the model's true peers.

        The level is uncertain, and an item that only its likeliest peers solve would often stop
        being a surprise once more is known.
        """
        holds = [
            self.solved(level + z * math.sqrt(variance)) >= share for z in PARAMETERS.level_points
        ]
        return np.asarray(np.mean(holds, axis=0) * (self.solved(level) >= share))

    @cached_property
    def _levels(self) -> Floats:
        # Measuring each score against its item's mean lets models that saw different items compare.
        scores = self._scores[:, ~np.isnan(self._scores).all(axis=0)]
        item_means = np.nanmean(scores, axis=0)
        return np.asarray(item_means.mean() + np.nanmean(scores - item_means, axis=1))


class Novelty:
    """Discounts items whose topic already has failures, and near-copies of those found."""

    def __init__(self, topics: Topics, vectors: Rows | None) -> None:
        self._labels = topics.labels
        self._counts = np.zeros(len(topics))
        self._nearest = np.zeros(len(topics.labels))
        self._cosines = None if vectors is None else _CentredCosines(vectors)

    def found(self, position: int) -> None:
        self._counts[self._labels[position]] += 1
        if self._cosines is not None:
            self._nearest = np.maximum(self._nearest, self._cosines.to(position))

    def of_items(self, awaited: list[int]) -> Floats:
        """Return each item's discount. An `awaited` item counts as a failure in its topic."""
        counts = self._counts + np.bincount(self._labels[awaited], minlength=len(self._counts))
        unlike = np.clip((1 - self._nearest) / (1 - PARAMETERS.alike), 0.01, 1)
        # Dividing by 1 + count is greedy for the sum of the topics' log counts.
        return np.asarray(unlike / (1 + counts[self._labels]))


class _CentredCosines:
    """Cosines of vectors less their mean, which holds the instructions that all questions share."""

    def __init__(self, vectors: Rows) -> None:
        self._vectors, self._centre = vectors, vectors.take(vectors.sample).mean(axis=0)
        lengths = vectors.mapped(lambda rows: np.linalg.norm(rows - self._centre, axis=1))
        # What is left of a row that equals the mean is rounding error, not a direction.
        self._lengths = np.where(lengths > 1e-4, lengths, np.inf)

    def to(self, position: int) -> Floats:
        unit = (self._vectors.take([position])[0] - self._centre) / self._lengths[position]
        return np.asarray((self._vectors @ unit - self._centre @ unit) / self._lengths)


def best_of(worth: Floats, candidates: NDArray[np.bool_], tie_breaker: Indices) -> int:
    """Return the candidate of most worth. Rounding error does not settle ties."""
    best = np.flatnonzero(candidates & (worth >= worth[candidates].max() * (1 - 1e-9)))
    return int(best[tie_breaker[best].argmin()])
