r"""The built-in graders: functions of an item and a response that give 1 if it is right, else 0.

Of several acceptable answers, any is right. A complete reply in which no answer is found is wrong.
An item without a usable expected answer raises `InputError`, whatever the response.

**Reasoning is not graded.** That covers blocks such as ``<think>``, ``<thought>`` and ``[THINK]``,
also unopened or unclosed, and the channels of gpt-oss and Gemma. If a server strips Gemma's special
tokens, nothing marks the end of its thoughts, and only the last paragraph is read.

**The stated answer.** A JSON field ``answer`` or an ``<answer>`` tag comes first. Otherwise it is
the last of ``\boxed{}``, ``#### 42``, a heading such as "Final Answer", and phrases such as "the
answer is" or "Answer:", in about twenty languages. So a model that corrects itself is graded on its
last word. A further "Question:" that a base model goes on to write is ignored. Where a reply states
no answer, each grader guesses in its own way, and the result counts that grade in ``guessed``.
"""

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from fractions import Fraction
from string import ascii_uppercase
from typing import Any

from stopwise.data.answers.choices import label_spelling, read_label, read_letter
from stopwise.data.answers.expressions import expected_expression, read_expression
from stopwise.data.answers.extraction import Reading, reply_in, statements
from stopwise.data.answers.literals import final_literal, literal_values
from stopwise.data.answers.numbers import (
    Quantity,
    expected_quantity,
    is_plain_number,
    read_quantity,
)
from stopwise.data.answers.reasoning import without_reasoning
from stopwise.data.answers.short_answers import holds_text, is_same_text
from stopwise.data.errors import InputError, listed
from stopwise.data.fingerprint import fingerprint
from stopwise.data.items import Item
from stopwise.data.outcome import GUESSED, NO_ANSWER, Outcome
from stopwise.data.templates import (
    expected_answers,
    fields_of,
    label_of,
    options_of,
    right_letter,
)
from stopwise.data.tool_calls import ResponseText as ResponseText
from stopwise.formats.layouts.expected_calls import describe, expected_calls
from stopwise.scorers.call_grading import are_expected, calls_in
from stopwise.scorers.symbolic import MathVerifier

Grade = float | Outcome | None
Grader = Callable[[Any, str], Grade | Awaitable[Grade]]

YES_AND_NO = {"yes": "yes", "true": "yes", "no": "no", "false": "no"}

_RELATIVE_TOLERANCE = Fraction(1, 10**6)
_VERIFIER = MathVerifier()


def exact(item: Item, response: str) -> float:
    """Give 1 if the response, or the answer that it states, is the expected text.

    As in SQuAD's metric, case, punctuation and English articles are ignored. So are typography, and
    Latin accents that one side leaves out. Signs, decimal points and symbols count, as in ``-1.5``
    and ``C++``, and so does all punctuation in an answer without words, such as ``3:4``.

    Parameters
    ----------
    item
        The question, with its expected answer.
    response
        What the model said.

    Examples
    --------
    >>> exact(Item("q", answer="Paris"), " paris.")
    1.0
    """
    reply = reply_in(response)
    said = (reply, _stated_text(reply) or reply)
    return float(any(is_same_text(key, text) for key in expected_answers(item) for text in said))


def contains(item: Item, response: str) -> float:
    """Give 1 if the expected text occurs in the stated answer, or without one in the response.

    Texts are compared as in `exact`, and a match inside a longer word or number does not count.
    If the question itself names the answer, as in "Oslo or Bern?", the reply must open with it or
    name no alternative. Otherwise this grader is lenient: a list of several guesses passes.

    Parameters
    ----------
    item
        The question, with its expected answer.
    response
        What the model said.

    Examples
    --------
    >>> contains(Item("q", answer="4"), "It is 42.")
    0.0
    """
    reply = reply_in(response)
    said, question = _stated_text(reply) or reply, _question(item)
    return float(any(holds_text(key, said, question) for key in expected_answers(item)))


def number(item: Item, response: str) -> float:
    r"""Give 1 if the final number is the answer: exactly if that is whole, else to a millionth.

    The final number is the stated answer, as in ``\boxed{}``, a JSON field or "the answer is".
    Without one, it is taken from the last sentence with a number, unless the reply opens with its
    answer or an earlier conclusion repeats the question's words. Within a sentence, a bold number,
    the result of an equation, and a number that the question did not give are preferred.

    - Thousands separators, decimal commas, fractions, mixed numbers, powers, scientific notation
      and English words up to ninety-nine are read.
    - Units are ignored. ``25%`` matches 25 and 0.25, and ``1.5 million`` matches 1.5 and 1,500,000.
    - ``70.000`` is seventy thousand only in a reply whose language writes numbers so.
    - An expression (``3\sqrt{2}``, ``2 + 3``), a tuple or a hedge ("5 or 6") is not a number.

    Parameters
    ----------
    item
        The question, with its expected answer.
    response
        What the model said.

    Examples
    --------
    >>> number(Item("q", answer="1200"), "The answer is $1,200 for 3 days.")
    1.0
    """
    wanted = [_wanted_quantity(item, answer) for answer in expected_answers(item)]
    given = read_quantity(reply_in(response), _question(item)).answer
    return float(given is not None and any(given.matches(w, _RELATIVE_TOLERANCE) for w in wanted))


def choice(item: Item, response: str) -> float:
    """Give 1 if the response picks the right option, by its letter or its text, and no other.

    Without a stated answer, the pick is a first or last line that is only an option, the option
    that is called correct, or the one that the opening or the last sentence names without denying
    it. "B or C" picks nothing. An option that is listed twice is right in both places.

    Parameters
    ----------
    item
        The question. Its answer is a letter or, if it has options, an option's text or position
        from 0. Where its text numbers the options, the answer is that number. An answer that could
        mean two options is refused.
    response
        What the model said.

    Examples
    --------
    >>> choice(Item("q", answer="B"), "A tricky one. The answer is (B).")
    1.0
    """
    if is_answered_by_number(item):
        return number(item, response)
    options = options_of(item)
    right = [right_letter(item, options, answer) for answer in expected_answers(item)]
    right += [twin for letter in right for twin in _twins(letter, options)]
    return float(read_letter(reply_in(response), options).answer in right)


def math(item: Item, response: str) -> float | Outcome:
    """Give 1 if the response's final expression is mathematically equal to the answer.

    It needs the ``math`` extra, which brings math-verify. Expressions are read as LaTeX, never as
    Python, in a separate process. Reading or comparing that takes too long is a failed call.

    Parameters
    ----------
    item
        The question, with its expected answer.
    response
        What the model said.
    """
    _VERIFIER.check_installed()
    wanted = [expected_expression(answer) for answer in expected_answers(item)]
    given = read_expression(reply_in(response)).answer
    if given is None:
        return 0.0
    verdicts = [_is_same_expression(expected, given) for expected in wanted]
    if None in verdicts and not any(verdicts):
        return Outcome(failure="unscored", message=f"comparing {given!r:.60} took too long")
    return float(any(verdicts))


def literal(item: Item, response: str) -> float:
    """Give 1 if the response's final answer is a Python literal that equals the expected one.

    The two are compared as values, so blanks within a string count. No code is run.

    Parameters
    ----------
    item
        The question, with its expected answer.
    response
        What the model said.

    Examples
    --------
    >>> literal(Item("q", answer="{'a': (1, 2)}"), 'Answer: {"a": (1,2)}')
    1.0
    """
    wanted = [value for answer in expected_answers(item) for value in literal_values(answer)]
    if not wanted:
        raise InputError(
            f"The answer of {label_of(item)} is not a Python literal. Correct it, or choose "
            "another grader."
        )
    given = final_literal(reply_in(response, keeps_blanks=True))
    return float(any(value in wanted for value in given))


def tool_call(item: Item, response: str) -> float:
    """Give 1 if the response makes the expected tool calls, in any order, and no other.

    The reply's text is ignored. Arguments are compared as JSON: the order of keys does not matter,
    and 1 is 1.0 but neither ``true`` nor ``"1"``. An argument that is expected to be ``null`` may
    be left out. Arguments that are not valid JSON are wrong, unless the reply was cut off, which is
    a failed call.

    Where the expected calls are in BFCL's form, strings are compared as BFCL does: without case,
    spaces and ``,./-_*^``. Its checks of types are not made, so scores may differ from its own.

    Parameters
    ----------
    item
        The question, with its expected calls in a form that `stopwise.formats.layouts` lists.
    response
        A `ResponseText`. If the model was not sent tools as such, or this is a plain string, the
        calls are read from the text: JSON in ``<tool_call>`` tags, in a code fence, or at the end.

    Examples
    --------
    >>> tool_call(Item("q", answer="add(x=1)"), '{"name": "add", "arguments": {"x": 1.0}}')
    1.0
    """
    calls = response.tool_calls if isinstance(response, ResponseText) else calls_in(response)
    return float(are_expected(calls, expected_calls(item)))


class Label:
    """A grader that gives 1 if the response gives the right one of a few labels, and no other.

    Parameters
    ----------
    labels
        Every label that an item may have as its answer. "Yes" counts as "true" and "no" as "false".

    Attributes
    ----------
    names
        The labels, as an endpoint's default prompt lists them.

    Examples
    --------
    >>> Label(["yes", "no"])(Item("q", answer="no"), "No, though many would say yes.")
    1.0
    """

    def __init__(self, labels: Iterable[str]) -> None:
        written = {label_spelling(label): label for label in sorted(labels)}
        self.names = [written[spelling] for spelling in sorted(written)]
        self._labels = {spelling: spelling for spelling in written}
        if not self._labels:
            raise InputError("There are no labels. Give them, as in Label(['yes', 'no']).")
        verdicts = self._labels.keys() & YES_AND_NO.keys()
        if verdicts and (verdicts <= {"yes", "no"} or verdicts <= {"true", "false"}):
            self._labels |= YES_AND_NO
            # Items that all have one verdict must not give it away.
            pair = ("yes", "no") if verdicts <= {"yes", "no"} else ("true", "false")
            self.names = [*pair, *(n for n in self.names if label_spelling(n) not in pair)]
        self.fingerprint = fingerprint("label", sorted(self._labels))

    def __call__(self, item: Item, response: str) -> float:
        right = [self._labels.get(label_spelling(answer)) for answer in expected_answers(item)]
        if None in right:
            raise InputError(
                f"The answer of {label_of(item)} is none of the labels {listed(self._labels)}. "
                "Correct it, or add its label."
            )
        return float(self.read(reply_in(response)) in right)

    def read(self, response: str) -> str | None:
        """Return the label that a response gives, if it gives one."""
        return self._reading(response).answer

    def _reading(self, response: str) -> Reading[str]:
        return read_label(response, self._labels)


class Regex:
    r"""A grader that reads the response with a regular expression. Reasoning is left out first.

    Parameters
    ----------
    pattern
        With a group, what the first group captures in the last match must be the answer, as `exact`
        compares them. Without one, the response is right if the pattern matches anywhere.

    Examples
    --------
    >>> Regex(r"Result: (\w+)")(Item("q", answer="yes"), "Result: no. Result: YES")
    1.0
    """

    def __init__(self, pattern: str) -> None:
        try:
            self._pattern = re.compile(pattern)
        except re.error as error:
            raise InputError(f"{pattern!r} is not a regular expression: {error}.") from None
        if not pattern:
            raise InputError("The regular expression is empty. Give one, as in regex:PATTERN.")
        self.fingerprint = fingerprint("regex", pattern)

    def __call__(self, item: Item, response: str) -> float:
        matches = list(self._pattern.finditer(without_reasoning(response)))
        if not self._pattern.groups:
            return float(bool(matches))
        return exact(item, (matches[-1][1] or "") if matches else "")

    def misses(self, response: str) -> bool:
        return bool(self._pattern.groups) and self._pattern.search(response) is None


class ByTask:
    """Grades each item with its task's grader."""

    def __init__(self, graders: Mapping[str, Grader]) -> None:
        self.graders = graders
        names = {
            task: getattr(grader, "fingerprint", None) or grader.__name__
            for task, grader in graders.items()
        }
        self.fingerprint = fingerprint("by task", names)

    def __call__(self, item: Item, response: str) -> Grade | Awaitable[Grade]:
        if item.task not in self.graders:
            raise InputError(f"No grader was chosen for the task of {label_of(item)}. Give one.")
        return self.graders[item.task](item, response)


BY_NAME: dict[str, Grader] = {
    "exact": exact,
    "contains": contains,
    "number": number,
    "choice": choice,
    "math": math,
    "literal": literal,
    "tool-call": tool_call,
}


def grader_of(item: Any, grader: Grader) -> Grader:
    """Return the grader that does the work for one item."""
    return grader.graders.get(item.task, grader) if isinstance(grader, ByTask) else grader


def wanted_answers(grader: Grader | None, item: Any) -> list[str]:
    """Return what a grader looks for, which for a worked solution is only its final answer."""
    if grader is tool_call:
        return [describe(expected_calls(item))]
    answers = expected_answers(item)
    if grader is choice and (options := options_of(item)):
        return [right_letter(item, options, answer) for answer in answers]
    if grader is number:
        return [str(_wanted_quantity(item, answer)) for answer in answers]
    return list(map(expected_expression, answers)) if grader is math else answers


def reading_marks(grader: Grader, item: Any, response: str, score: float) -> dict[str, bool]:
    """Return the metric for a grade that rests on no answer or on a guess, if this one does."""
    reading = _reading(grader_of(item, grader), item, response)
    if reading.answer is None:
        return {} if score else {NO_ANSWER: True}
    return {GUESSED: True} if reading.is_guess else {}


def _reading(grader: Grader, item: Any, response: str) -> Reading[Any]:
    if grader is tool_call and isinstance(response, ResponseText):
        return Reading(response.tool_calls or None)
    reply = reply_in(response)
    if grader is number or (grader is choice and is_answered_by_number(item)):
        return read_quantity(reply, _question(item))
    if grader is choice:
        return read_letter(reply, options_of(item))
    if grader is math:
        return read_expression(reply)
    if grader is literal:
        return Reading(final_literal(reply) or None, "\n" in reply and not _stated_text(reply))
    if grader is exact and contains(item, response):
        return Reading(None)  # If it is wrong, that is for words which this grader does not allow.
    if grader is contains:
        return Reading(reply or None, not (_stated_text(reply) or exact(item, response)))
    if isinstance(grader, Label):
        return grader._reading(reply)
    return Reading(None if isinstance(grader, Regex) and grader.misses(response) else reply)


def is_multiple_choice(item: Any) -> bool:
    return bool(options_of(item)) or _numbers_its_options(item)


def _twins(letter: str, options: list[str]) -> list[str]:
    """Name an option's copies, which no model can tell from it. Many alike are placeholders."""
    texts = dict(zip(ascii_uppercase, options, strict=False))
    same = [other for other, text in texts.items() if text and text == texts.get(letter)]
    return same if 2 * len(same) <= len(options) else []


def is_answered_by_number(item: Any) -> bool:
    return not options_of(item) and _numbers_its_options(item)


def _numbers_its_options(item: Any) -> bool:
    numbers = re.findall(r"^[ \t]*[(\[]?(\d+)[.):\]]", _question(item), re.MULTILINE)
    return set(expected_answers(item)) <= set(numbers)


def _question(item: Any) -> str:
    return str(fields_of(item).get("text", ""))


def _stated_text(reply: str) -> str | None:
    return next((statement.section or statement.text for statement in statements(reply)), None)


def _wanted_quantity(item: Any, answer: str) -> Quantity:
    wanted = expected_quantity(answer)
    if wanted is None:
        problem = "is not one number" if re.search(r"\d", answer) else "holds no number"
        raise InputError(
            f"The answer of {label_of(item)} is {answer!r:.60}, which {problem}. Correct it, or "
            "choose another grader: math compares expressions, and choice compares options."
        )
    return wanted


def _is_same_expression(expected: str, given: str) -> bool | None:
    if expected == given:
        return True
    if is_plain_number(expected) and is_plain_number(given):
        wanted, said = expected_quantity(expected), expected_quantity(given)
        if wanted and said:
            return said.matches(wanted, _RELATIVE_TOLERANCE)
    return _VERIFIER.are_equal(expected, given)
