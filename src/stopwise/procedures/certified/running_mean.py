"""From drawn scores to signals, and from signals to an interval."""

import math
from collections.abc import Callable

from stopwise.bounds.bets import Outlook
from stopwise.bounds.betting import TOLERANCE, ConfidenceSequence
from stopwise.procedures.certified.designs import Design, Frame, Odds
from stopwise.procedures.certified.ledger import Ledger, ScoreRange

_TRUST_IN_FORECAST = 1.5
"""The squared error that the forecast's own variance is worth: six coin flips, and more draws
near 0 or 1, where a quiet spell says little."""


class RunningMean:
    """The certified interval and the estimate after each draw, applied in draw order.

    The lower end takes every failed call at its least and the upper end at its most, so the
    interval holds whatever the failures hid. It is widened by `widening` on each side.

    `plan` is given the information so far and the next signal's variance. It returns the
    half-width to aim for, and the information that is still to come.
    """

    def __init__(
        self,
        frame: Frame,
        design: Design,
        sequence: ConfidenceSequence,
        plan: Callable[[float, float], tuple[float, float]],
        widening: float,
    ) -> None:
        self._sequence, self._plan, self._widening = sequence, plan, widening
        self._settles, self._ledger = design.settles, Ledger(frame)
        self._information = 0.0
        # Signals and gaps are averaged with weights that do not depend on the scores.
        self._weight = self._signals = self._gaps = 0.0
        self._scatter = self._forecast_scatter = _TRUST_IN_FORECAST
        if self._settles:
            sequence.confine(*self._ledger.bounds[:2])

    def apply(self, position: int, odds: Odds, score: ScoreRange) -> None:
        """Bet on the signal of the oldest open draw."""
        forecast_variance = max(odds["variance"], 1e-24)
        variance = forecast_variance * self._scatter / self._forecast_scatter
        plan = self._plan(self._information, variance)
        settled = self._ledger.settled
        before = settled.guess + odds["expected"]
        estimate = self._signals / self._weight if self._weight else before
        reach = self._ledger.unseen
        skew = 2 * (settled.guess - estimate) + reach.least + reach.most

        def side(exact: float, value: float) -> tuple[float, Outlook]:
            centre = exact + odds["expected"]
            floor, ceiling = centre - odds["drop"], centre + odds["rise"]
            outlook = Outlook(floor, ceiling, estimate, variance, skew, *plan)
            return centre + odds["boost"] * (value - odds["forecast"]), outlook

        least, most = side(settled.least, score.least), side(settled.most, score.most)
        self._sequence.update(least, most)

        # Only the estimate fills a failed call in, with what this draw was expected to score.
        guess = score.least
        if score.least < score.most:
            guess = odds["forecast"] + (estimate - before) / odds["boost"]
            guess = min(max(guess, score.least), score.most)
        signal = side(settled.guess, guess)[0]
        weight = max(reach.most - reach.least, 1e-12) ** -2
        self._scatter += weight * (signal - estimate) ** 2
        self._forecast_scatter += weight * forecast_variance
        self._information += 1 / variance
        self._weight += weight
        self._signals += weight * signal
        self._gaps += weight * (most[0] - least[0])
        self.settle(position, score._replace(guess=guess))

    def settle(self, position: int, score: ScoreRange) -> None:
        """Count an item's score exactly, if the design does so."""
        if self._settles:
            self._ledger.enter(position, score)
            self._sequence.confine(*self._ledger.bounds[:2])

    @property
    def interval(self) -> tuple[float, float]:
        low, high = self._sequence.interval
        return max(low - self._widening, 0.0), min(high + self._widening, 1.0)

    @property
    def estimate(self) -> float:
        low, high = self._sequence.interval
        estimate = self._ledger.bounds.guess
        if math.isnan(estimate):
            estimate = self._signals / self._weight if self._weight else (low + high) / 2
        return min(max(estimate, low), high)

    @property
    def lost_for_good(self) -> float:
        """The width that failed calls have taken, which no further call can win back."""
        return self._ledger.settled.most - self._ledger.settled.least

    @property
    def lost_to_failures(self) -> float:
        """A guess of the width that failed calls add."""
        return self._gaps / self._weight if self._weight else 0.0

    def is_above(self, value: float) -> bool:
        return self._sequence.is_above(value + self._widening)

    def is_below(self, value: float) -> bool:
        return self._sequence.is_below(value - self._widening)

    def is_at_least(self, value: float) -> bool:
        return self.interval[0] >= value - TOLERANCE
