"""A run's deferred calls, gathered into jobs. See `stopwise.scorers.jobs` for the models' side."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from stopwise.data.errors import InputError, listed
from stopwise.data.fingerprint import fingerprint
from stopwise.data.outcome import Outcome
from stopwise.formats.journal import Record, outcome_from, read_journal
from stopwise.methods.summary import counted
from stopwise.running.open_call import OpenCall
from stopwise.running.session import Session
from stopwise.scorers.base import Scorer
from stopwise.scorers.credentials import public_name, without_keys
from stopwise.scorers.jobs import GIVEN_UP, Answered, Job, JobScorer, Replies, Request, Told
from stopwise.scorers.repeated import attempt_in


@dataclass
class Exchange:
    """What a command hands to a run's jobs, and what it learns of them.

    Attributes
    ----------
    is_asking, told
        Whether the command is ``ask``, which launches nothing; and what ``tell`` was given.
    notes
        What the user should hear about the files that were told.
    waiting, stop_reason
        The jobs that had open requests when the run stopped, and why it did.
    """

    is_asking: bool = False
    told: Told | None = None
    notes: list[str] = field(default_factory=list)
    waiting: list[Job] = field(default_factory=list)
    stop_reason: str | None = None


def job_scorers(
    scorers: Mapping[str, Scorer], folder: Path | None, exchange: Exchange
) -> dict[str, JobScorer]:
    """Find the first model of each role whose calls go out as jobs, and check the run for it."""
    found: dict[str, JobScorer] = {}
    for role, scorer in scorers.items():
        for part in scorer.all_parts():
            if isinstance(part, JobScorer):
                found.setdefault(role, part)
    if found and folder is None:
        raise InputError(
            f"The calls of {next(iter(found.values())).name} go out in batches, which need a run "
            "folder. Name one with run=."
        )
    if not found and (exchange.is_asking or exchange.told):
        raise InputError(
            f"{folder}: no model of this run is manual or a batch, so nothing is answered by "
            "hand. To resume it, use stopwise resume."
        )
    return found


class Jobs:
    """Holds the calls whose next step is deferred, and journals the replies that come back."""

    def __init__(
        self,
        session: Session[Any],
        scorers: Mapping[str, JobScorer],
        folder: Path | None,
        exchange: Exchange,
        replayed: Sequence[Path] = (),
    ) -> None:
        self._session, self._scorers, self._folder = session, scorers, folder
        self._exchange, self._unread = exchange, exchange.told
        self._replayed = replayed
        self._held: dict[int, OpenCall] = {}
        self._by_ticket: dict[str, OpenCall] = {}
        self._stalled: set[str] = set()

    def serves(self, role: str) -> bool:
        return role in self._scorers

    def hold(self, call: OpenCall) -> bool:
        """Keep a call for a job if its step is deferred, and say whether it was."""
        role = call.draw.role
        if is_held := call.step.is_deferred and self.serves(role) and call.awaited == role:
            self._held[call.draw.number] = call
        return is_held

    def read_told(self) -> Replies:
        """Read the files that were told, once: they must not answer the requests that follow."""
        told, self._unread = self._unread, None
        if told is None:
            return {}
        jobs = self._addressed(self._jobs(), told.role)
        replies: Replies = {}
        for job, paths in _shared_out(jobs, told.paths):
            returned = job.scorer.read(job, replace(told, paths=paths))
            replies |= returned.fresh
            self._exchange.notes += returned.notes
        if told.give_up:
            out = (request.ticket for job in jobs for request in job.scorer.next_requests(job))
            missing = [ticket for ticket in out if ticket not in replies]
            replies |= dict.fromkeys(missing, GIVEN_UP)
            self._exchange.notes.append(f"Given up, as failed calls: {len(missing):,}.")
        return replies

    def to_launch(self) -> list[Job]:
        """Return the jobs that their scorers carry out, but for those that brought nothing."""
        if not (self._held and any(scorer.launches for scorer in self._scorers.values())):
            return []
        jobs = (job for job in self._jobs() if job.requests and job.scorer.launches)
        return [job for job in jobs if job.name not in self._stalled]

    def launch(self, job: Job) -> Replies:
        replies = {} if self._exchange.is_asking else job.scorer.launch(job)
        if not replies:
            self._stalled.add(job.name)
        return replies

    def accept(self, replies: Replies) -> list[tuple[OpenCall, Outcome]]:
        """Check all the replies, put them on disk, and release their calls, in draw order."""
        answered = [(self._by_ticket[t], without_keys(reply)) for t, reply in replies.items()]
        answered.sort(key=lambda pair: pair[0].draw.number)
        for call, reply in answered:
            if reply.score is not None:
                self._session.procedure.checked(call.draw, reply)
        self._session.keep_replies([(c.draw, c.step.stage, reply) for c, reply in answered])
        for call, _ in answered:
            del self._held[call.draw.number]
        return answered

    def left_waiting(self) -> list[Job]:
        """Return the jobs with open requests as the run stops, and pass them to the command."""
        self._exchange.waiting = [job for job in self._jobs() if job.requests] if self._held else []
        return self._exchange.waiting

    def model_names(self, names: Mapping[str, str]) -> dict[str, str]:
        """Name each model as its replies do, unless `names` has one that the user chose."""
        better = dict(names)
        for job in self._jobs() if self._scorers else ():
            if names.get(job.name) == public_name(job.scorer.name):
                name = job.scorer.name_in_result(job) or job.scorer.name
                better[job.name] = public_name(name)
        return better

    def _name(self, role: str) -> str:
        return self._scorers[role].shared_job or role

    def _addressed(self, jobs: list[Job], role: str | None) -> list[Job]:
        if role is None:
            return jobs
        if role not in self._scorers:
            raise InputError(f"--for is {role!r}; give one of {listed(self._scorers, most=30)}.")
        return [job for job in jobs if job.name == self._name(role)]

    def _jobs(self) -> list[Job]:
        """Describe each job as it stands. The journal gives the tickets and the earlier replies."""
        assert self._folder is not None
        journal = read_journal(self._folder)
        header = journal.header
        run = fingerprint(*(header[k] for k in ("seed", "settings", "fingerprints", "scorers")))
        draws: dict[int, Record] = {}
        answered: defaultdict[str, dict[str, Answered]] = defaultdict(dict)
        for draw, stage, record in self._replies_in((e for _, e in journal.events()), draws):
            earlier = Answered(draw["item"], outcome_from(record))
            answered[self._name(draw["role"])][_ticket(run, draw, stage)] = earlier
        self._by_ticket = {
            _ticket(run, draws[number], call.step.stage): call
            for number, call in sorted(self._held.items())
        }
        requests: defaultdict[str, list[Request]] = defaultdict(list)
        for ticket, call in self._by_ticket.items():
            request = Request(ticket, call.step.arguments[0], call.step.worker)
            requests[self._name(call.draw.role)].append(request)
        leads: dict[str, str] = {}
        for role in self._scorers:
            leads.setdefault(self._name(role), role)
        return [
            Job(
                name=name,
                scorer=self._scorers[role],
                requests=requests[name],
                answered=answered[name],
                folder=self._folder,
                items=self._session.procedure.items,
                scale=self._session.procedure.scale,
                role=role if len(leads) > 1 else None,
                replayed=self._replayed,
            )
            for name, role in leads.items()
        ]

    def _replies_in(
        self, events: Iterable[Record], draws: dict[int, Record]
    ) -> Iterator[tuple[Record, str, Record]]:
        """Yield the draw, stage and record of each reply from a job, and fill in `draws`."""
        replied: set[int] = set()
        for event in events:
            kind, number = event["type"], event.get("number")
            if kind == "draw" and self.serves(event["role"]):
                draws[event["number"]] = event
            elif number not in draws:
                continue
            elif kind == "reply" and event["stage"].rpartition("/")[2] == "model":
                replied.add(number)
                yield draws[number], event["stage"], event
            elif kind == "outcome" and number not in replied:  # As older runs hold their ratings.
                yield draws[number], "model", event


def what_is_awaited(jobs: Sequence[Job]) -> str:
    """Say what a run has stopped for: a harness that brought nothing, or results that are due."""
    count = sum(len(job.requests) for job in jobs)
    still_open = f"{counted(count, 'call')} {'is' if count == 1 else 'are'} open"
    if logs := [str(log) for job in jobs if (log := job.scorer.log_of_fruitless_launch(job))]:
        where = " and ".join(logs)
        return f"The harness failed or brought no result, so {still_open}. See {where}."
    return f"Waiting for results: {still_open}."


def _ticket(run: str, draw: Record, stage: str) -> str:
    # The letters in front keep a spreadsheet from taking it for a number or a date.
    ticket = "sw-" + fingerprint(run, draw["number"], draw["role"], draw["item"])[:12]
    return f"{ticket}-{attempt}" if (attempt := attempt_in(stage)) else ticket


def _shared_out(jobs: Sequence[Job], paths: Sequence[Path]) -> list[tuple[Job, list[Path]]]:
    """Give each told path to its job."""
    shares: defaultdict[str, list[Path]] = defaultdict(list)
    for path in paths:
        own = jobs if len(jobs) == 1 else [j for j in jobs if j.scorer.recognises(j, path)]
        if len(own) != 1:
            names = listed([job.name for job in jobs], most=30)
            raise InputError(
                f"{path}: it does not show which one model of the run it is for. Tell each "
                f"model's files by themselves, and add --for with one of {names}."
            )
        shares[own[0].name].append(path)
    return [(job, shares[job.name]) for job in jobs if shares[job.name]]
