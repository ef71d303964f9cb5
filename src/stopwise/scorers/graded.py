"""A model that answers with text, joined to a grader."""

import copy
import inspect
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, Literal

from stopwise.data.answers.reasoning import without_reasoning
from stopwise.data.errors import InputError, check_choice
from stopwise.data.fingerprint import fingerprint
from stopwise.data.items import Item
from stopwise.data.metrics import GRADING_TOKENS, usage_of
from stopwise.data.outcome import GRADING_COST, Outcome, as_outcome
from stopwise.data.templates import INSTRUCTION, asking_for
from stopwise.data.tool_calls import ResponseText, with_calls
from stopwise.formats.layouts.expected_calls import known_calls
from stopwise.formats.layouts.tools import own_names, tools_column
from stopwise.scorers.base import FunctionScorer, Score, Step, Steps, Wrapper, as_scorer, shown_name
from stopwise.scorers.call_grading import (
    calls_in,
    check_calls_can_be_made,
    check_no_tools_are_offered,
    offers_tools,
)
from stopwise.scorers.graders import (
    BY_NAME,
    ByTask,
    Grader,
    Label,
    Regex,
    choice,
    grader_of,
    is_answered_by_number,
    reading_marks,
    tool_call,
)
from stopwise.scorers.judge import Judge
from stopwise.scorers.preflight import check_grader, unpriced
from stopwise.scorers.quotes import CHARACTERS_PER_TOKEN, Quote

Rule = Literal["fail", "grade"] | float

_UNREAD_CALLS = "tool_calls"
PARTIAL_REPLIES = ("truncated", "filtered", "refused", "empty")
_VERSION_1_GRADERS = ("exact", "number", "choice", "contains")


class Graded(Wrapper):
    """Scores an item by asking a model and grading what it says.

    Parameters
    ----------
    model
        An `Endpoint`, a `Command` with ``text=True``, or a function from an item to text.
        An `Outcome` that already has a score is taken as it is.
    grader
        A plain or async function of an item and a response, which gives a score or an `Outcome`.
        The response is text with an attribute ``tool_calls``. For a built-in grader of text, an
        `Endpoint` without a prompt of its own asks for a last line "Answer: ...". If it raises,
        the call fails, and the response is kept.
    on_reply
        A rule for ``truncated``, ``filtered``, ``refused`` or ``empty`` replies, or for
        ``tool_calls`` that the grader does not read: ``"fail"`` (a failed call, the default),
        ``"grade"`` (grade whatever text came) or a score.

    Examples
    --------
    >>> from stopwise import Item
    >>> from stopwise.scorers import number
    >>> Graded(lambda item: "It is 4.", number)(Item("q", text="2 + 2?", answer="4")).score
    1.0
    """

    grader: Grader
    _grader_is_checked = True

    def __init__(
        self, model: Score, grader: Grader, *, on_reply: Mapping[str, Rule] | None = None
    ) -> None:
        super().__init__(as_scorer(model))
        self.grader = grader
        if isinstance(grader, Judge):
            self.grader = grader.judging(self.scorer)
        # A grader of the user's own may report any metric.
        if isinstance(grader, Judge | Regex) or _is_built_in(grader):
            self.metric_names = self.scorer.metric_names
        self._rules = _checked_rules(on_reply or {})
        graded_by = getattr(grader, "fingerprint", None) or as_scorer(grader, "grader").fingerprint  # type: ignore[arg-type]
        self._plain_fingerprint = fingerprint(self.scorer.fingerprint, graded_by, self._rules)
        self._asks = self.scorer.has_default_prompt and _reads_a_last_line(grader)
        self.fingerprint = self._plain_fingerprint
        if self._asks:
            self.fingerprint = fingerprint(self._plain_fingerprint, "asks for the answer")

    def released_fingerprints(self) -> set[str]:
        """Return what version 1 journals may hold for this model, with any grader of that time."""
        if not str(getattr(self.grader, "__module__", "")).startswith("stopwise."):
            return set() if isinstance(self.scorer, FunctionScorer) else {self.fingerprint}
        graders = (fingerprint("stopwise.scorers.graders", n, [n]) for n in _VERSION_1_GRADERS)
        earlier = {fingerprint(self.scorer.fingerprint, grader, self._rules) for grader in graders}
        return earlier | {self.fingerprint}

    def without_asking(self) -> "Graded":
        """Return this scorer with the prompt of the runs that did not ask for a last line."""
        if not self._asks:
            return self
        plain = copy.copy(self)
        plain._asks, plain.fingerprint = False, self._plain_fingerprint
        return plain

    def as_released(self) -> "Graded":
        """Return this scorer without the check of its grader, if version 1 had that grader."""
        released = copy.copy(self)
        is_old = self.grader in [BY_NAME[name] for name in _VERSION_1_GRADERS]
        released._grader_is_checked = not (is_old or isinstance(self.grader, Regex))
        return released

    def steps(self, item: Any, stage: str = "model") -> Steps[Outcome]:
        reply = yield from self.scorer.steps(self._asked(item), stage)
        return (yield from self._graded(item, reply))

    def request(self, item: Any) -> dict[str, Any] | None:
        return self.scorer.request(self._asked(item))

    def check_items(self, items: Sequence[Any]) -> None:
        """Refuse items that could not be asked or graded."""
        self.scorer.check_items(items if self._asks else list(map(self._asked, items)))
        if self._grader_is_checked:
            self._check_expected_calls(items)
            of_text = [item for item in items if grader_of(item, self.grader) is not tool_call]
            check_grader(self.grader, of_text)

    def unpriced(self) -> list[str]:
        """Name the models whose calls cost an unknown amount."""
        return unpriced(self.scorer, self.grader)

    def quotes(self, items: Sequence[Any]) -> list[Quote]:
        own = self.scorer.quotes(list(map(self._asked, items)))
        if not isinstance(self.grader, Judge) or self.scorer.is_recorded:
            return own
        if own:
            responses = ["x" * CHARACTERS_PER_TOKEN * own[0].reply_tokens] * len(items)
        else:  # No model is called: a column's responses are there to be read.
            responses = [str(self.scorer(item)) for item in items]
        return own + self.grader.quotes(items, responses)

    def close(self) -> Awaitable[None] | None:
        if isinstance(self.grader, Judge):
            self.grader.close()
        return self.scorer.close()

    def _asked(self, item: Any) -> Any:
        if self._asks:
            return _with_instruction(item, self.grader)
        return self.grader.for_model(item) if isinstance(self.grader, Judge) else item

    def _body(self, item: Any) -> dict[str, Any] | None:
        return (self.request(item) or {}).get("body")

    def _forced_a_call(self, item: Any) -> bool:
        if not (grader_of(item, self.grader) is tool_call or tools_column(item)):
            return False
        body = self._body(item) or {}
        return offers_tools(body) and body.get("tool_choice") not in (None, "auto")

    def _check_expected_calls(self, items: Sequence[Any]) -> None:
        for item in items:
            grader = grader_of(item, self.grader)
            if grader is tool_call:
                check_calls_can_be_made(item, self._body(item))
            elif _reads_a_last_line(grader) and known_calls(item):
                check_no_tools_are_offered(item, self._body(item))

    def _response(self, item: Any, answer: Outcome) -> ResponseText:
        """Return what the grader gets, with the tools under the item's own names."""
        text, calls = answer.response or "", answer.tool_calls
        if calls:
            names = own_names(item)
            return ResponseText(text, [replace(c, name=names.get(c.name, c.name)) for c in calls])
        # A model that was offered tools has made no call by writing about one.
        if grader_of(item, self.grader) is tool_call and not offers_tools(self._body(item)):
            return ResponseText(text, calls_in(text))
        return ResponseText(text)

    def _graded(self, item: Any, reply: object) -> Steps[Outcome]:
        if isinstance(reply, Outcome) and reply.score is not None:
            return reply
        answer = _as_answer(reply, shown_name(self))
        if answer.failure is None and not answer.tool_calls and self._forced_a_call(item):
            message = (
                "tool_choice asked for a call, and none came, so the server may ignore tools. "
                "Check that it, and the model's chat template, support them"
            )
            return replace(answer, failure="tools_ignored", message=message)
        response = self._response(item, answer)
        if answer.tool_calls:
            # Results, reports and exports show the response, so the calls are written into it.
            shown = with_calls(response, response.tool_calls)
            answer = replace(answer, response=ResponseText(shown, response.tool_calls))
        if answer.failure is not None:
            rule = self._rules.get(answer.failure)
            if rule is None:
                return answer
            metrics = {**answer.metrics, "reply": answer.failure}
            answer = replace(answer, failure=None, message=None, metrics=metrics)
            if not isinstance(rule, str):
                return replace(answer, score=rule)
        try:
            grade = yield from self._grade(item, response, has_calls=bool(answer.tool_calls))
        except InputError as error:
            if self._grader_is_checked:
                raise
            grade = Outcome(failure="unscored", message=str(error))
        if grade.score is not None:
            marks = reading_marks(self.grader, item, response, grade.score)
            answer = replace(answer, metrics={**answer.metrics, **marks})
        return _joined(answer, grade)

    def _grade(self, item: Any, response: ResponseText, *, has_calls: bool) -> Steps[Outcome]:
        grader, rule = self.grader, self._rules.get(_UNREAD_CALLS, "fail")
        if has_calls and rule != "grade" and not isinstance(grader, Judge):
            grader = partial(_if_calls_are_read, grader)
        grade = as_outcome((yield from grading(grader, item, response)))
        if grade.failure != _UNREAD_CALLS or isinstance(rule, str):
            return grade
        metrics = {**grade.metrics, "reply": _UNREAD_CALLS}
        return replace(grade, score=rule, failure=None, message=None, metrics=metrics)


def grading(grader: Grader, item: Any, response: str) -> Steps[Any]:
    """Have a response graded, in the judge's steps or in one."""
    if not isinstance(response, ResponseText):
        response = ResponseText(response)
    if not isinstance(grader, Judge):
        return (yield Step("grader", grader, (item, response)))
    if calls := response.tool_calls:  # An unclosed reasoning block would swallow them.
        response = with_calls(without_reasoning(response), calls)
    return (yield from grader.steps(item, str(response)))


def _if_calls_are_read(grader: Grader, item: Any, given: str) -> Outcome | Awaitable[Outcome]:
    """Grade a reply with tool calls, but take no grade that was given without a look at them."""
    assert isinstance(given, ResponseText)
    response = ResponseText(given, given.tool_calls)

    def checked(value: object) -> Outcome:
        grade = as_outcome(value)
        if response.calls_were_read or grade.failure is not None:
            return grade
        message = (
            "the reply calls a tool, and the grader read only its text. Give --grader tool-call, "
            "a judge, or a function that reads response.tool_calls; or, if a call is a wrong "
            "answer, --on-reply tool_calls=0"
        )
        return replace(grade, score=None, failure=_UNREAD_CALLS, message=message)

    async def later(pending: Awaitable[object]) -> Outcome:
        return checked(await pending)

    value = grader(item, response)
    return later(value) if inspect.isawaitable(value) else checked(value)


def _as_answer(reply: object, model: str) -> Outcome:
    """Read what a text model returned. One with no text and no calls is an empty reply."""
    if reply is not None and not isinstance(reply, str | Outcome):
        raise InputError(
            f"{model} returned {reply!r:.60}, but its response is to be graded. "
            "Return text, or an Outcome with a score, or leave the grader out."
        )
    answer = as_outcome(reply, text_only=True)
    if answer.failure is None and not ((answer.response or "").strip() or answer.tool_calls):
        return replace(answer, score=None, failure="empty", message="the reply holds no text")
    return answer


def _joined(answer: Outcome, grade: Outcome) -> Outcome:
    paid = {GRADING_COST: grade.cost, GRADING_TOKENS: grade.tokens}
    paid = {mark: amount for mark, amount in paid.items() if amount}
    return replace(
        grade,
        response=answer.response,
        tokens=answer.tokens + grade.tokens,
        cost=answer.cost + grade.cost,
        metrics={**usage_of(answer), **answer.metrics, **grade.metrics, **paid},
    )


def _checked_rules(rules: Mapping[str, Rule]) -> dict[str, Rule]:
    for kind, rule in rules.items():
        check_choice("The kind of reply", kind, (*PARTIAL_REPLIES, _UNREAD_CALLS))
        if rule not in ("fail", "grade") and not (isinstance(rule, Real) and rule == rule):
            raise InputError(
                f"The rule for {kind} replies is {rule!r}; give fail, grade or a score."
            )
    return {k: r if isinstance(r, str) else float(r) for k, r in rules.items() if r != "fail"}


# Asking for a last line in the form that a built-in grader reads.

_SHORT_TEXT = "the answer alone, in as few words as possible"
_FORMS = {
    "exact": _SHORT_TEXT,
    "contains": _SHORT_TEXT,
    "number": "a number",
    "choice": "the letter of the right option",
    "math": "the result alone, in LaTeX",
    "literal": "a Python literal",
}


def _is_built_in(grader: Grader) -> bool:
    return grader is tool_call or _reads_a_last_line(grader)


def _reads_a_last_line(grader: Grader) -> bool:
    if isinstance(grader, ByTask):
        return any(map(_reads_a_last_line, grader.graders.values()))
    return isinstance(grader, Label) or (grader in BY_NAME.values() and grader is not tool_call)


def _with_instruction(item: Any, grader: Grader) -> Any:
    """Return the item with an instruction on how to answer, unless it has its own."""
    grader = grader_of(item, grader)
    if not (isinstance(item, Item) and _reads_a_last_line(grader)) or item.fields.get(INSTRUCTION):
        return item
    instruction = asking_for(_form(item, grader))
    if instruction in (item.text or ""):
        return item
    return replace(item, fields={**item.fields, INSTRUCTION: instruction})


def _form(item: Item, grader: Grader) -> str:
    if isinstance(grader, Label):
        return "one of " + ", ".join(f'"{name}"' for name in grader.names)
    if grader is choice and is_answered_by_number(item):
        return "the number of the right option"
    return _FORMS[grader.__name__]
