"""What each way of measuring ability supplies. Plans choose items, and never see the wording."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from stopwise.data.pool import Pool
from stopwise.methods.result import StopReason, TracePoint
from stopwise.methods.subject import OneModel, mean_fields
from stopwise.stats.certified.designs import DrawRecord
from stopwise.stats.certified.goals import ToWidth
from stopwise.stats.certified.mean import CertifiedMean
from stopwise.stats.certified.sampling import Sampling
from stopwise.stats.failure_watch import FailureWatch

# The constants of `ability`.


@dataclass(frozen=True)
class AbilityParameters:
    # The clustered bootstrap
    resamples: int = 1000

    # The adaptive test
    fewest_models: int = 3
    least_gain: float = 1e-4
    """The test stops once an item takes less than this off the standard error."""
    folds: int = 4
    """Of past models' families, to measure the test's error."""
    newton_steps: int = 5
    longest_step: float = 0.5
    least_spread: float = 0.25
    """The least deviation, in logits, that past abilities are standardised by."""


PARAMETERS = AbilityParameters()


@dataclass(frozen=True)
class Slot:
    """One score to get: on the item at `position`, reworded or in its `original` wording.

    `group` is the plan's own number for the slot or for those that belong with it.
    """

    position: int
    group: int
    original: bool = False
    notes: Mapping[str, Any] = field(default_factory=dict)


class Plan(ABC):
    """Proposes slots and takes their scores, which may come back in another order.

    A slot is not a draw: with a paraphraser it takes two, and only `Ability` knows of those.
    """

    fresh = True
    """Whether an item's phrasings are drawn without replacement."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._steps: list[TracePoint] = []

    @abstractmethod
    def propose(self) -> Slot | None:
        """Return the next slot, or None to wait for a score or to end."""

    @abstractmethod
    def apply(self, slot: Slot, score: float | None) -> None:
        """Use a score on the unit scale, which is None if the call failed."""

    @abstractmethod
    def fields(self) -> dict[str, Any]:
        """Fill the result's `promise`, `estimate`, `low`, `high`, `trace` and the plan's own."""

    @abstractmethod
    def stop_reason(self) -> StopReason:
        """Say why nothing more is proposed."""

    def follow(self, records: Sequence[Mapping[str, Any]]) -> None:  # noqa: B027 - optional hook
        """Make the first slots those of a journal, where rounding could make them differ."""

    def state(self) -> dict[str, Any]:
        """Return what a certified promise rests on, as JSON values."""
        return {}

    def restore(self, state: Mapping[str, Any]) -> None:  # noqa: B027 - optional hook
        """Continue from the `state` that the same scores led to."""

    def resume(self) -> None:  # noqa: B027 - optional hook
        """Resume after a stop."""

    def status(self) -> str:
        if not self._steps:
            return ""
        return " to ".join(map(self._pool.scale.show, (self._steps[-1].low, self._steps[-1].high)))

    def _note(self, low: float, high: float) -> None:
        calls = self._steps[-1].calls + 1 if self._steps else 1
        self._steps.append(TracePoint(calls, *self._pool.scale.interval(low, high)))

    def _restart_trace(self, low: float, high: float) -> None:
        ends = self._pool.scale.interval(low, high)
        self._steps = [TracePoint(last.calls, *ends) for last in self._steps[-1:]]

    def _interval_fields(self, estimate: float, low: float, high: float) -> dict[str, Any]:
        low, high = self._pool.scale.interval(low, high)
        return {
            "estimate": min(max(float(self._pool.scale.from_unit(estimate)), low), high),
            "low": low,
            "high": high,
            "trace": (
                *self._steps[:-1],
                *(TracePoint(s.calls, low, high) for s in self._steps[-1:]),
            ),
        }


# Ability to a width: a certified mean chooses the items, and a phrasing is part of the noise.


class CertifiedPlan(Plan):
    """Each call gets a phrasing drawn afresh, so its expectation is the item's mean over them.

    A slot whose paraphrase failed is answered early, and waits here for those before it.
    """

    fresh = False

    def __init__(
        self,
        pool: Pool,
        model: OneModel,
        sampling: Sampling,
        goal: ToWidth,
        *,
        budget: Callable[[], int | None],
        lag: int,
    ) -> None:
        super().__init__(pool)
        self._model, self._goal, self._budget, self._lag = model, goal, budget, lag
        self.mean = CertifiedMean(sampling, model.forecast, goal)
        self.watch = FailureWatch()
        self._open: deque[Slot] = deque()
        self._scores: dict[int, float | None] = {}
        self._journaled: deque[Mapping[str, Any]] = deque()
        self._finished: StopReason | None = None

    def propose(self) -> Slot | None:
        if len(self._open) >= self._lag or (proposal := self._next_draw()) is None:
            return None
        position, record = proposal
        self.mean.take(position, record)
        self._open.append(Slot(position, self._drawn, notes=record.as_notes()))
        return self._open[-1]

    def apply(self, slot: Slot, score: float | None) -> None:
        self._scores[slot.group] = score
        while self._open and self._open[0].group in self._scores:
            slot = self._open.popleft()
            score = self._scores.pop(slot.group)
            self.watch.note("model", failed=score is None)
            settled = self._model.learn(slot.position, score)
            self.mean.observe(slot.position, DrawRecord.from_notes(slot.notes), settled)
            self._note(*self.mean.interval)
            self._finished = self._finished or self._goal.review(self.mean, self.watch)

    def state(self) -> dict[str, Any]:
        return {"mean": self.mean.state()}

    def restore(self, state: Mapping[str, Any]) -> None:
        if self.mean.restore(state["mean"]):
            self._finished = self._goal.review(self.mean, self.watch)
            self._restart_trace(*self.mean.interval)

    def fields(self) -> dict[str, Any]:
        return mean_fields(self.mean, self._model) | {"trace": tuple(self._steps)}

    def stop_reason(self) -> StopReason:
        if self._finished or self.watch.tripped:
            return self._finished or "failures"
        return "budget" if self._drawn == self._budget() else "exhausted"

    def follow(self, records: Sequence[Mapping[str, Any]]) -> None:
        self._journaled = deque(records)

    def resume(self) -> None:
        self.watch.reset()

    @property
    def _drawn(self) -> int:
        return self.mean.observed + len(self._open)

    def _next_draw(self) -> tuple[int, DrawRecord] | None:
        if self._drawn == self._budget():
            return None
        if self._journaled:
            draw = self._journaled.popleft()
            position = self._pool.positions[draw["item"]["task"], draw["item"]["id"]]
            return position, DrawRecord.from_notes(draw["notes"])
        return None if self._finished or self.watch.tripped else self.mean.propose()
