"""Simulated ratings needed to certify a score, with judges of falling quality as history."""

import argparse
import math

import numpy as np
import polars as pl
from common import print_table

import stopwise as sw

ITEMS, SHEET, WIDTH, GOOD = 2000, 50, 0.1, 0.7
# The chance that the judge passes a response that the rater passes, and one that the rater fails.
JUDGES = {
    "None": None,
    "Agrees on 95%": (0.95, 0.05),
    "Passes all the good and 30% of the bad": (1.0, 0.3),
    "Agrees on 80%": (0.8, 0.2),
    "Tosses a coin": (0.5, 0.5),
    "Disagrees on 95%": (0.05, 0.95),
}


def rated_run(judge, seed):
    """Return the ratings used, in whole sheets, and whether the interval ever missed."""
    rng = np.random.default_rng(seed)
    good = rng.random(ITEMS) < GOOD
    items = [sw.Item(str(at)) for at in range(ITEMS)]
    history = None
    if judge is not None:
        passed = (rng.random(ITEMS) < np.where(good, *judge)).astype(float)
        history = pl.DataFrame({"model": "judge", "item": [i.id for i in items], "score": passed})
    result = sw.certify(
        lambda item: good[int(item.id)],
        items,
        history=history,
        width=WIDTH,
        over="run",
        lag=SHEET,
        rng=rng,
    )
    needed = next(step.calls for step in result.trace if step.high - step.low <= WIDTH + 1e-9)
    missed = any(not step.low <= good.mean() <= step.high for step in result.trace)
    return SHEET * math.ceil(needed / SHEET), missed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--judges", nargs="+", choices=JUDGES, default=list(JUDGES))
    arguments = parser.parse_args()
    runs, rows = arguments.runs, []
    for name in arguments.judges:
        judge = JUDGES[name]
        ratings, missed = zip(*(rated_run(judge, seed) for seed in range(runs)), strict=True)
        rows.append((name, round(np.mean(ratings)), f"{sum(missed)} of {runs}"))
    print_table(["Judge", "Mean ratings", "Runs that ever missed"], rows)


if __name__ == "__main__":
    main()
