"""A logistic process over a model's scores: its prior, fitted to history, and its posterior."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betainc, expit

from stopwise.beliefs.irt import ItemResponse, fit_item_response
from stopwise.beliefs.quadrature import LinearScores, prior_stretch
from stopwise.data.arrays import Floats

# Prior deviations, in logits, of the ways in which a new model departs from the average past one.
_LEAST_ABILITY_SD = 1.5
_LEVEL_SD = 0.3
_STEEPNESS_SD = 0.18
_BAND_SD = 0.2
_ONE_MODEL_BAND_SD = 0.6
_UNSCORED_SD = 1.0
_LEAST_TASK_SD = 0.4
_LIKENESS_SD = 0.2

_ITEM_INTERCEPT_SD = 1.8
_ITEM_SLOPE_SD = 0.35
_BANDS = 5
_MOST_TASK_COLUMNS = 64
_MOST_COMPONENTS = 12
_LEAST_DISPERSION = 0.01
_UNDAMPED_ITERATIONS = 4
_MOST_ITERATIONS = 40


@dataclass(frozen=True, eq=False)
class Prior:
    """What is believed about a model before any call.

    Item ``i`` has expected score ``expit(offset[i] + features[i] @ w)``, where the weights
    ``w`` are independent standard normals. So a column's scale is its prior deviation in
    logits, and a prior is extended by appending columns with `dataclasses.replace`. Scores
    that contradict the prior widen it, by `prior_stretch`.

    Attributes
    ----------
    offset : ndarray of shape (items,)
    features : ndarray of shape (items, rank)
    dispersion : float
        A score's variance as a share of a coin flip's with the same mean: 1 for right or
        wrong scores, less for graded ones. Observed scores revise it.
    """

    offset: Floats
    features: Floats
    dispersion: float = 1.0

    def condition(self, positions: ArrayLike, scores: ArrayLike) -> Belief:
        """Return the belief after seeing `scores`, in [0, 1], on the items at `positions`.

        Positions may repeat, each score being a separate observation, or be empty.

        The posterior is the variational Gaussian one: it matches the scores with their
        *posterior mean* predictions, where a Laplace fit matches those at the mode and so
        leans toward one half. Each iteration takes a Newton step in the weights, then updates
        their covariance, the dispersion and the prior's stretch.
        """
        at = np.asarray(positions, dtype=np.intp)
        seen = np.asarray(scores, dtype=np.float64)
        offset, design = self.offset[at], self.features[at]
        identity = np.eye(design.shape[1])
        weights, flattening = np.zeros(len(identity)), np.ones(len(at))
        dispersion, stretch = 1.0 if len(at) else self.dispersion, 1.0

        for iteration in range(_MOST_ITERATIONS):
            logits = offset + design @ weights
            expected = expit(flattening * logits)
            curvature = flattening * expected * (1 - expected)
            scaled = design * np.sqrt(curvature / dispersion)[:, None]
            root = np.linalg.inv(np.linalg.cholesky(identity / stretch + scaled.T @ scaled)).T
            gradient = design.T @ (seen - expected) / dispersion - weights / stretch
            step = root @ (root.T @ gradient)
            if iteration > 1 and gradient @ step < 1e-3:
                break
            objective = _Objective(offset, design, seen, flattening, dispersion, stretch)
            weights = objective.descend(weights, step)

            spread = _row_norms(design @ root)
            # When nearly all scores are equal, full updates swing to and fro for ever.
            pace = 1.0 if iteration < _UNDAMPED_ITERATIONS else 0.3
            flattening = flattening + pace * (_flattening(spread) - flattening)
            expected = expit(flattening * (offset + design @ weights))
            dispersion = self._revised_dispersion(seen, expected, curvature**2 * spread)
            stretch = prior_stretch(weights, np.sum(root**2) / stretch)
        return Belief(self, weights, root, dispersion, stretch)

    def _revised_dispersion(self, scores: Floats, expected: Floats, doubt: Floats) -> float:
        # A score y with mean p has E (y - p)² + E y(1 - y) = p(1 - p), a coin flip's variance.
        # The prior counts as much as four fair coin flips.
        squares = np.sum((scores - expected) ** 2 + doubt)
        share = (squares + self.dispersion) / (squares + np.sum(scores * (1 - scores)) + 1)
        return max(float(share), _LEAST_DISPERSION)


@dataclass(frozen=True, eq=False)
class _Objective:
    """The convex function whose gradient `Prior.condition` brings to zero."""

    offset: Floats
    design: Floats
    scores: Floats
    flattening: Floats
    dispersion: float
    stretch: float

    def __call__(self, weights: Floats) -> float:
        logits = self.offset + self.design @ weights
        misfit = np.logaddexp(0, self.flattening * logits) / self.flattening - self.scores * logits
        return float(misfit.sum() / self.dispersion + weights @ weights / (2 * self.stretch))

    def descend(self, weights: Floats, step: Floats) -> Floats:
        """Take the step, halved until it goes downhill."""
        start = self(weights)
        while self(weights + step) > start:
            step = step / 2
        return weights + step


@dataclass(frozen=True, eq=False)
class Belief:
    """The posterior of a `Prior`. Its arrays describe a fresh call on each item, seen or not.

    Attributes
    ----------
    prior : Prior
    weights : ndarray of shape (rank,)
        The posterior mean of the feature weights.
    root : ndarray of shape (rank, rank)
        Their posterior covariance is ``root @ root.T``.
    dispersion : float
        As in `Prior`, revised by the observed scores.
    stretch : float
        The factor by which the scores have widened the prior variance; 1 if they fit it.
    """

    prior: Prior
    weights: Floats
    root: Floats
    dispersion: float
    stretch: float = 1.0

    @cached_property
    def mean(self) -> Floats:
        """The expected score of each item, of shape (items,)."""
        return self.linearised().mean

    @cached_property
    def variance(self) -> Floats:
        """The predictive variance of each item's score, of shape (items,)."""
        return self.dispersion * self.mean * (1 - self.mean)

    def chance_below(self, threshold: float) -> Floats:
        """Return the chance that each item's score is under `threshold`.

        Scores are taken as beta variables with this belief's mean and variance, which become
        coin flips as the dispersion nears 1.
        """
        if not 0 < threshold <= 1:
            return np.full(len(self.mean), float(threshold > 1))
        size = max(1 / self.dispersion - 1, 1e-6)
        chance = betainc(size * self.mean, size * (1 - self.mean), min(threshold, 1 - 1e-9))
        return np.asarray(chance)

    def linearised(self) -> LinearScores:
        """Return the linear Gaussian approximation to the scores under this belief."""
        logits = self.prior.offset + self.prior.features @ self.weights
        loadings = self.prior.features @ self.root
        flattening = _flattening(_row_norms(loadings))
        mean = np.clip(expit(flattening * logits), 1e-9, 1 - 1e-9)
        # This is E p(1 - p): both the mean slope of the link and a coin flip's own variance.
        slope = flattening * mean * (1 - mean)
        loadings *= slope[:, None]
        return LinearScores.standard(mean, loadings, self.dispersion * slope)


def _flattening(variance: Floats) -> Floats:
    """Return k such that E expit(z) ≈ expit(k E z), for a normal z of this variance."""
    return np.asarray(1 / np.sqrt(1 + np.pi / 8 * variance))


def _row_norms(matrix: Floats) -> Floats:
    return np.asarray(np.einsum("ik,ik->i", matrix, matrix))


def fit_prior(scores: Floats | None, tasks: NDArray[np.integer]) -> Prior:
    """Fit the prior for a new model to the scores of past ones.

    The offset is each item's logit for the average past model. The features let the new model
    differ in ability, in level, in how steeply difficulty tells on it, within each band of
    difficulty, on each task, and by resembling some past models more than others.

    Parameters
    ----------
    scores : ndarray of shape (models, items), or None
        Past scores in [0, 1], NaN where missing. Without any, the prior has only an
        overall level and task offsets.
    tasks : ndarray of shape (items,)
        An integer label for each item's task.

    Examples
    --------
    >>> past = np.array([[1.0, 1.0, 0.0], [1.0, 0.0, 0.0]])
    >>> belief = fit_prior(past, np.zeros(3, dtype=int)).condition([1], [1.0])
    >>> belief.mean.argsort().tolist()
    [2, 1, 0]
    """
    level = np.ones((len(tasks), 1))
    if scores is None or (idle := np.isnan(scores).all(axis=1)).all():
        return Prior(np.zeros(len(tasks)), np.hstack([2.0 * level, 0.7 * _indicators(tasks)]))

    scores = scores[~idle] if idle.any() else scores
    fit = fit_item_response(scores, intercept_sd=_ITEM_INTERCEPT_SD, slope_sd=_ITEM_SLOPE_SD)
    residuals = _Residuals(scores, fit)
    depth = np.sum(~np.isnan(scores), axis=0)[:, None]
    # The fewer past models an item has, the less its place among the others can be trusted.
    band_sd = _BAND_SD + _ONE_MODEL_BAND_SD / np.sqrt(np.maximum(depth, 1))
    task_sd = max(residuals.task_sd(tasks), _LEAST_TASK_SD)
    features = np.column_stack(
        [
            max(2 * fit.ability.std(), _LEAST_ABILITY_SD) * fit.slope,
            _LEVEL_SD * level,
            _STEEPNESS_SD * (fit.intercept - fit.intercept.mean()),
            band_sd * _bands(fit.intercept),
            np.where(depth > 0, task_sd, max(task_sd, _UNSCORED_SD)) * _indicators(tasks),
            _LIKENESS_SD * residuals.components(),
            _UNSCORED_SD * (depth == 0),
        ]
    )
    return Prior(fit.intercept, features, residuals.dispersion())


class _Residuals:
    """What the item-response fit leaves unexplained in the past scores."""

    def __init__(self, scores: Floats, fit: ItemResponse) -> None:
        self._values = np.empty(scores.shape, dtype=np.float32)
        self._coin = np.empty_like(self._values)
        self._graded = 0.0
        for at, (row, ability) in enumerate(zip(scores, fit.ability, strict=True)):
            expected = fit.expected(ability)
            self._values[at] = np.nan_to_num(row - expected)
            self._coin[at] = expected * (1 - expected)
            self._graded += np.nansum(row * (1 - row))
        self._seen = ~np.isnan(scores)

    def dispersion(self) -> float:
        # The added 1 keeps a history too small to show its noise from seeming noiseless.
        squares = float(np.einsum("mi,mi->m", self._values, self._values).sum()) + 1
        return max(squares / (squares + self._graded), _LEAST_DISPERSION)

    def components(self) -> Floats:
        """Return the leading principal components, roughly on the logit scale."""
        scale = np.float32(len(self._values) ** 0.5) * (self._coin.mean(axis=0) + 0.1)
        return _leading_components(self._values / scale, _MOST_COMPONENTS)

    def task_sd(self, tasks: NDArray[np.integer]) -> float:
        """Estimate by moments how far a model's logit on a task strays from its ability."""
        index = np.unique(tasks, return_inverse=True)[1]
        # A sum of residuals with information I has variance I + I² sd².
        total = np.array([np.bincount(index, row) for row in self._values])
        information = np.array([np.bincount(index, row) for row in self._coin * self._seen])
        weight = (information + 4) ** -2.0
        excess = np.sum(weight * (total**2 - information)) / (np.sum(weight * information**2) + 1)
        return float(np.sqrt(max(excess, 0.0)))


def _leading_components(rows: NDArray[np.float32], count: int) -> Floats:
    """Return a matrix F of at most `count` columns for which F Fᵀ best matches rowsᵀ rows."""
    if len(rows) > rows.shape[1]:
        _, sizes, directions = np.linalg.svd(rows, full_matrices=False)
        return np.asarray(directions[:count].T * sizes[:count], dtype=np.float64)
    mixtures = np.linalg.eigh(rows @ rows.T)[1][:, -count:]
    return np.asarray(rows.T @ mixtures, dtype=np.float64)


def _bands(intercept: Floats) -> Floats:
    """Return overlapping bumps over the items' ranks in difficulty, with rows of unit length."""
    _, tie, sizes = np.unique(intercept.round(3), return_inverse=True, return_counts=True)
    rank = ((sizes.cumsum() - sizes / 2) / len(intercept))[tie]
    bumps = np.exp(-0.5 * ((rank[:, None] * (_BANDS - 1) - np.arange(_BANDS)) / 0.8) ** 2)
    return np.asarray(bumps / np.linalg.norm(bumps, axis=1, keepdims=True))


def _indicators(tasks: NDArray[np.integer]) -> Floats:
    """Return a 0/1 column for each task, or none for a lone task. Very many tasks share columns."""
    labels, index = np.unique(tasks, return_inverse=True)
    columns = min(len(labels), _MOST_TASK_COLUMNS) if len(labels) > 1 else 0
    return np.asarray(index[:, None] % _MOST_TASK_COLUMNS == np.arange(columns), dtype=np.float64)
