"""``stopwise sensitivity``."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from stopwise.cli.flags import OutputFlags, ScaleFlags
from stopwise.cli.read_flags import ReadFlags


def command(
    results: list[Path],
    /,
    *,
    confidence: float = 0.95,
    shared_templates: Annotated[bool, Parameter(negative="--no-shared-templates")] = True,
    top: int = 10,
    scale: ScaleFlags = ScaleFlags(),
    reading: ReadFlags = ReadFlags(),
    output: OutputFlags = OutputFlags(),
) -> int:
    """Show how much recorded scores and rankings depend on the wording.

    Parameters
    ----------
    results
        Files or folders of results with a variant column, or run folders of ability.
    confidence
        The level of the intervals.
    shared_templates
        Whether a variant's name means the same template on every item of a task.
    top
        How many fragile items and templates to list.
    """
    from stopwise.api.sensitivity import sensitivity
    from stopwise.cli.output import check_output, present
    from stopwise.formats.reading import read_results

    check_output(output)
    result = sensitivity(
        read_results(results, **reading.as_options()),
        confidence=confidence,
        shared_templates=shared_templates,
        top=top,
        **scale.as_options(),
    )
    return present(result, output)
