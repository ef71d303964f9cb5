"""``stopwise gate``."""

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
    threshold: float,
    over: Literal["run", "reruns", "population"] = "reruns",
    known: Path | None = None,
    surrogate: str | None = None,
    pool: PoolFlags = PoolFlags(),
    reading: ReadFlags = ReadFlags(),
    run: RunFlags = RunFlags(),
    output: OutputFlags = OutputFlags(),
) -> int:
    """Decide whether a model's score meets a threshold. Exits 0 on pass, 1 on fail, 3 if undecided.

    Parameters
    ----------
    items
        The questions: a table, a log, or a harness's task.
    threshold
        The score to reach, such as 0.8.
    over
        Which mean: of one full run, of endless reruns, or of the population behind the items.
    known
        The folder of an earlier run of this model on these items.
    surrogate
        A cheap second model, run over all items first to guide the draws.
    """
    from stopwise.api.gate import gate
    from stopwise.cli.job import load_inputs, run_verb

    inputs = load_inputs(items, model, pool, reading, surrogate=surrogate)
    return run_verb(
        gate,
        run,
        output,
        inputs.scorers["model"],
        inputs.items,
        threshold=threshold,
        over=over,
        known=known,
        surrogate=inputs.scorers.get("surrogate"),
        **inputs.options,
    )
