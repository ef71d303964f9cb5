"""Models whose calls go out together, as one job, and come back later.

Raters, a harness that takes a list of ids and a provider's batch service all work so. The step of
a `JobScorer` is deferred: the runner holds it until nothing else can move, and then offers all the
held steps as one `Job`. What comes back is journaled as the reply to each step, and the calls go
on from there. So graders, judges, repeats and suites work around such a model as around any other.

A job leaves and returns in one of two ways, and a scorer may offer both.

- By hand. ``stopwise ask`` calls `JobScorer.write`, and ``stopwise tell`` calls `JobScorer.read`.
  Each is a process of its own, so a scorer keeps no state: the `Job` holds what the run knows.
- By itself. The runner calls `JobScorer.collect`, and then `JobScorer.launch`.

A reply is final, and one with a `failure` is a failed call. A request that met a fault of the
service, or expired, is left out of the replies: it stays open, and is in the next job.
"""

import re
import shlex
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from stopwise.data.errors import StopwiseError
from stopwise.data.items import Items
from stopwise.data.outcome import UNKNOWN, Outcome
from stopwise.data.scale import Scale
from stopwise.scorers.base import Reply, Scorer, Step, Steps

TICKET = re.compile(r"sw-[0-9a-f]{12}(?:-\d+)?")
_START_OF_A_FILE = 1 << 16

GIVEN_UP = Outcome(failure="missing", message="no result came back, and the call was given up")

Usage = Literal["tokens", "cost"]
Replies = dict[str, Outcome]
"""Replies by ticket: a score, a response that is still to be graded, or a failure."""


@dataclass(frozen=True, slots=True)
class Request:
    """One call that waits for a job.

    Attributes
    ----------
    ticket
        Names this attempt at this draw of this run, alike in every process, and gives none of
        them away. It has the form of `TICKET`.
    item
        What to ask, with any instruction that a grader has added.
    scorer
        The model to ask. Those of one job differ where a suite's tasks have their own prompts.
    """

    ticket: str
    item: Any
    scorer: Any


@dataclass(frozen=True, slots=True)
class Answered:
    """A request whose reply is in the journal. `item` is as the journal describes it."""

    item: Mapping[str, Any]
    reply: Outcome


@dataclass(frozen=True, kw_only=True)
class Job:
    """The open requests of one model, or of several with one `JobScorer.shared_job`.

    Attributes
    ----------
    name
        The model's role, such as "against", or the name of the shared job.
    scorer
        The first of its models, whose methods serve the whole job.
    requests
        The open requests, in draw order. There may be none when a file is told again.
    answered
        The earlier requests by ticket, oldest first. A ticket in neither is not this job's.
    folder, items, scale
        The run's folder, all its items if it has a list of them, and the range of its scores.
    role
        What ``--for`` calls it, if the run has other jobs too.
    replayed
        The files and folders that the run's recorded models were read from.
    capped
        What it is launched under a cap on: tokens, cost or both.
    """

    name: str
    scorer: "JobScorer"
    requests: Sequence[Request]
    answered: Mapping[str, Answered]
    folder: Path
    items: Items | None
    scale: Scale
    role: str | None = None
    replayed: Sequence[Path] = ()
    capped: Sequence[Usage] = ()

    def reported(self, what: Usage) -> list[float]:
        """Return what each earlier request used, of those that said."""
        replies = (earlier.reply for earlier in self.answered.values())
        return [getattr(reply, what) for reply in replies if UNKNOWN[what] not in reply.metrics]

    def tell_command(self, paths: Sequence[Path]) -> str:
        """Spell out the command that tells these files to this job."""
        whose = [] if self.role is None else ["--for", self.role]
        return shlex.join(["stopwise", "tell", str(self.folder), *map(str, paths), *whose])


@dataclass(frozen=True, kw_only=True)
class Told:
    """What ``stopwise tell`` was given. Its help describes the options."""

    paths: Sequence[Path] = ()
    role: str | None = None
    give_up: bool = False
    only_asked: bool = False
    same_model: bool = False
    rerun: bool = False
    metrics: Sequence[str] = ()
    columns: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Returned:
    """The replies to open requests that some files hold, and lines that tell the user of them."""

    fresh: Replies
    notes: Sequence[str] = field(default_factory=tuple)


class JobScorer(Scorer):
    """A model whose calls go out as jobs. A new one defines `write`, `read` and the words below.

    It also sets `takes_rounds` if a run should have few jobs, and `gives_text` if its replies are
    responses. `concurrency` is that of its grader, and the size of a job in a run without rounds.

    Attributes
    ----------
    shared_job
        Models with the same name here go out in one job. By default each role has its own.
    file_name
        What ``ask`` writes without ``--out``. A number is put before the ending.
    what_goes_out
        Completes "To get ...: stopwise ask".
    """

    shared_job: str | None = None
    file_name: str
    what_goes_out: str

    @property
    def defers(self) -> bool:
        return True

    def steps(self, item: Any, stage: str = "model") -> Steps[Reply]:
        reply: Reply = yield Step(stage, self, (item,), is_deferred=True)
        return reply

    def __call__(self, item: Any) -> Reply:
        raise StopwiseError(
            f"{self.name} runs its calls in batches, not one at a time. Give it to a verb as the "
            "model under test."
        )

    def next_requests(self, job: Job) -> Sequence[Request]:
        """Choose the open requests that go out together next. The others wait for a later job."""
        return job.requests

    def expected(self, job: Job, what: Usage) -> float:
        """Forecast what the next requests will use, so that no job starts that passes a cap."""
        known = job.reported(what)
        return fmean(known) * len(self.next_requests(job)) if known else 0.0

    def name_in_result(self, job: Job) -> str | None:
        """Return a better name for the result than the scorer's own, as the replies may give."""
        return None

    def log_of_fruitless_launch(self, job: Job) -> Path | None:
        """Return the output of the last launch that was given open requests and left them open."""
        return None

    # By hand.

    @abstractmethod
    def write(self, job: Job, path: Path) -> Sequence[Path]:
        """Write the `next_requests` to `path`, which is new, and return the files written."""

    @abstractmethod
    def how_to_answer(self, job: Job, written: Sequence[Path]) -> str:
        """Say what to do with the files that were written, ending with the command to tell."""

    @abstractmethod
    def read(self, job: Job, told: Told) -> Returned:
        """Read the files or folders in `told.paths`. What the job has `answered` is harmless.

        Raise `InputError` to refuse them all, so that they can be mended and told again.
        """

    def recognises(self, job: Job, path: Path) -> bool:
        """Say whether a told path is for this job. It is asked only if the run has several."""
        tickets = {request.ticket for request in job.requests} | job.answered.keys()
        for file in filter(Path.is_file, [path, *path.rglob("*")]):
            with file.open(encoding="utf-8", errors="replace") as text:
                if not tickets.isdisjoint(TICKET.findall(text.read(_START_OF_A_FILE))):
                    return True
        return False

    # By itself.

    @property
    def launches(self) -> bool:
        """Whether it carries out its jobs itself, through `collect` and `launch`."""
        return False

    def collect(self, job: Job) -> Replies:
        """Return what earlier launches have left for the open requests. It pays for nothing."""
        return {}

    def launch(self, job: Job) -> Replies:
        """Carry out the `next_requests`, on the caller's thread, where a signal raises at once.

        The runner launches what is still open again. After a launch that returns nothing, those
        requests stay open for a resumed run.
        """
        return {}
