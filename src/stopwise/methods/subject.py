"""What a certified mean is the mean of: which calls give an item its score, and in what units."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from stopwise.data.arrays import Floats, Indices
from stopwise.data.errors import warn
from stopwise.data.items import Item
from stopwise.data.outcome import UNCERTAINTY, Outcome
from stopwise.data.pool import Pool
from stopwise.methods.procedure import Draw
from stopwise.stats.beliefs.forecast import Forecast, Forecaster
from stopwise.stats.beliefs.prior import Prior
from stopwise.stats.betting import TOLERANCE
from stopwise.stats.certified.designs import Frame
from stopwise.stats.certified.mean import CertifiedMean, Goal, ScoreRange
from stopwise.stats.certified.sampling import Sampling

MODEL, SURROGATE = "model", "surrogate"


class Subject(ABC):
    """Turns a drawn position into calls, and their outcomes into a score on the unit scale."""

    frame: Frame

    @abstractmethod
    def forecast(self) -> Forecast:
        """Forecast every item from the outcomes applied so far."""

    @abstractmethod
    def calls_on(self, position: int, notes: Mapping[str, Any]) -> Sequence[Draw]:
        """Return an item's calls. The last one carries the `notes`, as it settles the score."""

    @abstractmethod
    def apply(
        self, position: int, draw: Draw, outcome: Outcome, score: float | None
    ) -> ScoreRange | None:
        """Learn from a call, and return the item's score if this call settles it."""

    @abstractmethod
    def in_user_units(self, low: float, high: float) -> tuple[float, float]: ...

    @abstractmethod
    def show(self, low: float, high: float) -> str:
        """Put a unit interval into a few words."""

    def calls_first(self, open_draws: deque[Draw]) -> Sequence[Draw] | None:
        """Return calls that must precede the draws, none to wait for them, or None when done."""
        return None

    def mean(
        self, sampling: Sampling, forecast: Callable[[], Forecast], goal: Goal
    ) -> CertifiedMean:
        """Return what bets on the scores."""
        return CertifiedMean(sampling, forecast, goal)

    def collapse(self) -> tuple[str, Floats]:
        """Say what a wholly broken app does, and give its scores."""
        return "gets every item wrong", self.frame.floors

    def fits_a_collapse(self, positions: Indices, scores: Floats) -> bool:
        """Say whether such an app might have given these scores."""
        return not (scores > self.collapse()[1][positions] + TOLERANCE).any()

    def checked(self, item: Item, outcome: Outcome) -> Outcome:
        """Return the outcome as it is to be kept, or refuse one that cannot be used."""
        return outcome

    def fields(self, warnings: Sequence[str]) -> dict[str, Any]:
        """Give the result's fields that are this subject's own, and add to its `warnings`."""
        return {}

    def settings(self) -> dict[str, Any]:
        return {"ratio": None, "positive": None}


class OneModel(Subject):
    """One model's scores. With a `surrogate`, that role scores every item first."""

    def __init__(
        self,
        pool: Pool,
        prior: Callable[[], Prior],
        known: Mapping[int, float | None],
        *,
        surrogate: bool = False,
    ) -> None:
        self.frame = Frame.of_scores(pool.weights)
        self._pool, self._prior, self._known = pool, prior, known
        self.hints: Floats | None = np.full(len(pool), np.nan) if surrogate else None
        self._uncertainty = np.full(len(pool) if surrogate else 0, np.nan)
        self._hints_applied = 0

    def forecast(self) -> Forecast:
        return self._forecaster.forecast()

    @property
    def uncertainty(self) -> Floats | None:
        """The surrogate's own, if it gave any. Items without one get the mean."""
        stated = self._uncertainty
        return None if np.isnan(stated).all() else np.nan_to_num(stated, nan=np.nanmean(stated))

    def calls_first(self, open_draws: deque[Draw]) -> Sequence[Draw] | None:
        if self.hints is None or self._hints_applied == len(self.hints):
            return None
        drawn = self._hints_applied + len(open_draws)
        return [Draw(self._pool.items[drawn], role=SURROGATE)] if drawn < len(self.hints) else ()

    def calls_on(self, position: int, notes: Mapping[str, Any]) -> Sequence[Draw]:
        return [Draw(self._pool.items[position], notes=notes)]

    def apply(
        self, position: int, draw: Draw, outcome: Outcome, score: float | None
    ) -> ScoreRange | None:
        if self.hints is not None and draw.role == SURROGATE:
            self.hints[position] = np.nan if score is None else score
            self._uncertainty[position] = _uncertainty_of(outcome) / self._pool.scale.span
            self._hints_applied += 1
            return None
        return self.learn(position, score)

    def learn(self, position: int, score: float | None) -> ScoreRange:
        if score is not None:
            self._forecaster.observe(position, score)
        return ScoreRange.of(score)

    def in_user_units(self, low: float, high: float) -> tuple[float, float]:
        return self._pool.scale.interval(low, high)

    def show(self, low: float, high: float) -> str:
        if self.hints is not None and self._hints_applied < len(self.hints):
            return f"surrogate {self._hints_applied:,} of {len(self.hints):,}"
        return " to ".join(map(self._pool.scale.show, self.in_user_units(low, high)))

    @cached_property
    def _forecaster(self) -> Forecaster:
        forecaster = Forecaster(self._prior())
        if self.hints is not None:
            forecaster.consult(self.hints, self.uncertainty)
        for position, score in self._known.items():
            if score is not None:
                forecaster.observe(position, score)
        return forecaster


def _uncertainty_of(outcome: Outcome) -> float:
    stated = outcome.metrics.get(UNCERTAINTY)
    if isinstance(stated, int | float | np.number) and 0 <= stated < np.inf:
        return float(stated)
    if stated is not None:
        warn(
            f"The surrogate's metric {UNCERTAINTY!r} is ignored where it is not a number, 0 or "
            "more. Let it say how far the surrogate's score may be off."
        )
    return np.nan


def mean_fields(mean: CertifiedMean, subject: Subject) -> dict[str, Any]:
    low, high = subject.in_user_units(*mean.interval)
    estimate = subject.in_user_units(mean.estimate, mean.estimate)[0]
    return {"promise": "certified", "estimate": estimate, "low": low, "high": high}


def on_side_of(limit: float, fields: Mapping[str, Any], *, above: bool) -> dict[str, float]:
    """Undo the rounding by which a change of units can move an interval across its verdict."""
    keep = max if above else min
    return {name: keep(fields[name], limit) for name in ("low", "estimate", "high")}
