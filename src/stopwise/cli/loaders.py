"""From the text of options to the objects that a verb's parameters take.

A loader is found by a parameter's name or annotation, whichever verb has it. Its declaration says
what the flag looks like, since the docstring describes the object. The help reads those
declarations, so numerical code is imported only inside the functions.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from stopwise.cli.file_options import (
    DryRunOptions,
    EmbedderOptions,
    ItemOptions,
    ReadOptions,
    SuiteOptions,
)
from stopwise.cli.frontend import Frontend
from stopwise.cli.kinds import LIVE_MODELS, MODEL_HELP, UNKNOWN, kind_of
from stopwise.cli.model_options import CandidateOptions, CostOptions, ModelOptions
from stopwise.cli.options import Options, flag_of
from stopwise.data.errors import InputError

if TYPE_CHECKING:
    from stopwise.cli.inputs import Inputs
    from stopwise.cli.spec import Spec

_ROLES = ("model", "against", "surrogate")


class Loading:
    """One specification being loaded. What several parameters need is loaded once."""

    def __init__(self, spec: "Spec", frontend: Frontend) -> None:
        self.spec, self.frontend = spec, frontend

    @cached_property
    def inputs(self) -> "Inputs":
        """The items, the models under test and the history, each of which needs the others."""
        from stopwise.cli.inputs import load_candidates, load_inputs

        spec = self.spec
        if spec.get("positive") is not None:  # The metric is then a ratio, and in no file.
            spec = spec.changed(metric=())
        if isinstance(spec.model, tuple):
            return load_candidates(spec, self.frontend)
        models = {role: spec.get(role) for role in _ROLES if spec.get(role) is not None}
        return load_inputs(spec, self.frontend, models)

    @cached_property
    def space(self) -> Any:
        from stopwise.api.hunt import load_source

        return load_source(self.spec.space, self.spec.group, **self.spec.for_items())

    @cached_property
    def generator(self) -> tuple[Any, Any]:
        """A generator of questions, and the built-in benchmark that it belongs to, if any."""
        from stopwise import tasks
        from stopwise.cli.models import load_function

        text = self.spec.generator
        if text is None:
            return None, None
        if ":" in text and not text.startswith("reasoning-gym:"):
            return load_function(text), None
        benchmark = tasks.get(text)
        return benchmark.generate, benchmark


Load = Callable[[Loading, str, Any], Any]
"""Takes an option's name and its value, and returns the argument. None leaves the default."""
_L = TypeVar("_L", bound=Load)


@dataclass(frozen=True)
class Loader:
    """How a parameter is given on the command line.

    Attributes
    ----------
    flag
        The fields of its `Option` that differ from the signature's, or None if it has no flag. In
        the help, ``{docstring}`` stands for the docstring's words.
    reads
        Further options, which say how it is loaded.
    check
        Refuses a mistake before anything is loaded.
    """

    load: Load
    flag: Mapping[str, Any] | None
    reads: tuple[type[Options], ...]
    check: Callable[["Spec"], None] | None


_LOADERS: dict[tuple[str, bool], Loader] = {}


def loader_for(name: str, annotation: str, *, is_input: bool) -> Loader | None:
    """Find a parameter's loader. An *input* is a parameter that is positional and required."""
    kind = annotation.removesuffix(" | None")
    return _LOADERS.get((name, is_input)) or _LOADERS.get((kind, is_input))


def _loads(
    *keys: str,
    is_input: bool = False,
    reads: tuple[type[Options], ...] = (),
    check: Callable[["Spec"], None] | None = None,
    **flag: Any,
) -> Callable[[_L], _L]:
    """Declare the loader of the parameters with these names or annotations."""

    def declare(load: _L) -> _L:
        for key in keys:
            _LOADERS[key, is_input] = Loader(load, flag or None, reads, check)
        return load

    return declare


# Values that the verb takes as they are, in a narrower type than Python's.


@_loads("rng", name="seed", kind=int, help="Makes the random choices reproducible.")
@_loads("score_range", kind=tuple[float, float], default=(0, 1))
@_loads(
    "known",
    kind=Path,
    metavar="FOLDER",
    help="The folder of an earlier run of this model on these items, whose scores are used.",
)
@_loads(
    "weights",
    kind=str,
    metavar="COLUMN",
    help="The column of the items that holds their weights, or equal to ignore a task's own.",
)
@_loads(
    "families",
    kind=Path,
    metavar="FILE",
    help="A table with the columns model and family. By default, families are guessed from names.",
)
@_loads(
    "changes",
    kind=str,
    default=None,
    metavar="KINDS",
    help="Built-in changes, separated by commas: order, labels, layout.",
)
def _as_given(loading: Loading, name: str, value: Any) -> Any:
    return value


# The scorers carry their own name and grader, and `performing` supplies the other three.


@_loads("name", "grader", "progress")
@_loads(
    "executor", name="scheduler", kind=str, metavar="ADDRESS", help="Work on this Dask cluster."
)
@_loads(
    "run",
    reads=(DryRunOptions,),
    kind=Path,
    metavar="FOLDER",
    help="Where to keep the journal. By default, a new folder in stopwise-runs.",
)
def _not_loaded(loading: Loading, name: str, value: Any) -> None:
    return None


# Models


@_loads(
    "score",
    "new",
    is_input=True,
    reads=(ModelOptions,),
    name="model",
    kind=str,
    metavar="MODEL",
    section="Model",
    help=MODEL_HELP,
)
@_loads(
    "old",
    is_input=True,
    name="against",
    kind=str,
    metavar="MODEL",
    help="The old model, written like --model. A side given as replay: costs no calls.",
)
@_loads("surrogate", kind=str, metavar="MODEL")
def _scorer(loading: Loading, role: str, model: str | None) -> Any:
    if model is None:
        return None
    if "space" in loading.spec.options:
        return _scorer_on_a_space(loading, model)
    return loading.inputs.scorers[role]


def _scorer_on_a_space(loading: Loading, model: str) -> Any:
    from stopwise.cli.models import ModelContext, load_scorer
    from stopwise.formats.reading import read_results
    from stopwise.spaces.groups import Groups

    source, (_, benchmark) = loading.space, loading.generator
    context = ModelContext(
        role="model",
        under_test={"model": model},
        options=loading.spec,
        frontend=loading.frontend,
        items=source.items if isinstance(source, Groups) else None,
        read=read_results,
        score_range=loading.spec.score_range,
        default_grader=getattr(benchmark or source, "grade", None),
    )
    return load_scorer(model, context)


@_loads(
    "candidates",
    is_input=True,
    reads=(CandidateOptions, ModelOptions),
    name="model",
    kind=tuple[str, ...],
    metavar="MODEL",
    section="Model",
    help=f"{MODEL_HELP} Repeat it for each candidate. Write NAME=MODEL to name it. replay:PATH "
    "alone stands for every model in PATH.",
)
def _candidates(loading: Loading, name: str, models: tuple[str, ...]) -> Any:
    return loading.inputs.scorers


@_loads(
    "costs",
    reads=(CostOptions,),
    kind=str,
    metavar="FILE[#COLUMN]",
    help="A table with the columns model and cost, or model and COLUMN.",
)
def _costs(loading: Loading, name: str, table: str | None) -> Any:
    from stopwise.cli.inputs import load_costs

    return load_costs(loading.spec.cost, table, loading.inputs.scorers)


def _check_answers_new_questions(spec: "Spec") -> None:
    kind = spec.kind_of(spec.model)
    if kind is UNKNOWN or not kind.answers_any_text:
        raise InputError(
            f"--model is {spec.model!r}, which cannot answer new questions. Give {LIVE_MODELS}."
        )


@_loads(
    "writer",
    check=_check_answers_new_questions,
    kind=str,
    metavar="MODEL",
    help=f"The model that writes: {LIVE_MODELS}.",
)
@_loads("TextModel", kind=str, metavar="MODEL", help=f"{{docstring}} Give {LIVE_MODELS}.")
def _text_model(loading: Loading, role: str, model: str | None) -> Any:
    from stopwise.cli.models import load_text_model

    return None if model is None else load_text_model(model, loading.spec, role=role)


@_loads(
    "checker",
    kind=str,
    metavar="FUNCTION",
    help="python:MODULE:FUNCTION, which says whether a written item's answer is right.",
)
def _checker(loading: Loading, name: str, text: str | None) -> Any:
    from stopwise.cli.models import load_function
    from stopwise.scorers.base import FunctionScorer

    if text is None:
        return None
    function = load_function(text)
    return FunctionScorer(function, function.name)


@_loads("embedder", reads=(EmbedderOptions,))
def _embedder(loading: Loading, name: str, value: None) -> Any:
    from stopwise.embeddings import load_embedder

    spec = loading.spec
    if not (spec.embedder or spec.embedder_url or spec.embedder_key_env):
        return None
    return load_embedder(
        spec.embedder, base_url=spec.embedder_url, api_key_env=spec.embedder_key_env
    )


@_loads(
    "metric",
    kind=tuple[str, ...],
    default=(),
    metavar="NAME",
    section="Scores and history",
    help="What is taken for the score: a metric that the model reports, and the metric, scorer or "
    "column of recorded results or of a harness's task. Repeat it for mixed tasks.",
)
def _metric(loading: Loading, name: str, given: tuple[str, ...]) -> Any:
    if "space" in loading.spec.options or loading.spec.get("positive") is not None:
        return given
    return loading.inputs.metric


# Questions and results


@_loads(
    "items",
    is_input=True,
    reads=(SuiteOptions, ReadOptions),
    kind=str,
    form="positional",
    help="The questions: a benchmark's name such as gsm8k (see `stopwise benchmarks`), a table, a "
    "log, or a harness's task. --config may list several instead.",
)
def _items(loading: Loading, name: str, source: str) -> Any:
    return loading.inputs.items


@_loads(
    "history",
    kind=tuple[Path, ...],
    default=(),
    section="Scores and history",
    help="Past results: a file, a folder of logs, a run folder or public:NAME. May be repeated. "
    "A named benchmark has its public results by default; none turns them off.",
)
def _history(loading: Loading, name: str, paths: tuple[Path, ...]) -> Any:
    return loading.inputs.history


@_loads(
    "items",
    kind=str,
    help="All the questions of each task. By default, those that any model answered.",
)
def _items_of_results(loading: Loading, name: str, source: str | None) -> Any:
    from stopwise.formats.reading import read_items

    return None if source is None else read_items(source, **loading.spec.for_items())


@_loads(
    "results",
    "history",
    is_input=True,
    reads=(ReadOptions,),
    name="results",
    kind=tuple[Path, ...],
    form="positional",
    help="Files or folders of recorded results.",
)
@_loads("ReferenceResults", kind=tuple[Path, ...], default=(), help="{docstring} May be repeated.")
def _results(loading: Loading, name: str, paths: tuple[Path, ...]) -> Any:
    from stopwise.formats.reading import read_results

    return read_results(list(paths), **loading.spec.for_results()) if paths else None


def _check_answers_new_phrasings(spec: "Spec") -> None:
    name = spec.named(spec.model)[0].partition(":")[0]
    kind = kind_of(name)
    if kind.is_harness:
        raise InputError(f"{name}: words its own questions. Give ability a file and a live model.")
    # A replay is refused by the verb itself.
    is_reworded = spec.templates or spec.changes or spec.paraphraser
    if is_reworded and kind.is_fixed and not kind.is_recorded:
        raise InputError(f"{name} cannot answer new phrasings. List the variants with the items.")


@_loads(
    "templates",
    check=_check_answers_new_phrasings,
    kind=Path,
    metavar="FILE",
    help="Templates that hold {text}: one on each line, or a JSON or YAML list or mapping.",
)
def _templates(loading: Loading, name: str, path: Path | None) -> Any:
    from stopwise.formats.yaml_files import read_templates

    return None if path is None else read_templates(path)


@_loads("instructions", kind=str, metavar="TEXT", help="{docstring} It may be @FILE.")
def _text(loading: Loading, name: str, text: str | None) -> str | None:
    return loading.spec.text_of(text, flag_of(name))


# A number for each task


@_loads(
    "PerTask",
    kind=float | str | dict[str, float],
    metavar="NUMBER",
    help="{docstring} Give one number, or pairs such as math=0.1,code=0.2.",
)
def _per_task(loading: Loading, name: str, given: Any) -> Any:
    try:
        return float(given)
    except (TypeError, ValueError):
        return _by_task(loading, name, given)


@_loads(
    "task_weights",
    kind=str | dict[str, float],
    metavar="SHARES",
    help="Each task's share of the mean: equal, or TASK=WEIGHT,TASK=WEIGHT.",
)
def _task_weights(loading: Loading, name: str, given: Any) -> Any:
    return given if given == "equal" else _by_task(loading, name, given)


def _by_task(
    loading: Loading, name: str, given: str | dict[str, float] | None
) -> dict[str, float] | None:
    """Read a table or ``TASK=NUMBER,TASK=NUMBER``, without the tasks that ``--task`` left out."""
    if isinstance(given, str):
        try:
            pairs = [pair.rsplit("=", 1) for pair in given.split(",")]
            given = {task.strip(): float(number) for task, number in pairs}
        except ValueError:
            raise InputError(
                f"{flag_of(name)} is {given!r}; give pairs such as math=2,code=1."
            ) from None
    if given is None or not loading.spec.get("task"):
        return given
    return {task: n for task, n in given.items() if task not in loading.inputs.left_out} or None


# Spaces of generated questions


def _check_answers_afresh(spec: "Spec") -> None:
    kind = spec.kind_of(spec.model)
    if kind.is_fixed and not kind.is_rated:
        raise InputError("A hunt needs fresh answers, not recorded ones. Give a live --model.")


@_loads(
    "space",
    is_input=True,
    reads=(ItemOptions,),
    check=_check_answers_afresh,
    kind=str,
    form="positional",
    help="A TOML or YAML file of parameters, a built-in benchmark such as arithmetic, or items.",
)
def _space(loading: Loading, name: str, text: str) -> Any:
    return loading.space


@_loads(
    "group", kind=tuple[str, ...], default=(), metavar="COLUMN", help="{docstring} May be repeated."
)
def _group(loading: Loading, name: str, columns: tuple[str, ...]) -> None:
    """Pass nothing on, since the space is loaded with its groups."""


@_loads("benchmark", kind=str, metavar="NAME")
def _benchmark(loading: Loading, name: str, given: str | None) -> Any:
    # Items remember their file, and a space does not.
    return given or loading.spec.get("space")


@_loads(
    "generator",
    kind=str,
    help="python:MODULE:FUNCTION, which makes an Item from a configuration and its seed, or the "
    "name of a built-in benchmark, to hunt in a part of its space. With a space file and no "
    "generator, the model gets the configuration itself.",
)
def _generator(loading: Loading, name: str, text: str | None) -> Any:
    return loading.generator[0]


@_loads(
    "utility",
    kind=str,
    help="error, complexity (error over the space's complexity), or python:MODULE:FUNCTION of the "
    "configuration and the outcome.",
)
def _utility(loading: Loading, name: str, text: str) -> Any:
    from stopwise.cli.models import load_function

    return load_function(text) if ":" in text else text


def _check_batch_is_lag(spec: "Spec") -> None:
    if None not in (spec.batch, spec.lag) and spec.batch != spec.lag:
        raise InputError("In a hunt, --batch and --lag are the same thing. Give one of them.")


@_loads(
    "batch",
    check=_check_batch_is_lag,
    kind=int,
    default=None,
    help="How many calls may be open at once; by default, 20.",
)
def _batch(loading: Loading, name: str, batch: int | None) -> Any:
    return loading.spec.lag if batch is None else batch


@_loads("lag", kind=int)
def _lag(loading: Loading, name: str, lag: int | None) -> int | None:
    # A search through a space takes its lag as its batch. An endpoint's --batch is another thing.
    return None if "space" in loading.spec.options else lag


# Files that a verb writes


def _check_export(spec: "Spec") -> None:
    from stopwise.cli.models import split_replay

    models = (spec.named(spec.get(role) or "")[0].partition(":") for role in _ROLES)
    replayed = [split_replay(rest)[0] for kind, _, rest in models if kind_of(kind).is_recorded]
    sources = [spec.items, *(table.items for table in spec.tasks.values())]
    if _is_among(spec.export, [*sources, *spec.history, *spec.history_items, *replayed]):
        raise InputError(f"{spec.export}: --export would overwrite an input. Name a new file.")


def _check_out(spec: "Spec") -> None:
    if _is_among(spec.out, [*spec.results, spec.items, spec.families]):
        raise InputError(f"{spec.out}: --out would overwrite an input. Choose another file.")


def _is_among(path: Path | None, inputs: list[Any]) -> bool:
    return path is not None and path.resolve() in (Path(one).resolve() for one in inputs if one)


@_loads("export", check=_check_export, kind=Path, metavar="FILE")
@_loads("out", check=_check_out, kind=Path, metavar="FILE")
def _destination(loading: Loading, name: str, path: Path | None) -> Path | None:
    return path
