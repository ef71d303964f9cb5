"""A small simulated result of every verb, whose every name and text holds `mark`."""

import random
import warnings

import numpy as np

import stopwise as sw

HOSTILE = (
    '</text></svg></td></title><script>alert(1)</script><img src=x.png> $\\frac{$ "漢字" \x1b[2J'
)

_TOPICS = ("algebra", "geometry", "counting", "primes")


def results_of_every_verb(mark=""):
    rng = np.random.default_rng(0)
    items = [
        sw.Item(
            f"{n}{mark}",
            task=f"{_TOPICS[n % 4]}{mark}",
            text=f"Question {n} on {_TOPICS[n % 4]}{mark}",
            answer=f"{n}{mark}",
        )
        for n in range(240)
    ]
    hardness = {item: rng.normal(n % 4 - 2, 1.5) for n, item in enumerate(items)}

    def model(skill):
        def score(item):
            right = skill + rng.logistic(0, 0.4) > hardness[item]
            return sw.Outcome(float(right), response=f"I think\n  so{mark}", tokens=90, cost=0.002)

        return score

    rows = [
        {"model": f"model-{m}{mark}", "task": i.task, "item": i.id, "score": past(i).score}
        for m, past in enumerate(map(model, np.linspace(-1.5, 1.5, 8)))
        for i in items
    ]
    common = {"history": sw.read_results(_columns(rows)), "rng": 0}
    sparse = [r for n, r in enumerate(rows) if (n // 240 + n % 4) % 3 or (n % 8 == 0 and n < 900)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sw.StopwiseWarning)
        return {
            "estimate": sw.estimate(model(0.5), items, budget=40, **common),
            "certify": sw.certify(model(0.5), items, width=0.15, **common),
            "gate": sw.gate(model(0), items, threshold=0.75, **common),
            "compare": sw.compare(model(-0.6), model(0.4), items, margin=0.02, **common),
            "discover": sw.discover(model(1), items, budget=50, **common),
            "predict": sw.predict(sw.read_results(_columns(sparse)), items),
            "generate": _generate(items, mark),
            "backtest": sw.backtest(common["history"], budgets=(10, 40), most_models=3, rng=0),
            "hunt": _hunt(mark),
            **_on_phrasings(mark),
        }


def _generate(items, mark):
    rng = random.Random(0)

    def writer(_):
        words = " ".join(f"{rng.getrandbits(40):x}" for _ in range(30))
        return f"Question: {words}{mark}\nAnswer: 1"

    def score(_):
        return sw.Outcome(float(rng.random() < 0.5), response=f"2{mark}")

    return sw.generate(score, items[:40], writer=writer, checker=lambda _: True, budget=40, rng=0)


def _hunt(mark):
    def score(config):
        chance = config[f"digits{mark}"] / (7 if config["op"].startswith("*") else 16)
        return float(random.Random(config.seed).random() > chance)

    space = {
        "op": [f"{op}{mark}" for op in "+-*"],
        f"digits{mark}": range(1, 10),
        "noise": (0, 1.0),
    }
    return sw.hunt(score, space, min_error=0.7, budget=500, batch=20, rng=0)


def _on_phrasings(mark):
    rng = np.random.default_rng(1)
    lifts = {"original": 0.2, f"terse{mark}": -0.15, f"polite{mark}": 0.05, f"quiz{mark}": 0}
    items = [
        sw.Item(f"{n}{mark}", task=f"sums{mark}", text=f"{n} {name}", variant=name)
        for n in range(60)
        for name in lifts
    ]

    def score(item, skill=0.6):
        return float(rng.random() < skill + lifts[item.variant])

    rows = [
        {"model": f"model-{m}{mark}", "task": i.task, "item": i.id, "variant": i.variant}
        | {"score": score(i, 0.3 + 0.15 * m)}
        for m in range(4)
        for i in items
    ]
    return {
        "ability": sw.ability(score, items, budget=120, rng=0),
        "sensitivity": sw.sensitivity(sw.read_results(_columns(rows))),
    }


def _columns(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}
