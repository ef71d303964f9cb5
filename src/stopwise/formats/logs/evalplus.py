"""EvalPlus.

:Give: ``NAME_eval_results.json``.
:Model: ``NAME``.
:Task: ``HumanEval`` or ``Mbpp``.
:Item id: The problem's id.
:Metrics: ``base`` and ``plus``.

``plus`` needs the base tests to pass too. Samples are repeats, so the mean is pass@1.
"""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

from stopwise.formats.cells import as_text
from stopwise.formats.files import File
from stopwise.formats.logs.base import Log, Sample, dig, has_keys, name_from_path
from stopwise.formats.options import Options

NAME = "EvalPlus"

_PASSED = ("pass", "success")


def locate(file: File) -> list[Path] | None:
    return [file.path] if has_keys(file.first, "date", "hash", "eval") else None


def read(file: File, options: Options) -> Iterator[Log]:
    samples = []
    for problem, record in file.first["eval"].items():
        for base, plus, solution in _attempts(record):
            scores = {"base": float(base in _PASSED)}
            if plus is not None:  # The extra tests count only together with the base tests.
                scores["plus"] = float(base in _PASSED and plus in _PASSED)
            samples.append(Sample(problem, scores, response=as_text(solution)))
    yield Log(
        model=name_from_path(file.path),
        task=samples[0].item.partition("/")[0] if samples else "",
        samples=samples,
        task_settings={"file": file.path},
    )


def _attempts(record: Any) -> list[tuple[Any, Any, Any]]:
    if isinstance(record, list):
        return [(a["base_status"], a.get("plus_status"), a.get("solution")) for a in record]
    # Early versions kept a list of statuses for each set of tests.
    pairs = zip_longest(record["base"], record.get("plus") or ())
    return [(dig(base, 0), dig(plus, 0), None) for base, plus in pairs]
