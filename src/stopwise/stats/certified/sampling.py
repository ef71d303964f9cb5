"""Which design stands for which mean."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from stopwise.data.arrays import Floats, Indices
from stopwise.data.errors import check_choice
from stopwise.data.options import Over
from stopwise.data.pool import OVER
from stopwise.data.population import Population
from stopwise.stats.certified.designs import (
    Design,
    DrawRecord,
    Frame,
    Randomness,
    Steering,
    WithoutReplacement,
    WithReplacement,
    by_deviation,
    locate,
    pick,
)
from stopwise.stats.certified.parameters import PARAMETERS
from stopwise.stats.independent import hoeffding_radius

# The design for a population: each unit is used once, in random order.
#
# Nothing that is known of the units still to come may be used, since that would tie the draws
# together. Nor are the scores, so several means can follow their own orders over shared calls.


class _Unit(NamedTuple):
    number: int
    stake: float
    to_come: float
    """About how many units its stratum can still give, itself included."""


class FreshUnits(Design):
    """Draws units so that ``E[stake · (Z − μ)] = 0``, μ being the population's weighted mean.

    A light unit is skipped, or has a smaller stake, in proportion to its weight. A cluster's
    score comes from as many of its items as the run can afford. A small stratum is drawn less
    often than its share, with an importance weight, so that it lasts. All three are tuned to a
    run of `planned` calls, or of twice those made so far.
    """

    name = "fresh items"

    def __init__(
        self, frame: Frame, randomness: Randomness, population: Population, planned: float
    ) -> None:
        super().__init__(frame, randomness)
        self._population, self._planned = population, planned
        self._unit_weights = np.bincount(population.units, frame.weights)
        self.units = len(np.unique(population.units))
        self._by_unit = np.argsort(population.units, kind="stable")
        self._ends = np.cumsum(np.bincount(population.units))
        self._line: Iterator[tuple[int, DrawRecord]] | None = None
        self._next: tuple[int, DrawRecord] | None = None

    def propose(self) -> tuple[int, DrawRecord] | None:
        if self._next is None:
            self._line = self._line or self._line_up()
            self._next = next(self._line, None)
        return self._next

    def take(self, position: int, record: DrawRecord | None = None) -> None:
        ours = record is not None and record.stake is not None and self.propose()
        if not ours or ours[0] != position:  # Another method drew it; the rest are still fresh.
            self._line = None
        self._next = None
        super().take(position)

    def centred(self, record: DrawRecord, estimate: float) -> DrawRecord:
        centre = min(max(estimate, 0.0), 1.0)
        heaviest = record.bound_below + record.bound_above
        return record._replace(
            forecast=centre,
            expected=centre * (1 - record.hidden),
            bound_below=heaviest * centre,
            bound_above=heaviest * (1 - centre),
        )

    @property
    def _horizon(self) -> float:
        return max(self._planned - self._draws, self._draws, 1)

    def _line_up(self) -> Iterator[tuple[int, DrawRecord]]:
        units, strata = self._population
        shares = np.bincount(strata, self.frame.weights).astype(float)
        numbers, firsts = np.unique(units, return_index=True)
        keys = self._randomness.part(0).generator(0).random(len(self._unit_weights))
        order = np.argsort(keys[numbers])
        order = order[~np.isin(numbers[order], units[self._taken])]
        queues = [
            self._kept(numbers[order[strata[firsts[order]] == s]], staked=len(shares) == 1)
            for s in range(len(shares))
        ]
        heads = [next(queue, None) for queue in queues]
        for draw in count(self._draws):
            to_come = np.array([head.to_come if head else 0.0 for head in heads])
            hidden = float(shares[to_come == 0].sum())
            # A stratum that has run out counts like a failed call, while that costs little.
            if not to_come.any() or hidden > 0.5 / math.sqrt(draw + 1):
                return
            rates = np.minimum(shares, to_come / min(self._horizon, to_come.sum()))
            ratios = np.divide(shares * rates.sum(), rates, out=0 * rates, where=rates > 0)
            stratum = pick(np.cumsum(rates), self._randomness.generator(draw))
            unit, half = heads[stratum], float(ratios.max()) / 2
            assert unit is not None
            record = DrawRecord(
                0.5, (1 - hidden) / 2, float(ratios[stratum]), half, half,
                float(shares @ ratios) / 4, stake=unit.stake, hidden=hidden,
            )  # fmt: skip
            asked = self._within(unit.number, math.ceil(self._horizon / to_come.sum() - 1e-9))
            for at, (position, share) in enumerate(asked, 1):
                yield position, record._replace(share=share, closes=at == len(asked))
            heads[stratum] = next(queues[stratum], None)

    def _kept(self, order: Indices, *, staked: bool) -> Iterator[_Unit]:
        """Thin a stratum's units. Stakes cannot be added across strata, so only one has them."""
        weights = self._unit_weights[order]
        heaviest = typical = float(weights.max(initial=0))
        for place, (number, weight) in enumerate(zip(order.tolist(), weights, strict=True)):
            left = len(order) - place
            cutoff = min(heaviest, left * typical / self._horizon) if staked else heaviest
            if weight >= cutoff * (1 - 1e-12) or self._uniform(number, 0) < weight / cutoff:
                to_come = max(left * min(typical / cutoff, 1), 1)
                yield _Unit(number, float(max(weight, cutoff)) / heaviest, to_come)
            typical += float(weight - typical) / (place + 2)

    def _within(self, unit: int, calls: int) -> list[tuple[int, float]]:
        """Choose a unit's items, with shares that make their mean unbiased for the unit's."""
        members = self._by_unit[self._ends[unit - 1] if unit else 0 : self._ends[unit]]
        shares: Floats = self.frame.weights[members] / self._unit_weights[unit]
        if calls >= len(members):
            return list(zip(members.tolist(), shares.tolist(), strict=True))
        # Evenly spaced points fall on the items in proportion to their weights.
        cumulative, offset = np.cumsum(shares), self._uniform(unit, 1)
        hits = Counter(locate(cumulative, (offset + point) / calls) for point in range(calls))
        return [(int(members[at]), times / calls) for at, times in hits.items()]

    def _uniform(self, unit: int, purpose: int) -> float:
        return self._randomness.part(1 + purpose).generator(unit).random()


# Which design stands for which mean.


class Sampling(NamedTuple):
    """A design, the `alpha` that is left for its bets, and what widens their interval.

    `earlier` gives the sampling to resume with if a run's draws carry no stake: journal
    version 1 drew a weighted population in other ways.
    """

    design: Design
    alpha: float
    widening: float = 0.0
    earlier: "Callable[[DrawRecord], Sampling] | None" = None


def sampling_for(
    over: Over,
    frame: Frame,
    population: Population,
    alpha: float,
    randomness: Randomness,
    *,
    planned: float = PARAMETERS.calls_in_a_test,
    population_via_run: bool = False,
    steering: Steering = by_deviation,
) -> Sampling:
    """Choose the design.

    With `population_via_run`, a population is reached by widening the interval of one run.
    """
    check_choice("over", over, OVER)
    if over == "reruns":
        return Sampling(WithReplacement(frame, randomness, steering), alpha)
    if over == "run":
        return Sampling(WithoutReplacement(frame, randomness, steering), alpha)

    def through_the_run() -> Sampling:
        # The margin is not divided among several means, so a suite must not be sampled this way.
        radius = hoeffding_radius(population.influence(frame.weights), alpha / 2)
        return Sampling(WithoutReplacement(frame, randomness, steering), alpha / 2, radius)

    def earlier(first: DrawRecord) -> Sampling:
        if (first.forecast, first.importance_weight, first.variance) != (0.5, 1.0, 0.25):
            return through_the_run()
        classes = np.unique(np.round(frame.weights / frame.weights.max(), 12), return_inverse=True)
        by_weight = population._replace(strata=classes[1])
        return Sampling(FreshUnits(frame, randomness, by_weight, planned), alpha)

    if population_via_run:
        return through_the_run()
    return Sampling(FreshUnits(frame, randomness, population, planned), alpha, earlier=earlier)
