"""The journal's format: JSON Lines, a header and then events. See JOURNAL.md."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from itertools import islice
from pathlib import Path
from typing import Any

from stopwise.data.errors import InputError, listed
from stopwise.data.jsonable import jsonable
from stopwise.data.outcome import Outcome
from stopwise.methods.naming import naming_facts, without_credentials
from stopwise.methods.result import Observation
from stopwise.methods.summary import Summary, Table

FILE_NAME = "journal.jsonl"
LOCK_NAME = ".lock"
FORMAT = "stopwise-journal"
VERSION = 2
ASK_TELL = "ask_tell"
"""In the header of a run that an ask/tell object keeps, the options that it began with."""

Record = dict[str, Any]

_DATED_FOLDER = re.compile(r"[a-z]+-(\d{4})(\d\d)(\d\d)-\d{6}-[0-9a-f]{4}")
_REQUIRED = {
    "header": {"verb", "seed", "lag", "budget", "settings", "fingerprints", "scorers"},
    "upgrade": {"version", "fingerprints", "scorers"},
    "draw": {"number", "role", "item", "notes"},
    "reply": {"number", "stage"},
    "outcome": {"number"},
    "checkpoint": {"applied", "state"},
    "floor": {"mean", "state"},
    "extend": {"budget"},
    "result": {"result", "summary"},
}


@dataclass(frozen=True)
class StoredResult:
    """The result that a run last stopped with, which needs none of the run's inputs."""

    values: Mapping[str, Any]
    summary: Summary

    @property
    def fingerprints(self) -> Mapping[str, str]:
        return dict(self.values["fingerprints"])

    @property
    def observed(self) -> list[Observation]:
        return [Observation(**seen) for seen in self.values.get("observed", ())]


@dataclass(frozen=True)
class Journal:
    """A journal that was checked whole. Its events stay on disk until they are asked for.

    Attributes
    ----------
    header
        The first record, with what an `upgrade` record has since replaced in it.
    size
        The bytes that hold whole records.
    counts
        How many records there are of each type.
    result
        The record that the run last stopped with, unless it has moved since.
    budget, open_draws
        The budget as last raised, and how many draws have no outcome.
    """

    path: Path
    header: Record
    size: int
    counts: Mapping[str, int]
    result: Record | None
    budget: int | None
    open_draws: int

    @property
    def first_budget(self) -> int | None:
        """The budget that the run began with, or None if it was free to stop for futility."""
        return None if self.header.get("stops_if_futile") else self.header["budget"]

    def events(self) -> Iterator[tuple[int, Record]]:
        """Yield each record after the header with its line number, one at a time."""
        responses: dict[int, dict[str, str | None]] = {}
        for line, record, _ in islice(_records(self.path), 1, sum(self.counts.values())):
            if record["type"] == "reply":
                responses.setdefault(record["number"], {})[record["stage"]] = record.get("response")
            elif record["type"] == "outcome":
                kept = responses.pop(record["number"], {})
                if "reply" in record:
                    record["response"] = kept.get(record["reply"])
            yield line, record

    def of_type(self, kind: str) -> list[Record]:
        return [event for _, event in self.events() if event["type"] == kind]

    def stored_result(self) -> StoredResult:
        """Return the result, unless the run was cut off before it could write one."""
        if (record := self.result) is None:
            raise InputError(
                f"{self.path}: the run has not stopped with a result. Finish it first: "
                + self.how_to_resume
            )
        values, words = record["result"], record["summary"]
        if "model_names" not in values:
            values = self._naming() | values
            words = words | {"facts": [*naming_facts(values), *words["facts"]]}
        tables = [Table(**table) for table in words["tables"]]
        return StoredResult(values, Summary(**words | {"tables": tables}))

    @property
    def how_to_resume(self) -> str:
        """The command or the step in Python that carries the run on, to end a message with."""
        folder, verb = str(self.path.parent), self.header["verb"]
        if self.header.get("spec") or self.header.get("command"):
            return f"stopwise resume {shlex.quote(folder)}"
        if ASK_TELL in self.header:
            return (
                f"make stopwise.{verb.capitalize()} again with the same inputs and "
                f"run={folder!r}, and use its ask and tell."
            )
        return f"call {verb} again in Python, with this folder as run."

    @property
    def model_names(self) -> dict[str, str]:
        """The name of each role's model, fit to be shown."""
        named = ((role, own.get("name") or role) for role, own in self.header["scorers"].items())
        given: dict[str, str] | None = self.header.get("model_names")
        return given or {role: without_credentials(name) for role, name in named}

    def _naming(self) -> Record:
        """Name a version 1 result. Only its command and its folder's name hold any of this."""
        words = (self.header.get("command") or {}).get("arguments", ())
        questions = next((word for word in words[1:2] if not word.startswith("-")), None)
        began = _DATED_FOLDER.fullmatch(self.path.resolve().parent.name)
        return {
            "model_names": self.model_names,
            "benchmark": questions and without_credentials(questions),
            "step": None,
            "date": began and "-".join(began.groups()),
        }


def encode(kind: str, values: Mapping[str, Any]) -> bytes:
    """Write one record. ASCII escapes keep any text, even broken Unicode, on one line."""
    stamp = {"format": FORMAT, "version": VERSION} if kind in ("header", "upgrade") else {}
    record = jsonable({"type": kind, **stamp, **values})
    return json.dumps(record, separators=(",", ":")).encode() + b"\n"


_UNUSED = {field.name: getattr(Outcome(), field.name) for field in fields(Outcome)}


def outcome_values(number: int, outcome: Outcome) -> Record:
    """Describe an outcome, leaving out the fields that it does not use."""
    used = {n: value for n, unused in _UNUSED.items() if (value := getattr(outcome, n)) != unused}
    return {"number": number, **used}


def outcome_from(record: Record) -> Outcome:
    return Outcome(**{f.name: record[f.name] for f in fields(Outcome) if f.name in record})


def read_journal(folder: Path) -> Journal:
    """Read a run folder's journal, ignoring a last record that was only partly written."""
    journal = find_journal(folder)
    if journal is None and (folder / FILE_NAME).is_file():
        raise InputError(
            f"{folder}: its {FILE_NAME} is empty, since the run stopped before its first call. "
            "Repeat the command that began it."
        )
    if journal is None:
        inside = sorted((str(path.parent) for path in folder.glob(f"*/{FILE_NAME}")), reverse=True)
        runs = f", such as {listed(inside, most=3)}" if inside else ""
        raise InputError(f"{folder}: there is no {FILE_NAME} here. Give the folder of a run{runs}.")
    return journal


def find_journal(folder: Path) -> Journal | None:
    """Read a run folder's journal, or return None if no run has started there."""
    path = folder if folder.name == FILE_NAME else folder / FILE_NAME
    header: Record = {}
    result, size, budget = None, 0, None
    unanswered: set[int] = set()
    counts: Counter[str] = Counter()
    for line, record, length in _records(path):
        kind = record["type"]
        counts[kind] += 1
        size += length
        budget = record.get("budget") or budget
        if kind == "draw":
            unanswered.add(record["number"])
        elif kind == "outcome":
            if record["number"] not in unanswered:
                raise out_of_place(path, line, kind)
            unanswered.remove(record["number"])
        if kind in ("header", "upgrade"):
            header |= record | {"type": "header"}
        elif kind not in ("reply", "checkpoint", "floor"):
            result = record if kind == "result" else None
    return Journal(path, header, size, counts, result, budget, len(unanswered)) if header else None


def out_of_place(path: Path, line: int, kind: str) -> InputError:
    return InputError(
        f"{path}, line {line}: this {kind} does not follow from the records before it. Resume the "
        "run with the inputs and library versions that started it, restore the file from a copy, "
        "or pass the run as history."
    )


def _records(path: Path) -> Iterator[tuple[int, Record, int]]:
    """Yield each whole record with its line number and its length in bytes."""
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                record = _parsed(line)
                if record is None and not line.endswith(b"\n"):
                    return
                if number == 1 or (record and record.get("type") == "upgrade"):
                    _check_stamp(record, path, number)
                if record is None or not _well_formed(record, first=number == 1):
                    raise InputError(
                        f"{path}, line {number}: the record is damaged. Restore the file from a "
                        "copy, or delete this line and all after it to keep the calls before it."
                    )
                yield number, record, len(line)
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Make it readable.") from error


def _parsed(line: bytes) -> Record | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _well_formed(record: Record, *, first: bool) -> bool:
    kind = str(record.get("type"))
    return (
        kind in _REQUIRED
        and (kind == "header") == first
        and _REQUIRED[kind] <= record.keys()
        and isinstance(record.get("number", 0), int)
    )


def _check_stamp(stamp: Record | None, path: Path, line: int) -> None:
    if stamp is None or stamp.get("format") != FORMAT:
        raise InputError(
            f"{path}, line {line}: this is not a stopwise journal. Give another folder."
        )
    if stamp.get("version") not in range(1, VERSION + 1):
        raise InputError(
            f"{path}, line {line}: the journal has format version {stamp.get('version')}, and "
            f"this release reads up to version {VERSION}. Upgrade stopwise."
        )
