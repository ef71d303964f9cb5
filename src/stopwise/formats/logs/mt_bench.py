"""MT-Bench.

:Give: The judgments of single answers. Pairwise ones are refused.
:Model: ``model``.
:Task: None.
:Item id: ``question_id``.
:Metrics: ``score``, from 1 to 10, so give that as the score range.

A question's turns are its repeats, and a rating of −1 is unscored.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stopwise.data.errors import InputError
from stopwise.formats.files import File
from stopwise.formats.logs.base import Log, Sample, dig, has_keys, number
from stopwise.formats.options import Options

NAME = "MT-Bench"

_NO_RATING = -1


def locate(file: File) -> list[Path] | None:
    if has_keys(file.first, "question_id", "model_1", "model_2", "g1_winner"):
        raise InputError(
            f"{file}: these MT-Bench judgments compare pairs, and give no model a score. "
            "Give the judgments of the mode 'single'."
        )
    is_known = has_keys(file.first, "question_id", "model", "judge", "judgment", "score")
    return [file.path] if is_known else None


def read(file: File, options: Options) -> Iterator[Log]:
    runs: defaultdict[tuple[str, Any], list[Sample]] = defaultdict(list)
    for _, row in file.values():
        rating = number(row["score"])
        # The turns of one conversation are not independent, so they are one item's repeats.
        sample = Sample(
            str(row["question_id"]), {"score": None if rating == _NO_RATING else rating}
        )
        runs[str(row["model"]), dig(row, "judge", 0)].append(sample)
    for (model, judge), samples in runs.items():
        yield Log(model=model, task="", samples=samples, model_settings={"judge": judge})
