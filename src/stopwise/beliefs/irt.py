"""The two-parameter item-response fit to a matrix of past scores."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logit

Floats = NDArray[np.float64]

_SWEEPS = 12
_ABILITY_SD = 3.0
_LONGEST_STEP = 1.5


@dataclass(frozen=True, eq=False)
class ItemResponse:
    """Expected scores of the form ``expit(intercept[i] + slope[i] * ability[m])``.

    Attributes
    ----------
    intercept : ndarray of shape (items,)
        The logit of each item for a model of ability 0, the average past model.
    slope : ndarray of shape (items,)
        How fast that logit grows with ability. Slopes average 1, so ability is in logits.
        A slope can be negative, as on an item with a wrong answer key.
    ability : ndarray of shape (models,)
        Each past model's ability. Abilities average 0.
    intercept_variance, slope_variance, covariance : ndarray of shape (items,)
        The Laplace posterior covariance of each item's two parameters.
    """

    intercept: Floats
    slope: Floats
    ability: Floats
    intercept_variance: Floats
    slope_variance: Floats
    covariance: Floats

    def expected(self, ability: Floats | float) -> Floats:
        """Return expected scores, of shape ``(*ability.shape, items)``."""
        return np.asarray(expit(self.intercept + np.multiply.outer(ability, self.slope)))


def fit_item_response(
    scores: Floats, *, intercept_sd: float = 2.0, slope_sd: float = 0.5
) -> ItemResponse:
    """Fit item intercepts, item slopes and model abilities by penalised likelihood.

    Graded scores enter through the Bernoulli quasi-likelihood. The priors keep every
    parameter finite, so an item that all models fail, or that none has seen, is fine.

    Parameters
    ----------
    scores : ndarray of shape (models, items)
        Scores in [0, 1], with NaN where a model has not been scored on an item.
    intercept_sd : float
        Prior deviation of an item's intercept about the mean intercept.
    slope_sd : float
        Prior deviation of an item's slope about 1.

    Examples
    --------
    >>> fit = fit_item_response(np.array([[1.0, 0.0, 0.0], [1.0, 1.0, np.nan]]))
    >>> bool(fit.ability[1] > fit.ability[0]), int(fit.intercept.argmax())
    (True, 0)
    """
    seen = ~np.isnan(scores)
    # Single precision is ample beside the sampling error, and several times faster.
    observed = np.nan_to_num(scores.astype(np.float32), copy=False)
    ability = logit((observed.sum(axis=1, dtype=float) + 0.5) / (seen.sum(axis=1) + 1.0))
    centre = float(ability.mean())
    ability -= centre
    intercept = np.full(scores.shape[1], centre)
    slope = np.ones(scores.shape[1])
    scored = seen.any(axis=0)

    residual, weight = np.empty_like(observed), np.empty_like(observed)

    def refresh() -> None:
        """Set `residual` to y - p and `weight` to p(1 - p), both 0 where there is no score."""
        half_logits = _single([np.ones_like(ability), ability]).T @ _single([intercept, slope]) / 2
        expected = np.tanh(half_logits, out=half_logits)
        expected += 1
        expected *= seen
        expected /= 2
        np.subtract(observed, expected, out=residual)
        np.multiply(expected, np.subtract(1, expected, out=weight), out=weight)

    for _ in range(_SWEEPS):
        refresh()
        powers = _single([np.ones_like(ability), ability, ability**2])
        pull, tilt = (powers[:2] @ residual).astype(float)
        pull -= (intercept - centre) / intercept_sd**2
        tilt -= (slope - 1.0) / slope_sd**2
        h00, h01, h11 = powers @ weight + np.array([[intercept_sd**-2], [0.0], [slope_sd**-2]])
        determinant = h00 * h11 - h01**2
        intercept += _limited((h11 * pull - h01 * tilt) / determinant)
        slope += _limited((h00 * tilt - h01 * pull) / determinant)

        refresh()
        gradient = residual @ _single(slope) - ability / _ABILITY_SD**2
        ability += _limited(gradient / (weight @ _single(slope**2) + _ABILITY_SD**-2))

        # Fix the origin and the unit of ability, which the likelihood leaves free.
        intercept += slope * ability.mean()
        ability -= ability.mean()
        if scored.any():
            unit = slope[scored].mean()
            slope[scored] /= unit
            ability *= unit
            centre = float(intercept[scored].mean())
        intercept[~scored] = centre

    return ItemResponse(
        intercept, slope, ability, h11 / determinant, h00 / determinant, -h01 / determinant
    )


def _limited(step: Floats) -> Floats:
    """Shorten Newton steps, which overshoot where the logistic curve is flat."""
    return np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)


def _single(values: ArrayLike) -> NDArray[np.float32]:
    return np.asarray(values, dtype=np.float32)
