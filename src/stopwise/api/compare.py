"""`compare`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from stopwise.api.calling import calling_verb
from stopwise.api.options import Level, VerbOptions, passed_on
from stopwise.data.options import BlockOn, Column, Flag, Folder, Over, PerTask

if TYPE_CHECKING:
    from stopwise.api.execution import PreparedRun
    from stopwise.methods.compare.result import CompareResult
    from stopwise.methods.procedure import Rng
    from stopwise.scorers.base import Score


@calling_verb
def compare(
    new: Score,
    old: Score,
    items: Any,
    *,
    history: Any = None,
    margin: Annotated[float, Flag("LOSS")] = 0.0,
    task_margin: PerTask | None = None,
    guards: Annotated[Sequence[str] | None, Flag("LIMIT", name="guard")] = None,
    expect: Annotated[float | None, Flag("GAIN")] = None,
    block_on: BlockOn = "undecided",
    budget: int | None = None,
    rounds: Annotated[int | None, Flag("K")] = None,
    over: Over | None = None,
    cluster: Column = None,
    export: Folder | None = None,
    confidence: Level = 0.95,
    rng: Rng = None,
    **options: Unpack[VerbOptions],
) -> PreparedRun[CompareResult]:
    """Decide whether a new model is better than an old one, stopping as soon as that is known.

    Both answer the same items, and the interval is of the mean of new minus old. The promise is
    *certified*: the chance of a false verdict is at most ``1 - confidence``.

    The command exits 1 if it is worse, and 3 if undecided.

    Parameters
    ----------
    new, old
        Scorers. A `Replay` costs no calls, and limits the comparison to the items that it was
        asked. As it cannot be rerun, each item is then drawn at most once, and "reruns"
        becomes "population", which allows for sampling noise too. Two of them are compared on
        all their shared items in one look. Stored responses and ratings count once each too.
    margin
        A loss that you can accept, such as 0.02. The question is then whether the new model is
        worse by more than this, and the verdict is ``"not_worse"`` or ``"worse"``.
    task_margin
        The most that any one task may lose.

        A mapping gives some tasks their own. The one promise covers the whole verdict, and the run
        stops at the first proved failure. With no `margin`, this asks for "better on average, and
        no task worse". A task of weight 0 is not tested. If a recorded side was never asked a task,
        one margin for all is refused: name the tasks that it has.
    guards
        A limit that one of the new model's metrics must keep: ``"refused<=0.05"`` for a mean, or
        ``"latency.p95<=8"`` for a percentile. A broken limit makes the verdict ``"worse"``.

        The one promise covers them all. A call without the metric counts against a pass.
    expect
        The new score minus the old that you expect. A good guess saves calls, and a bad one cannot
        make a false verdict more likely than promised.
    block_on
        With ``"undecided"``, only a proved pass gets through. With ``"regression"``, only a proved
        loss is blocked, and a run that proves nothing ends ``"not_blocked"``. That suits sets that
        are too small to prove a pass.

        With ``over="run"``, a loss by chance is a loss too, so an unchanged model that samples is
        often blocked.
    budget
        The most calls to make, both models' together. Without it, the run ends after as many calls
        as a full run has, or sooner if a verdict becomes unlikely.
    export
        Write both scores of every compared item: ``.csv``, ``.jsonl`` or ``.parquet``.

        The worst come first, with metrics in columns such as ``new.latency``. Those that regressed
        also have ``question``, ``expected``, ``old_response``, ``old_reason``, ``new_response`` and
        ``new_reason``, uncut.
    items, history, rounds, over, cluster, confidence, rng, **options
        As in `certify`.

    Returns
    -------
    CompareResult
        With `verdict`, and the difference as `estimate`, `low` and `high`. It is true only if it
        lets the new model through.

    Examples
    --------
    >>> import stopwise as sw
    >>> items = [sw.Item(str(n)) for n in range(2000)]
    >>> new, old = (lambda item: int(item.id) % 10 > 0), (lambda item: int(item.id) % 10 > 2)
    >>> sw.compare(new, old, items, rng=0).verdict
    'better'
    """
    settings = passed_on(locals(), "new", "old", "items", "export")

    from stopwise.api.execution import prepare_run
    from stopwise.api.exporting import export_path
    from stopwise.api.guards import with_guards_checked
    from stopwise.formats.reading import read_items
    from stopwise.formats.writing import export_compared
    from stopwise.methods.compare.pair import NEW, OLD
    from stopwise.methods.compare.procedure import Compare
    from stopwise.scorers.base import as_scorer

    sides = {NEW: as_scorer(new, "new model"), OLD: as_scorer(old, "old model")}
    replays = {role: side for role, side in sides.items() if side.is_recorded}
    if over is None and all(side.is_fixed for side in sides.values()):
        settings["over"] = "reruns"  # A comparison is of the models, not of two lucky runs.
    items = read_items(items)
    path = export_path(export)
    prepared = prepare_run(
        Compare,
        sides,
        items,
        recorded={role: list(map(replay.recorded, items)) for role, replay in replays.items()},
        export=None if path is None else lambda result: export_compared(result.to_dict(), path),
        **settings,
    )
    return with_guards_checked(prepared)
