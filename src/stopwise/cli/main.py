"""The entry point, where every error becomes a message and an exit status."""

import errno
import io
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import Any, TextIO

from cyclopts import (
    CoercionError,
    CycloptsError,
    MissingArgumentError,
    UnknownOptionError,
    UnusedCliTokensError,
)

from stopwise.cli.app import run_command
from stopwise.cli.exit_status import Status
from stopwise.cli.output import note
from stopwise.data.errors import StopwiseError, StopwiseWarning, listed

_SIGNALS = 128
"""The shell gives a signal this status plus its number."""
_FULL_DISK = (errno.ENOSPC, errno.EDQUOT)
_FLAGS_OF_OTHER_VERBS = {
    ("hunt", "--threshold"): "A hunt's threshold is --min-error.",
    ("hunt", "--history"): "A hunt takes no history. Leave --history out.",
}


def main(arguments: Sequence[str]) -> int:
    """Run a command line and return its exit status."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", StopwiseWarning)
            warnings.showwarning = _show_warning
            status = run_command(list(arguments))
        sys.stdout.flush()
        return status
    except CycloptsError as error:
        note(f"error: {_about_usage(error)}")
        return Status.BAD_INPUT
    except StopwiseError as error:
        note(f"error: {error}")
        return Status.BAD_INPUT
    except KeyboardInterrupt:
        note("Interrupted.")
        return Status.INTERRUPTED
    except BaseException as error:
        if isinstance(error, SystemExit) and isinstance(error.code, int) and error.code > _SIGNALS:
            raise
        # Rich, which prints the help and the tables, turns a broken pipe into an exit with 1.
        cause = error.__context__ if isinstance(error, SystemExit) else error
        if isinstance(cause, BrokenPipeError):
            return Status.INTERRUPTED
        if isinstance(error, OSError) and error.errno in _FULL_DISK:
            place = error.filename or "The output"
            note(f"error: {place} cannot be written ({error.strerror}). Free some space.")
            return Status.BAD_INPUT
        # Left to Python, any of these would exit with 1, or even 0, which are verdicts.
        note(traceback.format_exc())
        if isinstance(error, SystemExit):
            note("error: a model or a library called sys.exit. Return or raise there instead.")
            return Status.BAD_INPUT
        note("This is a fault in stopwise. The calls in a run's journal are safe.")
        return Status.INTERNAL_ERROR


def run() -> None:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # The process was started with it closed.
            setattr(sys, name, io.StringIO())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = main(sys.argv[1:])
    # A normal exit would wait for calls in flight, and exit with 120 if a stream cannot be flushed.
    if not all([_flushed(sys.stdout), _flushed(sys.stderr)]) or status == Status.INTERRUPTED:
        os._exit(status)
    sys.exit(int(status))


def _flushed(stream: TextIO) -> bool:
    try:
        stream.flush()
    except OSError:
        return False
    return True


def _about_usage(error: CycloptsError) -> str:
    """Say what is wrong with a command line, and how to fix it."""
    said = str(error)
    if isinstance(error, UnknownOptionError) and error.command_chain:
        mistake = error.command_chain[0], error.token.keyword or error.token.value
        if mistake in _FLAGS_OF_OTHER_VERBS:
            return _FLAGS_OF_OTHER_VERBS[mistake]
    if isinstance(error, CoercionError) and error.token and error.token.value.endswith("%"):
        return f"{said} Write a plain number, such as 0.7 for 70%."
    if isinstance(error, UnusedCliTokensError):
        said = f"{listed(error.unused_tokens or ())} came after all that the command takes."
        said += " Give several files as their folder, and put a value with spaces in quotes."
    if isinstance(error, MissingArgumentError) and error.keyword is None:
        # Cyclopts words a parameter that was left out as if it had been typed without a value.
        said = said.replace("requires an argument", "is missing")
    if error.command_chain and "Did you mean" not in said:
        return f"{said} See: stopwise {error.command_chain[0]} --help"
    return said


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    note(f"warning: {message}")
