"""Rules that say how much each item is worth asking. Items are positions in the pool."""

import math
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from stopwise.analyses.topics import Topics
from stopwise.beliefs.irt import Floats
from stopwise.beliefs.prior import Belief, Prior
from stopwise.beliefs.quadrature import LinearScores
from stopwise.data.embedder import Embeddings
from stopwise.data.history import History

_REFIT_GROWTH = 1.04
_PUBLISHED_DEVIATIONS = 1.96
_FEWEST_PEERS = 5
_ALIKE = 0.8


class Rule(ABC):
    @abstractmethod
    def observe(self, position: int, score: float) -> None: ...

    @abstractmethod
    def worth(self, candidates: NDArray[np.bool_]) -> Floats:
        """Return a number, 0 or more, for every item. The highest candidate is asked next."""

    @abstractmethod
    def level(self) -> float:
        """Return the model's expected mean score, leaving later choices as they would be."""


class LikeliestFailure(Rule):
    """An item is worth the posterior chance that its score is under the threshold."""

    def __init__(self, prior: Prior, threshold: float) -> None:
        self._prior, self._threshold = prior, threshold
        self._positions: list[int] = []
        self._scores: list[float] = []
        self._refit()

    def observe(self, position: int, score: float) -> None:
        self._positions.append(position)
        self._scores.append(score)
        # Late scores move the belief little, so a long run refits after every few of them.
        if len(self._scores) >= int(_REFIT_GROWTH * self._fitted_to):
            self._refit()

    def worth(self, candidates: NDArray[np.bool_]) -> Floats:
        if self._chance is None:
            self._chance = self._belief().chance_below(self._threshold)
        return self._chance

    def level(self) -> float:
        return float(self._belief().mean.mean())

    def _refit(self) -> None:
        self._fitted_to = len(self._scores)
        self._fit: Belief | None = None
        self._chance: Floats | None = None

    def _belief(self) -> Belief:
        if self._fit is None:
            first = slice(self._fitted_to)
            self._fit = self._prior.condition(self._positions[first], self._scores[first])
        return self._fit


class SuperlevelSet(Rule):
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
            self._mean() - _PUBLISHED_DEVIATIONS * np.sqrt(self._variance) <= self._threshold
        )
        worth = plausible * self._variance
        return np.asarray(worth if worth[candidates].any() else self._variance)

    def level(self) -> float:
        return float(self._mean().mean())

    def _mean(self) -> Floats:
        return self._process.mean + self._process.loadings @ self._process.shift


class Peers:
    """Which past models are comparable to one of a given level, and what they solve."""

    def __init__(self, history: History, threshold: float) -> None:
        self._scores, self._threshold = history.scores, threshold
        self._latest: tuple[tuple[int, ...], Floats] | None = None

    def nearest(self, level: float) -> tuple[int, ...]:
        """Return the third of the models, five at least, whose level is nearest to `level`."""
        count = max(_FEWEST_PEERS, math.ceil(len(self._levels) / 3))
        order = np.argsort(np.abs(self._levels - level), kind="stable")
        return tuple(sorted(order[:count].tolist()))

    def solved(self, level: float) -> Floats:
        """Return the share of those models that pass each item; NaN if none has seen it."""
        peers = self.nearest(level)
        if self._latest is None or self._latest[0] != peers:
            scores = self._scores[list(peers)]
            with np.errstate(invalid="ignore"):
                share = np.sum(scores >= self._threshold, axis=0) / np.sum(~np.isnan(scores), 0)
            self._latest = peers, share
        return self._latest[1]

    @cached_property
    def _levels(self) -> Floats:
        # Measuring each score against its item's mean lets models that saw different items compare.
        scores = self._scores[:, ~np.isnan(self._scores).all(axis=0)]
        item_means = np.nanmean(scores, axis=0)
        return np.asarray(item_means.mean() + np.nanmean(scores - item_means, axis=1))


class Novelty:
    """Discounts items whose topic already has failures, and near-copies of those found."""

    def __init__(self, topics: Topics, vectors: Embeddings | None) -> None:
        self._labels = topics.labels
        self._counts = np.zeros(len(topics))
        self._nearest = np.zeros(len(topics.labels))
        self._vectors = vectors

    def found(self, position: int) -> None:
        self._counts[self._labels[position]] += 1
        if self._vectors is not None:
            self._nearest = np.maximum(self._nearest, self._vectors @ self._vectors[position])

    def of_items(self, awaited: list[int]) -> Floats:
        """Return each item's discount. An `awaited` item counts as a failure in its topic."""
        counts = self._counts + np.bincount(self._labels[awaited], minlength=len(self._counts))
        unlike = np.clip((1 - self._nearest) / (1 - _ALIKE), 0.01, 1)
        return np.asarray(unlike / (1 + counts[self._labels]))
