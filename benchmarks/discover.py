"""Failures and topics that `discover` finds in 100 calls, with and without diversity."""

from common import data_parser, families, print_table

import stopwise as sw

SETS = ("gsm8k", "cruxeval", "math_l5", "mmlu_pro", "xstest", "helm_lite")


def rows(folder, models):
    result = sw.backtest(
        folder / "scores.parquet",
        folder / "items.parquet",
        verb="discover",
        hold_out="families",
        families=families(folder),
        most_models=models,
        rng=0,
    )
    plain, diverse = result.rows
    return [
        folder.name,
        plain.runs,
        plain.topics,
        *(plain.random_failures, plain.failures, diverse.failures),
        *(plain.random_topics_covered, plain.topics_covered, diverse.topics_covered),
        *(plain.topic_entropy, diverse.topic_entropy),
    ]


if __name__ == "__main__":
    parser = data_parser(__doc__, SETS)
    parser.add_argument("--models", type=int, default=10)
    args = parser.parse_args()
    print_table(
        [
            *("Set", "Runs", "Topics"),
            *("Failures: random", "plain", "diverse"),
            *("Topics covered: random", "plain", "diverse"),
            *("Entropy: plain", "diverse"),
        ],
        [rows(args.data / name, args.models) for name in args.sets],
    )
