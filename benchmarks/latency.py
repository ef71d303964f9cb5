"""Throughput when latencies vary, on a simulated clock: the default lag against a fixed one."""

import argparse
import heapq
from collections import deque
from functools import partial

import numpy as np
from common import print_table

import stopwise as sw

ITEMS = sw.Items(sw.Item(str(n)) for n in range(10_000))
CASES = {
    "certify": (partial(sw.Certify, width=0.06), {"model": 0.7}),
    "compare": (sw.Compare, {"model": 0.7, "against": 0.6}),
    "gate": (partial(sw.Gate, threshold=0.97), {"model": 0.9}),
}
SIGMAS = (1.0, 1.5)
LONG_RUN = 600
CLOCKS = 10


def schedule(make, chances, slots, seed, *, widen):
    """Return how many outcomes each draw waited for, which no latency changes."""
    procedure = make(ITEMS, lag=slots, lag_widens=widen, rng=seed)
    rng = np.random.default_rng([seed, 1])
    waited_for, unanswered = [], deque()
    while not procedure.done:
        for draw in iter(procedure.ask, None):
            waited_for.append(len(waited_for) - len(unanswered))
            unanswered.append((draw, float(rng.random() < chances[draw.role])))
        procedure.tell(*unanswered.popleft())
    return waited_for


def seconds(waited_for, latencies, slots):
    """Start each call in the first free slot, once the outcomes that it waits for are applied."""
    free_at, applied_at = [0.0] * slots, [0.0]
    for count, latency in zip(waited_for, latencies, strict=True):
        end = max(free_at[0], applied_at[count]) + latency
        heapq.heapreplace(free_at, end)
        applied_at.append(max(applied_at[-1], end))
    return applied_at[-1]


def throughput(schedules, slots, sigma):
    """Return the time of a bare loop that makes the same calls, as a share of ours."""
    rng, bare, ours = np.random.default_rng(0), 0.0, 0.0
    for waited_for in schedules * CLOCKS:
        latencies = rng.lognormal(0, sigma, len(waited_for)).tolist()
        bare += seconds([0] * len(latencies), latencies, slots)
        ours += seconds(waited_for, latencies, slots)
    return bare / ours


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--slots", type=int, default=32)
    parser.add_argument("--verbs", nargs="+", default=list(CASES))
    options = parser.parse_args()
    rows, slots = [], options.slots
    for verb in options.verbs:
        for lag, widen in (("Default", True), ("Fixed", False)):
            runs = [schedule(*CASES[verb], slots, s, widen=widen) for s in range(options.seeds)]
            long = [run for run in runs if len(run) >= LONG_RUN]
            shares = (f"{throughput(long or runs, slots, sigma):.2f}" for sigma in SIGMAS)
            rows.append((f"`{verb}`", lag, sum(map(len, runs)) // len(runs), len(long), *shares))
    sigmas = (f"Throughput, sigma {sigma:g}" for sigma in SIGMAS)
    print_table(["Verb", "Lag", "Mean calls", "Long runs", *sigmas], rows)


if __name__ == "__main__":
    main()
