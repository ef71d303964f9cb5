"""Estimation with history: Bayesian quadrature, as ProEval does it and on the logistic process."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc, betaincinv, ndtri

from stopwise.data.arrays import Floats, Indices
from stopwise.data.options import Over
from stopwise.methods.estimate.estimator import Interval
from stopwise.methods.estimate.random_sample import draw_by_weight
from stopwise.methods.estimate.unseen_lapses import least_mean
from stopwise.stats.beliefs.averaging import Mixture, average
from stopwise.stats.beliefs.prior import Prior
from stopwise.stats.beliefs.quadrature import LinearScores, prior_stretch

# Bayesian quadrature on a linear process, and ProEval's use of it.


class Quadrature(ABC):
    """Asks what most reduces the variance of the mean, given the scores seen and awaited."""

    def __init__(
        self, weights: Floats, known: Mapping[int, float | None], *, over: Over, confidence: float
    ) -> None:
        self._weights, self._over, self._confidence = weights, over, confidence
        self._scores = np.full(len(weights), np.nan)
        self._scores[list(known)] = np.array(list(known.values()), dtype=float)
        self._open = np.ones(len(weights), dtype=bool)
        self._open[list(known)] = False
        self._awaited: deque[int] = deque()
        self._process = self._fit()
        self._plan_anew()

    def drawn(self, position: int) -> None:
        self._open[position] = False
        self._awaited.append(position)
        self._unplanned.append(position)

    def observe(self, position: int, score: float | None) -> None:
        self._awaited.remove(position)
        if score is not None:
            self._scores[position] = score
            if not self._fit_is_due():
                self._process = self._process.condition(position, score)
                return
            self._process = self._fit()
        self._plan_anew()

    def _plan_anew(self) -> None:
        self._plan_from, self._unplanned = self._process, list(self._awaited)
        self._planned: list[LinearScores] = []

    def _plans(self) -> list[LinearScores]:
        """Return the processes to choose by, given the awaited items too.

        They are made only for a choice, since a round's outcomes come with none in between.
        """
        self._planned = self._planned or self._for_planning(self._plan_from)
        for position in self._unplanned:
            self._planned = [plan.condition(position) for plan in self._planned]
        self._unplanned = []
        return self._planned

    def running(self) -> Interval:
        return self._interval(self._process, self._weights, self._scores)

    def _interval(self, process: LinearScores, weights: Floats, scores: Floats) -> Interval:
        weights = weights / weights.sum()
        run = self._run_interval(process, weights, scores)
        if self._over == "run":
            return run
        return self._beyond_the_run(run, process, weights, ~np.isnan(scores))

    def _beyond_the_run(
        self, run: Interval, process: LinearScores, weights: Floats, seen: NDArray[np.bool_]
    ) -> Interval:
        """Widen one run's interval to the mean over reruns, or over the population."""
        expected = np.clip(process.mean + process.loadings @ process.shift, 1e-9, 1 - 1e-9)
        mean = float(weights @ expected)
        if self._over == "reruns":
            # An unseen item's noise is in the run's interval already.
            variance = (weights * seen) ** 2 @ process.noise
        else:
            variance = weights**2 @ ((expected - mean) ** 2 + process.noise)
        return _with_sampling_error(run, float(variance) / (mean * (1 - mean)), self._confidence)

    @abstractmethod
    def choose(self, rng: np.random.Generator) -> int | None: ...

    @abstractmethod
    def conclude(self, groups: Sequence[Indices]) -> tuple[Interval, list[Interval]]: ...

    @abstractmethod
    def _fit(self) -> LinearScores:
        """Return the process given every score seen."""

    def _fit_is_due(self) -> bool:
        return False

    def _for_planning(self, process: LinearScores) -> list[LinearScores]:
        return [process]

    @abstractmethod
    def _run_interval(self, process: LinearScores, weights: Floats, scores: Floats) -> Interval:
        """Return the mean of one run. The weights sum to 1, and unseen scores are NaN."""


class ProEvalQuadrature(Quadrature):
    """The published method: a fixed Gaussian process, so a plan that ignores the scores."""

    def __init__(
        self,
        prior: LinearScores,
        weights: Floats,
        known: Mapping[int, float | None],
        *,
        over: Over,
        confidence: float,
    ) -> None:
        self._prior = prior
        super().__init__(weights, known, over=over, confidence=confidence)

    def choose(self, rng: np.random.Generator) -> int | None:
        candidates = np.flatnonzero(self._open)
        if not len(candidates):
            return None
        (plan,) = self._plans()
        reduction = plan.variance_reduction(self._weights, candidates, exact=False)
        return int(candidates[reduction.argmax()])

    def conclude(self, groups: Sequence[Indices]) -> tuple[Interval, list[Interval]]:
        return self.running(), [
            self._interval(self._process.take(at), self._weights[at], self._scores[at])
            for at in groups
        ]

    def stretch(self) -> float:
        """Return how many times too small the scores say that the prior variance was."""
        return prior_stretch(self._process.shift, float(self._process.covariance.trace()))

    def deviation(self) -> float:
        """Return the posterior deviation of the mean."""
        unseen = np.isnan(self._scores).any()
        return math.sqrt(self._process.total(self._weights)[1]) if unseen else 0.0

    def _fit(self) -> LinearScores:
        process = self._prior
        for position in np.flatnonzero(~np.isnan(self._scores)).tolist():
            process = process.condition(position, self._scores[position])
        return process

    def _run_interval(self, process: LinearScores, weights: Floats, scores: Floats) -> Interval:
        seen = ~np.isnan(scores)
        if seen.all():
            return Interval(*[float(np.average(scores, weights=weights))] * 3)
        settled = float(weights[seen] @ scores[seen])
        mean, variance = process.total(weights)
        most = min(settled + weights[~seen].sum(), 1.0)
        mean = min(max(mean, settled), most)
        margin = ndtri((1 + self._confidence) / 2) * math.sqrt(variance)
        return Interval(
            float(mean), float(max(mean - margin, settled)), float(min(mean + margin, most))
        )


def _with_sampling_error(run: Interval, inverse_size: float, confidence: float) -> Interval:
    """Add, in quadrature, the Wilson margins of a mean of ``1 / inverse_size`` coin flips."""
    estimate, low, high = run
    pull = float(ndtri((1 + confidence) / 2)) ** 2 * inverse_size
    centre = (estimate + pull / 2) / (1 + pull)
    half = math.sqrt(pull * max(estimate * (1 - estimate), 0) + pull**2 / 4) / (1 + pull)
    below = math.hypot(estimate - low, estimate - (centre - half))
    above = math.hypot(high - estimate, centre + half - estimate)
    return Interval(estimate, max(estimate - below, 0.0), min(estimate + above, 1.0))


# The default estimate with history: Bayesian quadrature on the average over hypotheses.


@dataclass(frozen=True)
class EstimateParameters:
    candidates: int = 24
    """With many more, all seeds ask the same items, and miss a model that is unlucky on them."""
    greedy_information: float = 50
    """Past this many coin flips' worth of scores, a growing share of the draws is random."""
    spot_checks: float = 0.7
    """The share of draws that go by weight alone, once the model seems nearly a copy. No item then
    looks uncertain, and the best few would hide a change in all the others."""
    possible_copy: float = 0.25
    """From this chance of a near copy on, the whole mean allows for unseen lapses, as tasks do."""
    caution: float = 0.3
    """In choosing, each item's p(1 − p) is raised by this over the number of past models."""
    abilities: tuple[float, ...] = (0.1, 0.4, 0.7, 1.0)
    narrowing: float = 0.5
    """A first round is planned for a model at each of these quantiles of the past abilities, with
    this share of the prior's deviation about it."""
    refit_growth: float = 1.3
    least_chance_in_a_plan: float = 0.002
    # Both factors were set at the 95% level, for the worst models and not the average one.
    widening: float = 1.25
    """Of each posterior deviation, since the posterior takes the item parameters as known."""
    widening_with_a_parent: float = 1.05
    """A parent's scores stand in for those parameters."""


PARAMETERS = EstimateParameters()


class LogisticQuadrature(Quadrature):
    """Chooses by a linear approximation to the belief, and concludes from the belief itself."""

    def __init__(
        self,
        prior: Prior,
        weights: Floats,
        known: Mapping[int, float | None],
        *,
        over: Over,
        confidence: float,
        past_models: float,
        in_rounds: bool = False,
    ) -> None:
        self._prior, self._in_rounds = prior, in_rounds
        self._least_variance = PARAMETERS.caution / max(past_models, 3)
        self._latest: tuple[int, Mixture] | None = None
        super().__init__(weights, known, over=over, confidence=confidence)

    def choose(self, rng: np.random.Generator) -> int | None:
        if not self._open.any():
            return None
        candidates = draw_by_weight(self._weights * self._open, PARAMETERS.candidates, rng)
        if rng.random() < PARAMETERS.spot_checks * self._copy_chance:
            return int(draw_by_weight(self._weights * self._open, 1, rng)[0])
        information = (np.count_nonzero(~self._open) + 1) / self._dispersion.mean()
        if rng.random() * information > PARAMETERS.greedy_information:
            noise = np.mean([plan.noise[candidates] for plan in self._plans()], axis=0)
            return int(candidates[draw_by_weight(np.sqrt(noise), 1, rng)[0]])
        unsettled = self._weights * np.isnan(self._scores)
        unsettled[list(self._awaited)] = 0
        gains = [
            plan.variance_reduction(unsettled, candidates, exact=True) for plan in self._plans()
        ]
        return int(candidates[np.sum(gains, axis=0).argmax()])

    def belief(self) -> Mixture:
        """Return the belief given every score seen."""
        seen = np.flatnonzero(~np.isnan(self._scores))
        if self._latest is None or self._latest[0] != len(seen):
            self._latest = len(seen), average(self._prior, seen, self._scores[seen])
        return self._latest[1]

    def conclude(self, groups: Sequence[Indices]) -> tuple[Interval, list[Interval]]:
        belief, unseen = self.belief(), np.isnan(self._scores)
        places: list[Indices | slice] = [slice(None), *groups]
        shares = [_shares(self._weights[at] * unseen[at]) for at in places]
        means, variances = belief.totals(list(zip(places, shares, strict=True)))
        shapes = _shapes(means, _inflation(belief) * variances)
        ends = beta_mixture_quantiles(belief.chances, *shapes, self._levels)
        process = None if self._over == "run" else belief.linearised()
        intervals = []
        for at, share, (middle, low, high) in zip(places, shares, ends.tolist(), strict=True):
            weights, scores = _shares(self._weights[at]), self._scores[at]
            doubted = not isinstance(at, slice) or belief.copy_chance > PARAMETERS.possible_copy
            if doubted and not unseen.all():
                mean, rest = belief.mean[at], (belief.dispersion[at], share, self._confidence)
                low = min(low, least_mean(scores, mean, *rest))
                high = max(high, 1 - least_mean(1 - scores, 1 - mean, *rest))
            run = self._with_seen(Interval(middle, low, high), share, weights, scores)
            if process is not None:
                run = self._beyond_the_run(run, process.take(at), weights, ~unseen[at])
            intervals.append(run)
        return intervals[0], intervals[1:]

    @property
    def _levels(self) -> Floats:
        return np.array([0.5, (1 - self._confidence) / 2, (1 + self._confidence) / 2])

    def _fit(self) -> LinearScores:
        self._fitted_to = int(np.sum(~np.isnan(self._scores)))
        self._dispersion = self.belief().dispersion
        self._copy_chance = self.belief().copy_chance
        self._mean_inflation = float(self.belief().chances @ _inflation(self.belief()))
        return self.belief().pruned(PARAMETERS.least_chance_in_a_plan).linearised()

    def _fit_is_due(self) -> bool:
        due = max(PARAMETERS.refit_growth * self._fitted_to, self._fitted_to + 4)
        return bool(np.sum(~np.isnan(self._scores)) >= due)

    def _for_planning(self, process: LinearScores) -> list[LinearScores]:
        past = self._prior.past
        if self._fitted_to or past is None or not self._in_rounds:
            return [self._with_caution(process)]
        # One linear process suits only the average model, and no score will correct it in time.
        belief = self.belief().pruned(PARAMETERS.least_chance_in_a_plan)
        return [
            self._with_caution(belief.at_ability(ability, PARAMETERS.narrowing).linearised())
            for ability in np.quantile(past.ability, PARAMETERS.abilities)
        ]

    def _with_caution(self, process: LinearScores) -> LinearScores:
        # The noise is dispersion × p(1 - p), and the weights' loadings are in proportion to it.
        factor = 1 + self._least_variance * self._dispersion / process.noise
        loadings = process.loadings.copy(order="K")
        loadings[:, : self._prior.features.shape[1]] *= factor[:, None]
        return replace(process, loadings=loadings, noise=process.noise * factor)

    def _run_interval(self, process: LinearScores, weights: Floats, scores: Floats) -> Interval:
        shares = _shares(weights * np.isnan(scores))
        mean, variance = process.total(shares)
        variance = self._mean_inflation * (variance + float(shares**2 @ process.noise))
        shapes = _shapes(np.array(mean), np.array(variance))
        rest = Interval(*betaincinv(*shapes, self._levels).tolist())
        return self._with_seen(rest, shares, weights, scores)

    def _with_seen(
        self, rest: Interval, shares: Floats, weights: Floats, scores: Floats
    ) -> Interval:
        """Return the mean of one run, given that of its unseen items, which have these shares."""
        seen: NDArray[np.bool_] = ~np.isnan(scores)
        if seen.all():
            return Interval(*[float(np.average(scores, weights=weights))] * 3)
        # Right-or-wrong scores move the mean in whole items: the usual continuity correction.
        half_item = float(shares @ shares) / 2
        # A model that has never failed may never fail, which no smooth posterior allows.
        low = max(rest.low - half_item, 0.0) if np.any(self._scores > 0) else 0.0
        high = min(rest.high + half_item, 1.0) if np.any(self._scores < 1) else 1.0
        settled, unseen = float(weights[seen] @ scores[seen]), float(weights @ ~seen)
        return Interval(*(min(settled + unseen * end, 1.0) for end in (rest.estimate, low, high)))


def beta_mixture_quantiles(chances: Floats, a: Floats, b: Floats, levels: Floats) -> Floats:
    """Return quantiles, mixtures by levels. The shapes `a` and `b` are mixtures by components."""
    quantiles = np.full((len(a), len(levels)), 0.5)
    for halving in range(2, 34):
        below = betainc(a[:, None], b[:, None], quantiles[..., None]) @ chances
        quantiles += np.where(below < levels, 1, -1) * 0.5**halving
    return quantiles


def _inflation(belief: Mixture) -> Floats:
    """Return the factor on each component's variance."""
    alone = [component.hypothesis.parent is None for component in belief.components]
    return np.asarray(np.where(alone, PARAMETERS.widening, PARAMETERS.widening_with_a_parent) ** 2)


def _shapes(means: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """Return the shapes of the beta laws with these means and variances."""
    means = np.clip(means, 1e-6, 1 - 1e-6)
    variances = np.maximum(variances, 1e-14)
    size = np.maximum(means * (1 - means) / variances - 1, 1e-3)
    return size * means, size * (1 - means)


def _shares(weights: Floats) -> Floats:
    return np.asarray(weights / max(weights.sum(), 1e-300))
