"""What a batch's results mean to a run: which are replies, and which requests stay open.

A line is read as the same response is read over the network, and `stopwise.running.outage` has the
rule for those that bring no answer. A request that was turned away stays open. One that was cut off
is a failed call, since asking until it gets through would select the quick answers, unless it is
one of an outage's row. No test request can be sent here, so the batch's other requests stand in:
if all of them are rejected, their form is to blame.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from itertools import groupby
from pathlib import Path

from stopwise.data.errors import InputError
from stopwise.data.outcome import Outcome
from stopwise.formats.batch_files import BatchResult, read_results
from stopwise.scorers.connection import Response
from stopwise.scorers.credentials import redacted, without_keys
from stopwise.scorers.endpoint import Endpoint
from stopwise.scorers.faults import (
    CallError,
    Fault,
    RefusalError,
    Setting,
    SettingError,
    server_words,
)
from stopwise.scorers.jobs import Job, Replies

# One line of results.

_NEVER_RUN = re.compile(r"expired|cancel|batch_failed|(rate|token)_limit")
_REMEDIES: dict[Setting, str] = {
    "key": "Correct the key that the batch is sent with.",
    "credit": "Add credit, or raise the account's limit.",
    "model": "Send them to a server of this model, or correct the name.",
    "option": "Correct that option.",
}


def _outcome(result: BatchResult, model: Endpoint, messages: list[object]) -> Outcome:
    def fetch(read: Callable[[object], Outcome]) -> Outcome:
        content = json.dumps(result.body)
        if result.status is None:
            said = redacted(server_words(content))[:300]
            if _NEVER_RUN.search(content.lower()):
                raise CallError("server", said, turned_away=True)
            if "timeout" in content.lower():
                raise CallError("timeout", said)
        try:
            # Without a status, the error's own words say what it is, as inside an HTTP 200.
            return Response(result.status or 200, content.encode()).read(read, "the batch")
        except SettingError as error:
            advice = f"{error.said.rstrip('.')}. {_REMEDIES[error.setting]}"
            kind = "rejected" if error.is_of_form else "server"
            raise CallError(kind, advice, turned_away=True) from None

    return without_keys(model.outcome_of(fetch, messages))


# Telling an outage from the fault of one request.

_ORDER_FILE = "batch-order.txt"
_CHANCE_OF_A_ROW = 1e-5
_PRIOR_FAULTS, _PRIOR_ANSWERS = 1, 14
_MOST_REJECTED = 0.25
"""If more of a batch is rejected for no known reason, the requests' form is to blame."""
_FEWEST_TO_JUDGE = 8
"""A smaller batch may consist of long prompts, so the run's other replies speak for it."""


def record_order(folder: Path, tickets: Sequence[str]) -> None:
    """Note one model's requests as they go out, since its results come in any order."""
    with (folder / _ORDER_FILE).open("a", encoding="utf-8") as file:
        file.write("\n" + " ".join(tickets))


def batches_in(folder: Path) -> list[list[str]]:
    path = folder / _ORDER_FILE
    text = path.read_text("utf-8", errors="replace") if path.exists() else ""
    return [line.split() for line in text.splitlines()]


def _failed_calls(
    faults: Mapping[str, Fault], batches: Iterable[Sequence[str]], replied: Set[str]
) -> set[str]:
    """Return the tickets whose faults are their own. The rest of a batch counts as answered.

    A request that went out again is judged among those with which it first went out.
    """
    failed: set[str] = set()
    judged: set[str] = set()
    for batch in batches:
        rejected = {t for t in batch if t in faults and faults[t].failure == "rejected"}
        own = set()
        if _form_is_shown(batch, replied) or len(rejected) <= _MOST_REJECTED * len(batch):
            own = {ticket for ticket in rejected if faults[ticket].blames_prompt}
        others = {t: faults[t] for t in batch if t in faults and t not in own}
        failed |= (own | set(_outside_outages(others, batch))) - judged
        judged.update(batch)
    return failed


def _form_is_shown(batch: Sequence[str], replied: Set[str]) -> bool:
    """Say whether the model has replied to requests like these."""
    return not replied.isdisjoint(batch) or (len(batch) < _FEWEST_TO_JUDGE and bool(replied))


def _outside_outages(faults: Mapping[str, Fault], batch: Sequence[str]) -> Iterator[str]:
    in_doubt = {t for t in batch if t in faults and not faults[t].turned_away}
    answered = sum(ticket not in faults for ticket in batch)
    if not answered:
        return
    rejected = {ticket for ticket in in_doubt if faults[ticket].failure == "rejected"}
    if len(rejected) > _MOST_REJECTED * (answered + len(in_doubt)):
        in_doubt -= rejected
    for _, tickets in groupby(batch, key=faults.__contains__):
        row = [ticket for ticket in tickets if ticket in in_doubt]
        elsewhere = _PRIOR_FAULTS + len(in_doubt) - len(row)
        if not _is_outage(len(row), elsewhere, _PRIOR_ANSWERS + answered):
            yield from row


def _is_outage(length: int, faults: int, answers: int) -> bool:
    """Say whether a row of faults is too long for chance, by the beta-binomial forecast."""
    chance = 1.0
    for earlier in range(length):
        chance *= (faults + earlier) / (faults + answers + earlier)
    return chance <= _CHANCE_OF_A_ROW


# All the files that are told at once.


class BatchReading:
    """Reads files and folders of results. With `only_asked`, it passes over other runs' lines.

    Attributes
    ----------
    fresh
        The first reply to each open request.
    """

    def __init__(self, job: Job, paths: Sequence[Path], *, only_asked: bool = False) -> None:
        self.fresh: Replies = {}
        self._job, self._only_asked = job, only_asked
        self._open = {request.ticket: request for request in job.requests}
        self._batches = batches_in(job.folder)
        self._left_open: dict[str, Fault] = {}
        self._differing: list[str] = []
        self._repeated = self._foreign = 0
        self._replied = {
            ticket for ticket, known in job.answered.items() if known.reply.response is not None
        }
        files = [self._read_file(path) for path in _files_in(paths)]
        for read in files:
            self._take(read)

    def check_form(self) -> None:
        """Raise `RefusalError` if a whole batch was rejected."""
        faults = {t: f for t, f in self._left_open.items() if t not in self.fresh}
        for batch in filter(None, self._batches):
            rejected = [faults[t] for t in batch if t in faults and faults[t].failure == "rejected"]
            if len(rejected) == len(batch) and not _form_is_shown(batch, self._replied):
                said, _ = Counter(fault.message for fault in rejected).most_common(1)[0]
                raise RefusalError(
                    f"All {len(batch):,} requests of a batch were rejected, so nothing was taken, "
                    f"and they stay open. The batch says: {str(said).rstrip('.')}. Set these "
                    "results aside, and begin again with corrected options."
                )

    def counts(self) -> str:
        counts = f"Results: {len(self.fresh):,} new, {self._repeated:,} told before"
        if self._foreign:
            counts += f", {self._foreign:,} of other runs"
        unheard = self._open.keys() - self.fresh.keys() - self._left_open.keys()
        if unheard:
            return (
                f"{counts}. Requests that still have no result: {len(unheard):,}. Tell any other "
                "output or error file before you ask again, or they go out twice."
            )
        return f"{counts}."

    def problems(self) -> Iterator[str]:
        if self._differing:
            yield (
                f"{self._differing[0]}: this request already has another reply, which stands. "
                f"Second replies that were passed over: {len(self._differing):,}."
            )
        faults = [fault for ticket, fault in self._left_open.items() if ticket not in self.fresh]
        if faults:
            said, times = Counter(fault.message for fault in faults).most_common(1)[0]
            yield (
                f"Requests that got no answer, and stay open: {len(faults):,}. "
                f"Of {times:,} the batch says: {said}"
            )
        if any(fault.failure == "rejected" and not fault.turned_away for fault in faults):
            yield (
                "So many were rejected that an option of the requests may be the cause. If so, "
                "start a new run without it. If their items are the cause, stopwise tell "
                "--give-up counts them as failed."
            )

    def _read_file(self, path: Path) -> list[tuple[BatchResult, Outcome]]:
        read = [(result, self._read(result)) for result in filter(self._is_own, read_results(path))]
        self._replied.update(r.custom_id for r, reply in read if reply.response is not None)
        return read

    def _take(self, read: Sequence[tuple[BatchResult, Outcome]]) -> None:
        """Take one file's results. Its faults are judged together, whatever else is told."""
        faults = {result.custom_id: reply for result, reply in read if isinstance(reply, Fault)}
        failed = _failed_calls(faults, self._batches, self._replied) if faults else set()
        for result, reply in read:
            ticket = result.custom_id
            known = self._job.answered.get(ticket)
            if earlier := known.reply if known else self.fresh.get(ticket):
                is_same = (earlier.response, earlier.failure) == (reply.response, reply.failure)
                if is_same or isinstance(reply, Fault):
                    self._repeated += 1
                else:
                    self._differing.append(result.place)
            elif isinstance(reply, Fault) and (reply.turned_away or ticket not in failed):
                self._left_open[ticket] = reply
            else:
                self.fresh[ticket] = reply

    def _is_own(self, result: BatchResult) -> bool:
        if result.custom_id in self._open or result.custom_id in self._job.answered:
            return True
        if not self._only_asked:
            raise InputError(
                f"{result.place}: the run in {self._job.folder} made no request "
                f"{result.custom_id!r:.70}, so nothing was taken. Give the file to the run that it "
                "came from. If it holds the results of several runs, tell takes --only-asked."
            )
        self._foreign += 1
        return False

    def _read(self, result: BatchResult) -> Outcome:
        if request := self._open.get(result.custom_id):
            messages = request.scorer.request(request.item)["body"]["messages"]
            return _outcome(result, request.scorer, messages)
        # It is only compared with the earlier reply, so the prices do not matter.
        assert isinstance(self._job.scorer, Endpoint)
        return _outcome(result, self._job.scorer, [])


def _files_in(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            yield from sorted(filter(Path.is_file, path.glob("[!.]*")))
        else:
            yield path
