"""``stopwise tell``."""

from pathlib import Path

from stopwise.cli.flags import OutputFlags


def command(folder: Path, sheet: Path, /, *, output: OutputFlags = OutputFlags()) -> int:
    """Read the ratings in a sheet, and show where the run then stands.

    Parameters
    ----------
    folder
        The run's folder.
    sheet
        A sheet from `stopwise ask`, as CSV or xlsx. It may be partly filled, or told before.
    """
    from stopwise.cli.rating import tell

    return tell(folder, sheet, output)
