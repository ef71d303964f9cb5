"""lighteval.

:Give: The output folder, or a file of ``--save-details``.
:Model: ``model_name``, or else its folder.
:Task: Its name, without the number of shots.
:Item id: The document's id, or else a digest of its question.
:Metrics: Each metric that is a number.

The files are ``details/MODEL/TIME/details_TASK_TIME.parquet``, beside ``results/MODEL``.
"""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from stopwise.formats.cells import as_text
from stopwise.formats.columns import content_id
from stopwise.formats.files import File
from stopwise.formats.logs.base import Log, Sample, dig, has_keys, letter, number, with_choices
from stopwise.formats.options import Options
from stopwise.formats.tables import read_table

NAME = "lighteval"

_TIME = r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d(?:\.\d+)?"
_FILE = re.compile(rf"(?:details_)?(.*?)(?:(?:\||__)(\d+))?(?:_({_TIME}))?")
_COLUMNS = ("doc", "metric", "model_response")
_EARLY_COLUMNS = ("example", "metrics", "predictions", "choices", "gold_index", "gold")


def locate(file: File) -> list[Path] | None:
    if has_keys(file.first, "config_general", "results"):
        time = file.path.stem.removeprefix("results_")
        folder = _counterpart(file.path.resolve().parent, "results", "details")
        return sorted((folder / time).glob("details_*.parquet")) if folder else []
    if file.kind != "parquet":
        return None
    try:
        schema = pl.scan_parquet(file.path, glob=False).collect_schema()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return None  # The reader of tables says what is wrong with it.
    is_known = any(
        set(names) <= schema.keys() and schema[names[1]] == pl.Struct
        for names in (_COLUMNS, _EARLY_COLUMNS)
    )
    return [file.path] if is_known else None


def read(file: File, options: Options) -> Iterator[Log]:
    named = _FILE.fullmatch(file.path.stem)
    task, shots, time = named.groups() if named else (file.path.stem, None, None)
    folder = file.path.resolve().parent
    of_model = folder.parent if folder.name == time else folder
    beside = (_counterpart(of_model, "details", "results") or folder) / f"results_{time}.json"
    results = File(beside).first if beside.is_file() else {}
    general = results.get("config_general") or {}
    stated = dig(results, "results", f"{task}|{shots}") or {}
    configs = results.get("config_tasks") or {}
    config = configs.get(f"{task}|{shots}") or configs.get(task) or {}
    cells = read_table(file, ())
    is_early = "doc" not in cells.columns
    rows = zip(*map(cells.values, _EARLY_COLUMNS if is_early else _COLUMNS), strict=True)
    yield Log(
        model=general.get("model_name") or _model_by_folder(of_model),
        task=task,
        samples=[_early_sample(*row) if is_early else _sample(*row) for row in rows],
        means={name: number(value) for name, value in stated.items()},
        losses=list(_losses(config)),
        model_settings=general.get("model_config") or {},
        task_settings={"num_fewshot": shots},
        run=folder if folder.name == time else folder / (time or file.path.name),
    )


def _counterpart(folder: Path, own: str, other: str) -> Path | None:
    """Go from a model's folder under `own` to its folder under `other`."""
    root = next((parent for parent in folder.parents if parent.name == own), None)
    return root and root.with_name(other) / folder.relative_to(root)


def _model_by_folder(folder: Path) -> str:
    is_of_organisation = folder.parent.parent.name == "details"
    return f"{folder.parent.name}/{folder.name}" if is_of_organisation else folder.name


def _sample(doc: Mapping[str, Any], metrics: Mapping[str, Any] | None, response: Any) -> Sample:
    text, choices = as_text(doc["query"]), doc.get("choices") or []
    golds = doc["gold_index"] if isinstance(doc["gold_index"], list) else [doc["gold_index"]]
    answer = as_text(dig(choices, golds[0])) if golds else None
    letters = [letter(at) for at in range(len(choices))]
    # The choices of a task that is answered in prose are just its acceptable answers.
    if answer and len(choices) > len(golds) and [str(c).strip(" ()") for c in choices] != letters:
        text, answer = with_choices(text, choices), letters[golds[0]]
    return Sample(
        as_text(doc.get("id")) or content_id(text),
        {name: number(value) for name, value in (metrics or {}).items()},
        text=text,
        answer=answer and answer.strip(),
        response=as_text(dig(response, "text", 0)),
    )


def _early_sample(
    example: str, metrics: Mapping[str, Any], said: Any, choices: Any, gold_index: Any, gold: Any
) -> Sample:
    """Early versions wrote no ids, and a prediction that may be a log-probability."""
    doc = {
        "query": example,
        "choices": choices or gold,
        "gold_index": gold_index if choices else list(range(len(gold or ()))),
    }
    return _sample(doc, metrics, {"text": [text for text in said or () if isinstance(text, str)]})


def _losses(config: Mapping[str, Any]) -> Iterator[str]:
    for metric in config.get("metrics") or config.get("metric") or ():
        direction = dig(metric, "higher_is_better")
        if isinstance(direction, dict):
            yield from (name for name, is_higher in direction.items() if not is_higher)
        elif direction is False:
            yield metric["metric_name"]
