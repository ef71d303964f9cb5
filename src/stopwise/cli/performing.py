"""Carrying out a specification."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import stopwise
from stopwise.api.execution import SpecifiedRun
from stopwise.api.preview import Preview, preview_of
from stopwise.api.result_warnings import keeping_warnings
from stopwise.cli.frontend import Frontend
from stopwise.cli.loaders import Loading
from stopwise.cli.signatures import VERBS, options_of, parameters_of
from stopwise.cli.spec import Spec, build_spec, record_of, typed
from stopwise.data.errors import InputError, check_choice, hearing_warnings, warn
from stopwise.embeddings import Endpoint as EmbeddingEndpoint
from stopwise.formats.journal import FILE_NAME
from stopwise.harnesses.base import HarnessScorer
from stopwise.methods.result import VerbResult, summarise
from stopwise.report.destination import (
    MARKDOWN_ENDINGS,
    PAGE_ENDINGS,
    check_destination,
    write_text,
)
from stopwise.report.markdown import pull_request_summary
from stopwise.scorers.base import Scorer


def run(verb: str, config: str | os.PathLike[str] | None = None, **options: Any) -> Any:
    """Run a verb as its command would, and return the result.

    Models are given as on the command line, so ``stopwise resume`` can resume the run. A journal
    is kept only if ``run`` names a folder.

    Parameters
    ----------
    verb
        Such as ``"gate"``.
    config
        A TOML file of options and named models.
    **options
        Any key of such a file. These override the file's.

    Returns
    -------
    VerbResult
        The verb's own result. With ``dry_run=True``, an object whose ``forecast`` has the likely
        calls and cost, and whose ``to_dict()`` is what ``--dry-run --json`` prints.

    Notes
    -----
    **The file** is the one that ``--config`` takes. None is read unless you name it.

    The top of the file
        Options for every verb that takes them. The others pass over them.
    ``[VERB]``
        That verb's options, which override those at the top.
    ``[models.NAME]``
        ``model``, written as for ``--model``, and its own ``name``, ``base_url``, ``api_key_env``,
        ``timeout``, ``attempts``, ``rate_limit``, ``no_stream``, ``system``, ``prompt``,
        ``temperature``, ``reply_tokens``, ``sampling``, ``price`` and ``batch``.
    ``[tasks.NAME]``
        ``items``, and its own ``system``, ``prompt``, ``temperature``, ``reply_tokens``,
        ``sampling``, ``grader``, ``rubric``, ``baseline``, ``on_reply``, ``column``, ``split``,
        ``sheet``, ``metric``, ``task_arg`` and ``model_role``. Each replaces the shared value.

    - A key is a flag's name, with hyphens or underscores. The positional argument is ``items``,
      ``space`` or ``results``. An unknown key, anywhere in the file, is refused.
    - A flag that may be repeated takes a list, or one value. Pairs such as ``sampling``,
      ``column``, ``on_reply``, ``task_arg`` and ``task_weights`` also take a table.
    - A flag replaces the file's value whole, so ``--history`` does not add to its list. To turn a
      switch off, write ``--lower-is-better=false``.
    - Flags override every task's table, and the table of the model that ``--model`` names. Other
      models keep what their own tables say. Items on the command line replace the whole suite.
    - A model's name in the file is only a handle, so that two checkpoints which were both once
      "candidate" are never taken for one model.
    - ``--task`` keeps one table or one task, and drops the others' limits and weights. A harness's
      model runs only that harness's tasks, and `generate` works on one table at a time.
    - The journal keeps the options as they were resolved, with the text of each ``@FILE``.
      Resuming never reads either file again.
    """
    check_choice("The verb", verb, VERBS)
    given = typed(options_of(verb), options, verb)
    spec, frontend = build_spec(verb, given, None if config is None else Path(config)), Frontend()
    if spec.get("dry_run"):
        return preview(spec, frontend)
    result = perform(spec, frontend)
    write_outputs(spec, result, frontend)
    return result


@keeping_warnings
def perform(spec: Spec, frontend: Frontend) -> VerbResult:
    """Load what a specification names, and call its Python verb."""
    arguments = _checked_arguments(spec, frontend)
    if spec.calls_a_model:
        run = spec.run and SpecifiedRun(spec.run, record_of(spec, spec.run), frontend.exchange)
        arguments["run"] = run
    with ExitStack() as stack:
        if scheduler := spec.get("scheduler"):
            from stopwise.running.cluster import dask_executor

            arguments["executor"] = stack.enter_context(dask_executor(scheduler))
        if not spec.quiet and any(one.name == "progress" for one in parameters_of(spec.command)):
            unit = "calls" if spec.calls_a_model else "models"
            arguments["progress"] = frontend.progress(stack, unit)
        result: VerbResult = getattr(stopwise, spec.command)(**arguments)
    return result


def preview(spec: Spec, frontend: Frontend) -> Preview:
    """Take a specification as far as its first call, with every check that a run would make."""
    with hearing_warnings():
        arguments = _checked_arguments(spec, frontend) | {"run": None}
        if isinstance(arguments.get("embedder"), EmbeddingEndpoint):
            warn("A dry run calls no embedder either, so a run may start with other draws.")
            arguments["embedder"] = "hashed"
        if spec.run and (spec.run / FILE_NAME).exists():
            warn(f"{spec.run} holds a run, which would be resumed. This shows a new one.")
        prepared = getattr(stopwise, spec.command).prepare(**arguments)
        return preview_of(prepared, spec.get("expect"))


def write_outputs(spec: Spec, result: VerbResult, frontend: Frontend) -> None:
    if spec.get("out") is not None:
        frontend.wrote("The cells are", spec.out)
    if spec.report is not None:
        from stopwise.report.page import write_report

        write_report(result, spec.report)
        frontend.wrote("The report is", spec.report)
    if spec.markdown is not None:
        write_text(spec.markdown, pull_request_summary(summarise(result)))


def _checked_arguments(spec: Spec, frontend: Frontend) -> dict[str, Any]:
    for path, endings in ((spec.report, PAGE_ENDINGS), (spec.markdown, MARKDOWN_ENDINGS)):
        if path is not None:
            check_destination(path, endings, coming=spec.get("run"))
    loading = Loading(spec, frontend)
    arguments = _arguments(loading)
    if spec.calls_a_model and "items" in spec.options:
        _attach_harnesses(loading.inputs.scorers.values(), spec)
    return arguments


def _arguments(loading: Loading) -> dict[str, Any]:
    """Load what the options name. An argument that comes out as None keeps the verb's default."""
    spec = loading.spec
    parameters = parameters_of(spec.command)
    for parameter in parameters:
        if parameter.loader and parameter.loader.check:
            parameter.loader.check(spec)
    arguments = {}
    for parameter in parameters:
        name = parameter.option.name if parameter.option else parameter.name
        value = spec.get(name)
        if parameter.loader:
            value = parameter.loader.load(loading, name, value)
        if value is not None:
            arguments[parameter.name] = value
    return arguments


def _attach_harnesses(scorers: Iterable[Scorer], spec: Spec) -> None:
    for part in (part for scorer in scorers for part in scorer.all_parts()):
        if not isinstance(part, HarnessScorer):
            continue
        if spec.scheduler is not None:
            raise InputError("A harness makes its calls in this process. Leave --scheduler out.")
        if part.log_dir is not None and spec.run is not None:
            # Among the user's logs they would change the history, and stop the run resuming.
            part.log_dir = spec.run.resolve() / "inspect"
