"""Estimation for a population of clusters: a two-stage sample with a one-look interval."""

import math
from collections.abc import Sequence

import numpy as np

from stopwise.data.arrays import Floats, Indices
from stopwise.methods.estimate.estimator import Interval
from stopwise.stats.independent import sample_lower_end


class ClusterSample:
    """Visits clusters in random order, and spreads the budget over as many as it can.

    Within a cluster of n items, k are drawn evenly, and each stands for n / k times its weight.
    Since k rests only on earlier clusters and on n, each cluster's weighted sum of
    ``score − μ`` has expectation 0 given the past, μ being the population's weighted mean.
    """

    def __init__(self, weights: Floats, clusters: Indices, *, budget: int, confidence: float):
        self._weights, self._clusters = weights, clusters
        self._budget, self._alpha = budget, 1 - confidence
        self._sizes = np.bincount(clusters)
        self._open = np.ones(len(weights), dtype=bool)
        self._scores = np.full(len(weights), np.nan)
        self._visited: list[int] = []
        self._still_to_ask = 0

    def choose(self, rng: np.random.Generator) -> int | None:
        if self._still_to_ask:
            cluster = self._visited[-1]
        elif len(left := np.setdiff1d(np.arange(len(self._sizes)), self._visited)):
            cluster = rng.choice(left)
        else:
            return None
        return int(rng.choice(np.flatnonzero(self._open & (self._clusters == cluster))))

    def drawn(self, position: int) -> None:
        if not self._still_to_ask:
            cluster = int(self._clusters[position])
            calls = self._budget - np.count_nonzero(~self._open)
            share = math.ceil(calls / (len(self._sizes) - len(self._visited)))
            size = int(self._sizes[cluster])
            self._still_to_ask = size if self._budget >= len(self._open) else min(share, size)
            self._visited.append(cluster)
        self._still_to_ask -= 1
        self._open[position] = False

    def observe(self, position: int, score: float | None) -> None:
        self._scores[position] = math.nan if score is None else score

    def running(self) -> Interval:
        """Say nothing yet: the interval allows for one look, at the end."""
        return Interval(math.nan, 0.0, 1.0)

    def conclude(self, groups: Sequence[Indices]) -> tuple[Interval, list[Interval]]:
        seen = ~np.isnan(self._scores)
        counts = np.bincount(self._clusters, seen)
        expanded = seen * self._weights * (self._sizes / np.maximum(counts, 1))[self._clusters]
        return self._mean(slice(None), expanded), [self._mean(at, expanded[at]) for at in groups]

    def _mean(self, at: Indices | slice, expanded: Floats) -> Interval:
        weights, totals = (
            np.bincount(self._clusters[at], values, len(self._sizes))[self._visited].astype(float)
            for values in (expanded, expanded * np.nan_to_num(self._scores[at]))
        )
        if not weights.any():
            return Interval(math.nan, 0.0, 1.0)
        estimate = float(totals.sum() / weights.sum())
        means = np.divide(totals, weights, out=np.zeros_like(totals), where=weights > 0)
        stakes = np.minimum(weights / self._heaviest(at), 1)  # A partly scored one can weigh more.
        planned = max(min(self._budget, len(self._sizes)), len(stakes))
        low, from_the_top = (
            sample_lower_end(end, stakes, planned, self._alpha / 2) for end in (means, 1 - means)
        )
        return Interval(estimate, min(low, estimate), max(1 - from_the_top, estimate))

    def _heaviest(self, at: Indices | slice) -> float:
        """Bound the weight that the items drawn from any one cluster can stand for."""
        if self._budget >= len(self._weights):
            return float(np.bincount(self._clusters[at], self._weights[at]).max())
        return float((self._weights * self._sizes[self._clusters])[at].max())
