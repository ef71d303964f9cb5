"""Backtests of the verbs that bound one mean: `estimate`, `certify`, `gate` and `compare`."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, ClassVar

import numpy as np
from scipy.special import ndtri

from stopwise.api.backtest.trials import MODEL, Setting, Trials, Truths, points, ratio
from stopwise.data.arrays import Floats
from stopwise.data.errors import InputError, check_between
from stopwise.data.pool import Pool
from stopwise.data.scale import Scale
from stopwise.methods.certify import Certify, CertifyResult
from stopwise.methods.compare.pair import NEW, OLD
from stopwise.methods.compare.procedure import Compare
from stopwise.methods.compare.result import CompareResult
from stopwise.methods.estimate import Estimate
from stopwise.methods.gate import Gate, GateResult
from stopwise.methods.result import IntervalResult, TracePoint
from stopwise.stats.betting import TOLERANCE

_BANDS = (0.0, 0.02, 0.05, 0.1, 1.0)
"""Verdicts are averaged by how far the truth is from the limit, in shares of the score range."""
_POWER = 0.8


def _covers(result: IntervalResult, mean: float, rounding: float) -> bool:
    """Say whether the interval held: if certified, at every step at which one could stop."""
    looks: list[TracePoint | IntervalResult] = [result]
    if result.promise == "certified":
        looks += result.trace
    return all(look.low - rounding <= mean <= look.high + rounding for look in looks)


# Intervals


@dataclass(frozen=True, kw_only=True)
class BacktestRow:
    """Means over the runs of one way to hold out, at one budget or width.

    Attributes
    ----------
    hold_out, task
        The way of holding out, and the task if each is held out in turn.
    budget, width, runs
        What the verb was given, and how many runs the means are of.
    error, interval_width
        The absolute error of the estimate, and the interval's width, in the units of the scores.
    coverage
        The share of runs whose interval held the truth; for `certify`, at every step.
    calls, full_run
        The calls made, and those of a full run.
    random_error, random_width
        What a simple random sample of as many calls gives, by the normal approximation. Where
        `estimate` itself drew one, the error is that of the plain mean of the same draws.
    random_calls
        The size of a one-look random sample with the asked width, were its variance known.
        That is a hard yardstick, since such a sample is not valid if you look early.
    """

    hold_out: str
    task: str | None = None
    budget: int | None = None
    width: float | None = None
    runs: int
    error: float
    coverage: float
    interval_width: float
    calls: float
    full_run: float
    random_error: float
    random_width: float
    random_calls: float


class IntervalTrials(Trials[IntervalResult, BacktestRow]):
    """An interval for a model's recorded mean, beside that of a simple random sample."""

    row = BacktestRow
    yardstick = "a one-look random sample"

    def measure(
        self, result: IntervalResult, truths: Truths, asked: Sequence[int]
    ) -> dict[str, float]:
        truth, weights, size = truths[MODEL], self.pool.weights, len(self.pool)
        mean = float(weights @ truth)
        variance = float(weights @ (truth - mean) ** 2) * size / (size - 1)
        standard_error = math.sqrt(variance / result.calls)
        # A normal interval is 2 z standard errors wide.
        across = 2 * float(ndtri((1 + result.confidence) / 2))
        # Replayed scores never vary, which lessens a sample's error by the finite population
        # correction, but not its interval over reruns.
        unasked = max(1 - result.calls / size, 0)
        random_calls: float = result.calls
        if isinstance(result, CertifyResult) and result.width:
            random_calls = min((across / result.width) ** 2 * variance, size)
        return {
            "error": abs(result.estimate - mean),
            "coverage": _covers(result, mean, 1e-9 * self.pool.scale.span),
            "interval_width": result.high - result.low,
            "calls": result.calls,
            "full_run": size,
            # The mean absolute value of a normal error is sqrt(2 / pi) standard errors.
            "random_error": standard_error * math.sqrt(unasked * 2 / math.pi),
            "random_width": across * standard_error,
            "random_calls": random_calls,
        }

    @classmethod
    def cells(cls, row: BacktestRow, scale: Scale) -> dict[str, str | None]:
        return {
            "budget": f"{row.budget:,}" if row.budget else None,
            "asked": f"{row.width:g}" if row.width else None,
            "runs": f"{row.runs:,}",
            "covers": f"{row.coverage:.0%}",
            "error": f"{points(row.error, scale)} ({points(row.random_error, scale)})",
            "width": f"{points(row.interval_width, scale)} ({points(row.random_width, scale)})",
            "calls": f"{row.calls:,.0f} ({row.random_calls:,.0f})" if row.width else None,
            "full run": f"{row.full_run:,.0f}",
        }


def _how_often_covered(rows: Sequence[BacktestRow]) -> str:
    return f"its intervals held in {fmean(row.coverage for row in rows):.0%} of runs"


class EstimateTrials(IntervalTrials):
    """`estimate` at each budget."""

    procedure = Estimate
    usual_budgets = (25, 50, 100)
    withheld = Trials.withheld | {"reference", "reference_name"}

    def measure(
        self, result: IntervalResult, truths: Truths, asked: Sequence[int]
    ) -> dict[str, float]:
        measures, truth = super().measure(result, truths, asked), truths[MODEL]
        if result.promise == "one look" and np.ptp(self.pool.weights) == 0:
            # These draws are a simple random sample, and their own mean is the sharpest yardstick.
            measures["random_error"] = abs(float(truth[asked].mean() - truth.mean()))
        return measures

    @classmethod
    def finding(cls, rows: Sequence[BacktestRow]) -> str:
        times = ratio([row.error for row in rows], [row.random_error for row in rows])
        return f"had {times} the error of a random sample, and {_how_often_covered(rows)}"


class CertifyTrials(IntervalTrials):
    """`certify` to each width."""

    procedure = Certify

    @classmethod
    def sizes(
        cls, budgets: Sequence[int] | None, widths: Sequence[float] | None, scale: Scale
    ) -> list[Setting]:
        if budgets:
            raise InputError(
                "A backtest of certify runs to a width. Give widths in place of budgets."
            )
        widths = widths or (0.1 * scale.span, 0.05 * scale.span)
        return [{"width": check_between("width", width, 0, scale.span)} for width in widths]

    @classmethod
    def finding(cls, rows: Sequence[BacktestRow]) -> str:
        times = ratio([row.calls for row in rows], [row.random_calls for row in rows])
        return f"took {times} the calls of {cls.yardstick}, and {_how_often_covered(rows)}"


# Verdicts


@dataclass(frozen=True, kw_only=True)
class VerdictRow:
    """Means over the runs of `gate` or `compare` whose truth lay at some distance from the limit.

    Runs are grouped by that distance, since their calls mostly depend on it.

    Attributes
    ----------
    hold_out, task
        The way of holding out, and the task if each is held out in turn.
    budget, runs
        The budget, or None for the verb's own, and how many runs the means are of.
    calls, full_run
        The calls made, and those of a full run. In `compare`, both sides count.
    limit, distance
        The threshold or the margin, and the least and greatest distance, in the scores' units.
    decided, wrong, coverage
        The shares of runs that gave a verdict, that gave a false one, and whose interval held the
        truth at every step.
    random_calls
        The calls of a one-look test with 80% power, were the truth and its variance known, and
        at most those of a full run.
    """

    hold_out: str
    task: str | None
    budget: int | None
    limit: float
    distance: tuple[float, float]
    runs: int
    decided: float
    wrong: float
    coverage: float
    calls: float
    full_run: float
    random_calls: float


class VerdictTrials(Trials[Any, VerdictRow]):
    """A verdict on a recorded mean, beside a one-look test that is told the truth."""

    row = VerdictRow
    yardstick = "a one-look test"
    limit: ClassVar[str]
    """The option that the verdict turns on."""

    @abstractmethod
    def tested(self, truths: Truths) -> Floats:
        """Give each item's value of the quantity whose mean is judged."""

    @abstractmethod
    def lead(self, result: Any, mean: float) -> float:
        """Give how far the true mean is on the good side of the limit."""

    def tails(self, result: Any) -> int:
        """Give the number of sides on which the one-look test spends its level."""
        return 1

    @property
    def sign(self) -> int:
        return -1 if self.pool.scale.lower_is_better else 1

    def measure(self, result: Any, truths: Truths, asked: Sequence[int]) -> dict[str, float]:
        pool, truth = self.pool, self.tested(truths)
        mean, rounding = float(pool.weights @ truth), TOLERANCE * pool.scale.span
        lead = self.lead(result, mean)
        meets = lead >= -rounding
        is_right = {
            "undecided": True,
            "pass": meets,
            "not_worse": meets,
            "better": self.sign * mean > rounding,
            "fail": not meets,
            "worse": not meets,
        }
        # A z-test reaches the power after (z_level + z_power)² variance / lead² draws.
        across = ndtri(1 - (1 - result.confidence) / self.tails(result)) + ndtri(_POWER)
        variance = float(pool.weights @ (truth - mean) ** 2)
        draws = across**2 * variance / lead**2 if abs(lead) > rounding else len(pool)
        return {
            "decided": result.verdict != "undecided",
            "wrong": not is_right[result.verdict],
            "coverage": _covers(result, mean, rounding),
            "calls": result.calls,
            "full_run": result.full_run,
            "random_calls": len(truths) * float(np.clip(draws, 1, len(pool))),
        }

    def group(self, result: Any, truths: Truths) -> dict[str, Any]:
        span = self.pool.scale.span
        lead = self.lead(result, float(self.pool.weights @ self.tested(truths)))
        band = int(np.searchsorted(_BANDS[1:-1], abs(lead) / span + TOLERANCE))
        return {
            "limit": self.options.get(self.limit, 0.0),
            "distance": (span * _BANDS[band], span * _BANDS[band + 1]),
        }

    @classmethod
    def finding(cls, rows: Sequence[VerdictRow]) -> str:
        runs = [row.runs for row in rows]
        times = ratio([r.runs * r.calls for r in rows], [r.runs * r.full_run for r in rows])
        return (
            f"took {times} the calls of a full run. It decided "
            f"{fmean([row.decided for row in rows], runs):.0%} of runs, and was wrong in "
            f"{sum(row.runs * row.wrong for row in rows):,.0f} of {sum(runs):,}"
        )

    @classmethod
    def cells(cls, row: VerdictRow, scale: Scale) -> dict[str, str | None]:
        return {
            "budget": f"{row.budget:,}" if row.budget else None,
            "from the limit": " to ".join(points(end, scale) for end in row.distance),
            "runs": f"{row.runs:,}",
            "decided": f"{row.decided:.0%}",
            "wrong": f"{row.wrong:.0%}",
            "calls": f"{row.calls:,.0f} ({row.random_calls:,.0f})",
            "full run": f"{row.full_run:,.0f}",
        }

    def _shuffled(self, truths: Truths) -> list[Floats]:
        scores = list(truths.values())
        return [scores[at] for at in self.options["rng"].permutation(len(scores))]


class GateTrials(VerdictTrials):
    """`gate` on each model, by default at the median model's score."""

    procedure = Gate
    limit = "threshold"
    withheld = Trials.withheld | {"task_threshold"}

    @classmethod
    def defaults(cls, pool: Pool) -> dict[str, Any]:
        assert pool.history is not None
        # Each past model's mean is over the items that it has.
        scores = np.ma.masked_invalid(pool.history.scores)
        means = np.ma.filled(np.ma.average(scores, axis=1, weights=pool.weights), np.nan)
        return {"threshold": float(pool.scale.from_unit(np.clip(np.nanmedian(means), 0, 1)))}

    def assign_roles(self, truths: Truths, repeats: int) -> Iterator[Truths]:
        for _ in range(repeats):
            for truth in self._shuffled(truths):
                yield {MODEL: truth}

    def tested(self, truths: Truths) -> Floats:
        return truths[MODEL]

    def lead(self, result: GateResult, mean: float) -> float:
        return self.sign * (mean - result.threshold)

    @classmethod
    def facts(cls, row: VerdictRow, scale: Scale) -> list[tuple[str, str]]:
        return [("Threshold", scale.show(row.limit))]


class CompareTrials(VerdictTrials):
    """`compare` on each model, with another that is held out with it as the old one."""

    procedure = Compare
    limit = "margin"
    fewest_models = 2
    withheld = Trials.withheld | {"task_margin"}

    def assign_roles(self, truths: Truths, repeats: int) -> Iterator[Truths]:
        for _ in range(repeats):
            ring = self._shuffled(truths)
            for at, new in enumerate(ring):
                yield {NEW: new, OLD: ring[at - 1]}

    def tested(self, truths: Truths) -> Floats:
        return truths[NEW] - truths[OLD]

    def lead(self, result: CompareResult, mean: float) -> float:
        return self.sign * mean + result.margin

    def tails(self, result: CompareResult) -> int:
        return 1 if result.margin else 2

    @classmethod
    def facts(cls, row: VerdictRow, scale: Scale) -> list[tuple[str, str]]:
        return [("Margin", scale.show_difference(row.limit).lstrip("+"))] if row.limit else []
