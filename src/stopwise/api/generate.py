"""``generate``: new questions that a model fails."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack

from stopwise.api.calling import calling_verb
from stopwise.api.options import Level, VerbOptions, passed_on
from stopwise.data.errors import InputError
from stopwise.data.options import Flag, Folder

if TYPE_CHECKING:
    from stopwise.api.execution import PreparedRun
    from stopwise.api.options import TextModel
    from stopwise.data.scale import Scale
    from stopwise.methods.discover.result import FailureThreshold
    from stopwise.methods.generate.result import GenerateResult
    from stopwise.methods.pooled import Known
    from stopwise.methods.procedure import Rng
    from stopwise.scorers.base import Score
    from stopwise.scorers.graders import Grader


@calling_verb
def generate(
    score: Score,
    items: Any,
    *,
    writer: TextModel,
    solver: TextModel | None = None,
    solutions: int | None = None,
    grader: Grader | None = None,
    checker: Score | None = None,
    history: Any = None,
    budget: int = 400,
    threshold: Annotated[float | None, Flag("SCORE")] = None,
    topics: Annotated[int | str | None, Flag("N|COLUMN")] = None,
    warm_up: int | None = None,
    instructions: str | None = None,
    max_similarity: Annotated[float, Flag("COSINE")] = 0.9,
    method: Literal["default", "unguided"] = "default",
    known: Known | Folder | None = None,
    export: Folder | None = None,
    confidence: Level = 0.95,
    rng: Rng = None,
    **options: Unpack[VerbOptions],
) -> PreparedRun[GenerateResult]:
    """Have a writer model make new, verified questions like those that a model fails.

    After ProEval [1]_, a bandit picks a topic, the writer sees failures as examples, and every
    score updates the belief from which the next examples are chosen. A question counts only if it
    is no near-duplicate, and independent solutions or your checker agree with the writer's answer.

    The promise is *observed*: the model was seen to fail these questions. Their answers are
    model-labelled, and a solver can share the writer's mistake. They are written to be failed,
    so their failure rate is no benchmark score.

    Parameters
    ----------
    score
        The model under test: a function from an item to its score or `Outcome`, or a scorer. It
        must be able to score a new item from its text and answer.

        A written item also has the fields that are the same for all your items. Its options go
        into its text, and its answer is then a letter.
    items
        The questions to start from, with text: anything that `read_items` takes.
    writer
        A text model: an `Endpoint`, or a function from an item, whose text is the prompt, to the
        reply.

        It is asked for ``<question>`` and ``<answer>`` tags, and lines that start with "Question:"
        and "Answer:" will do too. After 25 rejected questions in a row, the run pauses.
    solver
        The model that checks each answer by solving the question alone. By default, the writer.
    solutions
        How many solutions must all agree with the writer. By default 2, or none if there is a
        `checker` and no `solver`. At temperature 0, one is as good as two.
    grader
        Says whether a solver's answer is the writer's in other words. By default that of
        `score`, if it is a `Graded`; without one, the two must match exactly.

        The graders of `stopwise.tasks` know only their own questions, so name another for those.
    checker
        A function from a written item to whether its answer is right. Its calls are free.
    history
        Past models' results, as for `discover`.
    budget
        The most calls to the model, the writer and the solver together. A question takes up to two
        more calls than `solutions`.
    threshold, topics, export
        As for `discover`.
    warm_up
        Calls spent first on the items, to find failures to show. By default 15% of the budget, or
        none with `known`.
    instructions
        Further instructions for the writer.
    max_similarity
        Drop a question that is more similar than this to an item or an earlier question. At 1, only
        one with the same words is dropped.
    method
        ``"unguided"`` shows random items and names no topic, as a baseline.
    known
        An earlier run of this scorer on these items, such as `discover`'s, or its folder. Its
        failures serve as examples.
    confidence, rng
        As for `discover`.
    **options
        The `VerbOptions`. An ``embedder`` of vectors that you bring cannot embed new text.

    Returns
    -------
    GenerateResult
        With `failures`, `written`, `rejected`, `rejections`, `scored` and `calls_by_role`.

    References
    ----------
    .. [1] ProEval, release 0.1.1 of the Python package ``proeval``.

    Examples
    --------
    >>> import stopwise as sw
    >>> replies = iter(["Question: 17 * 3?\\nAnswer: 51", "Question: 9 - 40?\\nAnswer: 31"])
    >>> result = sw.generate(
    ...     lambda item: 0.0,
    ...     [sw.Item("1", text="1 + 1?", answer="2")],
    ...     writer=lambda request: next(replies),
    ...     checker=lambda item: item.answer == "51",
    ...     budget=4,
    ... )
    >>> [failure.item.text for failure in result.failures], result.rejections
    (['17 * 3?'], {'disputed': 1})
    """
    settings = passed_on(locals(), "score", "items", "writer", "solver", "grader", "export")

    from stopwise.api.execution import prepare_run
    from stopwise.api.exporting import export_failures, export_path
    from stopwise.api.verifying import OnWritten, Solver
    from stopwise.data.scale import Scale
    from stopwise.formats.reading import read_items
    from stopwise.methods.discover.result import FailureThreshold
    from stopwise.methods.generate.procedure import CHECKER, SOLVER, TARGET, WRITER, Generate
    from stopwise.scorers.base import as_scorer
    from stopwise.scorers.pairwise import PairwiseJudge
    from stopwise.scorers.preflight import check_items

    model = as_scorer(score)
    if model.is_fixed or model.takes_batches or model.defers:
        raise InputError(
            f"{model.name} can score only its own items, not new questions. "
            "Give an endpoint, a function or a program."
        )
    if len(model.parts) > 1:
        raise InputError("A new question needs one prompt and one grader. Choose one --task.")
    export = export_path(export)
    if solutions is None:
        solutions = 0 if checker is not None and solver is None else 2
    grader = grader or model.grader
    if isinstance(grader, PairwiseJudge):
        raise InputError("A new question has no baseline response. Choose another grader.")
    scale = Scale.declared(
        options.get("score_range", (0, 1)), options.get("lower_is_better", False)
    )
    passes = _pass_mark(grader, FailureThreshold.declared(threshold, scale), scale)
    writing = as_scorer(writer, WRITER)
    solving = writing if solver is None else as_scorer(solver, SOLVER)
    settings |= {"solutions": solutions, "checker": checker is not None}

    return prepare_run(
        partial(Generate, vet=lambda item: check_items(model, [item])),
        {
            "model": model,
            TARGET: OnWritten(model),
            WRITER: writing,
            SOLVER: Solver(solving, grader, passes) if solutions else None,
            CHECKER: checker,
        },
        read_items(items),
        export=partial(export_failures, path=export),
        **settings,
    )


def _pass_mark(
    grader: Grader | None, threshold: FailureThreshold, scale: Scale
) -> Callable[[float], bool]:
    from stopwise.scorers.graders import BY_NAME, Regex

    if isinstance(grader, Regex) or grader in BY_NAME.values():
        return bool  # These give 1 for right, whatever the scale of the model's scores.
    return lambda grade: bool(scale.to_unit(grade) >= threshold.unit)
