"""Taking one of a model's metrics for its score."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from stopwise.data.errors import InputError, listed, warn
from stopwise.data.fingerprint import fingerprint
from stopwise.data.metrics import (
    CALL_METRICS,
    NO_METRIC,
    OWN_SCORE,
    REFUSED,
    SCORE,
    SCORED_BY,
    metrics_of,
)
from stopwise.data.outcome import Outcome, as_outcome
from stopwise.data.scale import Scale
from stopwise.methods.procedure import Draw
from stopwise.scorers.base import Reply, Scorer, Steps, Wrapper, shown_name

MetricNames = Mapping[str, tuple[str, ...]]
"""For each task, the metrics of which its score is the first that the model reports."""

_WHY_UNREPORTED = {
    "cost": " An endpoint reports its cost once it has a --price.",
    "latency": " Only a live endpoint is timed.",
    **dict.fromkeys(
        ("f1", "precision", "recall"),
        " For that of a label, give gate or certify --positive LABEL (positive= in Python).",
    ),
}


def task_of(item: Any) -> str:
    """Return an item's task. A configuration of a space has none."""
    return getattr(item, "task", "")


class OnMetric(Wrapper):
    """Scores a call by a metric. It may have one though it has no score, as a refusal does.

    `taken` says which metric each task's calls have been scored by so far.
    """

    def __init__(
        self, scorer: Scorer, names: MetricNames, scale: Scale, taken: Mapping[str, str]
    ) -> None:
        super().__init__(scorer)
        self._names, self._scale, self._taken = dict(names), scale, dict(taken)
        self.takes_batches = scorer.takes_batches
        self.fingerprint = fingerprint(scorer.fingerprint, "metric", sorted(names.items()))
        for wanted in set(names.values()):
            self._check_before_calls(wanted)

    def steps(self, item: Any, stage: str = "model") -> Steps[Outcome]:
        return self._scored(item, (yield from self.scorer.steps(item, stage)))

    def score_batch(self, draws: Sequence[Draw]) -> Iterator[tuple[Draw, Reply]]:
        for draw, reply in self.scorer.score_batch(draws):
            yield draw, self._scored(draw.item, reply)

    def for_item(self, item: Any) -> tuple[Scorer, Any]:
        return self.scorer.for_item(item)

    def shares_of(self, items: Sequence[Any]) -> list[tuple[Scorer, list[Any]]]:
        return self.scorer.shares_of(items)

    def _check_before_calls(self, wanted: tuple[str, ...]) -> None:
        known = self.scorer.metric_names
        if known is not None:
            possible = [name for name in wanted if name in known or name == SCORE]
            if not possible:
                raise InputError(f"{shown_name(self)}: {lacking(wanted, known)}")
            self._check_scale(possible[0])
        elif SCORE not in wanted:
            self._check_scale(wanted[0])

    def _check_scale(self, name: str) -> None:
        if name not in CALL_METRICS:
            return
        scale, flags, keywords = self._scale, [], []
        if name != REFUSED and (scale.low, scale.high) == (0, 1):
            flags.append("--score-range 0 HIGH")
            keywords.append("score_range=(0, HIGH)")
        why = ", where HIGH is the most that a call can take" if flags else ""
        if not scale.lower_is_better:
            flags.append("--lower-is-better")
            keywords.append("lower_is_better=True")
        if flags:
            raise InputError(
                f"To score by {name}, add {' '.join(flags)} ({', '.join(keywords)} in Python){why}."
            )

    def _scored(self, item: Any, reply: Reply) -> Outcome:
        outcome = as_outcome(reply)
        # A question that was written in the run may belong to no task of the items.
        task = task_of(item) if task_of(item) in self._names else next(iter(self._names))
        wanted, values = self._names[task], metrics_of(outcome)
        if wanted == (SCORE,):
            return outcome
        # A metric that is given as None is one that the model has, and that this call lacks.
        name = next((n for n in wanted if n in values or n in outcome.metrics or n == SCORE), None)
        score = outcome.score if name == SCORE else values.get(name or "")
        marks: dict[str, Any] = {}
        if name != SCORE and outcome.score is not None:
            marks[OWN_SCORE] = outcome.score
        if name is not None and score is not None:
            self._check_alike(task, name)
            metrics = {**outcome.metrics, **marks, SCORED_BY: name}
            return replace(outcome, score=score, failure=None, message=None, metrics=metrics)
        if outcome.failure not in (None, "unscored") or (outcome.failure and not values):
            return outcome
        return replace(
            outcome,
            score=None,
            failure=NO_METRIC,
            message=lacking([name] if name else wanted, list(values)),
            metrics={**outcome.metrics, **marks},
        )

    def _check_alike(self, task: str, name: str) -> None:
        """Refuse to average two metrics."""
        if task not in self._taken:
            self._check_scale(name)
            self._taken[task] = name
        if self._taken[task] != name:
            first = min(self._taken[task], name, key=self._names[task].index)
            raise InputError(
                f"{shown_name(self)} reports the metric {first!r} on some calls only. Have it "
                "report that on every call, as None where it has no value."
            )
        if name == SCORE:
            others = [other for other in self._names[task] if other != SCORE]
            name = shown_name(self)
            warn(f"{name} reports no metric {listed(others)}, so its score is used in its place.")


def lacking(wanted: Sequence[str], reported: Sequence[str]) -> str:
    """Say that a call has none of the `wanted` metrics, and what it has."""
    hint = "".join(dict.fromkeys(_WHY_UNREPORTED.get(name, "") for name in wanted))
    choices = listed([SCORE, *(name for name in reported if name != OWN_SCORE)], most=20)
    return (
        f"there is no number for the metric {listed(wanted)}. Choose with --metric (metric= in "
        f"Python) from {choices}.{hint}"
    )
