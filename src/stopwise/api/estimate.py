"""``estimate``: roughly what a model scores, from few calls."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack

from stopwise.api.calling import calling_verb
from stopwise.api.options import Level, VerbOptions, passed_on
from stopwise.data.options import Column, Flag, Folder, Over

if TYPE_CHECKING:
    from stopwise.api.execution import PreparedRun
    from stopwise.methods.estimate.result import EstimateResult
    from stopwise.methods.pooled import Known
    from stopwise.methods.procedure import Rng
    from stopwise.scorers.base import Score

ReferenceResults = Any
"""Whatever `read_results` takes. The command's loader knows the parameter by this annotation."""


@calling_verb
def estimate(
    score: Score,
    items: Any,
    *,
    history: Any = None,
    budget: int = 50,
    rounds: Annotated[int | None, Flag("K")] = None,
    confidence: Level = 0.95,
    over: Over | None = None,
    cluster: Column = None,
    method: Literal["default", "proeval"] = "default",
    known: Known | Folder | None = None,
    reference: ReferenceResults = None,
    reference_name: str | None = None,
    rng: Rng = None,
    **options: Unpack[VerbOptions],
) -> PreparedRun[EstimateResult]:
    """Estimate a model's mean score from a small, fixed budget of calls.

    With history, this is Bayesian quadrature: it asks the items that most reduce the variance
    of the mean and predicts the rest. The interval is *model-based*: it relies on this model
    resembling past ones, and there is a warning when it seems not to. Without history, it is a
    random sample with a *one look* interval, which holds for any scores in the declared range.
    It never makes more calls than a full run has.

    A failed call counts at its worst for the lower end, and at its best for the upper. The
    estimate itself leaves it out.

    Parameters
    ----------
    score
        A plain or async function from an item to its score or `Outcome`, or a scorer.
    items
        The questions: anything that `read_items` takes.

        Of several phrasings, only the original is asked.
    history
        Past models' results: anything that `read_results` takes.
    budget
        The most calls to make. Retries are not counted.

        A `lag` near the budget leaves the choice of items nothing to adapt to.
    confidence
        As in `certify`.
    rounds
        Make all the calls in at most this many rounds, each of which can go out as one job. It is
        4 for a model that runs as a batch. With 1, the items depend on no score: they are a fixed
        subset for the history, budget and seed.

        Of several, the first takes a fifth of the budget, to learn the model's level. A random
        sample and ``"proeval"`` take one round, since no score guides their draws.
    over
        As in `certify`.
    cluster
        The column that groups related items, such as their passage or repository. The result is
        then about all groups like these. ``"none"`` declares that the items are independent.

        With groups, `over` has no say, and the calls are a random sample.
    method
        ``"proeval"`` is the method of the ProEval paper [1]_, for comparison.
    known
        An earlier run of this scorer on these items, or its folder. Its scores count as seen.
    reference
        With ``"proeval"``: results on other benchmarks, by which to choose similar past models.

        Only the past models in this one's cluster are then used.
    reference_name
        This model's name in the reference results.
    rng
        As in `certify`.
    **options
        The `VerbOptions`, such as ``weights``, ``score_range`` and ``run``.

    Returns
    -------
    EstimateResult
        With `estimate`, `low`, `high`, `calls`, `tasks` and `trace`.

    See Also
    --------
    certify : An interval that holds however wrong the history is.

    References
    ----------
    .. [1] Huang, Zeng, Kumaresan and Wang, "ProEval", arXiv:2604.23099.

    Examples
    --------
    >>> import stopwise as sw
    >>> items = [sw.Item(str(number)) for number in range(1000)]
    >>> result = sw.estimate(lambda item: float(int(item.id) % 4 > 0), items, budget=50, rng=0)
    >>> result.promise, result.calls, result.low < 0.75 < result.high
    ('one look', 50, True)
    """
    settings = passed_on(locals(), "score", "items")

    from stopwise.api.execution import prepare_run
    from stopwise.formats.reading import read_items, read_results
    from stopwise.methods.estimate.procedure import Estimate

    items = read_items(items)
    settings["reference"] = None if reference is None else read_results(reference)
    return prepare_run(Estimate, {"model": score}, items, **settings)
