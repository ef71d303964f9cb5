"""What `select` saves on recorded results that are replayed as if each score were a paid call."""

import csv
from itertools import product

import numpy as np
import polars as pl
from common import data_parser, print_table
from scipy.stats import gmean

import stopwise as sw

SETS = ("gsm8k", "cruxeval", "helm_lite", "openllm_v2", "mmlu_pro", "variants_prompts")
QUANTISATIONS, UNQUANTISED = "variants_quant_triviaqa", "llama3.1-8b@full"
MEANS, ROUNDS = (None, "run"), (4, 2)
FIELD, WITHIN, CALLS_EACH = 12, 0.02, 40


def load(folder):
    """Return the items that every model scored, and each model's scores on them, weakest first."""
    table = pl.read_parquet(folder / "scores.parquet").select("model", "task", "item", "score")
    wide = table.pivot("model", index=["task", "item"], values="score").drop_nulls()
    items = sw.Items(sw.Item(item, task=task) for task, item in wide["task", "item"].iter_rows())
    scores = {name: wide[name].to_numpy() for name in wide.columns[2:]}
    return table, items, dict(sorted(scores.items(), key=lambda pair: pair[1].mean()))


def replay(items, scores, over=None, **options):
    positions = {item: at for at, item in enumerate(items)}
    race = sw.Select(items, scores, over=over, **options)
    while (draw := race.ask()) is not None:
        race.tell(draw, float(scores[draw.role][positions[draw.item]]))
    return race.result()


def successive_rejects(table, budget, rng):
    """Audibert, Bubeck and Munos (2010), with the same random items for every survivor."""
    alive, table = list(range(len(table))), rng.permutation(table, axis=1)
    phases = 0.5 + np.sum(1 / np.arange(2, len(table) + 1))
    while len(alive) > 1:
        totals = table[alive, : int(budget / phases / len(alive))].sum(axis=1)
        alive.pop(np.lexsort([rng.random(len(alive)), totals])[0])
    return alive[0]


def fields_of(folder, count):
    """Draw fields from the better half, with the weaker half as history; or race all prompts."""
    table, items, scores = load(folder)
    names, history = list(scores), None
    if folder.name != "variants_prompts":
        weaker, names = names[: len(names) // 2], names[len(names) // 2 :]
        history = sw.read_results(table.filter(pl.col("model").is_in(weaker)))
    for seed in range(count):
        rng = np.random.default_rng(seed)
        drawn = rng.permutation(names)[: FIELD if history else None].tolist()
        field = {name: scores[name] for name in drawn}
        yield items, field, {"history": history, "within": WITHIN, "rng": seed}, rng


def races(folder, fields):
    certified, guessed = {over: [] for over in MEANS}, []
    for at, (items, field, options, rng) in enumerate(fields_of(folder, 4 * fields)):
        means, drawn = np.array([row.mean() for row in field.values()]), list(field)
        losses = dict(zip(field, means.max() - means, strict=True))
        for over in MEANS if at < fields else ():
            result = replay(items, field, over, **options)
            is_wrong = bool(result) and losses[result.chosen[0]] > WITHIN + 1e-9
            certified[over].append((result.calls, bool(result), is_wrong))
        budget, rows = CALLS_EACH * len(field), np.array(list(field.values()))
        guess = replay(items, field, budget=budget, **options).chosen[0]
        picks = [drawn[successive_rejects(rows, budget, rng)] for _ in range(10)]
        guessed.append((losses[guess], np.mean([losses[pick] for pick in picks])))
    return len(field) * len(items), np.array(list(certified.values())), np.mean(guessed, axis=0)


def print_races(found):
    rows, shares = [], []
    for name, (full_run, certified, losses) in found.items():
        calls, (proved, proved_of_run) = certified[..., 0].mean(axis=1), certified[..., 1].sum(1)
        shares.append(calls / full_run)
        rows.append(
            [
                name,
                f"{full_run:,}",
                f"{calls[0]:,.0f}",
                f"{shares[-1][0]:.1%}",
                f"{proved} of {certified.shape[1]}",
                f"{shares[-1][1]:.1%}",
                f"{proved_of_run} of {certified.shape[1]}",
                *(f"{100 * loss:.2f}" for loss in losses),
            ]
        )
    default, of_run = (f"{share:.1%}" for share in gmean(shares))
    rows.append(["**Geometric mean**", "", "", default, "", of_run, "", "", ""])
    columns = ["Set", "Full run", "Calls", "÷ full run", "Proved", "`--over run`", "Proved"]
    print_table([*columns, "Loss of the guess", "Loss of successive rejects"], rows)
    wrong = sum(certified[..., 2].sum() for _, certified, _ in found.values())
    print(f"Wrong among the proved choices: {wrong}\n")


def in_rounds(folder, fields):
    """Return the mean calls one at a time, and their multiple in so many rounds."""
    results = [
        [replay(items, field, rounds=rounds, **options) for rounds in (None, *ROUNDS)]
        for items, field, options, _ in fields_of(folder, fields)
    ]
    one_by_one, *calls = np.mean([[result.calls for result in row] for row in results], axis=0)
    proved = np.sum([[bool(result) for result in row] for row in results], axis=0)[1:]
    cells = (f"{own / one_by_one:.1f} ({n})" for own, n in zip(calls, proved, strict=True))
    return [folder.name, f"{one_by_one:,.0f}", *cells]


def cheapest(folder, seeds):
    """Yield the races for the fewest bits within a point of the unquantised model."""
    _, items, scores = load(folder)
    with (folder / "models.csv").open(encoding="utf-8") as file:
        bits = {row["model"]: float(row["bits"]) for row in csv.DictReader(file)}
    options = {"cheapest": True, "costs": bits, "reference": UNQUANTISED, "within": 0.01}
    for over, seed in product(MEANS, range(seeds)):
        result = replay(items, scores, over, rng=seed, **options)
        chosen = result.chosen[0]
        loss = f"{100 * (scores[UNQUANTISED].mean() - scores[chosen].mean()):.2f}"
        share = f"{result.calls / result.full_run:.1%}"
        yield (
            result.over,
            seed,
            result.verdict,
            f"{bits[chosen]:g}",
            loss,
            f"{result.calls:,}",
            share,
        )


if __name__ == "__main__":
    parser = data_parser(__doc__, (*SETS, QUANTISATIONS))
    parser.add_argument("--fields", type=int, default=4)
    args = parser.parse_args()
    if names := [name for name in args.sets if name != QUANTISATIONS]:
        print_races({name: races(args.data / name, args.fields) for name in names})
        rows = [in_rounds(args.data / name, args.fields) for name in names]
        print_table(["Set", "One at a time", *(f"In {count} rounds" for count in ROUNDS)], rows)
    if QUANTISATIONS in args.sets:
        columns = ["Over", "Seed", "Verdict", "Bits", "True loss", "Calls", "÷ full run"]
        print_table(columns, list(cheapest(args.data / QUANTISATIONS, 1)))
