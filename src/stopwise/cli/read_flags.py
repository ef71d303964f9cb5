"""Flags that say how files are read."""

from dataclasses import dataclass
from typing import Any

from cyclopts import Group, Parameter

READING = Group("Reading files", sort_key=8)


@Parameter(name="*", group=READING)
@dataclass(frozen=True, kw_only=True)
class ReadFlags:
    """How recorded results are read."""

    metric: str | None = None
    """Which metric to read from logs that hold several."""

    def as_options(self) -> dict[str, Any]:
        """Return the options of `read_results`."""
        return {"metric": self.metric}

    def as_item_options(self) -> dict[str, Any]:
        """Return the options of `read_items`."""
        return {}
