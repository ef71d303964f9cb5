"""Carrying out a specification at a terminal: a new run, a resumed one, and its jobs by hand."""

import io
import json
import re
import secrets
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, chdir, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import replace
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from stopwise.cli.advice import advice, needs_advice, resume_command
from stopwise.cli.app import spec_of
from stopwise.cli.exit_status import Status, status_of
from stopwise.cli.frontend import Frontend
from stopwise.cli.output import chatter_to_stderr, note, print_result
from stopwise.cli.performing import perform, preview, write_outputs
from stopwise.cli.preview import as_text
from stopwise.cli.spec import OUTPUTS, Spec, spec_in, working_folder
from stopwise.cli.terminal import progress_bar, progress_line
from stopwise.data.errors import InputError, StopwiseError, StopwiseWarning
from stopwise.formats.journal import FILE_NAME, LOCK_NAME, Journal, find_journal, read_journal
from stopwise.methods.blocking import FORECAST
from stopwise.running.jobs import Exchange
from stopwise.scorers.credentials import redacted
from stopwise.scorers.faults import RefusalError
from stopwise.scorers.jobs import Job, Told

RUNS_FOLDER = Path("stopwise-runs")
_ANSWERED = ("width", "decided")


class Terminal(Frontend):
    def __init__(self, exchange: Exchange | None = None) -> None:
        super().__init__(exchange)
        self._said: set[str] = set()

    def say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            note(message)

    def wrote(self, what: str, path: Path) -> None:
        note(f"{what} in {path}.")

    def progress(self, stack: ExitStack, unit: str) -> Callable[..., object]:
        if unit == "calls":
            return stack.enter_context(progress_line())
        return stack.enter_context(progress_bar(unit))


def run_spec(spec: Spec, exchange: Exchange | None = None) -> int:
    """Print the result, write the files that were asked for, and return the exit status."""
    exchange = exchange or Exchange()
    frontend = Terminal(exchange)
    if spec.get("dry_run"):
        with chatter_to_stderr():
            found = preview(spec, frontend)
        print(redacted(json.dumps(found.to_dict()) if spec.json else as_text(found)), flush=True)
        return Status.DONE
    with chatter_to_stderr(), ExitStack() as stack:
        if spec.calls_a_model:
            folder = spec.run or _new_folder(spec.command)
            spec = spec.changed(run=folder)
            stack.enter_context(_saying_where(spec, folder))
        result = perform(spec, frontend)
    exchange.stop_reason = result.stop_reason
    try:
        print_result(result, as_json=spec.json)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise StopwiseError(
            f"The result cannot be printed ({error.strerror}). Send the output elsewhere."
        ) from error
    finally:
        write_outputs(spec, result, frontend)
    for line in exchange.notes:
        note(line)
    status = status_of(result)
    if spec.calls_a_model and needs_advice(result, status):
        for line in advice(result, status, spec, folder, exchange.waiting):
            note(line)
    return status


def _new_folder(verb: str) -> Path:
    return RUNS_FOLDER / f"{verb}-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


@contextmanager
def _saying_where(spec: Spec, folder: Path) -> Iterator[None]:
    """Say where a run is kept and how to resume it, or leave no trace of one that never began."""
    journal, existed = folder / FILE_NAME, folder.exists()
    earlier = find_journal(folder)
    # A folder that holds no outcome yet may begin anew, with a corrected model.
    if is_resumed := earlier is not None and "outcome" in earlier.counts:
        # Said even with --quiet, since the answer may then come from earlier calls.
        note(f"Resuming the run in {folder}.")
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        with suppress(StopwiseError):  # Without a journal to read, there is nothing to resume.
            note(f"To resume: {resume_command(spec, read_journal(folder), folder)}")
        raise
    except StopwiseError as error:
        # Bad input and refused requests need another command, which their messages name.
        if isinstance(error, InputError | RefusalError) or not (run := find_journal(folder)):
            raise
        raise StopwiseError(f"{error}\nTo resume: {resume_command(spec, run, folder)}") from error
    finally:
        if journal.exists() and not is_resumed:
            note(f"The run is kept in {folder}.")
        elif not (existed or journal.exists()) and folder.is_dir():
            (folder / LOCK_NAME).unlink(missing_ok=True)
            folder.rmdir()


def resume(folder: Path, changes: Mapping[str, Any], exchange: Exchange | None = None) -> int:
    """Carry out a run's specification again, with some options changed."""
    journal = read_journal(folder)
    folder = journal.path.parent
    spec, directories = _specified(journal)
    directory = working_folder(spec, folder.resolve(), directories)
    changes = {"run": folder, "budget": journal.first_budget, **changes}
    # Messages name paths as the user typed them, where that still leads to them.
    if directory != Path.cwd():
        note(f"The run's inputs are read from {directory}.")
        changes = {n: v.resolve() if isinstance(v, Path) else v for n, v in changes.items()}
        if exchange and (told := exchange.told):
            exchange.told = replace(told, paths=[path.resolve() for path in told.paths])
    for name in OUTPUTS:
        path = spec.get(name)
        if path and name not in changes and not (directory / path).parent.is_dir():
            note(f"{path} is not written again, because its folder is gone.")
            changes[name] = None
    questions = spec.get("items") or spec.get("space") or ""
    if Path(questions).suffix and "@" not in questions and not (directory / questions).exists():
        note("If the run's inputs have moved, resume it from the folder that holds them.")
    with chdir(directory), warnings.catch_warnings():
        warnings.filterwarnings("ignore", FORECAST, StopwiseWarning)
        return run_spec(spec.changed(**changes), exchange)


def _specified(journal: Journal) -> tuple[Spec, list[str]]:
    """Return the specification, and where the run began as seen from its folder."""
    header = journal.header
    if header.get("spec"):
        return spec_in(journal), header["spec"]["directories"]
    if command := header.get("command"):
        return spec_of(command["arguments"]), [command["directory"]]
    raise InputError(
        f"{journal.path.parent}: this run was started from Python, so {journal.how_to_resume}"
    )


def ask(folder: Path, out: Path | None, limits: Mapping[str, Any]) -> int:
    """Write each open job to a new file, and print the paths."""
    folder = read_journal(folder).path.parent
    # The journal names the open draws, but only the run's own inputs hold what must go out.
    exchange, said = Exchange(is_asking=True), io.StringIO()
    silent = {"quiet": True, "json": False, "report": None, "markdown": None}
    with redirect_stdout(said), redirect_stderr(said):
        status = resume(folder, {**limits, **silent}, exchange)
    if exchange.stop_reason in ("tokens", "cost"):
        print(said.getvalue(), end="", file=sys.stderr)
        note("Nothing was written. To go on, give ask the higher cap.")
        return status
    # Once the answer is known, the draws that are still open are not worth anybody's time.
    if not exchange.waiting or exchange.stop_reason in _ANSWERED:
        print(said.getvalue(), end="", file=sys.stderr)
        note("Nothing is waiting, so nothing was written.")
        return Status.DONE
    jobs = [replace(job, folder=folder) for job in exchange.waiting]
    paths = [_destination(job, out, is_alone=len(jobs) == 1) for job in jobs]
    for job, path in zip(jobs, paths, strict=True):
        try:
            written = job.scorer.write(job, path)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Give --out another file.") from error
        print(*written, sep="\n")
        note(job.scorer.how_to_answer(job, written))
    return Status.DONE


def _destination(job: Job, out: Path | None, *, is_alone: bool) -> Path:
    """Name a new file for a job. Where there are several, each has its job's name in it."""
    path = out or job.folder / job.scorer.file_name
    if not is_alone:
        path = path.with_stem(f"{path.stem}-{re.sub(r'[^A-Za-z0-9_.-]+', '_', job.name)}")
    if out is None:
        numbered = (path.with_stem(f"{path.stem}-{n}") for n in count(1))
        return next(candidate for candidate in numbered if not candidate.exists())
    if path.exists():
        raise InputError(f"{path}: give --out a new file, so that nothing is overwritten.")
    return path


def tell(folder: Path, told: Told, changes: Mapping[str, Any]) -> int:
    """Hand what has come back to the run, go on with it, and present the result."""
    if not (told.paths or told.give_up):
        raise InputError("Name the files or folders that came back, as in stopwise tell RUN FILE.")
    if missing := [path for path in told.paths if not path.exists()]:
        raise InputError(f"{missing[0]}: there is no such file or folder. Check the path.")
    return resume(folder, changes, Exchange(told=told))
