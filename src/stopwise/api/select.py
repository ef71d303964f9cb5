"""`select`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from stopwise.api.calling import calling_verb
from stopwise.api.options import Level, VerbOptions, passed_on
from stopwise.data.errors import InputError, listed
from stopwise.data.options import Column, Flag, Over

if TYPE_CHECKING:
    from stopwise.api.execution import PreparedRun
    from stopwise.data.items import Items
    from stopwise.methods.procedure import Rng
    from stopwise.methods.select.result import SelectResult
    from stopwise.scorers.base import Score, Scorer


@calling_verb
def select(
    candidates: Mapping[str, Score],
    items: Any,
    *,
    history: Any = None,
    within: Annotated[float | None, Flag("GAP")] = None,
    top: Annotated[int, Flag("K")] = 1,
    cheapest: bool = False,
    reference: Annotated[str | None, Flag("NAME")] = None,
    costs: Mapping[str, float] | None = None,
    budget: int | None = None,
    rounds: Annotated[int | None, Flag("K")] = None,
    over: Over | None = None,
    cluster: Column = None,
    confidence: Level = 0.95,
    rng: Rng = None,
    **options: Unpack[VerbOptions],
) -> PreparedRun[SelectResult]:
    """Choose the best of many models or prompts, or the cheapest good one.

    Each is asked only until it is out of the race. The promise is *certified*: the chance that a
    selected candidate is more than `within` behind the best is at most ``1 - confidence``. An
    undecided result holds a best guess.

    The command exits 3 if undecided.

    Parameters
    ----------
    candidates
        A scorer for each name. A `Replay` costs no calls, and limits the choice to the items that
        it was asked. As it cannot be rerun, "reruns" then becomes "population".
    within
        The tolerance: how far behind the best the choice may be; by default 2% of the score range.
    top
        How many candidates to choose.

        Each is then within the tolerance of the `top`-th best.
    cheapest
        Choose the cheapest candidate that is proved within the tolerance: by `costs`, or else by
        what its calls cost at its price.

        A ranking by what the calls report is only observed.
    reference
        With `cheapest`, the candidate that the tolerance is measured from, in place of the best.
        It takes far fewer calls, and is itself chosen if nothing cheaper passes.
    costs
        A cost for each name, in any one unit.
    budget
        The most calls to make, all candidates' together. Without it, the run ends after as many
        calls as a full run has, or sooner if a selection becomes unlikely.
    items, history, rounds, over, cluster, confidence, rng, **options
        As in `certify`.

    Returns
    -------
    SelectResult
        With `verdict`, `chosen` and `candidates`.

    Examples
    --------
    >>> import stopwise as sw
    >>> items = [sw.Item(str(n)) for n in range(2000)]
    >>> def solving(tenths):
    ...     return lambda item: int(item.id) % 10 < tenths
    >>> sw.select({"a": solving(6), "b": solving(9), "c": solving(7)}, items, rng=0).chosen
    ('b',)
    """
    settings = passed_on(locals(), "candidates", "items")

    from stopwise.api.execution import prepare_run
    from stopwise.formats.reading import read_items
    from stopwise.methods.select.checks import check_names, check_reference
    from stopwise.methods.select.procedure import Select
    from stopwise.scorers.base import as_scorer

    if not isinstance(candidates, Mapping):
        raise InputError(
            f"candidates is a {type(candidates).__name__}; give a scorer for each name, as in "
            '{"a": score_a, "b": score_b}.'
        )
    check_reference(reference, check_names(candidates), cheapest=cheapest)
    scorers = {name: as_scorer(score, f"candidate {name!r}") for name, score in candidates.items()}
    replays = {name: scorer for name, scorer in scorers.items() if scorer.is_recorded}
    unpriced = [name for scorer in scorers.values() for name in scorer.unpriced()]
    if cheapest and costs is None and unpriced:
        names = listed(dict.fromkeys(unpriced))
        raise InputError(
            f"Finding the cheapest needs the prices of {names}. Give them "
            "per million tokens, as in 'openai:NAME --price 1 4' or prices=(1, 4), or else give "
            "each candidate's cost: --cost NAME=COST, or costs={NAME: COST}."
        )
    items = read_items(items)
    return prepare_run(
        Select,
        scorers,
        items,
        candidates=tuple(scorers),
        free=_free(scorers, items) if cheapest and costs is None else (),
        recorded={name: list(map(replay.recorded, items)) for name, replay in replays.items()},
        **settings,
    )


def _free(scorers: Mapping[str, Scorer], items: Items) -> list[str]:
    """Name the candidates whose price is given as 0."""
    quoted = {name: scorer.quotes(items[:1]) for name, scorer in scorers.items()}
    return [name for name, parts in quoted.items() if parts and parts[0].cost == 0]
