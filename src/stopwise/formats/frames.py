"""Tables in memory: Polars, Arrow, pandas, a list of dicts or a dict of lists."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from stopwise.data.errors import InputError
from stopwise.formats.cells import Cells, Column, column_names, from_records

IN_MEMORY = "the table"


def from_memory(table: Any, source: str = IN_MEMORY) -> Cells:
    if isinstance(table, pl.LazyFrame):
        table = table.collect()
    if hasattr(table, "iloc") and hasattr(table, "columns"):
        return _from_columns(_pandas_columns(table), source)
    if isinstance(table, pl.DataFrame) or hasattr(table, "__arrow_c_stream__"):
        return _from_columns([(column.name, column) for column in pl.DataFrame(table)], source)
    if isinstance(table, Mapping) and all(map(_is_collection, table.values())):
        return _from_columns([(name, _plain(values)) for name, values in table.items()], source)
    if _is_collection(table) and not isinstance(table, Mapping):
        records = list(table)
        cells = from_records(records, source, range(1, len(records) + 1), "row")
        return replace(cells, exact=True)
    raise InputError(
        f"A {type(table).__name__} is not a table. Give a path, a pandas, Polars or Arrow table, "
        "or a list of dicts."
    )


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _from_columns(columns: list[tuple[Any, Column]], source: str) -> Cells:
    lengths = {len(column) for _, column in columns} or {0}
    if len(lengths) > 1:
        raise InputError(f"{source}: the columns differ in length. Give each a value for each row.")
    names = column_names([name for name, _ in columns], source)
    named = {name: column for name, (_, column) in zip(names, columns, strict=True)}
    return Cells(source, named, range(1, lengths.pop() + 1), exact=True)


def _pandas_columns(frame: Any) -> list[tuple[Any, Column]]:
    """Convert without pyarrow. An index that is named or holds text comes first, as columns."""
    index = frame.index
    levels = [index.get_level_values(at) for at in range(index.nlevels)]
    kept = [(level.name, level) for level in levels if level.name or level.dtype.kind not in "iu"]
    pairs = [*(pair for pair in kept if pair[0] not in frame.columns), *frame.items()]
    return [(name, _pandas_column(column)) for name, column in pairs]


def _pandas_column(column: Any) -> Column:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    values = _plain(np.where(column.isna(), None, column.to_numpy(dtype=object)))
    return pl.Series(values, dtype=pl.String) if set(map(type, values)) == {str} else values


def _plain(values: Iterable[Any]) -> list[Any]:
    return [v.tolist() if isinstance(v, np.ndarray | np.generic) else v for v in values]
