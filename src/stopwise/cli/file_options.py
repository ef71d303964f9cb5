"""Options that say how files are read, and where the output goes."""

from pathlib import Path
from typing import Any

from stopwise.cli.model_options import Pairs
from stopwise.cli.options import REQUIRED, Options, option
from stopwise.data.errors import InputError

_OWN = "In place of the run's."


class ItemOptions(Options, section="Reading files"):
    """How items are read."""

    column: Pairs = option(
        "Say which column holds what, as in answer=gold. ROLE is model, task, item, score, "
        "variant, response, text or answer. NAME may be a JMESPath path into a row, such as "
        "metrics.f1, or nothing if there is no such column. May be repeated.",
        (),
        metavar="ROLE=NAME",
    )
    split: str = option(
        "The split to read from a dataset folder, a split column or HELM's logs. "
        'Give "all" for every one.',
        "test",
        metavar="NAME",
    )
    sheet: str | None = option(
        "The sheet to read from a workbook that has several.", metavar="NAME"
    )

    def for_items(self) -> dict[str, Any]:
        """Return the options of `read_items`."""
        columns = self.column
        if not isinstance(columns, dict):
            if bare := [pair for pair in columns if "=" not in pair]:
                raise InputError(f"--column is {bare[0]!r}; give ROLE=NAME, such as item=qid.")
            columns = dict(pair.split("=", 1) for pair in columns)
        return {"columns": columns, "split": self.split, "sheet": self.sheet}


class ReadOptions(ItemOptions, section="Reading files"):
    """How items and recorded results are read."""

    metric: tuple[str, ...] = option(
        "The metric, scorer or column to read where there are several. Repeat it for mixed tasks.",
        (),
        metavar="NAME",
    )
    merge: tuple[str, ...] = option(
        "Count the runs of this model as its repeats. NAME=RUN,RUN merges any runs. May be "
        "repeated.",
        (),
        metavar="NAME",
    )
    history_items: tuple[Path, ...] = option(
        "The questions of results that are kept without their text. May be repeated.",
        (),
        metavar="FILE",
    )

    def for_results(self) -> dict[str, Any]:
        """Return the options of `read_results`."""
        own = {"metric": self.metric, "merge": self.merge, "items": self.history_items}
        return own | self.for_items()


class TaskTable(Options):
    """A table ``[tasks.NAME]`` of a TOML file: items with options of their own."""

    items: str = option("A table, a named benchmark or a harness's task.", REQUIRED)
    system: str | None = option(_OWN)
    prompt: str | None = option(_OWN)
    temperature: float | None = option(_OWN)
    reply_tokens: int | None = option(_OWN)
    sampling: Pairs = option(_OWN, ())
    grader: str | None = option(_OWN)
    rubric: str | None = option(_OWN)
    baseline: str | None = option(_OWN)
    on_reply: Pairs = option(_OWN, ())
    column: Pairs = option(_OWN, ())
    split: str | None = option(_OWN)
    sheet: str | None = option(_OWN)
    metric: tuple[str, ...] = option(_OWN, ())
    task_arg: Pairs = option(_OWN, ())
    model_role: Pairs = option(_OWN, ())


class SuiteOptions(Options):
    tasks: dict[str, TaskTable] = option("The suite's parts, by name.", {}, form="file")
    task: tuple[str, ...] = option(
        "Keep only this task of the items, or this [tasks.NAME] of --config. May be repeated.",
        (),
        metavar="NAME",
    )


class EmbedderOptions(Options, section="Embeddings"):
    embedder: str | None = option(
        "What turns text into vectors, to tell which questions are alike: hashed (the default), "
        "onnx:NAME, openai:NAME or vectors:PATH.",
        metavar="SPEC",
    )
    embedder_url: str | None = option(
        "The address of an OpenAI-compatible embeddings endpoint.", metavar="URL"
    )
    embedder_key_env: str | None = option(
        "The environment variable that holds that endpoint's key. By default, the provider's own.",
        metavar="VARIABLE",
    )


class OutputOptions(Options, section="Output"):
    json: bool = option("Print the result as one JSON object.", False)
    report: Path | None = option("Also write a self-contained HTML page.", metavar="FILE")
    markdown: Path | None = option(
        "Also write a short Markdown summary, for a pull request.", metavar="FILE"
    )
    quiet: bool = option("Show no progress.", False)


class DryRunOptions(Options, section="Running"):
    dry_run: bool = option(
        "Forecast the calls and the cost, and show the first requests, their graders and expected "
        "answers, and what the history covers. No call is made.",
        False,
    )
