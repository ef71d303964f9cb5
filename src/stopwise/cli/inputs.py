"""Loading the items, the models under test and the history that a specification names."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from stopwise.api.history import without_replayed
from stopwise.cli.endpoints import named_values
from stopwise.cli.frontend import Frontend
from stopwise.cli.harnesses import load_harness_scorer, share_models
from stopwise.cli.kinds import Kind, kind_of
from stopwise.cli.model_options import NamedModel, Pairs
from stopwise.cli.models import ModelContext, load_scorer, split_replay
from stopwise.cli.spec import Spec
from stopwise.cli.suite import Part, joined_items, kept_parts, load_parts, placed, public_history
from stopwise.data.errors import InputError
from stopwise.data.items import Items
from stopwise.data.metrics import SCORE
from stopwise.data.results import Results, chose_a_column, renamed
from stopwise.formats.journal import FILE_NAME, read_journal
from stopwise.formats.model_tables import read_costs
from stopwise.formats.options import Options
from stopwise.formats.public.store import named_benchmark
from stopwise.formats.reading import completed, results_from
from stopwise.formats.separate_runs import without_run
from stopwise.formats.yaml_files import read_templates
from stopwise.methods.select.checks import check_names, check_number
from stopwise.running.earlier_releases.settings import began_ignoring_metric, first_candidates
from stopwise.scorers import graders
from stopwise.scorers.base import Scorer
from stopwise.scorers.suite import suite_scorer

NO_HISTORY = Path("none")
_NAMED = re.compile(r"([^:=]+)=(.+)", re.DOTALL)


@dataclass(frozen=True)
class Inputs:
    """The items, a scorer for each role, and the history: None for the default, () for none.

    `left_out` holds the tasks that ``--task`` did not keep. `metric` is the verb's option.
    """

    items: Items
    scorers: Mapping[str, Scorer]
    history: Results | tuple[()] | None
    left_out: frozenset[str]
    metric: Mapping[str, tuple[str, ...]]


def load_inputs(spec: Spec, frontend: Frontend, under_test: Mapping[str, str]) -> Inputs:
    """Read what a verb over items needs. `under_test` gives the model of each role."""
    options = _reading_options(spec, list(under_test.values()))
    recorded: dict[tuple[Path, ...], Results] = {}

    def read(paths: Sequence[Path]) -> Results:
        if tuple(paths) not in recorded:
            recorded[tuple(paths)] = read_recorded(spec, paths, options)
        return recorded[tuple(paths)]

    def reading_for(model: str) -> Options:
        """Let a batch's plain score stand for a metric that chose among recorded scores."""
        if not (options.metrics and spec.kind_of(model).takes_ids):
            return options
        texts = (spec.named(other)[0].partition(":") for other in under_test.values())
        sources = [[split_replay(rest)[0]] for kind, _, rest in texts if kind_of(kind).is_recorded]
        if spec.history not in ((), (NO_HISTORY,)):
            sources.append(list(spec.history))
        is_used = any(chose_a_column(read(s), name) for s in sources for name in options.metrics)
        if is_used or options.with_first_metrics:
            return replace(options, metrics=(*options.metrics, SCORE))
        return options

    def load(role: str, model: str, part: Part) -> Scorer:
        if part.task is not None and spec.kind_of(model).is_harness:
            return load_harness_scorer(model, part.task, part.spec, role)
        context = ModelContext(
            role=role,
            under_test=under_test,
            options=part.spec,
            frontend=frontend,
            items=part.items,
            read=lambda paths: with_runs_as_begun(spec, read(paths)),
            reading=reading_for(model),
            score_range=spec.score_range,
            table=part.name,
        )
        return load_scorer(model, context)

    every = load_parts(spec, under_test.values())
    parts = kept_parts(every, spec.task)
    share_models([part.task for part in parts])
    whole = Part(None, spec, joined_items(parts), None)
    scorers = {
        role: _on_parts(model, parts, whole, partial(load, role, model))
        for role, model in under_test.items()
    }
    history: Results | tuple[()] | None = None
    questions = replace(options, merges=())
    if "history" not in spec.options or (spec.history == (NO_HISTORY,) and not NO_HISTORY.exists()):
        history = ()
    elif (
        past := completed(read(spec.history), questions) if spec.history else public_history(parts)
    ):
        history = without_replayed(past, scorers.values()) or ()
    left_out = {task for part in every for task in part.items.tasks} - set(whole.items.tasks)
    kinds = [spec.kind_of(model) for model in under_test.values()]
    metric = {
        task: _metric_of(part, kinds, recorded.values())
        for part in parts
        for task in part.items.tasks
    }
    return Inputs(whole.items, scorers, history, frozenset(left_out), metric)


def _metric_of(part: Part, kinds: Sequence[Kind], recorded: Collection[Results]) -> tuple[str, ...]:
    """Say what ``--metric`` leaves to the models, once files and harnesses have used it.

    Where it chose among another tool's scores, a model's own score may be that very quantity.
    """
    names = part.spec.metric
    if any(kind.is_harness for kind in kinds):
        return ()
    unused = tuple(n for n in names if not any(chose_a_column(read, n) for read in recorded))
    if part.task is not None or any(kind.takes_ids for kind in kinds):
        unused = ()
    if unused == names or (unused and not all(kind.is_recorded for kind in kinds)):
        return unused
    return (*names, SCORE)


def _reading_options(spec: Spec, models: Sequence[str]) -> Options:
    # Each task of a log takes the first of these that it has.
    metrics = [*(metric for table in spec.tasks.values() for metric in table.metric), *spec.metric]
    options = Options.of(**spec.changed(metric=tuple(dict.fromkeys(metrics))).for_results())
    is_alone = len(models) == 1 and spec.kind_of(models[0]).is_recorded and not spec.get("history")
    return replace(
        options,
        is_shared=not is_alone or bool(spec.tasks),
        knows_direction=bool(spec.get("lower_is_better")),
        with_first_metrics=began_ignoring_metric(spec.run),
    )


def read_recorded(spec: Spec, paths: Sequence[Path], options: Options) -> Results:
    """Read history or a replayed file. A stored run gets the reading that it began with."""
    options = replace(options, items=())  # --history-items is not meant for a replayed file.
    # A run that lies in its own history's folder would change that history, and never resume.
    read = partial(results_from, list(paths), ignore=[spec.run / FILE_NAME] if spec.run else [])
    try:
        return read(options)
    except InputError:
        if not (spec.run and _has_begun(spec.run)):
            raise
        return read(replace(options, as_begun=True, is_shared=True))


def with_runs_as_begun(spec: Spec, results: Results) -> Results:
    """Merge the runs that a stored run replays as one, since it began when runs were pooled."""
    runs = {name: without_run(name) for name in results.models if without_run(name) != name}
    if not (runs and spec.run and _has_begun(spec.run)):
        return results
    scorers = read_journal(spec.run / FILE_NAME).header["scorers"].values()
    replayed = {scorer.get("name") for scorer in scorers}
    return renamed(results, {run: name for run, name in runs.items() if name in replayed})


def _has_begun(run: Path) -> bool:
    return (run / FILE_NAME).is_file() and (run / FILE_NAME).stat().st_size > 0


def _on_parts(
    model: str, parts: Sequence[Part], whole: Part, load: Callable[[Part], Scorer]
) -> Scorer:
    """Load a model once for each part, or once for all if it is neither prompted nor graded."""
    kind = whole.spec.kind_of(model)
    if kind.is_rated and len(parts) == 1:
        return load(parts[0])
    if kind.is_rated and any(part.spec.rubric != whole.spec.rubric for part in parts):
        raise InputError("Raters read one rubric. Give it for the whole suite, or rate one --task.")
    if kind.is_recorded or kind.is_rated or kind.takes_ids:
        return load(whole)
    by_task: dict[str, Scorer] = {}
    for part in parts:
        with placed(part.name):
            scorer = load(part)
            if part.name is not None:
                _check_fit(model, scorer, part, is_alone=len(parts) == 1)
        by_task |= dict.fromkeys(part.items.tasks, scorer)
    return suite_scorer(by_task)


def _check_fit(model: str, scorer: Scorer, part: Part, *, is_alone: bool) -> None:
    """Refuse what would silently ask or score a task otherwise than its table says."""
    spec = part.spec
    table, (text, own) = spec.tasks[str(part.name)], spec.named(model)
    for name in ("prompt", "system"):
        has_own = getattr(own, name) or re.search(rf"\s--{name}\b", text)
        if getattr(table, name) and has_own and kind_of(text).is_endpoint:
            raise InputError(f"this task and the model {model} each have a {name}. Keep one.")
    is_built_in = getattr(scorer.grader, "__module__", None) == graders.__name__
    if is_built_in and not is_alone and tuple(spec.score_range) != (0, 1):
        raise InputError(
            "its grader gives 0 or 1, and a suite's tasks share one range. Leave score_range "
            "out, and have every task scored from 0 to 1."
        )


class _Entry(NamedTuple):
    """A model's text, the user's name for it, and the name and text of its prompt."""

    model: str
    name: str | None
    prompt: tuple[str, str] | None = None


def load_candidates(spec: Spec, frontend: Frontend) -> Inputs:
    """Load the inputs, with each scorer under its candidate's name."""
    if spec.name is not None:
        raise InputError("--name cannot tell candidates apart. Write each as --model NAME=MODEL.")
    entries = [entry for model in spec.model for entry in _entries(spec, model)]
    if spec.prompts is not None:
        entries = list(_under_prompts(spec, entries, spec.prompts))
    check_number(len(entries))
    texts: dict[str, str] = {}
    named = dict(spec.models)
    for number, entry in enumerate(entries, 1):
        role = f"model {number}"
        texts[role] = role if entry.prompt else entry.model
        if entry.prompt:
            own = spec.models.get(entry.model) or NamedModel(model=entry.model)
            named[role] = own.changed(prompt=entry.prompt[1])
    inputs = load_inputs(spec.changed(models=named), frontend, texts)
    names = _names(entries, [scorer.name for scorer in inputs.scorers.values()])
    return replace(inputs, scorers=dict(zip(names, inputs.scorers.values(), strict=True)))


def load_costs(pairs: Pairs, table: str | None, names: Collection[str]) -> dict[str, Any] | None:
    """Lay the costs that are given one by one over a table's, which may list other models too."""
    costs: dict[str, Any] = {}
    if table is not None:
        path, column = split_replay(table)
        costs = {n: cost for n, cost in read_costs(path, column or "cost").items() if n in names}
    return costs | named_values(pairs, "--cost", "small=0.2") if table or pairs else None


def _entries(spec: Spec, text: str) -> list[_Entry]:
    match = None if text in spec.models else _NAMED.fullmatch(text)
    name, model = (match[1].strip(), match[2].strip()) if match else (None, text)
    if model in spec.models:
        return [_Entry(model, name or spec.models[model].name or model)]
    rest = model.partition(":")[2]
    if kind_of(model).is_recorded and name is None and split_replay(rest)[1] is None:
        options = replace(Options.of(**spec.for_results()), is_shared=True)
        recorded = with_runs_as_begun(spec, read_recorded(spec, [Path(rest)], options)).models
        if named_benchmark(rest):
            recorded = first_candidates(recorded, spec.run)
        return [_Entry(f"{model}#{one}" if len(recorded) > 1 else model, None) for one in recorded]
    return [_Entry(model, name)]


def _under_prompts(spec: Spec, entries: Sequence[_Entry], path: Path) -> Iterator[_Entry]:
    templates = read_templates(path)
    if not isinstance(templates, dict):
        templates = {f"prompt {number}": text for number, text in enumerate(templates, 1)}
    for entry in entries:
        model, own = spec.named(entry.model)
        if not kind_of(model).is_endpoint:
            yield entry
        elif spec.prompt or own.prompt or re.search(r"\s--prompt\b", model):
            raise InputError("--prompts takes the place of --prompt. Leave one of them out.")
        else:
            yield from (entry._replace(prompt=(str(n), text)) for n, text in templates.items())
    if not any(spec.kind_of(entry.model).is_endpoint for entry in entries):
        raise InputError("--prompts needs an endpoint to send them to, as in --model openai:NAME.")


def _names(entries: Sequence[_Entry], usual: Sequence[str]) -> tuple[str, ...]:
    """Name each as the user did, or else as its scorer is named, or else by its whole text."""
    unnamed = {(own, e.model) for own, e in zip(usual, entries, strict=True) if e.name is None}
    models = Counter(own for own, _ in unnamed)
    several = len({entry[:2] for entry in entries if entry.prompt}) > 1
    names = []
    for entry, own in zip(entries, usual, strict=True):
        name = entry.name or (own if models[own] == 1 else entry.model)
        if entry.prompt:
            name = f"{name}, {entry.prompt[0]}" if several else entry.prompt[0]
        names.append(name)
    return check_names(names)
