"""Simulated benchmarks, and the binomial judge of error rates."""

import numpy as np
import polars as pl
from scipy.special import expit
from scipy.stats import binom

import stopwise as sw


def assert_rate_within(errors, runs, rate=0.05):
    """Fail on more errors than a procedure with this error rate makes in 999 of 1,000 checks."""
    assert errors <= binom.ppf(0.999, runs, rate), f"{errors} errors in {runs} runs"


def make_items(size, tasks=1):
    return sw.Items(
        sw.Item(f"q{at}", task=f"task{at % tasks}" if tasks > 1 else "") for at in range(size)
    )


def as_results(scores, items, models=None):
    """Turn a models-by-items matrix into a results table. NaN is unscored."""
    scores = np.atleast_2d(scores)
    models = models or [f"past{at}" for at in range(len(scores))]
    return sw.read_results(
        pl.DataFrame(
            {
                "model": np.repeat(models, len(items)),
                "task": [item.task for item in items] * len(scores),
                "item": [item.id for item in items] * len(scores),
                "score": scores.ravel().astype(float),
            }
        )
    )


def lookup(scores, items):
    """A scorer that answers from an array."""
    by_key = {(item.task, item.id): float(s) for item, s in zip(items, scores, strict=True)}
    return lambda item: by_key[item.task, item.id]


class World:
    """Items of varying difficulty, with the right-or-wrong scores of past models."""

    def __init__(self, size=400, models=12, tasks=1, seed=0):
        self.rng = np.random.default_rng(seed)
        self.items = make_items(size, tasks)
        self.difficulty = self.rng.normal(0, 2, size)
        self.past = np.array([self.scores(a) for a in self.rng.normal(0, 1, models)])
        self.history = as_results(self.past, self.items)

    def chances(self, ability):
        return expit(ability - self.difficulty)

    def scores(self, ability):
        return (self.rng.random(len(self.items)) < self.chances(ability)).astype(float)

    def history_of_kind(self, kind):
        """The true history, none, or one that misleads."""
        if kind in ("true", "none"):
            return self.history if kind == "true" else None
        hostile = {"shuffled": self.rng.permutation(self.past, axis=1), "flipped": 1 - self.past}
        return as_results(hostile[kind], self.items)
