"""``stopwise resume``."""

from dataclasses import asdict
from pathlib import Path

from stopwise.cli.flags import LimitFlags, OutputFlags, RunFlags
from stopwise.cli.markdown_flags import MarkdownFlags


def command(
    folder: Path,
    /,
    *,
    limits: LimitFlags = LimitFlags(),
    output: OutputFlags = OutputFlags(),
    summary: MarkdownFlags = MarkdownFlags(),
) -> int:
    """Go on with a run that was interrupted, or raise its budget.

    Parameters
    ----------
    folder
        The run's folder.
    """
    from stopwise.cli.invocation import rerun
    from stopwise.cli.output import check_markdown, write_markdown
    from stopwise.formats.journal import read_journal

    given = {name: value for name, value in asdict(limits).items() if value is not None}
    changes = {RunFlags: given, OutputFlags: output.anchored()}
    if summary.markdown is None:
        return rerun(folder, changes)
    # Written here, in place of the run's own, because most commands have no such flag.
    check_markdown(summary.markdown)
    status = rerun(folder, changes | {MarkdownFlags: {"markdown": None}})
    write_markdown(read_journal(folder).stored_result().summary, summary.markdown)
    return status
