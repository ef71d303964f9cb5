"""Failures and topics that `discover` finds in 100 calls, with and without diversity."""

import numpy as np
from common import data_parser, families, print_table
from scipy.stats import gmean

import stopwise as sw
from stopwise.api.backtest.cases import cases_of
from stopwise.data.pool import Pool

SETS = ("gsm8k", "cruxeval", "math_l5", "mmlu_pro", "xstest", "helm_lite")
BUDGET = 100


def hardest_first(results, items, family, models):
    """Return the mean failures among the items with the lowest past means, on backtest's cases."""
    found = []
    for case in cases_of(Pool(items, history=results), "families", family, models):
        past = Pool(case.items, history=case.history).history.scores
        asked = np.argsort(np.nanmean(past, axis=0), kind="stable")[:BUDGET]
        found += [np.sum(truth[asked] < 0.5) for truth in case.truths.values()]
    return float(np.mean(found))


def rows(folder, models):
    results = sw.read_results(folder / "scores.parquet")
    items, family = sw.read_items(folder / "items.parquet"), families(folder)
    options = {"verb": "discover", "hold_out": "families", "budgets": [BUDGET], "rng": 0}
    options |= {"families": family, "most_models": models}
    plain, diverse = sw.backtest(results, items, **options).rows
    published = sw.backtest(results, items, method="proeval", **options).rows[0]
    hardest = hardest_first(results, items, family, models)
    failures = plain.random_failures, published.failures, hardest, plain.failures, diverse.failures
    topics = [f"{row.topics_covered:.1f} ({row.topic_entropy:.2f})" for row in (plain, diverse)]
    return failures, [plain.topics, f"{plain.random_topics_covered:.1f}", *topics]


if __name__ == "__main__":
    parser = data_parser(__doc__, SETS)
    parser.add_argument("--models", type=int, default=10)
    args = parser.parse_args()
    found = {name: rows(args.data / name, args.models) for name in args.sets}
    counts = {name: failures for name, (failures, _) in found.items()}
    counts["**Geometric mean**"] = gmean(list(counts.values()))
    print_table(
        ["Set", "Random", "`proeval`", "Hardest first", "`discover`", "`--diverse`"],
        [[name, *(f"{count:.1f}" for count in row)] for name, row in counts.items()],
    )
    print_table(
        ["Set", "Topics", "Random", "`discover`", "`--diverse`"],
        [[name, *topics] for name, (_, topics) in found.items()],
    )
