"""HELM.

:Give: A run's folder, of one model and scenario.
:Model: The adapter's model.
:Task: The run's name, without the model and its arguments.
:Item id: The instance's id.
:Metrics: Each per-instance statistic but counts, costs and times.

One split is read: ``test``, unless you name another. Perturbed instances are skipped.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from stopwise.data.errors import InputError, listed
from stopwise.formats.cells import as_text
from stopwise.formats.files import File
from stopwise.formats.logs.base import Log, Sample, dig, has_keys, letter, number, with_choices
from stopwise.formats.options import Options

NAME = "HELM"

_SCORE_FILES = ("per_instance_stats.json", "display_predictions.json")
_OTHER_FILES = re.compile(r"(run_spec|scenario|scenario_state|stats|instances|display_\w+)\.json")
# HELM adds these to the names of some models' runs, on the same instances.
_MODEL_ARGUMENTS = (
    *("stop", "temperature", "max_tokens", "increase_max_tokens", "increase_temperature"),
    *("output_format_instructions", "follow_format_instructions", "instructions"),
)
_BOOKKEEPING = re.compile(
    r"num_.*|finish_reason_.*|training_.*_cost|inference_.*runtime.*|batch_size|prompt_truncated"
    r"|max_prob|logprob"
)


def locate(file: File) -> list[Path] | None:
    folder, name = file.path.parent, file.path.name
    scores = [folder / other for other in _SCORE_FILES if (folder / other).is_file()]
    if _OTHER_FILES.fullmatch(name) and (scores or (folder / "run_spec.json").is_file()):
        return scores[:1]
    is_scores = has_keys(dig(file.first, 0), "instance_id", "train_trial_index", "stats")
    return [file.path] if is_scores else None


def read(file: File, options: Options) -> Iterator[Log]:
    def beside(name: str) -> Any:
        path = file.path.with_name(name)
        return File(path).first if path.is_file() else None

    spec = beside("run_spec.json") or {"name": file.path.resolve().parent.name}
    states = dig(beside("scenario_state.json"), "request_states") or [
        {"instance": instance} for instance in beside("instances.json") or ()
    ]
    plain = [state for state in states if not state["instance"].get("perturbation")]
    by_trial = {(s["instance"]["id"], s.get("train_trial_index", 0)): s for s in plain}
    has_choices = dig(spec, "adapter_spec", "method") == "multiple_choice_joint"
    samples, left_out = [], Counter[str]()
    for row in file.first:
        trial = row["instance_id"], row["train_trial_index"]
        state = by_trial.get(trial) or by_trial.get((trial[0], 0), {})
        split = dig(row, "stats", 0, "name", "split") or dig(state, "instance", "split")
        if row.get("perturbation") or split not in (options.split, None):
            left_out["perturbed" if row.get("perturbation") else split] += 1
        else:
            samples.append(_sample(row, state, has_choices=has_choices))
    if left_out and not samples:
        raise InputError(
            f"{file}: the split {options.split!r} has no instances. "
            f"Choose with --split from {listed(sorted(left_out.keys() - {'perturbed'}))}."
        )
    model, task, settings = _names(spec)
    adapter = spec.get("adapter_spec") or {}
    counts = " and ".join(f"{count:,} {kind}" for kind, count in left_out.items())
    yield Log(
        model=model,
        task=task,
        samples=samples,
        task_settings={key: adapter.get(key) for key in ("model_deployment", *_MODEL_ARGUMENTS)}
        | settings,
        means=_means(beside("stats.json") or [], options.split),
        left_out=f"{counts} instances; the {options.split} split was read." if counts else None,
    )


def _names(spec: Mapping[str, Any]) -> tuple[str, str, dict[str, str]]:
    """Split a run's name, ``mmlu:subject=law,model=x``, into model, task and settings."""
    scenario, _, rest = spec["name"].partition(":")
    arguments = dict(pair.partition("=")[::2] for pair in rest.split(",") if pair)
    named = [arguments.pop(key) for key in ("model", "model_deployment") if key in arguments]
    model = dig(spec, "adapter_spec", "model") or dig(named, 0) or spec["name"]
    settings = {key: arguments.pop(key) for key in _MODEL_ARGUMENTS if key in arguments}
    kept = ",".join(f"{key}={value}" for key, value in arguments.items())
    return model, f"{scenario}:{kept}" if kept else scenario, settings


def _sample(row: Mapping[str, Any], state: Mapping[str, Any], *, has_choices: bool) -> Sample:
    stats = row["stats"]
    if isinstance(stats, list):
        stats = {stat["name"]["name"]: stat.get("mean") for stat in stats}
    scores = {name: number(v) for name, v in stats.items() if not _BOOKKEEPING.fullmatch(name)}
    references = dig(state, "instance", "references") or []
    texts = [dig(reference, "output", "text") for reference in references]
    right = [at for at, reference in enumerate(references) if "correct" in reference["tags"]]
    question = as_text(dig(state, "instance", "input", "text"))
    answers = [letter(at) if has_choices else texts[at] for at in right]
    said = row.get("predicted_text", dig(state, "result", "completions", 0, "text"))
    return Sample(
        str(row["instance_id"]),
        {} if dig(state, "result", "success") is False else scores,
        text=with_choices(question, texts) if has_choices else question,
        answer=as_text(dig(answers, 0)),
        response=as_text(said),
    )


def _means(stats: list[Any], split: str) -> dict[str, float | None]:
    """Take the stats of the whole split, whose names recur for each perturbation and sub-split."""
    whole = (s for s in stats if s["name"] == {"name": s["name"]["name"], "split": split})
    return {stat["name"]["name"]: number(stat.get("mean")) for stat in whole}
