"""Choosing a grader from a benchmark's answers."""

import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from stopwise.data.answers.choices import label_spelling
from stopwise.data.answers.extraction import stated_answers
from stopwise.data.answers.literals import literal_values
from stopwise.data.answers.numbers import expected_quantity, is_plain_number
from stopwise.data.errors import InputError, listed
from stopwise.data.items import Item, Items
from stopwise.data.templates import expected_answers, fields_of, options_of
from stopwise.formats.layouts.expected_calls import known_calls, states_calls
from stopwise.formats.layouts.tools import tools_column
from stopwise.scorers import graders
from stopwise.scorers.graders import ByTask, Grader, Label

_MOST_LABELS = 20
_FEWEST_ITEMS_PER_LABEL = 4
_MOST_WORDS = 8
_MOST_CLASS_CODES = 5
_SHARE_OF_A_KIND = 0.9
_LETTER = re.compile(r"\(?[A-Z][).]?")
_SHARE_THAT_MATTERS = 0.25
_LETTERS = re.compile(r"\W*(?:A\W*)?(?:B\W*)?(?:C\W*)?(?:D\W*)?(?:E\W*)?")
_LISTED_OPTIONS = re.compile(r"(?s)(?<!\w)A([.)．:]).{1,300}?(?<!\w)B\1.{1,300}?(?<!\w)C\1")
_UNIT = re.compile(r" \([^()]*\)$")
_MATHEMATICS = re.compile(r"\\[a-zA-Z]+|[\^√π]")
RUBRIC = "Score 1 if the response gives the expected answer, in any words, and 0 if not."
IN_PYTHON = (
    f"With stopwise.scorers, give Graded(model, Judge(model, rubric={RUBRIC!r})), "
    "or Graded(model, contains)."
)
_OTHERS = (
    "A model can grade any answer: --grader judge:MODEL. Or give --grader exact, contains, number, "
    "choice, math, literal, tool-call, regex:PATTERN or python:MODULE:FUNCTION; in Python, "
    "Graded(model, grader)."
)


@dataclass(frozen=True)
class ChosenGrader:
    """A grader, and a sentence that names it and says why it suits.

    For free text there is a `refusal`, and the grader is that of the stored runs that chose one.
    """

    grader: Grader
    reason: str
    refusal: str | None = None


_CHOSEN: WeakKeyDictionary[Items, ChosenGrader] = WeakKeyDictionary()


def grader_for(items: Sequence[Item]) -> Grader:
    """Choose the built-in grader that suits the items' answers, task by task.

    - Tool calls: `tool_call`.
    - Letters, or items with options: `choice`.
    - Numbers, or worked solutions that end in one: `number`.
    - Numbers and LaTeX expressions: `math`.
    - Python literals, such as lists and quoted strings: `literal`.
    - Yes and no, or up to 20 labels with four items or more for each: `Label`.

    Parameters
    ----------
    items
        The questions, with their expected answers.

    Raises
    ------
    InputError
        If no grader is sure to suit: for free text, bare symbols, mixed kinds, or class codes such
        as 0 and 1.

    Examples
    --------
    >>> grader_for([Item("q", text="2 + 2?", answer="4")]).__name__
    'number'
    """
    chosen = choose_grader(items)
    if chosen.refusal:
        raise InputError(f"{chosen.refusal} {IN_PYTHON}")
    return chosen.grader


def choose_grader(items: Sequence[Any]) -> ChosenGrader:
    """Choose once for the same `Items`, however many models are to be graded on them."""
    if not isinstance(items, Items):
        return _choose(items)
    if items not in _CHOSEN:
        _CHOSEN[items] = _choose(items)
    return _CHOSEN[items]


def _choose(items: Sequence[Any]) -> ChosenGrader:
    if not any(item.text or item.answer or item.fields for item in items):
        raise InputError(
            "The items are only ids, without questions or answers. Give a file that has them, or "
            "a python: or command: model that scores an item by its id."
        )
    by_task = defaultdict(list)
    for item in items:
        by_task[item.task].append(item)
    whole = _kind_of(items)
    # Tasks of one mathematical benchmark differ by chance, and `math` reads them all.
    is_uniform = whole in ("choice", "number", "math") or (
        whole == "tool-call" and all(map(tools_column, items))
    )
    kinds = {task: whole if is_uniform else _kind_of(part) for task, part in by_task.items()}
    if len(set(kinds.values())) == 1 and whole in kinds.values():
        kinds, by_task = {"": whole}, defaultdict(list, {"": list(items)})
    chosen = {task: _grader_of(kind, by_task[task], task) for task, kind in kinds.items()}
    refusal = None
    if free := [item for task in kinds if kinds[task] == "contains" for item in by_task[task]]:
        examples = listed((answer[:30] for answer in dict.fromkeys(_answers(free))), most=4)
        tasks = [task for task in kinds if task and kinds[task] == "contains"]
        refusal = (
            f"No grader can be chosen{_for_tasks(tasks)}: the answers ({examples}) are free text, "
            "which a right reply may put in other words. A judge allows for that; a text match "
            f"costs nothing, but marks such replies wrong.{_by_itself(tasks)}"
        )
    if len(chosen) == 1:
        ((task, kind),) = kinds.items()
        return ChosenGrader(
            chosen[task], f"The grader is {kind}, because {_REASONS[kind]}.", refusal
        )
    uses = (
        f"{kind} for {listed(task for task in kinds if kinds[task] == kind)}"
        for kind in dict.fromkeys(kinds.values())
    )
    return ChosenGrader(ByTask(chosen), f"The grader follows the task: {'; '.join(uses)}.", refusal)


_REASONS = {
    "choice": "the answers name options",
    "number": "the answers are numbers",
    "math": "the answers include mathematical expressions",
    "literal": "the answers are Python literals",
    "tool-call": "the items expect tool calls",
    "label": "the answers come from a few labels",
    "contains": "the answers are short texts",
}


def _kind_of(items: Sequence[Any]) -> str:
    if _expect_calls(items):
        return "tool-call"
    answers = _answers(items)
    letters = all(_LETTER.fullmatch(answer) for answer in answers)
    if letters or all(graders.is_multiple_choice(item) for item in items):
        return "choice"
    if any(options_of(item) for item in items):
        return "mixed"
    if any(answer[0] in "'[{" for answer in answers) and all(map(literal_values, answers)):
        return "literal"
    # Only `choice` can tell a reply's letter from the article, or take it for an option's text.
    if sum(map(_is_answered_by_letter, items)) >= _SHARE_THAT_MATTERS * len(items):
        return "partly letters"
    finals = [next(iter(stated_answers(answer)), answer) for answer in answers]
    distinct = set(map(label_spelling, finals))
    are_few = len(distinct) <= min(_MOST_LABELS, len(items) / _FEWEST_ITEMS_PER_LABEL)
    plain = sum(map(is_plain_number, finals)) / len(finals)
    if plain == 1:
        codes = {str(code) for code in range(_MOST_CLASS_CODES)}
        return "codes" if are_few and len(distinct) > 1 and distinct <= codes else "number"
    symbolic = sum(bool(_MATHEMATICS.search(final)) for final in finals) / len(finals)
    counted = sum(is_plain_number(_UNIT.sub("", final)) for final in finals) / len(finals)
    if not symbolic and counted >= 0.5 and all(map(expected_quantity, answers)):
        return "number"
    if symbolic and symbolic + plain >= 0.5:
        return "math"
    short = sum(len(final.split()) <= _MOST_WORDS and "\n" not in final for final in answers)
    if short < _SHARE_OF_A_KIND * len(answers):
        return "long"
    if distinct <= graders.YES_AND_NO.keys() or (are_few and not plain):
        return "label"
    if sum(not re.search(r"\w", final) for final in finals) >= _SHARE_THAT_MATTERS * len(finals):
        return "symbols"
    # A number may stand anywhere in a worked reply, so finding it there proves nothing.
    return "mixed" if counted >= _SHARE_THAT_MATTERS else "contains"


def _expect_calls(items: Sequence[Any]) -> bool:
    if any(map(states_calls, items)):
        return True
    if not all(map(tools_column, items)) or any(map(known_calls, items)):
        return False
    # With tools and no answers, it is the calls that are missing, or none is to be made.
    return {str(fields_of(item).get("answer", "[]")).lower() for item in items} <= {"[]", "none"}


def _is_answered_by_letter(item: Any) -> bool:
    """Whether the answer is one letter or several, or the question's text letters its options."""
    answer = expected_answers(item)[0]
    is_several = answer.isupper() and _LETTERS.fullmatch(answer)
    text = str(fields_of(item).get("text", ""))
    return bool(_LETTER.fullmatch(answer) or is_several or _LISTED_OPTIONS.search(text))


def _grader_of(kind: str, items: Sequence[Any], task: str) -> Grader:
    if kind == "label":
        return Label(_answers(items))
    if kind in graders.BY_NAME:
        return graders.BY_NAME[kind]
    tasks = [task] if task else []
    problem = _several_kinds(items) if kind == "mixed" else _problem(kind, items)
    raise InputError(
        f"No grader can be chosen{_for_tasks(tasks)}: {problem}{_by_itself(tasks)} {_OTHERS}"
    )


def _for_tasks(tasks: Sequence[str]) -> str:
    return f" for the task{'s' if len(tasks) > 1 else ''} {listed(tasks)}" if tasks else ""


def _by_itself(tasks: Sequence[str]) -> str:
    if not tasks:
        return ""
    return (
        " A grader that you give marks every task, so run a task that needs its own with "
        f"--task {shlex.quote(tasks[0])}."
    )


def _several_kinds(items: Sequence[Any]) -> str:
    """Show an answer of each kind, and how many there are."""
    by_kind = defaultdict(list)
    for item in items:
        for answer in expected_answers(item):
            final = next(iter(stated_answers(answer)), answer)
            by_kind["option" if options_of(item) else _kind_of_answer(final)].append(final)
    shown = (
        f"{len(answers):,} {kind}{'s, such as' if len(answers) > 1 else ','} {answers[0][:30]!r}"
        for kind, answers in by_kind.items()
    )
    problem = f"the answers are of several kinds ({'; '.join(shown)})."
    if by_kind.keys() <= {"number", "expression"}:
        return (
            f"{problem} If all are mathematics, give --grader math. It needs the math extra: in "
            'a clone of stopwise, run pip install ".[math]".'
        )
    return problem


def _kind_of_answer(answer: str) -> str:
    if is_plain_number(answer):
        return "number"
    has_words = re.search(r"[^\W\d_]{3}", answer)
    is_expression = _MATHEMATICS.search(answer) or (re.search(r"\d", answer) and not has_words)
    return "expression" if is_expression else "text"


def _problem(kind: str, items: Sequence[Any]) -> str:
    problem = {
        "long": "are long texts, which a reply will not repeat word for word",
        "codes": "look like codes of classes, which a model knows only if the prompt lists them",
        "symbols": "are only symbols, which a wrong reply may hold as well",
        "partly letters": "are not one option's letter, though the model may reply with one to "
        "many of the questions. Correct them or leave them out, and give files of different kinds "
        "one at a time, or each as a [tasks.NAME] table in --config",
    }[kind]
    odd = (answer for answer in dict.fromkeys(_answers(items)) if not _LETTER.fullmatch(answer))
    examples = listed((answer[:30] for answer in odd), most=4)
    return f"the answers ({examples}) {problem}."


def _answers(items: Sequence[Any]) -> list[str]:
    return [answer for item in items for answer in expected_answers(item)]
