"""The rows that a verdict gives for its tasks, and the warning of one that has collapsed."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from scipy.special import ndtri

from stopwise.data.errors import listed
from stopwise.data.pool import Pool
from stopwise.methods.guards import GuardVerdict, guard_table
from stopwise.methods.result import IntervalResult, Promise, tone_of
from stopwise.methods.subject import Subject, on_side_of
from stopwise.methods.summary import Table
from stopwise.stats.certified.decision import Finding, TaskAverages
from stopwise.stats.certified.goals import Standing
from stopwise.stats.certified.parameters import PARAMETERS


@dataclass(frozen=True, kw_only=True)
class TaskVerdict:
    """One task's score in `gate`, or its new minus old in `compare`.

    Attributes
    ----------
    task
        The task's name.
    items, scored
        How many items the task has, and how many of them were scored.
    estimate, low, high
        The estimate is None if none was. Each interval has the run's level on its own.
    promise
        The run's own if tasks were given limits. Otherwise ``"observed"``: the interval is
        approximate, and does not allow for when the run stopped.
    limit, verdict
        The task's threshold or margin and the verdict on it, or None if it has none. A pass has the
        run's level on its own, and all the fails have it together.
    new, old
        In `compare`, each side's estimated score.
    """

    task: str
    items: int
    scored: int
    estimate: float | None
    low: float
    high: float
    promise: Promise
    limit: float | None = None
    verdict: str | None = None
    new: float | None = None
    old: float | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class VerdictResult(IntervalResult):
    """A verdict on a mean.

    A run that stops on its verdict has only a rough `estimate`, and an interval that is no narrower
    than the verdict needed.

    Attributes
    ----------
    tasks
        A `TaskVerdict` for each task, the worst first.
    guards
        A `GuardVerdict` for each guard, the failed ones first. A pass needs them all, and any can
        fail.
    """

    tasks: tuple[TaskVerdict, ...] = ()
    guards: tuple[GuardVerdict, ...] = ()
    _is_thinned: bool = field(default=False, compare=False)
    """Whether clusters or weights leave a population fewer independent scores than items."""
    _failing_verdict: ClassVar[str]

    def _headline(self) -> str:
        if broken := [row.breach(self._shares) for row in self.guards if row.verdict == "fail"]:
            return f"{self._failing_verdict}: {'; '.join(broken)}."
        if self._unreported and self.stop_reason == "failures":
            return f"Undecided: no call reported {listed(self._unreported)}, which a guard needs."
        headline = self._on_the_score()
        if still := [row.guard for row in self.guards if row.verdict == "undecided"]:
            if tone_of(self) != "bad":
                headline += f" It is not settled whether the model keeps to {listed(still)}."
        elif self.guards:
            headline += " Every guard holds."
        return headline

    @abstractmethod
    def _on_the_score(self) -> str:
        """Give the headline as far as the score and its tasks decide it."""

    @property
    def _unreported(self) -> list[str]:
        return [row.metric for row in self.guards if 0 < row.calls == row.missing]

    @property
    def _shares(self) -> set[str]:
        return {metric.name for metric in self.metrics if metric.median is None}

    def _why_stopped(self) -> str:
        if self.stop_reason == "failures" and not self.failed:
            return "too many calls lack a guard's metric"
        return super()._why_stopped()

    def _tables(self) -> list[Table]:
        return [guard_table(self.guards, self._level, self._shares)]

    def _tasks_that(self, verdict: str) -> list[TaskVerdict]:
        return [row for row in self.tasks if row.verdict == verdict]

    @property
    def _is_suite(self) -> bool:
        return any(row.verdict for row in self.tasks)

    def _open_headline(self, claim: str) -> str:
        """Lead with what a run without a proved verdict did establish."""
        if self:
            margin = getattr(self, "margin", None)
            beyond = " beyond the limits" if margin or self._is_suite else ""
            return f"Not blocked, as no regression{beyond} is proved: {claim}."
        if self.stop_reason == "failures" and self.failed:
            claim += ". Failed calls may hide a loss"
        return f"Undecided: {claim}."

    def _rough(self, show: Callable[[float], str]) -> str:
        """Give the estimate, and what is proved of it. A stop on a verdict leaves it rough."""
        if self.low == self.high:
            return f"exactly {show(self.estimate)}"
        ends = _between(self.low, self.high, show)
        if self.promise != "certified" or self.stop_reason != "decided":
            return f"{show(self.estimate)} ({self._level} interval {ends})"
        return f"roughly {show(self.estimate)} (proved: {self._proved_bound() or ends})"

    @abstractmethod
    def _proved_bound(self) -> str | None:
        """Word the end of the interval that faces the limit, or None if it straddles the limit."""

    def _task_table(self, name: str, show: Callable[[float], str]) -> list[Table]:
        """Tabulate the tasks, whose estimates are called `name` and written by `show`."""
        has_scores = any(row.scored for row in self.tasks)
        if not has_scores or (len(self.tasks) < 2 and not self._is_suite):
            return []
        exact = [self._is_exact(row.low, row.high) for row in self.tasks]
        rows = [
            {
                "task": row.task,
                "scored": f"{row.scored:,} of {row.items:,}",
                "old": None if row.old is None else self._scale.show(row.old),
                "new": None if row.new is None else self._scale.show(row.new),
                name: "" if row.estimate is None else show(row.estimate),
                "interval": "exact" if is_exact else _between(row.low, row.high, show),
                "verdict": (row.verdict or "no limit").replace("_", " ")
                if self._is_suite
                else None,
            }
            for row, is_exact in zip(self.tasks, exact, strict=True)
        ]
        kind = f"each with its own {self._level} interval"
        if all(exact):
            kind = "exact for these items"
        elif self.tasks[0].promise == "observed":
            kind = f"approximate {self._level} intervals, not certified"
        return [Table.of(f"Tasks, worst first ({kind})", rows)]


def observed_findings(averages: TaskAverages, confidence: float) -> list[Finding]:
    """Give each task a normal interval, stretched to hold its plain mean. It is not certified."""
    reach = float(ndtri((1 + confidence) / 2)) * averages.error
    low = np.clip(np.fmin(averages.centre - reach, averages.mean), 0, 1)
    high = np.clip(np.fmax(averages.centre + reach, averages.mean), 0, 1)
    return [
        Finding(*ends)
        for ends in zip(*(a.tolist() for a in (averages.mean, low, high)), strict=True)
    ]


def task_rows(
    pool: Pool,
    subject: Subject,
    findings: Sequence[Finding],
    averages: TaskAverages,
    *,
    promise: Promise,
    limits: Sequence[float | None],
    verdicts: Mapping[Standing, str],
    sign: int = 1,
) -> list[TaskVerdict]:
    """Put each task's finding in the user's units: failed tasks first, then by estimate.

    A limit times `sign` is the value at which its verdict turns.
    """
    if pool.items.tasks == ("",):
        return []
    rows, sizes = [], np.bincount(pool.tasks).tolist()
    for at, (estimate, low, high, standing) in enumerate(findings):
        scored = int(averages.scored[at])
        low, high = subject.in_user_units(low, high)
        ends = {"low": low, "estimate": subject.in_user_units(estimate, estimate)[0], "high": high}
        if standing in ("pass", "fail"):
            above = (standing == "pass") != pool.scale.lower_is_better
            ends = on_side_of(sign * (limits[at] or 0) + 0.0, ends, above=above)
        row = TaskVerdict(
            task=pool.items.tasks[at],
            items=sizes[at],
            scored=scored,
            estimate=ends["estimate"] if scored else None,
            low=ends["low"],
            high=ends["high"],
            promise=promise if limits else "observed",
            limit=limits[at] if limits else None,
            verdict=standing and verdicts[standing],
        )
        rows.append(((standing != "fail", not scored, estimate if scored else 0, at), row))
    return [row for _, row in sorted(rows, key=lambda entry: entry[0])]


def collapsed(pool: Pool, averages: TaskAverages, usual: float, unit: float) -> set[str]:
    """Find the tasks that lie far under `usual`, by more than chance among so many would give."""
    if (count := len(pool.items.tasks)) < 2:
        return set()
    by_chance = -float(ndtri(PARAMETERS.false_collapses / count)) * averages.error
    far = averages.mean <= usual - unit * PARAMETERS.collapse
    return {
        pool.items.tasks[at] for at in np.flatnonzero(far & (averages.centre + by_chance < usual))
    }


def _between(low: float, high: float, show: Callable[[float], str]) -> str:
    return f"{show(low).removesuffix(' points')} to {show(high)}"
