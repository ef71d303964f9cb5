"""A short Markdown summary, for a pull request."""

import re
from itertools import groupby

from stopwise.methods import metric_table
from stopwise.methods.summary import Summary, Table, printable

_MOST_ROWS = 10
_MOST_TABLES = 3
_MOST_WARNINGS = 40  # A comment on a pull request holds 65,536 characters.
_WIDEST_CELL = 100
_LONGEST_SENTENCE = 500

# Words and figures that no renderer, mention, issue reference or autolink can act on.
_HARMLESS = re.compile(r"(?!.*(www\.|gh-\d|:\S))(?:[^\W_]|[ ,.;:%()+'-])*", re.IGNORECASE)


def pull_request_summary(summary: Summary) -> str:
    """Lay out the answer, its facts and the start of its tables. Users' text stays inert."""
    lines = [f"### {_heading(summary.headline)}", ""]
    lines += [f"- **{_sentence(label)}:** {_sentence(fact)}" for label, fact in summary.facts]
    for warning in summary.warnings[:_MOST_WARNINGS]:
        lines += ["", f"> **Warning:** {_sentence(warning)}"]
    if (more := len(summary.warnings) - _MOST_WARNINGS) > 0:
        lines += ["", f"> {more:,} more warnings are in the report and the JSON."]
    for sentence, command in summary.commands[:_MOST_ROWS]:
        fence = "``" + _fence_for(command)
        lines += ["", _sentence(sentence), "", fence, command, fence]
    metrics = [table for table in summary.tables if table.title.startswith(metric_table.TITLE)]
    for table in [table for table in summary.tables if table not in metrics][:_MOST_TABLES]:
        lines += ["", *_table(table, _MOST_ROWS)]
    for table in metrics[:1]:  # Whole, for both sides of a comparison.
        lines += ["", *_table(table, 2 * metric_table.MOST_NAMES)]
    return "\n".join(lines) + "\n"


def _table(table: Table, most_rows: int) -> list[str]:
    def row(cells: list[str]) -> str:
        return f"| {' | '.join(cells)} |"

    shown = f" (first {most_rows} of {len(table.rows):,})" if len(table.rows) > most_rows else ""
    return [
        f"**{_sentence(table.title)}**{shown}",
        "",
        row([_cell(name) for name in table.columns]),
        row(["---"] * len(table.columns)),
        *(row([_cell(cell) for cell in cells]) for cells in table.rows[:most_rows]),
    ]


def _heading(text: str) -> str:
    """Set only the words that need it as code, such as a guard, so that the answer reads well."""
    words = _shortened(text, _LONGEST_SENTENCE).split(" ")
    runs = groupby(words, key=lambda word: bool(_HARMLESS.fullmatch(word)))
    return " ".join(_sentence(" ".join(run)) for _, run in runs)


def _sentence(text: str) -> str:
    return _inert(text, _LONGEST_SENTENCE)


def _cell(text: str) -> str:
    # A table splits on a bar even inside a code span, and renderers differ on escaped ones.
    return _inert(text.replace("|", "¦"), _WIDEST_CELL)


def _inert(text: str, longest: int) -> str:
    """Put text that could mean something into a code span, where nothing is interpreted."""
    text = _shortened(text, longest)
    if _HARMLESS.fullmatch(text):
        return text
    fence = _fence_for(text)
    return f"{fence} {text} {fence}" if len(fence) > 1 else f"`{text}`"


def _shortened(text: str, longest: int) -> str:
    text = printable(text)
    return text if len(text) <= longest else text[: longest - 1] + "…"


def _fence_for(text: str) -> str:
    return "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
