"""Simulated leaderboards whose every true score is known."""

import numpy as np
import polars as pl
from scipy.special import expit

import stopwise as sw

WORDS = np.array([f"w{at}" for at in range(200)])


class Leaderboard:
    """Models of one general ability and some specific strengths, on items of varying difficulty.

    `truth` is models by tasks. Stronger models use the first half of `WORDS` more often.
    """

    def __init__(self, models=16, tasks=3, items=60, *, seed=0, item_spread=1.5, graded=False):
        self.rng = rng = np.random.default_rng(seed)
        self.models = [f"m{at:03}" for at in range(models)]
        self.tasks = [f"t{at:02}" for at in range(tasks)]
        self.ability = rng.normal(0, 1, models)
        skill = self.ability[:, None] + rng.normal(0, 0.3, (models, tasks))
        self.ease = rng.normal(0, 0.7, (tasks, 1)) + rng.normal(0, item_spread, (tasks, items))
        logits = skill[:, :, None] + self.ease
        if graded:
            self.scores = expit(logits + rng.normal(0, 0.5, logits.shape))
        else:
            self.scores = (rng.random(logits.shape) < expit(logits)).astype(float)
        self.items = sw.Items(
            sw.Item(f"q{at}", task=task, text=f"{task} " + " ".join(rng.choice(WORDS, 6)))
            for task in self.tasks
            for at in range(items)
        )

    @property
    def truth(self):
        return self.scores.mean(axis=2)

    def asked(self, counts):
        """Choose, for each cell, this many items at random."""
        ranks = self.rng.random(self.scores.shape).argsort(axis=2)
        return ranks < np.broadcast_to(counts, self.truth.shape)[..., None]

    def table(self, asked, *, unscored=(), style=None):
        """The rows asked. With `style`, responses show ability that strongly."""
        model, task, item = np.nonzero(asked)
        scores = np.where(np.isin(model, unscored), np.nan, self.scores[asked])
        columns = {
            "model": pl.Series(self.models).gather(model),
            "task": pl.Series(self.tasks).gather(task),
            "item": "q" + pl.Series(item).cast(pl.String),
            "score": pl.Series(scores).fill_nan(None),
        }
        if style is not None:
            columns["response"] = self._responses(expit(style * self.ability[model]))
        return pl.DataFrame(columns)

    def as_arrays(self, result):
        """A result's estimates, lower ends and upper ends, each models by tasks."""
        cells = {(cell.model, cell.task): cell for cell in result.cells}
        rows = [[cells[model, task] for task in self.tasks] for model in self.models]
        names = ("estimate", "low", "high")
        return [np.array([[getattr(cell, name) for cell in row] for row in rows]) for name in names]

    def _responses(self, eloquence, words=20):
        plain = self.rng.random((len(eloquence), words)) > eloquence[:, None]
        half = len(WORDS) // 2
        chosen = self.rng.integers(half, size=plain.shape) + half * plain
        return [" ".join(WORDS[row]) for row in chosen]
