"""How well `estimate` follows OLMo-7B's training, and which drops a report flags.

Usage: python benchmarks/curves.py DATA
"""

import sys
import warnings
from pathlib import Path
from statistics import fmean

import polars as pl
from common import print_table

import stopwise as sw
from stopwise.report.runs import Run, drops

BUDGET, SEEDS = 100, 10
FALLS_AT, FALLS_BACK_TO = 391_000, (91_000, 31_000)


def row(name, history, items, replays, truth):
    def run(checkpoint, step, seed):
        options = {"history": history, "budget": BUDGET, "step": step, "rng": step + seed}
        return Run(None, sw.estimate(replays[checkpoint], items, **options).to_dict())

    curves = [[run(step, step, seed) for step in truth] for seed in range(SEEDS)]
    points = [(truth[point.step], *point.unit) for curve in curves for point in curve]
    flagged = [sum(any(drops(curve)) for curve in curves)]
    for earlier in FALLS_BACK_TO:
        flagged.append(0)
        for seed, curve in enumerate(curves):
            before = [point for point in curve if point.step < FALLS_AT]
            flags = drops([*before, run(earlier, FALLS_AT, seed)])
            flagged[-1] += any(point.step == FALLS_AT for point, _ in flags)
    return [
        name,
        f"{100 * fmean(abs(true - middle) for true, _, middle, _ in points):.1f}",
        f"{fmean(low <= true <= high for true, low, _, high in points):.0%}",
        *(f"{count} of {SEEDS}" for count in flagged),
    ]


def main(data):
    folder = data / "ckpt_olmo_digits"
    items = sw.read_items(folder / "items.parquet")
    table = pl.read_parquet(folder / "scores.parquet")
    truth = dict(
        table.drop_nulls("step").group_by("step").agg(pl.mean("score")).sort("step").rows()
    )
    replays = {step: sw.Replay(table.filter(step=step), items) for step in truth}
    others = sw.read_results(table.filter(~pl.col("model").str.starts_with("OLMo")))
    last = truth[max(step for step in truth if step < FALLS_AT)]
    falls = (f"Drop of {100 * (last - truth[step]):.1f} flagged" for step in FALLS_BACK_TO)
    histories = {"Other families": others, "None": None}
    print_table(
        ["History", "Error", "Covers", "Real curves with a flag", *falls],
        [row(name, history, items, replays, truth) for name, history in histories.items()],
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", sw.StopwiseWarning)
    main(Path(sys.argv[1]))
