"""Flags that say how files are read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

from stopwise.data.errors import InputError

READING = Group("Reading files", sort_key=8)
_REPEATED = Parameter(consume_multiple=False, show_default=False)


@Parameter(name="*", group=READING)
@dataclass(frozen=True, kw_only=True)
class ItemFlags:
    """How items are read."""

    column: Annotated[tuple[str, ...], _REPEATED, Parameter(metavar="ROLE=NAME")] = ()
    """The column that holds the model, task, item, score, variant, response, text or answer."""
    split: Annotated[str, Parameter(metavar="NAME")] = "test"
    """The split to read from HELM's logs."""
    sheet: Annotated[str | None, Parameter(metavar="NAME")] = None
    """The sheet to read from a workbook that has several."""

    def as_item_options(self) -> dict[str, Any]:
        """Return the options of `read_items`."""
        for pair in self.column:
            if "=" not in pair:
                raise InputError(f"--column is {pair!r}; give ROLE=NAME, such as item=qid.")
        columns = {role: name for role, _, name in (pair.partition("=") for pair in self.column)}
        return {"columns": columns, "split": self.split, "sheet": self.sheet}


@Parameter(name="*", group=READING)
@dataclass(frozen=True, kw_only=True)
class ReadFlags(ItemFlags):
    """How items and recorded results are read."""

    metric: Annotated[tuple[str, ...], _REPEATED, Parameter(metavar="NAME")] = ()
    """The metric, scorer or column to read where there are several. Repeat it for mixed tasks."""
    history_items: Annotated[tuple[Path, ...], _REPEATED, Parameter(metavar="FILE")] = ()
    """The questions of results that are kept without their text. May be repeated."""
    own_run: Annotated[Path | None, Parameter(parse=False)] = None
    """The folder of the run that these results are read for."""

    def as_options(self) -> dict[str, Any]:
        """Return the options of `read_results`."""
        return {"metric": self.metric, "items": self.history_items, **self.as_item_options()}
