"""Whether a model's score meets a threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Unpack, get_args

import numpy as np

from stopwise.data.errors import InputError, check_between, listed
from stopwise.data.items import Item
from stopwise.data.options import BlockOn, Over
from stopwise.data.results import Results
from stopwise.methods.blocking import (
    blocks_only_losses,
    warn_if_threshold_is_out_of_reach,
)
from stopwise.methods.labels import LabelledModel, Labels, RatioOfLabels
from stopwise.methods.pooled import Known, ProcedureOptions
from stopwise.methods.procedure import Rng
from stopwise.methods.result import NO_SCORE, Observation, StopReason
from stopwise.methods.subject import SURROGATE, on_side_of
from stopwise.methods.summary import Table
from stopwise.methods.task_rows import (
    VerdictResult,
    collapsed,
    observed_findings,
    task_rows,
)
from stopwise.methods.verdict import VerdictProcedure
from stopwise.stats.beliefs.forecast import Forecast
from stopwise.stats.certified.decision import Decision
from stopwise.stats.certified.goals import Limit, Limits, PastPivot, TaskLimit, by_task

GateVerdict = Literal["pass", "fail", "not_blocked", "undecided"]


@dataclass(frozen=True, kw_only=True, repr=False)
class GateResult(VerdictResult):
    """A certified verdict on a threshold.

    Attributes
    ----------
    verdict
        What is proved.

        - ``"pass"``: the score is at least `threshold`, or at most that if lower is better. Every
          task with a threshold meets it too, and every guard holds.
        - ``"fail"``: the score, a task or a guard misses its limit.
        - ``"undecided"``: neither could be proved.
        - ``"not_blocked"``: with ``block_on="regression"``, neither could be proved, and the run
          was not cut short by a cap or by failed calls.
    observed
        Every score that the result rests on, with those of a `known` run.
    ratio
        With a `positive` label, what the verdict and the interval are of.
    threshold
        The score that was asked for.
    """

    verdict: GateVerdict
    threshold: float
    observed: tuple[Observation, ...]
    ratio: RatioOfLabels | None = None
    _failing_verdict = "Fail"

    def _on_the_score(self) -> str:
        if self.verdict == "undecided" and all(seen.score is None for seen in self.observed):
            return f"Undecided. {NO_SCORE}"
        if self.verdict == "undecided" and self.ratio and not self.ratio.is_defined:
            return f"Undecided. {self.ratio.why_undefined}"
        show, score = self._scale.show, f"the {self.ratio or 'score'}"
        if failed := self._tasks_that("fail"):
            task, limit = failed[0].task, failed[0].limit or 0
            return f"Fail: the task {task!r} misses its threshold of {show(limit)}."
        threshold = f"the threshold of {show(self.threshold)}"
        if self.verdict in ("pass", "fail"):
            claim = f"{score} {'meets' if self else 'misses'} {threshold}"
            if self and self._is_suite:
                claim += ", and each task meets its own"
            return f"{self.verdict.capitalize()}: {claim}."
        claim = f"{score} is between {show(self.low)} and {show(self.high)}"
        if self.low < self.threshold < self.high:
            claim += f", so it may or may not meet {threshold}"
        elif self.high < self.threshold if self.lower_is_better else self.low > self.threshold:
            claim += f", which meets {threshold}"
        if still := self._tasks_that("undecided"):
            claim += f"; {listed(row.task for row in still)} may or may not meet the task threshold"
        return self._open_headline(claim)

    def _proved_bound(self) -> str | None:
        # A fail rules out an end that lies on the threshold.
        is_open = self.verdict == "fail" and self.threshold in (self.low, self.high)
        if self.low >= self.threshold:
            return f"{'above' if is_open else 'at least'} {self._scale.show(self.low)}"
        if self.high <= self.threshold:
            return f"{'below' if is_open else 'at most'} {self._scale.show(self.high)}"
        return None

    def _facts(self) -> list[tuple[str, str]]:
        scored = any(seen.score is not None for seen in self.observed)
        if self.ratio:
            scored = self.ratio.is_defined
        score = self._rough(self._scale.show)
        return [*[("Score", score)] * scored, *super()._facts()]

    def _tables(self) -> list[Table]:
        return [*super()._tables(), *self._task_table("score", self._scale.show)]


class Gate(VerdictProcedure[GateResult]):
    """The ask/tell form of `stopwise.gate`, which describes the options."""

    verb = "gate"
    _unpaid_roles = frozenset({SURROGATE})
    _decision: Decision

    def __init__(
        self,
        items: Sequence[Item],
        *,
        threshold: float,
        task_threshold: TaskLimit | None = None,
        guards: Sequence[str] | None = None,
        metric: str | None = None,
        positive: str | None = None,
        expect: float | None = None,
        block_on: BlockOn = "undecided",
        history: Results | None = None,
        budget: int | None = None,
        rounds: int | None = None,
        over: Over = "reruns",
        cluster: str | None = None,
        known: Known | None = None,
        surrogate: bool = False,
        confidence: float = 0.95,
        rng: Rng = None,
        **options: Unpack[ProcedureOptions],
    ) -> None:
        others = {"task_threshold": task_threshold, "known": known, "surrogate": surrogate}
        labels = Labels.of(items, metric, positive, {**options, **others})
        keep = labels.items_to_ask(over, {**options, "guards": guards}) if labels else None
        super().__init__(
            items, history=history, budget=budget, confidence=confidence, rng=rng, known=known,
            rounds=rounds, keep=keep, **options,
        )  # fmt: skip
        self._default_budget(len(self.pool))
        self._stand_for(over, cluster)
        self._blocks_only_losses = blocks_only_losses(block_on)
        scale, self._surrogate = self.scale, surrogate
        on_scale = partial(check_between, low=scale.low, high=scale.high, ends=True)
        self._threshold = on_scale("threshold", threshold)
        self._task_thresholds = by_task(
            "task_threshold", task_threshold, self.pool.items.tasks, on_scale
        )
        if self._task_thresholds and self._known and self._over == "population":
            raise InputError(
                "Known scores cannot serve a suite's population, as their items were picked. "
                "Leave out known, or ask for the mean over a run or over reruns."
            )
        self._expect = None if expect is None else on_scale("expect", expect)
        expected = None if self._expect is None else scale.to_unit(self._expect)
        goal = PastPivot(scale.to_unit(self._threshold), expected=expected)
        pivots = [None if own is None else scale.to_unit(own) for own in self._task_thresholds]
        self._subject = (
            LabelledModel(self.pool, labels) if labels else self._one_model(surrogate=surrogate)
        )
        forecast = self._subject.forecast
        if expected is not None and 1 - expected < (1 - goal.pivot) / 2:
            # Failures are expected to be rare, and even draws let the bets stake nearly all.
            forecast = partial(Forecast, *np.full((2, len(self.pool)), [[0.5], [0.25]]))
        limits = Limits.sharing_alpha(
            Limit(goal), pivots, self._guard_with(guards), claims_better=False
        )
        self._decision = self._decision_on(limits, forecast, limit_name="threshold")
        self._warn_of_tight_guards()
        if not self._blocks_only_losses and (units := self._independent_scores()):
            warn_if_threshold_is_out_of_reach(goal.pivot, units, 1 - self._confidence, scale)

    def result(self) -> GateResult:
        fields, decision, averages = self._interval_fields(), self._decision, self._averages()
        overall = decision.overall()
        fields["estimate"] = self._subject.in_user_units(overall.estimate, overall.estimate)[0]
        if overall.standing != "undecided":
            above = (overall.standing == "pass") != self.scale.lower_is_better
            fields |= on_side_of(self._threshold, fields, above=above)
        ratio = fields.get("ratio")
        # A task's plain average is not its part of a ratio.
        rows = (
            []
            if ratio
            else task_rows(
                self.pool,
                self._subject,
                decision.tasks(averages) or observed_findings(averages, self._confidence),
                averages,
                promise="certified",
                limits=self._task_thresholds,
                verdicts={standing: standing for standing in get_args(GateVerdict)},
            )
        )
        usual = min(decision.limits.overall.goal.pivot, overall.estimate)
        far_under, show = collapsed(self.pool, averages, usual, 1.0), self.scale.show
        fields["warnings"] += tuple(
            f"The task {row.task!r} scores about {show(row.estimate or 0)}, far worse than the "
            "threshold and the other tasks. To hold each task to a threshold, give "
            "--task-threshold (task_threshold=)."
            for row in rows
            if row.task in far_under and row.verdict is None
        )
        fields |= self._guard_fields(fields, decision.guards())
        fields["verdict"] = decision.standing
        is_measured = ratio is None or ratio.is_defined
        if self._blocks_only_losses and decision.standing == "undecided" and is_measured:
            fields |= self._let_through(fields)
        return GateResult(
            **fields,
            method="default",
            threshold=self._threshold,
            tasks=tuple(rows),
            observed=tuple(self._observed),
        )

    def _stop(self) -> StopReason | None:
        return None if self._decision.standing == "undecided" else "decided"

    def settings(self) -> dict[str, Any]:
        own = {"threshold": self._threshold, "task_threshold": self._task_thresholds}
        return super().settings() | own | {"expect": self._expect, SURROGATE: self._surrogate}
