"""Options that the verbs share with their ask/tell classes.

The command line reads its flags and their help from here, so this loads no numerical library.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, TypedDict

if TYPE_CHECKING:
    from stopwise.data.embedder import Embedder

Folder = str | os.PathLike[str]
Over = Literal["run", "reruns", "population"]
BlockOn = Literal["undecided", "regression"]
HoldOut = Literal["models", "families", "strongest", "tasks", "benchmark"]
PerTask = float | Mapping[str, float]
"""One number for every task, or one for each of some tasks."""
Weights = str | Sequence[float] | Mapping[Any, float]
TaskWeights = Literal["equal"] | Mapping[str, float]


class Flag(NamedTuple):
    """In an option's `Annotated` type: what the help calls its value, and the flag's other name."""

    metavar: str | None = None
    name: str | None = None


Column = Annotated[str | None, Flag("COLUMN")]


class ScaleOptions(TypedDict, total=False):
    """What a score means.

    Attributes
    ----------
    score_range
        The lowest and highest possible score.

        It holds for the scorer and the history, and results are given in the same units.
    lower_is_better
        Scores are losses or error rates.
    """

    score_range: Sequence[float]
    lower_is_better: bool


class PoolOptions(ScaleOptions, total=False):
    """What is averaged.

    Attributes
    ----------
    weights
        Each item's weight: a field's name, a sequence in item order, or a mapping from id or
        ``(task, id)``. By default items count as in their harness's task, or else alike, as
        they do with ``"equal"``. Items of weight 0 are left out.
    task_weights
        Each task's share of the mean, or ``"equal"``. Item weights then apply within a task.
    embedder
        What turns questions into vectors where the history does not cover the items. By default,
        hashed n-grams.
    """

    weights: Weights | None
    task_weights: TaskWeights | None
    embedder: Embedder | None


class SequenceOptions(TypedDict, total=False):
    """How calls are sequenced.

    Attributes
    ----------
    lag
        How many calls may be started before the oldest one has answered. By default the
        concurrency, and more while the run is far from stopping.

        Draw t uses exactly the outcomes up to t - lag, so this many calls can be open at once.
    failure_score
        Give every failed call this score, in place of the verb's own rule.
    """

    lag: int
    failure_score: float | None
