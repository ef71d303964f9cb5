"""What `discover` returns, and the account of failures that `generate` shares with it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stopwise.data.embedder import Embeddings
from stopwise.data.errors import InputError, check_between
from stopwise.data.items import Item, item_label
from stopwise.data.scale import Scale
from stopwise.methods.result import NO_SCORE, Observation, VerbResult
from stopwise.methods.summary import Table, counted
from stopwise.methods.topics import Topics, embedding_diversity, topic_entropy


@dataclass(frozen=True, slots=True, kw_only=True)
class Failure:
    """An item on which the model's score was worse than the threshold.

    Attributes
    ----------
    item, score, response
        The question with its expected answer, and what the model did. The response is None
        if the scorer gave none.
    topic
        The name of the item's topic.
    solved_by
        The share of comparable past models that pass the item, or None if none has seen it.
    surprising
        Whether that share reaches the run's `solved_by`.
    """

    item: Item
    score: float
    response: str | None
    topic: str
    solved_by: float | None = None
    surprising: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Topic:
    """A group of like items.

    Attributes
    ----------
    name
        Three keywords, or the task or column value that the items share.
    items, scored, failures
        How many items it has, how many of them were scored, and how many of those are failures.
    """

    name: str
    items: int
    scored: int
    failures: int


@dataclass(frozen=True, kw_only=True, repr=False)
class FailuresResult(VerbResult):
    """Failures grouped by topic.

    Attributes
    ----------
    threshold
        A failure is a score worse than this.
    failures
        In the order found. Calls that gave no score are in `failed_calls` instead.
    topics
        Every topic, those with the most failures first.
    topics_covered
        How many topics have a failure.
    topic_entropy
        From 0, when one topic has every failure, to 1, when all have as many. None if there is no
        failure or only one topic.
    diversity
        From 0, when the failures' vectors are alike, to 1, when they are orthogonal. None with
        fewer than two failures, or without vectors. Compare it only for one embedder and like
        numbers of failures.
    found
        The number of failures after each of the model's calls; in `generate`, on written questions.
    """

    threshold: float
    failures: tuple[Failure, ...]
    topics: tuple[Topic, ...]
    topics_covered: int
    topic_entropy: float | None
    diversity: float | None
    found: tuple[int, ...]

    def failure_items(self) -> list[Item]:
        """Return the failures as items for a regression test, each with a `topic` field."""
        return [
            replace(failure.item, fields={"topic": failure.topic, **failure.item.fields})
            for failure in self.failures
        ]

    def _facts(self) -> list[tuple[str, str]]:
        side = "over" if self.lower_is_better else "under"
        facts = [("A failure is", f"a score {side} {self.threshold:g}")]
        if len(self.topics) > 1:
            facts.append(("Topics", f"{self.topics_covered} of {len(self.topics)} have a failure"))
        if self.topic_entropy is not None:
            facts.append(("Topic entropy", f"{self.topic_entropy:.2f} (1 is an even spread)"))
        if self.diversity is not None:
            facts.append(("Diversity", f"{self.diversity:.2f} (0 if the failures are all alike)"))
        return facts

    def _tables(self) -> list[Table]:
        return [
            _failures_table(
                f"Topic {topic.name!r}: the model failed {topic.failures:,} of {topic.scored:,}",
                [failure for failure in self.failures if failure.topic == topic.name],
            )
            for topic in self.topics
            if topic.failures
        ]


@dataclass(frozen=True, kw_only=True, repr=False)
class DiscoverResult(FailuresResult):
    """The failures that a search of the items found.

    Attributes
    ----------
    surprising, diverse, solved_by
        What was searched for.
    comparable_models
        The past models nearest to this one in overall score.
    guided_by
        What the search knew beforehand: any of ``"history"``, ``"other questions"``, ``"text"``
        and ``"tasks"``.
    observed
        Every outcome, for a later run's `known`.
    """

    surprising: bool
    diverse: bool
    solved_by: float
    comparable_models: tuple[str, ...]
    guided_by: tuple[str, ...]
    observed: tuple[Observation, ...]

    def _headline(self) -> str:
        if not (scored := sum(topic.scored for topic in self.topics)):
            return NO_SCORE
        return (
            f"Found {counted(len(self.failures), 'failure')} in {counted(scored, 'scored item')}."
        )

    def _facts(self) -> list[tuple[str, str]]:
        facts = super()._facts()
        if self.comparable_models:
            surprises = sum(failure.surprising for failure in self.failures)
            peers = counted(len(self.comparable_models), "comparable model")
            share = f"{self.solved_by:.0%}"
            facts.append(("Surprising", f"{surprises:,}, solved by {share} or more of {peers}"))
        return [
            *facts,
            ("Guided by", ", ".join(self.guided_by) or "nothing; the draws are random"),
            ("Note", "the search favours failures, so their share is not the model's error rate"),
        ]


def _failures_table(title: str, failures: Sequence[Failure]) -> Table:
    rows = [
        {
            "item": item_label(failure.item.task, failure.item.id),
            "score": f"{failure.score:.3g}",
            "solved by": None if failure.solved_by is None else f"{failure.solved_by:.0%}",
            "question": failure.item.text or None,
            "response": failure.response or None,
            "expected": failure.item.answer or None,
        }
        for failure in sorted(failures, key=lambda failure: -(failure.solved_by or 0))
    ]
    return Table.of(title, rows)


# What counts as a failure, and the account of those found.


@dataclass(frozen=True)
class FailureThreshold:
    """The score that a failure is worse than, in the user's units and on the unit scale."""

    value: float
    unit: float

    @classmethod
    def declared(cls, threshold: float | None, scale: Scale) -> "FailureThreshold":
        """Check the option, which by default is the middle of the range."""
        value = scale.low + scale.span / 2 if threshold is None else threshold
        value = check_between("threshold", value, scale.low, scale.high, ends=True)
        if scale.to_unit(value) == 0:
            raise InputError(
                f"threshold is {value:g}, and no score can be worse than that. "
                "A failure is a score strictly worse than the threshold, so move it inward."
            )
        return cls(value, scale.to_unit(value))


def failure_fields(
    failures: Sequence[Failure],
    topics: Topics,
    scored: Sequence[int],
    vectors: Embeddings | None,
) -> dict[str, Any]:
    """Fill most fields of `FailuresResult`, from the topic of every scored item.

    `vectors` has a row for each failure.
    """
    index = {name: at for at, name in enumerate(topics.names)}
    sizes, tried, failed = (
        np.bincount(np.asarray(labels, dtype=np.intp), minlength=len(topics)).tolist()
        for labels in (topics.labels, scored, [index[failure.topic] for failure in failures])
    )
    rows = [
        Topic(name=name, items=sizes[at], scored=tried[at], failures=failed[at])
        for name, at in index.items()
    ]
    return {
        "promise": "observed",
        "failures": tuple(failures),
        "topics": tuple(sorted(rows, key=lambda topic: -topic.failures)),
        "topics_covered": sum(map(bool, failed)),
        "topic_entropy": topic_entropy(failed),
        "diversity": None if vectors is None else embedding_diversity(vectors),
    }
