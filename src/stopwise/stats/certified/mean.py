"""A certified mean: from draws to signals, and from signals to an interval."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from stopwise.data.errors import InputError
from stopwise.stats.beliefs.forecast import Forecast
from stopwise.stats.bets import Outlook
from stopwise.stats.betting import ROUNDING, TOLERANCE, ConfidenceSequence
from stopwise.stats.certified.designs import Design, DrawRecord, Frame, Guided
from stopwise.stats.certified.parameters import PARAMETERS
from stopwise.stats.certified.sampling import Sampling

# What the scores seen so far prove about the mean of one run.


class ScoreRange(NamedTuple):
    """A score, or the least and the most that it could be if a call failed, with a guess."""

    least: float
    most: float
    guess: float = math.nan

    @classmethod
    def of(cls, score: float | None) -> "ScoreRange":
        """Return what is known of a unit score, which is None if its call failed."""
        return cls(0.0, 1.0, 0.5) if score is None else cls(score, score, score)


class Ledger:
    """The weighted sums of the scores that count exactly.

    Attributes
    ----------
    settled
        Those sums, with failed calls at their least, their most and their guess.
    unseen_weight
        The weight of the other items.
    narrowest
        The range of an item's score, where no recorded call on it has failed.
    """

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._scores = np.column_stack([frame.floors, frame.ceilings, frame.floors])
        self._bounds = frame.weights @ self._scores
        self._left = len(frame.weights)
        self.settled = ScoreRange(0.0, 0.0, 0.0)
        self.unseen_weight = 1.0
        self.narrowest = float((frame.ceilings - frame.floors).min())

    def enter(self, position: int, score: ScoreRange) -> None:
        weight = float(self._frame.weights[position])
        self._bounds += weight * (score - self._scores[position])
        self._scores[position] = score
        self._left -= 1
        self.unseen_weight -= weight
        self.settled = ScoreRange(
            *(s + weight * x for s, x in zip(self.settled, score, strict=True))
        )

    def ends_of(self, position: int) -> float:
        """Return the sum of the least and the most that an item could score."""
        return float(self._frame.floors[position] + self._frame.ceilings[position])

    @property
    def unseen(self) -> ScoreRange:
        """The least and the most that the other items can add."""
        least, most, _ = self._bounds.tolist()
        return ScoreRange(least - self.settled.least, most - self.settled.most)

    @property
    def bounds(self) -> ScoreRange:
        """The least and the most that the run's mean can be; a guess once every item is seen."""
        if self._left:
            return ScoreRange(float(self._bounds[0]) - ROUNDING, float(self._bounds[1]) + ROUNDING)
        relative = self._frame.weights / self._frame.weights.max()
        return ScoreRange(*(math.fsum(relative * s) / math.fsum(relative) for s in self._scores.T))


# A certified mean: from draws to signals, and from signals to an interval.


class Deadline(NamedTuple):
    """What deadline bets aim for; see `Outlook`."""

    half_width: float = 0.0
    ahead: float = math.inf
    is_final: bool = False
    rounds: tuple[float, ...] = ()


class Plan(NamedTuple):
    """What the next bet aims for, how many scores came before its own, and `_usual_ends`."""

    deadline: Deadline
    observed: int
    ends: float


class Goal(ABC):
    """What a mean's bets are tuned to. It changes the number of calls, never the promise."""

    @abstractmethod
    def sequence(self, sampling: Sampling) -> ConfidenceSequence: ...

    def plan(self, mean: "CertifiedMean") -> Deadline:
        return Deadline()

    @abstractmethod
    def information_needed(self, mean: "CertifiedMean") -> float:
        """Guess the information that reaching the goal will still take."""


class CertifiedMean:
    """One mean on the unit scale, with an interval that holds whenever you look or stop.

    `propose` a draw, `take` it, and `observe` the scores in the order of taking. Draws from a
    journal are only taken and observed, which leaves the mean as if it had proposed them.

    The lower end takes every failed call at its least and the upper end at its most, so the
    interval holds whatever the failures hid.

    Attributes
    ----------
    observed, information
        How many drawn scores were used, and the sum of 1 / variance over their signals.
    variance
        A guess of the latest signal's, for each score that a signal takes.
    outlook
        What was known of the latest signal, if there has been one.
    watches_failures
        Whether it also follows what the bets would find had each failed call scored its least.
    evidence
        Each score that counted, with its position and its draw's record (None if known before).
    """

    design: Design
    sequence: ConfidenceSequence
    widening: float

    def __init__(
        self,
        sampling: Sampling,
        forecast: Callable[[], Forecast] | None,
        goal: Goal,
        frame: Frame | None = None,
    ) -> None:
        """A mean that is told another's draws needs no `forecast`, and has its own `frame`."""
        self._forecast, self.goal = forecast, goal
        self._ledger = Ledger(frame or sampling.design.frame)
        self.evidence: list[tuple[int, DrawRecord | None, ScoreRange]] = []
        self.observed = self._settled = self._next_refit = 0
        self.information, self.variance = 0.0, 0.25
        # Signals and gaps are averaged with weights that do not depend on the scores.
        self._weight = self._signals = self._gaps = 0.0
        self._scatter = self._forecast_scatter = PARAMETERS.trust_in_forecast
        self._stakes = self._squared_stakes = 1.0
        self._cluster = (0.0, 0.0)
        self._cluster_plan: Plan | None = None
        self._units, self._sum_of_ends = 0, 1.0
        self._seen_range = (1.0, 0.0)
        self.outlook: Outlook | None = None
        self.watches_failures = False
        self._at_worst: ConfidenceSequence | None = None
        self._begin(sampling)

    def propose(self) -> tuple[int, DrawRecord] | None:
        """Return the position to draw next with its record, or None when there is none."""
        self._refit_if_due()
        return self.design.propose()

    def take(self, position: int, record: DrawRecord) -> None:
        if self._earlier and record.stake is None:
            self._begin(self._earlier(record))
        self._refit_if_due()
        self.design.take(position, record)

    def observe(self, position: int, record: DrawRecord, score: ScoreRange) -> None:
        """Bet on the signal of the oldest open draw."""
        plan = self._plan_for(position, record)
        self._note(position, record, score)
        least, most = self._cluster
        least, most = least + record.share * score.least, most + record.share * score.most
        self._cluster = (0.0, 0.0) if record.closes else (least, most)
        if record.closes:
            self._settle(position, self._bet(record, ScoreRange(least, most), plan))
        self.observed += 1

    def know(self, position: int, score: ScoreRange) -> None:
        """Count an earlier run's score exactly, before any draw, if the design does so."""
        if self.design.settles:
            self.design.take(position)
        self.count(position, score)

    def count(self, position: int, score: ScoreRange) -> None:
        """Count a score exactly and without a bet, if the design does so."""
        if self.design.settles:
            self._note(position, None, score)
            self._settle(position, score)

    def state(self) -> dict[str, Any]:
        """Return all that the promise rests on, as JSON values."""
        return {"design": self.design.name, "widening": self.widening} | self.sequence.state()

    def restore(self, state: Mapping[str, Any]) -> bool:
        """Take over the wealth that the same scores led to. Return whether ours differed."""
        if state["design"] != self.design.name:
            raise InputError(
                f"This run drew its items by another design ({state['design']}), and cannot be "
                "resumed with these settings. Start a new run, with this one as history."
            )
        self.widening = state["widening"]
        return self.sequence.restore(state)

    @property
    def interval(self) -> tuple[float, float]:
        low, high = self.sequence.interval
        return max(low - self.widening, 0.0), min(high + self.widening, 1.0)

    @property
    def estimate(self) -> float:
        """`signal_mean`, kept within the scores seen: a flawless model's signals still scatter."""
        estimate, (lowest, highest) = self.signal_mean, self._seen_range
        if not self.observed or lowest > highest or not self.unsettled:
            return estimate
        low, high = self.sequence.interval
        return min(max(min(max(estimate, lowest), highest), low), high)

    @property
    def signal_mean(self) -> float:
        """The estimate to steer by, which the first few scores cannot pin to an end."""
        low, high = self.sequence.interval
        estimate = self._ledger.bounds.guess
        if math.isnan(estimate):
            estimate = self._signals / self._weight if self._weight else (low + high) / 2
        return min(max(estimate, low), high)

    @property
    def unsettled(self) -> float:
        """How many items do not yet count exactly; endless if the design settles none."""
        return self.design.frame.size - self._settled if self.design.settles else math.inf

    @property
    def unseen_weight(self) -> float:
        """The weight of the items that do not yet count exactly."""
        return self._ledger.unseen_weight

    @property
    def draws_needed(self) -> float:
        """A guess of how many more scores the goal will take."""
        draws = self.goal.information_needed(self) * self.variance
        # A signal's variance shrinks with the square of the share of items left.
        draws = 1 / (1 / max(draws, 1e-12) + 1 / max(self.unsettled, 1e-12) + 1e-12)
        return draws if self.design.replaces else min(draws, self.design.frame.size - self.observed)

    def variance_share(self, trust: float) -> float:
        """Return the share of `variance` that is left with only a share of its start's `trust`."""
        return 1 - (1 - trust) * PARAMETERS.trust_in_forecast / self._scatter

    def worth_until(self, last: float) -> float:
        """Count the draws until the `last`, in signals as noisy as the latest."""
        draws = max(last - self.observed, 0)
        if not self.design.replaces:
            # The sizes of the clusters to come may not be used, so go by those that have come.
            left = (self.design.units - self._units) * ((self.observed + 1) / (self._units + 1))
            draws = left if last >= self.design.frame.size else min(draws, left)
        if self.design.settles:
            # A signal's variance shrinks with the square of the share of items left.
            draws *= self.unsettled / max(self.unsettled - draws + 1, 1)
        return draws

    @property
    def lost_for_good(self) -> float:
        """The width that failed calls have taken, which no further call can win back."""
        return self._ledger.settled.most - self._ledger.settled.least

    @property
    def lost_to_failures(self) -> float:
        """A guess of the width that failed calls add."""
        return self._gaps / self._weight if self._weight else 0.0

    def is_above(self, value: float) -> bool:
        return value <= 0 < self._seen_range[1] or self.sequence.is_above(value + self.widening)

    def is_below(self, value: float) -> bool:
        # One score under the top shows that the mean is under it, whichever mean it is.
        return self._seen_range[0] < 1 <= value or self.sequence.is_below(value - self.widening)

    def is_below_at_worst(self, value: float) -> bool:
        """Whether it would be shown below `value` if failed calls were wrong. It is no promise."""
        if self._at_worst is None:
            return False
        most = self._ledger.bounds.most - self.lost_for_good
        return most < value - TOLERANCE or self._at_worst.is_below(value - self.widening)

    def is_at_least(self, value: float) -> bool:
        return self.interval[0] >= value - TOLERANCE

    def _begin(self, sampling: Sampling) -> None:
        self.design, self.alpha, self.widening, self._earlier = sampling
        self.sequence = self.goal.sequence(sampling)
        if self.design.settles:
            self.sequence.confine(*self._ledger.bounds[:2])

    def _note(self, position: int, record: DrawRecord | None, score: ScoreRange) -> None:
        self.evidence.append((position, record, score))
        lowest, highest = self._seen_range
        self._seen_range = min(lowest, score.most), max(highest, score.least)

    def _plan_for(self, position: int, record: DrawRecord) -> Plan:
        """Plan a cluster's bet at its first score, since its size may tell of its scores."""
        plan = self._cluster_plan
        if plan is None:
            self.variance = self._variance_for_each_score(record)
            plan = Plan(self.goal.plan(self), self.observed, self._usual_ends(record))
        self._cluster_plan = None if record.closes else plan
        self._units += record.closes
        self._sum_of_ends += self._ledger.ends_of(position)
        return plan

    def _span(self, record: DrawRecord) -> float:
        """Return how far apart the least and the most are that the unsettled items can add."""
        if record.stake is None:
            least, most, _ = self._ledger.unseen
            return most - least
        # A recorded side's failed calls widen that, and a population's may not be seen ahead.
        return self._ledger.narrowest

    def _usual_ends(self, record: DrawRecord) -> float:
        """Guess the sum of the least and the most that the unsettled items can add."""
        if record.stake is None:
            least, most, _ = self._ledger.unseen
            return least + most
        # A recorded side's scores set those ends, and a population's may not be seen ahead.
        return self._sum_of_ends / (self.observed + 1)

    def _signal_variance(self, record: DrawRecord) -> float:
        # Bets are sized for the usual stake, as this unit's own may not be looked at.
        usual_stake = self._squared_stakes / self._stakes
        return usual_stake * max(record.variance, 1e-24) * self._scatter / self._forecast_scatter

    def _variance_for_each_score(self, record: DrawRecord) -> float:
        return self._signal_variance(record) * (self.observed + 1) / self._stakes

    def _bet(self, record: DrawRecord, score: ScoreRange, plan: Plan) -> ScoreRange:
        """Bet on a score's signal, and return the score with a guess of it.

        The bets see only an `Outlook`, which is made without the score. The lower end's signal
        takes failed calls at their least, and the upper end's at their most.
        """
        settled = self._ledger.settled
        estimate = self._signals / self._weight if self._weight else settled.guess + record.expected
        record = self.design.centred(record, estimate)
        forecast_variance = max(record.variance, 1e-24)
        stake, usual_stake = record.stake or 1.0, self._squared_stakes / self._stakes
        variance = self._signal_variance(record)
        skew = 2 * (settled.guess - estimate) + plan.ends
        unseen = self._ledger.unseen_weight
        # The variance of a right-or-wrong score with this mean is what the forecast cuts down.
        # A few equal scores are no proof that the mean is at an end, where a coin has no variance.
        coin = max((estimate - settled.guess) * (settled.guess + unseen - estimate), 0)
        residual = variance / (coin + max(unseen, 1e-9) ** 2 / (plan.observed + 4))

        def outlook(exact: float) -> Outlook:
            centre = exact + record.expected
            floor, ceiling = centre - record.bound_below, centre + record.bound_above
            return Outlook(
                floor, ceiling, estimate, variance, usual_stake * skew, *plan.deadline,
                least=settled.least, most=settled.most + unseen, residual=residual,
            )  # fmt: skip

        least = record.signal(settled.least, score.least), outlook(settled.least)
        hidden_at_most = settled.most + record.hidden
        most = record.signal(hidden_at_most, score.most), outlook(hidden_at_most)
        # The plain signals take the lowest score as every item's forecast, and the highest.
        plain = (
            settled.least + record.importance_weight * score.least,
            settled.most + unseen - record.importance_weight * (1 - score.most),
        )
        if self.watches_failures and self._at_worst is None and score.least < score.most:
            self._at_worst = deepcopy(self.sequence)
        if self._at_worst is not None:
            plain_at_worst = plain[1] - record.importance_weight * (score.most - score.least)
            self._at_worst.update(least, least, stake, (plain[0], plain_at_worst))
        self.sequence.update(least, most, stake, plain)
        self.outlook = least[1]

        # Only the estimate fills a failed call in, with what this draw was expected to score.
        exact = settled.guess + record.hidden * estimate
        guess = record.forecast + (estimate - exact - record.expected) / record.importance_weight
        guess = min(max(guess, score.least), score.most)
        signal = record.signal(exact, guess)
        weight = stake * max(self._span(record), 1e-12) ** -2
        self._scatter += weight * (signal - estimate) ** 2
        self._forecast_scatter += weight * forecast_variance
        self._stakes += stake
        self._squared_stakes += stake**2
        self.information += stake / variance
        self._weight += weight
        self._signals += weight * signal
        self._gaps += weight * (most[0] - least[0])
        return score._replace(guess=guess)

    def _refit_if_due(self) -> None:
        if isinstance(self.design, Guided) and self.observed >= self._next_refit:
            self._next_refit = max(self.observed + 5, int(PARAMETERS.refit_growth * self.observed))
            assert self._forecast is not None
            self.design.aim(self._forecast())

    def _settle(self, position: int, score: ScoreRange) -> None:
        if self.design.settles:
            self._settled += 1
            self._ledger.enter(position, score)
            self.sequence.confine(*self._ledger.bounds[:2])
