"""The demo's input files, all simulated."""

import csv
import json
import random
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from stopwise.cli.demo import models
from stopwise.data.items import ORIGINAL, Item

_THINGS = ("apples", "dollars", "miles", "pages", "marbles", "litres")
_QUESTIONS = {
    "addition": "One list has {a} {things} and another has {b}. How many {things} in all?",
    "subtraction": "From {a} {things}, take away {b}. How many {things} are left?",
    "multiplication": "Each of {b} days brings {a} {things}. How many {things} is that?",
    "division": "Split {a} {things} into {b} equal parts. How many {things} in each?",
}
_WORDINGS = {
    ORIGINAL: "{}",
    "polite": "Could you work this out, please? {}",
    "terse": "{} Number only.",
    "exam": "Exam question. {}",
    "chat": "hey, quick one: {}",
    "labelled": "Question: {}\nAnswer:",
    "careful": "Think carefully. {}",
}
_PAST_MODELS = {
    f"{family}-{size}b": 0.4 * rank + 0.7 * step - 1.2
    for rank, family in enumerate(("alder", "birch", "cedar", "hazel", "maple"))
    for step, size in enumerate((1, 7, 30, 70))
}
_SPACE = """\
# Kinds of question for `stopwise hunt`.
[parameters.operation]
kind = "choice"
values = ["add", "subtract", "multiply"]

[parameters.digits]
kind = "integer"
low = 1
high = 8

[parameters.terms]
kind = "integer"
low = 2
high = 5

[parameters.distraction]
kind = "float"
low = 0.0
high = 1.0
"""


def write_inputs(folder: Path) -> None:
    """Write the items, past results and simulated models that the tour and the manual use."""
    items = list(_questions(1200))
    phrasings = [
        replace(item, variant=name, text=wording.format(item.text))
        for item in items[:120]
        for name, wording in _WORDINGS.items()
    ]
    _write_items(folder / "items.jsonl", items)
    _write_items(folder / "phrasings.jsonl", phrasings)
    columns = ["model", "task", "item", "score"]
    _write_csv(folder / "history.csv", columns, _results(list(_PAST_MODELS), items))
    _write_csv(
        folder / "phrasing-results.csv",
        [*columns, "variant"],
        _results(["alder-70b", "cedar-30b", "maple-70b"], phrasings),
    )
    _write_csv(folder / "leaderboard.csv", [*columns, "response"], _with_gaps(items))
    (folder / "space.toml").write_text(_SPACE, encoding="utf-8")
    shutil.copyfile(models.__file__, folder / "models.py")


def _questions(count: int) -> Iterator[Item]:
    rng = random.Random(0)
    for number in range(count):
        task = list(_QUESTIONS)[number % len(_QUESTIONS)]
        b, c = (rng.randint(2, 10 ** rng.randint(1, 3)) for _ in range(2))
        a, answer = {
            "addition": (c, c + b),
            "subtraction": (c + b, c),
            "multiplication": (c, c * b),
            "division": (c * b, c),
        }[task]
        text = _QUESTIONS[task].format(a=a, b=b, things=rng.choice(_THINGS))
        yield Item(f"q{number:04}", task=task, text=text, answer=str(answer))


def _results(names: Sequence[str], items: Sequence[Item]) -> Iterator[dict[str, Any]]:
    for name in names:
        for item in items:
            wording = models.wording_effect(name, item) if item.variant else 0.0
            outcome = models.answer(item, name, ability=_PAST_MODELS[name] + wording)
            yield {
                "model": name,
                "task": item.task,
                "item": item.id,
                "score": int(outcome.score or 0),
                "variant": item.variant,
                "response": outcome.response,
            }


def _with_gaps(items: Sequence[Item]) -> Iterator[dict[str, Any]]:
    """Leave some tasks of each model whole, some barely sampled and some untouched."""
    for row in _results(list(_PAST_MODELS), items):
        cell = models.luck("cell", row["model"], row["task"])
        share = 1.0 if cell < 0.55 else 0.03 if cell < 0.8 else 0.0
        if (draw := models.luck("row", row["model"], row["item"])) < share:
            yield row if draw < 0.1 else row | {"response": None}


def _write_items(path: Path, items: Sequence[Item]) -> None:
    names = ("id", "task", "variant", "text", "answer")
    rows = ({n: getattr(item, n) for n in names if getattr(item, n)} for item in items)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


def _write_csv(path: Path, columns: Sequence[str], rows: Iterator[dict[str, Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
