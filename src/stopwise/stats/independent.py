"""Finite-sample bounds on a mean of independent scores in [0, 1]."""

import math

import numpy as np
from scipy.special import betaincinv, logsumexp

from stopwise.data.arrays import Floats, Indices
from stopwise.data.fingerprint import fingerprint
from stopwise.stats.bets import replicating_bet
from stopwise.stats.gaffke import gaffke_lower_end

# Chernoff bounds on the mean of independent draws in [0, 1] (Hoeffding 1963, Theorem 1).

_TOLERANCE = 1e-9
_NEARLY_ONE = 1 - 1e-12


def divergence(mean: float, other: float) -> float:
    """Return the Kullback-Leibler divergence between two coins, in nats."""
    heads = mean * math.log(mean / other) if mean > 0 else 0.0
    tails = (1 - mean) * math.log((1 - mean) / (1 - other)) if mean < 1 else 0.0
    return heads + tails


def upper_bound(mean: float, draws: float, surprise: float) -> float:
    """Return the largest q with draws × KL(mean ‖ q) ≤ surprise.

    The true mean is above it with probability at most exp(−surprise).
    """
    if not draws or mean >= _NEARLY_ONE:
        return 1.0
    level = surprise / draws
    # Both starts lie above the root, and Newton's steps on a convex function stay above it.
    tails = (1 - mean) * math.exp(-(level + 1 / math.e) / (1 - mean))
    bound = min(mean + math.sqrt(level / 2), 1 - tails, _NEARLY_ONE)
    if divergence(mean, bound) < level:
        return 1.0
    while (excess := divergence(mean, bound) - level) > _TOLERANCE:
        lower = bound - excess * bound * (1 - bound) / (bound - mean)
        if lower >= bound:
            break
        bound = lower
    return bound


def lower_bound(mean: float, draws: float, surprise: float) -> float:
    """Mirror `upper_bound`."""
    return 1 - upper_bound(1 - mean, draws, surprise)


# Finite-sample bounds for a weighted mean of independent scores in [0, 1].

_STEP = 0.005
"""Between candidates, in units of 1 / √n: a hundredth of a coin's standard error."""
_BATCH = 0.03
"""The share of the scores still to come that one bet covers."""
_THINNINGS = 16


def hoeffding_radius(weights: Floats, alpha: float) -> float:
    """Bound the distance of the weighted mean from its expectation, whatever the scores are."""
    return math.sqrt(math.log(2 / alpha) * float(weights @ weights) / 2)


def lower_end(scores: Floats, weights: Floats, tail: float, strata: Indices | None = None) -> float:
    """Bound a population's weighted mean from below, but for a chance `tail`, in one look.

    The (score, weight) pairs are an independent sample of it, or of each of its `strata`. Neither
    their order nor the strata's numbers affect the bound.
    """
    if strata is None:
        return gaffke_lower_end(scores, weights, tail)
    scores, weights, strata = _in_canonical_order(scores, weights, strata)
    return _fixed_bets_end(scores, _thinned(scores, weights, strata), tail, float(weights @ scores))


def _fixed_bets_end(scores: Floats, weightings: Floats, tail: float, mean: float) -> float:
    """Return a lower end, at most `mean`, that allows each score an expectation of its own.

    By independence, ``∏ (1 + λ·wᵢ·(xᵢ − m))`` has expectation ``∏ (1 + λ·wᵢ·(μᵢ − m))``. By the
    inequality of arithmetic and geometric means that is at most 1 whenever ``Σ wᵢ·μᵢ ≤ m``.
    Markov's inequality then tests m with the average over a few fixed λ and the rows of weights.
    """
    # The best bet for a standard deviation of 1/2, then for a half, a quarter and an eighth of it.
    best = 2 * np.sqrt(2 * math.log(1 / tail) / np.square(weightings).sum(axis=1))
    bets, heaviest = np.outer([1, 2, 4, 8], best), weightings.max(axis=1)
    rows, units = np.nonzero(weightings)
    starts, kept = np.flatnonzero(np.diff(rows, prepend=-1)), weightings[rows, units]

    def rejects(candidate: float) -> bool:
        affordable = np.minimum(bets, 0.95 / (candidate * heaviest))
        gains = affordable[:, rows] * (kept * (scores[units] - candidate))
        growth = np.add.reduceat(np.log1p(gains), starts, axis=1)
        return bool(logsumexp(growth) >= math.log(bets.size / tail))

    # Wealth falls as the candidate rises, so bisection finds the last one rejected.
    low, high = 0.0, mean
    while high - low > 1e-7:
        middle = (low + high) / 2
        low, high = (middle, high) if rejects(middle) else (low, middle)
    return low


def _in_canonical_order(
    scores: Floats, weights: Floats, strata: Indices
) -> tuple[Floats, Floats, Indices]:
    """Sort and number the units by their values alone, less the rounding of the sums in them."""
    pairs = np.column_stack([scores, weights]).astype(np.float32).tolist()
    order = sorted(range(len(pairs)), key=pairs.__getitem__)
    groups: dict[int, list[int]] = {}
    for unit in order:
        groups.setdefault(int(strata[unit]), []).append(unit)
    ranked = sorted(groups.values(), key=lambda units: [pairs[unit] for unit in units])
    at = np.concatenate(ranked)
    return scores[at], weights[at], np.repeat(np.arange(len(ranked)), list(map(len, ranked)))


def _thinned(scores: Floats, weights: Floats, strata: Indices) -> Floats:
    """Return rows of weights that are even within each stratum, and 0 for the units dropped.

    A unit is kept with a chance in proportion to its weight. Those kept are then an independent
    sample whose plain mean has the stratum's weighted mean as its expectation. The seed is a hash
    of the data: in sorted order, fixed random numbers would tie a unit's fate to its score's rank.
    """
    heaviest = np.zeros(strata.max() + 1)
    np.maximum.at(heaviest, strata, weights)
    chances, shares = weights / heaviest[strata], np.bincount(strata, weights)
    if np.allclose(chances, 1, rtol=1e-9):
        return weights[None]
    seed = fingerprint(np.array([scores, chances, strata], dtype=np.float32).tobytes())
    kept = np.random.default_rng(int(seed, 16)).random((_THINNINGS, len(weights))) < chances
    return np.array([row * shares[strata] / np.bincount(strata, row)[strata] for row in kept])


def sample_lower_end(scores: Floats, stakes: Floats, planned: int, tail: float) -> float:
    """Bound a population's weighted mean from below in one look, nearly as well as a normal test.

    Unlike in `lower_end`, how a score is measured may depend on the earlier ones, so their order
    matters. They are bet on in batches, with bets that replicate a one-look test after the
    `planned` number. `stakes` are the weights, over a bound on them that was fixed beforehand, so
    each bet depends on earlier batches alone. As in `stopwise.stats.betting`, the bound rises
    across an unbroken run of rejected candidates.
    """
    cells = math.ceil(math.sqrt(planned) / _STEP)
    points = np.arange(min(np.average(scores, weights=stakes) * cells + 1, cells + 1)) / cells
    candidates = points[1:]
    wealth = np.full(len(candidates), tail)
    moments, start = np.array([1, 0.5, 0.5]), 0  # One imagined coin flip.
    squared = 1.0
    while start < len(scores):
        stop = start + math.ceil(_BATCH * min(planned - start, 4 * start + 1))
        values, stake = scores[start:stop], stakes[start:stop]
        square = (moments[2] - 2 * moments[1] * candidates) / moments[0] + candidates**2
        spread = np.sqrt(square * squared / (start + 1) * (planned - start))
        bets = np.minimum(replicating_bet(wealth, spread), 0.99 / candidates)
        gains = stake[:, None] * (values[:, None] - candidates) * np.where(wealth < 1, bets, 0)
        wealth = wealth * np.exp(np.minimum(np.log1p(gains).sum(axis=0), 100))
        moments = moments + stake**2 @ values[:, None] ** np.arange(3)
        squared, start = squared + float(stake @ stake), stop
    return float(points[np.append(wealth >= 1, False).argmin()])


# One-look bounds on a model's mean over reruns, from items that are each asked once.
#
# Such scores are not independent draws from that mean, but they are less spread than those would
# be. The arguments are in docs/methods/estimate.md.

BINOMIAL_SHARE = 0.8
"""Of the error, for the count of full marks. The rest is for partial credit."""


def binomial_lower_end(passes: int, draws: int, tail: float) -> float:
    """Return Clopper and Pearson's lower end, made safe for items of unequal chances.

    The binomial tail bounds theirs only from one pass above the expected count (Hoeffding 1956,
    Theorem 4). A single pass is left to Markov's inequality.
    """
    if not passes:
        return 0.0
    return min(float(betaincinv(passes, draws - passes + 1, tail)), max(passes - 1, tail) / draws)


def product_lower_end(scores: Floats, weights: Floats, tail: float) -> float:
    """Bound the mean of a full run, or of a simple random sample with equal `weights`.

    It is wider than the interval of adaptive bets, for which no proof is known in this setting.
    """
    # With a stratum for each score, `lower_end` bets a fixed amount and needs no common mean.
    return lower_end(scores, weights, tail, strata=np.arange(len(scores)))


def sample_mean_lower_end(scores: Floats, tail: float) -> float:
    """Bound the mean from a simple random sample of a size fixed in advance."""
    if not (size := len(scores)):
        return 0.0
    return max(
        binomial_lower_end(int(np.sum(scores == 1)), size, BINOMIAL_SHARE * tail),
        product_lower_end(scores, np.full(size, 1 / size), (1 - BINOMIAL_SHARE) * tail),
    )
