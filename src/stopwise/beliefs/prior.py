"""A logistic process over a model's scores: its prior, fitted to history, and its posterior."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betainc, expit

from stopwise.beliefs.irt import Floats, fit_item_response

_MOST_TASKS = 64
_MOST_COMPONENTS = 16


@dataclass(frozen=True, eq=False)
class Prior:
    """What is believed about a model before any call.

    Item ``i`` has expected score ``expit(offset[i] + features[i] @ w)``, where the weights
    ``w`` are independent standard normals. So a column's scale is its prior deviation in
    logits, and a prior is extended by appending columns with `dataclasses.replace`.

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
        """
        at = np.asarray(positions, dtype=np.intp)
        seen = np.asarray(scores, dtype=np.float64)
        offset, design = self.offset[at], self.features[at]
        identity = np.eye(design.shape[1])

        def loss(weights: Floats) -> float:
            logits = offset + design @ weights
            return float(np.sum(np.logaddexp(0, logits) - seen * logits) + weights @ weights / 2)

        weights = np.zeros(design.shape[1])
        current = loss(weights)
        for _ in range(50):
            expected = expit(offset + design @ weights)
            precision = identity + (design.T * (expected * (1 - expected))) @ design
            gradient = design.T @ (seen - expected) - weights
            step = np.linalg.solve(precision, gradient)
            if gradient @ step < 1e-6:
                break
            while (lower := loss(weights + step)) > current:
                step /= 2
            weights, current = weights + step, lower

        # A score in [0, 1] with mean p has variance p(1 - p) - E[y(1 - y)].
        coin = np.sum(expected * (1 - expected))
        dispersion = (max(coin - np.sum(seen * (1 - seen)), 0.0) + self.dispersion) / (coin + 1)
        root = np.linalg.inv(np.linalg.cholesky(precision)).T
        return Belief(self, weights, root, float(np.clip(dispersion, 0.01, 1.0)))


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
    """

    prior: Prior
    weights: Floats
    root: Floats
    dispersion: float

    @cached_property
    def mean(self) -> Floats:
        """The expected score of each item, of shape (items,)."""
        logits = self.prior.offset + self.prior.features @ self.weights
        loadings = self.prior.features @ self.root
        spread = np.einsum("ik,ik->i", loadings, loadings)
        return np.asarray(expit(logits / np.sqrt(1 + np.pi / 8 * spread)))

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
        mean = np.clip(self.mean, 1e-12, 1 - 1e-12)
        return np.asarray(betainc(size * mean, size * (1 - mean), min(threshold, 1 - 1e-9)))


def fit_prior(scores: Floats | None, tasks: NDArray[np.integer]) -> Prior:
    """Fit the prior for a new model to the scores of past ones.

    Parameters
    ----------
    scores : ndarray of shape (models, items), or None
        Past scores in [0, 1], NaN where missing. Without any, the prior has only an
        overall level and task offsets.
    tasks : ndarray of shape (items,)
        An integer label for each item's task.
    """
    level = np.ones((len(tasks), 1))
    if scores is None or np.isnan(scores).all():
        return Prior(np.zeros(len(tasks)), np.hstack([2.0 * level, 0.7 * _indicators(tasks)]))

    scores = scores[~np.isnan(scores).all(axis=1)]
    fit = fit_item_response(scores)
    expected = fit.expected(fit.ability)
    residual = np.nan_to_num(scores - expected)
    information = (expected * (1 - expected)).mean(axis=0)
    scaled = residual / (np.sqrt(len(scores)) * (information + 0.05))
    directions = np.linalg.eigh(scaled @ scaled.T)[1][:, -_MOST_COMPONENTS:]
    features = np.column_stack(
        [
            max(2.5 * fit.ability.std(), 1.5) * fit.slope,
            0.7 * level,
            0.3 * (fit.intercept - fit.intercept.mean()),
            0.3 * _indicators(tasks),
            0.4 * scaled.T @ directions,
        ]
    )
    coin = np.sum(np.where(np.isnan(scores), 0.0, expected * (1 - expected)))
    dispersion = 1 - np.nansum(scores * (1 - scores)) / coin
    return Prior(fit.intercept, features, float(np.clip(dispersion, 0.05, 1.0)))


def _indicators(tasks: NDArray[np.integer]) -> Floats:
    """Return a 0/1 column for each of the largest tasks, or none if there is only one."""
    labels, sizes = np.unique(tasks, return_counts=True)
    largest = labels[np.argsort(-sizes, kind="stable")[: _MOST_TASKS if len(labels) > 1 else 0]]
    return np.asarray(tasks[:, None] == largest, dtype=np.float64)
