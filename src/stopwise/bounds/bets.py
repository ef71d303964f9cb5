"""How much to bet that a mean is above a candidate value.

Bets decide how fast an interval narrows, never whether it holds: they are shown only what was
known before a signal arrived, and `stopwise.bounds.betting` keeps them affordable.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

Floats = NDArray[np.float64]

_AT_RISK = 0.95
"""The most of an account that the worst possible signal may take."""


@dataclass(frozen=True, slots=True)
class Outlook:
    """What is known of the next signal. Only the range has to be right.

    Attributes
    ----------
    floor, ceiling
        The signal's range.
    estimate, variance
        Guesses of its mean and variance.
    information
        The sum of 1 / variance over the earlier signals.
    horizon
        The information at which the run is planned to end.
    """

    floor: float
    ceiling: float
    estimate: float
    variance: float
    information: float
    horizon: float

    def mirrored(self) -> "Outlook":
        """Return the outlook for one minus the signal."""
        return replace(
            self, floor=1 - self.ceiling, ceiling=1 - self.floor, estimate=1 - self.estimate
        )


class Bets(ABC):
    """A way to bet. The starting wealth is split among accounts by `shares`, which sum to 1."""

    shares: Floats

    @abstractmethod
    def sizes(self, candidates: Floats, wealth: Floats, outlook: Outlook) -> Floats:
        """Return the bet of each account (rows) on each candidate (columns).

        `wealth` has the same shape, and is scaled so that a column's sum rejects at 1.
        """

    def observe(self, signal: float, outlook: Outlook) -> None:  # noqa: B027 - optional hook
        """Learn from a signal after the bets on it are settled."""


def deadline_score(tail: float) -> float:
    """Return the standard errors in the half-width that `DeadlineBets` reach at their horizon."""
    return float(-ndtri(tail * DeadlineBets.shares[0])) * DeadlineBets.slack


class DeadlineBets(Bets):
    """Bets that reach a planned width nearly as soon as a one-look interval would.

    For Gaussian signals, the chance k that a one-look test will reject at the horizon is a
    martingale, and the bet ``φ(Φ⁻¹(k)) / (k·v·√R)`` replicates it, R being the information
    still to come. The first account does that. It pays out only near the horizon, so a reserve
    makes growth-optimal bets, which give early intervals and finish runs that overrun.
    """

    shares = np.array([0.9, 0.1])
    slack = 1.07
    boldest = 2.5
    nearest_deadline = 0.01

    def __init__(self, tail: float) -> None:
        self._score = deadline_score(tail)

    def sizes(self, candidates: Floats, wealth: Floats, outlook: Outlook) -> Floats:
        variance, horizon = outlook.variance, outlook.horizon
        half_width = self._score / math.sqrt(horizon)
        ahead = max(horizon - outlook.information, self.nearest_deadline * horizon, 1 / variance)
        chance = np.clip(wealth[0] / np.maximum(1 - wealth[1], 1e-12), 1e-12, 1 - 1e-12)
        density = np.exp(-0.5 * ndtri(chance) ** 2) / math.sqrt(2 * math.pi)
        replicating = density / (chance * variance * math.sqrt(ahead))

        gap = np.maximum(outlook.estimate - candidates, half_width)
        boldest = self.boldest * _growth_optimal(half_width, variance)
        bets = np.array([np.minimum(replicating, boldest), _growth_optimal(gap, variance)])
        return _within_means(bets, candidates, outlook)


class MixtureBets(Bets):
    """One account for each gap that the mean may have from a candidate, for tests."""

    def __init__(self, gaps: Floats) -> None:
        self._gaps = gaps[:, None]
        self.shares = np.full(len(gaps), 1 / len(gaps))

    def sizes(self, candidates: Floats, wealth: Floats, outlook: Outlook) -> Floats:
        return _within_means(_growth_optimal(self._gaps, outlook.variance), candidates, outlook)


class CeleusBets(Bets):
    """The published bets, which are tuned to no width.

    On the signal rescaled to [0, 1] they are ``min(√(2 ln(2/α) / (s² t ln(t+1))), 1/(u + ½))``,
    with u the rescaled candidate and s² the running mean square about it.
    """

    shares = np.ones(1)

    def __init__(self, tail: float) -> None:
        self._threshold = math.log(1 / tail)
        self._round = 1
        self._moments = np.zeros(3)

    def sizes(self, candidates: Floats, wealth: Floats, outlook: Outlook) -> Floats:
        t, span = self._round, outlook.ceiling - outlook.floor
        mass, first, second = self._moments
        squares = second - 2 * candidates * first + candidates**2 * mass
        spread = np.maximum((0.25 + squares) / t, 1e-6)
        bets = np.sqrt(2 * self._threshold / (spread * t * math.log(t + 1)))
        rescaled = np.maximum(candidates - outlook.floor, 0) / span
        return np.atleast_2d(np.minimum(bets, 1 / (rescaled + 0.5)) / span)

    def observe(self, signal: float, outlook: Outlook) -> None:
        self._round += 1
        self._moments += np.array([1, signal, signal**2]) / (outlook.ceiling - outlook.floor) ** 2


def _growth_optimal(gap: float | Floats, variance: float) -> Floats:
    return np.asarray(gap / (variance + gap * gap))


def _within_means(bets: Floats, candidates: Floats, outlook: Outlook) -> Floats:
    return np.minimum(bets, _AT_RISK / np.maximum(candidates - outlook.floor, 1e-12))
