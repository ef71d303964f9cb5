"""``stopwise certify``."""

from pathlib import Path
from typing import Literal

from stopwise.cli.flags import OutputFlags, PoolFlags, RunFlags
from stopwise.cli.model_flags import ModelFlags
from stopwise.cli.read_flags import ReadFlags


def command(
    items: str,
    /,
    *,
    model: ModelFlags,
    width: float | None = None,
    over: Literal["run", "reruns", "population"] = "run",
    method: Literal["default", "celeus"] = "default",
    known: Path | None = None,
    surrogate: str | None = None,
    pool: PoolFlags = PoolFlags(),
    reading: ReadFlags = ReadFlags(),
    run: RunFlags = RunFlags(),
    output: OutputFlags = OutputFlags(),
) -> int:
    """Measure a model's score to a width, with an interval that holds whenever you stop.

    Parameters
    ----------
    items
        The questions: a table, a log, or a harness's task.
    width
        Stop when high minus low is at most this. With neither a width nor a budget, 5% of the
        score range.
    over
        Which mean: of one full run, of endless reruns, or of the population behind the items.
    method
        celeus is the published method.
    known
        The folder of an earlier run of this model on these items. Its scores are not asked again.
    surrogate
        A cheap second model, run over all items first to guide the draws.
    """
    from stopwise.api.certify import certify
    from stopwise.cli.job import load_inputs, run_verb

    inputs = load_inputs(items, model, pool, reading, surrogate=surrogate)
    return run_verb(
        certify,
        run,
        output,
        inputs.scorers["model"],
        inputs.items,
        width=width,
        over=over,
        method=method,
        known=known,
        surrogate=inputs.scorers.get("surrogate"),
        **inputs.options,
    )
