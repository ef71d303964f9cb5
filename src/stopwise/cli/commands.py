"""The commands that are not verbs. Each imports what it needs when it runs, for a quick help."""

import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from json import dumps, loads
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from stopwise.api.options import LimitOptions
from stopwise.cli.file_options import OutputOptions, ReadOptions
from stopwise.data.errors import InputError

_Switch = Annotated[bool, Parameter(show_default=False)]
_Count = Parameter(metavar="N")
_File = Annotated[Path | None, Parameter(metavar="FILE")]


def _repeatable(metavar: str) -> Parameter:
    return Parameter(consume_multiple=False, show_default=False, metavar=metavar)


_KEYS_HELP = Parameter(
    help="The environment variable with a server's key. If the run calls several servers, write "
    "HOST=VARIABLE. May be repeated."
)
_Keys = Annotated[tuple[str, ...], _repeatable("[HOST=]VARIABLE"), _KEYS_HELP]


def import_(
    *paths: Path,
    out: _File = None,
    only: Annotated[tuple[str, ...], _repeatable("MODEL")] = (),
    model_name: Annotated[str | None, Parameter(metavar="NAME")] = None,
    json: _Switch = False,
    reading: ReadOptions,
) -> int:
    """Gather logs, tables and runs into one table, and say what was found and skipped.

    Parameters
    ----------
    paths
        Logs, tables of results or runs, or folders of them.
    out
        The table to write: .parquet, .csv or .jsonl. Without it, only say what is there.
    only
        Keep only this model. May be repeated.
    model_name
        Give the model this name, when the files hold just one.
    json
        Print one JSON object.
    """
    from stopwise.formats.importing import import_results
    from stopwise.formats.options import Options

    options = Options.of(models=only, **reading.for_results())
    imported = import_results(paths, out, options, model_name=model_name)
    print(dumps(imported.to_dict()) if json else imported.as_text())
    return 0


def resume(
    folder: Path,
    /,
    *,
    budget: Annotated[int | None, _Count] = None,
    api_key_env: _Keys = (),
    limits: LimitOptions,
    output: OutputOptions,
) -> int:
    """Resume a run that was interrupted, or raise its budget.

    Parameters
    ----------
    folder
        The run's folder.
    budget
        A higher limit on the run's calls, counting those already made. A run whose promise is for
        a fixed budget cannot be given more.
    """
    from stopwise.cli import job

    with _with_keys(api_key_env):
        return job.resume(folder, _given({"budget": budget, **limits, **output.given()}))


def report(
    folder: Path,
    /,
    *more: Path,
    out: _File = None,
    markdown: _File = None,
    export: _File = None,
    json: _Switch = False,
) -> int:
    """Write a run's result as one HTML page, or several runs as a training curve or a leaderboard.

    It calls no model, and needs only the runs' folders.

    Parameters
    ----------
    folder
        A run's folder, or a folder that holds runs.
    more
        More such folders.
    out
        The page to write. By default, report.html in the folder; with several, runs.html here.
    markdown
        Also write a short Markdown summary, for a pull request.
    export
        Also write a table, .csv, .jsonl or .parquet: of the runs, or of a comparison's items.
    json
        Print the result, or the runs and the flagged steps, as one JSON object.
    """
    from stopwise import report_runs
    from stopwise.cli.output import note
    from stopwise.formats.journal import FILE_NAME
    from stopwise.formats.writing import check_destination, write_table

    if export is not None:
        check_destination(export)
        if export.name == FILE_NAME:
            raise InputError(f"{export}: that is a journal's name. Give --export another.")
    if not more and ((folder / FILE_NAME).exists() or not any(folder.rglob(FILE_NAME))):
        return _report_one(folder, out, markdown, export, as_json=json)
    page = out or (Path("runs.html") if more else folder / "report.html")
    overview = report_runs([folder, *more], page, markdown=markdown)
    if export is not None:
        write_table(
            ({k: v for k, v in run.items() if k != "tasks"} for run in overview.runs), export
        )
    print(dumps(overview.to_dict()) if json else overview)
    note(f"The report is in {page}.")
    return 0


def _report_one(
    folder: Path, out: Path | None, markdown: Path | None, export: Path | None, *, as_json: bool
) -> int:
    from stopwise.formats.journal import read_journal
    from stopwise.formats.writing import export_compared
    from stopwise.methods.naming import is_comparison
    from stopwise.report.destination import MARKDOWN_ENDINGS, check_destination, write_text
    from stopwise.report.markdown import pull_request_summary
    from stopwise.report.page import write_report

    journal = read_journal(folder)
    page, stored = out or journal.path.with_name("report.html"), journal.stored_result()
    if markdown is not None:
        check_destination(markdown, MARKDOWN_ENDINGS)
    if export is not None and not is_comparison(stored.values):
        raise InputError(
            f"{folder}: --export takes a comparison or several runs. For this run's scores: "
            f"stopwise import {folder} --out {export}"
        )
    write_report(folder, page)
    if markdown is not None:
        write_text(markdown, pull_request_summary(stored.summary))
    if export is not None:
        export_compared(stored.values, export)
    print(dumps(stored.values) if as_json else page)
    return 0


def ask(
    folder: Path, /, *, out: _File = None, api_key_env: _Keys = (), limits: LimitOptions
) -> int:
    """Write what a run is waiting for: a sheet for raters, a list of ids or a batch of requests.

    Parameters
    ----------
    folder
        The run's folder.
    out
        The file to write, which must be new. By default, a numbered one in the run's folder, such
        as sheet-1.csv. Its path is printed.
    """
    from stopwise.cli import job

    with _with_keys(api_key_env):
        return job.ask(folder, out, _given(limits))


def tell(
    folder: Path,
    /,
    *files: Annotated[Path, Parameter(metavar="FILE")],
    role: Annotated[str | None, Parameter(name="--for", metavar="MODEL")] = None,
    give_up: _Switch = False,
    only_asked: _Switch = False,
    same_model: _Switch = False,
    rerun: _Switch = False,
    metric: Annotated[tuple[str, ...], _repeatable("NAME")] = (),
    column: Annotated[tuple[str, ...], _repeatable("ROLE=NAME")] = (),
    api_key_env: _Keys = (),
    limits: LimitOptions,
    output: OutputOptions,
) -> int:
    """Read the ratings or results that a run was waiting for, and show where it then stands.

    It exits as the run would, so with 3 while more are awaited.

    Parameters
    ----------
    folder
        The run's folder.
    files
        Rated sheets, a harness's logs or a batch's output, or folders of them. They may be
        incomplete, and a file that was read before does no harm.
    role
        Whose results they are, if the run has several such models: model, against, or a
        candidate's name.
    give_up
        Stop waiting for the calls that these files do not answer, and count them as failed calls.
    only_asked
        In a harness's logs, pass over results that were not asked for, such as second tries.
    same_model
        The logs are of the run's model, though they give it another name than earlier logs did.
    rerun
        The logs are of a new run, though they equal ones that were read before.
    metric
        The metric, scorer or column to read from the logs, now and in later rounds.
    column
        Say which column holds what, as in item=instance, now and in later rounds.
    """
    from stopwise.cli import job
    from stopwise.scorers.jobs import Told

    told = Told(
        paths=files,
        role=role,
        give_up=give_up,
        only_asked=only_asked,
        same_model=same_model,
        rerun=rerun,
        metrics=metric,
        columns=ReadOptions(column=column).for_items()["columns"] or {},
    )
    with _with_keys(api_key_env):
        return job.tell(folder, told, _given({**limits, **output.given()}))


@contextmanager
def _with_keys(words: tuple[str, ...]) -> Iterator[None]:
    from stopwise.cli.output import note
    from stopwise.scorers.access import naming_keys

    with naming_keys(words) as keys:
        yield
    for variable in keys.unused():
        note(f"{variable} was not used, because the run calls no such server.")


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def demo(folder: Path | None = None, /, *, all: _Switch = False) -> int:
    """Try the everyday commands on simulated models, offline, and keep the files to play with.

    Parameters
    ----------
    folder
        A new or empty folder. By default, stopwise-demo.
    all
        Show every kind of evaluation, with more of each result.
    """
    from stopwise.cli.demo.tour import run_demo

    if folder is None:
        names = (Path("stopwise-demo" + (f"-{n}" if n > 1 else "")) for n in itertools.count(1))
        folder = next(name for name in names if not name.exists())
    elif folder.is_dir() and any(folder.iterdir()):
        raise InputError(f"{folder}: this folder has files in it. Name a new or empty one.")
    run_demo(folder, whole=all)
    return 0


def benchmarks() -> int:
    """List the benchmarks that can be given by name, and whose public results serve as history."""
    from stopwise.formats.public.catalogue import BENCHMARKS
    from stopwise.formats.public.store import table_path

    for name, entry in BENCHMARKS.items():
        holds = "questions" if entry.instruction else "ids without questions"
        state = "downloaded" if table_path(entry).exists() else f"{entry.megabytes} MB to download"
        print(f"{name}: {entry.about}")
        print(f"  {entry.items:,} {holds}, results of {len(entry.models)} models, {state}")
        print(f"  From {' and '.join(entry.repositories)} on GitHub ({entry.licence})\n")
    print("Run one:              stopwise estimate gsm8k --model openai:NAME --base-url URL")
    print("Use only its results: stopwise estimate FILE --history public:gsm8k --model ...")
    return 0


def questions(
    name: str | None = None,
    /,
    *,
    count: Annotated[int, _Count] = 500,
    out: _File = None,
    where: Annotated[tuple[str, ...], _repeatable("NAME=VALUES")] = (),
    seed: Annotated[int | None, _Count] = None,
) -> int:
    """Write a built-in benchmark's generated questions as an items file.

    Parameters
    ----------
    name
        The benchmark, or reasoning-gym:NAME. Without one, list the benchmarks.
    count
        How many questions to write.
    out
        A .jsonl, .csv or .parquet file. Without one, show the parameters and one question.
    where
        Hold a parameter to some values, as in depth=2,3. May be repeated.
    seed
        Makes the questions reproducible.
    """
    from stopwise import tasks
    from stopwise.cli.output import note
    from stopwise.formats.writing import check_destination, write_items
    from stopwise.methods.procedure import seed_from

    if name is None:
        if out is not None:
            raise InputError("Name a benchmark. To list them: stopwise questions")
        for known in tasks.NAMES:
            print(f"{known:<20}{', '.join(tasks.get(known).space.parameters)}")
        print(f"{'reasoning-gym:NAME':<20}the levels of that generator's curriculum")
        return 0
    benchmark, held, seed = tasks.get(name), dict(map(_held, where)), seed_from(seed)
    if out is None:
        (item,) = benchmark.items(1, where=held, rng=seed)
        for parameter, values in benchmark.space.parameters.items():
            print(f"{parameter}: {values!r}")
        print(f"\n{item.text}\n\nExpected: {item.answer}")
        note("To write such questions to a file, add --out FILE.")
        return 0
    check_destination(out)
    write_items(benchmark.items(count, where=held, rng=seed), out)
    note(f"Wrote {count:,} questions to {out}, with seed {seed}.")
    return 0


def _held(text: str) -> tuple[str, list[Any]]:
    name, _, values = text.partition("=")
    if not values:
        raise InputError(f"--where is {text!r}; give a name and values, as in depth=2,3.")
    return name.strip(), [_value(value.strip()) for value in values.split(",")]


def _value(text: str) -> Any:
    try:
        return loads(text)
    except ValueError:
        return text
