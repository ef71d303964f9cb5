"""Every Eval Ever.

:Give: The JSON Lines of instances, with or without the file of aggregates beside it.
:Model: ``model_id``.
:Task: ``evaluation_name``, without a filter.
:Item id: ``sample_id``.
:Metrics: Each result of the evaluation.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from stopwise.formats.cells import as_text
from stopwise.formats.files import File
from stopwise.formats.logs.base import Log, Sample, dig, has_keys, number, one_text, with_choices
from stopwise.formats.options import Options

NAME = "Every Eval Ever"

Key = tuple[str, str | None]
"""An evaluation's name, and which of its results a row belongs to."""


def locate(file: File) -> list[Path] | None:
    if has_keys(file.first, "model_id", "evaluation_name", "sample_id", "evaluation"):
        return [file.path]
    if not has_keys(file.first, "model_info", "evaluation_results"):
        return None
    names = (f"{file.path.stem}_samples.jsonl", f"{file.path.stem}.jsonl")
    return [path for path in map(file.path.with_name, names) if path.is_file()]


def read(file: File, options: Options) -> Iterator[Log]:
    path = file.path.with_name(re.sub(r"(_samples)?\.[^.]*$", "", file.path.name) + ".json")
    aggregates = dig(File(path).first, "evaluation_results") if path.is_file() else None
    stated = {_key(result): result for result in aggregates or ()}
    runs: defaultdict[tuple[str, str], defaultdict[Key, list[Any]]]
    runs = defaultdict(lambda: defaultdict(list))
    for _, row in file.values():
        # An evaluation that came from lm-eval has its filter at the end of its name.
        task = row["evaluation_name"].removesuffix(f"/{dig(row, 'metadata', 'filter')}")
        runs[row["model_id"], task][_key(row)].append(row)
    for (model, task), results in runs.items():
        metrics = {key: _metric(key, task, list(results)) for key in results}
        for key, rows in results.items():
            metric, result = metrics[key], stated.get(key)
            yield Log(
                model=model,
                task=task,
                samples=[_sample(row, metric) for row in rows],
                means={metric: number(dig(result, "score_details", "score"))},
                losses=[metric] if dig(result, "metric_config", "lower_is_better") else [],
            )


def _key(record: Mapping[str, Any]) -> Key:
    return record["evaluation_name"], record.get("evaluation_result_id")


def _metric(key: Key, task: str, keys: list[Key]) -> str:
    name, result = key
    if name == task:
        return result or "score"
    return name if sum(other == name for other, _ in keys) == 1 else f"{name}/{result}"


def _sample(row: Mapping[str, Any], metric: str) -> Sample:
    score = dig(row, "evaluation", "score")
    score = dig(row, "evaluation", "is_correct") if score is None else score
    turns = row.get("messages") or row.get("interactions") or ()
    said = [turn.get("content") for turn in turns if turn.get("role") == "assistant"]
    return Sample(
        str(row["sample_id"]),
        {metric: None if row.get("error") else number(score)},
        text=with_choices(as_text(dig(row, "input", "raw")), dig(row, "input", "choices")),
        answer=one_text(dig(row, "input", "reference")),
        response=one_text(dig(row, "output", "raw") or said[-1:]),
    )
