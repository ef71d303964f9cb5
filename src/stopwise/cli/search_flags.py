"""Flags of the commands that search for failures."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from stopwise.data.errors import InputError


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class SearchFlags:
    threshold: Annotated[float | None, Parameter(allow_leading_hyphen=True)] = None
    """A failure is a score worse than this. By default, the middle of the range."""
    topics: Annotated[str | None, Parameter(metavar="N|COLUMN")] = None
    """How many topics to find in the text, or the column that holds them, such as task."""
    known: Annotated[Path | None, Parameter(metavar="FOLDER")] = None
    """An earlier run of this model on these items, whose scores are used."""
    export: Annotated[Path | None, Parameter(metavar="FILE")] = None
    """Write the failures as an items file: .jsonl, .csv or .parquet."""

    def as_options(self, *inputs: str | Path) -> dict[str, Any]:
        """Return the options of the Python verb, refusing an export over one of the `inputs`."""
        if self.export and any(self.export.resolve() == Path(path).resolve() for path in inputs):
            raise InputError(f"{self.export}: --export would overwrite an input. Name a new file.")
        topics = int(self.topics) if self.topics and self.topics.isdecimal() else self.topics
        return {
            "threshold": self.threshold,
            "topics": topics,
            "known": self.known,
            "export": self.export,
        }
