"""ProEval.

:Give: ``NAME_predictions.csv``.
:Model: One for each column ``label_MODEL``.
:Task: ``NAME``.
:Item id: ``index``.
:Metrics: 1 − label.

Its labels are errors, 1 for wrong, so they are turned into scores.
"""

import re
from pathlib import PurePath

import polars as pl

from stopwise.formats.cells import Cells
from stopwise.formats.scores import score_column

_LABEL = "label_"


def recognises(cells: Cells) -> bool:
    models = _models(cells)
    signs = {"ground_truth", *(f"prediction_{model}" for model in models)}
    return bool(models) and not signs.isdisjoint(cells.columns)


def rows(cells: Cells, about_items: pl.DataFrame, name: str) -> pl.DataFrame:
    """Turn errors into scores. Ids restart in each file, so the file's `name` is the task."""

    def of_model(model: str) -> pl.DataFrame:
        said = [c for c in (f"raw_response_{model}", f"prediction_{model}") if c in cells.columns]
        return about_items.with_columns(
            model=pl.lit(model),
            task=pl.lit(re.sub(r"_predictions\b.*", "", PurePath(name).name)),
            score=1 - score_column(cells, _LABEL + model),
            response=cells.text(said[0]) if said else pl.lit(None, pl.String),
        )

    return pl.concat(map(of_model, _models(cells)))


def _models(cells: Cells) -> list[str]:
    return [name.removeprefix(_LABEL) for name in cells.columns if name.startswith(_LABEL)]
