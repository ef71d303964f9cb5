"""The flag that asks for a summary for a pull request."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from stopwise.cli.flags import OUTPUT


@Parameter(name="*", group=OUTPUT)
@dataclass(frozen=True, kw_only=True)
class MarkdownFlags:
    markdown: Annotated[Path | None, Parameter(metavar="FILE")] = None
    """Also write a short Markdown summary, for a pull request."""
