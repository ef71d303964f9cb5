"""What question text is worth when a whole benchmark has no history, measured by `backtest`."""

import numpy as np
import polars as pl
from common import data_parser, families, print_table

import stopwise as sw
from stopwise.embeddings import Hashed

SETS = ("gsm8k", "cruxeval", "math_l5", "xstest", "mmlu_pro")
BY_TASK = "mmlu_pro"
# A sentence model needs a second for a few dozen of these long questions.
MOST_PER_TASK = 300


class RememberingHashed(Hashed):
    """The default embedder, sparing itself the texts that every hold-out shares."""

    def __init__(self):
        super().__init__()
        self._known = {}

    def embed(self, texts):
        new = [text for text in dict.fromkeys(texts) if text not in self._known]
        self._known |= zip(new, super().embed(new), strict=True)
        return np.array([self._known[text] for text in texts])


def load(folder):
    """Return a set's items, and its results with their text."""
    items = pl.read_parquet(folder / "items.parquet").sort("item")
    if folder.name == BY_TASK:
        kept = items.sample(fraction=1, shuffle=True, seed=0).group_by("task").head(MOST_PER_TASK)
        items = items.filter(pl.col("item").is_in(kept["item"].to_list()))
    scores = pl.read_parquet(folder / "scores.parquet").select("model", "task", "item", "score")
    return items, scores.join(items.select("item", "text"), on="item", maintain_order="left")


def held_out(args, loaded, **options):
    """Yield a name and a row of the backtest for each benchmark, or each subject of one."""
    history = sw.read_results(pl.concat(results for _, results in loaded.values()))
    embedder = RememberingHashed() if args.embedder == "hashed" else args.embedder
    for name in args.sets:
        result = sw.backtest(
            history,
            loaded[name][0],
            verb=args.verb,
            hold_out="tasks" if name == BY_TASK else "benchmark",
            families=families(args.data / name),
            most_models=args.models,
            repeats=max(1, args.runs // min(args.models, loaded[name][1]["model"].n_unique())),
            embedder=embedder,
            method=args.method,
            rng=0,
            **options,
        )
        yield from ((row.task or name, row) for row in result.rows)


def main():
    parser = data_parser(__doc__, [name for name in SETS if name != BY_TASK])
    parser.add_argument("--verb", choices=["estimate", "certify", "discover"], default="estimate")
    parser.add_argument("--embedder", default="hashed")
    parser.add_argument("--method", default="default")
    parser.add_argument("--models", type=int, default=10)
    parser.add_argument("--runs", type=int, default=40, help="for each benchmark")
    args = parser.parse_args()
    loaded = {name: load(args.data / name) for name in SETS}
    sizes = {"widths": [0.1]} if args.verb == "certify" else {"budgets": [50]}
    rows = list(held_out(args, loaded, **sizes))
    if args.verb == "discover":
        columns = ["Failures", "Random"]
        cells = [(n, r.runs, r.failures, r.random_failures) for n, r in rows if not r.diverse]
    elif args.verb == "certify":
        columns = ["Calls", "One-look random", "Coverage"]
        cells = [(n, r.runs, r.calls, r.random_calls, r.coverage) for n, r in rows]
    else:
        columns = ["Error", "÷ random", "Covers"]
        cells = [
            (n, r.runs, 100 * r.error, f"{r.error / r.random_error:.2f}", f"{r.coverage:.0%}")
            for n, r in rows
        ]
    print_table(["Held out", "Runs", *columns], cells)


if __name__ == "__main__":
    main()
