"""Default `certify` and `estimate` on simulated models that sample, at recorded pass rates."""

import warnings

import numpy as np
import polars as pl
from common import data_parser, families, print_table

import stopwise as sw

WIDTHS = {"aime2024_cot": 0.2, "human_eval_plus": 0.1, "math500_cot": 0.1}


def sampler(rates, seed):
    luck = np.random.default_rng([seed, 1])
    return lambda item: float(luck.random() < rates[item.id])


def runs_on(table, family, width, seeds):
    """Yield each run's figures, for the median, the 80th-percentile and the best model."""
    ranked = table.group_by("model").agg(pl.mean("score")).sort("score", "model")["model"].to_list()
    for target in (ranked[round(share * (len(ranked) - 1))] for share in (0.5, 0.8, 1)):
        rates = dict(table.filter(model=target).select("item", "score").iter_rows())
        items, truth = [sw.Item(name) for name in rates], np.mean(list(rates.values()))
        others = [name for name in ranked if family[name] != family[target]]
        history = sw.read_results(table.filter(pl.col("model").is_in(others)))
        for seed in range(seeds):
            sure = sw.certify(sampler(rates, seed), items, history=history, width=width, rng=seed)
            rough = sw.estimate(sampler(rates, seed), items, history=history, rng=seed)
            reached = sure.high - sure.low
            plain = truth * (1 - truth) * (2 * 1.96 / reached) ** 2
            misses = (not run.low <= truth <= run.high for run in (sure, rough))
            yield len(items), sure.calls, reached, sure.calls / plain, *misses


def main():
    parser = data_parser(__doc__, WIDTHS)
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sw.StopwiseWarning)
    folder, rows = arguments.data / "samples_highk", []
    scores, family = pl.read_parquet(folder / "scores.parquet"), families(folder)
    for task in arguments.sets:
        table = scores.filter(task=task).select("model", "item", "score")
        runs = np.array(list(runs_on(table, family, WIDTHS[task], arguments.seeds)))
        items, calls, reached, ratio = runs[:, :4].mean(axis=0)
        figures = f"{items:.0f}", WIDTHS[task], f"{reached:.3f}", f"{calls:.0f}", f"{ratio:.2f}"
        rows.append([task, *figures, *(f"{n:.0f} of {len(runs)}" for n in runs[:, 4:].sum(axis=0))])
    columns = ["Task", "Items", "Width asked", "Reached", "Calls", "÷ plain sample"]
    print_table([*columns, "`certify` misses", "`estimate` misses"], rows)


if __name__ == "__main__":
    main()
