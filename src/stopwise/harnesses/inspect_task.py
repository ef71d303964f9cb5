"""An Inspect task as items and scorers."""

import contextvars
import copy
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stopwise.data.errors import InputError, listed, needs_extra, warn
from stopwise.data.fingerprint import fingerprint
from stopwise.data.items import Item, Items
from stopwise.formats.attachments import content_of
from stopwise.formats.logs.base import letter
from stopwise.formats.logs.inspect_ai import read_sample, task_name
from stopwise.formats.options import as_names
from stopwise.harnesses.base import Metric, explained, identifying, item_from, seeded
from stopwise.scorers.base import Scorer

if TYPE_CHECKING:
    from stopwise.harnesses.inspect_metrics import Headline


class InspectTask:
    """An unchanged task of Inspect AI. Needs the ``inspect`` extra.

    One call is one epoch of one sample, with the task's own solver, scorers, sandbox and limits.
    Its epochs and their first reducer are the defaults of ``repeats`` and ``reduce``.

    Give a verb its `items`, and a model from `scorer`. Ten samples are in flight by default.

    Parameters
    ----------
    task
        What ``inspect eval`` takes (``file.py``, ``file.py@name`` or ``package/name``), or a
        ``Task``. A file with several tasks gives the items of them all.
    args
        Arguments of the task's function.
    metric
        The scorer to use, or ``scorer.key``, where the task gives several scores.
    model_roles
        Models for the roles that the task names, such as ``grader``.
    log_dir
        Where each run leaves an Inspect log for each model and task. Keep it apart from the
        history, which must not change while a run goes on.

    Attributes
    ----------
    items
        The samples, with the task names and ids that they have in Inspect's logs. They count
        as in the task's headline metric, and come in the clusters of its standard error.

    Notes
    -----
    **Ids.** A sample without an id is known by its place, so give ids to a dataset that is
    shuffled. Choices that a task's file shuffles without a seed get one fixed order, so that a run
    can resume. A ``Task`` that is already built is loaded only once: give its shuffle a seed.

    **The figure** is the task's ``headline_metric`` for the chosen score, or else its first metric,
    which is tried on made-up scores. A weighted mean of all samples, such as
    ``grouped(..., all="groups")``, sets their weights, and a percentage is given as a fraction.
    Anything else, such as F1, one group's mean or a metric that reads a score's metadata, is
    refused before any call. ``weights="equal"`` measures the plain mean in either case. Inspect
    does not say which way a score points, so give ``lower_is_better`` for a loss. The metadata that
    ``stderr(cluster=KEY)`` names is the default of ``cluster`` over a population.

    **Repeats.** A sample that is drawn again keeps its id and runs as a further epoch. The model
    under test is never answered from Inspect's cache. The accuracy in the log that a run leaves is
    that of the drawn samples, and is not an estimate of the task's.

    **Errors.** A sample with an error, or without a number from the scorer, is a failed call and
    never a zero, unless the task sets ``score_on_error``. One that meets a limit is scored as
    Inspect scores it. A request that is turned away gets 5 retries. One that is cut off, a grader's
    too, gets none, and its sample is a failed call.

    **Stopping.** An outage, a refused key, a lack of credit or an unknown model stops the run, and
    a resumed run asks those samples again. If a grader's model was the cause, they run on the
    replies that were already paid for. On Ctrl-C, samples in flight get ten seconds to finish. A
    resumed run repeats no finished sample, and writes a further log.

    **Changes.** A run refuses to resume with other samples (their messages, images, files and
    metadata included), arguments of the task or its solvers, scorers, generation settings or task
    ``version``. It cannot see changes to the task's code: raise ``version`` for those.

    **Limits.** A dataset that is a ``SampleSource``, and an ``executor``, are not supported. The
    task's own ``early_stopping`` is switched off. The extra installs only the tested version of
    Inspect, because loading a task needs some of its private functions. Inspect's ``mockllm``
    downloads a tokenizer, so offline its every call fails.
    """

    def __init__(
        self,
        task: Any,
        *,
        args: Mapping[str, Any] | None = None,
        metric: Metric = None,
        model_roles: Mapping[str, Any] | None = None,
        log_dir: str | os.PathLike[str] = "stopwise-logs",
    ) -> None:
        with needs_extra("inspect"):
            from stopwise.harnesses.inspect_metrics import headline_of
            from stopwise.harnesses.inspect_private import init_dotenv, resolve_model_roles

        init_dotenv()  # Inspect's users keep their keys in a .env file.
        self._spec = os.fspath(task) if isinstance(task, os.PathLike) else task
        self._args, self._metric, self._log_dir = dict(args or {}), metric, Path(log_dir)
        self._source = self._spec if isinstance(self._spec, str) else "the Inspect task"
        with explained("Inspect could not load the models of the roles"):
            self._roles = resolve_model_roles(dict(model_roles or {})) or {}
        self._tasks = self._load(None)
        reloaded = self._settle_samples()
        headlines = {name: headline_of(loaded, metric) for name, loaded in self._tasks.items()}
        self._refusal = next((one.refusal for one in headlines.values() if one.refusal), None)
        described = (
            item
            for name, loaded in self._tasks.items()
            for item in _items(name, loaded, reloaded[name], headlines[name])
        )
        # A task may shuffle its samples each time it is loaded, and a run must find them as before.
        ordered = sorted(described, key=lambda item: (item.task, len(item.id), item.id))
        self.items = Items(ordered, source=self._source)

    def scorer(
        self,
        model: Any,
        *,
        args: Mapping[str, Any] | None = None,
        generate: Mapping[str, Any] | None = None,
        prices: tuple[float, float] | None = None,
    ) -> Scorer:
        """Return the scorer that runs this task on a model.

        Parameters
        ----------
        model
            A name for any of Inspect's providers, such as ``openai/gpt-4o``, or a ``Model``.
        args
            Arguments of the provider, such as ``base_url``.
        generate
            Fields of ``GenerateConfig``, such as ``temperature``. They override the task's.
        prices
            The cost of a million input tokens and of a million output tokens.
        """
        from stopwise.harnesses.inspect_metrics import check_scoring, declared_scores
        from stopwise.harnesses.inspect_scorer import InspectScorer, generate_config, uncached_model

        for task in self._tasks.values():
            check_scoring(task, self._metric)
        config = generate_config(generate or {})
        live = uncached_model(model, args or {})
        tasks = self._load(live)
        for name, task in tasks.items():
            task.dataset = self._tasks[name].dataset
            task.model, task.config = live, task.config.merge(config)
            task.model_roles = {**(task.model_roles or {}), **self._roles} or None
        digest = fingerprint(
            "inspect",
            str(live),
            live.api.base_url,
            identifying({**live.model_args, **(args or {})}),
            _sampling(live.config),
            identifying(self._args),
            {role: str(player) for role, player in self._roles.items()},
            as_names(self._metric),
            {
                name: [task.version, _sampling(task.config), declared_scores(task)]
                for name, task in tasks.items()
            },
        )
        return InspectScorer(
            tasks,
            fingerprint=digest,
            metric=self._metric,
            prices=prices,
            log_dir=self._log_dir,
            why_no_mean=self._refusal,
        )

    def _settle_samples(self) -> dict[str, Any]:
        """Return the tasks from a second loading, if they have anything that may vary by it."""
        for task in self._tasks.values():
            _warn_of_lost_places(task)
            _number_samples(task)
        if not any(s.choices or s.metadata for task in self._tasks.values() for s in task.dataset):
            return self._tasks
        reloaded = self._load(None)
        for name, task in reloaded.items():
            _number_samples(task)
            _settle_choices(self._tasks[name], task)
        return reloaded

    def _load(self, model: Any) -> dict[str, Any]:
        """Build the tasks with `model` active, since their functions may ask for it."""
        from inspect_ai import Task
        from inspect_ai.model import GenerateConfig, get_model

        from stopwise.harnesses.inspect_private import (
            init_active_model,
            init_model_roles,
            resolve_tasks,
        )

        def load() -> list[Any]:
            active = model or get_model("none")
            init_active_model(active, GenerateConfig())
            init_model_roles(self._roles)
            resolved = resolve_tasks(self._spec, self._args, active, self._roles, None, None)
            return [copy.copy(entry.task) for entry in resolved]

        if isinstance(self._spec, Task) and self._args:
            raise InputError("A Task that is already built takes no args. Give its file instead.")
        with seeded(0, 0), explained(f"{self._source}: Inspect could not load the task"):
            tasks = contextvars.copy_context().run(load)
        if not tasks:
            raise InputError(
                f"{self._source}: Inspect finds no task here. Give a Python file with a @task "
                "function, FILE@NAME, or PACKAGE/NAME."
            )
        names = [task_name(task.name) for task in tasks]
        if len(set(names)) < len(names):
            raise InputError(f"{self._source}: tasks share a name ({listed(names)}). Give one.")
        if any(task.sample_source is not None for task in tasks):
            raise InputError(
                f"{self._source}: the task makes its samples as it runs, so there is no list "
                "to draw from. Give a task with a fixed dataset."
            )
        return dict(zip(names, tasks, strict=True))


def _items(name: str, task: Any, reloaded: Any, headline: "Headline") -> Iterator[Item]:
    from stopwise.harnesses.inspect_private import is_registry_object, registry_params, resolve_plan

    # Prompts are arguments of the solvers, as in system_message("...").
    solvers = filter(is_registry_object, resolve_plan(task, None).steps)
    prompts = fingerprint([identifying(content_of(registry_params(one))) for one in solvers])
    contents = _lasting_contents(task, reloaded)
    for sample, whole, weight in zip(task.dataset, contents, headline.weights, strict=True):
        read = read_sample(sample.model_dump(mode="json", fallback=str))
        item, metadata = item_from(read, name, whole=whole, prompts=prompts), sample.metadata or {}
        clusters = {key: str(metadata[key]) for key in headline.cluster_keys if key in metadata}
        yield replace(item, weight=float(weight), clusters=clusters)


def _sampling(config: Any) -> dict[str, Any]:
    patience = {"max_retries", "timeout", "attempt_timeout", "max_connections"}
    return identifying(config.model_dump(exclude_none=True, exclude=patience))


# Making a task's samples the same each time that it is loaded, so that a run can resume.


def _number_samples(task: Any) -> None:
    """Give samples without an id the one that Inspect would: their place, counted from 1."""
    for place, sample in enumerate(task.dataset, 1):
        if sample.id is None:
            sample.id = place


def _warn_of_lost_places(task: Any) -> None:
    if task.dataset.shuffled and any(sample.id is None for sample in task.dataset):
        warn(
            f"The samples of {task.name} are shuffled and have no ids. Unless the shuffle has a "
            "seed, a run cannot be resumed. Give the samples ids."
        )


def _settle_choices(task: Any, reloaded: Any) -> None:
    """If a second loading shuffled the choices otherwise, give them an order that stays."""
    theirs = {sample.id: sample.choices or [] for sample in reloaded.dataset}
    pairs = ((sample.choices or [], theirs.get(sample.id, [])) for sample in task.dataset)
    if any(ours != other and sorted(ours) == sorted(other) for ours, other in pairs):
        for sample in task.dataset:
            _reorder(sample)


def _lasting_contents(task: Any, reloaded: Any) -> Iterator[dict[str, Any]]:
    """Give what each sample holds, without the metadata that is new at each loading."""
    theirs = {sample.id: sample.metadata or {} for sample in reloaded.dataset}
    for sample in task.dataset:
        own = content_of(sample.metadata or {})
        again = content_of(theirs.get(sample.id, {}))
        lasting = {
            name: value for name, value in own.items() if repr(again.get(name)) == repr(value)
        }
        parts = ("input", "choices", "target", "setup")
        files = {name: _files_at(source) for name, source in (sample.files or {}).items()}
        yield {name: getattr(sample, name) for name in parts} | {
            "metadata": lasting,
            "files": files,
        }


def _files_at(source: str) -> object:
    """Spell out a folder that is copied to the sandbox. Any other source is a file, or its text."""
    if not os.path.isdir(source):  # noqa: PTH112 (Path's raises for a long text)
        return source
    inside = (path for path in Path(source).rglob("*") if "__pycache__" not in path.parts)
    return {path.relative_to(source).as_posix(): path for path in inside if path.is_file()}


def _reorder(sample: Any) -> None:
    choices: Sequence[str] = sample.choices or ()
    letters = [letter(at) for at in range(len(choices))]
    targets = [sample.target] if isinstance(sample.target, str) else sample.target
    # A digest orders the choices as if by chance, whatever order they came in.
    order = sorted(
        range(len(choices)),
        key=lambda at: (fingerprint(str(sample.id), choices[at]), letters[at] in targets),
    )
    moved = {letters[old]: letters[new] for new, old in enumerate(order)}
    if choices and all(target in moved for target in targets):
        targets = sorted(moved[target] for target in targets)
        sample.target = targets[0] if isinstance(sample.target, str) else targets
    sample.choices = [choices[at] for at in order] or sample.choices
