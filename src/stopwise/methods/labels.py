"""F1, precision or recall for one label, as the subject of a certified ratio."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stopwise.data.answers.choices import label_spelling, read_label
from stopwise.data.answers.extraction import reply_in
from stopwise.data.arrays import Floats, Indices
from stopwise.data.errors import InputError, listed
from stopwise.data.items import Item, item_label
from stopwise.data.options import Over
from stopwise.data.outcome import NO_ANSWER, Outcome
from stopwise.data.pool import Pool
from stopwise.data.templates import expected_answers
from stopwise.methods.procedure import Draw
from stopwise.methods.subject import Subject
from stopwise.stats.beliefs.forecast import Forecast
from stopwise.stats.certified.designs import Frame
from stopwise.stats.certified.mean import CertifiedMean, Goal, ScoreRange
from stopwise.stats.certified.ratio import RATIOS, CertifiedRatio
from stopwise.stats.certified.sampling import Sampling

LABEL = "label"
"""The metric in which a model may give the label that it predicts."""

_UNFIT = ("task_threshold", "known", "repeats", "failure_score", "method")
_VERDICTS = {"yes": "yes", "true": "yes", "1": "yes", "no": "no", "false": "no", "0": "no"}


@dataclass(frozen=True, kw_only=True)
class RatioOfLabels:
    """What a result measures in place of the mean score.

    Attributes
    ----------
    metric
        ``"f1"``, ``"precision"`` or ``"recall"``.
    positive
        The label that counts as positive.
    is_defined
        False while the calls make the ratio 0 / 0, so that the estimate means nothing.
    """

    metric: str
    positive: str
    is_defined: bool

    def __str__(self) -> str:
        return f"{'F1' if self.metric == 'f1' else self.metric} for {self.positive!r}"

    @property
    def why_undefined(self) -> str:
        lack = {
            "precision": "the model has never given that label",
            "recall": "no item with that label has a score",
            "f1": "no scored call has had that label, as its item's answer or as the model's",
        }[self.metric]
        return f"There is no estimate of the {self}: {lack}."


class Labels:
    """The items' labels, of which one is `positive`, and how a call's own is found."""

    def __init__(self, items: Sequence[Item], metric: str, positive: object) -> None:
        self.metric, self.positive, self.ratio = metric, str(positive), RATIOS[metric]
        self._has_tasks = len({item.task for item in items}) > 1
        written = {_spelling(a): a for item in items for a in expected_answers(item)}
        self._labels = {spelling: spelling for spelling in written}
        self._in_replies = dict(self._labels)
        if written.keys() <= _VERDICTS.keys():
            self._labels = _VERDICTS
            # A reply may hold a digit for other reasons.
            self._in_replies = {s: v for s, v in _VERDICTS.items() if s.isalpha() or s in written}
        self._positive = self._label(positive)
        if self._positive not in map(self._label, written):
            raise InputError(
                f"No item has the answer {self.positive!r}, so there is no {metric} to measure. "
                f"Give --positive one of {listed(sorted(written.values()), most=20)}, or add "
                "positive items."
            )

    @classmethod
    def of(
        cls, items: Sequence[Item], metric: str | None, positive: object, options: Mapping[str, Any]
    ) -> "Labels | None":
        """Read a verb's `metric` and `positive`, and refuse the `options` that cannot go along."""
        if metric is None and positive is None:
            return None
        if positive is None or str(metric).lower() not in RATIOS:
            raise InputError(
                "A positive label goes with the metric f1, precision or recall. Give both, as in "
                "--metric f1 --positive yes."
            )
        unfit = [name for name in _UNFIT if options.get(name) is not None]
        unfit += [name for name in ("surrogate", "lower_is_better") if options.get(name)]
        if tuple(options.get("score_range", (0, 1))) != (0, 1):
            unfit.append("score_range")
        if unfit:
            raise InputError(
                f"{metric} is a ratio of counts over all the items, and no mean of their scores, "
                f"so it cannot go with {' or '.join(unfit)}. Leave that out."
            )
        return cls(items, str(metric).lower(), positive)

    def items_to_ask(
        self, over: Over | None, options: Mapping[str, Any]
    ) -> Callable[[Item], bool] | None:
        """Spare recall the negative items, unless they bear on a guard or on a task's share."""
        has_shares = options.get("task_weights") is not None
        has_shares |= over not in ("run", "reruns") and self._has_tasks
        if self.ratio.per_false_positive or has_shares or options.get("guards"):
            return None
        return self.is_positive

    def is_known(self, label: object) -> bool:
        return _spelling(label) in self._labels

    def is_positive(self, item: Item) -> bool:
        answers = {self._label(answer) == self._positive for answer in expected_answers(item)}
        if len(answers) > 1:
            raise InputError(
                f"{item_label(item.task, item.id)!r} accepts {self.positive!r} and another answer, "
                "so it is neither positive nor negative. Give it one label, or leave it out."
            )
        return answers.pop()

    def checked(self, item: Item, outcome: Outcome) -> Outcome:
        """Score a call that gave only its label, and refuse one whose label cannot be known."""
        if (label := outcome.metrics.get(LABEL)) is not None:
            if outcome.failure != "unscored":
                return outcome
            is_right = self._label(label) in map(self._label, expected_answers(item))
            return replace(outcome, score=float(is_right), failure=None, message=None)
        needs_response = self.ratio.per_false_positive and outcome.response is None
        if outcome.failure is None and (needs_response or outcome.score not in (0, 1)):
            raise InputError(
                f"The model on {item_label(item.task, item.id)!r} gave a score of "
                f"{outcome.score:g}, which does not say what it predicted, as {self.metric} needs. "
                f"Return Outcome(metrics={{{LABEL!r}: ...}}), or a response that is graded 0 or 1. "
                "Recorded results need one row for each item, with a response column."
            )
        return outcome

    def agreement(self, item: Item, outcome: Outcome) -> float | None:
        """Return 1 if the model was right on whether the item is positive, 0 if not, or None."""
        is_positive = self.is_positive(item)
        if (label := outcome.metrics.get(LABEL)) is not None:
            return float((self._label(label) == self._positive) == is_positive)
        if outcome.score != 0 or is_positive:
            return outcome.score
        # A negative item's wrong answer is a false positive only if it is the positive label.
        if outcome.metrics.get(NO_ANSWER) or not self.ratio.per_false_positive:
            return 1.0
        said = read_label(reply_in(outcome.response or ""), self._in_replies).answer
        if said is None or said in map(
            self._label, expected_answers(item)
        ):  # The grader read otherwise.
            return None
        return float(said != self._positive)

    def _label(self, written: object) -> str:
        spelling = _spelling(written)
        return self._labels.get(spelling, spelling)


def _spelling(label: object) -> str:
    if isinstance(label, float | np.floating) and float(label).is_integer():
        label = int(label)
    return label_spelling(str(label))


class LabelledModel(Subject):
    """One model's labels, which make one `CertifiedRatio`."""

    def __init__(self, pool: Pool, labels: Labels) -> None:
        self.frame = Frame.of_scores(pool.weights)
        self._unread, self._strange = 0, set[str]()
        self._pool, self._labels = pool, labels
        self._is_positive = np.array(list(map(labels.is_positive, pool.items)))
        if not self._is_positive.any():
            raise InputError(f"No item with the answer {labels.positive!r} has any weight.")

    def forecast(self) -> Forecast:
        """Forecast all items alike, so that they are drawn by weight alone."""
        return Forecast(*np.full((2, len(self._pool)), 0.5))

    def mean(
        self, sampling: Sampling, forecast: Callable[[], Forecast], goal: Goal
    ) -> CertifiedMean:
        self._ratio = CertifiedRatio(
            self._labels.ratio, self._is_positive, sampling, forecast, goal
        )
        return self._ratio

    def collapse(self) -> tuple[str, Floats]:
        if not self._labels.ratio.per_false_negative:
            return super().collapse()
        return f"never answers {self._labels.positive!r}", 1.0 - self._is_positive

    def fits_a_collapse(self, positions: Indices, scores: Floats) -> bool:
        """Go by the true positives. A negative agrees even if it is given another wrong label."""
        return not (scores[self._is_positive[positions]] > 0).any()

    def checked(self, item: Item, outcome: Outcome) -> Outcome:
        return self._labels.checked(item, outcome)

    def fields(self, warnings: Sequence[str]) -> dict[str, Any]:
        notes = list(warnings)
        if self._unread:
            notes.append(
                f"The label of {self._unread:,} replies could not be read. The interval allows for "
                "any that they might have given."
            )
        if self._strange:
            notes.append(
                f"The model gave labels that no item has: {listed(sorted(self._strange))}. They "
                f"count as other than {self._labels.positive!r}."
            )
        ratio = RatioOfLabels(
            metric=self._labels.metric,
            positive=self._labels.positive,
            is_defined=self._ratio.is_defined,
        )
        # With its `metric` named, a report does not rank this result among plain scores.
        return {"ratio": ratio, "metric": str(ratio), "warnings": tuple(notes)}

    def settings(self) -> dict[str, Any]:
        return {"ratio": self._labels.metric, "positive": self._labels.positive}

    def calls_on(self, position: int, notes: Mapping[str, Any]) -> Sequence[Draw]:
        return [Draw(self._pool.items[position], notes=notes)]

    def apply(
        self, position: int, draw: Draw, outcome: Outcome, score: float | None
    ) -> ScoreRange | None:
        agreement = self._labels.agreement(draw.item, outcome)
        self._unread += agreement is None and score is not None
        if (label := outcome.metrics.get(LABEL)) is not None and not self._labels.is_known(label):
            self._strange.add(str(label))
        return ScoreRange.of(agreement)

    def in_user_units(self, low: float, high: float) -> tuple[float, float]:
        return self._pool.scale.interval(low, high)

    def show(self, low: float, high: float) -> str:
        return " to ".join(map(self._pool.scale.show, (low, high)))
