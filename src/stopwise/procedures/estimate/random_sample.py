"""Estimation without history: a random sample with a one-look interval."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from stopwise.beliefs.irt import Floats
from stopwise.beliefs.quadrature import Positions
from stopwise.bounds.one_look import OneLookInterval, hoeffding_margin
from stopwise.data.pool import Over
from stopwise.procedures.estimate.estimator import Interval


class RandomSample:
    """Draws items in proportion to weight; with replacement only for the mean over reruns."""

    def __init__(
        self,
        weights: Floats,
        known: Mapping[int, float | None],
        *,
        budget: int,
        over: Over,
        confidence: float,
    ) -> None:
        self._weights, self._over, self._confidence = weights, over, confidence
        self._known = np.full(len(weights), np.nan)
        self._known[list(known)] = np.array(list(known.values()), dtype=float)
        self._replacing = over == "reruns" and not known
        self._open = np.ones(len(weights), dtype=bool)
        self._open[list(known)] = False
        self._unknown_weight = weights * self._open
        self._size = budget if self._replacing else min(budget, int(self._open.sum()))
        self._outcomes: list[tuple[int, float]] = []
        self._overall = self._mean_of(np.arange(len(weights)), self._size)

    def choose(self, rng: np.random.Generator) -> int | None:
        return (
            int(draw_by_weight(self._weights * self._open, 1, rng)[0]) if self._open.any() else None
        )

    def drawn(self, position: int) -> None:
        self._open[position] = self._replacing

    def observe(self, position: int, score: float | None) -> None:
        self._outcomes.append((position, math.nan if score is None else score))
        self._overall.add(*self._outcomes[-1])

    def running(self) -> Interval:
        return self._overall.interval()

    def conclude(self, groups: Sequence[Positions]) -> tuple[Interval, list[Interval]]:
        return self.running(), [self._group_interval(group) for group in groups]

    def _group_interval(self, group: Positions) -> Interval:
        within = {position: at for at, position in enumerate(group.tolist())}
        outcomes = [(within[at], score) for at, score in self._outcomes if at in within]
        size = len(outcomes)
        if not self._replacing and not _are_equal(self._weights[group]):
            # How often the group came up then depends on which of its items did, so the bets
            # may use only the number expected beforehand.
            share = self._unknown_weight[group].sum() / max(self._unknown_weight.sum(), 1e-300)
            size = round(self._size * share)
        mean = self._mean_of(group, size)
        for position, score in outcomes:
            mean.add(position, score)
        return mean.interval()

    def _mean_of(self, group: Positions, size: int) -> "_SampleMean":
        weights = self._weights[group] / self._weights[group].sum()
        known = self._known[group]
        independent = self._replacing or (
            self._over == "population" and _are_equal(weights) and np.isnan(self._known).all()
        )
        if independent or self._over == "run":
            return _SampleMean(weights, known, size, self._confidence, independent=independent)
        # Half the error goes to the mean of one run, and half to that run's own luck.
        level = (1 + self._confidence) / 2
        return _SampleMean(weights, known, size, level, margin=hoeffding_margin(weights, level))


class _SampleMean:
    """One weighted mean, from known scores (NaN where unknown) and a sample of the rest."""

    def __init__(
        self,
        weights: Floats,
        known: Floats,
        size: int,
        confidence: float,
        *,
        independent: bool = False,
        margin: float = 0.0,
    ) -> None:
        self._weights, self._known = weights, known
        self._independent, self._margin = independent, margin
        unknown = np.isnan(known)
        self._unknown = float(weights[unknown].sum())
        self._settled = float(np.nansum(weights * known))
        self._bounds = OneLookInterval(
            size, confidence, pool_size=math.inf if independent else int(unknown.sum())
        )
        self._sampled: list[int] = []
        self._scores: list[float] = []

    def add(self, position: int, score: float) -> None:
        if math.isnan(score):
            self._bounds.skip()
            return
        self._bounds.add(score, 0 if self._independent else self._weights[position] / self._unknown)
        self._sampled.append(position)
        self._scores.append(score)

    def interval(self) -> Interval:
        low = self._settled + self._unknown * self._bounds.low
        high = self._settled + self._unknown * self._bounds.high
        estimate = self._estimate()
        if not math.isnan(estimate):
            low, high = min(low, estimate), max(high, estimate)
        if not self._independent and len(self._sampled) == np.isnan(self._known).sum():
            low = high = estimate
        return Interval(estimate, max(low - self._margin, 0.0), min(high + self._margin, 1.0))

    def _estimate(self) -> float:
        if self._independent:
            return float(np.mean(self._scores)) if self._scores else math.nan
        scores = self._known.copy()
        scores[self._sampled] = self._scores
        unseen = np.isnan(scores)
        if unseen.all():
            return math.nan
        if unseen.any():
            scores[unseen] = self._mean_of_rest(float(self._weights[unseen].sum()))
        return float(np.average(scores, weights=self._weights))

    def _mean_of_rest(self, rest: float) -> float:
        if not self._sampled:
            return self._settled / (1 - self._unknown)
        # An item of weight w is in the sample with chance about π = 1 - exp(-w t), where
        # t sums 1 / (weight left) over the draws. It stands for unseen weight w (1 - π) / π.
        weights = self._weights[self._sampled]
        exposure = weights * np.sum(1 / (rest + np.cumsum(weights[::-1])))
        stands_for = weights / np.expm1(np.minimum(exposure, 100))
        return float(np.average(self._scores, weights=stands_for))


def draw_by_weight(weights: Floats, count: int, rng: np.random.Generator) -> Positions:
    """Draw positions independently, in proportion to their weights."""
    ends = weights.cumsum()
    return ends.searchsorted(ends[-1] * (1 - rng.random(count)))


def _are_equal(weights: Floats) -> bool:
    return bool(np.ptp(weights) <= 1e-12 * weights.max())
