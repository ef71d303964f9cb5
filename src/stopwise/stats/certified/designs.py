"""Ways to draw items so that each score gives an unbiased signal of the mean.

With p an item's forecast, w its weight and q the chance that it had of being drawn, the signal is

    Z = settled + expected + (w / q) · (score − p),

where `settled` sums w·score over the items that cannot be drawn again, and `expected` sums w·p
over those that can. Given the past, Z has the true mean as its expectation for any forecast.
"""

import math
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from stopwise.data.arrays import Floats, Indices
from stopwise.stats.beliefs.forecast import Forecast
from stopwise.stats.certified.parameters import PARAMETERS

_STORED_KEYS = ("forecast", "expected", "boost", "drop", "rise", "variance")
"""What journals call the first six fields of a `DrawRecord`, whose order must therefore stay."""


class DrawRecord(NamedTuple):
    """The numbers that a draw was made with. They alone turn its score into a signal."""

    forecast: float
    expected: float
    importance_weight: float
    """w / q."""
    bound_below: float
    bound_above: float
    """The signal bounds: how far from ``settled + expected`` any possible draw might put Z."""
    variance: float
    """Of Z, if the forecast is right."""
    stake: float | None = None
    """For a unit of a population, the share of each bet that rides on it."""
    share: float = 1.0
    closes: bool = True
    """The item's share of its cluster's score, and whether it is the last of the cluster's."""
    hidden: float = 0.0
    """The share of the mean that could not be drawn, and so counts like a failed call."""

    def signal(self, settled: float, score: float) -> float:
        """Return Z, as the formula above gives it."""
        return settled + self.expected + self.importance_weight * (score - self.forecast)

    def as_notes(self) -> dict[str, Any]:
        rare = {
            k: v for k, usual in self._field_defaults.items() if (v := getattr(self, k)) != usual
        }
        return dict(zip(_STORED_KEYS, self, strict=False)) | rare

    @classmethod
    def from_notes(cls, notes: Mapping[str, Any]) -> "DrawRecord":
        rare = {key: notes[key] for key in cls._field_defaults if key in notes}
        return cls(*(notes[key] for key in _STORED_KEYS), **rare)


class Frame(NamedTuple):
    """Each item's weight, and the least and most that it can score."""

    weights: Floats
    floors: Floats
    ceilings: Floats

    @classmethod
    def of_scores(cls, weights: Floats) -> "Frame":
        return cls(weights, np.zeros(len(weights)), np.ones(len(weights)))

    @property
    def size(self) -> int:
        return len(self.weights)

    def part(self, positions: Indices) -> "Frame":
        weights = self.weights[positions]
        return Frame(weights / weights.sum(), self.floors[positions], self.ceilings[positions])


class Randomness(NamedTuple):
    """Random numbers by key, so that a draw depends on its place and not on what used them before.

    A resumed run then needs no generator's state, and never uses a past draw's numbers again.
    """

    seed: int
    key: tuple[int, ...] = ()

    def part(self, number: int) -> "Randomness":
        return Randomness(self.seed, (*self.key, number))

    def generator(self, number: int) -> np.random.Generator:
        return np.random.default_rng(
            np.random.SeedSequence(self.seed, spawn_key=(*self.key, number))
        )


Steering = Callable[[Forecast, float], tuple[Floats, float]]
"""From a forecast and the share of items left, to a preference for each item and an evenness."""


def by_deviation(forecast: Forecast, _left: float) -> tuple[Floats, float]:
    # With little variance, the signal's range limits the bets, and uneven draws widen that range.
    uneven = float(forecast.variance.mean()) / PARAMETERS.variance_to_steer_by
    return np.sqrt(forecast.variance), 1 - (1 - PARAMETERS.evenness) * min(uneven, 1.0)


class Design(ABC):
    """Proposes draws. Nothing counts as drawn until `take`."""

    name: str
    """What a checkpoint calls it."""
    replaces = False
    """Whether a drawn item may be drawn again."""
    settles = False
    """Whether a drawn item's score counts exactly."""

    def __init__(self, frame: Frame, randomness: Randomness) -> None:
        self.frame, self._randomness = frame, randomness
        self._taken = np.zeros(len(frame.weights), dtype=bool)
        self.left, self._draws = len(self._taken), 0
        self.units = frame.size
        """How many items or clusters there are to bet on."""

    @abstractmethod
    def propose(self) -> tuple[int, DrawRecord] | None:
        """Return the next item and its record, or None when there is none."""

    def take(self, position: int, record: DrawRecord | None = None) -> None:
        """Count an item as drawn: as proposed, as a journal has it, or in an earlier run."""
        self._draws += 1
        if not self.replaces:
            self._taken[position] = True
            self.left -= 1

    def centred(self, record: DrawRecord, estimate: float) -> DrawRecord:
        """Return the record to bet with. A design with no forecast uses the `estimate` as one."""
        return record

    def sampling_weight(self, position: int, record: DrawRecord) -> float:
        """Return the weight that the item just taken has in a plain average of those drawn."""
        return record.importance_weight * record.share * (record.stake or 1.0)

    def _generator(self) -> np.random.Generator:
        return self._randomness.generator(self._draws)


class Guided(Design):
    """A design that a forecast steers. It must be aimed before its first draw."""

    def __init__(
        self, frame: Frame, randomness: Randomness, steering: Steering = by_deviation
    ) -> None:
        super().__init__(frame, randomness)
        self._steering = steering

    def aim(self, forecast: Forecast) -> None:
        """Draw from now on by weight (the evenness's share) and by weight times preference."""
        weights, floors, ceilings = self.frame
        preference, evenness = self._steering(forecast, max(self.left, 1) / len(weights))
        self._forecast = np.clip(forecast.mean, floors, ceilings)
        preference = preference + 1e-9
        typical = np.average(preference, weights=np.where(self._taken, 1e-300, weights))
        self._rates = weights * (evenness + (1 - evenness) * preference / typical)
        self._leverage = weights / self._rates
        self._below, self._above = (
            float((self._leverage * room)[~self._taken].max(initial=0))
            for room in (self._forecast - floors, ceilings - self._forecast)
        )
        noise = weights * self._leverage * forecast.variance
        self._terms = np.column_stack([self._rates, weights * self._forecast, noise])

    def sampling_weight(self, position: int, record: DrawRecord) -> float:
        return float(self._leverage[position])

    def _record(self, position: int, sums: Floats) -> DrawRecord:
        """Work out a draw's record from `_terms` summed over the items that could be drawn."""
        rate, expected, noise = sums.tolist()
        return DrawRecord(
            forecast=float(self._forecast[position]),
            expected=expected,
            importance_weight=rate * float(self._leverage[position]),
            bound_below=rate * self._below,
            bound_above=rate * self._above,
            variance=rate * noise,
        )


class WithoutReplacement(Guided):
    """For the mean of one full run."""

    name = "without replacement"
    settles = True
    _queue: list[int] | None = None

    def aim(self, forecast: Forecast) -> None:
        super().aim(forecast)
        self._line_up()

    def propose(self) -> tuple[int, DrawRecord] | None:
        if not self.left:
            return None
        position = (self._queue or self._line_up())[-1]
        return position, self._record(position, self._sums[self.left - 1])

    def take(self, position: int, record: DrawRecord | None = None) -> None:
        if self._queue and record and _same_draw(self.propose(), position, record):
            self._queue.pop()
        else:  # Another method drew it, so the rest of the line-up has lost its chances.
            self._queue = None
        super().take(position)

    def _line_up(self) -> list[int]:
        positions = np.flatnonzero(~self._taken)
        last_first = positions[successive_draws(self._rates[positions], self._generator())[::-1]]
        self._sums = np.cumsum(self._terms[last_first], axis=0)
        self._queue = queue = list(last_first.tolist())
        return queue


class WithReplacement(Guided):
    """For the mean over reruns: a repeated item is a fresh call, and no score counts exactly."""

    name = "with replacement"
    replaces = True

    def aim(self, forecast: Forecast) -> None:
        super().aim(forecast)
        self._cumulative = np.cumsum(self._rates)
        self._sums = self._terms.sum(axis=0)

    def propose(self) -> tuple[int, DrawRecord]:
        position = pick(self._cumulative, self._generator())
        return position, self._record(position, self._sums)


def successive_draws(rates: Floats, rng: np.random.Generator) -> Indices:
    """Order indices as draws without replacement, each in proportion to the rates then left."""
    return np.argsort(rng.exponential(size=len(rates)) / rates)


def pick(cumulative: Floats, rng: np.random.Generator) -> int:
    return locate(cumulative, rng.random() * cumulative[-1])


def locate(cumulative: Floats, point: float) -> int:
    return bisect_right(cumulative, point, hi=len(cumulative) - 1)


def _same_draw(ours: tuple[int, DrawRecord] | None, position: int, record: DrawRecord) -> bool:
    return (
        ours is not None
        and ours[0] == position
        and math.isclose(ours[1].importance_weight, record.importance_weight, rel_tol=1e-6)
    )
