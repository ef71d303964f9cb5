"""The version that stopwise puts on the tables it writes, and what it means for CSV."""

import re
from dataclasses import replace

import polars as pl

from stopwise.data.errors import InputError
from stopwise.formats.cells import Cells, name_key

STAMP = "stopwise_format"
"""A key of Parquet's metadata, or the last column of a CSV file."""
VERSION = "1"

# A spreadsheet runs a cell that starts with = + - or @. An apostrophe in front makes it text.
# Text that has apostrophes there already gets one more, so that removing one always undoes it.
_FORMULA = r"'*\s*[=+\-@]"
_NUMBER = r"^[+-]?\d+(\.\d+)?([eE][+-]?\d+)?$"


def check_version(found: str, source: str) -> None:
    if found != VERSION:
        raise InputError(
            f"{source}: the table has {STAMP} {found}, and this release reads version {VERSION}. "
            "Upgrade stopwise."
        )


def guarded(cells: pl.Series) -> pl.Series:
    """Make text safe to open in a spreadsheet."""
    risky = cells.str.contains(f"^{_FORMULA}") & ~cells.str.contains(_NUMBER)
    return ("'" + cells).zip_with(risky.fill_null(False), cells)


def unstamped(cells: Cells) -> Cells:
    """Undo `guarded` in a table that carries the stamp. Other tables' apostrophes are content."""
    stamp = next((name for name in cells.columns if name_key(name) == name_key(STAMP)), None)
    if stamp is None:
        return cells
    # A spreadsheet may have saved 1 as 1,00, or summed the column in its last row.
    for version in cells.text(stamp).drop_nulls().head(1):
        check_version(re.sub(r"[.,]0+(E\+0+)?$", "", version.strip()), cells.source)
    columns = {
        re.sub(f"^'({_FORMULA})", r"\1", name): cells.text(name).str.replace(
            f"^'({_FORMULA})", "${1}"
        )
        for name in cells.columns
        if name != stamp
    }
    return replace(cells, columns=columns, exact=True)
