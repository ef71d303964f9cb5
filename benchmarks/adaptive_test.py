"""ability's adaptive test beside random items, with the tested model's family held out.

A set without phrasings has one recorded score for each item, which stands for its only phrasing.
There `estimate` is measured too. In a set with phrasings, each task is a benchmark of its own, and
a call is one right or wrong answer at the recorded rate.
"""

import warnings
from collections import defaultdict

import numpy as np
import polars as pl
from common import data_parser, families, print_table
from phrasings import drive

import stopwise as sw
from stopwise.data.families import deal_folds

SETS = ["phrasings", "gsm8k", "cruxeval", "math_l5", "mmlu_pro", "helm_lite", "openllm_v2"]
FOLDS = 4


def trials(table, family, budget, targets, methods):
    """Yield the method, its result and the truth, for some models of each fold."""
    items = sw.read_items(table.select("item", "task", "variant").unique(maintain_order=True))
    rng = np.random.default_rng(0)
    for group in deal_folds(family.items(), FOLDS):
        history = sw.read_results(table.filter(~pl.col("model").is_in(group)))
        for model in rng.permutation(group)[: targets // FOLDS]:
            own = table.filter(model=model)
            rates = {(i, v): s for i, v, s in own.select("item", "variant", "score").iter_rows()}

            def score(item, rates=rates):
                return float(rng.random() < rates[item.id, item.variant])

            for method in methods:
                options = {"history": history, "budget": budget, "rng": rng}
                if method == "estimate":
                    run = sw.Estimate(items, **options)
                else:
                    run = sw.Ability(items, method=method, **options)
                yield method, drive(run, score), own["score"].mean()


def measure(folder, budget, targets):
    table = pl.read_parquet(folder / "scores.parquet")
    if "variant" in table.columns:
        benchmarks = table.filter(pl.col("variant") != "original").partition_by("task")
        methods = ["laat", "default"]
    else:
        benchmarks = [table.with_columns(variant=pl.lit("recorded"))]
        methods = ["laat", "default", "estimate"]
    runs = defaultdict(list)
    for benchmark in benchmarks:
        for method, got, truth in trials(benchmark, families(folder), budget, targets, methods):
            runs[method].append((got.estimate, got.low, got.high, truth))
    cells = dict.fromkeys(["laat", "default", "estimate"], "")
    for method in methods:
        estimate, low, high, truth = np.array(runs[method]).T
        error, width = 100 * np.abs(estimate - truth).mean(), 100 * np.mean(high - low)
        cells[method] = (
            f"{error:.1f} ({np.mean((low <= truth) & (truth <= high)):.0%}, {width:.1f})"
        )
    return [folder.name, len(runs["laat"]), *cells.values()]


def main():
    parser = data_parser(__doc__, SETS)
    parser.add_argument("--budget", type=int, default=100)
    parser.add_argument("--targets", type=int, default=16, help="the most models to test in a set")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sw.StopwiseWarning)
    rows = [
        measure(arguments.data / name, arguments.budget, arguments.targets)
        for name in arguments.sets
    ]
    print_table(["Set", "Runs", "`laat`", "Default `ability`", "`estimate`"], rows)


if __name__ == "__main__":
    main()
