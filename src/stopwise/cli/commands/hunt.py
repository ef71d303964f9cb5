"""``stopwise hunt``."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from stopwise.cli.flags import OutputFlags, RunFlags, ScaleFlags
from stopwise.cli.model_flags import ModelFlags
from stopwise.cli.read_flags import ItemFlags
from stopwise.data.errors import InputError

_Columns = Annotated[
    tuple[str, ...], Parameter(consume_multiple=False, show_default=False, metavar="COLUMN")
]


def command(
    space: str,
    /,
    *,
    model: ModelFlags,
    min_error: float = 0.8,
    adaptive: bool = False,
    generator: str | None = None,
    group: _Columns = (),
    utility: str = "error",
    max_utility: float | None = None,
    method: Literal["default", "coup", "uniform"] = "default",
    batch: int | None = None,
    repulsion: float = 0.1,
    reevaluate: int | None = None,
    scale: ScaleFlags = ScaleFlags(),
    reading: ItemFlags = ItemFlags(),
    run: RunFlags = RunFlags(),
    output: OutputFlags = OutputFlags(),
) -> int:
    """Find kinds of question that a model reliably fails, and prove it.

    Parameters
    ----------
    space
        A TOML or YAML file of parameters, a built-in benchmark such as arithmetic, or items.
    min_error
        Certify configurations whose mean utility is above this. The budget is 2,000 by default.
    adaptive
        Raise the threshold as certificates come.
    generator
        python:MODULE:FUNCTION, which makes an Item from a configuration and its seed, or the name
        of a built-in benchmark, to hunt in a part of its space. With a space file and no
        generator, the model gets the configuration itself.
    group
        The column that splits items into configurations; by default, task. May be repeated.
    utility
        error, complexity (error over the space's complexity), or python:MODULE:FUNCTION of the
        configuration and the outcome.
    max_utility
        The most that your own utility can be; by default, 1.
    method
        coup is the published method, and uniform the baseline.
    batch
        How many calls may be open at once; by default, 20. It is the lag of a hunt.
    repulsion
        How strongly to steer away from what is certified; 0 for not at all.
    reevaluate
        Calls kept for asking the top of the list again. By default a tenth of the budget, up
        to 200.
    """
    from stopwise.api.hunt import hunt, load_source
    from stopwise.cli.job import run_verb
    from stopwise.cli.models import ModelContext, load_function, load_scorer
    from stopwise.formats.reading import read_results
    from stopwise.spaces.groups import Groups

    if None not in (batch, run.lag) and batch != run.lag:
        raise InputError("In a hunt, --batch and --lag are the same thing. Give one of them.")
    if model.model.partition(":")[0] in ("replay", "column"):
        raise InputError("A hunt needs fresh answers, not recorded ones. Give a live --model.")
    source = load_source(space, group, **reading.as_item_options())
    make, benchmark = _generator(generator)
    context = ModelContext(
        role="model",
        flags=model,
        items=source.items if isinstance(source, Groups) else None,
        read=read_results,
        score_range=scale.score_range,
        default_grader=getattr(benchmark or source, "grade", None),
    )

    def verb(*inputs: Any, lag: int | None, **options: Any) -> Any:
        return hunt(*inputs, **(options if lag is None else options | {"batch": lag}))

    return run_verb(
        verb,
        run if batch is None else replace(run, lag=batch),
        output,
        load_scorer(model.model, context),
        source,
        min_error=min_error,
        adaptive=adaptive,
        generator=make,
        utility=load_function(utility) if ":" in utility else utility,
        max_utility=max_utility,
        method=method,
        repulsion=repulsion,
        reevaluate=reevaluate,
        **scale.as_options(),
    )


def _generator(spec: str | None) -> tuple[Any, Any]:
    """Load a generator, with the built-in benchmark that it belongs to if there is one."""
    from stopwise import tasks
    from stopwise.cli.models import load_function

    if spec is None:
        return None, None
    if ":" in spec and not spec.startswith("reasoning-gym:"):
        return load_function(spec), None
    benchmark = tasks.get(spec)
    return benchmark.generate, benchmark
