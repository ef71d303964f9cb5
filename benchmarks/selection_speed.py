"""The time that `select` itself spends on a call, against the number of simulated candidates."""

import time

import numpy as np
from common import print_table
from scipy.special import expit

import stopwise as sw

ITEMS, RUNS = 3000, 1


def seconds_and_calls(count, seed, **options):
    rng = np.random.default_rng(seed)
    chances = expit(rng.normal(1, 0.4, (count, 1)) - rng.normal(0, 2, ITEMS))
    scores = {
        str(at): row.tolist() for at, row in enumerate(1.0 * (rng.random(chances.shape) < chances))
    }
    items = sw.Items(sw.Item(str(at)) for at in range(ITEMS))
    start = time.process_time()
    scorers = {name: lambda item, row=row: row[int(item.id)] for name, row in scores.items()}
    if options.get("cheapest"):
        options["costs"] = dict(zip(scores, rng.permutation(count).tolist(), strict=True))
    result = sw.select(scorers, items, rng=seed, **options)
    return time.process_time() - start, result.calls


def microseconds(count, **options):
    seconds, calls = np.sum([seconds_and_calls(count, s, **options) for s in range(RUNS)], axis=0)
    return 1e6 * seconds / calls


if __name__ == "__main__":
    seconds_and_calls(2, 0)  # This pays for the imports.
    rows = []
    for goal, options in {"best": {}, "top 3": {"top": 3}, "cheapest": {"cheapest": True}}.items():
        few, many = (microseconds(count, **options) for count in (10, 100))
        rows.append((goal, few, many, many / few))
    print_table(["Goal", "µs a call, 10 candidates", "100 candidates", "Ratio"], rows)
