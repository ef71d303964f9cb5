"""What `estimate` returns."""

import math
from dataclasses import dataclass

from stopwise.methods.result import NO_SCORE, IntervalResult, Observation
from stopwise.methods.summary import Table


@dataclass(frozen=True, slots=True, kw_only=True)
class TaskEstimate:
    """One task's mean, with an interval of its own: the tasks' do not all hold at once.

    Attributes
    ----------
    task
        The task's name.
    estimate, low, high
        In the user's units. The estimate is NaN if a random sample missed the task.
    items, seen
        How many items the task has, and how many scores were seen on them.
    """

    task: str
    estimate: float
    low: float
    high: float
    items: int
    seen: int


@dataclass(frozen=True, kw_only=True, repr=False)
class EstimateResult(IntervalResult):
    """A mean score from a small budget.

    Its promise is ``"model-based"`` or ``"one look"``. A random sample without any score has the
    estimate NaN, which is ``null`` in JSON.

    Attributes
    ----------
    tasks
        A `TaskEstimate` for each task, if there are several.
    unlike_history
        Whether the model scores outside the past models' range or against their pattern, so that
        the interval is less to be trusted.
    parent
        The past model of which the scores show this one to be nearly a copy, if there is one.
    failures_are_open
        Whether the interval allows for any score on failed calls, which the estimate leaves out.
    sources, abstained
        With ``method="proeval"``: the past models used, and whether it is too unsure to answer, as
        its standard deviation is over 5% of the score range.
    observed
        An `Observation` for each outcome, which lets this result serve as `known`.
    """

    tasks: tuple[TaskEstimate, ...]
    unlike_history: bool
    parent: str | None = None
    failures_are_open: bool = False
    sources: tuple[str, ...]
    abstained: bool
    observed: tuple[Observation, ...]

    @property
    def _has_no_score(self) -> bool:
        """Whether the estimate, if there is one, comes from the history alone."""
        is_unscored = all(seen.score is None for seen in self.observed)
        return math.isnan(self.estimate) or (is_unscored and self.promise == "model-based")

    def _headline(self) -> str:
        if self._has_no_score:
            return NO_SCORE
        if self._is_exact(self.low, self.high):
            return f"The score is {self._scale.show(self.estimate)}."
        if self.failures_are_open:
            show, level = self._scale.show, self._level
            return (
                f"The score is between {show(self.low)} and {show(self.high)} ({level} interval), "
                "whatever the failed calls would have scored. The other calls suggest "
                f"{show(self.estimate)}."
            )
        return f"The score is about {self._score_and_interval()}."

    def _facts(self) -> list[tuple[str, str]]:
        facts = super()._facts()
        if self.parent is not None:
            facts.append(("Nearly a copy of", self.parent))
        if self.sources:
            facts.append(("Method", f"ProEval, from {len(self.sources):,} past models"))
        return facts

    def _asked_every_item(self) -> bool:
        return len({(seen.task, seen.item) for seen in self.observed}) == self.full_run

    def _tables(self) -> list[Table]:
        rows = []
        for task in self.tasks:
            ends = task.low, task.high
            estimate = "-" if math.isnan(task.estimate) else self._scale.show(task.estimate)
            interval = "exact" if self._is_exact(*ends) else self._show_ends(*ends)
            rows.append((task.task, estimate, interval, f"{task.seen:,} of {task.items:,}"))
        if self._has_no_score or all(math.isnan(task.estimate) for task in self.tasks):
            return []
        return [Table("By task", ("task", "estimate", "interval", "scored"), rows)]
