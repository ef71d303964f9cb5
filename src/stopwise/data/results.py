"""The one table of recorded results."""

import json
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import polars as pl

from stopwise.data.errors import InputError, listed
from stopwise.data.items import item_label
from stopwise.data.scale import Scale

T = TypeVar("T")

SCHEMA = pl.Schema(
    {
        "model": pl.String(),
        "task": pl.String(),
        "item": pl.String(),
        "score": pl.Float64(),
        "variant": pl.String(),
        "response": pl.String(),
        "text": pl.String(),
        "answer": pl.String(),
    }
)
PICKED = "stopwise_picked"
"""A column that marks rows which are no fair record: their "items" or "attempts" were picked."""
METRICS = "stopwise_metrics"
"""A column with the metrics of the calls behind each row, as a JSON list."""
_KEY = ("model", "task", "item", "variant")


class Origin(NamedTuple):
    """The journal of a stopwise run, and a model's role in it."""

    journal: Path
    role: str


class Reading(NamedTuple):
    """The metric that was read as a model's score, and the stopwise run that reported it."""

    metric: str
    origin: Origin | None


class Results:
    """Recorded scores, with a row for each model, task and item. Get one from `read_results`.

    A null score means unscored, and repeated rows are repeats.

    Parameters
    ----------
    table
        The rows as a Polars data frame. As an attribute it always has the columns ``model``,
        ``task``, ``item``, ``score``, ``variant``, ``response``, ``text`` and ``answer``.
    source
        Where the rows came from, for messages.
    losses
        The tasks whose logs say that lower is better.
    """

    def __init__(
        self, table: pl.DataFrame, *, source: str = "the results", losses: Iterable[str] = ()
    ) -> None:
        if table.is_empty():
            raise InputError(f"{source}: there are no results. Give at least one row.")
        self.table = table.select(
            (pl.col(name) if name in table.columns else pl.lit(None)).cast(kind).alias(name)
            for name, kind in SCHEMA.items()
        ).with_columns(pl.col("task").fill_null(""), pl.col("score").fill_nan(None))
        self.source = source
        self._losses = frozenset(losses)
        self._picked: dict[str, str] = {}
        if PICKED in table.columns:
            marks = pl.DataFrame([self.table["model"], table[PICKED]]).drop_nulls().unique()
            self._picked = dict(marks.sort(PICKED).iter_rows())
        self._readings: dict[str, set[Reading]] = {}
        self._metrics = pl.DataFrame(schema=dict.fromkeys((*_KEY, METRICS), pl.String))
        self._derived: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        return f"<Results: {len(self):,} rows of {len(self.models):,} models from {self.source}>"

    @cached_property
    def models(self) -> tuple[str, ...]:
        """The models' names, sorted."""
        return tuple(self.table["model"].unique().sort())


def derived(results: Results, key: Hashable, compute: Callable[[], T]) -> T:
    """Compute something from `results` once, and keep it for as long as they live."""
    if key not in results._derived:
        results._derived[key] = compute()
    value: T = results._derived[key]
    return value


def with_table(results: Results, table: pl.DataFrame) -> Results:
    """Replace the rows, and keep what is known about their source."""
    changed = Results(table, source=results.source)
    changed._losses, changed._picked = results._losses, results._picked
    changed._readings, changed._metrics = results._readings, results._metrics
    return changed


def renamed(results: Results, names: Mapping[str, str]) -> Results:
    """Rename some models. Those that get one name become its repeats."""
    changed = with_table(results, results.table.with_columns(pl.col("model").replace(names)))
    changed._picked = {names.get(model, model): what for model, what in results._picked.items()}
    changed._metrics = results._metrics.with_columns(pl.col("model").replace(names))
    readings = results._readings.items()
    return read_as(changed, ((names.get(m, m), one) for m, own in readings for one in own))


def read_as(results: Results, readings: Iterable[tuple[str, Reading]]) -> Results:
    """Note on new results which metrics were read for each model."""
    results._readings = {}
    for model, reading in readings:
        results._readings.setdefault(model, set()).add(reading)
    return results


def keep_metrics(results: Results, tables: Iterable[pl.DataFrame]) -> None:
    """Keep on new results the column `METRICS` of the tables that they were made from."""
    kept = (table.select(*_KEY, METRICS) for table in tables if METRICS in table.columns)
    results._metrics = pl.concat([results._metrics, *kept]).with_columns(
        pl.col("task").fill_null("")
    )


def recorded_metrics(results: Results, model: str) -> dict[Any, list[dict[str, float]]]:
    """Return the metrics of each of a model's calls, by task, item and variant."""
    found: dict[Any, list[dict[str, float]]] = {}
    for _, task, item, variant, text in results._metrics.filter(model=model).iter_rows():
        found.setdefault((task, item, variant), []).extend(json.loads(text))
    return found


def is_on_metric(results: Results, model: str, names: Collection[str]) -> bool:
    """Say whether all of a model's scores were read from metrics with these names."""
    readings = results._readings.get(model)
    return bool(readings) and all(
        any(names_metric(name, reading.metric) for name in names) for reading in readings or ()
    )


def origins_of(results: Results, model: str) -> tuple[Origin, ...]:
    """Return the stopwise runs that a model's rows were read from."""
    return tuple(sorted({one.origin for one in results._readings.get(model, ()) if one.origin}))


def chose_a_column(results: Results, name: str) -> bool:
    """Say whether a name chose among the metrics of a table or of another tool's log."""
    readings = (reading for own in results._readings.values() for reading in own)
    return any(one.origin is None and names_metric(name, one.metric) for one in readings)


def names_metric(name: str, metric: str) -> bool:
    """Say whether a name is a metric's, or a whole part of that, in any case."""
    folded, whole = name.casefold().removesuffix(",none"), metric.casefold()
    return name == metric or folded in (whole, *re.split("[,./:]", whole))


def loss_tasks(results: Results) -> frozenset[str]:
    """Return the tasks whose logs say that lower is better."""
    return results._losses


def what_was_picked(results: Results, model: str) -> str | None:
    """Return "items" or "attempts" if some of the model's rows were chosen by their scores."""
    return results._picked.get(model)


def marked_table(results: Results) -> pl.DataFrame:
    """Return the rows, with the column `PICKED` if any model needs it."""
    if results._picked.keys().isdisjoint(results.models):
        return results.table
    marks = pl.col("model").replace_strict(results._picked, default=None)
    return results.table.with_columns(marks.alias(PICKED))


def runs_named(results: Results, name: str) -> list[str]:
    """Find a model by its whole name, or else by its name without the settings in brackets."""
    if name in results.models:
        return [name]
    return [model for model in results.models if model.startswith(f"{name} [")]


def of_models(results: Results, models: Collection[str]) -> Results:
    """Keep the rows of these models. A name without its settings keeps all of that name."""
    runs = {name: runs_named(results, name) for name in models}
    if missing := [name for name, found in runs.items() if not found]:
        raise InputError(
            f"{results.source}: there is no model {listed(missing)}. "
            f"Choose from {listed(results.models, most=30)}."
        )
    kept = [model for found in runs.values() for model in found]
    return with_table(results, results.table.filter(pl.col("model").is_in(kept)))


def check_range(rows: pl.DataFrame, scale: Scale, source: str) -> None:
    """Refuse the first row whose score lies outside the declared range."""
    outside = (~rows["score"].is_between(scale.low, scale.high)).arg_true()
    if not outside.is_empty():
        row = rows.row(outside[0], named=True)
        label = item_label(row["task"], row["item"])
        scale.check(row["score"], f"{source}, model {row['model']!r}, item {label!r}")
