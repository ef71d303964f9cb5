"""``discover``: which questions a model fails."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack

from stopwise.api.calling import calling_verb
from stopwise.api.options import Level, VerbOptions, passed_on
from stopwise.data.options import Flag, Folder

if TYPE_CHECKING:
    from stopwise.api.execution import PreparedRun
    from stopwise.methods.discover.result import DiscoverResult
    from stopwise.methods.pooled import Known
    from stopwise.methods.procedure import Rng
    from stopwise.scorers.base import Score


@calling_verb
def discover(
    score: Score,
    items: Any,
    *,
    history: Any = None,
    budget: int = 100,
    threshold: Annotated[float | None, Flag("SCORE")] = None,
    surprising: bool = False,
    solved_by: Annotated[float, Flag("SHARE")] = 0.7,
    diverse: bool = False,
    topics: Annotated[int | str | None, Flag("N|COLUMN")] = None,
    method: Literal["default", "proeval"] = "default",
    known: Known | Folder | None = None,
    export: Folder | None = None,
    confidence: Level = 0.95,
    rng: Rng = None,
    **options: Unpack[VerbOptions],
) -> PreparedRun[DiscoverResult]:
    """Find the items that a model fails, asking the likeliest failures first.

    Each call goes to the item with the highest posterior chance of failure, given the history,
    the questions' text and the scores so far. The promise is *observed*: every failure listed
    was seen once, and nothing is claimed about other items. The share of failures is not the
    model's error rate. A call that gives no score is listed apart, and is never a failure.

    Parameters
    ----------
    score
        A plain or async function from an item to its score or `Outcome`, or a scorer.
    items
        The questions: anything that `read_items` takes. Text is optional.
    history
        Past models' results, on these items or on other questions with text: anything that
        `read_results` takes.
    budget
        The most calls to make. A run that is resumed can be given more.
    threshold
        A failure is a score strictly worse than this. By default the middle of the range, 0.5.
    surprising
        Ask only items that comparable past models solve.

        Those are the third of past models nearest to this one in overall score.
    solved_by
        With `surprising`: the share of comparable models that must solve an item.
    diverse
        Spread the failures over topics, and pass over near-copies of those found.
    topics
        How many topics to find in the text, or the column that holds them, such as ``"task"``. By
        default, half the square root of the number of items, up to 30; without text, the tasks.
    method
        ``"proeval"`` is the rule of the ProEval paper [1]_, for comparison.
    known
        An earlier run of this scorer on these items, or its folder. Its failures are listed too,
        and are not asked again.
    export
        Write the failures as an items file: ``.jsonl``, ``.csv`` or ``.parquet``.
    confidence
        It has no effect, since no interval is made.
    rng
        A seed or a generator, which breaks ties.
    **options
        The `VerbOptions`. Of ``weights`` and ``task_weights``, only a 0 matters: it leaves items
        out.

    Returns
    -------
    DiscoverResult
        With `failures`, `topics`, `topic_entropy`, `diversity` and `failed_calls`.

    See Also
    --------
    generate : Write new questions like those that a model fails.

    References
    ----------
    .. [1] Huang, Zeng, Kumaresan and Wang, "ProEval", arXiv:2604.23099.

    Examples
    --------
    >>> import stopwise as sw
    >>> items = [sw.Item(str(n), task="hard" if n < 100 else "easy") for n in range(1000)]
    >>> result = sw.discover(lambda item: float(item.task == "easy"), items, budget=20, rng=0)
    >>> len(result.failures) >= 15, result.topics[0].name
    (True, 'hard')
    """
    settings = passed_on(locals(), "score", "items", "export")

    from stopwise.api.execution import prepare_run
    from stopwise.api.exporting import export_failures, export_path
    from stopwise.formats.reading import read_items
    from stopwise.methods.discover.procedure import Discover

    write = partial(export_failures, path=export_path(export))
    return prepare_run(Discover, {"model": score}, read_items(items), export=write, **settings)
