"""Coverage, error and width of ability and sensitivity, replayed on recorded phrasings.

Each call is one right or wrong answer, drawn at the rate recorded for that phrasing. The truth is
the mean over all recorded rewordings.
"""

import warnings
from collections import defaultdict

import numpy as np
import polars as pl
from common import data_parser, print_table
from scipy.stats import binomtest

import stopwise as sw

REWORDED = pl.col("variant") != "original"
FIRST_SEED = 1000


def replays(table, seeds):
    """Yield the items, a scorer, the truth and a seed, for every task and model."""
    seed = FIRST_SEED
    for _, rows in table.group_by("task", "model", maintain_order=True):
        items = sw.read_items(rows.select("item", "task", "variant"))
        rates = {(i, v): s for i, v, s in rows.select("item", "variant", "score").iter_rows()}
        for _ in range(seeds):
            seed += 1
            rng = np.random.default_rng([seed, 1])

            def score(item, rng=rng, rates=rates):
                return float(rng.random() < rates[item.id, item.variant])

            yield items, score, rows.filter(REWORDED)["score"].mean(), seed


def drive(run, score):
    while (draw := run.ask()) is not None:
        run.tell(draw, score(draw.item))
    return run.result()


def summary(runs):
    estimate, low, high, truth = np.array(runs).T
    covered = np.mean((low <= truth) & (truth <= high))
    error = np.sqrt(np.mean((estimate - truth) ** 2))
    return [len(runs), f"{covered:.1%}", f"{100 * error:.1f}", f"{100 * np.mean(high - low):.1f}"]


def one_look(table, seeds, budget=144):
    designs = {
        "`ability`": {},
        "`ability --diagnostics`": {"diagnostics": True},
        "`cba`, 3 phrasings an item": {"method": "cba"},
        "`cba` with Neyman allocation": {"method": "cba", "neyman": True},
    }
    runs = defaultdict(list)
    for items, score, truth, seed in replays(table, seeds):
        originals = [item for item in items if item.variant == "original"]
        asked = np.random.default_rng(seed).permutation(len(originals))[:budget]
        test = binomtest(int(sum(score(originals[at]) for at in asked)), len(asked))
        runs["The original wording, exact interval"].append(
            (test.statistic, *test.proportion_ci(), truth)
        )
        for name, options in designs.items():
            got = drive(sw.Ability(items, budget=budget, rng=seed, **options), score)
            runs[name].append((got.estimate, got.low, got.high, truth))
    columns = [f"{budget} calls", "Runs", "Covers", "RMSE", "Width"]
    print_table(columns, [[name, *summary(found)] for name, found in runs.items()])


def certified(table, seeds, width=0.05):
    runs, calls = [], []
    for items, score, truth, seed in replays(table, seeds):
        got = drive(sw.Ability(items, width=width, rng=seed), score)
        runs.append((got.estimate, got.low, got.high, truth))
        calls.append(got.calls)
    columns = ["Mean calls", "Runs", "Covers", "RMSE", "Width"]
    print_table(columns, [[f"{np.mean(calls):,.0f}", *summary(runs)]])


def recorded(table, seeds):
    rows = table.filter(REWORDED)
    means = rows.group_by("model", "task").agg(pl.col("score").mean())
    truth = {(model, task): mean for model, task, mean in means.iter_rows()}
    runs = defaultdict(list)
    for seed in range(FIRST_SEED, FIRST_SEED + 2 * seeds):
        for design, column, count in (("40 items", "item", 40), ("5 templates", "variant", 5)):
            names = rows.select("task", column).unique(maintain_order=True)
            names = names.sample(fraction=1, shuffle=True, seed=seed).group_by("task").head(count)
            sample = rows.join(names, on=["task", column], maintain_order="left")
            chances = np.random.default_rng(seed).random(len(sample))
            sample = sample.with_columns(score=(pl.col("score") > chances).cast(float))
            for cell in sw.sensitivity(sample).cells:
                mean, real = cell.estimate, truth[cell.model, cell.task]
                half = 1.96 * np.sqrt(mean * (1 - mean) / cell.scores)
                runs[f"{design}, calls as independent"].append(
                    (mean, mean - half, mean + half, real)
                )
                runs[f"{design}, `sensitivity`"].append((mean, cell.low, cell.high, real))
    columns = ["Recorded design", "Cells", "Covers", "RMSE", "Width"]
    print_table(columns, [[name, *summary(found)] for name, found in runs.items()])


def main():
    parts = {part.__name__: part for part in (one_look, recorded, certified)}
    parser = data_parser(__doc__, ["phrasings"])
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sw.StopwiseWarning)
    for name in arguments.sets:
        table = pl.read_parquet(arguments.data / name / "scores.parquet")
        for part in arguments.parts:
            parts[part](table, arguments.seeds)


if __name__ == "__main__":
    main()
