"""`report_runs`: one report over several runs, with the command that would settle each drop."""

import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

from stopwise.cli.endpoints import overridden
from stopwise.cli.file_options import OutputOptions
from stopwise.cli.flags import own_options
from stopwise.cli.kinds import kind_of
from stopwise.cli.model_options import EndpointOptions, ModelOptions
from stopwise.cli.options import Option, flag_of
from stopwise.cli.signatures import options_of
from stopwise.cli.spec import Spec, typed, working_folder
from stopwise.data.errors import check_path, hearing_warnings, warn
from stopwise.formats.journal import Journal
from stopwise.methods.naming import without_credentials
from stopwise.report.destination import (
    MARKDOWN_ENDINGS,
    PAGE_ENDINGS,
    check_destination,
    write_text,
)
from stopwise.report.markdown import pull_request_summary
from stopwise.report.runs import (
    ComparableRuns,
    Drop,
    Overview,
    Run,
    drops,
    overview_of,
    read_boards,
    run_folders,
)
from stopwise.scorers.command import split_words

Place = str | os.PathLike[str]
_OF_THAT_RUN = (
    "items", "model", "models", "texts", "name", "model_arg", "step", "run", "seed", "lag",
    "budget", "max_tokens", "max_cost", "expect", *OutputOptions.names(),
)  # fmt: skip
_OF_THE_SCORE = (
    "grader", "rubric", "on_reply", "system", "prompt", "temperature", "reply_tokens", "sampling",
    "task_arg", "model_role", "metric", "failure_score", "repeats", "reduce", "baseline", "task",
    "tasks",
)  # fmt: skip
_TEXTS = ("system", "prompt", "rubric")
_HIDDEN = re.compile(r"\[hidden (\w+)\]")


def report_runs(
    folders: Place | Iterable[Place], out: Place | None = None, *, markdown: Place | None = None
) -> Overview:
    """Set runs side by side: a curve of those that have a `step`, and a leaderboard of the rest.

    No model is called. Runs on different items, weights or scales are kept apart. A step that
    looks like a drop is flagged, with the `compare` command that would settle it.

    Parameters
    ----------
    folders
        Runs of `estimate`, `certify`, `gate` or `ability`, or folders that hold such runs.
    out, markdown
        An HTML page and a Markdown summary to write.

    Returns
    -------
    Overview
        With `runs`, `drops` and `warnings`.

    Notes
    -----
    **Curves.** Training runs are told apart by their models' names, or by the folders that hold
    them. Of several runs at one step, the one with the most calls is shown. `estimate` and `gate`
    also give a curve for each task. A gate stops once it can decide, so its points are too rough
    for a curve. Unfinished and damaged runs are left out, and named.

    **A step is flagged** in two cases:

    - It is worse than the step before, by more than the facing halves of their intervals added in
      quadrature.
    - Its interval lies wholly below that of the best step since the last flag. This catches a slow
      decline.

    A loss of under 1% of the score range is never flagged, and tasks are not screened. A flag is
    not a verdict, so ``stopwise report`` exits with 0 either way.

    **The command** has the options of the later run, and draws its own items. Both checkpoints must
    still be served under the names and addresses that their runs used. If no command could reach
    both, as when they were served under one name or were Python objects, the report gives the
    Python call instead.
    """
    page, note = (
        _checked("out", out, PAGE_ENDINGS),
        _checked("markdown", markdown, MARKDOWN_ENDINGS),
    )
    given = [folders] if isinstance(folders, str | os.PathLike) else folders
    with hearing_warnings() as heard:
        boards = read_boards(run_folders(check_path("A run", folder) for folder in given))
        for board in boards:
            if unlike := unlike_options(run.journal for run in board.runs):
                warn(
                    f"The runs on {board.benchmark} differ in {', '.join(unlike)}, so a change in "
                    "the score may not be the model's."
                )
        fallen = {
            run: _flag(board, run, earlier)
            for board in boards
            for curve in board.curves.values()
            for run, earlier in drops(curve)
        }
        flags = [drop for drop, _ in fallen.values()]
        overview = overview_of(boards, flags, [proof for _, proof in fallen.values()], list(heard))
    if page is not None:
        from stopwise.report.charts.runs import charts_of_board
        from stopwise.report.page import lay_out

        charts = [chart for board in boards for chart in charts_of_board(board, fallen)]
        tone = "open" if fallen else "plain"
        write_text(page, lay_out(overview.summary, charts, title="report", tone=tone))
    if note is not None:
        write_text(note, pull_request_summary(overview.summary))
    return overview


def _checked(name: str, place: Place | None, endings: tuple[str, ...]) -> Path | None:
    if place is None:
        return None
    check_destination(path := check_path(name, place), endings)
    return path


def _flag(board: ComparableRuns, run: Run, earlier: Run) -> tuple[Drop, tuple[str, str]]:
    """Describe a drop, and give the sentence and the command that lead to its proof."""
    scale, (now, then) = run.scale, (run.values["estimate"], earlier.values["estimate"])
    sentence = (
        f"On {board.benchmark}, step {run.step:,} ({run.model}) looks like a drop: about "
        f"{scale.show(now)}, after {scale.show(then)} at step {earlier.step:,}. "
    )
    command = None
    try:
        shown = command = compare_command(run.journal, earlier.journal)
        sentence += "To settle it:"
    except NoCommandError as reason:
        sentence += (
            f"No command line can settle it, because {reason}. In Python, with `new` scoring "
            f"step {run.step:,} and `old` step {earlier.step:,}, and any weights that the runs had:"
        )
        shown = f"print(sw.compare({', '.join(['new, old, items', *_own_options(run)])}))"
    drop = Drop(
        benchmark=board.benchmark,
        model=run.model,
        step=run.step,
        since=earlier.step,
        change=now - then,
        command=command,
    )
    return drop, (sentence, shown)


def _own_options(run: Run) -> Iterator[str]:
    """Write the keywords that say what the run's scores are, where they are not the defaults."""
    usual = {"score_range": [0, 1], "lower_is_better": False, "repeats": 1, "reduce": "mean"}
    for name, default in usual.items():
        if (value := run.values.get(name, default)) != default:
            yield f"{name}={tuple(value) if isinstance(value, list) else value!r}"


class NoCommandError(Exception):
    """Why no command line can compare the two runs' models."""


def unlike_options(journals: Iterable[Journal]) -> list[str]:
    """Name the flags that bear on a score and differ among the runs that recorded theirs."""
    seen = []
    for journal in journals:
        if spec := journal.header.get("spec"):
            options, texts = spec["options"], spec["options"].get("texts", {})
            seen.append({n: texts.get(str(options.get(n)), options.get(n)) for n in _OF_THE_SCORE})
            seen[-1]["tasks"] = options.get("tasks") or None  # Older runs lack the empty table.
    unlike = (n for n in _OF_THE_SCORE if any(run[n] != seen[0][n] for run in seen))
    return ["[tasks]" if name == "tasks" else flag_of(name) for name in unlike]


def compare_command(new: Journal, old: Journal) -> str:
    """Write the command, with the options of the new run. Keys stay in their variables."""
    (ours, folder), (theirs, other_folder) = _specified(new), _specified(old)
    if unlike := unlike_options([new, old]):
        raise NoCommandError(f"the runs differ in {', '.join(unlike)}")
    if folder != other_folder:
        raise NoCommandError("the runs were started from different folders")
    model, against = (_spelled_out(spec.model, spec, ours) for spec in (ours, theirs))
    if model == against:
        raise NoCommandError("both runs reached their checkpoint under one name and address")
    options = {name: value for name, value in vars(ours).items() if name not in _OF_THAT_RUN}
    if options.get("over") != "population":
        options.pop("over", None)  # By default compare allows for the noise of a rerun.
    kind, _, judge = (ours.grader or "").partition(":")
    if kind == "judge":
        options["grader"] = f"judge:{_spelled_out(judge, ours, ours)}"
    items = f"./{ours.items}" if ours.items.startswith("-") else ours.items
    words = ["stopwise", "compare", items, "--model", model, "--against", against]
    words += _flags(options_of("compare"), _with_texts(options, ours, folder))
    if any(without_credentials(word) != word for word in map(_without_variables, words)):
        raise NoCommandError("their options hold what may be a credential")
    command = _HIDDEN.sub(r"""'"$\1"'""", shlex.join(words))
    if folder != Path.cwd():
        command = f"(cd {shlex.quote(str(folder))} && {command})"
    if not command.replace("\n", "").isprintable():
        raise NoCommandError("their options hold characters that cannot be printed")
    return command


def _specified(journal: Journal) -> tuple[Spec, Path]:
    if not (record := journal.header.get("spec")):
        raise NoCommandError("the models were given as Python objects")
    verb = journal.header["verb"]
    if "templates" in options_of(verb):
        raise NoCommandError("compare asks each item in one wording")
    spec = Spec(verb, typed(options_of(verb), record["options"], f"{journal.path}, line 1"))
    return spec, working_folder(spec, journal.path.parent.resolve(), record["directories"])


def _spelled_out(model: str, run: ModelOptions, shared: ModelOptions) -> str:
    """Write a model with whatever its own run gave it and the `shared` options do not."""
    spec, named = run.named(model)
    kind, _, rest = spec.partition(":")
    if not kind_of(kind).sends_requests:
        return spec
    name, *words = split_words(rest)
    pairs = list(takewhile(lambda word: not word.startswith("-"), words))
    server = EndpointOptions(base_url=run.base_url, api_key_env=run.api_key_env)
    own = overridden(overridden(server, named), own_options(spec, words[len(pairs) :]))
    if own.base_url is None and shared.base_url is not None:
        raise NoCommandError("one of the runs took its address from the environment")
    if (own.base_url, own.api_key_env) == (shared.base_url, shared.api_key_env):
        own = own.changed(base_url=None, api_key_env=None)
    arguments = _as_words(run.model_arg) if kind_of(kind).is_harness else ()
    flags = _flags(
        EndpointOptions.declared(), vars(own.changed(api_key_env=own.api_key_env or None))
    )
    return f"{kind}:{shlex.join([name, *arguments, *pairs, *flags])}"


def _with_texts(options: dict[str, Any], spec: ModelOptions, folder: Path) -> dict[str, Any]:
    """Put in the text of each @FILE that no longer holds what the runs read."""
    for name in _TEXTS:
        if (text := spec.texts.get(options[name])) is not None:
            file = folder / options[name][1:]
            now = file.read_text("utf-8-sig", "replace") if file.is_file() else None
            if now not in (text, f"{text}\n"):
                options[name] = text
    return options


def _flags(options: Mapping[str, Option], values: Mapping[str, Any]) -> Iterator[str]:
    for name, option in options.items():
        value, flag = values.get(name), flag_of(name)
        if value in (None, (), {}, option.default):
            continue
        if option.form != "flag":
            raise NoCommandError(f"only a file of options can give {name}")
        if value is True:
            yield flag
        elif name in ("score_range", "price"):
            yield from (flag, *map(repr, value))
        else:
            words = _as_words(value) if isinstance(value, tuple | dict) else [str(value)]
            for word in [",".join(words)] if name == "task_weights" else words:
                yield from [f"{flag}={word}"] if word.startswith("-") else [flag, word]


def _as_words(values: tuple[Any, ...] | dict[str, Any]) -> list[str]:
    if isinstance(values, tuple):
        return list(map(str, values))
    return [f"{name}={v if isinstance(v, str) else json.dumps(v)}" for name, v in values.items()]


def _without_variables(word: str) -> str:
    return _HIDDEN.sub("[hidden]", word)
