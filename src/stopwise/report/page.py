"""A result as one HTML page that needs no network and runs no script."""

import os
import re
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from stopwise.data.errors import check_path
from stopwise.data.items import item_label
from stopwise.formats.journal import read_journal
from stopwise.formats.writing import compared_rows, regression_details
from stopwise.methods.naming import LABELS, is_comparison
from stopwise.methods.result import TONES, VerbResult, cost_in_words, summarise
from stopwise.methods.summary import Summary, Table, counted, printable
from stopwise.report.charts import charts_of
from stopwise.report.charts.drawing import Chart
from stopwise.report.destination import PAGE_ENDINGS, check_destination, write_text

_MOST_ROWS = 1000
_LONGEST_CELL = 2000
# These have panels of their own.
_SHOWN_APART = ("Promise", "Calls", "Tokens", "Cost", *LABELS)


def write_report(result: VerbResult | str | os.PathLike[str], path: str | os.PathLike[str]) -> None:
    """Write a result as one self-contained HTML page.

    The page opens offline and runs no script. It gives the answer, the models, the promise, the
    calls and cost against a full run, and then warnings, charts and tables. A chart shows at most
    40 rows and a table 1,000, with cells cut at 2,000 characters; the page says where it left
    something out.

    Parameters
    ----------
    result
        What any verb returned, or the folder of a run. A folder needs neither the items nor the
        history, and no model is called.
    path
        The file to write, ending in ``.html``.
    """
    path = check_path("The second argument", path)
    check_destination(path, PAGE_ENDINGS)
    if isinstance(result, VerbResult):
        page = render(result.to_dict(), summarise(result))
    else:
        stored = read_journal(check_path("The result", result)).stored_result()
        page = render(stored.values, stored.summary)
    write_text(path, page)


def render(values: Mapping[str, Any], summary: Summary) -> str:
    """Lay out a result's JSON values and its words."""
    facts = dict(summary.facts)
    return lay_out(
        summary,
        charts_of(values),
        [*_responses(values), *_compared(values)],
        title=values["verb"],
        tone=TONES[values.get("verdict")],
        result=values,
        promise=facts["Promise"].removeprefix(f"{values['promise']}: "),
        spending=_spending(values) if "Calls" in facts else None,
    )


def lay_out(
    summary: Summary, charts: Sequence[Chart], more_tables: Sequence[Table] = (), **parts: Any
) -> str:
    """Fill the template. `parts` are its title and tone, and the panels of a single result."""
    environment = Environment(
        loader=PackageLoader("stopwise.report", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_without_controls,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(
        {"result": None, "spending": None} | parts,
        summary=summary,
        naming=[(label, fact) for label, fact in summary.facts if label in LABELS],
        facts=[(label, fact) for label, fact in summary.facts if label not in _SHOWN_APART],
        charts=charts,
        tables=[*summary.tables, *more_tables],
        most_rows=_MOST_ROWS,
        longest_cell=_LONGEST_CELL,
        version=version("stopwise"),
    )


def _spending(values: Mapping[str, Any]) -> dict[str, Any]:
    calls, full_run = values["calls"], values["full_run"]
    amounts = []
    if tokens := values["tokens"]:
        amount = f"Tokens: {tokens:,}"
        if calls and full_run:
            amount += f"; about {tokens * full_run / calls:,.0f} for a full run"
        amounts.append(amount)
    if values["cost"]:
        amounts.append(f"Cost: {cost_in_words([values])}")
    return {
        "calls": counted(calls, "call"),
        "share": calls / full_run if full_run else None,
        "full_run": f"{full_run or 0:,}",
        "amounts": amounts,
    }


def _responses(values: Mapping[str, Any]) -> list[Table]:
    """Set the question, both responses and the judge's reasons side by side."""
    changes = [
        {"item": item_label(*key), **details}
        for key, details in regression_details(values).items()
        if details["old_response"] or details["new_response"]
    ]
    if not changes:
        return []
    names = [name for name in changes[0] if any(change[name] for change in changes)]
    rows = [tuple(change[name] or "" for name in names) for change in changes]
    columns = tuple(name.replace("_", " ") for name in names)
    return [Table("Responses on the items that regressed", columns, rows)]


def _compared(values: Mapping[str, Any]) -> list[Table]:
    rows = [
        (
            item_label(row["task"], row["item"]),
            f"{row['old']:z.3g}",
            f"{row['new']:z.3g}",
            f"{row['change']:+.3g}" if row["change"] else "",
            row["excerpt"],
        )
        for row in (compared_rows(values) if is_comparison(values) else ())
    ]
    columns = ("item", "old", "new", "change", "question")
    return [Table("All compared items, worst first", columns, rows)] if rows else []


def _without_controls(value: object) -> object:
    """Replace control codes and broken Unicode, but keep the lines and indents of a response."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return re.sub(r"\S+", lambda word: printable(word[0]), value)
    return value
