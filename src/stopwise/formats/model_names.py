"""Telling apart runs that share a model's name, by the settings in which they differ."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from stopwise.formats.cells import as_text
from stopwise.formats.columns import content_id
from stopwise.formats.logs.base import Log

_SECRET = re.compile(r"(^|[_-])(key|token|secret|password|headers?)$", re.IGNORECASE)
_SPECIAL_TOKEN = re.compile(r"(bos|eos|pad|end|start|prefix)_token$")
# These change how fast a run goes or which repeat it is, not what the model is.
_INCIDENTAL = re.compile(
    r"(max_)?batch(_size)?|device(_map)?|parallelize|\w+_parallel_size|gpu_memory_utilization"
    r"|max_(retries|connections|num_seqs|memory\w*)|adaptive_connections|num_concurrent|port"
    r"|(\w+_)?timeout|seed|cache(_\w+)?|trust_remote_code|enforce_eager|offload_folder"
)
_URL_SECRETS = re.compile(r"(?<=://)[^/@\s]*@|\?\S*$")
_LONGEST_VALUE = 80

UNNAMED = "unnamed function"
"""What results call a lambda."""


def is_secret(name: str) -> bool:
    """Whether an argument of this name is likely to hold a credential."""
    return bool(_SECRET.search(name)) and not _SPECIAL_TOKEN.search(name)


def qualified(model: str, settings: Mapping[str, str | None]) -> str:
    """Write a name such as ``gpt [temperature=0]``."""
    pairs = ", ".join(f"{key}={value or 'default'}" for key, value in settings.items())
    return f"{model} [{pairs}]" if pairs else model


def with_reducer(model: str, reducer: str) -> str:
    """Keep scores such as pass@4 from being pooled with a model's single attempts, or means."""
    return model if reducer == "mean" else qualified(model, {"reduce": reducer})


def reducer_in(model: str) -> str | None:
    found = re.search(r" \[reduce=([^\]]+)\]", model)
    return found[1] if found else None


def distinct_names(logs: Sequence[Log]) -> list[str]:
    """Name each log's model, adding the settings that differ among the logs of that name."""
    described = [
        (dict(_flattened(log.model_settings)), dict(_flattened(log.task_settings))) for log in logs
    ]
    groups: defaultdict[tuple[str, str | None], list[dict[str, str]]] = defaultdict(list)
    for log, (of_model, of_task) in zip(logs, described, strict=True):
        groups[log.model, None].append(of_model)
        groups[log.model, log.task].append(of_task)
    differing: defaultdict[str, set[str]] = defaultdict(set)
    for (model, _), runs in groups.items():
        keys = {key for run in runs for key in run}
        differing[model] |= {key for key in keys if len({run.get(key) for run in runs}) > 1}
    return [
        qualified(log.model, {k: own.get(k, task.get(k)) for k in sorted(differing[log.model])})
        for log, (own, task) in zip(logs, described, strict=True)
    ]


def settings_of(log: Log) -> dict[str, str]:
    """Return the settings that make a log's model what it is, on its task."""
    return dict(_flattened(log.task_settings)) | dict(_flattened(log.model_settings))


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if is_secret(key) or _INCIDENTAL.fullmatch(key):
            continue
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        elif text := as_text(value):
            text = _URL_SECRETS.sub("", text) if "://" in text else text
            is_short = len(text) <= _LONGEST_VALUE and "\n" not in text
            yield prefix + key, text if is_short else content_id(text)[:8]
