"""lm-evaluation-harness.

:Give: The output of ``--log_samples``: a file of samples for each task, beside one file of results.
:Model: ``model_name``, with ``@REVISION`` if that is not ``main``.
:Task: The subtask.
:Item id: ``doc_id``.
:Metrics: ``METRIC``, or ``METRIC,FILTER``.

Samples are paired with their results file by the time in their names. Without that file, the folder
names the model. The text is the document's question field with any passage that the prompt shows,
or else the whole prompt. Metrics that have no value for one document, such as BLEU, are not
offered.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from stopwise.formats.cells import as_text
from stopwise.formats.files import File
from stopwise.formats.logs.base import (
    Log,
    Sample,
    dig,
    has_keys,
    letter,
    number,
    one_text,
    with_choices,
)
from stopwise.formats.options import Options

NAME = "lm-eval"

_TIME = re.compile(r"_?\d{4}-\d\d-\d\dT\d\d[-:]\d\d[-:]\d\d(?:\.\d+)?")
_QUESTION_FIELDS = ("question", "problem", "query", "prompt", "input", "goal", "sentence")
_CHOICE_FIELDS = ("choices", "options")
_NOT_PASSAGE = re.compile(
    r"choice|option|ending|answer|target|label|gold|solution|subject|category|topic|^[a-j]$", re.I
)
_NOT_METRICS = frozenset(
    {"doc_id", "doc", "target", "arguments", "resps", "filtered_resps", "filter", "metrics"}
    | {"doc_hash", "prompt_hash", "target_hash"}
)


def locate(file: File) -> list[Path] | None:
    if _is_row(file.first) or _is_row(dig(file.first, 0)):
        return [file.path]
    if not _is_results(file.first):
        return None
    if file.first.get("samples"):
        return [file.path]
    beside = _of_same_run(file.path, ".jsonl")
    return [path for path in beside if _task_of(path, file.first) in file.first["results"]]


def read(file: File, options: Options) -> Iterator[Log]:
    if _is_results(file.first):  # What simple_evaluate returns, saved whole.
        for task, rows in file.first["samples"].items():
            yield _log(file.path, task, rows, file.first)
        return
    documents = (File(path).first for path in _of_same_run(file.path, ".json"))
    results: Mapping[str, Any] = next((found for found in documents if _is_results(found)), {})
    # Before 0.4.3 the file held one array.
    rows = file.first if isinstance(file.first, list) else (row for _, row in file.values())
    yield _log(file.path, _task_of(file.path, results), rows, results)


def model_name(results: Mapping[str, Any]) -> str | None:
    """Name the model of a results dictionary. Checkpoints of one model differ by revision."""
    arguments = _arguments(dig(results, "config", "model_args"))
    given = (arguments.get(key) for key in ("peft", "delta", "pretrained", "model", "path"))
    name = results.get("model_name") or next(filter(None, given), dig(results, "config", "model"))
    revision = arguments.get("revision") or "main"
    return as_text(name) if revision == "main" or name is None else f"{name}@{revision}"


def read_sample(row: Mapping[str, Any], *, with_passages: bool = True) -> Sample:
    """Read one row, which holds one document's metrics under one filter."""
    names = row.get("metrics") or [key for key in row if key not in _NOT_METRICS]
    scores = {_metric(name, row.get("filter")): number(row.get(name)) for name in names}
    requests = _requests(row)
    fields = {str(key).lower(): value for key, value in (row.get("doc") or {}).items()}
    asked = [fields[key] for key in _QUESTION_FIELDS if isinstance(fields.get(key), str)]
    own_choices = dig([fields[key] for key in _CHOICE_FIELDS if _is_texts(fields.get(key))], 0)
    # A whole prompt already shows any choices that the model was to see.
    question, choices = (asked[0], own_choices) if asked else (dig(requests, 0, 0), None)
    passage = ""
    if asked and with_passages:
        question = _with_passages(asked[0], row["doc"], as_text(dig(requests, 0, 0)) or "")
        if question.endswith(f"\n\n{asked[0].strip()}"):
            passage = question.removesuffix(asked[0].strip())
            question = passage + asked[0]
    answer, response = one_text(row.get("target")), dig(row, "resps", 0, 0)
    endings = [request[1] for request in requests if isinstance(dig(request, 1), str)]
    if len(endings) > 1 and all(request[0] == requests[0][0] for request in requests):
        letters = [letter(at) for at in range(len(endings))]
        if [ending.strip(" ()") for ending in endings] != letters:
            choices = endings
        answer = {str(at): name for at, name in enumerate(letters)}.get(answer or "", answer)
    return Sample(
        str(row["doc_id"]),
        scores,
        text=with_choices(as_text(question), choices),
        answer=answer,
        response=as_text(response) if isinstance(response, str) and not endings else None,
        passage=passage,
    )


def _with_passages(question: str, doc: Mapping[str, Any], prompt: str) -> str:
    """Add the document's other texts that the prompt shows, such as a passage, in its order."""
    others = {key: value for key, value in doc.items() if not _NOT_PASSAGE.search(str(key))}
    texts = {text.strip() for text in _texts_in(others) if len(text.split()) > 1}
    shown = {text for text in texts if text in prompt} | {question.strip()}
    parts = [text for text in shown if not any(text in other for other in shown - {text})]
    return question if parts == [question.strip()] else "\n\n".join(sorted(parts, key=prompt.rfind))


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for entry in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(entry)


def _log(path: Path, task: str, rows: Iterable[Any], results: Mapping[str, Any]) -> Log:
    stated = {key: v for key, v in (dig(results, "results", task) or {}).items() if "," in key}
    filters = list(dict.fromkeys(key.partition(",")[2] for key in stated))
    name = model_name(results)
    folder = path.resolve().parent.name.replace("__", "/")
    directions = dig(results, "higher_is_better", task) or {}
    samples = _merged(_with_filters(rows, filters))
    metrics = {metric for sample in samples for metric in sample.scores}
    times = _TIME.findall(path.name)
    return Log(
        model=name or folder,
        task=task,
        samples=samples,
        means={key.removesuffix(",none"): number(value) for key, value in stated.items()},
        count=dig(results, "n-samples", task, "effective"),
        losses=[metric for metric in metrics if directions.get(metric.split(",")[0]) is False],
        model_settings=_arguments(dig(results, "config", "model_args")),
        task_settings=_task_settings(results, task),
        run=path.resolve().with_name(times[-1].lstrip("_")) if times else None,
        notes=[] if name else [f"with no results file, the model is named {folder!r}, by folder."],
    )


def _arguments(given: Any) -> dict[str, Any]:
    if isinstance(given, str):
        return dict(pair.strip().partition("=")[::2] for pair in given.split(",") if pair.strip())
    return dict(given or {})


def _task_settings(results: Mapping[str, Any], task: str) -> dict[str, Any]:
    return {
        **_arguments(dig(results, "configs", task, "generation_kwargs")),
        **_arguments(dig(results, "config", "gen_kwargs")),
        "num_fewshot": dig(results, "n-shot", task),
        "system_instruction": results.get("system_instruction"),
        "chat_template": (results.get("chat_template_sha") or "")[:8],
        "model_sha": (dig(results, "config", "model_sha") or "")[:8],
    }


def _with_filters(rows: Iterable[Any], filters: list[str]) -> Iterator[Sample]:
    """Older rows do not name their filter, but come in the order of the filters."""
    seen: Counter[Any] = Counter()
    for row in rows:
        turn = seen[row["doc_id"]]
        seen[row["doc_id"]] += 1
        unnamed = f"filter-{turn + 1}" if turn else "none"
        yield read_sample({"filter": dig(filters, turn) or unnamed} | row)


def _merged(samples: Iterable[Sample]) -> list[Sample]:
    """Join the rows that hold one call under different filters."""
    tries: defaultdict[str, list[Sample]] = defaultdict(list)
    for sample in samples:
        earlier = tries[sample.item]
        if earlier and sample.scores.keys().isdisjoint(earlier[-1].scores):
            earlier[-1] = replace(earlier[-1], scores={**earlier[-1].scores, **sample.scores})
        else:
            earlier.append(sample)
    return [sample for group in tries.values() for sample in group]


def _requests(row: Mapping[str, Any]) -> list[list[Any]]:
    requests = row.get("arguments") or []
    if isinstance(requests, dict):
        return [list(request.values()) for request in requests.values()]
    return [list(request) for request in requests]


def _metric(name: str, filter_name: str | None) -> str:
    return name if filter_name in (None, "none") else f"{name},{filter_name}"


def _is_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(entry, str) for entry in value)


def _is_row(value: Any) -> bool:
    return has_keys(value, "doc_id", "filtered_resps")


def _is_results(value: Any) -> bool:
    return has_keys(value, "results", "versions") and isinstance(value["results"], dict)


def _of_same_run(path: Path, ending: str) -> list[Path]:
    """List the neighbours with the same time in their names, since runs may share a folder."""
    time = _TIME.findall(path.name)[-1:]
    beside = (other for other in path.parent.iterdir() if other != path and other.is_file())
    return sorted(
        other
        for other in beside
        if other.name.removesuffix(".gz").endswith(ending)
        and _TIME.findall(other.name)[-1:] == time
    )


def _task_of(path: Path, results: Mapping[str, Any]) -> str:
    """Read the task from the file's name, which old versions began with the model's arguments."""
    name = _TIME.sub("", re.sub(r"\.jsonl?(\.gz)?$", "", path.name))
    if name.startswith("samples_"):
        return name.removeprefix("samples_")
    tasks = [task for task in results.get("results", ()) if name.endswith(f"_{task}")]
    return max(tasks, key=len, default=name)
