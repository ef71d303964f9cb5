"""Precision, recall and F1, each a ratio of two means, with an interval that holds at all times.

Each item has a numerator a and a denominator b, with 0 ≤ a ≤ b ≤ 1. The ratio Σwa / Σwb is at
most t exactly if Σw(a − t·b) ≤ 0. With unbiased estimates A and B of the two sums,

    A − t·B = B · (A / B − t),

so the bet against t is that on the signal A / B with the stake B, as `stats.betting` has it.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stopwise.data.arrays import Floats
from stopwise.stats.beliefs.forecast import Forecast
from stopwise.stats.bets import Outlook
from stopwise.stats.betting import ROUNDING, TOLERANCE
from stopwise.stats.certified.designs import DrawRecord, Guided
from stopwise.stats.certified.mean import CertifiedMean, Deadline, Goal, ScoreRange
from stopwise.stats.certified.sampling import Sampling

_LOWER, _UPPER, _KNOWN = range(3)
"""The rows of a pair (a, b): with failed calls wrong, with them right, and without them."""
_PRIOR = 2.0
"""The bets start as if so many positive items had come at their usual rate, half of them right."""
_FEWEST_TO_FORECAST = 5


class Ratio(NamedTuple):
    """TP / (TP + `per_false_positive` · FP + `per_false_negative` · FN)."""

    per_false_positive: float
    per_false_negative: float


RATIOS = {"f1": Ratio(0.5, 0.5), "precision": Ratio(1, 0), "recall": Ratio(0, 1)}


class CertifiedRatio(CertifiedMean):
    """A `ratio` on items that are each positive or not. They must be drawn by weight alone.

    An item scores 1 if the model was right on whether it is positive, and else 0. Being right
    never lowers a − t·b, so failed calls count as wrong for the lower end and right for the upper.
    """

    def __init__(
        self,
        ratio: Ratio,
        is_positive: NDArray[np.bool_],
        sampling: Sampling,
        forecast: Callable[[], Forecast],
        goal: Goal,
    ) -> None:
        weights = sampling.design.frame.weights
        super().__init__(sampling, forecast, goal)
        misses = np.where(is_positive, ratio.per_false_negative, ratio.per_false_positive)
        self._if_wrong = np.column_stack([0 * misses, misses])
        self._if_right = np.column_stack([is_positive, is_positive]).astype(float)
        # A population's labels may not be seen ahead of their bets.
        self._positives = float(weights @ is_positive) if isinstance(self.design, Guided) else 0.5
        self._exact, self._unit, self._sums = np.zeros((3, 3, 2))
        """The pairs that count exactly, those of the open cluster, and the totals of the draws."""
        self._reach = np.array([weights @ self._if_wrong, weights @ self._if_right])
        """The two ends' pairs of the whole run, with unseen items counted like failed calls."""
        self._squares = np.zeros((2, 2))
        self._bets = self._unit_stakes = 0.0

    def observe(self, position: int, record: DrawRecord, score: ScoreRange) -> None:
        deadline = self._plan_for(position, record).deadline
        self.evidence.append((position, record, score))
        wrong, right = self._if_wrong[position], self._if_right[position]
        lower, upper = (right if end else wrong for end in (score.least, score.most))
        pairs = np.array([lower, upper, lower if score.least == score.most else 0 * lower])
        self._unit += record.share * pairs
        if record.closes:
            self._bet_on(record, self._unit, deadline)
            self._unit = np.zeros((3, 2))
        if self.design.settles:
            weight = self.design.frame.weights[position]
            self._exact += weight * pairs
            self._reach += weight * (pairs[:_KNOWN] - [wrong, right])
            self._ledger.enter(position, score)
            self._settled += 1
            self.sequence.confine(*self._certain_bounds())
        self.observed += 1

    @property
    def is_defined(self) -> bool:
        """Whether any call has added to the denominator."""
        return bool(self._sums[_KNOWN, 1])

    @property
    def estimate(self) -> float:
        return self.signal_mean

    @property
    def signal_mean(self) -> float:
        low, high = self.sequence.interval
        return min(max(self._estimated(_KNOWN, (low + high) / 2), low), high)

    @property
    def lost_for_good(self) -> float:
        low, high = self.interval
        return 0.0 if self.unsettled or not self.is_defined else high - low

    @property
    def lost_to_failures(self) -> float:
        if (self._sums[_LOWER] == self._sums[_UPPER]).all():
            return 0.0
        return self._estimated(_UPPER, 1.0) - self._estimated(_LOWER, 0.0)

    def is_below_at_worst(self, value: float) -> bool:
        if self._at_worst is None:
            return False
        is_below_for_sure = not self.unsettled and self.interval[0] < value - TOLERANCE
        return is_below_for_sure or self._at_worst.is_below(value)

    def _estimated(self, row: int, otherwise: float) -> float:
        unseen = self.unseen_weight if self.unsettled else 0.0
        a, b = self._exact[row] + unseen * self._sums[row] / max(self._unit_stakes, 1e-300)
        return float(a / b) if b > 0 else otherwise

    def _certain_bounds(self) -> tuple[float, float]:
        """Bound the run's ratio. One that may be 0 / 0 is not bounded."""
        # Running sums that items were taken out of drift, so the last bounds come from the others.
        ends, drift = (self._reach, ROUNDING) if self.unsettled else (self._exact, 0.0)
        (least, most_under), (most, least_under) = ends[:_KNOWN].tolist()
        low = least / (most_under + drift) if most_under > drift else 0.0
        return low, most / (least_under - drift) if least_under > drift else 1.0

    def _heaviest(self, record: DrawRecord) -> float:
        if isinstance(self.design, Guided):
            return record.importance_weight
        return record.bound_below + record.bound_above

    def _variance_for_each_score(self, record: DrawRecord) -> float:
        variance, mean_stake = self._variance_and_stake(self.signal_mean, self._heaviest(record))
        return variance / mean_stake

    def _bet_on(self, record: DrawRecord, pairs: Floats, deadline: Deadline) -> None:
        """Bet on one draw. The bets see only outlooks, which are made without its `pairs`."""
        weight, stake = record.importance_weight, record.stake or 1.0
        heaviest = self._heaviest(record)
        # A share of the population that cannot be drawn counts like failed calls.
        lower = self._exact[_LOWER] + [0, record.hidden]
        upper = self._exact[_UPPER] + record.hidden
        estimate = self.signal_mean
        variance, mean_stake = self._variance_and_stake(estimate, heaviest)

        def signal(exact: Floats, pair: Floats) -> tuple[tuple[float, Outlook], float]:
            (a, b), most_under = exact + weight * pair, exact[1] + heaviest
            floor, ceiling = exact[0] / most_under, (exact[0] + heaviest) / most_under
            centre = min(max(estimate, floor), ceiling)
            coin = (centre - floor) * (ceiling - centre)
            outlook = Outlook(
                floor, ceiling, centre, variance, floor + ceiling - 2 * centre, *deadline,
                least=floor, most=ceiling,
                residual=variance / (coin + (ceiling - floor) ** 2 / (self._sums[_KNOWN, 1] + 4)),
            )  # fmt: skip
            return (a / b if b > 0 else floor, outlook), stake * b / most_under

        (least, lower_stake), (most, upper_stake) = map(signal, (lower, upper), pairs)
        plain = least[0], most[0]
        if self.watches_failures and self._at_worst is None and (pairs[0] != pairs[1]).any():
            self._at_worst = deepcopy(self.sequence)
        if self._at_worst is not None:
            self._at_worst.update(least, least, lower_stake, (least[0], least[0]))
        self.sequence.update(least, most, lower_stake, plain, upper_stake)
        # A ratio of a few counts is no ground for forecasting that a verdict is unlikely.
        self.outlook = least[1] if self._sums[_KNOWN, 1] >= _FEWEST_TO_FORECAST else None

        self.information += mean_stake / variance
        scaled = stake * weight / self.unseen_weight * pairs
        self._sums += scaled
        self._squares += np.outer(scaled[_KNOWN], scaled[_KNOWN])
        self._unit_stakes += stake
        self._bets += 1

    def _variance_and_stake(self, estimate: float, heaviest: float) -> tuple[float, float]:
        """Guess the next signal's variance for each unit of stake, and its mean stake."""
        contrast, seen = np.array([1, -estimate]), self._sums[_KNOWN, 1]
        scatter = (contrast @ self._squares @ contrast + _PRIOR / 4) / (seen + _PRIOR)
        usual = (seen + _PRIOR) / (self._bets + _PRIOR / self._positives)
        exact, unseen = self._exact[_KNOWN, 1], self.unseen_weight
        mean_stake = (exact + unseen * usual) / (exact + heaviest)
        square = (unseen / (exact + heaviest)) ** 2 * usual * scatter
        return float(square / mean_stake), float(mean_stake)
