"""Finding out what would go wrong, before any call is paid for."""

import re
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol, runtime_checkable

from stopwise.data.answers.expressions import expected_expression
from stopwise.data.answers.extraction import stated_answers
from stopwise.data.answers.numbers import is_plain_number
from stopwise.data.errors import InputError, listed
from stopwise.data.templates import expected_answers, label_of, options_of, right_letter
from stopwise.scorers import graders
from stopwise.scorers.base import Scorer

_PASSED: ContextVar[dict[Hashable, object]] = ContextVar("checks that have passed")
_DIGITS = re.compile("[0-9]{1,15}")


@runtime_checkable
class Checkable(Protocol):
    """A grader that says what it needs and costs, as every `Scorer` does."""

    @abstractmethod
    def check_items(self, items: Sequence[Any]) -> None:
        """Raise `InputError` for an item that could not be handled."""

    @abstractmethod
    def unpriced(self) -> list[str]:
        """Name the models whose calls cost an unknown amount."""


@contextmanager
def sharing_checks() -> Iterator[None]:
    """Let scorers with the same prompt or grader share one check of the same items."""
    token = _PASSED.set({})
    try:
        yield
    finally:
        _PASSED.reset(token)


def once(check: Callable[[], None], items: Sequence[Any], *about: Hashable) -> None:
    """Make a check, unless it has passed within `sharing_checks`."""
    passed, key = _PASSED.get({}), (about, tuple(map(id, items)))
    if key not in passed:
        check()
        passed[key] = items  # Kept, so that no other object can take their ids.


def check_items(scorer: Scorer, items: Sequence[Any]) -> None:
    """Refuse a scorer that could not give every item a score."""
    if scorer.gives_text:
        raise InputError(
            "The model answers with text, not scores. Give it a grader, as in "
            "Graded(model, number) from stopwise.scorers."
        )
    scorer.check_items(items)


def check_grader(grader: graders.Grader, items: Sequence[Any]) -> None:
    """Refuse a grader that would not accept some item's own answer.

    A judge or the user's function is not tried, since it may cost money or expect a format.
    """
    if isinstance(grader, Checkable):
        grader.check_items(items)
    name = getattr(grader, "fingerprint", None) or id(grader)
    once(lambda: _check_own_answers(grader, items), items, "answers", name)


def _check_own_answers(grader: graders.Grader, items: Sequence[Any]) -> None:
    for item in items:
        own = graders.grader_of(item, grader)
        if isinstance(own, graders.Regex | graders.ByTask):
            own(item, "")
        elif isinstance(own, graders.Label) or own in graders.BY_NAME.values():
            for answer in expected_answers(item):
                _check_own_answer(own, item, answer)


def _check_own_answer(grader: graders.Grader, item: Any, answer: str) -> None:
    if grader is graders.number and _DIGITS.fullmatch(answer):
        return  # It is read as itself whatever the question, and to try takes seconds in all.
    said, remedy = answer, "Correct the answer, or choose another grader."
    if grader is graders.choice and (options := options_of(item)):
        said = right_letter(item, options, answer)
    elif grader is graders.math:
        said = rf"\boxed{{{expected_expression(answer)}}}"
    elif grader in (graders.exact, graders.contains) and ("####" in answer or "\\boxed" in answer):
        said = next(iter(stated_answers(answer)), answer)
        name = "number" if is_plain_number(said) else "math"
        remedy = f"The answer is a worked solution, so use --grader {name}."
    if grader(item, said) != 1:
        # Messages are printed with single spaces.
        shown = re.sub(" {2,}", lambda run: f"<{len(run[0])} spaces>", repr(said))
        raise InputError(
            f"The grader scores the right reply {shown:.60} to {label_of(item)} as wrong. {remedy}"
        )


def unpriced(*scorers: object) -> list[str]:
    return [name for s in scorers if isinstance(s, Checkable) for name in s.unpriced()]


def left_out_of_cost(scorers: Iterable[object]) -> list[str]:
    """Warn of the models that a total leaves out, so that they are not taken to be free."""
    if names := unpriced(*scorers):
        return [f"The cost leaves out {listed(dict.fromkeys(names))}, for want of prices."]
    return []


def check_cost_cap(scorers: Iterable[object]) -> None:
    """Refuse a cap on cost that some calls would not count toward."""
    if names := unpriced(*scorers):
        raise InputError(
            f"A cap on cost needs the prices of {listed(dict.fromkeys(names))}. Give them per "
            "million tokens: prices=(INPUT, OUTPUT), or --price INPUT OUTPUT. A judge or a writer "
            "takes them after its name, as in 'openai:NAME --price 1 4'."
        )
