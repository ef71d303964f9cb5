"""Limits on a model's metrics: how one is written, what a call counts for, and its verdict."""

import math
import re
import shlex
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from stopwise.data.errors import InputError, listed, warn
from stopwise.data.metrics import COST, LATENCY, TOKENS, metrics_by_attempt
from stopwise.data.outcome import Outcome
from stopwise.data.scale import Scale
from stopwise.methods.summary import Table
from stopwise.stats.certified.decision import Finding
from stopwise.stats.certified.goals import TIGHT_GUARD, Standing
from stopwise.stats.certified.mean import ScoreRange

_NUMBER = r"\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\s*"
_GUARD = re.compile(
    r"\s*(?P<metric>[^<>=\[\]\s][^<>=\[\]]*?)"
    rf"(?:\.p(?P<percent>\d+(?:\.\d+)?)|\[(?P<low>{_NUMBER}),(?P<high>{_NUMBER})\])?"
    rf"\s*(?P<relation><=|>=)(?P<value>{_NUMBER})"
)
_UNBOUNDED = (LATENCY, TOKENS, COST)
_CALLS_TO_MISS_A_METRIC = 20
_FEWEST_CALLS, _ENOUGH_CALLS = 1.35, 1.6
"""The calls that the bets take to pass a flawless model, as multiples of the binomial test's."""


@dataclass(frozen=True)
class Guard:
    """A limit on the mean of a `metric` within `bounds`, or on its `percent`-th percentile."""

    metric: str
    at_most: bool
    value: float
    percent: float | None = None
    bounds: tuple[float, float] | None = None

    @classmethod
    def parse(cls, text: str) -> "Guard":
        found = _GUARD.fullmatch(text) if isinstance(text, str) else None
        if found is None or not math.isfinite(float(found["value"])):
            raise InputError(
                f"The guard {text!r:.80} cannot be read. Give a metric, <= or >=, and a number, in "
                "quotes: 'refused<=0.05' for a mean, or 'latency.p95<=8' for a percentile."
            )
        guard = cls(
            found["metric"],
            at_most=found["relation"] == "<=",
            value=float(found["value"]),
            percent=float(found["percent"]) if found["percent"] else None,
            bounds=(float(found["low"]), float(found["high"])) if found["low"] else None,
        )
        guard._check()
        return guard

    def __str__(self) -> str:
        name = self.metric
        if self.percent is not None:
            name += f".p{self.percent:.12g}"
        elif self.bounds:
            name += "[{:.12g},{:.12g}]".format(*self.bounds)
        return f"{name}{self._limit}"

    @property
    def scale(self) -> Scale:
        """That of what is averaged: the metric, or whether a call is past the value."""
        if self.percent is not None:
            return Scale(lower_is_better=True)
        return Scale(*(self.bounds or (0.0, 1.0)), lower_is_better=self.at_most)

    @property
    def limit(self) -> float:
        """The limit on that average. The 95th percentile is at most 8 if at most 5% are over 8."""
        if self.percent is None:
            return self.value
        return round((100 - self.percent if self.at_most else self.percent) / 100, 14)

    @property
    def pivot(self) -> float:
        return float(self.scale.to_unit(self.limit))

    def unit_value(self, value: float | None) -> ScoreRange:
        """Put one call's metric on the unit scale. A missing one could have been anything."""
        if value is None:
            return ScoreRange.of(None)
        if self.percent is not None:
            value = float(value > self.value if self.at_most else value < self.value)
        return ScoreRange.of(self.scale.to_unit(value))

    def check_value(self, value: float | None, place: str) -> None:
        scale = self.scale
        if self.percent is None and value is not None and not scale.low <= value <= scale.high:
            raise InputError(
                f"{place}: {self.metric} is {value:g}, and the guard {str(self)!r} takes it to be "
                f"from {scale.low:g} to {scale.high:g}. {self._remedy}"
            )

    def _check(self) -> None:
        problem, (low, high) = None, self.bounds or (0.0, 1.0)
        if self.percent is not None:
            if not 0 < self.percent < 100:
                problem = "needs a percentile above 0 and under 100, as in .p95."
        elif self.bounds and not (low < high and math.isfinite(high - low)):
            problem = "needs the lowest value first in its brackets, and then the highest."
        elif self.bounds is None and self.metric in _UNBOUNDED:
            problem = f"limits a mean that one rare call could raise without bound. {self._remedy}"
        elif not low <= self.value <= high:
            problem = f"limits the mean of a metric from {low:g} to {high:g}. {self._remedy}"
        if problem:
            raise InputError(f"The guard {str(self)!r} {problem}")

    @property
    def _limit(self) -> str:
        return f"{'<=' if self.at_most else '>='}{self.value:.12g}"

    @property
    def _remedy(self) -> str:
        quantile = shlex.quote(f"{self.metric}.p{95 if self.at_most else 5}{self._limit}")
        ranged = shlex.quote(f"{self.metric}[LOW,HIGH]{self._limit}")
        return f"Limit a percentile, as in --guard {quantile}, or give its range: {ranged}."


def parse_guards(guards: Sequence[str] | str | None) -> list[Guard]:
    if guards is not None and not isinstance(guards, Sequence):
        raise InputError(f"guards is {guards!r:.60}; give a list, such as ['refused<=0.05'].")
    texts = [guards] if isinstance(guards, str) else guards or ()
    return list(dict.fromkeys(map(Guard.parse, texts)))


def check_reported(guards: Sequence[Guard], reported: Collection[str], who: str) -> None:
    """Refuse a guard on a metric that is not among those which `who` is known to report."""
    for guard in guards:
        if guard.metric not in reported:
            raise InputError(_unreported(guard, reported, f"{who} reports no metric"))


def _unreported(guard: Guard, reported: Collection[str], lead: str) -> str:
    others = f"The metrics are {listed(sorted(reported), most=20)}" if reported else "It has none"
    return (
        f"{lead} {guard.metric!r}, which the guard {str(guard)!r} needs. {others}. Correct the "
        "name, or return it as a number in Outcome.metrics on every call."
    )


def warn_if_out_of_reach(guard: Guard, units: int, alpha: float, *, can_ask_again: bool) -> None:
    """Say so if even a flawless model would not pass on so few independent calls."""
    if guard.pivot ** (units / _FEWEST_CALLS) <= alpha:
        return
    remedies = ["--over run"]
    if guard.pivot < 1:
        needed = math.ceil(_ENOUGH_CALLS * math.log(alpha, guard.pivot))
        more = " (or a --budget for as many)" if can_ask_again else ""
        remedies = [f"about {needed:,} items{more}"]
    if (pivot := math.floor(100 * alpha ** (_ENOUGH_CALLS / units)) / 100) >= TIGHT_GUARD:
        looser = replace(guard, value=guard.scale.from_unit(pivot))
        if guard.percent is not None:
            looser = replace(guard, percent=100 * (pivot if guard.at_most else 1 - pivot))
        remedies.append(f"--guard {shlex.quote(str(looser))}")
    warn(
        f"On {units:,} independent items, the guard {str(guard)!r} is out of reach even for a "
        f"flawless model. A pass would take {', '.join(remedies)}, or --block-on regression, which "
        "blocks only a proved failure."
    )


@dataclass(frozen=True, kw_only=True)
class GuardVerdict:
    """What is known of one guard.

    Attributes
    ----------
    guard, metric
        The guard as text, and the metric that it limits.
    measure
        What the figures are of: ``"mean"``, or for a percentile such words as ``"share over 8"``.
    estimate, low, high, limit
        The estimate is None if no call reported the metric. Each interval has the run's level on
        its own.
    verdict
        ``"pass"``, ``"fail"`` or ``"undecided"``. A pass has the run's level on its own, and all
        the run's fails have it together.
    calls, missing
        How many calls the guard was applied to, and how many of them lacked the metric.
    """

    guard: str
    metric: str
    measure: str
    estimate: float | None
    low: float
    high: float
    limit: float
    verdict: Standing
    calls: int
    missing: int

    def show(self, value: float, shares: Collection[str]) -> str:
        """Write a figure as the table of metrics does, where the `shares` are only ever 0 or 1."""
        is_share = self.measure != "mean" or self.metric in shares
        return f"{value:z.1%}" if is_share else f"{value:z.3g}"

    def breach(self, shares: Collection[str]) -> str:
        """Say what a failure proves."""
        side = "above" if self.high > self.limit else "below"
        about = "" if self.low == self.high else "roughly "
        limit, estimate = (self.show(value, shares) for value in (self.limit, self.estimate or 0))
        return (
            f"the guard {self.guard!r} is broken. Its {self.measure} is {side} {limit}, at "
            f"{about}{estimate}"
        )


def guard_table(rows: Sequence[GuardVerdict], level: str, shares: Collection[str]) -> Table:
    has_gaps = any(row.missing for row in rows)
    cells = [
        {
            "guard": row.guard,
            "measure": row.measure,
            "limit": row.show(row.limit, shares),
            "estimate": "" if row.estimate is None else row.show(row.estimate, shares),
            "interval": f"{row.show(row.low, shares)} to {row.show(row.high, shares)}",
            "missing": f"{row.missing:,} of {row.calls:,}" if has_gaps else None,
            "verdict": row.verdict,
        }
        for row in rows
    ]
    return Table.of(f"Guards (each with its own {level} interval)", cells)


class GuardedCalls:
    """Reads the guards' values from a model's outcomes, and counts those that are missing."""

    def __init__(self, guards: Sequence[Guard]) -> None:
        self.guards = guards
        self.reported: Counter[str] = Counter()
        self._calls = self._scored = 0

    def check(self, outcome: Outcome, place: str) -> None:
        for guard in self.guards:
            for metrics in metrics_by_attempt(outcome):
                guard.check_value(metrics.get(guard.metric), place)

    def read(self, outcome: Outcome, attempts: int | None) -> list[ScoreRange]:
        """Return each guard's unit value, averaged over the first so many `attempts`."""
        calls = metrics_by_attempt(outcome)[:attempts]
        self._calls += len(calls)
        self._scored += outcome.failure is None
        self.reported.update(name for metrics in calls for name in metrics)
        values = ([g.unit_value(call.get(g.metric)) for call in calls] for g in self.guards)
        return [ScoreRange(*map(fmean, zip(*own, strict=True))) for own in values]

    def lack_a_metric(self, after: int = _CALLS_TO_MISS_A_METRIC) -> bool:
        """Say whether a guard's metric has never come, `after` so many calls with a score."""
        return self._scored >= after and not all(self.reported[g.metric] for g in self.guards)

    @property
    def mostly_lack_a_metric(self) -> bool:
        return any(self.reported[guard.metric] < self._calls / 2 for guard in self.guards)

    def rows(self, findings: Sequence[Finding]) -> tuple[GuardVerdict, ...]:
        """Put each finding in its metric's units, failed guards first."""
        rows = map(self._row, self.guards, findings)
        return tuple(sorted(rows, key=lambda row: row.verdict != "fail"))

    def warnings(self) -> list[str]:
        notes = []
        for guard in self.guards:
            missing = self._calls - self.reported[guard.metric]
            if self._scored and missing == self._calls:
                notes.append(_unreported(guard, self.reported, "The model reported no metric"))
            elif missing:
                notes.append(
                    f"{missing:,} of {self._calls:,} calls lack the metric {guard.metric!r}, and "
                    f"count against a pass of the guard {str(guard)!r}."
                )
        return notes

    def _row(self, guard: Guard, found: Finding) -> GuardVerdict:
        scale, reported = guard.scale, self.reported[guard.metric]
        low, high = scale.interval(found.low, found.high)
        assert found.standing is not None
        if found.standing != "undecided":  # A change of units must not round it across the limit.
            keep = min if (found.standing == "pass") == scale.lower_is_better else max
            low, high = keep(low, guard.limit), keep(high, guard.limit)
        share = f"share {'over' if guard.at_most else 'under'} {guard.value:g}"
        return GuardVerdict(
            guard=str(guard),
            metric=guard.metric,
            measure="mean" if guard.percent is None else share,
            estimate=min(max(scale.from_unit(found.estimate), low), high) if reported else None,
            low=low,
            high=high,
            limit=guard.limit,
            verdict=found.standing,
            calls=self._calls,
            missing=self._calls - reported,
        )
