"""AlpacaEval.

:Give: ``annotations.json``, in which the first output is the baseline's.
:Model: ``generator_2``.
:Task: The dataset.
:Item id: A digest of the instruction.
:Metrics: ``win_rate``.

The win rate is the plain one. The length-controlled one is not a mean of the items' scores.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stopwise.formats.cells import as_text
from stopwise.formats.columns import content_id
from stopwise.formats.files import File
from stopwise.formats.logs.base import Log, Sample, dig, has_keys, name_from_path, number
from stopwise.formats.options import Options

NAME = "AlpacaEval"


def locate(file: File) -> list[Path] | None:
    is_known = has_keys(dig(file.first, 0), "instruction", "output_1", "output_2", "preference")
    return [file.path] if is_known else None


def read(file: File, options: Options) -> Iterator[Log]:
    runs: defaultdict[tuple[Any, ...], list[Sample]] = defaultdict(list)
    for row in file.first:
        key = tuple(map(row.get, ("generator_2", "dataset", "generator_1", "annotator")))
        text, response = as_text(row["instruction"]), as_text(row["output_2"])
        scores = {"win_rate": _win(row["preference"])}
        runs[key].append(Sample(content_id(text), scores, text=text, response=response))
    for (model, task, baseline, judge), samples in runs.items():
        yield Log(
            model=model or name_from_path(file.path),
            task=task or "",
            samples=samples,
            model_settings={"baseline": baseline, "judge": judge},
            task_settings={} if model else {"file": file.path},
        )


def _win(preference: Any) -> float | None:
    """A preference runs from 1, for the baseline, to 2. Early versions wrote a draw as 0."""
    value = number(preference)
    if value == 0:
        return 0.5
    return value - 1 if value is not None and 1 <= value <= 2 else None
