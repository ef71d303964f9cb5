"""``stopwise ask``."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter


def command(
    folder: Path, /, *, out: Annotated[Path | None, Parameter(metavar="FILE")] = None
) -> int:
    """Write what a run with a manual model is waiting for, as a sheet for people to rate.

    Parameters
    ----------
    folder
        The run's folder.
    out
        The CSV file to write, which must be new. By default, sheet-N.csv in the run's folder.
    """
    from stopwise.cli.rating import ask

    return ask(folder, out)
