"""How often `number` and `choice` agree with the official grades of real, uncut replies.

MIRROR holds public repositories as OWNER/NAME/COMMIT/PATH: WildEval/ZeroEval for GSM8K and
TIGER-AI-Lab/MMLU-Pro, cpldcpu/LRMTokenEconomy for reasoning models (model-labelled) and
wangcunxiang/QA-Eval for `contains`. In the first two,
every third model is held out: the rules for stated answers were written without its replies.
`--show N` prints a seeded sample of the disagreements.
"""

import argparse
import json
import random
import re
import zipfile
from collections import Counter
from pathlib import Path

from common import print_table

from stopwise import Item
from stopwise.scorers import choice, contains, number

FIELD = re.compile(r'"answer"\s*:\s*(?:"([^"]*)"|([^,\s]*))')


def gsm8k(path):
    """Yield each item, its reply, the official grade, and any fault in how that was reached.

    ZeroEval takes the first number of the first JSON field `answer`, or Llama 3.1's last box.
    """
    for row in json.loads(path.read_bytes()):
        answer, reply = row["answer"].strip("# "), row["output"][0]
        fields = [quoted or bare for quoted, bare in FIELD.findall(reply)]
        if not fields and "Llama-3.1" in path.name and "boxed" in reply[-30:]:
            fields = re.findall(r"boxed\{(\w+)\}", reply)
        said = re.sub("[$,]", "", fields[0]) if fields else ""
        first = re.search(r"-?\d+(\.\d+)?", said)
        fault = None
        if not first:
            fault = "read no answer"
        elif re.search(r"\d.*[-+*/=].*\d", said):
            fault = "took the start of a calculation"
        elif len(set(fields)) > 1:
            fault = "missed a correction"
        is_right = bool(first) and float(first[0]) == float(answer.replace(",", ""))
        yield Item(row["id"], text=row["question"], answer=answer), reply, is_right, fault


def mmlu_pro(path):
    """The official grade is the published `pred`, which is a guess where no answer was read."""
    with zipfile.ZipFile(path) as archive:
        rows = json.loads(archive.read(archive.namelist()[0]))
    for row in (row for row in rows if isinstance(row, dict)):
        reply, pred = row.get("generated_text") or row.get("model_outputs") or "", row["pred"]
        fault = None
        if not re.search(rf"[aA]nswer(?: is \(?|:\s*){pred}\b", reply):
            fault = "read no answer"
        elif re.search(rf"answer is \(?{pred}\)?(?:,| and| or) \(?[A-J]\b", reply):
            fault = "took one of several letters"
        fields = {"options": row["options"]}
        item = Item(str(row["question_id"]), answer=row["answer"], fields=fields)
        yield item, reply, pred == row["answer"], fault


def reasoning_models(path):
    """Yield the replies whose criterion is one number, with the grades that a model gave them."""
    for by_model in json.loads(path.read_bytes()).values():
        for row in (row for rows in by_model.values() for row in rows):
            for result in row.get("criteria_results", [])[:1]:
                key = re.fullmatch(r"Answer \w+ (\d+)\D*", result["criterion"])
                if key and row.get("original_response"):
                    item = Item("q", text=row["original_question"], answer=key[1])
                    yield item, row["original_response"], bool(result["met"])


def short_answers(path):
    """Yield five systems' replies, with the grades that people gave them."""
    for row in json.loads(path.read_bytes()):
        answers = [key for key in (row["golden_answer"] or "").split("/") if key.strip()]
        item = Item("q", text=row["question"], fields={"answers": answers})
        for system in ("fid", "gpt35", "chatgpt", "gpt4", "newbing"):
            if answers and not row["improper"] and row[f"judge_{system}"] in (True, False):
                yield item, str(row[f"answer_{system}"]), row[f"judge_{system}"]


def errors(paths, read, grader):
    """Count the right replies and the wrong ones, and how many of each the grader mistakes."""
    graded = [(label, grader(item, reply)) for path in paths for item, reply, label in read(path)]
    counts = Counter(graded)
    return [n for k in (1, 0) for n in (counts[k, 0] + counts[k, 1], counts[k, 1 - k])]


LABELLED = {
    "Reasoning models": ("cpldcpu/LRMTokenEconomy/*/data/detailed_*", reasoning_models, number),
    "QA-Eval": ("wangcunxiang/QA-Eval/*/EVOUNA/*.json", short_answers, contains),
}
BENCHMARKS = {
    "GSM8K": ("WildEval/ZeroEval/*/result_dirs/gsm/*.json", gsm8k, number),
    "MMLU-Pro": ("TIGER-AI-Lab/MMLU-Pro/*/eval_results/*.zip", mmlu_pro, choice),
}


def measure(paths, read, grader, options):
    """Return a row of the table, and print the sample of disagreements."""
    replies, differences, losses = 0, [], []
    for path in paths:
        rows = list(read(path))
        rows = random.Random(0).sample(rows, min(len(rows), options.per_model))
        differing = [row for row in rows if grader(row[0], row[1]) != row[2]]
        losses.append(sum(1 if official else -1 for _, _, official, _ in differing) / len(rows))
        replies += len(rows)
        differences += differing
    sample = random.Random(0).sample(differences, min(len(differences), options.show))
    for item, reply, official, fault in sample:
        print(f"key {item.answer}, officially {official} ({fault}): {reply[-240:]!r}")
    ours = sum(fault is None for *_, fault in differences)
    shares = (f"{1 - count / replies:.2%}" for count in (len(differences), ours))
    changes = f"{-100 * max(losses):+z.1f} to {-100 * min(losses):+z.1f}"
    return len(paths), f"{replies:,}", *shares, changes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mirror", type=Path)
    parser.add_argument("--per-model", type=int, default=2000, help="the most replies of a model")
    parser.add_argument("--show", type=int, default=0)
    options, table = parser.parse_args(), []
    for name, (pattern, read, grader) in BENCHMARKS.items():
        paths = sorted(options.mirror.glob(pattern))
        held_out = paths[2::3]
        studied = [path for path in paths if path not in held_out]
        for group, chosen in (("studied", studied), ("held out", held_out)):
            table.append((name, group, *measure(chosen, read, grader, options)))
    columns = ["Benchmark", "Group", "Models", "Replies", "Agreement", "Without official mistakes"]
    print_table([*columns, "Change in a model's score"], table)
    table = [
        (name, *errors(sorted(options.mirror.glob(pattern)), read, grader))
        for name, (pattern, read, grader) in LABELLED.items()
    ]
    print_table(["Replies", "Right", "Marked wrong", "Wrong", "Marked right"], table)


if __name__ == "__main__":
    main()
