"""The questions of a benchmark."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, Protocol, overload

from stopwise.data.errors import InputError, listed
from stopwise.data.fingerprint import fingerprint

# What an item asks, once the layout of its file is understood.


@dataclass(frozen=True, kw_only=True)
class Question:
    """The parts of a prompt, and the answers to it.

    Attributes
    ----------
    before, stem, after
        The question itself, and what is sent around it, such as a passage.
    options
        In the order in which they are shown, without their labels.
    answers
        The acceptable answers, as the file writes them.
    right
        The position of the option that each answer names, or else why that is unknown.
    earlier, later
        The chat messages before the question, and the tool calls and results that follow it.
    images
        Addresses, paths or bytes.
    """

    stem: str | None
    before: Sequence[str] = ()
    after: Sequence[str] = ()
    options: Sequence[str] = ()
    answers: Sequence[str] = ()
    right: Mapping[str, int | str] = field(default_factory=dict)
    earlier: Sequence[Mapping[str, Any]] = ()
    later: Sequence[Mapping[str, Any]] = ()
    images: Sequence[Any] = ()


# The questions of a benchmark.

ORIGINAL = "original"
"""The `variant` that names a benchmark's own wording."""

ATTACHMENTS, PROMPTS = "attachments", "prompts"
"""What a model gets beyond an item's row: its files, and the text that is put around it."""


class Layout(Protocol):
    """How to ask the items of one file, judged from all of its rows."""

    @property
    def refusal(self) -> str | None:
        """Why the default prompt would not be the whole question, with the remedy."""

    @property
    def parts(self) -> Sequence[Sequence[str]]:
        """For each part that is sent beside the text, the fields that give it in a template."""

    @property
    def unsent(self) -> Sequence[str]:
        """The columns that are named as parts of a question, and that no default prompt sends."""

    def withholding(self, column: str) -> "Layout":
        """Take a column for no part of the question, however much it looks like one."""

    def question(self, item: "Item") -> Question:
        """Put an item's question together."""

    def spelled_out(self, item: "Item") -> "Item":
        """Move the question to the item's text and the options to its ``choices``, to vary them."""


@dataclass(frozen=True, slots=True)
class Item:
    """One question, identified by ``(task, id)``.

    Attributes
    ----------
    id, task
        The task is empty when the items have none.
    text, answer
        The question and the expected answer, where known.
    variant
        The name of this phrasing, for items that have several.
    fields
        Every other column of the item's row.
    """

    id: str
    _: KW_ONLY
    task: str = ""
    text: str | None = None
    answer: str | None = None
    variant: str | None = None
    fields: Mapping[str, Any] = field(default_factory=dict, hash=False)
    # Kept apart from the row, so that understanding a file better changes no fingerprint.
    _layout: Layout | None = field(default=None, repr=False, compare=False)
    _digests: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)


def layout_of(item: object) -> Layout | None:
    return item._layout if isinstance(item, Item) else None


def item_label(task: str, item_id: str, variant: str | None = None) -> str:
    """Name an item in a message or a table."""
    name = f"{task}/{item_id}" if task else item_id
    return name if variant is None else f"{name} ({variant})"


class Items(Sequence[Item]):
    """A non-empty sequence of `Item` without duplicates, as `read_items` returns it.

    Parameters
    ----------
    items
        The items. No two may have the same task, id and variant.
    source
        What messages and results call them.
    """

    def __init__(self, items: Iterable[Item], *, source: str = "the items") -> None:
        self._items = tuple(items)
        self.source = source
        if not self._items:
            raise InputError(f"{source}: there are no items. Give at least one row.")
        for number, item in enumerate(self._items, 1):
            if not isinstance(item, Item) or not isinstance(item.id, str):
                raise InputError(
                    f"{source}: entry {number} is not an Item with a string id. Use read_items."
                )
        counts = Counter((item.task, item.id, item.variant) for item in self._items)
        if len(counts) < len(self._items):
            repeated = (item_label(*key) for key, count in counts.items() if count > 1)
            raise InputError(
                f"{source}: duplicate items {listed(repeated)}. Keep one row for each, "
                "or tell them apart with a task or variant column. If their questions differ, "
                "give --column item= (with nothing after the =) to make ids from the questions."
            )

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> "Items": ...
    def __getitem__(self, index: int | slice) -> "Item | Items":
        if isinstance(index, slice):
            return Items(self._items[index], source=self.source)
        return self._items[index]

    def __iter__(self) -> Iterator[Item]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return f"<Items: {len(self):,} from {self.source}>"

    def with_items(self, items: Iterable[Item]) -> "Items":
        """Return other items from the same source."""
        return Items(items, source=self.source)

    @cached_property
    def tasks(self) -> tuple[str, ...]:
        """The names of the tasks, in order of first appearance."""
        return tuple(dict.fromkeys(item.task for item in self._items))

    @cached_property
    def fingerprint(self) -> str:
        """A digest of every item's content, in order."""
        return fingerprint(
            [(i.task, i.id, i.variant, i.text, i.answer, dict(i.fields)) for i in self._items]
        )

    @cached_property
    def beyond_rows(self) -> dict[str, str]:
        """Digests of what is sent with the items and is not in their rows, by its kind."""
        kinds = sorted({kind for item in self._items for kind in item._digests})
        return {k: fingerprint([item._digests.get(k) for item in self._items]) for k in kinds}
