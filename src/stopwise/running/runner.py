"""The one loop that makes a procedure's calls. This is where a draw is paid for.

Each turn of `Runner._step` takes the draws that the procedure has chosen, sends as many as the
concurrency and the caps allow, and tells the outcomes that have arrived. An `OpenCall` leads a
draw through its scorer's steps, such as the model and then the judge, and `Flight.send` hands
each step to the executor. A deferred step waits in `Jobs` until nothing else can move. The runner
never chooses a draw and never looks at a score: both are the work of `stopwise.methods.procedure`.
"""

import heapq
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Generic

from stopwise.data.errors import InputError, StopwiseError
from stopwise.data.outcome import GRADING_COST, Outcome
from stopwise.methods.procedure import Draw, R_co
from stopwise.methods.result import FailedCall, StopReason, with_awaited
from stopwise.running import signals
from stopwise.running.flight import Flight, SentRequest
from stopwise.running.jobs import Jobs, what_is_awaited
from stopwise.running.open_call import OpenCall
from stopwise.running.outage import Probe, Service, as_fault
from stopwise.running.session import Session
from stopwise.running.verdicts import SharedVerdicts
from stopwise.scorers.base import Scorer
from stopwise.scorers.connection import DEFAULT_TIMEOUT
from stopwise.scorers.credentials import without_keys
from stopwise.scorers.jobs import Job, Replies, Usage
from stopwise.scorers.repeated import attempts_among

_MOST_UNKNOWN = 10
_GATHERING_SECONDS = 0.1


@dataclass(frozen=True, kw_only=True)
class Progress:
    """Where a run stands. `status` gives the answer so far in a few words."""

    calls: int
    budget: int | None
    failed: int
    tokens: int
    cost: float
    status: str


@dataclass(frozen=True, kw_only=True)
class Caps:
    """Calls in flight, in all and for each role, the caps on a run, and a function's time."""

    concurrency: int
    by_role: Mapping[str, int]
    max_tokens: int | None = None
    max_cost: float | None = None
    timeout: float | None = None


class _OpenBills:
    """The tokens, cost and attempts in the replies of the draws that have no outcome yet."""

    def __init__(self) -> None:
        self._by_draw: dict[int, tuple[int, float, int]] = {}
        self.tokens, self.cost, self.attempts = 0, 0.0, 0

    def __bool__(self) -> bool:
        return bool(self._by_draw)

    def note(self, draw: Draw, replies: Mapping[str, Outcome]) -> None:
        if not replies:
            return
        self.drop(draw)
        tokens = int(sum(reply.tokens for reply in replies.values()))
        cost, attempts = sum(reply.cost for reply in replies.values()), attempts_among(replies)
        self._by_draw[draw.number] = tokens, cost, attempts
        self.tokens += tokens
        self.cost += cost
        self.attempts += attempts

    def drop(self, draw: Draw) -> None:
        tokens, cost, attempts = self._by_draw.pop(draw.number, (0, 0.0, 0))
        self.tokens -= tokens
        self.cost = self.cost - cost if self._by_draw else 0.0  # No rounding error is left over.
        self.attempts -= attempts


class Runner(Generic[R_co]):
    """Keeps calls in flight until the procedure is done, a cap is met or nothing can go on."""

    def __init__(
        self,
        session: Session[R_co],
        scorers: Mapping[str, Scorer],
        jobs: Jobs,
        verdicts: SharedVerdicts,
        executor: Executor,
        limits: Caps,
        progress: Callable[[Progress], object] | None,
    ) -> None:
        self._session, self._procedure, self._jobs = session, session.procedure, jobs
        self._scorers, self._limits, self._progress = scorers, limits, progress
        self._flight = Flight(executor, limits.timeout)
        self._signals = signals.Signals(self._flight.stop, at_once=not session.is_journaled)
        self._queued: dict[str, deque[Draw]] = {role: deque() for role in scorers}
        self._begun: dict[tuple[str, str, bool], list[tuple[int, OpenCall]]] = defaultdict(list)
        """Heaps of the calls whose next step can be sent, by role, service and `_is_attempt`."""
        self._verdicts = verdicts
        self._waiting: dict[Hashable, list[OpenCall]] = defaultdict(list)
        """By turn, the calls that wait for an earlier draw, whose verdict they may take."""
        self._arrived: list[tuple[Draw, Outcome]] = []
        self._services: dict[tuple[str, str], Service] = defaultdict(Service)
        self._billed = _OpenBills()
        caps: dict[Usage, float | None] = {"tokens": limits.max_tokens, "cost": limits.max_cost}
        self._caps = {what: cap for what, cap in caps.items() if cap is not None}
        self._unknown_before = {
            what: usage.unknown for what, usage in self._procedure.tally.usage.items()
        }

    def run(self) -> R_co:
        with self._signals.handled(), self._flight.watched(self._signals, self._label):
            try:
                while self._signals.error is None and self._step():
                    pass
                if self._signals.error is not None:
                    raise self._signals.error
            except BaseException as error:
                # After an error nobody is waiting for the process to end, so slow calls may.
                patient = isinstance(error, Exception)
                self._save_calls_in_flight(DEFAULT_TIMEOUT if patient else signals.GRACE_SECONDS)
                raise
        return self._result()

    def _step(self) -> bool:
        """Send what can be sent and tell what has arrived. Return whether the run goes on."""
        for draw in self._session.ask():
            self._note_bill(draw)
            self._verdicts.open(draw)
            if self._jobs.serves(draw.role):
                self._route(self._open(draw))
            else:
                self._queued[draw.role].append(draw)
        self._wake()
        self._send_what_fits()
        while self._wake():
            self._send_what_fits()
        if not (self._flight.requests or self._arrived or self._move_what_waits()):
            return False
        if self._flight.requests and not self._arrived:
            for request in self._flight.arrivals():
                self._collect(request)
        self._gather_grades()
        self._tell_arrived()
        self._check_caps()
        return True

    def _open(self, draw: Draw) -> OpenCall:
        return OpenCall(draw, self._scorers[draw.role], self._session, self._verdicts)

    def _wake(self) -> bool:
        """Let the waiting calls look for their verdicts again, and say whether any did."""
        calls = [c for turn in self._verdicts.moved_turns() for c in self._waiting.pop(turn, ())]
        for call in sorted(calls, key=lambda call: call.draw.number):
            call.look_again()
            self._route(call)
        return bool(calls)

    def _move_what_waits(self) -> bool:
        """Try each thing that waits until nothing else can move. Return whether one did."""
        return self._score_batch() or self._probe() or self._fail_cut_off() or self._run_job()

    def _send_what_fits(self) -> None:
        busy = Counter(request.call.draw.role for request in self._flight.requests)

        def fits(role: str) -> bool:
            has_room = len(self._flight.requests) < self._limits.concurrency
            return has_room and busy[role] < self._limits.by_role[role] and not self._signals.error

        free = [
            (role, heap)
            for (role, awaited, is_attempt), heap in self._begun.items()
            if not (self._services[role, awaited].is_down or (is_attempt and self._cap_reached()))
        ]
        while heaps := [heap for role, heap in free if heap and fits(role)]:
            _, call = heapq.heappop(min(heaps, key=lambda heap: heap[0][0]))
            busy[call.draw.role] += 1
            self._send(call)
        if self._cap_reached() is not None:
            return
        down = {role for (role, _), service in self._services.items() if service.is_down}
        queues = [
            q for role, q in self._queued.items() if not (role in down or self._batches(role))
        ]
        while ready := [queue for queue in queues if queue and fits(queue[0].role)]:
            draw = min(ready, key=lambda queue: queue[0].number).popleft()
            call = self._open(draw)
            if call.outcome is None and not call.is_waiting:
                busy[draw.role] += 1
                self._send(call)
            else:
                self._route(call)

    def _send(self, call: OpenCall, probe: Probe | None = None) -> None:
        step = probe.test_step if probe and probe.test_step else call.step
        self._flight.send(SentRequest(call, step, self._service(call).send(), probe))

    def _probe(self) -> bool:
        """Ask a service that holds calls whether it is up, unless it is time to give up."""
        if self._cap_reached() is not None:
            return False
        for service in self._services.values():
            if probe := service.probe(self._procedure.items):
                next(self._flight.arrivals(probe.after_seconds), None)  # A signal ends the wait.
                if self._signals.error is None:
                    self._send(probe.call, probe)
                return True
        return False

    def _collect(self, request: SentRequest) -> None:
        call, reply, probe = request.call, request.reply(), request.probe
        service, fault = self._service(call), as_fault(reply)
        if isinstance(reply, StopwiseError) and self._signals.error is not None:
            return
        if fault is not None:
            call.charge(fault, "no answer")
        elif probe and probe.test_step:
            if isinstance(reply, StopwiseError):
                raise reply
            call.charge(reply, "probe")
        elif self._signals.error is None or not _is_bare_error(reply):
            self._advance(call, reply)
        self._note_bill(call.draw)
        if fault is None:
            freed = service.answered(request.step, request.sent_as, probe)
        else:
            freed = service.failed(call, replace(fault, tokens=0, cost=0.0), request.sent_as, probe)
        for held, again in freed:
            if again:
                self._route(held.call)
            else:
                self._advance(held.call, held.fault)

    def _fail_cut_off(self) -> bool:
        lost = [held for service in self._services.values() for held in service.give_up()]
        for held in lost:
            self._advance(held.call, held.fault)
        return bool(lost)

    def _advance(self, call: OpenCall, reply: object) -> None:
        call.take(reply)
        self._route(call)

    def _route(self, call: OpenCall) -> None:
        """Put a call where its next step is taken, or its outcome told."""
        if call.outcome is not None:
            self._arrived.append((call.draw, call.outcome))
        elif call.is_waiting:
            self._waiting[self._verdicts.turn_of(call.draw)].append(call)
        elif not self._jobs.hold(call):
            heap = self._begun[call.draw.role, call.awaited, _is_attempt(call)]
            heapq.heappush(heap, (call.draw.number, call))

    def _service(self, call: OpenCall) -> Service:
        return self._services[call.draw.role, call.awaited]

    def _label(self, draw: Draw) -> str:
        return self._procedure.label(draw.item)

    def _batches(self, role: str) -> bool:
        return self._scorers[role].takes_batches

    def _score_batch(self) -> bool:
        waiting = [queue for role, queue in self._queued.items() if queue and self._batches(role)]
        if not waiting or self._cap_reached() is not None:
            return False
        queue = min(waiting, key=lambda queue: queue[0].number)
        batch, scorer = list(queue), self._scorers[queue[0].role]
        queue.clear()
        with self._not_waited_for():
            for draw, reply in scorer.score_batch(batch):
                self._arrived.append((draw, without_keys(self._procedure.checked(draw, reply))))
                self._tell_arrived()
        return True

    @contextmanager
    def _not_waited_for(self) -> Iterator[None]:
        """Let a first signal raise at once, since a whole batch or job is not waited for."""
        patience, self._signals.at_once = self._signals.at_once, True
        try:
            if self._signals.error is not None:
                raise self._signals.error
            yield
        finally:
            self._signals.at_once = patience

    def _run_job(self) -> bool:
        """Take the replies that were told or were left by a launch, or else launch a job."""
        replies = self._jobs.read_told() or self._launched()
        for call, reply in self._jobs.accept(replies):
            call.take_kept(reply)
            self._note_bill(call.draw)
            self._route(call)
        return bool(replies)

    def _launched(self) -> Replies:
        if not (jobs := self._jobs.to_launch()):
            return {}
        with self._not_waited_for():
            for job in jobs:
                if replies := job.scorer.collect(job):
                    return replies
            # One side's results are of no use without the other's, so the caps must allow both.
            if self._cap_reached(jobs) is None:
                for job in jobs:
                    if replies := self._jobs.launch(replace(job, capped=tuple(self._caps))):
                        return replies
        return {}

    def _gather_grades(self) -> None:
        """Grade a job's replies for a moment, so that quick grades share one write to the disk."""
        deadline = time.monotonic() + _GATHERING_SECONDS
        while (
            any(heap and self._jobs.serves(role) for (role, _, _), heap in self._begun.items())
            and time.monotonic() < deadline
            # A grade that was paid for goes to the disk at once.
            and not (self._arrived and self._has_paid_grade(*self._arrived[-1]))
        ):
            self._send_what_fits()
            if not self._flight.requests:
                return
            for request in self._flight.arrivals(max(deadline - time.monotonic(), 0)):
                self._collect(request)

    def _has_paid_grade(self, draw: Draw, outcome: Outcome) -> bool:
        kept = self._session.replies(draw).values()
        return GRADING_COST in outcome.metrics or outcome.tokens > sum(r.tokens for r in kept)

    def _tell_arrived(self) -> None:
        arrived, self._arrived = self._arrived, []
        if arrived:
            self._session.tell(arrived)
        elif not self._billed.attempts:
            return
        for draw, _ in arrived:
            self._billed.drop(draw)
        if self._progress is not None:
            now = self._procedure
            self._progress(
                Progress(
                    calls=now.calls + self._billed.attempts,
                    budget=now.budget,
                    failed=now.failed,
                    tokens=int(self._spent("tokens")),
                    cost=self._spent("cost"),
                    status=now.status(),
                )
            )

    def _note_bill(self, draw: Draw) -> None:
        self._billed.note(draw, self._session.replies(draw))

    def _spent(self, what: Usage) -> float:
        return float(self._procedure.tally.usage[what].total + getattr(self._billed, what))

    def _cap_reached(self, jobs: Sequence[Job] = ()) -> StopReason | None:
        """Name a cap that is met, or that the next requests of `jobs` are expected to pass."""
        for what, cap in self._caps.items():
            used = self._spent(what) + self._procedure.tally.usage[what].allowance()
            if used >= cap or used + sum(job.scorer.expected(job, what) for job in jobs) > cap:
                return what
        return None

    def _check_caps(self) -> None:
        """Stop if a cap cannot be kept, since no call reports what it used."""
        for what in self._caps:
            usage = self._procedure.tally.usage[what]
            unknown = usage.unknown - self._unknown_before[what]
            if not usage.allowance() and unknown >= _MOST_UNKNOWN:
                raise StopwiseError(
                    f"The cap on {what} cannot be kept: {usage.unknown:,} calls left their "
                    f"{what} unknown. Have the model report it and resume the run, or repeat the "
                    f"first command without --max-{what} and with this run's folder as --run."
                )

    def _save_calls_in_flight(self, patience: float) -> None:
        """Write each paid reply as it arrives, until none is left or a signal ends the wait."""
        self._flight.stop()
        deadline = time.monotonic() + (patience if self._session.is_journaled else 0)
        # A journal that cannot be written ends the wait too. The error on its way up says more.
        with suppress(StopwiseError, KeyboardInterrupt, signals.Terminated):
            self._fail_cut_off()  # First, since a signal may itself break the calls in flight.
            self._save(0)
            while self._flight.requests:
                if (left := min(deadline, self._signals.deadline) - time.monotonic()) <= 0:
                    break
                self._save(left)
        with suppress(StopwiseError):
            self._save(0)
        self._flight.cancel()

    def _save(self, patience: float) -> None:
        for request in self._flight.arrivals(patience):
            assert request.future is not None
            if not request.future.cancelled() and request.future.exception() is None:
                with suppress(InputError):
                    self._collect(request)
        arrived, self._arrived = self._arrived, []
        self._session.keep(arrived)

    def _result(self) -> R_co:
        result = self._procedure.result()
        tokens, cost = int(self._spent("tokens")), self._spent("cost")
        held = [held for service in self._services.values() for held in service.held]
        jobs = self._jobs.left_waiting()
        if result.stop_reason == "running":
            reason = self._cap_reached(jobs) or ("failures" if held else "waiting")
            result = replace(result, stop_reason=reason)
        if jobs:
            result = with_awaited(result, what_is_awaited(jobs))
        if self._billed:
            calls = result.calls + self._billed.attempts
            result = replace(result, calls=calls, tokens=tokens, cost=round(cost, 9))
        # Many harnesses log no usage at all. Then the result has no total that could be too low.
        has_jobs = any(map(self._jobs.serves, self._scorers))
        partial = (
            usage for usage in self._procedure.tally.usage.values() if usage.total or not has_jobs
        )
        unknown = (usage.warning() for usage in partial if usage.unknown)
        result = replace(result, warnings=(*result.warnings, *unknown))
        if not held:
            return result
        unanswered = tuple(
            FailedCall(
                role=each.call.draw.role,
                item=self._label(each.call.draw),
                kind=str(each.fault.failure),
                message=without_keys(each.fault).message,
            )
            for each in sorted(held, key=lambda each: each.call.draw.number)
        )
        said = without_keys(held[-1].fault)
        note = (
            f"Calls to the {held[-1].call.awaited} get no answer "
            f"({said.message or said.failure}). The last {len(unanswered)} stay open, for a "
            "resumed run to ask."
        )
        return replace(
            result,
            failed=result.failed + len(unanswered),
            failed_calls=result.failed_calls + unanswered,
            warnings=(*result.warnings, note),
        )


def _is_attempt(call: OpenCall) -> bool:
    """Say whether the step that is due asks the model once more, which a cap forbids."""
    return bool(attempts_among([call.step.stage]))


def _is_bare_error(reply: object) -> bool:
    """Say whether a reply may be no more than a signal's effect on a function's own children."""
    return isinstance(reply, Outcome) and reply.failure == "error" and not reply.tokens
