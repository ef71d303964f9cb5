"""Finding where a model's response states its final answer.

Reading takes time linear in the response: a pattern that scans all of it looks a bounded way
ahead, and every other one is given a statement or a sentence of bounded length.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar

from stopwise.data.answers.reasoning import without_reasoning

T = TypeVar("T")

_LONGEST_STATEMENT = 500
_MOST_STATEMENTS = 20
_MOST_SENTENCES = 200
_MOST_WORDS_OF_AN_ANSWER = 4

_PADDING = re.compile(r"(\s{8})\s+(\s{8})")
_END_OF_SENTENCE = re.compile(r"(?<=[^\sA-Z][.!?])(?<!\b[DM]r\.)\s+(?![a-z\d])|[\n。！？]")
_NEXT_QUESTION = re.compile(r"\n[ \t#*]*(?:Question|Q|Problem)\**:")

_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
_BRACE = re.compile(r"\\.|[{}]")
_TAG = re.compile(
    r"<(answer|final[_ -]?answer|final)>(.{0,500}?)</\1>"
    r"|(<\|begin_of_box\|>|\[ANSWER\])(.{0,500}?)(?:<\|end_of_box\|>|\[/ANSWER\])",
    re.IGNORECASE | re.DOTALL,
)
_FIELD = re.compile(
    r"""["'](?:(?:final|correct)[_ ]?)?(?:answer|choice)["']\s*:\s*"""
    r"""(?:"((?:[^"\\\n]|\\.)*)"(?=\s*(?:[,}]|$))|"(.*)"|'(.*?)'(?=\s*[,}])|(\S.*))""",
    re.IGNORECASE | re.MULTILINE,
)
# GSM8K's marker. With more on its line than a number and a unit, it is a Markdown heading.
_HASHES = re.compile(
    r"(?<!#)####[ \t]*([-$€£]*\.?\d(?![\d]*[.):][ \t]+\S)\S{0,80}(?: \S{1,40})?)[ \t\r]*$", re.M
)

_ANSWER_WORDS = (
    "answer|respuesta|réponse|antwort|risposta|resposta|antwoord|odpowiedź|ответ|відповідь"
    "|jawaban(?:nya)?|jibu|cevap|đáp án"
)
_QUALIFIERS = "choice|option|letter|here|therefore|then|final[e]?|correct[ae]|corretta|correta"
_VERBS = (
    r"is|(?:would|should|must|will|seems to|appears to|has to) be"
    "|es|est|ist|lautet|è|é|adalah|ni|là"
)
_ANNOUNCED = re.compile(
    rf"(?:\b(?:{_ANSWER_WORDS})(?:[ ,]+(?:{_QUALIFIERS}))*"
    r"(?: (?:to|for|of) (?:the|this|your) (?:\w+ )?(?:question|problem))?"
    r"|\b(?:correct|right|best|final|closest|most \w+) (?:option|choice))"
    rf"(?:[*_ ,]+(?:{_VERBS})\b[*_ ]*:?|[*_ ]*[:：=]|[*_ ]*\r?$)"
    r"|(?:答案|答え|正解|回答|解答|정답|(?<!\w)답|उत्तर|উত্তর|الإجابة|الجواب|คำตอบ|正确选项)"
    r"[* ]*(?:应该?)?(?:[是为為はคือ은는]+|هي|هو|है|[:：])[:：]?|故选",
    re.IGNORECASE | re.MULTILINE,
)
_ANSWER_LINE = re.compile(rf"[ \t#*_>-]*(?:final )?(?:{_ANSWER_WORDS})[*_ ]*[:：]", re.IGNORECASE)
_REVISION = re.compile(
    r"\b(?:no|wait|actually|correct(?:ion)?|mistake|error|final|so|thus|therefore|hence|however)\b",
    re.IGNORECASE,
)
_OPENING = re.compile(r"(?:[\s*:>}…]|X = |\.\.\.|```\w*|\$\$|\\\[)*")


class Statement(NamedTuple):
    """What a response marks as its answer.

    A `delimited` one has a marked end, as a box has. One under a heading has the `section` too.
    """

    start: int
    text: str
    delimited: bool
    section: str = ""


class Reading(NamedTuple, Generic[T]):
    """The answer that was found, if any. It `is_guess` if it was picked out of prose."""

    answer: T | None
    is_guess: bool = False


def reply_in(response: str, *, keeps_blanks: bool = False) -> str:
    """Return what is graded: the response without its reasoning or long runs of white space.

    With `keeps_blanks`, a run stays if it could be part of an answer: it is within a line, and
    shorter than a statement.
    """

    def shortened(run: re.Match[str]) -> str:
        is_kept = keeps_blanks and len(run[0]) < _LONGEST_STATEMENT and "\n" not in run[0]
        return run[0] if is_kept else run[1] + run[2]

    return _PADDING.sub(shortened, without_reasoning(response).strip())


def sentences(text: str) -> list[str]:
    """Split a text, keeping its first sentence and many of its last, and the end of a long one."""
    found = [part for part in map(str.strip, _END_OF_SENTENCE.split(text)) if part]
    del found[1:-_MOST_SENTENCES]
    return [sentence[-_LONGEST_STATEMENT:] for sentence in found]


def asking_sentence(question: str) -> str:
    """Return the sentence of a question that asks, as opposed to those that give the facts."""
    end = max(map(question.rfind, "?？؟")) + 1
    return "".join(sentences(question[: end or None])[-1:])


def normalised(text: str) -> str:
    """Ignore case, runs of white space, surrounding emphasis or quotes, and a last full stop."""
    text = " ".join(text.casefold().split())
    return text.strip("*`\"' ").removesuffix(".").strip("*`\"' ") or text


def stated_answers(response: str) -> list[str]:
    """Return what follows each marker of a final answer, the clearest first."""
    return [statement.text for statement in statements(response)]


def statements(response: str) -> Iterator[Statement]:
    """Find the marked answers: JSON fields and tags, then the others, each kind from the last."""
    response = _own_turn(response)
    yield from sorted((*_fields(response), *_tags(response)), reverse=True)[:_MOST_STATEMENTS]
    others = sorted((*boxes(response), *_announcements(response)), reverse=True)[:_MOST_STATEMENTS]
    yield from _answer_line_first(others, response)


def _answer_line_first(found: list[Statement], response: str) -> list[Statement]:
    """Put a short line "Answer: X" before the remarks that follow it, unless they revise it."""
    for at, statement in enumerate(found):
        if statement.delimited or statement.section:
            break
        marker = response[max(0, statement.start - 40) : statement.start].rpartition("\n")[2]
        if _ANSWER_LINE.fullmatch(marker):
            is_short = len(statement.text.split()) <= _MOST_WORDS_OF_AN_ANSWER
            if is_short and not _REVISION.search(response, statement.start, found[0].start):
                return [statement, *found[:at], *found[at + 1 :]]
            break
    return found


def boxes(response: str) -> Iterator[Statement]:
    r"""Find what each ``\boxed{}`` holds."""
    for box in _BOX.finditer(response):
        depth = 1
        for brace in _BRACE.finditer(response, box.end(), box.end() + _LONGEST_STATEMENT):
            depth += {"{": 1, "}": -1}.get(brace[0], 0)
            if not depth:
                yield Statement(box.end(), response[box.end() : brace.start()], delimited=True)
                break


def _own_turn(response: str) -> str:
    """Leave out a question that a base model goes on to ask, once it has answered ours."""
    start = 0
    for question in _NEXT_QUESTION.finditer(response):
        part, start = response[start : question.start()], question.end()
        if any((*_fields(part), *_tags(part), *boxes(part), *_announcements(part))):
            return response[: question.start()]
    return response


def _tags(response: str) -> Iterator[Statement]:
    for found in _TAG.finditer(response):
        text = (found[2] or found[4] or "").strip()
        yield Statement(found.start(), _unwrapped(text), delimited=True)


def _fields(response: str) -> Iterator[Statement]:
    # A pattern reads these, because much of what models offer as JSON does not parse.
    for found in _FIELD.finditer(response):
        text = found[found.lastindex or 0][: 2 * _LONGEST_STATEMENT]
        if found[1] is not None:
            text = _unescaped(text)
        elif found[4] is not None and (end := _end_of_json(response, found.start(4))):
            text = re.sub(r"(?<!\s)\s*\n\s*", " ", response[found.start(4) : end])
        elif found[4] is not None:
            text = re.split(r""",\s*["']\w+["']\s*:""", text)[0].rstrip(", \r")
            text = text.removesuffix("}") if text.count("}") > text.count("{") else text
        yield Statement(found.start(), _unwrapped(text[:_LONGEST_STATEMENT]), delimited=True)


def _end_of_json(response: str, start: int) -> int | None:
    """Find the end of a list or an object, which may take several lines."""
    if response[start] in "[{":
        with suppress(ValueError, RecursionError):
            text = response[start : start + 4 * _LONGEST_STATEMENT]
            return start + json.JSONDecoder().raw_decode(text)[1]
    return None


def _unescaped(text: str) -> str:
    if re.search(r"(?<!\\)\\(?:boxed|frac|text|times)", text):  # LaTeX that looks like escapes.
        return text
    try:
        return str(json.loads(f'"{text}"', strict=False))
    except ValueError:
        return text


def _unwrapped(text: str) -> str:
    return next((box.text for box in boxes(text)), text)


def _announcements(response: str) -> Iterator[Statement]:
    for found in _HASHES.finditer(response):
        yield Statement(found.start(1), found[1], delimited=False)
    for found in list(_ANNOUNCED.finditer(response))[-_MOST_STATEMENTS:]:
        before = response[max(0, found.start() - 20) : found.start()].casefold()
        if any(word.strip("*").startswith(("check", "verif")) for word in before.split()[-2:]):
            continue  # "Let's check our answer:" opens a check, not an answer.
        if before.endswith(("this ", "wrong ", "incorrect ")):
            continue  # As in "I hope this answer is helpful".
        following = response[found.end() : found.end() + _LONGEST_STATEMENT]
        line = _OPENING.sub("", following, count=1).partition("\n")[0]
        is_heading = not following.partition("\n")[0].strip("*: \r")
        if line:
            yield Statement(found.end(), line, False, response[found.end() :] if is_heading else "")
