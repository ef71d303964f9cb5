"""`predict`: fill the gaps in a leaderboard from results already paid for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from stopwise.api.options import Level
from stopwise.api.result_warnings import keeping_warnings
from stopwise.data.errors import check_between, check_choice, check_path
from stopwise.data.options import Folder

if TYPE_CHECKING:
    from stopwise.data.embedder import Embedder
    from stopwise.methods.predict.result import PredictResult
    from stopwise.methods.procedure import Rng


@keeping_warnings
def predict(
    results: Any,
    items: Any = None,
    *,
    method: Literal["default", "pkps", "dkps"] = "default",
    families: Any = None,
    embedder: str | Embedder | None = "hashed",
    confidence: Level = 0.95,
    score_range: Sequence[float] = (0, 1),
    lower_is_better: bool = False,
    out: Folder | None = None,
    rng: Rng = 0,
) -> PredictResult:
    """Fill the gaps in a leaderboard from results already paid for, with or without responses.

    The quantity is a model's mean score over all of a task's items. No model is called. Fully
    scored cells are exact. For the others the promise is model-based: each interval assumes that
    the model resembles the scored ones, and that nothing is missing because of how it would
    have scored. A cell with ten or more randomly sampled scores is covered even if the model is
    unusual on that task. The result reports its own error with whole families held out.

    Parameters
    ----------
    results
        Anything that `read_results` takes. Models may have answered different items, skipped
        tasks, or have responses without scores. Repeats and phrasings of an item are averaged.
    items
        Anything that `read_items` takes: all the items of each task. Without it, a task is the
        items that any model answered.
    method
        ``"default"`` puts scores, item difficulty and responses into one model. ``"pkps"`` is
        the published method, and ``"dkps"`` its special case that compares only shared items.
    families
        The family of each model: a mapping, or a table or file with the columns ``model`` and
        ``family``. Those not named are guessed from their names.
    embedder
        ``"hashed"``, ``"onnx:NAME"``, ``"openai:NAME"``, ``"vectors:PATH"`` or an `Embedder`.
    confidence
        The confidence level of each interval.
    score_range
        The lowest and highest possible score. Results are given in the same units.
    lower_is_better
        Scores are losses or error rates.
    out
        Also write each model's score on each task to this CSV, JSON Lines or Parquet file.
    rng
        Seeds the subsamples, so that by default the same input gives the same result.

    Returns
    -------
    PredictResult
        With `cells`, `models`, `validation` and `run_next`.

    References
    ----------
    Helm, Ghosh, Johnson and Priebe, "Benchmark Prediction with Sparse and Unpaired Cached
    Responses".

    Examples
    --------
    >>> import polars as pl
    >>> rows = [
    ...     (model, task, f"q{i}", float(i < right))
    ...     for model, right in zip("abcdef", (4, 6, 8, 12, 14, 16))
    ...     for task in ("math", "code")
    ...     for i in range(20)
    ...     if (model, task) != ("e", "code")
    ... ]
    >>> table = pl.DataFrame(rows, schema=["model", "task", "item", "score"], orient="row")
    >>> (gap,) = [cell for cell in predict(table).cells if cell.mark == "predicted"]
    >>> gap.model, gap.task, round(gap.estimate, 1)
    ('e', 'code', 0.7)
    """
    from stopwise.api.naming import named_after
    from stopwise.data.families import assign_families
    from stopwise.data.scale import Scale
    from stopwise.embeddings import load_embedder
    from stopwise.formats.model_tables import read_families
    from stopwise.formats.reading import read_items, read_results
    from stopwise.formats.writing import check_destination, write_table
    from stopwise.methods.predict.analysis import METHODS, analyse
    from stopwise.methods.predict.board import lay_out
    from stopwise.methods.procedure import seed_from

    path = None if out is None else check_path("out", out)
    if path is not None:
        check_destination(path)
    check_choice("method", method, METHODS)
    confidence = check_between("confidence", confidence, 0.01, 1)
    scale = Scale.declared(score_range, lower_is_better)
    if not isinstance(families, Mapping | None):
        families = read_families(families)
    results = read_results(results)
    board = lay_out(results, None if items is None else read_items(items), scale)
    result = analyse(
        board,
        method=method,
        families=assign_families(board.models, families),
        embedder=load_embedder(embedder),
        scale=scale,
        confidence=confidence,
        seed=seed_from(rng),
    )
    if path is not None:
        write_table(result.to_dict()["cells"], path)
    return named_after(result, results)
