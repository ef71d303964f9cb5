"""``stopwise backtest``."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from stopwise.cli.flags import OutputFlags, WeightFlags
from stopwise.cli.read_flags import ReadFlags

_HoldOut = Literal["models", "families", "strongest", "tasks", "benchmark"]
_REPEATED = Parameter(consume_multiple=False, show_default=False)


def command(
    results: list[Path],
    /,
    *,
    items: str | None = None,
    verb: Literal["estimate", "certify", "discover"] = "estimate",
    hold_out: Annotated[tuple[_HoldOut, ...], _REPEATED] = (),
    budget: Annotated[tuple[int, ...], _REPEATED] = (),
    width: Annotated[tuple[float, ...], _REPEATED] = (),
    method: str = "default",
    threshold: Annotated[float | None, Parameter(allow_leading_hyphen=True)] = None,
    families: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    most_models: int = 40,
    repeats: int = 1,
    confidence: float = 0.95,
    seed: int | None = None,
    scheduler: Annotated[str | None, Parameter(metavar="ADDRESS")] = None,
    pool: WeightFlags = WeightFlags(),
    reading: ReadFlags = ReadFlags(),
    output: OutputFlags = OutputFlags(),
) -> int:
    """Measure what a verb would save on your own results. No model is called.

    Parameters
    ----------
    results
        Files or folders of recorded results.
    items
        The questions. By default, those of the results.
    verb
        The verb to replay.
    hold_out
        What to replay as if it were new. May be repeated. By default, families and strongest.
    budget
        A budget to try. May be repeated. By default, 25, 50 and 100; for discover, 100.
    width
        A width to try with certify. May be repeated. By default, 10% and 5% of the score range.
    method
        The verb's method, such as proeval or celeus.
    threshold
        For discover: a failure is a score worse than this.
    families
        A table with the columns model and family. By default, families are guessed from names.
    most_models
        How many models to replay for each way of holding out.
    repeats
        Runs of each model.
    confidence
        The level of the intervals.
    seed
        Makes the draws reproducible.
    scheduler
        Do the work on this Dask cluster.
    """
    from stopwise.api.backtest.verb import backtest
    from stopwise.cli.output import check_output, present
    from stopwise.cli.progress import progress_bar
    from stopwise.formats.reading import read_items, read_results
    from stopwise.running.cluster import dask_executor

    check_output(output)
    history = read_results(results, **reading.as_options())
    with ExitStack() as stack:
        result = backtest(
            history,
            None if items is None else read_items(items, **reading.as_item_options()),
            verb=verb,
            hold_out=hold_out or ("families", "strongest"),
            budgets=budget,
            widths=width,
            method=method,
            threshold=threshold,
            families=families,
            most_models=most_models,
            repeats=repeats,
            confidence=confidence,
            rng=seed,
            executor=None if scheduler is None else stack.enter_context(dask_executor(scheduler)),
            progress=None if output.quiet else stack.enter_context(progress_bar("models")),
            **pool.as_options(),
        )
    return present(result, output)
