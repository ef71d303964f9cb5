"""`sensitivity`: how much recorded scores depend on wording."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from stopwise.api.options import Level
from stopwise.api.result_warnings import keeping_warnings
from stopwise.data.errors import check_switch

if TYPE_CHECKING:
    from stopwise.methods.sensitivity import SensitivityResult


@keeping_warnings
def sensitivity(
    results: Any,
    *,
    confidence: Level = 0.95,
    shared_templates: bool = True,
    fixed_templates: bool = False,
    top: int = 10,
    score_range: Sequence[float] = (0, 1),
    lower_is_better: bool = False,
) -> SensitivityResult:
    """Show how much recorded scores and rankings depend on the wording.

    For each model and task, the quantity is the mean over items of the mean over phrasings,
    in the populations that both were sampled from. The variant ``"original"`` stays out of it,
    and is compared with it. The promise is one look: intervals are clustered by item, and by
    template too where items share templates. They allow for a rare wording, not among those
    recorded, that breaks a model. They are approximate, and assume that neither items nor
    phrasings were chosen for their scores.

    The command needs results with a variant column, or run folders of `ability`.

    Parameters
    ----------
    results
        Anything that `read_results` takes, with a ``variant`` column. Unscored rows widen the
        intervals by the worst case on each side.

        Within a task, items count equally. A run that picked its items or when to stop is refused.
        One with weights is not a plain sample either, so trust its own result.
    confidence
        The confidence level of each interval. The rankings on one task hold together at this level.
    shared_templates
        Whether a variant's name means the same template on every item of a task. Turn it off if
        names such as ``v1`` only number phrasings that were written for each item alone.
    fixed_templates
        Take the recorded templates to be all the wordings that matter. Intervals are then much
        narrower, and say nothing of other wordings.
    top
        How many fragile items and templates to list.
    score_range
        The lowest and highest possible score. Results are given in the same units.
    lower_is_better
        Scores are losses or error rates.

    Returns
    -------
    SensitivityResult
        With `cells`, `rankings`, `fragile_items` and `fragile_templates`.

    References
    ----------
    Jo and Wilson, "What Does Your Benchmark Really Measure?", arXiv:2509.19590.

    Examples
    --------
    >>> import polars as pl
    >>> rows = [
    ...     ("m", f"q{i}", variant, float(variant == "original" or i % 2))
    ...     for i in range(100)
    ...     for variant in ("original", f"own{i}")
    ... ]
    >>> table = pl.DataFrame(rows, schema=["model", "item", "variant", "score"], orient="row")
    >>> (cell,) = sensitivity(table).cells
    >>> cell.estimate, cell.original, cell.bias.low > 0
    (0.5, 1.0, True)
    """
    from stopwise.api.naming import named_after
    from stopwise.data.scale import Scale
    from stopwise.formats.reading import read_results
    from stopwise.methods.sensitivity import analyse_sensitivity

    results = read_results(results)
    result = analyse_sensitivity(
        results,
        scale=Scale.declared(score_range, lower_is_better),
        confidence=confidence,
        shared_templates=check_switch("shared_templates", shared_templates),
        fixed_templates=check_switch("fixed_templates", fixed_templates),
        top=top,
    )
    return named_after(result, results)
