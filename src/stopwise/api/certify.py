"""`certify`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack

from stopwise.api.calling import calling_verb
from stopwise.api.options import Level, VerbOptions, passed_on
from stopwise.data.options import Column, Flag, Folder, Over

if TYPE_CHECKING:
    from stopwise.api.execution import PreparedRun
    from stopwise.methods.certify import CertifyResult
    from stopwise.methods.pooled import Known
    from stopwise.methods.procedure import Rng
    from stopwise.scorers.base import Score


@calling_verb
def certify(
    score: Score,
    items: Any,
    *,
    history: Any = None,
    width: Annotated[float | None, Flag("WIDTH")] = None,
    positive: Annotated[str | None, Flag("LABEL")] = None,
    budget: int | None = None,
    rounds: Annotated[int | None, Flag("K")] = None,
    expect: Annotated[float | None, Flag("SCORE")] = None,
    over: Over | None = None,
    cluster: Column = None,
    method: Literal["default", "celeus"] = "default",
    known: Known | Folder | None = None,
    surrogate: Score | None = None,
    confidence: Level = 0.95,
    rng: Rng = None,
    **options: Unpack[VerbOptions],
) -> PreparedRun[CertifyResult]:
    """Measure a model's mean score, with an interval that holds whenever you look or stop.

    The promise is *certified*, under the assumptions in docs/concepts.md: above all, that the model
    stays the same, and that its calls are fresh and do not affect one another. History and the
    surrogate save calls when they are right, and cannot make the interval wrong.

    Parameters
    ----------
    score
        A plain or async function from an `Item` to a score or an `Outcome`.
    items, history
        The questions and past results, or anything that `read_items` and `read_results` take.
        What is fitted to a `Results` is kept with it, so read a history once to reuse the fit.
    width
        Stop when the interval is this wide from end to end: 0.1 is 5 points either way. With
        neither a width nor a budget, it is 5% of the score range.

        Widths, thresholds and margins are in the units of `score_range`. Over a population, a width
        that no scores could reach is refused before any call. The run stops once failed calls
        clearly take more than the width.
    positive
        The positive label of a classifier, when the metric is ``"f1"``, ``"precision"`` or
        ``"recall"``.

        An item's label is its answer. The model's is read from its graded response, or given as
        ``Outcome(metrics={"label": ...})``. A reply that holds no label is not a positive. Without
        `positive`, ``metric="f1"`` is the mean of a metric of that name which each call reports.
    budget
        The most calls to make. Retries are not counted. Without a width, the run aims for the
        narrowest interval that so many calls can give.
    rounds
        Make all the calls in at most this many rounds, each of which can go out as one job. It is
        4 for a model that runs as a batch, and otherwise calls are made as they are needed.

        The promise is the same. Fewer rounds take more calls.
    expect
        The score that you expect. Only a dry run's forecast uses it.
    over
        Which mean the result is about. ``"reruns"``, the default: the model's average if these
        items were asked again and again. ``"run"``: what one full run would score, which is the
        default for recorded responses. ``"population"``: its average over all questions like these.
    cluster
        The column that groups related items, such as their passage or repository. The result is
        then about all groups like these. ``"none"`` declares that the items are independent.

        The groups are then what was sampled, whatever `over` says.
    method
        ``"celeus"`` is the method of the CELEUS paper, for comparison.

        It uses the published bets and a fixed surrogate.
    known
        The result or folder of an earlier run of this scorer on these items. Over one run its
        scores count exactly; over reruns they only guide the draws.
    surrogate
        A cheap second model. It is asked every item first, to guide which items the model is asked.

        Its calls are counted apart. It may return ``Outcome(score, metrics={"uncertainty": u})``,
        u being how far its score may be off, and items are then drawn more often where it is
        unsure.
    confidence
        The confidence level of the interval or verdict.
    rng
        A seed or a NumPy generator; by default a fresh one. The result's `seed` reproduces the run.
    **options
        The `VerbOptions`, such as ``weights``, ``score_range`` and ``run``.

    Returns
    -------
    CertifyResult
        With `estimate`, `low`, `high`, `calls` and `trace`.

    References
    ----------
    Zhou, Ye, Chen, Li and Liu, "CELEUS", arXiv:2606.20820. See docs/methods/certify.md.

    Examples
    --------
    >>> import stopwise as sw
    >>> items = [sw.Item(str(n)) for n in range(2000)]
    >>> result = sw.certify(lambda item: int(item.id) % 5 > 0, items, width=0.15, rng=1)
    >>> result.low <= 0.8 <= result.high, result.calls < 200
    (True, True)
    """
    # Only a dry run reads `expect`: see `preview` in `stopwise.cli.performing`.
    settings = passed_on(locals(), "score", "items", "expect")

    from stopwise.api.execution import prepare_run
    from stopwise.api.ratios import with_ratio
    from stopwise.formats.reading import read_items
    from stopwise.methods.certify import Certify

    settings["surrogate"] = surrogate is not None
    scores = {"model": score, "surrogate": surrogate}
    # `calling_verb` carries this run out, and returns its result.
    make, settings = with_ratio(Certify, settings)
    return prepare_run(make, scores, read_items(items), **settings)
