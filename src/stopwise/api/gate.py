"""`gate`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from stopwise.api.calling import calling_verb
from stopwise.api.options import Level, VerbOptions, passed_on
from stopwise.data.options import BlockOn, Column, Flag, Folder, Over, PerTask

if TYPE_CHECKING:
    from stopwise.api.execution import PreparedRun
    from stopwise.methods.gate import GateResult
    from stopwise.methods.pooled import Known
    from stopwise.methods.procedure import Rng
    from stopwise.scorers.base import Score


@calling_verb
def gate(
    score: Score,
    items: Any,
    *,
    threshold: Annotated[float, Flag("SCORE")],
    task_threshold: PerTask | None = None,
    guards: Annotated[Sequence[str] | None, Flag("LIMIT", name="guard")] = None,
    positive: Annotated[str | None, Flag("LABEL")] = None,
    expect: Annotated[float | None, Flag("SCORE")] = None,
    block_on: BlockOn = "undecided",
    history: Any = None,
    budget: int | None = None,
    rounds: Annotated[int | None, Flag("K")] = None,
    over: Over | None = None,
    cluster: Column = None,
    known: Known | Folder | None = None,
    surrogate: Score | None = None,
    confidence: Level = 0.95,
    rng: Rng = None,
    **options: Unpack[VerbOptions],
) -> PreparedRun[GateResult]:
    """Decide whether a model's mean score meets a threshold, stopping as soon as that is known.

    The promise is *certified*: the chance of a false verdict, and that of an interval that ever
    misses, is at most ``1 - confidence``, however wrong the history is.

    The command exits 0 on pass, 1 on fail and 3 if undecided.

    Parameters
    ----------
    threshold
        The score to reach, such as 0.8; where lower is better, the score not to exceed.
    task_threshold
        The score that each task must reach too.

        A mapping gives some tasks their own. The one promise covers the whole verdict, and the run
        stops at the first proved failure.
    guards
        A limit on one of the model's metrics, which a pass needs too: ``"refused<=0.05"`` for a
        mean, or ``"latency.p95<=8"`` for a percentile.

        The one promise covers them all. A call without the metric counts against a pass, and
        if the first 20 scored calls all lack it, the run stops. A failed call counts with the
        metrics that it has, whatever the ``failure_score``. `known` scores have no metrics, so they
        go with guards only over reruns.
    expect
        The score that you expect. A good guess saves calls, and a bad one cannot make a false
        verdict more likely than promised.
    block_on
        With ``"undecided"``, only a proved pass gets through. With ``"regression"``, only a proved
        loss is blocked, and a run that proves nothing ends ``"not_blocked"``. That suits sets that
        are too small to prove a pass.

        A guard then blocks only if it is proved broken.
    budget
        The most calls to make. Without it, the run ends after as many calls as a full run has, or
        sooner if a verdict becomes unlikely.
    positive
        As in `certify`.
    score, items, history, rounds, over, cluster, known, surrogate, confidence, rng, **options
        As in `certify`.

    Returns
    -------
    GateResult
        With `verdict`, `estimate`, `low`, `high` and `calls`. It is true only if it lets the
        model through.

    Examples
    --------
    >>> import stopwise as sw
    >>> items = [sw.Item(str(n)) for n in range(2000)]
    >>> sw.gate(lambda item: int(item.id) % 5 > 0, items, threshold=0.6, rng=0).verdict
    'pass'
    """
    settings = passed_on(locals(), "score", "items")

    from stopwise.api.execution import prepare_run
    from stopwise.api.guards import with_guards_checked
    from stopwise.api.ratios import with_ratio
    from stopwise.formats.reading import read_items
    from stopwise.methods.gate import Gate

    settings["surrogate"] = surrogate is not None
    scores = {"model": score, "surrogate": surrogate}
    make, settings = with_ratio(Gate, settings)
    return with_guards_checked(prepare_run(make, scores, read_items(items), **settings))
