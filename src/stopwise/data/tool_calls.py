"""A model's calls of tools, and the text that carries them to a grader."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, Self

from stopwise.data.errors import InputError

_ARGUMENTS = ("arguments", "args", "parameters", "input", "input_parameters")
_BESIDE_A_NAME = frozenset({"name", "id", "type", "index"})


@dataclass(frozen=True, slots=True)
class ToolCall:
    """The name of a tool, and its arguments as the text that the model wrote.

    >>> ToolCall("add", '{"x": 1}').parsed, ToolCall("add", '{"x": 1').parsed
    ({'x': 1}, None)
    """

    name: str
    arguments: str = "{}"

    @property
    def parsed(self) -> dict[str, Any] | None:
        """The arguments, or None if they are no JSON object. Blank ones are an empty object."""
        try:
            value = json.loads(self.arguments.strip() or "{}", parse_constant=_no_json)
        except (ValueError, RecursionError):
            return None
        return value if isinstance(value, dict) else None

    def __str__(self) -> str:
        written = self.arguments.strip() or "{}"
        arguments = json.dumps(written, ensure_ascii=False) if self.parsed is None else written
        return f'{{"name": {json.dumps(self.name, ensure_ascii=False)}, "arguments": {arguments}}}'


def _no_json(constant: str) -> NoReturn:
    raise ValueError(constant)


def read_call(value: Any) -> ToolCall | None:
    """Read a name with arguments, bare or wrapped as OpenAI does. Return None for anything else."""
    if isinstance(value, ToolCall):
        return value
    if hasattr(value, "model_dump"):  # An SDK's object.
        value = value.model_dump()
    if isinstance(value, Mapping) and isinstance(value.get("function"), Mapping):
        value = value["function"]
    if not (isinstance(value, Mapping) and isinstance(value.get("name"), str)):
        return None
    if value.keys().isdisjoint(_ARGUMENTS) and not value.keys() <= _BESIDE_A_NAME:
        return None
    arguments = next((value[name] for name in _ARGUMENTS if value.get(name) is not None), "")
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments, ensure_ascii=False, default=str)
    return ToolCall(value["name"], arguments)


def calls_of(message: Mapping[str, Any]) -> list[ToolCall]:
    """Return the calls in a chat message. One without a name raises `TypeError`."""
    given = message.get("tool_calls") or filter(None, [message.get("function_call")])
    calls = [read_call(call) for call in given]
    if None in calls:
        raise TypeError("a tool call has no name")
    return list(filter(None, calls))


def with_calls(text: str, calls: Iterable[ToolCall]) -> str:
    """Write the calls as JSON after a reply's text, for a reader or a judge."""
    written = ", ".join(map(str, calls))
    return f"{text}\n\n[{written}]".lstrip() if written else text


class ResponseText(str):
    """A reply's text, as a string that also holds the tools that the model called.

    A grader gets one as its response. Your own model reports its calls by returning one.

    Parameters
    ----------
    text
        What the model said.
    tool_calls
        Its calls: mappings with a ``name`` and ``arguments``, or those of OpenAI's SDK.

    Examples
    --------
    >>> ResponseText("On it.", [{"name": "add", "arguments": {"x": 1}}]).tool_calls
    (ToolCall(name='add', arguments='{"x": 1}'),)
    """

    _calls: tuple[ToolCall, ...]
    calls_were_read = False

    def __new__(cls, text: str | None = "", tool_calls: Iterable[Any] | None = ()) -> Self:
        response = super().__new__(cls, text or "")
        calls = [read_call(call) for call in tool_calls or ()]
        if None in calls:
            raise InputError(
                f"The tool calls are {tool_calls!r:.80}. Give a list, with a name and arguments "
                "for each."
            )
        response._calls = tuple(filter(None, calls))
        return response

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        """The calls. Each has a ``name``, ``arguments`` and ``parsed``.

        ``arguments`` is the text that the model wrote. ``parsed`` is that as a dictionary, or None
        if it is not a JSON object. If a reply has calls and its grader does not read them, the call
        fails as ``tool_calls``.
        """
        self.calls_were_read = True
        return self._calls
