"""promptfoo.

:Give: Its JSON output in version 2 or 3, or its JSON Lines.
:Model: ``PROVIDER [PROMPT]``. A long prompt is named by a digest.
:Task: None.
:Item id: A digest of the test's variables.
:Metrics: ``success``, ``score``, and named scores.

A failed assertion is a score. A provider's error is unscored, and so is a test that failed only
because its judge broke. A metric need be named only when ``success`` and ``score`` differ.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from stopwise.formats.cells import as_text
from stopwise.formats.columns import content_id
from stopwise.formats.files import File
from stopwise.formats.logs.base import Log, Sample, dig, has_keys, number
from stopwise.formats.options import Options

NAME = "promptfoo"

_PROVIDER_ERROR = 2
_LONGEST_LABEL = 40


def locate(file: File) -> list[Path] | None:
    row = dig(_summary(file.first), "results", 0) or file.first
    return [file.path] if has_keys(row, "provider", "prompt", "success") else None


def read(file: File, options: Options) -> Iterator[Log]:
    summary = _summary(file.first)
    rows = summary["results"] if summary else [row for _, row in file.values()]
    prompts = dig(summary, "prompts") or dig(summary, "table", "head", "prompts") or []
    models: defaultdict[str, defaultdict[Any, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for row, item in zip(rows, _ids(rows), strict=True):
        models[_model(row["provider"], row["prompt"])][row.get("promptIdx")].append((item, row))
    for model, columns in models.items():
        for index, tests in columns.items():
            samples = [_sample(item, row) for item, row in tests]
            same = (p for p in prompts if _model(p.get("provider"), p) == model)
            stated = dig(prompts, index) if index is not None else next(same, None)
            agree = all(s.scores.get("score") in (None, s.scores.get("success")) for s in samples)
            yield Log(
                # One provider may be listed twice, with other settings and no label.
                model=model if len(columns) == 1 else f"{model} {index}",
                task="",
                samples=samples,
                means=_means(dig(stated, "metrics") or {}),
                obvious="success" if agree else None,
            )


def _summary(document: Any) -> Any:
    inner = dig(document, "results")
    return inner if has_keys(inner, "results") else document if isinstance(inner, list) else None


def _model(provider: Any, prompt: Mapping[str, Any]) -> str:
    """Name a provider with a prompt. The template tells prompts apart, as the raw text cannot."""
    label = prompt.get("label") or prompt.get("display") or ""
    short = label if len(label) <= _LONGEST_LABEL and "\n" not in label else content_id(label)[:8]
    name = dig(provider, "label") or dig(provider, "id") or provider
    return f"{name} [{short}]" if short else str(name)


def _ids(rows: list[Any]) -> list[str]:
    """Identify tests by content: their positions shift with edits, filters and repeats."""
    contents = [_variables(row) or dig(row, "testCase", "description") for row in rows]
    ids = [content_id(content) for content in contents]
    checks = [content_id([dig(row, "testCase", "assert")]) for row in rows]
    kinds: defaultdict[str, set[str]] = defaultdict(set)
    for item, check in zip(ids, checks, strict=True):
        kinds[item].add(check)
    pairs = zip(ids, checks, strict=True)
    return [item if len(kinds[item]) == 1 else content_id([item, check]) for item, check in pairs]


def _variables(row: Mapping[str, Any]) -> dict[str, Any]:
    # The test's own variables come first, because a row's also hold those made at run time.
    variables = dig(row, "testCase", "vars") or row.get("vars") or {}
    return {name: value for name, value in variables.items() if not name.startswith("_")}


def _sample(item: str, row: Mapping[str, Any]) -> Sample:
    # A failed assertion sets "error" too.
    if "failureReason" in row:
        errored = row["failureReason"] == _PROVIDER_ERROR
    else:
        errored = bool(row.get("error")) and not row.get("gradingResult")
    scores = (row.get("namedScores") or {}) | {"success": row["success"], "score": row.get("score")}
    scores |= dict.fromkeys(_unjudged(row))
    variables = {name: as_text(value) or "" for name, value in _variables(row).items()}
    lines = [f"{name}: {text}" if len(variables) > 1 else text for name, text in variables.items()]
    checks = dig(row, "testCase", "assert") or ()
    expected = [check.get("value") for check in checks if check.get("type") == "equals"]
    return Sample(
        item,
        {} if errored else {name: number(score) for name, score in scores.items()},
        text="\n".join(lines) or None,
        answer=as_text(dig(expected, 0)),
        response=as_text(dig(row, "response", "output")),
    )


def _unjudged(row: Mapping[str, Any]) -> list[str]:
    """Name the scores that rest on an assertion whose judge broke."""
    checks = list(_checks(row.get("gradingResult") or {}))
    broken = [check for check in checks if dig(check, "metadata", "graderError")]
    if not broken:
        return []
    has_failed = any(check.get("pass") is False for check in checks if check not in broken)
    # Without a threshold, one assertion that really failed settles the test.
    is_settled = row["success"] or (has_failed and dig(row, "testCase", "threshold") is None)
    sound = {dig(check, "assertion", "metric") for check in checks}
    sound -= {dig(check, "assertion", "metric") for check in broken}
    named = [name for name in row.get("namedScores") or () if name not in sound]
    return ["score", *named] if is_settled else ["score", *named, "success"]


def _checks(result: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Yield the results of single assertions, which may be nested in sets."""
    parts = [part for part in result.get("componentResults") or () if part]
    if not parts:
        yield result
    for part in parts:
        yield from _checks(part)


def _means(stated: Mapping[str, Any]) -> dict[str, float | None]:
    passed, failed = stated.get("testPassCount", 0), stated.get("testFailCount", 0)
    if not passed + failed:
        return {}
    total = number(stated.get("score"))  # A sum, despite its name.
    return {"success": passed / (passed + failed), "score": total and total / (passed + failed)}
