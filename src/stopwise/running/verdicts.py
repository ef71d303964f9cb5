"""Which verdicts a call may take from the other models of a comparison, and so not pay for.

Taking one leaves a model's scores distributed as they would be had it been judged alone, provided
that it uses no verdict twice and that no verdict's value decides whether it is taken. So live
models share only at the same attempt in the same turn: the n-th time that each draws an item. A
recording's verdicts on a response are used in their order, once each. The argument is in
docs/methods/certify.md, under "Judging once".

The earliest draw with a response pays for its verdict, and later ones wait for it. So the journal
and the result do not depend on which call finishes first.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum

from stopwise.data.verdicts import Verdict, verdicts_in
from stopwise.formats.journal import Journal, Record, outcome_from
from stopwise.methods.procedure import Draw
from stopwise.scorers.judge import Judge

ItemKey = tuple[str, str, str | None]


class Answer(Enum):
    """What to do about a verdict that is not to be had."""

    ASK = "ask the judge"
    WAIT = "wait for an earlier draw"


@dataclass(frozen=True)
class Sharing:
    """What a comparison's models can share.

    Attributes
    ----------
    judges
        Each live role's judge, by task.
    recorded
        The recordings' verdicts on each request, in their order.
    shares_failures
        Whether a request that failed fails for all who would make it. If not, the next asks again.
    """

    judges: Mapping[str, Mapping[str, Judge]]
    recorded: Mapping[str, Sequence[Verdict]]
    shares_failures: bool


@dataclass
class _Judging:
    """How far one draw has got with its judge. Attempts count from 1, or are 0 without repeats."""

    role: str
    task: str
    turn: tuple[ItemKey, int]
    requests: dict[int, str] = field(default_factory=dict)
    verdicts: dict[int, Verdict] = field(default_factory=dict)
    has_ended: bool = False

    def may_yet_ask(self, request: str, attempt: int) -> bool:
        if self.has_ended or attempt in self.verdicts:
            return False
        if attempt in self.requests:
            return self.requests[attempt] == request
        return max(self.requests, default=-1) < attempt


class SharedVerdicts:
    """Follows the draws of a run, and of the `journal` that it resumes, and their verdicts."""

    def __init__(self, sharing: Sharing | None, journal: Journal | None) -> None:
        self._sharing = sharing or Sharing({}, {}, shares_failures=True)
        self._times_drawn: Counter[tuple[str, ItemKey]] = Counter()
        self._turns: defaultdict[tuple[ItemKey, int], list[_Judging]] = defaultdict(list)
        self._open: dict[int, _Judging] = {}
        self._moved: set[tuple[ItemKey, int]] = set()
        if journal is not None and self._sharing.judges:
            self._catch_up(journal)

    def open(self, draw: Draw) -> None:
        """Note a draw. Draws come in their order."""
        if draw.role in self._sharing.judges and draw.number not in self._open:
            item = draw.item
            self._add(draw.number, draw.role, (item.task, item.id, item.variant))

    def look_up(self, draw: Draw, request: str, attempt: int | None) -> Verdict | Answer:
        if (own := self._open.get(draw.number)) is None:
            return Answer.ASK
        at = attempt or 0
        if at not in own.requests:
            own.requests[at] = request
            self._moved.add(own.turn)
        recorded = self._sharing.recorded.get(request, ()) if own.turn[1] == 0 else ()
        if (used := list(own.requests.values()).count(request) - 1) < len(recorded):
            return replace(recorded[used], attempt=attempt)
        for other in self._turns[own.turn]:
            if other is own:
                break
            if not self._have_one_judge(own, other):
                continue
            if other.may_yet_ask(request, at):
                return Answer.WAIT
            if (verdict := other.verdicts.get(at)) and self._is_to_be_shared(verdict, request):
                return replace(verdict, taken_from=other.role)
        return Answer.ASK

    def keep(self, draw: Draw, verdict: Verdict) -> None:
        if own := self._open.get(draw.number):
            own.verdicts[verdict.attempt or 0] = verdict
            self._moved.add(own.turn)

    def end(self, draw: Draw) -> None:
        self._end(draw.number)

    def turn_of(self, draw: Draw) -> tuple[ItemKey, int]:
        return self._open[draw.number].turn

    def moved_turns(self) -> list[tuple[ItemKey, int]]:
        """Return the turns in which a waiting draw may go on, since this was last asked."""
        moved, self._moved = self._moved, set()
        return list(moved)

    def _have_one_judge(self, first: _Judging, second: _Judging) -> bool:
        ours, theirs = (self._sharing.judges[one.role].get(one.task) for one in (first, second))
        return ours is not None and theirs is not None and ours.is_same_as(theirs)

    def _is_to_be_shared(self, verdict: Verdict, request: str) -> bool:
        # One that was taken is found at its source. A recording's may be used already.
        if verdict.request != request or verdict.taken_from is not None:
            return False
        return verdict.failure is None or self._sharing.shares_failures

    def _add(self, number: int, role: str, item: ItemKey) -> None:
        turn = item, self._times_drawn[role, item]
        self._times_drawn[role, item] += 1
        self._open[number] = _Judging(role, item[0], turn)
        self._turns[turn].append(self._open[number])

    def _end(self, number: int) -> None:
        if (own := self._open.pop(number, None)) is None:
            return
        own.has_ended = True
        self._moved.add(own.turn)
        if sum(one.has_ended for one in self._turns[own.turn]) == len(self._sharing.judges):
            del self._turns[own.turn]

    def _catch_up(self, journal: Journal) -> None:
        draws: dict[int, Record] = {}
        ended: dict[int, list[Verdict]] = {}
        for _, record in journal.events():
            if record["type"] == "draw" and record["role"] in self._sharing.judges:
                draws[record["number"]] = record
            elif record["type"] == "outcome" and record["number"] in draws:
                ended[record["number"]] = verdicts_in(outcome_from(record))
        # Later draws are handed out again, and the last may have been cut short and made anew.
        last = max(ended, default=-1)
        for number in sorted(number for number in draws if number <= last):
            role, item = draws[number]["role"], draws[number]["item"]
            self._add(number, role, (item["task"], item["id"], item.get("variant")))
            if number in ended:
                self._open[number].verdicts = {v.attempt or 0: v for v in ended[number]}
                self._end(number)
