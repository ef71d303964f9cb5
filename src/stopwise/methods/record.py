"""The ask/tell form of `record`, and its result."""

import math
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Unpack

from stopwise.data.errors import InputError, check_count
from stopwise.data.items import Item
from stopwise.data.outcome import Outcome
from stopwise.data.pool import EQUAL
from stopwise.methods.pooled import PooledProcedure, ProcedureOptions
from stopwise.methods.procedure import Draw, Rng
from stopwise.methods.result import Observation, VerbResult
from stopwise.methods.summary import Table, counted

_MOST_FAILED = 0.05
"""The share of items that may have a failed call. A comparison takes each at its worst, so more
would use up a margin of 5 points by themselves."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RecordedTask:
    """What a recording holds of one task.

    Attributes
    ----------
    task
        The task's name.
    items, scored
        How many items it has, and how many of them have a score on some attempt.
    mean
        The mean of those, or None if there is none.
    """

    task: str
    items: int
    scored: int
    mean: float | None


@dataclass(frozen=True, kw_only=True, repr=False)
class RecordResult(VerbResult):
    """What a model scored on every item, in one run.

    Attributes
    ----------
    mean
        The plain mean of the items' scores, each of which is the mean of its attempts. It leaves
        out failed calls, unless there is a `failure_score`. None if no call gave a score.
    items, scored
        How many items there are, and how many of them count in the mean.
    is_whole
        Whether every call has been made. Until then the recording cannot be replayed, and its
        `full_run` is None.
    tasks
        Each task's mean, if there are several tasks.
    observed
        Every attempt's outcome, which lets this result serve as `known`.
    """

    mean: float | None
    items: int
    scored: int
    is_whole: bool
    tasks: tuple[RecordedTask, ...]
    observed: tuple[Observation, ...]

    def _headline(self) -> str:
        items = counted(self.items, "item")
        if not self.is_whole:
            return (
                f"The recording is not finished: {len(self.observed):,} of "
                f"{counted(self.items * self.repeats, 'call')} are done."
            )
        if self.mean is None:
            return f"No call on the {items} has given a score."
        mean = self._scale.show(self.mean)
        if self.stop_reason == "failures":
            return (
                f"Too many calls failed for a sound baseline: {self.failed:,} of {self.calls:,}. "
                f"The others have a mean of {mean}."
            )
        each = f", {self.repeats:,} times each" if self.repeats > 1 else ""
        which = f" on the {self.scored:,} that have a score" if self.scored < self.items else ""
        return f"Recorded {items}{each}. This run's mean{which} is {mean}, and a rerun may differ."

    def _tables(self) -> list[Table]:
        rows = [
            (
                task.task,
                "-" if task.mean is None else self._scale.show(task.mean),
                f"{task.scored:,} of {task.items:,}",
            )
            for task in self.tasks
        ]
        return [Table("By task", ("task", "mean", "items with a score"), rows)]


class Record(PooledProcedure[RecordResult]):
    """Ask every item, in a loop of your own.

    The options are those of `stopwise.record`, but that its `repeats` are `attempts` here, since
    each is a draw of its own. With ``rounds=1``, all the draws are open at once.

    Examples
    --------
    >>> import stopwise as sw
    >>> run = sw.Record([sw.Item(str(number)) for number in range(4)], attempts=2)
    >>> while draw := run.ask():
    ...     run.tell(draw, float(draw.item.id != "2"))
    >>> run.result().calls, run.result().mean
    (8, 0.75)
    """

    verb = "record"
    _takes_a_mean = False

    def __init__(
        self,
        items: Sequence[Item],
        *,
        attempts: int = 1,
        rounds: int | None = None,
        budget: None = None,
        rng: Rng = None,
        **options: Unpack[ProcedureOptions],
    ) -> None:
        given = {"budget": budget, **options}
        for name in ("budget", "weights", "task_weights", "repeats"):
            if given.get(name) not in (None, EQUAL):
                raise InputError(f"A recording takes no {name}: it asks every item alike.")
        super().__init__(
            items, history=None, budget=None, confidence=0.95, rng=rng, rounds=rounds,
            **options | {"weights": EQUAL},
        )  # fmt: skip
        self._attempts_each = check_count("attempts", attempts)
        self._all_draws = self._default_budget(self._attempts_each * len(self.pool))
        # In a sorted file, a few hard items in a row would look like a model that has broken down.
        self._order: list[int] = self._rng.permutation(len(self.pool)).tolist()
        self._due = OrderedDict.fromkeys(self._order)
        """The items that are still to be asked before any is asked again."""
        self._scores: defaultdict[int, list[float]] = defaultdict(list)
        self._with_a_failure: set[int] = set()

    def result(self) -> RecordResult:
        """Return what has been recorded so far."""
        means = {at: fmean(scores) for at, scores in self._scores.items()}
        # A journal is read as a record of every item only if its result counts a full run.
        fields = self._common_fields() | self._full_run(None)
        fields["full_run"] = self._all_draws if self.finished else None
        return RecordResult(
            **fields,
            method="every item",
            promise="observed",
            repeats=self._attempts_each,
            mean=self._mean_of(list(means.values())),
            items=len(self.pool),
            scored=len(means),
            is_whole=self.finished,
            tasks=self._by_task(means),
            observed=tuple(self._observed),
            warnings=self._warnings(),
        )

    def _propose(self) -> Sequence[Draw]:
        if self.drawn == self._all_draws:
            return []
        return [Draw(self.pool.items[next(iter(self._due))])]

    def _on_draw(self, draw: Draw) -> None:
        del self._due[self._position(draw)]
        if not self._due:
            self._due = OrderedDict.fromkeys(self._order)

    def _apply(self, draw: Draw, outcome: Outcome, score: float | None) -> None:
        self._keep_observation(draw, outcome)
        if score is None:
            self._with_a_failure.add(self._position(draw))
        else:
            self._scores[self._position(draw)].append(score)
        if self.applied == self._all_draws:
            is_sound = len(self._with_a_failure) <= _MOST_FAILED * len(self.pool)
            self._finish("exhausted" if is_sound else "failures")

    def _calls_to_come(self) -> float:
        return math.inf

    def _check_new_draw_budget(self, draws: int) -> None:
        raise InputError("A recording takes no budget. To stop it sooner, cap its tokens or cost.")

    def _mean_of(self, unit_scores: Sequence[float]) -> float | None:
        return self.scale.from_unit(fmean(unit_scores)) if unit_scores else None

    def _by_task(self, means: dict[int, float]) -> tuple[RecordedTask, ...]:
        positions: defaultdict[str, list[int]] = defaultdict(list)
        for at, item in enumerate(self.pool.items):
            positions[item.task].append(at)
        tasks = []
        for task, own in positions.items():
            scores = [means[at] for at in own if at in means]
            mean = self._mean_of(scores)
            tasks.append(RecordedTask(task=task, items=len(own), scored=len(scores), mean=mean))
        return tuple(tasks) if len(tasks) > 1 else ()

    def _warnings(self) -> tuple[str, ...]:
        if not self.failed:
            return ()
        rule = "The mean leaves them out"
        if self._failure_score is not None:
            rule = f"The mean counts each as {self._failure_score:g}"
        return (
            f"{self.failed:,} of the calls failed. {rule}. They are still failed calls when "
            "this recording is replayed.",
        )

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"repeats": self._attempts_each}

    def fingerprints(self) -> dict[str, str]:
        return {"items": self.pool.items.fingerprint}

    def status(self) -> str:
        return f"{self.applied / self._all_draws:.0%} recorded"
