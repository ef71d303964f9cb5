"""Calls in four rounds, as a multiple of those made one at a time, on the cases of certified.py."""

import warnings
from functools import partial

import numpy as np
from certified import SIZES, Recorded
from common import data_parser, print_table
from scipy.stats import gmean

import stopwise as sw

SETS = ("gsm8k", "helm_lite", "openllm_v2")
ROUNDS = 4


def verbs(data, size, over):
    """Return each verb, ready to run to a width of `size` or to decide at a gap of `size`."""
    new, old = data.pair(size)
    score, threshold = data.scorer(new), data.scores[new].mean() - size
    options = {"history": data.history(new, old), "over": over}
    return {
        "certify": partial(sw.certify, score, data.items, width=size, **options),
        "gate": partial(sw.gate, score, data.items, threshold=threshold, **options),
        "compare": partial(sw.compare, score, data.scorer(old), data.items, **options),
    }


def runs(verb, rounds, seeds):
    """Return each run's calls, and whether it reached its width or a verdict."""
    results = (verb(rounds=rounds, rng=seed) for seed in seeds)
    return [(result.calls, result.stop_reason in ("width", "decided")) for result in results]


def row(name, cases, seeds):
    found = [
        [runs(case[name], rounds, range(at * seeds, (at + 1) * seeds)) for rounds in (None, ROUNDS)]
        for at, case in enumerate(cases)
    ]
    calls, answered = np.moveaxis(np.array(found), -1, 0)  # Each is cases by ways by seeds.
    means = calls.mean(axis=2)
    ratios = means[:, 1] / means[:, 0]
    return [
        f"`{name}`",
        *(f"{count:,.0f}" for count in gmean(means)),
        f"{gmean(ratios):.2f}",
        f"{ratios.min():.2f} to {ratios.max():.2f}",
        *(f"{share:.0%}" for share in answered.mean(axis=(0, 2))),
    ]


def main():
    parser = data_parser(__doc__, SETS)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--over", choices=["run", "population"], help="in place of the default")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sw.StopwiseWarning)
    sets = [Recorded(arguments.data / name) for name in arguments.sets]
    cases = [verbs(data, size, arguments.over) for data in sets for size in SIZES]
    columns = ["Verb", "One at a time", "Four rounds", "Ratio", "Range over cases"]
    rows = [row(name, cases, arguments.seeds) for name in cases[0]]
    print_table([*columns, "Answered, one at a time", "Answered, in rounds"], rows)


if __name__ == "__main__":
    main()
