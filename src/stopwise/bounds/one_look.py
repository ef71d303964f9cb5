"""An interval for the mean of scores in [0, 1], from a sample whose size is fixed in advance."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

# Evenly spaced in arcsine, so that the grid is finest near 0 and 1, where intervals are short.
_GRID = np.sin(np.linspace(0, np.pi / 2, 2001)) ** 2
_MOST_STAKED = 0.99


class OneLookInterval:
    """A betting interval that spends all its power on a planned number of draws.

    It holds for any scores in [0, 1], with no appeal to normality. On right-or-wrong scores it
    is about as wide as the Clopper-Pearson interval, and on graded ones it shrinks with their
    variance. It is valid before and after the planned size too, but is then wide.

    Each draw must have, given the earlier ones, the mean of the scores not yet settled. That is
    so for independent draws, and for draws without replacement in proportion to weight.

    Parameters
    ----------
    size
        The planned number of draws.
    confidence
        The level, split evenly between the two ends.
    pool_size
        The number of items, if drawn without replacement. It only tunes the bets.

    Examples
    --------
    >>> interval = OneLookInterval(50, 0.95)
    >>> for _ in range(50):
    ...     interval.add(1.0)
    >>> round(interval.low, 2), interval.high
    (0.93, 1.0)
    """

    def __init__(self, size: int, confidence: float, *, pool_size: float = math.inf) -> None:
        self._draws_left, self._items_left = size, pool_size
        self._below = _LowerBound((1 - confidence) / 2)
        self._above = _LowerBound((1 - confidence) / 2)

    def add(self, score: float, weight: float = 0.0) -> None:
        """Use a draw. `weight` is the share of the mean that it settles: 0 with replacement."""
        # Later draws from a shrinking pool say more, as if there were this many.
        draws = max(self._draws_left, 1)
        horizon = draws / max(1 - (draws - 1) / max(self._items_left, 1), 1e-3)
        self._below.add(score, weight, horizon)
        self._above.add(1 - score, weight, horizon)
        self.skip()

    def skip(self) -> None:
        """Note a draw that gave no score."""
        self._draws_left -= 1
        self._items_left -= 1

    @property
    def low(self) -> float:
        return self._below.bound

    @property
    def high(self) -> float:
        return 1 - self._above.bound


class _LowerBound:
    """Bets against "the mean is at most m", for each m on a grid.

    Stakes are never negative, so under that hypothesis the wealth is a nonnegative
    supermartingale. It starts at `alpha`, and by Ville's inequality reaches 1 with chance at most
    `alpha`. The bound is the end of the unbroken run of rejected values, so it exceeds the mean
    only if the first grid value at or above the mean was rejected.
    """

    def __init__(self, alpha: float) -> None:
        self._wealth = np.full(len(_GRID), alpha)
        self._rejected = 0
        self._settled, self._unsettled = 0.0, 1.0
        self._count, self._sum, self._squares = 0, 0.0, 0.0

    @property
    def bound(self) -> float:
        tested = _GRID[self._rejected - 1] if self._rejected else 0.0
        return float(min(max(tested, self._settled), self._settled + self._unsettled))

    def add(self, score: float, weight: float, horizon: float) -> None:
        wealth = self._wealth[self._rejected :]
        claimed = (_GRID[self._rejected :] - self._settled) / max(self._unsettled, 1e-300)
        wealth[claimed < -1e-9] = 1.0  # The settled scores alone exceed m.
        live = (wealth < 1) & (claimed < 1)
        mean = np.maximum(claimed[live], 1e-9)
        wealth[live] *= 1 + self._stakes(wealth[live], mean, horizon) * (score - mean)
        self._rejected += int(np.argmax(wealth < 1))

        self._settled += weight * score
        self._unsettled = max(self._unsettled - weight, 0.0)
        self._count += 1
        self._sum += score
        self._squares += score**2

    def _stakes(
        self, wealth: NDArray[np.float64], mean: NDArray[np.float64], horizon: float
    ) -> NDArray[np.float64]:
        """Return the stakes that, for normal scores, best reach wealth 1 by the last draw."""
        coin = mean * (1 - mean)
        squares = np.maximum(self._squares - 2 * mean * self._sum + self._count * mean**2, 0)
        variance = np.minimum((coin + squares) / (self._count + 1), coin)
        wealth = np.maximum(wealth, 1e-12)
        density = np.exp(-(ndtri(wealth) ** 2) / 2) / math.sqrt(2 * math.pi)
        stakes = density / (wealth * np.sqrt(variance * horizon))
        return np.asarray(np.minimum(stakes, _MOST_STAKED / mean))


def hoeffding_margin(weights: NDArray[np.float64], confidence: float) -> float:
    """Return how far a weighted mean of independent scores in [0, 1] strays from its expectation.

    The weights sum to 1. The margin holds on both sides at once, with this confidence.
    """
    return math.sqrt(float(weights @ weights) * math.log(2 / (1 - confidence)) / 2)
