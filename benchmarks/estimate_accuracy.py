"""Error and coverage of `estimate` on recorded results, beside ProEval and a random sample.

Each target is replayed at budgets of 25, 50 and 100 calls. A random sample's error and width are
their normal approximations.
"""

import warnings

import numpy as np
import polars as pl
from common import data_parser, families, print_table

import stopwise as sw

SETS = (
    "gsm8k", "cruxeval", "math_l5", "helm_lite", "openllm_v2", "mmlu_pro", "alpaca_eval2",
    "zeroeval_responses", "alpaca_eval1_responses", "xstest",
)  # fmt: skip
BUDGETS = (25, 50, 100)
FOLDS = 4
COLUMNS = ["History", "Set", "Runs", "Error", "÷ random", "÷ `proeval`", "Width ÷ random"]


def spaced(models, count):
    return [models[at] for at in np.unique(np.linspace(0, len(models) - 1, count).astype(int))]


def splits(ranked, family, targets):
    """Yield the kind of history, its models and the targets. `ranked` is weakest first."""
    names = sorted(set(family.values()))
    for fold in range(FOLDS):
        held = [model for model in ranked if names.index(family[model]) % FOLDS == fold]
        if held:
            rest = [model for model in ranked if model not in held]
            yield "other families", rest, spaced(held, targets // FOLDS)
    top = ranked[-round(0.3 * len(ranked)) :]
    yield "weaker half", ranked[: len(ranked) // 2], spaced(top, targets)
    yield "shuffled", ranked[::2], spaced(ranked[1::2], targets // 2)


def replay(items, history, truth, seed):
    scores = np.array([truth[item.id] for item in items])
    for budget in BUDGETS:
        ours, theirs = (
            sw.estimate(
                lambda item: truth[item.id], items, history=history, budget=budget, method=method,
                rng=len(BUDGETS) * seed + BUDGETS.index(budget),
            )
            for method in ("default", "proeval")
        )  # fmt: skip
        deviation = scores.std(ddof=1) * np.sqrt((1 - budget / len(scores)) / budget)
        yield {
            "error": abs(ours.estimate - scores.mean()),
            "proeval": abs(theirs.estimate - scores.mean()),
            "random": deviation * np.sqrt(2 / np.pi),
            "width": ours.high - ours.low,
            "random_width": 2 * 1.96 * deviation,
            "covered": ours.low <= scores.mean() <= ours.high,
            "warned": ours.unlike_history,
        }


def complete_scores(folder):
    """Return the table and the items that every model has, and the models, weakest first."""
    table = pl.read_parquet(folder / "scores.parquet", columns=["model", "task", "item", "score"])
    table = table.drop_nulls("score").filter(pl.len().over("item") == pl.col("model").n_unique())
    items = sw.read_items(table.select("task", "item").unique().sort("task", "item"))
    means = table.group_by("model").agg(pl.col("score").mean().round(9))
    return table, items, means.sort("score", "model")["model"].to_list()


def measure(folder, targets):
    table, items, ranked = complete_scores(folder)
    for kind, models, held in splits(ranked, families(folder), targets):
        past = table.filter(pl.col("model").is_in(models)).sort("model", "task", "item")
        if kind == "shuffled":
            order = np.random.default_rng(0).permutation(len(items))
            scores = past["score"].to_numpy().reshape(len(models), -1)
            past = past.with_columns(score=scores[:, order].ravel())
        history = sw.read_results(past)
        for target in held:
            truth = dict(table.filter(model=target).select("item", "score").iter_rows())
            for run in replay(items, history, truth, ranked.index(target)):
                yield {"history": kind, "set": folder.name} | run


def row(kind, name, runs):
    mean = runs.drop("history", "set").mean().row(0, named=True)
    ratios = (mean["error"] / mean["random"], mean["error"] / mean["proeval"])
    shares = (f"{mean['covered']:.0%}", f"{mean['warned']:.0%}")
    width = mean["width"] / mean["random_width"]
    return [
        kind,
        name,
        len(runs),
        *(f"{x:.2f}" for x in (100 * mean["error"], *ratios, width)),
        *shares,
    ]


def main():
    parser = data_parser(__doc__, SETS)
    parser.add_argument("--targets", type=int, default=16, help="the most for each kind of history")
    args = parser.parse_args()
    warnings.simplefilter("ignore", sw.StopwiseWarning)
    runs = pl.DataFrame(
        [run for name in args.sets for run in measure(args.data / name, args.targets)]
    )
    rows = []
    for (kind,), of_kind in runs.group_by("history", maintain_order=True):
        if kind != "shuffled":
            by_set = of_kind.group_by("set", maintain_order=True)
            rows += [row(kind, name, of_set) for (name,), of_set in by_set]
        rows.append(row(kind, "all", of_kind))
    print_table([*COLUMNS, "Covers", "Warns"], rows)


if __name__ == "__main__":
    main()
