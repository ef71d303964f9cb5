"""Reading a Python literal that a response gives as its answer. No code is run."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress

from stopwise.data.answers.extraction import Statement, statements

_LONGEST_LITERAL = 2000
_ASSERTION = re.compile(r"^(?:assert )?\w+\(.*\) == ")


def literal_values(text: str) -> list[object]:
    """Return the value that a text spells in Python or JSON, as a list of one, or of none."""
    if len(text) <= _LONGEST_LITERAL:
        for read in (ast.literal_eval, json.loads):
            with (
                suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError),
                warnings.catch_warnings(action="ignore"),  # Python warns of unknown escapes.
            ):
                return [read(text)]
    return []


def final_literal(response: str) -> list[object]:
    """Return the readings of the final answer: its value, and its text if it may be a string."""
    for statement in _places(response):
        text = statement.text.strip()
        bare = _ASSERTION.sub("", text.removesuffix(".").strip("`*$ "))
        values = literal_values(text) or literal_values(bare)
        # Within a JSON string, a model rarely quotes a string a second time.
        if statement.delimited:
            return [*values, statement.text]
        if values:
            return values
    return []


def _places(response: str) -> Iterator[Statement]:
    for statement in statements(response):
        if statement.delimited:
            yield statement
        else:  # The whole line is read, since a literal may be longer than a statement.
            start = response.index(statement.text, statement.start)
            line = response[start : start + _LONGEST_LITERAL].partition("\n")[0]
            yield statement._replace(text=line)
    lines = [line for line in response.splitlines() if line.strip() and "```" not in line]
    if lines:
        yield Statement(len(response), lines[-1], delimited=False)
        for quoted in re.findall(r"`([^`]+)`", lines[-1])[-1:]:
            yield Statement(len(response), quoted, delimited=False)
