"""An Inspect task as items and scorers."""

import contextvars
import copy
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stopwise.data.errors import InputError, listed, needs_extra, warn
from stopwise.data.fingerprint import fingerprint
from stopwise.data.items import Items
from stopwise.formats.logs.inspect_ai import read_sample, task_name
from stopwise.formats.metrics import choose_metric
from stopwise.formats.options import as_names
from stopwise.harnesses.base import Metric, explained, identifying, item_from
from stopwise.scorers.base import Scorer


class InspectTask:
    """An unchanged task of Inspect AI. Needs the ``inspect`` extra.

    One call is one epoch of one sample, with the task's own solver, scorers, sandbox and limits.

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
        The samples, with the task names and ids that they have in Inspect's logs.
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
            from inspect_ai._util.dotenv import init_dotenv
            from inspect_ai.model._util import resolve_model_roles

        init_dotenv()  # Inspect's users keep their keys in a .env file.
        self._spec = os.fspath(task) if isinstance(task, os.PathLike) else task
        self._args, self._metric, self._log_dir = dict(args or {}), metric, Path(log_dir)
        self._source = self._spec if isinstance(self._spec, str) else "the Inspect task"
        with explained("Inspect could not load the models of the roles"):
            self._roles = resolve_model_roles(dict(model_roles or {})) or {}
        self._tasks = self._load(None)
        described = (
            item_from(read_sample(sample.model_dump(mode="json", fallback=str)), name)
            for name, loaded in self._tasks.items()
            for sample in _numbered(loaded)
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
        from stopwise.harnesses.inspect_scorer import InspectScorer, generate_config, uncached_model

        for task in self._tasks.values():
            _check_scoring(task, self._metric)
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
            {name: _described(task) for name, task in tasks.items()},
        )
        return InspectScorer(
            tasks, fingerprint=digest, metric=self._metric, prices=prices, log_dir=self._log_dir
        )

    def _load(self, model: Any) -> dict[str, Any]:
        """Build the tasks with `model` active, since their functions may ask for it."""
        from inspect_ai import Task
        from inspect_ai._eval.loader import resolve_tasks
        from inspect_ai.model import GenerateConfig, get_model
        from inspect_ai.model._model import init_active_model, init_model_roles

        def load() -> list[Any]:
            active = model or get_model("none")
            init_active_model(active, GenerateConfig())
            init_model_roles(self._roles)
            resolved = resolve_tasks(self._spec, self._args, active, self._roles, None, None)
            return [copy.copy(entry.task) for entry in resolved]

        if isinstance(self._spec, Task) and self._args:
            raise InputError("A Task that is already built takes no args. Give its file instead.")
        with explained(f"{self._source}: Inspect could not load the task"):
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


def _numbered(task: Any) -> list[Any]:
    """Give samples without an id the one that Inspect would: their place, counted from 1."""
    if task.dataset.shuffled and any(sample.id is None for sample in task.dataset):
        warn(
            f"The samples of {task.name} are shuffled and have no ids. Unless the shuffle has a "
            "seed, they cannot be matched with a log or resumed. Give the samples ids."
        )
    for place, sample in enumerate(task.dataset, 1):
        if sample.id is None:
            sample.id = place
    return list(task.dataset)


def _check_scoring(task: Any, metric: Metric) -> None:
    """Say what is wrong with the choice of score before any call is paid for."""
    from inspect_ai.scorer._reducer import reducer_log_names

    if not (scores := _score_names(task)):
        raise InputError(f"The task {task.name} has no scorer. Give it one.")
    # A key that no metric declares shows only in a result, so a name with a key must wait.
    if not any("." in name for name in as_names(metric)):
        choose_metric(scores, metric, f"The task {task.name}")
    reducers = reducer_log_names(task.epochs_reducer) or ["mean"]
    if (task.epochs or 1) > 1 and "mean" not in reducers:
        warn(
            f"The task {task.name} reduces its epochs by {listed(reducers)}. stopwise measures "
            "the mean score of single attempts instead."
        )


def _score_names(task: Any) -> list[str]:
    """Name the task's scores as its logs will, as far as its scorers declare them."""
    from inspect_ai.scorer._scorer import scorer_metrics, unique_scorer_name

    scorers: list[str] = []
    scores: list[str] = []
    for scorer in task.scorer or ():
        scorers.append(name := unique_scorer_name(scorer, scorers))
        metrics = scorer_metrics(scorer)
        keys = metrics if isinstance(metrics, dict) and "*" not in "".join(metrics) else ()
        scores += [f"{name}.{key}" for key in keys] or [name]
    return scores


def _described(task: Any) -> list[Any]:
    return [task.version, _sampling(task.config), _score_names(task)]


def _sampling(config: Any) -> dict[str, Any]:
    patience = {"max_retries", "timeout", "attempt_timeout", "max_connections"}
    return identifying(config.model_dump(exclude_none=True, exclude=patience))
