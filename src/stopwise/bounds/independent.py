"""Finite-sample bounds for a weighted mean of independent scores in [0, 1], whose means differ."""

import math

import numpy as np
from scipy.special import logsumexp

from stopwise.data.arrays import Floats


def hoeffding_radius(weights: Floats, alpha: float) -> float:
    """Bound the distance of the weighted mean from its expectation, whatever the scores are."""
    return math.sqrt(math.log(2 / alpha) * float(weights @ weights) / 2)


def lower_end(scores: Floats, weights: Floats, tail: float) -> float:
    """Bound the weighted mean's expectation from below, but for a chance `tail`, in one look.

    By independence, ``∏ (1 + λ·wᵢ·(xᵢ − m))`` has expectation ``∏ (1 + λ·wᵢ·(μᵢ − m))``. By the
    inequality of arithmetic and geometric means that is at most 1 whenever ``Σ wᵢ·μᵢ ≤ m``.
    Markov's inequality then tests m with the average over a few fixed λ.
    """
    # The best bet for a standard deviation of 1/2, then for a half, a quarter and an eighth of it.
    best = 2 * math.sqrt(2 * math.log(1 / tail) / float(weights @ weights))
    bets = best * np.array([1, 2, 4, 8])

    def rejects(mean: float) -> bool:
        affordable = np.minimum(bets, 0.95 / (mean * weights.max()))
        growth = np.log1p(np.outer(affordable, weights * (scores - mean))).sum(axis=1)
        return bool(logsumexp(growth) >= math.log(len(bets) / tail))

    # Wealth falls as the candidate rises, so bisection finds the last one rejected.
    low, high = 0.0, float(weights @ scores)
    while high - low > 1e-7:
        middle = (low + high) / 2
        low, high = (middle, high) if rejects(middle) else (low, middle)
    return low
