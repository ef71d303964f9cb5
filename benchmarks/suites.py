"""Calls for a release decision on a suite, beside a loop of one `compare` for each task.

The old model is a set's median one, recorded. The good release is the weakest model that loses
under a point on every task. The broken one is that model with answers of one task spoiled at
random, until the task is about 15 points under the old model.
"""

import warnings

import numpy as np
from certified import Recorded
from common import data_parser, print_table

import stopwise as sw

SETS = ("helm_lite", "mmlu_pro", "openllm_v2")
MARGIN, TASK_MARGIN = 0.02, 0.05


class Releases:
    def __init__(self, data):
        self.data, self.old = data, data.at(0.5)
        self.tasks = np.unique([item.task for item in data.items], return_inverse=True)[1]
        floors = self.by_task(self.old) - 0.01
        stronger = data.ranked[data.ranked.index(self.old) + 1 :]
        self.new = next(name for name in stronger if (self.by_task(name) > floors).all())
        self.recorded = sw.read_results(data.table.filter(model=self.old))

    def by_task(self, name):
        return np.bincount(self.tasks, self.data.scores[name]) / np.bincount(self.tasks)

    def good(self, seed):
        return self.data.scores[self.new]

    def broken(self, seed):
        rng, old = np.random.default_rng(seed), self.by_task(self.old)
        task = rng.choice(np.flatnonzero(old > 0.25))
        spoiled = rng.random(len(self.tasks)) > (old[task] - 0.15) / self.by_task(self.new)[task]
        return np.where(spoiled & (self.tasks == task), 0.0, self.good(seed))

    def compare(self, scores, items, **options):
        new = dict(zip(self.data.items, scores, strict=True)).get
        return sw.compare(new, sw.Replay(self.recorded, items), items, **options)

    def in_a_loop(self, scores, **options):
        """Test the mean, then each task at Bonferroni's level, until one fails."""
        items = self.data.items
        runs = [self.compare(scores, items, margin=MARGIN, **options)]
        options |= {"margin": TASK_MARGIN, "confidence": 1 - 0.05 / len(items.tasks)}
        for task in items.tasks:
            if runs[-1].verdict != "worse":
                own = [item for item in items if item.task == task]
                runs.append(self.compare(scores, own, **options))
        return sum(run.calls for run in runs)


def row(releases, release, is_good, seeds, over):
    """Return the mean calls and the verdicts of the suite, and the loop's calls."""
    items, margins = releases.data.items, {"margin": MARGIN, "task_margin": TASK_MARGIN}
    cells, wrong = [], 0
    for budget in (None, len(items)):
        runs = [
            releases.compare(release(seed), items, over=over, budget=budget, rng=seed, **margins)
            for seed in seeds
        ]
        decided = [run for run in runs if run.verdict != "undecided"]
        cells.append(f"{np.mean([run.calls for run in runs]):,.0f} ({len(decided)})")
        wrong += sum(bool(run) != is_good for run in decided)
    loop = np.mean([releases.in_a_loop(release(seed), over=over, rng=seed) for seed in seeds])
    return [release.__name__, *cells, f"{loop:,.0f}", f"{len(items):,}", wrong]


def main():
    parser = data_parser(__doc__, SETS)
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--over", choices=["run"], help="in place of the default mean")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sw.StopwiseWarning)
    rows, seeds = [], range(arguments.seeds)
    for name in arguments.sets:
        releases = Releases(Recorded(arguments.data / name))
        for release, is_good in ((releases.good, True), (releases.broken, False)):
            rows.append([name, *row(releases, release, is_good, seeds, arguments.over)])
    print_table(["Set", "Release", "Suite", "With a budget", "Loop", "Full run", "Wrong"], rows)


if __name__ == "__main__":
    main()
