"""Measure `hunt` on simulated models: what each method certifies, false certificates and time."""

import argparse
import time

import numpy as np
from common import print_table
from hunt_landscapes import LANDSCAPES, SHARP_SPACE

import stopwise as sw

METHODS = ("default", "coup", "uniform")


def run(space, error, seed, **options):
    """Hunt a model that errs at the given rate, and return the result and the hunt's CPU time."""
    rng, scoring = np.random.default_rng([seed, 1]), 0.0
    start = time.process_time()
    hunt = sw.Hunt(space, rng=seed, **options)
    while draw := hunt.ask():
        before = time.process_time()
        score = float(rng.random() >= error(draw.item))
        scoring += time.process_time() - before
        hunt.tell(draw, score)
    return hunt.result(), time.process_time() - start - scoring


def findings(landscape, method, seed):
    result, _ = run(
        landscape.space,
        landscape.error,
        seed,
        min_error=landscape.threshold,
        budget=5000,
        method=method,
    )
    hard = [c.config for c in result.certified if landscape.error(c.config) > c.threshold]
    return len(hard), len(set(map(landscape.region, hard))), len(result.certified) - len(hard)


def certificates(runs):
    rows = []
    for name, landscape in LANDSCAPES.items():
        row, false = [name, landscape.threshold, landscape.regions], 0
        for method in METHODS:
            found = np.array([findings(landscape, method, seed) for seed in range(runs or 3)])
            row.append(f"{found[:, 0].mean():.1f} ({found[:, 1].mean():.1f})")
            false += int(found[:, 2].sum())
        rows.append([*row, false])
    print_table(
        ["Landscape", "Threshold", "Regions", "Default", "`coup`", "`uniform`", "False"], rows
    )


def validity(runs):
    models = {
        "every configuration at the threshold": lambda c: 0.7,
        "an unlearnable half at 0.995": lambda c: 0.995 if c["noise"] * 1e6 % 1 < 0.5 else 0.7,
    }
    rows, runs = [], runs or 100
    for name, error in models.items():
        results = (run(SHARP_SPACE, error, s, min_error=0.7, budget=1000)[0] for s in range(runs))
        wrong = sum(any(error(c.config) <= c.threshold for c in r.certified) for r in results)
        rows.append([name, f"{wrong} of {runs}"])
    print_table(["Simulated model", "Runs with a false certificate"], rows)


def speed(runs):
    rows = []
    for name in ("sharp, 12 parameters", "box, 40 parameters"):
        landscape = LANDSCAPES[name]

        def per_call(budget, seed, landscape=landscape):
            options = {"min_error": landscape.threshold, "budget": budget}
            return 1000 * run(landscape.space, landscape.error, seed, **options)[1] / budget

        per_call(100, 0)  # Imports are not the search's time.
        short, long = (np.mean([per_call(n, s) for s in range(runs or 1)]) for n in (2000, 20_000))
        rows.append([name, float(short), float(long), float(long / short)])
    print_table(["Landscape", "At 2,000 calls", "At 20,000 calls", "Ratio"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (certificates, validity, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--runs", type=int)
    arguments = parser.parse_args()
    parts[arguments.part](arguments.runs)
