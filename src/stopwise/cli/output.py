"""Results on standard output; notes, warnings and errors on standard error."""

import json
import shlex
import sys
from pathlib import Path

from stopwise.cli.exit_status import status_of
from stopwise.cli.flags import OutputFlags
from stopwise.data.errors import InputError
from stopwise.data.summary import printable
from stopwise.data.verb_result import VerbResult, summarise

_WAYS_ON = {
    "budget": "To go on: stopwise resume {} --budget N",
    "tokens": "To go on: stopwise resume {} --max-tokens N",
    "cost": "To go on: stopwise resume {} --max-cost N",
    "failures": "Mend the cause, then: stopwise resume {}",
    "waiting": "To get the sheet to rate: stopwise ask {}",
}


def note(message: str) -> None:
    print("\n".join(map(printable, message.splitlines())), file=sys.stderr, flush=True)


def check_output(output: OutputFlags) -> None:
    """Refuse a report that could not be written, before any call is paid for."""
    if output.report is not None and (output.report.is_dir() or not output.report.parent.is_dir()):
        raise InputError(f"{output.report}: give --report a file in a folder that exists.")


def present(result: VerbResult, output: OutputFlags, folder: Path | None = None) -> int:
    """Print a result, write its report if asked, and return the exit status."""
    print(json.dumps(result.to_dict()) if output.json else summarise(result).as_text(), flush=True)
    status = status_of(result)
    if folder is not None and status > 1 and result.stop_reason in _WAYS_ON:
        note(_WAYS_ON[result.stop_reason].format(shlex.quote(str(folder))))
    return status
