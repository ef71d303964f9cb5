"""A task of lm-evaluation-harness as items and scorers."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from stopwise.data.declared import TaskItem
from stopwise.data.errors import InputError, listed, needs_extra
from stopwise.data.fingerprint import fingerprint
from stopwise.data.items import Items
from stopwise.formats.attachments import content_of
from stopwise.formats.logs.lm_eval import model_name, read_sample
from stopwise.harnesses.base import Metric, explained, identifying, item_from, seeded
from stopwise.harnesses.lm_eval_metrics import (
    bare_requests,
    chosen_metric,
    document_weights,
    with_own_tables,
)
from stopwise.harnesses.lm_eval_scorer import LmEvalScorer, no_progress_bars
from stopwise.scorers.base import Scorer
from stopwise.scorers.direction import are_losses

# The seeds that lm-eval starts with, on which shuffled choices and few-shot examples depend.
_PYTHON_SEED, _OTHER_SEED = 0, 1234
_ARGS = {
    "num_fewshot": None,
    "system_instruction": None,
    "apply_chat_template": False,
    "fewshot_as_multiturn": True,
    "fewshot_random_seed": _OTHER_SEED,
    "confirm_run_unsafe_code": False,
    "include_path": None,
    "metadata": None,
}
_FOR_SPEED_ALONE = ("batch_size", "max_batch_size", "device", "num_concurrent", "max_retries")


class LmEvalTask:
    """Unchanged tasks of lm-evaluation-harness. Needs the ``lm-eval`` extra.

    Give a verb its `items`, and a model from `scorer`. One call is one document. The verb's
    ``concurrency`` is the size of a batch, 32 by default: larger ones use an accelerator better,
    and stop a little later.

    Parameters
    ----------
    task
        The name of a task, group or tag, or a YAML file; several, in a list or joined by commas.
    args
        Any of ``num_fewshot``, ``system_instruction``, ``apply_chat_template``,
        ``fewshot_as_multiturn``, ``fewshot_random_seed``, ``confirm_run_unsafe_code``,
        ``include_path`` and ``metadata``, as ``simple_evaluate`` and ``TaskManager`` take them.
    metric
        The metric to use, or ``metric,filter``, where the task has several.

    Attributes
    ----------
    items
        The documents, with the task names and ids that they have in lm-eval's logs. They count
        as in their group's figure.

    Notes
    -----
    **Prompts.** Each document gets the prompt that it has in a full run with lm-eval's default
    seeds, few-shot examples included. For that, all of a task's prompts are built when it is first
    drawn. A document that is drawn again is asked again, and never from a cache. A task's own
    ``repeats`` belong to one call.

    **The figure** must be a mean over documents, which is checked on made-up scores. Perplexity,
    BLEU, F1 and their kin are refused. A metric has the name that lm-eval reports, such as
    ``pass@1``; to learn it, the task scores one empty reply before the run. In a group with
    ``weight_by_size: false`` each task has an equal share, and ``weights="equal"`` makes every
    document count alike. A metric with ``higher_is_better: false`` sets ``lower_is_better``, and
    tasks that point different ways are refused together.

    **Errors.** An API's null content is a failed call, where lm-eval would score an empty answer.
    So is a reply that is cut off while the API answers a short request. If the model raises
    otherwise, or on Ctrl-C, the run stops. A resumed run asks that batch again, and no finished
    one. It refuses other documents, few-shot examples, arguments or task settings.

    **Limits.** Scores and responses are in the run's journal, and no lm-eval log is written.
    lm-eval reports no tokens, so they and the cost cannot be capped. Several processes
    (``accelerate launch``) and an ``executor`` are not supported. Two live models are both held in
    memory.
    """

    def __init__(
        self,
        task: str | os.PathLike[str] | Sequence[str],
        *,
        args: Mapping[str, Any] | None = None,
        metric: Metric = None,
    ) -> None:
        if unknown := sorted((args or {}).keys() - _ARGS.keys()):
            raise InputError(
                f"An lm-eval task has no argument {listed(unknown)}. "
                f"It takes {listed(_ARGS, most=20)}."
            )
        self._args: dict[str, Any] = {**_ARGS, **(args or {})}
        self._metric = metric
        self._loaded: dict[str, Any] | None = None
        names = os.fspath(task).split(",") if isinstance(task, str | os.PathLike) else list(task)
        source = ",".join(names)
        with _as_in_a_full_run(), explained(f"{source}: lm-eval could not load the task"):
            loaded = _load(names, self._args)
            self._tasks: dict[str, Any] = loaded["tasks"]
            for leaf in self._tasks.values():
                # As in lm-eval, a task that asks for no examples gets none.
                if self._args["num_fewshot"] is not None and leaf.get_config("num_fewshot") != 0:
                    leaf.set_config(key="num_fewshot", value=self._args["num_fewshot"])
            items = [item for name, leaf in self._tasks.items() for item in _items(name, leaf)]
        sizes = Counter(item.task for item in items)
        weights = document_weights(loaded["groups"].values(), sizes, metric)
        self.items = Items(
            (replace(item, weight=weights.get(item.task, 1.0)) for item in items), source=source
        )

    def scorer(
        self,
        model: Any,
        *,
        args: Mapping[str, Any] | None = None,
        generate: Mapping[str, Any] | None = None,
    ) -> Scorer:
        """Return the scorer that runs these tasks on a model, which is loaded here, once.

        Parameters
        ----------
        model
            A kind of model that lm-eval knows, such as ``hf`` or ``vllm``, or an ``LM``.
        args
            Its ``model_args``, such as ``pretrained``, with ``batch_size`` and ``device``. With
            an ``LM`` they only name it, in the journal and in history.
        generate
            Generation settings, as in ``gen_kwargs``. They override the task's.
        """
        for name, leaf in self._tasks.items():
            self._check_allowed(name, leaf)  # Choosing a metric runs the task's code.
        with _as_in_a_full_run():
            chosen = {n: chosen_metric(n, leaf, self._metric) for n, leaf in self._tasks.items()}
        losses = [name for name, metric in chosen.items() if metric.is_loss]
        is_loss = are_losses(chosen, losses, self.items.source)
        args, generate = dict(args or {}), dict(generate or {})
        kind = model if isinstance(model, str) else type(model).__qualname__
        lm = self._model(model, args) if isinstance(model, str) else model
        for name, leaf in self._tasks.items():
            self._check_runnable(name, leaf, lm)
        digest = fingerprint(
            "lm-eval",
            kind,
            identifying({k: v for k, v in args.items() if k not in _FOR_SPEED_ALONE}),
            identifying(generate),
            identifying(self._args | {"include_path": None}),
            {name: metric.identity for name, metric in chosen.items()},
            {name: _settings(leaf) for name, leaf in self._tasks.items()},
        )
        return LmEvalScorer(
            lm,
            lambda name: self._with_requests(name, lm),
            metrics={name: metric.reported for name, metric in chosen.items()},
            is_loss=is_loss,
            generate=generate,
            name=model_name({"config": {"model": kind, "model_args": args}}) or kind,
            fingerprint=digest,
        )

    def share_models(self, loaded: dict[str, Any]) -> None:
        """Keep models in `loaded`, so that the tasks that share it load each model once."""
        self._loaded = loaded

    def _model(self, kind: str, args: dict[str, Any]) -> Any:
        loaded, key = {} if self._loaded is None else self._loaded, fingerprint(kind, args)
        if key not in loaded:
            loaded[key] = _model(kind, args)
        return loaded[key]

    def _check_allowed(self, name: str, leaf: Any) -> None:
        if getattr(leaf, "UNSAFE_CODE", False) and not self._args["confirm_run_unsafe_code"]:
            raise InputError(
                f"The task {name} runs code that the model writes. To allow that, give it the "
                "argument confirm_run_unsafe_code=true."
            )

    def _check_runnable(self, name: str, leaf: Any, lm: Any) -> None:
        if getattr(leaf, "MULTIMODAL", False) and not getattr(lm, "MULTIMODAL", False):
            raise InputError(f"The task {name} is multimodal. Give a model that is too.")
        if getattr(lm, "world_size", 1) > 1:
            raise InputError("stopwise runs lm-eval in one process. Start it without a launcher.")

    def _with_requests(self, name: str, lm: Any) -> Any:
        """Build every document's requests.

        Few-shot examples come from one random stream, in document order. Requests built for a
        subset, as lm-eval's ``samples`` option builds them, would have other prompts.
        """
        leaf, args = with_own_tables(self._tasks[name]), self._args
        chat = args["apply_chat_template"]
        with _as_in_a_full_run(), explained(f"lm-eval could not build the prompts of {name}"):
            leaf.set_fewshot_seed(seed=args["fewshot_random_seed"])
            if chat:
                lm.chat_template(chat)
            leaf.build_all_requests(
                system_instruction=args["system_instruction"],
                apply_chat_template=bool(chat),
                fewshot_as_multiturn=args["fewshot_as_multiturn"],
                chat_template=lm.apply_chat_template if chat else None,
                tokenizer_name=getattr(lm, "tokenizer_name", "") if chat else "",
            )
        return leaf


@contextmanager
def _as_in_a_full_run() -> Iterator[None]:
    with seeded(_PYTHON_SEED, _OTHER_SEED):
        with needs_extra("lm-eval"):
            import lm_eval  # noqa: F401
        with no_progress_bars():
            yield


def _load(names: list[str], args: Mapping[str, Any]) -> Any:
    from lm_eval.tasks import TaskManager

    own = {"include_path": args["include_path"], "metadata": args["metadata"]}
    # Indexing the thousands of built-in tasks takes seconds, which the user's own rarely need.
    local = TaskManager(include_defaults=False, **own)
    if all(Path(n).is_file() or n in (*local.all_subtasks, *local.all_groups) for n in names):
        with suppress(Exception):
            loaded = local.load(names)
            # That mark is on a group's member that the index does not hold.
            if not any("::" in name for name in loaded["tasks"]):
                return loaded
    return TaskManager(**own).load(names)


def _items(name: str, leaf: Any) -> Iterator[TaskItem]:
    shots = leaf.get_config("num_fewshot") and getattr(getattr(leaf, "sampler", None), "df", None)
    examples = fingerprint([content_of(doc) for doc in shots or ()])
    for place, doc in enumerate(leaf.eval_docs):
        requests = bare_requests(name, leaf, doc, place)
        row = {"doc_id": place, "doc": doc, "target": leaf.doc_to_target(doc)}
        row["arguments"] = [request.args for request in requests]
        # These texts are never sent, and stored runs are tied to them.
        read = read_sample(row, with_passages=False)
        yield item_from(read, name, whole=doc, prompts=[examples, content_of(row["arguments"])])


def _settings(leaf: Any) -> dict[str, Any]:
    # The metadata holds the path of the task's file, which may move with the run.
    return identifying(vars(leaf.config) | {"metadata": None})


def _model(kind: str, args: dict[str, Any]) -> Any:
    with explained(f"lm-eval could not load the model {kind}"):
        import lm_eval.models  # noqa: F401 - registers the kinds
        from lm_eval.api.registry import get_model

        return get_model(kind).create_from_arg_obj(args)
