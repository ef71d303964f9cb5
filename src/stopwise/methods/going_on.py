"""Whether more calls could settle a run that stopped short, and how many. It is only advice."""

import math
from collections.abc import Sequence
from statistics import fmean, pvariance
from typing import NamedTuple

from scipy.special import ndtri

from stopwise.data.scale import Scale
from stopwise.methods.ability.result import AbilityResult
from stopwise.methods.blocking import CHANGED_BY_CHANCE, scores_to_prove
from stopwise.methods.certify import CertifyResult
from stopwise.methods.compare.result import CompareResult
from stopwise.methods.gate import GateResult
from stopwise.methods.guards import Guard, GuardVerdict
from stopwise.methods.result import VerbResult
from stopwise.methods.select.prospects import rounded_up
from stopwise.methods.select.result import SelectResult

_GREAT_LUCK, _LITTLE_LUCK = 2.0, 0.25
"""Standard errors in a run's favour. It is called hopeless only if it is so with the first."""
_TO_BE_SAFE = 2
"""With so many times the scores that half of the runs need, most runs end."""


class _Test(NamedTuple):
    """A mean against its limit, in shares of the score range, where higher is better.

    One score lies from `floor` to 1. So many were `seen`, of the `items` that there are.
    """

    mean: float
    variance: float
    limit: float
    floor: float
    seen: int
    items: float

    def scores_for(self, side: int, alpha: float, luck: float) -> float:
        """Count the scores that show the mean above (1) or below (-1) its limit."""
        gap = round(side * (self.mean - self.limit), 9)
        room = 1.0 if self.floor else self.limit if side > 0 else 1 - self.limit
        # Equal scores so far do not rule out an odd one in as many again.
        odd, unseen = luck / 2 / self.seen, max(1 - self.seen / self.items, 0)
        hope = unseen * (odd + luck * math.sqrt(self.variance / self.seen))
        return min(
            scores_to_prove(gap, self.variance, alpha, room),
            scores_to_prove(gap + hope, self.variance + unseen * odd, alpha, room),
        )


def budget_to_go_on(result: VerbResult, budget: int | None) -> int | None:
    """Return a budget above the run's own that could settle it, or None if none is likely to."""
    is_futile = result.stop_reason == "futility"
    usual = 2 * (budget or result.calls or 1)
    if result.stop_reason == "rounds":
        # It only bounds the round, which is sized by what the answer still needs.
        usual = max(3 * result.calls, (budget or 0) + 1)
    if isinstance(result, SelectResult):
        forecast = None if result.stop_reason == "rounds" else result.budget_needed
        return forecast or (None if is_futile else usual)
    if getattr(result, "over", None) == "run":  # A whole run settles it.
        return usual
    if isinstance(result, CertifyResult | AbilityResult):
        growth = _growth_to_the_width(result)
    elif not isinstance(result, GateResult | CompareResult):
        return usual
    else:
        growth = _growth_to_a_verdict(result, _GREAT_LUCK)
        if is_futile and result.over == "reruns":
            # The run's own forecast has found that luck within its budget is not enough.
            # A slight gap would call for an absurd budget, so a little luck is still counted on.
            is_tied = _growth_to_a_verdict(result, 0) == math.inf
            growth = (
                math.inf if is_tied else _TO_BE_SAFE * _growth_to_a_verdict(result, _LITTLE_LUCK)
            )
    if growth == math.inf:
        return None
    if result.over == "population" and is_futile:
        return budget or usual
    return usual if growth * result.calls <= usual else int(rounded_up(growth * result.calls))


def what_a_pass_would_take(result: VerbResult) -> list[str]:
    """For a run with one limit, name the items and the limit at which such scores would pass."""
    if not isinstance(result, GateResult | CompareResult) or result.over == "run":
        return []
    if result.guards or any(row.verdict for row in result.tasks) or not (tests := _tests(result)):
        return []
    (test,), alpha, scale = tests, 1 - result.confidence, _scale_of(result)
    if (gap := round(test.mean - test.limit, 9)) < 0:  # The limit may be rightly missed.
        return []
    if isinstance(result, CompareResult):
        test = test._replace(variance=max(test.variance, CHANGED_BY_CHANCE))
    items, remedies = _items_of(result), []

    def needed(limit: float) -> float:
        return _TO_BE_SAFE * test._replace(limit=limit).scores_for(1, alpha, 0)

    if gap and (more := needed(test.limit)) > items:
        remedies.append(f"about {float(f'{more:.2g}'):,.0f} items")
    looser = (n / 100 for n in range(math.ceil(100 * test.limit) - 1, round(100 * test.floor), -1))
    if (limit := next((one for one in looser if needed(one) <= items), None)) is not None:
        if isinstance(result, CompareResult):
            remedies.append(f"--margin {-limit * scale.span:.3g}")
        else:
            remedies.append(f"--threshold {scale.from_unit(limit):.3g}")
    return remedies


def _growth_to_a_verdict(result: GateResult | CompareResult, luck: float) -> float:
    """Return by what factor the calls must grow. A pass needs every test, and a fail only one."""
    alpha = 1 - result.confidence

    def growth(test: _Test, side: int) -> float:
        scores = test.scores_for(side, alpha, luck)
        return scores / test.seen if scores <= test.items else math.inf

    if not (tests := _tests(result)):
        return 1.0
    return min(max(growth(test, 1) for test in tests), *(growth(test, -1) for test in tests))


def _growth_to_the_width(result: CertifyResult | AbilityResult) -> float:
    """Go by a one-look interval, which a certified one nearly matches at its planned end."""
    calls = result.observed if isinstance(result, CertifyResult) else result.scores
    scores = [call.score for call in calls if call.score is not None]
    if result.width is None or getattr(result, "ratio", None) or not scores:
        return 1.0
    needed = pvariance(scores) * (2 * float(ndtri((1 + result.confidence) / 2)) / result.width) ** 2
    is_lost = result.over == "population" and needed > _TO_BE_SAFE * _items_of(result)
    return math.inf if is_lost else needed / len(scores)


def _tests(result: GateResult | CompareResult) -> list[_Test]:
    """Return the undecided tests, or none if too little is known of one to forecast it."""
    if result._is_thinned:
        return []
    scale, is_limited = _scale_of(result), result.over == "population"
    if isinstance(result, CompareResult):
        scores = [
            (one.task, scale.to_unit(one.new) - scale.to_unit(one.old)) for one in result.items
        ]
        limit, floor = result.margin, -1.0
    elif result.ratio is None:
        scored = (seen for seen in result.observed if seen.score is not None)
        scores = [(seen.task, scale.to_unit(seen.score)) for seen in scored]
        limit, floor = result.threshold, 0.0
    else:
        return []

    def test(values: Sequence[float], own: float, items: int, seen: int = 0) -> _Test:
        unit = -own / scale.span if floor else scale.to_unit(own)
        most = items if is_limited else math.inf
        return _Test(fmean(values), pvariance(values), unit, floor, seen or len(values), most)

    rows = [row for row in result.tasks if row.verdict == "undecided"]
    guards = [row for row in result.guards if row.verdict == "undecided"]
    by_task = [[score for task, score in scores if task == row.task] for row in rows]
    if not (scores and all(by_task)) or any(row.estimate is None for row in guards):
        return []
    # A comparison lists an item once, however often it was drawn.
    draws = 0 if is_limited else len(result.trace)
    overall = test([score for _, score in scores], limit, _items_of(result), draws)
    # Guided draws favour hard items, so their plain mean is not the score.
    mean = scale.to_unit(result.estimate) - (scale.to_unit(0.0) if floor else 0)
    return [
        overall._replace(mean=mean),
        *(test(own, row.limit or 0, row.items) for row, own in zip(rows, by_task, strict=True)),
        *(_test_of_a_guard(row, overall) for row in guards),
    ]


def _test_of_a_guard(row: GuardVerdict, overall: _Test) -> _Test:
    guard = Guard.parse(row.guard)
    mean = guard.scale.to_unit(row.estimate or 0)
    return overall._replace(mean=mean, variance=mean * (1 - mean), limit=guard.pivot, floor=0.0)


def _items_of(result: VerbResult) -> int:
    """Count the items, from the calls of a full run."""
    models = max(len(result.calls_by_role.keys() & {"model", "against"}), 1)
    return (result.full_run or 0) // (models * result.repeats) or getattr(result, "compared", 0)


def _scale_of(result: VerbResult) -> Scale:
    return Scale(*result.score_range, result.lower_is_better)
