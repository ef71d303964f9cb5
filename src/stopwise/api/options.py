"""Options that the one-call verbs share, and how a verb passes its own on.

A verb's signature and docstring are all that declares its options. The command line makes its
flags from them, and takes the first paragraph on each parameter as the help. So that the help is
quick, a verb's module imports the numerical code only inside its functions.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, TypedDict

from stopwise.data.options import Flag, Folder, PoolOptions, ScaleOptions, SequenceOptions

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from stopwise.running.runner import Progress
    from stopwise.scorers.base import Score

    TextModel = Score
    """A model that answers an item's text with text, such as a writer."""

Level = Annotated[float, Flag("LEVEL")]


class LimitOptions(TypedDict, total=False):
    """Limits, which may change when a run is resumed.

    Attributes
    ----------
    max_tokens
        Start no call once this many tokens are used.
    max_cost
        Start no call once this much is spent, in dollars.

        A function or a program that reports no cost never meets it.
    concurrency
        How many calls to make at once. By default 1 for a function or a program, 16 for an
        endpoint, 10 for Inspect and 32 for lm-eval. For raters it is the rows in a sheet, 50.

        The default `lag` starts from it.
    executor
        A `concurrent.futures.Executor` to carry the calls.

        Set `concurrency` to the number that it should hold. stopwise's scorers can be pickled, so
        process pools work too. If a Dask worker dies, its calls are made again on another, and
        each is journaled once. If the scheduler dies, the run stops and can be resumed.
    """

    max_tokens: int | None
    max_cost: Annotated[float | None, Flag("DOLLARS")]
    concurrency: int | None
    executor: Executor | None


class RunOptions(LimitOptions, SequenceOptions, ScaleOptions, total=False):
    """How calls are made, and what the result is called.

    Attributes
    ----------
    run
        A folder for the journal. Called again with the same folder, a verb resumes from there.
        By default, Python keeps no journal.
    timeout
        How long to wait for a reply before the call counts as failed. By default 600 seconds for
        an endpoint or a program, and no limit for a function. A batch's program that takes longer
        is stopped, and its calls stay open.

        In Python it limits your functions and graders. An `Endpoint` or a `Command` has a
        `timeout` of its own. A plain function that overruns is left running, since a thread cannot
        be ended.
    metric
        The value of `Outcome.metrics` that is the score. A call without it is a failed call.

        Recorded models and history are read on it too. Of several names, each model takes the
        first that it has, and ``"score"`` is its own score. A mapping gives tasks their own.
    progress
        A function that is called as outcomes arrive, with an object that has `calls`, `budget`,
        `failed`, `tokens`, `cost` and `status`.
    name
        What the result calls the model; by default, the scorer's name. For several models, it
        maps each role, such as "against", to a name.
    benchmark
        What the result calls the questions. By default, their file or task.
    step
        The checkpoint's training step, which places the run on a report's training curve.
    """

    run: Folder | None
    timeout: Annotated[float | None, Flag("SECONDS")]
    metric: str | Sequence[str] | Mapping[str, str | Sequence[str]] | None
    progress: Callable[[Progress], object] | None
    name: str | Mapping[str, str] | None
    benchmark: str | None
    step: Annotated[int | None, Flag("N")]


class VerbOptions(PoolOptions, RunOptions, total=False):
    """Several attempts at each item.

    Attributes
    ----------
    repeats
        The most attempts at an item, each of which is a call. By default 1, or an Inspect task's
        epochs.

        An item is drawn only if the budget could pay for all its attempts. The certified verbs and
        `discover` spend the spared ones on further items. `estimate` and `ability` fix their sample
        first, so they may spend less than the budget.
    reduce
        How attempts make an item's score: ``"mean"`` (the default), ``"pass@K"``, ``"pass^K"``,
        ``"at_least_K"``, ``"max"``, ``"min"`` or ``"median"``.

        From c passes in N attempts, pass@K is 1 − C(N − c, K) / C(N, K), and pass^K is
        C(c, K) / C(N, K). A ``failure_score`` stands for each failed attempt, and only a mean takes
        one between the ends of the range.
    """

    repeats: Annotated[int | None, Flag("N")]
    reduce: Annotated[str | None, Flag("NAME")]


def passed_on(arguments: Mapping[str, Any], *omitted: str) -> dict[str, Any]:
    """Return a verb's arguments as keywords, with its ``**options`` and without the `omitted`.

    A verb calls this first, with ``locals()``, which then holds nothing but its arguments.
    """
    own = {name: value for name, value in arguments.items() if name not in (*omitted, "options")}
    return {**own, **arguments.get("options", {})}
