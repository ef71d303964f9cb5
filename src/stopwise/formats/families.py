"""A table that gives each model's family."""

from pathlib import Path

from stopwise.data.errors import InputError
from stopwise.formats.tables import read_rows


def read_families(path: Path) -> dict[str, str]:
    families: dict[str, str] = {}
    for place, row in read_rows(path, ("model", "family")):
        if row["family"] and families.setdefault(row["model"], row["family"]) != row["family"]:
            raise InputError(f"{place}: {row['model']!r} is in two families. Keep one.")
    return families
