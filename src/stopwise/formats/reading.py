"""`read_items` and `read_results`."""

import os
from pathlib import Path
from typing import Any

import polars as pl

from stopwise.data.items import Item, Items
from stopwise.data.results import Results


def _table(source: Any) -> pl.DataFrame:
    if not isinstance(source, str | os.PathLike):
        return pl.DataFrame(source)
    path = Path(source)
    if path.suffix == ".parquet":
        return pl.read_parquet(path)
    return (
        pl.read_ndjson(path) if path.suffix == ".jsonl" else pl.read_csv(path, infer_schema=False)
    )


def _name(source: Any) -> str:
    return str(source) if isinstance(source, str | os.PathLike) else "the table"


def read_items(source: Any) -> Items:
    """Read items from a file or a table."""
    if isinstance(source, Items):
        return source
    if isinstance(source, list | tuple) and all(isinstance(entry, Item) for entry in source):
        return Items(source)
    return Items(
        (
            Item(
                str(row.pop("item") if "item" in row else row.pop("id")),
                task=row.pop("task", None) or "",
                text=row.pop("text", None),
                answer=row.pop("answer", None),
                variant=row.pop("variant", None),
                fields=row,
            )
            for row in _table(source).iter_rows(named=True)
        ),
        source=_name(source),
    )


def read_results(source: Any, *, metric: str | None = None) -> Results:
    """Read results from files or a table."""
    if isinstance(source, Results):
        return source
    if isinstance(source, list | tuple) and isinstance(source[0], str | os.PathLike):
        tables = [read_results(part, metric=metric).table for part in source]
        return Results(pl.concat(tables), source=", ".join(map(str, source)))
    return Results(_table(source), source=_name(source))
