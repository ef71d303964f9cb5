"""Any harness as a model: a list of ids goes out, and its logs come back."""

import copy
import os
import re
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from stopwise.data.errors import InputError, check_between, listed, warn
from stopwise.data.fingerprint import fingerprint
from stopwise.data.items import Item, item_label
from stopwise.formats.logs import harbor
from stopwise.formats.model_names import qualified
from stopwise.formats.options import Options
from stopwise.formats.trials import Trial, read_trials
from stopwise.scorers.batch_logs import Ids, Matching, Taken, origins_of, reading_of
from stopwise.scorers.batch_results import record_order
from stopwise.scorers.command import split_words
from stopwise.scorers.credentials import redacted
from stopwise.scorers.jobs import Job, JobScorer, Replies, Request, Returned, Told
from stopwise.scorers.launch import Launch, notices, write_ids
from stopwise.scorers.left_out import LEFT_OUT, fate_of
from stopwise.scorers.quotes import Quote

_PLACEHOLDER = re.compile(r"\{(ids|out)\}")
_MOST_LAUNCHES_IN_VAIN = 2
_TO_LEARN_THE_COST = 10
"""Under a cap, a first launch has so few ids, since nothing else tells what a trial costs."""


class Batch(JobScorer):
    """Runs a harness once for each round, on a list of ids, and reads the logs that it leaves.

    The run needs a folder (``run=``). Each launch is kept in its ``launches``, with the program's
    output. The program must not return before its results are there. Have it write a row for every
    trial that it began, since asking again for one that crashed would flatter the model.

    Parameters
    ----------
    command
        The program and its arguments: a list, or text that is split as a shell would split it.
        No shell runs it. ``{ids}`` stands for a file with an id on each line, and ``{out}`` for an
        empty folder, in which to leave logs or a table that `stopwise.read_results` can read.
        Without a command, ``stopwise ask`` and ``stopwise tell`` do this by hand.
    metric, columns
        How to read the results, as in `stopwise.read_results`.
    timeout
        Seconds after which a launch is stopped. By default there is no limit. A program that is
        stopped gets SIGINT with its children, and is killed 7 seconds later.
    name
        The model's name. By default a result has the one in the logs, or else the program's, with a
        digest of any further arguments. As history, the run then goes by its whole command.

    Notes
    -----
    What is taken from the logs:

    - A trial that errored is a failed call, and is not asked again. But if eight or more errored
      and none of their list has a score, they are asked again, as is one that Harbor says the key
      or the service broke.
    - A trial that was read before changes nothing, so logs can be given twice, or as they grow.
    - A table's ``cost`` and ``tokens`` are counted, as is the usage in the logs of Harbor, Inspect
      and tau2-bench.
    - Trajectories, and other files without scores for the items, are passed over.

    These are refused, with nothing taken or lost, and the message names the command that goes on:

    - An id that was not asked, another result for one that has one, or several tries at one.
      ``stopwise tell --only-asked`` passes over them, and takes the first try.
    - Another model, setting or metric than in earlier logs. ``--same-model`` takes them.
    - The log that the run replays, or a log of other items only.
    """

    # A preset for one harness is a subclass. It gives its fixed words as `command`, overrides
    # `arguments` to add the ids and the folder, and may set `environment` and extend `check_items`.

    concurrency = 50
    takes_rounds = asks_ids_once = True
    file_name = "ids.txt"
    what_goes_out = "the ids to run"
    environment: Mapping[str, str] = {}
    """Variables that the program gets besides this process's own."""

    def __init__(
        self,
        command: str | Sequence[str | os.PathLike[str]] = (),
        *,
        metric: str | Sequence[str] | None = None,
        columns: Mapping[str, str] | None = None,
        timeout: float | None = None,
        name: str | None = None,
    ) -> None:
        words = split_words(command) if isinstance(command, str) else command
        self.command = [os.fspath(word) for word in words]
        self._reading = Options.of(metric=metric, columns=columns)
        self._timeout = None if timeout is None else check_between("timeout", timeout, 0)
        self._default_name = redacted(" ".join(self.command)) or "batch"
        self.name = name or self._default_name
        self.fingerprint = fingerprint("batch", self.command)

    def arguments(self, ids: Sequence[str], file: Path, out: Path) -> list[str]:
        """Return what is started for some `ids`, which are also in `file`, and a folder."""
        paths = {"ids": str(file), "out": str(out)}
        return [_PLACEHOLDER.sub(lambda found: paths[found[1]], word) for word in self.command]

    def reading_metric(self, names: Sequence[str]) -> "Batch":
        if self._reading.metrics:
            return self
        twin = copy.copy(self)
        twin._reading = replace(self._reading, metrics=tuple(names))
        return twin

    # Before the first call.

    def check_items(self, items: Sequence[Any]) -> None:
        if self.launches:
            self._check_command()
        for item in items:
            label = item_label(item.task, item.id)
            if not label.isprintable() or item.id != item.id.strip():
                raise InputError(
                    f"The id {label!r} cannot stand on a line of a list of ids. Give the items "
                    "ids without line breaks, tabs or spaces at their ends."
                )
        counts = Counter(item_label(item.task, item.id) for item in items)
        if shared := [label for label, count in counts.items() if count > 1]:
            raise InputError(
                f"A harness is given only ids, and several items have the id {shared[0]!r}. "
                "Give each variant an id of its own."
            )

    def _check_command(self) -> None:
        if shutil.which(self.command[0]) is None:
            raise InputError(
                f"{self.command[0]!r} is not a program that can be run. Give its path, as in "
                "./run.sh, and make it executable; or name its interpreter first."
            )
        started = self.arguments(["a"], Path("a"), Path("a"))
        has_ids = started != self.arguments(["b"], Path("b"), Path("a"))
        if not (has_ids and started != self.arguments(["a"], Path("a"), Path("b"))):
            raise InputError(
                "The command needs {ids} for the file of ids and {out} for the folder of results, "
                "as in 'batch:./run.sh {ids} {out}'. To run the ids by hand, give only batch."
            )

    def quotes(self, items: Sequence[Any]) -> list[Quote]:
        return []

    def request(self, item: Item) -> dict[str, Any]:
        """Return the item's ``id``, and the ``command`` of a launch for it alone."""
        started = self.arguments([item.id], Path("{ids}"), Path("{out}"))
        return {"id": item.id} | ({"command": list(map(redacted, started))} if started else {})

    # Either way.

    def next_requests(self, job: Job) -> list[Request]:
        """Choose each item's first request, since no id may stand twice in one list."""
        firsts: dict[tuple[str, str], Request] = {}
        for request in job.requests:
            firsts.setdefault((request.item.task, request.item.id), request)
        return list(firsts.values())

    def name_in_result(self, job: Job) -> str | None:
        if self.name != self._default_name:
            return None
        logged = next((origin.model for origin in origins_of(job) if origin.model), None)
        return logged or _short_name(self.command)

    def log_of_fruitless_launch(self, job: Job) -> Path | None:
        tickets = {request.ticket for request in job.requests}
        for launch in reversed(Launch.all_in(job.folder)):
            if not tickets.isdisjoint(launch.record()["tickets"].values()):
                return launch.log
        return None

    def _next_tickets(self, job: Job) -> dict[str, str]:
        ids = _ids_of(job)
        return {ids.of(r.item.task, r.item.id): r.ticket for r in self.next_requests(job)}

    def _options(self, job: Job, told: Told) -> Options:
        """Read as ``tell`` says or said before, or else as the run's options do."""
        return replace(self._reading, **reading_of(job, told))

    def _take(
        self, job: Job, trials: Sequence[Trial], asked: Mapping[str, str], told: Told
    ) -> Taken:
        def place_of(file: Path) -> object:
            launch = Launch.holding(file, job.folder)
            return launch.folder.name if launch else told.rerun and file.stat().st_mtime_ns

        def is_cut_off(trial: Trial) -> bool:
            launch = Launch.holding(trial.file, job.folder)
            return launch is not None and launch.was_cut_off(trial.file)

        # A trial that errored because its launch was stopped says nothing about its item.
        trials = [trial for trial in trials if trial.score is not None or not is_cut_off(trial)]
        tell = job.tell_command(told.paths)
        matching = Matching(job, _ids_of(job), asked, told, place_of=place_of, tell=tell)
        return matching.take(trials)

    # By hand.

    def write(self, job: Job, path: Path) -> list[Path]:
        tickets = self._next_tickets(job)
        write_ids(list(tickets), path)
        record_order(job.folder, list(tickets.values()))
        return [path]

    def how_to_answer(self, job: Job, written: Sequence[Path]) -> str:
        count, tell = len(self.next_requests(job)), job.tell_command([Path("LOGS")])
        return f"Ids to run, once each: {count:,}. Then give the logs or their folder: {tell}"

    def recognises(self, job: Job, path: Path) -> bool:
        """Know a file by its launch, or by the model that the job's earlier logs named."""
        if launch := Launch.holding(path, job.folder):
            tickets = {request.ticket for request in job.requests} | job.answered.keys()
            return not tickets.isdisjoint(launch.record()["tickets"].values())
        names = {origin.model for origin in origins_of(job)} - {None} or {self.name, job.name}
        try:
            trials, _ = read_trials([path], self._options(job, Told()), _ids_of(job).spellings)
        except InputError:
            return False
        return any(trial.origin.model in names for trial in trials)

    def read(self, job: Job, told: Told) -> Returned:
        trials, sources = read_trials(told.paths, self._options(job, told), _ids_of(job).spellings)
        if not trials:
            raise sources.nothing("results")
        _refuse_replayed(trials, job)
        asked = self._next_tickets(job)
        # With --only-asked a launch's strays are passed over, so that its run can go on.
        if not (told.only_asked or any(map(_ids_of(job).of_trial, trials))):
            example = f", which are like {next(iter(asked))!r}" if asked else ""
            raise InputError(
                f"{trials[0].file}: its ids, such as {trials[0].item!r}, are none of the run's"
                f"{example}. Nothing was taken. Give stopwise tell the logs of the asked ids."
            )
        taken = self._take(job, trials, asked, told)
        for launch in filter(None, (Launch.holding(path, job.folder) for path in told.paths)):
            # The launch is read again for as long as one of its ids is open.
            launch.note(only_asked=told.only_asked, same_model=told.same_model)
        missing = [name for name, ticket in asked.items() if ticket not in taken.fresh]
        counts = f"Results: {len(taken.fresh):,} new, {taken.repeated:,} told before"
        passed_over = f", {taken.passed_over:,} passed over" if taken.passed_over else ""
        notes = [f"{counts}{passed_over}.", *_doubts(taken)]
        if taken.fresh and missing and not told.give_up:
            notes.append(
                f"Still without a result: {listed(missing)}. The next list has them. If they "
                "crashed or ran too long, a second try would flatter the model, so count them as "
                f"failed calls: {job.tell_command([])} --give-up"
            )
        return Returned(taken.fresh, notes)

    # By itself.

    @property
    def launches(self) -> bool:
        return bool(self.command)

    def collect(self, job: Job) -> Replies:
        tickets = {request.ticket for request in job.requests}
        for launch in Launch.all_in(job.folder):
            if not tickets.isdisjoint(launch.record()["tickets"].values()):
                launch.wait()
                if fresh := self._left_by(launch, job)[0].fresh:
                    return fresh
        return {}

    def launch(self, job: Job) -> Replies:
        tickets = self._next_tickets(job)
        if _stops_for_a_doubt(job, tickets):
            return {}
        if not all(map(job.reported, job.capped)):
            tickets = dict(list(tickets.items())[:_TO_LEARN_THE_COST])
        for _ in range(_MOST_LAUNCHES_IN_VAIN):
            launch = Launch.new(job.folder, job.name, tickets)
            count = "1 id" if len(tickets) == 1 else f"{len(tickets):,} ids"
            notices.warning(f"Launching {count}. The output goes to {launch.log}.")
            started = self.arguments(list(tickets), launch.ids.absolute(), launch.out.absolute())
            trouble = launch.run(started, self.environment, self._timeout)
            taken, skipped = self._left_by(launch, job)
            if taken.fresh:
                if missing := len(tickets) - len(taken.fresh):
                    ending = f"The program {trouble or 'ended'}"
                    notices.warning(f"{ending} without a result for {missing:,} of its ids.")
                return taken.fresh
            # One that ends well, and leaves nothing to take, would be paid to do the same again.
            if trouble is None or taken.outage or launch.record().get("left_out") == "in doubt":
                break
        launch.note(was_reported=True)
        said = launch.last_words()
        lines = [
            f"The program {trouble or 'ended'}, and {launch.out} has no score for "
            f"{listed(tickets)}. They are not counted yet.{skipped}",
            *_doubts(taken),
            *([f"The end of {launch.log}:\n{said}"] if said else []),
        ]
        warn("\n".join(lines))
        return {}

    def _left_by(self, launch: Launch, job: Job) -> tuple[Taken, str]:
        """Read a launch's results for its open tickets. Also list the files that were skipped."""
        if not launch.out.is_dir():
            return Taken(), ""
        launch.set_aside_torn_lines()
        record, ids = launch.record(), _ids_of(job)
        told = Told(
            paths=[launch.out],
            only_asked=record.get("only_asked", False),
            same_model=record.get("same_model", False),
        )
        tickets = {request.ticket for request in job.requests}
        asked = {name: ticket for name, ticket in record["tickets"].items() if ticket in tickets}
        closed = record["tickets"].keys() - asked.keys()
        try:
            trials, sources = read_trials(told.paths, self._options(job, told), ids.spellings)
        except InputError as error:
            tell = job.tell_command(told.paths)
            raise InputError(f"{error} The results are kept. Add that option to: {tell}") from error
        trials = [trial for trial in trials if ids.of_trial(trial) not in closed]
        taken = self._take(job, trials, asked, told)
        missing = [name for name, ticket in asked.items() if ticket not in taken.fresh]
        if "left_out" not in record:  # It is judged once, before later launches fill its gaps.
            logs_crashes = any(trial.origin.format == harbor.NAME for trial in trials)
            launch.note(left_out=fate_of(launch, missing, logs_crashes=logs_crashes))
        fate = launch.record()["left_out"]
        if fate == "all failed":
            for ticket, reply in taken.fresh.items():
                taken.fresh[ticket] = replace(LEFT_OUT, tokens=reply.tokens, cost=reply.cost)
        if fate in ("failed", "all failed") and not taken.outage:
            taken.fresh |= {asked[name]: LEFT_OUT for name in missing}
        return taken, "" if trials else sources.reasons()


def _stops_for_a_doubt(job: Job, tickets: Mapping[str, str]) -> bool:
    """Stop once before ids go out again that may have been left out for how their trials went."""
    for launch in Launch.all_in(job.folder):
        record = launch.record()
        if record.get("left_out") != "in doubt" or record.get("was_reported"):
            continue
        if ids := [name for name, own in record["tickets"].items() if tickets.get(name) == own]:
            launch.note(was_reported=True)
            warn(
                f"{launch.out} has no result for {listed(ids)}. If the agent crashed or ran too "
                "long on them, a second try would flatter it, so count them as failed calls. "
                f"Launch them again only if {launch.log} shows another cause."
            )
            return True
    return False


def _short_name(command: Sequence[str]) -> str:
    """Name a command by its program. A digest stands for the rest, which may choose the model."""
    words = [word for word in command if not _PLACEHOLDER.fullmatch(word)]
    leading = takewhile(lambda word: not word.startswith("-"), words[:2])
    program = [Path(word).name for word in leading]
    if program == [word.removeprefix("./") for word in words]:
        return " ".join(program)
    return qualified(" ".join(program), {"command": fingerprint(command)[:8]})


def _ids_of(job: Job) -> Ids:
    return Ids(job.items or ())


def _refuse_replayed(trials: Sequence[Trial], job: Job) -> None:
    """Its log has every asked id, and would set the recorded model against itself."""
    for file in dict.fromkeys(trial.file for trial in trials):
        if any(map(file.resolve().is_relative_to, job.replayed)):
            raise InputError(
                f"{file}: the run replays this log, so it cannot be of the model under test too. "
                "Nothing was taken. Tell only the logs that your harness left for the asked ids."
            )


def _doubts(taken: Taken) -> list[str]:
    doubts = []
    if taken.outage:
        doubts.append(
            f"All {taken.outage:,} trials errored, as when a key, a service or Docker is at fault. "
            "They are not counted as failed calls: fix the cause, and run them again."
        )
    if taken.ambiguous:
        doubts.append(
            f"Sampled a second time, and still without a result: {listed(taken.ambiguous)}. An "
            "earlier log cannot answer them, so give one that holds only the new trials. If a new "
            "run has left the very same file, tell it with --rerun."
        )
    return doubts
