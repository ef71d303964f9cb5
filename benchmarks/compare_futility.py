"""What `compare`'s stop for futility saves and loses, against the same run with a full budget.

Each run takes a random sample of a set's items, and two real models that are up to 10 points apart
on the whole set. The old one is recorded, so a full run is one call an item.
"""

import warnings
from itertools import permutations

import numpy as np
import polars as pl
from certified import Recorded
from common import data_parser, print_table

import stopwise as sw

SETS = ("gsm8k", "cruxeval", "math_l5", "mmlu_pro", "helm_lite")
SIZES = (50, 200, 500)
MARGINS = (0.02, 0.05, 0.1)
FARTHEST = 0.1


def runs(data, size, pairs):
    """Yield the shares of the items asked with and without the stop, and how the runs ended."""
    rng = np.random.default_rng([size, len(data.items)])
    means = {name: data.scores[name].mean() for name in data.ranked}
    near = [(a, b) for a, b in permutations(means, 2) if abs(means[a] - means[b]) <= FARTHEST]
    for margin in MARGINS:
        for new, old in rng.choice(near, pairs, replace=False).tolist():
            sample = rng.choice(len(data.items), size, replace=False)
            items = sw.Items(data.items[int(at)] for at in sample)
            recorded = sw.Replay(data.table.filter(pl.col("model") == old), items)
            options = {"margin": margin, "rng": int(rng.integers(2**32))}
            short, full = (
                sw.compare(data.scorer(new), recorded, items, budget=budget, **options)
                for budget in (None, size)
            )
            is_found = full.verdict != "undecided"
            is_kept = is_found and short.verdict == full.verdict
            is_within_margin = means[new] - means[old] >= -margin
            is_false = short.verdict != "undecided" and bool(short) != is_within_margin
            yield short.calls / size, full.calls / size, is_found, is_kept, is_false


def main():
    parser = data_parser(__doc__, SETS)
    parser.add_argument("--pairs", type=int, default=10, help="for each set, size and margin")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sw.StopwiseWarning)
    sets, rows = [Recorded(arguments.data / name) for name in arguments.sets], []
    for size in SIZES:
        table = np.array([run for data in sets for run in runs(data, size, arguments.pairs)])
        shares = (f"{share:.2f}" for share in table[:, :2].mean(axis=0))
        found, kept, false = table[:, 2:].sum(axis=0).astype(int)
        rows.append([size, len(table), *shares, f"{kept} of {found}", false])
    print_table(["Items", "Runs", "÷ full run", "With a budget", "Verdicts kept", "False"], rows)


if __name__ == "__main__":
    main()
