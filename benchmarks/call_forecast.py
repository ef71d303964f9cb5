"""How often the range that --dry-run forecasts holds the calls that a run then makes.

Whole families are held out and replayed, and the forecast sees only the other families. A gate's
threshold lies up to 15 points from the model's score, and compare takes two held-out models.
"""

import warnings
from collections import defaultdict
from statistics import fmean, median

import numpy as np
from common import data_parser, families, print_table

import stopwise as sw
from stopwise.api.backtest.cases import cases_of
from stopwise.data.pool import Pool
from stopwise.methods.planning.calls import forecast_calls

SETS = ("cruxeval", "math_l5", "mmlu_pro", "openllm_v2", "alpaca_eval2")


def calls_made(procedure, truths):
    positions = procedure.pool.positions
    while (draw := procedure.ask()) is not None:
        procedure.tell(draw, truths[draw.role][positions[draw.item.task, draw.item.id]])
    return procedure.result().calls


def trials(case, rng):
    """Yield a verb's name, its class and options, the replayed scores, and their true value."""
    truths = list(case.truths.values())
    for at, truth in enumerate(truths):
        score, alone = truth.mean(), {"model": truth}
        yield "certify", sw.Certify, {"width": rng.choice([0.05, 0.1])}, alone, score
        threshold = np.clip(score + rng.uniform(-0.15, 0.15), 0.01, 0.99)
        yield "gate", sw.Gate, {"threshold": threshold}, alone, score
        if len(truths) > 1:
            old, margin = truths[at - 1], rng.choice([0, 0.02])
            both = alone | {"against": old}
            yield "compare", sw.Compare, {"margin": margin}, both, score - old.mean()


def measure(folder, arguments, rng):
    results = sw.read_results(folder / "scores.parquet")
    pool = Pool(sw.read_items(results), history=results)
    for case in cases_of(pool, "families", families(folder), arguments.models):
        for verb, make, options, truths, true in trials(case, rng):
            made = {}
            for given in arguments.given if verb in arguments.verbs else ():
                expect = round(true, 2) if "expect" in given else None
                own = {"expect": expect} if verb != "certify" else {}
                history = case.history if "history" in given else None
                lag = {"lag": arguments.lag, "lag_widens": True}
                procedure = make(case.items, history=history, rng=rng, **lag, **options, **own)
                found = forecast_calls(procedure, expect, scenarios=False)
                if found.basis != "limit":
                    run = (history is None, own.get("expect"))
                    made[run] = made.get(run) or calls_made(procedure, truths)
                    yield verb, given, found, made[run]


def main():
    parser = data_parser(__doc__, SETS)
    parser.add_argument("--models", type=int, default=8)
    parser.add_argument("--lag", type=int, default=16, help="an endpoint's by default")
    parser.add_argument("--verbs", nargs="+", default=["certify", "gate", "compare"])
    parser.add_argument("--given", nargs="+", default=["history", "history+expect", "expect"])
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    warnings.simplefilter("ignore", sw.StopwiseWarning)
    runs = defaultdict(list)
    for name in arguments.sets:
        for verb, given, found, calls in measure(arguments.data / name, arguments, rng):
            runs[verb, given].append((found.low, calls, found.high))
    print_table(
        ["Verb", "Given", "Runs", "Range held", "Median of high ÷ low", "Within a factor of 4"],
        [[f"`{v}`", given, *summary(np.array(r))] for (v, given), r in sorted(runs.items())],
    )


def summary(runs):
    low, calls, high = runs.T
    held = (low <= calls) & (calls <= high)
    return [
        len(runs),
        f"{fmean(held):.0%}",
        f"{median(high / low):.1f}",
        f"{fmean(high <= 4 * low):.0%}",
    ]


if __name__ == "__main__":
    main()
