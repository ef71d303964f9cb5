"""Small logs of made-up sums, laid out as each harness lays them out."""

import json

from stopwise.formats.limits import zipfile

TIME = "2025-03-01T10-00-00.000001"


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=1), encoding="utf-8")
    return path


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def inspect_sample(item, *, epoch=1, extra=None, **scores):
    return {
        "id": item,
        "epoch": epoch,
        "input": f"What is {item} + 1?",
        "target": "2",
        "output": {"choices": [{"message": {"role": "assistant", "content": "It is 2."}}]},
        "scores": {name: {"value": value} for name, value in scores.items()},
    } | (extra or {})


def inspect_log(path, samples, *, model="mock/a", task="evals/sums", mean=None, finished=True):
    header = {"version": 2, "eval": {"task": task, "model": model, "config": {}}}
    if finished:
        stated = {"name": "match", "scorer": "match", "metrics": {"accuracy": {"value": mean}}}
        header |= {"status": "success", "results": {"scores": [stated]}}
    if path.suffix == ".json":
        return write_json(path, header | {"samples": samples})
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("header.json" if finished else "_journal/start.json", json.dumps(header))
        for sample in samples:
            name = f"samples/{sample['id']}_epoch_{sample['epoch']}.json"
            archive.writestr(name, json.dumps(sample))
    return path


def lm_eval_row(doc_id, filter_name="none", **metrics):
    """With `filter_name` None, the row is as old versions wrote it."""
    row = {
        "doc_id": doc_id,
        "doc": {"question": f"What is {doc_id} + 1?"},
        "target": str(doc_id + 1),
        "arguments": {"gen_args_0": {"arg_0": f"Q: What is {doc_id} + 1?", "arg_1": {"until": []}}},
        "resps": [["Perhaps 1."]],
        "filtered_resps": ["1"],
    }
    named = {} if filter_name is None else {"filter": filter_name, "metrics": list(metrics)}
    return row | named | metrics


def lm_eval_run(folder, tasks, *, model="org/a", time=TIME, stated=None, extra=None):
    for task, rows in tasks.items():
        write_lines(folder / f"samples_{task}_{time}.jsonl", rows)
    results = {"results": dict.fromkeys(tasks, stated or {}), "versions": {}, "model_name": model}
    return write_json(folder / f"results_{time}.json", results | (extra or {}))


def helm_run(folder, instances):
    """`instances` holds (id, split, exact match, perturbation or None)."""

    def stat(name, split, mean):
        return {"name": {"name": name, "split": split}, "count": 1, "mean": mean}

    def state(item):
        references = [{"output": {"text": t}, "tags": ["correct"] * (t == "2")} for t in "12"]
        instance = {"id": item, "input": {"text": "What is 1 + 1?"}, "references": references}
        result = {"success": True, "completions": [{"text": " B"}]}
        return {"instance": instance, "train_trial_index": 0, "result": result}

    rows = [
        {
            "instance_id": item,
            "train_trial_index": 0,
            "perturbation": perturbation,
            "stats": [stat("num_prompt_tokens", split, 30), stat("exact_match", split, score)],
        }
        for item, split, score, perturbation in instances
    ]
    adapter = {"model": "org/a", "method": "multiple_choice_joint"}
    spec = {"name": "sums:level=1,model=org_a", "adapter_spec": adapter}
    write_json(folder / "run_spec.json", spec)
    write_json(folder / "scenario_state.json", {"request_states": [state(i[0]) for i in instances]})
    return write_json(folder / "per_instance_stats.json", rows)


def promptfoo_row(question, score, *, prompt="terse", reason=None):
    reason = (0 if score == 1 else 1) if reason is None else reason
    return {
        "provider": {"id": "echo", "label": ""},
        "prompt": {"raw": f"{prompt}: {question}", "label": prompt},
        "vars": {"question": question},
        "response": {"output": "2"},
        "success": score == 1,
        "score": score,
        "error": "something" if reason else None,
        "failureReason": reason,
    }


def promptfoo_log(path, rows):
    return write_json(path, {"results": {"version": 3, "results": rows}, "config": {}})


def every_eval_ever_row(item, score, *, filter_name=None, error=None):
    return {
        "model_id": "org/a",
        "evaluation_name": f"sums/{filter_name}" if filter_name else "sums",
        "sample_id": item,
        "input": {"raw": f"What is {item} + 1?", "reference": ["2"]},
        "output": {"raw": ["3"]},
        "evaluation": {"score": score},
        "error": error,
        "metadata": {"filter": filter_name},
    }
