"""Time and peak memory of `estimate` beside proeval 0.1.1, on simulated scores.

Each contender runs in a process of its own, from an in-memory table of past scores to the
answer, so matching ids and fitting the prior are counted. Imports and making the table are not
timed. Peak memory is the whole process's, and so does include them. Figures are medians.
"""

import argparse
import json
import sys
import time
import warnings

import numpy as np
from common import in_fresh_process, peak_megabytes, print_table

MODELS, BUDGET, TASKS = 100, 100, 14


def simulate(size):
    """Return past scores, models by items, and a new model's."""
    rng = np.random.default_rng(0)
    difficulty = rng.normal(0, 2, size)
    scores = np.empty((MODELS + 1, size))
    for row, ability in zip(scores, rng.normal(0, 1, len(scores)), strict=True):
        row[:] = rng.random(size) < 1 / (1 + np.exp(difficulty - ability))
    return scores[1:], scores[0]


def prepare_proeval(past, new):
    from proeval import BQPriorSampler

    def run():
        plan = BQPriorSampler().plan(past.T, BUDGET)
        return plan.estimate(new[list(plan.indices)]).estimates[-1]

    return run


def prepare_stopwise(past, new, method):
    import polars as pl

    from stopwise import Item, Items, estimate, read_results

    items = Items(Item(str(at), task=f"task{at % TASKS}") for at in range(len(new)))
    names = pl.DataFrame({"task": [i.task for i in items], "item": [i.id for i in items]})
    table = pl.concat(
        names.with_columns(model=pl.lit(f"past{at}"), score=row) for at, row in enumerate(past)
    )

    def run():
        options = {"history": read_results(table), "budget": BUDGET, "method": method, "rng": 0}
        return estimate(lambda item: new[int(item.id)], items, **options).estimate

    return run


def measure(contender, size):
    past, new = simulate(size)
    if contender == "package":
        run = prepare_proeval(past, new)
    else:
        run = prepare_stopwise(past, new, contender)
    start = time.process_time()
    answer = run()
    seconds = time.process_time() - start
    return [seconds, peak_megabytes(), float(100 * abs(answer - new.mean()))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--proeval-python", help="an interpreter that has proeval 0.1.1")
    parser.add_argument("--items", type=int, default=14_000)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--alone", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.alone:
        warnings.simplefilter("ignore")
        print(json.dumps(measure(args.alone, args.items)))
        return

    cases = [
        ("stopwise", "default", args.items, sys.executable),
        ("stopwise", "default", 10 * args.items, sys.executable),
        ('stopwise, method="proeval"', "proeval", args.items, sys.executable),
    ]
    if args.proeval_python:
        cases.append(("proeval 0.1.1", "package", args.items, args.proeval_python))
    # Contenders take turns, so that a machine whose speed drifts favours none.
    runs = [
        [
            in_fresh_process(__file__, "--alone", contender, "--items", size, python=python)
            for _, contender, size, python in cases
        ]
        for _ in range(args.repeats)
    ]
    medians = np.median(runs, axis=0).tolist()
    rows = [
        [label, f"{size:,}", seconds, round(megabytes), error]
        for (label, _, size, _), (seconds, megabytes, error) in zip(cases, medians, strict=True)
    ]
    print_table(["Program", "Items", "CPU seconds", "Peak MB", "Error, points"], rows)


if __name__ == "__main__":
    main()
