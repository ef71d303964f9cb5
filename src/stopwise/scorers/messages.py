"""The chat messages that ask an item, and the tools that go with them."""

from collections.abc import Mapping, Sequence
from typing import Any

from stopwise.data.errors import InputError, listed, warn
from stopwise.data.items import layout_of
from stopwise.data.templates import FULL_QUESTION, Template, label_of, question_of
from stopwise.formats.images import image_url
from stopwise.formats.layouts.tools import has_other_tools, tool_fields, tools_column


def messages_of(item: Any) -> list[dict[str, Any]]:
    """Return the chat messages that `Endpoint` sends for an item by default.

    They hold its passage, lettered options, earlier messages and images, wherever its file
    keeps them. Use it in your own function, so that the model sees what the graders assume.

    Parameters
    ----------
    item
        An item, as `stopwise.read_items` gives it.

    Examples
    --------
    >>> from stopwise import read_items
    >>> [item] = read_items([{"question": "2 + 2?", "A": 3, "B": 4, "answer": "B"}])
    >>> messages_of(item)[0]["content"].splitlines()
    ['2 + 2?', '', 'A. 3', 'B. 4']
    """
    return templated_messages(item, None, None)


def tools_of(item: Any) -> dict[str, Any]:
    """Return the ``tools``, ``tool_choice`` and ``parallel_tool_calls`` that `Endpoint` sends.

    They come as fields of a chat request. An item without tools gives none.

    Parameters
    ----------
    item
        An item, as `stopwise.read_items` gives it.

    Examples
    --------
    >>> from stopwise import Item
    >>> tools_of(Item("q", fields={"tools": '[{"name": "clock", "description": "The time."}]'}))
    {'tools': [{'type': 'function', 'function': {'name': 'clock', 'description': 'The time.'}}]}
    """
    return tools_to_send(item, None, None)


def templated_messages(
    item: Any, system: Template | None, prompt: Template | None
) -> list[dict[str, Any]]:
    """Put `system` before the item's own messages, and `prompt` in the place of the user's last."""
    content: Any = _last_text(item, prompt)
    earlier = [{"role": "system", "content": system.fill(item)}] if system else []
    later: list[dict[str, Any]] = []
    if layout := layout_of(item):
        asked = layout.question(item)
        earlier += map(dict, asked.earlier)
        later += map(dict, asked.later)
        if urls := [image_url(image) for image in asked.images if image is not None]:
            images = ({"type": "image_url", "image_url": {"url": url}} for url in urls)
            content = [*images, {"type": "text", "text": content}]
    return [*earlier, {"role": "user", "content": content}, *later]


def tools_to_send(item: Any, system: Template | None, prompt: Template | None) -> dict[str, Any]:
    """Return a request's fields for an item's tools, unless a template sends them as text."""
    return {} if tools_column(item) in _fields_in(system, prompt) else tool_fields(item)


def check_tools(
    items: Sequence[Any],
    system: Template | None,
    prompt: Template | None,
    sampling: Mapping[str, Any],
) -> None:
    """Refuse items whose tools could not be sent, or would give way to those in `sampling`."""
    columns = set(filter(None, map(tools_column, items))) - _fields_in(system, prompt)
    for item in items if columns else ():
        if column := has_other_tools(item, columns):
            raise InputError(
                f"The column {column!r} of {label_of(item)} holds {item.fields[column]!r:.60}, "
                "which is not a list of tools with a name and parameters each, as other items "
                "have. Correct it."
            )
        if tool_fields(item) and sampling.keys() & {"tools", "functions"}:
            raise InputError(
                f"Both {label_of(item)} and the sampling options have tools. Give them in one "
                "place."
            )


def check_messages(items: Sequence[Any], system: Template | None, prompt: Template | None) -> None:
    """Refuse items whose question would not be sent whole, or that lack a template's field."""
    for item in items:
        _last_text(item, prompt)
        if system:
            system.fill(item)
    layout = next(filter(None, map(layout_of, items)), None)
    if layout and prompt and FULL_QUESTION not in prompt.names:
        used = _fields_in(system, prompt)
        if left := [part[0] for part in layout.parts if used.isdisjoint(part)]:
            warn(
                f"The prompt leaves out {listed(left)}, which the default prompt sends. "
                f"{{{FULL_QUESTION}}} stands for the whole question."
            )


def text_length(messages: Sequence[Mapping[str, Any]]) -> int:
    """Count the characters of the messages, images aside."""
    contents = (message.get("content") or "" for message in messages)
    return sum(
        sum(len(part.get("text", "")) for part in c) if isinstance(c, list) else len(str(c))
        for c in contents
    )


def _fields_in(*templates: Template | None) -> set[str]:
    return {name for template in templates if template for name in template.names}


def _last_text(item: Any, prompt: Template | None) -> str:
    if prompt is not None:
        return prompt.fill(item)
    if (layout := layout_of(item)) and layout.refusal:
        raise InputError(layout.refusal)
    return question_of(item)
