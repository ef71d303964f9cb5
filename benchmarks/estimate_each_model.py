"""Coverage of `estimate` for single models, real and damaged, and its error for a known parent.

Every real model is screened with its family left out of the history. The two worst are then run on
fresh seeds, so that their coverage is not just the screen's bad luck.
"""

import warnings

import numpy as np
import polars as pl
from common import data_parser, families, print_table
from estimate_accuracy import complete_scores, spaced

import stopwise as sw

SETS = ("gsm8k", "alpaca_eval1_responses")
CALLS, SCREENED, SCREEN, RUNS = 50, 40, 2, 40
DAMAGES = {
    "15% of answers garbled": lambda scores, luck: scores * (luck > 0.15),
    "30% of items memorised": lambda scores, luck: np.maximum(scores, luck < 0.3),
    "Guesses one in four": lambda _, luck: 1.0 * (luck < 0.25),
}
RELATED = ("variants_quant_triviaqa", "ckpt_olmo_digits", "ckpt_olmo_lambada", "variants_prompts")


class Recorded:
    """One set's items, and each model's scores in their order, weakest model first."""

    def __init__(self, folder):
        self.table, self.items, ranked = complete_scores(folder)
        self.family = families(folder)
        ordered = self.table.sort("task", "item")
        self.scores = {model: ordered.filter(model=model)["score"].to_numpy() for model in ranked}

    def history(self, models):
        return sw.read_results(self.table.filter(pl.col("model").is_in(models)))

    def strangers(self, model):
        return [other for other in self.scores if self.family[other] != self.family[model]]

    def replay(self, scores, history, seed):
        """Return whether the interval covers, the absolute error and the width."""
        truth = dict(zip(((item.task, item.id) for item in self.items), scores, strict=True))
        result = sw.estimate(
            lambda item: float(truth[item.task, item.id]),
            self.items, history=history, budget=CALLS, rng=seed,
        )  # fmt: skip
        mean = scores.mean()
        return (
            result.low <= mean <= result.high,
            abs(result.estimate - mean),
            result.high - result.low,
        )

    def runs(self, model, past, seeds):
        history = self.history(past)
        return np.mean([self.replay(self.scores[model], history, seed) for seed in seeds], axis=0)


def coverages(data):
    """Yield the coverage of the mean model, of the worst, and of a good one under each damage."""
    models = spaced(list(data.scores), SCREENED)
    screen = {
        model: data.runs(model, data.strangers(model), range(SCREEN * at, SCREEN * (at + 1)))
        for at, model in enumerate(models)
    }
    yield np.mean([covers for covers, _, _ in screen.values()])
    worst = sorted(models, key=lambda m: (screen[m][0], -screen[m][1] / screen[m][2]))[:2]
    yield min(data.runs(m, data.strangers(m), range(1000, 1000 + RUNS))[0] for m in worst)
    good = models[3 * len(models) // 4]
    history = data.history(data.strangers(good))
    lucks = np.random.default_rng(1000).random((RUNS, len(data.items)))
    for damage in DAMAGES.values():
        damaged = (damage(data.scores[good], luck) for luck in lucks)
        yield np.mean([data.replay(row, history, seed)[0] for seed, row in enumerate(damaged)])


def with_parents(data):
    """Compare with a paired difference from the past model that, in hindsight, suits it best."""
    rows = []
    for at, model in enumerate(spaced(list(data.scores), 12)):
        past, scores = [other for other in data.scores if other != model], data.scores[model]
        least = min((scores - data.scores[other]).std(ddof=1) for other in past)
        deviation = least * np.sqrt(1 / CALLS - 1 / len(scores))
        rows.append([*data.runs(model, past, range(4 * at, 4 * at + 4)), deviation])
    covers, error, width, deviation = np.mean(rows, axis=0)
    ratios = error / (deviation * np.sqrt(2 / np.pi)), width / (2 * 1.96 * deviation)
    return [f"{100 * error:.2f}", *(f"{ratio:.2f}" for ratio in ratios), f"{covers:.0%}"]


def main():
    parser = data_parser(__doc__, SETS)
    parser.add_argument("--related", nargs="*", default=RELATED, help="sets of related models")
    args = parser.parse_args()
    warnings.simplefilter("ignore", sw.StopwiseWarning)
    rows = [
        [name, *(f"{share:.0%}" for share in coverages(Recorded(args.data / name)))]
        for name in args.sets
    ]
    print_table(["Set", "Mean model", "Worst model", *DAMAGES], rows)
    rows = [[name, *with_parents(Recorded(args.data / name))] for name in args.related]
    print_table(["Set", "Error", "÷ paired", "Width ÷ paired", "Covers"], rows)


if __name__ == "__main__":
    main()
