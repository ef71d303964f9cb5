"""Calls that certify, gate and compare take on recorded results, and how often they err.

The targets are each set's median, 80th-percentile and best models, with their families left out
of the history. The yardsticks are one-look designs that are told the true variance and gap.
"""

import warnings
from collections import Counter
from functools import partial
from itertools import chain

import numpy as np
import polars as pl
from common import data_parser, families, print_table
from scipy.stats import gmean, norm

import stopwise as sw

SETS = ("gsm8k", "mmlu_pro", "helm_lite", "openllm_v2", "alpaca_eval2")
SIZES = (0.1, 0.05)


class Recorded:
    def __init__(self, folder):
        table = pl.read_parquet(folder / "scores.parquet")
        wide = table.pivot("model", index=["task", "item"], values="score").drop_nulls()
        self.table, self.family = table, families(folder)
        self.items = sw.read_items(wide.select("task", "item"))
        self.scores = {name: wide[name].to_numpy() for name in wide.columns[2:]}
        self.ranked = sorted(self.scores, key=lambda name: (self.scores[name].mean(), name))

    def at(self, quantile):
        return self.ranked[round(quantile * (len(self.ranked) - 1))]

    def pair(self, gap):
        """Return the 80th-percentile model, and the one that is nearest to `gap` behind it."""
        new = self.at(0.8)
        wanted = self.scores[new].mean() - gap
        others = (name for name in self.ranked if name != new)
        return new, min(others, key=lambda name: abs(wanted - self.scores[name].mean()))

    def scorer(self, name):
        return dict(zip(self.items, self.scores[name], strict=True)).get

    def history(self, *held_out, flipped=False):
        kin = {self.family[name] for name in held_out}
        others = [name for name in self.ranked if self.family[name] not in kin]
        rows = self.table.filter(pl.col("model").is_in(others))
        return sw.read_results(rows.with_columns(score=1 - pl.col("score")) if flipped else rows)


def one_look(values, standard_errors, distance, *, of_run):
    endless = (standard_errors / distance) ** 2 * values.var()
    return endless / (1 + (endless - 1) / len(values)) if of_run else endless


def certify_row(data, width, seeds, over):
    """Return mean calls by method and of the yardsticks, and how the default method's runs end."""
    calls, endings = [], []
    for name in map(data.at, (0.5, 0.8, 1.0)):
        history, truth = data.history(name), data.scores[name].mean()
        ways = [{"history": history}, {}]
        if over == "run":
            ways.append({"history": history, "method": "celeus"})
        else:
            ways.append({"history": data.history(name, flipped=True)})
        certify = partial(sw.certify, data.scorer(name), data.items, width=width, over=over)
        runs = [[certify(rng=seed, **way) for seed in seeds] for way in ways]
        sample = one_look(data.scores[name], norm.ppf(0.975), width / 2, of_run=over == "run")
        calls.append([*(np.mean([r.calls for r in way]) for way in runs), sample, len(data.items)])
        for way, results in zip(ways, runs, strict=True):
            for run in results if "method" not in way else ():
                endings.append("held" if run.low <= truth <= run.high else "missed")
                if run.high - run.low > width + 1e-9:
                    endings.append("short of the width")
    return np.mean(calls, axis=0), endings


def verdict_row(data, gap, seeds, over):
    """Return mean calls of gate and compare beside a 90%-power test's, and their verdicts."""
    new, old = data.pair(gap)
    mean = data.scores[new].mean()
    options, of_run = {"history": data.history(new, old), "over": over}, over == "run"
    score, difference = data.scorer(new), data.scores[new] - data.scores[old]
    gates = [sw.gate(score, data.items, threshold=mean - gap, rng=s, **options) for s in seeds]
    pairs = [sw.compare(score, data.scorer(old), data.items, rng=s, **options) for s in seeds]
    calls = [
        np.mean([run.calls for run in gates]),
        one_look(data.scores[new], norm.ppf(0.95) + norm.ppf(0.9), gap, of_run=of_run),
        np.mean([run.calls for run in pairs]),
        2 * one_look(difference, norm.ppf(0.975) + norm.ppf(0.9), difference.mean(), of_run=of_run),
        len(data.items),
    ]
    return calls, [run.verdict for run in (*gates, *pairs)]


def measure(row_of, sets, seeds, over, columns):
    cases = [(name, size) for size in SIZES for name in sets]
    # Each row has seeds of its own, so that its misses are independent of the other rows'.
    found = (
        row_of(sets[name], size, range(at * seeds, (at + 1) * seeds), over)
        for at, (name, size) in enumerate(cases)
    )
    calls, endings = zip(*found, strict=True)
    rows = [[*case, *(f"{c:,.0f}" for c in row)] for case, row in zip(cases, calls, strict=True)]
    print_table(columns, [*rows, ["**Geometric mean**", "", *(f"{c:,.0f}" for c in gmean(calls))]])
    print(dict(Counter(chain.from_iterable(endings))), end="\n\n")


def main():
    parser = data_parser(__doc__, SETS)
    parser.add_argument("--seeds", type=int, default=3, help="for certify; five times for verdicts")
    parser.add_argument("--over", choices=["run"], help="in place of the default mean")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sw.StopwiseWarning)
    sets = {name: Recorded(arguments.data / name) for name in arguments.sets}
    seeds, over = arguments.seeds, arguments.over

    third = "`celeus`" if over == "run" else "Flipped history"
    columns = ["Set", "Width", "`certify`", "No history", third, "Random sample", "Full run"]
    measure(certify_row, sets, seeds, over, columns)
    columns = ["Set", "Gap", "`gate`", "Random sample", "`compare`", "Random sample", "Items"]
    measure(verdict_row, sets, 5 * seeds, over, columns)


if __name__ == "__main__":
    main()
