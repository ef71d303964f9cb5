"""`backtest`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack

from stopwise.api.options import Level, passed_on
from stopwise.api.result_warnings import keeping_warnings
from stopwise.data.options import Flag, HoldOut, PoolOptions

if TYPE_CHECKING:
    from stopwise.api.backtest.result import BacktestResult
    from stopwise.methods.procedure import Rng


@keeping_warnings
def backtest(
    history: Any,
    items: Any = None,
    *,
    verb: Literal["estimate", "certify", "gate", "compare", "discover", "select"] = "estimate",
    hold_out: HoldOut | Sequence[HoldOut] = ("families", "strongest"),
    budgets: Annotated[Sequence[int] | None, Flag(name="budget")] = None,
    widths: Annotated[Sequence[float] | None, Flag("WIDTH", name="width")] = None,
    rounds: Annotated[int | None, Flag("K")] = None,
    method: str = "default",
    threshold: Annotated[float | None, Flag("SCORE")] = None,
    within: Annotated[float | None, Flag("GAP")] = None,
    margin: Annotated[float | None, Flag("LOSS")] = None,
    families: Any = None,
    most_models: int = 40,
    repeats: int = 1,
    confidence: Level = 0.95,
    rng: Rng = None,
    executor: Executor | None = None,
    progress: Callable[[int, int], object] | None = None,
    **options: Unpack[PoolOptions],
) -> BacktestResult:
    """Measure a verb's calls and errors on your own recorded results. No model is called.

    Some models are held out of the history and replayed as if they were new. The truth is each
    one's mean over the items that it scored. The verb allows for sampling noise, as it would with
    a live model, though a replayed item always gives the same score. The promise is *measured*: it
    describes these models, and the next one may differ.

    Parameters
    ----------
    history, items
        Recorded results, and the questions. Without `items`, they are those of the results.
    verb
        The verb to replay.
    method
        The verb's method, such as ``"proeval"`` or ``"celeus"``.
    hold_out
        What to hide from the history, and replay as if it were new. ``"models"`` holds them out in
        up to 10 folds. ``"families"`` does so in up to 5, keeping relatives together.
        ``"strongest"`` judges the top 30% with the weaker half as history, which is how a new
        checkpoint usually stands. ``"benchmark"`` also hides every score on `items`, and
        ``"tasks"`` does so for each task in turn, so that only other questions are left to learn
        from.

        Those two need the text of every question. A model is judged on the items that it scored,
        and needs at least 20.
    budgets
        A budget to try. By default 25, 50 and 100; for `discover`, 100, with and without diversity;
        for `gate`, `compare` and `select`, their own.
    widths
        A width to try with `certify`. By default, 10% and 5% of the score range.
    rounds
        Replay the verb with its calls in at most this many rounds. `discover` has none.
    threshold
        For `gate`: the score to reach, by default that of the median model. For `discover`: a
        failure is a score worse than this, by default the middle of the range.
    margin
        For `compare`: a loss that you can accept. By default, 0.

        The old model is another of those that are held out together.
    within
        For `select`: how far behind the best the choice may be. By default, 2% of the score range.

        The candidates are the models that are held out together.
    families
        Each model's family: a mapping, or a table or file with the columns ``model`` and
        ``family``. By default it is guessed from the name.
    most_models
        How many models, spread from weakest to strongest, to replay for each way of holding out.
    repeats
        How many times to replay each model.
    executor
        A `concurrent.futures.Executor` to carry the work. The result is the same without one.
    progress
        Called with the number of models replayed so far, and their total.
    confidence, rng
        As in `certify`.
    **options
        The `PoolOptions`. A verb's own, such as `expect` or `surprising`, are passed on to it,
        except those that would change what the truth is.

    Returns
    -------
    BacktestResult
        With `rows`: one for each way of holding out, and each budget or width.

    Examples
    --------
    >>> import stopwise as sw
    >>> rows = [
    ...     {"model": f"m{m}", "item": f"q{q}", "score": float(q % 10 < 3 + m)}
    ...     for m in range(6) for q in range(200)
    ... ]
    >>> row = sw.backtest(rows, hold_out="models", budgets=[20], rng=0).rows[0]
    >>> row.error < row.random_error
    True
    """
    arguments = passed_on(locals())

    from stopwise.api.backtest.replay import run_backtest

    return run_backtest(**arguments)
