"""Telling a service's outage from the fault of one call.

A call that got no answer is held until a request that was sent *after* its fault is answered,
which shows the service to be up. If it was turned away, it is then asked again. Any other may have
been cut off for what the model was saying, so it stands as a failed call, unless it was in flight
during an outage. While the service stays down, the calls stay open for a resumed run.

An outage is a row of unanswered requests that is too long for chance, at the rate at which this
service has left requests unanswered before. Rows are counted in the order of sending. In the order
of arrival, slow calls would form one whenever they were cut off together.

A prompt that the server rejects, say as too long, fails at once if the service has answered any
other. Until then it is held, since a wrong option can make every prompt too long.
"""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice

from stopwise.data.items import Item, Items
from stopwise.data.outcome import TRANSPORT_FAULTS, Outcome
from stopwise.formats.retries import LONGEST_RETRY_AFTER
from stopwise.running.open_call import OpenCall
from stopwise.scorers.base import Scorer, Step
from stopwise.scorers.credentials import without_keys
from stopwise.scorers.faults import Fault, RefusalError

_CHANCE_OF_A_ROW = 1e-5
_PRIOR_FAULTS, _PRIOR_ANSWERS = 1, 14
"""With these, an outage is 7 requests in a row at first, and 4 after forty answers."""
_FAULTS_TO_PAUSE = 8
_FEWEST_PROBES, _MOST_PROBES = 8, 24
_DISORDER = 1.25
"""Requests arrive in nearly the order of sending, so a row that pauses may have a few gaps."""
_MOST_DOUBTS = 3


def as_fault(reply: object) -> Fault | None:
    """Return a reply as a `Fault`, if it is one."""
    if isinstance(reply, Fault):
        return reply
    if not isinstance(reply, Outcome) or reply.failure not in TRANSPORT_FAULTS:
        return None
    values = {name: getattr(reply, name) for name in Outcome.__dataclass_fields__}
    return Fault(**values, turned_away=reply.failure == "rate_limited")


@dataclass(frozen=True, eq=False)
class Held:
    """A call whose request, number `sent_as`, failed when `sent_by_then` had been sent."""

    call: OpenCall
    fault: Fault
    sent_as: int
    sent_by_then: int


@dataclass(frozen=True)
class Probe:
    """A request to learn if the service is up: `call` again, or a `test_step` on its account.

    A test step asks about something else, and its reply is used for no score.
    """

    call: OpenCall
    test_step: Step | None
    after_seconds: float


class Outages:
    """Finds a service's outages, from the fates of its requests in the order of sending.

    Attributes
    ----------
    settled
        The last answered request before which every fate is known.
    last_affected
        The last request that was sent before an outage had ended.
    """

    def __init__(self) -> None:
        self.settled = self.last_affected = 0
        self._early: dict[int, Held | None] = {}
        self._next = 1
        self._row: list[Held] = []
        self._faults, self._answers = _PRIOR_FAULTS, _PRIOR_ANSWERS

    def note(self, sent_as: int, unanswered: Held | None) -> None:
        self._early[sent_as] = unanswered

    def settle_next(self) -> bool:
        """Move on to the next answered request, unless one before it is still in flight."""
        while self._next in self._early:
            unanswered = self._early.pop(self._next)
            self._next += 1
            if unanswered is None:
                self._end_row()
                return True
            # A rate limit comes in bursts, and cuts off no other request.
            if unanswered.fault.failure != "rate_limited":
                self._row.append(unanswered)
        return False

    @property
    def shortest(self) -> int:
        """The length of the shortest row that is an outage, by the beta-binomial forecast."""
        length, chance = 0, 1.0
        while chance > _CHANCE_OF_A_ROW:
            chance *= (self._faults + length) / (self._faults + self._answers + length)
            length += 1
        return length

    @property
    def is_ongoing(self) -> bool:
        return bool(self._row) and len(self._row) >= self.shortest

    def _end_row(self) -> None:
        if self.is_ongoing:
            self.last_affected = max(self.last_affected, *(h.sent_by_then for h in self._row))
        else:
            self._faults += len(self._row)
        self._answers += 1
        self._row, self.settled = [], self._next - 1


class Service:
    """What is known of one stage of one role, such as the model's judge.

    `failed` and `answered` return the calls that they free, each with whether to ask it again.

    Attributes
    ----------
    held
        The calls that wait for the service to be shown up.
    is_down
        Whether faults have come in a row, so that no further call should begin.
    """

    def __init__(self) -> None:
        self.held: list[Held] = []
        self.is_down = self._cannot_be_tested = False
        self._sent = self._last_answered = self._failed_probes = 0
        self._recent: list[Held] = []
        self._outages = Outages()
        self._answered_step: Step | None = None
        self._first_failed: dict[int, int] = {}
        self._doubts: Counter[int] = Counter()

    def send(self) -> int:
        """Give the next request its number."""
        self._sent += 1
        return self._sent

    def failed(
        self, call: OpenCall, fault: Fault, sent_as: int, probe: Probe | None
    ) -> list[tuple[Held, bool]]:
        event = Held(call, fault, sent_as, self._sent)
        is_test = bool(probe and probe.test_step)
        if fault.blames_prompt and self._answered_step is not None:
            own = [] if is_test else [(event, False)]
            return own + self.answered(self._answered_step, sent_as, probe)
        self._outages.note(sent_as, None if fault.blames_prompt else event)
        self._recent.append(event)
        self._first_failed.setdefault(call.draw.number, sent_as)
        self._failed_probes += fault.requests if probe else 0
        if not is_test:
            self.held.append(event)
        self.is_down = self._has_row_of(_FAULTS_TO_PAUSE)
        return self._judge_cut_off()

    def answered(self, step: Step, sent_as: int, probe: Probe | None) -> list[tuple[Held, bool]]:
        self._outages.note(sent_as, None)
        self._answered_step, self._last_answered = step, max(self._last_answered, sent_as)
        if self._recent and self._recent[0].sent_by_then < sent_as:
            self._recent = [event for event in self._recent if event.sent_by_then >= sent_as]
            self.is_down, self._failed_probes = self._has_row_of(_FAULTS_TO_PAUSE), 0
        refused = [h for h in self.held if h.fault.turned_away and h.sent_by_then < sent_as]
        by_test = bool(probe and probe.test_step)
        freed = [self._free(held, again=True, in_doubt=by_test) for held in refused]
        rejected = [held for held in self.held if held.fault.blames_prompt]
        freed += [self._free(held, again=False, in_doubt=False) for held in rejected]
        return freed + self._judge_cut_off()

    def give_up(self) -> list[Held]:
        """Return the cut-off calls that a stopping run must not leave to be asked again."""
        lost = [held for held in self.held if not held.fault.turned_away]
        if self._cannot_be_tested and self._answered_step is None:
            # Nothing can show the service to be up, and a call that is too slow would stay so.
            # So would one that is rejected, which fails unless all of them are.
            kinds = ("timeout",) if self._rejects_all() else ("timeout", "rejected")
            lost = [held for held in lost if held.fault.failure in kinds]
        elif self.is_down or self._failed_probes or self._outages.is_ongoing:
            lost = []
        else:
            among_answers = range(self._outages.last_affected + 1, self._last_answered)
            lost = [held for held in lost if held.sent_as in among_answers]
        self.held = [held for held in self.held if held not in lost]
        self.is_down &= bool(self.held)
        return lost

    def probe(self, items: Items | None) -> Probe | None:
        """Choose a request for when nothing else can go on, or none if it is time to stop.

        Raises
        ------
        RefusalError
            The server has rejected every prompt.
        """
        if not self.held:
            return None
        probe = self._next_probe(items)
        if probe is None and self._rejects_all():
            raise RefusalError(
                f"The server of the {self.held[0].call.awaited} has rejected every prompt so far "
                f"({without_keys(self._recent[-1].fault).message}). These calls are not counted as "
                "failed. Correct the server, or an option such as --reply-tokens."
            )
        return probe

    def _rejects_all(self) -> bool:
        faults = [event.fault for event in self._recent]
        if self._answered_step is not None or any(f.failure != "rejected" for f in faults):
            return False
        return self.is_down or any(fault.blames_limit for fault in faults)

    def _next_probe(self, items: Items | None) -> Probe | None:
        held = min(self.held, key=lambda held: not held.fault.turned_away)
        most = _FEWEST_PROBES
        if not held.fault.turned_away:
            most = min(max(most, self._outages.shortest), _MOST_PROBES)
        latest = self._recent[-1].fault
        if self._failed_probes >= most or (wait := latest.retry_after or 0.0) > LONGEST_RETRY_AFTER:
            return None
        is_last = self._failed_probes + latest.requests >= most
        passed_over = self._last_answered > self._first_failed[held.call.draw.number]
        # Asking a refused call again is free, but only a test can show that it alone is refused.
        singled_out = passed_over and held.fault.failure == "server"
        if held.fault.turned_away and not (is_last and singled_out):
            self.held.remove(held)
            return Probe(held.call, None, wait)
        test_step = self._answered_step or _on_another_item(held, items, self._failed_probes)
        if test_step is None:
            self._cannot_be_tested = True
            return None
        if not held.fault.turned_away and isinstance(test_step.worker, Scorer):
            # Its own retries would hide an outage, so the waits between them are taken here.
            test_step = replace(test_step, worker=test_step.worker.without_retries())
            wait = max(wait, held.fault.patience * (2**self._failed_probes - 1) / 2**most)
        return Probe(held.call, test_step, wait)

    def _judge_cut_off(self) -> list[tuple[Held, bool]]:
        freed, outages = [], self._outages
        while outages.settle_next():
            for held in list(self.held):
                is_cut_off = not (held.fault.turned_away or held.fault.blames_prompt)
                if is_cut_off and held.sent_by_then < outages.settled:
                    in_outage = held.sent_as <= outages.last_affected
                    freed.append(self._free(held, again=in_outage, in_doubt=True))
        return freed

    def _free(self, held: Held, *, again: bool, in_doubt: bool) -> tuple[Held, bool]:
        self.held.remove(held)
        self._doubts[held.call.draw.number] += in_doubt
        return held, again and self._doubts[held.call.draw.number] < _MOST_DOUBTS

    def _has_row_of(self, length: int) -> bool:
        sent = sorted(event.sent_as for event in self._recent)
        spans = (last - first for first, last in zip(sent, sent[length - 1 :], strict=False))
        return any(span + 1 <= _DISORDER * length for span in spans)


def _on_another_item(held: Held, items: Items | None, tried: int) -> Step | None:
    """Make up a test step, for a service that has answered nothing yet."""
    call = held.call
    asked, *rest = call.step.arguments
    if rest or not isinstance(asked, Item):
        return None
    # In a suite, the step's worker may know only this task.
    peers = (item for item in items or () if item.task == asked.task)
    others = (item for item in peers if item.id != asked.id and asked is call.draw.item)
    # An answer to so short a prompt would not show that the server takes any real one.
    trivial = None if held.fault.failure == "rejected" else replace(asked, text="Reply with OK.")
    other = next(islice(others, tried, None), trivial)
    return None if other is None else replace(call.step, arguments=(other,))
