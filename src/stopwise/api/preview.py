"""A dry run: what a verb would ask, how it would grade and what it would cost."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Any

from stopwise.api.execution import PreparedRun
from stopwise.data.errors import InputError, hearing_warnings, warn
from stopwise.data.items import Item, Items
from stopwise.data.jsonable import jsonable
from stopwise.methods.planning.calls import CallRange, forecast_calls
from stopwise.methods.procedure import Draw, Procedure
from stopwise.methods.subject import SURROGATE
from stopwise.scorers import graders
from stopwise.scorers.base import Scorer
from stopwise.scorers.judge import Judge
from stopwise.scorers.quotes import Quote
from stopwise.stats.certified.designs import Guided

# The calls and the cost that a dry run forecasts, beside a full run's.

_ITEMS_QUOTED = 100


@dataclass(frozen=True, kw_only=True)
class CostRange:
    """What the calls would cost, in dollars. Models without prices are left out.

    A judge is priced at one call for each reply, and a surrogate at one for each item.

    Attributes
    ----------
    low, high
        The cost at each end of the range of calls. `high` is None if that has no end.
    full_run
        The cost of a full run, if there is such a thing.
    """

    low: float
    high: float | None
    full_run: float | None


@dataclass(frozen=True, kw_only=True)
class RunForecast:
    """What a dry run expects. It is a planning aid, and only a budget or a cap sets a limit.

    Attributes
    ----------
    calls
        The likely calls. With repeats, the low end counts the fewest attempts that settle an
        item, and the high end all of them.
    full_run
        The calls of a full run.
    cost
        What both would cost, or None if no model has prices.
    quotes
        What that assumes of each model's part in one call.
    """

    calls: CallRange
    full_run: int | None
    cost: CostRange | None
    quotes: tuple[Quote, ...]


def forecast_run(
    procedure: Procedure[Any],
    scorers: Mapping[str, Scorer],
    draws: Sequence[Draw],
    expect: float | None,
) -> RunForecast:
    """Forecast a procedure that has made only its first `draws`."""
    calls, full_run = forecast_calls(procedure, expect), procedure.result().full_run
    if full_run and (repeats := procedure.attempts.repeats):
        full_run = round(full_run * repeats.mean_attempts(procedure.items or ()))
    items = procedure.items or [draw.item for draw in draws]
    sample = [items[at] for at in range(0, len(items), max(len(items) // _ITEMS_QUOTED, 1))]
    quoted = {role: scorer.quotes(sample) for role, scorer in scorers.items()}
    every = tuple(dict.fromkeys(quote for own in quoted.values() for quote in own))
    if all(quote.cost is None for quote in every):
        return RunForecast(calls=calls, full_run=full_run, cost=None, quotes=every)

    prices = {role: sum(quote.cost or 0 for quote in own) for role, own in quoted.items()}
    once = prices.pop(SURROGATE, 0) * len(items) if not procedure.is_paid(SURROGATE) else 0
    beside = sum(price for role, price in prices.items() if not procedure.is_paid(role))
    live = {
        role: price + beside
        for role, price in prices.items()
        if procedure.is_paid(role) and not scorers[role].is_recorded
    } or {"": beside}
    least, most = min(live.values()), max(live.values())
    if procedure.shares_calls_evenly:
        least = most = fmean(live.values())
    cost = CostRange(
        low=once + least * calls.low,
        high=None if calls.high is None else once + most * calls.high,
        full_run=None if full_run is None else full_run * fmean(live.values()),
    )
    return RunForecast(calls=calls, full_run=full_run, cost=cost, quotes=every)


# A dry run: what a verb would ask, how it would grade and what it would cost.

_REQUESTS_PER_ROLE = 3
_STAND_IN_REPLY = "[the model's reply]"


@dataclass(frozen=True, kw_only=True)
class Request:
    """One call.

    Attributes
    ----------
    drawn
        Whether the run starts with it. If not it is an example, as later draws depend on outcomes.
    sent
        What an endpoint or a program is sent. A function or a harness is handed the `item`.
    judge
        What a judge would be sent, with a stand-in for the reply.
    """

    role: str
    model: str
    drawn: bool
    label: str
    item: Any
    sent: Mapping[str, Any] | None
    grader: str | None
    expected: tuple[str, ...]
    judge: Mapping[str, Any] | None


@dataclass(frozen=True, kw_only=True)
class Coverage:
    """How many of the items have a past score, from how many models, and whether it is of use."""

    items: int
    models: int
    by_text: bool
    guides: bool


@dataclass(frozen=True, kw_only=True)
class Preview:
    """All that a dry run reports. `items` is None for a hunt, and `history` without one.

    `rounds` holds the most calls of the first round, and of each later one as it is now planned.
    """

    dry_run: bool = True
    verb: str
    seed: int
    budget: int | None
    rounds: tuple[int, ...]
    items: int | None
    tasks: Mapping[str, int]
    history: Coverage | None
    forecast: RunForecast
    requests: tuple[Request, ...]
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        values: dict[str, Any] = jsonable(self)
        return values


def preview_of(run: PreparedRun[Any], expect: float | None = None) -> Preview:
    """Describe what a prepared run would do if it began now. `expect` sharpens the forecast."""
    procedure, scorers = run.procedure(), run.scorers
    pool = procedure.pool
    draws = list(iter(procedure.ask, None))
    requests = [
        _request(role, scorer, item, drawn=drawn)
        for role, scorer in scorers.items()
        for item, drawn in _first(
            [draw.item for draw in draws if draw.role == role],
            procedure.items if procedure.is_scored(role) else None,
            scorer,
        )
    ]
    history = None
    if pool is not None and pool.results is not None:
        models = len(pool.history.models) if pool.history else 0
        by_text = not pool.covered.all() and pool.examples is not None
        guides = all(isinstance(mean.design, Guided) for mean in procedure.certified_means())
        history = Coverage(
            items=int(pool.covered.sum()), models=models, by_text=by_text, guides=guides
        )
    forecast = forecast_run(procedure, scorers, draws, expect)
    cap, cost = run.caps.max_cost, forecast.cost
    if cap and cost and (cost.high is None or cap < cost.high):
        chance = "is likely to" if cap < cost.low else "may"
        warn(f"--max-cost {cap:g} {chance} stop the run before it ends. It could then be resumed.")
    with hearing_warnings() as heard:
        return Preview(
            verb=procedure.verb,
            seed=procedure.seed,
            budget=procedure.budget,
            rounds=_calls_by_round(procedure),
            items=None if pool is None else len(pool),
            tasks=Counter(item.task for item in procedure.items or () if item.task),
            history=history,
            forecast=forecast,
            requests=tuple(requests),
            warnings=tuple(heard),
        )


def _calls_by_round(procedure: Procedure[Any]) -> tuple[int, ...]:
    ends = procedure.planned_rounds()
    return tuple(procedure.attempts.most * (end - start) for start, end in pairwise([0, *ends]))


def _first(drawn: list[Any], items: Items | None, scorer: Scorer) -> Iterator[tuple[Any, bool]]:
    """Yield a role's first draws, then examples if they are few and asked as they stand."""
    drawn = drawn[:_REQUESTS_PER_ROLE]
    yield from ((item, True) for item in drawn)
    if items is None:
        return
    if len(shares := scorer.shares_of(items)) > 1:  # Each has a prompt to be checked.
        shown = [part for part, _ in scorer.shares_of(drawn)]
        yield from ((own[0], False) for part, own in shares if part not in shown)
    elif len(drawn) < _REQUESTS_PER_ROLE and all(item in items for item in drawn):
        others = [item for item in items[:_REQUESTS_PER_ROLE] if item not in drawn]
        yield from ((item, False) for item in others[: _REQUESTS_PER_ROLE - len(drawn)])


def _request(role: str, scorer: Scorer, item: Any, *, drawn: bool) -> Request:
    scorer, item = scorer.for_item(item)
    grader = scorer.grader
    if grader is not None and isinstance(item, Item):
        grader = graders.grader_of(item, grader)
    return Request(
        role=role,
        model=scorer.name,
        drawn=drawn,
        label="/".join(filter(None, (item.task, item.id, item.variant)))
        if isinstance(item, Item)
        else str(dict(item)),
        item=item,
        sent=scorer.request(item),
        grader=None if grader is None else _name_of(grader),
        expected=_expected(item, grader),
        judge=grader.request(item, _STAND_IN_REPLY) if isinstance(grader, Judge) else None,
    )


def _name_of(grader: Any) -> str:
    kind = type(grader).__name__.lower()
    return str(getattr(grader, "name", None) or getattr(grader, "__name__", kind))


def _expected(item: Any, grader: Any) -> tuple[str, ...]:
    with suppress(InputError):
        return tuple(graders.wanted_answers(grader, item))
    return ()
