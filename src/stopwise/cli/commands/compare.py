"""``stopwise compare``."""

from typing import Literal

from stopwise.cli.flags import OutputFlags, PoolFlags, RunFlags
from stopwise.cli.model_flags import ModelFlags
from stopwise.cli.read_flags import ReadFlags


def command(
    items: str,
    /,
    *,
    model: ModelFlags,
    against: str,
    margin: float = 0.0,
    over: Literal["run", "reruns", "population"] = "reruns",
    pool: PoolFlags = PoolFlags(),
    reading: ReadFlags = ReadFlags(),
    run: RunFlags = RunFlags(),
    output: OutputFlags = OutputFlags(),
) -> int:
    """Decide whether a new model beats an old one. Exits 1 if it is worse, 3 if undecided.

    Parameters
    ----------
    items
        The questions: a table, a log, or a harness's task.
    against
        The old model, written like --model. A side given as replay: costs no calls.
    margin
        A loss that is acceptable, such as 0.02, which allows the verdict not_worse.
    over
        Which mean: of one full run, of endless reruns, or of the population behind the items.
    """
    from stopwise.api.compare import compare
    from stopwise.cli.job import load_inputs, run_verb

    inputs = load_inputs(items, model, pool, reading, against=against)
    return run_verb(
        compare,
        run,
        output,
        inputs.scorers["model"],
        inputs.scorers["against"],
        inputs.items,
        margin=margin,
        over=over,
        **inputs.options,
    )
