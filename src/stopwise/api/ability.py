"""`ability`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack, get_args

from stopwise.api.calling import calling_verb
from stopwise.api.options import Level, VerbOptions, passed_on
from stopwise.data.errors import InputError, check_choice
from stopwise.data.options import Column, Flag

if TYPE_CHECKING:
    from stopwise.api.execution import PreparedRun
    from stopwise.api.options import TextModel
    from stopwise.methods.ability import AbilityResult
    from stopwise.methods.ability.phrasings import Templates
    from stopwise.methods.procedure import Rng
    from stopwise.scorers.base import Score


@calling_verb
def ability(
    score: Score,
    items: Any,
    *,
    budget: int | None = None,
    width: Annotated[float | None, Flag("WIDTH")] = None,
    templates: Templates | None = None,
    changes: Iterable[str] = (),
    paraphraser: TextModel | None = None,
    diagnostics: bool = False,
    per_item: int | None = None,
    over: Literal["reruns", "population"] = "reruns",
    cluster: Column = None,
    method: Literal["default", "cba", "laat"] = "default",
    neyman: bool = False,
    history: Any = None,
    confidence: Level = 0.95,
    rng: Rng = None,
    **options: Unpack[VerbOptions],
) -> PreparedRun[AbilityResult]:
    """Measure a model's mean score over items and over the ways of wording them.

    The quantity is the mean over items of the expected score under a random phrasing. The variant
    ``"original"`` stays out of it. With a budget the promise is *one look*, and with a width it is
    *certified*. Both assume that calls do not affect one another, and say nothing of wordings that
    the given sources cannot produce. A failed call widens the interval by the worst case on each
    side.

    Parameters
    ----------
    score
        A plain or async function from an `Item` to a score or an `Outcome`. The item's `text`,
        `answer` and `variant` are those of the phrasing.
    items
        Anything that `read_items` takes, with one row for each `variant` if it lists phrasings.
    budget
        The calls to make, or with a width the most to make: by default, one for each phrasing.
        With neither, every item is asked.
    width
        Certify the score, and stop when the interval is this wide from end to end.

        Items and phrasings are drawn with replacement.
    templates
        Texts that hold ``{text}`` or other fields of the items, in a list or by name.

        ``{text}`` includes an item's options, unless the template places ``{choices}``.
    changes
        Any of ``"order"`` (of the options, with the answer remapped), ``"labels"``, ``"layout"``.

        The labels are ``A.``, ``A)``, ``(A)``, ``[A]`` and ``A:``, so grade with ``choice``. The
        six layouts apply to any question. Options come from a ``choices`` or ``options`` column, or
        from lettered lines in the text, one to a line. Once they are written into `text`, the
        item's field ``options_in_text`` is true.
    paraphraser
        A model that rewords each question.

        It answers an item's text, which asks for a rewording, with text. Its calls are counted
        apart, and its phrasings are marked model-written. The bare question is in
        ``fields["question"]``. A failed or empty paraphrase counts as a failed call.
    diagnostics
        Also ask each sampled item in its original wording, and report that wording's bias and the
        most fragile items. It cannot be used with `width`.
    per_item
        How many phrasings to ask each time an item is chosen. By default 1, or 3 with `diagnostics`
        or the method ``"cba"``.
    over
        Which mean the result is about: over ``"reruns"`` of these items, or over the
        ``"population"`` of questions like them. Recorded responses cannot be rerun, so the result
        is then about their one run.
    cluster, confidence, rng
        As in `certify`.
    **options
        The `VerbOptions`. An item has one weight, whatever its number of phrasings.
    method
        ``"cba"`` is the published clustered bootstrap. ``"laat"`` is the published adaptive test,
        which needs a history and whose promise is *model-based*.

        For the same calls, the first is less precise than the default. The second needs at least
        three past models, and with only a handful it does worse than the default.
    neyman
        With the method ``"cba"``: spend half the calls on a pilot, and the rest on the items that
        varied most in it.

        That is less precise still, because the pilot is not reused.
    history
        Past results. With a width they save calls. With a budget they stratify the sample by
        difficulty, which steadies the estimate but does not narrow the interval.

    Returns
    -------
    AbilityResult
        With `estimate`, `low`, `high` and `scores`, and with diagnostics `original` and `bias`.

    References
    ----------
    Jo and Wilson, "What Does Your Benchmark Really Measure?", arXiv:2509.19590.
    See docs/methods/phrasing.md.

    Examples
    --------
    >>> import stopwise as sw
    >>> items = [sw.Item(str(n), text="Which?\\nA. this\\nB. that", answer="A") for n in range(300)]
    >>> result = sw.ability(lambda item: item.answer == "A", items, changes=["order"], rng=0)
    >>> result.low <= 0.5 <= result.high, result.calls
    (True, 300)
    """
    settings = passed_on(locals(), "score", "items")

    from stopwise.api.execution import prepare_run
    from stopwise.formats.reading import read_items
    from stopwise.methods.ability import Ability, AbilityOver
    from stopwise.scorers.base import as_scorer

    check_choice("over", over, get_args(AbilityOver))
    scorer = as_scorer(score)
    if any(part.asks_ids_once for part in scorer.all_parts()):
        raise InputError(
            "A harness that is given ids words its own questions. Give ability a live model."
        )
    is_recorded = scorer.is_fixed and not scorer.defers
    if is_recorded and (templates or changes or paraphraser):
        raise InputError(
            "Recorded responses cannot answer new phrasings. Give a live model, or items that list "
            "the recorded variants."
        )
    settings["paraphraser"] = paraphraser is not None
    if over == "reruns":
        # Fixed responses cannot be rerun, so the default is settled as in every verb.
        settings["over"] = None
    scores = {"model": score, "paraphraser": paraphraser}
    return prepare_run(Ability, scores, read_items(items), **settings)
