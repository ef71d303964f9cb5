"""What `select`'s forecasts save and lose, against the same race with the budget of a full run."""

import itertools

import numpy as np
from common import data_parser, print_table
from selection import load, replay

import stopwise as sw

SETS = ("gsm8k", "cruxeval", "helm_lite")
SIZES = (50, 200, 500)


def races(folder, size, goals):
    """Race models of the better half on a sample of the items, with the forecasts and without."""
    _, items, scores = load(folder)
    rng, names = np.random.default_rng([size, len(items)]), list(scores)[len(scores) // 2 :]
    settings = itertools.product(goals, (0.02, 0.05), ("reruns", "population"))
    for seed, (goal, within, over) in enumerate(settings):
        pool = rng.choice(len(items), size, replace=False)
        drawn = sorted(rng.choice(names, rng.integers(3, 8), replace=False), key=names.index)
        field = {str(name): scores[name][pool] for name in drawn}
        # The costs are simulated: they rise with the score.
        by_cost = {"cheapest": True, "costs": {name: at for at, name in enumerate(field)}}
        options = {
            "best": {},
            "top": {"top": 2},
            "rounds": {"rounds": 4},
            "cheapest": by_cost,
            "reference": by_cost | {"reference": list(field)[-2]},
        }[goal] | {"within": within, "over": over, "rng": seed}
        sample, full_run = sw.Items(items[int(at)] for at in pool), size * len(field)
        short, full = (replay(sample, field, budget=b, **options) for b in (None, full_run))
        is_found = bool(full) and full.reference not in full.chosen
        is_kept = is_found and bool(short) and (not full.reference or short.chosen == full.chosen)
        yield short.calls / full_run, full.calls / full_run, is_found, is_kept


if __name__ == "__main__":
    args = data_parser(__doc__, SETS).parse_args()
    rows = []
    for label, goals in (
        ("Without a reference", ("best", "best", "top", "rounds", "cheapest")),
        ("With one", ("reference",) * 3),
    ):
        for size in SIZES:
            runs = np.array([r for name in args.sets for r in races(args.data / name, size, goals)])
            (short, full), (found, kept) = runs[:, :2].mean(axis=0), runs[:, 2:].sum(axis=0)
            shares = f"{short:.2f}", f"{full:.2f}"
            rows.append((label, size, len(runs), *shares, f"{kept:.0f} of {found:.0f}"))
    print_table(["Races", "Items", "Runs", "÷ full run", "With a budget", "Selections kept"], rows)
