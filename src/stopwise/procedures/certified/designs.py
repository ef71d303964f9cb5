"""Ways to draw items so that each score gives an unbiased signal of the mean.

With p an item's forecast, w its weight and q the chance that it had of being drawn, the signal is

    Z = settled + expected + (w / q) · (score − p),

where `settled` sums w·score over the items that cannot be drawn again, and `expected` sums w·p
over those that can. Given the past, Z has the true mean as its expectation for any forecast.
"""

from abc import ABC, abstractmethod
from collections import deque
from typing import NamedTuple, TypedDict

import numpy as np

from stopwise.beliefs.forecast import Forecast
from stopwise.data.arrays import Floats, Indices

_SMALLEST_STRATUM = 20


class Odds(TypedDict):
    """The numbers that a draw was made with. They alone turn its score into a signal."""

    forecast: float
    expected: float
    boost: float
    """w / q."""
    drop: float
    rise: float
    """How far under and over ``settled + expected`` any item that could be drawn might put Z."""
    variance: float
    """Of Z, if the forecast is right."""


class Frame(NamedTuple):
    """Each item's weight, and the least and most that it can score."""

    weights: Floats
    floors: Floats
    ceilings: Floats


class Design(ABC):
    """Proposes draws. Nothing counts as drawn until `take`."""

    replaces = False
    """Whether a drawn item may be drawn again."""
    settles = False
    """Whether a drawn item's score counts exactly."""

    def __init__(self, frame: Frame, rng: np.random.Generator) -> None:
        self._frame, self._rng = frame, rng
        self._taken = np.zeros(len(frame.weights), dtype=bool)
        self.left = len(self._taken)

    @abstractmethod
    def propose(self) -> tuple[int, Odds] | None:
        """Return the next item and its odds, or None when there is none."""

    def take(self, position: int) -> None:
        if not self.replaces:
            self._taken[position] = True
            self.left -= 1


class Guided(Design):
    """A design that a forecast steers. It must be aimed before its first draw."""

    def aim(self, forecast: Forecast, preference: Floats, evenness: float) -> None:
        """Draw from now on by weight (a share `evenness`) and by weight times `preference`."""
        weights, floors, ceilings = self._frame
        self._forecast = np.clip(forecast.mean, floors, ceilings)
        preference = preference + 1e-9
        typical = np.average(preference, weights=np.where(self._taken, 1e-300, weights))
        self._rates = weights * (evenness + (1 - evenness) * preference / typical)
        self._leverage = weights / self._rates
        self._drop = float(
            (self._leverage * (self._forecast - floors))[~self._taken].max(initial=0)
        )
        self._rise = float(
            (self._leverage * (ceilings - self._forecast))[~self._taken].max(initial=0)
        )
        noise = weights * self._leverage * forecast.variance
        self._terms = np.column_stack([self._rates, weights * self._forecast, noise])

    def _odds(self, position: int, sums: Floats) -> Odds:
        """Work out a draw's odds from `_terms` summed over the items that could be drawn."""
        rate, expected, noise = sums.tolist()
        return Odds(
            forecast=float(self._forecast[position]),
            expected=expected,
            boost=rate * float(self._leverage[position]),
            drop=rate * self._drop,
            rise=rate * self._rise,
            variance=rate * noise,
        )


class WithoutReplacement(Guided):
    """For the mean of one full run."""

    settles = True

    def __init__(self, frame: Frame, rng: np.random.Generator) -> None:
        super().__init__(frame, rng)
        self._queue: list[int] = []

    def aim(self, forecast: Forecast, preference: Floats, evenness: float) -> None:
        super().aim(forecast, preference, evenness)
        self._line_up()

    def propose(self) -> tuple[int, Odds] | None:
        if not self.left:
            return None
        if not self._queue:
            self._line_up()
        return self._queue[-1], self._odds(self._queue[-1], self._sums[self.left - 1])

    def take(self, position: int) -> None:
        super().take(position)
        if self._queue and self._queue[-1] == position:
            self._queue.pop()
        else:  # It came from a journal or an earlier run, so the line-up is out of date.
            self._queue = []

    def _line_up(self) -> None:
        # Exponential clocks ring in the order of successive draws in proportion to their rates.
        positions = np.flatnonzero(~self._taken)
        clocks = self._rng.exponential(size=len(positions)) / self._rates[positions]
        last_first = positions[np.argsort(-clocks)]
        self._queue = last_first.tolist()
        self._sums = np.cumsum(self._terms[last_first], axis=0)


class WithReplacement(Guided):
    """For the mean over reruns: a repeated item is a fresh call, and no score counts exactly."""

    replaces = True

    def aim(self, forecast: Forecast, preference: Floats, evenness: float) -> None:
        super().aim(forecast, preference, evenness)
        self._cumulative = np.cumsum(self._rates)
        self._sums = self._terms.sum(axis=0)

    def propose(self) -> tuple[int, Odds]:
        position = _pick(self._cumulative, self._rng)
        return position, self._odds(position, self._sums)


class FreshItems(Design):
    """For a population: items in random order are independent draws from it, so Z is the score.

    Weighted items are drawn by stratum, until a stratum that is drawn has run out. Nothing that
    is known of the items still to come may be used, since that would tie the draws together.
    """

    def __init__(self, frame: Frame, rng: np.random.Generator, strata: Indices) -> None:
        super().__init__(frame, rng)
        self._cumulative = np.cumsum(np.bincount(strata, frame.weights), dtype=np.float64)
        order = rng.permutation(len(strata))
        self._queues = [deque(order[strata[order] == s].tolist()) for s in range(strata.max() + 1)]

    def propose(self) -> tuple[int, Odds] | None:
        queue = self._queues[_pick(self._cumulative, self._rng)]
        while queue and self._taken[queue[0]]:
            queue.popleft()
        if not queue:
            self.left = 0
        if not self.left:
            return None
        return queue[0], Odds(
            forecast=0.5, expected=0.5, boost=1.0, drop=0.5, rise=0.5, variance=0.25
        )


def strata_of(weights: Floats, tasks: Indices) -> Indices | None:
    """Group items of one task and weight, or return None if a group is too small to draw from."""
    if np.ptp(weights) < 1e-12 * weights.max():
        return np.zeros(len(weights), dtype=np.intp)
    strata = np.unique(np.column_stack([tasks, weights]), axis=0, return_inverse=True)[1].ravel()
    return strata if np.bincount(strata).min() >= _SMALLEST_STRATUM else None


def _pick(cumulative: Floats, rng: np.random.Generator) -> int:
    return int(np.searchsorted(cumulative[:-1], rng.random() * cumulative[-1], side="right"))
