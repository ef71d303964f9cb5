"""Finding out what would go wrong, before any call is paid for."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, Protocol, runtime_checkable

from stopwise.data.errors import InputError, listed


@runtime_checkable
class Checkable(Protocol):
    """A scorer or grader that knows what it needs."""

    @abstractmethod
    def check_items(self, items: Sequence[Any]) -> None:
        """Raise `InputError` for an item that could not be handled."""

    @abstractmethod
    def unpriced(self) -> list[str]:
        """Name the models whose calls cost an unknown amount."""


def check_items(scorer: object, items: Sequence[Any]) -> None:
    """Refuse a scorer that could not give every item a score."""
    if getattr(scorer, "gives_text", False):
        raise InputError(
            "The model answers with text, not scores. Give it a grader, as in "
            "Graded(model, number) from stopwise.scorers."
        )
    check_part(scorer, items)


def check_part(part: object, items: Sequence[Any]) -> None:
    """Refuse items that a text model or a grader could not handle."""
    if isinstance(part, Checkable):
        part.check_items(items)


def unpriced(*scorers: object) -> list[str]:
    return [name for s in scorers if isinstance(s, Checkable) for name in s.unpriced()]


def check_cost_cap(scorers: Iterable[object]) -> None:
    """Refuse a cap on cost that some calls would not count toward."""
    if names := unpriced(*scorers):
        raise InputError(
            f"A cap on cost needs the prices of {listed(dict.fromkeys(names))}. Give them per "
            "million tokens: prices=(INPUT, OUTPUT), or --price INPUT OUTPUT. A judge or a writer "
            "takes them after its name, as in 'openai:NAME --price 1 4'."
        )
