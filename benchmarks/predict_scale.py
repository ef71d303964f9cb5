"""CPU time and peak memory of `predict` on simulated results, as responses and cells grow."""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from common import in_fresh_process, peak_megabytes, print_table

import stopwise as sw

# Models, tasks, items in a task, and answers in a cell. Only the first kind has responses.
CASES = {
    "responses": [(50, 10, 400, 40), (50, 10, 4000, 400), (500, 50, 100, 8)],
    "tasks": [(20, 100, 1000, 50), (20, 300, 1000, 50), (20, 1000, 1000, 50)],
}
WORDS = 60


def simulate(models, tasks, items, answers, folder, with_text):
    """Write results in which each model answered its own items, in words that show its ability."""
    rng = np.random.default_rng(0)
    model, task = np.divmod(np.repeat(np.arange(models * tasks), answers), tasks)
    item = np.concatenate(
        [rng.choice(items, answers, replace=False) for _ in range(models * tasks)]
    )
    ability = rng.normal(size=models)[model]
    logits = ability + rng.normal(0, 0.3, (models, tasks))[model, task]
    logits += rng.normal(0, 1.5, (tasks, items))[task, item]
    vocabulary = np.array([f"word{at}" for at in range(5000)])

    def texts(centres):
        if not with_text:
            return pl.Series([None] * len(centres), dtype=pl.String)
        words = (centres[:, None] + rng.normal(0, 500, (len(centres), WORDS))).astype(int)
        return [" ".join(vocabulary[row % len(vocabulary)]) for row in words]

    pl.DataFrame(
        {
            "model": [f"model{at}" for at in model],
            "task": [f"task{at}" for at in task],
            "item": item.astype(str),
            "score": (rng.logistic(size=len(logits)) < logits).astype(float),
            "response": texts(100 * ability),
        }
    ).write_parquet(folder / "results.parquet")
    task, item = np.divmod(np.arange(tasks * items), items)
    pl.DataFrame(
        {"task": [f"task{at}" for at in task], "id": item.astype(str), "text": texts(100 * task)}
    ).write_parquet(folder / "items.parquet")


def measure(folder, method):
    predict = sw.predict
    import sklearn.feature_extraction.text  # noqa: F401  Imports would flatter the ratio of times.

    start = time.process_time()
    predict(folder / "results.parquet", folder / "items.parquet", method=method)
    print(json.dumps([time.process_time() - start, peak_megabytes()]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=["default", "pkps"])
    parser.add_argument("--cases", choices=list(CASES), default="responses")
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--simulate", nargs=5, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        return measure(arguments.measure, arguments.methods[0])
    if arguments.simulate:
        *sizes, folder = arguments.simulate
        simulate(*map(int, sizes), Path(folder), arguments.cases == "responses")
        return print("null")
    rows = []
    for models, tasks, items, answers in CASES[arguments.cases]:
        with tempfile.TemporaryDirectory() as folder:
            # A child's peak memory starts from its parent's, so the parent holds no data.
            case = models, tasks, items, answers, folder
            in_fresh_process(__file__, "--cases", arguments.cases, "--simulate", *case)
            for method in arguments.methods:
                seconds, peak = in_fresh_process(__file__, "--measure", folder, "--methods", method)
                sizes = f"{tasks * items:,}", f"{models * tasks * answers:,}"
                rows.append([method, f"{models} x {tasks}", *sizes, seconds, round(peak)])
    columns = ["Method", "Models x tasks", "Items", "Answers", "CPU seconds", "Peak MB"]
    return print_table(columns, rows)


if __name__ == "__main__":
    main()
