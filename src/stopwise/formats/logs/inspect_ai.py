"""Inspect AI.

:Give: A ``.eval`` or JSON log, or an ``eval_set`` folder.
:Model: The log's model.
:Task: Its name, without the package.
:Item id: The sample's id.
:Metrics: ``SCORER``, or ``SCORER.KEY`` for a dictionary.

C, P, I and N are 1, 0.5, 0 and 0. Other text that is not a number, yes, no, true or false is left
unscored, where Inspect would count 0. A run that was cut off gives the samples that it has. Samples
that a retry copied from an earlier log count once. An errored sample keeps its score only under
``score_on_error``, and one whose judge gave no grade is unscored. A log whose task reports no mean,
but F1 or the like, is refused unless you name its scorer as the metric.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from stopwise.data.errors import listed
from stopwise.formats.cells import as_text
from stopwise.formats.columns import content_id
from stopwise.formats.files import File, json_document
from stopwise.formats.limits import open_archive
from stopwise.formats.logs.base import (
    Log,
    Sample,
    dig,
    has_keys,
    number,
    one_text,
    total,
    with_choices,
)
from stopwise.formats.options import Options

NAME = "Inspect"
ORIGINAL_ID = "stopwise_item"
"""The metadata key that marks a sample which stopwise drew, and holds the item's id."""

MEAN_METRICS = ("accuracy", "mean")
SPREAD_METRICS = ("stderr", "bootstrap_stderr", "bootstrap_std", "std", "var", "ci", "ci_wilson")

# A run that was cut off has only the second.
_HEADERS = ("header.json", "_journal/start.json")
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_NO_VERDICT = "Grade not found in model output"
_LIMITS = ("message_limit", "token_limit", "time_limit", "working_limit")


def locate(file: File) -> list[Path] | None:
    if file.kind == "zip":
        with open_archive(file.path) as archive:
            is_log = not set(_HEADERS).isdisjoint(archive.namelist())
    elif has_keys(file.first, "eval_set_id", "tasks"):
        manifest = file.path.with_name("logs.json")
        listed_logs = locate(File(manifest)) if manifest.is_file() else None
        return listed_logs or sorted(file.path.parent.glob("*.eval"))
    elif isinstance(file.first, dict) and _is_header(next(iter(file.first.values()), None)):
        beside = (file.path.with_name(Path(name).name) for name in file.first)
        return [path for path in beside if path != file.path and path.is_file()]
    else:
        is_log = _is_header(file.first)
    return [file.path] if is_log else None


def read(file: File, options: Options) -> Iterator[Log]:
    if file.kind != "zip":
        yield _log(file.first, file.first.get("samples") or ())
        return
    with open_archive(file.path) as archive:

        def member(name: str) -> Any:
            return json_document(archive.read(name), f"{file}, member {name}")

        # A sample that was written again has two members, and its name leads to the later one.
        names = set(archive.namelist())
        header = member(next(name for name in _HEADERS if name in names))
        samples = sorted((n for n in names if re.fullmatch(r"samples/.*\.json", n)), key=_natural)
        log = _log(header, map(member, samples))
    yield log


def task_name(name: str) -> str:
    """Drop the package, which a task has only when it is run by its registered name."""
    return name.rpartition("/")[2]


def read_sample(sample: Mapping[str, Any], *, score_on_error: bool = False) -> Sample:
    """Read one sample, as a log holds it. An error voids its scores, unless the task keeps them."""

    def resolved(text: str | None) -> str | None:
        stored = dig(sample, "attachments", (text or "").removeprefix("attachment://"))
        return as_text(stored if stored and text and text.startswith("attachment://") else text)

    def words(content: Any) -> str | None:
        if not isinstance(content, list):
            return resolved(as_text(content))
        return "\n".join(resolved(part["text"]) or "" for part in content if dig(part, "text"))

    asked = sample.get("input")
    if isinstance(asked, list):
        turns = (words(turn["content"]) for turn in asked if turn.get("role") != "system")
        asked = "\n\n".join(filter(None, turns))
    said = dig(sample, "output", "choices", 0, "message", "content")
    original = dig(sample, "metadata", ORIGINAL_ID)
    is_void = (sample.get("error") and not score_on_error) or sample.get("invalidation")
    usage = (sample.get("model_usage") or {}).values()
    return Sample(
        str(sample["id"] if original is None else original),
        {} if is_void else {name: _score(value) for name, value in _values(sample)},
        text=with_choices(words(asked), sample.get("choices")),
        answer=one_text(sample.get("target")) or None,
        response=words(said or dig(sample, "output", "completion") or None),
        call=as_text(sample.get("uuid")),
        tokens=total(dig(used, "total_tokens") for used in usage),
        cost=total(dig(used, "total_cost") for used in usage),
    )


def _is_header(value: Any) -> bool:
    return has_keys(dig(value, "eval"), "task", "model")


def _log(header: Mapping[str, Any], records: Iterable[Mapping[str, Any]]) -> Log:
    samples, unreadable, is_drawn = [], set(), False
    spec = header["eval"]
    for record in records:
        sample = read_sample(record, score_on_error=bool(dig(spec, "config", "score_on_error")))
        # A retry of a task keeps its task_id.
        slot = spec.get("task_id") and f"{spec['task_id']}/{record['id']}/{record.get('epoch')}"
        scores = {**sample.scores, **dict.fromkeys(_without_verdict(record))}
        samples.append(replace(sample, slot=slot, scores=scores))
        unreadable |= {v for _, v in _values(record) if isinstance(v, str) and _score(v) is None}
        is_drawn |= dig(record, "metadata", ORIGINAL_ID) is not None
    notes = []
    if (status := header.get("status", "started")) != "success":
        notes.append(f"the run did not finish (status {status}), so it may lack items.")
    if unreadable:
        notes.append(f"scores such as {listed(sorted(unreadable), most=3):.200} are left unscored.")
    total, epochs = dig(header, "results", "total_samples"), dig(header, "eval", "config", "epochs")
    reducers = dig(spec, "config", "epochs_reducer") or ["mean"]
    if (epochs or 1) > 1 and "mean" not in reducers:
        notes.append(
            f"Inspect reduced the epochs by {reducers[0]}, and each is a row here. To replay that "
            f"score, give --repeats {epochs} --reduce {reducers[0]}."
        )
    steps = dig(header, "plan", "steps") or []
    grading = [spec.get("scorers"), spec.get("task_version")]
    return Log(
        model=str(header["eval"]["model"]),
        task=task_name(header["eval"]["task"]),
        samples=samples,
        # Inspect's own figures take each repeat draw for another item.
        means={} if is_drawn else dict(_means(header)),
        count=total // (epochs or 1) if total and not is_drawn else None,
        other_totals={} if is_drawn else dict(_other_totals(header)),
        model_settings=spec.get("model_args") or {},
        task_settings={
            **(dig(header, "plan", "config") or {}),
            **(spec.get("model_generate_config") or {}),
            "base_url": spec.get("model_base_url"),
            "task": spec.get("task_args"),
            "solver": spec.get("solver") or "+".join(step["solver"] for step in steps),
            "solver_args": spec.get("solver_args")
            or {step["solver"]: step.get("params_passed", step.get("params")) for step in steps},
            "role": {
                role: dig(own, "model") for role, own in (spec.get("model_roles") or {}).items()
            },
            **{limit: dig(spec, "config", limit) for limit in _LIMITS},
        },
        notes=notes,
        run_id=spec.get("task_id") and content_id([spec["task_id"], *grading]),
    )


def _without_verdict(sample: Mapping[str, Any]) -> Iterator[str]:
    """Name the scorers whose judge gave no grade, which Inspect has recorded as incorrect."""
    for scorer, score in (sample.get("scores") or {}).items():
        if str(dig(score, "explanation")).startswith(_NO_VERDICT):
            yield scorer


def _values(sample: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    # The first logs had a single score.
    scores = sample.get("scores") or ({"score": sample["score"]} if sample.get("score") else {})
    for scorer, score in scores.items():
        value = dig(score, "value")
        if isinstance(value, dict):
            yield from ((f"{scorer}.{key}", part) for key, part in value.items())
        else:
            yield scorer, value


def _score(value: Any) -> float | None:
    if isinstance(value, str):
        return _GRADES.get(value, _WORDS.get(value.lower(), number(value)))
    return number(value)


def _means(header: Mapping[str, Any]) -> Iterator[tuple[str, float | None]]:
    reducers = dig(header, "eval", "config", "epochs_reducer") or ["mean"]
    for score in dig(header, "results", "scores") or ():
        stated = dig(score, "metrics", "accuracy") or dig(score, "metrics", "mean")
        if (score.get("reducer") or reducers[0]) == "mean":
            yield _score_name(score), number(dig(stated, "value"))


def _other_totals(header: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, float | None]]]:
    for score in dig(header, "results", "scores") or ():
        totals = {
            name.rpartition("/")[2]: number(dig(metric, "value"))
            for name, metric in (score.get("metrics") or {}).items()
            if name not in SPREAD_METRICS
        }
        if totals and totals.keys().isdisjoint(MEAN_METRICS):
            yield _score_name(score), totals


def _score_name(score: Mapping[str, Any]) -> str:
    name, scorer = score["name"], score.get("scorer", score["name"])
    return str(name) if name == scorer else f"{scorer}.{name}"


def _natural(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
