"""``stopwise discover``."""

from typing import Annotated, Literal

from cyclopts import Parameter

from stopwise.cli.flags import OutputFlags, PoolFlags, RunFlags
from stopwise.cli.model_flags import ModelFlags
from stopwise.cli.read_flags import ReadFlags
from stopwise.cli.search_flags import SearchFlags


def command(
    items: str,
    /,
    *,
    model: ModelFlags,
    search: SearchFlags = SearchFlags(),
    surprising: bool = False,
    solved_by: Annotated[float, Parameter(metavar="SHARE")] = 0.7,
    diverse: bool = False,
    method: Literal["default", "proeval"] = "default",
    pool: PoolFlags = PoolFlags(),
    reading: ReadFlags = ReadFlags(),
    run: RunFlags = RunFlags(),
    output: OutputFlags = OutputFlags(),
) -> int:
    """Find the questions that a model fails, by default with 100 calls.

    Parameters
    ----------
    items
        The questions: a table, a log, or a harness's task.
    surprising
        Ask only items that comparable past models solve.
    solved_by
        The share of comparable models that must pass an item for a failure to be surprising.
    diverse
        Spread the failures over topics.
    method
        proeval is the published method.
    """
    from stopwise.api.discover import discover
    from stopwise.cli.job import load_inputs, run_verb

    options = search.as_options(items, *pool.history)
    inputs = load_inputs(items, model, pool, reading)
    return run_verb(
        discover,
        run,
        output,
        inputs.scorers["model"],
        inputs.items,
        surprising=surprising,
        solved_by=solved_by,
        diverse=diverse,
        method=method,
        **options,
        **inputs.options,
    )
