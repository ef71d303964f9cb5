"""A simulated model whose chances depend on the wording."""

import numpy as np
import polars as pl
from scipy.special import expit

import stopwise as sw


class Phrased:
    """Items under shared templates ``t0``, ``t1``, ..., and an easier original wording."""

    def __init__(self, size=60, templates=4, *, level=0.0, template_sd=1.0, seed=0):
        self.rng = np.random.default_rng(seed)
        ease = level + self.rng.normal(0, 1.5, (size, 1))
        own = self.rng.normal(0, 1.5, (size, templates))
        self.chances = expit(ease + own + self.rng.normal(0, template_sd, templates))
        self.original = expit(ease[:, 0] + 1.5)
        self.truth = self.chances.mean()
        self.variants = ["original", *(f"t{at}" for at in range(templates))]

    @property
    def items(self):
        keys = ((str(at), variant) for at in range(len(self.original)) for variant in self.variants)
        return sw.Items(sw.Item(name, variant=variant) for name, variant in keys)

    def chance(self, item):
        if item.variant == "original":
            return self.original[int(item.id)]
        return self.chances[int(item.id), int(item.variant[1:])]

    def __call__(self, item):
        return float(self.rng.random() < self.chance(item))

    def recorded(self, model="m", task=""):
        """One right or wrong answer to every phrasing."""
        chances = np.column_stack([self.original, self.chances])
        return pl.DataFrame(
            {
                "model": model,
                "task": task,
                "item": np.repeat(np.arange(len(chances)), len(self.variants)).astype(str),
                "variant": self.variants * len(chances),
                "score": (self.rng.random(chances.shape) < chances).ravel().astype(float),
            }
        )
