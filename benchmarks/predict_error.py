"""Error and coverage of `predict` on recorded results, with whole families as the new models.

Every model keeps about 70% of its tasks. Reference models are fully scored on those and keep 32
responses on each. New models keep a few items of each, each model its own, or with --shared the
same items as the references have responses to.
"""

import warnings

import numpy as np
import polars as pl
from common import data_parser, families, print_table
from scipy.stats import gmean

import stopwise as sw
from stopwise.data.families import deal_folds

SETS = ("zeroeval_responses", "alpaca_eval1_responses", "helm_lite", "mmlu_pro", "alpaca_eval2")
METHODS = ("default", "pkps", "dkps")
KINDS = ("sampled", "missing", "unscored")
CELL = ["model", "task"]
FOLDS = 4
KEPT = 0.7
RESPONSES = 32


def thinned(table, new, answers, shared, rng):
    cells = table.select(CELL).unique().sort(CELL)
    draw = pl.col("draw")
    cells = cells.with_columns(draw=rng.random(len(cells)))
    cells = cells.filter((draw < KEPT) | (draw == draw.min().over("model"))).select(CELL)
    order = pl.col("draw").first().over("item") if shared else draw
    rows = table.with_columns(draw=rng.random(len(table))).with_columns(draw=order)
    rows = rows.join(cells, on=CELL).with_columns(rank=draw.rank("ordinal").over(CELL))
    if "response" in rows.columns:
        rows = rows.with_columns(response=pl.when(pl.col("rank") <= RESPONSES).then("response"))
    return rows.filter(~pl.col("model").is_in(new) | (pl.col("rank") <= answers)).drop(
        "draw", "rank"
    )


def errors(folder, arguments):
    """Yield the kind, method, error, coverage and width of every new model's every cell."""
    table = pl.read_parquet(folder / "scores.parquet")
    items = sw.read_items(folder / "items.parquet")
    truth = {(m, t): s for m, t, s in table.group_by(CELL).agg(pl.mean("score")).iter_rows()}
    has_responses = "response" in table.columns
    methods = [m for m in METHODS if has_responses or m != "dkps"]
    for seed in range(arguments.seeds):
        for fold, new in enumerate(deal_folds(sorted(families(folder).items()), FOLDS)):
            rng = np.random.default_rng([seed, fold])
            rows = thinned(table, new, arguments.answers, arguments.shared, rng)
            is_new = pl.col("model").is_in(new)
            means = rows.filter(~is_new).group_by(CELL).agg(pl.mean("score"))
            task_mean = dict(means.group_by("task").agg(pl.mean("score")).iter_rows())
            inputs = {"missing": rows}
            if has_responses:
                inputs["unscored"] = rows.with_columns(score=pl.when(~is_new).then("score"))
            for kind, given in inputs.items():
                for method in methods:
                    result = sw.predict(given, items, method=method, embedder=arguments.embedder)
                    for cell in (cell for cell in result.cells if cell.model in new):
                        true = truth[cell.model, cell.task]
                        yield {
                            "kind": "sampled" if cell.scored else kind,
                            "method": method,
                            "model": cell.model,
                            "error": abs(cell.estimate - true),
                            "plain": abs(
                                (cell.sample_mean if cell.scored else task_mean[cell.task]) - true
                            ),
                            "covered": float(cell.low <= true <= cell.high),
                            "width": cell.high - cell.low,
                        }


def coverage_by_model(name, cells):
    """Return the default method's coverage over each new model's sampled and missing cells."""
    own = cells.filter(pl.col("kind") != "unscored", method="default")
    covered = own.group_by("model").agg(pl.mean("covered"))["covered"]
    shares = f"{covered.mean():.0%}", f"{covered.min():.0%}"
    return [name, *shares, f"{(covered < 0.8).sum()} of {len(covered)}"]


def rows_of(name, cells):
    """Yield a row for each kind of cell, which ends with the default's error over PKPS's."""
    means = cells.drop("model").group_by("kind", "method").agg(pl.all().mean() * 100)
    for (kind,), part in means.group_by("kind"):
        shown = {
            row["method"]: "{error:.1f} ({covered:.0f}%, {width:.0f})".format(**row)
            for row in part.iter_rows(named=True)
        }
        error = dict(part.select("method", "error").iter_rows())
        figures = f"{part['plain'][0]:.1f}", *(shown.get(method, "") for method in METHODS)
        yield [kind, name, *figures, error["default"] / error["pkps"]]


def main():
    parser = data_parser(__doc__, SETS)
    parser.add_argument("--answers", type=int, default=4, help="a new model's items on a task")
    parser.add_argument("--shared", action="store_true")
    parser.add_argument("--embedder", default="hashed")
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sw.StopwiseWarning)
    rows, by_model = [], []
    for name in arguments.sets:
        cells = pl.DataFrame(errors(arguments.data / name, arguments))
        by_model.append(coverage_by_model(name, cells))
        rows += rows_of(name, cells)
    rows.sort(key=lambda row: KINDS.index(row[0]))
    shown = [[kind.capitalize(), *rest, f"{ratio:.2f}"] for kind, *rest, ratio in rows]
    shown.append(["**Geometric mean**", *[""] * 5, f"{gmean([row[-1] for row in rows]):.2f}"])
    print_table(["Cells", "Set", "Plain", "Default", "`pkps`", "`dkps`", "÷ `pkps`"], shown)
    print_table(["Set", "Mean model", "Worst model", "Models under 80%"], by_model)


if __name__ == "__main__":
    main()
