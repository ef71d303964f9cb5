"""Whether a new model is better than an old one, from both on the same items."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from stopwise.data.errors import InputError, check_between, check_count, listed
from stopwise.data.items import Item
from stopwise.data.options import BlockOn, Over
from stopwise.data.outcome import Outcome
from stopwise.data.population import Population
from stopwise.data.results import Results
from stopwise.methods.blocking import (
    Collapse,
    blocks_only_losses,
    warn_if_margin_is_out_of_reach,
)
from stopwise.methods.compare.pair import EQUAL, NEW, OLD, Pair, Recorded, RecordedSides, difference
from stopwise.methods.compare.result import CompareResult, CompareVerdict, item_changes
from stopwise.methods.guards import check_reported
from stopwise.methods.pooled import ProcedureOptions
from stopwise.methods.procedure import Rng
from stopwise.methods.result import Promise, StopReason, TracePoint
from stopwise.methods.subject import on_side_of
from stopwise.methods.task_rows import (
    TaskVerdict,
    collapsed,
    observed_findings,
    task_rows,
)
from stopwise.methods.verdict import VerdictProcedure
from stopwise.stats.betting import TOLERANCE
from stopwise.stats.certified.decision import Decision, Finding
from stopwise.stats.certified.designs import Frame
from stopwise.stats.certified.goals import (
    Limit,
    Limits,
    PastPivot,
    Standing,
    TaskLimit,
    by_task,
    joint_standing,
)
from stopwise.stats.certified.parameters import PARAMETERS
from stopwise.stats.independent import lower_end

# Two recorded sides, analysed on all their items at once, in no order and with no seed.


def in_one_look(
    frame: Frame, population: Population | None, limit: Limit, alpha: float, *, limits: int
) -> Finding:
    """Find where the difference stands: over the `population`, or exactly if there is none.

    Half of `alpha` goes to the lower end, since a pass or "better" is false only if one given
    lower end is. A fail is false if any upper end is, so the verdict's `limits` divide the other
    half. Where the limit lies plays no part in the interval.
    """
    weights, floors, ceilings = frame
    low, high = (round(float(weights @ ends), 14) for ends in (floors, ceilings))
    estimate = (low + high) / 2
    if population is not None:
        (least, sizes), (most, _) = (population.unit_means(weights, y) for y in (floors, ceilings))
        strata = population.unit_strata
        low = lower_end(least, sizes, alpha / 2, strata)
        high = 1 - lower_end(1 - most, sizes, alpha / 2 / limits, strata)
    pivot = limit.goal.pivot
    passes = low > pivot + TOLERANCE if limit.strict else low >= pivot - TOLERANCE
    standing: Standing = "pass" if passes else "fail" if high < pivot - TOLERANCE else "undecided"
    return Finding(estimate, low, high, standing)


# Whether a new model is better than an old one, from both on the same items.

_VERDICTS: dict[Standing, CompareVerdict] = {
    "pass": "not_worse",
    "fail": "worse",
    "undecided": "undecided",
}


class Compare(VerdictProcedure[CompareResult]):
    """The ask/tell form of `stopwise.compare`, which describes the options.

    Each item is drawn for the role ``"model"``, the new one, and then for ``"against"``, the
    old one. `recorded` maps a role to its scores in item order, None where it was not asked,
    and that role gets no draws. If a role is answered from stored responses instead, give
    ``over="population"``, so that none of them is drawn twice.
    """

    verb = "compare"
    shares_calls_evenly = True
    _subject: Pair
    _decision: Decision

    def __init__(
        self,
        items: Sequence[Item],
        *,
        history: Results | None = None,
        margin: float = 0.0,
        task_margin: TaskLimit | None = None,
        guards: Sequence[str] | None = None,
        expect: float | None = None,
        block_on: BlockOn = "undecided",
        budget: int | None = None,
        rounds: int | None = None,
        over: Over = "reruns",
        cluster: str | None = None,
        recorded: Recorded | None = None,
        confidence: float = 0.95,
        rng: Rng = None,
        **options: Unpack[ProcedureOptions],
    ) -> None:
        self._recorded = RecordedSides(recorded or {}, items)
        super().__init__(
            items, history=history, budget=budget, confidence=confidence, rng=rng, rounds=rounds,
            keep=self._recorded.cover if recorded else None, **options,
        )  # fmt: skip
        pool, span = self.pool, self.scale.span
        as_margin = partial(check_between, low=0, high=span, ends=True)
        self._blocks_only_losses = blocks_only_losses(block_on)
        self._margin = as_margin("margin", margin)
        self._expect = None if expect is None else as_margin("expect", expect, low=-span)
        self._task_margins = by_task("task_margin", task_margin, pool.items.tasks, as_margin)
        if task_margin is not None and not isinstance(task_margin, Mapping):
            self._check_every_task_is_recorded(items, task_margin)
        self._subject = Pair(pool, lambda: self._prior, self._recorded, self._failure_score)
        self._live = self._subject.live
        self.step_cost = max(len(self._live), 1)
        check_count(
            "budget", self._default_budget(self.step_cost * len(pool)), least=self.step_cost
        )
        # A recorded score is one sample, so drawing it again would take its noise for a change.
        self._stand_for("population" if over == "reruns" and recorded else over, cluster)
        self._decision = self._decision_on(
            self._limits(self._guard_with(guards)), self._subject.forecast, limit_name="margin"
        )
        self._guard_frames = [] if NEW in self._live else self._read_recorded_guards()
        expects_no_change = self._live and self._margin and not self._expect
        units = self._independent_scores()
        if expects_no_change and units and not self._blocks_only_losses:
            warn_if_margin_is_out_of_reach(self._margin, units, 1 - self._confidence, self.scale)
        if self._live:
            self._warn_of_tight_guards()
        else:
            _, floors, ceilings = self._subject.frame
            self._taken = list(enumerate(pool.weights.tolist()))
            self._scores = np.where(floors == ceilings, floors, np.nan).tolist()

    def result(self) -> CompareResult:
        fields, decision = self._interval_fields(), self._decision
        if self._live:
            overall, tasks = decision.overall(), decision.tasks(self._averages())
            guards = decision.guards()
        else:
            overall, tasks, guards = self._one_look(self._subject.frame, self._guard_frames)
        fields |= self._overall_fields(overall) | self._guard_fields(fields, guards)
        verdict = _VERDICTS[joint_standing([part.standing for part in (overall, *tasks, *guards)])]
        ahead = self._means.overall.is_above(EQUAL) or overall.low > EQUAL + TOLERANCE
        if verdict == "not_worse" and ahead:
            verdict = "better"
        fields["verdict"] = verdict
        if self._blocks_only_losses and verdict == "undecided":
            fields |= self._let_through(fields)
        rows, sides, notes = self._by_task(tasks, fields["promise"], fields["estimate"])
        fields["warnings"] += (*notes, *self._recorded.warnings(self.pool, self._failure_score))
        return CompareResult(
            **fields,
            **item_changes(self._subject.outcomes, self.scale, [row.task for row in rows]),
            method="default",
            margin=self._margin,
            tasks=rows,
            new_score=sides[0],
            old_score=sides[1],
            calls_over_run=self._calls_over_run(),
        )

    def _recorded_outcomes(self) -> Mapping[str, Mapping[Item, Outcome]]:
        return self._recorded.outcomes

    def _check_every_task_is_recorded(self, items: Sequence[Item], margin: float) -> None:
        """Refuse to say that no task loses more than `margin` while some cannot be tested."""
        covered = {item.task for item in items if self._recorded.cover(item)}
        if lacking := sorted({item.task for item in items} - covered):
            others = ",".join(f"{task}={margin:g}" for task in self.pool.items.tasks)
            raise InputError(
                f"A recorded side has no results on {listed(lacking, most=12)}, so not every task "
                "can be held to the margin. Record them, or name the other tasks: --task-margin "
                f"{shlex.quote(others)} (in Python, a mapping)."
            )

    def _read_recorded_guards(self) -> list[Frame]:
        """Note a recorded new model's metrics, and return each guard's values on every item."""
        if self._guarded is None:
            return []
        values = []
        for position, item in enumerate(self.pool.items):
            outcome = self._recorded.on(item)[NEW]
            self._guarded.check(outcome, f"The recorded model on {self.label(item)!r}")
            values.append(self._guard_values(item, outcome))
            self._means.guards.note(position, values[-1])
        check_reported(self._guarded.guards, self._guarded.reported, "The recorded new model")
        by_guard = np.transpose(values, (1, 2, 0))
        return [Frame(self.pool.weights, least, most) for least, most, _ in by_guard]

    def _limits(self, guard_pivots: Sequence[float]) -> Limits:
        span, expected = self.scale.span, None
        if self._expect is not None:
            gain = self._expect / span
            expected = difference(-gain if self.scale.lower_is_better else gain, 0.0)
        pivot, *pivots = (
            None if margin is None else difference(0.0, margin / span)
            for margin in (self._margin, *self._task_margins)
        )
        # Without a margin, "better" and "worse" are both false for equal models.
        one_sided = self._margin > 0 or self._blocks_only_losses
        goal = PastPivot(pivot or 0.0, one_sided=one_sided, unit=0.5, expected=expected)
        overall = Limit(goal, strict=not self._margin)
        return Limits.sharing_alpha(overall, pivots, guard_pivots, claims_better=True)

    def _stop(self) -> StopReason | None:
        if not self._live:
            return "complete"
        return None if self._decision.standing == "undecided" else "decided"

    def _blocks(self, collapse: Collapse, limits: Limits) -> bool:
        if self._live:
            return super()._blocks(collapse, limits)
        frame = Frame(collapse.frame.weights, collapse.scores, collapse.scores)
        population = None if self._over == "run" else collapse.population
        return self._look(limits)(frame, population, collapse.limit).standing == "fail"

    def _is_told_from_chance(self, collapse: Collapse) -> bool:
        return bool(self._live) and super()._is_told_from_chance(collapse)

    def _possible_collapse(self) -> Collapse | None:
        # Two recordings leave nothing to chance: `_blocks` has proved each collapse on them.
        return super()._possible_collapse() if self._live else None

    def _fails_at_worst(self) -> bool:
        if self._live:
            return super()._fails_at_worst()
        frames = (self._subject.frame, *self._guard_frames)
        frame, *guard_frames = (own._replace(ceilings=own.floors) for own in frames)
        overall, tasks, guards = self._one_look(frame, guard_frames)
        return any(part.standing == "fail" for part in (overall, *tasks, *guards))

    def _one_look(
        self, frame: Frame, guard_frames: Sequence[Frame]
    ) -> tuple[Finding, list[Finding], list[Finding]]:
        limits, population = self._decision.limits, self._one_population
        look, tasks = self._look(limits), []
        for task, limit in enumerate(limits.tasks):
            at = np.flatnonzero(self.pool.tasks == task)
            part = population and population.part(at)
            found = look(frame.part(at), part, limit or limits.overall)
            tasks.append(found if limit else found._replace(standing=None))
        guards = zip(guard_frames, limits.guards, strict=True)
        on_guards = [look(own, population, limit) for own, limit in guards]
        return look(frame, population, limits.overall), tasks, on_guards

    def _look(self, limits: Limits) -> partial[Finding]:
        count = 1 + sum(limit is not None for limit in limits.tasks) + len(limits.guards)
        return partial(in_one_look, alpha=1 - self._confidence, limits=count)

    @property
    def _one_population(self) -> Population | None:
        return None if self._over == "run" else self._population

    def _overall_fields(self, overall: Finding) -> dict[str, Any]:
        in_user_units, lower_is_better = self._subject.in_user_units, self.scale.lower_is_better
        low, high = in_user_units(overall.low, overall.high)
        estimate = in_user_units(overall.estimate, overall.estimate)[0]
        fields: dict[str, Any] = {"estimate": estimate, "low": low, "high": high}
        if overall.standing != "undecided":
            limit = self._margin if lower_is_better else 0 - self._margin
            fields = on_side_of(
                limit, fields, above=(overall.standing == "fail") == lower_is_better
            )
        fields |= self._full_run(len(self.pool), roles=len(self._live))
        fields["promise"] = "certified" if self._live or self._over == "run" else "one look"
        return fields if self._live else fields | {"trace": (TracePoint(0, low, high),)}

    def _by_task(
        self, findings: list[Finding], promise: Promise, estimate: float
    ) -> tuple[tuple[TaskVerdict, ...], tuple[float | None, float | None], list[str]]:
        """Return the tasks' rows, each side's overall score, and warnings of collapsed tasks."""
        pool, scale, averages = self.pool, self.scale, self._averages()
        rows = task_rows(
            pool,
            self._subject,
            findings or observed_findings(averages, self._confidence),
            averages,
            promise=promise,
            limits=self._task_margins,
            verdicts=_VERDICTS,
            sign=1 if scale.lower_is_better else -1,
        )
        role, anchors = self._subject.best_known_side(self._averages)
        known, shares = ~np.isnan(anchors), np.bincount(pool.tasks, pool.weights)

        def sides(anchor: float, gain: float | None) -> tuple[float | None, float | None]:
            if gain is None or np.isnan(anchor):
                return None, None
            own = float(scale.from_unit(anchor))
            other = min(max(own + (gain if role == OLD else -gain), scale.low), scale.high)
            return (own, other) if role == NEW else (other, own)

        anchor_of = dict(zip(pool.items.tasks, anchors.tolist(), strict=True))
        for at, row in enumerate(rows):
            new, old = sides(anchor_of[row.task], row.estimate)
            rows[at] = replace(row, new=new, old=old)
        fallen = collapsed(pool, averages, EQUAL, 0.5)
        notes = [
            f"The task {row.task!r} seems to have collapsed, from {scale.show(row.old or 0)} to "
            f"{'about ' * (row.low < row.high)}{scale.show(row.new or 0)}. To hold each task to a "
            "margin, give --task-margin (task_margin=)."
            for row in rows
            if row.task in fallen and row.verdict is None
        ]
        anchor = np.average(anchors[known], weights=shares[known]) if known.any() else np.nan
        return tuple(rows), sides(anchor, estimate if averages.scored.any() else None), notes

    def _calls_over_run(self) -> int | None:
        """With one recorded side, guess the calls that the verdict would have taken over a run."""
        is_sample = self._over == "population" and not self._cluster
        if not (is_sample and len(self._live) == 1 and self._finished):
            return None
        calls = self.calls * PARAMETERS.variance_when_guided
        draws = self.applied * PARAMETERS.variance_when_guided
        return round(calls / (1 + draws / len(self.pool)))

    def settings(self) -> dict[str, Any]:
        own = {"margin": self._margin, "task_margin": self._task_margins, "expect": self._expect}
        return super().settings() | own
