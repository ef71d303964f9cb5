"""``stopwise generate``."""

from typing import Annotated, Literal

from cyclopts import Parameter

from stopwise.cli.flags import OutputFlags, PoolFlags, RunFlags
from stopwise.cli.model_flags import ModelFlags
from stopwise.cli.read_flags import ReadFlags
from stopwise.cli.search_flags import SearchFlags
from stopwise.data.errors import InputError

_LIVE_MODELS = ("openai:", "python:", "command:")


def command(
    items: str,
    /,
    *,
    model: ModelFlags,
    writer: Annotated[str, Parameter(metavar="MODEL")],
    solver: Annotated[str | None, Parameter(metavar="MODEL")] = None,
    solutions: int | None = None,
    checker: Annotated[str | None, Parameter(metavar="FUNCTION")] = None,
    instructions: Annotated[str | None, Parameter(metavar="TEXT")] = None,
    warm_up: int | None = None,
    max_similarity: float = 0.9,
    method: Literal["default", "unguided"] = "default",
    search: SearchFlags = SearchFlags(),
    pool: PoolFlags = PoolFlags(),
    reading: ReadFlags = ReadFlags(),
    run: RunFlags = RunFlags(),
    output: OutputFlags = OutputFlags(),
) -> int:
    """Have a writer model make new, verified questions that a model fails.

    The budget, 400 by default, counts the calls to the model, the writer and the solver together.

    Parameters
    ----------
    items
        The questions to start from, with their text.
    writer
        The model that writes: openai:NAME, python:MODULE:FUNCTION or command:PROGRAM.
    solver
        The model that solves each question afresh. By default, the writer.
    solutions
        How many solutions must agree with the writer. By default 2, or none with only a checker.
    checker
        python:MODULE:FUNCTION, which says whether a written item's answer is right.
    instructions
        Further words for the writer, or @FILE.
    warm_up
        Calls spent first on the items, to find failures to show. By default 15% of the budget.
    max_similarity
        Drop a question whose cosine with an item or an earlier question is higher.
    method
        unguided shows random items and names no topic, as a baseline.
    """
    from stopwise.api.generate import generate
    from stopwise.cli.endpoints import text_or_file
    from stopwise.cli.job import load_inputs, run_verb
    from stopwise.cli.models import load_function, load_text_model
    from stopwise.scorers.base import FunctionScorer

    if not model.model.startswith(_LIVE_MODELS):
        raise InputError(
            f"--model is {model.model!r}, which cannot answer new questions. "
            "Give openai:NAME, python:MODULE:FUNCTION or command:PROGRAM."
        )
    options = search.as_options(items, *pool.history)
    inputs = load_inputs(items, model, pool, reading)
    check = None if checker is None else load_function(checker)
    return run_verb(
        generate,
        run,
        output,
        inputs.scorers["model"],
        inputs.items,
        writer=load_text_model(writer, model, role="writer"),
        solver=None if solver is None else load_text_model(solver, model, role="solver"),
        solutions=solutions,
        checker=None if check is None else FunctionScorer(check, check.name),
        instructions=text_or_file(instructions, "--instructions"),
        warm_up=warm_up,
        max_similarity=max_similarity,
        method=method,
        **options,
        **inputs.options,
    )
