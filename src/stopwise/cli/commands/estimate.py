"""``stopwise estimate``."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from stopwise.cli.flags import OutputFlags, PoolFlags, RunFlags
from stopwise.cli.model_flags import ModelFlags
from stopwise.cli.read_flags import ReadFlags


def command(
    items: str,
    /,
    *,
    model: ModelFlags,
    over: Literal["run", "reruns", "population"] = "run",
    method: Literal["default", "proeval"] = "default",
    known: Path | None = None,
    reference: Annotated[
        tuple[Path, ...], Parameter(consume_multiple=False, show_default=False)
    ] = (),
    reference_name: str | None = None,
    pool: PoolFlags = PoolFlags(),
    reading: ReadFlags = ReadFlags(),
    run: RunFlags = RunFlags(),
    output: OutputFlags = OutputFlags(),
) -> int:
    """Get a model's rough score from few calls: 50, unless --budget says otherwise.

    Parameters
    ----------
    items
        The questions: a table, a log, or a harness's task.
    over
        Which mean: of one full run, of endless reruns, or of the population behind the items.
    method
        proeval is the published method.
    known
        The folder of an earlier run of this model on these items. Its scores are not asked again.
    reference
        For proeval: results on other benchmarks, to choose similar past models. May be repeated.
    reference_name
        This model's name in the reference results.
    """
    from stopwise.api.estimate import estimate
    from stopwise.cli.job import load_inputs, run_verb
    from stopwise.formats.reading import read_results

    inputs = load_inputs(items, model, pool, reading)
    return run_verb(
        estimate,
        run,
        output,
        inputs.scorers["model"],
        inputs.items,
        over=over,
        method=method,
        known=known,
        reference=read_results(list(reference), **reading.as_options()) if reference else None,
        reference_name=reference_name,
        **inputs.options,
    )
