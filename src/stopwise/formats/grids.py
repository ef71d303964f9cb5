"""Finding the table in a grid of cells that may have a title, gaps and totals."""

import re
from collections.abc import Collection, Sequence
from itertools import zip_longest
from typing import Any

from stopwise.data.errors import warn
from stopwise.formats import limits
from stopwise.formats.cells import Cells, as_text, column_names, is_unnamed, name_key

Row = Sequence[Any]

HEADER_WITHIN_ROWS = 50
TOTALS = frozenset({"total", "totals", "grandtotal", "sum", "mean", "average", "avg", "overall"})
_ALSO_SCORES = frozenset({"pass", "passed", "correct", "success"})
_FIGURE = re.compile(r"[\d\s.,%eE+-]*")


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def header_merit(row: Row, expected: Collection[str]) -> tuple[int, int]:
    """Count a row's expected names, then its filled cells. `expected` holds `name_key`s."""
    filled = [cell for cell in row if not is_blank(cell)]
    keys = {name_key(cell) for cell in filled if isinstance(cell, str) and len(cell) < 200}
    # The corner above a column of ids may be empty.
    has_corner = len(filled) > 1 and is_blank(row[0])
    return sum(key in expected for key in keys - _ALSO_SCORES), len(filled) + has_corner


def find_header(rows: Sequence[Row], expected: Collection[str]) -> int:
    """Return the row with the most expected names or, failing that, the first full one."""
    merits = [header_merit(row, expected) for row in rows[:HEADER_WITHIN_ROWS]]
    widest = max((filled for _, filled in merits), default=0)
    full = next((at for at, (_, n) in enumerate(merits) if n >= max(widest - 1, min(widest, 2))), 0)
    # "Model: gpt-4" above a table has an expected name, but is much narrower than the table.
    named = [at for at, (known, n) in enumerate(merits) if known > 1 or (known and 2 * n > widest)]
    return max(named, key=lambda at: merits[at], default=full)


def from_grid(rows: Sequence[Row], header: int, source: str) -> Cells:
    """Take the rows below the header, without blank rows and empty unnamed columns."""
    kept = [at for at in range(header + 1, len(rows)) if not all(map(is_blank, rows[at]))]
    widest = max(map(len, rows[header:]), default=0)
    limits.check_limit(source, "cells", widest * len(kept), limits.PARSED_CELLS)
    grid = list(zip_longest(*(rows[at] for at in [header, *kept]))) if rows else []
    names = column_names([column[0] for column in grid], source)
    columns = {
        name: [None if cell == "" else cell for cell in column[1:]]
        for name, column in zip(names, grid, strict=True)
        if not (is_unnamed(name) and all(map(is_blank, column)))
    }
    return Cells(source, columns, [at + 1 for at in kept])


def without_totals(cells: Cells) -> Cells:
    """Drop last rows that hold only a word such as Total and figures."""
    while len(cells) > 1 and len(cells.columns) > 1:
        last = {name: as_text(column[-1]) or "" for name, column in cells.columns.items()}
        words = {name: cell for name, cell in last.items() if not _FIGURE.fullmatch(cell)}
        if len(words) != 1:
            break
        [(name, word)] = words.items()
        comes_first = name == next(name for name, cell in last.items() if cell.strip())
        if not comes_first or name_key(word) not in TOTALS or (cells.text(name) == word).sum() > 1:
            break
        warn(f"{cells.place(-1)}: left out the {word!r} row, which sums up the others.")
        cells = cells.head(len(cells) - 1)
    return cells
