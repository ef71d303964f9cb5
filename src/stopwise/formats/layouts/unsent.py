"""Columns that look like part of the question, and that the default prompt would not send."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from stopwise.data.errors import listed
from stopwise.data.items import Item, item_label
from stopwise.data.templates import INSTRUCTION
from stopwise.formats.cells import name_key
from stopwise.formats.columns import column_flag
from stopwise.formats.layouts.layout import MOST_OPTIONS, ColumnLayout
from stopwise.formats.layouts.values import cell, has_words, is_empty, named, words
from stopwise.formats.paths import step, structured

IMAGE = re.compile(
    r"(?:decoded|input|question)?(?:image|img|picture|photo|figure|diagram|screenshot)s?"
    r"(?:\d+|paths?|urls?|files?|filename|base64|b64|bytes|data)?"
)
_IMAGE_MARK = re.compile(r"<image[ _]?\d+>")
_MEDIA = re.compile(r"(?:audio|video|attachment)s?(?:path|url|file)?|filename")
_OPTIONS = re.compile(
    r"(?:.*(?:option|choice|distractor|candidate)|ending)s?(?:[a-j]|\d+|text|list|str|string)?"
    r"|(?:incorrect|wrong)answers?\d+|answers|[a-j]|(?:ans|sol)\d|targetscores|mc1targets"
)
_PARTS = re.compile(
    r".*(?:passage|context|paragraph|article|document|premise|hypothesis|dialogue|table)s?"
    r"(?:[a-e]|\d+|text)?"
    r"|(?:question|problem|prompt|query|input|instruction|sentence|sent|text|statement|claim|hint"
    r"|evidence|support|story|body|schema|tool|function|message|history|obs|hyp|(?:starter|source)?"
    r"code)s?(?:[a-e]|\d+|text|content)?"
)
_ABOUT_THE_QUESTION = re.compile(
    r"^exp$|answer|solution|solv|explan|explain|rationale|reason|cot|thought|step|proof|derivation|work"
    r"|equation|formula|program|decompos|fact|lecture|justif|analysis|target|gold|reference|label"
    r"|expected|ideal|truth|response|output|completion|prediction|generat|reply|rubric|criteri|test"
    r"|check|judg|grad|feedback|comment|note|remark|review|revis|valid|annot|writer|author|origin"
    r"|paraphras|translat|source|src|url|link|website|licen|canary|meta|info|other|categor|type"
    r"|topic|subject|domain|field|skill|tag|difficult|level|probab|confiden|title|name|error|seed"
    r"|baseline|tokens$"
)
_ALSO_ABOUT = re.compile(r"revis|origin|gold|answer|correct(?!answer)|num|count|has|(?:id|type)s?$")
_FILE = re.compile(r"\.[a-zA-Z]\w{1,3}$|^\S{60}")
_TOOLS = "tools available_tools"
_ROWS_READ = 2000
_FEWEST_WORDS = 5
_WORD = re.compile(r"[\u2e80-\ud7ff]{2}|\b[^\W\d_]{2,}\b")
_SHARE_OF_CLASHES = 0.05


def with_refusal(
    layout: ColumnLayout, items: Sequence[Item], free: Sequence[str], source: str
) -> ColumnLayout:
    """Note why the default prompt would not be the whole question. `free` columns have no role."""
    fault = cache(lambda: next(_faults(layout, items), None))

    def refusal(unsent: Sequence[str]) -> str | None:
        reason = _about_unsent(layout, items, unsent) if unsent else fault()
        return reason and f"{source}: {reason}"

    def refusal_without(column: str) -> str | None:
        others = [name for name in unsent if name != column]
        return refusal(others or _unsent(layout, items, [n for n in free if n != column]))

    unsent = _unsent(layout, items, free)
    without = tuple((column, refusal_without(column)) for column in unsent)
    # A column of another name may as well hold some model's responses.
    parts = tuple(n for n in unsent if any(p.fullmatch(name_key(n)) for p in (_PARTS, _OPTIONS)))
    return replace(layout, unsent=parts, refusal=refusal(unsent), refusal_without=without)


def _unsent(layout: ColumnLayout, items: Sequence[Item], free: Sequence[str]) -> list[str]:
    free = [name for name in free if name not in (INSTRUCTION, "options_in_text")]
    if not free or _is_generated(items[0]):
        return []
    sample = items[:: -(-len(items) // _ROWS_READ)]
    prompts = [_squeezed(_whole(layout, item)) for item in sample]
    unsent = [name for name in free if _is_part(name, sample, prompts)]
    return unsent or _deciding(layout, sample, prompts, free)


def _about_unsent(layout: ColumnLayout, items: Sequence[Item], unsent: Sequence[str]) -> str:
    if IMAGE.fullmatch(name_key(unsent[0])):
        bad = next((i for i in items if None in layout.images_of(i, unsent[:1])), items[0])
        return (
            f"the column {unsent[0]!r} holds {words(cell(bad, unsent[0]))!r:.60}, which is not a "
            "PNG, JPEG, GIF or WebP image that can be found. Give paths from the file's folder, "
            "or to ask without the images, give --prompt '{full_question}'."
        )
    if named(unsent[:1], _TOOLS):
        held = next(value for item in items if not is_empty(value := cell(item, unsent[0])))
        return (
            f"the column {unsent[0]!r} holds {words(held)!r:.60}, which is not a list of tools "
            "with a name and parameters each. Correct it, or give --prompt '{full_question}' to "
            f"leave it out, or --prompt '{{{unsent[0]}}} {{full_question}}' to send it as text."
        )
    fields = " ".join(f"{{{name}}}" for name in unsent[:3])
    return (
        f"{listed(unsent)} {'looks' if len(unsent) == 1 else 'look'} like part of the question, "
        "but would not be sent. Say what to send with --prompt (prompt= in Python). To keep back "
        "notes or another model's responses, give '{full_question}'. To send a part of the "
        f"question, give '{fields} {{full_question}}'."
    )


def _is_generated(item: Item) -> bool:
    """Whether the item was generated, so that its fields are the settings that made it."""
    return "benchmark" in item.fields and "seed" in item.fields


def _faults(layout: ColumnLayout, items: Sequence[Item]) -> Iterator[str]:
    has_options = layout.option_layout not in (None, "nested")
    if not (layout.images or layout.stem_is_nested) and (
        shown := next(filter(None, (_IMAGE_MARK.search(i.text or "") for i in items)), None)
    ):
        yield (
            f"a question refers to {shown[0]}, but no column holds an image that can be found. Add "
            "one named image, or to ask without the images, give --prompt '{full_question}'."
        )
    for item in items if has_options or layout.stem_is_nested else ():
        label = f"item {item_label(item.task, item.id, item.variant)!r}"
        stem, chat = layout.stem_of(item)
        if stem is None and not is_empty(value := cell(item, layout.stem)):
            yield (
                f"the question of {label} is {words(value)!r:.60}, which is neither a text nor "
                "messages that end with the user's or with a tool's result. Put the question in a "
                "column of its own, or " + _sending_as_it_is(item, layout.stem, value)
            )
        nested = structured(cell(item, layout.stem)) if layout.stem_is_nested else None
        if isinstance(nested, dict) and _has_unsent_sentence(nested, _whole(layout, item)):
            yield (
                f"the question of {label} has the parts {listed(nested)}, and only its stem and "
                "options would be sent. Put the others in a column named context."
            )
        if chat and chat.reply and layout.answers_of(item) not in ([], [chat.reply.strip()]):
            yield (
                f"the messages of {label} end with a reply, which may be the answer or the start "
                "of one. Remove it, or give --prompt '{full_question}' to leave it out."
            )
        if chat and None in layout.images_of(item, (), chat):
            yield f"an image in the messages of {label} cannot be found. Give its address or path."
        cells = [cell(item, column) for column in layout.option_columns]
        if has_options and not is_empty(structured(cells[-1])) and not layout.options_of(item):
            yield (
                f"the options of {label} cannot be told apart, or are more than {MOST_OPTIONS}: "
                f"{words(cells[-1])!r:.60}. Give them as a list, or send the cell as it is with "
                f"--prompt '{{text}} {{{layout.option_columns[-1]}}}'."
            )


def _sending_as_it_is(item: Item, column: str, value: object) -> str:
    if item.text:
        return "give --prompt '{text}' to send it as it is."
    if not isinstance(structured(value), list):
        return f"give --prompt '{{{column}}}' to send it as it is."
    return (
        f"ask only its first turn with {column_flag('text', f'{step(column)}[0]')} "
        "--prompt '{full_question}'. If the answers are listed by turn too, take the first of "
        "those in the same way."
    )


def _has_unsent_sentence(question: dict[str, Any], prompt: str) -> bool:
    texts = (text for text in question.values() if isinstance(text, str) and text not in prompt)
    return any(len(_WORD.findall(text)) >= _FEWEST_WORDS for text in texts)


def _whole(layout: ColumnLayout, item: Item) -> str:
    asked = layout.question(item)
    earlier = [words(message["content"]) for message in (*asked.earlier, *asked.later)]
    return " ".join([*earlier, *asked.before, asked.stem or "", *asked.after, *asked.options])


def _squeezed(text: str) -> str:
    return "".join(text.casefold().split())


def _leaves(value: Any) -> Iterator[str]:
    value = structured(value)
    if isinstance(value, list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _leaves(part)
    elif isinstance(value, str):
        yield value


def _is_part(name: str, items: Sequence[Item], prompts: Sequence[str]) -> bool:
    key, values = name_key(name), [cell(item, name) for item in items]
    if IMAGE.fullmatch(key) or _MEDIA.fullmatch(key):
        is_file = (not isinstance(v, str) or _FILE.search(v) for v in values if v)
        return any(is_file) and not all(isinstance(v, int | None) for v in values)
    if named([name], _TOOLS) or _has_placeholders(name, items):
        return True
    lacking = [
        " ".join(leaf for leaf in _leaves(value) if _squeezed(leaf) not in prompt)
        for value, prompt in zip(values, prompts, strict=True)
    ]
    lacking = [text for text in lacking if text.strip()]
    filled = sum(not is_empty(value) for value in values)
    if 2 * len(lacking) <= filled:
        return False
    if not _ALSO_ABOUT.search(key) or re.match("incorrect|wrong|answer(?:option|choice|s$)", key):
        if _OPTIONS.fullmatch(key):
            return True
        if _PARTS.fullmatch(key):
            return any(has_words(text) or _FILE.search(text) for text in lacking)
    if _ABOUT_THE_QUESTION.search(key):
        return False
    sentences = {t for t in lacking if has_words(t) and len(_WORD.findall(t)) >= _FEWEST_WORDS}
    long = sum(text in sentences for text in lacking)
    return 2 * long > filled and len(sentences) > max(1, len(items) // 20)


def _has_placeholders(name: str, items: Sequence[Item]) -> bool:
    """Whether most questions leave a gap for the column: {city}, or number0 for numbers."""
    whole, one = re.escape(name), re.escape(name.lower().removesuffix("s"))
    # In LaTeX, braces follow a command, a script or other braces, and hold single letters.
    gap = re.compile(rf"(?<![\w^}}])\{{ ?{whole} ?\}}|\b{one}_?[01]\b")
    return len(name) > 2 and 2 * sum(bool(gap.search(i.text or "")) for i in items) > len(items)


def _deciding(
    layout: ColumnLayout, items: Sequence[Item], prompts: Sequence[str], free: Sequence[str]
) -> list[str]:
    """Name the columns that differ between rows with one prompt and different answers."""
    alike = defaultdict(list)
    for item, prompt in zip(items, prompts, strict=True):
        alike[prompt].append(item)
    clashes = [
        rows for rows in alike.values() if len({tuple(layout.answers_of(i)) for i in rows}) > 1
    ]
    if layout.images or sum(map(len, clashes)) <= _SHARE_OF_CLASHES * len(items):
        return []
    return [
        name
        for name in free
        if not _ABOUT_THE_QUESTION.search(name_key(name))
        and all(len({words(cell(item, name)) for item in rows}) > 1 for rows in clashes)
    ]
