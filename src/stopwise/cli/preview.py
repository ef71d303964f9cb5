"""A dry run's findings, laid out as text."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from stopwise.api.preview import Preview, Request, RunForecast
from stopwise.data.errors import listed
from stopwise.data.jsonable import jsonable
from stopwise.methods.planning.calls import CallRange
from stopwise.methods.summary import Summary, Table, counted, dollars, printable
from stopwise.scorers.quotes import CHARACTERS_PER_TOKEN

# A dry run's forecast of the calls and the cost, in words.

_WORTH_A_WARNING = 0.05


def facts_of(forecast: RunForecast) -> Iterator[tuple[str, str]]:
    calls, full_run = forecast.calls, forecast.full_run
    yield "Calls", _calls(calls) + (f"; a full run makes {full_run:,}" if full_run else "")
    yield "Basis", calls.rests_on
    if (unfinished := calls.unfinished or 0) >= _WORTH_A_WARNING:
        share = "Nearly all" if unfinished > 1 - _WORTH_A_WARNING else f"About {unfinished:.0%} of"
        yield "Risk", f"{share} such runs use up their calls before they have an answer."
    if calls.is_wide and calls.scenarios and calls.chance:
        cause = f"the {calls.measure}, so see the table, or give --expect"
        if calls.basis == "expect":
            cause = "the luck of the draws"
        yield "Note", f"The calls could vary more than fourfold. They depend on {cause}."
    yield from _cost(forecast)


def tables_of(calls: CallRange) -> list[Table]:
    rows = [
        [s.label, _between(f"{s.low:,}", f"{s.high:,}"), f"{s.unfinished:.0%}"]
        for s in calls.scenarios
    ]
    columns = [f"if the {calls.measure} is about", "likely calls", "runs with no answer"]
    return [Table("Calls by scenario", columns, rows)] if rows else []


def _calls(calls: CallRange) -> str:
    if calls.high is None:
        return "no limit"
    if calls.basis == "limit":
        return f"at most {calls.high:,}"
    between = _between(f"{calls.low:,}", f"{calls.high:,}")
    if calls.chance is None or calls.low == calls.high:
        return between
    return f"{between} (in about {calls.chance:.0%} of runs)"


def _cost(forecast: RunForecast) -> Iterator[tuple[str, str]]:
    cost, quotes = forecast.cost, forecast.quotes
    if cost is None:
        if quotes:
            yield (
                "Cost",
                "not forecast, as no model has prices. An endpoint takes --price INPUT OUTPUT.",
            )
        return
    amount = "no limit"
    if cost.high is not None:
        amount = "about " + _between(dollars(cost.low), dollars(cost.high))
        if forecast.calls.basis == "limit":
            amount = f"up to about {dollars(cost.high)}"
    if cost.full_run is not None:
        amount += f"; a full run costs about {dollars(cost.full_run)}"
    if unpriced := dict.fromkeys(quote.model for quote in quotes if quote.cost is None):
        amount += f". That leaves out {listed(unpriced)}, for want of prices."
    yield "Cost", amount
    for quote in quotes:
        if quote.cost is not None:
            reply = (
                "all that --reply-tokens allows" if quote.capped else "a guess; see --reply-tokens"
            )
            prices = f", at {quote.list_prices}" if quote.list_prices else ""
            yield "Assumes", (
                f"{quote.model} reads {quote.prompt_tokens:,} tokens a call (at "
                f"{CHARACTERS_PER_TOKEN} characters each) and writes {quote.reply_tokens:,} "
                f"({reply}){prices}."
            )  # fmt: skip


def _between(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"


# A dry run's findings, laid out as text.

_LONGEST_DATA = 80
_MOST_TASKS = 8


def as_text(preview: Preview) -> str:
    headline = f"A dry run of {preview.verb}: no call was made, and no run was kept."
    tables = tables_of(preview.forecast.calls)
    lines = [Summary(headline=headline, facts=list(_facts(preview)), tables=tables).as_text()]
    shown: Counter[str] = Counter()
    for request in preview.requests:
        shown[request.role] += 1
        lines += ["", *_request(request, shown[request.role])]
    return "\n".join(lines)


def _facts(preview: Preview) -> Iterator[tuple[str, str]]:
    if preview.items is not None:
        tasks = [f"{task} {count:,}" for task, count in preview.tasks.items()]
        shown = ", ".join(tasks[:_MOST_TASKS] + (["..."] if len(tasks) > _MOST_TASKS else []))
        yield "Items", f"{preview.items:,}" + (f" ({shown})" if tasks else "")
        covers = "none"
        if history := preview.history:
            covers = (
                f"covers {history.items:,} of them ({history.items / preview.items:.1%}), "
                f"with {counted(history.models, 'past model')}"
            )
            if history.by_text:
                covers += "; the rest are guided by their wording"
        if preview.history and not preview.history.guides:
            covers += ". It cannot guide draws from a population; see --over"
        yield "History", covers
    yield "Budget", "no limit" if preview.budget is None else f"{preview.budget:,} calls"
    if preview.rounds:
        yield "Rounds", _rounds(*preview.rounds)
    yield from facts_of(preview.forecast)
    yield "Seed", f"{preview.seed} (with --seed {preview.seed}, a run starts with these draws)"


def _rounds(first: int, *later: int) -> str:
    if not later:
        return f"one, of {first:,} calls"
    sizes = ", ".join(f"{size:,}" for size in later)
    return f"{first:,} calls, then as needed about {sizes}; each is sized by the results before it"


def _request(request: Request, number: int) -> Iterator[str]:
    call = f"Call {number}" if request.drawn else "An example call"
    role = "" if request.role in ("model", request.model) else f" ({request.role})"
    yield printable(f"{call} to {request.model}{role}: {request.label}")
    if request.sent is None:
        yield "  It is handed this item, and makes any request itself:"
        item = jsonable(request.item)
        yield from _laid_out({n: v for n, v in item.items() if v not in (None, "", {})}, 4)
    else:
        yield from _laid_out(request.sent, 2)
    if request.grader is not None:
        yield f"  Grader: {printable(request.grader)}"
    if request.expected:
        yield from _laid_out({"Expected": " or ".join(request.expected)}, 2)
    if request.judge is not None:
        yield from _laid_out({"The judge is sent": request.judge}, 2)


def _laid_out(values: Mapping[str, Any], indent: int) -> Iterator[str]:
    """Show nested values a line each, and text with its own line breaks and spaces."""
    for name, value in values.items():
        start = f"{' ' * indent}{printable(str(name))}:"
        if isinstance(value, Mapping):
            yield start
            yield from _laid_out(value, indent + 2)
        elif isinstance(value, list) and value and all(isinstance(v, Mapping) for v in value):
            yield start
            for entry in value:
                is_message = entry.keys() == {"role", "content"}
                yield from _laid_out(
                    {entry["role"]: entry["content"]} if is_message else entry, indent + 2
                )
        elif not isinstance(value, str):
            yield f"{start} {json.dumps(jsonable(value))}"
        elif value.startswith("data:") and len(value) > _LONGEST_DATA:
            yield f"{start} {_escaped(value[:_LONGEST_DATA])}... ({len(value):,} characters)"
        elif "\n" in value:
            yield start
            yield from (f"{' ' * indent}  | {_escaped(line)}" for line in value.split("\n"))
        else:
            yield f"{start} {_escaped(value)}"


def _escaped(line: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
