"""A program as scorer."""

import json
import math
import os
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields, replace
from tempfile import TemporaryFile
from typing import IO, Any

from stopwise.data.errors import InputError, StopwiseError, check_between
from stopwise.data.fingerprint import fingerprint
from stopwise.data.items import Item, layout_of
from stopwise.data.jsonable import jsonable
from stopwise.data.outcome import UNKNOWN, Outcome
from stopwise.scorers.base import Scorer
from stopwise.scorers.connection import DEFAULT_TIMEOUT
from stopwise.scorers.credentials import redacted
from stopwise.scorers.faults import Fault, tells_of_no_answer
from stopwise.scorers.messages import messages_of

_MOST_OUTPUT, _MOST_ERRORS = 4 << 20, 64 << 10
_OUTCOME_TYPES: dict[str, Any] = {
    "score": int | float,
    "response": str,
    "tokens": int | float,
    "cost": int | float,
    "metrics": dict,
    "failure": str,
    "message": str,
}


class Command(Scorer):
    """A program that is started once for each item, with no shell.

    It reads one line of JSON on standard input::

        {"id": "q1", "task": "sums", "text": "2 + 2?", "answer": "4", "variant": null, "fields": {}}

    A configuration in ``hunt`` comes as ``{"config": {...}, "seed": 7}``. The last line that it
    prints is a number, or a JSON object with ``score`` or ``failure`` and any of ``response``,
    ``tokens``, ``cost``, ``metrics`` and ``message``, as in `stopwise.Outcome`. Other names are
    kept as metrics. Only the last 4 MB are read.

    An exit status other than 0 is a failed call. If the last line on standard error then tells of
    a time-out, a broken connection or a server's error, it counts as a request that was cut off.

    Parameters
    ----------
    command
        The program and its arguments: a list, or text that is split as a shell would split it. The
        journal stores it, so pass keys through the environment.
    text
        All that the program prints is a response, for `Graded`. For an item that was read from a
        file, its input then also has the ``messages`` that `messages_of` gives.
    timeout
        Seconds after which the program and its children are killed, and the call fails.
    name
        The model's name in journals and history. By default, the command.
    """

    def __init__(
        self,
        command: str | Sequence[str | os.PathLike[str]],
        *,
        text: bool = False,
        timeout: float = DEFAULT_TIMEOUT,
        name: str | None = None,
    ) -> None:
        words = split_words(command) if isinstance(command, str) else command
        self._arguments = [os.fspath(word) for word in words]
        if not self._arguments:
            raise InputError("The command is empty. Give one, as in command:PROGRAM ARGS.")
        if shutil.which(self._arguments[0]) is None:
            raise InputError(
                f"{self._arguments[0]!r} is not a program that can be run. Give its path, as in "
                "./score.sh, and make it executable; or name its interpreter first."
            )
        self.gives_text = text
        self._timeout = check_between("timeout", timeout, 0)
        self._running: set[subprocess.Popen[bytes]] = set()
        self.name = name or redacted(shlex.join(self._arguments))
        self.fingerprint = fingerprint("command", self._arguments, text)

    def __call__(self, item: Any) -> Outcome:
        with TemporaryFile() as question:  # A program need not read it, so a pipe could fill.
            question.write(self.request(item)["input"].encode())
            question.seek(0)
            process = self._start(question)
        self._running.add(process)
        printed, errors = (
            _Ending(process.stdout, _MOST_OUTPUT),
            _Ending(process.stderr, _MOST_ERRORS),
        )
        try:
            deadline = time.monotonic() + self._timeout
            for reader in (printed, errors):
                reader.join(deadline - time.monotonic())
                if reader.is_alive():
                    raise subprocess.TimeoutExpired(self._arguments, self._timeout)
            process.wait(deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            return Fault(failure="timeout", message=f"killed after {self._timeout:g} s")
        finally:
            self._running.discard(process)
            _kill(process)
            process.wait()
        if process.returncode:
            ending = redacted(errors.text).strip()[-400:]
            kind = Fault if tells_of_no_answer(ending.rpartition("\n")[2]) else Outcome
            return kind(failure="error", message=f"exit status {process.returncode}: {ending}")
        if not self.gives_text:
            return _score_outcome(printed.text.strip())
        if printed.is_cut:
            message = f"it printed more than {_MOST_OUTPUT >> 20} MB, and only the end was kept"
            return Outcome(response=printed.text.strip(), failure="truncated", message=message)
        return _text_outcome(printed.text.strip())

    def request(self, item: Any) -> dict[str, Any]:
        """Return the ``command`` that is started for an item, and its standard ``input``."""
        sent = jsonable(item if isinstance(item, Item) else {"config": item, "seed": item.seed})
        if self.gives_text and (layout := layout_of(item)) and layout.refusal is None:
            sent["messages"] = messages_of(item)
        command = [redacted(word) for word in self._arguments]
        return {"command": command, "input": json.dumps(sent) + "\n"}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_running": set()}

    def close(self) -> None:
        for process in list(self._running):
            _kill(process)

    def _start(self, question: IO[bytes]) -> subprocess.Popen[bytes]:
        pipe = subprocess.PIPE
        try:
            # In a session of its own, Ctrl-C does not reach it and turn its call into a failure.
            return subprocess.Popen(
                self._arguments, stdin=question, stdout=pipe, stderr=pipe, start_new_session=True
            )
        except OSError as error:
            raise StopwiseError(
                f"{self._arguments[0]!r} cannot be started ({error.strerror}). Check that it is "
                "there, and that a script's first line names its interpreter."
            ) from error


class _Ending(threading.Thread):
    """Reads a pipe until it closes, and keeps only the last `most` bytes."""

    def __init__(self, pipe: IO[bytes] | None, most: int) -> None:
        super().__init__(name="stopwise-output", daemon=True)
        self._pipe, self._most, self._kept = pipe, most, bytearray()
        self.is_cut = False
        self.start()

    def run(self) -> None:
        assert self._pipe is not None
        with self._pipe as pipe:
            while chunk := pipe.read(1 << 16):
                self._kept += chunk
                self.is_cut |= len(self._kept) > self._most
                del self._kept[: -self._most]

    @property
    def text(self) -> str:
        return self._kept.decode("utf-8-sig", errors="replace")


def split_words(text: str) -> list[str]:
    """Split text as a shell would, without expanding anything."""
    try:
        return shlex.split(text.replace("\\", "\\\\") if sys.platform == "win32" else text)
    except ValueError as error:
        raise InputError(
            f"A model's command or options cannot be split into words: {error}. Check its quotes."
        ) from None


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.returncode is None:
        with suppress(OSError):
            if sys.platform == "win32":
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)


def _score_outcome(output: str) -> Outcome:
    last_line = output.rpartition("\n")[2].strip()
    with suppress(ValueError):
        return Outcome(float(last_line))
    for candidate in (output, last_line):
        value = _parsed(candidate)
        if isinstance(value, bool):
            return Outcome(float(value))
        if isinstance(value, dict) and (outcome := _as_outcome(value, "score")):
            return outcome
    message = f"it printed {redacted(output)[-200:]!r}, which does not end in a score"
    return Outcome(failure="unreadable", message=message)


def _text_outcome(output: str) -> Outcome:
    value = _parsed(output)
    # Other JSON is the model's own text, such as a question that it was asked to write.
    if isinstance(value, dict) and value.keys() <= {field.name for field in fields(Outcome)}:
        return (
            _as_outcome(value, "response")
            or _as_outcome(value, "score")
            or Outcome(response=output)
        )
    return Outcome(response=output)


def _parsed(text: str) -> object:
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except (ValueError, RecursionError):
        return None


def _as_outcome(values: dict[str, Any], wanted: str) -> Outcome | None:
    """Read a JSON outcome. Names that `Outcome` lacks are kept as metrics."""
    own = {k: v for k, v in values.items() if k in _OUTCOME_TYPES and v is not None}
    if not (wanted in values or "failure" in own) or {"score", "failure"} <= own.keys():
        return None
    if not all(isinstance(value, _OUTCOME_TYPES[name]) for name, value in own.items()):
        return None
    if any(own.get(name, 0) < 0 or own.get(name) == math.inf for name in UNKNOWN):
        return None
    outcome = Outcome(**{name: values[name] for name in UNKNOWN if name in values} | own)
    others = {name: value for name, value in values.items() if name not in _OUTCOME_TYPES}
    return replace(outcome, metrics=others | dict(outcome.metrics))
