"""An item's score from several attempts."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from stopwise.data.errors import InputError, listed, warn
from stopwise.data.fingerprint import fingerprint
from stopwise.data.metrics import ATTEMPT_METRICS, averaged, metrics_of
from stopwise.data.outcome import Outcome, as_outcome
from stopwise.data.repeats import Repeats, is_settled, reduced
from stopwise.data.scale import Scale
from stopwise.data.templates import label_of
from stopwise.formats.model_names import with_reducer
from stopwise.scorers.base import Scorer, Steps, Wrapper, shown_name, within
from stopwise.scorers.judge import Judge

_ATTEMPT = "attempt "


class Repeated(Wrapper):
    """Attempts an item, one attempt after another, until its score is settled."""

    def __init__(self, scorer: Scorer, repeats: Repeats, scale: Scale) -> None:
        super().__init__(scorer)
        self._repeats, self._scale = repeats, scale
        self.name = with_reducer(scorer.name, repeats.name)
        self.fingerprint = fingerprint(scorer.fingerprint, repeats.fingerprint)
        if repeats.most > 1:
            _check_independence(scorer, only_a_mean=repeats.name == "mean")

    def steps(self, item: Any, stage: str = "model") -> Steps[Outcome]:
        reducer, attempts = self._repeats.of(item), []
        for number in range(1, reducer.attempts + 1):
            reply = yield from within(f"{_ATTEMPT}{number}", self.scorer.steps(item, stage))
            attempt = as_outcome(reply)
            if attempt.score is not None:
                self._scale.check(attempt.score, f"{shown_name(self.scorer)} on {label_of(item)}")
            # As the journal would give it back, so that a resumed run reduces the same values.
            attempts.append(replace(attempt, score=attempt.score and float(attempt.score)))
            if is_settled(attempts, reducer, self._scale):
                break
        return with_metrics_of(attempts, reduced(attempts, reducer, self._scale))

    def for_item(self, item: Any) -> tuple[Scorer, Any]:
        return self.scorer.for_item(item)

    def shares_of(self, items: Sequence[Any]) -> list[tuple[Scorer, list[Any]]]:
        return self.scorer.shares_of(items)


def with_metrics_of(attempts: Sequence[Outcome], total: Outcome) -> Outcome:
    """Give an item's outcome the means of its attempts' metrics, and keep each attempt's too."""
    each = [metrics_of(attempt) for attempt in attempts]
    if not any(each):
        return total
    numbers = {name for own in each for name in own}
    others = {name: value for name, value in total.metrics.items() if name not in numbers}
    return replace(total, metrics=others | averaged(each) | {ATTEMPT_METRICS: each})


def attempts_among(stages: Iterable[str]) -> int:
    """Count the stages of a draw in which an attempt asks the model, and not a grader."""
    return sum(
        stage.startswith(_ATTEMPT) and stage.partition("/")[2] == "model" for stage in stages
    )


def attempt_in(stage: str) -> int | None:
    """Return the number of the attempt that a stage is part of, if the item is repeated."""
    part = stage.partition("/")[0]
    return int(part.removeprefix(_ATTEMPT)) if part.startswith(_ATTEMPT) else None


def copies_its_replies(scorer: Scorer) -> bool:
    """Whether a live model is known to give the same reply again, by a fixed seed or a cache."""
    return any(part.why_copies for part in scorer.all_parts())


def response_columns(scorer: Scorer) -> set[str]:
    """Name the columns of the items from which a scorer takes its responses."""
    return {part.response_column for part in scorer.all_parts() if part.response_column}


def _check_independence(scorer: Scorer, *, only_a_mean: bool) -> None:
    """Refuse a scorer whose attempts are known to be copies of the first."""
    parts = list(scorer.all_parts())
    # A judge's verdicts on one response vary, so their mean is worth repeating.
    repeats_the_judge = only_a_mean and any(isinstance(part.grader, Judge) for part in parts)
    for part in parts:
        problem = part.why_copies
        if part.takes_batches or (part.defers and part.is_fixed):
            problem = "scores each item once. Leave the repeats out"
        elif part.response_column and not repeats_the_judge:
            problem = "holds one response for each item. Leave the repeats out"
        if problem:
            raise InputError(f"Attempts must be independent, but {shown_name(scorer)} {problem}.")
    if cold := [part.name for part in parts if part.temperature == 0]:
        warn(
            f"At temperature 0 the attempts of {listed(dict.fromkeys(cold))} will be much the "
            "same. Scores from repeats are usually reported at a higher temperature."
        )
