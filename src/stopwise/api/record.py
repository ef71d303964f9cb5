"""`record`."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from stopwise.api.calling import calling_verb
from stopwise.api.options import RunOptions, passed_on
from stopwise.data.errors import InputError, check_options, listed, warn
from stopwise.data.options import Flag

if TYPE_CHECKING:
    from stopwise.api.execution import PreparedRun
    from stopwise.data.repeats import Repeats
    from stopwise.methods.procedure import Rng
    from stopwise.methods.record import RecordResult
    from stopwise.scorers.base import Score, Scorer


@calling_verb
def record(
    score: Score,
    items: Any,
    *,
    repeats: Annotated[int | None, Flag("N")] = None,
    rng: Rng = None,
    **options: Unpack[RunOptions],
) -> PreparedRun[RecordResult]:
    """Ask a model every item, and keep its replies as a baseline to replay or as history.

    The result is *observed*: this run's plain mean, with no claim about another. The folder given
    as `run` is the recording. It can be replayed once every call has been made.

    Weights, and a harness's own way to total its scores, play no part. Of several phrasings, the
    original is asked. A batch goes out in one round, and a harness is launched once for each
    repeat. As ``known``, a recording gives each item's first attempt.

    The command exits 3 if unfinished, and 4 if more than 5% of the items have a failed call.

    Parameters
    ----------
    score, items, rng
        As in `estimate`.
    repeats
        How often to ask each item. Every attempt is kept. By default 1, or an Inspect task's
        epochs.
    **options
        The `RunOptions`, such as ``run``, ``max_cost`` and ``score_range``.

    Returns
    -------
    RecordResult
        With `mean`, `tasks`, `failed` and `is_whole`.

    Examples
    --------
    >>> import stopwise as sw
    >>> items = [sw.Item(str(number)) for number in range(200)]
    >>> result = sw.record(lambda item: float(int(item.id) % 4 > 0), items)
    >>> result.calls, result.mean
    (200, 0.75)
    """
    settings = passed_on(locals(), "score", "items")

    from stopwise.api.execution import prepare_run
    from stopwise.formats.reading import read_items
    from stopwise.methods.record import Record

    check_options("record", options, RunOptions)
    settings |= {"budget": None, "rounds": None, "reduce": "mean"}
    run = prepare_run(Record, {"model": score}, read_items(items), **settings)
    (model,) = run.tested
    if model.why_no_mean:
        warn("The task's own figure is no mean of its scores, so it is not this run's mean.")
    # Other verbs make one score of an item's attempts. Here each is a draw, with a row of its own.
    own = {
        "attempts": _attempts(run.repeats, model),
        "rounds": 1 if run.settings["rounds"] else None,
    }
    return replace(run, scorers={"model": model}, repeats=None, settings=run.settings | own)


def _attempts(repeats: Repeats | None, model: Scorer) -> int:
    if repeats is None:
        return 1
    if model.is_recorded:
        raise InputError(f"{model.name} is replayed, so it cannot be asked again. Drop --repeats.")
    if fewer := [task for task, own in repeats.by_task.items() if own.attempts < repeats.most]:
        raise InputError(
            f"A recording asks every item equally often, and {listed(fewer)} would have fewer "
            f"epochs than other tasks. Give --repeats {repeats.most}, or record the tasks apart."
        )
    return repeats.most
